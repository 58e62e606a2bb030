"""Covariates that would break the guarantee: the target itself, and those known only where it is."""

from __future__ import annotations

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.designs.data import Population
from gpucp.designs.folds import Folds
from gpucp.errors import InputError
from gpucp.tables.join import NodeTable

# Fewer labels than this can equal a covariate by chance.
FEWEST_TO_TELL = 30
# Standard errors between two folds' shares of missing values.
CLEAR_DIFFERENCE = 4


def refuse_copied_target(table: NodeTable) -> None:
    known = np.flatnonzero(~np.isnan(table.y))
    if len(known) < FEWEST_TO_TELL:
        return
    first = known[:FEWEST_TO_TELL]
    for column in np.flatnonzero((table.X[first] == table.y[first, None]).all(axis=0)):
        if (table.X[known, column] == table.y[known]).all() and np.ptp(table.y[known]) > 0:
            name = table.feature_names[column]
            raise InputError(f"the covariate {name!r} equals the target; choose the covariates with features")


def unevenly_missing(population: Population, folds: Folds) -> Array:
    """Which covariates are missing far more often, or less, in the test fold than in calibration.

    A model would see real values in one fold and imputed ones in the other, so their errors would differ.
    """
    X = population.table.X
    calibration, test = (np.isnan(X[to_host(fold.nodes.values)]) for fold in (folds.calibration, folds.test))
    weights = np.ones(len(calibration)) if folds.calibration.weights is None else to_host(folds.calibration.weights)
    if not len(test) or not weights.any():
        return np.zeros(X.shape[1], bool)
    weights = weights / weights.max()
    n_effective = weights.sum() ** 2 / (weights**2).sum()
    in_calibration, in_test = np.average(calibration, axis=0, weights=weights), test.mean(axis=0)
    pooled = (n_effective * in_calibration + len(test) * in_test) / (n_effective + len(test))
    variance = np.maximum(pooled * (1 - pooled), 0) * (1 / n_effective + 1 / len(test))
    clear: Array = np.abs(in_test - in_calibration) > CLEAR_DIFFERENCE * np.sqrt(variance) + 1e-9
    return clear | (test.all(axis=0) & ~calibration.any(axis=0))
