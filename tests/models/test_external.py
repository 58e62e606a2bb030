from dataclasses import replace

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
from gpucp.features.rows import Rows
from gpucp.models.auto import Auto
from gpucp.models.base import Training
from gpucp.models.named import as_model
from tests.support.folds import batch, regression
from tests.support.networks import edgeless, node_data

STREAMS = Streams(0)
X, Y = regression(60, 2)
ALL, NONE = np.arange(60, dtype=np.int32), np.arange(0, dtype=np.int32)


def rows(device, parts, covariates=X):
    return Rows(replace(node_data(edgeless(60), covariates, Y), classes=np.arange(3)), batch(device, parts))


def training(device, parts, y=Y, covariates=X, streams=STREAMS):
    return Training(rows(device, parts, covariates), device.asarray(y[np.concatenate(parts)], np.float64), streams)


def test_names_and_own_models():
    assert [type(as_model(name)) for name in (None, "linear", "spline", "forest")] == [Auto, Linear, Spline, Forest]
    model = Linear(alpha=1)
    assert as_model(model) is model


@pytest.mark.parametrize(
    ("model", "message"), [("tree", "one of"), (Ridge, r"Ridge\(\)"), (StandardScaler(), "predict")]
)
def test_other_things_are_refused(model, message):
    with pytest.raises(InputError, match=message):
        as_model(model)


def test_each_replicate_fits_a_copy(device):
    pipeline, given = make_pipeline(StandardScaler(copy=False), Ridge()), X.copy()
    fit = device.move(as_model(pipeline).learn_mean(training(device, [ALL[:20], NONE, ALL[20:]], covariates=given)))
    found = to_host(fit.predict(rows(device, [NONE, ALL[:2], ALL], given)))
    expected = make_pipeline(StandardScaler(), Ridge()).fit(X[20:], Y[20:]).predict(X)
    assert_allclose(found, [0, 0, *expected])
    assert not hasattr(pipeline[-1], "coef_")
    assert pipeline[-1].random_state is None
    assert_array_equal(given, X)


def test_unset_random_state_is_keyed_by_replicate(device):
    def predictions(estimator, streams, replicates):
        train = training(device, [ALL] * replicates, streams=streams)
        return to_host(as_model(estimator).learn_mean(train).predict(train.rows)).reshape(replicates, -1)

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
    train = training(device, [ALL])
    found = to_host(as_model(make(0.5)).learn_quantiles(train, [0.1, 0.9]).predict(train.rows))
    assert_allclose(found.T, [make(level).fit(X, Y).predict(X) for level in (0.1, 0.9)])


@pytest.mark.parametrize("estimator", [Ridge(), GradientBoostingRegressor(), HistGradientBoostingRegressor()])
def test_quantiles_need_a_quantile_loss(device, estimator):
    with pytest.raises(InputError, match="does not predict quantiles"):
        as_model(estimator).learn_quantiles(training(device, [ALL]), [0.5])


def test_absent_and_single_classes(device):
    labels = 2 * (Y > 0).astype(np.int32)
    fit = as_model(LogisticRegression()).learn_classes(training(device, [ALL, ALL[labels == 2], NONE], labels))
    both = np.insert(LogisticRegression().fit(X, labels).predict_proba(X), 1, 0, axis=1)
    assert_allclose(to_host(fit.predict(rows(device, [ALL, ALL[:1], ALL[:1]]))), [*both, [0, 0, 1], [1 / 3] * 3])


def test_no_columns(device):
    train = training(device, [ALL], covariates=X[:, :0])
    assert_allclose(to_host(as_model(Ridge()).learn_mean(train).predict(train.rows)), Y.mean())
    fit = as_model(QuantileRegressor()).learn_quantiles(train, [0.1, 0.9])
    assert_allclose(to_host(fit.predict(train.rows))[0], np.quantile(Y, [0.1, 0.9]))


def fit_and_predict(device, estimator, nodes=ALL):
    return to_host(as_model(estimator).learn_mean(training(device, [nodes])).predict(rows(device, [ALL])))


def test_estimator_without_scikit_learns_base_class(device):
    class Repeat:
        def __init__(self, value):
            self.value = value

        def fit(self, X, y):
            self.scale = y.max()

        def predict(self, X):
            return [self.scale * self.value] * len(X)

    assert_array_equal(fit_and_predict(device, Repeat(2)), 2 * Y.max())
    with pytest.raises(InputError, match="Repeat predicted NaN"):
        fit_and_predict(device, Repeat(np.nan))


def test_misuse_is_explained(device):
    with pytest.raises(InputError, match=r"KNeighborsRegressor could not predict.*n_neighbors"):
        fit_and_predict(device, KNeighborsRegressor(), ALL[:2])
    with pytest.raises(InputError, match="could not be fitted to 2 training rows"):
        fit_and_predict(device, RidgeCV(cv=5), ALL[:2])
    with pytest.raises(InputError, match="is a classifier"):
        fit_and_predict(device, LogisticRegression())
    for estimator in (LinearSVC(), LinearRegression()):
        with pytest.raises(InputError, match="has no predict_proba"):
            as_model(estimator).learn_classes(training(device, [ALL], Y > 0))
