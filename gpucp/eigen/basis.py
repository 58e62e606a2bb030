"""The Krylov bases of a group of subgraphs, as panels of 8 columns, and the operations on them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpucp.backend import Array, Device, Grid, divide_up
from gpucp.backend.launch import SCRATCH_ALIGNMENT, WARP
from gpucp.eigen.problem import Problem
from gpucp.errors import ConvergenceError
from gpucp.ragged import Ragged, offsets_from_sizes
from gpucp.subgraphs import Subgraphs

PANEL = 8  # as in kernels/panels.h
STRIP, LENGTH_CLASSES = 128, 128  # as in kernels/eigen_tiles.cu
BLOCK_BYTES = 8 * PANEL * PANEL
TRIANGLE_BYTES = 3 * BLOCK_BYTES + 8 * PANEL  # `Triangle` in kernels/eigen_projected.cu
TILE_TEAM = 256
# A tile's work, counted in arcs.
TILE_COST = 2**15
ROW_COST = 32
MAX_PASSES = 32


@dataclass(frozen=True)
class Shape:
    """The sizes of a basis, in panels."""

    width: int  # a block, which holds d columns and so finds up to d copies of an eigenvalue
    kept: int  # Ritz vectors that survive a restart
    capacity: int  # multiplied panels at which to restart
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, d: int, dtype: DTypeLike) -> Shape:
        width = divide_up(d, PANEL)
        return cls(width, 2 * width, 8 * width, np.dtype(dtype))

    @property
    def n_panels(self) -> int:
        return self.capacity + self.width

    @property
    def row_bytes(self) -> int:
        return self.n_panels * PANEL * self.dtype.itemsize

    def allocate(self, device: Device, n_rows: int) -> Array:
        device.check_fits(n_rows * self.row_bytes, f"the embedding of {n_rows:,} nodes")
        panels: Array = device.xp.empty(n_rows * self.row_bytes + SCRATCH_ALIGNMENT, np.uint8)
        return panels


class Basis:
    """Each chosen subgraph has a slot. An `active` mask picks slots, and None picks all."""

    def __init__(self, problem: Problem, chosen: Array, shape: Shape, panels: Array) -> None:
        """`panels` is the memory for the basis: bytes, from `Shape.allocate`."""
        self.problem, self.shape, self.device = problem, shape, problem.device
        xp, n_slots, n_panels = self.device.xp, len(chosen), shape.n_panels
        self.tile_offsets, self.tiles = cut_tiles(problem.subgraphs, chosen)
        blocks = n_panels * (len(self.tiles) + n_slots * (n_panels + shape.kept))
        self.device.check_fits(blocks * BLOCK_BYTES, f"an embedding with d={problem.d}")
        self.panels = panels
        self.crosses = xp.empty((len(self.tiles), n_panels, PANEL, PANEL), np.float64)
        self.projected = xp.empty((n_slots, n_panels, n_panels * PANEL, PANEL), np.float64)
        # What the next `mix` does in each slot: the span of panels that it reads, and their weights.
        self.inputs = xp.empty((n_slots, 2), np.int64)
        self.weights = xp.empty((n_slots, shape.kept, n_panels * PANEL, PANEL), np.float64)
        self._longest = xp.empty(n_slots, np.float64)
        self._order = xp.empty(len(panels) // shape.row_bytes, np.int32)
        self.device.launch(
            "eigen_tiles.order_rows", Grid(len(self.tiles), fast=(4 * LENGTH_CLASSES,)),
            tiles=self.tiles, indptr=problem.subgraphs.indptr, order=self._order,
        )  # fmt: skip

    def __len__(self) -> int:
        return len(self.inputs)

    def draw(self, block_panel: int, target: int) -> None:
        """Put a panel of the start block at `target`, and measure it against the panels before."""
        self._on_tiles(
            "draw", keys=self.problem.keys, seed=self.problem.seed, first_column=block_panel * PANEL,
            target=target, crosses=self.crosses,
        )  # fmt: skip

    def multiply(self, active: Array | None, source: int, target: int, *, known: int, first: int = 0) -> None:
        """Put A times `source` at `target`, orthonormal to the panels from `first` on.

        Its coordinates along the panels from `known` up to `source` are already in `projected`.
        """
        self._on_tiles(
            "multiply", (TILE_TEAM // WARP * PANEL * 8,),
            active=active, indptr=self.problem.subgraphs.indptr, indices=self.problem.subgraphs.indices,
            order=self._order, projected=self.projected,
            known=known, source=source, target=target, first=first, crosses=self.crosses,
        )  # fmt: skip
        self.orthonormalize(active, target, known=known, source=source, first=first)

    def orthonormalize(
        self, active: Array | None, target: int, known: int = 0, source: int = 0, first: int = 0
    ) -> None:
        """Orthonormalise `target`, which has been measured, and record its coordinates as `source`'s."""
        for n_passes in range(MAX_PASSES):
            rough = self.device.xp.zeros(len(self), np.bool_)
            self.on_slots(
                "orthonormalize", Grid(len(self), fast=(self.shape.n_panels * BLOCK_BYTES, TRIANGLE_BYTES)),
                tile_offsets=self.tile_offsets, crosses=self.crosses, active=active,
                known=known, source=source, first=first, target=target, is_first_pass=n_passes == 0,
                rounding=2 * np.finfo(self.shape.dtype).eps, projected=self.projected, longest=self._longest,
                rough=rough,
            )  # fmt: skip
            self.mix(active, target, 1, measured=rough, first=first)
            if not bool(rough.any()):
                return
            active = rough
        raise ConvergenceError("the eigensolver could not keep its basis orthogonal; try another random_state")

    def mix(
        self, active: Array | None, target: int, n_outputs: int, measured: Array | None = None, first: int = 0
    ) -> None:
        """Apply each slot's `inputs` and `weights`, to make `n_outputs` panels from `target` on."""
        self._on_tiles(
            "mix", (n_outputs * STRIP * PANEL * 8,),
            active=active, inputs=self.inputs, weights=self.weights, kept_panels=self.shape.kept,
            target=target, n_outputs=n_outputs, measured=measured, first=first, crosses=self.crosses,
        )  # fmt: skip

    def copy(self, active: Array | None, source: int, target: int, mirrored: bool = False) -> None:
        self._on_tiles("copy_panel", active=active, source=source, target=target, mirrored=mirrored)

    def collect(self, source: int) -> None:
        """Answer with the d columns from panel `source` on."""
        problem = self.problem
        self._on_tiles("collect", source=source, d=problem.d, n_members=len(problem.keys), vectors=problem.vectors)

    def on_slots(self, kernel: str, grid: Grid, **arguments: Any) -> None:
        """Launch a kernel that plans the next `mix`."""
        self.device.launch(
            f"eigen_projected.{kernel}", grid,
            n_panels=self.shape.n_panels, kept_panels=self.shape.kept, inputs=self.inputs, weights=self.weights,
            **arguments,
        )  # fmt: skip

    def _on_tiles(self, kernel: str, fast: tuple[int, ...] = (), **arguments: Any) -> None:
        self.device.launch(
            f"eigen_tiles.{kernel}", Grid(len(self.tiles), team=TILE_TEAM, fast=fast),
            tiles=self.tiles, basis=self.panels, n_panels=self.shape.n_panels, wide=self.shape.dtype == np.float64,
            **arguments,
        )  # fmt: skip


def cut_tiles(subgraphs: Subgraphs, chosen: Array) -> tuple[Array, Array]:
    """Each slot's span of tiles, and the table of `Tile` in kernels/eigen_tiles.cu.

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
    rows = [
        xp.minimum(xp.searchsorted(costs, cut) + low - first_members, sizes) for cut in (starts, starts + TILE_COST)
    ]
    rows_before = offsets_from_sizes(ends - begins)
    table = xp.stack([slots, first_members, sizes, rows_before.take(slots), *rows], axis=1)
    return tile_offsets, subgraphs.device.asarray(table)
