"""Shuffled edge arrays to a symmetric CSR matrix with sorted rows and no loops or repeats."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import gpucp
from benchmarks.bench import CHECKED, Answer, Bench
from benchmarks.checks import checksum, identical
from benchmarks.peers.libraries import cugraph_from_arcs
from benchmarks.row import Row, cpu_peer, gpu_peer, graph_library, ours, rapids_peer
from gpucp.backend import Array, to_host

# The items of an answer. A library that does not show its arrays gives what it can.
ARRAYS, SOME_ROWS, DEGREES = range(3)


def _edges(bench: Bench) -> tuple[Array, Array]:
    xp = bench.device.xp
    rng = xp.random.default_rng(0)
    low, high, _ = bench.graph.edges()
    swap = rng.random(len(low)) < 0.5
    pairs = xp.stack([xp.where(swap, high, low), xp.where(swap, low, high)], axis=1).view(np.int64).reshape(-1)
    pairs = rng.permutation(pairs) if xp is np else pairs.take(xp.argsort(rng.random(len(pairs))))
    return pairs.view(np.int32)[::2].copy(), pairs.view(np.int32)[1::2].copy()


def _some_rows(bench: Bench, neighbours: Callable[[int], Any]) -> Answer:
    return {SOME_ROWS: [checksum(*map(neighbours, bench.rng().integers(bench.n_nodes, size=CHECKED).tolist()))]}


def _condense(bench: Bench, indptr: Any, indices: Any) -> Answer:
    indptr, indices = to_host(indptr), to_host(indices)
    rows = _some_rows(bench, lambda node: indices[indptr[node] : indptr[node + 1]])
    return {ARRAYS: [checksum(indptr, indices)], DEGREES: [checksum(np.diff(indptr))]} | rows


def _gpucp(bench: Bench) -> Answer:
    sources, targets = bench.once(_edges)
    with bench.clock():
        graph = gpucp.Graph.from_edges(sources, targets, device=bench.device.name)
    bench.call.work = len(sources)
    return _condense(bench, graph.indptr, graph.indices)


def _scipy(bench: Bench) -> Answer:
    """Each thread converts a share of the edges. Transposing sorts the rows faster than sorting does."""
    from scipy.sparse import coo_array

    sources, targets = bench.once(_edges)

    def convert(part: slice) -> Any:
        rows, columns = np.concatenate([sources[part], targets[part]]), np.concatenate([targets[part], sources[part]])
        arcs = coo_array((rows != columns, (rows, columns)), shape=(bench.n_nodes,) * 2)
        # Skips the sort that finds repeats; the sum below finds them.
        arcs.has_canonical_format = True
        return arcs.tocsr().T.tocsr()

    with bench.clock():
        parts = bench.blocks(convert, len(sources))
        while len(parts) > 1:
            parts = bench.blocks(lambda pair, parts=parts: sum(parts[pair][1:], parts[pair][0]), len(parts), 2)
        matrix = parts[0]
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return _condense(bench, matrix.indptr, matrix.indices)


def _sorted_keys(bench: Bench) -> Answer:
    """Each thread sorts the arcs of a range of rows as 64-bit keys."""
    xp, (sources, targets) = bench.device.xp, bench.once(_edges)

    def convert(rows: slice) -> tuple[Array, Array]:
        keys = []
        for tails, heads in ((sources, targets), (targets, sources)):
            own = xp.flatnonzero((tails >= rows.start) & (tails < rows.stop) & (tails != heads))
            keys.append(xp.stack([heads.take(own), tails.take(own)], axis=1).view(np.int64).reshape(-1))
        arcs = xp.concatenate(keys)
        arcs.sort()
        if (repeats := arcs[1:] == arcs[:-1]).any():
            arcs = xp.concatenate([arcs[:1], arcs[1:][~repeats]])
        starts = xp.searchsorted(arcs, xp.arange(rows.start, rows.stop + 1) << 32)
        return xp.diff(starts), arcs.view(np.int32)[::2]

    with bench.clock():
        degrees, indices = zip(*bench.blocks(convert, bench.n_nodes), strict=True)
        indptr, indices = xp.cumsum(xp.concatenate([xp.zeros(1, np.int64), *degrees])), xp.concatenate(indices)
    return _condense(bench, indptr, indices)


def _networkit(bench: Bench) -> Answer:
    import networkit

    ends = tuple(end.astype(np.uint64) for end in bench.once(_edges))
    with bench.clock():
        graph = networkit.GraphFromCoo(ends, n=bench.n_nodes)
        graph.sortEdges()
    degrees = [graph.degree(node) for node in range(bench.n_nodes)]
    return {DEGREES: [checksum(degrees)]} | _some_rows(bench, lambda node: list(graph.iterNeighbors(node)))


def _pytorch(bench: Bench) -> Answer:
    import torch

    sources, targets = (bench.tensor(end).long() for end in bench.once(_edges))
    with bench.clock():
        keys = torch.cat([sources << 32 | targets, targets << 32 | sources])
        keys = torch.unique(keys[(sources != targets).repeat(2)])
        indptr = torch.searchsorted(keys, torch.arange(bench.n_nodes + 1, device=keys.device) << 32)
        indices = keys.int()
    return _condense(bench, indptr, indices)


def _cugraph(bench: Bench) -> Answer:
    import pylibcugraph

    xp, (sources, targets) = bench.device.xp, bench.once(_edges)
    with bench.clock():
        handle, graph = cugraph_from_arcs(xp.concatenate([sources, targets]), xp.concatenate([targets, sources]))
    nodes, degrees = pylibcugraph.out_degrees(handle, graph, None, False)
    return {DEGREES: [checksum(degrees[xp.argsort(nodes)])]}


CONTENDERS = (
    ours(_gpucp),
    cpu_peer("SciPy", _scipy),
    cpu_peer("NumPy", _sorted_keys),
    graph_library("NetworKit", _networkit),
    gpu_peer("CuPy", _sorted_keys),
    gpu_peer("PyTorch", _pytorch, "torch"),
    rapids_peer("cuGraph", _cugraph, "pylibcugraph"),
)
ROWS = [Row("csr", "Edge arrays to CSR", CONTENDERS, identical, unit="edges")]
