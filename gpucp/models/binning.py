"""Features as bytes: the bins that a forest splits on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpucp.backend import Array, Constants, Grid, team_for
from gpucp.backend.launch import WARP
from gpucp.backend.ragged import Ragged, offsets_from_sizes

MAX_BINS = Constants("models/forest.h").MAX_BINS
# The histograms of eight squads fit in shared memory.
MAX_TEAM = 8 * WARP


@dataclass(frozen=True)
class Binned:
    """Replicate by replicate, then feature by feature.

    Each feature of replicate r has `edge_offsets[r + 1] - edge_offsets[r]` edges, padded with +∞.
    """

    edge_offsets: Array
    edges: Array
    n_bins: Array
    bins: Array


def bin_features(train: Ragged, max_rows: int) -> Binned:
    """Bin each replicate's rows by edges of its own. No replicate has more than `max_rows`."""
    xp = train.device.xp
    n_rows, n_features = train.values.shape
    edge_offsets = offsets_from_sizes(np.minimum(train.host_sizes, MAX_BINS))
    binned = Binned(
        train.device.asarray(edge_offsets),
        edges=xp.full(int(edge_offsets[-1]) * n_features, np.inf, np.float64),
        n_bins=xp.empty(len(train) * n_features, np.int32),
        bins=xp.empty(n_rows * n_features, np.uint8),
    )
    grid = Grid(len(train) * n_features, team=min(team_for(max_rows), MAX_TEAM))
    train.device.launch(
        "models/forest_bins.bin_features", grid,
        offsets=train.offsets, features=train.device.asarray(train.values), n_features=n_features, max_rows=max_rows,
        **vars(binned),
    )  # fmt: skip
    return binned
