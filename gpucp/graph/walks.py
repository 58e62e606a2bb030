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
SMALL_GRAPH_GROUP, CPU_GROUP = 20, 64
# A small graph has fewer nodes and arcs than this, and stays in the cache even with its arcs linked.
SMALL_GRAPH = 2 ** (KERNEL.LINK_BITS - 1)
STEPS_PER_LINK = 4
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
    links = _links(graph, step, starts.size * (burn_in + length))
    for first_step in range(0, burn_in + length, STEPS_PER_LAUNCH):
        device.launch(
            "graph/walks.advance", grid,
            indptr=graph.indptr, indices=graph.indices, links=links, rows_miss=graph.indptr.nbytes > CACHED_ROWS_BYTES,
            n_walkers=starts.size, chains=starts.shape[1],
            first_step=first_step, end_step=min(first_step + STEPS_PER_LAUNCH, burn_in + length),
            burn_in=burn_in, length=length, kind=step, replicate_stride=not same_draws,
            positions=positions, previous=previous, visits=visits, **streams.keys("walk"),
        )  # fmt: skip
    return visits


def _group_size(graph: Graph) -> int:
    if graph.device.name != "cpu":
        return int(WALKERS)
    return SMALL_GRAPH_GROUP if _is_small(graph) else CPU_GROUP


def _is_small(graph: Graph) -> bool:
    return bool(max(len(graph.indptr), len(graph.indices)) < SMALL_GRAPH)


def _links(graph: Graph, step: int, n_steps: int) -> Array | None:
    """Arcs that hold their end's row, where the steps repay making them."""
    device, n_arcs = graph.device, len(graph.indices)
    if step != KERNEL.SIMPLE or not _is_small(graph) or n_steps < STEPS_PER_LINK * n_arcs:
        return None
    links: Array = device.xp.empty(n_arcs, np.uint64)
    device.launch(
        "graph/walks.link_arcs", Grid(items=n_arcs),
        indptr=graph.indptr, indices=graph.indices, n_arcs=n_arcs, links=links,
    )  # fmt: skip
    return links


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
