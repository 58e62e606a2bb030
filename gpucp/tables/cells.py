"""What the text in a cell means: missing, a number, a boolean or an id."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpucp.errors import InputError
from gpucp.tables import arrow
from gpucp.tables.arrow import Column

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "NULL")
# These could be labels, so they mean "missing" only among numbers, booleans or dates. Stata writes . and .a to .z.
_MARKERS = r"(?i:|na|n/a|#n/a|<na>|-?nan|nat|null|\.[a-z]?|\\n)"
SPREADSHEET_ERROR = r"#(?:N/A|NULL!|DIV/0!|VALUE!|REF!|NUM!|NAME\?)"
NO_VALUE = f"{_MARKERS}|{SPREADSHEET_ERROR}"
# Python's word for a gap is also an answer, as to "how many children?"
NONE = "(?i:none)"
MISSING_AMONG_VALUES = f"{_MARKERS}|{NONE}"

EXPONENT = r"(?:[eE][+-]?[0-9]+)?"
INFINITY = r"[+-]?(?i:inf|infinity)"
NUMBER = rf"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+){EXPONENT}|{INFINITY}"
SPACES_IN_NUMBERS = " \u00a0\u202f'"
ANY_NUMBER = rf"[+\-−]?[.,]?[0-9](?:[0-9.,]|[{SPACES_IN_NUMBERS}][0-9]{{3}})*{EXPONENT}|{INFINITY}"
PLAIN_DECIMAL_COMMA = "[0-9]{3},|,[0-9]{3}|,0[0-9]"
UNITS = "$€£%"
ISO_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9].*)?"

# A spreadsheet runs text that starts like this. An apostrophe in front stops it, and is removed on reading.
FORMULA_START = r"['\s]*[=+\-@\t\r]"


def tidy(column: Column) -> Column:
    """Text without the spaces around it or the apostrophe that guards a formula, and null where empty."""
    column = pc.utf8_trim_whitespace(arrow.plain(column))
    if pc.any(pc.starts_with(column, "'")).as_py():
        column = pc.replace_substring_regex(column, f"^'({FORMULA_START})", r"\1")
    return arrow.without(column, arrow.to_numpy(pc.binary_length(column), fill=1) == 0)


def id_text(column: Column) -> Column:
    """Tidy ids. Among numbers, every spelling of "missing" is null; among names, "Nan" is a name."""
    if _cast(column, pa.int64()) is not None or not all_match(column, f"{NUMBER}|{MISSING_AMONG_VALUES}"):
        return column
    numbers = arrow.without(column, arrow.matches(column, MISSING_AMONG_VALUES))
    return column if numbers.null_count == len(column) else numbers


def typed(column: Column, decimal: str | None = None) -> Column:
    """Tidy text as numbers, booleans or ISO dates if all of it is, and otherwise as text.

    Integers with leading zeros or beyond int64 stay text, since they may be ids.
    """
    if column.null_count == len(column):
        return column.cast(pa.float64())
    if (integers := _cast(column, pa.int64())) is not None and integers.cast(column.type).equals(column):
        return integers
    has_points = decimal != "," and _any(column.slice(0, 64), r"\.")
    if has_points and (numbers := _cast(column, pa.float64())) is not None:
        return arrow.without(numbers, arrow.nulls(numbers))
    values = arrow.without(column, arrow.matches(column, NO_VALUE))
    if values.null_count > column.null_count:
        return column if arrow.is_text(result := typed(values, decimal)) else result
    if all_match(values, r"-?[0-9]+") and _any(values, r"^-?0[0-9]|[0-9]{19}"):
        return values
    if (numbers := as_numbers(values, decimal)) is not None:
        return numbers
    if all_match(values, "(?i:true|false)"):
        return values.cast(pa.bool_())
    if all_match(values, ISO_DATE):
        for kind in (pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
            with suppress(pa.ArrowInvalid):
                return values.cast(kind)
    return column


def as_numbers(column: Column, decimal: str | None = None) -> Column | None:
    """The text as float64, or None unless all of it is numbers. Without `decimal`, "1,234" is not guessed at."""
    if decimal != "," and all_match(column, NUMBER):
        return column.cast(pa.float64())
    marks = decimal_marks(column)
    if (mark := decimal or ".") not in marks or (decimal is None and "," in marks and _any(column, ",")):
        return None
    digits = pc.replace_substring(_bare(column), "," if mark == "." else ".", "")
    with suppress(pa.ArrowInvalid):
        return pc.replace_substring(digits, ",", ".").cast(pa.float64())
    return None


def decimal_marks(column: Column) -> set[str]:
    """The decimal marks under which all of the text is numbers."""
    if not all_match(
        column, rf"-?(?:[{UNITS}]\pZ?)?(?:{ANY_NUMBER})(?:\pZ?[{UNITS}])?|{MISSING_AMONG_VALUES}|{NO_VALUE}"
    ):
        return set()
    column = _bare(arrow.without(column, arrow.matches(column, NONE)))
    whole = r"[+-]?(?:[0-9]*|[1-9][0-9]{{0,2}}(?:\{thousands}[0-9]{{3}})+)(?:\{decimal}[0-9]*)?"
    return {
        decimal
        for decimal, thousands in (".,", ",.")
        if all_match(column, f"{whole.format(decimal=decimal, thousands=thousands)}{EXPONENT}|{INFINITY}")
    }


def choose_decimals(
    columns: dict[str, Column], delimiter: str, decimal: str | None
) -> tuple[dict[str, str], dict[str, InputError]]:
    """Each column's decimal mark, and an error for each where it cannot be told.

    Where 1.234 could be read both ways, `decimal` or the other columns decide. Between commas or spaces, the
    decimal mark is a point unless they say otherwise.
    """
    is_point = decimal == "." or (decimal is None and delimiter in ", ")
    if not any(_has(column, ",") or (not is_point and could_be_thousands(column)) for column in columns.values()):
        return {}, {}
    marked = {name: column for name, column in columns.items() if _any(column, "[0-9][.,][0-9]")}
    marks = {name: decimal_marks(column) for name, column in marked.items()}
    evident = {decimal} if decimal else {mark for options in marks.values() if len(options) == 1 for mark in options}
    # Between commas, "1,2" could be two answers to one question, unless some column has plainer decimals.
    plain_commas = (_any(marked[name], PLAIN_DECIMAL_COMMA) for name in marks if marks[name] == {","})
    doubts_commas = (delimiter, decimal) == (",", None) and not any(plain_commas)
    chosen, doubts = {}, {}
    for name, options in marks.items():
        column = marked[name]
        if doubts_commas and options == {","}:
            continue
        is_usual = not evident and (delimiter == "," or (delimiter == " " and not _has(column, ",")))
        settled = is_usual or (len(evident) == 1 and not (doubts_commas and "," in evident))
        if len(options) == 2 and not settled:
            example = column.filter(pc.match_substring_regex(column, "[.,]"))[0].as_py()
            doubts[name] = InputError(
                f"column {name!r}: {example!r} could have a decimal mark or a thousands separator; "
                "give the decimal mark as decimal='.' or decimal=','",
                "decimal='.'", "decimal=','",
            )  # fmt: skip
        chosen[name] = "," if "," in options and {","} in (options, evident) else "."
    return chosen, doubts


def could_be_thousands(column: Column) -> bool:
    """Whether it has points, and three digits after each."""
    return _has(column, ".") and all_match(column, rf"[^.]*(?:\.[0-9]{{3}})*[^0-9]*|{NO_VALUE}")


def _has(column: Column, text: str) -> bool:
    return bool(pc.any(pc.match_substring(column, text)).as_py())


def _bare(column: Column) -> Column:
    """Numbers without the spaces that group their digits, or a currency or per cent sign that all of them have."""
    column = arrow.without(column, arrow.matches(column, NO_VALUE))
    if not _any(column, f"[−{SPACES_IN_NUMBERS}{UNITS}]"):
        return column
    unit = next((unit for unit in UNITS if all_match(column, f".*[{unit}].*")), "")
    return pc.replace_substring(pc.replace_substring_regex(column, f"[{SPACES_IN_NUMBERS}{unit}]", ""), "−", "-")


def _cast(column: Column, kind: Any) -> Column | None:
    with suppress(pa.ArrowInvalid):
        column.slice(0, 64).cast(kind)  # a cast that fails is slow
        return column.cast(kind)
    return None


def all_match(column: Column, pattern: str) -> bool:
    """Most columns that fail do so in their first rows."""
    return all(
        pc.all(pc.match_substring_regex(part, f"^(?:{pattern})$"), min_count=0).as_py()
        for part in (column.slice(0, 64), column.slice(64))
    )


def _any(column: Column, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(column, pattern)).as_py())
