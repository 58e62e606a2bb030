"""Prediction sets for a class label."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from gpucp.backend import Array, device_of
from gpucp.backend.streams import Streams
from gpucp.conformal.estimator import ConformalEstimator
from gpucp.conformal.results import Sets
from gpucp.conformal.scores import CLASS_SCORES, class_scores
from gpucp.designs.data import Population
from gpucp.designs.folds import Folds
from gpucp.errors import InputError, name_some
from gpucp.features.network import FeatureRows
from gpucp.graph.graph import Graph
from gpucp.models.external import as_model
from gpucp.models.predictions import Join, Predictions
from gpucp.tables.frames import host_values
from gpucp.tables.join import NodeTable


@dataclass(frozen=True)
class ClassOutput:
    likeliest: Array
    scores: Array


@dataclass(eq=False)
class ConformalClassifier(ConformalEstimator[ClassOutput]):
    """Split conformal prediction sets. The parameters are those of `ConformalRegressor`, except:

    score: "lac", for the smallest sets, or "aps", whose coverage is more even.
    classes: every class that a node can have, in order, where the labelled nodes do not show them all.
    """

    _: KW_ONLY
    score: str = "lac"
    classes: Any = None

    scores = CLASS_SCORES
    classifies = True

    def predict_set(self, confidence_level: Any = None) -> Sets:
        """Sets, with a p-value for each class, for the unlabelled nodes that the design covers."""
        thresholds, levels = self._fitted_thresholds(confidence_level)
        included = self.output_.scores[:, :, None] <= thresholds[:, None, :]
        return Sets(
            self.nodes_, levels, self.guarantee_, int(np.isinf(thresholds).any(axis=1).sum()), self.device_,
            self.classes_[self.output_.likeliest], self.classes_,
            included if isinstance(levels, tuple) else included[:, :, 0], self.predict_p_values(),
        )  # fmt: skip

    def predict_p_values(self) -> Array:
        """A row for each of `nodes_` and a column for each of `classes_`."""
        self._require_fit()
        return self.calibration_.p_values(self.output_.scores)

    def outcomes(self, output: ClassOutput, thresholds: Array, y: Array) -> tuple[Array, Array]:
        sizes = (output.scores[:, :, None] <= thresholds[:, None, :]).sum(axis=1).astype(np.float64)
        widths = device_of(y).xp.where(thresholds < np.inf, sizes, np.inf)
        return _own_scores(output.scores, y)[:, None] <= thresholds, widths

    def _remember(self, table: NodeTable) -> None:
        super()._remember(table)
        self.classes_ = _classes(table)

    def _checked_table(self, table: NodeTable, graph: Graph) -> NodeTable:
        if self.classes is None:
            return table
        given: Any = sorted(self.classes, key=str) if isinstance(self.classes, Set) else self.classes
        classes = np.asarray(given, object).tolist() if host_values(given, "classes").ndim == 1 else []
        are_labels = all(isinstance(label, str | Real | np.bool_) and label == label for label in classes)
        if not classes or not are_labels or len(set(classes)) < len(classes):
            raise InputError(f"classes must be a list of distinct labels, got {self.classes!r}")
        seen = _classes(table).tolist()
        if unknown := [label for label in seen if label not in classes]:
            raise InputError(f"classes lacks {name_some(unknown)}, which the target has")
        codes, known = table.y.copy(), ~np.isnan(table.y)
        codes[known] = np.array([classes.index(label) for label in seen])[table.y[known].astype(np.int64)]
        return replace(table, y=codes, classes=np.array(classes))

    def _given_columns(self, predictions: Predictions, table: NodeTable, join: Join) -> Array:
        return predictions.class_columns(_classes(table), join)

    def _neighbor_targets(self, population: Population, y: Array) -> Array:
        indicators: Array = y[:, None] == population.device.xp.arange(len(_classes(population.table)))
        return indicators.astype(np.float64)

    def _score(
        self, population: Population, folds: Folds, rows: FeatureRows, streams: Streams
    ) -> tuple[Array, ClassOutput]:
        if isinstance(self.model, Predictions):
            calibration, test = rows.calibration.values, rows.test.values
        else:
            labels = population.y.take(folds.train.nodes.values).astype(np.int32)
            fitted = as_model(self.model).fit_classes(rows.train, labels, len(_classes(population.table)), streams)
            calibration, test = fitted.predict(rows.calibration), fitted.predict(rows.test)
        nodes = folds.calibration.nodes
        scores = _own_scores(class_scores(self.score, calibration, nodes, streams), population.y.take(nodes.values))
        return scores, ClassOutput(test.argmax(axis=1), class_scores(self.score, test, folds.test.nodes, streams))


def _classes(table: NodeTable) -> Array:
    return np.asarray(table.classes)


def _own_scores(scores: Array, y: Array) -> Array:
    own: Array = scores.reshape(-1).take(device_of(y).xp.arange(len(y)) * scores.shape[1] + y.astype(np.int64))
    return own
