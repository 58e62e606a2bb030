"""Reads a graph from any of the file formats that network data comes in."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpucp.backend import get_device
from gpucp.errors import InputError, check_choice
from gpucp.graph.edges import check_flag
from gpucp.graph.graph import Graph
from gpucp.io import matrices, networks, packages, workbooks
from gpucp.io.delimited import Delimited
from gpucp.io.edge_columns import known_ends
from gpucp.io.edge_lists import edges_of_table, edges_of_text
from gpucp.io.edges import Choices, Edges, WeightChoice
from gpucp.io.files import PathLike, as_path, as_utf8, format_suffix, naming, read_bytes
from gpucp.io.network_formats import TUPLE, read_networks
from gpucp.io.unread import check_text
from gpucp.tables.frames import listed
from gpucp.tables.ids import encode
from gpucp.tables.missing import spelled_codes
from gpucp.tables.names import loosely


def read_graph(
    path: PathLike, *, directed: bool | None = None, nodes: Any = None, header: bool | None = None,
    source: str | None = None, target: str | Sequence[str] | None = None, weight: WeightChoice = None,
    network: str | Sequence[str] | None = None, matrix: bool | None = None, node_name: str | None = None,
    nobody: Any = None, decimal: str | None = None, sheet: str | None = None, encoding: str | None = None,
    device: str = "auto",
) -> Graph:  # fmt: skip
    """A graph from an edge list, nomination table or adjacency matrix in any format that `read_table` reads, or from
    Matrix Market, SciPy's .npz, GraphML, GEXF, GML, Pajek or SIF. Files ending in .gz, .bz2 or .xz are unpacked.

    directed: by default, what the file declares, and undirected if it declares nothing.
    nodes: more ids, which become isolated nodes if they are on no edge.
    header, matrix: whether the first row names the columns, and whether the file is an adjacency matrix. By default
        these are worked out, and are an error where they cannot be.
    source, target: the columns of an edge's ends, with a list of targets for a nomination table. Without a header
        the columns are "1", "2" and so on.
    weight: the column or edge attribute of the weights, or False for none. By default, the one named "weight",
        or a third column of numbers in a file without a header. A weight of 0 is no edge.
    network: which of a file's networks or relations to read, or "all".
    node_name: the attribute that holds the ids in GraphML, GEXF or GML.
    nobody: a code such as 0, "NA" or "" that stands in place of an id, or a list of them. An edge list's row with one
        end is then a node without ties.
    decimal, sheet, encoding: as for `read_table`.
    """
    path = as_path(path)
    flags = {"directed": directed, "header": header, "matrix": matrix}
    directed, header, matrix = (None if value is None else check_flag(name, value) for name, value in flags.items())
    if isinstance(nodes, str | os.PathLike):
        raise InputError(f"nodes must be a list of ids, not the file name {str(nodes)!r}")
    choices = Choices(
        directed, header, None if source is None else str(source),
        list(map(str, listed([target] if isinstance(target, int) else target, "target"))),
        weight if weight is None or weight is False else str(weight), network, matrix, node_name,
        [] if nobody is None else spelled_codes(nobody, "nobody"),
        None if decimal is None else check_choice("decimal", decimal, (".", ",")),
    )  # fmt: skip
    get_device(device)
    with naming(path):
        data, suffix = read_bytes(path), format_suffix(path)
        if suffix == ".npz":
            graph = Graph.from_scipy(matrices.read_npz(data), directed=directed, device=device)
            if weight is False:
                sources, targets, _ = graph.edges()
                graph = Graph.from_indices(sources, targets, graph.node_ids, directed=graph.directed, device=device)
            return graph if nodes is None else graph.with_nodes(nodes)
        edges = _read_edges(data, suffix, choices, sheet, encoding)
        del data
        if not len(edges.sources) and not len(edges.nodes):
            raise InputError("the file has no edges")
        graph = _build(edges, directed, nodes, device)
        graph.node_ids.refuse_lookalikes()
        return graph


def _read_edges(data: bytes, suffix: str, choices: Choices, sheet: str | None, encoding: str | None) -> Edges:
    if suffix in packages.TYPED_SUFFIXES:
        table = packages.read_typed(data, suffix, sheet, encoding)[0]
        if not choices.matrix:
            return edges_of_table(table, choices)
        labels = (table.schema.pandas_metadata or {}).get("index_columns", [])  # pandas puts them last
        columns = table.select(sorted(table.column_names, key=lambda name: name not in labels)).to_pydict()
        rows = Delimited.of_rows([columns, *zip(*columns.values(), strict=True)])
    elif suffix in workbooks.WORKBOOK_SUFFIXES:

        def is_header(row: list[str]) -> object:
            named = {loosely(name) for name in (choices.source or "", *choices.targets)}
            return named <= set(map(loosely, row)) if choices.targets else known_ends(row)

        rows = workbooks.read_workbook(data, suffix, sheet, is_header, choices.decimal)[0]
    else:
        text = as_utf8(data, encoding)[0]
        check_text(text)
        if re.match(rb"(?i)%+MatrixMarket", text):
            return matrices.read_matrix_market(text, choices)
        if suffix == ".mtx":
            raise InputError("not a Matrix Market file: it does not start with %%MatrixMarket")
        if found := read_networks(text, suffix, None if encoding else data):
            return networks.edges_of_networks(found, choices)
        if re.match(f"(?:#.*\n)*{TUPLE}[ ,\t]{TUPLE}".encode(), text[:4096]):
            text = re.sub(TUPLE.encode(), rb'"\g<0>"', text)
        rows = Delimited(text)
    return matrices.edges_of_square(rows, choices) or edges_of_text(rows, choices)


def _build(edges: Edges, directed: bool | None, nodes: Any, device: str) -> Graph:
    if directed is None:
        directed = edges.two_way is not None and not np.all(edges.two_way)
    mirrored = directed and edges.two_way is not None and np.any(edges.two_way)
    has_zeros = edges.weights is not None and not edges.keeps_zeros and not edges.weights.all()
    if not mirrored and not has_zeros and not len(edges.nodes):
        return Graph.from_edges(
            edges.sources, edges.targets, edges.weights, nodes=nodes, directed=directed, device=device
        )
    node_ids, (sources, targets, *_) = encode(edges.sources, edges.targets, edges.nodes, () if nodes is None else nodes)
    weights = edges.weights
    if mirrored:  # in a directed graph, an edge that the file calls undirected is two arcs
        both = (sources != targets) & edges.two_way
        sources, targets = np.concatenate([sources, targets[both]]), np.concatenate([targets, sources[both]])
        weights = None if weights is None else np.concatenate([weights, weights[both]])
    if has_zeros and weights is not None:  # as in a matrix
        if not weights.any():
            raise InputError(
                "every weight is 0, which is no edge; to keep the edges, pass weight=False", "weight=False"
            )
        sources, targets, weights = (column[weights != 0] for column in (sources, targets, weights))
    return Graph.from_indices(sources, targets, node_ids, weights, directed=directed, device=device)
