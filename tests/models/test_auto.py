"""What the default chooses, against targets whose truth is known."""

import numpy as np
import pytest
from scipy import sparse, stats

import gpucp
from benchmarks.quality import simple
from gpucp.backend import to_host
from gpucp.backend.ragged import Ragged
from gpucp.models.powers import PowerScale, Scales
from tests.support.networks import edgeless, everyone, network
from tests.support.real import real_network

Z = stats.norm.ppf(0.95)


def intervals(X, y, labels, sample=None):
    known = np.where(np.arange(len(y)) < labels, y, np.nan)
    return gpucp.ConformalRegressor(random_state=0).fit(sample or everyone(len(y)), X, known).predict_interval()


def test_each_replicate_gets_the_scale_that_box_and_cox_prefer(device):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(4, 300))
    z = 5 + 10 * x + rng.normal(size=x.shape)
    y = np.array([z[0], z[1] ** 2, np.exp(z[2] / 2), -np.exp(z[3] / 2)])

    def likelihood(x, y, power):
        errors = np.polyfit(x, stats.boxcox(y, power), 1, full=True)[1][0]
        return (power - 1) * np.log(y).sum() - len(y) / 2 * np.log(errors)

    best = [max([1, 0.5, 0], key=lambda power: likelihood(x[i], abs(y[i]), power)) for i in range(4)]
    targets = Ragged.from_matrix(device.asarray(y))
    scale, _ = Scales.of(targets).choose(targets.with_values(device.asarray(x.reshape(-1, 1))))
    assert to_host(scale.power).tolist() == best == [1, 0.5, 0, 0]


@pytest.mark.lanes
@pytest.mark.parametrize(
    ("power", "expected"), [(1, [3, 202]), (0.5, 2 * np.sqrt([2.5, 102]) - 2), (0, np.log([2.5, 51]) + np.r_[0, 1])]
)
def test_a_scale_rises_and_maps_back(device, power, expected):
    y = np.array([-1e30, -5, 0, 1e-9, 3, 100, 101, 202, 1e4, 1e100])
    scale = PowerScale(*(device.asarray(np.full(len(y), each, float)) for each in (power, 2, np.log(51))))
    scaled = to_host(scale.forward(device.asarray(y)))
    assert (np.diff(scaled) > 0).all()
    assert scaled[[4, 7]] == pytest.approx(expected)
    restored = to_host(scale.backward(device.asarray(np.c_[scaled, np.full(len(y), -np.inf)])))
    assert restored == pytest.approx(np.c_[y, np.full(len(y), -np.inf)], rel=1e-12)


def test_limits_are_near_the_true_quantiles_of_a_skewed_target(device):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(5000, 2))
    centre, spread = 3 + 4 * X[:, 0], 0.2 + X[:, 1]
    found = intervals(X, np.exp(centre + spread * rng.normal(size=5000)), 4000)
    assert "The target is fitted on a log scale, and taken to be non-negative." in found.details
    for limit, sign in ((found.lower, -1), (found.upper, 1)):
        assert np.abs(np.log(limit) - (centre + sign * Z * spread)[4000:]).mean() < 0.15


@pytest.mark.parametrize(
    "bend", [np.sinh, lambda z: -np.exp(z), lambda z: np.exp(z) - 0.02], ids=["profits", "debts", "a few below zero"]
)
def test_a_heavy_tailed_target_may_be_negative(bend):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    y = bend(2 * x + 0.5 * rng.normal(size=2000))
    found, true_widths = intervals(x[:, None], y, 600), abs(bend(2 * x + 0.5 * Z) - bend(2 * x - 0.5 * Z))[600:]
    assert np.mean((found.lower <= y[600:]) & (y[600:] <= found.upper)) > 0.85
    assert np.median((found.upper - found.lower) / true_widths) < 1.3


@pytest.mark.parametrize("as_given", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_a_few_columns_are_found_among_more_than_there_are_labels(device, as_given):
    rng = np.random.default_rng(0)
    X = (rng.random((900, 1500)) < np.where(np.arange(1500) % 500, 0.02, 0.3)).astype(float)
    mean = X[:, ::500] @ [5, -4, 3]
    found = intervals(as_given(X), mean + rng.normal(size=900), 600)
    assert np.std(found.prediction - mean[600:]) < 0.3
    assert all(f"'x{column}'" in "".join(found.details[-2:]) for column in (0, 500, 1000))


@pytest.mark.parametrize("case", simple.CASES)
def test_it_costs_little_where_a_simple_model_is_right(case):
    assert simple.compare(simple.CASES[case], edgeless(700), 600, range(4))["Ratio"] < 1.1


def test_a_target_too_large_for_its_limits_is_refused():
    y = np.tanh(np.random.default_rng(0).normal(size=300))
    assert np.isfinite(intervals(None, y * 1e305, 200).upper).all()
    with pytest.raises(gpucp.InputError, match="the target is beyond ±1e"):
        intervals(None, y * 1.7e308, 200)


def test_a_handful_of_labels_is_not_extrapolated():
    y = np.array([1489.0, 980, 1200, 1010, 2100, np.nan, np.nan, np.nan])
    path = gpucp.Uniform().sample(gpucp.Graph.from_edges(np.arange(7), np.arange(1, 8)))
    for seed in range(20):
        fit = gpucp.ConformalRegressor(random_state=seed).fit(path, np.arange(8.0) ** 9, y)
        assert (np.abs(fit.predict_interval().prediction - 1500) < 1000).all()


@pytest.mark.parametrize("classes", [False, True])
def test_a_saved_fit_of_wide_sparse_rows_serves_old_and_new_nodes(device, classes, tmp_path):
    g, graph, _, _ = network(700)
    X = sparse.random_array((700, 200), density=0.1, rng=0, format="csr").ceil()
    truth = X[:, [7, 150]].sum(axis=1)
    truth = np.minimum(truth, 1) if classes else truth
    y = truth + (not classes) * np.random.default_rng(0).normal(0, 0.05, 700)
    fit = (gpucp.ConformalClassifier if classes else gpucp.ConformalRegressor)(random_state=0)
    earlier = gpucp.Uniform().sample(gpucp.Graph.from_networkx(g.subgraph(range(600))))
    fit.fit(earlier, X[:600], np.where(np.arange(600) < 500, y[:600], np.nan)).save(tmp_path / "fit")
    ask = "predict_set" if classes else "predict_interval"
    again = getattr(gpucp.load(tmp_path / "fit"), ask)(X=X[500:], ids=np.arange(500, 700), graph=graph)
    assert again.prediction[:100] == pytest.approx(getattr(fit, ask)().prediction)
    assert again.prediction == pytest.approx(truth[500:], abs=0.15)


def test_a_walk_on_twitch_gives_no_leaf_the_limits_of_a_hub(data):
    graph, X, y = real_network(data, "DE")
    for seed in range(5):
        walk = gpucp.RandomWalk(1200).sample(graph, seed)
        fit = gpucp.ConformalRegressor(random_state=seed).fit(
            walk, X, np.where(np.isin(graph.ids, walk.nodes), y, np.nan)
        )
        found = fit.predict_interval()
        assert found.lower.min() >= 0
        assert np.median(found.upper - found.lower) < 80_000
        assert found.upper[graph.degrees[graph.node_ids.find(found.nodes)] == 1].max() < 2e7
