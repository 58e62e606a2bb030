"""Reads a table: the clean result with notes of what was assumed, or a message that names the cause."""

from __future__ import annotations

import os
from collections.abc import Collection
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pyarrow as pa

from gpucp.errors import InputError, check_choice, name_some
from gpucp.graph.edges import check_flag
from gpucp.io import networks, packages, workbooks
from gpucp.io.columns import ColumnReader, Source
from gpucp.io.delimited import NUMBER, Delimited, footer, is_word, without_empty_rows
from gpucp.io.files import as_path, as_utf8, format_suffix, naming, read_bytes
from gpucp.io.network_formats import read_networks
from gpucp.io.rdsat import read_rdsat
from gpucp.io.unread import check_text
from gpucp.tables import arrow, cells
from gpucp.tables.frames import listed
from gpucp.tables.missing import MissingCodes
from gpucp.tables.names import find_column, loosely, refuse_repeated_names
from gpucp.tables.notes import with_notes


def read_table(
    path: Any, *, text_columns: Collection[str] = (), columns: Collection[str] | None = None,
    optional_columns: Collection[str] = (), exclude: Collection[str] = (), categories: Collection[str] = (),
    missing: Any = None, decimal: str | None = None, day_first: bool | None = None, value_labels: bool = True,
    sheet: str | None = None, encoding: str | None = None, node_name: str | None = None,
) -> Any:  # fmt: skip
    """A `pyarrow.Table` from delimited text, a workbook, Parquet, Stata, SPSS, R, RDSAT, or a graph's node attributes.

    Text becomes numbers, booleans or dates where a whole column allows it, and missing cells are null. What was
    assumed goes with the table into a result's `details`. `path` may also be a dataframe, to apply the options to it.

    text_columns: ids and coupons, which keep their text.
    columns: the only others to read, with those of `optional_columns` that are there. exclude: columns to leave out.
    categories: columns whose numbers are codes of categories.
    missing: a code such as 99 or a list of them, for all but `text_columns`; or a dict of them by column, with the
        key None for all. In a column that is named, all else is an answer.
    decimal, day_first: "." or ",", and True or False, where the table does not show them.
    value_labels: whether a Stata or SPSS column becomes categories if all its values have labels.
    sheet: a workbook's sheet, or the data frame in an R workspace.
    node_name: the attribute that holds the ids in a graph file. Without it, they are in the column "id".
    """
    verbatim, optional = (_loose(names, "text_columns") for names in (text_columns, optional_columns))
    codes, wanted = MissingCodes.of(missing), None if columns is None else listed(columns, "columns")
    decimal = None if decimal is None else check_choice("decimal", decimal, (".", ","))
    day_first = None if day_first is None else check_flag("day_first", day_first)
    value_labels = check_flag("value_labels", value_labels)
    is_frame = not isinstance(path, str | os.PathLike) and (isinstance(path, dict) or hasattr(type(path), "columns"))
    with nullcontext() if is_frame else naming(path := as_path(path)):
        if is_frame:
            source = _of_table(packages.as_table(path), {})
        else:
            source = _open(path, verbatim | _loose(wanted, "columns"), sheet, encoding, decimal, node_name)
        if not any(map(len, source.columns.values())):
            raise InputError("the table has no rows below its header")

        names, codes = list(source.columns), codes.among(list(source.columns))
        declared, excluded = _found(names, categories, "categories"), _found(names, exclude, "exclude")
        chosen = set(names) if wanted is None else _found(names, wanted, "columns")
        chosen = (chosen | {name for name in names if loosely(name) in optional}) - excluded
        kept = [name for name in names if name in chosen or loosely(name) in verbatim]
        values = dict.fromkeys(name for name in names if loosely(name) not in verbatim)
        reader = ColumnReader(source, codes, decimal, day_first, value_labels, values)
        read = {name: reader.values(name, name in declared) if name in values else reader.ids(name) for name in kept}
        notes = [f"{path}: {note}." for note in source.notes]
        return with_notes(
            pa.table(read), notes, reader.notes, {name: codes.for_column(name) for name in kept if name in values}
        )


def _loose(names: Any, what: str) -> set[str]:
    return {loosely(str(name)) for name in listed(names, what)}


def _found(names: list[str], wanted: Any, what: str) -> set[str]:
    return {find_column(names, name, "the table") for name in listed(wanted, what)}


def _open(path: Path, sought: set[str], sheet: Any, encoding: Any, decimal: str | None, node_name: Any) -> Source:
    data, suffix = read_bytes(path), format_suffix(path)
    if suffix in packages.TYPED_SUFFIXES:
        return _of_table(*packages.read_typed(data, suffix, sheet, encoding))
    if suffix in workbooks.WORKBOOK_SUFFIXES:
        rows, notes = workbooks.read_workbook(
            data, suffix, sheet, lambda row: sought <= set(map(loosely, row)), decimal
        )
        return _of_text(rows, notes, sought)
    text, notes = as_utf8(data, encoding)
    check_text(text)
    if found := read_networks(text, suffix, None if encoding else data):
        return _of_text(Delimited.of_rows(networks.node_rows(found, node_name)), [], set())
    return _of_text(read_rdsat(text) or Delimited(text), notes, sought)


def _of_table(table: Any, labels: packages.ValueLabels) -> Source:
    return Source(dict(zip(table.column_names, table.columns, strict=True)), labels=labels)


def _of_text(text: Delimited, notes: list[str], sought: set[str]) -> Source:
    # A title can be as full as the header, but lacks the names that are sought.
    rows = enumerate([text.first, *text.rest[: workbooks.HEADER_WITHIN]])
    text.skip(next((i for i, row in rows if sought & {loosely(cell.lstrip("#% ")) for cell in row.cells}), 0))
    names, start = text.names(), text.first.end
    if not any(is_word(name) for name in names) and any(map(NUMBER.fullmatch, names)) and names[0]:
        names, start = text.split(text.comments[-1].lstrip("#% ")) if text.comments else [], text.first.start
        if len(names) != text.width:  # NumPy's savetxt writes its header as a comment
            raise InputError(f"{text.first} holds values; the table needs a header row that names its columns")
    for row in text.rest[:2]:
        if row.cells[0].startswith('{"ImportId"'):
            start, notes = row.end, [*notes, "the rows that Qualtrics puts below the header are left out"]
    if text.titles:
        notes = [*notes, f"the header is taken to be {text.first}, and what is above it is left out"]
    names[0] = names[0].lstrip("#% ") or names[0]
    numbered = [name or (f"Unnamed: {i}" if i else "") for i, name in enumerate(names)]
    refuse_repeated_names(numbered)

    written = text.read_text(start, markers=())
    if any(f'"{marker}"'.encode() in text.data for marker in cells.MISSING[1:] if b'"' in text.data):
        marked = text.read_text(start)
    else:
        marked = [arrow.without(column, arrow.is_in(column, cells.MISSING)) for column in written]
    written, marked = without_empty_rows(written, marked), without_empty_rows(marked)
    if below := footer(marked):
        notes = [*notes, f"the totals or notes below the table are left out: {name_some(below)}"]
        written, marked = ([column[: -len(below)] for column in columns] for columns in (written, marked))
    kept = [i for i, name in enumerate(names) if name or marked[i].null_count < len(marked[i])]
    gaps = [i for i in kept if marked[i].null_count > written[i].null_count]
    markers = {numbered[i]: arrow.nulls(marked[i]) & ~arrow.nulls(written[i]) for i in gaps}
    return Source({numbered[i]: written[i] for i in kept}, notes, text=text, markers=markers)
