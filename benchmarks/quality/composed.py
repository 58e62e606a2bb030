"""A study of the default's method, composed from SciPy and scikit-learn, for a positive target.

Work without labels is done once, and replicates run on every core. Its ridge has one penalty, not one for each column.
"""

from __future__ import annotations

from multiprocessing import get_context

import numpy as np
import sklearn
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import RidgeCV

from benchmarks.quality.problems import Problem
from benchmarks.quality.trials import LEVEL
from gpucp.backend import Array
from gpucp.conformal.adaptive import LEAST_SPREAD, MOST_SPREAD, SPREAD_DOUBT
from gpucp.features.surroundings import DAMPING, PAGERANK_STEPS, USUAL_TIES, mutual_ties
from gpucp.graph.diffusion import DECAY
from gpucp.models import label_spread
from gpucp.models.auto import FOREST, LARGEST_WEIGHT, SPREAD_FOREST
from gpucp.models.forest import Forest

PENALTIES = np.logspace(-1, 4, 6)
POWERS = np.array([1, 0.5, 1e-6])


class Study:
    def __init__(self, problem: Problem, n_train: int, n_calibration: int, n_tests: int) -> None:
        adjacency, degrees = problem.graph.to_scipy(), np.maximum(problem.graph.degrees, 1)
        self.means = sparse.csr_array(sparse.diags_array(1 / degrees) @ adjacency, dtype=np.float32)
        ranks = np.ones(len(degrees))
        for _ in range(PAGERANK_STEPS):
            ranks = 1 - DAMPING + DAMPING * (adjacency @ (ranks / degrees))
        own = np.column_stack([problem.X, np.log1p(degrees), np.log(ranks)])
        hops, usual = [self.means @ own, self.means @ (self.means @ own)], np.average(own, axis=0, weights=degrees)[-2:]
        for means in hops:
            means[:, -2:] = usual + (means[:, -2:] - usual) * (degrees / (degrees + USUAL_TIES))[:, None]
        self.features = _standard(np.hstack([own, *hops]))
        self.y, self.roots = problem.y, np.sqrt(degrees)[:, None]
        self.steps = label_spread.steps_for(mutual_ties(problem.graph))
        self.n_train, self.n_calibration, self.n_tests = n_train, n_calibration, n_tests

    def run(self, replicates: int, workers: int) -> Array:
        """Each replicate's coverage and median width."""
        with get_context("fork").Pool(workers) as pool:
            return np.array(pool.map(self._replicate, range(replicates), -(-replicates // workers)))

    @sklearn.config_context(assume_finite=True, skip_parameter_validation=True)
    def _replicate(self, seed: int) -> list[float]:
        rng, n = np.random.default_rng(seed), self.n_train
        nodes = rng.choice(len(self.y), n + self.n_calibration + self.n_tests, replace=False)
        X, y = self.features[nodes], self.y[nodes]
        scaled = (y[:, None] ** POWERS - 1) / POWERS
        errors = scaled[:n] - np.column_stack([_ridge(X[:n], column)[1] for column in scaled[:n].T])
        best = np.argmax((POWERS - 1) * np.log(y[:n]).mean() - np.log(errors.std(axis=0)))
        X, z = np.hstack([X, _standard(self._diffused(nodes, errors[:, best], rng))]), scaled[:, best]

        centre = _blend(X, z[:n], FOREST, seed)
        errors = (z - centre) / np.abs(z - centre)[:n].mean()
        spread = np.clip(_blend(X, np.abs(errors[:n]), SPREAD_FOREST, seed), LEAST_SPREAD, MOST_SPREAD)
        spread = (SPREAD_DOUBT + n * spread) / (SPREAD_DOUBT + n) * np.abs(z - centre)[:n].mean()
        errors = (z - centre) / spread
        low, high = np.quantile(errors[:n], [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
        scores = np.sort(np.maximum(low - errors, errors - high)[n : n + self.n_calibration])
        margin, tests = scores[int(np.ceil((len(scores) + 1) * LEVEL - 1e-9)) - 1], slice(-self.n_tests, None)
        limits = centre[tests, None] + spread[tests, None] * [low - margin, high + margin]
        limits = np.maximum(1 + POWERS[best] * limits, 0) ** (1 / POWERS[best])
        covered = (limits[:, 0] <= y[tests]) & (y[tests] <= limits[:, 1])
        return [covered.mean(), np.median(np.diff(limits))]

    def _diffused(self, nodes: Array, errors: Array, rng: np.random.Generator) -> Array:
        """Each training node sees the other parts' errors, and any other node sees them all."""
        n, n_parts = self.n_train, label_spread.PARTS
        parts, field = rng.integers(n_parts, size=n), np.zeros((len(self.y), n_parts, 2), np.float32)
        field[nodes[:n], parts] = np.column_stack([errors / errors.std(), np.ones(n)]) / self.roots[nodes[:n]]
        fields = [field.reshape(len(field), -1)]
        for _ in range(1, self.steps):
            fields.append(self.means @ fields[-1])
        near, far = fields[1], sum(DECAY**step * each for step, each in enumerate(fields))
        seen = np.full((len(nodes), n_parts), 1 - 1 / n_parts)
        seen[:n] = parts[:, None] != np.arange(n_parts)
        columns = []
        for each in (near, far):
            sums = np.einsum("np,npk->nk", seen, (self.means[nodes] @ each).reshape(-1, n_parts, 2)) * self.roots[nodes]
            sums, weights = (sums / sums[:n, 1].mean()).T
            columns += [sums / (weights + label_spread.SHRINKAGE), np.log(weights + label_spread.LEAST_WEIGHT)]
        return np.column_stack(columns)


def _ridge(X: Array, y: Array) -> tuple[RidgeCV, Array]:
    """Also its left-out predictions."""
    ridge = RidgeCV(PENALTIES, scoring=_closeness, store_cv_results=True).fit(X, y)
    return ridge, ridge.cv_results_[:, np.argmin(abs(PENALTIES - ridge.alpha_))]


def _closeness(fit: RidgeCV, predictions: Array, y: Array) -> float:
    """With any scoring but its own, RidgeCV keeps the predictions in place of their squared errors."""
    return -float(np.mean((predictions - y) ** 2))


def _blend(X: Array, y: Array, like: Forest, seed: int) -> Array:
    """For every row. The first ones train, and get predictions that did not see them."""
    n = len(y)
    ridge, left_out = _ridge(X[:n], y)
    linear = np.r_[left_out, ridge.predict(X[n:])]
    inputs = np.column_stack([X, linear]).astype(np.float32)
    forest = RandomForestRegressor(**like.get_params(), oob_score=True, random_state=seed).fit(inputs[:n], y - left_out)
    unseen = forest.oob_prediction_
    weight = np.clip(unseen @ (y - left_out) / (unseen @ unseen), 0, LARGEST_WEIGHT)
    return linear + weight * np.r_[unseen, forest.predict(inputs[n:])]


def _standard(columns: Array) -> Array:
    return (columns - columns.mean(axis=0)) / columns.std(axis=0)
