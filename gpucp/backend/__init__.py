"""Devices. Only this package knows CuPy from NumPy."""

from __future__ import annotations

import os
from functools import cache
from typing import Any

from gpucp.backend.cuda import CudaDevice
from gpucp.backend.device import Array, Device
from gpucp.backend.exchange import is_on_gpu, to_host
from gpucp.backend.host import HostDevice
from gpucp.backend.launch import Grid, divide_up, team_for
from gpucp.backend.sources import Constants
from gpucp.errors import DeviceError, check_choice

__all__ = [
    "Array", "Constants", "Device", "Grid", "device_of", "divide_up", "get_device", "team_for", "to_host",
]  # fmt: skip

DEVICE_NAMES = ("auto", "cuda", "cpu")

# The devices in use, made on demand. Tests put other builds here.
active: dict[str, Device] = {}


def get_device(name: str = "auto") -> Device:
    """`auto` follows GPUCP_DEVICE if it is set, and otherwise takes the GPU when one works."""
    if isinstance(name, str) and name in active:
        return active[name]
    if check_choice("device", name, DEVICE_NAMES) == "auto":
        name = check_choice("GPUCP_DEVICE", os.environ.get("GPUCP_DEVICE") or "auto", DEVICE_NAMES)
    if name == "auto":
        name = "cpu" if cuda_problem() else "cuda"
    if name not in active:
        active[name] = CudaDevice() if name == "cuda" else HostDevice()
    return active[name]


@cache
def cuda_problem() -> str | None:
    """Why the GPU cannot be used, or None if it can."""
    try:
        get_device("cuda")
    except DeviceError as error:
        return str(error)
    return None


def device_of(array: Any) -> Device:
    """The device that holds an array. Anything that is not a GPU array is the CPU's."""
    return get_device("cuda" if is_on_gpu(array) else "cpu")
