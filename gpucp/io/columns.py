"""Gives each column of a table its type and its gaps: as it is meant, or with a question where that is unclear."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucp.backend import Array
from gpucp.errors import InputError, name_some
from gpucp.io import packages
from gpucp.io.delimited import Delimited
from gpucp.tables import arrow, cells
from gpucp.tables.arrow import Column
from gpucp.tables.dates import as_dates
from gpucp.tables.missing import MissingCodes, is_code, labelled_codes, likely_codes
from gpucp.tables.names import is_unnamed

# Among labels these may be answers: North America, or "not applicable".
MAY_BE_ANSWER = "NA|N/A|n/a"
INITIALS = "[A-Z]{2}"


@dataclass
class Source:
    """A table as it was found."""

    columns: dict[str, Column]
    notes: list[str] = field(default_factory=list)
    labels: packages.ValueLabels = field(default_factory=dict)
    text: Delimited | None = None  # if its cells are yet to be typed
    # By column, the cells such as NA that were not in quotes.
    markers: dict[str, Array] = field(default_factory=dict)


class ColumnReader:
    """`values` names the columns that are not ids. `notes` gathers what was assumed about each column."""

    def __init__(
        self, source: Source, codes: MissingCodes, decimal: str | None, day_first: bool | None, value_labels: bool,
        values: Collection[str],
    ) -> None:  # fmt: skip
        self.source, self.codes, self.day_first = source, codes, day_first
        self.labels = source.labels if value_labels else {}
        self.notes: dict[str, list[str]] = {name: [] for name in source.columns}
        self.columns = {name: self._without_codes(name, name in values) for name in source.columns}
        text = source.text
        self.untyped = {
            name: self.columns[name] if text else cells.tidy(self.columns[name])
            for name in values
            if text or (arrow.is_text(self.columns[name]) and (decimal or day_first is not None))
        }
        self.decimals, self.doubts = cells.choose_decimals(self.untyped, text.delimiter if text else ";", decimal)

    def ids(self, name: str) -> Column:
        column = self.columns[name]
        if self.source.text is None:
            return column
        if name in self.source.markers and name not in self.codes.by_column:
            gaps = self.source.markers[name]
            is_country = arrow.matches(column, INITIALS).all() and gaps.sum() == 1 < len(gaps)
            if is_country and not self.codes.settles(name):
                raise _ask(name, "has 'NA' among ids of two capitals", ["NA"], "an id")
            column = column if is_country else arrow.without(column, gaps)
        return cells.id_text(column)

    def values(self, name: str, as_categories: bool) -> Column:
        if name in self.doubts:
            raise self.doubts[name]
        column = self._typed(name) if name in self.untyped else self.columns[name]
        if name in self.labels and (labelled := self._labelled(name, column)) is not None:
            return labelled
        if as_categories:
            if pa.types.is_nested(column.type):
                raise InputError(f"column {name!r} holds {column.type}, which cannot be categories")
            return arrow.plain(column).dictionary_encode()
        if arrow.is_number(column) and not self.codes.settles(name) and not is_unnamed(name):
            numbers = arrow.to_numpy(column.drop_null())
            if suspects := likely_codes(numbers):
                raise _ask(name, f"has {name_some(suspects)} far from its other values", suspects, "real")
            labels = self.labels.get(name, {})
            if suspects := labelled_codes(numbers, labels):
                raise _ask(name, f"has {suspects[0]}, labelled {labels[suspects[0]]!r}", suspects, "real")
        return column

    def _without_codes(self, name: str, is_value: bool) -> Column:
        column = self.source.columns[name]
        codes = self.codes.for_column(name) if is_value else [*self.codes.by_column.get(name, ())]
        codes += [str(code).removesuffix(".0") for code, label in self.labels.get(name, {}).items() if label in codes]
        return self._blank(name, column, is_code(column, codes))

    def _blank(self, name: str, column: Column, gaps: Array) -> Column:
        if not gaps.any():
            return column
        column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        spellings = arrow.plain(column).filter(arrow.from_numbers(gaps)).unique().to_pylist()
        count = f"{gaps.sum():,} cell{'s' * int(gaps.sum() > 1)}"
        self.notes[name].append(f"read as missing: {name_some(spellings)}, in {count}")
        return arrow.without(column, gaps)

    def _typed(self, name: str) -> Column:
        text, decimal = self.untyped[name], self.decimals.get(name)
        column = self._parsed(name, text, decimal)
        if not arrow.is_text(column):
            if column.null_count > text.null_count:
                self._blank(name, text, arrow.nulls(column) & ~arrow.nulls(text) & ~arrow.is_in(text, cells.MISSING))
            if decimal and (grouped := arrow.matches(text, ".*,.*" if decimal == "." else r".*[0-9]\..*")).any():
                row = int(grouped.argmax())
                self.notes[name].append(f"{text[row].as_py()!r} is read as {column[row].as_py()}")
            return column
        if self.codes.settles(name) or not arrow.matches(pc.unique(text), f"{cells.NONE}|{cells.NO_VALUE}").any():
            return column
        nones = arrow.matches(text, cells.NONE)
        if nones.any() and nones.sum() + text.null_count < len(text):
            rest = self._parsed(name, arrow.without(text, nones), decimal)
            if not arrow.is_text(rest):
                if rest.null_count > nones.sum():
                    word = text[int(nones.argmax())].as_py()
                    raise _ask(name, f"has {word!r} beside empty cells", [word], "an answer; write 0 for a count")
                self._blank(name, text, nones)
                return rest
        return self._without_markers(name, text)

    def _parsed(self, name: str, text: Column, decimal: str | None) -> Column:
        column = cells.typed(text, decimal)
        if not arrow.is_text(column):
            return column
        dates, notes = as_dates(text, self.day_first)
        self.notes[name] += notes
        return dates

    def _without_markers(self, name: str, column: Column) -> Column:
        """Labels, with null for NA and the like, unless they may be an answer."""
        text, gaps = self.source.text, self.source.markers.get(name, np.zeros(len(column), bool))
        if text is None:
            return column
        if text.quotes_everything:
            gaps = arrow.is_in(column, cells.MISSING)
        if (unsure := gaps & arrow.matches(column, MAY_BE_ANSWER)).any():
            others = arrow.without(column, gaps).drop_null()
            # R quotes its labels, so its bare NA is none of them.
            is_sure = len(others) and f'"{others[0].as_py()}"'.encode() in text.data and not text.quotes_everything
            are_initials = arrow.matches(others, INITIALS).all()
            if not is_sure and (column.null_count or are_initials):
                word = column[int(unsure.argmax())].as_py()
                beside = "empty cells" if column.null_count else f"labels such as {name_some(others[:1].to_pylist())}"
                raise _ask(name, f"has {word!r} beside {beside}", [word], "an answer")
        return self._blank(name, column, gaps | arrow.matches(column, cells.SPREADSHEET_ERROR))

    def _labelled(self, name: str, column: Column) -> Column | None:
        """Categories, if every value has a label. A scale with labels at its ends, or an age, stays numbers."""
        hashed = pc.dictionary_encode(arrow.plain(column))
        labels = [self.labels[name].get(code) for code in hashed.dictionary.to_pylist()]
        if None in labels or len(set(labels)) < len(labels):
            return None
        self.notes[name].append("its value labels are read as categories")
        return pa.DictionaryArray.from_arrays(hashed.indices, arrow.from_texts([str(label) for label in labels]))


def _ask(name: str, doubt: str, codes: list[Any], otherwise: str) -> InputError:
    yes, no = (f"missing={ {name: value}!r}" for value in (codes if len(codes) > 1 else codes[0], ""))
    return InputError(
        f"column {name!r} {doubt}; pass {yes} if that means missing, or {no} if it is {otherwise}", yes, no
    )
