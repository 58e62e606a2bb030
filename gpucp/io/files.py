"""Opens input files, and turns what libraries raise about them into one line that names the file."""

from __future__ import annotations

import bz2
import gzip
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from gpucp.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]

DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}
PARQUET_SUFFIXES = (".parquet", ".pq")
UNREAD_SUFFIXES = (".xlsx", ".xls", ".ods", ".zip", ".tar", ".tgz", ".json", ".gml", ".gexf", ".npy", ".dta", ".sav")


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be a file name, got {type(path).__name__}")
    name = os.fsdecode(path)
    if not name or re.search(r"[\0\ud800-\udc7f]", name):
        raise InputError(f"{name!r} is not a file name")
    return Path(os.path.expanduser(name))


def format_suffix(path: Path) -> str:
    """The suffix in lower case, looking past a compression suffix."""
    return (Path(path.stem) if path.suffix.lower() in DECOMPRESSORS else path).suffix.lower()


def read_bytes(path: Path) -> bytes:
    if (suffix := format_suffix(path)) in UNREAD_SUFFIXES:
        raise InputError(f"{suffix} files are not read; unpack it or save it as CSV or Parquet")
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(str(error.strerror).lower()) from error
    if decompress := DECOMPRESSORS.get(path.suffix.lower()):
        with parsing(f"{path.suffix.lower()} archive", OSError, EOFError, zlib.error, lzma.LZMAError):
            data = decompress(data)
    if not data or data.isspace():
        raise InputError("the file is empty")
    return data


def read_parquet(data: bytes) -> Any:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with parsing("Parquet file", OSError, pa.ArrowException):
        return pq.ParquetFile(pa.BufferReader(data)).read()


def line_at(data: bytes, offset: int) -> int:
    return len((data[:offset] + b".").splitlines())


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Starts every InputError's message with the path."""
    try:
        yield
    except InputError as error:
        raise error.about(path) from error
    except UnicodeDecodeError as error:
        line = line_at(error.object, error.start)
        raise InputError(f"{path}: line {line} is not UTF-8 text; save the file with the encoding UTF-8") from error


@contextmanager
def parsing(kind: str, *failures: type[Exception]) -> Iterator[None]:
    """Reports a reader's ValueError, or one of `failures`, as a damaged file."""
    caught: tuple[type[Exception], ...] = (ValueError, *failures)
    try:
        yield
    except (InputError, UnicodeDecodeError):
        raise
    except caught as error:
        reason = " ".join(str(error).split())[:160] or type(error).__name__
        raise InputError(f"truncated or not a valid {kind} ({reason})") from error
