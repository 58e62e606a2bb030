"""The ten heaviest arcs of every row, with no two weights alike."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import gpucp
from benchmarks.bench import Answer, Bench
from benchmarks.checks import checksum, identical
from benchmarks.row import Row, cpu_peer, gpu_peer, ours
from gpucp.backend import Array, to_host
from gpucp.graph.csr import Csr

TOP = 10
BLOCK_ROWS = 2**13
# Rows are padded to the next of these widths.
WIDTHS = np.unique(np.ceil(TOP * 1.3 ** np.arange(1, 64))).astype(np.int64)


def _weights(bench: Bench) -> Array:
    """A fresh one-to-one scramble of the arcs' positions."""
    bits = bench.device.xp.arange(len(bench.data.graph.indices), dtype=np.uint32)
    for odd in bench.rng().integers(2**31, size=2, dtype=np.uint32) * np.uint32(2) + np.uint32(1):
        bits *= odd
        bits ^= bits >> np.uint32(15)
    return bits.astype(np.float64)


def _condense(padded: Any) -> Answer:
    """A row of `padded` has a node's referrals in any order, and -1 for the ones it lacks."""
    ordered = np.sort(to_host(padded), axis=1)
    return {0: [checksum(ordered[ordered >= 0])]}


def _gpucp(bench: Bench) -> Answer:
    plain = bench.graph
    weighted = gpucp.Graph._of(Csr(plain.indptr, plain.indices, _weights(bench)), plain.node_ids, directed=True)
    with bench.clock():
        referrals = gpucp.top_referrals(weighted, TOP, bench.state)
    bench.call.work = len(plain.indices)
    return {0: [checksum(referrals.indices)]}


def _padded(bench: Bench, heaviest: Callable[[Array], Array]) -> Answer:
    """Rows of like length are padded to a matrix, of whose rows `heaviest` gives the best columns."""
    arrays, weights = bench.arrays, _weights(bench)
    xp, widths = arrays.xp, WIDTHS[: WIDTHS.searchsorted(bench.degrees.max()) + 1]

    def rank(width_class: slice) -> None:
        for number in range(width_class.start, width_class.stop):
            rows = xp.flatnonzero(classes == number)
            if len(rows):
                columns, firsts, degrees = (
                    xp.arange(widths[number]),
                    arrays.indptr[rows, None],
                    arrays.degrees[rows, None],
                )
                padded = weights.take(xp.minimum(firsts + columns, len(weights) - 1))
                best = heaviest(xp.where(columns < degrees, padded, -1))
                chosen[rows] = xp.where(best < degrees, arrays.indices.take(firsts + xp.minimum(best, degrees - 1)), -1)

    with bench.clock():
        chosen = xp.empty((bench.n_nodes, TOP), np.int32)
        classes = xp.searchsorted(xp.asarray(widths), arrays.degrees)
        bench.blocks(rank, len(widths), 1)
    return _condense(chosen)


def _numpy(bench: Bench) -> Answer:
    return _padded(bench, lambda padded: padded.argpartition(-TOP, axis=1)[:, -TOP:])


def _pytorch(bench: Bench) -> Answer:
    return _padded(bench, lambda padded: bench.device.asarray(bench.tensor(padded).topk(TOP, sorted=False).indices))


def _numba(bench: Bench) -> Answer:
    from benchmarks.peers.compiled import heaviest

    arrays, weights = bench.arrays, _weights(bench)

    def rank(rows: slice) -> None:
        heaviest(arrays.indptr[rows.start : rows.stop + 1], arrays.indices, weights, chosen[rows])

    with bench.clock():
        chosen = np.full((bench.n_nodes, TOP), -1, np.int32)
        bench.blocks(rank, bench.n_nodes, BLOCK_ROWS)
    return _condense(chosen)


def _one_sort(bench: Bench) -> Answer:
    arrays, weights = bench.arrays, _weights(bench)
    xp, rows = arrays.xp, arrays.rows.astype(np.int64)
    with bench.clock():
        order = xp.argsort((rows << 32) - weights.astype(np.int64))
        places = xp.minimum(arrays.indptr[:-1, None] + xp.arange(TOP), len(order) - 1)
        chosen = xp.where(xp.arange(TOP) < arrays.degrees[:, None], arrays.indices.take(order.take(places)), -1)
    return _condense(chosen)


CONTENDERS = (
    ours(_gpucp),
    cpu_peer("NumPy", _numpy),
    cpu_peer("Numba", _numba, "numba"),
    gpu_peer("CuPy", _one_sort),
    gpu_peer("PyTorch", _pytorch, "torch"),
)
ROWS = [Row("top10", "Top 10 of every row", CONTENDERS, identical, unit="arcs")]
