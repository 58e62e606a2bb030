"""Large subgraphs, by block Lanczos with thick restarts. A group of them advances in step."""

from __future__ import annotations

import numpy as np

from gpucp.backend import Array, Grid
from gpucp.eigen.basis import BLOCK_BYTES, PANEL, Basis, Shape
from gpucp.eigen.dense import symmetric_grid
from gpucp.eigen.problem import Problem
from gpucp.errors import ConvergenceError

MAX_STEPS = 10_000
# Shares of the tolerance: the residual to iterate to, and the gap below which eigenvalues are repeats.
RESIDUAL_SHARE = 0.5
TIE_SHARE = 0.25
# A group is large enough to hide the cost of its launches.
ROWS_PER_TEAM = 2**17


def solve_lanczos(problem: Problem, chosen: Array, sizes: Array, tolerance: float) -> None:
    """Solve the `chosen` subgraphs, which have edges. `chosen` rises, and `sizes` is on the host."""
    device, shape = problem.device, Shape.of(problem.d, tolerance)
    most_rows = min(ROWS_PER_TEAM * device.concurrent_teams, device.free_memory() // 4 // shape.row_bytes + 1)
    firsts = np.unique((np.cumsum(sizes) - sizes) // most_rows, return_index=True)[1].tolist()
    panels = shape.allocate(device, int(np.add.reduceat(sizes, firsts).max()))
    for begin, end in zip(firsts, [*firsts[1:], len(sizes)], strict=True):
        basis = Basis(problem, chosen[begin:end], shape, panels)
        ritz_values = _iterate(basis, tolerance)
        _extract(basis, ritz_values, tolerance)
        problem.eigenvalues[chosen[begin:end]] = ritz_values[:, : problem.d]


def _iterate(basis: Basis, tolerance: float) -> Array:
    """Run until every slot has converged. Returns the Ritz values, and leaves their vectors' weights."""
    problem, shape, xp = basis.problem, basis.shape, basis.device.xp
    width = shape.width
    ritz_values: Array = xp.zeros((len(basis), shape.kept * PANEL), np.float64)
    active = xp.ones(len(basis), np.bool_)
    pauses = xp.zeros(len(basis), np.int32)
    for panel in range(width):
        basis.draw(panel, panel)
        basis.orthonormalize(None, panel)

    applied = 0
    for _ in range(MAX_STEPS):
        for source in range(applied, applied + width):
            # A block meets only its neighbours, except that the first after a restart meets all.
            basis.multiply(active, source, source + width, known=0 if applied <= shape.kept else source - width)
        applied += width
        if applied < shape.kept:
            continue
        restart = applied == shape.capacity
        basis.on_slots(
            "find_ritz_pairs", symmetric_grid(len(basis), applied * PANEL, shape.kept * PANEL),
            width=width, applied=applied, restart=restart, d=problem.d, positive=problem.positive,
            tolerance=RESIDUAL_SHARE * tolerance, tie=TIE_SHARE * tolerance,
            projected=basis.projected, active=active, pauses=pauses, ritz_values=ritz_values,
        )  # fmt: skip
        if not bool(active.any()):
            return ritz_values
        if restart:
            basis.mix(active, 0, shape.kept)
            for panel in range(width):
                basis.copy(active, applied + panel, shape.kept + panel)
            applied = shape.kept
    raise ConvergenceError(
        f"the embedding did not reach a tolerance of {tolerance:g} in {MAX_STEPS:,} steps, because the graph's "
        "leading eigenvalues are too close together; try a larger tolerance or a smaller dimension"
    )


def _extract(basis: Basis, ritz_values: Array, tolerance: float) -> None:
    """Turn the converged slots' Ritz vectors into the answer."""
    width, kept = basis.shape.width, basis.shape.kept
    basis.mix(None, 0, kept)
    for panel in range(width):
        basis.draw(panel, kept)
        basis.on_slots(
            "choose_columns", Grid(len(basis), fast=(kept * BLOCK_BYTES,)),
            tile_offsets=basis.tile_offsets, crosses=basis.crosses, panel=panel, d=basis.problem.d,
            tie=TIE_SHARE * tolerance, ritz_values=ritz_values,
        )  # fmt: skip
    basis.mix(None, 0, width)
    # One more product gives nodes with the same neighbours the same bits, and isolated nodes zeros.
    for panel in range(width):
        basis.multiply(None, panel, width + panel, known=panel, first=width)
    basis.collect(width)
