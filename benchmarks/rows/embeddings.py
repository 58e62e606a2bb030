"""Five eigenpairs of each hub ego and of the whole graph, all to gpucp's bound on the residual."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import gpucp
from benchmarks.bench import Answer, Bench, Kind
from benchmarks.checks import Disagreement, close
from benchmarks.inputs import hub_egos
from benchmarks.row import Contender, Row, cpu_peer, gpu_peer, ours
from benchmarks.rows.subgraphs import CHECKED_EGOS
from gpucp.backend import Array, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.embedding.spectral import DEFAULT_TOLERANCE, embed
from gpucp.graph.subgraphs import Subgraphs, induce

DIMENSION = 5
# A peer's stopping rule is only an estimate of gpucp's, so its residuals may be this much larger.
PEER_SLACK = 3
LARGEST_OVERLAP = 1e-2
# Takes the operator, and |λ₁ / λ₅|.
Solver = Callable[[Any, float], tuple[Array, Array]]


def ego_subgraphs(bench: Bench) -> Subgraphs:
    egos, put = hub_egos(bench), bench.device.asarray
    return induce(bench.graph, Ragged(put(np.cumsum([0, *map(len, egos)])), put(np.concatenate(egos))))


def _condense(bench: Bench, item: int, matrix: Any, values: Array, vectors: Array) -> Answer:
    """The eigenvalues' magnitudes, once the residuals have passed. `vectors` may have any lengths."""
    xp = bench.device.xp
    values, vectors = xp.asarray(values, np.float64), xp.asarray(vectors, np.float64)
    vectors = vectors / xp.linalg.norm(vectors, axis=0)
    if not float(abs(vectors.T @ vectors - xp.eye(DIMENSION)).max()) <= LARGEST_OVERLAP:
        raise Disagreement("the eigenvectors are not orthogonal")
    worst = float(xp.linalg.norm(matrix @ vectors - vectors * values, axis=0).max() / abs(values).max())
    if not worst <= DEFAULT_TOLERANCE * (1 if bench.kind is Kind.GPUCP else PEER_SLACK):
        raise Disagreement(f"a residual is {worst:.1e} of the largest eigenvalue")
    return {item: sorted(np.abs(to_host(values)).tolist(), reverse=True)}


def _spread(bench: Bench, item: int) -> float:
    magnitudes = bench.reference[item % len(bench.reference)]
    return magnitudes[0] / magnitudes[-1]


def _gpucp_egos(bench: Bench) -> Answer:
    subgraphs, answer = ego_subgraphs(bench), {}
    with bench.clock():
        found = embed(subgraphs, DIMENSION, Streams(bench.state))
    bench.call.work = len(subgraphs.indices)
    offsets = to_host(subgraphs.members.offsets).tolist()
    for item in range(min(len(subgraphs), CHECKED_EGOS)):
        begin, end = offsets[item : item + 2]
        ends = subgraphs.indptr[begin : end + 1]
        matrix = bench.arrays.csr(ends - ends[0], subgraphs.indices[int(ends[0]) : int(ends[-1])], end - begin)
        answer |= _condense(bench, item, matrix, found.eigenvalues[item], found.positions[begin:end])
    return answer


def _gpucp_whole(bench: Bench) -> Answer:
    graph = bench.graph
    with bench.clock():
        found = gpucp.spectral_embedding(graph, DIMENSION, bench.state)
    bench.call.work = len(graph.indices)
    return _condense(bench, 0, bench.arrays.adjacency, found.eigenvalues, found.positions)


def _peer_egos(bench: Bench, solver: Callable[[Bench], Solver]) -> Answer:
    arrays, egos, solve = bench.arrays, hub_egos(bench), solver(bench)

    def prepare(item: int) -> tuple[Any, float]:
        return arrays.induce(arrays.xp.asarray(egos[item])).astype(np.float32), _spread(bench, item)

    return bench.each(
        lambda given: (given[0], *solve(*given)),
        lambda item, found: _condense(bench, item, *found) if item < CHECKED_EGOS else {},
        [len(members) for members in egos],
        prepare,
    )


def _threaded_operator(bench: Bench) -> Any:
    """Each core multiplies a block of rows."""
    from scipy.sparse.linalg import LinearOperator

    matrix = bench.arrays.adjacency.astype(np.float32, copy=False)
    if bench.kind is Kind.GPU_PEER:
        return matrix
    parts = {rows.start: matrix[rows] for rows in bench.blocks(lambda rows: rows, bench.n_nodes)}

    def multiply(vectors: Array) -> Array:
        return np.concatenate(bench.blocks(lambda rows: parts[rows.start] @ vectors, bench.n_nodes))

    return LinearOperator(matrix.shape, multiply, matmat=multiply, dtype=np.float32)


def _peer_whole(bench: Bench, solver: Callable[[Bench], Solver]) -> Answer:
    from threadpoolctl import threadpool_limits

    operator, solve = bench.once(_threaded_operator), solver(bench)
    # Idle BLAS threads spin, and would take cores from the products.
    with threadpool_limits(1), bench.clock():
        values, vectors = solve(operator, _spread(bench, 0))
    return _condense(bench, 0, bench.arrays.adjacency, values, vectors)


def _eigsh(bench: Bench) -> Solver:
    """Its tolerance is relative to each eigenvalue and gpucp's to the largest, so it is widened by their ratio."""
    eigsh = bench.arrays.eigsh
    return lambda operator, spread: eigsh(operator, DIMENSION, which="LM", tol=DEFAULT_TOLERANCE * spread)


def _primme(bench: Bench) -> Solver:
    """Its tolerance is relative to the matrix's norm, as gpucp's is."""
    import primme

    return lambda operator, _: primme.eigsh(operator, DIMENSION, which="LM", tol=DEFAULT_TOLERANCE)


def _peers(run: Callable[..., Answer]) -> list[Contender]:
    return [
        cpu_peer("ARPACK", partial(run, solver=_eigsh), "threadpoolctl"),
        cpu_peer("PRIMME", partial(run, solver=_primme), "primme", "threadpoolctl"),
        gpu_peer("CuPy", partial(run, solver=_eigsh), "threadpoolctl"),
    ]


def none_missed(our: Array, their: Array) -> None:
    """Both sides' pairs are true ones. A peer may pass over one of two that nearly tie, and gpucp may not."""
    # An eigenvalue's error is at most its residual.
    tolerance = (1 + PEER_SLACK) * DEFAULT_TOLERANCE
    close(tolerance)(our[:, :1], their[:, :1])
    if not (excess := ((their - our) / our[:, :1]).max()) <= tolerance:
        raise Disagreement(f"it found an eigenvalue beyond gpucp's, by {excess:.1e} of the largest")


ROWS = [
    Row(
        "embeddings", "{count:,} hub egos' 5-dimensional embeddings", [ours(_gpucp_egos), *_peers(_peer_egos)],
        none_missed, (100, 1000), unit="arcs",
    ),
    Row(
        "embedding", "The whole graph's embedding", [ours(_gpucp_whole), *_peers(_peer_whole)],
        none_missed, unit="arcs",
    ),
]  # fmt: skip
