"""Which node each row of a table is: by id, never by row order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucp.backend import Array
from gpucp.errors import InputError, name_some
from gpucp.tables.frames import Frame, index_of
from gpucp.tables.ids import NodeIds, encode

SAY_IDS = "pass ids= with the name of the id column or the id of each row"
# Row labels are taken for ids if this share of them are nodes, in a range that is at most half nodes.
MOSTLY = 0.9


@dataclass(frozen=True, eq=False)
class RowIds:
    """How a table's rows are named: by `ids`, or by position where those are None."""

    what: str
    n_rows: int
    ids: Any = None
    is_array: bool = False
    # Whether the ids are a pandas index that sorting or filtering could have left behind.
    in_doubt: bool = False
    # The table that the index belongs to, which may hold the real ids.
    frame: Frame | None = None

    @classmethod
    def of_index(cls, what: str, index: Any, from_frame: bool = True, frame: Frame | None = None) -> RowIds:
        if index.nlevels > 1:
            raise InputError(f"{what} has an index of {index.nlevels} levels; {SAY_IDS}", "ids=")
        if _is_default(index):
            return cls(what, len(index))
        in_doubt = from_frame and index.name is None and index.dtype.kind in "iu"
        return cls(f"the index of {what}", len(index), index, in_doubt=in_doubt, frame=frame)

    def distinct(self) -> NodeIds:
        """The ids that there are rows for. Rows without ids count from 0."""
        return NodeIds.row_numbers(self.n_rows) if self.ids is None else encode(self.ids, what=self.what)[0]

    def match(self, node_ids: NodeIds) -> Match:
        if self.ids is None:
            return self._match_by_position(node_ids)
        nodes = node_ids.find(self.ids, self.what)
        if self.in_doubt:
            self._refuse_leftover_labels(node_ids, nodes)
        matched = np.flatnonzero(nodes >= 0)
        if len(matched) < len(nodes) or not len(nodes):
            _refuse_other_ids(node_ids, self.distinct(), len(matched), self.what)
        return Match(node_ids, matched, nodes[matched])

    def _match_by_position(self, node_ids: NodeIds) -> Match:
        n_nodes, values = len(node_ids), node_ids.values
        if not self.is_array and not node_ids.are_row_numbers:
            raise InputError(f"{self.what} does not say which node each row is; {SAY_IDS}", "ids=")
        if n_nodes and (node_ids.are_text or values[0] < 0 or values[-1] >= self.n_rows):
            raise InputError(
                f"{self.what} has rows 0 to {self.n_rows - 1:,}, but the graph's ids run from "
                f"{name_some(values[:1])} to {name_some(values[-1:])}; {SAY_IDS}",
                "ids=",
            )
        return Match(node_ids, None if n_nodes == self.n_rows else values, np.arange(n_nodes))

    def _refuse_leftover_labels(self, node_ids: NodeIds, nodes: Array) -> None:
        """Labels without a name are ids only where row numbers could not have matched the nodes so well."""
        every_node = np.arange(len(node_ids))
        labels = np.asarray(self.ids)
        are_all = np.array_equal(nodes, every_node) or (np.array_equal(np.sort(nodes), every_node) and labels.min())
        are_sparse = len(nodes) and (nodes >= 0).mean() >= MOSTLY and 2 * len(node_ids) <= labels.max()
        if (are_all or are_sparse) and not self._has_rival_column(labels):
            return
        raise InputError(
            f"{self.what} has no name, and may hold row numbers left by sorting or filtering; {SAY_IDS}, "
            'or name the index with rename_axis("id") if it does hold the ids',
            "ids=",
        )

    def _has_rival_column(self, labels: Array) -> bool:
        """Whether a column has the same ids in another order."""
        columns = [] if self.frame is None else map(self.frame.native, self.frame.names)
        whole = (column.to_numpy() for column in columns if hasattr(column, "iloc") and column.dtype.kind in "iu")
        ordered = np.sort(labels)
        return any((column != labels).any() and np.array_equal(np.sort(column), ordered) for column in whole)


@dataclass(frozen=True)
class Match:
    """The rows whose ids are in the graph, and their nodes. `rows` is None when row i is node i."""

    node_ids: NodeIds
    rows: Array | None
    nodes: Array

    def pick(self, values: Any) -> Any:
        if self.rows is None:
            return values
        if isinstance(values, np.ndarray):
            return values[self.rows]
        from gpucp.tables import arrow

        return values.take(arrow.from_numbers(self.rows))

    def name(self, picked: Any) -> str:
        return name_some(self.node_ids.take(np.unique(self.nodes[picked])))

    def spread(self, values: Array, what: str | Sequence[str]) -> Array:
        """The picked rows' values by node. Repeated rows must agree."""
        if self.rows is None:
            return values
        shape, complete = (len(self.node_ids), *values.shape[1:]), self.covered().all()
        spread = np.empty(shape) if complete else np.full(shape, np.nan)
        spread[self.nodes] = values
        if len(self.nodes) > np.count_nonzero(self.covered()):
            kept = spread[self.nodes]
            differs = ((kept != values) & ((kept == kept) | (values == values))).reshape(len(values), -1)
            if differs.any():
                column = what if isinstance(what, str) else f"column {what[int(differs.any(axis=0).argmax())]!r}"
                raise InputError(f"node {self.name(differs.any(axis=1))} has several rows that differ in {column}")
        return spread

    def covered(self) -> Array:
        covered = np.zeros(len(self.node_ids), bool)
        covered[self.nodes] = True
        return covered


def _is_default(index: Any) -> bool:
    return index.name is None and getattr(index, "start", None) == 0 and index.step == 1


def follows_rows(index: Any, name: Any, frame: Frame | None, rows: RowIds | None, ids: Any) -> bool:
    """Whether a Series' index labels the table's rows, as in `frame["views"]`, rather than holding ids."""
    if ids is None or rows is None or rows.ids is None:
        return False
    labels = index_of(ids) if frame is None or frame.index is None else frame.index
    if labels is None:
        same = _is_default(index) and len(index) == rows.n_rows
    else:
        same = index.equals(labels) and index.names == labels.names
    if same and (name is not None or not _is_default(index)):
        return True
    if index.name is not None or not (_is_default(index) or (name is not None and labels is not None)):
        return False
    node_ids, (codes,) = encode(rows.ids, what=rows.what)
    as_ids = node_ids.find(index, "the index of y")
    if np.array_equal(as_ids, codes) or (same and (as_ids < 0).any()):
        return True
    if not _is_default(index) and not index.isin(labels).all():
        return False
    raise InputError(
        "the index of y could hold node ids or row labels; pass a column name, y.to_numpy() for values in row order, "
        "or y.to_dict() for values by id"
    )


def _refuse_other_ids(graph: NodeIds, table: NodeIds, matched: int, what: str) -> None:
    if not matched:
        raise InputError(
            f"{what} shares no id with the graph: it has {name_some(table.values, 3) or 'no rows'}, "
            f"and the graph has {name_some(graph.values, 3)}{graph.hint(table.values)}"
        )
    if len(graph) == len(table) > 2 and not graph.are_text and not table.are_text:
        spans = [(int(ids.values[0]), int(ids.values[-1])) for ids in (table, graph)]
        if sorted(spans) == [(0, len(graph) - 1), (1, len(graph))]:
            raise InputError(f"{what} counts nodes from {spans[0][0]} and the graph from {spans[1][0]}; renumber one")
    # Where only some ids lost their zeros, the rest still match.
    unknown = table.values[graph.find(table.values) < 0]
    if graph.are_text or table.are_text:
        rowless = NodeIds(graph.values[table.find(graph.values) < 0])
        if hint := rowless.hint(unknown):
            raise InputError(f"{what} spells an id differently from the graph{hint}")
