"""What a launch is: its tasks and its team size."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpucp.backend.sources import Constants

_TYPES = Constants("primitives/targets/types.h")
WARP, MAX_TEAM, MAX_LEAN_TEAM = _TYPES.GPU_WARP, _TYPES.MAX_TEAM, _TYPES.MAX_LEAN_TEAM
SCRATCH_ALIGNMENT = _TYPES.SCRATCH_ALIGNMENT

# Laid out as `struct Launch` in kernels/primitives/targets/types.h.
LAUNCH_FIELDS = (
    "n_tasks", "team_size", "scratch", "scratch_bytes", "fast_bytes", "spilled_bytes", "next_task", "deadline",
)  # fmt: skip
LAUNCH = np.dtype([(field, np.int64) for field in LAUNCH_FIELDS])
_RECORD = struct.Struct(f"{len(LAUNCH_FIELDS)}q")


@dataclass(slots=True)
class Grid:
    """The work of one launch.

    Give `tasks`, or give `items` and let the device cut them into tasks for `team.share`.
    `team` is the lanes per team on a GPU. If `may_shrink`, a smaller team is taken where that keeps
    its fast scratch in shared memory and leaves no multiprocessor idle.
    """

    tasks: int = 0
    items: int = 0
    team: int = 128
    may_shrink: bool = False

    def __post_init__(self) -> None:
        if self.team % WARP or not WARP <= self.team <= MAX_TEAM:
            raise ValueError(f"a team is a multiple of {WARP} lanes up to {MAX_TEAM}, got {self.team}")

    def n_tasks(self, items_per_task: int) -> int:
        return int(self.tasks) or divide_up(self.items, items_per_task)


class Plan(NamedTuple):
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

    def record(self, scratch: int, next_task: int = 0) -> bytes:
        """The kernel's first argument, given the addresses of its scratch and task counter."""
        return _RECORD.pack(self.tasks, self.team, scratch, *self[2:], next_task, 0)


def divide_up(total: int, part: int) -> int:
    return -(-int(total) // int(part))


def team_for(items_per_task: float) -> int:
    """A team size that gives each lane a few of a task's items."""
    return next((team for team in (32, 64, 128, 256) if items_per_task <= 8 * team), MAX_TEAM)
