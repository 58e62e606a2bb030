"""Holding derived columns to where a replicate's training rows lie.

A leaf's mean over its one neighbour can be far outside that, most of all after a walk, which trains on hubs.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpucp.backend import Array, Grid
from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored

# At each end, one training row in so many lies outside the range.
ONE_IN = 50
# Derived columns are about 1 in size and were float32, so a narrower range is rounding.
ROUNDING = 1e-5


@stored("ranges")
@dataclass(frozen=True)
class Ranges:
    """Of shape (replicates, columns)."""

    low: Array
    high: Array

    @classmethod
    def of(cls, train: Ragged, n_free: int = 0) -> Ranges:
        """The first `n_free` columns may be extrapolated, if they vary."""
        device, xp, width = train.device, train.device.xp, train.values.shape[1]
        low, high = (xp.empty((len(train), width)) for _ in range(2))
        device.launch(
            "features/ranges.column_ranges", Grid(low.size, team=64),
            offsets=train.offsets, rows=train.values, width=width, one_in=ONE_IN, low=low, high=high,
        )  # fmt: skip
        varies = high - low > ROUNDING
        free = varies & (xp.arange(width) < n_free)
        return cls(xp.where(free, -np.inf, low), xp.where(free, np.inf, xp.where(varies, high, low)))
