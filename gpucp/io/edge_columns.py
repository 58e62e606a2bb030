"""An edge list's columns: whether the first row names them, and which are the ends, the weight and the relation."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucp.backend import Array
from gpucp.errors import InputError, name_some
from gpucp.io.delimited import NUMBER, Delimited, is_word
from gpucp.io.edges import WEIGHT_NAMES, Choices, names_relations
from gpucp.tables import arrow, cells
from gpucp.tables.arrow import Column
from gpucp.tables.names import find_column, is_unnamed, loosely, refuse_repeated_names

ENDS = "source= and target="
SOURCE_WORDS = {"source", "src", "from", "sender", "ego", "follower", "origin", "recruiter", "nominator", "citing"}
TARGET_WORDS = {"target", "tgt", "dst", "dest", "destination", "to", "receiver", "recipient", "alter", "followee"}
TARGET_WORDS |= {"followed", "friend", "recruit", "nominee", "cited", "neighbor", "neighbour"}
NOMINEE_WORDS = {*TARGET_WORDS, "nomination", "nom", "choice", "contact", "tie"}
NODE_WORDS = {"id", "node", "vertex", "user", "name", "person", "actor", "author"}
# In a list of all pairs, such a column says which are edges.
TIE_NAMES = ("value", "count", "strength", "w", "n", "freq", "frequency", "tie", "link", "connected", "friends")
OTHER_NAMES = (*WEIGHT_NAMES, *TIE_NAMES, "time", "timestamp", "date", "label")
NOT_AN_ID = r"-?[0-9]*[.,:/-][0-9].*"  # a fraction, date or time
FIRST_LOOK_ROWS = 10_000


@dataclass(frozen=True)
class Roles:
    """Positions among `names`. A nomination table has several targets."""

    names: list[str]
    source: int
    targets: list[int]
    weight: int | None
    kinds: list[int]  # the columns that may hold an edge's direction or relation
    ties: list[int]  # the columns that may be weights, where none is named

    @property
    def ends(self) -> list[int]:
        return [self.source, *self.targets]


def ask_header(doubt: str) -> InputError:
    return InputError(f"{doubt}; pass header=True or header=False", "header=True", "header=False")


def ask_ends(doubt: str) -> InputError:
    return InputError(f"{doubt}; name the ends with {ENDS}", ENDS)


def column_names(text: Delimited, header: bool) -> tuple[list[str], bool]:
    """The column names, and whether they are the file's own. Without a header they are "1", "2" and so on."""
    if header:
        names = text.names()
        refuse_repeated_names(filter(None, names))
        unnamed = [i for i, name in enumerate(names) if not name and i]
        return [f"Unnamed: {i}" if i in unnamed else name for i, name in enumerate(names)], True
    for comment in reversed(text.comments):
        names = text.split(comment.lstrip("#% "))
        if len(names) == text.width and known_ends(names):
            return names, True
    return [str(i + 1) for i in range(text.width)], False


def skip_to_known_header(text: Delimited) -> None:
    """Above two columns of numbers, a note such as "Exported,today" is as full as the header."""
    for count, row in enumerate([text.first, *text.rest]):
        if any(map(NUMBER.fullmatch, row.cells)):
            return
        if (ends := known_ends(row.cells)) and len(row.cells) == text.width:
            text.skip(count if set(ends) <= set(text.numeric_columns) else 0)
            return


def has_header(text: Delimited, choices: Choices) -> bool:
    if choices.header is not None:
        return choices.header
    first = text.names()
    if len(text.first.cells) < text.width:
        return True
    if not first[0] and (all(map(is_word, first[1:])) or first[1:3] == ["0", "1"]):  # row names from R or pandas
        return True
    asked = {str(name).casefold() for name in (choices.source, *choices.targets)}
    if asked <= {name.casefold() for name in first if is_word(name)}:
        return True
    above_numbers = [first[i] for i in text.numeric_columns]
    known = known_ends(first) or any(
        set(words[:-1]) & NOMINEE_WORDS and words[-1] == "2" for words in map(_words, first)
    )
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
    if not above_numbers and any(arrow.is_in(end, first[:2]).any() for end in text.read_text(text.first.end)[:2]):
        return False
    raise ask_header(f"{text.first} could be a header or an edge")


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W\da-zA-Z_]+", name)]


def known_ends(names: list[str]) -> tuple[int, int] | None:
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


def choose_roles(names: list[str], choices: Choices, named: bool = True) -> Roles:
    source, *targets = ends = _choose_ends(names, choices, named)
    weight = None
    if choices.weight not in (None, False):
        weight = names.index(find_column(names, str(choices.weight), "the file"))
    elif choices.weight is None and len(targets) == 1 and named:
        weight = next((i for i, name in enumerate(names) if name.casefold() in WEIGHT_NAMES), None)
    if len(targets) > 1 and weight is not None:
        raise InputError("a nomination table takes no weight=", "weight=")
    kinds = [i for i, name in enumerate(names) if names_relations(name) and i not in (*ends, weight)]
    may_weigh = weight is None and choices.weight is None
    ties = [i for i, name in enumerate(names) if may_weigh and loosely(name) in TIE_NAMES and i not in ends]
    return Roles(names, source, targets, weight, kinds, ties)


def _choose_ends(names: list[str], choices: Choices, named: bool) -> list[int]:
    if (choices.source is None) != (not choices.targets):
        raise ask_ends("only one end is named")
    if choices.source is not None:
        ends = [names.index(find_column(names, end, "the file")) for end in (choices.source, *choices.targets)]
        if ends[0] in ends[1:]:
            raise InputError(f"source and target are both the column {names[ends[0]]!r}")
        return ends
    if len(names) < 2:
        raise InputError("an edge list needs two columns")
    if not named and len(names) <= 4:
        return [0, 1]
    if nominations := _nominations(names):
        return nominations
    if known := known_ends(names):
        return list(known)
    others = (*(OTHER_NAMES if len(names) > 2 else WEIGHT_NAMES), loosely(str(choices.weight)))
    left = [i for i, name in enumerate(names) if not is_unnamed(name) and loosely(name) not in others]
    left = [i for i in left if len(names) == 2 or not names_relations(names[i])]
    one_end_absent = len(names) > 2 and any(name.casefold() in ("source", "target", "from", "to") for name in names)
    if len(left) != 2 or one_end_absent:
        raise InputError(
            f"the columns are {name_some(names, 12)}; if it is an adjacency matrix, pass matrix=True, and otherwise "
            f"name the ends with {ENDS}, with each column of a nomination table",
            "matrix=True", ENDS,
        )  # fmt: skip
    return left[::-1] if names[left[1]].casefold() in SOURCE_WORDS else left


def _nominations(names: list[str]) -> list[int]:
    """The respondent's column and those of the friends named, as in id, friend1, friend2, friend3."""
    series = defaultdict(list)
    for i, (*stem, number) in enumerate(_words(name) or [""] for name in names):
        if number.isdecimal() and set(stem) & (NOMINEE_WORDS | NODE_WORDS):
            series[tuple(stem)].append(i)
    long = {stem: columns for stem, columns in series.items() if len(columns) > 2}
    if not long:
        return []
    (words, nominees), *others = long.items()
    own = {*SOURCE_WORDS, *NODE_WORDS, "respondent", "student"}
    egos = [i for i, name in enumerate(names) if _words(name) and set(_words(name)) <= own]
    if others or len(egos) != 1 or not set(words) & NOMINEE_WORDS:
        raise ask_ends(f"{name_some([names[i] for i in nominees], 3)} look like nominations, each column an end")
    return [*egos, *nominees]


def check_unnamed_ends(columns: list[Column]) -> None:
    """Without a header the first two columns are the ends, unless they look like a row number, time or relation."""
    n_rows = len(columns[0])
    steps = dict.fromkeys([n_rows // FIRST_LOOK_ROWS + 1, 1])  # most files pass at a first look
    if all(_may_have_other_ends(columns, np.arange(0, n_rows, step)) for step in steps):
        raise InputError(
            "the file has no header, and its first two columns may hold a row number, a time or a relation; "
            f"name the ends with {ENDS}, counting columns from 1",
            ENDS,
        )


def _may_have_other_ends(columns: list[Column], rows: Array) -> bool:
    """The ends share their values, are seldom equal, and are spelled alike."""
    texts = [arrow.plain(column.take(arrow.from_numbers(rows))).cast(pa.large_string()) for column in columns]
    distinct = [pc.unique(column).drop_null() for column in texts]
    likeness = {pair: _likeness(*(distinct[i] for i in pair)) for pair in combinations(range(len(texts)), 2)}
    # In part of a large file, even the ends share few values.
    if max(likeness.values()) > max(2 * likeness[0, 1], 0.2 * (len(rows) == len(columns[0]))):
        return True
    loops = [arrow.to_numpy(pc.equal(*pair)).sum() for pair in (texts[:2], texts[1:3])]
    if likeness[1, 2] >= 0.5 and loops[0] > 1 and not loops[1]:
        return True
    if texts[2].null_count or arrow.matches(distinct[2], NOT_AN_ID).any():
        return False
    counts = (arrow.from_numbers(rows + start).cast(pa.large_string()) for start in (0, 1))
    is_apart = len(distinct[1]) > 1 and not pc.any(pc.is_in(distinct[0], value_set=distinct[1])).as_py()
    first, second = (arrow.to_numpy(pc.binary_length(values)) for values in distinct[:2])
    is_time = arrow.matches(distinct[0], NOT_AN_ID).any() or (
        arrow.matches(distinct[0], "[0-9]+").all() and first.min(initial=99) > second.max(initial=0) + 3
    )
    return bool(
        (any(map(texts[0].equals, counts)) and len(distinct[2]) > 1 and (len(rows) > 4 or is_apart))
        or (are_words(distinct[2]) and len(distinct[2]) > min(map(len, distinct[:2])))
        or (is_time and not arrow.matches(distinct[1], NOT_AN_ID).any())
    )


def are_words(column: Column) -> bool:
    return arrow.is_text(column) and not arrow.matches(column, f"[^A-Za-z]?[0-9].*|{cells.ANY_NUMBER}").any()


def _likeness(some: Column, others: Column) -> float:
    """The share of two columns' values that both have. One in common is chance."""
    shared = int(pc.sum(pc.is_in(some, value_set=others), min_count=0).as_py())
    return shared / (len(some) + len(others) - shared) if shared > 1 else 0.0
