import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import norm
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from gpucp.backend import get_device, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.errors import InputError
from gpucp.models.binning import bin_features
from gpucp.models.forest import Forest

STREAMS = Streams(7)
SIZES = [0, 1, 31, 32, 33, 0, 2]


def batch(device, X, sizes=None):
    offsets = np.cumsum([0, *([len(X)] if sizes is None else sizes)])
    return Ragged(device.asarray(offsets, np.int64), device.asarray(X, np.float64))


def one_tree(**settings):
    """Without randomness, the tree that CART grows."""
    return Forest(**{"n_estimators": 1, "max_features": None, "bootstrap": False, **settings})


def means(device, forest, X, y, new=None, sizes=None, streams=STREAMS):
    train = batch(device, X, sizes)
    fitted = forest.fit_mean(train, device.asarray(y), streams)
    return to_host(fitted.predict(train if new is None else batch(device, new)))


def mixed_problem(n, seed=0):
    """A continuous, a skewed, a binary and a constant feature, and a heavy-tailed target."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=n), rng.pareto(1, n).round(), rng.random(n) < 0.3, np.ones(n)])
    return X, np.exp(X[:, 0] + np.log1p(X[:, 1]) + X[:, 2] + rng.normal(size=n))


def every_prediction(device, forest, X, y, sizes, streams=STREAMS):
    train, target = batch(device, X, sizes), device.asarray(y)
    mean = forest.fit_mean(train, target, streams)
    labels = device.asarray(np.digitize(y, [1, 5]), np.int32)
    parts = [
        mean.predict(train),
        mean.training_predictions(train),
        forest.fit_classes(train, labels, 4, streams).predict(train),
    ]
    return np.column_stack([to_host(part) for part in parts])


def quantiles(device, forest, X, y, new, levels):
    fitted = forest.fit_quantiles(batch(device, X), device.asarray(y), levels, STREAMS)
    return to_host(fitted.predict(batch(device, new)))


def bins_of(device, columns):
    binned = bin_features(batch(device, np.column_stack(columns)), len(columns[0]))
    return to_host(binned.bins).reshape(len(columns), -1)


@pytest.mark.lanes
@pytest.mark.parametrize("n", [1, 31, 32, 33, 256])
def test_few_values_get_a_bin_each(device, n):
    rng = np.random.default_rng(n)
    columns = [rng.normal(size=n), rng.choice([-1e308, -0.0, 0.0, 1.0, np.nextafter(1, 2), 1e308], n)]
    for column, bins in zip(columns, bins_of(device, columns), strict=True):
        assert bins.tolist() == np.unique(column, return_inverse=True)[1].tolist()


def test_bins_are_used_up_and_keep_hubs_and_common_values_apart(device):
    rng = np.random.default_rng(0)
    n = 35_000
    columns = [np.floor(10 * rng.pareto(1.2, n)), rng.normal(size=n) * (rng.random(n) < 0.5), rng.random(n)]
    degree, sparse, uniform = all_bins = bins_of(device, columns)
    for column, bins in zip(columns, all_bins, strict=True):
        assert (np.diff(bins[np.argsort(column)].astype(int)) >= 0).all()
        assert len(np.unique(bins)) >= 250
    assert len(np.unique(degree[np.argsort(columns[0])[-10:]])) >= 8
    assert (columns[1][sparse == sparse[columns[1] == 0][0]] == 0).all()
    assert np.bincount(uniform).max() < 2 * n / 256


@pytest.mark.parametrize(("min_leaf", "depth"), [(1, None), (5, None), (40, None), (2, 3)])
def test_a_tree_is_scikit_learns(device, min_leaf, depth):
    rng = np.random.default_rng(min_leaf)
    X = rng.integers(0, [200, 30, 2, 1], (1500, 4)).astype(float)
    y = np.sin(X[:, 0] / 20) + X[:, 1] * X[:, 2] / 10 + rng.normal(size=len(X))
    settings = {"min_samples_leaf": min_leaf, "max_depth": depth}
    expected = DecisionTreeRegressor(**settings).fit(X, y).predict(X)
    np.testing.assert_allclose(means(device, one_tree(**settings), X, y), expected, atol=1e-12)


@pytest.mark.parametrize("n_classes", [2, 7])
def test_a_class_tree_is_scikit_learns(device, n_classes):
    rng = np.random.default_rng(0)
    X = rng.integers(0, [200, 30, 2], (3000, 3)).astype(float)
    labels = (X[:, 0] // 30 + X[:, 1] // 10 + X[:, 2] + rng.poisson(0.5, len(X))).astype(np.int32) % n_classes
    train = batch(device, X)
    fitted = one_tree(max_depth=4).fit_classes(train, device.asarray(labels + 1), n_classes + 2, STREAMS)
    expected = DecisionTreeClassifier(min_samples_leaf=5, max_depth=4).fit(X, labels).predict_proba(X)
    np.testing.assert_allclose(to_host(fitted.predict(train)), np.pad(expected, [(0, 0), (1, 1)]))


def test_a_threshold_is_midway_between_the_nodes_own_values(device):
    # The first split leaves a node with only the values 0 and 100 of the second feature.
    X = np.array([[0, 0], [0, 100], *([1, value] for value in [*range(20), 45, 55, 99])], float)
    y = np.array([1, 2] + [1000] * 23, float)
    assert means(device, one_tree(min_samples_leaf=1), X, y, [[0, 49], [0, 51]]).tolist() == [1, 2]


def test_a_split_without_gain_is_taken_and_constant_features_do_not_end_a_tree(device):
    X = np.array([[a, b, 5, 5, 5] for a in (0, 1) for b in (0, 1)], float)
    y = np.array([0, 1, 1, 0], float)
    assert means(device, one_tree(n_estimators=20, min_samples_leaf=1, max_features=1), X, y).tolist() == y.tolist()


@pytest.mark.parametrize(("max_features", "tried"), [(1 / 3, 3), ("sqrt", 3), ("log2", 3), (5, 5), (0.01, 1), (99, 10)])
def test_each_split_tries_max_features(device, max_features, tried):
    X = np.tile(np.arange(40.0)[:, None] // 2, 10)
    X[:, 7] = y = np.arange(40.0) % 2
    stumps = Forest(2000, max_features=max_features, max_depth=1, bootstrap=False)
    # A stump that tries feature 7 predicts y, and any other predicts one half.
    assert np.diff(means(device, stumps, X, y, X[:2])) == pytest.approx(tried / 10, abs=0.04)


def test_bootstrap_weights_are_poisson_and_leaves_count_distinct_rows(device):
    n, replicates = 100, 2000
    first = np.tile(np.arange(n) == 0, replicates).astype(float)
    shares = means(device, Forest(1), np.empty((len(first), 0)), first, sizes=[n] * replicates)[::n]
    assert (shares == 0).mean() == pytest.approx(np.exp(-1), abs=0.035)
    assert (n * shares.mean(), n * shares.std()) == pytest.approx((1, 1), abs=0.08)

    rows = np.tile(np.arange(9.0), 200)
    assert np.ptp(means(device, Forest(1), rows[:, None], rows, sizes=[9] * 200).reshape(200, 9), axis=1).max() == 0


@pytest.mark.parametrize(("offset", "outlier"), [(0, 4e8), (0, 1e300), (1e15, 0), (-1e15, 1e18)])
def test_small_differences_survive_outliers_and_offsets(device, offset, outlier):
    x = np.arange(200.0)
    y = offset + x // 10 % 3 * (1 if offset else 1e-9) + outlier * (x >= 190)
    assert means(device, one_tree(), x[:, None], y).tolist() == y.tolist()


def test_degenerate_batches(device):
    rng = np.random.default_rng(0)
    y = rng.normal(size=sum(SIZES))
    expected = [part.mean() if len(part) else 0 for part in np.split(y, np.cumsum(SIZES)[:-1])]
    for n_features in (0, 2):
        train = batch(device, np.ones((len(y), n_features)), SIZES)
        new = batch(device, np.zeros((len(SIZES), n_features)), [1] * len(SIZES))
        forest = Forest(3, bootstrap=False)
        np.testing.assert_allclose(to_host(forest.fit_mean(train, device.asarray(y), STREAMS).predict(new)), expected)
        medians = to_host(forest.fit_quantiles(train, device.asarray(y), [0.5], STREAMS).predict(new))
        assert medians[:2].tolist() == [[0], [y[0]]]
        labels = device.asarray(np.ones(len(y)), np.int32)
        assert to_host(forest.fit_classes(train, labels, 2, STREAMS).predict(new))[:2].tolist() == [[0.5, 0.5], [0, 1]]
    assert means(device, Forest(), [[1.0]], [3.0], [[9.0]]).tolist() == [3]
    for sizes in ([], [0, 0]):
        assert every_prediction(device, Forest(), np.empty((0, 2)), np.empty(0), sizes).shape == (0, 6)


@given(st.data(), st.integers(1, 40), st.integers(0, 3), st.integers(1, 6))
def test_predictions_stay_within_the_targets(device, data, n, n_features, min_leaf):
    X = data.draw(arrays(float, (n, n_features), elements=st.floats(allow_nan=False)))
    y = data.draw(arrays(float, n, elements=st.floats(-1e300, 1e300)))
    forest = Forest(4, min_leaf)
    predictions, rounding = means(device, forest, X, y), 1e-14 * abs(y).max()
    assert y.min() - rounding <= predictions.min() <= predictions.max() <= y.max() + rounding
    assert np.isin(quantiles(device, forest, X, y, X, [0, 0.5, 1]), y).all()


@pytest.mark.lanes
@pytest.mark.parametrize(("sizes", "trees", "min_leaf"), [(SIZES, 2, 2), ([500], 1, 12)])
def test_every_target_gives_the_hosts_bits(device, use_threads, sizes, trees, min_leaf):
    X, y = mixed_problem(sum(sizes))
    forest = Forest(trees, min_leaf, max_features=2)

    def results(device):
        bounds = quantiles(device, forest, X[:33], y[:33], X[:3], [0.1, 0.9])
        return every_prediction(device, forest, X, y, sizes).tolist(), bounds.tolist()

    assert results(device) == results(use_threads(3))


def test_a_replicate_ignores_the_rest_of_its_batch(device):
    X, y = mixed_problem(1000)
    together = every_prediction(device, Forest(5), X, y, [600, 0, 400])
    assert (together[600:] == every_prediction(device, Forest(5), X[600:], y[600:], [400], STREAMS.at(2))).all()
    assert (together[600:] != every_prediction(device, Forest(5), X[600:], y[600:], [400])).any()


@pytest.mark.parametrize("kind", ["mean", "out of bag", "quantiles", "classes"])
def test_predictions_do_not_depend_on_the_rows_of_a_tile_or_how_they_descend(monkeypatch, kind):
    rng = np.random.default_rng(0)
    train, y = Ragged(np.array([0, 1500, 1800]), rng.normal(size=(1800, 3))), rng.normal(size=1800)
    forest, streams = Forest(5), Streams(0)
    predict = {
        "mean": lambda: forest.fit_mean(train, y, streams).predict,
        "out of bag": lambda: forest.fit_mean(train, y, streams).training_predictions,
        "quantiles": lambda: forest.fit_quantiles(train, y, [0.1, 0.9], streams).predict,
        "classes": lambda: forest.fit_classes(train, (y > 0).astype(np.int32), 2, streams).predict,
    }[kind]()
    results = []
    for tile_rows, by_sets in ((256, False), (1024, False), (256, True), (1024, True)):
        monkeypatch.setattr("gpucp.models.trees.Trees._repays_sets", lambda _, by_sets=by_sets: by_sets)
        monkeypatch.setattr("gpucp.models.trees.Trees._tile_rows", lambda *_, rows=tile_rows: rows)
        results.append(predict(train))
    np.testing.assert_array_equal(results[1:], results[:1] * 3)


@pytest.mark.lanes
@pytest.mark.parametrize("n", [1, 33, 700])
def test_sorting_a_tiles_rows_leaves_their_predictions(device, monkeypatch, n):
    rng = np.random.default_rng(0)
    X, labels, X_new = rng.normal(size=(120, 3)), rng.integers(3, size=120), rng.normal(size=(n, 3))
    forest = Forest(2).fit_classes(Ragged.single(device.asarray(X)), device.asarray(labels), 3, STREAMS)
    monkeypatch.setattr("gpucp.models.trees.Trees._repays_sets", lambda _: False)
    monkeypatch.setattr("gpucp.models.trees.Trees._tile_rows", lambda *_: 512)
    rows = Ragged.single(device.asarray(X_new))
    unsorted = to_host(forest.predict(rows))
    monkeypatch.setattr("gpucp.models.trees.Trees._repays_sorting", lambda _: True)
    np.testing.assert_array_equal(to_host(forest.predict(rows)), unsorted)


def test_hub_sized_sample(device):
    rng = np.random.default_rng(0)
    X = rng.random((35_000, 40))
    signal = 4 * X[:, 35] + (X[:, 1] > 0.5)
    predictions = means(device, Forest(2, 50, max_features=0.5), X, signal + rng.normal(size=len(X)))
    assert np.std(predictions - signal) < 0.3


def test_out_of_bag_predictions_never_see_their_own_target(device):
    X, y = mixed_problem(300)
    train = batch(device, X)

    def out_of_bag(forest, target):
        return to_host(forest.fit_mean(train, device.asarray(target), STREAMS).training_predictions(train))

    changed = y.copy()
    changed[280] = 1e9
    assert np.flatnonzero(out_of_bag(Forest(), y) == out_of_bag(Forest(), changed)).tolist() == [280]
    assert (out_of_bag(one_tree(), y) == means(device, one_tree(), X, y)).all()


def test_out_of_bag_predictions_differ_from_scikit_learns_as_its_own_do():
    X, y = mixed_problem(300)
    first, second = (
        RandomForestRegressor(min_samples_leaf=5, max_features=1 / 3, oob_score=True, random_state=state)
        .fit(X, np.log(y))
        .oob_prediction_
        for state in (0, 1)
    )
    ours = every_prediction(get_device("cpu"), Forest(), X, np.log(y), None)[:, 1]
    assert np.abs(ours - first).mean() < 1.25 * np.abs(second - first).mean()


def test_quantiles_follow_the_conditional_spread(device):
    rng = np.random.default_rng(0)
    X, new = rng.random((4000, 2)), rng.random((300, 2))
    levels = [0.05, 0.5, 0.95]
    y = 10 * X[:, 0] + (0.5 + 2 * X[:, 1]) * rng.normal(size=len(X))
    predicted = quantiles(device, Forest(min_samples_leaf=20), X, y, new, levels)
    attained = norm.cdf(predicted, 10 * new[:, :1], 0.5 + 2 * new[:, 1:])
    np.testing.assert_allclose(attained.mean(axis=0), levels, atol=0.015)
    assert np.corrcoef(predicted[:, 2] - predicted[:, 0], new[:, 1])[0, 1] > 0.85


def test_class_probabilities_are_close_to_scikit_learns():
    X, y = mixed_problem(1000)
    labels = np.digitize(y, [1, 5])
    peer = RandomForestClassifier(min_samples_leaf=5, max_features=1 / 3, random_state=0).fit(X, labels)
    ours = every_prediction(get_device("cpu"), Forest(), X, y, None)[:, 2:5]
    np.testing.assert_allclose(ours.sum(axis=1), 1)
    assert np.abs(ours - peer.predict_proba(X)).mean() < 0.025


def test_memory_is_as_declared():
    X, y = mixed_problem(20_000)
    train = batch(get_device("cpu"), X, [1000] * 20)
    tracemalloc.start()
    Forest().fit_quantiles(train, y, [0.5], STREAMS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0.8 < peak / (len(X) * Forest().bytes_per_training_row(4)) < 1.2


def test_clones_and_pickles():
    X, y = mixed_problem(100)
    forest = Forest(10, max_features="sqrt").fit(X, y)
    assert (pickle.loads(pickle.dumps(forest)).predict(X) == clone(forest).fit(X, y).predict(X)).all()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_estimators", 0), ("n_estimators", 2.5), ("min_samples_leaf", 0), ("max_depth", 0), ("bootstrap", "no"),
        ("max_features", 0), ("max_features", 1.5), ("max_features", "all"), ("max_features", True),
        ("max_features", np.nan),
    ],
)  # fmt: skip
def test_bad_parameters_are_named(name, value):
    with pytest.raises(InputError, match=name):
        Forest(**{name: value}).fit([[0.0]], [0.0])


def test_bad_inputs_are_refused_before_a_kernel_runs(device):
    train, y = batch(device, np.ones((2, 1))), device.asarray([0.0, 1.0])
    with pytest.raises(InputError, match="from 0 to 1"):
        Forest().fit_classes(train, device.asarray([0, 2], np.int32), 2, STREAMS)
    with pytest.raises(InputError, match="levels"):
        Forest().fit_quantiles(train, y, [90], STREAMS)
    with pytest.raises(InputError, match="one target"):
        Forest().fit_mean(train, y[:1], STREAMS)
    with pytest.raises(InputError, match="1 features"):
        Forest().fit_mean(train, y, STREAMS).predict(batch(device, np.ones((2, 3))))
    with pytest.raises(InputError, match="would need"):
        Forest(10**6, 1).fit_mean(batch(device, np.empty((10**6, 0))), device.asarray(np.zeros(10**6)), STREAMS)
