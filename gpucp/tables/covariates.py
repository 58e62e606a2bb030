"""Turns a table's columns into numbers: covariates, a numeric target, or class codes. Missing is NaN."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucp.backend import Array
from gpucp.errors import InputError, name_some
from gpucp.tables import arrow, cells
from gpucp.tables.arrow import Column

# Names the nodes of the rows that a mask picks, for a message.
NameNodes: TypeAlias = Callable[[Array], str]

MAX_CATEGORIES = 100
MIN_ID_LIKE = 20
TICKS_A_DAY = {"s": 86400.0, "ms": 86400e3, "us": 86400e6, "ns": 86400e9}
OTHER_DATE = r"[0-9]{1,4}[./-][0-9]{1,2}[./-][0-9]{1,4}(?:[T ].*)?|[0-9]{1,2}[ -][A-Za-z]{3,9}[ -][0-9]{2,4}"
DATE_LAYOUTS = ("%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d/%b/%Y", "%d/%B/%Y")
LEAVE_OUT = "leave it out with features= (--features)"


def encode_covariate(column: Column, name: str, nodes: NameNodes) -> tuple[list[str] | None, Array]:
    """The column's categories, if it has any, and its values: one column, or one for each category."""
    what = f"column {name!r}"
    if not pa.types.is_dictionary(column.type):
        column = _dates(_parsed(column))
        if not arrow.is_text(column):
            return None, _finite(_numbers(column, what), what, nodes)[:, None]
        _refuse_stray_words(column, what, nodes)
    labels, codes = _categories(column, what)
    filled = len(column) - column.null_count
    if len(labels) > MIN_ID_LIKE and 2 * len(labels) > filled:
        raise InputError(
            f"{what} looks like an id or free text, with {len(labels):,} different values in {filled:,} rows; "
            + LEAVE_OUT
        )
    if len(labels) > MAX_CATEGORIES:
        raise InputError(f"{what} has {len(labels):,} categories and the limit is {MAX_CATEGORIES}; {LEAVE_OUT}")
    return spelled(labels), _one_hot(labels, codes, spelled(labels))


def encode_as_before(column: Column, name: str, categories: list[str] | None, nodes: NameNodes) -> Array:
    """A column of new rows, as `encode_covariate` encoded its namesake. A new category is none of the old."""
    what = f"column {name!r}"
    if categories is None:
        return encode_target(_dates(_parsed(arrow.plain(column))), what, nodes)[:, None]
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


def encode_target(column: Column, what: str, nodes: NameNodes) -> Array:
    column = _parsed(arrow.plain(column))
    if arrow.is_text(column):
        words = _words(column)
        raise InputError(f"{what} must be numeric, but has {_quote(column, words)} at node {nodes(words)}")
    return _finite(_numbers(column, what), what, nodes)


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


def _dates(column: Column) -> Column:
    """Text as dates, if it has one reading: 03/04/2024 needs a day above 12 somewhere in its column."""
    if not arrow.is_text(column) or not arrow.matches(column.drop_null().slice(0, 1), OTHER_DATE).any():
        return column
    hashed = pc.dictionary_encode(column)
    texts = [re.sub(r"[./ -]", "/", text) for text in hashed.dictionary.to_pylist()]
    readings = set()
    for layout in DATE_LAYOUTS:
        with suppress(ValueError):
            readings.add(tuple(datetime.strptime(text, layout) for text in texts))
    if len(readings) != 1:
        return column
    return arrow.from_values(np.array(readings.pop(), "M8[us]")).take(hashed.indices)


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


def _words(column: Column) -> Array:
    """The cells that keep a text column from being numbers."""
    return ~arrow.matches(column, f"{cells.NUMBER}|{cells.MISSING_AMONG_VALUES}") & ~arrow.nulls(column)


def _quote(column: Column, rows: Array) -> str:
    return repr(column[int(np.argmax(rows))].as_py())


def _refuse_stray_words(column: Column, what: str, nodes: NameNodes) -> None:
    counts = pc.value_counts(column.drop_null())
    distinct, share = counts.field("values"), arrow.to_numpy(counts.field("counts")) / (len(column) - column.null_count)
    for pattern, clean, advice in (
        (f"{OTHER_DATE}|{cells.ISO_DATE}", cells.ISO_DATE, "dates, which must be written like 2024-01-31"),
        (rf"[$€£]? ?(?:{cells.ANY_NUMBER}) ?[%$€£]?", cells.NUMBER, "numbers, which must be written like 1234.5"),
        ("(?i:true|false)", "(?i:true|false)", "true and false"),
    ):
        if share[arrow.matches(distinct, pattern)].sum() > 0.5:
            stray = ~arrow.matches(column, f"{clean}|{cells.MISSING_AMONG_VALUES}") & ~arrow.nulls(column)
            found = f"{_quote(column, stray)} at node {nodes(stray)}" if stray.any() else "an impossible value"
            raise InputError(f"{what} holds {advice}, but has {found}; correct it or {LEAVE_OUT}")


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
