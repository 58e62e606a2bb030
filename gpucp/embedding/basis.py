"""The Krylov bases of a group of subgraphs, as panels of 4 columns, and the operations on them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpucp.backend import Array, Constants, Device, Grid, divide_up
from gpucp.backend.launch import SCRATCH_ALIGNMENT
from gpucp.backend.ragged import Ragged, offsets_from_sizes
from gpucp.embedding.problem import Problem
from gpucp.errors import ConvergenceError
from gpucp.graph.subgraphs import Subgraphs

_PANELS = Constants("embedding/panels.h")
PANEL, CHUNK = _PANELS.PANEL, _PANELS.CHUNK
TILE_TEAM = 256
# A tile's work, counted in arcs.
TILE_COST = 2**15
ROW_COST = 32
MAX_PASSES = 32
COMPACT_ROWS = 2**15  # a smaller subgraph's packed rows fit 16 bits


@dataclass(frozen=True)
class Shape:
    """The sizes of a basis, in panels."""

    width: int  # a block, which finds as many copies of an eigenvalue as it has columns
    kept: int  # Ritz vectors that survive a restart
    capacity: int  # multiplied panels at which to restart
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, d: int, width: int, dtype: DTypeLike) -> Shape:
        kept = width * max(divide_up(2 * d, width * PANEL), 2)
        return cls(width, kept, kept + max(7 * width, kept), np.dtype(dtype))

    @property
    def n_panels(self) -> int:
        return self.capacity + self.width

    @property
    def row_bytes(self) -> int:
        return self.n_panels * PANEL * self.dtype.itemsize


def panel_rows(sizes: Array) -> Array:
    """A subgraph's rows and at least one zero row, in whole cache lines."""
    rows: Array = (sizes + 4) // 4 * 4
    return rows


class Workspace:
    """The memory that groups use in turn, for at most `n_rows` panel rows and `n_arcs` arcs."""

    def __init__(self, device: Device, shape: Shape, n_rows: int, n_arcs: int, largest: int) -> None:
        self.compact = largest < COMPACT_ROWS
        packed_bytes = (n_arcs + CHUNK * n_rows) * (2 if self.compact else 4)
        device.check_fits(n_rows * (shape.row_bytes + 8) + packed_bytes, f"the embedding of {largest:,} nodes")
        self.panels = device.xp.empty(n_rows * shape.row_bytes + SCRATCH_ALIGNMENT, np.uint8)
        self.turns = device.xp.empty((n_rows, 2), np.int32)
        self.packed = device.xp.empty(packed_bytes, np.uint8)


class Basis:
    """Each chosen subgraph has a slot. An `active` mask picks slots, and None picks all."""

    def __init__(self, problem: Problem, chosen: Array, shape: Shape, workspace: Workspace) -> None:
        self.problem, self.shape, self.device = problem, shape, problem.device
        xp, n_slots, n_panels = self.device.xp, len(chosen), shape.n_panels
        self.tile_offsets, self.tiles = cut_tiles(problem.subgraphs, chosen)
        blocks = n_panels * (len(self.tiles) + n_slots * (n_panels + shape.kept))
        self.device.check_fits(8 * blocks * PANEL**2, f"an embedding with d={problem.d}")
        self.workspace = workspace
        self.crosses = xp.empty((len(self.tiles), n_panels, PANEL, PANEL), np.float64)
        self.projected = xp.empty((n_slots, n_panels, n_panels * PANEL, PANEL), np.float64)
        # What the next `mix` does in each slot: the number of panels that it reads, and their weights.
        self.inputs = xp.empty(n_slots, np.int64)
        self.weights = xp.empty((n_slots, shape.kept, n_panels * PANEL, PANEL), np.float64)
        self._longest = xp.empty(n_slots, np.float64)
        self._on_tiles(
            "pack_rows", indptr=problem.subgraphs.indptr, indices=problem.subgraphs.indices,
            turns=workspace.turns, packed=workspace.packed, compact=workspace.compact,
        )  # fmt: skip

    def __len__(self) -> int:
        return len(self.inputs)

    def draw(self, block_panel: int, target: int, *, measured: bool) -> None:
        """Put a panel of start vectors at `target`, and perhaps measure it against the panels before."""
        self._on_tiles(
            "draw", keys=self.problem.keys, seed=self.problem.seed, first_column=block_panel * PANEL,
            target=target, crosses=self.crosses if measured else None,
        )  # fmt: skip

    def multiply(self, active: Array | None, source: int, target: int, *, known: int) -> None:
        """Put A times `source` at `target`, orthonormal to the panels before, and record its coordinates.

        Those along the panels from `known` up to `source` are already in `projected`.
        """
        self._on_tiles(
            "multiply",
            active=active, turns=self.workspace.turns, packed=self.workspace.packed, compact=self.workspace.compact,
            projected=self.projected, known=known, source=source, target=target, crosses=self.crosses,
        )  # fmt: skip
        for n_passes in range(MAX_PASSES):
            rough = self.device.xp.zeros(len(self), np.bool_)
            self.on_slots(
                "orthonormalize", Grid(len(self)),
                tile_offsets=self.tile_offsets, crosses=self.crosses, active=active,
                known=known, source=source, target=target, is_first_pass=n_passes == 0,
                rounding=2 * np.finfo(self.shape.dtype).eps, projected=self.projected, longest=self._longest,
                rough=rough,
            )  # fmt: skip
            self.mix(active, target, 1, measured=rough)
            if not bool(rough.any()):
                return
            active = rough
        raise ConvergenceError("the eigensolver could not keep its basis orthogonal; try another random_state")

    def mix(self, active: Array | None, target: int, n_outputs: int, measured: Array | None = None) -> None:
        """Apply each slot's `inputs` and `weights`, to make `n_outputs` panels from `target` on."""
        self._on_tiles(
            "mix",
            active=active, inputs=self.inputs, weights=self.weights, kept_panels=self.shape.kept,
            target=target, n_outputs=n_outputs, measured=measured, crosses=self.crosses,
        )  # fmt: skip

    def copy(self, active: Array, source: int, target: int) -> None:
        self._on_tiles("copy_panel", active=active, source=source, target=target)

    def collect(self) -> None:
        """Answer with the first d columns."""
        problem = self.problem
        self._on_tiles("collect", d=problem.d, n_members=len(problem.keys), vectors=problem.vectors)

    def on_slots(self, kernel: str, grid: Grid, **arguments: Any) -> None:
        """Launch a kernel that plans the next `mix`."""
        self.device.launch(
            f"embedding/eigen_projected.{kernel}", grid,
            n_panels=self.shape.n_panels, kept_panels=self.shape.kept, inputs=self.inputs, weights=self.weights,
            **arguments,
        )  # fmt: skip

    def _on_tiles(self, kernel: str, **arguments: Any) -> None:
        self.device.launch(
            f"embedding/eigen_tiles.{kernel}", Grid(len(self.tiles), team=TILE_TEAM),
            tiles=self.tiles, basis=self.workspace.panels, n_panels=self.shape.n_panels,
            wide=self.shape.dtype == np.float64, **arguments,
        )  # fmt: skip


def cut_tiles(subgraphs: Subgraphs, chosen: Array) -> tuple[Array, Array]:
    """Each slot's span of tiles, and the table of `Tile` in kernels/embedding/eigen_tiles.cu.

    A subgraph's cuts depend on nothing else in the batch, so neither do its sums. `chosen` rises.
    """
    xp = subgraphs.device.xp
    begins, ends = subgraphs.members.offsets.take(chosen), subgraphs.members.offsets.take(chosen + 1)
    low, high = int(begins[0]), int(ends[-1])
    costs = subgraphs.indptr[low : high + 1] + ROW_COST * xp.arange(high - low + 1, dtype=np.int64)
    cost_before = costs.take(begins - low)
    tile_offsets = offsets_from_sizes((costs.take(ends - low) - cost_before + (TILE_COST - 1)) // TILE_COST)
    numbers = xp.arange(int(tile_offsets[-1]), dtype=np.int64)
    slots = Ragged(tile_offsets, numbers).segments().astype(np.int64)

    first_members, sizes = begins.take(slots), (ends - begins).take(slots)
    starts = cost_before.take(slots) + (numbers - tile_offsets.take(slots)) * TILE_COST
    first_rows, end_rows = (
        (xp.minimum(xp.searchsorted(costs, cut) + low - first_members, sizes) + 1) // 2 * 2
        for cut in (starts, starts + TILE_COST)
    )
    first_arcs, end_arcs = (
        subgraphs.indptr.take(first_members + xp.minimum(rows, sizes)) for rows in (first_rows, end_rows)
    )
    first_chunks = offsets_from_sizes((end_arcs - first_arcs) // CHUNK + end_rows - first_rows)[:-1]
    slot_rows = offsets_from_sizes(panel_rows(ends - begins))
    columns = [slots, first_members, sizes, slot_rows.take(slots), slot_rows.take(slots + 1), first_rows, end_rows]
    return tile_offsets, subgraphs.device.asarray(xp.stack([*columns, first_chunks], axis=1))
