"""Coverage of every score, model and design.

Samples are small, so that a rank off by one moves coverage by several times the tolerance, and the
forest and the nearest neighbour fit their training labels exactly, so that a leak moves it further.
"""

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsRegressor

import gpucp
from tests.support.networks import network

DESIGNS = [
    gpucp.Ego(min_degree=20),
    gpucp.Snowball(n_seeds=3, wave=2, referrals=4),
    gpucp.Snowball(n_seeds=3, hops=2, referrals=3),
    gpucp.Uniform(42),
]
MODELS = {
    "linear": gpucp.Linear(),
    "spline": gpucp.Spline(knots=5),
    "forest": gpucp.Forest(n_estimators=8, min_samples_leaf=1),
}


def check_exact(result, ties=False):
    for row in result.rows():
        one_rank = 1 / (row["calibration_size"] + 1)
        assert 4 * row["coverage_se"] < one_rank / 2, row
        assert row["expected_coverage"] >= row["confidence_level"] - 1e-12
        assert row["coverage"] > row["expected_coverage"] - 4 * row["coverage_se"], row
        assert row["coverage"] < row["expected_coverage"] + (one_rank / 2 if ties else 4 * row["coverage_se"]), row


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("score", ["absolute", "log", "normalised", "cqr"])
def test_intervals_cover_exactly(device, model, score):
    _, graph, X, y = network()
    regressor = gpucp.ConformalRegressor(MODELS[model], 0.7, score=score, neighbor_labels=True)
    check_exact(gpucp.study(graph, X, y, DESIGNS, regressor, 1000, random_state=0), ties=score == "cqr")


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("score", ["lac", "aps"])
def test_sets_cover_exactly(device, model, score):
    _, graph, X, y = network()
    # Enough trees that the probabilities rarely tie.
    fitted = gpucp.Forest(n_estimators=30, min_samples_leaf=2) if model == "forest" else MODELS[model]
    classifier = gpucp.ConformalClassifier(fitted, 0.7, score=score, neighbor_labels=True, per_class=False)
    labels = np.digitize(y, np.quantile(y, [0.4, 0.7]))
    check_exact(gpucp.study(graph, X, labels, DESIGNS, classifier, 1000, random_state=0), ties=True)


@pytest.mark.slow
def test_embeddings_and_outside_models_cover_exactly(device):
    _, graph, X, y = network()
    seen = np.arange(0, 300, 3)
    overfitted = KNeighborsRegressor(1).fit(X[seen], y[seen]).predict(X)
    regressors = [
        gpucp.ConformalRegressor("linear", 0.7, degree=True, embedding=2, neighbor_covariates=True),
        gpucp.ConformalRegressor(gpucp.Predictions(overfitted, trained_on=seen), 0.7),
    ]
    check_exact(gpucp.study(graph, X, y, DESIGNS, regressors, 2000, random_state=0))
    nearest = gpucp.ConformalRegressor(KNeighborsRegressor(1), 0.7)
    check_exact(gpucp.study(graph, X, y, gpucp.Uniform(30), nearest, 500, random_state=0))


def test_groups_cover_each_wave_and_degree(device):
    _, graph, X, y = network(2000)
    regressors = {by: gpucp.ConformalRegressor("linear", 0.8, groups=by) for by in (None, "wave", "degree")}
    result = gpucp.study(graph, X, y, gpucp.Snowball(n_seeds=12, hops=2), regressors, 200, random_state=0)
    by_wave, by_degree = result.by_wave().set_index("model"), result.by_degree().set_index(["model", "degree"])
    assert by_wave.loc["None", "coverage"].min() < 0.77
    assert by_wave.loc["wave", "coverage"].between(0.79, 0.84).all()
    assert by_degree.loc[("degree", "16-63"), "coverage"] > by_degree.loc[("None", "16-63"), "coverage"] + 0.1


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_walks_cover_the_nodes_they_missed(device, model):
    # Dense enough to mix in a few steps, and a walk so short that it needs the test node's own weight.
    _, graph, X, y = network(3000, attached=20)
    design, fitted = gpucp.RandomWalk(100), MODELS[model]
    regressors = [gpucp.ConformalRegressor(fitted, 0.7, score=s) for s in ("absolute", "log", "normalised", "cqr")]
    rows = gpucp.study(graph, X, y, design, regressors, 1500, test_size=50, random_state=0).rows()
    classifier = gpucp.ConformalClassifier(fitted, 0.7, score="aps", per_class=False)
    rows += gpucp.study(graph, X, y > np.median(y), design, classifier, 1500, test_size=50, random_state=0).rows()
    assert all(0.705 < row["coverage"] < 0.735 for row in rows), [row["coverage"] for row in rows]


@pytest.mark.parametrize("model", ["linear", "spline", "forest"])
@pytest.mark.parametrize("score", ["normalised", "cqr"])
def test_adaptive_scores_follow_the_noise(device, model, score):
    rng = np.random.default_rng(0)
    noise = rng.uniform(0.1, 3, 4000)
    y, unknown = noise * rng.normal(size=4000), np.arange(4000) < 1500
    sample = gpucp.Uniform().sample(gpucp.Graph.from_edges([], [], nodes=np.arange(4000)))
    fitted = gpucp.Forest(n_estimators=20, min_samples_leaf=50) if model == "forest" else model
    regressor = gpucp.ConformalRegressor(fitted, score=score, random_state=0)
    intervals = regressor.fit(sample, noise, np.where(unknown, np.nan, y)).predict_interval()
    assert np.corrcoef(intervals.upper - intervals.lower, noise[unknown])[0, 1] > 0.9
    covered = (intervals.lower <= y[unknown]) & (y[unknown] <= intervals.upper)
    assert covered[noise[unknown] > 2].mean() > 0.84  # the absolute score covers 0.81 of these
