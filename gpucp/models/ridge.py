"""Ridge regression that learns a penalty for each column. kernels/models/ridge.cu has the method."""

from __future__ import annotations

from dataclasses import dataclass

from gpucp.backend import Array, Constants, Grid, divide_up, team_for
from gpucp.backend.ragged import Ragged
from gpucp.errors import InputError
from gpucp.features.rows import column_means
from gpucp.models.batched import MAX_COLUMNS
from gpucp.models.least_squares import LinearFit, Loss


@dataclass(frozen=True)
class Ridge:
    # Predicts shape (rows, outputs).
    fit: LinearFit
    # For each training row and output, the prediction from the other rows.
    left_out: Array
    # For each replicate, output and column, its squared z-score given the others.
    evidence: Array


def fit_ridge(train: Ragged, targets: Array) -> Ridge:
    """One fit for each replicate and column of `targets`."""
    device, xp = train.device, train.device.xp
    n_features, n_outputs = train.values.shape[1], targets.shape[1]
    if n_features > MAX_COLUMNS:
        raise InputError(f"the automatic model takes at most {MAX_COLUMNS:,} feature columns, got {n_features:,}")
    rows = train.with_values(xp.concatenate([train.values, targets], axis=1))
    width, means = n_features + n_outputs, column_means(rows)
    device.check_fits(8 * len(train) * width * width, f"{len(train):,} ridge fits")
    shared = {"offsets": rows.offsets, "rows": rows.values, "means": means}
    products = xp.empty((len(train), width, width))
    bands = divide_up(width, Constants("models/ridge.cu").PRODUCT_ROWS)
    device.launch(
        "models/ridge.centred_products", Grid(len(train) * bands, team=team_for(8 * width)),
        width=width, products=products, **shared,
    )  # fmt: skip

    coefficients, evidence = (xp.empty((len(train), n_outputs, n)) for n in (n_features + 1, n_features))
    left_out = xp.empty(targets.shape)
    device.launch(
        "models/ridge.fit_ridge", Grid(len(train) * n_outputs, team=min(team_for(width * width), 256)),
        n_features=n_features, n_outputs=n_outputs, products=products,
        coefficients=coefficients, evidence=evidence, left_out=left_out, **shared,
    )  # fmt: skip
    # A fit of quantiles is the kind that predicts several outputs as they are.
    return Ridge(LinearFit(device.asarray(means[:, : n_features + 1]), coefficients, Loss.PINBALL), left_out, evidence)
