"""The graph in other libraries' own types, and their forests at gpucp's settings."""

from __future__ import annotations

from typing import Any

import numpy as np

from benchmarks.bench import Bench

FOREST = {"n_estimators": 100, "min_samples_leaf": 5, "max_features": 1 / 3}


def igraph_graph(bench: Bench) -> Any:
    import igraph

    sources, targets, _ = bench.data.graph.edges()
    return igraph.Graph(bench.n_nodes, zip(sources.tolist(), targets.tolist(), strict=True))


def networkit_graph(bench: Bench) -> Any:
    import networkit

    ends = tuple(end.astype(np.uint64) for end in bench.data.graph.edges()[:2])
    return networkit.GraphFromCoo(ends, n=bench.n_nodes)


def cugraph_from_arcs(sources: Any, targets: Any) -> tuple[Any, Any]:
    """A handle and a pylibcugraph graph, from int32 arcs in both directions."""
    import pylibcugraph

    handle, properties = pylibcugraph.ResourceHandle(), pylibcugraph.GraphProperties(is_symmetric=True)
    return handle, pylibcugraph.SGGraph(handle, properties, sources, targets, renumber=False)


def cugraph_graph(bench: Bench) -> tuple[Any, Any]:
    return cugraph_from_arcs(bench.arrays.rows, bench.arrays.indices)


def edge_index(bench: Bench) -> Any:
    """PyTorch Geometric's graph."""
    return bench.tensor(bench.arrays.xp.stack([bench.arrays.rows, bench.arrays.indices])).long()


def sklearn_forest(seed: int, threads: int | None = None) -> Any:
    from sklearn.ensemble import RandomForestRegressor

    return RandomForestRegressor(**FOREST, random_state=seed, n_jobs=threads)


def cuml_forest(seed: int) -> Any:
    from cuml.ensemble import RandomForestRegressor

    return RandomForestRegressor(**FOREST, random_state=seed)
