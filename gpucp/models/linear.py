"""The linear model."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import cast

from gpucp.backend import Array
from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored
from gpucp.errors import InputError
from gpucp.models.batched import Fitted
from gpucp.models.least_squares import LeastSquaresModel, Loss, fit_least_squares


@stored("linear")
@dataclass(eq=False)
class Linear(LeastSquaresModel):
    """Least squares with an intercept: minimises ‖y − b − Xβ‖² + alpha·‖β‖².

    Where the solution is not unique (collinear columns, fewer rows than columns), it is the one with
    the smallest ‖β‖, as in scikit-learn. Quantiles come from linear quantile regression, and class
    probabilities from one-against-the-rest logistic regression. It takes up to 500 columns.

    Examples
    --------
    >>> Linear().fit([[0], [1], [2]], [1, 3, 5]).predict([[10]]).round(9).tolist()
    [21.0]
    """

    alpha: float = 0.0

    def _fit(self, train: Ragged, y: Array, loss: Loss, outputs: Sequence[float]) -> Fitted:
        alpha: object = self.alpha
        if isinstance(alpha, bool) or not isinstance(alpha, Real) or not 0 <= cast(float, alpha) <= sys.float_info.max:
            raise InputError(f"alpha must be a finite number that is not negative, got {alpha!r}")
        return fit_least_squares(train, y, loss, outputs, alpha=float(alpha))
