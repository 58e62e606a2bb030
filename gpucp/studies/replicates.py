"""Running replicates: one design, its estimators, and the numbers kept of each replicate."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any, Literal

import numpy as np

from gpucp.backend import Array, Grid, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.reading import download
from gpucp.backend.streams import Streams
from gpucp.conformal.differences import find_differences
from gpucp.conformal.estimator import ConformalEstimator
from gpucp.conformal.pipeline import Pipeline
from gpucp.conformal.quantiles import medians
from gpucp.designs.batch import Batch
from gpucp.designs.budget import draw_left
from gpucp.designs.data import NodeData, Status
from gpucp.designs.design import Design, Sampler
from gpucp.designs.folds import Folds, Holdout, Split
from gpucp.designs.survey import Survey
from gpucp.errors import InputError
from gpucp.graph.graph import Graph, check_graph
from gpucp.plots.tables import degree_bands
from gpucp.studies.estimates import ESTIMATE_LEVEL, estimation_bytes, judge_estimates
from gpucp.tables.join import NodeTable, Table

# The last axis of a tally.
TESTS, COVERED, INFINITE, WIDTH_SUM = range(4)
BYTES_PER_ROW = 48

# Host arrays by name, each with a first axis of replicates.
Records = dict[str, Array]


@dataclass(frozen=True)
class Inputs:
    """All that a study is given, except its designs. A worker rebuilds everything else from this."""

    # None for a survey.
    graph: Graph | None
    X: Any
    y: Any
    ids: Any
    features: Any
    estimators: Sequence[ConformalEstimator]
    holdout: Holdout
    streams: Streams
    # The budget of every design.
    labels: int | None = None
    # The level at which population estimates are judged. None leaves it to the design whether they are.
    estimate: float | Literal[False] | None = None

    def prepare(self, designs: Sequence[Design | Survey]) -> list[Replicates]:
        """A runner for each design. The table is joined once to each graph that they sample from."""
        table, prepared, runners = Table.of(self.X, self.y, self.ids, self.features), {}, []
        for design in designs:
            if isinstance(design, Survey):
                subjects = self._subjects(partial(design.bind, table))
                runners.append(Replicates(self, subjects, design.repeated(), design.recruited.degrees, None))
                continue
            graph = design.population(check_graph(self.graph), table)
            if (view := (graph, design.sees_graph)) not in prepared:
                prepared[view] = self._subjects(partial(_observed, design, graph, table.join(graph.node_ids)))
            draw = self._sampler(design, graph, prepared[view][0].data)
            level = ESTIMATE_LEVEL * design.estimates if self.estimate is None else self.estimate
            runners.append(Replicates(self, prepared[view], draw, graph.degrees, level or None))
        return runners

    def _sampler(self, design: Design, graph: Graph, data: NodeData) -> Sampler:
        if self.labels is None:
            return design.sampler(graph, self.streams)
        if self.labels >= len(data.labelled):
            known = f"only {len(data.labelled):,} nodes have a target, and some must be left to test on"
            raise InputError(f"labels is {self.labels:,}, but {known}", "labels")
        return design.budgeted(graph, data, self.labels, self.streams)

    def _subjects(self, bind: Callable[[bool], NodeData]) -> list[Subject]:
        bound = {classify: bind(classify) for classify in {each.classifies for each in self.estimators}}
        return [Subject.of(each, bound[each.classifies]) for each in self.estimators]


def _observed(design: Design, graph: Graph, table: NodeTable, classify: bool) -> NodeData:
    return design.observe(NodeData.bind(table, graph.device, graph, classify))


@dataclass(frozen=True)
class Subject:
    """An estimator, with its pipeline and data prepared as `fit` prepares them."""

    estimator: ConformalEstimator
    pipeline: Pipeline
    data: NodeData
    notes: Sequence[str]

    @classmethod
    def of(cls, estimator: ConformalEstimator, data: NodeData) -> Subject:
        pipeline, data = estimator.prepare(data)
        labelled, unlabelled = (np.flatnonzero(data.host_status == s) for s in (Status.LABELLED, Status.UNLABELLED))
        screening, data = pipeline.screen(data, labelled, unlabelled)
        notes = screening.notes() * pipeline.model.trains
        # A study hides labelled nodes at random, so it has nothing to weight for.
        if differences := find_differences(data, data.covariates, labelled, unlabelled):
            notes.append(f"{differences}, so these figures hold only for nodes like the labelled ones.")
        notes += data.notes() + (data.absent_notes(np.arange(data.n_nodes)) if data.skips_absent else [])
        return cls(estimator, pipeline, data, notes)


class OversizedError(Exception):
    """The samples of a chunk need `n_bytes`, which is more than it was allowed."""

    def __init__(self, n_bytes: int) -> None:
        self.n_bytes = n_bytes


class Replicates:
    """Runs any range of a design's replicates. A replicate's records depend on its number alone."""

    def __init__(
        self, inputs: Inputs, subjects: Sequence[Subject], draw: Sampler, degrees: Array, estimate: float | None
    ) -> None:
        self.inputs, self.subjects, self.draw, self.device = inputs, subjects, draw, subjects[0].data.device
        self.estimate = estimate
        first = self.draw(inputs.streams, 1)
        for subject in subjects:
            subject.pipeline.check(first, subject.data)
        self.bytes_per_replicate = self._memory(first)
        self.calls_users_code = any(subject.pipeline.model.runs_users_code for subject in subjects)
        bands = degree_bands(np.nan_to_num(to_host(degrees)))
        self.degree_bands, self.n_degree_bands = self.device.asarray(bands, np.int32), int(bands.max()) + 1
        self.has_degrees = not np.isnan(to_host(degrees)).all()

    def run(self, first: int, count: int, most_bytes: float = np.inf) -> list[Records]:
        """The records of each estimator."""
        streams, shared = self.inputs.streams.at(first), dict[Any, Any]()
        batch = self.draw(streams, count)
        needed = self._memory(batch)
        self.bytes_per_replicate = max(needed // count + 1, self.bytes_per_replicate // 2)
        if count > 1 and needed > most_bytes:
            raise OversizedError(needed)
        sizes, diagnostics = {"sample_size": batch.nodes.host_sizes}, batch.diagnostics(self.subjects[0].data)
        if self.inputs.labels is not None:
            sizes["labels"] = to_host(batch.count_labels(self.subjects[0].data))
        targets = {subject.estimator.classifies: subject.data for subject in self.subjects}
        estimates = {kind: judge_estimates(batch, data, self.estimate, streams) for kind, data in targets.items()}
        return [
            sizes
            | self._records(subject, batch, streams, shared)
            | diagnostics
            | estimates[subject.estimator.classifies]
            for subject in self.subjects
        ]

    def _split(self, subject: Subject, batch: Batch, streams: Streams) -> Split:
        holdout = self.inputs.holdout
        if self.inputs.labels is None:
            return subject.pipeline.split(holdout)
        tests = draw_left(batch.nodes, subject.data, holdout.walk_tests, streams)
        return replace(subject.pipeline.split(replace(holdout, share=0, most=0)), tests=tests)

    def _records(self, subject: Subject, batch: Batch, streams: Streams, shared: dict[Any, Any]) -> Records:
        pipeline, data = subject.pipeline, subject.data
        folds = batch.folds(data, self._split(subject, batch, streams), streams)
        fitted, test = pipeline.fit(data, batch, folds, streams, shared), folds.test.nodes
        y = data.y.take(test.values)
        covered, widths = subject.estimator.outcomes(fitted.predict(data, folds.test), pipeline.levels, y)
        bands = {"by_degree": (self.degree_bands.take(test.values), self.n_degree_bands)}
        if (waves := folds.test.waves) is not None:
            bands["by_wave"] = (waves, int(waves.max()) + 1 if len(waves) else 1)
        if data.n_classes:
            bands["by_class"] = (y, data.n_classes)

        records = _fold_sizes(folds) | {"train_size": pipeline.n_training(folds)}
        records |= _tallies(test, covered, widths, bands)
        if (
            folds.calibration.weights is None
            and batch.members is not None
            and not folds.test.unsupported
            and fitted.has_one_threshold
        ):
            records["expected_coverage"] = _expected_coverage(records["calibration_size"], pipeline.levels)
        return records

    def _memory(self, batch: Batch) -> int:
        """About the most bytes that one estimator holds at once for this batch."""
        rows = batch.most_rows(self.inputs.holdout)
        return 1 + max(
            rows * BYTES_PER_ROW
            + each.pipeline.memory(each.data, batch, rows)
            + (estimation_bytes(batch, each.data) if self.estimate else 0)
            for each in self.subjects
        )


def join_records(parts: Sequence[Records]) -> Records:
    """Consecutive ranges as one. Ranges differ in the last wave that they reached."""
    joined = {}
    for name in parts[0]:
        arrays = [part[name] for part in parts]
        if name == "by_wave":
            most = max(array.shape[2] for array in arrays)
            arrays = [np.pad(array, [(0, 0), (0, 0), (0, most - array.shape[2]), (0, 0)]) for array in arrays]
        joined[name] = np.concatenate(arrays)
    return joined


def _fold_sizes(folds: Folds) -> Records:
    return {f"{name}_size": fold.nodes.host_sizes for name, fold in vars(folds).items()}


def _tallies(test: Ragged, covered: Array, widths: Array, bands: dict[str, tuple[Array, int]]) -> Records:
    """Each with an axis of replicates and then one of levels, after one wait for the device."""
    on_device, levels, found = test.device.asarray, range(widths.shape[1]), {}
    for level in levels:
        hits, own = on_device(covered[:, level]), test.with_values(on_device(widths[:, level]))
        found["median_width", level] = medians(own)
        for name, (numbers, count) in bands.items():
            found[name, level] = _tally(on_device(numbers, np.int32), count, hits, own)
        if "by_class" in bands:
            found["single_class", level] = own.with_values(own.values == 1).sums()
    found = download(found)
    return {name: np.stack([found[name, level] for level in levels], axis=1) for name, first in found if not first}


def _tally(bands: Array, n_bands: int, covered: Array, widths: Ragged) -> Array:
    tallies: Array = widths.device.xp.empty((len(widths), n_bands, 4))
    widths.device.launch(
        "studies/tallies.tally_bands", Grid(len(widths), team=32 * min(n_bands, 8)),
        offsets=widths.offsets, bands=bands, n_bands=n_bands, covered=covered, widths=widths.values, tallies=tallies,
    )  # fmt: skip
    return tallies


def _expected_coverage(n: Array, levels: Sequence[Fraction]) -> Array:
    """⌈(n + 1)c⌉ / (n + 1), the coverage when no scores tie."""
    slots = n.astype(object) + 1
    return np.stack([-(-slots * c.numerator // c.denominator) / slots for c in levels], axis=1).astype(np.float64)
