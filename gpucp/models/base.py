"""What the pipeline asks of a model.

Features arrive as a `Ragged` of float64 rows, one segment per replicate, with no NaN. A segment may
be empty, and there may be no columns. Predictions are float64, one row per row of features, and a
replicate's predictions depend on that replicate's training rows and on nothing else in the batch.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from gpucp.backend import Array, device_of, get_device, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.errors import InputError
from gpucp.graph.edges import as_numbers
from gpucp.params import Params


class Fitted(Protocol):
    """One fit per replicate. A dataclass of arrays, so that `Device.move` can carry it."""

    def predict(self, rows: Ragged) -> Array: ...


@dataclass(eq=False)
class Model(Params, ABC):
    @abstractmethod
    def fit_mean(self, train: Ragged, y: Array, streams: Streams) -> Fitted:
        """Predicts shape (rows,). With no training rows it predicts 0."""

    @abstractmethod
    def fit_quantiles(self, train: Ragged, y: Array, levels: Sequence[float], streams: Streams) -> Fitted:
        """Predicts shape (rows, levels)."""

    @abstractmethod
    def fit_classes(self, train: Ragged, labels: Array, n_classes: int, streams: Streams) -> Fitted:
        """Predicts probabilities of shape (rows, n_classes) from int32 labels, some of which may be absent."""

    def bytes_per_training_row(self, n_features: int) -> int:
        """About how much memory a fit takes, for the size of a study's chunks."""
        return 8 * n_features

    def fit(self, X: Any, y: Any, random_state: int | None = 0) -> Self:
        """Fit a plain regression outside any design, on the device that holds X."""
        train = _plain_rows(X)
        y = as_numbers(y, "y", train.device).astype(np.float64, copy=False)
        if y.shape != (len(train.values),) or not bool(train.device.xp.isfinite(y).all()):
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


def _plain_rows(X: Any) -> Ragged:
    device = device_of(X)
    rows = as_numbers(X, "X", device).astype(np.float64, copy=False)
    if rows.ndim != 2 or not to_host(device.xp.isfinite(rows).all()):
        raise InputError("X must be a two-dimensional array of finite numbers")
    return Ragged.single(rows)
