"""Saved fits: a NumPy .npz archive with a JSON tree, its arrays, and a pickle only if the user brought an estimator."""

from __future__ import annotations

import io
import json
import pickle
import pkgutil
import zipfile
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from gpucp.backend.state import State
from gpucp.conformal.unpickling import Unpickler
from gpucp.errors import InputError
from gpucp.io.files import PathLike
from gpucp.io.output import write_atomically

FORMAT = 2


def write_state(state: State, path: PathLike) -> None:
    header = json.dumps({"gpucp_format": FORMAT, "tree": state.tree}).encode()
    try:
        foreign = pickle.dumps(state.foreign) if state.foreign else b""
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise InputError(f"the fit cannot be saved, as pickle cannot store your estimator: {error}") from error

    def write(draft: Path) -> None:
        parts: dict[str, Any] = {"header": np.frombuffer(header, np.uint8), "foreign": np.frombuffer(foreign, np.uint8)}
        with draft.open("wb") as file:
            np.savez_compressed(file, *state.arrays, **parts)

    write_atomically(path, write)


def read_state(content: bytes, trust: bool) -> State:
    with np.load(io.BytesIO(content), allow_pickle=False) as archive:
        if (damaged := archive.zip.testzip()) is not None:
            raise zipfile.BadZipFile(f"{damaged} fails its checksum")
        header = json.loads(archive["header"].tobytes())
        check_format(header["gpucp_format"])
        arrays, foreign = [archive[f"arr_{i}"] for i in range(len(archive) - 2)], archive["foreign"].tobytes()
    return State(header["tree"], arrays, Unpickler(foreign, trust).load() if foreign else [])


@cache
def import_stored_kinds() -> None:
    """A class is known by its stored name only once its module has been imported."""
    for package in ("designs", "features", "models", "conformal"):
        for module in pkgutil.iter_modules(import_module(f"gpucp.{package}").__path__, f"gpucp.{package}."):
            import_module(module.name)


def check_format(version: int) -> None:
    if version > FORMAT:
        raise InputError(f"this fit has format {version}, and this gpucp reads up to {FORMAT}: upgrade gpucp")
