"""Covariates as a few well-scaled columns without gaps. No label has a say, so all replicates share it. On the host."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.backend.state import stored
from gpucp.designs.data import NodeData
from gpucp.tables.matrix import as_dense

# Wider tables are summed up in components.
MOST_COLUMNS, N_COMPONENTS, POWER_STEPS = 128, 64, 6
# The statistics come from at most so many evenly spaced rows.
SAMPLED_ROWS = 2**14
# A normal column has a kurtosis of 3, and an exponential one of 9.
HEAVY_KURTOSIS = 8
# In the components, a rare indicator counts for less than a column of unit variance.
LARGEST_DEVIATION = 4
# A narrower table also gets its leading components, where one sums up at least so many columns' worth of variance.
MOST_FACTORS, FACTOR_VARIANCE = 8, 4


@stored("standard columns")
@dataclass(frozen=True)
class Standard:
    """(x − centre) / unit, with 0 in the gaps."""

    centres: Array
    units: Array

    @classmethod
    def of(cls, rows: Array) -> Standard:
        largest = _positive(np.fmax.reduce(np.abs(rows), axis=0, initial=0))  # first, so that no square overflows
        shrunk, counts = rows / largest, np.maximum(np.count_nonzero(~np.isnan(rows), axis=0), 1)
        centres = np.nansum(shrunk, axis=0) / counts
        deviations = np.sqrt(np.nansum((shrunk - centres) ** 2, axis=0) / counts)
        return cls(centres * largest, np.where(deviations > 1e-14, deviations, 1) * largest)

    def __call__(self, rows: Array) -> Array:
        units = to_host(self.units)
        standard: Array = rows / units
        standard -= to_host(self.centres) / units
        standard[np.isnan(standard)] = 0
        return standard


@stored("profile")
@dataclass(frozen=True)
class Profile:
    """Every column, the heavy-tailed ones again on about a log scale, and factors. Or a wide table's components."""

    names: Sequence[str]
    # The columns that are averaged over neighbours, which leave out the heavy tails.
    tame: Array
    heavy: Array
    taming: Standard
    directions: Array | None = None
    standard: Standard | None = None
    # From the standard columns to what many of them have in common, as a questionnaire's answers do.
    factors: Array | None = None

    @classmethod
    def of(cls, data: NodeData) -> Profile:
        present, names = np.flatnonzero(data.table.has_row), data.covariates.encoder.names
        rows = data.covariates.numbers[present[:: len(present) // SAMPLED_ROWS + 1]]
        profile = cls._of_wide(rows) if len(names) > MOST_COLUMNS else cls._of_narrow(as_dense(rows), names)
        columns = profile.columns(rows)
        standard = Standard.of(columns)
        profile = replace(profile, standard=standard)
        return profile if profile.is_wide else profile._with_factors(standard(columns))

    @property
    def is_wide(self) -> bool:
        return self.directions is not None

    def columns(self, numbers: Any) -> Array:
        """From the covariates as numbers, dense or sparse."""
        if self.directions is None:
            rows = as_dense(numbers)
            heavy = rows[:, to_host(self.heavy)]
            columns = np.hstack([rows, np.where(np.isnan(heavy), np.nan, np.arcsinh(self.taming(heavy)))])
        else:
            columns = _scaled(numbers, self.taming) @ to_host(self.directions)
        columns = columns if self.standard is None else self.standard(columns)
        return columns if self.factors is None else np.hstack([columns, columns @ to_host(self.factors)])

    def _with_factors(self, standard: Array) -> Profile:
        n_rows, width = max(len(standard), 1), standard.shape[1]
        variances, directions = np.linalg.eigh(standard.T @ standard / n_rows)
        # Unrelated columns reach (1 + √(columns / rows))² by chance (Marchenko and Pastur, 1967).
        strong = np.flatnonzero(variances > FACTOR_VARIANCE * (1 + (width / n_rows) ** 0.5) ** 2)[::-1][:MOST_FACTORS]
        if not len(strong):
            return self
        names, tame = [f"component_{i}" for i in range(len(strong))], width + np.arange(len(strong))
        factors = directions[:, strong] / np.sqrt(variances[strong])
        return replace(self, names=[*self.names, *names], tame=np.r_[self.tame, tame], factors=factors)

    @classmethod
    def _of_narrow(cls, rows: Array, names: Sequence[str]) -> Profile:
        kurtosis = _kurtosis(rows)
        suspects = np.flatnonzero(kurtosis > HEAVY_KURTOSIS)
        bends = np.array([_bend(rows[:, column]) for column in suspects]).reshape(-1, 2)
        # No scale helps a rare indicator.
        helped = _kurtosis(np.arcsinh(Standard(*bends.T)(rows[:, suspects]))) < kurtosis[suspects] / 2
        heavy, logs = suspects[helped], [f"log({names[column]})" for column in suspects[helped]]
        tame = np.setdiff1d(np.arange(len(names) + len(heavy)), heavy)
        return cls([*names, *logs], tame, heavy, Standard(*bends[helped].T.copy()))

    @classmethod
    def _of_wide(cls, rows: Any) -> Profile:
        """By subspace iteration (Halko, Martinsson and Tropp, 2011). Sparse columns are not centred."""
        if isinstance(rows, np.ndarray):
            standard = Standard.of(rows)
            furthest = np.abs(standard(rows)).max(axis=0)
            taming = replace(standard, units=standard.units * np.maximum(furthest / LARGEST_DEVIATION, 1))
        else:
            largest = np.zeros(rows.shape[1])
            np.fmax.at(largest, rows.indices, np.abs(rows.data))
            taming = Standard(np.zeros(rows.shape[1]), _positive(largest))
        scaled = _scaled(rows, taming)
        directions = np.random.default_rng(0).normal(size=(rows.shape[1], N_COMPONENTS))
        for _ in range(POWER_STEPS):
            directions = np.linalg.qr(scaled.T @ (scaled @ directions))[0]
        names = [f"component_{i}" for i in range(N_COMPONENTS)]
        return cls(names, np.arange(N_COMPONENTS), np.arange(0), taming, directions)


def _bend(column: Array) -> tuple[float, float]:
    """The centre and unit of the arcsinh. For amounts, it is a logarithm of all but the smallest."""
    known = column[~np.isnan(column)]
    centre = 0.0 if known.min() >= 0 else float(np.quantile(known, 0.5, method="lower"))
    distances = np.abs(known[known != centre] / 2 - centre / 2)
    return centre, float(np.quantile(distances, 0.1 if centre == 0 else 0.75))


def _kurtosis(rows: Array) -> Array:
    squares = Standard.of(rows)(rows) ** 2
    kurtosis: Array = len(rows) * (squares**2).sum(axis=0) / _positive(squares.sum(axis=0)) ** 2
    return kurtosis


def _scaled(rows: Any, standard: Standard) -> Any:
    if isinstance(rows, np.ndarray):
        return standard(rows)
    scaled = rows.copy()
    scaled.data = np.nan_to_num(rows.data) / to_host(standard.units)[rows.indices]
    return scaled


def _positive(values: Array) -> Array:
    return np.where(values > 0, values, 1.0)
