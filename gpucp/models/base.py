"""The seam between a model and the pipeline: what a score may ask of a model.

A replicate's predictions depend on that replicate's training rows, and on nothing else in the batch.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from gpucp.backend import Array
from gpucp.backend.keyed import count_keys
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.designs.data import NodeData
from gpucp.features.rows import Rows
from gpucp.models.scales import Scale
from gpucp.params import Params


@dataclass(frozen=True)
class Training:
    """Each replicate's training fold. A fold may be empty, and there may be no columns."""

    rows: Rows
    # On `scale`, or the positions of the classes.
    y: Array
    streams: Streams
    scale: Scale = field(default_factory=Scale)
    # The rows of every node that can be predicted, for a score that looks at a node's neighbours.
    everyone: Callable[[], Rows] | None = None

    def on_scale(self, scale: Scale) -> Training:
        return replace(self, y=scale.forward(self.y), scale=scale)


class Predictor(ABC):
    """One fit for each replicate. A stored dataclass, so that it can be saved and moved between devices."""

    @abstractmethod
    def predict(self, rows: Rows) -> Array:
        """float64, with a first axis of rows."""

    def predict_training(self, rows: Rows) -> Array:
        """For the rows that it learnt from, as nearly out of sample as it can."""
        return self.predict(rows)

    def notes(self) -> list[str]:
        """What the fit of a batch of one chose or assumed, a line each."""
        return []


@dataclass(eq=False)
class Model(Params, ABC):
    # Whether it takes a share of the labelled nodes, and features.
    trains: ClassVar[bool] = True
    # A user's code may not be safe on several threads, or may use them all by itself.
    runs_users_code: ClassVar[bool] = False
    # Whether it takes condensed covariates and, unless told otherwise, graph features and all the labels it can have.
    is_automatic: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def picks_columns(self) -> bool:
        """Whether it may count on any of the table's columns, free text included."""
        return False

    def prepare(self, data: NodeData) -> NodeData:
        """Check the data, and join whatever else the model reads. It runs once, for all replicates."""
        return data

    def prepare_new(self, data: NodeData) -> NodeData:
        """The same, for nodes that a fit meets later."""
        return data

    def can_predict(self, data: NodeData) -> Array:
        """A mask of the nodes, on the host."""
        return data.table.has_row

    def numbers(self, rows: Rows) -> Ragged:
        """The rows as numbers without gaps, for a score that chooses the target's scale. There may be no columns."""
        return rows.nodes.with_values(rows.data.device.xp.empty((len(rows.nodes.values), 0)))

    @abstractmethod
    def learn_mean(self, training: Training) -> Predictor:
        """Predicts shape (rows,). With no training rows it predicts 0."""

    def learn_spread(self, errors: Training) -> Predictor:
        """Predicts shape (rows,), from the absolute errors of the mean."""
        return self.learn_mean(errors)

    @abstractmethod
    def learn_quantiles(self, training: Training, levels: Sequence[float]) -> Predictor:
        """Predicts shape (rows, levels). The levels are a low one, a half and a high one."""

    @abstractmethod
    def learn_classes(self, training: Training) -> Predictor:
        """Predicts probabilities of shape (rows, classes). Some classes may be absent from training."""

    def class_shares(self, training: Training) -> Array:
        """How common each class is, as known without calibration or test labels: shape (replicates, classes)."""
        nodes = training.rows.nodes
        counts = count_classes(nodes.with_values(training.y), training.rows.data.n_classes)
        shares: Array = counts / nodes.device.xp.maximum(nodes.sizes, 1)[:, None]
        return shares

    def bytes_per_training_row(self, n_features: int) -> int:
        """About how much memory a fit takes, for the size of a study's chunks."""
        return 8 * n_features


def count_classes(labels: Ragged, n_classes: int) -> Array:
    """Shape (segments, classes)."""
    cells = labels.segments().astype(np.int64) * n_classes + labels.values.astype(np.int64)
    return count_keys(cells, len(labels) * n_classes).reshape(len(labels), n_classes)
