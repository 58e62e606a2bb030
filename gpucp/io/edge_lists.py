"""Edge lists and nomination tables, with what SNAP's and KONECT's comments and Gephi's Type column declare."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucp.backend import Array
from gpucp.errors import InputError, name_some
from gpucp.io import edge_columns
from gpucp.io.delimited import NUMBER, SAY_ADJLIST, Delimited, footer, without_empty_rows
from gpucp.io.edge_columns import Roles, ask_ends, ask_header, choose_roles
from gpucp.io.edges import Choices, Edges, choose_networks, numbered_nodes
from gpucp.tables import arrow, cells
from gpucp.tables.arrow import Column
from gpucp.tables.ids import encode
from gpucp.tables.missing import is_code

STRAY_WORD_ROWS = 2
# Gephi writes the type in the user's language.
DIRECTED = "(?:directed|orient[ée]e?|orientat[oa]|dirig[ée]e?|dirigid[oa]|direcionad[oa]|gerichtet)"
UNDIRECTED = f"(?:un|non?|não)[ -]?{DIRECTED}"
NOBODY = r"(?:0|-[0-9]+|9{2,}|8{3,}|7{3,})(?:\.0+)?|(?i:none|nobody|-)"


def edges_of_table(table: Any, choices: Choices) -> Edges:
    return _edges(dict(enumerate(table.columns)), choose_roles(table.column_names, choices), choices, ",")


def edges_of_text(text: Delimited, choices: Choices) -> Edges:
    comments = "\n".join(text.comments).lower()
    if re.match(r"%\s*bip\b", comments):
        raise InputError("this KONECT graph is bipartite, so an id means different nodes in its two columns")
    if text.width < 2:
        raise InputError(
            f"an edge list needs two columns, separated by commas, semicolons, tabs or spaces; {SAY_ADJLIST}"
        )
    edge_columns.skip_to_known_header(text)
    has_header = edge_columns.has_header(text, choices)
    if text.titles and not has_header:
        raise InputError(f"{text.titles[0]} is neither a comment nor an edge of {text.width} fields")
    names, named = edge_columns.column_names(text, has_header)
    roles, is_konect = choose_roles(names, choices, named), bool(re.match(r"%\s*a?sym\b", comments))
    guesses_weight = not named and choices.weight is None and _has_third_numbers(text, roles, comments)
    roles = replace(roles, weight=2) if guesses_weight else roles
    _check_not_bits(text, roles, choices)
    unknown = [] if named or is_konect else [i for i in range(text.width) if i not in roles.ends]
    columns = _read_columns(text, has_header, roles, unknown, choices)

    sources, targets = columns[roles.source], columns[roles.targets[0]]
    are_integers = arrow.is_number(sources)
    _check_declared_count(comments, len(sources))
    if not has_header and choices.header is None:
        _check_numbered_header(text, sources, targets)
    if unknown and choices.source is None and len(sources):
        edge_columns.check_unnamed_ends([columns[i] for i in range(text.width)])
    if not are_integers and len(roles.targets) == 1:
        _check_words(sources, targets, [names[i] for i in roles.ends] if has_header else [], text, choices)

    words = [i for i in unknown if i != roles.weight and edge_columns.are_words(columns[i][:1000])]
    edges = _edges(columns, replace(roles, kinds=words) if len(words) == 1 else roles, choices, text.delimiter)
    if guesses_weight and not is_konect and edges.weights is not None and not edges.weights.all():
        raise _ask_zeros("the third column", "3")
    return replace(
        edges,
        two_way=_declared_two_way(comments) if edges.two_way is None else edges.two_way,
        nodes=_declared_nodes(comments, edges) if are_integers and is_konect else edges.nodes,
        keeps_zeros=is_konect,
    )


def _read_columns(
    text: Delimited, has_header: bool, roles: Roles, more: list[int], choices: Choices
) -> dict[int, Column]:
    """The columns that have a role, and `more`. The ends are integers if the file is clean, and all else is text."""
    start = text.first.end if has_header else text.first.start
    others = sorted(
        {*more, *roles.kinds, *roles.ties, roles.source if roles.weight is None else roles.weight} - {*roles.ends}
    )
    are_numbers = len(roles.targets) == 1 and (not text.rest or set(roles.ends) <= set(text.numeric_columns))
    if are_numbers and (quick := text.read_integers(start, roles.ends, others)):
        return dict(zip([*roles.ends, *others], quick, strict=True))
    markers = [marker for marker in cells.MISSING if marker in choices.nobody or "" not in choices.nobody]
    columns = without_empty_rows(text.read_text(start, markers))
    if (below := len(footer(columns))) and not all(columns[i][-below].is_valid for i in roles.ends):
        columns = [column[:-below] for column in columns]
    return {i: cells.id_text(column) if i in roles.ends else column for i, column in enumerate(columns)}


def _check_not_bits(text: Delimited, roles: Roles, choices: Choices) -> None:
    bits = (cell in ("0", "1", "") for row in text.rest for i, cell in enumerate(row.cells) if i in roles.ends)
    if text.width > 2 and len(text.rest) > 1 and choices.matrix is None and all(bits):
        options = "matrix=True", "matrix=False"
        raise InputError(f"the ends hold only 0 and 1, as in a matrix; pass {' or '.join(options)}", *options)


def _ask_zeros(what: str, name: str) -> InputError:
    say = f"weight={name!r}"
    return InputError(f"{what} has zeros; pass {say} if those rows are no edges, or weight=False", say, "weight=False")


def _has_third_numbers(text: Delimited, roles: Roles, comments: str) -> bool:
    is_free = text.width > 2 and len(roles.targets) == 1 and 2 not in roles.ends
    is_numeric = is_free and (NUMBER.fullmatch(text.first.cells[2]) or 2 in text.numeric_columns)
    return bool(is_numeric) and not re.match(r"%\s*a?sym\s+unweighted", comments)


def _edges(columns: dict[int, Column], roles: Roles, choices: Choices, delimiter: str) -> Edges:
    if len(roles.targets) > 1:
        choose_networks([""], choices.network)
        return _nominations(columns, roles, choices)
    _check_other_columns(columns, roles)
    two_way, chosen = _kinds(columns, roles, choices)
    nodes: Any = ()
    source, target = roles.ends
    if choices.nobody:  # a row with one end is a node without ties
        has_source, has_target = (~arrow.nulls(columns[i]) & ~is_code(columns[i], choices.nobody) for i in roles.ends)
        nodes = encode(_rows(columns[source], chosen & has_source), _rows(columns[target], chosen & has_target))[0]
        chosen = chosen & has_source & has_target
    if not np.all(chosen):
        columns = {i: _rows(column, chosen) for i, column in columns.items()}
        two_way = None if two_way is None else two_way[chosen]
    weights = None
    if roles.weight is not None:
        weights = _weights(columns[roles.weight], roles.names[roles.weight], delimiter, choices.decimal)
    sources, targets = (_ids(columns[i], roles.names[i]) for i in roles.ends)
    return Edges(sources, targets, weights, two_way, nodes)


def _check_other_columns(columns: dict[int, Column], roles: Roles) -> None:
    """Refuses a list of all pairs whose zeros would be edges, and lists of friends that would be ids."""
    for i in roles.ties:
        if is_code(pc.unique(arrow.plain(columns[i])), ["0", "false", "False", "FALSE"]).any():
            raise _ask_zeros(f"column {roles.names[i]!r}", roles.names[i])
    sources, some = columns[roles.source], arrow.plain(columns[roles.targets[0]][:1000])
    if arrow.is_text(some) and (lists := arrow.matches(some, ".+[,;|].+")).any():
        parts = pc.split_pattern_regex(_rows(some, lists), r"\s*[,;|]\s*").flatten()
        if arrow.to_numpy(pc.is_in(parts, value_set=arrow.plain(sources).cast(parts.type))).mean() > 0.3:
            example = some[int(lists.argmax())].as_py()
            raise InputError(f"lists of ids in one cell, such as {example!r}, are not read; give each id a column")


def _rows(column: Column, chosen: Array) -> Column:
    return column.filter(arrow.from_numbers(chosen))


def _nominations(columns: dict[int, Column], roles: Roles, choices: Choices) -> Edges:
    """An arc from each respondent to each friend named. A code is nobody only if it is no respondent's id."""
    respondents, (rows,) = encode(_ids(columns[roles.source], roles.names[roles.source]))
    sources, targets = [], []
    for i in roles.targets:
        filled = ~arrow.nulls(columns[i])
        named = arrow.plain(_rows(columns[i], filled)).cast(pa.large_string())
        outside = respondents.find(named, f"column {roles.names[i]!r}") < 0
        gaps = outside & is_code(named, choices.nobody)
        if "" not in choices.nobody and (doubtful := outside & ~gaps & arrow.matches(named, NOBODY)).any():
            code = named[int(doubtful.argmax())].as_py()
            say = f"nobody={[*choices.nobody, code] if choices.nobody else code!r}"
            raise InputError(
                f"column {roles.names[i]!r} names {code!r}, who is no respondent; pass {say} if that means nobody, "
                "or nobody='' if it is an id",
                say, "nobody=''",
            )  # fmt: skip
        sources.append(rows[filled][~gaps])
        targets.append(_rows(named, ~gaps))
    return Edges(respondents.take(np.concatenate(sources)), pa.concat_arrays(targets), None, False, respondents)


def _kinds(columns: dict[int, Column], roles: Roles, choices: Choices) -> tuple[Array | None, Any]:
    """Which edges Gephi's Type calls undirected, and which are in the chosen relations."""
    two_way, relations = None, None
    for i in [*roles.kinds, *(i for i in roles.ties if edge_columns.are_words(columns[i][:1000]))]:
        if pa.types.is_nested(columns[i].type):
            continue
        hashed = pc.dictionary_encode(arrow.plain(columns[i]).cast(pa.large_string()), null_encoding="encode")
        kinds, codes = hashed.dictionary, arrow.to_numpy(hashed.indices)
        one_way, both = (arrow.matches(kinds, f"(?i:{words})") for words in (DIRECTED, UNDIRECTED))
        if is_direction := (one_way | both).any():
            both = both | arrow.matches(kinds, "(?i:mutual)")
            two_way = both[codes]
        labels = [kind or "(empty)" for kind in kinds.to_pylist()]
        is_gephi = [roles.names[j].casefold() for j in (*roles.ends, i)] == ["source", "target", "type"]
        unknown = [label for label, known in zip(labels, one_way | both, strict=True) if not known]
        if unknown and choices.directed is None and (is_direction or (is_gephi and kinds.null_count < len(kinds))):
            raise InputError(
                f"the Type {name_some(unknown, 2)} is neither Directed nor Undirected; "
                "pass directed=True or directed=False",
                "directed=True", "directed=False",
            )  # fmt: skip
        if is_direction:
            continue
        if relations is None or len(relations[0]) < 2:
            relations = labels, codes
    labels, codes = relations or ([""], np.zeros((), np.intp))
    return two_way, np.isin(labels, choose_networks(labels, choices.network))[codes]


def _ids(column: Column, name: str) -> Any:
    if column.null_count:
        raise InputError(
            f"column {name!r} has no id in edge {name_some(np.flatnonzero(arrow.nulls(column)) + 1)}; pass nobody='' "
            "if an empty cell leaves a node without ties and NA is an id, or nobody='NA' if NA does so too",
            "nobody=''", "nobody='NA'",
        )  # fmt: skip
    return arrow.to_numpy(column) if arrow.is_number(column) else arrow.plain(column)


def _check_numbered_header(text: Delimited, sources: Column, targets: Column) -> None:
    """pandas names columns 0, 1 and so on, which reads as an edge."""
    if text.rest and text.first.cells == [str(i) for i in range(text.width)]:
        rows = [cell for row in text.rest for cell in row.cells[:2]]
        later = (pc.unique(end[1:]).cast(pa.large_string()) for end in (sources, targets))
        if not {"0", "1"} & {*rows} and not any(arrow.is_in(ids, ["0", "1"]).any() for ids in later):
            raise ask_header(f"{text.first} could be pandas' header, as 0 and 1 are on no other edge")


def _check_words(sources: Column, targets: Column, header: list[str], text: Delimited, choices: Choices) -> None:
    """Refuses text that would silently become a node: a second header, a row of units, a spreadsheet's error."""
    if header:
        in_both = [arrow.is_in(end, header) for end in (sources, targets)]
        if (again := in_both[0] & in_both[1]).any():
            raise InputError(f"the header comes again as edge {name_some(np.flatnonzero(again) + 1)}; remove it there")
        if choices.header is None and choices.source is None and (in_both[0] | in_both[1]).any():
            raise ask_header(f"{text.first} looks like a header, but its names are also nodes")
    if choices.source is None and text.numeric_columns:
        whole = r"-?[0-9]+(?:\.0+|(?:\.[0-9]+)?[eE]\+[0-9]+)?"
        words = [~arrow.matches(end, whole) & ~arrow.nulls(end) for end in (sources, targets)]
        rows = np.flatnonzero(words[0] | words[1])
        if 0 < len(rows) <= STRAY_WORD_ROWS and len(sources) >= 5 * len(rows):
            stray = (sources if words[0][rows[0]] else targets)[int(rows[0])].as_py()
            raise ask_ends(f"edge {rows[0] + 1} has {stray!r} among integer ids, so correct it unless it is an id")


def _weights(column: Column, name: str, delimiter: str, decimal: str | None) -> Array | None:
    column = arrow.plain(column)
    if column.null_count == len(column):
        return None
    if arrow.is_text(column):
        column = _text_weights(column, name, delimiter, decimal)
    elif not (arrow.is_number(column) or pa.types.is_decimal(column.type) or pa.types.is_boolean(column.type)):
        raise InputError(f"column {name!r} holds {column.type}, not weights")
    weights = arrow.to_numpy(column.cast(pa.float64(), safe=False), np.nan)
    if not np.isfinite(weights).all():
        rows = name_some(np.flatnonzero(~np.isfinite(weights)) + 1)
        raise InputError(
            f"column {name!r}: the weight is missing or infinite in edge {rows}; correct it, or pass weight=False",
            "weight=False",
        )
    return weights


def _text_weights(column: Column, name: str, delimiter: str, decimal: str | None) -> Column:
    with suppress(pa.ArrowInvalid):
        numbers = column.cast(pa.float64())
        # A point may group thousands only if some weights have one and some do not, or between semicolons.
        if decimal != "," and (delimiter in ", " or not cells.could_be_thousands(column)):
            return numbers
        if decimal != "," and delimiter != ";" and cells.all_match(column, r".*\..*"):
            return numbers
    decimals, doubts = cells.choose_decimals({name: column}, delimiter, decimal)
    if doubts:
        raise doubts[name]
    if cells.all_match(column, "(?i:true|false)"):
        return column.cast(pa.bool_())
    if (numbers := cells.as_numbers(column, decimals.get(name))) is None:
        row = int(np.argmax(~arrow.matches(column, cells.NUMBER) & ~arrow.nulls(column)))
        raise InputError(
            f"column {name!r}: the weight {column[row].as_py()!r} of edge {row + 1} is not a number; "
            "correct it, or pass decimal=',' or weight=False",
            "decimal=','", "weight=False",
        )  # fmt: skip
    return numbers


def _declared_two_way(comments: str) -> bool | None:
    declared = re.search(r"(?m)^%\s*(a?sym)\b|^[#%]\s*((?:un)?directed)\b", comments)
    return None if declared is None else (declared[1] or declared[2]) in ("sym", "undirected")


def _konect_counts(comments: str) -> re.Match[str] | None:
    return re.match(r"%\s*a?sym\b.*\n%\s*(\d+) (\d+) (\d+)", comments)


def _check_declared_count(comments: str, rows: int) -> None:
    declared = _konect_counts(comments) or re.search(r"#\s*nodes:\s*\d+\s+edges:\s*(\d+)", comments)
    if declared and rows < int(declared[1]):
        raise InputError(f"truncated: its opening comment declares {int(declared[1]):,} edges, but it has {rows:,}")


def _declared_nodes(comments: str, edges: Edges) -> Any:
    """KONECT numbers its nodes from 1 and gives their count, so those on no edge are known."""
    sources, targets = edges.sources, edges.targets
    if not (counts := _konect_counts(comments)) or not len(sources):
        return ()
    n_nodes = int(counts[2])
    fits = min(sources.min(), targets.min()) >= 1 and max(sources.max(), targets.max()) <= n_nodes
    return numbered_nodes(n_nodes) if fits else ()
