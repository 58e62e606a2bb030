import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from gpucp import ConformalRegressor, ConvergenceError, Graph, InputError, Uniform, spectral_embedding
from gpucp.backend import to_host
from gpucp.backend.streams import Streams
from gpucp.embedding import basis, lanczos
from gpucp.embedding import spectral as embedding
from gpucp.embedding.spectral import embed, embed_as_features
from gpucp.graph.subgraphs import Subgraphs, induce
from tests.graph.test_subgraphs import as_members, with_hub

union = nx.disjoint_union_all
NETWORKS = {
    "no nodes": nx.empty_graph(0),
    "one node": nx.empty_graph(1),
    "edgeless": nx.empty_graph(33),
    "one edge": nx.path_graph(2),
    "triangle": nx.complete_graph(3),
    "karate": nx.karate_club_graph(),
    "star": nx.star_graph(30),
    "clique": nx.complete_graph(32),
    "biclique": nx.complete_bipartite_graph(13, 20),
    "copies": union([nx.karate_club_graph()] * 10),
    "stars": union([nx.star_graph(40)] * 5),
    "matching": union([nx.path_graph(2)] * 40),
    "path": nx.path_graph(120),
    "ring lattice": nx.watts_strogatz_graph(150, 6, 0),
    "grid": nx.grid_2d_graph(12, 12),
    "tree": nx.barabasi_albert_graph(200, 1, seed=1),
    "spider": nx.balanced_tree(12, 2),
    "lollipop": nx.lollipop_graph(60, 60),
    "fragments": nx.gnm_random_graph(300, 160, seed=1),
    "directed": nx.gnm_random_graph(100, 400, seed=1, directed=True),
    "directed cycle": nx.cycle_graph(31, nx.DiGraph),
    "out-star": nx.DiGraph([(0, leaf) for leaf in range(1, 9)]),
}


@pytest.fixture(params=["dense", "lanczos"])
def solver(request, monkeypatch):
    """Sends graphs of every size to one solver."""
    monkeypatch.setattr(embedding, "DENSE_ROWS", 1000 if request.param == "dense" else 0)
    monkeypatch.setattr(embedding, "DENSE_ROWS_PER_DIMENSION", 0)
    return request.param


def adjacency(network):
    return nx.to_numpy_array(network, weight=None)


def embedded(matrix, d, directed=False, **options):
    return spectral_embedding(Graph.from_scipy(sparse.csr_array(matrix), directed=directed), d, **options)


def assert_embeds(matrix, d, directed=False, tolerance=1e-5):
    result = embedded(matrix, d, directed, tolerance=tolerance)
    spectrum = np.linalg.svd(matrix, compute_uv=False) if directed else np.linalg.eigvalsh(matrix)
    expected = np.r_[sorted(spectrum, key=lambda value: (-round(abs(value), 9), -value)), np.zeros(d)][:d]
    allowed = tolerance * max(expected[0], 1)
    np.testing.assert_allclose(result.eigenvalues, expected, rtol=0, atol=allowed)

    nonzero = np.abs(expected) > 1e-9
    assert result.positions.shape == (len(matrix), 2 * d if directed else d)
    left, right = result.positions[:, :d], result.positions[:, -d:]
    assert not np.r_[left[:, ~nonzero], right[:, ~nonzero], [result.eigenvalues[~nonzero]]].any()
    left, right = (side[:, nonzero] / np.sqrt(np.abs(expected[nonzero])) for side in (left, right))
    for product, side in ((matrix @ right, left), (matrix.T @ left, right)):
        np.testing.assert_array_less(np.linalg.norm(product - side * expected[nonzero], axis=0), allowed)
        np.testing.assert_allclose(side.T @ side, np.eye(nonzero.sum()), atol=100 * tolerance)
    return result


@pytest.mark.parametrize("name", NETWORKS)
def test_matches_dense_algebra(device, solver, name):
    assert_embeds(adjacency(NETWORKS[name]), 5, NETWORKS[name].is_directed())


@pytest.mark.slow
@pytest.mark.parametrize(("d", "tolerance"), [(1, 1e-5), (8, 1e-3), (9, 1e-5), (20, 1e-9)])
@pytest.mark.parametrize("name", ["triangle", "copies", "grid", "fragments", "directed"])
def test_other_dimensions_and_tolerances(device, solver, name, d, tolerance):
    assert_embeds(adjacency(NETWORKS[name]), d, NETWORKS[name].is_directed(), tolerance)


@pytest.mark.slow
@given(st.integers(1, 40), st.floats(0, 1), st.integers(1, 4), st.integers(1, 10), st.booleans(), st.integers(0, 99))
def test_any_copies_of_any_graph(device, solver, n, density, copies, d, directed, seed):
    part = adjacency(nx.gnp_random_graph(n, density**2, seed, directed))
    assert_embeds(np.kron(np.eye(copies), part), d, directed)


@pytest.mark.parametrize("copies", [2, 3, 4, 5, 7])
@pytest.mark.parametrize("d", [4, 8])
def test_more_copies_than_a_narrow_block_has_columns(device, copies, d):
    parts = [nx.complete_graph(30), *[nx.karate_club_graph()] * copies, nx.gnm_random_graph(200, 400, seed=0)]
    assert_embeds(adjacency(union(parts)), d)


@pytest.mark.parametrize("seed", range(4))
def test_near_copies_do_not_hide_each_other(seed):
    # Tails of different lengths move a clique's eigenvalue by 70 tolerances, by about one, or by far less.
    parts = [nx.lollipop_graph(12, tail) for tail in (0, 1, 2, 3, 4, 5, 6, 7)]
    matrix = adjacency(union([*parts, nx.gnm_random_graph(200, 900, seed=seed)]))
    np.testing.assert_allclose(embedded(matrix, 8).eigenvalues, np.linalg.eigvalsh(matrix)[:-9:-1], rtol=1e-5)


def test_a_positive_value_is_not_passed_over_for_converging_later(device):
    # The rings' eigenvalues crowd the stars' 57^½, and leave its negative alone.
    assert_embeds(adjacency(union([nx.ring_of_cliques(6, 8)] * 4 + [nx.star_graph(57)] * 4)), 3)


def test_only_crowded_subgraphs_get_a_wide_block(device, monkeypatch):
    attempts, attempt = [], lanczos._attempt

    def recorded(problem, chosen, shape, *limits):
        attempts.append((chosen.tolist(), shape.width))
        return attempt(problem, chosen, shape, *limits)

    monkeypatch.setattr(lanczos, "_attempt", recorded)
    graph = Graph.from_scipy(sparse.csr_array(adjacency(union([NETWORKS["tree"], NETWORKS["copies"]]))))
    subgraphs = induce(graph, as_members(device, [np.arange(200), np.arange(200, 540), np.arange(268)]))
    together = embed(subgraphs, 5, Streams(0))
    assert attempts == [([0, 1, 2], 1), ([1], 2)]
    alone = embed(induce(graph, as_members(device, [np.arange(200)])), 5, Streams(0))
    np.testing.assert_array_equal(to_host(together.positions)[:200], to_host(alone.positions))


@pytest.mark.parametrize("directed", [False, True])
def test_one_dominant_eigenvalue(device, directed):
    matrix = adjacency(union([nx.complete_graph(300), nx.barabasi_albert_graph(200, 1, seed=0)]))
    assert_embeds(np.triu(matrix) + np.tril(matrix) * (np.arange(500) < 300) if directed else matrix, 5, directed)


@pytest.mark.lanes
def test_a_batch_of_small_subgraphs(device):
    matrix = with_hub(40, 90, False)
    sets = [np.arange(n) for n in (0, 1, 2, 31, 32, 33)]
    result = embed(induce(Graph.from_scipy(matrix), as_members(device, sets)), 2, Streams(0))
    positions = np.split(to_host(result.positions), np.cumsum([len(nodes) for nodes in sets]))
    for nodes, values, rows in list(zip(sets, to_host(result.eigenvalues), positions, strict=False))[2:]:
        block = matrix[nodes][:, nodes].toarray()
        np.testing.assert_allclose(np.abs(values), np.linalg.svd(block, compute_uv=False)[:2])
        np.testing.assert_allclose(block @ rows, rows * values, atol=1e-8)
        np.testing.assert_allclose((rows**2).sum(axis=0), np.abs(values))


@pytest.mark.lanes
@pytest.mark.parametrize(("tolerance", "compact_rows"), [(1e-4, 0), (1e-6, 100)])
def test_lanczos_with_tiles_and_a_restart(device, monkeypatch, tolerance, compact_rows):
    monkeypatch.setattr(basis, "COMPACT_ROWS", compact_rows)
    monkeypatch.setattr(embedding, "DENSE_ROWS", 0)
    monkeypatch.setattr(basis, "TILE_COST", 60 if compact_rows else 1024)
    monkeypatch.setattr(basis.Shape, "of", lambda d, width, dtype: basis.Shape(1, 1, 3, np.dtype(dtype)))
    assert_embeds(with_hub(51, 200, False).toarray(), 1, tolerance=tolerance)


@pytest.mark.lanes
def test_lanczos_chooses_within_a_repeated_eigenspace(device, monkeypatch):
    monkeypatch.setattr(embedding, "DENSE_ROWS", 0)
    assert_embeds(adjacency(union([nx.complete_graph(11)] * 3)), 2)


@pytest.mark.parametrize("n", [pytest.param(2100, marks=pytest.mark.lanes), 2**15 - 2, 2**15 - 1, 35_000])
def test_a_hub(device, n):
    star = Graph.from_edges(np.zeros(n, int), np.arange(1, n + 1))
    result = spectral_embedding(star, 3)
    np.testing.assert_allclose(result.eigenvalues, [n**0.5, -(n**0.5), 0], rtol=1e-6)
    hub, leaf = (n**0.5 / 2) ** 0.5, (2 * n**0.5) ** -0.5
    np.testing.assert_allclose(result.positions[:2], [[hub, hub, 0], [leaf, -leaf, 0]], rtol=1e-5)
    assert (result.positions[1:] == result.positions[1]).all()


@pytest.mark.parametrize("directed", [False, True])
def test_batch_replicate_and_threads_change_no_bit(device, use_threads, monkeypatch, directed):
    graph = Graph.from_scipy(with_hub(3000, 30_000, directed), directed=directed)
    sets = [np.arange(0, 3000, step) for step in (2, 100, 7, 3000, 35, 1)] + [np.arange(0), np.arange(500)]
    use_threads(3)
    together = embed(induce(graph, as_members(device, sets)), 2, Streams(5))
    use_threads(1)
    monkeypatch.setattr(lanczos, "ROWS_PER_TEAM", 1)
    monkeypatch.setattr(basis, "COMPACT_ROWS", 0)
    parts = [sets[:1], sets[1:]]
    apart = [embed(induce(graph, as_members(device, part)), 2, Streams(5, 7 + len(part))) for part in parts]
    for field in ("positions", "eigenvalues"):
        joined = np.concatenate([to_host(getattr(part, field)) for part in apart])
        np.testing.assert_array_equal(to_host(getattr(together, field)), joined)


@pytest.mark.parametrize("name", ["karate", "tree", "directed"])
def test_signs_ignore_node_order_and_random_state(solver, name):
    matrix, directed = adjacency(NETWORKS[name]), NETWORKS[name].is_directed()
    expected = embedded(matrix, 4, directed).positions
    for seed in range(1, 5):
        order = np.random.default_rng(seed).permutation(len(matrix))
        shuffled = embedded(matrix[order][:, order], 4, directed, random_state=seed)
        np.testing.assert_allclose(shuffled.positions, expected[order], atol=1e-3)


def test_both_solvers_choose_alike_in_a_repeated_eigenspace(monkeypatch):
    matrix = adjacency(NETWORKS["copies"])
    iterated = embedded(matrix, 4)
    monkeypatch.setattr(embedding, "DENSE_ROWS", 1000)
    np.testing.assert_allclose(iterated.positions, embedded(matrix, 4).positions, atol=1e-4)


def test_no_copy_is_favoured_in_a_repeated_eigenspace(solver):
    graph = Graph.from_scipy(sparse.csr_array(adjacency(union([nx.complete_graph(3)] * 4))))
    largest = [np.abs(spectral_embedding(graph, 2, seed).positions[::3]).argmax(axis=0) for seed in range(160)]
    for column in np.transpose(largest):
        assert stats.chisquare(np.bincount(column, minlength=4)).pvalue > 0.001


@pytest.mark.parametrize("seed", range(6))
def test_other_components_are_exactly_zero(solver, seed):
    network = nx.gnm_random_graph(400, 230, seed=seed)
    matrix = adjacency(network)
    result = assert_embeds(matrix, 5)
    for nodes in map(list, nx.connected_components(network)):
        spectrum = np.linalg.eigvalsh(matrix[nodes][:, nodes])
        foreign = np.abs(spectrum[:, None] - result.eigenvalues).min(axis=0) > 1e-4
        assert not result.positions[nodes][:, foreign].any()


def test_equivalent_nodes_are_exactly_equal(solver):
    regular = embedded(adjacency(nx.random_regular_graph(8, 250, seed=0)), 1).positions
    assert np.ptp(regular) == 0
    cliques = embedded(adjacency(union([nx.complete_graph(n) for n in range(3, 23)])), 5).positions
    assert len(np.unique(cliques, axis=0)) == 6
    tree = NETWORKS["tree"]
    positions = embedded(adjacency(tree), 5).positions
    for node in tree:
        assert len(np.unique(positions[[leaf for leaf in tree[node] if tree.degree[leaf] == 1]], axis=0)) <= 1


def test_weights_are_ignored_and_rows_follow_the_ids():
    result = spectral_embedding(Graph.from_edges(["hub", "hub"], ["z", "a"], [5, 0.1]), 1)
    assert result.nodes.tolist() == ["a", "hub", "z"]
    np.testing.assert_allclose(result.positions[:, 0], 2**0.25 * np.array([0.5, 0.5**0.5, 0.5]))


def test_twitch_de(device, data):
    edges = np.loadtxt(data / "twitch" / "DE_edges.csv", np.int64, delimiter=",", skiprows=1)
    result = spectral_embedding(Graph.from_edges(*edges.T), 5)
    np.testing.assert_allclose(result.eigenvalues, [149.9153, -90.9464, 65.9375, 61.9956, 54.3117], rtol=0, atol=1e-4)


def test_a_slow_subgraph_starts_again_in_float64(device, monkeypatch):
    monkeypatch.setattr(lanczos, "FLOAT32_STEPS", 9)
    graph = Graph.from_scipy(sparse.csr_array(adjacency(union([nx.star_graph(199), nx.grid_2d_graph(15, 15)]))))
    sets = [np.arange(200), np.arange(200, 425), np.arange(200)]
    values = to_host(embed(induce(graph, as_members(device, sets)), 1, Streams(0)).eigenvalues)[:, 0]
    np.testing.assert_allclose(values[::2], 199**0.5, rtol=1e-6)
    np.testing.assert_allclose(values[1], 4 * np.cos(np.pi / 16), rtol=1e-9)


def test_non_convergence_is_an_error(monkeypatch):
    monkeypatch.setattr(lanczos, "FLOAT32_STEPS", 8)
    monkeypatch.setattr(lanczos, "MAX_STEPS", 8)
    with pytest.raises(ConvergenceError, match="1e-05 in 8 steps"):
        embedded(adjacency(nx.path_graph(400)), 2)


@pytest.mark.parametrize("network", [nx.cycle_graph(5000), nx.path_graph(4000), nx.cycle_graph(900, nx.DiGraph)])
def test_as_features_the_cost_is_bounded_and_the_columns_are_near_the_spectrums_ends(mock_cuda, network):
    matrix, directed = nx.to_scipy_sparse_array(network), network.is_directed()
    subgraphs = Subgraphs.whole(Graph.from_scipy(matrix, directed=directed))
    mock_cuda.xp.activity.clear()
    positions = to_host(embed_as_features(subgraphs, 5, Streams(0)).positions)
    assert mock_cuda.xp.activity["launches"] < 8 * lanczos.BOUNDED_STEPS
    left, right = (side / np.linalg.norm(side, axis=0) for side in (positions[:, :5], positions[:, -5:]))
    np.testing.assert_allclose(left.T @ left, np.eye(5), atol=0.01)
    np.testing.assert_allclose(np.abs(np.diag(left.T @ matrix @ right)), 1 if directed else 2, atol=0.01)


def test_a_ring_does_not_stop_a_fit():
    nodes, rng = np.arange(5000), np.random.default_rng(0)
    X, y = rng.normal(size=(5000, 1)), rng.normal(size=5000)
    sample = Uniform().sample(Graph.from_edges(nodes, (nodes + 1) % 5000), random_state=0)
    fit = ConformalRegressor("linear", embedding=5, random_state=0).fit(sample, X, np.where(nodes % 3, y, np.nan))
    intervals = fit.predict_interval()
    assert np.mean((intervals.lower <= y[::3]) & (y[::3] <= intervals.upper)) == pytest.approx(0.9, abs=0.035)


def test_as_features_a_well_separated_spectrum_gives_the_embedding(device):
    graph = Graph.from_scipy(sparse.csr_array(adjacency(NETWORKS["tree"])))
    positions = to_host(embed_as_features(Subgraphs.whole(graph), 4, Streams(0)).positions)
    np.testing.assert_allclose(positions, spectral_embedding(graph, 4).positions, atol=0.02)


def test_as_features_a_map_keeps_the_tails_of_its_vectors_in_any_batch(device):
    points = np.random.default_rng(0).random((1200, 2))
    nearest = np.argsort(np.linalg.norm(points[:, None] - points, axis=2), axis=1)[:, :12]
    social = np.array(nx.barabasi_albert_graph(400, 5, seed=0).edges) + 1200
    graph = Graph.from_edges(np.r_[np.repeat(np.arange(1200), 12), social[:, 0]], np.r_[nearest.ravel(), social[:, 1]])
    sets = [np.arange(1200, 1600), np.arange(1200)]
    both, alone = (
        to_host(embed_as_features(induce(graph, as_members(device, each)), 3, Streams(0)).positions)
        for each in (sets, sets[:1])
    )
    np.testing.assert_array_equal(both[:400], alone)
    exact = np.abs(np.linalg.eigh(graph.to_scipy()[:1200, :1200].toarray())[1][:, -1])
    tail = (exact > 3e-6) & (exact < 1e-4)
    assert tail.sum() > 50
    np.testing.assert_allclose(both[400:, 0][tail] / np.linalg.norm(both[400:, 0]), exact[tail], rtol=0.2)


def test_a_graph_whose_vectors_outgrow_the_cache():
    leaves = np.array([160_000, 90_000, 40_000])
    hubs = np.repeat(np.arange(3), leaves)
    graph = Graph.from_edges(hubs, 3 + np.arange(len(hubs)), device="cpu")
    np.testing.assert_allclose(spectral_embedding(graph, 4).eigenvalues, [400, -400, 300, -300], rtol=1e-5)


def test_a_batch_takes_no_more_launches_than_its_slowest_member(mock_cuda):
    graph = Graph.from_scipy(with_hub(300, 2000, False), device="cuda")
    counts = []
    for copies in (1, 8):
        subgraphs = induce(graph, as_members(mock_cuda, [np.arange(300), np.arange(40)] * copies))
        before = mock_cuda.xp.activity["launches"]
        embed(subgraphs, 2, Streams(0))
        counts.append(mock_cuda.xp.activity["launches"] - before)
    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"d": d}, "dimension d") for d in (0, 2.0, 257, None)),
        *(({"tolerance": tolerance}, "tolerance") for tolerance in (0, 1, float("nan"), "1e-5")),
        ({"random_state": -1}, "random_state"),
        ({"graph": np.eye(2)}, "gpucp.Graph"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(InputError, match=message):
        spectral_embedding(**{"graph": Graph.from_edges([1], [2]), "d": 1} | options)
