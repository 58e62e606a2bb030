"""CV+ and cross-conformal sets, against their definitions."""

import math

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import gpucp
from tests.conformal.test_classes import SURVEYS
from tests.support.networks import everyone, hide, network

FITS = []


class Line(LinearRegression):
    def fit(self, X, y):
        FITS.append((self, np.asarray(X)[:, 0]))
        return super().fit(X, y)


class Logit(LogisticRegression):
    def fit(self, X, y):
        FITS.append((self, np.asarray(X)[:, 0]))
        return super().fit(X, y)


def judges(X, labelled):
    """Each fitted model, and the labelled nodes that it did not see."""
    held_out = [(model, labelled[~np.isin(X[labelled, 0], seen)]) for model, seen in FITS]
    assert sorted(np.concatenate([nodes for _, nodes in held_out])) == labelled.tolist()
    assert np.ptp([len(nodes) for _, nodes in held_out]) <= 1
    return held_out


@pytest.mark.parametrize(("n", "folds"), [(15, 3), (60, 5), (200, 10), (3000, 4)])
def test_intervals_are_those_of_cv_plus(device, n, folds):
    _, _, X, y = network(n)
    known = hide(y)
    labelled, tests = np.flatnonzero(~np.isnan(known)), np.flatnonzero(np.isnan(known))
    FITS.clear()
    fit = gpucp.ConformalRegressor(Line(), folds=folds, random_state=0).fit(everyone(n), X, known)
    centres, errors = [], []
    for model, nodes in judges(X, labelled):
        centres.append(np.tile(model.predict(X[tests]), (len(nodes), 1)))
        errors.append(abs(y[nodes] - model.predict(X[nodes]))[:, None])
    centres, errors = np.vstack(centres), np.vstack(errors)
    for tenths in (8, 9):
        k, got = math.ceil((len(labelled) + 1) * tenths / 10), fit.predict_interval(tenths / 10)
        lower, upper = -np.sort(errors - centres, axis=0)[k - 1], np.sort(centres + errors, axis=0)[k - 1]
        # Large folds round their scores up.
        slack = 0.02 * (upper - lower) if n > 1000 else 1e-9
        assert (abs(got.lower - lower) <= slack).all()
        assert (abs(got.upper - upper) <= slack).all()
        assert (got.lower <= lower + 1e-9).all()
        assert (got.upper >= upper - 1e-9).all()
    assert np.isinf(fit.predict_interval(1 - 0.5 / len(labelled)).upper).all()


@pytest.mark.parametrize("per_class", [False, True])
def test_p_values_are_cross_conformal(device, per_class):
    _, _, X, y = network(200)
    classes = np.digitize(y, np.quantile(y, [0.3, 0.7]))
    known = hide(classes)
    labelled, tests = np.flatnonzero(~np.isnan(known)), np.flatnonzero(np.isnan(known))
    FITS.clear()
    classifier = gpucp.ConformalClassifier(Logit(), folds=5, per_class=per_class, random_state=0)
    sets = classifier.fit(everyone(200), X, known).predict_set()
    above, total = np.ones((len(tests), 3)), np.ones(3)
    for model, nodes in judges(X, labelled):
        own, counts = model.predict_proba(X[nodes])[np.arange(len(nodes)), classes[nodes]], classes[nodes, None]
        counts = (counts == np.arange(3)) | (not per_class)
        above += ((own[:, None, None] <= model.predict_proba(X[tests])) & counts[:, None]).sum(axis=0)
        total += counts.sum(axis=0)
    np.testing.assert_allclose(sets.p_values, above / total)
    assert (sets.included == (above * 10 > total)).all()


def test_the_weaker_guarantee_is_stated_and_the_fit_lasts(device, tmp_path):
    _, graph, X, y = network()
    sample = gpucp.Uniform().sample(graph)
    fit = gpucp.ConformalRegressor(folds=4, groups="degree", random_state=0).fit(sample, X, hide(y))
    intervals = fit.predict_interval()
    assert "cover about 90%" in str(intervals)
    assert "twice the stated share" in str(intervals)
    fit.save(tmp_path / "fit")
    again = gpucp.load(tmp_path / "fit").predict_interval(X=X[intervals.nodes], ids=intervals.nodes, graph=graph)
    np.testing.assert_allclose(again.upper, intervals.upper, rtol=1e-6)


@pytest.mark.parametrize("design", [gpucp.Uniform(120), gpucp.Snowball(n_seeds=8, hops=1)], ids=str)
def test_a_study_covers_with_features_that_see_labels(design):
    _, graph, X, y = network(1000)
    estimators = [
        gpucp.ConformalRegressor(folds=5),
        gpucp.ConformalRegressor("linear", folds=5, neighbor_labels=True, score="log"),
    ]
    coverage = gpucp.study(graph, X, y, design, estimators, replicates=80, random_state=0).to_frame()["coverage"]
    assert ((coverage > 0.885) & (coverage < 0.95)).all()


@pytest.mark.slow
def test_two_random_states_mostly_agree_on_a_survey(data):
    target, features, recruiting = SURVEYS["nyjazz"]
    survey = gpucp.read_survey(data / "rds/nyjazz.csv", id="id", **recruiting)
    table, differ = pd.read_csv(data / "rds/nyjazz.csv", index_col="id"), []
    for seed in range(100, 112):
        hidden = table.assign(**{target: hide(table[target].to_numpy(), seed=seed)})
        fits = [gpucp.ConformalClassifier(folds=10, random_state=2 * seed + i) for i in range(2)]
        one, other = (fit.fit(survey, hidden, target, features=features).predict_set().included for fit in fits)
        differ.append((one != other).any(axis=1).mean())
    assert np.mean(differ) < 0.1, differ


def test_fewer_labels_than_folds_rule_nothing_out(device):
    y = np.array([1.0, 2, 3, np.nan])
    intervals = gpucp.ConformalRegressor(folds=10).fit(everyone(4), None, y).predict_interval()
    assert (intervals.lower, intervals.upper) == (-np.inf, np.inf)


@pytest.mark.parametrize(
    ("settings", "design", "words"),
    [
        ({"folds": 1}, gpucp.Uniform(), "folds must"),
        ({"folds": 5, "train_size": 0.5}, gpucp.Uniform(), "not both"),
        ({"folds": 5, "model": gpucp.Predictions(np.ones(300), [])}, gpucp.Uniform(), "train again"),
        ({"folds": 5}, gpucp.RandomWalk(100), "under a walk"),
    ],
)
def test_folds_are_refused_where_they_cannot_work(settings, design, words):
    _, graph, X, y = network()
    with pytest.raises(gpucp.InputError, match=words):
        gpucp.ConformalRegressor(**settings).fit(design.sample(graph, random_state=0), X, hide(y))
