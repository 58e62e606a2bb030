"""Respondent-driven surveys in Numba, one after another. It releases the GIL."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import njit

Array = Any


@njit(nogil=True, cache=True)
def simulate(
    indptr: Array, indices: Array, candidates: Array, count: int, size: int, n_seeds: int, coupons: int, redraws: int,
    seed: int,
) -> Array:  # fmt: skip
    """Each survey's nodes, recruiters and waves, with -1 after its end.

    A recruiter lists the neighbours who are not yet in, and draws from them. With `redraws` they first draw from all
    their neighbours, until so many draws have missed.
    """
    np.random.seed(seed)
    surveys = np.full((count, 3, size), -1, np.int32)
    last_survey = np.full(len(indptr) - 1, -1, np.int32)
    eligible = np.empty(np.diff(indptr).max(), np.int32)
    for survey in range(count):
        nodes, recruiters, waves = surveys[survey, 0], surveys[survey, 1], surveys[survey, 2]
        n = head = 0
        while n < n_seeds:
            node = candidates[int(np.random.random() * len(candidates))]
            if last_survey[node] != survey:
                last_survey[node], nodes[n], waves[n] = survey, node, 0
                n += 1
        while head < n < size:
            first, end = indptr[nodes[head]], indptr[nodes[head] + 1]
            full, misses, left = min(n + coupons, size), 0, -1
            while n < full and left != 0:
                if misses < redraws:
                    node = indices[first + int(np.random.random() * (end - first))]
                    if last_survey[node] == survey:
                        misses += 1
                        continue
                elif left < 0:
                    left = 0
                    for arc in range(first, end):
                        eligible[left] = indices[arc]
                        left += last_survey[indices[arc]] != survey
                    continue
                else:
                    chosen, left = int(np.random.random() * left), left - 1
                    node, eligible[chosen] = eligible[chosen], eligible[left]
                last_survey[node], nodes[n], recruiters[n], waves[n] = survey, node, head, waves[head] + 1
                n += 1
            head += 1
    return surveys
