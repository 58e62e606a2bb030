"""Labels that are not missing at random, and covariates made from the target: through `fit` with default settings."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.stats import rankdata

import gpucp
from gpucp.conformal.differences import find_differences
from tests.support.networks import everyone, hide, network, node_data
from tests.support.real import finite_coverage, real_network

LABELS = 600


def weighted(rng, weights):
    return np.argsort(-np.log(weights) - rng.gumbel(size=len(weights)))[:LABELS]


def by_covariate(rng, graph, X):
    return weighted(rng, np.exp(5 * rankdata(X.iloc[:, 0]) / len(X)))


def by_degree(rng, graph, X):
    return weighted(rng, 1 / (graph.degrees + 1.0) ** 1.5)


def in_patches(rng, graph, X):
    distances = dijkstra(graph.to_scipy(), indices=rng.choice(np.flatnonzero(graph.degrees), 15), limit=6)
    return np.argsort(distances + rng.random(distances.shape) / 2)[:, : LABELS // 15].reshape(-1)


def fits(graph, X, y, choose, runs):
    sample = gpucp.Uniform().sample(graph)
    for seed in range(runs):
        labelled = np.isin(np.arange(len(y)), choose(np.random.default_rng(seed), graph, X))
        regressor = gpucp.ConformalRegressor(random_state=seed)
        yield regressor.fit(sample, X, np.where(labelled, y, np.nan)).predict_interval(), y, graph


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "choose", "named", "least_finite"),
    [
        ("counties", by_covariate, "'income'", 0.7),
        ("PTBR", by_covariate, "'days'", 0.7),
        ("PTBR", by_degree, "degree", 0.7),
        ("counties", in_patches, "where they lie in the graph", 0.05),
    ],
)
def test_real_networks_with_labels_that_are_not_random(data, name, choose, named, least_finite):
    results = list(fits(*real_network(data, name), choose, 25))
    coverage, finite = finite_coverage(results)
    assert coverage >= 0.885
    assert finite >= least_finite
    assert all(named in repr(intervals) and "about 90%" in intervals.guarantee for intervals, _, _ in results)


@pytest.mark.slow
@pytest.mark.parametrize("known_too", ["low targets", "low degrees", "random nodes"])
def test_a_uniform_sample_covers_the_rest_whichever_other_labels_there_are(data, known_too):
    graph, X, y = real_network(data, "PTBR")
    results, keys = [], {"low targets": y, "low degrees": graph.degrees}
    for seed in range(40):
        key = keys.get(known_too, np.random.default_rng(seed).random(len(y)))
        others = key < np.median(key)
        sample = gpucp.Uniform(300).sample(graph, seed)
        known = np.where(others | np.isin(graph.ids, sample.nodes), y, np.nan)
        results.append((gpucp.ConformalRegressor(random_state=seed).fit(sample, X, known).predict_interval(), y, graph))
    coverage, finite = finite_coverage(results)
    assert 0.885 <= coverage <= (0.925 if known_too == "random nodes" else 0.98)
    assert finite > 0.8
    assert "are outside the uniform sample" in " ".join(results[0][0].details)


@pytest.mark.slow
def test_non_response_that_follows_two_covariates_and_neither_alone():
    results = []
    for seed in range(36):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1500, 4))
        alike = (X[:, 1] > 0) == (X[:, 3] > seed % 3 / 4)
        y = rng.normal(size=1500) * (1 + 3 * alike)
        known = np.where(rng.random(1500) < np.where(alike, 0.15, 0.7), y, np.nan)
        fit = gpucp.ConformalRegressor(random_state=seed).fit(sample := everyone(1500), X, known)
        results.append((fit.predict_interval(), y, sample))
    coverage, finite = finite_coverage(results)
    assert 0.885 < coverage < 0.95
    assert finite > 0.9
    assert all("differ in 'x1', 'x3'" in repr(result[0]).replace("'x3', 'x1'", "'x1', 'x3'") for result in results)


def noisier_with(rng, n=1500):
    x, kind = rng.normal(size=n), rng.random(n) < 0.4
    return pd.DataFrame({"x": x, "kind": kind}).rename_axis("id"), rng.normal(size=n) * np.exp(x / 2 + 1.5 * kind)


@pytest.mark.slow
@pytest.mark.parametrize("chance", ["1 / (1 + exp(-2 * x))", "0.6 * kind", "0.1 + 0.7 * (abs(x) > 1)", "1 * (x > 1)"])
def test_non_response_that_follows_a_covariate(chance):
    results = []
    for seed in range(30):
        X, y = noisier_with(rng := np.random.default_rng(seed))
        hidden = rng.random(len(y)) < X.astype(float).eval(chance)
        fit = gpucp.ConformalRegressor("linear", score="absolute", random_state=seed)
        results.append(
            (fit.fit(sample := everyone(len(y)), X, np.where(hidden, np.nan, y)).predict_interval(), y, sample)
        )
    coverage, finite = finite_coverage(results)
    assert (finite < 0.1) if chance == "1 * (x > 1)" else (0.885 < coverage < 0.94 and finite > 0.8)
    assert chance != "1 * (x > 1)" or "too few labelled nodes are like them" in repr(results[0][0])


def test_the_weights_serve_new_nodes_after_loading(device, tmp_path):
    g = nx.convert_node_labels_to_integers(nx.grid_2d_graph(30, 30))
    graph, (X, y) = gpucp.Graph.from_networkx(g), noisier_with(rng := np.random.default_rng(0), 900)
    hidden = rng.random(900) < 0.2 + 0.4 * X["kind"] + 0.35 * (np.arange(900) > 450)
    fit = gpucp.ConformalRegressor(random_state=0).fit(gpucp.Uniform().sample(graph), X, np.where(hidden, np.nan, y))
    fit.save(tmp_path / "fit")
    own, new = fit.predict_interval(), gpucp.load(tmp_path / "fit").predict_interval(X=X[hidden], graph=graph)
    assert "'kind' and in where they lie" in repr(new)
    assert new.upper == pytest.approx(own.upper)


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.03, 0.5, 0.97])
def test_labels_missing_at_random_rarely_raise_an_alarm(share):
    _, graph, X, y = network(400, attached=2)
    rng, alarms = np.random.default_rng(0), 0
    rare = rng.random((400, 40)) < 0.01
    for covariates in (np.c_[X, np.exp(4 * X), rare[:, :4], hide(X[:, 0], 0.02)], sparse.csr_array(rare)):
        data = node_data(graph, covariates, y)
        for _ in range(500):
            hidden = rng.random(400) < share
            alarms += bool(find_differences(data, data.covariates, np.flatnonzero(~hidden), np.flatnonzero(hidden)))
    assert alarms <= 3


LEAKS = {
    "log": lambda y, x: np.log1p(y).fillna(0),
    "above": lambda y, x: y > 6,
    "band": lambda y, x: y.between(4, 9),
    "copy": lambda y, x: y.fillna(y.mean()),
    "imputed": lambda y, x: np.sqrt(y).fillna(2 + x / 3),
    "ratio": lambda y, x: (y / (3 + x.abs())).fillna(0),
    "ratio above": lambda y, x: y / (3 + x.abs()) > 2,
    "thirds": lambda y, x: pd.qcut(y, 3, labels=["low", "mid", "high"]).astype(object).fillna("unknown"),
    "known": lambda y, x: y.notna(),
    "gaps": lambda y, x: y + x,
}


@pytest.mark.parametrize("design", [gpucp.Uniform(), gpucp.RandomWalk(800)], ids=repr)
@pytest.mark.parametrize("leak", LEAKS)
def test_a_covariate_made_from_the_target_is_left_out_and_named(design, leak):
    _, graph, X, y = network(900)
    table = pd.DataFrame({"x": X[:, 0], "y": hide(y)}).rename_axis("id")
    regressor, sample = gpucp.ConformalRegressor(train_size=0.5, random_state=0), design.sample(graph, 0)
    clean = regressor.fit(sample, table, "y").predict_interval()
    leaking = regressor.fit(sample, table.assign(leak=LEAKS[leak](table["y"], table["x"])), "y").predict_interval()
    assert regressor.feature_names_in_ == ["x"]
    assert any(line.startswith("Left out") and "'leak'" in line for line in leaking.caveats)
    assert leaking.prediction == pytest.approx(clean.prediction)
    # One that could instead be the reason for the missing labels is calibrated both ways.
    assert (
        (leaking.upper >= clean.upper - 1e-9).all() if leak == "ratio above" else (leaking.upper == clean.upper).all()
    )


@pytest.mark.parametrize("n_unlabelled", [1, 3, 10])
@pytest.mark.parametrize("leak", ["log", "above", "copy", "gaps"])
def test_a_leak_is_found_with_few_unlabelled_nodes(leak, n_unlabelled):
    _, _, X, y = network()
    table = pd.DataFrame({"x": X[:, 0], "y": np.where(np.arange(300) < n_unlabelled, np.nan, y)}).rename_axis("id")
    table["leak"] = LEAKS[leak](table["y"], table["x"])
    assert gpucp.ConformalRegressor().fit(everyone(300), table, "y").feature_names_in_ == ["x"]


FORMULAS = {
    "sum": lambda y, x: y.fillna(0) + x,
    "ratio": lambda y, x: y.fillna(1) / x,
    "logarithms": lambda y, x: np.log1p(y.fillna(0)) - np.log(x),
    "filled by group": lambda y, x: (y / x).fillna((y / x).groupby(x.index % 7).transform("median")),
    "filled from above": lambda y, x: (y / x).ffill().bfill(),
}


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_formula_of_the_target_and_another_covariate_is_left_out(formula):
    _, graph, X, y = network(900)
    y[::50] = 0
    table = pd.DataFrame({"x": X[:, 0], "days": np.exp(X[:, 1]), "y": hide(y)}).rename_axis("id")
    table["leak"] = FORMULAS[formula](table["y"], table["days"])
    fit = gpucp.ConformalRegressor(random_state=0).fit(gpucp.Uniform().sample(graph), table, "y")
    intervals = fit.predict_interval()
    assert fit.feature_names_in_ == ["x"]
    assert "'days', 'leak'" in intervals.caveats[0]
    assert intervals.evaluate(y[intervals.nodes]).coverage > 0.82


def test_strong_honest_covariates_stay():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=400), rng.random(400) < 0.5, rng.random(400) < 0.02]
    X = np.c_[X, rng.normal(size=400)]
    for y in (X[:, 0] + 0.01 * rng.normal(size=400), 20 * X[:, 1] + rng.normal(size=400), X[:, 0] + 2 * X[:, 3]):
        intervals = gpucp.ConformalRegressor().fit(everyone(400), X, hide(y)).predict_interval()
        assert not intervals.caveats
        assert "at least 90%" in intervals.guarantee


def test_a_study_says_when_its_figures_hold_only_for_the_labelled():
    _, graph, X, y = network()
    result = gpucp.study(graph, X, np.where(X[:, 1] > 0.5, np.nan, y), gpucp.Uniform(), replicates=2)
    assert "differ in 'x1', so these figures hold only for nodes like the labelled ones" in repr(result)
