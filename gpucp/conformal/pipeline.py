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
from functools import partial, reduce
from typing import Any

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored
from gpucp.backend.streams import Streams
from gpucp.conformal.calibration import Calibration, Tests
from gpucp.conformal.cross_output import CrossOutput
from gpucp.conformal.groups import Groups
from gpucp.conformal.output import Output, SplitOutput
from gpucp.conformal.rotation import rotations
from gpucp.conformal.scores import Score, Scorer
from gpucp.conformal.screening import Screening, acquit, screen
from gpucp.conformal.set_scores import own_columns
from gpucp.conformal.strata import Strata, Stratifier
from gpucp.designs.batch import Batch
from gpucp.designs.data import NodeData, Status
from gpucp.designs.folds import Fold, Folds, Holdout, Split, Thrift
from gpucp.designs.promise import Promise
from gpucp.errors import InputError
from gpucp.features.network import NetworkFeatures
from gpucp.features.rows import Features, Rows
from gpucp.models.base import Model, Training
from gpucp.models.enrichment import Enrichment

# More labels from outside a sample would take longer than they are worth.
MOST_OUTSIDE = 2**15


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
    # Calibration falls into so many parts, each judged by a model of the others. None is one split.
    n_folds: int | None = None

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

    def n_training(self, folds: Folds) -> Array:
        """For each replicate, on the host, how many nodes train one model or another."""
        sizes: Array = folds.train.nodes.host_sizes + bool(self.n_folds) * folds.calibration.nodes.host_sizes
        return sizes

    def qualify(self, promise: Promise) -> Promise:
        return promise.weakened() if self.n_folds else promise

    def warnings(self) -> list[str]:
        bound = "what is proven allows about twice the stated share of misses, though they are rarely above that share"
        return [f"With {self.n_folds} folds (CV+), {bound}."] * bool(self.n_folds)

    def check(self, batch: Batch, data: NodeData) -> None:
        self.features.check(batch, data)
        self.enrichment.check(data)
        self.groups.check(batch, data)
        if self.score.uses_graph and data.ties is None:
            raise InputError(f"the {self.score.label} score needs a graph, and this sample has none", "score")
        if self.n_folds and not batch.splits_at_random:
            raise InputError(
                "folds cannot be used under a walk: a visit in a random fold has its neighbours in the others, "
                "so its error is smaller than an unvisited node's",
                "folds",
            )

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
        if self.train_share is not None or not self.model.is_automatic or self.groups != Groups():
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
        spare[to_host(batch.nodes.values)] = False
        some = streams.generator("outside").permutation(np.flatnonzero(spare))[:MOST_OUTSIDE]
        return np.sort(some).astype(np.int32)

    def screen(
        self, data: NodeData, labelled: Array, unlabelled: Array, calibration: Fold | None = None
    ) -> tuple[Screening, NodeData]:
        """Leave out the covariates that mean something else for these unlabelled nodes than for the labelled."""
        screening = screen(data, labelled, unlabelled)
        screening = screening if calibration is None else acquit(screening, data, calibration, unlabelled)
        return screening, replace(data, covariates=data.covariates.without(screening.left_out))

    def fit(
        self, data: NodeData, batch: Batch, folds: Folds, streams: Streams, shared: dict[Any, Any] | None = None
    ) -> FittedPipeline:
        """Train and calibrate every replicate. Pipelines on one batch may have work `shared` between them."""
        groups, shared = self.groups.fit(data, batch, folds), {} if shared is None else shared
        strata = self._strata(self.stratifier, data, folds, streams) if self.stratifier else None
        pairs = rotations(folds, self.n_folds, streams) if self.n_folds else [(folds.train, folds.calibration)]
        parts = []
        for train, judges in pairs:
            features, scorer = self._train(data, batch, train, streams, shared)
            y, cells, n_cells = data.y.take(judges.nodes.values), groups.codes(data, judges), groups.count
            if strata:
                own = own_columns(strata.of_class.take(judges.nodes.segments(), axis=0), y)
                cells, n_cells = own if cells is None else cells * strata.count + own, n_cells * strata.count
            scores = judges.nodes.with_values(scorer.view(features.rows(data, judges), streams).scores(y))
            calibration = Calibration.of(scores, [judges.weights, *judges.rival_weights], cells, n_cells)
            parts.append(Part(features, scorer, replace(calibration, limited_at=judges.limited_at)))
        return FittedPipeline(parts, groups, strata, streams)

    def _train(
        self, data: NodeData, batch: Batch, train: Fold, streams: Streams, shared: dict[Any, Any]
    ) -> tuple[Features, Scorer]:
        y = data.y.take(train.nodes.values)
        targets = self.score.as_columns(data, y) if self.features.neighbor_labels else None
        features = self.features.build(data, batch, train, targets, streams, shared)
        training = Training(features.rows(data, train), y, streams)
        features = self.enrichment.build(features, train, training)
        everyone = partial(self._everyone, data, batch, features)
        training = replace(training, rows=features.rows(data, train), everyone=everyone)
        return features, self.score.fit(self.model, training, float(self.levels[0]))

    def _everyone(self, data: NodeData, batch: Batch, features: Features) -> Rows:
        """In each replicate, the nodes that the model can predict. Only members have features of the subgraph."""
        xp, known = data.device.xp, data.device.asarray(self.model.can_predict(data))
        if self.features.names() and batch.members is not None:
            positions = batch.members.positions(known.take(batch.members.values))
            return features.rows(data, Fold(positions.gather(batch.members.values), positions.values))
        nodes = xp.flatnonzero(known).astype(np.int32)
        return features.rows(data, Fold(Ragged.from_matrix(xp.tile(nodes, (len(batch.nodes), 1)))))

    def _strata(self, stratifier: Stratifier, data: NodeData, folds: Folds, streams: Streams) -> Strata:
        teachers = (folds.calibration if self.n_folds else folds.train).nodes
        training = Training(Rows(data, teachers), data.y.take(teachers.values), streams)
        return stratifier.fit(self.model, training, folds, max(self.levels))

    def memory(self, data: NodeData, batch: Batch, rows: int) -> int:
        """About the most bytes that fitting and predicting hold at once, for so many rows of a batch."""
        wanted, outputs = self.features, len(self.levels) * (data.n_classes + 1)
        derived, per_replicate = self.enrichment.memory(data)
        own = len(data.covariates.encoder.names) * (wanted.neighbor_covariates + (not self.enrichment.condensed))
        width = own + derived + 2 * wanted.embedding + outputs
        needed = rows * (16 * width + self.model.bytes_per_training_row(width) * outputs // 2)
        needed += len(batch.nodes) * (per_replicate + self.score.uses_graph * 32 * width * data.n_nodes)
        if batch.members is not None and wanted.names():
            needed += rows * 100 * wanted.embedding + 2 * int(data.degrees.take(batch.members.values).sum())
        return needed * (1 + (self.n_folds or 0))


@stored("part")
@dataclass(frozen=True)
class Part:
    """One model, and the scores of the nodes that judge it."""

    features: Features
    scorer: Scorer
    calibration: Calibration


@stored("fitted pipeline")
@dataclass(frozen=True)
class FittedPipeline:
    # One, or one for each fold.
    parts: Sequence[Part]
    groups: Groups
    strata: Strata | None
    streams: Streams

    def predict(self, data: NodeData, fold: Fold) -> Output:
        segments = replicates = fold.nodes.segments()
        if (codes := self.groups.codes(data, fold)) is not None:
            segments = segments * self.groups.count + codes
        if self.strata:
            segments = segments[:, None] * self.strata.count + self.strata.of_class.take(replicates, axis=0)
        unsupported = reduce(operator.or_, fold.unsupported.values()) if fold.unsupported else None
        tests = Tests(data.device.asarray(segments, np.int32), [fold.weights, *fold.rival_weights], unsupported)
        views = (part.scorer.view(part.features.rows(data, fold), self.streams) for part in self.parts)
        outputs = [
            SplitOutput(view, part.calibration, tests, self.strata, replicates if self.strata else None)
            for view, part in zip(views, self.parts, strict=True)
        ]
        return outputs[0] if len(outputs) == 1 else CrossOutput(outputs)

    @property
    def has_one_threshold(self) -> bool:
        """In each replicate, weights aside."""
        return len(self.parts) == self.groups.count == (self.strata.count if self.strata else 1) == 1

    def notes(self) -> list[str]:
        """What a batch of one chose."""
        lines = self.parts[0].features.notes() + self.parts[0].scorer.notes()
        which = "Each fold has a model of its own, and what follows is of the first."
        return [which] * (len(self.parts) > 1 and bool(lines)) + lines

    def are_approximate(self, ids: Array) -> bool:
        return self.parts[0].features.are_approximate(ids)

    def for_new_nodes(self, data: NodeData) -> FittedPipeline:
        return replace(self, parts=[replace(part, features=part.features.for_new_nodes(data)) for part in self.parts])
