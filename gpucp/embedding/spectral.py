"""Adjacency spectral embeddings: the latent positions of a random dot product graph."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import cast

import numpy as np

from gpucp.backend import Array, Grid, team_for, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.embedding.dense import ACCURACY, solve_dense
from gpucp.embedding.lanczos import approximate_lanczos, solve_lanczos
from gpucp.embedding.problem import Problem
from gpucp.errors import MAX_COUNT, InputError, check_count
from gpucp.graph.csr import build_csr
from gpucp.graph.graph import Graph, check_graph
from gpucp.graph.subgraphs import Subgraphs

DEFAULT_TOLERANCE = 1e-5
# A thousand times tighter, it moves no linear interval's width on the Twitch networks by a thousandth.
FEATURE_TOLERANCE = 1e-2
# On a map or a chain the vectors fade with distance, and trees learn from their tails. So a subgraph is solved again
# at the default tolerance if the first column, which is truly positive on a connected graph, is not so at this share
# of the rows that have ties.
FADED_SHARE = 0.1
MAX_TOLERANCE = 1e-2
MAX_DIMENSION = 256
# Up to this many rows, or this many for each dimension, a dense decomposition is the faster.
DENSE_ROWS = 144
DENSE_ROWS_PER_DIMENSION = 12
# The largest dense matrix that fits a GPU's shared memory with room to spare.
SHARED_ROWS = 72


@dataclass(frozen=True)
class Embedding:
    """A batch's embeddings, on its device."""

    positions: Array  # (members, d), or (members, 2d), out then in, for directed subgraphs
    eigenvalues: Array  # (subgraphs, d); singular values for directed subgraphs


@dataclass(frozen=True, eq=False)
class SpectralEmbedding:
    """A graph's embedding, on the host. Row i of `positions` belongs to the node with id `nodes[i]`."""

    positions: Array
    eigenvalues: Array
    nodes: Array


def spectral_embedding(
    graph: Graph, d: int, random_state: int | None = 0, *, tolerance: float = DEFAULT_TOLERANCE
) -> SpectralEmbedding:
    """The positions U|Λ|^½ from the `d` eigenpairs of largest magnitude of the unweighted adjacency matrix.

    Eigenvalues keep their signs, and columns beyond the rank are zero. A directed graph has 2d columns,
    U S^½ then V S^½, and its singular values as `eigenvalues`. Each pair has ‖Au − λu‖ ≤ tolerance · |λ₁|,
    or the call raises `ConvergenceError`. `random_state` chooses among the bases of a repeated eigenspace.

    Sussman, Tang, Fishkind and Priebe (2012), "A consistent adjacency spectral embedding for stochastic
    blockmodel graphs".

    >>> star = Graph.from_edges([0, 0, 0, 0], [1, 2, 3, 4], device="cpu")
    >>> spectral_embedding(star, 3).eigenvalues.round(6).tolist()
    [2.0, -2.0, 0.0]
    """
    embedding = embed(Subgraphs.whole(check_graph(graph)), d, Streams.of(random_state), tolerance)
    return SpectralEmbedding(to_host(embedding.positions), to_host(embedding.eigenvalues)[0], graph.ids.copy())


def embed(subgraphs: Subgraphs, d: int, streams: Streams, tolerance: float = DEFAULT_TOLERANCE) -> Embedding:
    """Embed every subgraph. A result depends on the random state and the members, not on the replicate or batch."""
    if not isinstance(tolerance, Real) or not ACCURACY <= cast(float, tolerance) <= MAX_TOLERANCE:
        raise InputError(f"tolerance must be a number from {ACCURACY:g} to {MAX_TOLERANCE:g}, got {tolerance!r}")
    return _embed(subgraphs, d, streams, partial(_solve_exactly, tolerance=float(tolerance)))


def embed_as_features(subgraphs: Subgraphs, d: int, streams: Streams) -> Embedding:
    """An embedding as good as a bounded number of steps gives. Coverage needs only that no member is favoured."""
    return _embed(subgraphs, d, streams, _solve_for_features)


def _solve_exactly(problem: Problem, chosen: Array, tolerance: float) -> None:
    solve_lanczos(problem, chosen, tolerance)
    _settle(problem, chosen, tolerance / 2)


def _solve_for_features(problem: Problem, chosen: Array) -> None:
    approximate_lanczos(problem, chosen, FEATURE_TOLERANCE)
    _settle(problem, chosen, FEATURE_TOLERANCE / 2)
    members, tied = problem.subgraphs.members, problem.subgraphs.degrees > 0
    surplus = to_host(members.with_values(tied * ((problem.vectors[0] <= 0) - FADED_SHARE)).sums())
    if len(faded := chosen[surplus[chosen] > FADED_SHARE / 2]):
        approximate_lanczos(problem, faded, DEFAULT_TOLERANCE)
        _settle(problem, faded, DEFAULT_TOLERANCE / 2)


def _embed(subgraphs: Subgraphs, d: int, streams: Streams, solve_large: Callable[[Problem, Array], None]) -> Embedding:
    d = check_count("the embedding's dimension d", d, 1, MAX_DIMENSION)
    device, n_members = subgraphs.device, len(subgraphs.members.values)
    n_columns = d * (2 if subgraphs.directed else 1)
    device.check_fits(16 * n_members * n_columns + 8 * len(subgraphs) * d, f"an embedding with d={d}")
    symmetric = _bipartite_doubles(subgraphs) if subgraphs.directed else subgraphs
    problem = Problem.of(symmetric, d, subgraphs.directed, streams.seed("embedding"))

    sizes = problem.sizes
    dense = sizes <= max(DENSE_ROWS, DENSE_ROWS_PER_DIMENSION * d)
    for kind in (dense & (sizes <= SHARED_ROWS), dense & (sizes > SHARED_ROWS), ~dense):
        numbers = np.flatnonzero(kind & (problem.arcs > 0))
        if not len(numbers):
            continue
        if dense[numbers[0]]:
            solve_dense(problem, device.asarray(numbers, np.int64), int(sizes[numbers].max()))
            _settle(problem, numbers, ACCURACY)
        else:
            solve_large(problem, numbers)
    return Embedding(device.asarray(problem.vectors.T).reshape(n_members, n_columns), problem.eigenvalues)


def _settle(problem: Problem, numbers: Array, accuracy: float) -> None:
    """Turn some subgraphs' unit vectors into positions. `numbers` is on the host."""
    sizes, chosen = problem.sizes[numbers], problem.device.asarray(numbers, np.int64)
    subgraphs, most_rows = problem.subgraphs, int(sizes.max())
    # A bipartite double's vector holds two singular vectors, each of which is to have unit length.
    squared_length = 2 if problem.doubled else 1
    grid = Grid(len(chosen) * problem.d, team=team_for(sizes.mean()))
    problem.device.launch(
        "embedding/embedding.settle_columns", grid,
        chosen=chosen, offsets=subgraphs.members.offsets, indptr=subgraphs.indptr, indices=subgraphs.indices,
        keys=problem.keys, seed=problem.seed, most_rows=most_rows, d=problem.d, accuracy=accuracy,
        eigenvalues=problem.eigenvalues, squared_length=squared_length,
        n_members=len(problem.keys), vectors=problem.vectors,
    )  # fmt: skip


def _bipartite_doubles(subgraphs: Subgraphs) -> Subgraphs:
    """Undirected graphs in which member i is two nodes: 2i has its out-arcs and 2i + 1 its in-arcs.

    Their positive eigenvalues are the singular values, and their eigenvectors interleave the singular vectors.
    """
    members, xp = subgraphs.members, subgraphs.device.xp
    n_rows = 2 * len(members.values)
    if n_rows > MAX_COUNT:
        raise InputError(f"a directed embedding takes at most {MAX_COUNT // 2:,} nodes at a time, got {n_rows // 2:,}")
    first_rows = (2 * members.offsets).astype(np.int32).take(members.segments())
    sources = Ragged(subgraphs.indptr, subgraphs.indices).segments()
    targets = first_rows.take(sources) + 2 * subgraphs.indices + 1
    rows = build_csr(2 * sources, targets, None, n_rows, directed=False)[0]
    keys = 2 * members.values.view(np.uint32)
    doubled = Ragged(2 * members.offsets, xp.stack([keys, keys + 1], axis=1).reshape(-1).view(np.int32))
    return Subgraphs(doubled, rows.indptr, rows.indices - first_rows.take(rows.indices >> 1), directed=False)
