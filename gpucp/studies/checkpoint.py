"""A study's finished replicates on disk, in files named after a digest of all that defines them."""

from __future__ import annotations

import hashlib
import pickle
import sys
import time
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from gpucp import __version__
from gpucp.errors import InputError
from gpucp.io.files import as_path
from gpucp.io.output import write_atomically
from gpucp.studies.parts import n_replicates
from gpucp.studies.replicates import Records

# The most work that is lost if the process is killed outright, beside the chunks in hand.
SAVE_SECONDS = 10.0

# The number of the design, that of the first replicate, and the records of each estimator.
Part = tuple[int, int, list[Records]]


class Checkpoint:
    def __init__(self, folder: Any, definition: Any) -> None:
        self.folder, self.name = as_path(folder), _digest((__version__, definition))
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"checkpoint must be a folder: {self.folder} ({error.strerror})", "checkpoint") from error
        self.unsaved: list[Part] = []
        self.saved_at, self.works = time.monotonic(), True

    def load(self) -> Iterator[Part]:
        """Two runs at once may have saved the same replicates. Those of a damaged file are run again."""
        found: list[Part] = []
        for path in self._files():
            with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile):
                found += _read(path)
        reached = defaultdict[int, int](int)
        for design, first, records in sorted(found, key=lambda part: part[:2]):
            if first >= reached[design]:
                reached[design] = first + n_replicates(records)
                yield design, first, records

    def add(self, part: Part) -> None:
        self.unsaved.append(part)
        if time.monotonic() - self.saved_at >= SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        """A full disk must not end the study, so what cannot be written is tried again later."""
        self.saved_at = time.monotonic()
        if not self.unsaved:
            return
        arrays: dict[str, Any] = {
            f"{design} {first} {estimator} {name}": array
            for design, first, part in self.unsaved
            for estimator, records in enumerate(part)
            for name, array in records.items()
        }
        design, first, _ = self.unsaved[0]
        try:
            write_atomically(self.folder / f"{self.name}-{design}-{first}.npz", lambda path: np.savez(path, **arrays))
        except InputError as error:
            if self.works:
                print(f"The study goes on, but its checkpoint is not kept. {error}", file=sys.stderr)
            self.works = False
        else:
            self.unsaved, self.works = [], True

    def remove(self) -> None:
        self.unsaved = []
        for path in self._files():
            with suppress(OSError):
                path.unlink()

    def _files(self) -> list[Path]:
        return sorted(self.folder.glob(f"{self.name}-*.npz"))


def _read(path: Path) -> list[Part]:
    parts: dict[tuple[int, int], dict[str, Records]] = defaultdict(lambda: defaultdict(dict))
    with path.open("rb") as file, np.load(file) as arrays:
        for key in arrays:
            design, first, estimator, name = key.split(" ", 3)
            parts[int(design), int(first)][estimator][name] = arrays[key]
    return [(design, first, list(part.values())) for (design, first), part in parts.items()]


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> Any:
        """A set of strings has another order in each process."""
        return sorted(map(repr, value)) if isinstance(value, set | frozenset) else None


def _digest(value: Any) -> str:
    digest = hashlib.sha256()
    pickler = _Pickler(SimpleNamespace(write=digest.update), 5, buffer_callback=lambda data: digest.update(data.raw()))
    try:
        pickler.dump(value)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InputError(f"checkpoint needs inputs that pickle can store: {error}", "checkpoint") from error
    return digest.hexdigest()[:32]
