"""The plots of a study."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from itertools import compress, cycle, groupby
from typing import Any

import numpy as np

from gpucp.backend import Array
from gpucp.display import format_cell
from gpucp.errors import InputError, check_choice
from gpucp.plots.common import (
    GUIDE,
    LINE_INCHES,
    LINEAR_SPAN,
    MISSED,
    PLAIN,
    count_lines,
    legend_below,
    own_axes,
    tick_label,
)
from gpucp.plots.tables import LABELS, Row, StudyTables

LABEL_COLUMNS, LEGEND_COLUMNS, LABEL_CHARACTERS = 40, 64, 120
ROW_GAP = 0.7  # in lines
ERROR_BAR_SES, VISIBLY_APART = 2, 0.002
MARKERS = "osD^vP*"


def plot_study(result: StudyTables, kind: str = "coverage", ax: Any = None) -> Any:
    """Draw "coverage", "width", "degree" or "wave" on `ax` or on a new figure, and return the axes.

    Error bars reach two standard errors to each side.
    """
    if check_choice("kind", kind, ("coverage", "width", "degree", "wave")) in ("coverage", "width"):
        rows = result.rows()
        ax = own_axes(ax, rows_height(rows))
        (_draw_coverage if kind == "coverage" else _draw_widths)(ax, rows, _label_rows(ax, rows))
        return ax
    rows = result.degree_rows() if kind == "degree" else result.wave_rows()
    if not rows:
        needed = "a design with waves, and a walk has none" if kind == "wave" else "a survey that was read with degree="
        raise InputError(f'kind="{kind}" needs {needed}')
    ax = own_axes(ax, bands_height(result.rows()))
    _draw_bands(ax, rows, kind)
    return ax


def rows_height(rows: Sequence[Row]) -> float:
    """The inches that a "coverage" or "width" plot needs."""
    return 1.2 + LINE_INCHES * sum(count_lines(label) + ROW_GAP for label, _ in _row_labels(rows))


def bands_height(rows: Sequence[Row]) -> float:
    """The inches that a "degree" or "wave" plot needs, with its legend."""
    labels = _series_labels(rows)
    return 3.2 + 0.19 * sum(map(count_lines, labels)) / _legend_columns(labels)


def wrap_label(text: str, columns: int = LABEL_COLUMNS) -> str:
    """A long name loses its middle, since names of designs differ at their ends."""
    text = "".join(character if character.isprintable() else " " for character in text)
    half = LABEL_CHARACTERS // 2
    return textwrap.fill(text if len(text) <= 2 * half else f"{text[:half]}…{text[-half:]}", columns)


def measure_name(rows: Sequence[Row]) -> str:
    names = {"set size" if "mean_set_size" in row else "interval width" for row in rows}
    return " or ".join(sorted(names))


def _varying(rows: Sequence[Row]) -> list[str]:
    """What tells the rows apart. A single row is named by its design."""
    return [name for name in LABELS if len({row[name] for row in rows}) > 1] or ["design"]


def _spell(row: Row, names: Sequence[str]) -> str:
    return " · ".join(f"{row[name] * 100:g}%" if name == "confidence_level" else row[name] for name in names)


def _series_labels(rows: Sequence[Row]) -> list[str]:
    names = _varying(rows)
    return [wrap_label(_spell(row, names), LEGEND_COLUMNS) for row in rows]


def _row_labels(rows: Sequence[Row]) -> list[tuple[str, bool]]:
    """Each label, and whether it is a heading: a design with several rows is named once, above them."""
    names, labels = _varying(rows), []
    grouped = names[0] == "design" and len(names) > 1
    for design, own in groupby(rows, lambda row: row["design"]):
        labels += [(wrap_label(design), True)] * grouped
        labels += [(wrap_label(_spell(row, names[1:] if grouped else names)), False) for row in own]
    return labels


def _label_rows(ax: Any, rows: Sequence[Row]) -> Array:
    """Label the vertical axis, in units of a line of text, and return where each row is."""
    labels, headings = zip(*_row_labels(rows), strict=True)
    heights = np.array([count_lines(label) + ROW_GAP for label in labels])
    places = heights.cumsum() - heights / 2
    ax.set_yticks(places, labels, fontsize="small", **PLAIN)
    ax.set_ylim(heights.sum(), 0)
    ax.grid(axis="y", alpha=0.25)
    for tick in compress(ax.yaxis.get_major_ticks(), headings):
        tick.label1.set_fontweight("bold")
        tick.tick1line.set_visible(False)
        tick.gridline.set_visible(False)
    return np.compress(np.logical_not(headings), places)


def _legend_columns(labels: Sequence[str]) -> int:
    return min(max(LEGEND_COLUMNS // (max(map(len, labels)) + 8), 1), len(labels))


def _column(rows: Sequence[Row], name: str) -> Array:
    return np.array([row[name] for row in rows], np.float64)


def _error_bars(rows: Sequence[Row]) -> Array:
    """Their lengths below and above, cut at 0 and 1. One replicate gives no standard error, and no bar."""
    coverage = _column(rows, "coverage")
    bars: Array = np.minimum(ERROR_BAR_SES * np.nan_to_num(_column(rows, "coverage_se")), [coverage, 1 - coverage])
    return bars


def _draw_coverage(ax: Any, rows: Sequence[Row], y: Array) -> None:
    levels = np.unique(_column(rows, "confidence_level"))
    ax.vlines(levels, *ax.get_ylim(), color=GUIDE, linestyle="--", linewidth=1, label="nominal")
    ax.errorbar(
        _column(rows, "coverage"), y, xerr=_error_bars(rows), fmt="o", color="C0", markersize=5, capsize=3,
        label=f"coverage ± {ERROR_BAR_SES} s.e.",
    )  # fmt: skip
    finite, misses = _column(rows, "finite_coverage"), _column(rows, "misses_level") > 0
    if (apart := abs(finite - _column(rows, "coverage")) > VISIBLY_APART).any():
        ax.plot(finite[apart], y[apart], "o", color="C0", markerfacecolor="none", markersize=5, label="of finite")
    if misses.any():
        ax.plot(finite[misses], y[misses], "X", color=MISSED, markersize=9, zorder=3, label="misses its level")
    if not np.isnan(expected := _column(rows, "expected_coverage")).all():
        ax.plot(expected, y, "|", color="C1", markersize=14, markeredgewidth=1.5, label="expected")
    # Without a least span, a difference in the fourth decimal would fill the axes.
    ax.update_datalim([(levels.min() - 0.02, 0), (min(levels.max() + 0.02, 1), 0)])
    ax.autoscale_view()
    ax.set_xlabel("coverage")
    legend_below(ax, 3, *ax.get_legend_handles_labels())


def _draw_widths(ax: Any, rows: Sequence[Row], y: Array) -> None:
    # The median size of a set is the same whole number for almost any design.
    of_sets = all("mean_set_size" in row for row in rows)
    widths = _column(rows, "mean_set_size" if of_sets else "median_width")
    finite = np.isfinite(widths)
    ax.plot(widths[finite], y[finite], "o", color="C0", markersize=5, clip_on=False)
    least, most = (widths[finite].min(), widths[finite].max()) if finite.any() else (0, 0)
    is_log = least > 0 and most > LINEAR_SPAN * least
    # The room on the right is for the values.
    if is_log:
        ax.set(xscale="log", xlim=(least / 2, most * (most / least) ** 0.4))
    else:
        ax.set_xlim(0, 1.3 * most or 1)
        ax.locator_params(axis="x", nbins=4)
    ax.xaxis.set_major_formatter(tick_label)
    ax.xaxis.set_minor_formatter("")
    if not finite.any():
        ax.set_xticks([])
    edge = ax.get_yaxis_transform()
    words = {"textcoords": "offset points", "va": "center", "fontsize": "small"}
    for place, width in zip(y, widths.tolist(), strict=True):
        if np.isfinite(width):
            ax.annotate(format_cell(width), (width, place), (6, 0), **words)
        else:
            ax.plot(1, place, ">", color=MISSED, transform=edge, clip_on=False)
            ax.annotate("infinite", (1, place), (-7, 0), xycoords=edge, ha="right", color=MISSED, **words)
    ax.set_xlabel(f"{'mean' if of_sets else 'median'} {measure_name(rows)}" + " (log scale)" * bool(is_log))


def _draw_bands(ax: Any, rows: Sequence[Row], column: str) -> None:
    bands = sorted({row[column] for row in rows}, key=lambda band: int(str(band).partition("-")[0]))
    series: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        series.setdefault(tuple(row[name] for name in LABELS), []).append(row)
    for level in {row["confidence_level"] for row in rows}:
        ax.axhline(level, color=GUIDE, linestyle="--", linewidth=1)
    # Side by side within a band, so that error bars do not hide each other.
    shifts = (np.arange(len(series)) - (len(series) - 1) / 2) * min(0.06, 0.5 / len(series))
    handles = [
        ax.errorbar(
            [bands.index(row[column]) + shift for row in own], _column(own, "coverage"), _error_bars(own),
            marker=marker, markersize=4, linewidth=1.2,
        )
        for own, shift, marker in zip(series.values(), shifts, cycle(MARKERS))
    ]  # fmt: skip
    ax.set_xticks(range(len(bands)), [str(band).replace("-", "–\n") for band in bands], fontsize="small")
    ax.set_xlim(-0.5, len(bands) - 0.5)
    ax.set(xlabel="degree of the test node" if column == "degree" else "wave", ylabel="coverage")
    if len(series) > 1:
        labels = _series_labels([own[0] for own in series.values()])
        legend_below(ax, _legend_columns(labels), handles, labels)
