"""Models that fit every replicate at once on the device, from a matrix of numbers.

Features arrive as a `Ragged` of float64 rows, one segment per replicate, with no NaN.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from gpucp.backend import Array, device_of, get_device, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.reading import all_of
from gpucp.backend.state import stored
from gpucp.backend.streams import Streams
from gpucp.errors import InputError
from gpucp.features.rows import Rows, column_means, filled
from gpucp.graph.edges import as_numbers
from gpucp.models.base import Model, Predictor, Training

# Of the ridge that chooses a scale and underlies the automatic model.
MAX_COLUMNS = 1000


class Fitted(Protocol):
    """One fit per replicate, as a stored dataclass of arrays."""

    def predict(self, rows: Ragged) -> Array: ...


@dataclass(eq=False)
class BatchedModel(Model):
    # For scikit-learn before 1.6.
    _estimator_type = "regressor"

    @abstractmethod
    def fit_mean(self, train: Ragged, y: Array, streams: Streams) -> Fitted:
        """Predicts shape (rows,). With no training rows it predicts 0."""

    @abstractmethod
    def fit_quantiles(self, train: Ragged, y: Array, levels: Sequence[float], streams: Streams) -> Fitted:
        """Predicts shape (rows, levels)."""

    @abstractmethod
    def fit_classes(self, train: Ragged, labels: Array, n_classes: int, streams: Streams) -> Fitted:
        """Predicts probabilities of shape (rows, n_classes) from int32 labels, some of which may be absent."""

    def numbers(self, rows: Rows) -> Ragged:
        if len(rows.names) > MAX_COLUMNS:
            return super().numbers(rows)
        return _complete(rows, column_means(rows.matrix) if rows.has_gaps else None)

    def learn_mean(self, training: Training) -> Predictor:
        return Imputed.learn(training.rows, lambda train: self.fit_mean(train, training.y, training.streams))

    def learn_quantiles(self, training: Training, levels: Sequence[float]) -> Predictor:
        return Imputed.learn(
            training.rows, lambda train: self.fit_quantiles(train, training.y, levels, training.streams)
        )

    def learn_classes(self, training: Training) -> Predictor:
        labels, n_classes = training.y.astype(np.int32), training.rows.data.n_classes
        return Imputed.learn(training.rows, lambda train: self.fit_classes(train, labels, n_classes, training.streams))

    def fit(self, X: Any, y: Any, random_state: int | None = 0) -> Self:
        """Fit a plain regression outside any design, on the device that holds X."""
        train = _plain_rows(X)
        y = as_numbers(y, "y", train.device).astype(np.float64, copy=False)
        if y.shape != (len(train.values),) or not all_of(train.device.xp.isfinite(y)):
            raise InputError(f"y must be {len(train.values)} finite numbers, one for each row of X")
        self.fitted_ = get_device("cpu").move(self.fit_mean(train, y, Streams.of(random_state)))
        self.n_features_in_ = train.values.shape[1]
        return self

    def predict(self, X: Any) -> Array:
        if not hasattr(self, "fitted_"):
            raise InputError("call fit before predict")
        rows = _plain_rows(X)
        if rows.values.shape[1] != self.n_features_in_:
            raise InputError(f"X has {rows.values.shape[1]} columns; the model was fitted on {self.n_features_in_}")
        return rows.device.move(self.fitted_).predict(rows)

    def score(self, X: Any, y: Any) -> float:
        """R², for scikit-learn's searches."""
        from sklearn.metrics import r2_score

        return float(r2_score(to_host(y), to_host(self.predict(X))))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags, Tags, TargetTags

        return Tags("regressor", TargetTags(required=True), regressor_tags=RegressorTags())


@stored("imputed")
@dataclass(frozen=True)
class Imputed(Predictor):
    """A fit to a matrix, whose gaps are filled with the training fold's means."""

    fitted: Any
    means: Array | None
    remarks: Sequence[str] = ()

    @classmethod
    def learn(cls, rows: Rows, fit: Callable[[Ragged], Fitted]) -> Imputed:
        # A lone fit may meet gaps later, in new nodes.
        means = column_means(rows.matrix) if rows.has_gaps or len(rows.nodes) == 1 else None
        return cls(fit(_complete(rows, means)), means)

    def predict(self, rows: Rows) -> Array:
        parts = [self.fitted.predict(_complete(piece, self.means)) for piece in rows.pieces()]
        predictions: Array = parts[0] if len(parts) == 1 else rows.data.device.xp.concatenate(parts)
        return predictions

    def predict_training(self, rows: Rows) -> Array:
        """A forest offers out-of-bag predictions, whose errors are not shrunk by overfitting."""
        predict = getattr(self.fitted, "training_predictions", self.fitted.predict)
        predictions: Array = predict(_complete(rows, self.means))
        return predictions

    def notes(self) -> list[str]:
        return list(self.remarks)


def _complete(rows: Rows, means: Array | None) -> Ragged:
    return filled(rows.matrix, means) if rows.has_gaps and means is not None else rows.matrix


def _plain_rows(X: Any) -> Ragged:
    device = device_of(X)
    rows = as_numbers(X.toarray() if hasattr(X, "toarray") else X, "X", device).astype(np.float64, copy=False)
    if rows.ndim != 2 or not all_of(device.xp.isfinite(rows)):
        raise InputError("X must be a two-dimensional array of finite numbers")
    return Ragged.single(rows)
