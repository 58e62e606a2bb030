"""The installed kernel sources: where they are, their text and their signatures."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from gpucp.errors import DeviceError

DTYPES: dict[str, np.dtype[Any]] = {
    name: np.dtype(f"{name[0]}{int(name[1:]) // 8}") for name in ("u8", "u16", "i32", "u32", "i64", "u64", "f32", "f64")
}


@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: np.dtype[Any]
    is_array: bool
    is_written: bool


@cache
def kernel_folder() -> Path:
    spec = find_spec("_gpucp_kernels")
    if spec is None or not spec.submodule_search_locations:
        raise DeviceError("gpucp's kernels are not built: run `pip install .` in the source folder")
    return Path(next(iter(spec.submodule_search_locations)))


def kernel_files() -> list[str]:
    return sorted(f"{path.parent.name}/{path.stem}" for path in kernel_folder().glob("*/*.cu"))


@cache
def signatures(file: str) -> dict[str, tuple[Parameter, ...]]:
    """The parameters of each kernel in a file, after the team."""
    source = (kernel_folder() / f"{file}.cu").read_text(encoding="utf-8")
    return {
        name: tuple(_parameter(declaration) for declaration in declarations.split(","))
        for name, declarations in re.findall(r"^KERNEL\((\w+),([^)]*)\)", source, re.MULTILINE)
    }


def _parameter(declaration: str) -> Parameter:
    words = re.findall(r"\w+", declaration)
    constant = words[0] == "const"
    is_array = "*" in declaration
    return Parameter(words[-1], DTYPES[words[constant]], is_array, is_array and not constant)


def joined_source(file: str, target: str) -> str:
    """A kernel file after a target's header, with every include joined in, because CuPy's cache hashes none."""
    included: set[str] = set()

    def lines(name: str) -> Iterator[str]:
        included.add(name)
        yield f'#line 1 "{name}"'
        for number, line in enumerate((kernel_folder() / name).read_text(encoding="utf-8").splitlines(), 1):
            if header := re.match(r'#include "(.+)"', line):
                yield from () if header[1] in included else lines(header[1])
                yield f'#line {number + 1} "{name}"'
            else:
                yield line.removeprefix("#pragma once")

    return "\n".join([*lines(target), *lines(f"{file}.cu"), ""])
