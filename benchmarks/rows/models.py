"""Batches of fits, each followed by its predictions."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

import gpucp
from benchmarks.bench import CHECKED, Answer, Bench
from benchmarks.checks import alike, close, numbered
from benchmarks.peers.libraries import cuml_forest, sklearn_forest
from benchmarks.row import Row, cpu_peer, gpu_peer, ours, rapids_peer
from benchmarks.rows.embeddings import DIMENSION, ego_subgraphs
from gpucp.backend import Array, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.embedding.spectral import embed

LINEAR_ROWS = 2500
LINEAR_BLOCK = 16
CHECKED_PREDICTIONS = 8


def _ego_halves(bench: Bench) -> tuple[Ragged, Array, Ragged, Array]:
    """The rows and targets of a random half of each ego, then those of the other half."""
    subgraphs, put = ego_subgraphs(bench), bench.device.asarray
    nodes, positions = subgraphs.members.values, embed(subgraphs, DIMENSION, Streams(bench.state)).positions
    columns = [put(bench.data.X, np.float64).take(nodes, axis=0), subgraphs.degrees[:, None], positions]
    rows, y = bench.device.xp.concatenate(columns, axis=1), put(bench.data.y).take(nodes)
    trains = put(bench.rng(1).random(len(nodes)) < 0.5)
    train, rest = subgraphs.members.positions(trains), subgraphs.members.positions(~trains)
    return train.gather(rows), y.take(train.values), rest.gather(rows), y.take(rest.values)


def _segments(rows: Ragged) -> list[slice]:
    return [slice(*ends) for ends in pairwise(to_host(rows.offsets).tolist())]


def _log_width(item: int, predictions: Any, y: Array) -> Answer:
    return {item: [np.log(np.quantile(np.abs(to_host(predictions) - to_host(y)), 0.9))]}


def _gpucp_forests(bench: Bench) -> Answer:
    train, train_y, rest, rest_y = _ego_halves(bench)
    with bench.clock():
        predictions = gpucp.Forest().fit_mean(train, train_y, Streams(bench.state)).predict(rest)
    bench.call.work = len(train_y)
    return {i: _log_width(i, predictions[own], rest_y[own])[i] for i, own in enumerate(_segments(rest)[:CHECKED])}


def _peer_forests(bench: Bench, forest: Callable[[int], Any]) -> Answer:
    train, train_y, rest, rest_y = _ego_halves(bench)
    train_X, rest_X = train.values.astype(np.float32), rest.values.astype(np.float32)
    trains, rests = _segments(train), _segments(rest)
    return bench.each(
        lambda i: forest(i).fit(train_X[trains[i]], train_y[trains[i]]).predict(rest_X[rests[i]]),
        lambda i, predictions: _log_width(i, predictions, rest_y[rests[i]]),
        to_host(train.sizes),
    )


def _linear_batch(bench: Bench) -> tuple[Array, Array]:
    """Rows of shape (fits, rows, covariates), and their targets."""
    put = bench.device.asarray
    nodes = put(bench.rng().integers(bench.n_nodes, size=(bench.count, LINEAR_ROWS), dtype=np.int32))
    return put(bench.data.X, np.float64).take(nodes, axis=0), put(bench.data.y).take(nodes)


def _gpucp_linear(bench: Bench) -> Answer:
    X, y = _linear_batch(bench)
    rows = Ragged.from_matrix(y).with_values(X.reshape(y.size, -1))
    with bench.clock():
        predictions = gpucp.Linear().fit_mean(rows, y.reshape(-1), Streams(bench.state)).predict(rows)
    bench.call.work = y.size
    return numbered(predictions.reshape(y.shape)[:, :CHECKED_PREDICTIONS])


def _normal_equations(xp: Any, X: Any, y: Any) -> Any:
    """For NumPy, CuPy or PyTorch. Centring the sums in place of the rows saves a pass, and needs full rank."""
    n, columns = X.shape[1], X.swapaxes(1, 2)
    sums, mean = columns @ xp.ones_like(y[0])[:, None], y.mean(1)[:, None, None]
    slopes = xp.linalg.solve(columns @ X - sums @ sums.swapaxes(1, 2) / n, columns @ y[:, :, None] - sums * mean)
    return (X @ slopes + (mean - sums.swapaxes(1, 2) @ slopes / n))[:, :, 0]


def _array_linear(bench: Bench) -> Answer:
    from threadpoolctl import threadpool_limits

    xp, (X, y) = bench.device.xp, _linear_batch(bench)
    with threadpool_limits(1), bench.clock():
        parts = bench.blocks(lambda fits: _normal_equations(xp, X[fits], y[fits]), len(y), LINEAR_BLOCK)
    return numbered(xp.concatenate([part[:, :CHECKED_PREDICTIONS] for part in parts]))


def _pytorch_linear(bench: Bench) -> Answer:
    import torch

    X, y = map(bench.tensor, _linear_batch(bench))
    with bench.clock():
        predictions = _normal_equations(torch, X, y)
    return numbered(predictions[:, :CHECKED_PREDICTIONS])


def _sklearn_linear(bench: Bench) -> Answer:
    from sklearn.linear_model import LinearRegression

    X, y = _linear_batch(bench)
    return bench.each(
        lambda i: LinearRegression().fit(X[i], y[i]).predict(X[i]),
        lambda i, predictions: {i: predictions[:CHECKED_PREDICTIONS].tolist()},
        np.ones(len(y)),
    )


FORESTS = (
    ours(_gpucp_forests),
    cpu_peer("scikit-learn", lambda bench: _peer_forests(bench, sklearn_forest), "sklearn.ensemble"),
    rapids_peer("cuML", lambda bench: _peer_forests(bench, cuml_forest), "cuml.ensemble"),
)
LINEAR = (
    ours(_gpucp_linear),
    cpu_peer("NumPy", _array_linear, "threadpoolctl"),
    cpu_peer("scikit-learn", _sklearn_linear, "sklearn"),
    gpu_peer("CuPy", _array_linear, "threadpoolctl"),
    gpu_peer("PyTorch", _pytorch_linear, "torch"),
)
ROWS = [
    Row(
        "forests", "{count:,} hub egos' forests", FORESTS, alike(log_width=0.05), (100, 1000), unit="rows",
    ),
    Row("linear", "{count:,} linear fits of 2,500 rows", LINEAR, close(1e-6), (1000, 10_000), unit="rows"),
]  # fmt: skip
