"""The Krylov bases of a group of subgraphs, as panels of 4 columns, and the operations on them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpucp.backend import Array, Constants, Device, Grid, divide_up, to_host
from gpucp.backend.launch import SCRATCH_ALIGNMENT
from gpucp.embedding.problem import Problem

KERNEL = Constants("embedding/slots.h")
PANEL, CHUNK = KERNEL.PANEL, KERNEL.CHUNK
TILE_TEAM = 256
SLOT_TEAM = 128
# A tile's work, counted in arcs.
TILE_COST = 2**15
ROW_COST = 32
COMPACT_ROWS = 2**15  # a smaller subgraph's packed rows fit 16 bits

Launch = Callable[[], None]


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


def packed_bytes(sizes: Array, arcs: Array) -> Array:
    """Room for a subgraph's padded lists."""
    room: Array = (arcs // CHUNK + sizes) * CHUNK * np.where(sizes < COMPACT_ROWS, 2, 4)
    return room


class Workspace:
    """The memory that groups use in turn, for at most `n_rows` panel rows and their packed lists."""

    def __init__(self, device: Device, shape: Shape, n_rows: int, n_bytes: int, largest: int) -> None:
        device.check_fits(n_rows * (shape.row_bytes + 16) + n_bytes, f"the embedding of {largest:,} nodes")
        self.panels = device.xp.empty(n_rows * shape.row_bytes + SCRATCH_ALIGNMENT, np.uint8)
        self.members, self.ranks = (device.xp.empty(n_rows, np.int32) for _ in range(2))
        self.chunk_offsets = device.xp.empty(n_rows, np.int64)
        self.packed = device.xp.empty(n_bytes, np.uint8)


class Basis:
    """Each chosen subgraph has a slot. kernels/embedding/slots.h has the layout, and says what a round is."""

    def __init__(self, problem: Problem, chosen: Array, shape: Shape, workspace: Workspace) -> None:
        self.problem, self.shape, self.workspace, self.device = problem, shape, workspace, problem.device
        xp, n_slots, n_panels = self.device.xp, len(chosen), shape.n_panels
        slots, n_tiles = _lay_out(problem, chosen)
        blocks = n_panels * (int(n_tiles.sum()) + n_slots * (n_panels + shape.kept + 1))
        self.device.check_fits(8 * blocks * PANEL**2, f"an embedding with d={problem.d}")
        self.slots, self.folded = self.device.asarray(slots), bool(n_tiles.max() > KERNEL.FOLD)
        self.tiles = xp.empty((int(n_tiles.sum()), KERNEL.TILE_WORDS), np.int64)
        self.progress = xp.zeros((n_slots, KERNEL.PROGRESS_WORDS), np.int64)
        self.crosses = xp.zeros((len(self.tiles), n_panels, PANEL, PANEL), np.float64)
        self.projected = xp.empty((n_slots, n_panels, n_panels * PANEL, PANEL), np.float64)
        self.pass_weights = xp.empty((n_slots, n_panels * PANEL, PANEL), np.float64)
        self.ritz_weights = xp.empty((n_slots, shape.kept, n_panels * PANEL, PANEL), np.float64)
        self.ritz_values = xp.empty((n_slots, shape.kept * PANEL), np.float64)

        order = {"members": workspace.members, "ranks": workspace.ranks, "chunk_offsets": workspace.chunk_offsets}
        self.device.launch(
            "embedding/eigen_order.sort_rows", Grid(n_slots, team=TILE_TEAM),
            slots=self.slots, indptr=problem.subgraphs.indptr, row_cost=ROW_COST, tiles=self.tiles, **order,
        )  # fmt: skip
        self._on_tiles(
            "pack_rows", indptr=problem.subgraphs.indptr, indices=problem.subgraphs.indices,
            packed=workspace.packed, **order,
        )()  # fmt: skip
        # The first block is already a product. So in every vector, nodes with the same neighbours have the same bits.
        self._draw(0, shape.width, shape.width, None)

    def round(self, tolerance: float, tie: float, max_steps: int) -> list[Launch]:
        """The launches of any round."""
        shape, workspace = self.shape, self.workspace
        state = {"progress": self.progress, "width": shape.width, "kept_panels": shape.kept}
        multiply = self._on_tiles(
            "multiply", **state, chunk_offsets=workspace.chunk_offsets, packed=workspace.packed,
            projected=self.projected, crosses=self.crosses,
        )  # fmt: skip
        plan = self._on_slots(
            "plan_round", self.progress, width=shape.width, positive=self.problem.doubled, tolerance=tolerance, tie=tie,
            max_steps=max_steps, rounding=2 * np.finfo(shape.dtype).eps, projected=self.projected,
            pass_weights=self.pass_weights,
        )  # fmt: skip
        mix = self._on_tiles(
            "mix", **state, pass_weights=self.pass_weights, ritz_weights=self.ritz_weights, crosses=self.crosses
        )
        return [multiply, *plan, mix]

    def statuses(self) -> Array:
        """On the host."""
        return to_host(self.progress)[:, 0]

    def choose_columns(self, tie: float) -> None:
        """Choose within each repeated eigenspace, by the start vectors."""
        self._rotate(self.shape.kept)
        for panel in range(divide_up(self.problem.d, PANEL)):
            self._draw(panel, self.shape.kept, 1, self.crosses)
            for launch in self._on_slots("choose_columns", None, panel=panel, tie=tie):
                launch()

    def collect(self) -> None:
        """Answer with the first d Ritz pairs."""
        problem = self.problem
        self._rotate(divide_up(problem.d, PANEL))
        self._on_tiles(
            "collect", ranks=self.workspace.ranks, kept_panels=self.shape.kept, ritz_values=self.ritz_values,
            d=problem.d, n_members=len(problem.keys), eigenvalues=problem.eigenvalues, vectors=problem.vectors,
        )()  # fmt: skip

    def _draw(self, first_panel: int, target: int, count: int, crosses: Array | None) -> None:
        self._on_tiles(
            "draw", members=self.workspace.members, keys=self.problem.keys, seed=self.problem.seed,
            first_column=first_panel * PANEL, target=target, count=count, crosses=crosses,
        )()  # fmt: skip

    def _rotate(self, n_outputs: int) -> None:
        self._on_tiles(
            "rotate", progress=self.progress, kept_panels=self.shape.kept, ritz_weights=self.ritz_weights,
            n_outputs=n_outputs,
        )()  # fmt: skip

    def _on_slots(self, kernel: str, running: Array | None, **arguments: Any) -> list[Launch]:
        """For a kernel that reads the tiles' inner products, of the slots that are `running` or else of all."""
        measured = {"slots": self.slots, "n_panels": self.shape.n_panels, "crosses": self.crosses}
        fold = self.device.prepare(
            "embedding/eigen_tiles.fold_crosses", Grid(len(self.tiles) * self.folded), tiles=self.tiles,
            progress=running, **measured,
        )  # fmt: skip
        read = self.device.prepare(
            f"embedding/eigen_projected.{kernel}", Grid(len(self.slots), team=SLOT_TEAM), **measured,
            folded=self.folded, kept_panels=self.shape.kept, d=self.problem.d, progress=self.progress,
            ritz_weights=self.ritz_weights, ritz_values=self.ritz_values, **arguments,
        )  # fmt: skip
        return [fold, read]

    def _on_tiles(self, kernel: str, **arguments: Any) -> Launch:
        return self.device.prepare(
            f"embedding/eigen_tiles.{kernel}", Grid(len(self.tiles), team=TILE_TEAM),
            slots=self.slots, tiles=self.tiles, basis=self.workspace.panels, n_panels=self.shape.n_panels,
            wide=self.shape.dtype == np.float64, **arguments,
        )  # fmt: skip


def _lay_out(problem: Problem, chosen: Array) -> tuple[Array, Array]:
    """The table of `Slot`, and the number of tiles of each, on the host."""
    sizes, arcs = problem.sizes[chosen], problem.arcs[chosen]
    counts = np.stack([panel_rows(sizes), (arcs + ROW_COST * sizes) // TILE_COST + 1, packed_bytes(sizes, arcs)])
    ends = np.cumsum(counts, axis=1)
    begins = ends - counts
    columns = [chosen, problem.first_members[chosen], sizes, begins[0], ends[0], begins[1], ends[1], begins[2]]
    return np.stack([*columns, sizes < COMPACT_ROWS], axis=1), counts[1]
