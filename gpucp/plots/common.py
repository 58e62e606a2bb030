"""What all plots share. They follow the user's Matplotlib style and change none of it."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from gpucp.errors import InputError

# A user's label is never mathematics or TeX.
PLAIN = {"parse_math": False, "usetex": False}
LINE_INCHES = 0.15
# A larger ratio of the largest value to the smallest gets a log axis.
LINEAR_SPAN = 30
GUIDE, MISSED = "0.5", "#d62728"
LEGEND_BELOW = {"loc": "upper center", "frameon": False, "fontsize": "small"}


def require_extra(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError('plots and reports need Matplotlib and Jinja2: pip install ".[plots]"') from error


def own_axes(ax: Any, height: float) -> Any:
    if ax is None:
        return require_extra("matplotlib.pyplot").subplots(figsize=(8, height), layout="constrained")[1]
    if not isinstance(ax, require_extra("matplotlib.axes").Axes):
        raise InputError(f"ax must be one Matplotlib Axes, got {type(ax).__name__}")
    return ax


def count_lines(label: str) -> int:
    return label.count("\n") + 1


def legend_below(ax: Any, columns: int, handles: Sequence[Any], labels: Sequence[str]) -> Any:
    from matplotlib.transforms import offset_copy

    lines = max((count_lines(label.get_text()) for label in ax.get_xticklabels()), default=1)
    below = offset_copy(ax.transAxes, ax.get_figure(), y=-22 - 10 * lines, units="points")
    # Labels are set afterwards, because older Matplotlibs drop those that start with an underscore.
    legend = ax.legend(
        handles, ["."] * len(handles), ncols=columns, bbox_to_anchor=(0.5, 0), bbox_transform=below, **LEGEND_BELOW
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **PLAIN)
    return legend


def tick_label(value: float, position: Any = None) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1e12:
            return f"{value / size:.10g}{suffix}"
    return f"{value:g}"
