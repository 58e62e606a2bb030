"""Respondent-driven surveys, with each respondent's recruiter and wave stored."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

import gpucp
from benchmarks.bench import CHECKED, Answer, Bench
from benchmarks.checks import Disagreement, alike, numbered
from benchmarks.row import Row, cpu_peer, ours
from gpucp.backend import Array, to_host
from gpucp.backend.streams import Streams

SIZE, SEEDS, COUPONS = 500, 10, 3


def _condense(bench: Bench, surveys: Sequence[tuple[Array, Array]]) -> Answer:
    """Each survey's size, mean log degree and mean wave."""
    if any(len(set(nodes.tolist())) < len(nodes) for nodes, _ in surveys):
        raise Disagreement("someone was recruited twice")
    return numbered(
        np.array([(len(nodes), np.log(bench.degrees[nodes]).mean(), waves.mean()) for nodes, waves in surveys])
    )


def _gpucp(bench: Bench) -> Answer:
    graph, streams = bench.graph, Streams(bench.state)
    with bench.clock():
        batch = gpucp.RespondentDriven(SIZE, SEEDS, COUPONS).sampler(graph, streams)(streams, bench.count)
    bench.call.work = len(batch.nodes.values)
    offsets = to_host(batch.nodes.offsets[: CHECKED + 1]).tolist()
    nodes, waves = (to_host(each[: offsets[-1]]) for each in (batch.nodes.values, vars(batch)["depths"]))
    return _condense(bench, [(nodes[begin:end], waves[begin:end]) for begin, end in pairwise(offsets)])


def _numba(bench: Bench, redraws: int) -> Answer:
    from benchmarks.peers.surveys import simulate

    graph, seeds = bench.data.graph, bench.rng().integers(2**31, size=bench.count)
    with bench.clock():
        run = partial(simulate, graph.indptr, graph.indices, np.flatnonzero(bench.degrees))
        parts = bench.blocks(
            lambda part: run(part.stop - part.start, SIZE, SEEDS, COUPONS, redraws, seeds[part.start]), bench.count
        )
    first = np.concatenate([part[:CHECKED] for part in parts])[:CHECKED]
    return _condense(bench, [(nodes[nodes >= 0], waves[nodes >= 0]) for nodes, _, waves in first])


CONTENDERS = (
    ours(_gpucp),
    cpu_peer("Numba", partial(_numba, redraws=0), "numba"),
    cpu_peer("Numba with gpucp's redraws", partial(_numba, redraws=8), "numba"),
)
CHECK = alike(size=0, log_degree=0, wave=0)
ROWS = [Row("surveys", f"{{count:,}} surveys of {SIZE}", CONTENDERS, CHECK, (10_000, 10_000), unit="respondents")]
