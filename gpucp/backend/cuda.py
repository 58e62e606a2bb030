"""The GPU device: kernels compiled by NVRTC and launched through CuPy, on its current device and stream."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpucp.backend.device import Array, Device
from gpucp.backend.exchange import exportable, is_on_gpu, to_host
from gpucp.backend.launch import LAUNCH, MAX_LEAN_TEAM, WARP, Grid, Plan
from gpucp.backend.libraries import measure_scratch
from gpucp.backend.sources import Kernel, joined_source, signatures
from gpucp.errors import DeviceError

# Line numbers cost no speed, and let compute-sanitizer and the profiler name the source.
NVRTC_OPTIONS = ("--std=c++17", "--generate-line-info")
TARGET = "primitives/targets/cuda.h"
ITEMS_PER_LANE = 8
# Every GPU gives a block 48 KB; the team header's own slots take a little of it.
SHARED_LIMIT = 46 * 1024
TEAMS_PER_MULTIPROCESSOR = 8
# The most that one multiprocessor holds at a time.
RESIDENT_TEAMS, RESIDENT_LANES = 32, 2048
MAX_BLOCKS = 2**31 - 1
# CuPy's pool keeps a launch's scratch, so past this much a multiprocessor gets only one team.
AMPLE_SCRATCH = 2**32
# Of the files that a study is likely to need, those that take longest to compile.
COMPILED_AHEAD = ("models/linear", "conformal/quantiles", "graph/referral_waves", "graph/waves")
INSTALL_HINT = 'install CuPy with pip install ".[cuda12]" or ".[cuda13]", matching the driver that nvidia-smi shows'


class CudaDevice(Device):
    name = "cuda"

    def __init__(self) -> None:
        try:
            import cupy
        except ImportError as error:
            raise DeviceError(f"CuPy cannot be imported: {INSTALL_HINT}") from error
        self.xp = cupy
        self._compiling: dict[str, Future[None]] = {}
        try:
            self.multiprocessors: int = cupy.cuda.Device().attributes["MultiProcessorCount"]
            self.concurrent_teams = self.multiprocessors * TEAMS_PER_MULTIPROCESSOR
            self._try_a_kernel()
        except Exception as error:  # the driver, the runtime and NVRTC each have their own errors
            reason = str(error).partition("\n")[0]
            raise DeviceError(f"CuPy cannot run a kernel ({reason}): check the GPU, and {INSTALL_HINT}") from error
        self.compile_ahead(COMPILED_AHEAD)

    def _try_a_kernel(self) -> None:
        """One of CuPy's own kernels, which need the toolkit's headers, then one of ours."""
        offsets, segments = self.xp.arange(2, dtype="int64"), self.xp.empty(1, "int32")
        self.launch("backend/ragged.label_segments", Grid(1), offsets=offsets, n_segments=1, segments=segments)
        self.synchronize()

    def compile_ahead(self, files: Sequence[str]) -> list[Future[None]]:
        """NVRTC releases the GIL, so these compile while the data loads. A failure shows at the file's launch."""
        device_id = self.xp.cuda.Device().id

        def compile_file(file: str) -> None:
            with self.xp.cuda.Device(device_id):  # a new thread starts on device 0
                _kernel(self.xp, file, next(iter(signatures(file))))

        pool = ThreadPoolExecutor(thread_name_prefix="gpucp-nvrtc")
        self._compiling |= {file: pool.submit(compile_file, file) for file in files if file not in self._compiling}
        pool.shutdown(wait=False)
        return [self._compiling[file] for file in files]

    def describe(self) -> str:
        properties = self.xp.cuda.runtime.getDeviceProperties(self.xp.cuda.Device().id)
        return f"cuda ({properties['name'].decode()})"

    def free_memory(self) -> int:
        return int(self.xp.cuda.Device().mem_info[0] + self.xp.get_default_memory_pool().free_bytes())

    def asarray(self, values: Any, dtype: DTypeLike | None = None) -> Array:
        if not isinstance(values, self.xp.ndarray):
            values = self.xp.from_dlpack(exportable(values)) if is_on_gpu(values) else to_host(values)
            if values.dtype == np.longdouble:  # which CuPy lacks
                values = values.astype(np.float64)
        array: Array = self.xp.asarray(values, dtype, order="C")
        return array

    def holds(self, array: Any) -> bool:
        return isinstance(array, self.xp.ndarray) and (array.size == 0 or array.device == self.xp.cuda.Device())

    def synchronize(self) -> None:
        self.xp.cuda.get_current_stream().synchronize()

    def _plan(self, kernel: Kernel, grid: Grid, arguments: list[Any]) -> Plan:
        return plan_for_gpu(kernel, grid, arguments, self.concurrent_teams)

    def _teams(self, plan: Plan) -> int:
        """One for each task, unless each needs global scratch."""
        if not plan.global_bytes:
            return min(plan.tasks, MAX_BLOCKS)
        resident = self.multiprocessors * min(RESIDENT_TEAMS, RESIDENT_LANES // plan.team)
        teams = min(plan.tasks, resident, max(AMPLE_SCRATCH // plan.global_bytes, self.multiprocessors))
        if teams * plan.global_bytes > 2**28:
            teams = max(1, min(teams, self.free_memory() // 2 // plan.global_bytes))
        return teams

    def _bind(self, kernel: Kernel, plan: Plan, arguments: list[Any]) -> Callable[[], None]:
        return partial(self._run, kernel, plan, arguments)

    def _run(self, kernel: Kernel, plan: Plan, arguments: list[Any]) -> None:
        if kernel.file in self._compiling:
            wait([self._compiling[kernel.file]])
        teams = self._teams(plan)
        # The pool is ordered by stream, so this may be freed as soon as the launch is queued.
        scratch = self.xp.empty(teams * plan.global_bytes, "uint8")
        function = _kernel(self.xp, kernel.file, kernel.name)
        record = np.frombuffer(plan.record(scratch.data.ptr), LAUNCH).copy()
        function((teams,), (plan.team,), (record, *arguments), shared_mem=plan.shared_bytes)


def plan_for_gpu(kernel: Kernel, grid: Grid, arguments: list[Any], concurrent_teams: int) -> Plan:
    largest = min(grid.team, MAX_LEAN_TEAM) if kernel.is_lean else grid.team
    tasks = grid.n_tasks(largest * ITEMS_PER_LANE)
    smallest = WARP if grid.may_shrink and tasks >= concurrent_teams else largest
    for team in range(largest, smallest - 1, -WARP):
        needs = measure_scratch(kernel, team, arguments)
        if needs.fast_bytes <= SHARED_LIMIT:
            return Plan(tasks, team, needs.slow_bytes, needs.fast_bytes, 0)
    needs = measure_scratch(kernel, largest, arguments)
    return Plan(tasks, largest, needs.slow_bytes, needs.fast_bytes, needs.fast_bytes)


@cache
def _module(cupy: Any, file: str) -> Any:
    # CuPy writes the source to a file in the locale's encoding, which may not hold a comment's Greek.
    code = joined_source(file, TARGET).encode("ascii", "replace").decode()
    return cupy.RawModule(code=code, options=NVRTC_OPTIONS)


@cache
def _kernel(cupy: Any, file: str, name: str) -> Any:
    """CuPy compiles it again for each device on which it is launched."""
    return _module(cupy, file).get_function(name)
