"""Opens input files, and turns what libraries raise about them into one line that names the file."""

from __future__ import annotations

import bz2
import codecs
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

PathLike: TypeAlias = str | os.PathLike[str]

DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}
PARQUET_SUFFIXES = (".parquet", ".pq")
# fmt: off
UNREAD_SUFFIXES = (
    ".zip", ".tar", ".tgz", ".7z", ".rar", ".zst", ".json", ".jsonl", ".cyjs", ".npy", ".pkl", ".pickle", ".gpickle",
    ".pt", ".mat", ".h5", ".hdf5", ".sqlite", ".db", ".sas7bdat", ".xpt", ".por", ".numbers", ".gephi", ".gt", ".g6",
    ".s6", ".graph", ".metis", ".lgl", ".tlp", ".##h", ".##d", ".pdf", ".docx", ".html",
)
# fmt: on
# Formats that are not read, by how their text begins.
UNREAD_OPENINGS = {
    "UCINET DL": rb"(?i)\s*dl[\s,]+(?:n[rcm]?\s*=|n\s+\d|format\b)",
    "NetDraw VNA": rb"(?i)\s*\*(?:node|tie) data",
    "Graphviz DOT": rb'(?i)\s*(?:(?://|#).*\s+)*(?:strict\s+)?(?:di)?graph\s*(?:"[^"]*"|\w*)\s*\{',
    "GUESS GDF": rb"(?i)\s*nodedef>",
    "LEDA": rb"\s*(?:#.*\s+)*LEDA\.GRAPH",
    "DIMACS": rb"(?:c\b.*\s+)*p [a-z]+ \d+ \d+",
    "JSON": rb'\s*(?:\[\s*)?\{\s*"',
    "HTML": rb"(?i)\s*<(?:!doctype html|html)",
}
SAY_EXPORT = "unpack it, or save it as CSV"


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
        raise InputError(f"{suffix} files are not read; {SAY_EXPORT}")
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
    notes = []
    if encoding is not None:
        try:
            # The command has one encoding for all its files, and plain ASCII is not UTF-16.
            is_plain = codecs.lookup(encoding).name.startswith("utf-16") and data.isascii() and b"\0" not in data
            data = data.decode("ascii" if is_plain else encoding).removeprefix("\ufeff").encode()
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"encoding={encoding!r} does not fit: {error}", f"encoding={encoding!r}") from error
    elif not data.isascii():
        from bs4.dammit import UnicodeDammit

        # It goes by a byte-order mark and then by this order, where statistical detectors misread short files.
        found = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "latin-1"])
        data = (found.unicode_markup or "").encode()
        if found.original_encoding == "latin-1":
            raise InputError("not UTF-8, UTF-16 or Windows-1252; if it is text, name its encoding=", "encoding=")
        notes = ["read as Windows-1252"] * (found.original_encoding == "windows-1252")
    if (nul := data.find(b"\0")) >= 0:
        raise InputError(
            f"line {line_at(data, nul)} holds a NUL: the format is not one that is read, or the text needs encoding=",
            "encoding=",
        )
    for name, opening in UNREAD_OPENINGS.items():
        if re.match(opening, data[:4096]):
            raise InputError(f"{name} files are not read; save it as CSV or GraphML")
    return data, notes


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


def line_at(data: bytes, offset: int) -> int:
    return len((data[:offset] + b".").splitlines())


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
