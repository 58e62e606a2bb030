"""The host's threads. They share the tasks of one launch, or each runs a job of its own."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from gpucp.backend.device import Array

PAST_EVERY_TASK = 2**62
# Draws tasks from the counter that it is given, until none is left.
Work = Callable[[Array], object]


@dataclass
class _Crew:
    """Jobs that run side by side, each with the task counter of its launches."""

    # Their own threads: in the shared pool they would keep the launches of other callers waiting.
    pool: ThreadPoolExecutor
    counters: list[Array]
    ended: list[bool] = field(default_factory=list)
    stopped: bool = False


_own = threading.local()


def share_tasks(work: Work, tasks: int, threads: int) -> None:
    if getattr(_own, "crew", None) is not None:
        return _work_within_job(work, tasks)
    counter = np.zeros(1, np.int64)
    if tasks == 1:
        work(counter)
        return
    # This thread only waits, so that it can take a Ctrl-C.
    try:
        workers = [_pool(threads, os.getpid()).submit(work, counter) for _ in range(min(threads, tasks))]
        wait(workers)
    finally:
        counter[0] = PAST_EVERY_TASK
    for worker in workers:
        worker.result()


def side_by_side(job: Callable[[], None], threads: int) -> None:
    """Run `job` once on every thread. An error or Ctrl-C ends the others at their next task."""
    crew = _Crew(
        ThreadPoolExecutor(threads, thread_name_prefix="gpucp-job"), [np.zeros(1, np.int64) for _ in range(threads)]
    )

    def run(counter: Array) -> None:
        _own.crew, _own.counter = crew, counter
        try:
            job()
        finally:
            _own.crew = None
            crew.ended.append(True)

    try:
        jobs = [crew.pool.submit(run, counter) for counter in crew.counters]
        for done in wait(jobs, return_when=FIRST_EXCEPTION).done:
            done.result()
    finally:
        crew.stopped = True
        for counter in crew.counters:
            counter[0] = PAST_EVERY_TASK
        crew.pool.shutdown(wait=False)


def _work_within_job(work: Work, tasks: int) -> None:
    """On this thread, helped by those whose jobs have ended."""
    crew, counter = _own.crew, _own.counter
    counter[0] = 0
    if not crew.stopped:
        helpers = [crew.pool.submit(work, counter) for _ in range(min(len(crew.ended), tasks - 1))]
        try:
            work(counter)
        finally:
            started = [helper for helper in helpers if not helper.cancel()]
            wait(started)
        for helper in started:
            helper.result()
    if crew.stopped:  # the launch may have left its outputs half written
        raise CancelledError


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One pool per process, because a forked child inherits none of its parent's threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix=f"gpucp-{process}")
