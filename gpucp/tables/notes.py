"""What was assumed in reading a table travels with it, in its schema, to a result's details."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from gpucp.errors import name_some
from gpucp.tables.encoded import Covariates
from gpucp.tables.join import NodeTable

KEY = b"gpucp.notes"


def with_notes(table: Any, general: list[str], by_column: dict[str, list[str]]) -> Any:
    by_column = {name: notes for name, notes in by_column.items() if notes}
    return table.replace_schema_metadata({KEY: json.dumps([general, by_column])} if general or by_column else None)


def notes_of(table: Any, used: Iterable[str]) -> list[str]:
    """The notes on a table as a whole and on these columns. Only a table from `read_table` has any."""
    metadata = table.schema.metadata if hasattr(type(table), "column_names") else None
    general, by_column = json.loads((metadata or {}).get(KEY, "[[], {}]"))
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

    target = table.source.target
    lines = notes_of(frame.whole, [*([target.column] if target and target.column else []), *encoder.columns])
    for position in np.flatnonzero([name in encoder.columns for name in encoder.names]).tolist():
        if codes := likely_codes(covariates.numbers[:, position]):
            lines.append(
                f"Column {encoder.names[position]!r}: {name_some(codes)} is taken as a value, not a missing code."
            )
    return lines
