"""Looking edges up."""

from __future__ import annotations

from gpucp.backend import Array, Grid
from gpucp.graph.graph import Graph


def are_edges(graph: Graph, sources: Array, targets: Array) -> Array:
    """Whether each pair of node indices is an edge."""
    found: Array = graph.device.xp.empty(len(sources), bool)
    graph.device.launch(
        "graph/edges.find_edges", Grid(items=len(found)),
        indptr=graph.indptr, indices=graph.indices, sources=sources, targets=targets, n_pairs=len(found), found=found,
    )  # fmt: skip
    return found
