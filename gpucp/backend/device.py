"""The interface of a device, and the one launcher that checks arguments against signatures."""

from __future__ import annotations

import dataclasses
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpucp.backend.launch import Grid, Plan
from gpucp.backend.sources import Kernel, Parameter, find_kernel
from gpucp.errors import TooLargeError

# A NumPy array on the CPU and a CuPy array on the GPU.
Array: TypeAlias = NDArray[Any]
T = TypeVar("T")
# Asking for the free memory costs more than an allocation of this size does.
ALWAYS_FITS = 2**26


class Device(ABC):
    name: str
    xp: Any  # numpy or cupy
    # Teams at work at one time: a launch needs at least this many tasks to fill the device.
    concurrent_teams: int

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def free_memory(self) -> int: ...

    @abstractmethod
    def asarray(self, values: Any, dtype: DTypeLike | None = None) -> Array:
        """A contiguous array on this device, from a sequence or from any device's array."""

    @abstractmethod
    def holds(self, array: Any) -> bool: ...

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for the launched work, in order to time it."""

    @abstractmethod
    def _plan(self, kernel: Kernel, grid: Grid, arguments: list[Any]) -> Plan: ...

    @abstractmethod
    def _bind(self, kernel: Kernel, plan: Plan, arguments: list[Any]) -> Callable[[], None]: ...

    def launch(self, kernel: str, grid: Grid, /, **arguments: Any) -> None:
        """Run `kernel`, named as "folder/file.name". `None` passes a null pointer."""
        self.prepare(kernel, grid, **arguments)()

    def prepare(self, kernel: str, grid: Grid, /, **arguments: Any) -> Callable[[], None]:
        """A launch that is checked once and runs at each call. It keeps its arrays alive."""
        found = find_kernel(kernel)
        if arguments.keys() != found.names:
            raise TypeError(f"{kernel}: missing or unknown arguments {sorted(arguments.keys() ^ found.names)}")
        checked = [self._checked(kernel, parameter, arguments[parameter.name]) for parameter in found.parameters]
        if not (grid.tasks or grid.items):
            return lambda: None
        return self._bind(found, self._plan(found, grid, checked), checked)

    def _checked(self, kernel: str, parameter: Parameter, value: Any) -> Any:
        if not parameter.is_array:
            return parameter.dtype.type(float(value) if parameter.dtype.kind == "f" else operator.index(value))
        if value is None:
            return None
        if not self.holds(value):
            raise TypeError(f"{kernel}: {parameter.name} is not an array on this {self.name} device")
        # A bool is stored as a byte, 0 or 1.
        if value.dtype != parameter.dtype and not (value.dtype == np.bool_ and parameter.dtype == np.uint8):
            raise TypeError(f"{kernel}: {parameter.name} must be {parameter.dtype}, got {value.dtype}")
        if not value.flags.c_contiguous:
            raise TypeError(f"{kernel}: {parameter.name} must be contiguous")
        if parameter.is_written and not getattr(value.flags, "writeable", True):
            raise TypeError(f"{kernel}: {parameter.name} must be writeable")
        return value

    def move(self, value: T) -> T:
        """`value` with its arrays of numbers on this device, through dataclasses, tuples and lists."""
        # An array that several parts share is copied once, and stays shared.
        copies: dict[int, Array] = {}

        def moved(part: Any) -> Any:
            if dataclasses.is_dataclass(part) and not isinstance(part, type):
                fields = {field.name: moved(getattr(part, field.name)) for field in dataclasses.fields(part)}
                return dataclasses.replace(part, **fields)
            if type(part) in (tuple, list):
                return type(part)(map(moved, part))
            if not hasattr(part, "__dlpack__") or part.dtype.kind not in "biuf":
                return part
            if id(part) not in copies:
                copies[id(part)] = self.asarray(part)
            return copies[id(part)]

        return cast(T, moved(value))

    def check_fits(self, n_bytes: int, what: str) -> None:
        """Refuse an allocation that cannot succeed, before trying it."""
        if n_bytes > ALWAYS_FITS and n_bytes > (free := self.free_memory()):
            raise TooLargeError(
                f"{what} would need {n_bytes / 1e9:,.1f} GB; the {self.name} has {free / 1e9:,.1f} GB free"
            )
