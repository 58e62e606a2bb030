"""Builds one kernel file on demand, outside the package's own build."""

import contextlib
import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from gpucp.backend.libraries import host_build
from gpucp.backend.sources import joined_source, kernel_folder

ROOT = Path(__file__).resolve().parents[2]
CHECKS = ROOT / "tests" / "support" / "kernels"
CACHE = ROOT / "build" / "tests"
COMPILER = shlex.split(os.environ.get("CXX", "c++"))
COMMON = ["-x", "c++", "-std=c++17", "-shared", "-fPIC", "-fvisibility=hidden"]
HEADERS = {"host": "primitives/targets/host.h", "lanes": str(CHECKS / "lanes.h")}
OPTIONS = {
    "host": ["-O1"],
    # ASan does not know the fibers' stacks; UBSan still checks the bounds of local arrays.
    "lanes": [
        "-Og", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "--param=asan-stack=0",
        "-fcf-protection=none",
    ],
}  # fmt: skip


def cached(name, inputs, make):
    """The path of a product of `inputs`, made by `make(path)` if absent. Safe between processes."""
    product = CACHE / f"{hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]}-{name}"
    if not product.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            make(Path(folder) / name)
            (Path(folder) / name).replace(product)
    return product


def library(file, target):
    """The shared library of a kernel file for the host or the lanes target."""
    source = joined_source(file, HEADERS[target])
    command = [*COMPILER, *COMMON, *OPTIONS[target]]

    def compile_to(path):
        subprocess.run([*command, "-", "-o", path], input=source, encoding="utf-8", check=True, cwd=kernel_folder())

    return cached(f"{Path(file).name}-{target}.so", (command, source), compile_to)


def launchable(file):
    """Copy a kernel file that is not in the package to beside its host library. Returns its name for `launch`."""
    built = library(file, "host")
    copy = cached(f"{Path(file).name}.cu", built.name, lambda path: shutil.copy(f"{file}.cu", path)).with_suffix("")
    with contextlib.suppress(FileExistsError):
        Path(f"{copy}-{host_build()}.so").symlink_to(built.name)
    return str(copy)
