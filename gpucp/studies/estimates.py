"""How a design's population estimates do over a study's replicates. The truth is the mean of all known targets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpucp.backend import Array
from gpucp.backend.streams import Streams
from gpucp.designs.batch import Batch
from gpucp.designs.data import NodeData
from gpucp.designs.estimation import RESAMPLES, estimate_population
from gpucp.plots.tables import Row
from gpucp.studies.choice import MISS_SES

ESTIMATE_LEVEL = 0.95
ESTIMATE_COLUMNS = (
    "estimate_bias", "estimate_coverage", "estimate_finite_coverage", "estimate_finite_share", "estimate_width",
    "design_effect",
)  # fmt: skip


def judge_estimates(batch: Batch, data: NodeData, level: float | None, streams: Streams) -> dict[str, Array]:
    """Records with a column for each class, or one for the mean. There are none for a design without an estimate."""
    if level is None or (inclusion := batch.inclusion(data)) is None:
        return {}
    found, known = estimate_population(inclusion, data, level, streams), data.target[~np.isnan(data.target)]
    if data.n_classes:
        truth = np.bincount(known.astype(np.int64), minlength=data.n_classes) / len(known)
        variance = truth * (1 - truth)
    else:
        truth, variance = known.mean(keepdims=True), known.var(keepdims=True)
    n, void = found.n_answers[:, None], np.any(list(found.unsupported.values()), axis=0)[:, None]
    return {
        "estimate_level": np.full((len(n), 1), level),
        "estimate_truth": np.broadcast_to(truth, found.estimate.shape),
        "estimate_error": found.estimate - truth,
        "estimate_covers": (found.lower <= truth) & (truth <= found.upper),
        "estimate_widths": np.where(void, np.inf, found.upper - found.lower),
        "uniform_variance": variance / np.maximum(n, 1) * (len(known) - n) / max(len(known) - 1, 1),
    }


def estimation_bytes(batch: Batch, data: NodeData) -> int:
    return (len(batch.nodes.values) * 96 + len(batch.nodes) * RESAMPLES * 32) * max(data.n_classes, 2)


def summarise_estimates(records: dict[str, Array], classes: Sequence[Any]) -> list[Row]:
    if "estimate_error" not in records:
        return []
    rows = []
    for column, label in enumerate(classes or [None]):
        errors, covers, widths, uniform = (
            records[name][:, column]
            for name in ("estimate_error", "estimate_covers", "estimate_widths", "uniform_variance")
        )
        errors, finite = errors[~np.isnan(errors)], np.isfinite(widths)
        measures = (
            errors.mean() if len(errors) else np.nan, covers.mean(), covers[finite].mean() if finite.any() else np.nan,
            finite.mean(), np.median(widths),
            errors.var(ddof=1) / uniform.mean() if len(errors) > 1 and uniform.mean() > 0 else np.nan,
        )  # fmt: skip
        row = {"class": label} if len(classes) else {}
        row["truth"] = float(records["estimate_truth"][0, column])
        row |= dict(zip(ESTIMATE_COLUMNS, map(float, measures), strict=True))
        level = float(records["estimate_level"][0, 0])
        error = np.sqrt(level * (1 - level) / max(finite.sum(), 1))
        rows.append(row | {"misses_level": bool(row["estimate_finite_coverage"] + MISS_SES * error < level)})
    return rows
