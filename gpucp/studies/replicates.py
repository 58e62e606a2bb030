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
from gpucp.conformal.estimator import ConformalEstimator
from gpucp.conformal.quantiles import medians
from gpucp.designs.data import Population
from gpucp.designs.design import Design
from gpucp.designs.folds import Folds, Holdout, Members, Split
from gpucp.designs.walk_folds import Walks
from gpucp.graph.graph import Graph
from gpucp.models.base import Model
from gpucp.models.external import as_model
from gpucp.models.predictions import Predictions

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
    estimators: Sequence[ConformalEstimator[Any]]
    holdout: Holdout
    streams: Streams

    def populations(self) -> list[Population]:
        return [each.population(self.graph, self.X, self.y, self.ids, self.features) for each in self.estimators]


class Replicates:
    """Runs any range of a design's replicates. A replicate's records depend on its number alone."""

    def __init__(self, inputs: Inputs, populations: Sequence[Population], design: Design) -> None:
        self.inputs, self.populations, self.device = inputs, populations, inputs.graph.device
        self.draw = design.sampler(inputs.graph, inputs.streams)
        first = self.draw(inputs.streams, 1)
        for estimator in inputs.estimators:
            estimator.check(first)
        self.bytes_per_replicate = self._memory(first)
        # Which may not be safe on several threads, or may use them all by itself.
        self.calls_users_code = any(
            hasattr(e.model, "fit") and not isinstance(e.model, Model) for e in inputs.estimators
        )
        starts = DEGREE_BAND_BASE ** np.arange(1, 16)
        self.degree_cuts = self.device.asarray(starts[starts <= inputs.graph.max_degree], np.int64)

    def run(self, first: int, count: int) -> list[Records]:
        """The records of each estimator."""
        streams = self.inputs.streams.at(first)
        batch = self.draw(streams, count)
        needed = self._memory(batch)
        self.bytes_per_replicate = max(needed // count + 1, self.bytes_per_replicate // 2)
        shared: Records = {"sample_size": to_host(batch.nodes.sizes)}
        if isinstance(batch, Walks):
            shared["effective_visits"], shared["r_hat"] = batch.mixing(self.populations[0].bounded_target)
        pairs = zip(self.inputs.estimators, self.populations, strict=True)
        return [shared | self._records(estimator, population, batch, streams) for estimator, population in pairs]

    def _records(
        self, estimator: ConformalEstimator[Any], population: Population, batch: Members | Walks, streams: Streams
    ) -> Records:
        folds = batch.folds(population, Split(estimator.train_share(), self.inputs.holdout), streams)
        calibration, output = estimator.assess(population, batch, folds, streams)
        test, levels = folds.test.nodes, estimator.levels()
        covered, widths = estimator.outcomes(output, calibration.thresholds(levels), population.y.take(test.values))
        by_level = [
            (self.device.asarray(covered[:, i]), test.with_values(self.device.asarray(widths[:, i])))
            for i in range(len(levels))
        ]

        def tallies(bands: Array, n_bands: int) -> Array:
            return np.stack([_tally(bands, n_bands, *outcome) for outcome in by_level], axis=1)

        records = _fold_sizes(folds)
        records["median_width"] = np.stack([to_host(medians(widths)) for _, widths in by_level], axis=1)
        bands = self.device.xp.searchsorted(self.degree_cuts, population.graph.degrees.take(test.values), "right")
        records["by_degree"] = tallies(bands.astype(np.int32), len(self.degree_cuts) + 1)
        if isinstance(batch, Members):
            waves = batch.waves[folds.test.positions]
            records["by_wave"] = tallies(waves, int(waves.max()) + 1 if len(waves) else 1)
            if estimator.groups is None:
                records["expected_coverage"] = _expected_coverage(records["calibration_size"], levels)
        return records

    def _memory(self, batch: Members | Walks) -> int:
        """About the most bytes that one estimator holds at once for this batch."""
        rows, most = len(batch.nodes.values), 0
        if isinstance(batch, Walks):
            rows += len(batch.nodes) * self.inputs.holdout.walk_tests
        for estimator, population in zip(self.inputs.estimators, self.populations, strict=True):
            wanted, classes = estimator.network_features(), population.table.classes
            outputs = len(estimator.levels()) * (1 if classes is None else len(classes))
            width = population.X.shape[1] * (1 + wanted.neighbor_covariates) + 2 * wanted.embedding + outputs
            needed = rows * (BYTES_PER_ROW + 16 * width)
            if not isinstance(estimator.model, Predictions):
                needed += rows * as_model(estimator.model).bytes_per_training_row(width) * outputs // 2
            if isinstance(batch, Members) and wanted.names():
                needed += rows * 100 * wanted.embedding + 2 * int(population.degrees.take(batch.nodes.values).sum())
            most = max(most, needed)
        return most + 1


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
