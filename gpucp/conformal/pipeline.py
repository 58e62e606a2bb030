"""The pipeline that `fit` and `study` share: prepare the data once, then fit and predict any batch.

pipeline, data = pipeline.prepare(data)
folds = batch.folds(data, split, streams)
fitted = pipeline.fit(data, batch, folds, streams)
output = fitted.predict(data, folds.test)
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.backend.state import stored
from gpucp.backend.streams import Streams
from gpucp.conformal.calibration import Calibration, Tests
from gpucp.conformal.groups import Groups
from gpucp.conformal.scores import Score, Scorer, View
from gpucp.conformal.screening import Screening, screen
from gpucp.conformal.set_scores import own_columns
from gpucp.conformal.strata import Strata, Stratifier
from gpucp.designs.batch import Batch
from gpucp.designs.data import NodeData, Status
from gpucp.designs.folds import Fold, Folds, Holdout, Split, Thrift
from gpucp.errors import InputError
from gpucp.features.network import NetworkFeatures
from gpucp.features.rows import Features
from gpucp.models.base import Model, Training
from gpucp.models.enrichment import Enrichment

# More labels from outside a sample would take longer than they are worth.
MOST_OUTSIDE = 2**15


@stored("output")
@dataclass(frozen=True)
class Output:
    """All that is needed to give some nodes' intervals or sets, at any level."""

    view: View
    calibration: Calibration
    tests: Tests
    # For classes: the strata, and the replicate of each node.
    strata: Strata | None = None
    replicates: Array | None = None

    def thresholds(self, levels: Sequence[Fraction]) -> Array:
        """A row for each node, then for classes an axis of them, then an axis of levels."""
        return self.calibration.thresholds(self.tests, levels)


@dataclass(frozen=True)
class Pipeline:
    model: Model
    score: Score
    features: NetworkFeatures
    groups: Groups
    levels: Sequence[Fraction]
    # None leaves it to the model.
    train_share: float | None
    stratifier: Stratifier | None = None
    enrichment: Enrichment = field(default_factory=Enrichment)
    thrift: Thrift | None = None

    def __post_init__(self) -> None:
        if not self.model.trains and (names := self.feature_names()):
            message = f"{names[0]} is a feature for a model to fit, and predictions made elsewhere take none"
            raise InputError(message, names[0])

    def feature_names(self) -> list[str]:
        """The settings that add features."""
        return self.features.names() + ["graph_features"] * bool(self.enrichment.graph)

    def split(self, holdout: Holdout | None = None) -> Split:
        return Split(
            0.5 if self.train_share is None else self.train_share, holdout, self.thrift, level=max(self.levels)
        )

    def check(self, batch: Batch, data: NodeData) -> None:
        self.features.check(batch, data)
        self.enrichment.check(data)
        self.groups.check(batch, data)

    def prepare(self, data: NodeData) -> tuple[Pipeline, NodeData]:
        """Check the data and join the other columns that the settings name."""
        if np.isnan(data.target).all():
            raise InputError("the target is missing for every node")
        self.score.check(data)
        if self.model.trains and not self.model.picks_columns:
            data = data.without_free_text()
        groups, data = self.groups.prepare(self.model.prepare(data))
        if not groups.are_classes(data):
            return replace(self, groups=groups)._thrifty(data), data
        if self.stratifier is None:
            raise InputError("groups cannot be the target, which is unknown for the nodes to predict", "groups")
        return replace(self, groups=Groups(), stratifier=replace(self.stratifier, per_class=True))._thrifty(data), data

    def _thrifty(self, data: NodeData) -> Pipeline:
        """Groups keep half of the labels, as one of them may be small."""
        if self.train_share is not None or not self.model.is_automatic or type(self.groups) is not Groups:
            return self
        rarest = 1.0
        if self.stratifier and self.stratifier.per_class:
            # Each class's calibration is exact whatever the counts of the classes are, so they may have a say.
            counts = np.unique(data.target[~np.isnan(data.target)], return_counts=True)[1]
            rarest = counts.min() / counts.sum()
        return replace(self, thrift=Thrift.of(float(max(self.levels)), rarest))

    def outside(self, data: NodeData, batch: Batch, streams: Streams) -> Array:
        """The labelled nodes beyond a batch of one that train, on the host. They have no features of the subgraph."""
        if not self.model.is_automatic or (self.features.names() and batch.members is not None):
            return np.zeros(0, np.int32)
        spare = data.host_status == Status.LABELLED
        for nodes in (batch.nodes, batch.members or batch.nodes):
            spare[to_host(nodes.values)] = False
        some = streams.generator("outside").permutation(np.flatnonzero(spare))[:MOST_OUTSIDE]
        return np.sort(some).astype(np.int32)

    def screen(self, data: NodeData, labelled: Array, unlabelled: Array) -> tuple[Screening, NodeData]:
        """Leave out the covariates that mean something else for these unlabelled nodes than for the labelled."""
        screening = screen(data, labelled, unlabelled)
        return screening, replace(data, covariates=data.covariates.without(screening.left_out))

    def fit(
        self, data: NodeData, batch: Batch, folds: Folds, streams: Streams, shared: dict[Any, Any] | None = None
    ) -> FittedPipeline:
        """Train and calibrate every replicate. Pipelines on one batch may have work `shared` between them."""
        train_y, calibration_y = (data.y.take(fold.nodes.values) for fold in (folds.train, folds.calibration))
        targets = self.score.as_columns(data, train_y) if self.features.neighbor_labels else None
        features = self.features.build(data, batch, folds.train, targets, streams, {} if shared is None else shared)
        training = Training(features.rows(data, folds.train), train_y, streams)
        features = self.enrichment.build(features, folds.train, training)
        training = replace(training, rows=features.rows(data, folds.train))
        scorer = self.score.fit(self.model, training, float(self.levels[0]))

        nodes, groups, strata = folds.calibration.nodes, self.groups.fit(data, batch, folds), None
        cells, n_cells = groups.codes(data, folds.calibration), groups.count
        if self.stratifier:
            strata = self.stratifier.fit(self.model, training, folds, max(self.levels))
            own = own_columns(strata.of_class.take(nodes.segments(), axis=0), calibration_y)
            cells, n_cells = own if cells is None else cells * strata.count + own, n_cells * strata.count
        scores = scorer.view(features.rows(data, folds.calibration), streams).scores(calibration_y)
        weights = [folds.calibration.weights, *folds.calibration.rival_weights]
        calibration = Calibration.of(nodes.with_values(scores), weights, cells, n_cells)
        return FittedPipeline(features, scorer, groups, strata, calibration, streams)

    def memory(self, data: NodeData, batch: Batch, rows: int) -> int:
        """About the most bytes that fitting and predicting hold at once, for so many rows of a batch."""
        wanted, outputs = self.features, len(self.levels) * (data.n_classes + 1)
        derived, per_replicate = self.enrichment.memory(data)
        own = len(data.covariates.encoder.names) * (wanted.neighbor_covariates + (not self.enrichment.condensed))
        width = own + derived + 2 * wanted.embedding + outputs
        needed = rows * (16 * width + self.model.bytes_per_training_row(width) * outputs // 2)
        needed += len(batch.nodes) * per_replicate
        if batch.members is not None and wanted.names():
            needed += rows * 100 * wanted.embedding + 2 * int(data.degrees.take(batch.members.values).sum())
        return needed


@stored("fitted pipeline")
@dataclass(frozen=True)
class FittedPipeline:
    features: Features
    scorer: Scorer
    groups: Groups
    strata: Strata | None
    calibration: Calibration
    streams: Streams

    def predict(self, data: NodeData, fold: Fold) -> Output:
        view = self.scorer.view(self.features.rows(data, fold), self.streams)
        segments = replicates = fold.nodes.segments()
        if (codes := self.groups.codes(data, fold)) is not None:
            segments = segments * self.groups.count + codes
        if self.strata:
            segments = segments[:, None] * self.strata.count + self.strata.of_class.take(replicates, axis=0)
        unsupported = reduce(operator.or_, fold.unsupported.values()) if fold.unsupported else None
        tests = Tests(data.device.asarray(segments, np.int32), [fold.weights, *fold.rival_weights], unsupported)
        return Output(view, self.calibration, tests, self.strata, replicates if self.strata else None)
