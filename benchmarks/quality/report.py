"""The runs as Markdown tables."""

from __future__ import annotations

import numpy as np
import pandas as pd
from tabulate import tabulate

from benchmarks.quality.problems import PROBLEMS

SHARES = ("finite", "coverage", "hub coverage", "worst class")
FIGURES = (*SHARES, "interval score", "median width", "set size", "CPU ms")


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """Means over the runs, where coverage counts each run by its finite share. Time is the median."""
    keys, weights = [runs[name] for name in ("problem", "design", "contender")], runs.get("finite", 1.0)
    weights = pd.Series(weights, runs.index).fillna(1)
    summary = runs.groupby(keys, sort=False).mean(numeric_only=True)
    summary["coverage"] = (runs["coverage"] * weights).groupby(keys).sum() / weights.groupby(keys).sum()
    summary["worst class"] = summary.filter(regex=r"^class \d").min(axis=1)
    return summary.assign(**{"CPU ms": 1000 * runs["cpu seconds"].groupby(keys).median()}).reset_index()


def markdown(runs: pd.DataFrame) -> str:
    summary, sections = summarise(runs), []
    for classes, noun in ((False, "Intervals"), (True, "Sets")):
        for tuned_on, title in ((False, "left aside"), (True, "used in development")):
            names = [name for name, entry in PROBLEMS.items() if (entry.classes, entry.tuned_on) == (classes, tuned_on)]
            if len(rows := summary[summary["problem"].isin(names)]):
                sections.append(f"### {noun}, on targets {title}\n\n{_table(rows.dropna(axis=1, how='all'))}")
    return "\n\n".join([*sections, f"### By design\n\n{_overview(summary)}"])


def _overview(summary: pd.DataFrame) -> str:
    """Means over the targets. A ratio is the geometric mean of gpucp's interval score or set size over a peer's."""
    lines, entries = [], [PROBLEMS[name] for name in summary["problem"]]
    kinds = [
        ("Sets" if each.classes else "Intervals") + (", left aside", ", development")[each.tuned_on] for each in entries
    ]
    for (kind, design), rows in summary.groupby([np.array(kinds), "design"], sort=False):
        loss = np.log(rows["set size" if kind.startswith("Sets") else "interval score"])
        losses, coverage = (each.groupby(rows["contender"], sort=False).mean() for each in (loss, rows["coverage"]))
        ratios = " / ".join(f"{ratio:.2f}" for ratio in np.exp(losses.iloc[0] - losses.iloc[1:]))
        lines.append([kind, design, rows["problem"].nunique(), " / ".join(f"{each:.3f}" for each in coverage), ratios])
    return tabulate(lines, ["Targets", "Design", "Count", "Coverage", "Ratio"], "github", disable_numparse=True)


def _table(rows: pd.DataFrame) -> str:
    """A line for each problem and design, whose cells list the contenders in turn."""
    figures, lines = [name for name in FIGURES if name in rows], []
    for (problem, design), group in rows.groupby(["problem", "design"], sort=False):
        cells = [" / ".join(_number(name, value) for value in group[name]) for name in figures]
        lines.append([problem, design, f"{group['labels'].iloc[0]:,.0f}", *cells])
    headers = [name[0].upper() + name[1:] for name in ("target", "design", "labels", *figures)]
    table = tabulate(lines, headers, "github", disable_numparse=True)
    return f"Each cell gives {' / '.join(rows['contender'].unique())}.\n\n{table}"


def _number(figure: str, value: float) -> str:
    if not np.isfinite(value):
        return "–"
    if figure in SHARES or figure == "set size":
        return f"{value:.3f}" if figure == "coverage" else f"{value:.2f}"
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"
