import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import make_smoothing_spline
from scipy.special import expit

from gpucp import InputError, Linear, Spline
from gpucp.backend import to_host
from gpucp.backend.streams import Streams
from tests.support.folds import batch, joined, regression

STREAMS = Streams(0)


def wave(n):
    rng = np.random.default_rng(n)
    x = np.sort(rng.uniform(0, 10, n))
    return x[:, None], np.sin(x) + 0.3 * rng.normal(size=n)


def fitted(device, model, folds, targets, new=None):
    fit = model.fit_mean(batch(device, folds), joined(device, targets), STREAMS)
    return to_host(fit.predict(batch(device, new or folds)))


@pytest.mark.parametrize("n", [31, 32, 33, 80])
def test_a_knot_at_every_point_gives_scipys_smoothing_spline(device, n):
    X, y = wave(n)
    between = np.linspace(X[0], X[-1], 100)
    expected = make_smoothing_spline(X[:, 0], y)(between[:, 0])
    assert_allclose(fitted(device, Spline(knots=100), [X], [y], [between]), expected, atol=0.02)


@pytest.mark.lanes
def test_small_folds(device):
    folds, targets = zip(*map(wave, [0, 1, 4, 33]), strict=True)
    found = fitted(device, Spline(knots=8), folds, targets)
    assert_allclose(found[:5], fitted(device, Linear(), folds[:3], targets[:3]), atol=1e-9)
    assert np.std(found[5:] - np.sin(folds[3][:, 0])) < 0.25


def test_additive_curves_in_any_units(device):
    rng, n = np.random.default_rng(0), 35000
    even, skewed, flag = rng.uniform(0, 6, n), rng.lognormal(0, 1, n), rng.integers(0, 2, n)
    truth = np.sin(even) + np.tanh(skewed) + 2 * flag
    X = np.column_stack([1e-8 * even, flag, 1e9 + 1e4 * skewed, np.ones(n), 1e-8 * even])
    assert np.std(fitted(device, Spline(), [X], [truth + 0.3 * rng.normal(size=n)]) - truth) < 0.02


def test_extrapolation_is_linear(device):
    X, y = wave(200)
    for outside in ([-300.0, -200, -100, 0], [10.0, 110, 210, 310]):
        found = fitted(device, Spline(), [X], [y], [np.array(outside)[:, None]])
        assert_allclose(np.diff(found, 2), 0, atol=1e-7)


def test_few_distinct_values_enter_linearly(device):
    X = np.random.default_rng(0).integers(0, 4, (100, 2)) * 1.0
    y = (X**2).sum(axis=1)
    assert_allclose(fitted(device, Spline(), [X], [y]), fitted(device, Linear(), [X], [y]), atol=1e-9)
    assert_allclose(fitted(device, Spline(), [X[:, :0]], [y]), y.mean())


def test_more_terms_than_rows_does_not_interpolate(device):
    X, y = regression(25, 6)
    assert np.std(fitted(device, Spline(), [X], [y]) - y) > 0.2


def test_each_replicate_has_its_own_knots_and_penalty(device):
    (X, y), noise = wave(300), regression(300, 1)[0]
    folds = [np.hstack([X, noise > 0]), np.hstack([X > 5, noise]), np.hstack([X, noise])[::9]]
    targets = [y, 3 * noise[:, 0], y[::9]]
    alone = [fitted(device, Spline(), [rows], [target]) for rows, target in zip(folds, targets, strict=True)]
    assert_allclose(fitted(device, Spline(), folds, targets), np.concatenate(alone), atol=1e-9)
    assert_allclose(alone[1], targets[1], atol=1e-6)


def test_quantiles_and_classes_follow_curves(device):
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, 3000)
    train, spread, chance = batch(device, [x[:, None]]), 0.2 + x**2 / 4, expit(3 * np.sin(1.5 * x))
    fit = Spline().fit_quantiles(train, device.asarray(spread * rng.normal(size=3000)), [0.05, 0.95], STREAMS)
    assert np.abs(to_host(fit.predict(train)) - np.outer(spread, [-1.645, 1.645])).mean() < 0.2
    fit = Spline().fit_classes(train, device.asarray(rng.random(3000) < chance, np.int32), 3, STREAMS)
    assert np.abs(to_host(fit.predict(train)) - np.column_stack([1 - chance, chance, 0 * x])).mean() < 0.03


def test_limits_are_named():
    with pytest.raises(InputError, match="knots must be a whole number from 5"):
        Spline(knots=2).fit(*wave(10))
    with pytest.raises(InputError, match="use fewer knots or features"):
        Spline().fit(*regression(20, 50))
