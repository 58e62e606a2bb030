"""Training, calibration and test folds, and how a sample is to be split into them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from numbers import Integral, Real
from typing import Any, cast

from gpucp.backend import Array
from gpucp.backend.ragged import Ragged
from gpucp.errors import MAX_COUNT, InputError, check_count

DEFAULT_WALK_TESTS = 500


@dataclass(frozen=True)
class Holdout:
    """How many labelled nodes a study hides: a share of the members up to a limit, or a count for a walk."""

    share: float
    most: int
    walk_tests: int

    @classmethod
    def of(cls, test_size: Any) -> Holdout:
        if test_size is None:
            return cls(1 / 3, MAX_COUNT, DEFAULT_WALK_TESTS)
        if isinstance(test_size, Integral):
            count = check_count("test_size", test_size, 1)
            return cls(1 / 2, count, count)
        return cls(check_share("test_size", test_size), MAX_COUNT, DEFAULT_WALK_TESTS)


@dataclass(frozen=True)
class Thrift:
    """How few of n labelled nodes will do for calibration: `factor`·√n, and at least `least`.

    A threshold from m nodes costs about 1/m of the interval score, and the labels cost the model about m/n.
    The count is then raised to just short of a multiple of 1/`miss`, where coverage is no higher than asked.
    """

    factor: float
    least: float
    miss: float
    # Labelled nodes outside the sample that train, and so count towards the training share.
    outside: int = 0

    @classmethod
    def of(cls, level: float, rarest_share: float = 1.0) -> Thrift:
        """Enough for a class of that share to have as many as it would by itself."""
        miss = 1 - level
        return cls(4 * (0.1 / min(miss, 0.1) / rarest_share) ** 0.5, 2 / miss / rarest_share - 1, miss)


@dataclass(frozen=True)
class Split:
    """Without a holdout, the test fold is the unlabelled nodes."""

    train_share: float
    holdout: Holdout | None = None
    # In place of the design's own choice: labelled nodes outside the sample, on which all designs are judged alike.
    tests: Ragged | None = field(default=None, kw_only=True)
    # Lets members train beyond their share, where calibration does not need them.
    thrift: Thrift | None = None
    # The highest that the fit is for.
    level: Fraction = Fraction(9, 10)

    def beside(self, n_outside: int) -> Split:
        return replace(self, thrift=self.thrift and replace(self.thrift, outside=n_outside))


@dataclass(frozen=True)
class Fold:
    nodes: Ragged
    # Where each node is in the batch's members. A walk has no members.
    positions: Array | None = None
    weights: Array | None = None
    # Other weights that may be the right ones. A node gets the largest of the thresholds.
    rival_weights: Sequence[Array] = ()
    waves: Array | None = None
    # Nodes for which the data supports no finite interval: a mask, under the words that say why and what would help.
    unsupported: Mapping[str, Array] = field(default_factory=dict)
    # Where nodes too heavy for a finite interval have no weight, the level at which that was judged.
    limited_at: float = 1.0


@dataclass(frozen=True)
class Folds:
    train: Fold
    calibration: Fold
    test: Fold


def check_share(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < cast(float, value) < 1:
        raise InputError(f"{name} must be a share between 0 and 1, such as 0.5, got {value!r}", name)
    return float(value)
