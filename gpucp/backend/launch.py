"""What a launch is: its tasks, its team size and its scratch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

WARP = 32
MAX_TEAM = 512
SCRATCH_ALIGNMENT = 64
SELECT_BINS = 256  # as in kernels/primitives/select.h
RADIX_BINS = 512  # as in kernels/primitives/radix.h

# Laid out as `struct Launch` in kernels/primitives/targets/types.h.
LAUNCH = np.dtype(
    [
        (field, np.int64)
        for field in (
            "n_tasks", "team_size", "scratch", "scratch_bytes", "fast_bytes", "spilled_bytes", "next_task",
        )
    ]
)  # fmt: skip


@dataclass(frozen=True)
class Grid:
    """The work of one launch.

    Give `tasks`, or give `items` and let the device cut them into tasks for `team.share`.
    `team` is the lanes per team on a GPU. `fast` and `scratch` list the bytes of each piece
    that the kernel takes from `team.fast_scratch()` and `team.scratch()`.
    """

    tasks: int = 0
    items: int = 0
    team: int = 128
    fast: Sequence[int] = ()
    scratch: Sequence[int] = ()

    def __post_init__(self) -> None:
        if self.team % WARP or not WARP <= self.team <= MAX_TEAM:
            raise ValueError(f"a team is a multiple of {WARP} lanes up to {MAX_TEAM}, got {self.team}")


@dataclass(frozen=True)
class Plan:
    """A grid as one device runs it."""

    tasks: int
    team: int
    scratch_bytes: int
    fast_bytes: int
    spilled_bytes: int

    @property
    def global_bytes(self) -> int:
        return self.scratch_bytes + self.spilled_bytes

    @property
    def shared_bytes(self) -> int:
        return self.fast_bytes - self.spilled_bytes

    def record(self, scratch: int, next_task: int = 0) -> np.ndarray[Any, Any]:
        """The kernel's first argument, given the addresses of its scratch and task counter."""
        sizes = (self.scratch_bytes, self.fast_bytes, self.spilled_bytes)
        return np.array([(self.tasks, self.team, scratch, *sizes, next_task)], LAUNCH)


def plan_launch(grid: Grid, items_per_task: int, shared_limit: int, guard_bytes: int = 0) -> Plan:
    def total(pieces: Sequence[int]) -> int:
        return sum(divide_up(size, SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT + guard_bytes for size in pieces)

    fast_bytes = total(grid.fast)
    tasks = int(grid.tasks) or divide_up(grid.items, items_per_task)
    return Plan(tasks, grid.team, total(grid.scratch), fast_bytes, fast_bytes if fast_bytes > shared_limit else 0)


def divide_up(total: int, part: int) -> int:
    return -(-int(total) // int(part))


def team_for(items_per_task: float) -> int:
    """A team size that gives each lane a few of a task's items."""
    return next((team for team in (32, 64, 128, 256) if items_per_task <= 8 * team), MAX_TEAM)


def bitmap_bytes(n_nodes: int) -> int:
    """The scratch of one `Bitmap`."""
    return 8 * divide_up(n_nodes, 64)
