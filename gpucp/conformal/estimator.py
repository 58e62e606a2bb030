"""What the regressor and the classifier share: from a sample and a table to folds, features and calibration."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from fractions import Fraction
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from gpucp.backend import Array, get_device, to_host
from gpucp.backend.streams import Streams
from gpucp.conformal.calibration import Calibration, fold_groups
from gpucp.conformal.guarantee import Guarantee
from gpucp.conformal.leaks import refuse_copied_target, unevenly_missing
from gpucp.conformal.quantiles import are_several, exact_level
from gpucp.designs.data import Groups, Population, Status
from gpucp.designs.folds import Folds, Members, Split, check_share
from gpucp.designs.sample import Sample
from gpucp.designs.walk_folds import Walks
from gpucp.errors import InputError, check_choice, name_some
from gpucp.features.network import FeatureRows, NetworkFeatures, feature_rows
from gpucp.graph.graph import Graph
from gpucp.models.predictions import Join, Predictions, join_values
from gpucp.params import Params
from gpucp.tables.join import NodeTable, join_nodes

# What an estimator keeps of its test nodes: a dataclass of arrays.
Output = TypeVar("Output")


@dataclass(eq=False)
class ConformalEstimator(Params, ABC, Generic[Output]):
    model: Any = None
    confidence_level: Any = 0.9
    _: KW_ONLY
    score: str = ""
    degree: bool = False
    embedding: int = 0
    neighbor_covariates: bool = False
    neighbor_labels: bool = False
    groups: Any = None
    train_size: float = 0.5
    random_state: int | None = None

    scores: ClassVar[tuple[str, ...]]
    classifies: ClassVar[bool]

    @abstractmethod
    def _checked_table(self, table: NodeTable, graph: Graph) -> NodeTable: ...

    @abstractmethod
    def _given_columns(self, predictions: Predictions, table: NodeTable, join: Join) -> Array: ...

    @abstractmethod
    def _neighbor_targets(self, population: Population, y: Array) -> Array:
        """Targets as the columns that are averaged over neighbours."""

    @abstractmethod
    def _score(self, population: Population, folds: Folds, rows: FeatureRows, streams: Streams) -> tuple[Array, Output]:
        """Fit the model. Returns the calibration scores, and what it makes of the test nodes."""

    @abstractmethod
    def outcomes(self, output: Output, thresholds: Array, y: Array) -> tuple[Array, Array]:
        """Whether each test node is covered at each level, and the width of its interval or set."""

    def fit(self, sample: Sample, X: Any, y: Any, *, ids: Any = None, features: Any = None) -> Self:
        """Train and calibrate on the sample's labelled nodes, and predict the unlabelled ones that it covers.

        X is a frame, an array or None, and y a column name, Series, dict or array, with NaN or None where
        the target is missing. `ids` is the column of node ids, or the ids themselves; `features` picks
        the covariates. docs/files.md says how tables are joined to the graph.
        """
        if not isinstance(sample, Sample):
            raise InputError(f"fit takes a sample, as from design.sample(graph), got {type(sample).__name__}")
        sample = sample.with_table(X, y, ids)
        self.check(sample.batch, sample.has_edges)
        if features is None:
            features = sample.default_features(X, y, ids)
        population = sample.with_reports(self.population(sample.graph, X, y, ids, features))
        streams = Streams.of(self.random_state)
        folds = sample.batch.folds(population, Split(self.train_share()), streams)
        uneven = unevenly_missing(population, folds)
        left_out = [name for name, missing in zip(population.table.feature_names, uneven, strict=True) if missing]
        if left_out:
            population = population.without_covariates(uneven)
        calibration, output = self.assess(population, sample.batch, folds, streams)

        # On the host, so that a fitted estimator loads anywhere.
        self.calibration_: Calibration = get_device("cpu").move(calibration)
        self.output_: Output = get_device("cpu").move(output)
        self.nodes_ = sample.graph.node_ids.take(folds.test.nodes.values)
        self.guarantee_ = Guarantee.of(sample, population, folds, self.groups is not None, left_out)
        self.device_ = population.device.name
        self._remember(population.table)
        return self

    def _remember(self, table: NodeTable) -> None:
        self.feature_names_in_ = list(table.feature_names)

    def levels(self, confidence_level: Any = None) -> list[Fraction]:
        given = self.confidence_level if confidence_level is None else confidence_level
        levels = [exact_level(level) for level in (given if are_several(given) else [given])]
        if not levels:
            raise InputError("confidence_level names no level")
        return levels

    def network_features(self) -> NetworkFeatures:
        return NetworkFeatures(self.degree, self.embedding, self.neighbor_covariates, self.neighbor_labels)

    def train_share(self) -> float:
        return 0 if isinstance(self.model, Predictions) else check_share("train_size", self.train_size)

    def check(self, batch: Members | Walks, has_edges: bool = True) -> None:
        self.levels()
        check_choice("score", self.score, self.scores)
        self.network_features().check(batch, has_edges)
        if isinstance(self.model, Predictions) and (names := self.network_features().names()):
            raise InputError(f"{names[0]} is a feature for a model to fit, and predictions made elsewhere take none")
        if self._grouping() == "wave" and isinstance(batch, Walks):
            raise InputError('groups="wave" cannot be used under a walk, which has no waves')
        if self._grouping() == "degree" and not has_edges and isinstance(batch, Members):
            raise InputError('groups="degree" needs the graph; group by a column of reported degree bands instead')

    def population(self, graph: Graph, X: Any, y: Any, ids: Any, features: Any) -> Population:
        """Join the node table to the graph, and put it on the graph's device."""

        def join(values: Any, name: str) -> Array:
            return join_values(graph.node_ids, X, values, ids, name).y

        given = self.model if isinstance(self.model, Predictions) else None
        table = join_nodes(graph.node_ids, X, y, ids=ids, features=[] if given else features, classify=self.classifies)
        if np.isnan(table.y).all():
            raise InputError("the target is missing for every node")
        refuse_copied_target(table)
        table = self._checked_table(table, graph)
        status = table.has_row * np.where(np.isnan(table.y), np.uint8(Status.UNLABELLED), np.uint8(Status.LABELLED))
        inputs = table.X
        if given:
            inputs = self._given_columns(given, table, join)
            status[given.trained_nodes(graph.node_ids, join)] = Status.TRAINED_ELSEWHERE
        on_device, groups = graph.device.asarray, None
        if self.groups is not None and self._grouping() is None:
            codes = join_values(graph.node_ids, X, self.groups, ids, "groups", classify=True).y
            codes = np.nan_to_num(codes + 1).astype(np.int32)  # nodes without a value are group 0
            groups = Groups(on_device(codes), int(codes.max()) + 1)
        return Population(graph, table, on_device(inputs), on_device(table.y), on_device(status), groups=groups)

    def assess(
        self, population: Population, batch: Members | Walks, folds: Folds, streams: Streams
    ) -> tuple[Calibration, Output]:
        """The whole pipeline after sampling, for every replicate of a batch."""
        wanted = self.network_features()
        if isinstance(self.model, Predictions):
            _require_predictions(population, folds)
        labels = None
        if wanted.neighbor_labels:
            labels = self._neighbor_targets(population, folds.train.nodes.gather(population.y).values)
        rows = feature_rows(wanted, population, batch, folds, labels, streams)
        scores, output = self._score(population, folds, rows, streams)
        return Calibration.of(scores, folds, fold_groups(self._grouping(), population, batch, folds)), output

    def _grouping(self) -> str | None:
        return self.groups if isinstance(self.groups, str) and self.groups in ("wave", "degree") else None

    def _fitted_thresholds(self, confidence_level: Any) -> tuple[Array, Any]:
        """The thresholds, and the level or levels as numbers."""
        self._require_fit()
        levels = self.levels(confidence_level)
        several = are_several(self.confidence_level if confidence_level is None else confidence_level)
        return self.calibration_.thresholds(levels), tuple(map(float, levels)) if several else float(levels[0])

    def _require_fit(self) -> None:
        if not hasattr(self, "calibration_"):
            raise InputError("call fit(sample, X, y) before predicting")


def _require_predictions(population: Population, folds: Folds) -> None:
    if not population.has_gaps:
        return
    for nodes in (folds.calibration.nodes.values, folds.test.nodes.values):
        missing = population.device.xp.isnan(population.X.take(nodes, axis=0)).any(axis=1)
        if bool(missing.any()):
            lacking = population.graph.node_ids.take(np.unique(to_host(nodes[missing])))
            raise InputError(f"the predictions are missing for node {name_some(lacking)}")
