"""Two waves from each of many sets of three seeds."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import gpucp
from benchmarks.bench import CHECKED, Answer, Bench
from benchmarks.checks import checksum, identical
from benchmarks.peers.libraries import edge_index, igraph_graph, networkit_graph
from benchmarks.row import Row, cpu_peer, gpu_peer, graph_library, ours
from gpucp.backend import Array, to_host

SEEDS = 3
# Seed sets in one sparse product, which must fit its workspace.
PRODUCT_SETS = {"cpu": 16, "cuda": 256}


def _seed_sets(bench: Bench) -> Array:
    rng = bench.rng()
    return np.array([rng.choice(bench.n_nodes, SEEDS, replace=False) for _ in range(bench.count)], np.int32)


def _condense(item: int, waves: Iterable[Any]) -> Answer:
    if item >= CHECKED:
        return {}
    return {item: [checksum(np.sort(to_host(list(wave) if isinstance(wave, set) else wave))) for wave in waves]}


def _costs(bench: Bench, seeds: Array) -> Array:
    """The arcs that each search follows."""
    graph = bench.data.graph
    arcs = [bench.degrees[graph.indices[graph.indptr[seed] : graph.indptr[seed + 1]]].sum() for seed in seeds.flat]
    return np.reshape(arcs, seeds.shape).sum(axis=1) + 1


def _one_at_a_time(bench: Bench, search: Callable[[Any], Any], convert: Callable[[Array], Any]) -> Answer:
    seeds = _seed_sets(bench)
    return bench.each(search, _condense, _costs(bench, seeds), lambda item: convert(seeds[item]))


def _gpucp(bench: Bench) -> Answer:
    graph, seeds = bench.graph, _seed_sets(bench)
    with bench.clock():
        found = gpucp.waves(graph, seeds, 2)
    bench.call.work = float(_costs(bench, seeds).sum())
    return {i: _condense(i, (found.wave(i, 1), found.wave(i, 2)))[i] for i in range(min(len(seeds), CHECKED))}


def _masks(bench: Bench) -> Answer:
    arrays = bench.arrays

    def search(seeds: Array) -> tuple[Array, Array]:
        seen = arrays.xp.zeros(bench.n_nodes, bool)
        seen[seeds] = True
        first = arrays.next_wave(seeds, seen)
        return first, arrays.next_wave(first, seen)

    return _one_at_a_time(bench, search, arrays.xp.asarray)


def _products(bench: Bench) -> Answer:
    """A sparse product for each wave of many searches. Its rows are left unsorted and may hold earlier waves."""
    arrays, seeds, size = bench.arrays, _seed_sets(bench), PRODUCT_SETS[bench.device.name]
    firsts = np.arange(0, len(seeds), size)

    def frontier(item: int) -> Any:
        own = arrays.xp.asarray(np.sort(seeds[firsts[item] :][:size]))
        return arrays.csr(arrays.xp.arange(len(own) + 1, dtype=np.int32) * SEEDS, own.reshape(-1), bench.n_nodes)

    def search(start: Any) -> tuple[Any, Any]:
        first = start @ arrays.adjacency
        return first, first @ arrays.adjacency

    def condense(item: int, reached: tuple[Any, Any]) -> Answer:
        answer: Answer = {}
        for row, number in enumerate(range(firsts[item], min(firsts[item] + size, len(seeds), CHECKED))):
            one, two = (to_host(m.indices[int(m.indptr[row]) : int(m.indptr[row + 1])]) for m in reached)
            earlier = (seeds[number], np.concatenate([seeds[number], one]))
            answer |= _condense(number, (one[~np.isin(one, earlier[0])], two[~np.isin(two, earlier[1])]))
        return answer

    return bench.each(search, condense, np.add.reduceat(_costs(bench, seeds), firsts), frontier)


def _dense_masks(bench: Bench) -> Answer:
    """All searches at once, with a row of flags for each."""
    arrays, seeds = bench.arrays, bench.device.asarray(_seed_sets(bench))
    xp, n = arrays.xp, bench.n_nodes
    with bench.clock():
        seen, waves = xp.zeros(len(seeds) * n, bool), [(xp.arange(len(seeds))[:, None] * n + seeds).reshape(-1)]
        for _ in range(2):
            seen[waves[-1]] = True
            nodes = waves[-1] % n
            rows, reached = arrays.adjacency[nodes], xp.zeros(len(seen), bool)
            reached[xp.repeat(waves[-1] - nodes, xp.diff(rows.indptr)) + rows.indices] = True
            waves.append(xp.flatnonzero(reached > seen))
    checked = min(len(seeds), CHECKED)
    heads = [to_host(wave[wave < checked * n]) for wave in waves[1:]]
    parts = [np.split(head % n, head.searchsorted(np.arange(1, checked) * n)) for head in heads]
    return {i: _condense(i, pair)[i] for i, pair in enumerate(zip(*parts, strict=True))}


def _igraph(bench: Bench) -> Answer:
    graph = bench.once(igraph_graph)

    def search(seeds: list[int]) -> tuple[set[int], set[int]]:
        first, second = (set().union(*graph.neighborhood(seeds, wave, mindist=wave)) for wave in (1, 2))
        first.difference_update(seeds)
        second.difference_update(first, seeds)
        return first, second

    return _one_at_a_time(bench, search, np.ndarray.tolist)


def _networkit(bench: Bench) -> Answer:
    """Its searches cannot stop at a depth, so it lists neighbours."""
    graph = bench.once(networkit_graph)

    def search(seeds: list[int]) -> tuple[set[int], set[int]]:
        first = set().union(*map(graph.iterNeighbors, seeds)).difference(seeds)
        return first, set().union(*map(graph.iterNeighbors, first)).difference(first, seeds)

    return _one_at_a_time(bench, search, np.ndarray.tolist)


def _geometric(bench: Bench) -> Answer:
    """It does not tell waves apart, so it is timed on their union and split afterwards."""
    from torch_geometric.utils import k_hop_subgraph

    arcs, seeds, graph = bench.once(edge_index), _seed_sets(bench), bench.data.graph

    def condense(item: int, found: tuple[Any, ...]) -> Answer:
        nodes = np.setdiff1d(to_host(found[0]), seeds[item])
        near = np.isin(
            nodes, np.concatenate([graph.indices[graph.indptr[s] : graph.indptr[s + 1]] for s in seeds[item]])
        )
        return _condense(item, (nodes[near], nodes[~near]))

    def search(own: Any) -> Any:
        return k_hop_subgraph(own, 2, arcs, num_nodes=bench.n_nodes, directed=True)

    return bench.each(search, condense, np.ones(len(seeds)), lambda item: bench.tensor(seeds[item]).long())


CONTENDERS = (
    ours(_gpucp),
    cpu_peer("SciPy", _masks),
    cpu_peer("SciPy products", _products),
    graph_library("igraph", _igraph),
    graph_library("NetworKit", _networkit),
    gpu_peer("CuPy", _dense_masks),
    gpu_peer("CuPy products", _products),
    gpu_peer("PyTorch Geometric", _geometric, "torch_geometric"),
)
TITLE = "{count:,} two-wave snowballs, 3 seeds each"
ROWS = [Row("snowballs", TITLE, CONTENDERS, identical, (256, 2048), unit="arcs")]
