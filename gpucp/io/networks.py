"""Graph formats that SciPy and NetworkX read: Matrix Market, .npz, GraphML, Pajek and NetworkX's edge lists."""

from __future__ import annotations

import io
import re
from typing import Any

import numpy as np

from gpucp.errors import InputError, name_some
from gpucp.io.edge_lists import WEIGHT_NAMES, Edges, WeightChoice, numbered_nodes
from gpucp.io.files import parsing
from gpucp.tables.names import find_column


def read_npz(data: bytes) -> Any:
    import zipfile
    import zlib

    from scipy.sparse import load_npz

    damaged = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
    with parsing("SciPy sparse .npz file", *damaged, KeyError, TypeError, AttributeError):
        if not zipfile.is_zipfile(io.BytesIO(data)):
            raise ValueError("not a whole zip archive")
        return load_npz(io.BytesIO(data))


def read_matrix_market(data: bytes, weight: WeightChoice) -> Edges:
    """Nodes keep the file's numbers, which start at 1. A general matrix is directed unless it is symmetric."""
    from scipy.io import mminfo, mmread
    from scipy.sparse import coo_array

    data = b"%%" + data.lstrip(b"%") + b"\n"  # Network Repository's banners have a single %
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
    with parsing("Matrix Market file", OverflowError, RuntimeError):
        rows, columns, entries, _, field, symmetry = mminfo(io.BytesIO(data))
        if rows != columns or field == "complex":
            raise InputError(f"an adjacency matrix is real and square, not {field} and {rows} by {columns}")
        if entries > len(data):
            raise InputError(f"truncated: it declares {entries:,} entries in {len(data):,} bytes")
        nodes = numbered_nodes(rows)
        matrix = coo_array(mmread(io.BytesIO(data)))
    two_way = symmetry != "general"
    if not two_way:
        by_row = matrix.tocsr()
        two_way = (by_row != by_row.T).nnz == 0
    kept = (matrix.data != 0) & ((matrix.row >= matrix.col) | (not two_way))
    weights = None if weight is False or (matrix.data[kept] == 1).all() else matrix.data[kept]
    return Edges(nodes[matrix.row[kept]], nodes[matrix.col[kept]], weights, two_way, nodes)


def read_graphml(data: bytes, weight: WeightChoice) -> Edges:
    import networkx as nx

    with parsing("GraphML file", SyntaxError, KeyError, LookupError, nx.NetworkXError):
        graph = nx.read_graphml(io.BytesIO(data), force_multigraph=True)
    edges = [(u, v, graph.graph["edge_default"] | values) for u, v, values in graph.edges(data=True)]
    return _edges(edges, weight, not graph.is_directed(), list(graph))


def read_networkx_edge_list(data: bytes, weight: WeightChoice) -> Edges:
    """Lines such as `a b {'weight': 2}`."""
    import networkx as nx

    lines = data.decode("utf-8-sig").splitlines()
    if cut := [line for line in lines if line.strip()[:1] not in "#" and not line.rstrip().endswith("}")]:
        raise InputError(f"truncated or malformed: the line {cut[0][:60]!r} does not end with its attributes")
    with parsing("NetworkX edge list", TypeError):
        graph = nx.parse_edgelist(lines, create_using=nx.MultiDiGraph)
    return _edges(list(graph.edges(data=True)), weight, None, ())


def read_pajek(data: bytes, weight: WeightChoice) -> Edges:
    """Nodes are named by their labels if all have distinct ones, and otherwise by their numbers.

    NetworkX reads all edge sections as if they were the first, so it is given one section at a time.
    """
    import networkx as nx

    labels: dict[str, Any] = {}
    edges: list[tuple[str, str, dict[str, Any]]] = []
    two_way: list[bool] = []
    with parsing("Pajek file", StopIteration, IndexError):
        for section in re.split(r"(?m)^\s*\*", "\n".join(data.decode("utf-8-sig").splitlines()))[1:]:
            title, *lines = section.split("\n")
            kind, *counts = title.lower().split() or [""]
            lines = [line for line in lines if line.strip() and not line.lstrip().startswith("%")]
            found = []
            if kind == "vertices":
                labels = _pajek_labels(int(counts[0]), lines)
            elif kind in ("arcs", "edges"):
                if cut := [line for line in lines if len(line.split()) < 2]:
                    raise ValueError(f"the line {cut[0].strip()!r} has one end")
                found = list(nx.parse_pajek(["*vertices 0", "*arcs", *lines]).edges(data=True))
            elif kind in ("arcslist", "edgeslist"):
                found = list(nx.parse_adjlist(lines, create_using=nx.MultiDiGraph).edges(data=True))
            elif kind == "matrix":
                matrix = np.loadtxt(lines).reshape(len(labels), len(labels))
                found = [(str(i + 1), str(j + 1), {"weight": matrix[i, j]}) for i, j in np.argwhere(matrix)]
            edges += found
            two_way += [kind.startswith("edges")] * len(found)
    if not edges:
        raise InputError("truncated or not a Pajek network: it has no edges under *Arcs or *Edges")
    if unknown := sorted({end for u, v, _ in edges for end in (u, v)} - set(labels)):
        raise InputError(f"edges name {name_some(unknown)}, but *Vertices declares {len(labels):,} nodes")
    edges = [(labels[u], labels[v], values) for u, v, values in edges]
    return _edges(edges, weight, np.array(two_way), list(labels.values()))


def _pajek_labels(n_nodes: int, lines: list[str]) -> dict[str, Any]:
    import networkx as nx

    numbers = {str(number): number for number in numbered_nodes(n_nodes).tolist()}
    if len(lines) != n_nodes or any(len(line.split()) < 2 for line in lines):
        return numbers
    labels = {number: label for label, number in nx.parse_pajek([f"*vertices {n_nodes}", *lines]).nodes(data="id")}
    return labels if labels.keys() == numbers.keys() and "" not in labels.values() else numbers


def _edges(edges: list[tuple[Any, Any, dict[str, Any]]], weight: WeightChoice, two_way: Any, nodes: Any) -> Edges:
    """As in NetworkX, an edge without the weight attribute weighs 1."""
    attributes = sorted({name for _, _, values in edges for name in values})
    if weight is None:
        weight = next((name for name in attributes if name.casefold() in WEIGHT_NAMES), False)
    weights = None
    if weight is not False:
        weight = find_column(attributes, weight, "the table of edge attributes")
        try:
            weights = np.array([float(values.get(weight, 1)) for _, _, values in edges])
        except (TypeError, ValueError) as error:
            raise InputError(f"the edge attribute {weight!r} is not a number ({error})") from error
    return Edges([u for u, _, _ in edges], [v for _, v, _ in edges], weights, two_way, nodes)
