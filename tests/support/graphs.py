"""Small graphs, and plain views of them, for the tests of the graph and its samplers."""

from itertools import pairwise

import networkx as nx
import numpy as np

from gpucp.backend import to_host
from gpucp.graph.graph import Graph

LENGTHS = [0, 1, 31, 32, 33]
HUB = 35_000


def random_graph(n_nodes, n_edges, *, seed=0, directed=False, weight_levels=None):
    """Nodes 0 to n_nodes - 1, on the device under test."""
    rng = np.random.default_rng(seed)
    sources, targets = rng.integers(0, n_nodes, (2, n_edges))
    weights = None if weight_levels is None else rng.integers(0, weight_levels, n_edges)
    return Graph.from_edges(sources, targets, weights, nodes=np.arange(n_nodes), directed=directed)


def fans(degrees, weights=None):
    """A directed graph in which node i points to the `degrees[i]` nodes after it."""
    sources = np.repeat(np.arange(len(degrees)), degrees)
    targets = np.concatenate([node + 1 + np.arange(degree) for node, degree in enumerate(degrees)])
    return Graph.from_edges(sources, targets, weights, nodes=np.arange(len(degrees)), directed=True)


def segments(offsets, values):
    values = to_host(values).tolist()
    return [values[begin:end] for begin, end in pairwise(to_host(offsets).tolist())]


def rows(graph):
    return segments(graph.indptr, graph.indices)


def as_networkx(graph):
    """By node index."""
    return nx.from_dict_of_lists(dict(enumerate(rows(graph))), nx.DiGraph if graph.directed else nx.Graph)
