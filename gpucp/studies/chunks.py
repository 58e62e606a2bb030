"""Cutting a range of replicates into chunks that fit memory and keep the progress bar moving."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from gpucp.backend import divide_up
from gpucp.backend.threads import side_by_side
from gpucp.errors import InputError
from gpucp.studies.replicates import Records, Replicates, join_records

CHUNK_SECONDS = 2.0
GROWTH = 8
# Larger chunks are no faster on a CPU, where they leave the cache.
HOST_BYTES_PER_THREAD = 2**27
# With this many replicates for each, CPU threads take chunks of their own, so that the array work
# between kernels is shared out too.
REPLICATES_PER_THREAD = 8


def run_in_chunks(
    replicates: Replicates, first: int, count: int, advance: Callable[[int], object] = lambda done: None
) -> list[Records]:
    """The records of each estimator. They do not depend on where the chunks are cut."""
    device = replicates.device
    budget, teams, jobs = device.free_memory() // 4, device.concurrent_teams, 1
    if device.name == "cpu":
        budget = min(budget, HOST_BYTES_PER_THREAD * teams)
        fits = replicates.bytes_per_replicate * teams <= budget
        if fits and count >= REPLICATES_PER_THREAD * teams and not replicates.calls_users_code:
            jobs = teams
    chunks = _Chunks(replicates, first, first + count, jobs, budget // jobs, advance)
    if jobs == 1:
        chunks.work()
    else:
        side_by_side(chunks.work, jobs)
    return join_parts([chunks.parts[start] for start in sorted(chunks.parts)])


def join_parts(parts: list[list[Records]]) -> list[Records]:
    return [join_records(of_estimator) for of_estimator in zip(*parts, strict=True)]


class _Chunks:
    """Hands out the replicates from `first` to `end` to `jobs` jobs, each within `budget` bytes."""

    def __init__(
        self, replicates: Replicates, first: int, end: int, jobs: int, budget: int, advance: Callable[[int], object]
    ) -> None:
        self.replicates, self.next, self.end = replicates, first, end
        self.jobs, self.budget, self.advance = jobs, budget, advance
        self.ceiling = end - first
        self.parts: dict[int, list[Records]] = {}
        self.lock = threading.Lock()

    def work(self) -> None:
        # A chunk of fewer replicates may be slow only because it leaves the device idle.
        size = filling = 2 * self.replicates.device.concurrent_teams
        while True:
            with self.lock:
                first, in_memory = self.next, max(self.budget // self.replicates.bytes_per_replicate, 1)
                size = min(size, divide_up(self.end - first, self.jobs), self.ceiling, in_memory)
                self.next += size
            if not size:
                return
            started = time.perf_counter()
            self._run(first, size)
            size = max(int(size * min(GROWTH, CHUNK_SECONDS / (time.perf_counter() - started))), filling)

    def _run(self, first: int, count: int) -> None:
        try:
            self.parts[first] = self.replicates.run(first, count)
        except MemoryError as error:  # CuPy's OutOfMemoryError is one
            if count == 1:
                device = self.replicates.device.name
                raise InputError(f"one replicate does not fit in the {device}'s memory: {error}") from None
        else:
            with self.lock:
                self.advance(count)
            return
        # Outside the handler, whose traceback holds the failed chunk's arrays.
        self.ceiling = half = count // 2
        self._run(first, half)
        self._run(first + half, count - half)
