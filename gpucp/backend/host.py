"""The CPU device: kernels built by the C++ compiler and called from a pool of threads."""

from __future__ import annotations

import ctypes
import os
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpucp.backend.device import Array, Device
from gpucp.backend.exchange import to_host
from gpucp.backend.launch import SCRATCH_ALIGNMENT, Grid, Plan, plan_launch
from gpucp.backend.sources import kernel_folder
from gpucp.backend.threads import share_tasks
from gpucp.errors import check_count

ITEMS_PER_TASK = 32768


class HostDevice(Device):
    name = "cpu"
    xp = np

    def __init__(self, threads: int | None = None) -> None:
        self.concurrent_teams = check_count("threads", default_threads() if threads is None else threads, 1, 4096)

    def describe(self) -> str:
        return f"cpu ({self.concurrent_teams} thread{'s' * (self.concurrent_teams > 1)}, {host_build()} build)"

    def free_memory(self) -> int:
        import psutil

        return int(psutil.virtual_memory().available)

    def asarray(self, values: Any, dtype: DTypeLike | None = None) -> Array:
        return np.require(to_host(values), dtype, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])

    def holds(self, array: Any) -> bool:
        return isinstance(array, np.ndarray)

    def synchronize(self) -> None:
        """Host launches return when they are done."""

    def _plan(self, grid: Grid) -> Plan:
        return plan_launch(grid, ITEMS_PER_TASK, shared_limit=0)

    def _run(self, file: str, name: str, plan: Plan, arguments: list[Any]) -> None:
        entry = entry_point(str(kernel_folder() / f"{file}-{host_build()}.so"), name)
        share_tasks(partial(call_entry, entry, plan, 1, arguments), plan.tasks, self.concurrent_teams)


def call_entry(entry: Any, plan: Plan, teams: int, arguments: list[Any], next_task: Array) -> bytes | None:
    """Call a host or lanes kernel with scratch for `teams` teams. ctypes releases the GIL."""
    scratch = np.empty(teams * plan.global_bytes + SCRATCH_ALIGNMENT, np.uint8)
    start = scratch.ctypes.data
    record = plan.record(start + -start % SCRATCH_ALIGNMENT, next_task.ctypes.data)
    words = np.array([_word(argument) for argument in arguments], np.uint64)
    fault: bytes | None = entry(record.ctypes.data, words.ctypes.data)
    return fault


def _word(argument: Any) -> int:
    if argument is None:
        return 0
    return argument.ctypes.data if isinstance(argument, np.ndarray) else int(argument.view(np.uint64))


@cache
def entry_point(library: str, name: str) -> Any:
    entry = getattr(ctypes.CDLL(library), f"launch_{name}")
    entry.argtypes = (ctypes.c_void_p, ctypes.c_void_p)
    entry.restype = ctypes.c_char_p
    return entry


@cache
def host_build() -> str:
    return "avx2" if ctypes.CDLL(str(kernel_folder() / "probe.so")).supports_avx2() else "baseline"


def default_threads() -> int:
    if setting := os.environ.get("GPUCP_THREADS"):
        return check_count("GPUCP_THREADS", int(setting) if setting.isdecimal() else setting, 1, 4096)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
