"""Calibration scores, and which of them judge each test node: its replicate's, within its group."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from gpucp.backend import Array
from gpucp.backend.ragged import Ragged
from gpucp.conformal.quantiles import lower_quantiles, p_values, thresholds, weighted_thresholds
from gpucp.designs.data import Population
from gpucp.designs.folds import Fold, Folds, Members
from gpucp.designs.walk_folds import Walks

DEGREE_QUARTILES = [Fraction(quarter, 4) for quarter in (1, 2, 3)]


@dataclass(frozen=True)
class FoldGroups:
    """The group, below `count`, of each calibration node and each test node."""

    calibration: Array
    test: Array
    count: int


@dataclass(frozen=True)
class Calibration:
    scores: Ragged
    weights: Array | None
    test_segments: Array
    test_weights: Array | None

    @classmethod
    def of(cls, scores: Array, folds: Folds, groups: FoldGroups | None) -> Calibration:
        nodes, weights, test_segments = folds.calibration.nodes, folds.calibration.weights, folds.test.nodes.segments()
        if groups is None:
            return cls(nodes.with_values(scores), weights, test_segments, folds.test.weights)
        xp = nodes.device.xp
        segments = nodes.segments().astype(np.int64) * groups.count + groups.calibration
        order = xp.argsort(segments, kind="stable")
        offsets = xp.searchsorted(segments.take(order), xp.arange(len(nodes) * groups.count + 1))
        return cls(
            Ragged(offsets, scores.take(order)), None if weights is None else weights.take(order),
            (test_segments * groups.count + groups.test).astype(np.int32), folds.test.weights,
        )  # fmt: skip

    def thresholds(self, levels: Sequence[Fraction]) -> Array:
        """A row per test node and a column per level."""
        if self.weights is None or self.test_weights is None:
            return thresholds(self.scores, levels).take(self.test_segments, axis=0)
        return weighted_thresholds(self.scores, self.weights, levels, self.test_weights, self.test_segments)

    def p_values(self, test_scores: Array) -> Array:
        return p_values(self.scores, self.weights, test_scores, self.test_weights, self.test_segments)


def fold_groups(by: str | None, population: Population, batch: Members | Walks, folds: Folds) -> FoldGroups | None:
    """`by` is "wave", "degree", or None for the population's own groups, if it has any."""
    calibration, test = folds.calibration, folds.test
    if by == "degree":
        # Members include the test nodes, so calibration and test nodes shape the bands alike.
        reference = batch.nodes if isinstance(batch, Members) else calibration.nodes
        cuts = lower_quantiles(reference.gather(population.degrees), DEGREE_QUARTILES)

        def band(fold: Fold) -> Array:
            degrees = population.degrees.take(fold.nodes.values)
            above: Array = degrees[:, None] > cuts.take(fold.nodes.segments(), axis=0)
            return above.sum(axis=1)  # type: ignore[no-any-return]

        return FoldGroups(band(calibration), band(test), len(DEGREE_QUARTILES) + 1)
    if by == "wave" and isinstance(batch, Members):
        count = int(batch.waves.max()) + 1 if len(batch.waves) else 1
        return FoldGroups(batch.waves[calibration.positions], batch.waves[test.positions], count)
    if population.groups is None:
        return None
    codes = population.groups.codes
    return FoldGroups(codes.take(calibration.nodes.values), codes.take(test.nodes.values), population.groups.count)
