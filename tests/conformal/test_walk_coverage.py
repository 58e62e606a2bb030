"""The finite intervals of walks and crawls cover at their level: through `fit`, with default settings."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpucp
from gpucp.designs.walk_kinds import WALK_KINDS
from tests.support.networks import network
from tests.support.real import finite_coverage, real_network
from tests.support.slow_graphs import SHAPES, slow_network

pytestmark = pytest.mark.slow
# The rule's constants were chosen on other seeds.
FIRST_SEED = 1000


def samples(design, graph, y, count):
    """Each with the target as its visits reveal it."""
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        sample = design.sample(graph, seed)
        yield seed, sample, pd.Series(y, graph.ids).where(np.isin(graph.ids, sample.nodes))


def walked(graph, X, y, design, count, *model):
    X = pd.DataFrame(X, graph.ids).rename_axis("id")
    return finite_coverage(
        (gpucp.ConformalRegressor(*model, random_state=seed).fit(sample, X, known).predict_interval(), y, graph)
        for seed, sample, known in samples(design, graph, y, count)
    )


def crawled(graph, X, y, design, count, *model):
    table = pd.DataFrame(X, graph.ids).add_prefix("x").assign(id=graph.ids, degree=graph.degrees)
    for seed, sample, known in samples(design, graph, y, count):
        crawl, regressor = (
            gpucp.read_crawl(sample.to_frame(), kind=design.kind),
            gpucp.ConformalRegressor(*model, random_state=seed),
        )
        yield regressor.fit(crawl, table.assign(y=known), "y", ids="id").predict_interval(), y, graph


@pytest.mark.parametrize(("length", "least_finite"), [(1000, 0.15), (2000, 0.35)])
def test_the_counties(data, length, least_finite):
    coverage, finite = walked(*real_network(data, "counties"), gpucp.RandomWalk(length), 20)
    assert coverage >= 0.885
    assert finite >= least_finite


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("model", "count"), [((), 30), (("linear",), 60)], ids=["default", "linear"])
def test_slow_graphs_with_smooth_targets(shape, model, count):
    coverage, finite = walked(*slow_network(shape), gpucp.RandomWalk(2000), count, *model)
    assert coverage >= 0.885 or not finite


@pytest.mark.parametrize("design", [gpucp.RandomWalk(2000), gpucp.RandomWalk(200, chains=10)], ids=["one", "ten"])
def test_facebook(data, design):
    graph, X = gpucp.read_graph(data / "facebook/edges.csv"), sparse.load_npz(data / "facebook/features.npz")
    y = pd.factorize(pd.read_csv(data / "facebook/nodes.csv", index_col="id").loc[graph.ids, "page_type"])[0]
    covered, finite = [], []
    for seed, sample, known in samples(design, graph, y, 3):
        sets = gpucp.ConformalClassifier(random_state=seed).fit(sample, X, known).predict_set()
        says_something = ~sets.included.all(axis=1)
        covered += sets.included[np.arange(len(sets.nodes)), y[sets.nodes]][says_something].tolist()
        finite += says_something.tolist()
    assert np.mean(covered) >= 0.89
    assert np.mean(finite) >= 0.7


@pytest.mark.parametrize(
    ("name", "length", "least_finite"), [("DE", 2000, 0.98), ("ENGB", 2000, 0.98), ("squirrel", 1000, 0.85)]
)
def test_graphs_that_mix_are_served_in_full_and_not_over_covered(data, name, length, least_finite):
    coverage, finite = walked(*real_network(data, name), gpucp.RandomWalk(length), 40)
    assert 0.895 <= coverage <= 0.92
    assert finite >= least_finite


@pytest.mark.parametrize("length", [1000, 2000])
def test_a_crawl_of_the_counties_is_refused_with_its_cause(data, length):
    for intervals, _, _ in crawled(*real_network(data, "counties"), gpucp.RandomWalk(length), 5):
        assert np.isinf(intervals.upper).all()
        assert "has not mixed" in str(intervals)


@pytest.mark.parametrize("shape", ["grid", "roads", "communities"])
def test_a_crawl_too_short_to_show_its_mixing_gives_nothing_finite(shape):
    results = list(crawled(*slow_network(shape), gpucp.RandomWalk(100), 20))
    assert finite_coverage(results)[1] == 0
    assert any("too short to show whether it has mixed" in str(intervals) for intervals, _, _ in results)


def test_twitch_crawls_are_served(data):
    coverage, finite = finite_coverage(crawled(*real_network(data, "DE"), gpucp.RandomWalk(2000), 30))
    assert 0.89 <= coverage <= 0.92
    assert finite >= 0.98


@pytest.mark.parametrize("kind", WALK_KINDS)
@pytest.mark.parametrize("harder", ["hubs", "leaves"])
def test_each_kind_covers_as_a_walk_and_as_a_crawl(kind, harder):
    """The errors follow the degree so closely that wrong weights miss the level, in one direction or the other."""
    _, graph, X, _ = network(4000, attached=3)
    y = np.random.default_rng(0).normal(size=4000) * (graph.degrees / 3) ** (1 if harder == "hubs" else -2)
    design = gpucp.RandomWalk(3000 if kind == "metropolis" else 1500, kind=kind)
    for coverage, finite in (
        walked(graph, X, y, design, 40, "linear"),
        finite_coverage(crawled(graph, X, y, design, 40, "linear")),
    ):
        assert 0.892 <= coverage <= 0.92
        assert finite >= 0.9


@pytest.mark.parametrize("level", [0.95, 0.975])
def test_a_level_above_the_fitted_one_claims_no_more_than_a_fit_at_that_level(level):
    """Leaves would otherwise calibrate the hubs, which alone get an interval and whose errors are the largest."""
    _, graph, X, _ = network(4000, attached=3)
    y = np.random.default_rng(0).normal(size=4000) * graph.degrees
    for _, sample, known in samples(gpucp.RandomWalk(100), graph, y, 10):
        asked, fitted = (
            gpucp.ConformalRegressor("linear", each).fit(sample, X, known).predict_interval(level)
            for each in (0.8, level)
        )
        assert (np.isinf(asked.upper) == np.isinf(fitted.upper)).all()
        assert (asked.upper >= fitted.upper).all()


@pytest.mark.parametrize("kind", ["non-backtracking", "metropolis"])
def test_each_kind_covers_on_a_slow_graph(kind):
    coverage, finite = walked(*slow_network("grid"), gpucp.RandomWalk(2000, kind=kind), 60, "linear")
    assert coverage >= 0.885
    assert finite >= 0.1


@pytest.mark.parametrize("name", ["counties", "ENGB"])
def test_a_graph_model_made_elsewhere_covers_on_the_listed_nodes_and_is_refused_on_a_random_half(data, name):
    graph, _, y = real_network(data, name)
    y, adjacency = np.log1p(abs(y)), graph.to_scipy()

    def fit(sample, known, trained_on):
        """The mean target of the training nodes nearby."""
        seen = np.isin(graph.ids, trained_on)
        sums = spread = np.column_stack([seen * (y - y[seen].mean()), seen])
        for _ in range(4):
            spread = adjacency @ spread / np.maximum(graph.degrees, 1)[:, None]
            sums = sums + spread
        model = gpucp.Predictions(pd.Series(y[seen].mean() + sums[:, 0] / (sums[:, 1] + 0.01), graph.ids), trained_on)
        return gpucp.ConformalRegressor(model).fit(sample, None, known).predict_interval()

    results = []
    for seed, sample, known in samples(gpucp.RandomWalk(2000), graph, y, 16):
        results.append((fit(sample, known, sample.training_nodes()), y, graph))
        with pytest.raises(gpucp.InputError, match="training_nodes"):
            fit(sample, known, np.random.default_rng(seed).permutation(np.unique(sample.nodes))[::2])
    coverage, finite = finite_coverage(results)
    assert coverage >= 0.885
    assert finite > 0.2


@pytest.mark.parametrize("selected", ["visited", "missed"])
def test_labels_that_follow_a_covariate_are_weighted_for(selected):
    """Easy nodes have a label more often, among those that the walk visited or among those that it missed."""
    graph, rng = network(4000, attached=3)[1], np.random.default_rng(0)
    z = rng.normal(size=4000)
    y, chances, results = rng.normal(size=4000) * np.exp(z), np.where(z < 0, 0.95, 0.15), []
    for seed in range(FIRST_SEED, FIRST_SEED + 15):
        sample = gpucp.RandomWalk(1500).sample(graph, seed)
        visited, answers = np.isin(graph.ids, sample.nodes), rng.random(4000) < chances
        known = np.where(visited & answers if selected == "visited" else visited | answers, y, np.nan)
        fit = gpucp.ConformalRegressor("linear").fit(sample, {"id": graph.ids, "z": z, "y": known}, "y", ids="id")
        results.append((fit.predict_interval(), y, graph))
        assert "differ in 'z'" in str(results[-1][0])
    coverage, finite = finite_coverage(results)
    assert 0.885 <= coverage <= 0.93
    assert finite > 0.95


def test_a_trait_of_hubs_is_kept_and_one_of_visited_nodes_is_left_out(data):
    graph, X, y = real_network(data, "ENGB")
    for seed, sample, known in samples(gpucp.RandomWalk(2000), graph, y, 3):
        asked = known.notna() & (np.random.default_rng(seed).random(len(y)) < 0.3)
        fit = gpucp.ConformalRegressor(random_state=seed).fit(sample, X.assign(asked=asked), known)
        assert "Left out, being known mostly for labelled nodes: 'asked'." in str(fit.predict_interval())
