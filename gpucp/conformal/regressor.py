"""Prediction intervals for a numeric target."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np

from gpucp.backend import Array, device_of
from gpucp.backend.streams import Streams
from gpucp.conformal.estimator import ConformalEstimator
from gpucp.conformal.results import Intervals
from gpucp.conformal.scores import REGRESSION_SCORES, Band, fit_band, from_model_scale, given_band, to_model_scale
from gpucp.designs.data import Population
from gpucp.designs.folds import Folds
from gpucp.errors import InputError, name_some
from gpucp.features.network import FeatureRows
from gpucp.graph.graph import Graph
from gpucp.models.external import as_model
from gpucp.models.predictions import Join, Predictions
from gpucp.tables.frames import host_values
from gpucp.tables.join import NodeTable


def _fits_float(number: Any) -> bool:
    return not isinstance(number, int) or number.bit_length() < 1024


@dataclass(eq=False)
class ConformalRegressor(ConformalEstimator[Band]):
    """Split conformal intervals that respect the design of the sample.

    model: `Linear()` by default, `Spline()`, `Forest()`, any scikit-learn regressor, or `Predictions`.
    confidence_level: a level such as 0.9, or several.
    score: "absolute", "log" (for counts), "normalised" or "cqr".
    degree, embedding, neighbor_covariates, neighbor_labels: features from the subgraph that the members
        induce. `embedding` is a number of dimensions.
    groups: calibrate within each "wave", each "degree" quartile, or each value of a column.
    train_size: the share of the labelled nodes that trains the model. The rest calibrate.
    bounds: the (least, greatest) value that the target can take, either of them None.
    """

    _: KW_ONLY
    score: str = "absolute"
    bounds: tuple[float | None, float | None] | None = None

    scores = REGRESSION_SCORES
    classifies = False

    def predict_interval(self, confidence_level: Any = None) -> Intervals:
        """Intervals for the unlabelled nodes that the design covers, at the fitted level or at others."""
        thresholds, levels = self._fitted_thresholds(confidence_level)
        lower, upper = _limits(self.output_, thresholds, self.score_, self.bounds_)
        prediction = np.clip(from_model_scale(self.score_, self.output_.centre), *self.bounds_)
        if not isinstance(levels, tuple):
            lower, upper = lower[:, 0], upper[:, 0]
        n_infinite = int(np.isinf(thresholds).any(axis=1).sum())
        return Intervals(self.nodes_, levels, self.guarantee_, n_infinite, self.device_, prediction, lower, upper)

    def outcomes(self, output: Band, thresholds: Array, y: Array) -> tuple[Array, Array]:
        lower, upper = _limits(output, thresholds, self.score, self._bounds())
        xp = device_of(y).xp
        # Bounds can make the interval of an infinite threshold finite, but it still says nothing.
        uninformative = xp.isinf(thresholds) | xp.isinf(upper)
        widths = xp.where(uninformative, np.inf, upper - xp.where(uninformative, 0, lower))
        return (lower <= y[:, None]) & (y[:, None] <= upper), widths

    def _remember(self, table: NodeTable) -> None:
        super()._remember(table)
        self.score_, self.bounds_ = self.score, self._bounds()

    def _bounds(self) -> tuple[float, float]:
        given: Any = (None, None) if self.bounds is None else self.bounds
        is_pair = host_values(given, "bounds").shape == (2,)
        if is_pair and all(bound is None or (isinstance(bound, Real) and _fits_float(bound)) for bound in given):
            least, greatest = -np.inf if given[0] is None else given[0], np.inf if given[1] is None else given[1]
            if least < greatest:
                return float(least), float(greatest)
        raise InputError(f"bounds must be (least, greatest), either of them None, got {self.bounds!r}")

    def _checked_table(self, table: NodeTable, graph: Graph) -> NodeTable:
        least, greatest = self._bounds()
        if len(outside := np.flatnonzero((table.y < least) | (table.y > greatest))):
            raise InputError(f"the target is outside the bounds {self.bounds} at node {name_some(graph.ids[outside])}")
        if self.score == "log" and len(negative := np.flatnonzero(table.y < 0)):
            raise InputError(f"the log score needs a target of 0 or more, unlike node {name_some(graph.ids[negative])}")
        return table

    def _given_columns(self, predictions: Predictions, table: NodeTable, join: Join) -> Array:
        return predictions.regression_columns(self.score, join)

    def _neighbor_targets(self, population: Population, y: Array) -> Array:
        return to_model_scale(self.score, y)[:, None]

    def _score(self, population: Population, folds: Folds, rows: FeatureRows, streams: Streams) -> tuple[Array, Band]:
        train_y, calibration_y = (
            to_model_scale(self.score, population.y.take(fold.nodes.values))
            for fold in (folds.train, folds.calibration)
        )
        if isinstance(self.model, Predictions):
            return given_band(self.score, rows.calibration).scores(calibration_y), given_band(self.score, rows.test)
        band = fit_band(self.score, as_model(self.model), rows.train, train_y, float(self.levels()[0]), streams)
        return band(rows.calibration).scores(calibration_y), band(rows.test)


def _limits(band: Band, thresholds: Array, score: str, bounds: tuple[float, float]) -> tuple[Array, Array]:
    lower, upper = (
        device_of(limit).xp.clip(from_model_scale(score, limit), *bounds) for limit in band.limits(thresholds)
    )
    return lower, upper
