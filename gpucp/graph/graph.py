"""The graph: compressed sparse rows on one device, and the ids that users know its nodes by."""

from __future__ import annotations

from copy import deepcopy
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from gpucp.backend import Array, Device, device_of, get_device, to_host
from gpucp.errors import InputError
from gpucp.graph import interop
from gpucp.graph.components import component_labels
from gpucp.graph.csr import Csr, build_csr
from gpucp.graph.edges import (
    check_flag,
    check_node_count,
    checked_indices,
    checked_weights,
    count_edges,
    encode_edges,
    matrix_entries,
)
from gpucp.tables.ids import NodeIds, encode

MaybeArray = TypeVar("MaybeArray", Array, Array | None)


class Graph:
    """A simple graph, directed or not, with optional weights. It never changes once built.

    Build one with `read_graph` or a `from_` method. Self-loops and repeated edges are dropped and
    counted, and a repeated edge keeps its largest weight. A node's index is its rank among the
    sorted ids, so nothing depends on the order of the edges. There can be up to 2^31 - 1 nodes,
    and as many edges as fit in the device's memory.

    >>> graph = Graph.from_edges(["a", "b", "b"], ["b", "a", "c"], nodes=["d"], device="cpu")
    >>> graph.n_nodes, graph.n_edges, graph.dropped_repeats
    (4, 2, 1)
    """

    _csr: Csr
    _node_ids: NodeIds
    _directed: bool
    dropped_self_loops: int
    dropped_repeats: int

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        raise TypeError("build a Graph with read_graph, Graph.from_edges or another from_ method")

    @classmethod
    def _of(cls, csr: Csr, node_ids: NodeIds, directed: bool, self_loops: int = 0, repeats: int = 0) -> Graph:
        """Kernels trust these rows, so they come only from the package's own kernels."""
        graph = cls.__new__(cls)
        graph._csr = Csr(_read_only(csr.indptr), _read_only(csr.indices), _read_only(csr.weights))
        graph._node_ids, graph._directed = node_ids, directed
        graph.dropped_self_loops, graph.dropped_repeats = self_loops, repeats
        return graph

    @classmethod
    def _build(cls, sources: Array, targets: Array, weights: Array | None, node_ids: NodeIds, directed: bool) -> Graph:
        check_node_count(len(node_ids), device_of(sources))
        # A container may yield another number of ids than its length says.
        if len({len(column) for column in (sources, targets, weights) if column is not None}) > 1:
            raise InputError("sources, targets and weights must each have one value for each edge")
        csr, self_loops, repeats = build_csr(sources, targets, weights, len(node_ids), directed=directed)
        return cls._of(csr, node_ids, directed, self_loops, repeats)

    @classmethod
    def from_edges(
        cls, sources: Any, targets: Any, weights: Any = None,
        *, nodes: Any = None, directed: bool = False, device: str = "auto",
    ) -> Graph:  # fmt: skip
        """A graph from the ids, integer or text, at the ends of each edge. `nodes` adds isolated nodes."""
        home, directed = get_device(device), check_flag("directed", directed)
        weights = checked_weights(weights, count_edges(sources, targets, home), home)
        node_ids, sources, targets = encode_edges(sources, targets, nodes, home)
        return cls._build(sources, targets, weights, node_ids, directed)

    @classmethod
    def from_indices(
        cls, sources: Any, targets: Any, node_ids: NodeIds, weights: Any = None,
        *, directed: bool = False, device: str = "auto",
    ) -> Graph:  # fmt: skip
        """A graph from edges whose ends are positions in `node_ids`."""
        home, directed = get_device(device), check_flag("directed", directed)
        if not isinstance(node_ids, NodeIds):
            raise InputError(f"node_ids must be a NodeIds, got {type(node_ids).__name__}")
        weights = checked_weights(weights, count_edges(sources, targets, home), home)
        sources = checked_indices(sources, "sources", len(node_ids), home)
        targets = checked_indices(targets, "targets", len(node_ids), home)
        return cls._build(sources, targets, weights, node_ids, directed)

    @classmethod
    def from_scipy(cls, matrix: Any, *, directed: bool | None = None, device: str = "auto") -> Graph:
        """A graph from a square sparse matrix, with nodes named by row number.

        Stored zeros are not edges, and a matrix of ones is unweighted. An entry stored twice is a
        repeated edge. With `directed=None` the graph is undirected if the matrix is symmetric.
        """
        directed = None if directed is None else check_flag("directed", directed)
        n_nodes, rows, columns, weights = matrix_entries(matrix, get_device(device))
        csr, self_loops, repeats = build_csr(rows, columns, weights, n_nodes, directed=True)
        if directed is None:
            directed = not csr.is_symmetric()
        elif not directed:
            csr = build_csr(rows, columns, weights, n_nodes, directed=False)[0]
        return cls._of(csr, NodeIds.row_numbers(n_nodes), directed, self_loops, repeats)

    @classmethod
    def _from_list(cls, edges: interop.EdgeList, device: str) -> Graph:
        sources, targets, weights, node_ids, directed = edges
        return cls.from_indices(sources, targets, node_ids, weights, directed=directed, device=device)

    @classmethod
    def from_networkx(cls, g: Any, *, weight: str | None = "weight", device: str = "auto") -> Graph:
        """A graph from NetworkX, weighted by the edge attribute `weight`."""
        return cls._from_list(interop.from_networkx(g, weight), device)

    @classmethod
    def from_igraph(cls, g: Any, *, weight: str | None = "weight", device: str = "auto") -> Graph:
        """A graph from igraph, weighted by the edge attribute `weight`."""
        return cls._from_list(interop.from_igraph(g, weight), device)

    @classmethod
    def from_edge_index(
        cls, edge_index: Any, num_nodes: int | None = None,
        *, weights: Any = None, directed: bool | None = None, device: str = "auto",
    ) -> Graph:  # fmt: skip
        """A graph from PyTorch Geometric's array of shape (2, edges), with a weight for each column if given.

        With `directed=None` it is undirected if every edge is there in both directions, with the same weight.
        """
        edges = interop.from_edge_index(edge_index, num_nodes, weights, directed, get_device(device))
        return cls._from_list(edges, device)

    @classmethod
    def from_cugraph(cls, g: Any, *, device: str = "auto") -> Graph:
        """A graph from a `cugraph.Graph` on one GPU."""
        return cls._from_list(interop.from_cugraph(g), device)

    @classmethod
    def from_cudf(
        cls, frame: Any, source: str, target: str, weight: str | None = None,
        *, nodes: Any = None, directed: bool = False, device: str = "auto",
    ) -> Graph:  # fmt: skip
        """A graph from the named columns of a cuDF edge list. `nodes` adds isolated nodes."""
        return cls._from_list(interop.from_cudf(frame, source, target, weight, nodes, directed), device)

    @property
    def indptr(self) -> Array:
        """Node i's out-neighbours are `indices[indptr[i]:indptr[i + 1]]`."""
        return self._csr.indptr

    @property
    def indices(self) -> Array:
        """Node indices, rising within each row. An undirected edge is in both of its rows."""
        return self._csr.indices

    @property
    def weights(self) -> Array | None:
        return self._csr.weights

    @property
    def directed(self) -> bool:
        return self._directed

    @property
    def node_ids(self) -> NodeIds:
        return self._node_ids

    @property
    def ids(self) -> Array:
        """The id of each node, on the host."""
        return self._node_ids.values

    @property
    def device(self) -> Device:
        return device_of(self.indptr)

    @property
    def n_nodes(self) -> int:
        return len(self.indptr) - 1

    @property
    def n_edges(self) -> int:
        return len(self.indices) // (1 if self.directed else 2)

    @cached_property
    def degrees(self) -> Array:
        """Each node's number of out-neighbours."""
        degrees: Array = self.indptr[1:] - self.indptr[:-1]
        return _read_only(degrees)

    @cached_property
    def max_degree(self) -> int:
        return int(self.degrees.max()) if self.n_nodes else 0

    @cached_property
    def _mean_neighbor_degree(self) -> float:
        return float((self.degrees * self.degrees).sum()) / max(len(self.indices), 1)

    @cached_property
    def components(self) -> Array:
        """For each node, the smallest node index of its weak component."""
        return _read_only(component_labels(self._csr, self.directed))

    def _ids_of(self, indices: Array) -> Array:
        """The ids of node indices: on the device if ids are integers, and `indices` itself if they are 0 to n - 1."""
        if self.node_ids.are_text:
            return self.node_ids.take(indices)
        if not self.n_nodes or (self.ids[0], self.ids[-1]) == (0, self.n_nodes - 1):
            return indices
        self.device.check_fits(16 * indices.size, f"{indices.size:,} node ids")
        return self.device.asarray(self.ids).take(indices)

    def edges(self) -> tuple[Array, Array, Array | None]:
        """Source indices, target indices and weights. An undirected edge comes once, from its smaller end."""
        rows = self._csr.rows()
        if self.directed:
            return rows, self.indices, self.weights
        upper = self.device.xp.flatnonzero(rows < self.indices)
        return rows.take(upper), self.indices.take(upper), None if self.weights is None else self.weights.take(upper)

    def info(self) -> dict[str, Any]:
        """Counts that describe the graph. Degrees are out-degrees, and components are weak."""
        degrees = to_host(self.degrees)
        component_sizes = np.bincount(to_host(self.components))
        return {
            "nodes": self.n_nodes,
            "edges": self.n_edges,
            "directed": self.directed,
            "weighted": self.weights is not None,
            "max_degree": self.max_degree,
            "mean_degree": len(self.indices) / max(self.n_nodes, 1),
            "median_degree": float(np.median(degrees)) if self.n_nodes else 0.0,
            "isolated_nodes": int((component_sizes == 1).sum()),
            "components": int((component_sizes > 0).sum()),
            "self_loops_dropped": self.dropped_self_loops,
            "repeated_edges_dropped": self.dropped_repeats,
        }

    def with_nodes(self, ids: Any) -> Graph:
        """This graph, with those of `ids` that it lacks as isolated nodes."""
        node_ids, (codes, _) = encode(self.ids, ids)
        if len(node_ids) == self.n_nodes:
            return self
        renumbered = self.device.asarray(codes)
        sources, targets, weights = self.edges()
        grown = self._build(renumbered.take(sources), renumbered.take(targets), weights, node_ids, self.directed)
        return self._of(grown._csr, node_ids, *self._description()[1:])

    def transposed(self) -> Graph:
        """The graph with every edge reversed."""
        return self._of(self._csr.transposed(), *self._description()) if self.directed else self

    def to(self, device: str) -> Graph:
        """This graph on the named device."""
        home = get_device(device)
        return self if home.holds(self.indptr) else self._of(home.move(self._csr), *self._description())

    def to_scipy(self) -> Any:
        """The adjacency matrix as a `scipy.sparse.csr_array`, with rows in the order of `ids`."""
        from scipy.sparse import csr_array

        values = np.ones(len(self.indices)) if self.weights is None else to_host(self.weights)
        # SciPy widens the indices to match the offsets.
        indptr = to_host(self.indptr).astype(np.int32 if len(self.indices) < 2**31 else np.int64)
        return csr_array((values, to_host(self.indices), indptr), shape=(self.n_nodes, self.n_nodes), copy=True)

    def to_networkx(self) -> Any:
        """A `networkx.Graph` or `DiGraph`, with any weights in the edge attribute "weight"."""
        return interop.to_networkx(self._as_list())

    def to_igraph(self) -> Any:
        """An `igraph.Graph` whose vertex i is `ids[i]`, with the attributes "name" and "weight" where they apply."""
        return interop.to_igraph(self._as_list())

    def to_edge_index(self) -> Any:
        """An int64 PyTorch tensor of shape (2, arcs) on the graph's device, with an undirected edge both ways.

        Row number i is the node `ids[i]`, and column j weighs `weights[j]`.
        """
        return interop.to_edge_index(self._csr)

    def to_cugraph(self) -> Any:
        """A `cugraph.Graph` with the same ids, isolated nodes, direction and weights."""
        return interop.to_cugraph(self._as_list())

    def to_cudf(self) -> Any:
        """A cuDF edge list with the columns source, target and, if weighted, weight. An undirected edge comes once."""
        return interop.to_cudf(self._as_list())

    def _as_list(self) -> interop.EdgeList:
        return interop.EdgeList(*self.edges(), self.node_ids, self.directed)

    def _description(self) -> tuple[NodeIds, bool, int, int]:
        return self.node_ids, self.directed, self.dropped_self_loops, self.dropped_repeats

    def __reduce__(self) -> tuple[Any, ...]:
        """A graph from a GPU loads on a GPU where there is one, and otherwise on the CPU."""
        device = "cpu" if self.device.name == "cpu" else "auto"
        return _unpickle, (self.to("cpu")._csr, device, *self._description())

    def __repr__(self) -> str:
        kind = ("directed" if self.directed else "undirected") + ", weighted" * (self.weights is not None)
        return f"Graph({self.n_nodes:,} nodes, {self.n_edges:,} edges, {kind}, on {self.device.name})"


def check_graph(graph: Any) -> Graph:
    if not isinstance(graph, Graph):
        raise InputError(f"graph must be a gpucp.Graph, from read_graph or a from_ method, got {type(graph).__name__}")
    return graph


def _read_only(array: MaybeArray) -> MaybeArray:
    """CuPy has no read-only arrays."""
    if isinstance(array, np.ndarray):
        array.setflags(write=False)
    return array


def _unpickle(csr: Csr, device: str, *description: Any) -> Graph:
    # NumPy asks for huge pages for its own arrays and not for a pickle's, which halves the time of a walk.
    return Graph._of(get_device(device).move(deepcopy(csr)), *description)
