"""A process's peak resident memory, as Linux counts it."""

from __future__ import annotations

import ctypes
from pathlib import Path

RESET_PEAK = "5"


def restart_peak() -> int:
    """Bring the peak down to what is resident now, and return that."""
    Path("/proc/self/clear_refs").write_text(RESET_PEAK)
    return peak()


def release_freed() -> None:
    """Freed memory that stays resident would hide what a call allocates."""
    ctypes.CDLL(None).malloc_trim(0)


def peak() -> int:
    return peak_in(Path("/proc/self/status").read_text())


def peak_in(status: str) -> int:
    return 1024 * int(status.rpartition("VmHWM:")[2].split()[0])
