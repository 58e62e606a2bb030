"""Batched least squares, and the quantile and logistic regressions that repeat it with new weights."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from gpucp.backend import Array, Constants, Grid, divide_up, team_for
from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored
from gpucp.backend.streams import Streams
from gpucp.errors import InputError
from gpucp.models.batched import BatchedModel, Fitted

MAX_COLUMNS = 500
_KERNEL = Constants("models/linear.cu")
PIECE, STATE_HEADER = _KERNEL.PIECE, _KERNEL.STATE_HEADER


class Loss(IntEnum):
    SQUARED, PINBALL, LOGISTIC = _KERNEL.SQUARED, _KERNEL.PINBALL, _KERNEL.LOGISTIC


# The curve penalty is chosen anew in this many rounds, and then held so that the fit can settle.
CROSS_VALIDATED_ROUNDS = 4
# Each round's softness: pinball residuals under this many standard deviations count as squares.
# It starts wide, where the fit moves fast and cross-validation is sound, and narrows to the exact loss.
SCHEDULES = {
    Loss.SQUARED: [0.0],
    Loss.PINBALL: [1.5] * CROSS_VALIDATED_ROUNDS + np.geomspace(0.5, 1e-6, 24).tolist(),
    Loss.LOGISTIC: [0.0] * 12,
}


@stored("linear fit")
@dataclass(frozen=True)
class LinearFit:
    centres: Array  # (replicates, features + 1), the response's last
    coefficients: Array  # (replicates, outputs, 1 + features), about the centres, the intercept first
    loss: Loss

    def predict(self, rows: Ragged) -> Array:
        device, n_rows = rows.device, len(rows.values)
        n_outputs = self.coefficients.shape[1]
        device.check_fits(8 * n_rows * n_outputs, "the predictions")
        predictions: Array = device.xp.empty(n_rows if self.loss == Loss.SQUARED else (n_rows, n_outputs), np.float64)
        device.launch(
            "models/linear.predict", Grid(items=n_rows),
            offsets=rows.offsets, n_segments=len(rows), rows=device.asarray(rows.values),
            n_features=self.centres.shape[1] - 1, centres=self.centres, coefficients=self.coefficients,
            n_outputs=n_outputs, loss=self.loss, predictions=predictions,
        )  # fmt: skip
        return predictions


@dataclass(eq=False)
class LeastSquaresModel(BatchedModel):
    """A model whose three kinds of fit differ only in their loss."""

    @abstractmethod
    def _fit(self, train: Ragged, y: Array, loss: Loss, outputs: Sequence[float]) -> Fitted: ...

    def fit_mean(self, train: Ragged, y: Array, streams: Streams) -> Fitted:
        return self._fit(train, y, Loss.SQUARED, [0])

    def fit_quantiles(self, train: Ragged, y: Array, levels: Sequence[float], streams: Streams) -> Fitted:
        return self._fit(train, y, Loss.PINBALL, [float(level) for level in levels])

    def fit_classes(self, train: Ragged, labels: Array, n_classes: int, streams: Streams) -> Fitted:
        return self._fit(train, labels, Loss.LOGISTIC, range(n_classes))


def fit_least_squares(
    train: Ragged, y: Array, loss: Loss, outputs: Sequence[float], alpha: float = 0.0, n_curved: int = 0
) -> LinearFit:
    """One fit for each replicate and output, which is a quantile level or a class.

    The last `n_curved` columns share a ridge penalty chosen by generalised cross-validation,
    and the others have the penalty `alpha`.
    """
    device, xp = train.device, train.device.xp
    n_rows, n_features = train.values.shape
    if n_features > MAX_COLUMNS:
        raise InputError(f"a linear fit takes at most {MAX_COLUMNS} feature columns, got {n_features:,}")
    width, n_fits = n_features + 2, len(train) * len(outputs)
    n_pieces = divide_up(n_rows, PIECE) * len(outputs) if n_rows > PIECE else 0
    device.check_fits(8 * width * (4 * n_fits + n_pieces * width), f"{n_fits:,} linear fits")
    y = device.asarray(y, np.float64)
    centres, scales = (xp.empty((len(train), n_features + 1), np.float64) for _ in range(2))
    framed = {
        "offsets": train.offsets, "rows": device.asarray(train.values), "n_features": n_features,
        "centres": centres, "scales": scales,
    }  # fmt: skip
    device.launch(
        "models/linear.frame_columns", Grid(len(train), team=32), y=None if loss == Loss.LOGISTIC else y, **framed
    )

    states = xp.zeros((len(train), len(outputs), STATE_HEADER + 2 * (n_features + 1)), np.float64)
    batch = framed | {
        "y": y, "outputs": device.asarray(outputs, np.float64), "n_outputs": len(outputs), "loss": loss,
        "states": states, "pieces": xp.empty((n_pieces, width, width), np.float64),
    }  # fmt: skip
    team = team_for(max(4 * width * width, min(n_rows / max(len(train), 1), 1024)))
    for number, softness in enumerate(SCHEDULES[loss]):
        batch |= {"round": number, "softness": softness}
        device.launch("models/linear.sum_later_pieces", Grid(n_pieces, team=team), n_segments=len(train), **batch)
        device.launch(
            "models/linear.fit_round", Grid(n_fits, team=team), **batch,
            alpha=alpha, n_curved=n_curved, cross_validate=n_curved > 0 and number < CROSS_VALIDATED_ROUNDS,
        )  # fmt: skip

    coefficients = xp.empty((len(train), len(outputs), n_features + 1), np.float64)
    device.launch(
        "models/linear.restore_units", Grid(items=coefficients.size),
        states=states, n_fits=n_fits, n_outputs=len(outputs), n_features=n_features, centres=centres, scales=scales,
        coefficients=coefficients,
    )  # fmt: skip
    return LinearFit(centres, coefficients, loss)
