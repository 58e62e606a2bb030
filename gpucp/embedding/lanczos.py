"""Large subgraphs, by block Lanczos with thick restarts. A group of them advances in step."""

from __future__ import annotations

import numpy as np

from gpucp.backend import Array, Grid, divide_up, to_host
from gpucp.embedding.basis import PANEL, Basis, Shape, Workspace, panel_rows
from gpucp.embedding.dense import symmetric_grid
from gpucp.embedding.problem import Problem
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
# Up to this dimension, the first attempt has a block of one panel. It finds every copy of an eigenvalue unless it
# finds nearly as many as it has columns. Values within this many tolerances may hide each other as copies do.
NARROW_DIMENSION = 16
CROWDED_TOLERANCES = 20
# A group is large enough to hide the cost of its launches.
ROWS_PER_TEAM = 2**17


def solve_lanczos(problem: Problem, chosen: Array, sizes: Array, tolerance: float) -> None:
    """Solve the `chosen` subgraphs, which have edges. `chosen` rises, and `sizes` is on the host."""
    d, width = problem.d, max(divide_up(problem.d, PANEL), 2)
    attempts = [(Shape.of(d, width, np.float64), MAX_STEPS)]
    if tolerance >= FLOAT32_TOLERANCE:
        attempts.insert(0, (Shape.of(d, width, np.float32), FLOAT32_STEPS))
    if d <= NARROW_DIMENSION:
        attempts.insert(0, (Shape.of(d, 1, attempts[0][0].dtype), FLOAT32_STEPS))
    for shape, max_steps in attempts:
        unsolved = _attempt(problem, chosen, sizes, shape, tolerance, max_steps)
        if not len(unsolved):
            return
        chosen, sizes = chosen.take(problem.device.asarray(unsolved)), sizes[unsolved]
    raise ConvergenceError(
        f"the embedding did not reach a tolerance of {tolerance:g} in {MAX_STEPS:,} steps, because the graph's "
        "leading eigenvalues are too close together; try a larger tolerance or a smaller dimension"
    )


def _attempt(problem: Problem, chosen: Array, sizes: Array, shape: Shape, tolerance: float, max_steps: int) -> Array:
    """Returns the positions in `chosen` that need another attempt, on the host."""
    device, subgraphs, rows = problem.device, problem.subgraphs, panel_rows(sizes)
    first_arcs = subgraphs.indptr.take(subgraphs.members.offsets)
    arcs = to_host(first_arcs.take(chosen + 1) - first_arcs.take(chosen))
    most_rows = min(ROWS_PER_TEAM * device.concurrent_teams, device.free_memory() // 4 // shape.row_bytes + 1)
    firsts = np.unique((np.cumsum(rows) - rows) // most_rows, return_index=True)[1].tolist()
    n_rows, n_arcs = (int(np.add.reduceat(counts, firsts).max()) for counts in (rows, arcs))
    workspace = Workspace(device, shape, n_rows, n_arcs, int(sizes.max()))
    unsolved = []
    for begin, end in zip(firsts, [*firsts[1:], len(sizes)], strict=True):
        basis = Basis(problem, chosen[begin:end], shape, workspace)
        ritz_values, active = _iterate(basis, tolerance, max_steps)
        _extract(basis, ritz_values, tolerance)
        problem.eigenvalues[chosen[begin:end]] = ritz_values[:, : problem.d]
        crowded = _has_cluster(ritz_values, PANEL - 1, CROWDED_TOLERANCES * tolerance)
        unsolved.append(to_host(active) | (crowded & (shape.width * PANEL < problem.d)))
    return np.flatnonzero(np.concatenate(unsolved))


def _has_cluster(ritz_values: Array, count: int, spread: float) -> Array:
    """For each slot, whether `count` non-zero values lie within `spread` times its norm. On the host."""
    values = to_host(ritz_values)
    rising = np.sort(np.where(values == 0, np.nan, values), axis=1)
    spans = rising[:, count - 1 :] - rising[:, : 1 - count]
    found: Array = (spans <= spread * np.abs(values[:, :1])).any(axis=1)
    return found


def _iterate(basis: Basis, tolerance: float, max_steps: int) -> tuple[Array, Array]:
    """The Ritz values, and which slots have not converged. Leaves the weights that make the Ritz vectors."""
    problem, shape, xp = basis.problem, basis.shape, basis.device.xp
    width = shape.width
    ritz_values: Array = xp.zeros((len(basis), shape.kept * PANEL), np.float64)
    active = xp.ones(len(basis), np.bool_)
    pauses = xp.zeros(len(basis), np.int32)
    # The first block is already a product. So in every vector, nodes with the same neighbours have the same bits.
    for panel in range(width):
        basis.draw(panel, width, measured=False)
        basis.multiply(None, width, panel, known=width)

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
            "find_ritz_pairs", symmetric_grid(len(basis), applied * PANEL),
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
    wanted, kept = divide_up(basis.problem.d, PANEL), basis.shape.kept
    # The choice changes only the sign of a vector whose value has no repeat, and signs are settled later.
    if _has_cluster(ritz_values, 2, 2 * TIE_SHARE * tolerance).any():
        basis.mix(None, 0, kept)
        for panel in range(wanted):
            basis.draw(panel, kept, measured=True)
            basis.on_slots(
                "choose_columns", Grid(len(basis)),
                tile_offsets=basis.tile_offsets, crosses=basis.crosses, panel=panel, d=basis.problem.d,
                tie=TIE_SHARE * tolerance, ritz_values=ritz_values,
            )  # fmt: skip
    basis.mix(None, 0, wanted)
    basis.collect()
