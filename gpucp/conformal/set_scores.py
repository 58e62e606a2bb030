"""Scores for a class label.

A matrix of probabilities or scores has a column for each class, and one more for any class that no labelled node has.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any, cast

import numpy as np

from gpucp.backend import Array, Grid, device_of
from gpucp.backend.ragged import keyed_uniforms
from gpucp.backend.state import stored
from gpucp.backend.streams import Streams
from gpucp.conformal.scores import Score, Scorer, View
from gpucp.designs.data import NodeData
from gpucp.errors import InputError, check_count
from gpucp.features.rows import Rows
from gpucp.models.base import Model, Predictor, Training


@stored("class scores")
@dataclass(frozen=True)
class ClassScores(View):
    likeliest: Array
    of_class: Array

    def scores(self, y: Array) -> Array:
        return own_columns(self.of_class, y)


@dataclass(eq=False)
class SetScore(Score):
    """The base of scores for a class label."""

    @abstractmethod
    def scores(self, probabilities: Array, uniforms: Array) -> Array:
        """The score of every class at every node. `uniforms` has a random number in [0, 1) for each node."""

    def as_columns(self, data: NodeData, y: Array) -> Array:
        indicators: Array = y[:, None] == data.device.xp.arange(data.n_classes)
        return indicators.astype(np.float64)

    def fit(self, model: Model, training: Training, level: float) -> Scorer:
        return FromProbabilities(self, model.learn_classes(training), model.class_shares(training) > 0)


@stored("from probabilities")
@dataclass(frozen=True)
class FromProbabilities(Scorer):
    score: SetScore
    classifier: Predictor
    # For each replicate, the classes that the model knows of.
    known: Array

    def view(self, rows: Rows, streams: Streams) -> ClassScores:
        device = rows.data.device
        # A class that was absent from training must score exactly as one that nobody has seen.
        probabilities = self.classifier.predict(rows) * self.known.take(rows.nodes.segments(), axis=0)
        padded = device.xp.concatenate([probabilities, device.xp.zeros((len(probabilities), 1))], axis=1)
        uniforms = keyed_uniforms(rows.nodes.gather(rows.data.keys), streams, "aps")
        return ClassScores(probabilities.argmax(axis=1), self.score.scores(device.asarray(padded), uniforms))

    def notes(self) -> list[str]:
        return self.classifier.notes()


@stored("lac score")
@dataclass(eq=False)
class LeastAmbiguous(SetScore):
    name = "lac"

    def scores(self, probabilities: Array, uniforms: Array) -> Array:
        return 1 - probabilities


@stored("aps score")
@dataclass(eq=False)
class Adaptive(SetScore):
    name = "aps"

    def scores(self, probabilities: Array, uniforms: Array) -> Array:
        return adaptive_scores(probabilities, uniforms)


@stored("raps score")
@dataclass(eq=False)
class RAPS(SetScore):
    """The "aps" score, plus `penalty` for each place by which a class ranks below the first `unpenalised`."""

    penalty: float = 0.1
    unpenalised: int = 1

    name = "raps"

    def check(self, data: NodeData) -> None:
        check_count("unpenalised", self.unpenalised)
        check_fraction("penalty", self.penalty)

    def scores(self, probabilities: Array, uniforms: Array) -> Array:
        return adaptive_scores(probabilities, uniforms, self.penalty, self.unpenalised)


def adaptive_scores(probabilities: Array, uniforms: Array, penalty: float = 0.0, unpenalised: int = 0) -> Array:
    device = device_of(probabilities)
    scores: Array = device.xp.empty(probabilities.shape)
    device.launch(
        "conformal/set_scores.adaptive_scores", Grid(items=scores.size),
        probabilities=probabilities, uniforms=uniforms, n_rows=len(scores), n_classes=scores.shape[1],
        penalty=penalty, unpenalised=unpenalised, scores=scores,
    )  # fmt: skip
    return scores


def check_fraction(name: str, value: Any) -> None:
    if not isinstance(value, Real) or not 0 <= cast(float, value) <= 1:
        raise InputError(f"{name} must be a number from 0 to 1, got {value!r}", name)


def own_columns(matrix: Array, y: Array) -> Array:
    """Row i's entry in column `y[i]`, with any further axes."""
    cells = device_of(y).xp.arange(len(y)) * matrix.shape[1] + y.astype(np.int64)
    own: Array = matrix.reshape(len(matrix) * matrix.shape[1], *matrix.shape[2:]).take(cells, axis=0)
    return own
