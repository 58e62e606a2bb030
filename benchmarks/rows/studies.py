"""Whole studies, from the graph and the node table to each replicate's coverage and width."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import gpucp
from benchmarks.bench import Answer, Bench
from benchmarks.checks import alike, numbered
from benchmarks.inputs import hubs
from benchmarks.peers import replicates
from benchmarks.peers.libraries import cuml_forest, sklearn_forest
from benchmarks.peers.replicates import Intervals, LeastSquares, split_conformal, with_mapie
from benchmarks.row import Row, cpu_peer, gpu_peer, ours, rapids_peer
from gpucp.backend import Array, get_device, to_host
from gpucp.backend.streams import Streams
from gpucp.designs.members import draw_distinct
from gpucp.paper.simulations import SCHEMES

TESTS = 500
CALIBRATION_VISITS = 5000
WALK_STARTS = 100
# Walks that a CPU peer takes in lockstep.
LOCKSTEP = 50
# A replicate's fixed cost, in members, for scaling a peer's time from a part of the batch.
OVERHEAD_MEMBERS = 500


def _condense(outcomes: Any, first: int = 0) -> Answer:
    coverage, width, size = to_host(outcomes).reshape(-1, 3).T
    return numbered(np.stack([coverage, np.log(width), np.log(size)], axis=1), first)


def _study(bench: Bench, designs: list[Any], regressor: Any, test_size: int | None) -> Answer:
    """Item i is replicate i // len(designs) of design i % len(designs)."""
    graph, data = bench.graph, bench.data
    with bench.clock():
        result = gpucp.study(
            graph, data.X, data.y, designs, regressor, bench.count,
            test_size=test_size, random_state=bench.state, progress=False,
        )  # fmt: skip
    frame = result.by_replicate().sort_values("replicate", kind="stable").reset_index()
    bench.call.work = float(frame["sample_size"].sum())
    answer = _condense(frame[["coverage", "median_width", "sample_size"]].clip(lower=1e-300).to_numpy())
    return {item: values for item, values in answer.items() if frame["test_size"][item]}


def _experiment_3() -> Any:
    return gpucp.ConformalRegressor(gpucp.Forest(), degree=True, embedding=5)


def _gpucp_egos(bench: Bench) -> Answer:
    return _study(bench, [gpucp.Ego(hubs(bench, bench.count))], _experiment_3(), TESTS)


def _peer_egos(bench: Bench, method: Callable[[Bench, int], Intervals]) -> Answer:
    arrays, roots, indptr = bench.arrays, hubs(bench, bench.count), bench.data.graph.indptr

    def run(item: int) -> replicates.Outcome:
        members = arrays.indices[indptr[roots[item]] : indptr[roots[item] + 1]]
        n_tests = min(TESTS, len(members) // 2)
        return replicates.member_replicate(arrays, members, True, 5, n_tests, method(bench, item), bench.rng(1, item))

    return bench.each(run, lambda item, outcome: _condense(outcome, item), bench.degrees[roots] + OVERHEAD_MEMBERS)


def _snowball_study(bench: Bench, schemes: list[tuple[int, int | None]]) -> Answer:
    designs = [gpucp.Snowball(n_seeds=n_seeds, hops=2, referrals=referrals) for n_seeds, referrals in schemes]
    return _study(bench, designs, gpucp.ConformalRegressor("linear", embedding=3), None)


def _peer_snowballs(bench: Bench, method: Callable[[Bench, int], Intervals]) -> Answer:
    """From gpucp's own seeds, because the sizes of samples differ by orders of magnitude."""
    arrays, schemes = bench.arrays, list(SCHEMES.values())
    seeds = [draw_distinct(get_device("cpu"), bench.n_nodes, n, bench.count, Streams(bench.state)) for n, _ in schemes]

    def run(item: int) -> replicates.Outcome | None:
        (replicate, scheme), rng = divmod(item, len(schemes)), bench.rng(1, item)
        members = arrays.two_hops(arrays.xp.asarray(seeds[scheme][replicate]), schemes[scheme][1], rng)
        if len(members) < 3:
            return None
        return replicates.member_replicate(arrays, members, False, 3, len(members) // 3, method(bench, item), rng)

    sizes = np.exp([bench.reference.get(item, [0])[-1] for item in range(bench.count * len(schemes))])
    return bench.each(run, lambda item, outcome: _condense(outcome, item) if outcome else {}, sizes + OVERHEAD_MEMBERS)


def _walk_plan(bench: Bench) -> tuple[Array, int]:
    """Each replicate's start, and the calibration visits, which leave part of a small graph unvisited."""
    starts = np.resize(hubs(bench, WALK_STARTS), bench.count).astype(np.int32)
    return starts, min(CALIBRATION_VISITS, bench.n_nodes // 2)


def _gpucp_walks(bench: Bench) -> Answer:
    starts, m = _walk_plan(bench)
    return _study(bench, [gpucp.RandomWalk(2 * m, starts)], gpucp.ConformalRegressor("linear"), TESTS)


def _peer_walks(bench: Bench, model: Callable[[], Any]) -> Answer:
    from benchmarks.peers.compiled import walk

    arrays, (starts, m) = bench.arrays, _walk_plan(bench)
    firsts, odds = np.arange(0, len(starts), LOCKSTEP), replicates.missed_odds(arrays, m)
    # Compiled once, before the workers fork.
    walk(arrays.indptr, arrays.indices, starts[:1], 1, 0)

    def run(item: int) -> list[replicates.Outcome]:
        rng = bench.rng(1, item)
        paths = walk(arrays.indptr, arrays.indices, starts[firsts[item] :][:LOCKSTEP], 2 * m - 1, rng.integers(2**62))
        return [replicates.walk_replicate(arrays, visits, odds, TESTS, model(), rng) for visits in paths.T.copy()]

    return bench.each(run, lambda item, found: _condense(found, firsts[item]), np.diff(firsts, append=len(starts)))


def _batched_walks(bench: Bench) -> Answer:
    arrays, (starts, m) = bench.arrays, _walk_plan(bench)
    with bench.clock():
        visits = arrays.walk(arrays.xp.asarray(starts), 2 * m - 1, bench.state).T.copy()
        found = to_host(
            replicates.walk_replicates(arrays, visits, replicates.missed_odds(arrays, m), TESTS, bench.repeat + 2**40)
        )
    return _condense(found)


def _linear_regression() -> Any:
    from sklearn.linear_model import LinearRegression

    return LinearRegression()


def _lean_linear(bench: Bench, item: int) -> Intervals:
    return split_conformal(bench.device.xp, LeastSquares(bench.device.xp))


def _host_forest(bench: Bench, item: int) -> Intervals:
    """Beside a GPU, which takes one replicate at a time, it has every core."""
    return split_conformal(bench.device.xp, sklearn_forest(item, bench.cores if bench.arrays.on_gpu else None), to_host)


def _device_forest(bench: Bench, item: int) -> Intervals:
    return split_conformal(bench.device.xp, cuml_forest(item), lambda array: array.astype(np.float32))


FOREST, LINEAR, MAPIE = "sklearn.ensemble", "sklearn.linear_model", "mapie.regression"
EGOS = (
    ours(_gpucp_egos),
    cpu_peer("SciPy + scikit-learn", partial(_peer_egos, method=_host_forest), FOREST),
    cpu_peer(
        "SciPy + scikit-learn + MAPIE",
        partial(_peer_egos, method=lambda _, item: with_mapie(sklearn_forest(item))), FOREST, MAPIE,
    ),
    gpu_peer("CuPy + scikit-learn", partial(_peer_egos, method=_host_forest), FOREST),
    rapids_peer("CuPy + cuML", partial(_peer_egos, method=_device_forest), "cuml.ensemble"),
)  # fmt: skip
WALKS = (
    ours(_gpucp_walks),
    cpu_peer("Numba + NumPy", partial(_peer_walks, model=lambda: LeastSquares(np)), "numba"),
    cpu_peer("Numba + scikit-learn", partial(_peer_walks, model=_linear_regression), "numba", LINEAR),
    gpu_peer("CuPy", _batched_walks),
)
SNOWBALLS = (
    ours(partial(_snowball_study, schemes=list(SCHEMES.values()))),
    cpu_peer("SciPy + NumPy", partial(_peer_snowballs, method=_lean_linear)),
    cpu_peer(
        "SciPy + scikit-learn + MAPIE",
        partial(_peer_snowballs, method=lambda *_: with_mapie(_linear_regression())), LINEAR, MAPIE,
    ),
    gpu_peer("CuPy", partial(_peer_snowballs, method=_lean_linear)),
)  # fmt: skip


def _study_row(name: str, title: str, contenders: Any, count: int, width_allowance: float) -> Row:
    check = alike(coverage=0, log_width=width_allowance, log_size=0)
    return Row(name, title, contenders, check, (count, 1000), unit="sampled nodes", is_study=True)


def _gpu_row(name: str, title: str, run: Callable[[Bench], Answer], counts: tuple[int, int]) -> Row:
    return Row(name, title, [ours(run)], None, counts, ["cuda"], "sampled nodes", is_study=True)


def _whole_graph(bench: Bench) -> Answer:
    return _study(bench, [gpucp.Uniform()], _experiment_3(), TESTS)


def _largest_hub(bench: Bench) -> Answer:
    return _study(bench, [gpucp.Ego(int(bench.degrees.argmax()))], _experiment_3(), TESTS)


ROWS = [
    _study_row("ego-study", "Ego study: experiment 3, {count:,} distinct roots", EGOS, 100, 0.05),
    _study_row("walk-study", "Walk study: experiment 4, linear, {count:,} walks", WALKS, 1000, 0),
    _study_row("snowball-study", "Snowball study: 3 schemes, {count:,} replicates each", SNOWBALLS, 40, 0),
    _gpu_row("experiment-3", "Experiment 3 on {count:,} distinct hubs", _gpucp_egos, (100, 100)),
    _gpu_row("huge-sample", "Skewed: the whole graph as one sample", _whole_graph, (1, 1)),
    _gpu_row("largest-hub", "Skewed: the largest hub's ego", _largest_hub, (1, 1)),
    _gpu_row(
        "tiny-samples", "Skewed: {count:,} tiny snowballs", partial(_snowball_study, schemes=[(3, 5)]), (1000, 10_000)
    ),
]
