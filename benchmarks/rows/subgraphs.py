"""The subgraphs that hubs' neighbours induce, relabelled."""

from __future__ import annotations

from typing import Any

import numpy as np

import gpucp
from benchmarks.bench import Answer, Bench
from benchmarks.checks import checksum, identical
from benchmarks.inputs import hub_egos
from benchmarks.peers.libraries import cugraph_graph, edge_index, igraph_graph
from benchmarks.row import Row, cpu_peer, gpu_peer, graph_library, ours, rapids_peer
from gpucp.backend import Array, to_host

# Every ego of the CPU's batch.
CHECKED_EGOS = 100
# Egos in one gather, whose arcs must be counted in 32 bits.
GATHERED_EGOS = 50


def _of_matrix(item: int, matrix: Any) -> Answer:
    matrix.sort_indices()
    return {item: [checksum(matrix.indptr, matrix.indices)]} if item < CHECKED_EGOS else {}


def _of_arcs(item: int, size: int, rows: Any, columns: Any) -> Answer:
    from scipy.sparse import csr_array

    if item >= CHECKED_EGOS:
        return {}
    return _of_matrix(item, csr_array((np.ones(len(rows), bool), (to_host(rows), to_host(columns))), (size, size)))


def _costs(bench: Bench, egos: list[Array]) -> Array:
    return np.array([bench.degrees[members].sum() for members in egos])


def _gpucp(bench: Bench) -> Answer:
    graph, egos = bench.graph, hub_egos(bench)
    with bench.clock():
        found = gpucp.induced_subgraphs(graph, egos)
    bench.call.work = float(_costs(bench, egos).sum())
    return {i: _of_matrix(i, each.to_scipy())[i] for i, each in enumerate(found[:CHECKED_EGOS])}


def _indexing(bench: Bench) -> Answer:
    arrays, egos = bench.arrays, hub_egos(bench)
    return bench.each(arrays.induce, _of_matrix, _costs(bench, egos), lambda item: arrays.xp.asarray(egos[item]))


def _igraph(bench: Bench) -> Answer:
    graph, egos = bench.once(igraph_graph), hub_egos(bench)

    def condense(item: int, subgraph: Any) -> Answer:
        ends = np.array(subgraph.get_edgelist(), np.int32).reshape(-1, 2)
        return _of_arcs(item, len(egos[item]), ends.reshape(-1), ends[:, ::-1].reshape(-1))

    return bench.each(
        lambda members: graph.induced_subgraph(members, "create_from_scratch"),
        condense, _costs(bench, egos), lambda item: egos[item].tolist(),
    )  # fmt: skip


def _gathered(bench: Bench) -> Answer:
    """Many egos at once, through a table of each node's place in each."""
    arrays, egos = bench.arrays, hub_egos(bench)
    xp, firsts = arrays.xp, np.arange(0, len(egos), GATHERED_EGOS)

    def group(item: int) -> tuple[Array, Array]:
        own = egos[firsts[item] :][:GATHERED_EGOS]
        return xp.asarray(np.cumsum([0, *map(len, own)])), xp.asarray(np.concatenate(own))

    def induce(given: tuple[Array, Array]) -> tuple[Array, Array, Array]:
        offsets, members = given
        owners, rows = arrays.owners(offsets), arrays.adjacency[members]
        tables = (owners * bench.n_nodes).astype(np.int32)
        places = xp.full((len(offsets) - 1) * bench.n_nodes, -1, np.int32)
        places[tables + members] = xp.arange(len(members)) - offsets[owners]
        columns = places.take(xp.repeat(tables, xp.diff(rows.indptr)) + rows.indices)
        kept = xp.flatnonzero(columns >= 0)
        return offsets, xp.searchsorted(kept, rows.indptr), columns.take(kept)

    def condense(item: int, found: tuple[Array, Array, Array]) -> Answer:
        offsets, indptr, indices = map(to_host, found)
        own = [indptr[offsets[i] : offsets[i + 1] + 1] for i in range(len(offsets) - 1)]
        return {i: [checksum(ends - ends[0], indices[ends[0] : ends[-1]])] for i, ends in enumerate(own, firsts[item])}

    return bench.each(induce, condense, np.add.reduceat(_costs(bench, egos), firsts), group)


def _geometric(bench: Bench) -> Answer:
    from torch_geometric.utils import subgraph

    arcs, egos = bench.once(edge_index), hub_egos(bench)
    return bench.each(
        lambda members: subgraph(members, arcs, relabel_nodes=True, num_nodes=bench.n_nodes)[0],
        lambda item, found: _of_arcs(item, len(egos[item]), *found),
        np.ones(len(egos)),
        lambda item: bench.tensor(egos[item]).long(),
    )


def _cugraph(bench: Bench) -> Answer:
    """It is not charged for relabelling."""
    import pylibcugraph

    (handle, graph), egos, xp = bench.once(cugraph_graph), hub_egos(bench), bench.device.xp
    members, offsets = xp.asarray(np.concatenate(egos)), xp.asarray(np.cumsum([0, *map(len, egos)]))
    with bench.clock():
        sources, targets, *_, ends = pylibcugraph.induced_subgraph(handle, graph, members, offsets, False)
    answer: Answer = {}
    for item, ego in enumerate(egos[:CHECKED_EGOS]):
        own = slice(int(ends[item]), int(ends[item + 1]))
        answer |= _of_arcs(item, len(ego), *(ego.searchsorted(to_host(end[own])) for end in (sources, targets)))
    return answer


CONTENDERS = (
    ours(_gpucp),
    cpu_peer("SciPy", _indexing),
    graph_library("igraph", _igraph),
    gpu_peer("CuPy", _gathered),
    gpu_peer("CuPy indexing", _indexing),
    gpu_peer("PyTorch Geometric", _geometric, "torch_geometric"),
    rapids_peer("cuGraph", _cugraph, "pylibcugraph"),
)
ROWS = [Row("subgraphs", "{count:,} hub egos' induced subgraphs", CONTENDERS, identical, (100, 1000), unit="arcs")]
