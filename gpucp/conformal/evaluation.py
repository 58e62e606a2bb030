"""Intervals or sets against truth that arrives later. On the host."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from gpucp.backend import Array
from gpucp.errors import InputError, name_some
from gpucp.plots.tables import Row, degree_band, degree_bands, render_rows
from gpucp.tables.ids import NodeIds
from gpucp.tables.join import Table, Values, values_for

FEW_VALUES = 30
NO_VALUE = "(missing)"


@dataclass(frozen=True)
class Truth:
    """What has become known of some ids: a table with its target, or only values."""

    nodes: Array
    given: Any
    table: Table | None

    @classmethod
    def of(cls, nodes: Array, truth: Any, y: Any, ids: Any) -> Truth:
        if y is None and (ids is not None or len(getattr(truth, "columns", ())) > 1):
            raise InputError("a table of truth needs y, the name of its target column")
        table = None if y is None else Table.of(truth, y, ids, [])
        if table is not None and ids is not None:
            predicted, told = NodeIds(np.sort(nodes)), table.node_ids().values
            if (predicted.find(told) < 0).all():
                raise InputError(
                    f"the truth is for {name_some(told, 3) or 'nobody'}, and the predictions are for other ids: "
                    f"{name_some(nodes, 3)}{predicted.hint(told)}"
                )
        return cls(nodes, truth, table)

    def target(self, classify: bool) -> Values:
        if self.table is None:
            return values_for(self.nodes, self.given, "truth", classify)
        return self.table.values_at(self.nodes, None, "y", classify)

    def column(self, by: Any, classify: bool) -> Values:
        if not isinstance(by, str):
            return values_for(self.nodes, by, "by", classify)
        if self.table is None:
            raise InputError(
                f"by is {by!r}, but the truth is no table: pass the table and y, or the values by id", "by"
            )
        return self.table.values_at(self.nodes, by, "by", classify)


@dataclass(frozen=True)
class Outcomes:
    """A row for each node and a column for each level. A width is infinite where nothing is ruled out."""

    truth: Values
    covered: Array
    widths: Array
    are_sets: bool

    @classmethod
    def of_intervals(cls, truth: Truth, lower: Array, upper: Array, infinite: Array) -> Outcomes:
        known, (lower, upper) = truth.target(False), (limit.reshape(len(limit), -1) for limit in (lower, upper))
        infinite = infinite.reshape(lower.shape) | np.isinf(lower) | np.isinf(upper)
        widths = np.where(infinite, np.inf, upper - np.where(infinite, 0, lower))
        return cls(known, (lower <= known.numbers[:, None]) & (known.numbers[:, None] <= upper), widths, False)

    @classmethod
    def of_sets(cls, truth: Truth, classes: Sequence[str], included: Array, infinite: Array) -> Outcomes:
        """`included` has an axis of nodes, of the classes and then an unseen one, and of levels."""
        from gpucp.tables.covariates import spelled

        known = truth.target(True)
        names = spelled(np.asarray(known.classes))
        if names and not set(names) & set(classes):
            raise InputError(f"the truth has the classes {name_some(names)}, but the sets have {name_some(classes)}")
        columns = np.array([*(classes.index(name) if name in classes else len(classes) for name in names), 0])
        own = columns[np.nan_to_num(known.numbers, nan=-1).astype(np.int64)]
        sizes = np.where(infinite.reshape(len(own), -1), np.inf, included[:, :-1].sum(axis=1))
        return cls(known, included[np.arange(len(own)), own], sizes, True)


@dataclass(frozen=True, repr=False)
class Evaluation:
    """A row for each level, and one more for each level and group. With one level its columns are attributes too."""

    overall: Sequence[Row]
    groups: Sequence[Row]
    n_known: int
    n_predicted: int

    @classmethod
    def of(
        cls, outcomes: Outcomes, levels: Sequence[float | None], truth: Truth, by: Any, degrees: Array | None
    ) -> Evaluation:
        if not (known := ~np.isnan(outcomes.truth.numbers)).any():
            raise InputError(f"the truth has no value for any of the predicted nodes, such as {name_some(truth.nodes)}")
        rows, (name, labels, codes) = [], ("", [], known) if by is None else _groups(by, outcomes, truth, degrees)
        for column, level in enumerate(levels):
            chosen = [({name: label}, known & (codes == code)) for code, label in enumerate(labels)]
            for group, nodes in [({}, known), *chosen]:
                if nodes.any():
                    rows.append((group, {"confidence_level": level} | _measures(outcomes, nodes, column)))
        overall, groups = [row for group, row in rows if not group], [group | row for group, row in rows if group]
        return cls(overall, groups, int(known.sum()), len(known))

    def to_frame(self) -> Any:
        """The groups' rows if there are any, and otherwise the overall ones."""
        import pandas as pd

        return pd.DataFrame(self.groups or self.overall)

    def title(self) -> str:
        return f"The truth is known for {self.n_known:,} of the {self.n_predicted:,} predicted nodes."

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "overall" or name not in self.overall[0]:
            raise AttributeError(f"Evaluation has no attribute {name!r}")
        values = [row[name] for row in self.overall]
        return values[0] if len(values) == 1 else np.array(values)

    def __repr__(self) -> str:
        return self.title() + "\n" + "\n\n".join(render_rows(rows) for rows in (self.overall, self.groups) if rows)

    def _repr_html_(self) -> str:
        tables = (render_rows(rows, style="html") for rows in (self.overall, self.groups) if rows)
        return f"<p>{escape(self.title())}</p>{''.join(tables)}"


def _measures(outcomes: Outcomes, nodes: Array, level: int) -> Row:
    covered, widths = outcomes.covered[nodes, level], outcomes.widths[nodes, level]
    finite = np.isfinite(widths)

    def of_finite(values: Array) -> float:
        return float(values[finite].mean()) if finite.any() else np.nan

    sizes = {"mean_set_size": of_finite(widths), "single_class_share": float((widths == 1).mean())}
    return {
        "tests": len(covered),
        "coverage": float(covered.mean()),
        "coverage_se": float(covered.std() / np.sqrt(len(covered) - 1)) if len(covered) > 1 else np.nan,
        "finite_coverage": of_finite(covered),
        **(sizes if outcomes.are_sets else {"median_width": float(np.median(widths))}),
        "infinite_share": float(1 - finite.mean()),
    }


def _groups(by: Any, outcomes: Outcomes, truth: Truth, degrees: Array | None) -> tuple[str, list[Any], Array]:
    """The grouping's name, its labels, and each node's position among them."""
    name = by if isinstance(by, str) else "group"
    if name == "degree":
        if degrees is None and truth.table is None:
            raise InputError('by="degree" needs a fit with a graph, or a table with a column "degree"', 'by="degree"')
        degrees = truth.column(by, False).numbers if degrees is None else degrees
        bands = degree_bands(np.nan_to_num(degrees))
        labels: list[Any] = [degree_band(band) for band in range(bands.max() + 1)]
        return name, [*labels, NO_VALUE], np.where(np.isnan(degrees), len(labels), bands)
    values = outcomes.truth if name == "class" and outcomes.are_sets else _as_groups(truth, by)
    labels = np.asarray(values.classes).tolist()
    return name, [*labels, NO_VALUE], np.nan_to_num(values.numbers, nan=len(labels))


def _as_groups(truth: Truth, by: Any) -> Values:
    """A column of many numbers is cut at its quartiles."""
    try:
        numbers = truth.column(by, False).numbers
    except InputError:
        return truth.column(by, True)
    known = numbers[~np.isnan(numbers)]
    if len(np.unique(known)) <= FEW_VALUES and (known % 1 == 0).all():
        return truth.column(by, True)
    cuts = np.unique(np.quantile(known, [0.25, 0.5, 0.75, 1], method="lower"))
    labels = np.array([f"up to {cut:.6g}" for cut in cuts], object)
    return Values(np.where(np.isnan(numbers), np.nan, np.searchsorted(cuts, numbers)), labels)
