"""gpucp's default and its peers. Each gives the test nodes' limits, of shape (nodes, 2), or their sets as a mask."""

from __future__ import annotations

from collections.abc import Callable
from math import ceil
from typing import Any

import numpy as np
from scipy import sparse, stats

import gpucp
from benchmarks.quality.trials import LEVEL, Trial
from gpucp.backend import Array

# Of 600 labels, a network trains on 380, stops on 70 and calibrates on 150. Boosting trains on the first two.
STOPPING_SHARE, CALIBRATION_SHARE = 70 / 600, 1 / 4
# A non-negative target more skewed than this is given to the peers as its logarithm.
LOG_SKEW = 2
DAPS_SHARE = 0.5


def default_intervals(trial: Trial) -> Array:
    intervals = _fit(gpucp.ConformalRegressor, trial).predict_interval()
    return _of_tests(trial, intervals.nodes, np.column_stack([intervals.lower, intervals.upper]), [-np.inf, np.inf])


def default_sets(trial: Trial) -> Array:
    sets = _fit(gpucp.ConformalClassifier, trial, classes=list(range(_n_classes(trial)))).predict_set()
    return _of_tests(trial, sets.nodes, sets.included, True)


def boosted_intervals(trial: Trial) -> Array:
    from crepes import WrapRegressor
    from sklearn.ensemble import GradientBoostingRegressor

    (y, restore), X, (train, calibration) = _scaled_target(trial), _with_degree(trial), _two_folds(trial)
    wrapped = WrapRegressor(GradientBoostingRegressor(random_state=trial.seed).fit(X[train], y[train]))
    wrapped.calibrate(X[calibration], y[calibration])
    return restore(wrapped.predict_int(X[trial.tests], confidence=LEVEL))


def boosted_sets(trial: Trial) -> Array:
    from crepes import ConformalClassifier
    from sklearn.ensemble import GradientBoostingClassifier

    y, X, (train, calibration) = trial.y, _with_degree(trial), _two_folds(trial)
    model = GradientBoostingClassifier(random_state=trial.seed).fit(X[train], y[train])
    hinges = np.ones((len(y), _n_classes(trial)))
    hinges[:, model.classes_.astype(int)] -= model.predict_proba(X)
    sets = np.ones((len(trial.tests), _n_classes(trial)), bool)
    for k in np.unique(y[calibration]).astype(int):  # crepes' own wrapper takes no sparse table
        conformal = ConformalClassifier().fit(hinges[calibration[y[calibration] == k], k])
        sets[:, k] = conformal.predict_p(hinges[trial.tests, k, None], smoothing=False)[:, 0] > 1 - LEVEL + 1e-12
    return sets


def graphsage_intervals(trial: Trial) -> Array:
    """With conformalised quantile regression (Romano, Patterson and Candès, 2019)."""
    from benchmarks.quality.networks import graphsage

    (y, restore), (train, stop, calibration) = _scaled_target(trial), _three_folds(trial)
    levels, adjacency = [(1 - LEVEL) / 2, (1 + LEVEL) / 2], trial.problem.graph.to_scipy()
    band = np.sort(graphsage(adjacency, _standard(_with_degree(trial)), y, train, stop, levels, trial.seed), axis=1)
    band = np.clip(band, y[train].min(), y[train].max())  # or a few hubs' limits would spoil its mean score
    margin = _threshold(np.maximum(band[:, 0] - y, y - band[:, 1])[calibration])
    return restore(band[trial.tests] + [-margin, margin])


def gcn_sets(trial: Trial) -> Array:
    """With diffused adaptive scores (Zargarbashi, Antonelli and Bojchevski, 2023), calibrated in each class."""
    from benchmarks.quality.networks import gcn

    y, X, (train, stop, calibration) = trial.y, trial.problem.X, _three_folds(trial)
    adjacency = trial.problem.graph.to_scipy()
    if not sparse.issparse(X):
        X = _standard(_with_degree(trial)) if X.shape[1] else sparse.eye_array(len(y))
    chances = gcn(adjacency, X, y, train, stop, _n_classes(trial), trial.seed)
    likelier = (chances[:, None, :] * (chances[:, None, :] > chances[:, :, None])).sum(axis=2)
    scores = likelier + np.random.default_rng(trial.seed).random((len(y), 1)) * chances
    scores = (1 - DAPS_SHARE) * scores + DAPS_SHARE * adjacency @ scores / np.maximum(adjacency.sum(axis=1), 1)[:, None]
    limits = [_threshold(column[calibration[y[calibration] == k]]) for k, column in enumerate(scores.T)]
    return scores[trial.tests] <= limits


INTERVALS = {"gpucp": default_intervals, "GraphSAGE": graphsage_intervals, "boosting": boosted_intervals}
SETS = {"gpucp": default_sets, "GCN": gcn_sets, "boosting": boosted_sets}


def _fit(estimator: type, trial: Trial, **settings: Any) -> Any:
    return estimator(random_state=trial.seed, **settings).fit(trial.sample, trial.problem.X, trial.y)


def _of_tests(trial: Trial, nodes: Array, answers: Array, unanswered: Any) -> Array:
    everyone = np.full((len(trial.problem.y), answers.shape[1]), unanswered)
    everyone[nodes] = answers
    return everyone[trial.tests]


def _n_classes(trial: Trial) -> int:
    return int(trial.problem.y.max()) + 1


def _scaled_target(trial: Trial) -> tuple[Array, Callable[[Array], Array]]:
    known = trial.y[trial.labelled]
    if known.min() >= 0 and stats.skew(known) > LOG_SKEW:
        return np.log1p(trial.y), lambda limits: np.maximum(np.expm1(limits), 0)
    return trial.y, lambda limits: np.maximum(limits, 0 if known.min() >= 0 else -np.inf)


def _with_degree(trial: Trial) -> Any:
    X, degrees = trial.problem.X, np.log1p(trial.problem.graph.degrees)[:, None]
    return sparse.hstack([X, degrees], format="csr") if sparse.issparse(X) else np.hstack([X, degrees])


def _standard(X: Array) -> Array:
    """For a network, which a heavy tail would throw."""
    skewed = (X.min(axis=0) >= 0) & (stats.skew(X) > LOG_SKEW)
    return stats.zscore(np.where(skewed, np.log1p(np.abs(X)), X))


def _two_folds(trial: Trial) -> list[Array]:
    return np.split(trial.labelled, [round(len(trial.labelled) * (1 - CALIBRATION_SHARE))])


def _three_folds(trial: Trial) -> list[Array]:
    rest, calibration = _two_folds(trial)
    return [*np.split(rest, [len(rest) - round(len(trial.labelled) * STOPPING_SHARE)]), calibration]


def _threshold(scores: Array) -> float:
    rank = ceil((len(scores) + 1) * LEVEL - 1e-9)
    return float(np.sort(scores)[rank - 1]) if rank <= len(scores) else np.inf
