"""The figures of one trial."""

from __future__ import annotations

import numpy as np

from benchmarks.quality.trials import LEVEL, Trial
from gpucp.backend import Array

HUB_QUANTILE = 0.9


def interval_scores(limits: Array, y: Array) -> Array:
    """The width, plus 2 / (1 − level) times the distance by which the truth is missed (Gneiting and Raftery, 2007)."""
    lower, upper = limits.T
    return upper - lower + 2 / (1 - LEVEL) * (np.maximum(lower - y, 0) + np.maximum(y - upper, 0))


def judge_intervals(trial: Trial, answers: dict[str, Array]) -> dict[str, dict[str, float]]:
    """Coverage is of a contender's own finite intervals. Scores and widths are on the nodes where all are finite."""
    y, finite = trial.problem.y[trial.tests], {name: np.isfinite(each).all(axis=1) for name, each in answers.items()}
    shared, figures = np.logical_and.reduce(list(finite.values())), {}
    for name, limits in answers.items():
        covered, widths = (limits[:, 0] <= y) & (y <= limits[:, 1]), np.diff(limits[shared])
        figures[name] = {
            "finite": finite[name].mean(),
            "coverage": _mean(covered[finite[name]]),
            "hub coverage": _mean(covered[finite[name] & _hubs(trial)]),
            "interval score": _mean(interval_scores(limits[shared], y[shared])),
            "median width": np.median(widths) if len(widths) else np.nan,
        }
    return figures


def judge_sets(trial: Trial, answers: dict[str, Array]) -> dict[str, dict[str, float]]:
    y, figures = trial.problem.y[trial.tests].astype(int), {}
    for name, sets in answers.items():
        covered = sets[np.arange(len(y)), y]
        figures[name] = {
            "coverage": covered.mean(),
            "hub coverage": _mean(covered[_hubs(trial)]),
            "set size": sets.sum(axis=1).mean(),
            **{f"class {k}": _mean(covered[y == k]) for k in range(sets.shape[1])},
        }
    return figures


def _hubs(trial: Trial) -> Array:
    degrees = trial.problem.graph.degrees[trial.tests]
    return degrees >= np.quantile(degrees, HUB_QUANTILE)


def _mean(values: Array) -> float:
    return float(values.mean()) if len(values) else np.nan
