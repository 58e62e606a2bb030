"""Conformity scores.

Every regression score is the distance of y outside a band [low, high], in units of a scale, so one
pair of functions turns targets into scores and thresholds into intervals.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gpucp.backend import Array, Grid, device_of
from gpucp.backend.ragged import Ragged, keyed_uniforms
from gpucp.backend.streams import Streams
from gpucp.conformal.quantiles import medians
from gpucp.features.network import column_means
from gpucp.models.base import Model

REGRESSION_SCORES = ("absolute", "log", "normalised", "cqr")
CLASS_SCORES = ("lac", "aps")
# Rounding must not push a target that ties with the threshold out of its interval.
ROUNDING_SLACK = 4 * np.finfo(np.float64).eps
LARGEST_EXPONENT = 709.0


@dataclass(frozen=True)
class Band:
    """A model's view of some nodes. Under the log score it is on the scale of log1p(y)."""

    centre: Array
    low: Array
    high: Array
    scale: Array | None = None

    @classmethod
    def around(cls, centre: Array, scale: Array | None = None) -> Band:
        return cls(centre, centre, centre, scale)

    def scores(self, targets: Array) -> Array:
        outside: Array = device_of(targets).xp.maximum(self.low - targets, targets - self.high)
        return outside if self.scale is None else outside / self.scale

    def limits(self, thresholds: Array) -> tuple[Array, Array]:
        """Lower and upper limits, with a column per column of thresholds."""
        xp = device_of(thresholds).xp
        low, high = self.low[:, None], self.high[:, None]
        margin = thresholds if self.scale is None else thresholds * self.scale[:, None]
        margin = margin + ROUNDING_SLACK * (xp.abs(margin) + xp.maximum(xp.abs(low), xp.abs(high)))
        # CQR's thresholds can be negative; an interval that they would empty shrinks to a point.
        middle = (low + high) / 2
        return xp.minimum(low - margin, middle), xp.maximum(high + margin, middle)


def to_model_scale(score: str, y: Array) -> Array:
    return device_of(y).xp.log1p(y) if score == "log" else y


def from_model_scale(score: str, values: Array) -> Array:
    if score != "log":
        return values
    xp = device_of(values).xp
    restored: Array = xp.where(values > LARGEST_EXPONENT, np.inf, xp.expm1(xp.clip(values, 0, LARGEST_EXPONENT)))
    return restored


def fit_band(
    score: str, model: Model, train: Ragged, targets: Array, level: float, streams: Streams
) -> Callable[[Ragged], Band]:
    if score == "cqr":
        quantiles = model.fit_quantiles(train, targets, [(1 - level) / 2, 0.5, (1 + level) / 2], streams)
        return lambda rows: _ordered_band(*quantiles.predict(rows).T)
    mean = model.fit_mean(train, targets, streams)
    if score != "normalised":
        return lambda rows: Band.around(mean.predict(rows))

    xp = train.device.xp
    # A forest offers out-of-bag predictions, whose residuals are not shrunk by overfitting.
    residuals = xp.abs(targets - getattr(mean, "training_predictions", mean.predict)(train))
    spread = model.fit_mean(train, residuals, streams)
    floor = _least_spread(train.with_values(residuals))
    return lambda rows: Band.around(mean.predict(rows), xp.maximum(spread.predict(rows), floor.take(rows.segments())))


def given_band(score: str, rows: Ragged) -> Band:
    """From predictions made elsewhere: a column of them, then the spread or the two quantiles."""
    xp, columns = rows.device.xp, rows.values.T
    if score == "cqr":
        return _ordered_band(columns[1], columns[0], columns[2])
    if score == "log":
        return Band.around(xp.log1p(xp.maximum(columns[0], 0)))
    return Band.around(columns[0], columns[1] if score == "normalised" else None)


def class_scores(score: str, probabilities: Array, nodes: Ragged, streams: Streams) -> Array:
    """The score of every class at every node."""
    if score == "lac":
        return 1 - probabilities
    scores: Array = nodes.device.xp.empty(probabilities.shape)
    nodes.device.launch(
        "conformal/outcomes.adaptive_scores", Grid(items=scores.size),
        probabilities=nodes.device.asarray(probabilities), uniforms=keyed_uniforms(nodes, streams, "aps"),
        n_rows=scores.shape[0], n_classes=scores.shape[1], scores=scores,
    )  # fmt: skip
    return scores


def _ordered_band(low: Array, centre: Array, high: Array) -> Band:
    """Quantiles fitted one by one can cross."""
    xp = device_of(centre).xp
    return Band(centre, xp.minimum(low, high), xp.maximum(low, high))


def _least_spread(residuals: Ragged) -> Array:
    """Half the typical residual, so that a spread predicted near zero cannot blow a score up."""
    xp = residuals.device.xp
    median, mean = medians(residuals), column_means(residuals.with_values(residuals.values[:, None]))[:, 0]
    floor: Array = xp.where(median > 1e-9 * mean, median, xp.where(mean > 0, mean, 1.0)) / 2
    return floor
