"""Choosing the scale of a numeric target from the training fold: its own, the square root or the logarithm."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from gpucp.backend import Array, Grid, device_of
from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored
from gpucp.features.rows import by_row, column_means, segment_means
from gpucp.models.ridge import fit_ridge
from gpucp.models.scales import Scale

POWERS = {1.0: "its own scale", 0.5: "a square-root scale", 0.0: "a log scale"}
# The log-likelihood by which another scale must beat the target's own.
MARGIN = 2.0
# So many training targets can choose a scale. If none of them is negative, the target is plainly non-negative.
PLAINLY = 10
TINY = 1e-300
# A logarithm that no target reaches.
NO_TOP = 1e4


@stored("power scale")
@dataclass(frozen=True)
class PowerScale(Scale):
    """Box and Cox's power of 1 + y / unit, mirrored below zero, or y itself. The arrays have an entry for each node."""

    power: Array
    unit: Array
    # Past this value the logarithm goes on as its tangent, so that a wide band cannot blow up when it is mapped back.
    top: Array

    def take(self, entries: Array) -> PowerScale:
        return PowerScale(self.power.take(entries), self.unit.take(entries), self.top.take(entries))

    def straight_above(self, factor: float, scaled: Array) -> PowerScale:
        """With its top at about `factor` times the target that is `scaled` on it."""
        return replace(self, top=device_of(scaled).xp.where(self.power == 0, scaled + math.log(factor), NO_TOP))

    def forward(self, y: Array) -> Array:
        return self._map(y, backward=False)

    def backward(self, values: Array) -> Array:
        return self._map(values, backward=True)

    def _map(self, values: Array, backward: bool) -> Array:
        device = device_of(values)
        mapped: Array = device.xp.empty(values.shape)
        given = {"values": values, "powers": self.power, "units": self.unit, "tops": self.top}
        device.launch(
            "models/powers.map_powers", Grid(items=mapped.size), n_rows=len(values), width=math.prod(values.shape[1:]),
            stride=len(self.power) > 1, backward=backward, mapped=mapped,
            **{name: device.asarray(each, np.float64) for name, each in given.items()},
        )  # fmt: skip
        return mapped


@dataclass(frozen=True)
class Scales:
    """What each replicate's training targets might be fitted on."""

    y: Ragged
    unit: Array
    non_negative: Array

    @classmethod
    def of(cls, y: Ragged) -> Scales:
        """The unit is about the lowest tenth of the targets' sizes, or a tenth of that if all are of one sign."""
        xp, values = y.device.xp, y.values
        logs = xp.where(values != 0, xp.log(xp.maximum(xp.abs(values), TINY)), np.nan)
        columns = [logs, logs * logs, (values == 0).astype(np.float64), (values < 0).astype(np.float64)]
        mean, square, zeros, negatives = column_means(y.with_values(xp.stack(columns, axis=1))).T
        low = xp.exp(mean - xp.minimum(1.3 * xp.sqrt(xp.maximum(square - mean * mean, 0)), 10))
        reaches_zero = (zeros > 0) | ((negatives > 0) & (negatives < 1))
        return cls(y, xp.where(reaches_zero, low, low / 10), (negatives == 0) & (y.sizes >= PLAINLY))

    def candidates(self) -> Array:
        """A column for each power, in units of its mean size."""
        return self._candidates()[0]

    def choose(self, train: Ragged) -> tuple[PowerScale, Array]:
        """Each replicate's scale, on which a ridge's left-out errors are likeliest, and those errors."""
        xp, y = train.device.xp, self.y
        candidates, sizes = self._candidates()
        errors = candidates - fit_ridge(train, candidates).left_out
        log_spreads = xp.log(xp.maximum(column_means(y.with_values(errors * errors)), TINY)) / 2 + xp.log(sizes)
        powers = train.device.asarray(list(POWERS))
        mean_log = segment_means(y, xp.abs(self._on_power(0.0)))
        log_slopes = xp.where(powers == 1, 0, (powers - 1) * mean_log[:, None] - xp.log(self.unit)[:, None])
        likelihoods = y.sizes[:, None] * (log_slopes - log_spreads) + MARGIN * (powers == 1)
        best = xp.where(y.sizes >= PLAINLY, likelihoods.argmax(axis=1), 0)
        own = errors.reshape(-1).take(xp.arange(len(errors)) * len(POWERS) + by_row(best, y))
        return PowerScale(powers.take(best), self.unit, xp.full(len(y), NO_TOP)), own

    def _candidates(self) -> tuple[Array, Array]:
        xp, y = self.y.device.xp, self.y
        scaled = xp.stack([self._on_power(power) for power in POWERS], axis=1)
        sizes = mean_sizes(y.with_values(scaled))
        return scaled / by_row(sizes, y), sizes

    def _on_power(self, power: float) -> Array:
        xp, count = self.y.device.xp, len(self.y)
        scale = PowerScale(xp.full(count, power), self.unit, xp.full(count, NO_TOP))
        return (scale if count == 1 else scale.take(self.y.segments())).forward(self.y.values)


def mean_sizes(columns: Ragged) -> Array:
    """For each segment and column, a positive unit in which its values can be squared."""
    xp = columns.device.xp
    # In two steps, so that the sum cannot overflow either.
    sizes = column_means(columns.with_values(xp.abs(columns.values) * 2.0**-40)) * 2.0**40
    positive: Array = xp.where(sizes > 0, sizes, 1.0)
    return positive
