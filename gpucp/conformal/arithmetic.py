"""Finds covariates that are a sum or a product of the target and one other covariate, such as views / days."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gpucp.backend import Array

# The target and the other column must each explain all but this share of what the one leaves without the other.
UNEXPLAINED = 1e-4
ROUNDING = 1e-12


@dataclass(frozen=True)
class Identity:
    columns: tuple[int, int]
    # What it makes of the target, on some scale, in every row.
    implied: Array


def identities(rows: Array, known: Array, y: Array) -> Iterator[Identity]:
    """Those that hold in the `known` rows, whose target is `y`."""
    every = _on_each_scale(rows)
    usable = np.flatnonzero(_is_usable(every[known]))
    origins, terms = usable % rows.shape[1], _standardised(every[np.ix_(known, usable)])
    correlations, targets = terms.T @ terms, _on_each_scale(y[:, None])
    for target in _standardised(targets[:, _is_usable(targets)]).T:
        with_target = target @ terms
        left = np.maximum(1 - with_target**2, ROUNDING)
        # Of the term in each row, what the target and the term in each column leave unexplained.
        by_both = left[:, None] - (correlations - np.outer(with_target, with_target)) ** 2 / left
        by_either = np.minimum(left[:, None], 1 - correlations**2)
        exact = (np.maximum(by_both, ROUNDING) < UNEXPLAINED * by_either) & (origins[:, None] != origins)
        for one, other in np.argwhere(np.triu(exact | exact.T)).tolist():
            pair = every[:, usable[[one, other]]]
            slopes = np.linalg.lstsq(pair[known] - pair[known].mean(axis=0), target, rcond=None)[0]
            with np.errstate(invalid="ignore"):
                implied = pair @ slopes
            yield Identity((int(origins[one]), int(origins[other])), implied)


def _on_each_scale(columns: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.hstack([columns, np.log(columns), np.log1p(columns)])


def _is_usable(columns: Array) -> Array:
    usable: Array = np.isfinite(columns).all(axis=0) & (columns != columns[0]).any(axis=0)
    return usable


def _standardised(columns: Array) -> Array:
    scaled = columns / np.abs(columns).max(axis=0)
    centred = scaled - scaled.mean(axis=0)
    unit: Array = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
    return unit
