"""Cutting a range of replicates into chunks that fit memory and keep the progress bar moving."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from gpucp.backend import divide_up
from gpucp.backend.threads import side_by_side
from gpucp.errors import InputError
from gpucp.studies.replicates import OversizedError, Records, Replicates

CHUNK_SECONDS = 2.0
GROWTH = 8
# A chunk is sized from earlier samples. If its own turn out to need so many times the budget, it is cut before any fit.
OVERRUN = 2
# Larger chunks are no faster on a CPU, where they leave the cache.
HOST_BYTES_PER_THREAD = 2**27
# With this many replicates for each, CPU threads take chunks of their own, so that the array work
# between kernels is shared out too.
REPLICATES_PER_THREAD = 8

# Takes the number of a chunk's first replicate and its records, on any thread.
Keep = Callable[[int, list[Records]], object]


def run_in_chunks(replicates: Replicates, wanted: range, keep: Keep) -> None:
    """The records do not depend on where the chunks are cut."""
    device = replicates.device
    budget, teams, jobs = device.free_memory() // 4, device.concurrent_teams, 1
    if device.name == "cpu":
        budget = min(budget, HOST_BYTES_PER_THREAD * teams)
        fits = replicates.bytes_per_replicate * teams <= budget
        if fits and len(wanted) >= REPLICATES_PER_THREAD * teams and not replicates.calls_users_code:
            jobs = teams
    chunks = _Chunks(replicates, wanted, jobs, budget // jobs, keep)
    if jobs == 1:
        chunks.work()
    else:
        side_by_side(chunks.work, jobs)


class _Chunks:
    """Hands out the `wanted` replicates to `jobs` jobs, each within `budget` bytes."""

    def __init__(self, replicates: Replicates, wanted: range, jobs: int, budget: int, keep: Keep) -> None:
        self.replicates, self.next, self.end, self.ceiling = replicates, wanted.start, wanted.stop, len(wanted)
        self.jobs, self.budget, self.keep = jobs, budget, keep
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
            part = self.replicates.run(first, count, OVERRUN * self.budget)
        except OversizedError as oversized:
            size = max(count * self.budget // oversized.n_bytes, 1)
        except MemoryError as error:  # CuPy's OutOfMemoryError is one
            if count == 1:
                device = self.replicates.device.name
                raise InputError(f"one replicate does not fit in the {device}'s memory: {error}") from None
            self.ceiling = size = divide_up(count, 2)
        else:
            self.keep(first, part)
            return
        # Outside the handlers, whose tracebacks hold the failed chunk's arrays.
        for start in range(first, first + count, size):
            self._run(start, min(size, first + count - start))
