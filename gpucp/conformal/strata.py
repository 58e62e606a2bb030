"""Which classes share a threshold, and which a set may hold.

Each class is calibrated by itself if the training fold promises it enough calibration nodes. The others, and any class
that nobody has seen, share the last stratum. No calibration label has a say in this, so each stratum is exact.
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from math import ceil

import numpy as np

from gpucp.backend import Array
from gpucp.backend.state import stored
from gpucp.designs.folds import Folds
from gpucp.models.base import Model, Training, count_classes


@stored("strata")
@dataclass(frozen=True)
class Strata:
    """The arrays have a row for each replicate, and a column for each class and then for an unseen one."""

    count: int
    of_class: Array
    # False for the classes that no labelled node has, unless there is a sign of such classes.
    plausible: Array
    # Those that a labelled node has, or that the user declared.
    seen: Array


@dataclass(frozen=True)
class Stratifier:
    per_class: bool
    # Whether the user has listed every class.
    declared: bool

    def fit(self, model: Model, training: Training, folds: Folds, level: Fraction) -> Strata:
        data, calibration = training.rows.data, folds.calibration.nodes
        xp, n_classes = data.device.xp, data.n_classes
        of_class = xp.full((len(calibration), n_classes + 1), n_classes * self.per_class, np.int32)
        if self.per_class:
            expected = model.class_shares(training) * calibration.sizes[:, None]
            own = xp.arange(n_classes, dtype=np.int32)
            of_class[:, :-1] = xp.where(expected >= fewest_for(level) - 1e-9, own, n_classes)
        in_train, in_calibration = (
            count_classes(n.gather(data.y), n_classes + 1) for n in (folds.train.nodes, calibration)
        )
        counts = in_train + in_calibration
        seen = counts > 0
        if self.declared:
            seen[:, :-1] = True
            return Strata(n_classes * self.per_class + 1, of_class, seen, seen)
        # A class seen once is the sign (Good, 1953). Without one, a new class has a chance of at most 1 / (n + 1).
        is_open = (counts == 1).view(np.uint8).max(axis=1) > 0
        return Strata(n_classes * self.per_class + 1, of_class, seen | is_open[:, None], seen)


def fewest_for(level: Fraction) -> int:
    """The fewest calibration nodes that give a finite threshold."""
    return ceil(level / (1 - level))
