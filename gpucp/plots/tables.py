"""A study as plots and reports see it: tables of rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from gpucp.display import render_table

Row = dict[str, Any]
LABELS = ("design", "model", "score", "confidence_level")
PRINTED = (
    "coverage", "coverage_se", "expected_coverage", "finite_coverage", "median_width", "mean_set_size",
    "single_class_share", "infinite_share", "sample_size", "effective_visits", "r_hat", "empty_replicates",
)  # fmt: skip
SHORT_NAMES = {
    "confidence_level": "level", "coverage_se": "s.e.", "expected_coverage": "expected", "median_width": "median width",
    "infinite_share": "infinite", "sample_size": "size", "effective_visits": "effective", "r_hat": "R-hat",
    "empty_replicates": "empty", "finite_coverage": "of finite", "mean_set_size": "mean size",
    "single_class_share": "single",
}  # fmt: skip


class StudyTables(Protocol):
    @property
    def notes(self) -> list[str]: ...
    def rows(self) -> list[Row]: ...
    def degree_rows(self) -> list[Row]: ...
    def wave_rows(self) -> list[Row]: ...
    def class_rows(self) -> list[Row]: ...
    def only(self, design: str) -> StudyTables: ...
    def footer(self) -> str: ...


def render_rows(rows: Sequence[Row], names: Sequence[str] | None = None, style: str = "simple") -> str:
    """A table of the named columns, without those that say nothing."""
    columns = {name: [row.get(name, np.nan) for row in rows] for name in names or rows[0]}
    if "finite_coverage" in columns and not any(row["infinite_share"] > 0 for row in rows):
        del columns["finite_coverage"]
    shown = {
        SHORT_NAMES.get(name, name.replace("_", " ")): values
        for name, values in columns.items()
        if any(value == value for value in values) and (name != "empty_replicates" or any(values))
    }
    return render_table(shown, style)
