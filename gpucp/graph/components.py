"""Weakly connected components."""

from __future__ import annotations

import numpy as np

from gpucp.backend import Array, Grid, device_of
from gpucp.graph.csr import Csr


def component_labels(csr: Csr, directed: bool) -> Array:
    """For each node, the smallest node index of its weak component. `graph.components` caches this."""
    device, n_nodes = device_of(csr.indptr), len(csr.indptr) - 1
    parents = device.xp.arange(n_nodes, dtype=np.int32)
    labels: Array = device.xp.empty(n_nodes, np.int32)
    device.launch(
        "graph/components.unite_arcs", Grid(items=len(csr.indices)),
        indptr=csr.indptr, indices=csr.indices, n_nodes=n_nodes, directed=directed, parents=parents,
    )  # fmt: skip
    device.launch("graph/components.label_roots", Grid(items=n_nodes), parents=parents, n_nodes=n_nodes, labels=labels)
    return labels
