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
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

from gpucp.errors import InputError, name_some
from gpucp.io.unread import check_suffix

PathLike: TypeAlias = str | os.PathLike[str]

DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}
PARQUET_SUFFIXES = (".parquet", ".pq")


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "gpucp")
    return Path(os.environ.get("GPUCP_CACHE") or default).expanduser()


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
    check_suffix(format_suffix(path))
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


def as_utf8(data: bytes, encoding: str | None) -> tuple[bytes, list[str]]:
    """A text file without its byte-order mark, and a note if its encoding was assumed."""
    if encoding is not None:
        try:
            return data.decode(encoding).removeprefix("\ufeff").encode(), []
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"encoding={encoding!r} does not fit: {error}", f"encoding={encoding!r}") from error
    if data.isascii():
        return data, []

    from bs4.dammit import UnicodeDammit

    found = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "latin-1"])
    if found.original_encoding == "latin-1":  # any bytes pass as that
        raise InputError("not UTF-8, UTF-16 or Windows-1252; if it is text, name its encoding=", "encoding=")
    return (found.unicode_markup or "").encode(), ["read as Windows-1252"] * (found.original_encoding == "windows-1252")


def choose_one(names: list[str], wanted: Any, parameter: str, kind: str) -> str:
    """Which of the sheets or networks in a file to read."""
    if wanted is None and len(names) == 1:
        return names[0]
    if wanted is None:
        example = f"{parameter}={names[0]!r}"
        raise InputError(f"the file has several {kind}, {name_some(names, 12)}; choose, as with {example}", example)
    if not isinstance(wanted, str | int) or str(wanted) not in names:
        raise InputError(f"{parameter}= must be one of {name_some(names, 12)}, got {wanted!r}", f"{parameter}=")
    return str(wanted)


def from_extra(module: str, suffix: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f'{suffix} files need the extra "files": pip install ".[files]" in a clone') from error


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Starts every InputError's message with the path."""
    try:
        yield
    except InputError as error:
        raise error.about(path) from error


@contextmanager
def parsing(kind: str, *failures: type[Exception]) -> Iterator[None]:
    """Reports a reader's ValueError, or one of `failures`, as a damaged file."""
    caught: tuple[type[Exception], ...] = (ValueError, *failures)
    try:
        yield
    except InputError:
        raise
    except caught as error:
        reason = " ".join(str(error).split())[:160] or type(error).__name__
        raise InputError(f"truncated or not a valid {kind} ({reason})") from error
