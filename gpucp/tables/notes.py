"""What was assumed in reading a table travels with it, in its schema, to a result's details."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from gpucp.errors import name_some
from gpucp.tables.encoded import Covariates
from gpucp.tables.frames import MISSING_CODES, NOTES, schema_metadata
from gpucp.tables.join import NodeTable


def with_notes(table: Any, general: list[str], by_column: dict[str, list[str]], codes: dict[str, list[str]]) -> Any:
    """`codes` are those that the user has called missing, which a fit keeps for new rows."""
    by_column, codes = ({name: items for name, items in given.items() if items} for given in (by_column, codes))
    metadata = {NOTES: json.dumps([general, by_column]), MISSING_CODES: json.dumps(codes)}
    return table.replace_schema_metadata(metadata if general or by_column or codes else None)


def notes_of(table: Any, used: Iterable[str]) -> list[str]:
    """The notes on a table as a whole and on these columns. Only a table from `read_table` has any."""
    general, by_column = schema_metadata(table, NOTES) or ([], dict[str, Any]())
    return [
        *general,
        *(f"Column {name!r}: {note}." for name in dict.fromkeys(used) for note in by_column.get(name, [])),
    ]


def table_notes(table: NodeTable, covariates: Covariates) -> list[str]:
    """The notes on the columns in use, and a line for each that has what looks like a missing code."""
    frame, encoder = table.source.frame, covariates.encoder
    if frame is None or frame.is_array:
        return []

    from gpucp.tables.missing import likely_codes

    target = table.source.target and table.source.target.column
    lines = notes_of(frame.whole, [*([target] if target else []), *encoder.columns])
    for name, origin, values in zip(encoder.names, encoder.origins, covariates.numbers.T, strict=True):
        if encoder.columns[origin] not in encoder.categories and (codes := likely_codes(values)):
            lines.append(f"Column {name!r}: {name_some(codes)} is taken as a value, not a missing code.")
    return lines
