"""Small subgraphs, each decomposed whole by one team, in float64."""

from __future__ import annotations

from gpucp.backend import Array, Grid, divide_up
from gpucp.backend.launch import MAX_TEAM, WARP
from gpucp.embedding.problem import Problem

# Eigenvalues this close, relative to the largest, count as repeated.
ACCURACY = 1e-9


def solve_dense(problem: Problem, chosen: Array, most_rows: int) -> None:
    """Solve the `chosen` subgraphs, which have edges and at most `most_rows` nodes."""
    subgraphs = problem.subgraphs
    team = min(divide_up(most_rows, WARP) * WARP, MAX_TEAM)  # a lane for each column
    problem.device.launch(
        "embedding/eigen_dense.decompose", Grid(len(chosen), team=team),
        chosen=chosen, offsets=subgraphs.members.offsets, indptr=subgraphs.indptr, indices=subgraphs.indices,
        keys=problem.keys, seed=problem.seed, most_rows=most_rows, d=problem.d, positive=problem.doubled,
        tie=ACCURACY, n_members=len(problem.keys), eigenvalues=problem.eigenvalues, vectors=problem.vectors,
    )  # fmt: skip
