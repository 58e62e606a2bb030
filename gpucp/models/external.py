"""Models by name, and scikit-learn style estimators as models."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.errors import InputError, check_choice
from gpucp.models.base import Fitted, Model

MODEL_NAMES = ("linear", "spline", "forest")


def as_model(model: Any) -> Model:
    """A model from None (linear), a name, a gpucp model or an estimator with `fit` and `predict`."""
    if model is None or isinstance(model, str):
        name = check_choice("model", "linear" if model is None else model, MODEL_NAMES)
        model = getattr(import_module(f"gpucp.models.{name}"), name.title())()
    if isinstance(model, Model):
        return model
    if isinstance(model, type):
        raise InputError(f"model must be an instance, not a class: pass {model.__name__}()")
    if not hasattr(model, "fit") or not (hasattr(model, "predict") or hasattr(model, "predict_proba")):
        raise InputError(
            f"model must be one of {', '.join(MODEL_NAMES)}, a gpucp model, or an estimator with fit and predict, "
            f"got {type(model).__name__}"
        )
    return External(model)


@dataclass(eq=False)
class External(Model):
    """Fits a fresh copy of an estimator to each replicate, on the host."""

    estimator: Any

    def fit_mean(self, train: Ragged, y: Array, streams: Streams) -> Fitted:
        self._require_regressor()
        fits = [
            self._fit_copy(rows, targets, seed) if rows.size else Constant(targets.mean() if len(targets) else 0.0)
            for rows, targets, seed in _folds(train, y, streams)
        ]
        return ExternalFit([[fit] for fit in fits], ())

    def fit_quantiles(self, train: Ragged, y: Array, levels: Sequence[float], streams: Streams) -> Fitted:
        self._require_regressor()
        parameter, levels = _quantile_parameter(self.estimator), [float(level) for level in levels]
        fits = [
            [self._fit_copy(rows, targets, seed, {parameter: level}) for level in levels]
            if rows.size
            else [Constant(np.quantile(targets, levels) if len(targets) else np.zeros(len(levels)))]
            for rows, targets, seed in _folds(train, y, streams)
        ]
        return ExternalFit(fits, (len(levels),))

    def fit_classes(self, train: Ragged, labels: Array, n_classes: int, streams: Streams) -> Fitted:
        if not hasattr(self.estimator, "predict_proba"):
            raise InputError(f"{_name(self.estimator)} has no predict_proba, which prediction sets need")
        fits: list[list[Any]] = []
        for rows, classes, seed in _folds(train, labels, streams):
            # Some estimators insist on labels 0, 1, ... without gaps.
            present, codes = np.unique(classes, return_inverse=True)
            if rows.size and len(present) > 1:
                fits.append([Probabilities(self._fit_copy(rows, codes, seed), present, n_classes)])
            else:
                counts = np.bincount(classes, minlength=n_classes) if len(classes) else np.ones(n_classes)
                fits.append([Constant(counts / counts.sum())])
        return ExternalFit(fits, (n_classes,))

    def _require_regressor(self) -> None:
        if hasattr(self.estimator, "predict_proba") or hasattr(self.estimator, "decision_function"):
            raise InputError(f"{_name(self.estimator)} is a classifier: use a regressor, or ConformalClassifier")

    def _fit_copy(self, rows: Array, targets: Array, seed: int, settings: dict[str, Any] | None = None) -> Any:
        copy = _unfitted_copy(self.estimator)
        unset = [
            path for path, value in _parameters(copy).items() if _own_name(path) == "random_state" and value is None
        ]
        if settings := dict.fromkeys(unset, seed) | (settings or {}):
            copy.set_params(**settings)
        # Copies, because an estimator may scale its input in place.
        _explained(copy, f"be fitted to {len(rows):,} training rows", lambda: copy.fit(rows.copy(), targets.copy()))
        return copy


@dataclass(frozen=True)
class Constant:
    """The fit where an estimator would have nothing to learn from: no rows, no columns or one class."""

    value: Any

    def predict(self, rows: Array) -> Array:
        return np.tile(self.value, (len(rows), 1))


@dataclass(frozen=True)
class Probabilities:
    """A classifier's probabilities, with zeros for the classes that it never saw."""

    estimator: Any
    present: Any
    n_classes: int

    def predict(self, rows: Array) -> Array:
        probabilities = np.zeros((len(rows), self.n_classes))
        probabilities[:, to_host(self.present)] = to_host(self.estimator.predict_proba(rows))
        return probabilities


class ExternalFit:
    """For each replicate, the fits whose predictions stand side by side.

    Not a dataclass, so that `Device.move` leaves the estimators on the host.
    """

    def __init__(self, fits: list[list[Any]], row_shape: tuple[int, ...]) -> None:
        self.fits, self.row_shape = fits, row_shape

    def predict(self, rows: Ragged) -> Array:
        offsets, values = to_host(rows.offsets), to_host(rows.values)
        predictions = np.empty((len(values), *self.row_shape))
        for fits, begin, end in zip(self.fits, offsets[:-1], offsets[1:], strict=True):
            if end > begin:
                columns = np.column_stack([_predicted(fit, values[begin:end]) for fit in fits])
                if columns.size != predictions[begin:end].size:
                    raise InputError(f"{_name(fits[0])} predicted {columns.size:,} values for {end - begin:,} rows")
                predictions[begin:end] = columns.reshape(-1, *self.row_shape)
        return rows.device.asarray(predictions)


def _predicted(fit: Any, rows: Array) -> Array:
    values: Array = _explained(fit, "predict", lambda: to_host(fit.predict(rows.copy())).astype(np.float64))
    if not np.isfinite(values).all():
        raise InputError(f"{_name(fit)} predicted NaN or an infinite value")
    return values


def _folds(train: Ragged, y: Array, streams: Streams) -> Iterator[tuple[Array, Array, int]]:
    """Each replicate's rows, targets and random state."""
    offsets, rows, targets = to_host(train.offsets), to_host(train.values), to_host(y)
    for index in range(len(train)):
        fold = slice(offsets[index], offsets[index + 1])
        yield rows[fold], targets[fold], streams.seed(f"estimator {streams.first_replicate + index}") % 2**31


def _explained(estimator: Any, action: str, call: Callable[[], Any]) -> Any:
    try:
        return call()
    except ValueError as error:
        raise InputError(f"{_name(estimator)} could not {action}: {' '.join(str(error).split())}") from error


def _unfitted_copy(estimator: Any) -> Any:
    return estimator.__sklearn_clone__() if hasattr(estimator, "__sklearn_clone__") else deepcopy(estimator)


def _quantile_parameter(estimator: Any) -> str:
    """The path of the parameter that sets the level. `alpha` is one only under a quantile loss."""
    parameters = _parameters(estimator)
    for name in ("quantile", "alpha"):
        for path in parameters:
            if _own_name(path) == name:
                prefix = path.removesuffix(name)
                losses = [
                    parameters[prefix + key] for key in ("loss", "objective", "strategy") if prefix + key in parameters
                ]
                if "quantile" in losses or (name == "quantile" and not losses):
                    return path
    raise InputError(
        f"{_name(estimator)} does not predict quantiles: use a built-in model, QuantileRegressor, "
        "or a gradient boosting regressor with loss='quantile'"
    )


def _parameters(estimator: Any) -> dict[str, Any]:
    return estimator.get_params() if hasattr(estimator, "get_params") else {}


def _own_name(path: str) -> str:
    return path.rpartition("__")[2]


def _name(fit: Any) -> str:
    return type(fit.estimator if isinstance(fit, Probabilities) else fit).__name__
