"""The stand-in's `cupy.cuda` and `RawModule`: an H100's attributes, with kernels run by the host libraries."""

import re
from contextlib import AbstractContextManager
from types import SimpleNamespace

import numpy as np

from gpucp.backend.host import HostDevice
from gpucp.backend.launch import LAUNCH, Plan
from gpucp.backend.sources import signatures
from tests.support.mock_cupy import array
from tests.support.mock_cupy.array import activity, inside

MULTIPROCESSORS = 132
SHARED_MEMORY = 48 * 1024
# Small, because what the pipeline allocates on the strength of it is the host's memory.
FREE_BYTES = 4 * 2**30


class Device(AbstractContextManager):
    attributes = {"MultiProcessorCount": MULTIPROCESSORS}  # noqa: RUF012

    def __init__(self, device=0):
        self.id = device

    def __exit__(self, *error):
        pass

    @property
    def mem_info(self):
        return FREE_BYTES, 2 * FREE_BYTES

    def __eq__(self, other):
        return isinstance(other, Device | array.Device) and other.id == self.id


class OutOfMemoryError(MemoryError):
    pass


memory = SimpleNamespace(OutOfMemoryError=OutOfMemoryError)
runtime = SimpleNamespace(getDeviceProperties=lambda device: {"name": b"stand-in for a GPU"})


def get_current_stream():
    return SimpleNamespace(synchronize=lambda: activity.update(["synchronisations"]))


def get_default_memory_pool():
    return SimpleNamespace(free_bytes=lambda: 0, free_all_blocks=lambda: None)


class RawModule:
    def __init__(self, *, code, options):
        assert isinstance(options, tuple)
        assert not re.search(r"^#include", code, re.MULTILINE), "CuPy's cache would not see a change in a header"
        self.file = re.findall(r'^#line 1 "(.+)\.cu"', code, re.MULTILINE)[-1]

    def get_function(self, name):
        return RawKernel(self.file, name)


class RawKernel:
    """Checks what CuPy and the driver would pass unchecked, or refuse."""

    def __init__(self, file, name):
        self.kernel = signatures(file)[name]

    def __call__(self, grid, block, args, *, shared_mem=0):
        record, *arguments = args
        assert (record.dtype, record.size) == (LAUNCH, 1), "a struct goes by value as a NumPy array of size 1"
        launch = SimpleNamespace(**dict(zip(LAUNCH.names, record.item(), strict=True)))
        assert 1 <= grid[0] < 2**31
        assert block == (launch.team_size,)
        assert shared_mem == launch.fast_bytes - launch.spilled_bytes <= SHARED_MEMORY
        if scratch_bytes := grid[0] * (launch.scratch_bytes + launch.spilled_bytes):
            assert array.addressed[launch.scratch].nbytes >= scratch_bytes
        activity["launches"] += 1
        plan = Plan(launch.n_tasks, launch.team_size, launch.scratch_bytes, launch.fast_bytes, launch.fast_bytes)
        passed = [_passed(*pair) for pair in zip(self.kernel.parameters, arguments, strict=True)]
        HostDevice()._bind(self.kernel, plan, passed)()


def _passed(parameter, argument):
    if parameter.is_array:
        # CuPy gives an empty array a null pointer.
        return None if argument is None or argument.size == 0 else inside(argument, parameter.name)
    assert isinstance(argument, np.generic)
    assert argument.dtype == parameter.dtype
    return argument
