"""Calibration scores, and which of them judge each test node: its replicate's, within its group and stratum."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce

import numpy as np

from gpucp.backend import Array, device_of
from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored
from gpucp.conformal.quantiles import p_values, thresholds, weighted_thresholds
from gpucp.designs.walk_odds import limit_weights


@stored("tests")
@dataclass(frozen=True)
class Tests:
    """Where test nodes stand among the calibration scores."""

    # For each node, or for each node and class.
    segments: Array
    # One array for each of the calibration's weightings.
    weights: Sequence[Array | None] = (None,)
    # Nodes for which nothing is ruled out.
    unsupported: Array | None = None


@stored("calibration")
@dataclass(frozen=True)
class Calibration:
    scores: Ragged
    # Where it is in doubt which weighting is right, a node gets the largest of their thresholds.
    weights: Sequence[Array | None] = (None,)
    # As a fold has it. At a higher level more nodes are too heavy for a finite interval, and so to calibrate one.
    limited_at: float = 1.0

    @classmethod
    def of(cls, scores: Ragged, weights: Sequence[Array | None], cells: Array | None, n_cells: int) -> Calibration:
        """`cells` cuts each replicate's scores into `n_cells` segments."""
        if cells is None:
            return cls(scores, weights)
        xp = scores.device.xp
        segments = scores.segments().astype(np.int64) * n_cells + cells
        order = xp.argsort(segments, kind="stable")
        offsets = xp.searchsorted(segments.take(order), xp.arange(len(scores) * n_cells + 1))
        return cls(Ragged(offsets, scores.values.take(order)), [w if w is None else w.take(order) for w in weights])

    def thresholds(self, tests: Tests, levels: Sequence[Fraction]) -> Array:
        """The shape of the tests' segments, then an axis of levels."""

        def under(weights: Array | None, test_weights: Array | None, segments: Array) -> Array:
            if weights is None or test_weights is None:
                return thresholds(self.scores, levels).take(segments, axis=0)
            found = weighted_thresholds(self.scores, weights, levels, test_weights, segments)
            for column, level in enumerate(levels):
                if float(level) > self.limited_at:
                    limit_weights(self.scores.with_values(lighter := weights.copy()), level)
                    among_light = weighted_thresholds(self.scores, lighter, [level], test_weights, segments)
                    found[:, column] = self.scores.device.xp.maximum(found[:, column], among_light[:, 0])
            return found

        return self._largest(tests, under, len(levels), np.inf)

    def p_values(self, tests: Tests, scores: Array) -> Array:
        """Of scores in the shape of the tests' segments."""

        def under(weights: Array | None, test_weights: Array | None, segments: Array) -> Array:
            return p_values(self.scores, weights, scores.reshape(-1, 1), test_weights, segments)

        return self._largest(tests, under, 1, 1.0)[..., 0]

    def _largest(
        self, tests: Tests, under: Callable[[Array | None, Array | None, Array], Array], width: int, unsupported: float
    ) -> Array:
        device, shape = device_of(tests.segments), tests.segments.shape
        segments, found = tests.segments.reshape(-1), []
        for weights, test_weights in zip(self.weights, tests.weights, strict=True):
            if test_weights is not None and len(shape) > 1:
                test_weights = device.asarray(device.xp.broadcast_to(test_weights[:, None], shape)).reshape(-1)
            found.append(under(weights, test_weights, segments))
        result: Array = reduce(device.xp.maximum, found).reshape(*shape, width)
        if tests.unsupported is not None:
            result = device.xp.where(tests.unsupported.reshape(-1, *[1] * len(shape)), unsupported, result)
        return result
