"""The adaptive score, which picks the target's scale and fits each node's width and its two tails."""

from __future__ import annotations

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import cast

import numpy as np

from gpucp.backend import Array, device_of
from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored
from gpucp.backend.streams import Streams
from gpucp.conformal.interval_scores import Band, IntervalScore
from gpucp.conformal.quantiles import lower_quantiles
from gpucp.conformal.scores import Scorer
from gpucp.designs.data import NodeData
from gpucp.errors import InputError, name_some
from gpucp.features.rows import Rows, by_row
from gpucp.models.base import Model, Predictor, Training
from gpucp.models.powers import POWERS, PowerScale, Scales, mean_sizes
from gpucp.models.scales import Scale

# A node's spread, in mean errors, is at least and at most this.
LEAST_SPREAD, MOST_SPREAD = 0.3, 8.0
# All nodes' spreads count as equal, and so do the two tails, until about so many training errors say otherwise.
SPREAD_DOUBT, TAIL_DOUBT = 150, 50
# A prediction may pass the training targets by a share of their range: on a bent scale, or else for each of them.
EXTRAPOLATION, EXTRAPOLATION_PER_TARGET = 0.25, 0.1
# A log scale turns straight at so many times the training target furthest from zero.
TOP_FACTOR = 3
# The least score of a negative value, where the target is plainly non-negative. Thresholds are near 0, in half-widths.
NEGATIVE_SCORE = 3.0
# The logarithm and its inverse lose more than the last few digits.
BENT_SLACK = 1e-12
# Leaves room for a band many errors wide, whose limits would otherwise be NaN.
LARGEST_TARGET = 1e305


@stored("floored band")
@dataclass(frozen=True)
class FlooredBand(Band):
    """Where the target is plainly non-negative, a negative value scores so badly that the limits stop at zero.

    As it is part of the score, coverage stays exact if the target can be negative after all.
    """

    non_negative: Array | None = None

    def scores(self, y: Array) -> Array:
        xp = device_of(y).xp
        scores: Array = xp.maximum(super().scores(y), xp.where(self._floored & (y < 0), NEGATIVE_SCORE, -np.inf))
        return scores

    def predictions(self) -> Array:
        xp = device_of(self.centre).xp
        predictions: Array = xp.maximum(super().predictions(), xp.where(self._floored, 0, -np.inf))
        return predictions

    def limits(self, thresholds: Array) -> tuple[Array, Array]:
        xp, (lower, upper) = device_of(thresholds).xp, super().limits(thresholds)
        floor = xp.where(self._floored[:, None] & (thresholds < NEGATIVE_SCORE), 0, -np.inf)
        slack = BENT_SLACK * (cast(PowerScale, self.scale).power[:, None] < 1)
        lower, upper = lower * (1 - xp.sign(lower) * slack), upper * (1 + xp.sign(upper) * slack)
        return xp.maximum(lower, floor), xp.maximum(upper, floor)

    @property
    def _floored(self) -> Array:
        return cast(Array, self.non_negative)


@stored("tempering")
@dataclass(frozen=True)
class Tempering:
    """How far each replicate believes its spreads. None passes the training nodes', or a hub's limit would blow up."""

    greatest: Array
    trust: Array

    @classmethod
    def of(cls, spreads: Ragged) -> Tempering:
        greatest = spreads.device.xp.clip(_extremes(spreads)[1][:, 0], LEAST_SPREAD, MOST_SPREAD)
        return cls(greatest, spreads.sizes / (spreads.sizes + SPREAD_DOUBT))

    def __call__(self, spreads: Array, nodes: Ragged) -> Array:
        clipped = nodes.device.xp.clip(spreads, LEAST_SPREAD, by_row(self.greatest, nodes))
        tempered: Array = 1 + by_row(self.trust, nodes) * (clipped - 1)
        return tempered


@stored("adaptive band")
@dataclass(frozen=True)
class AdaptiveBand(Scorer):
    """The arrays have a row for each replicate."""

    scale: PowerScale
    non_negative: Array
    mean: Predictor
    # The least and the greatest prediction.
    span: Array
    # Of the errors, in units of their mean size.
    spread: Predictor
    mean_error: Array
    # How many spreads the band reaches below and above the prediction.
    tails: Array
    tempering: Tempering

    def view(self, rows: Rows, streams: Streams) -> Band:
        xp, owners = rows.data.device.xp, rows.nodes.segments()
        span, tails = self.span.take(owners, axis=0), self.tails.take(owners, axis=0)
        centre = xp.clip(self.mean.predict(rows), span[:, 0], span[:, 1])
        spread = self.tempering(self.spread.predict(rows), rows.nodes) * self.mean_error.take(owners)
        below, above = tails[:, 0] * spread, tails[:, 1] * spread
        scale, floored = self.scale.take(owners), self.non_negative.take(owners)
        return FlooredBand(centre, centre - below, centre + above, (below + above) / 2, scale, floored)

    def notes(self) -> list[str]:
        floor = ", and taken to be non-negative" * bool(self.non_negative[0])
        return [f"The target is fitted on {POWERS[float(self.scale.power[0])]}{floor}.", *self.mean.notes()]


@stored("adaptive score")
@dataclass(eq=False)
class AdaptiveInterval(IntervalScore):
    """The distance outside a band around the prediction, in half-widths, on a scale chosen from the training fold."""

    name = "adaptive"

    def check(self, data: NodeData) -> None:
        if len(huge := data.node_ids.values[np.abs(data.target) > LARGEST_TARGET]):
            raise InputError(
                f"the target is beyond ±{LARGEST_TARGET:g} at node {name_some(huge)}: leave it empty if that is a code "
                "for a missing value, or else use larger units"
            )

    def fit(self, model: Model, training: Training, level: float) -> Scorer:
        if not model.trains:
            raise InputError("the adaptive score learns from a training fold, which predictions made elsewhere lack")
        rows, nodes, xp = training.rows, training.rows.nodes, training.rows.data.device.xp
        scales = Scales.of(nodes.with_values(training.y))
        scale, _ = scales.choose(model.numbers(rows))
        training = training.on_scale(scale.take(nodes.segments()))
        mean, (least, greatest) = model.learn_mean(training), _extremes(nodes.with_values(training.y))
        span, furthest = _span(least, greatest, nodes, scale), xp.maximum(greatest, -least)[:, 0]
        scale = scale.straight_above(TOP_FACTOR, furthest)
        errors = training.y - xp.clip(mean.predict_training(rows), *by_row(span, nodes).T)
        mean_error = mean_sizes(nodes.with_values(errors[:, None]))[:, 0]
        errors /= by_row(mean_error, nodes)
        spread = model.learn_spread(replace(training, y=xp.minimum(xp.abs(errors), 2 * MOST_SPREAD), scale=Scale()))
        spreads = spread.predict_training(rows)
        tempering = Tempering.of(nodes.with_values(spreads))
        tails = _tails(nodes.with_values(errors / tempering(spreads, nodes)), level)
        return AdaptiveBand(scale, scales.non_negative, mean, span, spread, mean_error, tails, tempering)


def _extremes(values: Ragged) -> list[Array]:
    """A column of each segment's least value and one of its greatest, or of 0 where it is empty."""
    ends = [lower_quantiles(values.with_values(sign * values.values), [Fraction(1, 2**40)]) * sign for sign in (1, -1)]
    return [values.device.xp.nan_to_num(end) for end in ends]


def _span(least: Array, greatest: Array, nodes: Ragged, scale: PowerScale) -> Array:
    """Mapping back would blow up a far extrapolation, and a few targets cannot support one."""
    xp = nodes.device.xp
    share = xp.where(scale.power == 1, EXTRAPOLATION_PER_TARGET * nodes.sizes, EXTRAPOLATION)[:, None]
    room = share * xp.minimum(greatest / 2 - least / 2, 1e290) * 2
    span: Array = xp.concatenate([least - room, greatest + room], axis=1)
    return span


def _tails(errors: Ragged, level: float) -> Array:
    xp, tail = errors.device.xp, Fraction(max(round((1 - level) / 2 * 2**20), 1), 2**20)
    ends = xp.nan_to_num(lower_quantiles(errors, [tail, 1 - tail])) * errors.device.asarray([-1.0, 1.0])
    # Where most errors are zero, a fraction of the mean error still gives the band a shape.
    ends = xp.maximum(ends, 0.1)
    even, trust = ends.mean(axis=1, keepdims=True), (errors.sizes / (errors.sizes + TAIL_DOUBT))[:, None]
    tails: Array = even + trust * (ends - even)
    return tails
