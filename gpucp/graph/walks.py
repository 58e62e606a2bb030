"""Many random walks at once."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpucp.backend import Array, Constants, Grid, divide_up
from gpucp.backend.streams import Streams
from gpucp.errors import InputError, check_count
from gpucp.graph.graph import Graph, check_graph

KERNEL = Constants("graph/walks.cu")
WALKERS = KERNEL.WALKERS
# A CPU's group has enough walkers for their cache misses to overlap, and no more, so that it stays in the first cache.
SMALL_GRAPH_BYTES, SMALL_GRAPH_GROUP, CPU_GROUP = 2**23, 32, 64
CACHED_ROWS_BYTES = 2**21
# Keeps a task short, so that Ctrl-C stops a long walk.
STEPS_PER_LAUNCH = 2**16


def walk(
    graph: Graph, starts: Array, length: int, burn_in: int, streams: Streams, step: int = KERNEL.SIMPLE,
    same_draws: bool = False,
) -> Array:  # fmt: skip
    """Visits of shape (replicates, chains, length), from int32 `starts` of shape (replicates, chains).

    The first visit is `burn_in` steps from the start. A walker on an isolated node stays there. `step` is one
    of the kernel's `Step`s. With `same_draws`, every replicate gets the random numbers of the first.
    """
    if graph.directed:
        raise InputError("a random walk needs an undirected graph, and this one is directed")
    device = graph.device
    device.check_fits(4 * starts.size * length, f"{starts.size:,} walks of {length:,} visits")
    visits: Array = device.xp.empty((*starts.shape, length), np.int32)
    positions, previous = starts.copy(), device.xp.full(starts.shape, -1, np.int32)
    grid = Grid(divide_up(starts.size, _group_size(graph)), team=WALKERS)
    for first_step in range(0, burn_in + length, STEPS_PER_LAUNCH):
        device.launch(
            "graph/walks.advance", grid,
            indptr=graph.indptr, indices=graph.indices, rows_miss=graph.indptr.nbytes > CACHED_ROWS_BYTES,
            n_walkers=starts.size, chains=starts.shape[1],
            first_step=first_step, end_step=min(first_step + STEPS_PER_LAUNCH, burn_in + length),
            burn_in=burn_in, length=length, kind=step, replicate_stride=not same_draws,
            positions=positions, previous=previous, visits=visits, **streams.keys("walk"),
        )  # fmt: skip
    return visits


def _group_size(graph: Graph) -> int:
    if graph.device.name != "cpu":
        return int(WALKERS)
    return SMALL_GRAPH_GROUP if graph.indices.nbytes <= SMALL_GRAPH_BYTES else CPU_GROUP


def random_walks(graph: Graph, starts: Any, length: int, random_state: int | None = None) -> Array:
    """A walk of `length` steps from each of `starts`, each step to a uniformly drawn neighbour.

    Returns node ids of shape (len(starts), length + 1), with the starts in the first column. They are
    on the graph's device if ids are integers. Weights are ignored, a walker on an isolated node stays
    there, and a directed graph is refused.

    >>> graph = Graph.from_edges(["a"], ["b"], device="cpu")
    >>> random_walks(graph, ["a"], 2).tolist()
    [['a', 'b', 'a']]
    """
    located = check_graph(graph).device.asarray(graph.node_ids.locate(starts, "starts"))
    visits = walk(graph, located.reshape(-1, 1), check_count("length", length) + 1, 0, Streams.of(random_state))
    return graph._ids_of(visits[:, 0])
