"""The additive smoothing spline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpucp.backend import Array, Constants, Grid, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored
from gpucp.errors import InputError, check_count
from gpucp.models.batched import Fitted
from gpucp.models.least_squares import MAX_COLUMNS, LeastSquaresModel, LinearFit, Loss, fit_least_squares

_KERNEL = Constants("models/spline.cu")
FEWEST_KNOTS, BEND_FIELDS = _KERNEL.FEWEST_KNOTS, _KERNEL.BEND_FIELDS
MOST_KNOTS = 100


@stored("spline")
@dataclass(eq=False)
class Spline(LeastSquaresModel):
    """A sum of natural cubic splines, one for each column: minimises ‖y − Σ f_j(x_j)‖² + λ Σ ∫ f_j″².

    Each fit chooses λ by generalised cross-validation on its own training rows. A column has at most
    `knots` knots and is linear beyond them. One with fewer than five distinct values is linear throughout.

    Examples
    --------
    >>> x = np.linspace(0, 6, 200)
    >>> Spline().fit(x[:, None], np.sin(x)).predict([[np.pi / 2]]).round(2).tolist()
    [1.0]
    """

    knots: int = 12

    def bytes_per_training_row(self, n_features: int) -> int:
        return 8 * n_features * (2 + self._n_bends())

    def _n_bends(self) -> int:
        return check_count("knots", self.knots, FEWEST_KNOTS, MOST_KNOTS) - 2

    def _fit(self, train: Ragged, y: Array, loss: Loss, outputs: Sequence[float]) -> Fitted:
        basis = Basis.of(train, self._n_bends())
        n_curved = basis.width - train.values.shape[1]
        return SplineFit(basis, fit_least_squares(basis.expand(train), y, loss, outputs, n_curved=n_curved))


@stored("spline basis")
@dataclass(frozen=True)
class Basis:
    bends: Array  # (replicates, features, bends, BEND_FIELDS)
    curved: Array  # the features that have knots in any replicate

    @classmethod
    def of(cls, train: Ragged, n_bends: int) -> Basis:
        device, xp = train.device, train.device.xp
        n_features = train.values.shape[1]
        device.check_fits(8 * len(train) * n_features * n_bends * BEND_FIELDS, "the splines' knots")
        bends = xp.zeros((len(train), n_features, n_bends, BEND_FIELDS), np.float64)
        is_curved = xp.empty((len(train), n_features), np.bool_)
        device.launch(
            "models/spline.place_knots", Grid(is_curved.size, team=64),
            offsets=train.offsets, rows=device.asarray(train.values), n_features=n_features,
            n_bends=n_bends, bends=bends, is_curved=is_curved,
        )  # fmt: skip
        basis = cls(bends, device.asarray(np.flatnonzero(to_host(is_curved).any(axis=0))))
        if basis.width > MAX_COLUMNS:
            raise InputError(
                f"a spline with {n_bends + 2} knots on {n_features:,} features has {basis.width:,} terms and the limit "
                f"is {MAX_COLUMNS}: use fewer knots or features, or another model"
            )
        return basis

    @property
    def width(self) -> int:
        return int(self.bends.shape[1] + len(self.curved) * self.bends.shape[2])

    def expand(self, rows: Ragged) -> Ragged:
        device, n_rows = rows.device, len(rows.values)
        device.check_fits(8 * n_rows * self.width, f"the spline terms of {n_rows:,} rows")
        basis = device.xp.empty((n_rows, self.width), np.float64)
        device.launch(
            "models/spline.expand", Grid(items=n_rows),
            offsets=rows.offsets, n_segments=len(rows), rows=device.asarray(rows.values),
            n_features=self.bends.shape[1], curved=self.curved, n_curved=len(self.curved),
            n_bends=self.bends.shape[2], bends=self.bends, basis=basis,
        )  # fmt: skip
        return rows.with_values(basis)


@stored("spline fit")
@dataclass(frozen=True)
class SplineFit:
    basis: Basis
    linear: LinearFit

    def predict(self, rows: Ragged) -> Array:
        return self.linear.predict(self.basis.expand(rows))
