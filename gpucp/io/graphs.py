"""Reads a graph from any of the file formats that network data comes in."""

from __future__ import annotations

import os
import re
from typing import Any

import numpy as np

from gpucp.backend import get_device
from gpucp.errors import InputError
from gpucp.graph.edges import check_flag
from gpucp.graph.graph import Graph
from gpucp.io import networks
from gpucp.io.delimited import Delimited
from gpucp.io.edge_lists import Choices, Edges, WeightChoice, edges_of_table, edges_of_text
from gpucp.io.files import PARQUET_SUFFIXES, PathLike, as_path, format_suffix, naming, read_bytes, read_parquet
from gpucp.tables.ids import encode


def read_graph(
    path: PathLike, *, directed: bool | None = None, nodes: Any = None, header: bool | None = None,
    source: str | None = None, target: str | None = None, weight: WeightChoice = None, device: str = "auto",
) -> Graph:  # fmt: skip
    """A graph from an edge list (CSV, TSV, Parquet, Gephi, SNAP, KONECT, Network Repository), or from
    Matrix Market, SciPy's .npz, GraphML or Pajek. Files ending in .gz, .bz2 or .xz are unpacked.

    directed: by default, what the file declares, and undirected if it declares nothing.
    nodes: more ids, which become isolated nodes if they are on no edge.
    header: whether an edge list's first row names its columns. By default this is worked out, and
        is an error where it cannot be.
    source, target: the columns of an edge's ends. Without a header the columns are "1", "2" and so on.
    weight: the column or edge attribute of the weights, or False for none. By default, the one
        named "weight", or a third column of numbers in a file without a header.
    """
    path = as_path(path)
    directed = None if directed is None else check_flag("directed", directed)
    header = None if header is None else check_flag("header", header)
    if isinstance(nodes, str | os.PathLike):
        raise InputError(f"nodes must be a list of ids, not the file name {str(nodes)!r}")
    get_device(device)
    with naming(path):
        data, suffix = read_bytes(path), format_suffix(path)
        if suffix == ".npz":
            graph = Graph.from_scipy(networks.read_npz(data), directed=directed, device=device)
            if weight is False:
                sources, targets, _ = graph.edges()
                graph = Graph.from_indices(sources, targets, graph.node_ids, directed=graph.directed, device=device)
            return graph if nodes is None else graph.with_nodes(nodes)
        edges = _read_edges(data, suffix, Choices(header, source, target, weight))
        del data
        if not len(edges.sources) and not len(edges.nodes):
            raise InputError("the file has no edges")
        graph = _build(edges, directed, nodes, device)
        graph.node_ids.refuse_lookalikes()
        return graph


def _read_edges(data: bytes, suffix: str, choices: Choices) -> Edges:
    opening = data[:4096].removeprefix(b"\xef\xbb\xbf")
    if suffix in PARQUET_SUFFIXES:
        return edges_of_table(read_parquet(data), choices)
    if re.match(rb"(?i)%+MatrixMarket", opening):
        return networks.read_matrix_market(data.removeprefix(b"\xef\xbb\xbf"), choices.weight)
    if suffix == ".mtx":
        raise InputError("not a Matrix Market file: it does not start with %%MatrixMarket")
    if suffix == ".graphml" or re.match(rb"\s*<(\?xml|graphml)", opening):
        return networks.read_graphml(data, choices.weight)
    if re.search(rb"(?i)(?:^|[\r\n])\s*\*vertices\s", opening):
        return networks.read_pajek(data, choices.weight)
    if re.match(rb"(?:#.*\n)*\S+ \S+ \{.*\}\s", opening + b"\n"):
        return networks.read_networkx_edge_list(data, choices.weight)
    return edges_of_text(Delimited(data), choices)


def _build(edges: Edges, directed: bool | None, nodes: Any, device: str) -> Graph:
    if directed is None:
        directed = edges.two_way is not None and not np.all(edges.two_way)
    mirrored = directed and edges.two_way is not None and np.any(edges.two_way)
    if not mirrored and not len(edges.nodes):
        return Graph.from_edges(
            edges.sources, edges.targets, edges.weights, nodes=nodes, directed=directed, device=device
        )
    node_ids, (sources, targets, *_) = encode(edges.sources, edges.targets, edges.nodes, () if nodes is None else nodes)
    weights = edges.weights
    if mirrored:  # in a directed graph, an edge that the file calls undirected is two arcs
        both = (sources != targets) & edges.two_way
        sources, targets = np.concatenate([sources, targets[both]]), np.concatenate([targets, sources[both]])
        weights = None if weights is None else np.concatenate([weights, weights[both]])
    return Graph.from_indices(sources, targets, node_ids, weights, directed=directed, device=device)
