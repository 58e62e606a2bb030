"""CV+ intervals (Barber, Candès, Ramdas and Tibshirani, 2021) and cross-conformal sets (Vovk, 2015).

Every labelled node has a score from the model that did not train on it, and judges what that model says of a test node.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from fractions import Fraction
from functools import reduce
from typing import Any, cast

import numpy as np

from gpucp.backend import Array, Device, device_of
from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored
from gpucp.conformal.interval_scores import Band
from gpucp.conformal.output import Output, SplitOutput
from gpucp.conformal.quantiles import p_values, weighted_thresholds
from gpucp.conformal.set_scores import ClassScores

# A fold's scores are rounded up to at most so many: the top `TAIL` times 1 − c of them to all but `COARSE` of those.
KNOTS, COARSE, TAIL = 64, 8, 3
CANDIDATES_AT_A_TIME = 2**21
# A p-value that equals 1 − c but for rounding is not above it.
SLACK = 1e-10


@stored("cross output")
@dataclass(frozen=True)
class CrossOutput(Output):
    # One for each fold. They differ in their views and calibration, and share the rest.
    parts: Sequence[SplitOutput]

    def __post_init__(self) -> None:
        vars(self).update(strata=self.parts[0].strata, replicates=self.parts[0].replicates)

    def predictions(self) -> Array:
        mean: Array = self._device.xp.stack([part.predictions() for part in self.parts]).mean(axis=0)
        return mean

    def likeliest(self) -> Array:
        xp, n_classes = self._device.xp, self.parts[0].tests.segments.shape[1]
        votes = xp.stack([part.likeliest()[:, None] == xp.arange(n_classes) for part in self.parts])
        likeliest: Array = votes.astype(np.int32).sum(axis=0).argmax(axis=1)
        return likeliest

    def limits(self, levels: Sequence[Fraction]) -> tuple[Array, Array, Array]:
        xp = self._device.xp
        found = xp.stack([self._widest([self._limits(level, i) for i in self._weightings]) for level in levels], axis=2)
        return -found[:, 0], found[:, 1], found[:, 1] == np.inf

    def conforming(self, levels: Sequence[Fraction]) -> tuple[Array, Array]:
        misses = self._device.asarray([float(1 - level) + SLACK for level in levels])
        least = self._p_values([self._device.xp.full(self.parts[0].tests.segments.shape, np.inf)] * len(self.parts))
        return self.p_values()[:, :, None] > misses, least[:, :, None] > misses

    def p_values(self) -> Array:
        return self._p_values([cast(ClassScores, part.view).of_class for part in self.parts])

    @property
    def _device(self) -> Device:
        return device_of(self.parts[0].tests.segments)

    @property
    def _weightings(self) -> range:
        return range(len(self.parts[0].tests.weights))

    def _widest(self, found: Sequence[Array], unsupported: float = np.inf) -> Array:
        largest: Array = reduce(self._device.xp.maximum, found)
        mask = self.parts[0].tests.unsupported
        return largest if mask is None else self._device.xp.where(mask[:, None], unsupported, largest)

    def _test_weights(self, weighting: int) -> Array:
        tests = self.parts[0].tests
        weights = tests.weights[weighting]
        return self._device.xp.ones(len(tests.segments)) if weights is None else weights

    def _p_values(self, scores: Sequence[Array]) -> Array:
        device, segments, found = self._device, self.parts[0].tests.segments, []
        flat = segments.reshape(-1)
        ones = device.xp.ones(len(flat))
        for weighting in self._weightings:
            above, total = (self._test_weights(weighting)[:, None] + device.xp.zeros(segments.shape) for _ in range(2))
            for part, own in zip(self.parts, scores, strict=True):
                judges, weights = part.calibration.scores, _weights(part, weighting)
                sums = judges.with_values(weights).sums().take(flat)
                shares = p_values(judges, weights, own.reshape(-1, 1), ones, flat)[:, 0]
                above += (shares * (sums + 1) - 1).reshape(segments.shape)
                total += sums.reshape(segments.shape)
            found.append(above / total)
        return self._widest(found, 1.0)

    def _limits(self, level: Fraction, weighting: int) -> Array:
        """Two columns: minus the lower limit, and the upper. Each is a conformal quantile of the judges' own limits."""
        device, xp, segments = self._device, self._device.xp, self.parts[0].tests.segments
        tables = [_knots(part.calibration.scores, _weights(part, weighting), level) for part in self.parts]
        found, test_weights = xp.empty((len(segments), 2)), self._test_weights(weighting)
        for rows in _slices(len(segments), CANDIDATES_AT_A_TIME // sum(scores.shape[1] for scores, _ in tables) + 1):
            own = segments[rows]
            sides = [
                cast(Band, _cut(part.view, rows)).limits(scores.take(own, axis=0))
                for part, (scores, _) in zip(self.parts, tables, strict=True)
            ]
            weights = xp.concatenate([weights.take(own, axis=0) for _, weights in tables], axis=1).reshape(-1)
            for side, sign in enumerate((-1, 1)):
                candidates = Ragged.from_matrix(sign * xp.concatenate([each[side] for each in sides], axis=1))
                mine = xp.arange(len(own), dtype=np.int32)
                quantiles = weighted_thresholds(candidates, weights, [level], device.asarray(test_weights[rows]), mine)
                found[rows, side] = quantiles[:, 0]
        limits: Array = found
        return limits


def _weights(part: SplitOutput, weighting: int) -> Array:
    judges, weights = part.calibration.scores, part.calibration.weights[weighting]
    return judges.device.xp.ones(len(judges.values)) if weights is None else weights


def _running(weights: Array) -> Array:
    xp = device_of(weights).xp
    sums: Array = xp.concatenate([xp.zeros(1), xp.cumsum(weights)])
    return sums


def _knots(scores: Ragged, weights: Array, level: Fraction) -> tuple[Array, Array]:
    """For each segment, its scores rounded up to a few, falling, and the weight of each. Small segments stay whole."""
    xp, sizes = scores.device.xp, scores.sizes[:, None]
    order = scores.with_values(-scores.values).order()
    n_knots, tail = max(min(scores.longest, KNOTS), 1), min(TAIL * float(1 - level), 1 - COARSE / KNOTS)
    shares = np.interp(np.arange(n_knots + 1), [0, KNOTS - COARSE, KNOTS], [0, tail, 1])
    ranks = xp.maximum((scores.device.asarray(shares) * sizes).astype(np.int64), xp.arange(n_knots + 1))
    places = scores.offsets[:-1, None] + xp.minimum(ranks, sizes)
    ordered = xp.concatenate([scores.values.take(order), xp.zeros(1)])
    # A GPU's running sums need not rise in the last digit.
    return ordered.take(places[:, :-1]), xp.maximum(xp.diff(_running(weights.take(order)).take(places), axis=1), 0)


def _cut(view: Any, rows: slice) -> Any:
    """Every array of a view has an axis of nodes first."""
    if is_dataclass(view) and not isinstance(view, type):
        return replace(view, **{field.name: _cut(getattr(view, field.name), rows) for field in fields(view)})
    return view[rows] if hasattr(view, "shape") else view


def _slices(total: int, step: int) -> Iterator[slice]:
    return (slice(begin, begin + step) for begin in range(0, total, step))
