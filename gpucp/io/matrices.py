"""Adjacency matrices: in Matrix Market, in SciPy's .npz, and written out with or without labels."""

from __future__ import annotations

import io
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucp.backend import Array
from gpucp.errors import InputError, name_some
from gpucp.io.delimited import NUMBER, Delimited, is_word
from gpucp.io.edge_columns import known_ends
from gpucp.io.edges import Choices, Edges, numbered_nodes
from gpucp.io.files import parsing
from gpucp.tables import arrow, cells
from gpucp.tables.arrow import Column
from gpucp.tables.names import loosely

# An edge list has up to this many columns of numbers, so a square of them may be one.
WIDEST_EDGE_LIST = 4


def read_npz(data: bytes) -> Any:
    import zipfile
    import zlib

    from scipy.sparse import load_npz

    damaged = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
    with parsing("SciPy sparse .npz file", *damaged, KeyError, TypeError, AttributeError):
        if not zipfile.is_zipfile(io.BytesIO(data)):
            raise ValueError("not a whole zip archive")
        return load_npz(io.BytesIO(data))


def read_matrix_market(data: bytes, choices: Choices) -> Edges:
    """Nodes keep the file's numbers, which start at 1."""
    from scipy.io import mminfo, mmread
    from scipy.sparse import coo_array

    data = b"%%" + data.lstrip(b"%") + b"\n"  # Network Repository's banners have a single %
    data = _with_size_line(data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data)
    with parsing("Matrix Market file", OverflowError, RuntimeError):
        rows, columns, entries, _, field, symmetry = mminfo(io.BytesIO(data))
        if rows != columns or field == "complex":
            raise InputError(f"an adjacency matrix is real and square, not {field} and {rows} by {columns}")
        if entries > len(data):
            raise InputError(f"truncated: it declares {entries:,} entries in {len(data):,} bytes")
        nodes = numbered_nodes(rows)
        matrix = coo_array(mmread(io.BytesIO(data)))
    two_way = symmetry != "general" or ((by_row := matrix.tocsr()) != by_row.T).nnz == 0
    return _entries(matrix.row, matrix.col, matrix.data, two_way, nodes, choices)


def _with_size_line(data: bytes) -> bytes:
    """Network Repository puts the size in a comment."""
    if found := re.match(rb"(?:%.*\n)*?(%) *(\d+) +\2 +(\d{1,18}) *\n(?!%)", data):
        n_lines = data[found.end() :].rstrip().count(b"\n") + 1
        if n_lines <= int(found[3]):
            return data[: found.start(1)] + data[found.end(1) :]
    if re.match(rb"(?i).*coordinate.*\n(?:%.*\n)*\d+[ \t]+\d+[ \t]*\n", data):
        raise InputError("the line with the numbers of rows, columns and entries is missing below the comments")
    return data


def _entries(rows: Array, columns: Array, values: Array, two_way: bool, nodes: Array, choices: Choices) -> Edges:
    """A matrix is undirected if it is symmetric, and unweighted if it holds only 0 and 1."""
    kept = (values != 0) & ((rows >= columns) | (not two_way))
    weights = None if choices.weight is False or (values[kept] == 1).all() else values[kept]
    return Edges(nodes[rows[kept]], nodes[columns[kept]], weights, two_way, nodes)


def edges_of_square(text: Delimited, choices: Choices) -> Edges | None:
    """The edges of a matrix that is written out, or None if the text is something else."""
    top = text.names()
    may_be_square = text.width >= max(3, len(text.rest)) and choices.source is None
    if not (choices.matrix or (choices.matrix is None and may_be_square)):
        return None
    try:
        labels, columns = _labels_and_cells(top, text.read_text(text.first.end, ()), choices.header)
        matrix = _numbers(columns, text.delimiter, choices.decimal)
    except InputError:
        if choices.matrix:
            raise
        return None
    two_way = bool((matrix == matrix.T).all())
    is_hollow, is_binary = not matrix.diagonal().any(), np.isin(matrix, (0, 1)).all()
    has_sides = labels is not None and len(labels) == len(text.rest) < text.width and all(map(is_word, labels))
    has_fractions = two_way and (matrix[:, 0] % 1).any()
    is_wide, names_ends = len(matrix) > WIDEST_EDGE_LIST, bool(known_ends(top)) or "id" in map(loosely, top)
    is_evident = sum((is_hollow or is_binary or has_fractions, is_wide, not names_ends)) >= 2
    if not (choices.matrix or has_sides or (is_evident and len(matrix) > 2)):
        return None
    rows, columns_ = np.nonzero(matrix)
    nodes = np.arange(len(matrix)) if labels is None else np.array(labels, object)
    return _entries(rows, columns_, matrix[rows, columns_], two_way, nodes, choices)


def _labels_and_cells(
    top: list[str], below: list[Column], header: bool | None
) -> tuple[list[str] | None, list[Column]]:
    """Labels may be above, at the left, both or neither. The columns come in the order of the rows."""
    width, left = len(top), [label or "" for label in below[0].to_pylist()]
    if len(left) == width and _are_labels(top):
        return top, below
    if len(left) == width - 1 > 0 and _are_labels(left) and header is not False:
        # R makes X1 of 1, and Ann.Lee of Ann Lee. It numbers the rows where only the columns have names.
        above = [re.sub(r"^[XV](?=\d)", "", label) for label in top[1:]]
        counts = left in ([str(i + start) for i in range(len(left))] for start in (0, 1))
        if not NUMBER.fullmatch(top[0]) or header or (counts and above == left):
            for spell in (str, loosely):
                for names in (top[1:], above):
                    column_of = dict(zip(map(spell, names), below[1:], strict=True))
                    if len(column_of) == len(left) and column_of.keys() == set(map(spell, left)):
                        return left, [column_of[spell(label)] for label in left]
            if counts and not top[0] and _are_labels(top[1:]) and all(map(is_word, top[1:])):
                return top[1:], below[1:]
            if top[0] or any(map(is_word, left)):
                raise InputError(
                    f"the rows {name_some(left, 3)} and the columns {name_some(top[1:], 3)} are not the same nodes; "
                    "two-mode tables are not read"
                )
    whole = [
        pa.concat_arrays([cells.tidy(arrow.from_texts([cell])), column])
        for cell, column in zip(top, below, strict=True)
    ]
    if len(left) == width - 1:
        return None, whole
    if len(left) == width - 2 >= 0 and _are_labels(labels := [top[0], *left]):
        return labels, whole[1:]
    raise InputError(f"an adjacency matrix is square, not {len(left) + 1:,} by {width:,}; two-mode tables are not read")


def _are_labels(cells: list[str]) -> bool:
    return all(cells) and len(set(cells)) == len(cells)


def _numbers(columns: list[Column], delimiter: str, decimal: str | None) -> Array:
    """An empty cell is no edge, and the diagonal may hold any mark."""
    n = len(columns)
    hashed = pc.dictionary_encode(pa.concat_arrays(columns))
    codes = arrow.to_numpy(hashed.indices, fill=-1).reshape(n, n).T
    # A triangle that is filled in, opposite one that is empty, stands for both.
    for triangle in (np.tri(n, k=-1, dtype=bool), np.tri(n, k=-1, dtype=bool).T):
        if (codes[triangle] >= 0).all() and (codes[triangle.T] < 0).all():
            codes = np.maximum(codes, codes.T)
    texts = hashed.dictionary
    is_mark = ~arrow.matches(texts, f"{cells.ANY_NUMBER}|(?i:true|false)")
    off_diagonal = np.bincount(codes[~np.eye(n, dtype=bool)] + 1, minlength=len(texts) + 1)[1:] > 0
    texts = arrow.without(texts, is_mark & ~off_diagonal)
    decimals, doubts = cells.choose_decimals({"the matrix": texts}, delimiter, decimal)
    if doubts:
        raise doubts["the matrix"]
    values = cells.typed(texts, decimals.get("the matrix"))
    if not (arrow.is_number(values) or pa.types.is_boolean(values.type)):
        strays = name_some(arrow.to_numpy(texts)[is_mark & off_diagonal], 3)
        raise InputError(f"the matrix holds {strays or 'text'}, not only numbers")
    matrix: Array = np.append(arrow.to_numpy(values), 0.0)[codes]
    return matrix
