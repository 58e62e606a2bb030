"""All that is needed to give some nodes' intervals or sets, at any level."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import cast

import numpy as np

from gpucp.backend import Array
from gpucp.backend.state import stored
from gpucp.conformal.calibration import Calibration, Tests
from gpucp.conformal.interval_scores import Band
from gpucp.conformal.scores import View
from gpucp.conformal.set_scores import ClassScores
from gpucp.conformal.strata import Strata


class Output(ABC):
    """Arrays have an axis of nodes, then of classes where there are any, then of levels."""

    # For classes: the strata, and the replicate of each node.
    strata: Strata | None
    replicates: Array | None

    @abstractmethod
    def predictions(self) -> Array: ...

    @abstractmethod
    def limits(self, levels: Sequence[Fraction]) -> tuple[Array, Array, Array]:
        """The lower and upper limits, and where calibration rules nothing out."""

    @abstractmethod
    def likeliest(self) -> Array: ...

    @abstractmethod
    def conforming(self, levels: Sequence[Fraction]) -> tuple[Array, Array]:
        """Whether each class conforms, and where it would whatever its score."""

    @abstractmethod
    def p_values(self) -> Array: ...


@stored("output")
@dataclass(frozen=True)
class SplitOutput(Output):
    view: View
    calibration: Calibration
    tests: Tests
    strata: Strata | None = None
    replicates: Array | None = None

    def predictions(self) -> Array:
        return cast(Band, self.view).predictions()

    def limits(self, levels: Sequence[Fraction]) -> tuple[Array, Array, Array]:
        thresholds = self.calibration.thresholds(self.tests, levels)
        return *cast(Band, self.view).limits(thresholds), thresholds == np.inf

    def likeliest(self) -> Array:
        return cast(ClassScores, self.view).likeliest

    def conforming(self, levels: Sequence[Fraction]) -> tuple[Array, Array]:
        thresholds = self.calibration.thresholds(self.tests, levels)
        return cast(ClassScores, self.view).of_class[:, :, None] <= thresholds, thresholds == np.inf

    def p_values(self) -> Array:
        return self.calibration.p_values(self.tests, cast(ClassScores, self.view).of_class)


@dataclass(frozen=True)
class Either(Output):
    """Two outputs for the same nodes and folds, on the host. `chosen` says which nodes take the first."""

    chosen: Array
    first: Output
    second: Output
    strata: Strata | None
    replicates: Array | None

    @classmethod
    def of(cls, chosen: Array, first: Output, second: Output) -> Either:
        return cls(chosen, first, second, first.strata, first.replicates)

    def predictions(self) -> Array:
        return self._pick(self.first.predictions(), self.second.predictions())

    def limits(self, levels: Sequence[Fraction]) -> tuple[Array, Array, Array]:
        lower, upper, infinite = map(self._pick, self.first.limits(levels), self.second.limits(levels))
        return lower, upper, infinite

    def likeliest(self) -> Array:
        return self._pick(self.first.likeliest(), self.second.likeliest())

    def conforming(self, levels: Sequence[Fraction]) -> tuple[Array, Array]:
        conforming, unbounded = map(self._pick, self.first.conforming(levels), self.second.conforming(levels))
        return conforming, unbounded

    def p_values(self) -> Array:
        return self._pick(self.first.p_values(), self.second.p_values())

    def _pick(self, first: Array, second: Array) -> Array:
        return np.where(self.chosen.reshape(-1, *[1] * (first.ndim - 1)), first, second)
