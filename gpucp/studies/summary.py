"""A study's result: its tables, from the records of its replicates."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from html import escape
from os import PathLike
from typing import Any

import numpy as np

from gpucp.backend import Array
from gpucp.plots.studies import plot_study
from gpucp.plots.tables import LABELS, PRINTED, Row, degree_band, render_rows
from gpucp.studies.choice import MISS_SES, choose, verdicts
from gpucp.studies.estimates import ESTIMATE_COLUMNS, summarise_estimates
from gpucp.studies.replicates import COVERED, INFINITE, TESTS, WIDTH_SUM, Records


@dataclass(frozen=True)
class Arm:
    """One design and estimator, with the records of every replicate."""

    design: str
    model: str
    score: str
    levels: Sequence[float]
    records: Records
    classes: Sequence[Any] = ()
    # What preparing the data left out or found, a line each.
    notes: Sequence[str] = ()
    has_degrees: bool = True

    def by_level(self) -> Iterator[tuple[int, Row]]:
        for index, level in enumerate(self.levels):
            yield index, dict(zip(LABELS, (self.design, self.model, self.score, level), strict=True))

    def replicates(self, level: int) -> Records:
        """A column per measure. One that needs a test node is NaN in a replicate without any."""
        records = self.records
        totals = records["by_degree"][:, level].sum(axis=1)
        return {
            "coverage": _ratio(totals[:, COVERED], totals[:, TESTS]),
            "finite_coverage": _ratio(totals[:, COVERED] - totals[:, INFINITE], totals[:, TESTS] - totals[:, INFINITE]),
            "median_width": records["median_width"][:, level],
            "mean_finite_width": _ratio(totals[:, WIDTH_SUM], totals[:, TESTS] - totals[:, INFINITE]),
            "infinite_share": _ratio(totals[:, INFINITE], totals[:, TESTS]),
            **self._set_measures(totals, level),
            **({"served_share": 1 - _ratio(totals[:, INFINITE], totals[:, TESTS])} if "labels" in records else {}),
            **{name: values for name, values in records.items() if values.ndim == 1},
        }

    def summary(self, level: int) -> Row:
        each = self.replicates(level)
        tested = each["test_size"] > 0
        coverage = each.pop("coverage")[tested]
        row = {
            "coverage": _typical(coverage),
            "coverage_se": _mean_error(coverage),
            "expected_coverage": np.nan,
        }
        if "expected_coverage" in self.records:
            row["expected_coverage"] = _typical(self.records["expected_coverage"][tested, level])
        for name, values in each.items():
            row[name] = _typical(values, np.median if name in ("median_width", "r_hat") else np.mean)
        row["width_se"] = (
            _mean_error(each["mean_set_size"]) if len(self.classes) else _median_error(each["median_width"])
        )
        # Pooled, since a replicate with few finite intervals says little about them.
        totals = self.records["by_degree"][:, level].sum(axis=1)
        finite, error = _clustered(*(totals[:, kind] - totals[:, INFINITE] for kind in (COVERED, TESTS)))
        row |= {"finite_coverage": finite, "finite_coverage_se": error}
        row["misses_level"] = bool(finite + MISS_SES * error < self.levels[level])
        worst = max(self.estimates(), key=lambda each: abs(each["estimate_bias"]), default={})
        row |= {name: value for name, value in worst.items() if name in ESTIMATE_COLUMNS}
        return row | {"replicates": len(tested), "empty_replicates": int((~tested).sum())}

    def estimates(self) -> list[Row]:
        return summarise_estimates(self.records, self.classes)

    def _set_measures(self, totals: Array, level: int) -> Records:
        if not len(self.classes):
            return {}
        return {
            "mean_set_size": _ratio(totals[:, WIDTH_SUM] + len(self.classes) * totals[:, INFINITE], totals[:, TESTS]),
            "single_class_share": _ratio(self.records["single_class"][:, level], totals[:, TESTS]),
        }

    def band_label(self, kind: str, band: int) -> Any:
        return degree_band(band) if kind == "degree" else self.classes[band] if kind == "class" else band


@dataclass(frozen=True, repr=False)
class StudyResult:
    """One row for each design, estimator and level. With a single row, its columns are attributes too.

    `coverage` is the mean over replicates of the share of test nodes covered, and `median_width` the
    median of the replicates' medians. A replicate whose sample left no node to test has neither, and
    is counted in `empty_replicates`. For a classifier, a width is the size of a set.
    """

    arms: Sequence[Arm]
    device: str
    random_state: int
    seconds: float
    # Words for the target and the data.
    about: str = ""
    labels: int | None = None

    def rows(self) -> list[Row]:
        return [labels | arm.summary(level) for arm in self.arms for level, labels in arm.by_level()]

    def degree_rows(self) -> list[Row]:
        return self._band_rows("by_degree", "degree") if self.arms[0].has_degrees else []

    def wave_rows(self) -> list[Row]:
        return self._band_rows("by_wave", "wave")

    def class_rows(self) -> list[Row]:
        return self._band_rows("by_class", "class")

    def estimate_rows(self) -> list[Row]:
        # Estimators share their samples, and so their estimates.
        arms = {(arm.design, bool(arm.classes)): arm for arm in self.arms}
        return [{"design": arm.design} | row for arm in arms.values() for row in arm.estimates()]

    @property
    def choice(self) -> Row | None:
        """With a budget of labels and several rows at the first level: the one to take, if any keeps its level."""
        return choose(self.rows()) if self.labels else None

    @property
    def verdicts(self) -> list[str]:
        """Which rows miss their level, and with a budget of labels, which to choose."""
        missing = dict.fromkeys(row["design"] for row in self.estimate_rows() if row["misses_level"])
        estimates = [f"The population estimates of {design} miss their level." for design in missing]
        return estimates + verdicts(self.rows(), self.labels)

    @property
    def notes(self) -> list[str]:
        """What preparing the data left out or found, a line each."""
        return list(dict.fromkeys(note for arm in self.arms for note in arm.notes))

    def only(self, design: str) -> StudyResult:
        return replace(self, arms=[arm for arm in self.arms if arm.design == design])

    def to_frame(self) -> Any:
        return _frame(self.rows())

    def by_degree(self) -> Any:
        """Coverage and width by the test nodes' degree in the whole graph, pooled over replicates."""
        return _frame(self.degree_rows())

    def by_wave(self) -> Any:
        return _frame(self.wave_rows())

    def by_class(self) -> Any:
        """Coverage and set size by the test nodes' true class."""
        return _frame(self.class_rows())

    def estimates(self) -> Any:
        """How the population estimates did, for each design and class."""
        return _frame(self.estimate_rows())

    def by_replicate(self) -> Any:
        import pandas as pd

        frames = [
            pd.DataFrame(labels | {"replicate": np.arange(len(arm.records["test_size"]))} | arm.replicates(level))
            for arm in self.arms
            for level, labels in arm.by_level()
        ]
        return pd.concat(frames, ignore_index=True)

    def plot(self, kind: str = "coverage", ax: Any = None) -> Any:
        """Draw "coverage", "width", "degree" or "wave" with Matplotlib, and return the axes."""
        return plot_study(self, kind, ax)

    def report(self, path: str | PathLike[str], title: str = "Coverage study") -> None:
        """Write the plots and tables to one self-contained HTML file."""
        from gpucp.plots.report import write_study_report

        write_study_report(self, path, title)

    def __getattr__(self, name: str) -> Any:
        rows = [] if name.startswith("_") or name == "arms" else self.rows()
        if not rows or name not in rows[0]:
            raise AttributeError(f"StudyResult has no attribute {name!r}")
        if len(rows) > 1:
            raise AttributeError(f"this study has {len(rows)} rows: read {name} from to_frame()")
        return rows[0][name]

    def footer(self) -> str:
        count = len(self.arms[0].records["test_size"])
        budget = f", with {self.labels:,} labels each," if self.labels else ""
        work = f"{count:,} replicates a row{budget}"
        return f"{work} on {self.device} in {self.seconds:.1f} s, random state {self.random_state}"

    def __repr__(self) -> str:
        tables = [render_rows(rows, names) for rows, names in self._printed()]
        return "\n".join(["\n\n".join(tables), *self.notes, *self.verdicts, self.footer()])

    def _repr_html_(self) -> str:
        lines = "".join(f"<p>{escape(line)}</p>" for line in (*self.notes, *self.verdicts, self.footer()))
        return "".join(render_rows(rows, names, "html") for rows, names in self._printed()) + lines

    def _printed(self) -> list[tuple[list[Row], Sequence[str] | None]]:
        estimates = self.estimate_rows()
        return [(self.rows(), (*LABELS, *PRINTED)), *[(estimates, None)] * bool(estimates)]

    def _band_rows(self, record: str, column: str) -> list[Row]:
        return [
            labels | {column: arm.band_label(column, band)} | _pooled(tally)
            for arm in self.arms
            if record in arm.records
            for level, labels in arm.by_level()
            for band, tally in enumerate(arm.records[record][:, level].swapaxes(0, 1))
            if tally[:, TESTS].any()
        ]


def _pooled(tally: Array) -> Row:
    total, (coverage, error) = tally.sum(axis=0), _clustered(tally[:, COVERED], tally[:, TESTS])
    return {
        "coverage": coverage,
        "coverage_se": error,
        "mean_finite_width": float(_ratio(total[WIDTH_SUM], total[TESTS] - total[INFINITE])),
        "infinite_share": float(total[INFINITE] / total[TESTS]),
        "tests": int(total[TESTS]),
    }


def _clustered(covered: Array, tests: Array) -> tuple[float, float]:
    """A replicate's test nodes share a threshold, so the standard error treats replicates as clusters."""
    coverage, clusters = float(_ratio(covered.sum(), tests.sum())), int((tests > 0).sum())
    spread = ((covered - coverage * tests) ** 2).sum()
    return coverage, float(np.sqrt(spread * clusters / (clusters - 1)) / tests.sum()) if clusters > 1 else np.nan


def _mean_error(values: Array) -> float:
    known = values[~np.isnan(values)]
    return float(known.std(ddof=1) / np.sqrt(len(known))) if len(known) > 1 else np.nan


def _median_error(values: Array) -> float:
    """Half the distance between the order statistics that lie one binomial standard error to each side."""
    if len(known := values[~np.isnan(values)]) < 2:
        return np.nan
    reach = 0.5 / np.sqrt(len(known))
    low, high = np.quantile(known, 0.5 - reach, method="lower"), np.quantile(known, 0.5 + reach, method="higher")
    return float(high - low) / 2 if np.isfinite(high) else np.nan


def _ratio(part: Array, whole: Array) -> Array:
    return np.where(whole > 0, part / np.maximum(whole, 1), np.nan)


def _typical(values: Array, average: Any = np.mean) -> float:
    known = values[~np.isnan(values)]
    return float(average(known)) if len(known) else np.nan


def _frame(rows: Sequence[Row]) -> Any:
    import pandas as pd

    return pd.DataFrame(rows)
