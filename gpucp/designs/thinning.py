"""A training fold that is more like the people whom a survey missed. The models take no weights."""

from __future__ import annotations

import numpy as np

from gpucp.backend import Array
from gpucp.backend.ragged import Ragged
from gpucp.designs.data import NodeData
from gpucp.designs.unexplained import unexplained

# Thinning costs labels, so weighting must move the squeezed residuals by this much, and by two standard errors.
LEAST_SHIFT = 0.15
# From this multiple of the mean odds on, everyone is kept.
SURELY_KEPT = 2
# Chances are whole numbers of this part, so that no replicate's sums depend on its chunk.
PARTS = 1024


def like_outsiders(train: Ragged, odds: Array, data: NodeData) -> Ragged:
    """Keeps respondents in proportion to their odds of being missed, where a model of them all would be off."""
    if data.n_classes or not len(train.values):
        return train
    xp, replicates = data.device.xp, train.segments()
    relative = odds / (train.with_values(odds).sums() / xp.maximum(train.sizes, 1)).take(replicates)
    shifts = unexplained(train, data, data.bounded_target) * (relative - 1)
    shift, noise = abs(train.with_values(shifts).sums()), xp.sqrt(train.with_values(shifts * shifts).sums())
    is_off = shift > xp.maximum(LEAST_SHIFT * train.sizes, 2 * noise)
    chances = xp.where(is_off.take(replicates), xp.minimum(relative / SURELY_KEPT, 1), 1.0)
    # Systematic sampling: whoever takes the running sum past a whole number is kept.
    steps = (chances * PARTS).astype(np.int64)
    before = xp.cumsum(steps) - steps
    before -= before.take(train.offsets.take(replicates))
    return train.positions(before % PARTS + steps >= PARTS).gather(train.values)
