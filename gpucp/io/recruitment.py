"""Who recruited whom in a respondent-driven or snowball survey, and the waves that follow. Host only.

Each respondent presents a token: a recruiter's id, or a coupon. Whoever holds that token is the recruiter.
Waves are depths in the resulting forest, found by pointer doubling.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpucp.backend import Array
from gpucp.errors import InputError, check_choice, name_some
from gpucp.io.delimited import TOTALS
from gpucp.io.rdsat import rdsat_columns
from gpucp.io.tables import read_table
from gpucp.tables import arrow
from gpucp.tables.frames import as_frame, listed
from gpucp.tables.ids import NodeIds, encode
from gpucp.tables.missing import USUAL_CODE, MissingCodes, is_code
from gpucp.tables.names import find_column, loosely
from gpucp.tables.notes import notes_of

UNRESOLVED_CHOICES = ("error", "seed", "drop")
SEED_MARKER = r"(?i)\s*(?:seeds?|none|null|n/?a|nan|0+(?:\.0+)?|-1(?:\.0+)?|-|\.)\s*"
MOST_ROWS_NAMED = 20
NOBODY = -1


@dataclass(frozen=True, eq=False)
class Recruitment:
    """A survey's recruitment forest. The arrays are int32, by node index."""

    node_ids: NodeIds
    # 0 for a seed, and -1 for a respondent who was left out.
    waves: Array
    # The recruiter's node index, and -1 for a seed or a respondent who was left out.
    recruiters: Array
    # What was left out or assumed, a line each.
    notes: list[str]
    # The recruiter or coupon columns.
    columns: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Tokens:
    """Recruiter ids or coupons, as indices into `values`."""

    values: NodeIds
    presented: Array  # by respondent; NOBODY for an empty cell
    n_holders: Array  # by token
    holder: Array  # by token; meaningful where there is one holder


def derive_recruitment(
    table: Any, *, id: str, recruiter: str | None = None,
    coupon: str | None = None, issued: Sequence[str] | str | None = None, unresolved: str = "error",
    missing: Any = None, sheet: str | None = None, encoding: str | None = None,
) -> Recruitment:  # fmt: skip
    """The recruiters and waves of a survey, from a file or dataframe with a row for each respondent.

    Give `recruiter`, the column of recruiters' ids, or give `coupon`, the column of the coupon that each respondent
    redeemed, with `issued`, the columns of the coupons that each was handed. A seed has an empty cell, or a marker
    such as "seed" or 0 that is nobody's id. A marker is never a coupon. `missing` adds markers, as for `read_table`.
    An RDSAT file needs none of the three.

    A respondent is unresolved if the recruiter is not in the table, or if the coupon was issued to nobody or to
    several. `unresolved` is "error", "seed" to start a new chain there, or "drop" to leave out that respondent and
    all who descend from them. Messages count rows from 1, after the header.
    """
    check_choice("unresolved", unresolved, UNRESOLVED_CHOICES)
    source = os.fspath(table) if isinstance(table, str | os.PathLike) else "the recruitment table"
    codes = MissingCodes.of(missing)
    is_rdsat = recruiter is None and coupon is None and issued is None
    _, _, own, *numbered = rdsat_columns()
    names = _column_names(id, None, own, numbered) if is_rdsat else _column_names(id, recruiter, coupon, issued)
    if isinstance(table, str | os.PathLike):
        needed = names[:1] if is_rdsat else names
        table = read_table(table, text_columns=names, columns=needed, sheet=sheet, encoding=encoding)
    elif not (isinstance(table, Mapping) or hasattr(type(table), "columns")):
        raise InputError(f"table must be a path, a dataframe or a dict of columns, got {type(table).__name__}")
    try:
        if is_rdsat:
            present = [name for name in names[1:] if name in as_frame(table).names]
            names = _column_names(id, None, own if own in present else None, present[1:])
        return _derive(table, names, recruiter is None, unresolved, codes)
    except InputError as error:
        raise error.about(source) from error


def _derive(table: Any, names: list[str], by_coupon: bool, unresolved: str, missing: MissingCodes) -> Recruitment:
    """`names` are the columns of the ids, of the tokens presented, and of any coupons issued."""
    columns = _read_columns(table, names)

    node_ids, (node_of_row,) = encode(columns[0], what=f"column {names[0]!r}")
    if not len(node_ids):
        raise InputError("there are no respondents")
    if node_ids.are_text and re.fullmatch(TOTALS, last := node_ids.values[node_of_row[-1]]):
        raise InputError(f"the last row, {last!r}, sums up the others and is no respondent; remove it")
    given = _marker_codes(missing, names, columns, by_coupon)
    presented, markers = _split_markers(columns[1], given[0], None if by_coupon else node_ids)
    held = [_split_markers(*pair)[0] for pair in zip(columns[2:], given[1:], strict=True)] or columns[:1]
    values, codes = _encode_cells([presented, *held], f"column {name_some(names[1:], 10)}")
    rows, notes = _distinct_rows(codes, node_of_row, node_ids)
    notes += notes_of(table, names)
    if markers:
        notes.append(f"{name_some(markers)} in the column {names[1]!r} taken to mark a seed")

    tokens = _count_holders(values, codes[:, rows])
    is_matched = tokens.n_holders[tokens.presented] == 1
    is_unresolved = ~is_matched & (tokens.presented != NOBODY)
    recruiters = np.where(is_matched, tokens.holder[tokens.presented], np.int32(NOBODY))
    reused = _reused_coupons(tokens, recruiters, rows) if by_coupon else []
    if is_unresolved.any():
        causes = "; ".join(_causes(tokens, is_unresolved, rows, by_coupon))
        if unresolved == "error":
            unknown = tokens.values.take(np.unique(tokens.presented[is_unresolved])).tolist()
            say = [f"missing={ {names[1]: code}!r}" for code in unknown if USUAL_CODE.fullmatch(str(code))][:1]
            raise InputError(
                f"{'; '.join([causes, *reused])}. Correct the table, "
                + "".join(f"pass {option} if that means nobody, " for option in say)
                + "or pass unresolved='seed' to treat those without a recruiter as seeds, or 'drop' to leave them "
                "and their recruits out",
                *say, "unresolved='seed'",
            )  # fmt: skip
        fate = "taken as seeds" if unresolved == "seed" else "left out"
        notes.append(f"{_respondents(is_unresolved)} {fate}: {causes}")
    notes += reused + (_shared_coupons(tokens, codes[1:, rows], rows) if by_coupon else [])

    waves, seeds = _climb(recruiters, node_ids)
    if unresolved == "drop":
        left_out = is_unresolved[seeds]
        if left_out.all():
            raise InputError("no respondent descends from a seed, so 'drop' would leave nobody")
        if (descendants := left_out & ~is_unresolved).any():
            ids = name_some(node_ids.values[descendants])
            notes.append(f"{_respondents(descendants)} left out with their recruiters: id {ids}")
        waves[left_out] = recruiters[left_out] = NOBODY
    return Recruitment(node_ids, waves, recruiters, notes, names[1:])


def _column_names(id: str, recruiter: str | None, coupon: str | None, issued: Sequence[str] | str | None) -> list[str]:
    """The id, the presented token, and any issued coupons."""
    handed_out = listed(issued, "issued")
    if recruiter is not None and coupon is None and not handed_out:
        names = [id, recruiter]
    elif recruiter is None and coupon is not None and handed_out:
        names = [id, coupon, *handed_out]
    else:
        raise InputError("give either recruiter, or both coupon and issued", "recruiter", "coupon", "issued")
    if not all(isinstance(name, str) for name in names):
        kinds = ", ".join(sorted({type(name).__name__ for name in names} - {"str"}))
        raise InputError(f"id, recruiter, coupon and issued must be column names, got {kinds}")
    # The id may be the redeemed coupon itself, as it is in many surveys.
    if names[1] in handed_out or id == recruiter:
        raise InputError(f"the column {names[1]!r} is named twice, which would make respondents recruit themselves")
    return names


def _read_columns(table: Any, names: list[str]) -> list[arrow.Column]:
    frame = as_frame(table)
    columns = [arrow.plain(frame.column(find_column(frame.names, name, "the table"))) for name in names]
    for name, column in zip(names, columns, strict=True):
        if column.type.num_fields:
            raise InputError(f"the column {name!r} must hold integers or text, got {column.type}")
    return columns


def _marker_codes(
    codes: MissingCodes, names: list[str], columns: list[arrow.Column], by_coupon: bool
) -> list[list[str]]:
    """The user's codes for each column but the ids. One for all columns spares a coupon issued and redeemed once."""

    def count(code: str, among: list[arrow.Column]) -> int:
        return sum(int(is_code(column, [code]).sum()) for column in among)

    shared = [c for c in codes.everywhere if not (by_coupon and count(c, columns[1:2]) == count(c, columns[2:]) == 1)]
    own = {loosely(name): found for name, found in codes.by_column.items()}
    return [[*shared, *own.get(loosely(name), [])] for name in names[1:]]


def _split_markers(
    column: arrow.Column, codes: list[str], ids: NodeIds | None = None
) -> tuple[arrow.Column, list[str]]:
    """The column with nulls for its blanks and seed markers, and the markers found. One of `ids` is no marker."""
    text = column.cast("large_string")
    is_blank = arrow.nulls(column) | arrow.matches(text, r"\s*")
    is_marker = ~is_blank & (arrow.matches(text, SEED_MARKER) | is_code(text, codes))
    if ids is not None:
        is_marker[is_marker] = ids.find(_cells(text, is_marker)) < 0
    return arrow.without(column, is_blank | is_marker), _cells(text, is_marker).unique().to_pylist()


def _cells(column: arrow.Column, chosen: Array) -> arrow.Column:
    return column.filter(arrow.from_numbers(chosen))


def _encode_cells(columns: list[arrow.Column], what: str) -> tuple[NodeIds, Array]:
    """The distinct values, and a (columns, rows) array of indices into them, with NOBODY for a null."""
    filled = ~np.array([arrow.nulls(column) for column in columns])
    values, codes = encode(*map(_cells, columns, filled), what=what)
    cells = np.full(filled.shape, NOBODY, np.int32)
    cells[filled] = np.concatenate(codes)
    return values, cells


def _distinct_rows(codes: Array, node_of_row: Array, node_ids: NodeIds) -> tuple[Array, list[str]]:
    """Each respondent's first row."""
    rows = np.unique(node_of_row, return_index=True)[1]
    if (differs := (codes != codes[:, rows[node_of_row]]).any(axis=0)).any():
        conflicting = name_some(node_ids.take(np.unique(node_of_row[differs])))
        raise InputError(f"the rows for id {conflicting} repeat with different recruiters or coupons")
    repeats = len(node_of_row) - len(rows)
    return rows, [f"{repeats:,} repeated row{'s' * (repeats > 1)} collapsed"] if repeats else []


def _count_holders(values: NodeIds, codes: Array) -> _Tokens:
    """`codes[0]` is presented and the others are held. A coupon written twice in one row counts once."""
    n_respondents = codes.shape[1]
    pairs = codes[1:].astype(np.int64) * n_respondents + np.arange(n_respondents)
    held, holders = np.divmod(np.unique(pairs[codes[1:] != NOBODY]), n_respondents)
    # One spare entry at the end, which NOBODY indexes.
    holder = np.full(len(values) + 1, NOBODY, np.int32)
    holder[held] = holders
    return _Tokens(values, codes[0], np.bincount(held, minlength=len(holder)), holder)


def _causes(tokens: _Tokens, is_unresolved: Array, rows: Array, by_coupon: bool) -> list[str]:
    causes = []
    if (unmatched := is_unresolved & (tokens.n_holders[tokens.presented] == 0)).any():
        cause = "the coupon was issued to nobody" if by_coupon else "the recruiter is not a respondent"
        held = NodeIds(tokens.values.values[tokens.n_holders[:-1] > 0])
        hint = held.hint(tokens.values.take(tokens.presented[unmatched]).tolist())
        causes.append(f"{cause} in {_name_rows(tokens, unmatched, rows)}{hint}")
    if (ambiguous := is_unresolved & ~unmatched).any():
        causes.append(f"the coupon was issued to several respondents in {_name_rows(tokens, ambiguous, rows)}")
    return causes


def _reused_coupons(tokens: _Tokens, recruiters: Array, rows: Array) -> list[str]:
    recruited = recruiters != NOBODY
    uses = np.bincount(tokens.presented[recruited], minlength=len(tokens.holder))
    if not (reused := uses[tokens.presented] > 1).any():
        return []
    return [f"a coupon redeemed more than once is credited to its one holder in {_name_rows(tokens, reused, rows)}"]


def _shared_coupons(tokens: _Tokens, held: Array, rows: Array) -> list[str]:
    is_shared = tokens.n_holders > 1
    is_shared[tokens.presented] = False
    if not is_shared.any():
        return []
    holders = name_some(np.sort(rows[is_shared[held].any(axis=0)]) + 1, MOST_ROWS_NAMED)
    shared = name_some(tokens.values.take(np.flatnonzero(is_shared)))
    return [f"coupons issued to several respondents but never redeemed change nothing: {shared}, in rows {holders}"]


def _name_rows(tokens: _Tokens, chosen: Array, rows: Array) -> str:
    """Such as "rows 3 ('a7'), 9 ('b2')", in file order."""
    respondents = np.flatnonzero(chosen)[np.argsort(rows[chosen])]
    shown = respondents[:MOST_ROWS_NAMED]
    presented = tokens.values.take(tokens.presented[shown]).tolist()
    named = ", ".join(f"{row + 1} ({value!r})" for row, value in zip(rows[shown], presented, strict=True))
    rest = len(respondents) - len(shown)
    return f"row{'s' * (len(respondents) > 1)} {named}" + (f" and {rest:,} more" if rest else "")


def _respondents(chosen: Array) -> str:
    return f"{chosen.sum():,} respondent{'s' * int(chosen.sum() > 1)}"


def _climb(recruiters: Array, node_ids: NodeIds) -> tuple[Array, Array]:
    """Each respondent's wave and seed. After k rounds `ancestors` is 2^k steps up, or at the seed."""
    respondents = np.arange(len(recruiters))
    if (own := recruiters == respondents).any():
        raise InputError(f"id {name_some(node_ids.values[own])} recruited themselves")
    recruited = recruiters != NOBODY
    ancestors, waves = np.where(recruited, recruiters, respondents), recruited.astype(np.int64)
    for _ in range(len(recruiters).bit_length()):
        waves, ancestors = waves + waves[ancestors], ancestors[ancestors]
    # A climb that never reaches a seed ends on a loop, and every member of a loop ends some climb.
    if len(looped := np.unique(ancestors[recruited[ancestors]])):
        ids = name_some(node_ids.take(looped), MOST_ROWS_NAMED)
        raise InputError(f"ids {ids} recruit each other in a loop")
    return waves.astype(np.int32), ancestors
