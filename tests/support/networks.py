"""Small networks with node data, for the tests of the pipeline."""

import networkx as nx
import numpy as np

import gpucp
from gpucp.designs.data import NodeData
from gpucp.tables.join import Table


def network(n=300, seed=0, attached=4):
    """A scale-free graph, two covariates, and a positive target with no ties whose noise grows with the degree."""
    g = nx.barabasi_albert_graph(n, attached, seed=seed)
    rng = np.random.default_rng(seed)
    degrees = np.array([g.degree(node) for node in range(n)])
    X = rng.normal(size=(n, 2))
    y = np.exp(1 + 0.5 * X[:, 0] + 0.3 * np.log(degrees) * (1 + rng.normal(size=n)))
    return g, gpucp.Graph.from_edges(*np.array(g.edges).T), X, y


def hide(y, share=0.25, seed=1):
    return np.where(np.random.default_rng(seed).random(len(y)) < share, np.nan, y)


def segments(ragged):
    offsets, values = (gpucp.backend.to_host(array) for array in (ragged.offsets, ragged.values))
    return [part.tolist() for part in np.split(values, offsets[1:-1])]


def node_data(graph, X, y, classify=False):
    return NodeData.bind(Table.of(X, y).join(graph.node_ids), graph.device, graph, classify)


def edgeless(n):
    return gpucp.Graph.from_edges([], [], nodes=np.arange(n))


def everyone(n):
    return gpucp.Uniform().sample(edgeless(n))
