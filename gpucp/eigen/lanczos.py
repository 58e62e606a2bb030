"""Large subgraphs, by block Lanczos with thick restarts. A group of them advances in step."""

from __future__ import annotations

import numpy as np

from gpucp.backend import Array, Grid, to_host
from gpucp.eigen.basis import BLOCK_BYTES, PANEL, Basis, Shape
from gpucp.eigen.dense import symmetric_grid
from gpucp.eigen.problem import Problem
from gpucp.errors import ConvergenceError

MAX_STEPS = 10_000  # like FLOAT32_STEPS, enough to pass a restart, which gives every slot valid weights
# Float32 rounding adds to the residuals at every restart, unseen by the convergence test. Within these
# limits it stays a small part of the tolerance; a subgraph that needs more steps starts again in float64.
FLOAT32_TOLERANCE = 1e-5
FLOAT32_STEPS = 400
# Shares of the tolerance: the residual to iterate to, and the gap below which eigenvalues are repeats.
# The rest is left for the removal of noise.
RESIDUAL_SHARE = 0.4
TIE_SHARE = 0.2
# A group is large enough to hide the cost of its launches.
ROWS_PER_TEAM = 2**17


def solve_lanczos(problem: Problem, chosen: Array, sizes: Array, tolerance: float) -> None:
    """Solve the `chosen` subgraphs, which have edges. `chosen` rises, and `sizes` is on the host."""
    attempts = [(np.float32, FLOAT32_STEPS)] if tolerance >= FLOAT32_TOLERANCE else []
    for dtype, max_steps in [*attempts, (np.float64, MAX_STEPS)]:
        unsolved = _attempt(problem, chosen, sizes, Shape.of(problem.d, dtype), tolerance, max_steps)
        if not len(unsolved):
            return
        chosen, sizes = chosen.take(problem.device.asarray(unsolved)), sizes[unsolved]
    raise ConvergenceError(
        f"the embedding did not reach a tolerance of {tolerance:g} in {MAX_STEPS:,} steps, because the graph's "
        "leading eigenvalues are too close together; try a larger tolerance or a smaller dimension"
    )


def _attempt(problem: Problem, chosen: Array, sizes: Array, shape: Shape, tolerance: float, max_steps: int) -> Array:
    """Returns the positions in `chosen` that did not converge, on the host."""
    device = problem.device
    most_rows = min(ROWS_PER_TEAM * device.concurrent_teams, device.free_memory() // 4 // shape.row_bytes + 1)
    firsts = np.unique((np.cumsum(sizes) - sizes) // most_rows, return_index=True)[1].tolist()
    panels = shape.allocate(device, int(np.add.reduceat(sizes, firsts).max()))
    unsolved = []
    for begin, end in zip(firsts, [*firsts[1:], len(sizes)], strict=True):
        basis = Basis(problem, chosen[begin:end], shape, panels)
        ritz_values, active = _iterate(basis, tolerance, max_steps)
        _extract(basis, ritz_values, tolerance)
        problem.eigenvalues[chosen[begin:end]] = ritz_values[:, : problem.d]
        unsolved.append(to_host(active))
    return np.flatnonzero(np.concatenate(unsolved))


def _iterate(basis: Basis, tolerance: float, max_steps: int) -> tuple[Array, Array]:
    """The Ritz values, and which slots have not converged. Leaves the weights that make the Ritz vectors."""
    problem, shape, xp = basis.problem, basis.shape, basis.device.xp
    width = shape.width
    ritz_values: Array = xp.zeros((len(basis), shape.kept * PANEL), np.float64)
    active = xp.ones(len(basis), np.bool_)
    pauses = xp.zeros(len(basis), np.int32)
    for panel in range(width):
        basis.draw(panel, panel)
        basis.orthonormalize(None, panel)

    applied = 0
    for _ in range(max_steps):
        for source in range(applied, applied + width):
            # A block meets only its neighbours, except that the first after a restart meets all.
            basis.multiply(active, source, source + width, known=0 if applied <= shape.kept else source - width)
        applied += width
        if applied < shape.kept:
            continue
        restart = applied == shape.capacity
        basis.on_slots(
            "find_ritz_pairs", symmetric_grid(len(basis), applied * PANEL, shape.kept * PANEL),
            width=width, applied=applied, restart=restart, d=problem.d, positive=problem.doubled,
            tolerance=RESIDUAL_SHARE * tolerance, tie=TIE_SHARE * tolerance,
            projected=basis.projected, active=active, pauses=pauses, ritz_values=ritz_values,
        )  # fmt: skip
        if not bool(active.any()):
            break
        if restart:
            basis.mix(active, 0, shape.kept)
            for panel in range(width):
                basis.copy(active, applied + panel, shape.kept + panel)
            applied = shape.kept
    return ritz_values, active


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
    basis.mix(None, 2 * width, width)

    # One more product gives nodes with the same neighbours the same bits, and isolated nodes zeros. It magnifies
    # errors along the eigenvectors of larger magnitude: earlier columns, and in a double their mirror images.
    for panel in range(width if basis.problem.doubled else 0):
        basis.copy(None, 2 * width + panel, panel, mirrored=True)
    for target in range(width, 2 * width):
        basis.multiply(None, target + width, target, known=target + width, first=0 if basis.problem.doubled else width)
    basis.collect(width)
