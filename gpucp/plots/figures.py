"""Matplotlib plots of studies and of intervals. They follow the user's style and change none of it."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from importlib import import_module
from itertools import compress, cycle, groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.conformal.classifier import ConformalClassifier
from gpucp.display import format_cell
from gpucp.errors import InputError, check_choice
from gpucp.studies.summary import LABELS, Row, StudyResult

if TYPE_CHECKING:
    from gpucp.conformal.results import Intervals

# A user's label is never mathematics or TeX.
PLAIN = {"parse_math": False, "usetex": False}
LABEL_COLUMNS, LEGEND_COLUMNS, LABEL_CHARACTERS = 40, 64, 120
LINE_INCHES = 0.15
ROW_GAP = 0.7  # in lines
ERROR_BAR_SES = 2
# A larger ratio of the largest value to the smallest gets a log axis.
LINEAR_SPAN = 30
# More intervals than this would share pixels.
MOST_INTERVALS = 1000
MARKERS = "osD^vP*"
GUIDE, MISSED = "0.5", "#d62728"
LEGEND_BELOW = {"loc": "upper center", "frameon": False, "fontsize": "small"}


def require_extra(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError('plots and reports need Matplotlib and Jinja2: pip install ".[plots]"') from error


def plot_study(result: StudyResult, kind: str = "coverage", ax: Any = None) -> Any:
    """Draw "coverage", "width", "degree" or "wave" on `ax` or on a new figure, and return the axes.

    Error bars reach two standard errors to each side.
    """
    if check_choice("kind", kind, ("coverage", "width", "degree", "wave")) in ("coverage", "width"):
        rows = result.rows()
        ax = _axes(ax, rows_height(rows))
        (_draw_coverage if kind == "coverage" else _draw_widths)(ax, rows, _label_rows(ax, rows))
        return ax
    rows = result.degree_rows() if kind == "degree" else result.wave_rows()
    if not rows:
        raise InputError('kind="wave" needs a design with waves, and a walk has none')
    ax = _axes(ax, bands_height(result.rows()))
    _draw_bands(ax, rows, kind)
    return ax


def rows_height(rows: Sequence[Row]) -> float:
    """The inches that a "coverage" or "width" plot needs."""
    return 1.2 + LINE_INCHES * sum(_lines(label) + ROW_GAP for label, _ in _row_labels(rows))


def bands_height(rows: Sequence[Row]) -> float:
    """The inches that a "degree" or "wave" plot needs, with its legend."""
    labels = _series_labels(rows)
    return 3.2 + 0.19 * sum(map(_lines, labels)) / _legend_columns(labels)


def wrap_label(text: str, columns: int = LABEL_COLUMNS) -> str:
    """A long name loses its middle, since names of designs differ at their ends."""
    text = "".join(character if character.isprintable() else " " for character in text)
    half = LABEL_CHARACTERS // 2
    return textwrap.fill(text if len(text) <= 2 * half else f"{text[:half]}…{text[-half:]}", columns)


def measure_name(rows: Sequence[Row]) -> str:
    names = {"set size" if row["score"] in ConformalClassifier.scores else "interval width" for row in rows}
    return " or ".join(sorted(names))


def plot_intervals(intervals: Intervals, truth: Any = None, ax: Any = None) -> Any:
    """Draw the intervals in the order of their predictions, and return the axes.

    `truth` has a value, or NaN, for each of `intervals.nodes`. An infinite limit runs off the axes.
    Of many nodes an evenly spaced thousand are drawn, and the legend's coverage still counts all.
    """
    if not len(intervals):
        raise InputError("there are no intervals to plot")
    truth = _checked_truth(truth, len(intervals))
    levels = np.atleast_1d(intervals.confidence_level)
    lower, upper = (limit.reshape(len(intervals), -1) for limit in (intervals.lower, intervals.upper))
    covered, known = (lower <= truth[:, None]) & (truth[:, None] <= upper), ~np.isnan(truth)
    ranks = np.linspace(0, len(intervals) - 1, min(len(intervals), MOST_INTERVALS)).round().astype(int)
    shown, x = np.argsort(intervals.prediction, kind="stable")[ranks], ranks + 1

    ax = _axes(ax, 5)
    bottom, top = _fit_values(ax, np.column_stack([intervals.prediction, truth, lower, upper])[shown])
    thickness, blues = float(np.clip(300 / len(shown), 0.6, 5)), require_extra("matplotlib").colormaps["Blues"]
    for shade, level in enumerate(np.argsort(-levels)):
        facts = [f"{levels[level] * 100:g}% interval"]
        if known.any():
            facts.append(f"covers {covered[known, level].mean():.1%}")
        if n_infinite := int((np.isinf(lower[:, level]) | np.isinf(upper[:, level])).sum()):
            facts.append(f"{n_infinite:,} infinite")
        ax.vlines(
            x, *np.clip([lower[shown, level], upper[shown, level]], bottom, top), linewidth=thickness,
            color=blues(0.25 + 0.45 * shade / len(levels)), label=", ".join(facts),
        )  # fmt: skip
    ax.plot(x, intervals.prediction[shown], color="C0", marker="_" if len(x) < 50 else "", label="prediction")

    inside = covered[:, levels.argmax()]
    for chosen, marker, color, label in (
        (inside[shown], ".", "0.25", "true value"),
        ((known & ~inside)[shown], "x", MISSED, "true value, missed" + " at every level" * (len(levels) > 1)),
    ):
        if chosen.any():
            ax.plot(x[chosen], truth[shown][chosen], marker, color=color, markersize=2.5 + thickness, label=label)
    ax.set_xlabel("nodes, by prediction" + f" ({len(shown):,} of {len(intervals):,})" * (len(shown) < len(intervals)))
    ax.set_ylabel("target")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    for line in _legend_below(ax, 2, *ax.get_legend_handles_labels()).get_lines():
        line.set_linewidth(2)
    return ax


def _axes(ax: Any, height: float) -> Any:
    if ax is None:
        return require_extra("matplotlib.pyplot").subplots(figsize=(8, height), layout="constrained")[1]
    if not isinstance(ax, require_extra("matplotlib.axes").Axes):
        raise InputError(f"ax must be one Matplotlib Axes, got {type(ax).__name__}")
    return ax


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
    heights = np.array([_lines(label) + ROW_GAP for label in labels])
    places = heights.cumsum() - heights / 2
    ax.set_yticks(places, labels, fontsize="small", **PLAIN)
    ax.set_ylim(heights.sum(), 0)
    ax.grid(axis="y", alpha=0.25)
    for tick in compress(ax.yaxis.get_major_ticks(), headings):
        tick.label1.set_fontweight("bold")
        tick.tick1line.set_visible(False)
        tick.gridline.set_visible(False)
    return np.compress(np.logical_not(headings), places)


def _lines(label: str) -> int:
    return label.count("\n") + 1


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
    if not np.isnan(expected := _column(rows, "expected_coverage")).all():
        ax.plot(expected, y, "|", color="C1", markersize=14, markeredgewidth=1.5, label="expected")
    # Without a least span, a difference in the fourth decimal would fill the axes.
    ax.update_datalim([(levels.min() - 0.02, 0), (min(levels.max() + 0.02, 1), 0)])
    ax.autoscale_view()
    ax.set_xlabel("coverage")
    _legend_below(ax, 3, *ax.get_legend_handles_labels())


def _draw_widths(ax: Any, rows: Sequence[Row], y: Array) -> None:
    widths = _column(rows, "median_width")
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
    ax.xaxis.set_major_formatter(_tick_label)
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
    ax.set_xlabel(f"median {measure_name(rows)}" + " (log scale)" * bool(is_log))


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
        _legend_below(ax, _legend_columns(labels), handles, labels)


def _legend_below(ax: Any, columns: int, handles: Sequence[Any], labels: Sequence[str]) -> Any:
    from matplotlib.transforms import offset_copy

    lines = max((_lines(label.get_text()) for label in ax.get_xticklabels()), default=1)
    below = offset_copy(ax.transAxes, ax.get_figure(), y=-22 - 10 * lines, units="points")
    # Labels are set afterwards, because older Matplotlibs drop those that start with an underscore.
    legend = ax.legend(
        handles, ["."] * len(handles), ncols=columns, bbox_to_anchor=(0.5, 0), bbox_transform=below, **LEGEND_BELOW
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **PLAIN)
    return legend


def _tick_label(value: float, position: Any = None) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1e12:
            return f"{value / size:.10g}{suffix}"
    return f"{value:g}"


def _checked_truth(truth: Any, n_nodes: int) -> Array:
    if truth is None:
        return np.full(n_nodes, np.nan)
    try:
        values = np.asarray(to_host(truth), np.float64)
    except (TypeError, ValueError):
        raise InputError("truth must be numbers, in the order of the intervals' nodes") from None
    if values.shape != (n_nodes,):
        raise InputError(f"truth must have a value for each of the {n_nodes:,} nodes, got shape {values.shape}")
    return values


def _fit_values(ax: Any, values: Array) -> tuple[float, float]:
    """Scale the vertical axis to the finite values, and return its limits."""
    finite = values[np.isfinite(values)]
    if len(sizes := np.abs(finite[finite != 0])) and sizes.max() > LINEAR_SPAN * np.median(sizes):
        # Limits can be zero or negative, so the axis is linear around zero.
        ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(np.quantile(sizes, 0.02))))
    if len(sizes) and np.ptp(finite) > 1000:
        ax.yaxis.set_major_formatter(_tick_label)
    ax.update_datalim(np.column_stack([np.ones(len(finite)), finite]))
    ax.autoscale_view()
    bottom, top = ax.set_ylim(ax.get_ylim())
    return bottom, top
