import pickle

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from gpucp.backend import to_host
from gpucp.errors import InputError
from gpucp.graph import csr
from gpucp.graph.graph import Graph
from gpucp.tables.ids import NodeIds
from tests.support.graphs import HUB, LENGTHS, as_networkx, random_graph, rows


def arcs_of(graph):
    """(source id, target id, weight), in stored order."""
    ids = graph.ids.tolist()
    pairs = [(ids[node], ids[other]) for node, row in enumerate(rows(graph)) for other in row]
    weights = [None] * len(pairs) if graph.weights is None else to_host(graph.weights).tolist()
    return [(*pair, weight) for pair, weight in zip(pairs, weights, strict=True)]


def check_against_dictionary(sources, targets, weights=None, directed=False):
    graph = Graph.from_edges(sources, targets, weights, directed=directed)
    edges = list(zip(np.asarray(sources).tolist(), np.asarray(targets).tolist(), strict=True))
    heaviest = {}
    for (a, b), weight in zip(edges, [None] * len(edges) if weights is None else weights, strict=True):
        for arc in [] if a == b else [(a, b)] if directed else [(a, b), (b, a)]:
            heaviest[arc] = None if weight is None else max(weight, heaviest.get(arc, weight))
    assert graph.ids.tolist() == sorted({end for edge in edges for end in edge})
    assert arcs_of(graph) == [(*arc, heaviest[arc]) for arc in sorted(heaviest)]
    assert graph.dropped_self_loops == sum(a == b for a, b in edges)
    assert graph.n_edges + graph.dropped_self_loops + graph.dropped_repeats == len(edges)


@pytest.mark.lanes
@pytest.mark.parametrize("n_edges", LENGTHS)
def test_short_edge_lists(device, n_edges):
    sources, targets, weights = np.random.default_rng(n_edges).integers(0, 9, (3, n_edges))
    check_against_dictionary(sources, targets, weights if n_edges % 2 else None, directed=n_edges < 32)


@pytest.mark.lanes
def test_many_buckets_some_too_large_for_scratch(device, monkeypatch):
    monkeypatch.setattr(csr, "ARCS_PER_BUCKET", 600)
    monkeypatch.setattr(csr, "MOST_SCRATCH_ARCS", 400)
    monkeypatch.setattr(csr, "EDGES_PER_TASK", 200)
    sources, targets, weights = np.random.default_rng(0).random((3, 700))
    check_against_dictionary((sources**4 * 90).astype(int), (targets * 90).astype(int), weights)


@pytest.mark.parametrize("directed", [False, True])
def test_hub(device, directed):
    rng = np.random.default_rng(0)
    targets = rng.permutation(np.arange(2 * HUB) % HUB)
    check_against_dictionary(np.full(2 * HUB, 17), targets, rng.random(2 * HUB), directed)


@given(
    edges=st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11), st.floats(allow_nan=False)), max_size=40),
    stride=st.sampled_from([1, 3, -1, 2**59]), weighted=st.booleans(), directed=st.booleans(),
)  # fmt: skip
def test_any_edges_and_integer_ids(device, edges, stride, weighted, directed):
    sources, targets = (np.array([edge[end] * stride for edge in edges], np.int64) for end in (0, 1))
    check_against_dictionary(sources, targets, [edge[2] for edge in edges] if weighted else None, directed)


@pytest.mark.parametrize("n_nodes", [700, 30_000])
@pytest.mark.parametrize("repeats", [0, 50])
def test_buckets_long_enough_for_wide_digits(n_nodes, repeats):
    rng = np.random.default_rng(0)
    arcs = rng.choice(n_nodes**2, 300_000, replace=False)
    sources, targets = np.divmod(np.concatenate([arcs, arcs[:repeats]]), n_nodes)
    kept = (sources != targets) & (sources % 100 > 1) & (sources < n_nodes - 3)
    graph = Graph.from_indices(sources[kept], targets[kept], NodeIds.row_numbers(n_nodes), directed=True, device="cpu")
    expected = sparse.csr_array((np.ones(kept.sum()), (sources[kept], targets[kept])), shape=(n_nodes, n_nodes))
    np.testing.assert_array_equal(graph.indptr, expected.indptr)
    np.testing.assert_array_equal(graph.indices, expected.indices)


def test_keys_that_use_all_32_bits(device):
    n_nodes = 2**18 + 1
    sources, targets = np.random.default_rng(0).integers(0, n_nodes, (2, 500))
    graph = Graph.from_indices(sources, targets, NodeIds.row_numbers(n_nodes), directed=True)
    expected = sparse.coo_array((np.ones(500), (sources, targets)), shape=(n_nodes, n_nodes))
    assert (graph.to_scipy() != expected).nnz == 0


def test_edge_order_threads_and_bucket_size_leave_no_trace(use_threads, monkeypatch):
    edges = np.random.default_rng(0).integers(0, 700, (3, 100_000))
    use_threads(1)
    first = Graph.from_edges(*edges)
    use_threads(5)
    monkeypatch.setattr(csr, "ARCS_PER_BUCKET", 999)
    second = Graph.from_edges(*edges[[1, 0, 2], ::-1])
    for name in ("indptr", "indices", "weights"):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))


@pytest.mark.parametrize("weights", [[0.0, -0.0], [-0.0, 0.0]])
def test_zero_weights_have_one_sign(weights):
    assert not np.signbit(Graph.from_edges([0, 0], [1, 1], weights).weights).any()


@pytest.mark.parametrize(
    ("ids", "dtype"),
    [([-128, 0, 127], np.int8), ([250, 251, 253], np.uint8), ([-(2**63), 5, 2**63 - 1], np.int64),
     ([2**62 + 1, 2**62 + 2, 2**62 + 4], np.uint64)],
)  # fmt: skip
def test_integer_ids_keep_their_values(device, ids, dtype):
    graph = Graph.from_edges(device.asarray(ids[:2], dtype), device.asarray(ids[1:], dtype))
    assert (graph.ids.tolist(), graph.ids.dtype, rows(graph)) == (ids, np.int64, [[1], [0, 2], [1]])


def test_ids_beyond_int64_become_text(device):
    graph = Graph.from_edges(np.array([2**64 - 1], np.uint64), np.array([3], np.uint64))
    assert graph.ids.tolist() == [str(2**64 - 1), "3"]


def test_device_edges_make_no_trip_through_the_host(mock_cuda):
    sources, targets = (mock_cuda.asarray(ends) for ends in ([10, 12, 14], [12, 14, 15]))
    mock_cuda.xp.activity.clear()
    graph = Graph.from_edges(sources, targets)
    assert (mock_cuda.xp.activity["uploads"], graph.ids.tolist(), graph.device) == (0, [10, 12, 14, 15], mock_cuda)


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    ends = torch.tensor([[5, 7], [7, 9]])
    graph = Graph.from_edges(ends[:, 0], ends[:, 1], torch.tensor([1.0, 2.0], requires_grad=True), directed=True)
    assert arcs_of(graph) == [(5, 7, 1.0), (7, 9, 2.0)]


@pytest.mark.parametrize(("nodes", "ids"), [([9, 0], [0, 1, 2, 9]), (range(4), [0, 1, 2, 3]), (["x"], ["1", "2", "x"])])
def test_isolated_nodes_are_kept(device, nodes, ids):
    ends = device.asarray([1]), device.asarray([2])
    for graph in (Graph.from_edges(*ends, nodes=nodes), Graph.from_edges(*ends).with_nodes(nodes)):
        assert graph.ids.tolist() == ids
        assert [str(node) for node in graph.ids[to_host(graph.degrees) > 0]] == ["1", "2"]


def test_added_text_ids_reorder_the_rows(device):
    graph = Graph.from_edges([2, 10, 10], [10, 3, 10], [5, 6, 7], directed=True)
    grown = graph.with_nodes(["a", 2])
    assert (arcs_of(grown), grown.dropped_self_loops) == ([("10", "3", 6), ("2", "10", 5)], 1)
    assert graph.with_nodes([3]) is graph


def test_edges_and_transpose(device):
    graph = Graph.from_edges(["b", "c"], ["a", "b"], [1, 2], directed=True)
    assert arcs_of(graph.transposed()) == [("a", "b", 1), ("b", "c", 2)]
    assert [to_host(column).tolist() for column in graph.edges()] == [[1, 2], [0, 1], [1, 2]]
    undirected = Graph.from_edges(["b", "c"], ["a", "b"], [1, 2])
    assert [to_host(column).tolist() for column in undirected.edges()] == [[0, 1], [1, 2], [1, 2]]
    assert undirected.transposed() is undirected


def test_info(device):
    assert Graph.from_edges([1, 2, 1, 4, 5], [2, 1, 3, 4, 6], nodes=[7]).info() == {
        "nodes": 7, "edges": 3, "directed": False, "weighted": False, "max_degree": 2, "mean_degree": 6 / 7,
        "median_degree": 1, "isolated_nodes": 2, "components": 4, "self_loops_dropped": 1, "repeated_edges_dropped": 1,
    }  # fmt: skip
    assert Graph.from_edges([1], [2], directed=True).info()["isolated_nodes"] == 0
    assert not any(Graph.from_edges([], []).info().values())


@pytest.mark.lanes
@pytest.mark.parametrize(("n_nodes", "n_edges", "directed"), [(1, 0, False), (33, 20, True), (1200, 800, False)])
def test_components(device, n_nodes, n_edges, directed):
    graph = random_graph(n_nodes, n_edges, directed=directed)
    parts = nx.connected_components(as_networkx(graph).to_undirected())
    expected = {node: min(part) for part in parts for node in part}
    assert dict(enumerate(to_host(graph.components).tolist())) == expected


@pytest.mark.parametrize("threads", [1, 7])
def test_components_under_concurrent_unions(use_threads, threads):
    use_threads(threads)
    graph = random_graph(200_000, 130_000)
    labels = sparse.csgraph.connected_components(graph.to_scipy())[1]
    np.testing.assert_array_equal(graph.components, np.unique(labels, return_index=True)[1][labels])


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
def test_scipy_round_trip(device, layout):
    dense = np.array([[4, 2, 0, 0], [0, 0, -3, 0], [1, 0, 0, 0], [0, 0, 0, 0]])
    graph = Graph.from_scipy(sparse.coo_array(dense).asformat(layout))
    assert (graph.directed, graph.dropped_self_loops, graph.node_ids.are_row_numbers) == (True, 1, True)
    np.testing.assert_array_equal(graph.to_scipy().toarray(), dense * (1 - np.eye(4)))


@pytest.mark.parametrize(
    ("back", "given", "directed", "n_edges"),
    [(2, None, False, 1), (3, None, True, 2), (0, None, True, 1), (2, True, True, 2), (0, False, False, 1),
     (2, False, False, 1)],
)  # fmt: skip
def test_direction_follows_symmetry_unless_given(device, back, given, directed, n_edges):
    graph = Graph.from_scipy(sparse.csr_matrix([[0, 2], [back, 0]]), directed=given)
    assert (graph.directed, graph.n_edges, graph.dropped_repeats) == (directed, n_edges, 0)


def test_stored_zeros_are_not_edges(device):
    graph = Graph.from_scipy(sparse.csr_array(([1, 0, 1], [1, 2, 0], [0, 2, 3, 3]), shape=(3, 3)))
    assert (rows(graph), graph.directed, graph.weights) == ([[1], [0], []], False, None)


@pytest.mark.parametrize(
    ("field", "values"),
    [("indices", [1, 3]), ("indices", [-1, 0]), ("indices", [1.0, 0.0]), ("indices", [1]), ("indptr", [0, 9, 2, 2]),
     ("indptr", [1, 1, 2, 2]), ("indptr", [0, 1, 2]), ("indptr", [0, 1, 2, 10**9]), ("indptr", [0, 5, 0, 0]),
     ("data", [1.0]), ("data", [np.nan, 1.0]), ("data", [1j, 1])],
)  # fmt: skip
def test_malformed_csr_is_refused(device, field, values):
    matrix = sparse.csr_array([[0, 1, 0], [1, 0, 0], [0, 0, 0]])
    setattr(matrix, field, np.array(values))
    with pytest.raises(InputError, match="matrix"):
        Graph.from_scipy(matrix)


@given(*[st.lists(st.integers(-1, 4), max_size=4)] * 2)
def test_any_csr_arrays_give_a_graph_or_an_error(indptr, indices):
    matrix = sparse.csr_array((3, 3))
    matrix.indptr, matrix.indices = np.array([0, *indptr, len(indices)]), np.array(indices, int)
    matrix.data = np.ones(len(indices))
    if len(indptr) == 2 and 0 <= indptr[0] <= indptr[1] <= len(indices) and set(indices) <= {0, 1, 2}:
        expected = (matrix.toarray() > 0) & ~np.eye(3, dtype=bool)
        np.testing.assert_array_equal(Graph.from_scipy(matrix).to_scipy().toarray(), expected)
    else:
        with pytest.raises(InputError, match=r"matrix\.ind"):
            Graph.from_scipy(matrix)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Graph.from_edges([1, 2], [3]), "equally long, got 2 and 1"),
        (lambda: Graph.from_edges(np.zeros((2, 2), int), [1, 2]), "sources must be a one-dimensional"),
        (lambda: Graph.from_edges([1], 2), "targets must be a one-dimensional"),
        (lambda: Graph.from_edges([1, None], [2, 3]), "missing in row 2"),
        (lambda: Graph.from_edges([1, 2], [2, 3], [1, np.nan]), "NaN.*position 1"),
        (lambda: Graph.from_edges([1, 2], [2, 3], [1, None]), "NaN.*position 1"),
        (lambda: Graph.from_edges([1, 2], [2, 3], [1]), "each of the 2 edges"),
        (lambda: Graph.from_edges([1], [2], ["heavy"]), "weights must be real numbers"),
        (lambda: Graph.from_edges([1], [2], directed="no"), "directed must be"),
        (lambda: Graph.from_indices([0], [2], NodeIds.row_numbers(2)), "targets has the node index 2"),
        (lambda: Graph.from_indices([2**32], [0], NodeIds.row_numbers(2)), "sources has the node index"),
        (lambda: Graph.from_indices([0], [1], [5, 6]), "node_ids must be"),
        (lambda: Graph.from_scipy(np.eye(2)), "SciPy sparse"),
        (lambda: Graph.from_scipy(sparse.csr_array((2, 3))), "square"),
        (lambda: Graph.from_scipy(sparse.coo_array((2**31, 2**31))), "at most 2,147,483,647 nodes"),
        (lambda: Graph.from_edges(*[np.broadcast_to(1, 2**40)] * 2), "would need"),
    ],
)
def test_bad_input_is_named(device, build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_rows_cannot_be_given_or_changed():
    graph = Graph.from_edges([0], [1])
    with pytest.raises(TypeError, match="from_edges"):
        Graph(graph.indptr, graph.indices)
    with pytest.raises(AttributeError):
        graph.indices = np.array([9, 9], np.int32)
    for array in (graph.indptr, graph.indices, graph.degrees, pickle.loads(pickle.dumps(graph)).indices):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 9
    graph.to_scipy().indices[:] = 9
    assert rows(graph) == [[1], [0]]


def test_pickling_and_moving(device):
    graph = Graph.from_edges(["a", "b", "b"], ["b", "c", "b"], [1, 2, 3], directed=True)
    for copy, home in ((pickle.loads(pickle.dumps(graph)), device.name), (graph.to("cpu"), "cpu")):
        assert (arcs_of(copy), copy.info(), copy.device.name) == (arcs_of(graph), graph.info(), home)
    assert graph.to(device.name) is graph


def test_a_graph_from_a_gpu_loads_on_a_cpu(mock_cuda, monkeypatch):
    saved = pickle.dumps(Graph.from_edges([0], [1], device="cuda"))
    monkeypatch.setenv("GPUCP_DEVICE", "cpu")
    assert repr(pickle.loads(saved)) == "Graph(2 nodes, 1 edges, undirected, on cpu)"


def test_squirrel_counts(data):
    ends = np.loadtxt(data / "wikipedia" / "squirrel_edges.csv", np.int64, delimiter=",", skiprows=1)
    graph = Graph.from_edges(*ends.T)
    assert (graph.n_nodes, graph.dropped_self_loops, graph.dropped_repeats) == (5201, 140, 18_580)
