import networkx as nx
import numpy as np
import pytest
from scipy import stats
from scipy.sparse.csgraph import connected_components

from gpucp import Graph, InputError
from gpucp.datasets import snowball_population, synthetic_twitch, walk_population


@pytest.fixture(scope="module")
def twitch():
    return synthetic_twitch(device="cpu")


def closed_share_of_wedges(graph, draws=200_000):
    rng = np.random.default_rng(0)
    degrees = graph.degrees
    wedges = degrees * (degrees - 1)
    centres = rng.choice(graph.n_nodes, draws, p=wedges / wedges.sum())
    first = rng.integers(degrees[centres])
    second = (first + rng.integers(1, degrees[centres])) % degrees[centres]
    one, other = (graph.indices[graph.indptr[centres] + slot] for slot in (first, second))
    return graph.to_scipy()[one, other].mean()


def test_the_stand_in_has_the_size_and_degrees_of_twitch_gamers(twitch):
    graph = twitch.graph
    assert twitch.synthetic
    assert "synthetic" in repr(twitch)
    assert (graph.n_nodes, graph.n_edges, graph.directed) == (168_114, 6_797_557, False)
    assert (graph.dropped_self_loops, graph.dropped_repeats) == (0, 0)
    assert (np.median(graph.degrees), graph.degrees.max()) == (32, 35_279)
    assert np.mean(graph.degrees == 1) == pytest.approx(0.02, abs=0.003)
    assert np.sum(graph.degrees >= 4_000) >= 100
    assert connected_components(graph.to_scipy(), connection="strong")[0] == 1
    assert closed_share_of_wedges(graph) == pytest.approx(0.018, abs=0.002)


def test_the_stand_in_has_the_languages_and_columns_of_twitch_gamers(twitch):
    assert twitch.feature_names == ("english", "mature", "affiliate", "life_time")
    english, _, affiliate, life_time = twitch.X.T
    names, codes = np.unique(twitch.languages, return_inverse=True)
    shares = dict(zip(names, np.bincount(codes) / len(codes), strict=True))
    assert len(shares) == 21
    assert [shares[name] for name in ("EN", "DE", "FR", "ES", "RU")] == pytest.approx(
        [0.74, 0.056, 0.04, 0.034, 0.029], abs=0.001
    )
    assert np.array_equal(english, twitch.languages == "EN")
    sources, targets, _ = twitch.graph.edges()
    # Matching at random would give 0.55.
    assert np.mean(codes[sources] == codes[targets]) > 0.8
    assert affiliate.mean() == pytest.approx(0.485, abs=0.001)
    assert life_time.mean() == pytest.approx(1_542, abs=1)
    assert (twitch.y.mean(), twitch.y.max()) == (188_162, 384_000_000)
    assert twitch.y.min() >= 1
    assert stats.spearmanr(twitch.graph.degrees, twitch.y).statistic > 0.7


def test_node_ids_say_nothing(twitch):
    for values in (np.log(twitch.graph.degrees), np.log(twitch.y), *twitch.X.T):
        assert abs(np.corrcoef(twitch.graph.ids, values)[0, 1]) < 0.01
        assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 0.01


@pytest.mark.parametrize("scale", [0.01, 0.02, 0.077])
def test_small_stand_ins_are_exact_in_size_and_connected(device, scale):
    small = synthetic_twitch(scale, random_state=3)
    assert small.graph.device is device
    assert (small.graph.n_nodes, small.graph.n_edges) == (round(168_114 * scale), round(6_797_557 * scale))
    assert small.X.shape == (small.graph.n_nodes, 4)
    assert connected_components(small.graph.to_scipy())[0] == 1


def test_sampled_wedges_estimate_the_transitivity():
    g = nx.karate_club_graph()
    graph = Graph.from_networkx(g, weight=None, device="cpu")
    assert closed_share_of_wedges(graph) == pytest.approx(nx.transitivity(g), abs=0.005)


@pytest.mark.parametrize("make", [lambda state: synthetic_twitch(0.01, state), snowball_population, walk_population])
def test_the_random_state_fixes_a_draw(device, make):
    first, again, other = make(1), make(1), make(2)
    assert (first.graph.to_scipy() != again.graph.to_scipy()).nnz == 0
    assert np.array_equal(first.X, again.X)
    assert np.array_equal(first.y, again.y)
    assert (first.graph.to_scipy() != other.graph.to_scipy()).nnz > 0
    assert not np.array_equal(first.y, other.y)


@pytest.mark.parametrize("scale", [0, -1, 0.001, 1e9, float("nan"), "1", True, None])
def test_a_bad_scale_is_refused(scale):
    with pytest.raises(InputError, match="scale must be a number from"):
        synthetic_twitch(scale)


def test_the_snowball_population_follows_its_model():
    population = snowball_population(0, device="cpu")
    P, x, y = population.referral_scores, population.X[:, 0], population.y
    A = population.graph.to_scipy().toarray()
    n = len(y)
    assert P.shape == A.shape == (2_000, 2_000)

    # The diagonal of P rises with ξ, so it gives the latent positions back.
    def positions(xi):
        return np.column_stack([2 / (k * np.pi) * np.sin(k * np.pi * xi / 2) for k in (1, 3, 5)])

    grid = np.linspace(0, 1, 100_001)
    xi = np.interp(P.diagonal(), 5 * n**-0.25 * (positions(grid) ** 2).sum(axis=1), grid)
    Z = positions(xi)
    assert np.abs(P - np.clip(5 * n**-0.25 * Z @ Z.T, 0, 1)).max() < 1e-4
    assert stats.kstest(xi, "uniform").pvalue > 0.001
    assert stats.kstest(x - 4 * Z[:, 0], "uniform", (-2, 3)).pvalue > 0.001

    np.fill_diagonal(P, 0)
    standardised = (A - P).sum(axis=1) / np.sqrt((P * (1 - P)).sum(axis=1))
    assert abs(standardised.mean()) < 0.12
    assert standardised.std() == pytest.approx(1, abs=0.08)

    W = A / np.maximum(A.sum(axis=1, keepdims=True), 1)
    noise = y - 0.7 * W @ y - (3 + 2 * x + 3 * W @ x + Z @ [10, 15, -17])
    assert stats.kstest(noise, "norm").pvalue > 0.001


def test_the_walk_population_follows_its_model():
    population = walk_population(0, device="cpu")
    assert population.feature_names == ("x1", "x2")
    # This is X₃ + ε / 4.
    hidden = (population.y - 3 - population.X @ [2, 1]) / 4
    observed = np.column_stack([population.X, hidden])
    assert observed.mean(axis=0) == pytest.approx([1, 3, 0], abs=0.15)
    expected = np.array([[1, 0.6, 0.3], [0.6, 4, -0.4], [0.3, -0.4, 1 + 1 / 16]])
    assert np.cov(observed.T) == pytest.approx(expected, abs=0.15, rel=0.1)

    # Averaged over X₃ⱼ ~ N(0, 1), P_ij is 0.1 · √(2/3) · exp(−X₃ᵢ² / 6).
    degrees = 1_999 * 0.1 * np.sqrt(2 / 3) * np.exp(-(hidden**2) / 6)
    assert population.graph.degrees.mean() == pytest.approx(1_999 * 0.1 / np.sqrt(2), rel=0.03)
    assert np.polyfit(degrees, population.graph.degrees, 1)[0] == pytest.approx(0.9, abs=0.1)
