"""Graphs to and from NetworkX, igraph, PyTorch Geometric, cuGraph and cuDF.

Both ways they pass as an `EdgeList`. Each library is imported only by the function that makes its objects.
Importing cuDF replaces CuPy's allocator.
"""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from gpucp.backend import Array, Device, device_of, get_device, to_host
from gpucp.errors import InputError, check_count, name_some
from gpucp.graph.csr import Csr, build_csr
from gpucp.graph.edges import as_numbers, check_flag, check_node_count, checked_weights
from gpucp.tables.ids import NodeIds, encode

DEFAULT_WEIGHT = "weight"


class EdgeList(NamedTuple):
    """Edges between positions in `node_ids`. An undirected edge comes once."""

    sources: Array
    targets: Array
    weights: Any
    node_ids: NodeIds
    directed: bool

    def undirected(self) -> EdgeList:
        """For arcs that are all there both ways, so that a mirror image is not counted as a repeat."""
        once = self.sources <= self.targets
        weights = None if self.weights is None else self.weights[once]
        return EdgeList(self.sources[once], self.targets[once], weights, self.node_ids, False)


def from_networkx(g: Any, weight: str | None) -> EdgeList:
    """Nodes that are neither integers nor text are named by `str`. An edge that lacks `weight` weighs 1."""
    _check_kind(g, "g", "a NetworkX graph", "adjacency")
    _check_weight_name(weight)
    node_ids, codes = _name_nodes(list(g), "the NetworkX graph's nodes")
    index_of = dict(zip(g, codes.tolist(), strict=True))
    edges = list(g.edges(data=True))
    sources, targets = (np.array([index_of[edge[end]] for edge in edges], np.int32) for end in (0, 1))
    weights = None if weight is None else _attribute_weights([edge[2].get(weight) for edge in edges], weight)
    return EdgeList(sources, targets, weights, node_ids, g.is_directed())


def to_networkx(edges: EdgeList) -> Any:
    import networkx

    ends = [edges.node_ids.take(end).tolist() for end in (edges.sources, edges.targets)]
    g = networkx.DiGraph() if edges.directed else networkx.Graph()
    g.add_nodes_from(edges.node_ids.values.tolist())
    if edges.weights is None:
        g.add_edges_from(zip(*ends, strict=True))
    else:
        g.add_weighted_edges_from(zip(*ends, to_host(edges.weights).tolist(), strict=True))
    return g


def from_igraph(g: Any, weight: str | None) -> EdgeList:
    """Ids are the vertex attribute "name", or else the vertex numbers. An edge that lacks `weight` weighs 1."""
    _check_kind(g, "g", "an igraph graph", "get_edgelist")
    _check_weight_name(weight)
    ends = np.array(g.get_edgelist(), np.int32).reshape(-1, 2).T
    if "name" in g.vs.attributes():
        node_ids, codes = _name_nodes(g.vs["name"], "the igraph graph's vertex names")
        ends = codes[ends]
    else:
        node_ids = NodeIds.row_numbers(g.vcount())
    weights = None
    if weight is not None:
        weights = _attribute_weights(g.es[weight] if weight in g.es.attributes() else [None] * g.ecount(), weight)
    return EdgeList(ends[0], ends[1], weights, node_ids, g.is_directed())


def to_igraph(edges: EdgeList) -> Any:
    g = _library("igraph").Graph(len(edges.node_ids), directed=edges.directed)
    g.add_edges(np.column_stack([to_host(edges.sources), to_host(edges.targets)]))
    if not edges.node_ids.are_row_numbers:
        # igraph would take an integer name for a vertex number.
        g.vs["name"] = list(map(str, edges.node_ids.values.tolist()))
    if edges.weights is not None:
        g.es[DEFAULT_WEIGHT] = to_host(edges.weights).tolist()
    return g


def from_edge_index(
    edge_index: Any, num_nodes: int | None, weights: Any, directed: bool | None, home: Device
) -> EdgeList:
    ends = as_numbers(edge_index, "edge_index", home)
    if ends.ndim != 2 or len(ends) != 2 or (ends.size and ends.dtype.kind not in "iu"):
        raise InputError(f"edge_index must be integers of shape (2, edges), got {ends.dtype} of shape {ends.shape}")
    lowest, highest = (int(ends.min()), int(ends.max())) if ends.size else (0, -1)
    n_nodes = highest + 1 if num_nodes is None else check_count("num_nodes", num_nodes)
    if lowest < 0 or highest >= n_nodes:
        outside = lowest if lowest < 0 else highest
        raise InputError(f"edge_index has the node {outside:,}, but there are {max(n_nodes, 0):,} nodes, from 0")
    check_node_count(n_nodes, get_device("cpu"))
    directed = None if directed is None else check_flag("directed", directed)
    weights = checked_weights(weights, ends.shape[1], home)
    sources, targets = (home.asarray(ends[side], np.int32) for side in (0, 1))
    arcs = EdgeList(sources, targets, weights, NodeIds.row_numbers(n_nodes), directed is not False)
    if not directed and build_csr(sources, targets, weights, n_nodes, directed=True)[0].is_symmetric():
        return arcs.undirected()
    return arcs


def to_edge_index(csr: Csr) -> Any:
    return _library("torch").from_dlpack(device_of(csr.indptr).xp.stack([csr.rows(), csr.indices]).astype(np.int64))


def from_cudf(frame: Any, source: str, target: str, weight: str | None, nodes: Any, directed: bool) -> EdgeList:
    """Only the distinct ids go to the host."""
    _check_kind(frame, "frame", "a cuDF DataFrame", "to_cupy")
    for name in (source, target) if weight is None else (source, target, weight):
        if name not in frame.columns:
            raise InputError(f"the edge list has no column {name!r}; it has {name_some(list(frame.columns), 20)}")
        if frame[name].hasnans:
            raise InputError(f"the edge list has missing values in the column {name!r}")
    if weight is not None and frame[weight].dtype.kind not in "biuf":
        raise InputError(f"the weights in the column {weight!r} must be numbers, got {frame[weight].dtype}")

    labels, distinct = zip(frame[source].factorize(), frame[target].factorize(), strict=True)
    node_ids, codes = encode(*distinct, [] if nodes is None else nodes)
    sources, targets = (device_of(labels[end]).asarray(codes[end]).take(labels[end]) for end in (0, 1))
    return EdgeList(sources, targets, None if weight is None else frame[weight].to_cupy(), node_ids, directed)


def to_cudf(edges: EdgeList) -> Any:
    ids = _cudf_ids(edges.node_ids)
    columns = {"source": edges.sources, "target": edges.targets}
    columns = {name: ids.take(end).reset_index(drop=True) for name, end in columns.items()}
    if edges.weights is not None:
        # A copy, because cuDF would share the memory of a graph that must not change.
        columns["weight"] = _library("cudf").Series(edges.weights.copy())
    return _library("cudf").DataFrame(columns)


def from_cugraph(g: Any) -> EdgeList:
    _check_kind(g, "g", "a cugraph.Graph with edges", "decompress_to_edgelist")
    if g.is_multi_gpu():
        raise InputError("g is spread over several GPUs: build it with from_cudf_edgelist, on one")
    frame = g.decompress_to_edgelist()
    if "src" not in frame.columns:
        raise InputError("g has ids of several columns: join them into one")
    arcs = from_cudf(frame, "src", "dst", "weight" if "weight" in frame.columns else None, g.nodes(), True)
    return arcs if g.is_directed() else arcs.undirected()


def to_cugraph(edges: EdgeList) -> Any:
    if edges.node_ids.are_text:
        # cuGraph numbers text ids from the edge list alone, and would give these nodes a null.
        alone = device_of(edges.sources).xp.ones(len(edges.node_ids), bool)
        alone[edges.sources] = alone[edges.targets] = False
        if len(names := edges.node_ids.values[to_host(alone)]):
            raise InputError(
                f"cuGraph cannot hold isolated nodes that have text ids, and here are {name_some(names)}: "
                "use integer ids, or build it without them from graph.to_cudf()"
            )
    g = _library("cugraph").Graph(directed=edges.directed)
    weight, ids = None if edges.weights is None else "weight", _cudf_ids(edges.node_ids)
    g.from_cudf_edgelist(to_cudf(edges), source="source", destination="target", weight=weight, vertices=ids)
    return g


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(f"this conversion needs the package {name}, which cannot be imported: {error}") from error


def _check_kind(value: Any, name: str, kind: str, telltale: str) -> None:
    """Recognise an object by one of its methods, so that its library need not be imported."""
    if not hasattr(value, telltale) or isinstance(value, type):
        raise InputError(f"{name} must be {kind}, got {type(value).__module__}.{type(value).__name__}")


def _check_weight_name(weight: Any) -> None:
    if not isinstance(weight, str | None):
        raise InputError(f"weight must be the name of an edge attribute, or None, got {type(weight).__name__}")


def _name_nodes(names: Sequence[Any], what: str) -> tuple[NodeIds, Array]:
    node_ids, (codes,) = encode(names, what=what)
    if len(node_ids) < len(codes):
        shared = node_ids.take(np.flatnonzero(np.bincount(codes) > 1))
        raise InputError(f"{what}: several have the id {name_some(shared)}")
    return node_ids, codes


def _attribute_weights(values: list[Any], attribute: str) -> list[Any] | None:
    """None marks an edge without the attribute."""
    if any(value is not None for value in values):
        return [1 if value is None else value for value in values]
    if values and attribute != DEFAULT_WEIGHT:
        raise InputError(f"weight: no edge has the attribute {attribute!r}")
    return None


def _cudf_ids(node_ids: NodeIds) -> Any:
    return _library("cudf").Series(node_ids.values.tolist() if node_ids.are_text else node_ids.values)
