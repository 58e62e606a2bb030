"""The host's threads. They share the tasks of one launch, or each runs a job of its own."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from gpucp.backend.launch import Plan
from gpucp.backend.sources import Constants, kernel_folder

# How often a long launch comes back to Python, which only then can take a Ctrl-C or see that it was stopped.
SLICE_NANOSECONDS = 50_000_000
POOL = Constants("primitives/targets/pool.cpp")


@dataclass
class _Crew:
    """Jobs that run side by side."""

    ended: list[bool] = field(default_factory=list)
    stopped: bool = False


class _Own(threading.local):
    crew: _Crew | None = None


_own = _Own()


def share_tasks(entry: Any, plan: Plan, arguments: bytes, threads: int) -> None:
    """Run a launch on up to `threads` threads. Within a job, only the threads of ended jobs help."""
    pool, crew = _pool(), _own.crew
    helpers = threads - 1 if crew is None else len(crew.ended)
    outcome = POOL.PAUSED
    try:
        outcome = pool.start_launch(entry, plan.record(0), arguments, len(arguments) // 8, helpers, SLICE_NANOSECONDS)
        while outcome == POOL.PAUSED and not (crew and crew.stopped):
            outcome = pool.resume_launch(SLICE_NANOSECONDS)
    finally:
        if outcome == POOL.PAUSED:
            pool.abandon_launch()
    if crew and crew.stopped:  # the launch may have left its outputs half written
        raise CancelledError
    if outcome == POOL.NO_MEMORY:
        raise MemoryError(f"no room for {plan.global_bytes:,} bytes of scratch")


def side_by_side(job: Callable[[], None], threads: int) -> None:
    """Run `job` once on each of `threads` threads. An error or Ctrl-C ends the others within their next launch."""
    crew, executor = _Crew(), ThreadPoolExecutor(threads, thread_name_prefix="gpucp-job")

    def run() -> None:
        _own.crew = crew
        try:
            job()
        finally:
            _own.crew = None
            crew.ended.append(True)

    try:
        for done in wait([executor.submit(run) for _ in range(threads)], return_when=FIRST_EXCEPTION).done:
            done.result()
    finally:
        crew.stopped = True
        executor.shutdown(wait=False)


@cache
def _pool() -> ctypes.CDLL:
    """ctypes releases the GIL for each call."""
    pool = ctypes.CDLL(str(kernel_folder() / "pool.so"))
    pool.start_launch.argtypes = (*[ctypes.c_void_p] * 3, *[ctypes.c_int64] * 3)
    pool.resume_launch.argtypes = (ctypes.c_int64,)
    pool.abandon_launch.restype = None
    return pool
