"""The plots and tables of an estimate's report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucp.backend import Array
from gpucp.plots.common import GUIDE, PLAIN, legend_below, require_extra, tick_label
from gpucp.plots.studies import wrap_label
from gpucp.plots.tables import Row

# More than these would share pixels or colours. The largest are drawn.
MOST_TREES, MOST_CLASSES, MOST_PEOPLE, MOST_POINTS = 10, 6, 5000, 1000
NO_ANSWER = "0.8"


@dataclass(frozen=True)
class Recruiting:
    """By place in the survey. Recruiters come first, and a seed's is -1."""

    ids: Array
    recruiters: Array
    waves: Array
    seeds: Array
    # For people 1, 2, 3 and 4 referrals apart.
    pairs: Array
    correlations: Array
    counts: Mapping[str, Any]


@dataclass(frozen=True)
class Course:
    """A sample in the order of its growth. `values` are NaN, numbers, or positions among `classes`."""

    target: str
    sample: str
    values: Array
    weights: Array
    classes: Sequence[str] | None
    are_shares: bool
    # One for each class, or one for the mean.
    estimates: Array
    lower: Array
    upper: Array
    recruiting: Recruiting | None

    @property
    def shown(self) -> list[int]:
        """The estimates that get a plot. Of two classes, one says it all."""
        largest = np.argsort(-self.estimates, kind="stable")[:MOST_CLASSES].tolist()
        return largest[1:] if len(self.estimates) == 2 else sorted(largest)

    def measure(self, column: int) -> str:
        if self.classes is None:
            return "share" if self.are_shares else "mean"
        return wrap_label(f"share of {self.classes[column]}")

    def running(self, column: int, chosen: Array | slice = slice(None)) -> Array:
        """The estimate from the first one, two, three... of the chosen."""
        known = ~np.isnan(values := self.values[chosen])
        values = np.nan_to_num(values) if self.classes is None else values == column
        weights = self.weights[chosen] * known
        with np.errstate(invalid="ignore"):
            running: Array = np.cumsum(weights * values) / np.cumsum(weights)
        return running

    def kinds(self) -> tuple[Array, list[str]]:
        """Each observation's class, or its quartile, with -1 for no answer."""
        known = ~np.isnan(self.values)
        if self.are_shares:
            return np.where(known, self.values, -1).astype(int), list(self.classes or ("0", "1"))
        cuts = np.unique(np.quantile(self.values[known], [0.25, 0.5, 0.75, 1], method="lower"))
        return np.where(known, np.searchsorted(cuts, self.values), -1), [f"up to {cut:.6g}" for cut in cuts]


def draw_growth(ax: Any, course: Course, column: int) -> None:
    running = course.running(column)
    _draw_running(ax, running, color="C0")
    _frame_estimate(ax, course, column, running[len(running) // 20 :])
    ax.set_xlabel("respondents, by wave" if course.recruiting else "observations")


def draw_seeds(ax: Any, course: Course, recruiting: Recruiting, column: int) -> None:
    seeds = _largest_trees(recruiting)[:MOST_TREES]
    curves = [course.running(column, recruiting.seeds == seed) for seed in seeds]
    lines = [_draw_running(ax, curve, marker="o", markevery=[-1], markersize=4, linewidth=1.2) for curve in curves]
    _frame_estimate(ax, course, column, np.concatenate([curve[len(curve) // 4 :] for curve in curves]))
    ax.set_xlabel("respondents of one seed, by wave")
    legend_below(ax, 5, lines, [wrap_label(str(name), 12) for name in recruiting.ids[seeds].tolist()])


def draw_forest(ax: Any, course: Course, recruiting: Recruiting) -> None:
    """Waves go down. Each person stands over the middle of their descendants."""
    waves, recruiters = recruiting.waves[:MOST_PEOPLE], recruiting.recruiters[:MOST_PEOPLE]
    (kinds, names), x, recruited = course.kinds(), _spread_out(recruiters, waves), recruiters >= 0
    points, kinds = np.column_stack([x, waves]), kinds[:MOST_PEOPLE]
    ties = np.stack([points[recruited], points[recruiters[recruited]]], axis=1)
    ax.add_collection(require_extra("matplotlib.collections").LineCollection(ties, colors="0.7", linewidths=0.6))
    common = sorted(np.argsort(-np.bincount(kinds[kinds >= 0], minlength=len(names)), kind="stable")[:MOST_CLASSES])
    ordered = require_extra("matplotlib").colormaps["viridis"](np.linspace(0, 0.9, len(common)))
    colors = [f"C{i}" for i in range(len(common))] if course.are_shares else list(ordered)
    groups = [(kinds == kind, color, names[kind]) for kind, color in zip(common, colors, strict=True)]
    groups += [((kinds >= 0) & ~np.isin(kinds, common), "0.2", "other"), (kinds < 0, NO_ANSWER, "no answer")]
    size = np.clip(6000 / len(x), 4, 30) * np.where(recruited, 1, 3)
    drawn = [
        (ax.scatter(*points[chosen].T, s=size[chosen], color=color, linewidths=0, zorder=2), wrap_label(name, 20))
        for chosen, color, name in groups
        if chosen.any()
    ]
    ax.set(xticks=[], ylabel="wave", ylim=(waves.max() + 0.5, -0.5))
    ax.margins(x=0.01)
    ax.locator_params(axis="y", integer=True)
    ax.spines["bottom"].set_visible(False)
    for handle in legend_below(ax, MOST_CLASSES + 2, *zip(*drawn, strict=True)).legend_handles:
        handle.set_sizes([30])


def seed_rows(course: Course, recruiting: Recruiting) -> list[Row]:
    return [
        {"seed": str(recruiting.ids[seed]), "respondents": int(own.sum()), "waves": int(recruiting.waves[own].max())}
        | {course.measure(column): float(course.running(column, own)[-1]) for column in course.shown}
        for seed in _largest_trees(recruiting)[: 5 * MOST_TREES]
        for own in [recruiting.seeds == seed]
    ]


def mixing_rows(course: Course, recruiting: Recruiting) -> list[Row]:
    """For each kind of recruiter, and then for all, the share of each kind among their recruits."""
    (kinds, names), recruited = course.kinds(), recruiting.recruiters >= 0
    theirs, own = kinds[recruiting.recruiters[recruited]], kinds[recruited]
    theirs, own = (each[(theirs >= 0) & (own >= 0)] for each in (theirs, own))
    common = sorted(np.argsort(-np.bincount(own, minlength=len(names)), kind="stable")[:MOST_CLASSES])
    groups = [(names[kind], theirs == kind) for kind in common] + [("anyone", theirs >= 0)]
    return [
        {"recruiter": name, "recruits": int(chosen.sum())}
        | {f"share {names[kind]}": float((own[chosen] == kind).mean()) for kind in common}
        for name, chosen in groups
        if chosen.any()
    ]


def distance_rows(recruiting: Recruiting) -> list[Row]:
    return [
        {"referrals apart": distance, "pairs": int(pairs), "correlation": float(correlation) if pairs else np.nan}
        for distance, (pairs, correlation) in enumerate(zip(recruiting.pairs, recruiting.correlations, strict=True), 1)
    ]


def _largest_trees(recruiting: Recruiting) -> Array:
    seeds, sizes = np.unique(recruiting.seeds, return_counts=True)
    largest: Array = seeds[np.argsort(-sizes, kind="stable")]
    return largest


def _draw_running(ax: Any, running: Array, **style: Any) -> Any:
    places = np.unique(np.linspace(0, len(running) - 1, MOST_POINTS).astype(int))
    return ax.plot(places + 1, running[places], **style)[0]


def _frame_estimate(ax: Any, course: Course, column: int, values: Array) -> None:
    """The final estimate and its interval, on an axis that the first few observations do not stretch."""
    limits = [course.lower[column], course.upper[column]]
    inside = np.array([*values, *limits, course.estimates[column]])
    least, most = inside[np.isfinite(inside)].min(), inside[np.isfinite(inside)].max()
    margin = 0.1 * (most - least) or 0.5
    bottom, top = ax.set_ylim(least - margin, most + margin)
    ax.axhspan(*np.clip(limits, bottom, top), color="C0", alpha=0.1, linewidth=0)
    ax.axhline(course.estimates[column], color=GUIDE, linestyle="--", linewidth=1)
    ax.yaxis.set_major_formatter(tick_label)
    ax.locator_params(axis="x", integer=True)
    ax.set_ylabel(course.measure(column), **PLAIN)


def _spread_out(recruiters: Array, waves: Array) -> Array:
    """Each leaf takes a unit of width, and each tree one more. The last entries stand for the seeds' recruiter."""
    by_wave = np.split(np.arange(len(waves)), np.flatnonzero(np.diff(waves)) + 1)
    widths, lefts = np.zeros((2, len(waves) + 1))
    for people in reversed(by_wave):
        widths[people] = np.maximum(widths[people], 1) + (waves[people] == 0)
        np.add.at(widths, recruiters[people], widths[people])
    for people in by_wave:
        before, theirs = np.cumsum(widths[people]) - widths[people], recruiters[people]
        eldest = np.maximum.accumulate(np.where(np.diff(theirs, prepend=-2) != 0, before, 0))
        lefts[people] = lefts[theirs] + before - eldest + (waves[people] == 1) / 2
    places: Array = (lefts + widths / 2)[:-1]
    return places
