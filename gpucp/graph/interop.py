"""Graphs to and from NetworkX, igraph, PyTorch Geometric, cuGraph and cuDF.

Each library is imported only by the function that makes its objects. Importing cuDF replaces CuPy's allocator.
"""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from gpucp.backend import Array, device_of, get_device, to_host
from gpucp.errors import InputError, check_count, name_some
from gpucp.graph.csr import Csr
from gpucp.graph.edges import as_numbers, check_flag, check_node_count, checked_weights
from gpucp.graph.graph import Graph, check_graph
from gpucp.tables.ids import NodeIds, encode

DEFAULT_WEIGHT = "weight"


def from_networkx(g: Any, *, weight: str | None = DEFAULT_WEIGHT, device: str = "auto") -> Graph:
    """Nodes that are neither integers nor text are named by `str`. An edge that lacks `weight` weighs 1."""
    _check_kind(g, "g", "a NetworkX graph", "adjacency")
    _check_weight_name(weight)
    node_ids, codes = _name_nodes(list(g), "the NetworkX graph's nodes")
    index_of = dict(zip(g, codes.tolist(), strict=True))
    edges = list(g.edges(data=True))
    sources, targets = (np.array([index_of[edge[end]] for edge in edges], np.int32) for end in (0, 1))
    weights = None if weight is None else _attribute_weights([edge[2].get(weight) for edge in edges], weight)
    return Graph.from_indices(sources, targets, node_ids, weights, directed=g.is_directed(), device=device)


def to_networkx(graph: Graph) -> Any:
    """A `networkx.Graph` or `DiGraph`, with any weights in the edge attribute "weight"."""
    import networkx

    sources, targets, weights = check_graph(graph).edges()
    ends = [graph.node_ids.take(end).tolist() for end in (sources, targets)]
    g = networkx.DiGraph() if graph.directed else networkx.Graph()
    g.add_nodes_from(graph.ids.tolist())
    if weights is None:
        g.add_edges_from(zip(*ends, strict=True))
    else:
        g.add_weighted_edges_from(zip(*ends, to_host(weights).tolist(), strict=True))
    return g


def from_igraph(g: Any, *, weight: str | None = DEFAULT_WEIGHT, device: str = "auto") -> Graph:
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
    return Graph.from_indices(ends[0], ends[1], node_ids, weights, directed=g.is_directed(), device=device)


def to_igraph(graph: Graph) -> Any:
    """An `igraph.Graph` whose vertex i is `graph.ids[i]`, with the attributes "name" and "weight" where they apply."""
    sources, targets, weights = check_graph(graph).edges()
    g = _library("igraph").Graph(graph.n_nodes, directed=graph.directed)
    g.add_edges(np.column_stack([to_host(sources), to_host(targets)]))
    if not graph.node_ids.are_row_numbers:
        # igraph would take an integer name for a vertex number.
        g.vs["name"] = list(map(str, graph.ids.tolist()))
    if weights is not None:
        g.es[DEFAULT_WEIGHT] = to_host(weights).tolist()
    return g


def from_edge_index(
    edge_index: Any, num_nodes: int | None = None,
    *, weights: Any = None, directed: bool | None = None, device: str = "auto",
) -> Graph:  # fmt: skip
    """A graph from PyTorch Geometric's (2, edges) array of row numbers.

    With `directed=None` it is undirected if every edge is there in both directions, with the same weight.
    """
    home = get_device(device)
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
    node_ids = NodeIds.row_numbers(n_nodes)

    arcs = Graph.from_indices(ends[0], ends[1], node_ids, weights, directed=True, device=device)
    if not directed and _rows_of(arcs).is_symmetric():
        return _from_both_directions(ends[0], ends[1], node_ids, weights, device)
    if directed or directed is None:
        return arcs
    return Graph.from_indices(ends[0], ends[1], node_ids, weights, directed=False, device=device)


def to_edge_index(graph: Graph) -> Any:
    """An int64 PyTorch tensor of shape (2, arcs) on the graph's device, with an undirected edge in both directions.

    Row number i is the node `graph.ids[i]`, and column j weighs `graph.weights[j]`.
    """
    rows = _rows_of(check_graph(graph)).rows()
    return _library("torch").from_dlpack(graph.device.xp.stack([rows, graph.indices]).astype(np.int64))


def from_cudf(
    frame: Any, source: str, target: str, weight: str | None = None,
    *, nodes: Any = None, directed: bool = False, device: str = "auto",
) -> Graph:  # fmt: skip
    """A graph from a cuDF edge list. `nodes` adds isolated nodes. Only the distinct ids go to the host."""
    _check_kind(frame, "frame", "a cuDF DataFrame", "to_cupy")
    node_ids, sources, targets, weights = _cudf_edges(frame, source, target, weight, nodes)
    return Graph.from_indices(sources, targets, node_ids, weights, directed=directed, device=device)


def to_cudf(graph: Graph) -> Any:
    """A cuDF edge list with the columns source, target and, if weighted, weight. An undirected edge comes once."""
    return _cudf_tables(check_graph(graph))[0]


def from_cugraph(g: Any, *, device: str = "auto") -> Graph:
    """A graph from a `cugraph.Graph` on one GPU. Only the distinct ids go to the host."""
    _check_kind(g, "g", "a cugraph.Graph with edges", "decompress_to_edgelist")
    if g.is_multi_gpu():
        raise InputError("g is spread over several GPUs: build it with from_cudf_edgelist, on one")
    frame = g.decompress_to_edgelist()
    if "src" not in frame.columns:
        raise InputError("g has ids of several columns: join them into one")
    weight = "weight" if "weight" in frame.columns else None
    node_ids, sources, targets, weights = _cudf_edges(frame, "src", "dst", weight, g.nodes())
    if g.is_directed():
        return Graph.from_indices(sources, targets, node_ids, weights, directed=True, device=device)
    return _from_both_directions(sources, targets, node_ids, weights, device)


def to_cugraph(graph: Graph) -> Any:
    """A `cugraph.Graph` with the same ids, isolated nodes, direction and weights."""
    if check_graph(graph).node_ids.are_text:
        # cuGraph numbers text ids from the edge list alone, and would give these nodes a null.
        alone = to_host((graph.degrees == 0) & (graph.transposed().degrees == 0))
        if alone.any():
            raise InputError(
                f"cuGraph cannot hold isolated nodes that have text ids, and here are {name_some(graph.ids[alone])}: "
                "use integer ids, or build it without them from graph.to_cudf()"
            )
    g = _library("cugraph").Graph(directed=graph.directed)
    frame, ids = _cudf_tables(graph)
    weight = None if graph.weights is None else "weight"
    g.from_cudf_edgelist(frame, source="source", destination="target", weight=weight, vertices=ids)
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


def _rows_of(graph: Graph) -> Csr:
    return Csr(graph.indptr, graph.indices, graph.weights)


def _from_both_directions(
    sources: Array, targets: Array, node_ids: NodeIds, weights: Array | None, device: str
) -> Graph:
    """An undirected graph in which an edge's mirror image is not counted as a repeat."""
    once = sources <= targets
    weights = None if weights is None else weights[once]
    return Graph.from_indices(sources[once], targets[once], node_ids, weights, directed=False, device=device)


def _cudf_edges(
    frame: Any, source: str, target: str, weight: str | None, nodes: Any
) -> tuple[NodeIds, Array, Array, Array | None]:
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
    return node_ids, sources, targets, None if weight is None else frame[weight].to_cupy()


def _cudf_tables(graph: Graph) -> tuple[Any, Any]:
    """The edge list, and the series of all ids."""
    cudf = _library("cudf")
    ids = cudf.Series(graph.ids.tolist() if graph.node_ids.are_text else graph.ids)
    sources, targets, weights = graph.edges()
    columns = {name: ids.take(end).reset_index(drop=True) for name, end in (("source", sources), ("target", targets))}
    if weights is not None:
        # A copy, because cuDF would share the memory of a graph that must not change.
        columns["weight"] = cudf.Series(weights.copy())
    return cudf.DataFrame(columns), ids
