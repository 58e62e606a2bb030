"""Running replicates: one design, its estimators, and the numbers kept of each replicate."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from gpucp.backend import Array, Grid, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.conformal.differences import find_differences
from gpucp.conformal.estimator import ConformalEstimator
from gpucp.conformal.pipeline import Pipeline
from gpucp.conformal.quantiles import medians
from gpucp.designs.batch import Batch
from gpucp.designs.data import NodeData, Status
from gpucp.designs.design import Design
from gpucp.designs.folds import Folds, Holdout
from gpucp.graph.graph import Graph
from gpucp.tables.join import NodeTable, Table

# Band i holds degrees from 4^i to 4^(i + 1) - 1, and band 0 also holds degree 0.
DEGREE_BAND_BASE = 4
# The last axis of a tally.
TESTS, COVERED, INFINITE, WIDTH_SUM = range(4)
BYTES_PER_ROW = 48

# Host arrays by name, each with a first axis of replicates.
Records = dict[str, Array]


@dataclass(frozen=True)
class Inputs:
    """All that a study is given, except its designs. A worker rebuilds everything else from this."""

    graph: Graph
    X: Any
    y: Any
    ids: Any
    features: Any
    estimators: Sequence[ConformalEstimator]
    holdout: Holdout
    streams: Streams

    def prepare(self, designs: Sequence[Design]) -> list[Replicates]:
        """A runner for each design. The table is joined once to each graph that they sample from."""
        table, prepared, runners = Table.of(self.X, self.y, self.ids, self.features), {}, []
        for design in designs:
            graph = design.population(self.graph, table)
            if graph not in prepared:
                prepared[graph] = self._subjects(graph, table.join(graph.node_ids))
            runners.append(Replicates(self, graph, prepared[graph], design))
        return runners

    def _subjects(self, graph: Graph, table: NodeTable) -> list[Subject]:
        kinds = {each.classifies for each in self.estimators}
        bound = {classify: NodeData.bind(table, graph.device, graph, classify) for classify in kinds}
        return [Subject.of(each, bound[each.classifies]) for each in self.estimators]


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


class Replicates:
    """Runs any range of a design's replicates. A replicate's records depend on its number alone."""

    def __init__(self, inputs: Inputs, graph: Graph, subjects: Sequence[Subject], design: Design) -> None:
        self.inputs, self.graph, self.subjects, self.device = inputs, graph, subjects, graph.device
        self.draw = design.sampler(graph, inputs.streams)
        first = self.draw(inputs.streams, 1)
        for subject in subjects:
            subject.pipeline.check(first, subject.data)
        self.bytes_per_replicate = self._memory(first)
        self.calls_users_code = any(subject.pipeline.model.runs_users_code for subject in subjects)
        starts = DEGREE_BAND_BASE ** np.arange(1, 16)
        self.degree_cuts = self.device.asarray(starts[starts <= graph.max_degree], np.int64)

    def run(self, first: int, count: int) -> list[Records]:
        """The records of each estimator."""
        streams, shared = self.inputs.streams.at(first), dict[Any, Any]()
        batch = self.draw(streams, count)
        self.bytes_per_replicate = max(self._memory(batch) // count + 1, self.bytes_per_replicate // 2)
        sizes, diagnostics = {"sample_size": to_host(batch.nodes.sizes)}, batch.diagnostics(self.subjects[0].data)
        return [sizes | self._records(subject, batch, streams, shared) | diagnostics for subject in self.subjects]

    def _records(self, subject: Subject, batch: Batch, streams: Streams, shared: dict[Any, Any]) -> Records:
        pipeline, data, on_device = subject.pipeline, subject.data, self.device.asarray
        folds = batch.folds(data, pipeline.split(self.inputs.holdout), streams)
        fitted, test = pipeline.fit(data, batch, folds, streams, shared), folds.test.nodes
        y = data.y.take(test.values)
        covered, widths = subject.estimator.outcomes(fitted.predict(data, folds.test), pipeline.levels, y)
        by_level = [
            (on_device(covered[:, i]), test.with_values(on_device(widths[:, i]))) for i in range(widths.shape[1])
        ]

        def tallies(bands: Array, n_bands: int) -> Array:
            return np.stack([_tally(on_device(bands, np.int32), n_bands, *outcome) for outcome in by_level], axis=1)

        records = _fold_sizes(folds)
        records["median_width"] = np.stack([to_host(medians(widths)) for _, widths in by_level], axis=1)
        bands = self.device.xp.searchsorted(self.degree_cuts, self.graph.degrees.take(test.values), "right")
        records["by_degree"] = tallies(bands, len(self.degree_cuts) + 1)
        if (waves := folds.test.waves) is not None:
            records["by_wave"] = tallies(waves, int(waves.max()) + 1 if len(waves) else 1)
        if data.n_classes:
            records["by_class"] = tallies(y, data.n_classes)
            singles = [to_host(sizes.positions(sizes.values == 1).sizes) for _, sizes in by_level]
            records["single_class"] = np.stack(singles, axis=1)
        if (
            folds.calibration.weights is None
            and batch.members is not None
            and len(fitted.calibration.scores) == len(test)
        ):
            records["expected_coverage"] = _expected_coverage(records["calibration_size"], pipeline.levels)
        return records

    def _memory(self, batch: Batch) -> int:
        """About the most bytes that one estimator holds at once for this batch."""
        rows = batch.most_rows(self.inputs.holdout)
        return 1 + max(rows * BYTES_PER_ROW + each.pipeline.memory(each.data, batch, rows) for each in self.subjects)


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
    return {f"{name}_size": to_host(fold.nodes.sizes) for name, fold in vars(folds).items()}


def _tally(bands: Array, n_bands: int, covered: Array, widths: Ragged) -> Array:
    tallies = widths.device.xp.empty((len(widths), n_bands, 4))
    widths.device.launch(
        "studies/tallies.tally_bands", Grid(len(widths), team=32 * min(n_bands, 8)),
        offsets=widths.offsets, bands=bands, n_bands=n_bands, covered=covered, widths=widths.values, tallies=tallies,
    )  # fmt: skip
    return to_host(tallies)


def _expected_coverage(n: Array, levels: Sequence[Fraction]) -> Array:
    """⌈(n + 1)c⌉ / (n + 1), the coverage when no scores tie."""
    slots = n.astype(object) + 1
    return np.stack([-(-slots * c.numerator // c.denominator) / slots for c in levels], axis=1).astype(np.float64)
