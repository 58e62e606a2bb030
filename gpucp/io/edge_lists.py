"""Edge lists in delimited text and Parquet: whether there is a header, which columns are the ends, and
what SNAP's and KONECT's comments and Gephi's Type column declare."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucp.backend import Array, get_device
from gpucp.errors import InputError, name_some
from gpucp.graph.edges import check_node_count
from gpucp.io.delimited import NUMBER, Delimited, is_word
from gpucp.tables import arrow, cells
from gpucp.tables.arrow import Column
from gpucp.tables.names import find_column, is_unnamed, refuse_repeated_names

WeightChoice: TypeAlias = str | Literal[False] | None

SAY_HEADER = "pass header=True or header=False (--header or --no-header)"
SAY_COLUMNS = "name the two ends with source= and target= (--edge-columns)"
SAY_NO_WEIGHT = "correct it, or pass weight=False (--no-weight)"
SOURCE_WORDS = {"source", "src", "from", "sender", "ego", "follower", "origin", "recruiter", "nominator", "citing"}
TARGET_WORDS = {"target", "tgt", "dst", "dest", "destination", "to", "receiver", "recipient", "alter", "followee"}
TARGET_WORDS |= {"followed", "friend", "recruit", "nominee", "cited", "neighbor", "neighbour"}
NODE_WORDS = {"id", "node", "vertex", "user", "name", "person", "actor", "author"}
WEIGHT_NAMES = ("weight", "weights")
OTHER_NAMES = (*WEIGHT_NAMES, "type", "time", "timestamp", "date", "label", "count", "value")
STRAY_WORD_ROWS = 2


@dataclass(frozen=True)
class Edges:
    """A file's edges, as ids."""

    sources: Any
    targets: Any
    weights: Array | None = None
    two_way: Array | bool | None = None  # what the file declares, for all edges or for each
    nodes: Any = ()


@dataclass(frozen=True)
class Choices:
    """What the user said about the columns."""

    header: bool | None = None
    source: str | None = None
    target: str | None = None
    weight: WeightChoice = None


def edges_of_table(table: Any, choices: Choices) -> Edges:
    names = table.column_names
    refuse_repeated_names(names)
    (source, target), weight = _choose_ends(names, choices), _choose_weight(names, choices, named=True)
    kind = _position(names, "type")
    return Edges(
        _ids(table.column(source), names[source]),
        _ids(table.column(target), names[target]),
        None if weight is None else _weights(table.column(weight), names[weight], ","),
        None if kind is None else _two_way(table.column(kind)),
    )


def edges_of_text(text: Delimited, choices: Choices) -> Edges:
    comments = "\n".join(text.comments).lower()
    if re.match(r"%\s*bip\b", comments):
        raise InputError("this KONECT graph is bipartite, so an id means different nodes in its two columns")
    _skip_to_known_header(text)
    has_header = _has_header(text, choices)
    if text.titles and not has_header:
        raise InputError(f"{text.titles[0]} is neither a comment nor an edge of {text.width} fields")
    names, named = _names(text, has_header)
    ends, weight = _choose_ends(names, choices, named), _choose_weight(names, choices, named)
    if not named and choices.weight is None and weight is not None:
        is_numeric = NUMBER.fullmatch(text.first.cells[weight]) or weight in text.numeric_columns
        weight = weight if is_numeric and not re.match(r"%\s*a?sym\s+unweighted", comments) else None
    kind = _position(names, "type")
    others = [i for i in (weight, kind) if i is not None and i not in ends]

    start = text.first.end if has_header else text.first.start
    numeric = not text.rest or set(ends) <= set(text.numeric_columns)
    quick = text.read_integers(start, ends, others) if numeric else None
    columns = dict(zip([*ends, *others], quick, strict=True) if quick else enumerate(text.read_text(start)))
    if not named and choices.source is None and _is_square_of_bits(text):
        raise InputError(
            f"{text.width} rows of {text.width} values look like an adjacency matrix; if not, {SAY_COLUMNS}"
        )
    sources, targets = (_ids(cells.id_text(columns[i]) if not quick else columns[i], names[i]) for i in ends)
    if not quick:
        _check_words(sources, targets, [names[i] for i in ends] if has_header else [], text, choices)
    weights = None if weight is None else _weights(columns[weight], names[weight], text.delimiter)
    two_way = None if kind is None else _two_way(columns[kind])
    _check_declared_count(comments, len(sources))
    nodes = _declared_nodes(comments, sources, targets) if quick else ()
    return Edges(sources, targets, weights, _declared_two_way(comments) if two_way is None else two_way, nodes)


def _is_square_of_bits(text: Delimited) -> bool:
    rows = [text.first, *text.rest]
    return len(rows) == text.width > 2 and all(cell in ("0", "1") for row in rows for cell in row.cells)


def _names(text: Delimited, has_header: bool) -> tuple[list[str], bool]:
    """The column names, and whether they are the file's own. Without a header they are "1", "2" and so on."""
    if has_header:
        names = text.names()
        refuse_repeated_names(filter(None, names))
        unnamed = [i for i, name in enumerate(names) if not name and i]
        return [f"Unnamed: {i}" if i in unnamed else name for i, name in enumerate(names)], True
    for comment in reversed(text.comments):
        names = text.split(comment.lstrip("#% "))
        if len(names) == text.width and _known_ends(names):
            return names, True
    return [str(i + 1) for i in range(text.width)], False


def _skip_to_known_header(text: Delimited) -> None:
    """Above two columns of numbers, a note such as "Exported,today" is as full as the header."""
    for count, row in enumerate([text.first, *text.rest]):
        if any(map(NUMBER.fullmatch, row.cells)):
            return
        if (ends := _known_ends(row.cells)) and len(row.cells) == text.width:
            text.skip(count if set(ends) <= set(text.numeric_columns) else 0)
            return


def _has_header(text: Delimited, choices: Choices) -> bool:
    if choices.header is not None:
        return choices.header
    first = text.names()
    if len(text.first.cells) < text.width:
        return True
    if not first[0] and (all(map(is_word, first[1:])) or first[1:3] == ["0", "1"]):  # row names from R or pandas
        return True
    asked = {str(name).casefold() for name in (choices.source, choices.target)}
    if asked <= {name.casefold() for name in first if is_word(name)}:
        return True
    above_numbers = [first[i] for i in text.numeric_columns]
    known = _known_ends(first)
    mixed = any(map(NUMBER.fullmatch, first)) or any(
        is_word(row.cells[i]) for row in text.rest if len(row.cells) == text.width for i in text.numeric_columns
    )
    if above_numbers and all(map(is_word, above_numbers)) and (known or not mixed):
        return True
    if not any(map(is_word, first)) or (above_numbers and not any(map(is_word, above_numbers)) and not known):
        return False

    # An id that comes again, or that is shaped like the others, shows an edge.
    shapes = {re.sub(r"\d+", "0", cell) for row in text.rest for cell in row.cells[:2]}
    if all(re.search(r"\d", cell) and re.sub(r"\d+", "0", cell) in shapes for cell in first[:2]):
        return False
    if known:
        return True
    if not above_numbers:
        wanted = arrow.from_texts(first[:2])
        if any(pc.any(pc.is_in(column, value_set=wanted)).as_py() for column in text.read_text(text.first.end)[:2]):
            return False
    raise InputError(f"{text.first} could be a header or an edge; {SAY_HEADER}")


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W\da-zA-Z_]+", name)]


def _known_ends(names: list[str]) -> tuple[int, int] | None:
    """The positions of two names such as from and to, FromNodeId and ToNodeId, or id1 and id2."""
    words = [_words(name) for name in names]
    exact = [set(name) - NODE_WORDS - {"numeric"} for name in words]
    sources = [i for i, name in enumerate(exact) if len(name) == 1 and name <= SOURCE_WORDS]
    targets = [i for i, name in enumerate(exact) if len(name) == 1 and name <= TARGET_WORDS]
    nodes = [i for i, name in enumerate(exact) if words[i] and not name]
    if len(sources) == len(targets) == 1:
        return sources[0], targets[0]
    for plain in (("source", "target"), ("from", "to"), ("u", "v"), ("i", "j")):
        if all([word] in words for word in plain):
            return words.index([plain[0]]), words.index([plain[1]])
    for i, name in enumerate(words):
        partner = [*name[:-1], {"1": "2", "a": "b"}.get(name[-1], "")] if name else []
        if set(name[:-1]) & NODE_WORDS and partner in words:
            return i, words.index(partner)
    return (nodes[0], targets[0]) if len(nodes) == len(targets) == 1 and not sources else None


def _choose_ends(names: list[str], choices: Choices, named: bool = True) -> tuple[int, int]:
    if (choices.source is None) != (choices.target is None):
        raise InputError(f"{SAY_COLUMNS}, not just one of them")
    if choices.source is not None and choices.target is not None:
        source, target = (names.index(find_column(names, end, "the file")) for end in (choices.source, choices.target))
        if source == target:
            raise InputError(f"source and target are both the column {names[source]!r}")
        return source, target
    if len(names) < 2:
        raise InputError("an edge list needs two columns, separated by commas, semicolons, tabs or spaces")
    if not named and len(names) <= 4:
        return 0, 1
    if ends := _known_ends(names):
        return ends
    others = (*OTHER_NAMES, str(choices.weight).casefold())
    left = [i for i, name in enumerate(names) if not is_unnamed(name) and name.casefold() not in others]
    one_end_absent = len(names) > 2 and any(name.casefold() in ("source", "target", "from", "to") for name in names)
    if len(left) != 2 or one_end_absent:
        raise InputError(f"the columns are {name_some(names, 12)}; {SAY_COLUMNS}")
    return (left[1], left[0]) if names[left[1]].casefold() in SOURCE_WORDS else (left[0], left[1])


def _choose_weight(names: list[str], choices: Choices, named: bool) -> int | None:
    if choices.weight is False:
        return None
    if choices.weight is not None:
        return names.index(find_column(names, choices.weight, "the file"))
    if named:
        return _position(names, *WEIGHT_NAMES)
    return 2 if len(names) > 2 and "3" not in (str(choices.source), str(choices.target)) else None


def _position(names: list[str], *wanted: str) -> int | None:
    return next((i for i, name in enumerate(names) if name.casefold() in wanted), None)


def _ids(column: Column, name: str) -> Any:
    if column.null_count:
        rows = name_some(np.flatnonzero(arrow.nulls(column)) + 1)
        raise InputError(f'column {name!r} has no id in edge {rows} (if "NA" is an id, put it in double quotes)')
    return arrow.to_numpy(column) if arrow.is_number(column) else arrow.plain(column)


def _check_words(sources: Column, targets: Column, header: list[str], text: Delimited, choices: Choices) -> None:
    """Refuses text that would silently become a node: a second header, a row of units, a spreadsheet's error."""
    if header:
        in_both = [arrow.to_numpy(pc.is_in(end, value_set=arrow.from_texts(header))) for end in (sources, targets)]
        if (again := in_both[0] & in_both[1]).any():
            raise InputError(f"the header comes again as edge {name_some(np.flatnonzero(again) + 1)}; remove it there")
        if choices.header is None and choices.source is None and (in_both[0] | in_both[1]).any():
            raise InputError(f"{text.first} looks like a header, but its names are also nodes; {SAY_HEADER}")
    if choices.source is None and text.numeric_columns:
        words = [~arrow.matches(end, r"-?[0-9]+(?:\.0+|(?:\.[0-9]+)?[eE]\+[0-9]+)?") for end in (sources, targets)]
        rows = np.flatnonzero(words[0] | words[1])
        if 0 < len(rows) <= STRAY_WORD_ROWS and len(sources) >= 5 * len(rows):
            stray = (sources if words[0][rows[0]] else targets)[int(rows[0])].as_py()
            raise InputError(f"edge {rows[0] + 1} has {stray!r} among integer ids; if it is an id, {SAY_COLUMNS}")


def _weights(column: Column, name: str, delimiter: str) -> Array | None:
    column = arrow.plain(column)
    if column.null_count == len(column):
        return None
    if arrow.is_text(column):
        try:
            column = column.cast(pa.float64()) if delimiter != ";" else _marked_numbers(column, name, delimiter)
        except pa.ArrowInvalid:
            column = _marked_numbers(column, name, delimiter)
    elif not (arrow.is_number(column) or pa.types.is_decimal(column.type) or pa.types.is_boolean(column.type)):
        raise InputError(f"column {name!r} holds {column.type}, not weights")
    weights = arrow.to_numpy(column.cast(pa.float64(), safe=False), np.nan)
    if not np.isfinite(weights).all():
        rows = name_some(np.flatnonzero(~np.isfinite(weights)) + 1)
        raise InputError(f"column {name!r}: the weight is missing or infinite in edge {rows}; {SAY_NO_WEIGHT}")
    return weights


def _marked_numbers(column: Column, name: str, delimiter: str) -> Column:
    numbers = cells.as_numbers(column, cells.choose_decimals({name: column}, delimiter).get(name, "."))
    if numbers is None:
        row = int(np.argmax(~arrow.matches(column, cells.NUMBER) & ~arrow.nulls(column)))
        raise InputError(f"column {name!r}: the weight {column[row].as_py()!r} of edge {row + 1} is not a number")
    return numbers


def _two_way(kinds: Column) -> Array | None:
    """Gephi's Type column. One that says other things is not about direction."""
    kinds = arrow.plain(kinds)
    if not arrow.is_text(kinds):
        return None
    two_way, one_way = arrow.matches(kinds, "(?i:undirected|mutual)"), arrow.matches(kinds, "(?i:directed)")
    if not (one_way | arrow.matches(kinds, "(?i:undirected)")).any():
        return None
    if (unknown := ~(one_way | two_way)).any():
        raise InputError(
            f"the Type of edge {name_some(np.flatnonzero(unknown) + 1)} is neither Directed nor Undirected"
        )
    return two_way


def _declared_two_way(comments: str) -> bool | None:
    declared = re.search(r"(?m)^%\s*(a?sym)\b|^[#%]\s*((?:un)?directed)\b", comments)
    return None if declared is None else (declared[1] or declared[2]) in ("sym", "undirected")


def _konect_counts(comments: str) -> re.Match[str] | None:
    return re.match(r"%\s*a?sym\b.*\n%\s*(\d+) (\d+) (\d+)", comments)


def _check_declared_count(comments: str, rows: int) -> None:
    declared = _konect_counts(comments) or re.search(r"#\s*nodes:\s*\d+\s+edges:\s*(\d+)", comments)
    if declared and rows < int(declared[1]):
        raise InputError(f"truncated: its opening comment declares {int(declared[1]):,} edges, but it has {rows:,}")


def _declared_nodes(comments: str, sources: Array, targets: Array) -> Any:
    """KONECT numbers its nodes from 1 and gives their count, so those on no edge are known."""
    if not (counts := _konect_counts(comments)) or not len(sources):
        return ()
    n_nodes = int(counts[2])
    fits = min(sources.min(), targets.min()) >= 1 and max(sources.max(), targets.max()) <= n_nodes
    return numbered_nodes(n_nodes) if fits else ()


def numbered_nodes(n_nodes: int) -> Array:
    """The ids 1 to n, which a file of a few bytes may declare for any n."""
    check_node_count(n_nodes, get_device("cpu"))
    return np.arange(1, n_nodes + 1)
