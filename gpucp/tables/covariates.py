"""Turns a table's columns into numbers: covariates, a numeric target, or class codes. Missing is NaN."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucp.backend import Array
from gpucp.errors import InputError, name_some
from gpucp.tables import arrow, cells
from gpucp.tables.arrow import Column
from gpucp.tables.dates import DATE, as_dates

# Names the nodes of the rows that a mask picks, for a message.
NameNodes: TypeAlias = Callable[[Array], str]

MAX_CATEGORIES = 100
MIN_ID_LIKE = 20
TICKS_A_DAY = {"s": 86400.0, "ms": 86400e3, "us": 86400e6, "ns": 86400e9}
OTHER_DATE = rf"{DATE}|{cells.ISO_DATE}|[0-9]{{1,4}}[./-][0-9]{{1,2}}[./-][0-9]{{1,4}}[T ].*"
OTHER_NUMBER = rf"[$€£]? ?(?:{cells.ANY_NUMBER}) ?[%$€£]?"
FOR_CLASSES = "for classes, use ConformalClassifier"


class FreeTextError(InputError):
    """A column has too many different values for categories."""


def encode_covariate(column: Column, name: str, nodes: NameNodes) -> tuple[list[str] | None, Array]:
    """The column's categories, if it has any, and its values: one column, or one for each category."""
    what = f"column {name!r}"
    if not pa.types.is_dictionary(column.type):
        column = as_dates(_parsed(column))[0]
        if not arrow.is_text(column):
            return None, _finite(_numbers(column, what), what, nodes)[:, None]
        _refuse_stray_words(column, name, nodes)
    if not pa.types.is_nested((plain := arrow.plain(column)).type):
        count, filled = len(pc.unique(plain).drop_null()), len(column) - column.null_count
        if count > MIN_ID_LIKE and 2 * count > filled:
            raise FreeTextError(
                f"{what} looks like an id or free text, with {count:,} different values in {filled:,} rows"
            )
        if count > MAX_CATEGORIES:
            raise FreeTextError(f"{what} has {count:,} categories and the limit is {MAX_CATEGORIES}")
    labels, codes = _categories(column, what)
    return spelled(labels), _one_hot(labels, codes, spelled(labels))


def encode_as_before(column: Column, name: str, categories: list[str] | None, nodes: NameNodes) -> Array:
    """A column of new rows, as `encode_covariate` encoded its namesake. A new category is none of the old."""
    what = f"column {name!r}"
    if categories is None:
        return encode_target(as_dates(_parsed(arrow.plain(column)))[0], what, nodes)[:, None]
    labels, codes = _categories(column, what)
    if new := sorted(set(spelled(labels)) - set(categories)):
        for old in categories:
            _refuse_respellings([old, *new], f"{what}, with the table that was fitted,")
    return _one_hot(labels, codes, categories)


def spelled(labels: Array) -> list[str]:
    """Labels as text that does not depend on the type that their column happened to get."""
    return [str(int(label) if isinstance(label, float) and label.is_integer() else label) for label in labels.tolist()]


def _one_hot(labels: Array, codes: Array, categories: list[str]) -> Array:
    by_label = np.array(spelled(labels), object)[:, None] == np.array(categories, object)
    return np.vstack([by_label, np.full((1, len(categories)), np.nan)])[codes]


def encode_target(column: Column, what: str, nodes: NameNodes, may_be_classes: bool = False) -> Array:
    parsed = _parsed(arrow.plain(column))
    if not arrow.is_text(parsed):
        return _finite(_numbers(parsed, what), what, nodes)
    words = _strays(parsed, cells.NUMBER)
    clauses = [f"{what} must be numeric, but has {_quote(parsed, words)} at node {nodes(words)}"]
    parameters = []
    if pa.types.is_dictionary(column.type):
        clauses.append("for a Stata or SPSS file's codes, read it with value_labels=False")
        parameters.append("value_labels=False")
    elif arrow.matches(parsed, OTHER_NUMBER).any():
        advice, parameters = _number_advice(parsed, words, None)
        clauses.append(advice)
    if may_be_classes:
        clauses.append(FOR_CLASSES)
        parameters.append("ConformalClassifier")
    raise InputError("; ".join(clauses), *parameters)


def encode_classes(column: Column, what: str, nodes: NameNodes) -> tuple[Array, Array]:
    """The sorted labels, and each row's position among them."""
    column = arrow.plain(column)
    if pa.types.is_floating(column.type):
        values = _finite(_numbers(column, what), what, nodes)
        if (fractional := np.abs(values - np.round(values)) > 0).any():
            raise InputError(
                f"{what} must hold class labels, but has {values[fractional][0]} at node {nodes(fractional)}"
            )
        column = arrow.from_numbers(np.nan_to_num(values).clip(-(2**62), 2**62).astype(np.int64), np.isnan(values))
    labels, codes = _categories(column, what)
    if len(labels) > MAX_CATEGORIES:
        raise InputError(f"{what} has {len(labels):,} classes and the limit is {MAX_CATEGORIES}")
    return labels, np.where(codes < 0, np.nan, codes)


def _parsed(column: Column) -> Column:
    """Frames often hold numbers, booleans or dates as text."""
    if not arrow.is_text(column):
        return column
    column = cells.typed(cells.tidy(column))
    numbers = cells.as_numbers(column) if arrow.is_text(column) else None
    return column if numbers is None else numbers


def _numbers(column: Column, what: str) -> Array:
    kind, ticks = column.type, 1.0
    if pa.types.is_date(kind):
        return _numbers(column.cast(pa.timestamp("ms")), what)
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        column, ticks = column.cast(pa.int64()), TICKS_A_DAY[kind.unit]
    elif not (arrow.is_number(column) or pa.types.is_decimal(kind) or kind in (pa.bool_(), pa.null())):
        raise InputError(f"{what} holds {kind}, which cannot be used as numbers or categories")
    return arrow.to_numpy(column.cast(pa.float64(), safe=False), np.nan) / ticks


def _finite(values: Array, what: str, nodes: NameNodes) -> Array:
    if (infinite := np.isinf(values)).any():
        raise InputError(f"{what} is infinite at node {nodes(infinite)}")
    return values


def _strays(column: Column, pattern: str) -> Array:
    """The cells that are neither missing nor of this pattern."""
    return ~arrow.matches(column, f"{pattern}|{cells.NO_VALUE}") & ~arrow.nulls(column)


def _quote(column: Column, rows: Array) -> str:
    return repr(column[int(np.argmax(rows))].as_py())


def _refuse_stray_words(column: Column, name: str, nodes: NameNodes) -> None:
    """Text that is mostly dates, numbers or booleans would otherwise become categories."""
    counts = pc.value_counts(column.drop_null())
    distinct, share = counts.field("values"), arrow.to_numpy(counts.field("counts")) / (len(column) - column.null_count)
    for kind, pattern in (("dates", OTHER_DATE), ("numbers", OTHER_NUMBER), ("true and false", "(?i:true|false)")):
        is_answer = ~arrow.matches(distinct, cells.MISSING_AMONG_VALUES)
        if share[arrow.matches(distinct, pattern)].sum() <= 0.5 * share[is_answer].sum():
            continue
        stray = _strays(column, cells.NUMBER if kind == "numbers" else pattern)
        if stray.any():
            found = f"has {_quote(column, stray)} at node {nodes(stray)}"
            advice, parameters = _number_advice(column, stray, name)
        else:
            found = "no order of day and month is plain from all of them"
            parameters = ["day_first=True", "day_first=False"]
            advice = "correct any impossible date, or read the table with day_first=True or day_first=False"
        others = [f"categories={[name]!r}", f"exclude={[name]!r}"]
        raise InputError(
            f"column {name!r} holds {kind}, but {found}; {advice}, or else with {' or '.join(others)}",
            *parameters,
            *others,
        )


def _number_advice(column: Column, stray: Array, name: str | None) -> tuple[str, list[str]]:
    """What `read_table` would need to read the stray cells."""
    if marks := cells.decimal_marks(column) if arrow.matches(column, ".*,.*").any() else None:
        options = [f"decimal={mark!r}" for mark in sorted(marks)]
        return f"give its decimal mark by reading the table with {' or '.join(options)}", options
    word = column[int(np.argmax(stray))].as_py()
    option = f"missing={word if name is None else {name: word}!r}"
    return f"correct it, or if that means missing, read the table with {option}", [option]


def _categories(column: Column, what: str) -> tuple[Array, Array]:
    """The sorted distinct labels, and each row's position among them, or -1."""
    declared, column = pa.types.is_dictionary(column.type), arrow.plain(column)
    if pa.types.is_nested(column.type):
        raise InputError(f"{what} holds {column.type}, which cannot be used as numbers or categories")
    if column.null_count == len(column):
        return np.empty(0, object), np.full(len(column), -1)
    hashed = pc.dictionary_encode(cells.tidy(column) if arrow.is_text(column) else column)
    distinct = arrow.to_numpy(hashed.dictionary)
    if arrow.is_text(column) and len(distinct) <= 2 * MAX_CATEGORIES:
        distinct = np.array([unicodedata.normalize("NFC", label) for label in distinct], object)
        if not declared:
            _refuse_respellings(sorted(set(distinct)), what)
    labels, ranks = np.unique(distinct, return_inverse=True)
    return labels, np.append(ranks, -1)[arrow.to_numpy(hashed.indices, fill=-1)]


def _refuse_respellings(labels: list[str], what: str) -> None:
    seen: dict[str, str] = {}
    for label in labels:
        first = seen.setdefault(re.sub(r"\.$", "", unicodedata.normalize("NFKC", label).casefold()), label)
        if first != label:
            raise InputError(
                f"{what} has both {name_some([first, label], 2)}: spell them alike, or rename one if they differ"
            )
