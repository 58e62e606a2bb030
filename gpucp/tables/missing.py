"""The codes that a survey writes for a missing answer: those that the user names, and those that look like one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from gpucp.backend import Array
from gpucp.errors import InputError
from gpucp.tables import arrow
from gpucp.tables.arrow import Column
from gpucp.tables.ids import check_length
from gpucp.tables.names import find_column

USUAL_CODE = re.compile(r"-?(?:9+[6-9]|[89]|7{2,}|8{2,}|9{2,}\.9+)|-[1-7]")


@dataclass(frozen=True)
class MissingCodes:
    everywhere: list[str]
    by_column: dict[str, list[str]]

    @classmethod
    def of(cls, missing: Any) -> MissingCodes:
        """From a code, a list of them, or a dict of either by column name, in which None stands for every column."""
        given = missing if isinstance(missing, Mapping) else {} if missing is None else {None: missing}
        by_column = {str(name): spelled_codes(codes) for name, codes in given.items() if name is not None}
        return cls(spelled_codes(given[None]) if None in given else [], by_column)

    def among(self, names: Iterable[str]) -> MissingCodes:
        """With each column under the name that the table has for it."""
        found = {find_column(names, name, "the table"): codes for name, codes in self.by_column.items()}
        return MissingCodes(self.everywhere, found)

    def for_column(self, name: str) -> list[str]:
        return [code for code in (*self.by_column.get(name, ()), *self.everywhere) if code]

    def settles(self, name: str) -> bool:
        """Whether the user has said what is missing in this column, so that all else is an answer."""
        return name in self.by_column or "" in self.everywhere


def is_code(column: Column, codes: Iterable[str]) -> Array:
    """Where a column of text or numbers holds one of the codes. 99 is also 99.0."""
    patterns = [re.escape(code) + r"(?:[.,]0+)?" for code in codes if code]
    if not patterns or pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
        return np.zeros(len(column), bool)
    return arrow.matches(arrow.plain(column).cast(pa.large_string()), "|".join(patterns))


def likely_codes(values: Array) -> list[float]:
    """Numbers such as 99 or -9 that repeat, beyond a gap over twice as wide as any between the other values."""
    values = values[np.isfinite(values)]
    if not len(values) or not (_is_usual(values.max()) or _is_usual(values.min())):
        return []
    distinct, counts = np.unique(values, return_counts=True)
    usual = np.zeros(len(distinct), bool)
    for side, sign in ((slice(None), -1), (slice(None, None, -1), 1)):
        outermost = [sign * value > 0 and _is_usual(value) for value in distinct[side][:4]]
        usual[side][:4] |= np.logical_and.accumulate(outermost)
    if usual.all():
        return []
    others = distinct[~usual]
    widest = np.diff(others).max(initial=1)
    found = []
    for beyond in (distinct < others[0], distinct > others[-1]):
        gaps = np.maximum(others[0] - distinct, distinct - others[-1])
        inner = np.sort(np.append(gaps[beyond], 0))
        if len(leaps := np.flatnonzero(np.diff(inner) > 2 * widest)):
            apart = beyond & (gaps > inner[leaps[0]])
            # A lone 9999 among ages is as suspect as a 99 that repeats.
            if counts[apart].sum() > 1 or (len(others) > 9 and gaps[apart].min() > 5 * (others[-1] - others[0])):
                found += distinct[apart].tolist()
    return [int(code) if code == int(code) else code for code in found]


def labelled_codes(values: Array, labels: Iterable[Any]) -> list[float]:
    """Numbers such as 98 or -1 that have a value label, where the values between them have none."""
    distinct = np.unique(values)
    is_labelled = np.isin(distinct, [float(code) for code in labels if isinstance(code, Real)])
    plain = distinct[~is_labelled]
    outside = (distinct < plain.min(initial=0)) | (distinct > max(plain.max(initial=0), 9))
    return [int(code) for code in distinct[is_labelled & outside] if _is_usual(code) and code == int(code)]


def _is_usual(value: float) -> bool:
    return bool(USUAL_CODE.fullmatch(f"{value:.15g}"))


def spelled_codes(codes: Any, what: str = "missing") -> list[str]:
    check_length(codes, what)
    listed = list(codes) if isinstance(codes, list | tuple | set | range) else [codes]
    if odd := [code for code in listed if not isinstance(code, str | Real) or not str(code).isprintable()]:
        raise InputError(f"{what} must be codes that are numbers or text, got {odd[0]!r}", what)
    return [re.sub(r"(?<=\d)\.0$", "", str(code).strip()) for code in listed] or [""]
