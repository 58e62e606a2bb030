import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from gpucp import Graph, InputError, induced_subgraphs
from gpucp.backend import to_host
from gpucp.backend.ragged import Ragged
from gpucp.graph.subgraphs import induce, induced_degrees


def as_members(device, sets):
    offsets = np.cumsum([0, *map(len, sets)])
    return Ragged(device.asarray(offsets, np.int64), device.asarray(np.concatenate([[], *sets]), np.int32))


def with_hub(n, arcs, directed, seed=0):
    """A random pattern in which node 0 points to every second node."""
    rng = np.random.default_rng(seed)
    ends = np.hstack([rng.integers(n, size=(2, arcs)), [np.zeros(n // 2, int), np.arange(1, n, 2)]])
    ends = ends[:, ends[0] != ends[1]]
    matrix = sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), shape=(n, n))
    return ((matrix if directed else matrix + matrix.T) > 0).astype(float)


def assert_induces(device, matrix, sets, directed):
    graph = Graph.from_scipy(matrix, directed=directed, device=device.name)
    members = as_members(device, sets)
    subgraphs = induce(graph, members)
    blocks = [matrix[nodes][:, nodes].sorted_indices() for nodes in sets]
    degrees = np.concatenate([[], *(np.diff(block.indptr) for block in blocks)])
    np.testing.assert_array_equal(to_host(subgraphs.degrees), degrees)
    np.testing.assert_array_equal(to_host(induced_degrees(graph, members)), degrees)
    np.testing.assert_array_equal(to_host(subgraphs.indices), np.concatenate([[], *(b.indices for b in blocks)]))
    return subgraphs, blocks


@pytest.mark.lanes
@pytest.mark.parametrize("directed", [False, True])
def test_sets_of_every_small_size(device, directed):
    rng = np.random.default_rng(1)
    # With the hub in a small set, its row is searched; in the last set it is read.
    sets = [np.r_[0, np.sort(rng.choice(np.arange(1, 1200), n, replace=False))][:n] for n in (0, 1, 31, 0, 32, 33, 90)]
    assert_induces(device, with_hub(1200, 6000, directed), sets, directed)


@pytest.mark.lanes
@pytest.mark.parametrize("degree", [0, 1, 31, 32, 33, 63, 64, 65])
def test_rows_of_every_small_length(device, degree):
    star = nx.to_scipy_sparse_array(nx.star_graph(degree))
    assert_induces(device, star, [np.arange(degree + 1), np.arange(0, degree + 1, 2)], directed=False)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_hub_and_its_ego(device, use_threads, threads):
    use_threads(threads)
    sets = [np.arange(1, 70_000, 2), np.arange(70_000), np.arange(0, 70_000, 999), np.arange(69_990, 70_000)]
    assert_induces(device, with_hub(70_000, 100_000, False), sets, directed=False)


@given(st.integers(2, 150), st.integers(0, 99), st.booleans(), st.lists(st.sets(st.integers(0, 149)), max_size=5))
def test_any_sets(device, n, seed, directed, sets):
    sets = [np.array(sorted(node for node in nodes if node < n), int) for nodes in sets]
    assert_induces(device, with_hub(n, 5 * n, directed, seed), sets, directed)


@pytest.mark.lanes
def test_neighbor_means_skip_missing(device):
    rng = np.random.default_rng(2)
    sets = [np.arange(80), np.arange(0), np.arange(5, 100, 3)]
    subgraphs, blocks = assert_induces(device, with_hub(100, 300, True), sets, directed=True)
    adjacency = sparse.block_diag(blocks)
    values = np.where(rng.random((adjacency.shape[0], 2)) < 0.3, np.nan, rng.normal(size=(adjacency.shape[0], 2)))
    used = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        expected = adjacency @ np.where(used, values, 0) / (adjacency @ used)
    means = subgraphs.neighbor_means(device.asarray(values))
    assert 0 < np.isnan(expected).mean() < 1
    np.testing.assert_allclose(to_host(means), expected, atol=1e-12)


def test_neighbor_means_refuse_the_wrong_shape(device):
    subgraphs, _ = assert_induces(device, with_hub(10, 20, False), [np.arange(10)], directed=False)
    with pytest.raises(ValueError, match="10 members"):
        subgraphs.neighbor_means(device.asarray(np.zeros((9, 1))))


def test_the_public_call_speaks_in_ids(device):
    network = nx.les_miserables_graph()
    graph = Graph.from_edges(*zip(*network.edges, strict=True), device=device.name)
    sets = [list(network["Valjean"]), [], ["Javert", "Cosette", "Javert"], set(network["Marius"])]
    subgraphs = induced_subgraphs(graph, sets)
    for nodes, subgraph in zip(sets, subgraphs, strict=True):
        expected = network.subgraph(nodes)
        assert subgraph.nodes.tolist() == subgraph.to_graph().ids.tolist() == sorted(expected)
        assert subgraph.degrees.tolist() == [expected.degree[node] for node in subgraph.nodes]
        assert (subgraph.to_scipy().toarray() == nx.to_numpy_array(expected, sorted(expected), weight=None)).all()
    assert repr(subgraphs[-2]) == repr(subgraphs[1:3][1]) == "InducedSubgraph(2 nodes, 1 edges)"
    assert len(induced_subgraphs(graph, [])) == 0


@pytest.mark.parametrize(
    ("node_sets", "message"),
    [
        ([1, 2], "list of lists"),
        ("12", "list of lists"),
        (None, "list of lists"),
        ([[1], [2, 9]], r"node_sets\[1\]: 9"),
    ],
)
def test_bad_node_sets(node_sets, message):
    with pytest.raises(InputError, match=message):
        induced_subgraphs(Graph.from_edges([1], [2]), node_sets)
