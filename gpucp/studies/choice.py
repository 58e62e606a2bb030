"""What a study's rows come to: which miss their level, and which to choose."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpucp.display import format_cell
from gpucp.plots.tables import LABELS, Row

# A row misses its level if its finite intervals fall short by this many standard errors. At two, a study of
# twenty exact rows would often accuse one.
MISS_SES = 3
# Rows that serve within this of the largest share are told apart by their widths.
SERVES_ALIKE = 0.05
CLOSE_SES = 2


def choose(rows: Sequence[Row]) -> Row | None:
    """Of the rows at the first level that keep it and serve about the most nodes, the narrowest."""
    return min(_serving(rows), key=lambda row: (_size(row), -row["served_share"]), default=None)


def verdicts(rows: Sequence[Row], labels: int | None) -> list[str]:
    lines = [
        f"{_name(row, rows)} misses its level of {row['confidence_level']:g}: it covers {row['finite_coverage']:.3f}"
        + " of the nodes that it serves" * (row["infinite_share"] > 0)
        + "."
        for row in rows
        if row["misses_level"]
    ]
    if labels is None:
        return lines
    short = {row["design"]: row["labels"] for row in rows if row["labels"] < (1 - SERVES_ALIKE) * labels}
    lines += [
        f"{design} finds only {found:,.0f} of the {labels:,} labels, on average." for design, found in short.items()
    ]
    if len(_compared(rows)) < 2:
        return lines
    if (best := choose(rows)) is None:
        return [*lines, f"Choose none: with {labels:,} labels, no design serves any node at its level."]
    measure = "mean set size" if "mean_set_size" in best else "median width"
    narrowest = f", with the smallest {measure}, {format_cell(_size(best))}, of those that serve about as many"
    served = f"it keeps its level and serves {best['served_share']:.0%} of the nodes that are left"
    close = [
        _name(row, rows)
        for row in _serving(rows)
        if row is not best and _size(row) <= _size(best) + CLOSE_SES * np.hypot(row["width_se"], best["width_se"])
    ]
    doubt = f" Too close to tell from it in so few replicates: {'; '.join(close)}." * bool(close)
    return [*lines, f"Choose {_name(best, rows)}: {served}{narrowest * bool(np.isfinite(_size(best)))}.{doubt}"]


def _serving(rows: Sequence[Row]) -> list[Row]:
    kept = [row for row in _compared(rows) if not row["misses_level"] and row["served_share"] > 0]
    most = max((row["served_share"] for row in kept), default=0)
    return [row for row in kept if row["served_share"] >= most - SERVES_ALIKE]


def _compared(rows: Sequence[Row]) -> list[Row]:
    def task(row: Row) -> tuple[float, bool]:
        return row["confidence_level"], "mean_set_size" in row

    return [row for row in rows if task(row) == task(rows[0])]


def _size(row: Row) -> float:
    return float(row["mean_set_size" if "mean_set_size" in row else "median_width"])


def _name(row: Row, rows: Sequence[Row]) -> str:
    others = [row[name] for name in LABELS[1:3] if len({each[name] for each in rows}) > 1]
    return " with ".join([row["design"], *[", ".join(others)] * bool(others)])
