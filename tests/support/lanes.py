"""The lanes device: kernels at the GPU's team sizes, on the CPU, under ASan and UBSan."""

import ctypes
import os
import platform
import subprocess
import sys
import threading
from functools import cache

import numpy as np

from gpucp.backend.cuda import TEAMS_PER_MULTIPROCESSOR, plan_for_gpu
from gpucp.backend.host import HostDevice, packed
from gpucp.backend.launch import SCRATCH_ALIGNMENT, Plan
from gpucp.backend.libraries import entry_point, measure_scratch
from tests.support import builds
from tests.support.mock_cupy.cuda import MULTIPROCESSORS

SUPPORTED = (sys.platform, platform.machine()) == ("linux", "x86_64")
UNSUPPORTED = "the lanes target needs x86-64 Linux"
# These three mirror tests/support/kernels/lanes.h.
ORDERS = ("forward", "reversed", "shuffled")
MAX_TEAMS = 3
GUARD_BYTES = SCRATCH_ALIGNMENT
# Names a file to which each launch appends "order kernel".
LOG_VARIABLE = "GPUCP_LANES_LOG"

_one_launch_at_a_time = threading.Lock()


class LaneFaultError(AssertionError):
    """The lanes target found a fault in a kernel."""


class LanesDevice(HostDevice):
    """Takes the CPU's place. In reversed order, fast scratch is also spilled to global memory."""

    def __init__(self, order):
        self.order = order
        self.concurrent_teams = MULTIPROCESSORS * TEAMS_PER_MULTIPROCESSOR

    def describe(self):
        return f"cpu (lanes, {self.order})"

    def _plan(self, kernel, grid, arguments):
        plan = plan_for_gpu(kernel, grid, arguments, self.concurrent_teams)
        needs = measure_scratch(kernel, plan.team, arguments)
        fast = needs.fast_bytes + needs.fast_pieces * GUARD_BYTES
        spilled = fast if self.order == "reversed" or plan.spilled_bytes else 0
        return Plan(plan.tasks, plan.team, needs.slow_bytes + needs.slow_pieces * GUARD_BYTES, fast, spilled)

    def _bind(self, kernel, plan, arguments):
        return lambda: self._run(kernel, plan, arguments)

    def _run(self, kernel, plan, arguments):
        library, name = _library(kernel.file), f"{kernel.file}.{kernel.name}"
        with _one_launch_at_a_time:
            ctypes.CDLL(library).set_lane_order(ORDERS.index(self.order))
            _log(f"{self.order} {name}")
            entry, teams = entry_point(library, kernel.name), min(plan.tasks, MAX_TEAMS)
            scratch = np.empty(teams * plan.global_bytes + SCRATCH_ALIGNMENT, np.uint8)
            start = scratch.ctypes.data
            fault = entry(plan.record(start + -start % SCRATCH_ALIGNMENT), packed(kernel, arguments))
        if fault:
            raise LaneFaultError(f"{name}, {plan.team} lanes {self.order}: {fault.decode()}")


@cache
def _library(file):
    return str(builds.library(file, "lanes"))


@cache
def _log(launch):
    if path := os.environ.get(LOG_VARIABLE):
        with open(path, "a", encoding="utf-8") as log:
            print(launch, file=log)


def sanitizer_is_loaded():
    return hasattr(ctypes.CDLL(None), "__asan_init")


def sanitized_environment():
    """The environment of a Python process that can load the lanes libraries."""
    # ASan looks up the C++ library's `throw` as the process starts, and Python does not link that library.
    runtimes = [
        subprocess.check_output([*builds.COMPILER, f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    return os.environ | {
        "LD_PRELOAD": " ".join(runtimes),
        # The fill gives `empty` arrays garbage, and the abort makes Python print the test's traceback.
        "ASAN_OPTIONS": "detect_leaks=0:abort_on_error=1:max_malloc_fill_size=16777216:malloc_context_size=0"
        ":allocator_may_return_null=1:alloc_dealloc_mismatch=0:quarantine_size_mb=16",
        "UBSAN_OPTIONS": "abort_on_error=1",
    }


def restart_under_sanitizer():
    """Replace this pytest with one under ASan, whose reports go to the terminal and not to the capture."""
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:], "--capture=sys"], sanitized_environment())
