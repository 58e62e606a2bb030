"""Numba's loops. They release the GIL, and `Bench.blocks` gives them every core."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import njit

Array = Any


@njit(nogil=True, cache=True)
def walk(indptr: Array, indices: Array, starts: Array, steps: int, seed: int) -> Array:
    """All walkers in lockstep, so that their cache misses overlap. A walk is a column."""
    visits = np.empty((steps + 1, len(starts)), np.int32)
    visits[0] = starts
    arcs = np.empty(len(starts), np.uint64)
    counter = np.uint64(seed)
    for step in range(steps):
        for walker in range(len(starts)):
            # SplitMix64 (Steele, Lea and Flood, 2014) is several times faster than Numba's own generator.
            counter += np.uint64(0x9E3779B97F4A7C15)
            bits = (counter ^ (counter >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            here = np.uint64(visits[step, walker])
            first, end = np.uint64(indptr[here]), np.uint64(indptr[here + np.uint64(1)])
            arcs[walker] = first + ((bits >> np.uint64(32)) * (end - first) >> np.uint64(32))
        for walker in range(len(starts)):
            visits[step + 1, walker] = indices[arcs[walker]]
    return visits


@njit(nogil=True, cache=True)
def heaviest(indptr: Array, indices: Array, weights: Array, chosen: Array) -> None:
    """Fill each row of `chosen` with the heaviest neighbours, by insertion into a short sorted list."""
    r = chosen.shape[1]
    kept = np.empty(r)
    for row in range(len(chosen)):
        first, end = indptr[row], indptr[row + 1]
        if end - first <= r:
            for arc in range(first, end):
                chosen[row, arc - first] = indices[arc]
            continue
        lightest = -np.inf
        for arc in range(first, end):
            weight = weights[arc]
            if weight > lightest:
                slot = min(arc - first, r - 1)
                while slot > 0 and kept[slot - 1] < weight:
                    kept[slot], chosen[row, slot] = kept[slot - 1], chosen[row, slot - 1]
                    slot -= 1
                kept[slot], chosen[row, slot] = weight, indices[arc]
                if arc - first >= r - 1:
                    lightest = kept[r - 1]
