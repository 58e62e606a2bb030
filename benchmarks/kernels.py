"""Each kernel's time and bytes in one call, and the copy bandwidth to hold them against."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from statistics import median
from typing import Any
from unittest.mock import patch

from benchmarks.bench import Bench, Stopwatch
from gpucp.backend import Device, Grid

COPY_BYTES = {"cpu": 2**28, "cuda": 2**31}
COPIES = 7


def profile(bench: Bench, run: Callable[[Bench], object]) -> list[dict[str, Any]]:
    """The kernels launched on the clock, slowest first. A launch's bytes are those of its array arguments."""
    launches: dict[str, list[tuple[Stopwatch, int]]] = defaultdict(list)
    prepare = Device.prepare

    def prepare_timed(device: Device, kernel: str, grid: Grid, /, **arguments: Any) -> Callable[[], None]:
        launch = prepare(device, kernel, grid, **arguments)
        size = sum(value.nbytes for value in arguments.values() if device.holds(value))

        def timed_launch() -> None:
            watch = Stopwatch(device)
            launch()
            watch.stop()
            if bench.timing:
                launches[kernel].append((watch, size))

        return timed_launch if grid.tasks or grid.items else launch

    with patch.object(Device, "prepare", prepare_timed):
        run(bench)
    kernels = []
    for kernel, records in launches.items():
        seconds = sum(watch.seconds() for watch, _ in records)
        totals = {"launches": len(records), "seconds": seconds, "bytes": sum(size for _, size in records)}
        kernels.append({"kernel": kernel, **totals, "share": seconds / bench.call.seconds})
    return sorted(kernels, key=lambda kernel: -kernel["seconds"])


def copy_bandwidth(device: Device) -> float:
    """Bytes read plus bytes written, a second."""
    source = device.xp.random.default_rng(0).random(COPY_BYTES[device.name] // 8)
    target, watches = device.xp.empty_like(source), []
    for _ in range(COPIES):
        watches.append(Stopwatch(device))
        device.xp.copyto(target, source)
        watches[-1].stop()
    return 2 * source.nbytes / median(watch.seconds() for watch in watches)
