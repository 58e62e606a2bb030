"""The hardware and the versions that a run used."""

from __future__ import annotations

import platform
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import psutil

from benchmarks.kernels import copy_bandwidth
from benchmarks.settings import Settings
from gpucp import __version__
from gpucp.backend import get_device

PACKAGES = (
    "numpy", "scipy", "scikit-learn", "numba", "igraph", "networkit", "primme", "crepes", "mapie",
    "cupy", "torch", "torch-geometric", "torch-cluster", "pylibcugraph", "cuml",
)  # fmt: skip


def describe(settings: Settings) -> dict[str, Any]:
    device = get_device(settings.home)
    # CUDA builds are named like cupy-cuda13x and cuml-cu13.
    installed = {each.name.lower().replace("_", "-").split("-cu")[0]: each.version for each in distributions()}
    cpuinfo = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(":")[2].strip() for line in cpuinfo if line.startswith("model name")]
    return {
        "processor": models[0] if models else platform.machine(),
        "host": get_device("cpu").describe(),
        "device": device.describe(),
        "memory_bytes": psutil.virtual_memory().total,
        "load_at_start": psutil.getloadavg()[0],
        "copy_bytes_per_second": copy_bandwidth(device),
        "platform": platform.platform(),
        "versions": {"gpucp": __version__, "python": platform.python_version()}
        | {name: installed[name] for name in PACKAGES if name in installed},
    }
