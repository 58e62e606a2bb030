"""What is left of a numeric target after a rough fit on the covariates, within each replicate.

Intervals fail where a model's errors cluster, and a strong covariate can hide that in the target itself.
"""

from __future__ import annotations

import numpy as np

from gpucp.backend import Array
from gpucp.backend.ragged import Ragged
from gpucp.designs.data import NodeData, Status

MOST_COLUMNS, RANKING_ROWS, STEPS = 8, 1024, 12
# In standard deviations.
FARTHEST, KNOTS = 4, (-1.5, -0.5, 0.5, 1.5)


def unexplained(nodes: Ragged, data: NodeData, target: Array) -> Array:
    """Residuals of least squares on a curve in each covariate, squeezed into (-1, 1). 0 without a target."""
    xp, replicates = data.device.xp, nodes.segments()
    y = target.take(nodes.values)[:, None]

    def totals(values: Array) -> Array:
        """Each replicate's sums, at each of its rows."""
        return nodes.with_values(values).sums().take(replicates, axis=0)

    def standard(values: Array) -> Array:
        known = ~xp.isnan(values) & ~xp.isnan(y)
        values, counts = xp.where(known, values, 0.0), xp.maximum(totals(known), 1)
        scaled = values / (totals(abs(values)) / counts + 1e-300)
        centred = (scaled - totals(scaled) / counts) * known
        spreads = xp.sqrt(totals(centred * centred) / counts + 1e-20)
        clipped: Array = xp.clip(centred / spreads, -FARTHEST, FARTHEST)
        return clipped

    chosen = data.device.asarray(_telling_columns(data), np.int64)
    X = standard(data.numbers.entries(nodes.values, xp.tile(chosen, (len(y), 1))))
    curves = xp.hstack([X * X, *(xp.maximum(1 - abs(X - knot), 0) for knot in KNOTS)])
    X, errors = xp.hstack([X, standard(curves)]), standard(y)
    # Conjugate gradients, with `step` as the change in the fitted values.
    step, size = xp.zeros(errors.shape), xp.ones(errors.shape)
    for _ in range(STEPS):
        gradient = totals(X * errors)
        size, before = (gradient * gradient).sum(axis=1, keepdims=True) + 1e-20, size
        step = (X * gradient).sum(axis=1, keepdims=True) + size / before * step
        errors = errors - step * totals(step * errors) / (totals(step * step) + 1e-20)
    errors = standard(errors)[:, 0]
    squeezed: Array = errors / (abs(errors) + 1)
    return squeezed


def _telling_columns(data: NodeData) -> Array:
    """All of a narrow table, and of a wide one those most correlated with the target. On the host."""
    numbers = data.covariates.numbers
    if numbers.shape[1] <= MOST_COLUMNS:
        return np.arange(numbers.shape[1])
    from scipy.sparse import csr_array

    labelled = np.flatnonzero(data.host_status == Status.LABELLED)
    rows = labelled[:: len(labelled) // RANKING_ROWS + 1]
    X, ranks = csr_array(numbers[rows]), data.target[rows].argsort().argsort() - (len(rows) - 1) / 2
    X.data = np.nan_to_num(X.data)
    spreads = np.sqrt(np.maximum(X.power(2).sum(axis=0) - X.sum(axis=0) ** 2 / len(rows), 0))
    return np.argsort(-abs(ranks @ X) / np.where(spreads > 0, spreads, np.inf), kind="stable")[:MOST_COLUMNS]
