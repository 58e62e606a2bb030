"""The plot of a fit's intervals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpucp.backend import Array
from gpucp.plots.common import (
    LINEAR_SPAN,
    MISSED,
    legend_below,
    own_axes,
    require_extra,
    tick_label,
)

# More intervals than this would share pixels.
MOST_INTERVALS = 1000


def plot_intervals(
    prediction: Array, lower: Array, upper: Array, named_levels: Sequence[float], truth: Array, ax: Any
) -> Any:
    """Draw the intervals in the order of their predictions, and return the axes.

    `truth` has a value, or NaN, for each node. An infinite limit runs off the axes.
    Of many nodes an evenly spaced thousand are drawn, and the legend's coverage still counts all.
    """
    levels = np.array(named_levels)
    lower, upper = (limit.reshape(len(prediction), -1) for limit in (lower, upper))
    covered, known = (lower <= truth[:, None]) & (truth[:, None] <= upper), ~np.isnan(truth)
    ranks = np.linspace(0, len(prediction) - 1, min(len(prediction), MOST_INTERVALS)).round().astype(int)
    shown, x = np.argsort(prediction, kind="stable")[ranks], ranks + 1

    ax = own_axes(ax, 5)
    bottom, top = _fit_values(ax, np.column_stack([prediction, truth, lower, upper])[shown])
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
    ax.plot(x, prediction[shown], color="C0", marker="_" if len(x) < 50 else "", label="prediction")

    inside = covered[:, levels.argmax()]
    for chosen, marker, color, label in (
        (inside[shown], ".", "0.25", "true value"),
        ((known & ~inside)[shown], "x", MISSED, "true value, missed" + " at every level" * (len(levels) > 1)),
    ):
        if chosen.any():
            ax.plot(x[chosen], truth[shown][chosen], marker, color=color, markersize=2.5 + thickness, label=label)
    ax.set_xlabel("nodes, by prediction" + f" ({len(shown):,} of {len(prediction):,})" * (len(shown) < len(prediction)))
    ax.set_ylabel("target")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    for line in legend_below(ax, 2, *ax.get_legend_handles_labels()).get_lines():
        line.set_linewidth(2)
    return ax


def _fit_values(ax: Any, values: Array) -> tuple[float, float]:
    """Scale the vertical axis to the finite values, and return its limits."""
    finite = values[np.isfinite(values)]
    if len(sizes := np.abs(finite[finite != 0])) and sizes.max() > LINEAR_SPAN * np.median(sizes):
        # Limits can be zero or negative, so the axis is linear around zero.
        ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(np.quantile(sizes, 0.02))))
    if len(sizes) and np.ptp(finite) > 1000:
        ax.yaxis.set_major_formatter(tick_label)
    ax.update_datalim(np.column_stack([np.ones(len(finite)), finite]))
    ax.autoscale_view()
    bottom, top = ax.set_ylim(ax.get_ylim())
    return bottom, top
