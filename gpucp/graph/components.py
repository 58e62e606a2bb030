"""Weakly connected components."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gpucp.backend import Array, Grid

if TYPE_CHECKING:
    from gpucp.graph.graph import Graph


def component_labels(graph: Graph) -> Array:
    """For each node, the smallest node index of its weak component. `graph.components` caches this."""
    device = graph.device
    parents = device.xp.arange(graph.n_nodes, dtype=np.int32)
    labels: Array = device.xp.empty(graph.n_nodes, np.int32)
    device.launch(
        "graph/components.unite_arcs", Grid(items=len(graph.indices)),
        indptr=graph.indptr, indices=graph.indices, n_nodes=graph.n_nodes, directed=graph.directed, parents=parents,
    )  # fmt: skip
    device.launch(
        "graph/components.label_roots", Grid(items=graph.n_nodes), parents=parents, n_nodes=graph.n_nodes, labels=labels
    )
    return labels
