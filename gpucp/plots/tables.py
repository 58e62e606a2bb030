"""A study as plots and reports see it: tables of rows."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any, Protocol

import numpy as np

from gpucp.backend import Array
from gpucp.display import render_table

Row = dict[str, Any]
LABELS = ("design", "model", "score", "confidence_level")
DEGREE_BAND_BASE = 4
MISSES = "MISSES"
PRINTED = (
    "coverage", "coverage_se", "expected_coverage", "finite_coverage", "misses_level", "median_width", "mean_set_size",
    "single_class_share", "infinite_share", "served_share", "labels", "sample_size", "effective_visits", "r_hat",
    "reached_share", "waves", "empty_replicates",
)  # fmt: skip
SHORT_NAMES = {
    "confidence_level": "level", "coverage_se": "s.e.", "expected_coverage": "expected", "median_width": "median width",
    "infinite_share": "infinite", "sample_size": "size", "effective_visits": "effective", "r_hat": "R-hat",
    "empty_replicates": "empty", "finite_coverage": "of finite", "mean_set_size": "mean size",
    "single_class_share": "single", "served_share": "served", "reached_share": "reached",
    "misses_level": "verdict", "estimate_bias": "bias", "estimate_coverage": "coverage",
    "estimate_finite_coverage": "of finite", "estimate_finite_share": "finite", "estimate_width": "median width",
}  # fmt: skip


class StudyTables(Protocol):
    @property
    def about(self) -> str: ...
    @property
    def notes(self) -> list[str]: ...
    @property
    def verdicts(self) -> list[str]: ...
    def estimate_rows(self) -> list[Row]: ...
    def rows(self) -> list[Row]: ...
    def degree_rows(self) -> list[Row]: ...
    def wave_rows(self) -> list[Row]: ...
    def class_rows(self) -> list[Row]: ...
    def only(self, design: str) -> StudyTables: ...
    def footer(self) -> str: ...


def degree_bands(degrees: Array) -> Array:
    """Band i holds degrees from 4^i to 4^(i + 1) - 1, and band 0 also holds degree 0."""
    return np.searchsorted(DEGREE_BAND_BASE ** np.arange(1, 16), degrees, "right")


def degree_band(band: int) -> str:
    return f"{DEGREE_BAND_BASE**band if band else 0}-{DEGREE_BAND_BASE ** (band + 1) - 1}"


def render_rows(rows: Sequence[Row], names: Sequence[str] | None = None, style: str = "simple") -> str:
    """A table of the named columns, without those that say nothing."""
    columns = {name: [row.get(name, np.nan) for row in rows] for name in names or dict.fromkeys(chain(*rows))}
    if "finite_coverage" in columns and not any(row["infinite_share"] > 0 for row in rows):
        del columns["finite_coverage"]
    if "served_share" in columns and "served_share" in rows[0]:
        del columns["infinite_share"]
    if "misses_level" in columns:
        missed = columns["misses_level"]
        columns["misses_level"] = [MISSES * each for each in missed] if any(missed) else []
    shown = {
        SHORT_NAMES.get(name, name.replace("_", " ")): values
        for name, values in columns.items()
        if any(value == value and value is not None for value in values) and (name != "empty_replicates" or any(values))
    }
    return render_table(shown, style)
