"""The one join of a user's table to a set of nodes.

Arrays of numbers take a path of their own, which needs neither PyArrow nor a dataframe library.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpucp.backend import Array
from gpucp.errors import InputError, name_some
from gpucp.tables.encoded import Covariates, Encoder
from gpucp.tables.frames import Frame, as_column, as_frame, flat_values, has_length, index_of, listed
from gpucp.tables.ids import NodeIds
from gpucp.tables.matching import Match, RowIds, follows_rows
from gpucp.tables.names import is_unnamed


@dataclass(frozen=True, eq=False)
class Values:
    """A column by node, on the host: float64 with NaN where it is missing. With classes, positions among them."""

    numbers: Array
    classes: Array | None = None


@dataclass(frozen=True, eq=False)
class _Given:
    """Values as a user gave them, with the rows that they follow."""

    values: Any
    what: str
    rows: RowIds
    # The table's column of that name, if it has one.
    column: str | None = None


@dataclass(frozen=True, eq=False)
class Table:
    """A user's covariates and target, before they are joined to any nodes."""

    frame: Frame | None
    rows: RowIds | None
    ids: Any
    target: _Given | None = None
    features: Sequence[str] = ()
    features_were_named: bool = False
    _matches: dict[tuple[RowIds, NodeIds], Match] = field(default_factory=dict)

    @classmethod
    def of(cls, X: Any, y: Any, ids: Any = None, features: Any = None) -> Table:
        """X: None, an array, a sparse matrix, a dict of columns, or a pandas, Polars, PyArrow or cuDF frame.

        y: None, a column name of X, a pandas Series, a dict from id to value, or values in X's row order.
        ids: the name of X's id column, or the id of each row. Without it a pandas index holds the ids,
            and row i of an array is the node with id i.
        features: the columns of X to use. By default all but the id, the target and unnamed row numbers.
        """
        frame = None if X is None else as_frame(X)
        rows, id_column = _row_ids(frame, ids)
        table = cls(frame, rows, ids)
        target = None if y is None else table._resolve(y, "y")
        target_column = target.column if target else None
        if isinstance(y, str) and target_column == id_column:
            raise InputError(f"column {id_column!r} cannot be both the id and the target")
        names = _feature_columns(frame, features, id_column, target_column)
        return replace(table, target=target, features=names, features_were_named=features is not None)

    def without(self, columns: Sequence[str]) -> Table:
        """The table with these columns, in any letter case, no longer among the default covariates."""
        left_out = set() if self.features_were_named else {name.casefold() for name in columns}
        return replace(self, features=[name for name in self.features if name.casefold() not in left_out])

    def node_ids(self) -> NodeIds:
        """The ids that the table has rows for."""
        return NodeIds.row_numbers(0) if self._own_rows is None else self._own_rows.distinct()

    def strangers(self, node_ids: NodeIds) -> Array:
        """The ids that the table has rows for and that are not among these nodes."""
        rows = self._own_rows
        if rows is None or len(self._match(rows, node_ids).nodes) == rows.n_rows:
            return np.empty(0, np.int64)
        own = rows.distinct().values
        strangers: Array = own[node_ids.find(own) < 0]
        return strangers

    def join(self, node_ids: NodeIds, encoder: Encoder | None = None) -> NodeTable:
        """With an `encoder`, the covariates are those of an earlier table, encoded as they were there."""
        return NodeTable(self, node_ids, None if self.rows is None else self._match(self.rows, node_ids), encoder)

    @property
    def _own_rows(self) -> RowIds | None:
        return self.rows or (self.target.rows if self.target else None)

    def values_at(self, ids: Array, values: Any, argument: str, classify: bool) -> Values:
        """For distinct ids in any order: a column given as the target is, or with None the target."""
        joined, places = self.join(NodeIds(np.sort(ids))), np.argsort(np.argsort(ids))
        found = joined.target(classify) if values is None else joined.column(values, argument, classify)
        return replace(found, numbers=found.numbers[places])

    def _match(self, rows: RowIds, node_ids: NodeIds) -> Match:
        if (rows, node_ids) not in self._matches:
            self._matches[rows, node_ids] = rows.match(node_ids)
        return self._matches[rows, node_ids]

    def _resolve(self, values: Any, argument: str) -> _Given:
        frame, rows, is_target = self.frame, self.rows, argument == "y"

        def named(name: str) -> str:
            return f"the target {name!r}" if is_target else argument if name == argument else f"{argument} {name!r}"

        if isinstance(values, Mapping):
            keys = RowIds(argument, len(values), list(values))
            return _Given(np.fromiter(values.values(), object, len(values)), named(argument), keys)
        if isinstance(values, str):
            if frame is None or rows is None:
                raise InputError(f"X is None, so it has no column {values!r}")
            column = frame.find(values, "target" if is_target else argument)
            return _Given(frame.native(column), named(column), rows, column)
        if not has_length(values):
            kind = type(values).__name__
            raise InputError(f"{argument} must be a column name, a Series, a dict or an array, got {kind}", argument)

        is_frame = hasattr(type(values), "columns") and len(values.columns) == 1
        label = values.columns[0] if is_frame else getattr(values, "name", None)
        what = named(str(label) if isinstance(label, str | int) and label != "" else argument)
        namesake = str(label) if frame is not None and str(label) in frame.names else None
        index = index_of(values)
        if index is not None and not follows_rows(index, label, frame, rows, self.ids):
            return _Given(values, what, RowIds.of_index(argument, index, from_frame=label is not None), namesake)
        rows = rows or RowIds(argument, len(values), is_array=not hasattr(values, "null_count"))
        if len(values) != rows.n_rows:
            raise InputError(f"{argument} has {len(values):,} values for {rows.n_rows:,} rows", argument)
        return _Given(values, what, rows, namesake)


@dataclass(frozen=True, eq=False)
class NodeTable:
    """A table by node index. Each part is encoded when it is first asked for."""

    source: Table
    node_ids: NodeIds
    match: Match | None
    encoder: Encoder | None = None

    @cached_property
    def has_row(self) -> Array:
        return np.ones(len(self.node_ids), bool) if self.match is None else self.match.covered()

    def in_row_order(self) -> Array:
        """The nodes that have a row, by the first of their rows."""
        if self.match is None or self.match.rows is None:
            return np.flatnonzero(self.has_row)
        nodes: Array = self.match.nodes[np.sort(np.unique(self.match.nodes, return_index=True)[1])]
        return nodes

    @cached_property
    def covariates(self) -> Covariates:
        frame = self.source.frame
        if frame is None or self.match is None:
            if self.encoder and self.encoder.columns:
                raise InputError(f"X is None, but the fit needs the columns {name_some(self.encoder.columns)}")
            return Covariates.none(len(self.node_ids))
        return Covariates.of(frame, self.match, self.source.features, self.encoder)

    def target(self, classify: bool = False) -> Values:
        target = self.source.target
        return Values(np.full(len(self.node_ids), np.nan)) if target is None else self._values(target, classify)

    def column(self, values: Any, argument: str, classify: bool = False) -> Values:
        """Another argument, given as the target is. Errors name it."""
        return self._values(self.source._resolve(values, argument), classify)

    def _values(self, given: _Given, classify: bool) -> Values:
        values, what, match = given.values, given.what, self.source._match(given.rows, self.node_ids)
        if not classify and not hasattr(values, "null_count") and not hasattr(values, "iloc"):
            values = flat_values(values, what)
            if values.dtype.kind in "biuf" and not np.isinf(values).any():
                return Values(match.spread(match.pick(values).astype(np.float64), what))

        from gpucp.tables.covariates import encode_classes, encode_target

        column = match.pick(as_column(values, what))
        if not classify:
            numbers = encode_target(column, what, match.name, may_be_classes=given is self.source.target)
            return Values(match.spread(numbers, what))
        classes, codes = encode_classes(column, what, match.name)
        return Values(match.spread(codes, what), classes)


def values_for(nodes: Array, values: Any, argument: str, classify: bool = False) -> Values:
    """Values for some distinct ids: from a dict or a Series by id, and from anything else in their order."""
    if hasattr(values, "columns"):
        raise InputError(f"{argument} must be one column, and not a table: pass table.set_index(ID)[COLUMN]")
    index = index_of(values)
    if index is not None and not (len(index) == len(nodes) and RowIds.of_index(argument, index).ids is None):
        if values.name is not None and index.name is None and not np.array_equal(index, nodes):
            raise InputError(
                f"the index of {argument} has no name, and may hold row numbers: pass table.set_index(ID)[COLUMN]"
            )
        return Table.of(None, None, index).values_at(nodes, values.to_numpy(), argument, classify)
    if not isinstance(values, Mapping) and (not has_length(values) or len(values) != len(nodes)):
        raise InputError(
            f"{argument} must have a value for each of the {len(nodes):,} nodes, or be a Series or dict by id"
        )
    given = values if index is None else values.to_numpy()
    return Table.of(None, None, nodes).values_at(nodes, given, argument, classify)


def _row_ids(frame: Frame | None, ids: Any) -> tuple[RowIds | None, str | None]:
    """How the rows are named, and the column that names them."""
    if frame is None:
        if isinstance(ids, str):
            raise InputError(f"X is None, so it has no column {ids!r}")
        return None if ids is None else RowIds("ids", _length(ids), ids), None
    index = frame.index
    if ids is None or (isinstance(ids, str) and ids not in frame.names and index is not None and index.name == ids):
        if index is None:
            return RowIds("X", frame.n_rows, is_array=frame.is_array), None
        return RowIds.of_index("X", index, frame=frame), None if index.name is None else str(index.name)
    if isinstance(ids, str):
        name = frame.find(ids, "ids")
        return RowIds(f"column {name!r}", frame.n_rows, frame.native(name)), name
    if _length(ids) != frame.n_rows:
        raise InputError(f"ids has {len(ids):,} values for {frame.n_rows:,} rows")
    return RowIds("ids", frame.n_rows, ids), str(getattr(ids, "name", None))


def _length(ids: Any) -> int:
    if not has_length(ids) or isinstance(ids, set | frozenset):
        raise InputError(f"ids must be a column name or the id of each row in order, got {type(ids).__name__}")
    return len(ids)


def _feature_columns(frame: Frame | None, features: Any, id_column: str | None, target: str | None) -> list[str]:
    wanted = listed(features, "features")
    if frame is None:
        if wanted:
            raise InputError(f"X is None, so it has no column {name_some(wanted)}")
        return []
    if features is None:
        return [name for name in frame.names if name not in (id_column, target) and not is_unnamed(name)]
    names = list(dict.fromkeys(frame.find(name, "features") for name in wanted))
    if target in names:
        raise InputError(f"features: column {target!r} is the target, so it cannot be a feature", "features")
    return names
