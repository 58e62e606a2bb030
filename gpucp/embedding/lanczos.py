"""Large subgraphs, by block Lanczos with thick restarts. A group of them shares its launches."""

from __future__ import annotations

import numpy as np

from gpucp.backend import Array, divide_up, to_host
from gpucp.backend.device import ALWAYS_FITS
from gpucp.embedding.basis import KERNEL, PANEL, Basis, Shape, Workspace, packed_bytes, panel_rows
from gpucp.embedding.problem import Problem
from gpucp.errors import ConvergenceError

MAX_STEPS = 10_000
# For an answer that is wanted at any accuracy. Nearly every graph that needs more is a chain or a lattice.
BOUNDED_STEPS = 48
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
# Between two looks at the slots' progress, each of which waits for a GPU.
ROUNDS = {"cpu": 1, "cuda": 12}


def solve_lanczos(problem: Problem, chosen: Array, tolerance: float) -> None:
    """Solve the `chosen` subgraphs, which have edges. `chosen` is on the host."""
    d, width = problem.d, _full_width(problem.d)
    attempts = [(Shape.of(d, width, np.float64), MAX_STEPS)]
    if tolerance >= FLOAT32_TOLERANCE:
        attempts.insert(0, (Shape.of(d, width, np.float32), FLOAT32_STEPS))
    if d <= NARROW_DIMENSION:
        attempts.insert(0, (Shape.of(d, 1, attempts[0][0].dtype), FLOAT32_STEPS))
    for shape, max_steps in attempts:
        chosen = _attempt(problem, chosen, shape, tolerance, max_steps)
        if not len(chosen):
            return
    raise ConvergenceError(
        f"the embedding did not reach a tolerance of {tolerance:g} in {MAX_STEPS:,} steps, because the graph's "
        "leading eigenvalues are too close together; try a larger tolerance or a smaller dimension"
    )


def approximate_lanczos(problem: Problem, chosen: Array, tolerance: float) -> None:
    """One attempt, whose Ritz pairs stand whether or not they have converged."""
    width = 1 if problem.d <= NARROW_DIMENSION else _full_width(problem.d)
    _attempt(problem, chosen, Shape.of(problem.d, width, np.float32), tolerance, BOUNDED_STEPS)


def _full_width(d: int) -> int:
    return max(divide_up(d, PANEL), 2)


def _attempt(problem: Problem, chosen: Array, shape: Shape, tolerance: float, max_steps: int) -> Array:
    """Returns the subgraphs that need another attempt."""
    device, sizes = problem.device, problem.sizes[chosen]
    rows, most_rows = panel_rows(sizes), ROWS_PER_TEAM * device.concurrent_teams
    if rows.sum() * shape.row_bytes > ALWAYS_FITS:
        most_rows = min(most_rows, device.free_memory() // 4 // shape.row_bytes + 1)
    firsts = np.flatnonzero(np.diff((np.cumsum(rows) - rows) // most_rows, prepend=-1))
    lists = packed_bytes(sizes, problem.arcs[chosen])
    n_rows, n_bytes = (int(np.add.reduceat(counts, firsts).max()) for counts in (rows, lists))
    workspace = Workspace(device, shape, n_rows, n_bytes, int(sizes.max()))
    groups = np.split(chosen, firsts[1:])
    return np.concatenate(
        [each[_solve(Basis(problem, each, shape, workspace), tolerance, max_steps)] for each in groups]
    )


def _solve(basis: Basis, tolerance: float, max_steps: int) -> Array:
    """Returns whether each slot is in doubt."""
    statuses = np.array([KERNEL.RUNNING])
    launches = ROUNDS[basis.device.name] * basis.round(RESIDUAL_SHARE * tolerance, TIE_SHARE * tolerance, max_steps)
    while (statuses == KERNEL.RUNNING).any():
        for launch in launches:
            launch()
        statuses = basis.statuses()
    values = to_host(basis.ritz_values)
    # The choice changes only the sign of a vector whose value has no repeat, and signs are settled later.
    if _has_cluster(values, 2, 2 * TIE_SHARE * tolerance).any():
        basis.choose_columns(TIE_SHARE * tolerance)
    basis.collect()
    crowded = _has_cluster(values, PANEL - 1, CROWDED_TOLERANCES * tolerance)
    doubtful: Array = (statuses == KERNEL.UNSOLVED) | (crowded & (basis.shape.width * PANEL < basis.problem.d))
    return doubtful


def _has_cluster(values: Array, count: int, spread: float) -> Array:
    """For each slot, whether `count` non-zero values lie within `spread` times its norm."""
    rising = np.sort(np.where(values == 0, np.nan, values), axis=1)
    spans = rising[:, count - 1 :] - rising[:, : 1 - count]
    found: Array = (spans <= spread * np.abs(values[:, :1])).any(axis=1)
    return found
