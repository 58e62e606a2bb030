"""A scikit-learn style estimator as a model. It gets the table as the user gave it, on the host."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.backend.state import stored
from gpucp.errors import InputError, name_some
from gpucp.features.rows import Rows
from gpucp.models.base import Model, Predictor, Training
from gpucp.models.estimators import (
    FrozenError,
    fit_copy,
    has_method,
    has_own_parts,
    name_of,
    picks_columns,
    predicted,
    quantile_parameter,
    refuse_frozen,
)

Settings = Sequence[dict[str, Any]]


@stored("external")
@dataclass(eq=False)
class External(Model):
    """Fits a fresh copy of an estimator to each replicate."""

    estimator: Any

    runs_users_code = True

    @property
    def name(self) -> str:
        return name_of(self.estimator)

    @property
    def picks_columns(self) -> bool:
        return picks_columns(self.estimator) or has_own_parts(self.estimator)

    def learn_mean(self, training: Training) -> Predictor:
        self._require_regressor()
        return self._learn(training, (), [{}], lambda y: y.mean() if len(y) else 0.0)

    def learn_quantiles(self, training: Training, levels: Sequence[float]) -> Predictor:
        self._require_regressor()
        settings = [{quantile_parameter(self.estimator): float(level)} for level in levels]
        return self._learn(training, (len(levels),), settings, lambda y: np.quantile(y if len(y) else [0], levels))

    def learn_classes(self, training: Training) -> Predictor:
        if not has_method(self.estimator, "predict_proba"):
            raise InputError(f"{self.name} has no predict_proba, which prediction sets need")
        n_classes = training.rows.data.n_classes

        def shares(y: Array) -> Array:
            counts = np.bincount(y.astype(np.int64), minlength=n_classes) if len(y) else np.ones(n_classes)
            return counts / counts.sum()  # type: ignore[no-any-return]

        return self._learn(training, (n_classes,), [{}], shares, classify=True)

    def _require_regressor(self) -> None:
        if hasattr(self.estimator, "predict_proba") or hasattr(self.estimator, "decision_function"):
            raise InputError(f"{self.name} is a classifier: use a regressor, or ConformalClassifier")

    def _learn(
        self, training: Training, row_shape: tuple[int, ...], settings: Settings, constant: Callable[[Array], Any],
        classify: bool = False,
    ) -> Predictor:  # fmt: skip
        """`constant` is the fit where there is nothing to learn from: no rows, no columns or one class."""
        rows, streams = training.rows, training.streams
        offsets, targets, means = to_host(rows.nodes.offsets), to_host(training.y), rows.network_means()
        if rows.data.covariates.left_out and self.picks_columns:
            raise InputError(
                f"the covariate {name_some(rows.data.covariates.left_out)} follows the target or is known mostly where "
                "it is, which would void the guarantee; take it out of the table and of the estimator's columns"
            )
        has_columns = bool(rows.data.covariates.encoder.columns or rows.network)
        fits: list[Any] = []
        is_checked = False
        for replicate in range(len(rows.nodes)):
            y = targets[offsets[replicate] : offsets[replicate + 1]]
            # Some estimators insist on labels 0, 1, ... without gaps.
            present, codes = np.unique(y.astype(np.int64), return_inverse=True) if classify else (None, y)
            if not len(y) or not has_columns or (present is not None and len(present) == 1):
                fits.append(Constant(constant(y)))
                continue
            seed = streams.seed(f"estimator {streams.first_replicate + replicate}") % 2**31
            attempt = _Attempt(self.estimator, rows, replicate, codes, present, seed, settings, check=not is_checked)
            fits.append(attempt.fit(means[replicate]))
            is_checked = True
        return ExternalFit(fits, row_shape)


@dataclass(frozen=True)
class _Attempt:
    """The fit of one replicate."""

    estimator: Any
    rows: Rows
    replicate: int
    y: Array
    present: Array | None
    seed: int
    settings: Settings
    check: bool

    def fit(self, network_means: Array) -> Copies:
        """An estimator that takes only numbers gets what the built-in models get, unless it picks columns."""
        covariates = self.rows.data.covariates
        if covariates.are_plain_numbers or picks_columns(self.estimator):
            return self._copies(network_means, encoded=False)
        try:
            copies = self._copies(network_means, encoded=False)
            # The training fold may happen to lack the gaps and categories that others have.
            added = dict.fromkeys(self.rows.network_names(), np.zeros(len(covariates.awkward_nodes)))
            if len(covariates.awkward_nodes) and not (covariates.is_sparse and added):
                copies.apply(lambda: covariates.as_given(covariates.awkward_nodes, added))
        except FrozenError:
            raise
        except (InputError, TypeError):
            return self._copies(self.rows.means[self.replicate], encoded=True)
        return copies

    def _copies(self, means: Array, encoded: bool) -> Copies:
        shell = Copies([], self.present, means, encoded)

        def table() -> Any:
            return shell.table(self.rows, self.replicate)

        if self.check:
            refuse_frozen(self.estimator, shell.method, table, self.y)
        fitted = [fit_copy(self.estimator, table(), self.y, self.seed, settings) for settings in self.settings]
        return Copies(fitted, self.present, means, encoded)


@stored("constant")
@dataclass(frozen=True)
class Constant:
    value: Any
    encoded = False

    def predict(self, rows: Rows, replicate: int, out: Array) -> None:
        out[:] = to_host(self.value)


@stored("estimator copies")
@dataclass(frozen=True)
class Copies:
    """Fitted estimators whose predictions stand side by side."""

    estimators: Sequence[Any]
    # The classes that a classifier saw. The others get probability 0.
    present: Array | None
    # What fills the gaps: in every column if they are `encoded`, and otherwise in the network features.
    means: Array
    encoded: bool

    @property
    def method(self) -> str:
        return "predict" if self.present is None else "predict_proba"

    def table(self, rows: Rows, replicate: int) -> Any:
        """Made afresh, because an estimator may scale its input in place."""
        return (rows.as_numbers if self.encoded else rows.as_given)(replicate, to_host(self.means))

    def apply(self, table: Callable[[], Any]) -> Array:
        return np.column_stack([predicted(estimator, self.method, table()) for estimator in self.estimators])

    def predict(self, rows: Rows, replicate: int, out: Array) -> None:
        columns = self.apply(lambda: self.table(rows, replicate))
        chosen: Any = ... if self.present is None else (slice(None), to_host(self.present))
        if columns.size != out[chosen].size:
            raise InputError(f"{name_of(self.estimators[0])} predicted {columns.size:,} values for {len(out):,} rows")
        out[chosen] = columns.reshape(out[chosen].shape)


@stored("external fit")
@dataclass(frozen=True)
class ExternalFit(Predictor):
    fits: Sequence[Constant | Copies]
    row_shape: tuple[int, ...]

    def predict(self, rows: Rows) -> Array:
        pieces = rows.pieces() if any(fit.encoded for fit in self.fits) else [rows]
        return rows.data.device.asarray(np.concatenate([self._predict(piece) for piece in pieces]))

    def notes(self) -> list[str]:
        line = "The estimator takes only numbers, so categories became columns and gaps the training fold's means."
        return [line] * self.fits[0].encoded

    def _predict(self, rows: Rows) -> Array:
        offsets = to_host(rows.nodes.offsets)
        predictions = np.zeros((offsets[-1], *self.row_shape))
        for replicate in np.flatnonzero(np.diff(offsets)).tolist():
            self.fits[replicate].predict(rows, replicate, predictions[offsets[replicate] : offsets[replicate + 1]])
        return predictions
