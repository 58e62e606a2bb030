"""A table's covariates by node: as numbers, as they were given, and the encoder that leads from one to the other."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpucp.backend import Array, get_device
from gpucp.backend.state import stored
from gpucp.errors import InputError
from gpucp.tables.frames import MISSING_CODES, Frame, schema_metadata
from gpucp.tables.matching import Match


@stored("encoder")
@dataclass(frozen=True, eq=False)
class Encoder:
    """How a table's columns became numbers, so that new rows can be encoded alike."""

    columns: Sequence[str]
    # Of the columns that became one column for each category.
    categories: Mapping[str, list[str]] = field(default_factory=dict)
    # An array's columns have no names but their positions, so new rows must be as wide.
    array_width: int | None = None
    # By column, the codes that the table was read with as missing.
    missing: Mapping[str, list[str]] = field(default_factory=dict)

    @cached_property
    def names(self) -> list[str]:
        """A name for each column of numbers."""
        return [name for column in self.columns for name in self._parts(column)]

    @cached_property
    def origins(self) -> Array:
        """For each column of numbers, the position among `columns` of the one that it came from."""
        return np.repeat(np.arange(len(self.columns)), [len(self._parts(column)) for column in self.columns])

    def _parts(self, column: str) -> list[str]:
        return [f"{column}={label}" for label in self.categories[column]] if column in self.categories else [column]


@dataclass(frozen=True, eq=False)
class Covariates:
    encoder: Encoder
    # float64 on the host, with a row for each node and NaN where a value is missing: an array or a SciPy CSR array.
    numbers: Any
    frame: Frame | None = None
    match: Match | None = None
    # The columns that cannot be numbers, which a user's estimator may still take. Each is 0 where it has a value.
    faults: Mapping[str, InputError] = field(default_factory=dict)
    left_out: tuple[str, ...] = ()
    replaced: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def none(cls, n_nodes: int) -> Covariates:
        return cls(Encoder([]), np.empty((n_nodes, 0)))

    @classmethod
    def of(cls, frame: Frame, match: Match, names: Sequence[str], before: Encoder | None = None) -> Covariates:
        width = len(frame.names) if frame.is_array else None
        if before and before.columns:
            if before.array_width != width:
                fitted = (
                    "named columns" if before.array_width is None else f"an array of {before.array_width:,} columns"
                )
                raise InputError(f"X must be like the table that was fitted, which was {fitted}", "X")
            names = before.columns if frame.is_array else [frame.find(name, "X") for name in before.columns]
        elif before:
            names = []
        if frame.matrix is not None:
            return cls(Encoder(names, {}, width), _from_matrix(frame, names, match), frame, match)
        missing = schema_metadata(frame.whole, MISSING_CODES) or {}
        if before and before.columns and before.missing:
            frame = _without_codes(frame, dict(zip(names, map(before.missing.get, before.columns), strict=True)))
        categories, blocks, faults = _encode_columns(frame, names, match, before)
        encoder = Encoder(names, categories, width, missing)
        get_device("cpu").check_fits(16 * len(match.node_ids) * len(encoder.names), "the table of covariates")
        values = np.hstack([np.empty((len(match.nodes), 0)), *blocks])
        return cls(encoder, match.spread(values, [names[i] for i in encoder.origins]), frame, match, faults)

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.numbers, np.ndarray)

    @cached_property
    def are_plain_numbers(self) -> bool:
        """Whether they were given as a dense array of numbers without gaps, which every estimator takes."""
        is_array = self.frame is not None and self.frame.matrix is not None and not self.is_sparse
        return is_array and not len(self.awkward_nodes)

    @cached_property
    def awkward_nodes(self) -> Array:
        """A few nodes that between them have a gap in each column that has one."""
        nodes = np.empty(0, np.int64) if self.match is None else self.match.nodes
        rows, columns = self.gaps(nodes)
        awkward: Array = nodes[np.unique(rows[np.unique(columns, return_index=True)[1]])]
        return awkward

    def free_text(self) -> list[str]:
        """The columns of names, ids or prose: with too many values for categories, or another in every row."""
        if not self.faults and not self.encoder.categories:
            return []

        from gpucp.tables.covariates import FreeTextError

        def all_differ(position: int) -> bool:
            counts = np.nansum(self.numbers[:, self.encoder.origins == position], axis=0)
            return bool(len(counts) > 2 and counts.max() == 1)

        return [
            name
            for position, name in enumerate(self.encoder.columns)
            if isinstance(self.faults.get(name), FreeTextError)
            or (name in self.encoder.categories and all_differ(position))
        ]

    def require_numbers(self) -> None:
        for fault in self.faults.values():
            raise fault

    def without(self, columns: Collection[str]) -> Covariates:
        encoder = self.encoder
        kept = np.array([name not in columns for name in encoder.columns], bool)
        if kept.all():
            return self
        return replace(
            self,
            encoder=replace(encoder, columns=[name for name in encoder.columns if name not in columns]),
            numbers=self.numbers[:, np.flatnonzero(kept[encoder.origins])],
            faults={name: fault for name, fault in self.faults.items() if name not in columns},
            left_out=(*self.left_out, *columns),
        )

    def with_column(self, name: str, values: Array) -> Covariates:
        """These covariates with other numbers in one column, also as a user's estimator sees it."""
        numbers = self.numbers.copy()
        numbers[:, self.encoder.names.index(name)] = values
        return replace(self, numbers=numbers, replaced={**self.replaced, name: values})

    def gaps(self, nodes: Array) -> tuple[Array, Array]:
        """Where these nodes lack a value: positions among `nodes`, and among the encoder's columns."""
        rows = self.numbers[nodes]
        if self.is_sparse:
            rows = rows.tocoo()
            missing = np.isnan(rows.data)
            return rows.row[missing], rows.col[missing]
        row, part = np.nonzero(np.isnan(rows))
        return row, self.encoder.origins[part]

    def as_given(self, nodes: Array, added: Mapping[str, Any]) -> Any:
        """These nodes' rows with their own names, types, text and gaps, then the added columns."""
        if self.frame is None or not self.encoder.columns:
            return np.column_stack([np.empty((len(nodes), 0)), *added.values()])
        replaced = {name: values[nodes] for name, values in self.replaced.items() if name in self.encoder.columns}
        return self.frame.take(self._row_of_node[nodes], self.encoder.columns, {**replaced, **added})

    @cached_property
    def _row_of_node(self) -> Array:
        rows = np.arange(self.numbers.shape[0])
        if self.match is not None and self.match.rows is not None:
            rows[:], rows[self.match.nodes] = 0, self.match.rows
        return rows


def _without_codes(frame: Frame, codes: Mapping[str, list[str] | None]) -> Frame:
    from gpucp.tables import arrow
    from gpucp.tables.missing import is_code

    def blanked(name: str) -> Any:
        column = frame.column(name)
        return arrow.without(column, is_code(column, codes.get(name) or ()))

    return replace(frame, native=blanked, whole=None)


def _encode_columns(
    frame: Frame, names: Sequence[str], match: Match, before: Encoder | None
) -> tuple[dict[str, list[str]], list[Array], dict[str, InputError]]:
    from gpucp.tables import arrow
    from gpucp.tables.covariates import encode_as_before, encode_covariate

    categories, blocks, faults = {}, [], {}
    for position, name in enumerate(names):
        column = match.pick(frame.column(name))
        labels = before.categories.get(before.columns[position]) if before else None
        try:
            if before:
                block = encode_as_before(column, name, labels, match.name)
            else:
                labels, block = encode_covariate(column, name, match.name)
        except InputError as fault:
            faults[name] = fault
            block = np.where(arrow.nulls(column)[:, None], np.nan, np.zeros(1 if labels is None else len(labels)))
        if labels is not None:
            categories[name] = labels
        blocks.append(block)
    return categories, blocks, faults


def _from_matrix(frame: Frame, names: Sequence[str], match: Match) -> Any:
    matrix = frame.matrix if names == frame.names else frame.matrix[:, [int(name[1:]) for name in names]]
    if not isinstance(matrix, np.ndarray):
        return _sparse_by_node(matrix if match.rows is None else matrix[match.rows], names, match)
    values = np.array(match.pick(matrix), np.float64, order="C")
    if np.isinf(values).any():
        rows, columns = np.nonzero(np.isinf(values))
        _refuse_infinite(rows, columns, names, match)
    return match.spread(values, names)


def _sparse_by_node(picked: Any, names: Sequence[str], match: Match) -> Any:
    from scipy.sparse import csr_array

    picked = csr_array(picked, dtype=np.float64, copy=True)
    picked.sum_duplicates()
    entries = picked.tocoo()
    if (infinite := np.isinf(entries.data)).any():
        _refuse_infinite(entries.row[infinite], entries.col[infinite], names, match)
    nodes, first = np.unique(match.nodes, return_index=True)
    by_node = csr_array((np.ones(len(nodes)), (nodes, first)), shape=(len(match.node_ids), picked.shape[0])) @ picked
    if len(nodes) < len(match.nodes):
        differences = (by_node[match.nodes] - picked).tocoo()
        if len(rows := differences.row[np.abs(differences.data) > 0]):
            raise InputError(f"node {match.name(rows)} has several rows that differ")
    by_node.sort_indices()
    return by_node


def _refuse_infinite(rows: Array, columns: Array, names: Sequence[str], match: Match) -> None:
    raise InputError(f"column {names[columns.min()]!r} is infinite at node {match.name(rows)}")
