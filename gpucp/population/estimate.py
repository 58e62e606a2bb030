"""`estimate` and its result."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucp.backend import Array
from gpucp.backend.streams import Streams
from gpucp.conformal.quantiles import exact_level
from gpucp.designs.data import NodeData
from gpucp.designs.estimation import are_shares, estimate_population, target_name
from gpucp.designs.sample import Sample
from gpucp.display import Tabular
from gpucp.errors import InputError
from gpucp.graph.edges import check_flag
from gpucp.io.delimited import NUMBER
from gpucp.io.files import PathLike
from gpucp.plots.surveys import Course
from gpucp.plots.tables import Row, render_rows
from gpucp.population.course import course_of
from gpucp.tables.covariates import FOR_CLASSES
from gpucp.tables.join import Table

FIGURES = ("estimate", "lower", "upper", "standard_error", "unweighted")
FEW_CODES = 5


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Tabular):
    """For a mean the figures are numbers. For shares of `classes` they are arrays, in that order."""

    estimate: Any
    lower: Any
    upper: Any
    standard_error: Any
    # The sample's own mean, without weights.
    unweighted: Any
    classes: Array | None
    confidence_level: float
    # What is estimated and what the interval promises, then whatever changes that, then what was used and assumed.
    guarantee: str
    caveats: Sequence[str]
    facts: Sequence[str]
    course: Course

    @property
    def details(self) -> list[str]:
        return [*self.caveats, *self.facts]

    def columns(self) -> dict[str, Array]:
        figures = {name: np.atleast_1d(getattr(self, name)) for name in FIGURES}
        return figures if self.classes is None else {"class": self.classes, **figures}

    def rows(self) -> list[Row]:
        columns = {name: values.tolist() for name, values in self.columns().items()}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _preview(self, style: str) -> str:
        return render_rows(self.rows(), style=style)

    def title(self) -> str:
        return "\n".join([self.guarantee, *self.caveats])

    def report(self, path: PathLike, title: str = "Population estimate") -> None:
        """Write one self-contained HTML file: the estimate as the sample grows, and a survey's recruitment."""
        from gpucp.plots.report import write_estimate_report

        write_estimate_report(self.course, self.columns(), self.title().splitlines(), self.facts, path, title)


def estimate(
    sample: Sample, X: Any, y: Any, *, ids: Any = None, confidence_level: Any = 0.95, classify: bool | None = None,
    random_state: int | None = 0,
) -> Estimate:  # fmt: skip
    """The population's mean of a target, or its share of each class, with a confidence interval.

    `sample` is a survey with degrees, a walk, a crawl or a uniform sample. X, y and `ids` are as in `fit`.
    Text is taken as classes, and `classify=True` takes numbers so too. The mean of 0 and 1 is a share.
    """
    if not isinstance(sample, Sample):
        raise InputError(f"estimate takes a sample, as from read_survey or design.sample, got {type(sample).__name__}")
    if y is None:
        raise InputError("y must name or give the target")
    level, streams = float(exact_level(confidence_level)), Streams.of(random_state)
    data = _bind(sample, Table.of(X, y, ids, []), None if classify is None else check_flag("classify", classify))
    if np.isnan(data.target).all():
        raise InputError(f"{target_name(data)} is missing for every node")
    if (inclusion := sample.batch.inclusion(data)) is None:
        raise InputError(
            f"{sample.scope} says nothing of the population, as nobody's chance of being in it is known; "
            "that takes a respondent-driven survey, a walk or a uniform sample"
        )
    data.require_rows(inclusion.nodes.values)
    found, n = estimate_population(inclusion, data, level, streams), len(inclusion.nodes.values)
    if not (answers := int(found.n_answers[0])):
        raise InputError(f"{target_name(data)} is missing for every node of the sample")

    what = "class shares" if data.n_classes else "share" if are_shares(data) else "mean"
    guarantee = (
        f"The population's {what} of {target_name(data)}, from {answers:,} {inclusion.noun}. "
        f"An interval like this covers about {100 * level:.10g}% of the time{inclusion.condition}."
    )
    doubts = [why for why, mask in found.unsupported.items() if mask[0]]
    caveats = [
        f"The interval rules {'little' if np.isfinite(found.standard_error).all() else 'nothing'} out: {why}."
        for why in doubts
    ]
    if answers < n:
        caveats.append(
            f"The target is missing for {n - answers:,} of the {inclusion.noun}, taken to be like the others."
        )
    n_values = len(np.unique(data.target[~np.isnan(data.target)]))
    if what == "mean" and 1 < n_values <= FEW_CODES < answers // 5:
        caveats.append(f"The target has only {n_values} values. If they are codes of classes, ask to classify them.")
    facts = [f"Used {inclusion.method}.", *dict.fromkeys([*sample.notes, *data.notes()])]
    figures: dict[str, Any] = {
        name: getattr(found, name)[0] if data.n_classes else getattr(found, name).item() for name in FIGURES
    }
    return Estimate(
        **figures, classes=data.classes, confidence_level=level, guarantee=guarantee, caveats=caveats, facts=facts,
        course=course_of(sample, data, inclusion, found),
    )  # fmt: skip


def _bind(sample: Sample, table: Table, classify: bool | None) -> NodeData:
    if classify:
        return sample.bind(table, True)
    try:
        return sample.bind(table, False)
    except InputError as as_numbers:
        if not str(as_numbers).endswith(FOR_CLASSES):
            raise
        refusal = InputError(
            f"{str(as_numbers).removesuffix(FOR_CLASSES)}for classes, pass classify=True",
            *as_numbers.parameters[:-1], "classify=True",
        )  # fmt: skip
    if classify is None:
        with suppress(InputError):
            data = sample.bind(table, True)
            # A stray word among numbers is a fault to report, and no sign of classes.
            if not any(NUMBER.fullmatch(str(label)) for label in np.asarray(data.classes).tolist()):
                return data
    raise refusal
