"""Graphs on which a walk mixes slowly, each with a target that changes across it far more than its noise."""

from functools import cache

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import Delaunay

import gpucp


def grid(rng, side=55):
    nodes = np.arange(side**2).reshape(side, side)
    rows, columns = np.divmod(nodes.ravel(), side)
    sources, targets = np.r_[nodes[:-1].ravel(), nodes[:, :-1].ravel()], np.r_[nodes[1:].ravel(), nodes[:, 1:].ravel()]
    return sources, targets, 4 * np.cos(rows / 9) * np.sin(columns / 14) + rows / 10


def ring(rng, n=3000, reach=8):
    nodes = np.arange(n)
    return (
        np.tile(nodes, reach),
        (nodes + 1 + np.arange(reach)[:, None]).ravel() % n,
        10 * np.sin(nodes * 4 * np.pi / n),
    )


def roads(rng, n=4000):
    """The shortest network that joins random towns, and a third of their other short links."""
    towns = rng.random((n, 2))
    corners = Delaunay(towns).simplices
    links = np.unique(np.sort(np.r_[corners[:, :2], corners[:, 1:], corners[:, ::2]]), axis=0)
    lengths = np.linalg.norm(towns[links[:, 0]] - towns[links[:, 1]], axis=1)
    tree = minimum_spanning_tree(coo_array((lengths, tuple(links.T.astype(np.int32))), (n, n))).tocoo()
    more = links[(lengths < 0.04) & (rng.random(len(links)) < 1 / 3)]
    return np.r_[tree.row, more[:, 0]], np.r_[tree.col, more[:, 1]], 4 * np.sin(6 * towns[:, 0]) + 8 * towns[:, 1]


def communities(rng, size=2000, bridges=5):
    within = rng.integers(size, size=(2, 2, 4 * size)) + size * np.arange(2)[:, None]
    between = rng.integers(size, size=(2, bridges)) + size * np.arange(2)[:, None]
    return *np.c_[within.reshape(2, -1), between], 4.0 * (np.arange(2 * size) >= size)


def cliques(rng, count=100, size=30, rewired=0.02):
    """A walk meets a few dozen of them, and all the nodes of one share an error."""
    sources, targets = ((ends + size * np.arange(count)[:, None]).ravel() for ends in np.triu_indices(size, 1))
    moved = rng.random(len(sources)) < rewired
    targets[moved] = rng.integers(count * size, size=moved.sum())
    return sources, targets, np.repeat(3 * rng.normal(size=count), size)


SHAPES = {shape.__name__: shape for shape in (grid, ring, roads, communities, cliques)}


@cache
def slow_network(name):
    """The graph, two covariates and the target."""
    rng = np.random.default_rng(0)
    sources, targets, field = SHAPES[name](rng)
    X = rng.normal(size=(len(field), 2))
    graph = gpucp.Graph.from_edges(sources, targets, nodes=np.arange(len(field)), device="cpu")
    return graph, X, 2 * X[:, 0] + field + 0.5 * rng.normal(size=len(field))
