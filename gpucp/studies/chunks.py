"""Cutting a range of replicates into chunks that fit memory and keep the progress bar moving."""

from __future__ import annotations

import time
from collections.abc import Callable

from gpucp.errors import InputError
from gpucp.studies.replicates import Records, Replicates, join_records

CHUNK_SECONDS = 2.0
GROWTH = 8
# Larger chunks are no faster on a CPU, where they leave the cache.
HOST_BYTES_PER_THREAD = 2**27


def run_in_chunks(
    replicates: Replicates, first: int, count: int, advance: Callable[[int], object] = lambda done: None
) -> list[Records]:
    """The records of each estimator. They do not depend on where the chunks are cut."""
    device = replicates.device
    budget = device.free_memory() // 4
    if device.name == "cpu":
        budget = min(budget, HOST_BYTES_PER_THREAD * device.concurrent_teams)
    parts: list[list[Records]] = []
    done, size, ceiling = 0, 2 * device.concurrent_teams, count
    while done < count:
        size = max(1, min(size, count - done, ceiling, budget // replicates.bytes_per_replicate))
        started = time.perf_counter()
        try:
            parts.append(replicates.run(first + done, size))
        except MemoryError as error:  # CuPy's OutOfMemoryError is one
            if size == 1:
                raise InputError(f"one replicate does not fit in the {device.name}'s memory: {error}") from None
            ceiling = size // 2
            continue
        done += size
        advance(size)
        in_time = int(size * min(GROWTH, CHUNK_SECONDS / (time.perf_counter() - started)))
        # A slow chunk of a few replicates may be slow only because it leaves the device idle.
        size = max(in_time, min(size, 2 * device.concurrent_teams))
    return join_parts(parts)


def join_parts(parts: list[list[Records]]) -> list[Records]:
    return [join_records(of_estimator) for of_estimator in zip(*parts, strict=True)]
