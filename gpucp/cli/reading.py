"""From the command's options to its graph and its node table."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

from gpucp.errors import InputError
from gpucp.graph.graph import Graph
from gpucp.io.files import as_path, format_suffix
from gpucp.io.graphs import read_graph
from gpucp.io.packages import SUFFIXES_WITH_SHEETS
from gpucp.io.rdsat import rdsat_columns
from gpucp.io.tables import read_table
from gpucp.tables.names import loosely

READING_OPTIONS = ("missing", "decimal", "sheet", "encoding", "exclude", "categories", "day_first", "value_labels")
# In the order of the names that --sheet takes.
FILES = ("edges", "survey", "crawl", "trace", "nodes", "roster")
WITH_ATTRIBUTES = (".graphml", ".gexf", ".gml", ".xml")


def graph_of(options: Namespace) -> Graph:
    if options.edges is None:
        raise InputError("name the graph's file (EDGES), or a field sample such as --survey")
    if options.edge_columns is not None and len(options.edge_columns) < 2:
        raise InputError(f"--edge-columns takes two names or more, got {len(options.edge_columns)}")
    source, *targets = options.edge_columns or (None,)
    return read_graph(
        options.edges, directed=options.directed, header=options.header, source=source, target=targets,
        weight=options.weight, network=options.network, matrix=options.matrix, node_name=options.node_name,
        nobody=options.nobody, device=options.device, **reading_of(options, "edges"),
    )  # fmt: skip


def table_of(options: Namespace, first: str = "nodes") -> Any:
    """The file that `first` names, or else the survey, or else the node attributes in the graph's file."""
    given = {name: value for name, value in vars(options).items() if value is not None}
    has_attributes = "edges" in given and format_suffix(as_path(options.edges)) in WITH_ATTRIBUTES
    if not (file := next((name for name in (first, "survey", *["edges"] * has_attributes) if name in given), None)):
        raise InputError("--nodes must name the node table")
    recruiting = [given[name] for name in ("recruiter", "coupon") if name in given] + given.get("issued", [])
    missing = missing_of(options)
    if file == "survey":
        recruiting = recruiting or rdsat_columns()[2:]
    else:
        own = set(map(loosely, recruiting))
        missing = {name: codes for name, codes in missing.items() if name is None or loosely(name) not in own}
    # With --features, a doubt about a column that no option names does not stop the run.
    features = getattr(options, "features", [])
    needed = [options.target] * ("target" in given and file != "roster")
    needed += [options.degree_column] if file == "survey" and "degree_column" in given else []
    needed += [options.by] if given.get("by", "class") not in ("class", "degree", "wave") else []
    return read_table(
        given[file], text_columns=[*[options.id] * ("id" in given), *recruiting],
        columns=None if features is None else [*features, *needed],
        optional_columns=["degree", *named_columns(options)], missing=missing,
        node_name=options.node_name, **reading_of(options, file),
        **{name: given[name] for name in ("exclude", "categories", "day_first", "value_labels") if name in given},
    )  # fmt: skip


def named_columns(options: Namespace) -> list[str]:
    """Every text among the options' values, which includes each column that one names."""
    values = [each for value in vars(options).values() for each in (value if isinstance(value, list) else [value])]
    return [value for value in values if isinstance(value, str)]


def reading_of(options: Namespace, file: str) -> dict[str, Any]:
    """The sheet, encoding and decimal mark for one of FILES, where they are given."""
    paths = {name: path for name in FILES if (path := getattr(options, name, None)) is not None}
    books = [name for name, path in paths.items() if format_suffix(as_path(path)) in SUFFIXES_WITH_SHEETS]
    if options.sheet is not None and len(options.sheet) != len(books):
        files = ", then ".join("EDGES" if name == "edges" else f"--{name}" for name in books)
        raise InputError(f"--sheet takes a name for each workbook: {files or 'there is none'}")
    sheet = dict(zip(books, options.sheet or (), strict=False)).get(file)
    reading = {"sheet": sheet, "encoding": options.encoding, "decimal": options.decimal}
    return {name: value for name, value in reading.items() if value is not None}


def missing_of(options: Namespace) -> dict[str | None, list[str]]:
    """Each --missing is codes such as 98,99 for all columns, or age=98,99 for one."""
    missing: dict[str | None, list[str]] = {}
    for text in options.missing or ():
        column, _, codes = text.rpartition("=")
        missing.setdefault(column or None, []).extend(codes.split(","))
    return missing
