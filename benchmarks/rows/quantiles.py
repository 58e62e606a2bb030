"""Conformal thresholds at 90% of many sets of scores."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import gpucp
from benchmarks.bench import Answer, Bench
from benchmarks.checks import identical, numbered
from benchmarks.peers.arrays import conformal_rank
from benchmarks.row import Contender, Row, cpu_peer, gpu_peer, ours
from gpucp.backend import Array

SCORES = 5000
RANK = conformal_rank(SCORES)
TEST_WEIGHT = 0.5
# Sets that a thread takes at a time, so that they stay in its cache.
BLOCK = 16


def _batch(bench: Bench, dtype: type, weighted: bool) -> list[Array]:
    """The scores, and their weights if they have any."""
    rng, shape = bench.device.xp.random.default_rng(bench.state), (bench.count, SCORES)
    scores = abs(rng.standard_normal(shape, dtype=dtype))
    return [scores, rng.random(shape)] if weighted else [scores]


def _gpucp(bench: Bench, dtype: type, weighted: bool) -> Answer:
    scores, *weights = _batch(bench, dtype, weighted)
    with bench.clock():
        found = gpucp.conformal_quantile(scores, 0.9, *weights, test_weight=TEST_WEIGHT if weighted else None)
    bench.call.work = scores.size
    return numbered(found)


def _select(xp: Any, scores: Array, weights: Array | None = None) -> Array:
    if weights is None:
        # CuPy's partition takes one row at a time, and its sort takes them all.
        ordered = np.partition(scores, RANK - 1, axis=1) if xp is np else xp.sort(scores, axis=1)
        return ordered[:, RANK - 1].copy()
    order = xp.argsort(scores, axis=1) + xp.arange(len(scores))[:, None] * SCORES
    totals = xp.cumsum(weights.take(order), axis=1)
    places = (totals < 0.9 * (totals[:, -1:] + TEST_WEIGHT)).sum(axis=1)
    return scores.take(order[xp.arange(len(scores)), places])


def _arrays(bench: Bench, dtype: type, weighted: bool) -> Answer:
    xp, batch = bench.device.xp, _batch(bench, dtype, weighted)
    with bench.clock():
        parts = bench.blocks(lambda sets: _select(xp, *(array[sets] for array in batch)), bench.count, BLOCK)
    return numbered(xp.concatenate(parts))


def _pytorch(bench: Bench, dtype: type, weighted: bool) -> Answer:
    import torch

    scores, *weights = map(bench.tensor, _batch(bench, dtype, weighted))
    with bench.clock():
        if weighted:
            ordered, order = scores.sort()
            totals = weights[0].gather(1, order).cumsum(1)
            found = ordered.gather(1, torch.searchsorted(totals, 0.9 * (totals[:, -1:] + TEST_WEIGHT)))
        else:
            found = scores.kthvalue(RANK).values
    return numbered(found)


def _crepes(bench: Bench, dtype: type, weighted: bool) -> Answer:
    from crepes import ConformalRegressor

    (scores,), prediction = _batch(bench, dtype, weighted), np.zeros(1)
    return bench.each(
        lambda item: ConformalRegressor().fit(scores[item]).predict_int(prediction, confidence=0.9),
        lambda item, interval: {item: [interval[0, 1]]},
        np.ones(len(scores)),
    )


def _contenders(dtype: type, weighted: bool) -> list[Contender]:
    def on_batch(run: Callable[..., Answer]) -> Callable[[Bench], Answer]:
        return partial(run, dtype=dtype, weighted=weighted)

    return [
        ours(on_batch(_gpucp)),
        cpu_peer("NumPy", on_batch(_arrays)),
        # It takes no weights.
        *([] if weighted else [cpu_peer("crepes", on_batch(_crepes), "crepes")]),
        gpu_peer("CuPy", on_batch(_arrays)),
        gpu_peer("PyTorch", on_batch(_pytorch), "torch"),
    ]


_row = partial(Row, check=identical, counts=(1000, 20_000), unit="scores")
ROWS = [
    _row("quantiles", "{count:,} quantiles of 5,000 scores", _contenders(np.float64, False)),
    _row("weighted", "{count:,} weighted quantiles of 5,000 scores", _contenders(np.float64, True)),
    _row(
        "float32", "{count:,} quantiles of 5,000 float32 scores", _contenders(np.float32, False),
        counts=(1000, 100_000), devices=["cuda"],
    ),
]  # fmt: skip
