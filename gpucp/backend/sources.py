"""The installed kernel sources: where they are, their text, their signatures and their constants."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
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


@dataclass(frozen=True, eq=False)
class Kernel:
    file: str
    name: str
    parameters: tuple[Parameter, ...]  # after the team
    has_scratch: bool
    is_lean: bool

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(parameter.name for parameter in self.parameters)


@cache
def kernel_folder() -> Path:
    spec = find_spec("_gpucp_kernels")
    if spec is None or not spec.submodule_search_locations:
        raise DeviceError("gpucp's kernels are not built: run `pip install .` in the source folder")
    return Path(next(iter(spec.submodule_search_locations)))


def kernel_files() -> list[str]:
    return sorted(f"{path.parent.name}/{path.stem}" for path in kernel_folder().glob("*/*.cu"))


@cache
def signatures(file: str) -> dict[str, Kernel]:
    """The kernels in a file, which is named without its `.cu`."""
    source = (kernel_folder() / f"{file}.cu").read_text(encoding="utf-8")
    found = re.findall(r"^(LEAN_)?KERNEL\((\w+),([^)]*)\) \{(.*?)^\}", source, re.MULTILINE | re.DOTALL)
    return {
        name: Kernel(file, name, tuple(map(_parameter, declarations.split(","))), "SCRATCH(" in body, bool(lean))
        for lean, name, declarations, body in found
    }


@cache
def find_kernel(full_name: str) -> Kernel:
    file, name = full_name.rsplit(".", 1)
    return signatures(file)[name]


class Constants:
    """The integer `constexpr` constants and the enumerators at the top level of one source file.

    >>> Constants("primitives/select.h").SELECT_BINS
    256
    """

    def __init__(self, file: str) -> None:
        self._file = file

    def __getattr__(self, name: str) -> int:
        if name.startswith("_") or name not in (definitions := _definitions(self._file)):
            raise AttributeError(f"no integer constant {name} in the kernel source")
        arithmetic = re.sub(r"\b[A-Z_]\w*", lambda other: str(getattr(self, other[0])), definitions[name])
        value = self.__dict__[name] = int(eval(re.sub(r"[uUL]+\b", "", arithmetic).replace("/", "//"), {}))
        return value


@cache
def _definitions(file: str) -> dict[str, str]:
    """Each constant's expression, from the file and those that it includes."""
    source = re.sub(r"//.*", "", (kernel_folder() / file).read_text(encoding="utf-8"))
    found: dict[str, str] = {}
    for header in re.findall(r'^#include "(.+)"', source, re.MULTILINE):
        found |= _definitions(header)
    for declarations in re.findall(r"^constexpr (?:int|[iu]\d+) (\w+ =[^;]*);", source, re.MULTILINE):
        found |= re.findall(r"(\w+) =\s*([^,]+)", declarations)
    for enumerators in re.findall(r"^enum [^{]*\{([^}]*)\}", source, re.MULTILINE):
        following = "0"
        for name, given in re.findall(r"(\w+)(?: = ([^,]+))?", enumerators):
            found[name], following = given.strip() or following, f"{name} + 1"
    return found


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
