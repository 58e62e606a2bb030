"""The kernels' host libraries. Every device asks them how much scratch a launch needs."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from gpucp.backend.launch import Plan
from gpucp.backend.sources import Kernel, kernel_folder

WORD_CODES = {"i": "q", "u": "Q", "f": "d"}


class Needs(NamedTuple):
    """Laid out as in kernels/primitives/targets/types.h."""

    fast_bytes: int = 0
    fast_pieces: int = 0
    slow_bytes: int = 0
    slow_pieces: int = 0


_NeedsBuffer = ctypes.c_int64 * len(Needs._fields)


def measure_scratch(kernel: Kernel, team: int, arguments: Sequence[Any]) -> Needs:
    """What one team of `team` lanes takes. The kernel stops after its SCRATCH, having read no array."""
    if not kernel.has_scratch:
        return Needs()
    values = [
        value is not None if parameter.is_array else value
        for parameter, value in zip(kernel.parameters, arguments, strict=True)
    ]
    needs = _NeedsBuffer()
    host_entry(kernel)(Plan(0, team, 0, 0, 0).record(0, ctypes.addressof(needs)), words(kernel).pack(*values))
    return Needs(*needs[:])


@cache
def words(kernel: Kernel) -> struct.Struct:
    """Packs a kernel's arguments, with addresses for its arrays."""
    return struct.Struct("".join("Q" if each.is_array else WORD_CODES[each.dtype.kind] for each in kernel.parameters))


@cache
def host_entry(kernel: Kernel) -> Any:
    return entry_point(str(kernel_folder() / f"{kernel.file}-{host_build()}.so"), kernel.name)


@cache
def entry_point(library: str, name: str) -> Any:
    entry = getattr(ctypes.CDLL(library), f"launch_{name}")
    entry.argtypes = (ctypes.c_void_p, ctypes.c_void_p)
    entry.restype = ctypes.c_char_p
    return entry


@cache
def host_build() -> str:
    return "avx2" if ctypes.CDLL(str(kernel_folder() / "probe.so")).supports_avx2() else "baseline"
