"""The CPU device: kernels built by the C++ compiler and called from a pool of threads."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpucp.backend.device import Array, Device
from gpucp.backend.exchange import to_host
from gpucp.backend.launch import WARP, Grid, Plan
from gpucp.backend.libraries import host_build, host_entry, measure_scratch, words
from gpucp.backend.memory import available_memory
from gpucp.backend.sources import Kernel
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
        return available_memory()

    def asarray(self, values: Any, dtype: DTypeLike | None = None) -> Array:
        if type(values) is np.ndarray and (dtype is None or values.dtype == dtype) and values.flags.carray:
            return values
        return np.require(to_host(values), dtype, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])

    def holds(self, array: Any) -> bool:
        return isinstance(array, np.ndarray)

    def synchronize(self) -> None:
        """Host launches return when they are done."""

    def _plan(self, kernel: Kernel, grid: Grid, arguments: list[Any]) -> Plan:
        needs = measure_scratch(kernel, WARP, arguments)
        return Plan(grid.n_tasks(ITEMS_PER_TASK), WARP, needs.slow_bytes, needs.fast_bytes, needs.fast_bytes)

    def _bind(self, kernel: Kernel, plan: Plan, arguments: list[Any]) -> Callable[[], None]:
        entry, addresses = host_entry(kernel), packed(kernel, arguments)

        def run(_alive: list[Any] = arguments) -> None:
            share_tasks(entry, plan, addresses, self.concurrent_teams)

        return run


def packed(kernel: Kernel, arguments: list[Any]) -> bytes:
    values = [each.ctypes.data if isinstance(each, np.ndarray) else 0 if each is None else each for each in arguments]
    return words(kernel).pack(*values)


def default_threads() -> int:
    if setting := os.environ.get("GPUCP_THREADS"):
        return check_count("GPUCP_THREADS", int(setting) if setting.isdecimal() else setting, 1, 4096)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
