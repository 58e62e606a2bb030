"""The real Twitch networks: Twitch Gamers (Rozemberczki and Sarkar, 2021) and MUSAE (Rozemberczki et al., 2021)."""

from __future__ import annotations

import os
import sys
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np

from gpucp.backend import Array, get_device
from gpucp.datasets.dataset import Dataset
from gpucp.errors import InputError, name_some
from gpucp.graph.graph import Graph
from gpucp.io.files import cache_folder
from gpucp.tables.ids import NodeIds

GAMERS_URL = "https://snap.stanford.edu/data/twitch_gamers.zip"
GAMERS_ZIP = "twitch_gamers.zip"
GAMERS_EDGES = "large_twitch_edges.csv"
GAMERS_NODES = "large_twitch_features.csv"
GAMERS_FEATURES = ("english", "mature", "affiliate", "life_time")
MUSAE_FEATURES = ("days", "mature", "partner")


def twitch_gamers(
    path: str | os.PathLike[str] | None = None, *, download: bool = True, device: str = "auto"
) -> Dataset:
    """Twitch Gamers, from a folder or zip that holds its two CSV files at any depth.

    Without `path`, the cached zip is read. If there is none and `download` is true, it is fetched from SNAP first.
    """
    device = get_device(device).name
    if path is None and (path := cached_twitch_gamers()) is None:
        if not download:
            raise InputError(f"Twitch Gamers is not in {cache_folder()}: give its path, or allow the download")
        path = _download()
    source = Path(path).expanduser()
    types = dict.fromkeys(("views", "mature", "affiliate", "life_time"), "float64") | {"language": "string"}
    nodes = _read_nodes(source, [GAMERS_NODES], "numeric_id", types)
    graph = _read_edges(source, [GAMERS_EDGES], ("numeric_id_1", "numeric_id_2"), len(nodes["views"]), device)
    languages = nodes["language"].astype(str)
    nodes["english"] = languages == "EN"
    X = np.column_stack([nodes[name] for name in GAMERS_FEATURES])
    return Dataset("Twitch Gamers", False, graph, X, nodes["views"], GAMERS_FEATURES, "views", languages=languages)


def cached_twitch_gamers() -> Path | None:
    """The downloaded zip, or None if there is none. Nothing is fetched."""
    path = cache_folder() / GAMERS_ZIP
    return path if path.is_file() else None


def musae_twitch(folder: str | os.PathLike[str], language: str, *, device: str = "auto") -> Dataset:
    """One language's network, such as "DE", from a folder or zip that holds DE_edges.csv and DE_target.csv."""
    source, language = Path(folder).expanduser(), str(language).upper()

    def names(part: str) -> list[str]:
        return [f"{prefix}{language}_{part}.csv" for prefix in ("", "musae_")]

    types = {"views": "float64", "days": "float64", "mature": "bool", "partner": "bool"}
    # The edges use `new_id`. The column called `id` is Twitch's own account number.
    nodes = _read_nodes(source, names("target"), "new_id", types)
    graph = _read_edges(source, names("edges"), ("from", "to"), len(nodes["views"]), device)
    X = np.column_stack([nodes[name] for name in MUSAE_FEATURES])
    return Dataset(f"Twitch {language}", False, graph, X, nodes["views"], MUSAE_FEATURES, "views")


def _download() -> Path:
    try:
        import pooch
    except ImportError as error:
        raise InputError('downloading Twitch Gamers needs Pooch: pip install ".[datasets]"') from error

    def fetch_and_check(url: str, temporary: str, store: Any) -> None:
        pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=2**16)(url, temporary, store)
        # There is no known hash, so this keeps an error page or a cut-off file out of the cache.
        with zipfile.ZipFile(temporary) as archive:
            held = {PurePosixPath(member).name for member in archive.namelist()}
            if archive.testzip() or not held >= {GAMERS_EDGES, GAMERS_NODES}:
                raise zipfile.BadZipFile(f"it does not hold sound copies of {GAMERS_EDGES} and {GAMERS_NODES}")

    store = pooch.create(cache_folder(), "", registry={GAMERS_ZIP: None}, urls={GAMERS_ZIP: GAMERS_URL})
    try:
        return Path(store.fetch(GAMERS_ZIP, downloader=fetch_and_check))
    except (OSError, zipfile.BadZipFile, zlib.error) as error:  # the errors of requests are OSErrors
        reason = str(error).partition("\n")[0]
        raise InputError(f"cannot download {GAMERS_URL} ({reason}): fetch it yourself and give its path") from error


def _read_nodes(source: Path, names: list[str], id_column: str, types: dict[str, str]) -> dict[str, Array]:
    """The columns in node order. Identical repeated rows collapse."""
    label, columns = _read_columns(source, names, types | {id_column: "int64"})
    ids, first_rows, node_of_row = np.unique(columns[id_column], return_index=True, return_inverse=True)
    differs = np.any([column != column[first_rows][node_of_row] for column in columns.values()], axis=0)
    if differs.any():
        raise InputError(
            f"{label}: the rows for {id_column} {name_some(np.unique(ids[node_of_row[differs]]))} conflict"
        )
    if len(absent := np.setdiff1d(np.arange(len(ids)), ids)):
        raise InputError(f"{label}: {id_column} must count from 0, but there is no row for {name_some(absent)}")
    return {name: column[first_rows] for name, column in columns.items()}


def _read_edges(source: Path, names: list[str], ends: tuple[str, str], n_nodes: int, device: str) -> Graph:
    label, columns = _read_columns(source, names, dict.fromkeys(ends, "int32"))
    for column in columns.values():
        if len(unknown := column[(column < 0) | (column >= n_nodes)]):
            raise InputError(f"{label}: the node table has no row for {name_some(np.unique(unknown))}")
    sources, targets = columns.values()
    return Graph.from_indices(sources, targets, NodeIds.row_numbers(n_nodes), directed=False, device=device)


def _read_columns(source: Path, names: list[str], types: dict[str, str]) -> tuple[str, dict[str, Array]]:
    """The file's name for messages, and its columns. The layout is fixed, so nothing is guessed."""
    import pyarrow as pa
    from pyarrow import csv

    label = str(source)
    options = csv.ConvertOptions(column_types=types, include_columns=list(types))
    try:
        with _open_member(source, names) as (label, file):
            table = csv.read_csv(file, convert_options=options)
    except (OSError, zipfile.BadZipFile, zlib.error, pa.ArrowException) as error:
        raise InputError(f"{label} cannot be read: {str(error).splitlines()[0]}") from error
    if not table.num_rows:
        raise InputError(f"{label} has no rows")
    if incomplete := [name for name in types if table[name].null_count]:
        raise InputError(f"{label}: values are missing in column {name_some(incomplete)}")
    return label, {name: table[name].to_numpy() for name in types}


@contextmanager
def _open_member(source: Path, names: Collection[str]) -> Iterator[tuple[str, IO[bytes]]]:
    """The one file in a folder or zip whose base name is among `names`."""
    with ExitStack() as stack:
        archive = None if source.is_dir() else stack.enter_context(zipfile.ZipFile(source))
        members = archive.namelist() if archive else [p.relative_to(source).as_posix() for p in source.rglob("*.csv")]
        found = sorted(member for member in members if PurePosixPath(member).name in names)
        if len(found) != 1:
            held = name_some(found) if found else "none"
            raise InputError(f"{source} must hold one file named {' or '.join(names)}, and it holds {held}")
        path = source / found[0]
        yield str(path), stack.enter_context(archive.open(found[0]) if archive else path.open("rb"))
