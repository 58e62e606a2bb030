"""The subgraphs that node sets induce, many at a time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np

from gpucp.backend import Array, Constants, Device, Grid, divide_up, to_host
from gpucp.backend.ragged import Ragged, offsets_from_sizes
from gpucp.graph.csr import Csr
from gpucp.graph.graph import Graph, check_graph
from gpucp.tables.ids import NodeIds

TEAM = 256
# A task marks a whole set before it filters its own rows, so tasks are only as many as fill the device.
MIN_ROWS_PER_TASK = 64
MAX_ROWS_PER_TASK = 4096
SEARCH_RATIO = Constants("graph/subgraphs.cu").SEARCH_RATIO


@dataclass(frozen=True)
class Subgraphs:
    """A batch of unweighted graphs as one CSR matrix, with a row for each entry of `members.values`.

    `indices` are local: positions within the row's own segment of `members`, rising in each row.
    """

    members: Ragged
    indptr: Array
    indices: Array
    directed: bool

    @classmethod
    def whole(cls, graph: Graph) -> Subgraphs:
        """The graph itself, as a batch of one that shares its arrays."""
        nodes = graph.device.xp.arange(graph.n_nodes, dtype=np.int32)
        return cls(Ragged.single(nodes), graph.indptr, graph.indices, graph.directed)

    def __len__(self) -> int:
        return len(self.members)

    @property
    def device(self) -> Device:
        return self.members.device

    @property
    def degrees(self) -> Array:
        """Each member's number of out-neighbours in its subgraph."""
        degrees: Array = self.indptr[1:] - self.indptr[:-1]
        return degrees

    def neighbor_means(self, values: Array) -> Array:
        """For each member and column, the mean over its out-neighbours that are not NaN, or NaN."""
        n_members = len(self.members.values)
        if values.ndim != 2 or len(values) != n_members:
            raise ValueError(f"values need one row for each of the {n_members:,} members")
        means: Array = self.device.xp.empty(values.shape, np.float64)
        self.device.launch(
            "graph/subgraphs.average_neighbors", Grid(_row_tasks(self.members), team=TEAM),
            indptr=self.indptr, indices=self.indices, offsets=self.members.offsets, n_sets=len(self),
            values=self.device.asarray(values, np.float64), width=values.shape[1], means=means,
        )  # fmt: skip
        return means


def induced_degrees(graph: Graph, members: Ragged) -> Array:
    """Each member's out-degree within its set. Members are node indices, rising and distinct in each set."""
    degrees: Array = graph.device.xp.empty(len(members.values), np.int64)
    _filter_rows("graph/subgraphs.count_neighbors", graph, members, mark_offsets=None, marks=None, degrees=degrees)
    return degrees


def induce(graph: Graph, members: Ragged) -> Subgraphs:
    """The subgraph on each set. Members are node indices, rising and distinct in each set."""
    device, what = graph.device, f"{len(members):,} induced subgraphs"
    tests = device.xp.minimum(
        graph.degrees.take(members.values), (SEARCH_RATIO * members.sizes).take(members.segments())
    )
    mark_offsets = offsets_from_sizes((tests + 63) >> 6)
    n_words = int(mark_offsets[-1])
    device.check_fits(8 * n_words, what)
    marks = {"mark_offsets": mark_offsets, "marks": device.xp.empty(n_words, np.uint64)}
    degrees = device.xp.empty(len(members.values), np.int64)
    _filter_rows("graph/subgraphs.count_neighbors", graph, members, **marks, degrees=degrees)

    indptr = offsets_from_sizes(degrees)
    n_arcs = int(indptr[-1])
    device.check_fits(4 * n_arcs, what)
    indices = device.xp.empty(n_arcs, np.int32)
    _filter_rows("graph/subgraphs.list_neighbors", graph, members, **marks, local_indptr=indptr, local_indices=indices)
    return Subgraphs(members, indptr, indices, graph.directed)


def _filter_rows(kernel: str, graph: Graph, members: Ragged, **outputs: Array | None) -> None:
    graph.device.launch(
        kernel, Grid(_row_tasks(members), team=TEAM),
        indptr=graph.indptr, indices=graph.indices, n_nodes=graph.n_nodes,
        offsets=members.offsets, members=members.values, n_sets=len(members), **outputs,
    )  # fmt: skip


def _row_tasks(members: Ragged) -> int:
    rows = len(members.values)
    filling = min(8 * members.device.concurrent_teams, divide_up(rows, MIN_ROWS_PER_TASK))
    return max(filling, divide_up(rows, MAX_ROWS_PER_TASK))


@dataclass(frozen=True, eq=False, repr=False)
class InducedSubgraph:
    """One unweighted subgraph. `nodes` are its ids, sorted; `degrees` and the matrix's rows follow them."""

    nodes: Array
    _rows: Csr
    directed: bool

    @property
    def degrees(self) -> Array:
        """Out-degrees within the subgraph, on the host."""
        return np.diff(to_host(self._rows.indptr))

    def to_graph(self) -> Graph:
        """The subgraph as a `Graph` on the same device."""
        return Graph._of(self._rows, NodeIds(self.nodes), self.directed)

    def to_scipy(self) -> Any:
        """The adjacency matrix as a `scipy.sparse.csr_array`."""
        return self.to_graph().to_scipy()

    def __repr__(self) -> str:
        edges = len(self._rows.indices) // (1 if self.directed else 2)
        return f"InducedSubgraph({len(self.nodes):,} nodes, {edges:,} edges)"


class InducedSubgraphs(Sequence[InducedSubgraph]):
    """A sequence of subgraphs. The batch stays on the device, and an item is made when it is asked for."""

    def __init__(self, batch: Subgraphs, node_ids: NodeIds) -> None:
        self._batch, self._node_ids = batch, node_ids
        self._offsets = batch.members.host_offsets

    def __len__(self) -> int:
        return len(self._batch)

    @overload
    def __getitem__(self, index: int) -> InducedSubgraph: ...
    @overload
    def __getitem__(self, index: slice) -> list[InducedSubgraph]: ...
    def __getitem__(self, index: int | slice) -> InducedSubgraph | list[InducedSubgraph]:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[position] for position in chosen]
        begin, end = self._offsets[chosen : chosen + 2].tolist()
        indptr = self._batch.indptr[begin : end + 1]
        rows = Csr(indptr - indptr[0], self._batch.indices[int(indptr[0]) : int(indptr[-1])], None)
        return InducedSubgraph(self._node_ids.take(self._batch.members.values[begin:end]), rows, self._batch.directed)

    def __repr__(self) -> str:
        return f"InducedSubgraphs({len(self):,} subgraphs, {self._offsets[-1]:,} nodes in all)"


def induced_subgraphs(graph: Graph, node_sets: Iterable[Any]) -> InducedSubgraphs:
    """The subgraph induced on each collection of node ids. Order and repeats within a set are ignored.

    >>> graph = Graph.from_edges(["a", "b", "c"], ["b", "c", "d"], device="cpu")
    >>> first, second = induced_subgraphs(graph, [["c", "a", "b"], ["a", "d"]])
    >>> first.nodes.tolist(), first.degrees.tolist(), second.degrees.tolist()
    (['a', 'b', 'c'], [1, 2, 1], [0, 0])
    """
    sizes, nodes = check_graph(graph).node_ids.locate_sets(node_sets, "node_sets")
    sets = [_rising(indices) for indices in np.split(nodes, np.cumsum(sizes, dtype=np.int64))[:-1]]
    offsets = offsets_from_sizes(graph.device.asarray(list(map(len, sets)), np.int64))
    if sum(map(len, sets)):
        nodes = np.concatenate(sets)
    return InducedSubgraphs(induce(graph, Ragged(offsets, graph.device.asarray(nodes))), graph.node_ids)


def _rising(indices: Array) -> Array:
    return indices if (indices[1:] > indices[:-1]).all() else np.unique(indices)
