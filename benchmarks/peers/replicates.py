"""A study's replicates composed from other libraries. Each gives its coverage, median width and sample size."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.peers.arrays import Array, Arrays, conformal_rank, least_squares
from gpucp.embedding.spectral import FEATURE_TOLERANCE

Outcome = tuple[float, float, float]
# Takes the training, calibration and test folds as (X, y), and gives the test nodes' limits.
Intervals = Callable[[Any, Any, Any], tuple[Array, Array]]
# Relative to each eigenvalue, where gpucp's is relative to the largest, which is about five times the smallest.
TOLERANCE = 5 * FEATURE_TOLERANCE
SPARE_TESTS = 8


class LeastSquares:
    def __init__(self, xp: Any) -> None:
        self.xp = xp

    def fit(self, X: Array, y: Array) -> LeastSquares:
        self.slopes, self.intercept = least_squares(self.xp, X, y)
        return self

    def predict(self, X: Array) -> Array:
        return X @ self.slopes + self.intercept


def split_conformal(xp: Any, model: Any, convert: Callable[[Array], Any] = lambda array: array) -> Intervals:
    """`convert` takes an array to where the model runs."""

    def intervals(train: Any, calibration: Any, test: Any) -> tuple[Array, Array]:
        n = len(calibration[1])
        rows = xp.concatenate([calibration[0], test[0]])
        predictions = xp.asarray(model.fit(*map(convert, train)).predict(convert(rows)))
        rank = conformal_rank(n)
        margin = xp.partition(abs(predictions[:n] - calibration[1]), rank - 1)[rank - 1] if rank <= n else np.inf
        return predictions[n:] - margin, predictions[n:] + margin

    return intervals


def with_mapie(model: Any) -> Intervals:
    from mapie.regression import SplitConformalRegressor

    def intervals(train: Any, calibration: Any, test: Any) -> tuple[Array, Array]:
        # It refuses so few scores.
        if len(calibration[1]) <= 10:
            return split_conformal(np, model)(train, calibration, test)
        regressor = SplitConformalRegressor(model.fit(*train), 0.9).conformalize(*calibration)
        return tuple(regressor.predict_interval(test[0])[1][:, :, 0].T)

    return intervals


def member_replicate(
    arrays: Arrays, members: Array, degree: bool, dimension: int, n_tests: int, intervals: Intervals,
    rng: np.random.Generator,
) -> Outcome:  # fmt: skip
    xp, subgraph = arrays.xp, arrays.induce(members)
    values, vectors = arrays.eigenpairs(subgraph, dimension, TOLERANCE)
    columns = [arrays.X[members], *[xp.diff(subgraph.indptr)[:, None]] * degree, vectors * xp.sqrt(abs(values))]
    X, y = xp.concatenate(columns, axis=1), arrays.y[members]
    order, n_train = xp.asarray(rng.permutation(len(members))), (len(members) - n_tests) // 2
    test, train, calibration = ((X[fold], y[fold]) for fold in xp.split(order, [n_tests, n_tests + n_train]))
    lower, upper = intervals(train, calibration, test)
    return float(((lower <= test[1]) & (test[1] <= upper)).mean()), float(xp.median(upper - lower)), len(members)


def missed_odds(arrays: Arrays, calibration_visits: int) -> Array:
    return 1 / arrays.xp.expm1(calibration_visits * arrays.degrees.astype(np.float64) / len(arrays.indices))


def walk_replicate(
    arrays: Arrays, visits: Array, odds: Array, n_tests: int, model: Any, rng: np.random.Generator
) -> Outcome:
    """The default rule for one walk, on the host. MAPIE and crepes take no weights, so NumPy calibrates."""
    half, seen = len(visits) // 2, np.zeros(arrays.n_nodes, bool)
    train, late = _distinct(visits[:half]), visits[half:]
    seen[train] = True
    calibration = _distinct(late[~seen[late]])
    seen[calibration] = True
    tests = rng.integers(arrays.n_nodes, size=SPARE_TESTS * n_tests)
    tests = tests[~seen[tests]][:n_tests]

    model.fit(arrays.X.take(train, axis=0), arrays.y[train])
    scores, errors = (abs(model.predict(arrays.X.take(fold, axis=0)) - arrays.y[fold]) for fold in (calibration, tests))
    order = scores.argsort()
    totals = np.concatenate([[0], odds[calibration[order]]]).cumsum()
    margins = np.append(scores[order], np.inf)[totals[1:].searchsorted(0.9 * (totals[-1] + odds[tests]))]
    return float((errors <= margins).mean()), float(2 * np.median(margins)), len(visits)


def walk_replicates(arrays: Arrays, visits: Array, odds: Array, n_tests: int, seed: int) -> Array:
    """The default rule for all walks at once, as rectangular arrays in which a repeated visit has no weight."""
    xp, (count, length) = arrays.xp, visits.shape
    half, own = length // 2, xp.arange(count)[:, None]
    # In order of node and then of half, a node's first entry is its only one that counts.
    keys = xp.sort(2 * visits + (xp.arange(length, dtype=np.int32) >= half), axis=1)
    nodes, late = keys >> 1, (keys & 1).astype(bool)
    first = xp.concatenate([xp.ones((count, 1), bool), nodes[:, 1:] != nodes[:, :-1]], axis=1)

    table = xp.concatenate([xp.ones((arrays.n_nodes, 1)), arrays.X], axis=1)
    rows, y = table.take(nodes, axis=0), arrays.y.take(nodes)[:, :, None]
    trained = (rows * (first & ~late)[:, :, None]).swapaxes(1, 2)
    slopes = xp.linalg.solve(trained @ rows, trained @ y)
    scores = abs(rows @ slopes - y)[:, :, 0]
    order = xp.argsort(scores, axis=1) + own * length
    totals = xp.cumsum((odds.take(nodes) * (first & late)).take(order), axis=1)

    tests = (xp.random.default_rng(seed).random((count, SPARE_TESTS * n_tests)) * arrays.n_nodes).astype(np.int64)
    visited, wanted = (nodes + own * arrays.n_nodes).reshape(-1), tests + own * arrays.n_nodes
    seen = visited.take(xp.minimum(xp.searchsorted(visited, wanted), len(visited) - 1)) == wanted
    tests = xp.take_along_axis(tests, xp.argsort(seen, axis=1, kind="stable")[:, :n_tests], axis=1)
    # Shares of the weight, offset by the replicate, so that one search serves all.
    needed = 0.9 * (1 + odds.take(tests) / totals[:, -1:])
    places = xp.searchsorted((totals / totals[:, -1:] + 2 * own).reshape(-1), xp.minimum(needed, 1) + 2 * own)
    margins = xp.where(needed > 1, np.inf, scores.take(order.take(places)))
    errors = abs((table.take(tests, axis=0) @ slopes)[:, :, 0] - arrays.y.take(tests))
    return xp.stack([(errors <= margins).mean(axis=1), 2 * xp.median(margins, axis=1), xp.full(count, length)], axis=1)


def _distinct(nodes: Array) -> Array:
    """Faster than `np.unique`, which hashes."""
    ordered = np.sort(nodes)
    return ordered[np.diff(ordered, prepend=-1) > 0]
