import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression, QuantileRegressor, Ridge
from sklearn.metrics import mean_pinball_loss
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import scale

from gpucp import InputError, Linear
from gpucp.backend import to_host
from gpucp.backend.streams import Streams
from gpucp.models import least_squares
from tests.support.folds import batch, joined, regression

STREAMS = Streams(0)


def predictions(device, model, X, y, new):
    return to_host(model.fit(device.asarray(X), y).predict(device.asarray(new)))


@pytest.mark.lanes
@pytest.mark.parametrize(("alpha", "sizes", "columns"), [(0, [0, 1, 2, 31, 32, 33, 150], 3), (2.5, [5, 140], 9)])
def test_batches_match_scikit_learn(device, alpha, sizes, columns):
    folds, targets = zip(*(regression(n, columns) for n in sizes), strict=True)
    new = [regression(n % 7 + 30, columns)[0] for n in sizes]
    fit = Linear(alpha).fit_mean(batch(device, folds), joined(device, targets), STREAMS)
    peer = Ridge(alpha) if alpha else LinearRegression()
    expected = [
        peer.fit(X, y).predict(rows) if len(y) else np.zeros(len(rows))
        for X, y, rows in zip(folds, targets, new, strict=True)
    ]
    assert_allclose(to_host(fit.predict(batch(device, new))), np.concatenate(expected), atol=1e-9)


@pytest.mark.lanes
def test_long_fold_is_summed_in_pieces(device):
    (short, short_y), (X, y) = regression(9, 1), regression(least_squares.PIECE + 40, 1)
    fit = Linear().fit_mean(batch(device, [short, X]), joined(device, [short_y, y]), STREAMS)
    found = to_host(fit.predict(batch(device, [short[:0], short])))
    assert_allclose(found, LinearRegression().fit(X, y).predict(short), atol=1e-10)


@pytest.mark.parametrize(("n", "columns"), [(35000, 6), (700, 300), (20, 60)])
def test_long_and_wide_folds(device, n, columns):
    (X, y), new = regression(n, columns), regression(10, columns)[0]
    assert_allclose(predictions(device, Linear(), X, y, new), LinearRegression().fit(X, y).predict(new), atol=1e-8)


@pytest.mark.parametrize("n", [4, 200])
def test_collinear_and_constant_columns_give_the_smallest_coefficients(device, n):
    X, y = regression(n, 3)
    X = np.column_stack([X, 5 * X[:, 0], X[:, 1] - X[:, 2], np.full(n, 0.1), np.eye(3)[np.arange(n) % 3], np.zeros(n)])
    new = regression(10, X.shape[1])[0]
    expected = (new - X.mean(axis=0)) @ np.linalg.pinv(X - X.mean(axis=0), 1e-10) @ (y - y.mean()) + y.mean()
    assert_allclose(predictions(device, Linear(), X, y, new), expected, atol=1e-9)


@pytest.mark.parametrize("y_scale", [1e-100, 1, 1e100])
def test_units_and_offsets_do_not_matter(device, y_scale):
    X, y = regression(300, 5)
    moved = X * [1e-170, 1e-9, 1, 1e9, 1e170] + [0, 0, 1e9, -1e15, 0]
    moved = np.column_stack([moved, 3 * moved[:, 4]])
    found = predictions(device, Linear(), moved, (y + 1e6) * y_scale, moved) / y_scale - 1e6
    assert_allclose(found, LinearRegression().fit(X, y).predict(X), atol=1e-5)


def test_column_that_varies_only_by_rounding_is_constant(device):
    X, y = regression(100, 1)
    jitter = np.where(np.arange(100) % 3, 0.3, 0.1 + 0.2)
    found = predictions(device, Linear(), np.column_stack([X, jitter]), y, np.column_stack([X, np.ones(100)]))
    assert_allclose(found, LinearRegression().fit(X, y).predict(X), atol=1e-9)


def test_no_columns_and_no_rows(device):
    y = np.random.default_rng(0).permutation(101) * 1.0
    train, new = batch(device, [np.zeros((101, 0)), np.zeros((0, 0))]), batch(device, [np.zeros((1, 0))] * 2)
    assert_allclose(to_host(Linear().fit_mean(train, device.asarray(y), STREAMS).predict(new)), [50, 0])
    fit = Linear().fit_quantiles(train, device.asarray(y), [0.25, 0.75], STREAMS)
    assert_allclose(to_host(fit.predict(new)), [[25, 75], [0, 0]], atol=0.5)
    fit = Linear().fit_classes(train, device.asarray(y < 20, np.int32), 2, STREAMS)
    assert_allclose(to_host(fit.predict(new)), [[81 / 101, 20 / 101], [0.5, 0.5]])


@pytest.mark.parametrize("noise", ["normal", "heavy", "counts"])
def test_quantiles_reach_the_linear_programs_loss(device, noise):
    X, y = regression(300, 3)
    y = {"normal": y, "heavy": np.exp(y), "counts": np.floor(np.exp(y / 3))}[noise]
    train, levels = batch(device, [X]), [0.05, 0.5, 0.95]
    found = to_host(Linear().fit_quantiles(train, device.asarray(y), levels, STREAMS).predict(train))
    for level, column in zip(levels, found.T, strict=True):
        best = QuantileRegressor(quantile=level, alpha=0).fit(X, y).predict(X)
        assert mean_pinball_loss(y, column, alpha=level) < 1.005 * mean_pinball_loss(y, best, alpha=level)


@pytest.mark.parametrize("slope", [0, 2])
def test_quantiles_of_a_noiseless_target(device, slope):
    X = regression(50, 1)[0]
    train = batch(device, [X])
    fit = Linear().fit_quantiles(train, device.asarray(7 + slope * X[:, 0]), [0.1, 0.9], STREAMS)
    assert_allclose(to_host(fit.predict(train)), 7 + slope * X[:, [0, 0]], atol=1e-9)


@pytest.mark.lanes
def test_reweighted_rounds(device, monkeypatch):
    monkeypatch.setitem(least_squares.SCHEDULES, least_squares.Loss.LOGISTIC, [0.0] * 6)
    X, y = regression(40, 2)
    train = batch(device, [X])
    found = to_host(Linear().fit_classes(train, device.asarray(y > 0, np.int32), 2, STREAMS).predict(train))
    assert_allclose(found, LogisticRegression(tol=1e-9).fit(scale(X), y > 0).predict_proba(scale(X)), atol=1e-5)


@pytest.mark.parametrize("separable", [False, True])
def test_classes_match_logistic_regression_with_one_absent(device, separable):
    X, y = regression(9000, 3)
    labels = np.array([0, 1, 3])[np.digitize(X[:, 0] if separable else y, [-1, 1])]
    train = batch(device, [X * [1e6, 1, 1e-6]])
    found = to_host(Linear().fit_classes(train, device.asarray(labels, np.int32), 4, STREAMS).predict(train))
    expected = OneVsRestClassifier(LogisticRegression(tol=1e-9)).fit(scale(X), labels).predict_proba(scale(X))
    assert_allclose(found, np.insert(expected, 2, 0, axis=1), atol=1e-3)


def test_fit_does_not_depend_on_the_rest_of_the_batch(device):
    folds, targets = zip(*(regression(n, 2) for n in [8192, 100, 0, 17000, 8193]), strict=True)

    def quantiles(folds, targets):
        train = batch(device, folds)
        return to_host(Linear().fit_quantiles(train, joined(device, targets), [0.2, 0.7], STREAMS).predict(train))

    alone = [quantiles([X], [y]) for X, y in zip(folds, targets, strict=True)]
    assert_array_equal(quantiles(folds, targets), np.concatenate(alone))


def test_clone_and_pickle():
    X, y = regression(30, 2)
    model = clone(Linear(alpha=3)).fit(X, y)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), Ridge(3).fit(X, y).predict(X))


@pytest.mark.parametrize("alpha", [-1, np.nan, np.inf, "1", None, True])
def test_bad_alpha_is_named(alpha):
    with pytest.raises(InputError, match="alpha"):
        Linear(alpha).fit([[1]], [1])


def test_too_many_columns():
    with pytest.raises(InputError, match="at most 500 feature columns, got 501"):
        Linear().fit(np.ones((2, 501)), [1, 2])
