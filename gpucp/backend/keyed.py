"""Counts and sums by key, in place of `bincount`. A key outside `range(n_keys)` is left out."""

from __future__ import annotations

import numpy as np

from gpucp.backend import Array, Grid, device_of, team_for


def count_keys(keys: Array, n_keys: int) -> Array:
    device = device_of(keys)
    counts: Array = device.xp.zeros(n_keys, np.int64)
    grid = Grid(1) if device.name == "cpu" else Grid(items=len(keys))
    device.launch(
        "backend/keyed.count_keys", grid,
        keys=device.asarray(keys, np.int64), n_items=len(keys), n_keys=n_keys, counts=counts,
    )  # fmt: skip
    return counts


def sum_rows_by_key(keys: Array, n_keys: int, values: Array) -> Array:
    """For two matrices of one shape, each row's sum of the values with each key."""
    device = device_of(keys)
    sums: Array = device.xp.zeros((len(keys), n_keys))
    device.launch(
        "backend/keyed.sum_rows_by_key", Grid(len(keys), team=team_for(8 * n_keys)),
        keys=device.asarray(keys, np.int64), values=device.asarray(values, np.float64), width=keys.shape[1],
        n_keys=n_keys, sums=sums,
    )  # fmt: skip
    return sums
