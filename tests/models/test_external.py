import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, QuantileRegressor, Ridge, RidgeCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import ExtraTreeRegressor

from gpucp import Forest, InputError, Linear, Spline
from gpucp.backend import to_host
from gpucp.backend.streams import Streams
from gpucp.models.external import as_model
from tests.support.folds import batch, joined, regression

STREAMS = Streams(0)
X, Y = regression(60, 2)


def test_names_and_own_models():
    assert [type(as_model(name)) for name in (None, "linear", "spline", "forest")] == [Linear, Linear, Spline, Forest]
    model = Linear(alpha=1)
    assert as_model(model) is model


@pytest.mark.parametrize(
    ("model", "message"), [("tree", "one of"), (Ridge, r"Ridge\(\)"), (StandardScaler(), "predict")]
)
def test_other_things_are_refused(model, message):
    with pytest.raises(InputError, match=message):
        as_model(model)


def test_each_replicate_fits_a_copy(device):
    pipeline = make_pipeline(StandardScaler(copy=False), Ridge())
    train = batch(device, [X[:20], X[:0], X[20:]])
    fit = device.move(pickle.loads(pickle.dumps(as_model(pipeline).fit_mean(train, device.asarray(Y), STREAMS))))
    found = to_host(fit.predict(batch(device, [X[:0], X[:2], X])))
    expected = make_pipeline(StandardScaler(), Ridge()).fit(X[20:], Y[20:]).predict(X)
    assert_allclose(found, [0, 0, *expected])
    assert not hasattr(pipeline[-1], "coef_")
    assert pipeline[-1].random_state is None
    assert_array_equal(to_host(train.values), X)


def test_unset_random_state_is_keyed_by_replicate(device):
    def predictions(estimator, streams, replicates):
        fit = as_model(estimator).fit_mean(batch(device, [X] * replicates), joined(device, [Y] * replicates), streams)
        return to_host(fit.predict(batch(device, [X] * replicates))).reshape(replicates, -1)

    unset = make_pipeline(ExtraTreeRegressor(max_depth=3))
    first, second = predictions(unset, STREAMS, 2)
    assert (first != second).any()
    assert_array_equal(predictions(unset, STREAMS.at(1), 1)[0], second)
    assert_array_equal(*predictions(ExtraTreeRegressor(max_depth=3, random_state=5), STREAMS, 2))


@pytest.mark.parametrize(
    "make",
    [
        lambda level: QuantileRegressor(quantile=level, alpha=0.01),
        lambda level: GradientBoostingRegressor(loss="quantile", alpha=level, n_estimators=3, random_state=0),
        lambda level: make_pipeline(HistGradientBoostingRegressor(loss="quantile", quantile=level, max_iter=2)),
    ],
)
def test_quantiles_set_the_estimators_level(device, make):
    train = batch(device, [X])
    fit = as_model(make(0.5)).fit_quantiles(train, device.asarray(Y), [0.1, 0.9], STREAMS)
    assert_allclose(to_host(fit.predict(train)).T, [make(level).fit(X, Y).predict(X) for level in (0.1, 0.9)])


@pytest.mark.parametrize("estimator", [Ridge(), GradientBoostingRegressor(), HistGradientBoostingRegressor()])
def test_quantiles_need_a_quantile_loss(device, estimator):
    with pytest.raises(InputError, match="does not predict quantiles"):
        as_model(estimator).fit_quantiles(batch(device, [X]), device.asarray(Y), [0.5], STREAMS)


def test_absent_and_single_classes(device):
    labels = 2 * (Y > 0).astype(np.int32)
    fit = as_model(LogisticRegression()).fit_classes(
        batch(device, [X, X[:3], X[:0]]), joined(device, [labels, np.ones(3, np.int32)]), 3, STREAMS
    )
    both = np.insert(LogisticRegression().fit(X, labels).predict_proba(X), 1, 0, axis=1)
    assert_allclose(to_host(fit.predict(batch(device, [X, X[:1], X[:1]]))), [*both, [0, 1, 0], [1 / 3] * 3])


def test_no_columns(device):
    train, y = batch(device, [X[:, :0]]), device.asarray(Y)
    assert_allclose(to_host(as_model(Ridge()).fit_mean(train, y, STREAMS).predict(train)), Y.mean())
    fit = as_model(QuantileRegressor()).fit_quantiles(train, y, [0.1, 0.9], STREAMS)
    assert_allclose(to_host(fit.predict(train))[0], np.quantile(Y, [0.1, 0.9]))


def test_estimator_without_scikit_learns_base_class():
    class Repeat:
        def __init__(self, value):
            self.value = value

        def fit(self, X, y):
            self.scale = y.max()

        def predict(self, X):
            return [self.scale * self.value] * len(X)

    assert_array_equal(as_model(Repeat(2)).fit(X, Y).predict(X), 2 * Y.max())
    with pytest.raises(InputError, match="Repeat predicted NaN"):
        as_model(Repeat(np.nan)).fit(X, Y).predict(X)


def test_misuse_is_explained(device):
    with pytest.raises(InputError, match=r"KNeighborsRegressor could not predict.*n_neighbors"):
        as_model(KNeighborsRegressor()).fit(X[:2], Y[:2]).predict(X)
    with pytest.raises(InputError, match="could not be fitted to 2 training rows"):
        as_model(RidgeCV(cv=5)).fit(X[:2], Y[:2])
    with pytest.raises(InputError, match="is a classifier"):
        as_model(LogisticRegression()).fit(X, Y)
    for estimator in (LinearSVC(), LinearRegression()):
        with pytest.raises(InputError, match="has no predict_proba"):
            as_model(estimator).fit_classes(batch(device, [X]), device.asarray(Y > 0, np.int32), 2, STREAMS)
