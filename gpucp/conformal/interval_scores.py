"""Scores for a numeric target.

Each is the distance of y outside a band [low, high], in units of a spread and on some scale, so one pair of functions
turns targets into scores and thresholds into intervals.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from gpucp.backend import Array, Grid, device_of
from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored
from gpucp.backend.streams import Streams
from gpucp.conformal.quantiles import medians
from gpucp.conformal.scores import Score, Scorer, View
from gpucp.designs.data import NodeData
from gpucp.errors import InputError, name_some
from gpucp.features.rows import Rows, column_means
from gpucp.models.base import Model, Predictor, Training
from gpucp.models.scales import LogScale, Scale

# Rounding must not push a target that ties with the threshold out of its interval.
ROUNDING_SLACK = 4 * np.finfo(np.float64).eps


@stored("band")
@dataclass(frozen=True)
class Band(View):
    """All on `scale`."""

    centre: Array
    low: Array
    high: Array
    spread: Array | None = None
    scale: Scale = field(default_factory=Scale)

    def scores(self, y: Array) -> Array:
        scaled = self.scale.forward(y)
        outside: Array = device_of(y).xp.maximum(self.low - scaled, scaled - self.high)
        return outside if self.spread is None else outside / self.spread

    def predictions(self) -> Array:
        return self.scale.backward(self.centre)

    def limits(self, thresholds: Array) -> tuple[Array, Array]:
        """Lower and upper limits for the target, with a column per column of thresholds."""
        device, shape = device_of(thresholds), (len(self.low), thresholds.shape[-1])
        given = {
            "lows": self.low, "highs": self.high, "spreads": self.spread,
            "thresholds": device.xp.broadcast_to(thresholds, shape),
        }  # fmt: skip
        lower, upper = device.xp.empty(shape), device.xp.empty(shape)
        device.launch(
            "conformal/bands.widen", Grid(items=lower.size), n_rows=shape[0], n_levels=shape[1], slack=ROUNDING_SLACK,
            lower=lower, upper=upper,
            **{name: each if each is None else device.asarray(each, np.float64) for name, each in given.items()},
        )  # fmt: skip
        return self.scale.backward(lower), self.scale.backward(upper)


@stored("around the mean")
@dataclass(frozen=True)
class AroundMean(Scorer):
    mean: Predictor
    scale: Scale = field(default_factory=Scale)
    spread: Predictor | None = None
    # For each replicate.
    least_spread: Array | None = None

    def view(self, rows: Rows, streams: Streams) -> Band:
        centre, spread = self.mean.predict(rows), None if self.spread is None else self.spread.predict(rows)
        if self.least_spread is not None:
            spread = rows.data.device.xp.maximum(spread, self.least_spread.take(rows.nodes.segments()))
        return Band(centre, centre, centre, spread, self.scale)

    def notes(self) -> list[str]:
        return self.mean.notes()


@stored("between quantiles")
@dataclass(frozen=True)
class BetweenQuantiles(Scorer):
    quantiles: Predictor

    def view(self, rows: Rows, streams: Streams) -> Band:
        xp, (low, centre, high) = rows.data.device.xp, self.quantiles.predict(rows).T
        return Band(centre, xp.minimum(low, high), xp.maximum(low, high))  # quantiles fitted one by one can cross

    def notes(self) -> list[str]:
        return self.quantiles.notes()


@dataclass(eq=False)
class IntervalScore(Score):
    """The base of scores for a numeric target, whose view is a `Band`. As it stands, it is |y − ŷ| on `scale`."""

    scale: ClassVar[Scale] = Scale()

    def as_columns(self, data: NodeData, y: Array) -> Array:
        return self.scale.forward(y)[:, None]

    def fit(self, model: Model, training: Training, level: float) -> Scorer:
        return AroundMean(model.learn_mean(training.on_scale(self.scale)), self.scale)


@stored("absolute score")
@dataclass(eq=False)
class Absolute(IntervalScore):
    name = "absolute"


@stored("log score")
@dataclass(eq=False)
class Log(IntervalScore):
    name = "log"
    scale = LogScale()

    def check(self, data: NodeData) -> None:
        if len(negative := data.node_ids.values[data.target < 0]):
            raise InputError(f"the log score needs a target of 0 or more, unlike node {name_some(negative)}")


@stored("normalised score")
@dataclass(eq=False)
class Normalised(IntervalScore):
    name = "normalised"

    def fit(self, model: Model, training: Training, level: float) -> Scorer:
        training = training.on_scale(self.scale)
        mean = model.learn_mean(training)
        errors = abs(training.y - mean.predict_training(training.rows))
        least = least_spread(training.rows.nodes.with_values(errors)) if model.trains else None
        return AroundMean(mean, self.scale, model.learn_spread(replace(training, y=errors, scale=Scale())), least)


@stored("cqr score")
@dataclass(eq=False)
class ConformalisedQuantiles(IntervalScore):
    name = "cqr"

    def fit(self, model: Model, training: Training, level: float) -> Scorer:
        return BetweenQuantiles(model.learn_quantiles(training, [(1 - level) / 2, 0.5, (1 + level) / 2]))


def least_spread(errors: Ragged) -> Array:
    """Half the typical error, so that a spread predicted near zero cannot blow a score up."""
    xp = errors.device.xp
    median, mean = medians(errors), column_means(errors.with_values(errors.values[:, None]))[:, 0]
    floor: Array = xp.where(median > 1e-9 * mean, median, xp.where(mean > 0, mean, 1.0)) / 2
    return floor
