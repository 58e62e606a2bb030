"""Uniform random walks with their paths stored."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import gpucp
from benchmarks.bench import CHECKED, Answer, Bench
from benchmarks.checks import Disagreement, alike, numbered
from benchmarks.peers.libraries import cugraph_graph, igraph_graph
from benchmarks.row import Row, cpu_peer, gpu_peer, graph_library, ours, rapids_peer
from gpucp.backend import Array, to_host

CHECKED_STEPS = 500


def _starts(bench: Bench) -> Array:
    return bench.rng().integers(bench.n_nodes, size=bench.count, dtype=np.int32)


def _condense(bench: Bench, paths: Any, steps: int, first: int = 0) -> Answer:
    """Each walk's mean log degree, and its mean place in the rows that it drew from, over its last steps."""
    if paths.shape[1] != steps + 1:
        raise Disagreement(f"a walk has {paths.shape[1]:,} visits")
    graph, tail = bench.data.graph, to_host(paths[: max(CHECKED - first, 0), -CHECKED_STEPS:])
    here, there = tail[:, :-1], tail[:, 1:]
    low, high = graph.indptr[here], graph.indptr[here + 1] - 1
    while (low < high).any():
        middle = (low + high) // 2
        beyond = (graph.indices[middle] < there) & (low < high)
        low, high = np.where(beyond, middle + 1, low), np.where(beyond, high, middle)
    if (graph.indices[low] != there).any():
        raise Disagreement("a step follows no edge")
    places = (low - graph.indptr[here] + 0.5) / bench.degrees[here]
    measures = np.stack([np.log(bench.degrees[there]).mean(axis=1), places.mean(axis=1)], axis=1)
    return numbered(measures, first) if len(measures) else {}


def _gpucp(bench: Bench, steps: int) -> Answer:
    graph, starts = bench.graph, _starts(bench)
    with bench.clock():
        paths = gpucp.random_walks(graph, starts, steps, bench.state)
    bench.call.work = len(starts) * steps
    return _condense(bench, paths, steps)


def _lockstep(bench: Bench, steps: int, walk: Callable[[Array, int, int], Array]) -> Answer:
    starts = bench.device.asarray(_starts(bench))
    seeds = bench.rng(1).integers(2**62, size=len(starts))
    with bench.clock():
        parts = bench.blocks(lambda part: walk(starts[part], steps, int(seeds[part.start])), len(starts))
    return _condense(bench, parts[0].T, steps)


def _cupy(bench: Bench, steps: int) -> Answer:
    return _lockstep(bench, steps, bench.arrays.walk)


def _numpy(bench: Bench, steps: int) -> Answer:
    """In processes, because its steps are too short for threads."""
    arrays, parts = bench.arrays, np.array_split(_starts(bench), min(bench.cores, bench.count))
    seeds = bench.rng(1).integers(2**62, size=len(parts))
    return bench.each(
        lambda item: arrays.walk(parts[item], steps, seeds[item]),
        lambda item, visits: _condense(bench, visits.T, steps, sum(map(len, parts[:item]))),
        [len(part) for part in parts],
    )


def _numba(bench: Bench, steps: int) -> Answer:
    from benchmarks.peers.compiled import walk

    return _lockstep(bench, steps, partial(walk, bench.arrays.indptr, bench.arrays.indices))


def _igraph(bench: Bench, steps: int) -> Answer:
    import igraph

    # Its own generator, in place of calls to Python's.
    igraph.set_random_number_generator(None)
    graph, starts = bench.once(igraph_graph), _starts(bench).tolist()
    return bench.each(
        lambda item: graph.random_walk(starts[item], steps),
        lambda item, path: _condense(bench, np.array([path]), steps, item),
        np.ones(len(starts)),
    )


def _pytorch(bench: Bench, steps: int) -> Answer:
    import torch

    arrays = bench.arrays
    indptr, indices, degrees, starts = map(
        bench.tensor, (arrays.indptr, arrays.indices, arrays.degrees, _starts(bench))
    )
    torch.manual_seed(bench.state)
    with bench.clock():
        visits = starts.new_empty((steps + 1, len(starts)))
        visits[0] = starts
        for step in range(steps):
            places = torch.randint_like(starts, 2**31 - 1) % degrees.index_select(0, visits[step])
            torch.index_select(indices, 0, indptr.index_select(0, visits[step]) + places, out=visits[step + 1])
    return _condense(bench, visits.T, steps)


def _torch_cluster(bench: Bench, steps: int) -> Answer:
    """Its kernel itself, without the wrapper that sorts the edges again."""
    import torch

    given = [bench.tensor(array).long() for array in (bench.arrays.indptr, bench.arrays.indices, _starts(bench))]
    with bench.clock():
        paths, _ = torch.ops.torch_cluster.random_walk(*given, steps, 1.0, 1.0)
    return _condense(bench, paths, steps)


def _cugraph(bench: Bench, steps: int) -> Answer:
    import pylibcugraph

    (handle, graph), starts = bench.once(cugraph_graph), bench.device.asarray(_starts(bench))
    with bench.clock():
        paths, _, _ = pylibcugraph.uniform_random_walks(handle, graph, starts, steps, random_state=bench.state)
    return _condense(bench, paths.reshape(len(starts), -1), steps)


def _row(name: str, steps: int, counts: tuple[int, int], device: str) -> Row:
    contenders = (
        ours(partial(_gpucp, steps=steps)),
        cpu_peer("NumPy", partial(_numpy, steps=steps)),
        cpu_peer("Numba", partial(_numba, steps=steps), "numba"),
        graph_library("igraph", partial(_igraph, steps=steps)),
        gpu_peer("CuPy", partial(_cupy, steps=steps)),
        gpu_peer("PyTorch", partial(_pytorch, steps=steps), "torch"),
        gpu_peer("torch-cluster", partial(_torch_cluster, steps=steps), "torch_cluster"),
        rapids_peer("cuGraph", partial(_cugraph, steps=steps), "pylibcugraph"),
    )
    check = alike(log_degree=0, place_in_row=0)
    return Row(name, f"{{count:,}} walks of {steps:,} steps", contenders, check, counts, [device], "steps")


ROWS = [
    _row("walks", 10_000, (1000, 1000), "cpu"),
    _row("many-walks", 1000, (1000, 2**19), "cuda"),
]
