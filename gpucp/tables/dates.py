"""Dates as Excel, Stata and people write them. dateutil reads each one; the column says whether days come first."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

import numpy as np
import pyarrow.compute as pc

from gpucp.tables import arrow
from gpucp.tables.arrow import Column
from gpucp.tables.cells import NO_VALUE

MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*\.?"
YEAR = "(?:[0-9]{2}){1,2}"
DAY = (
    rf"[0-9]{{4}}[./-][0-9]{{1,2}}[./-][0-9]{{1,2}}|[0-9]{{1,2}}[./-][0-9]{{1,2}}[./-]{YEAR}"
    rf"|[0-9]{{1,2}}[ -]?{MONTH}[ -]?{YEAR}|{MONTH} [0-9]{{1,2}},? {YEAR}"
)
DATE = rf"({DAY})(?:[T :]+([0-9]{{1,2}}:[0-9:.]+(?: ?[AaPp][Mm])?))?"
# As in Excel, 29 is 2029 and 30 is 1930.
FIRST_YEAR = 1930


def as_dates(column: Column, day_first: bool | None = None) -> tuple[Column, list[str]]:
    """Text as timestamps, and what was assumed. It stays text unless all of it is dates with a single reading."""
    if not arrow.is_text(column) or not arrow.matches(column.drop_null().slice(0, 1), f"{DATE}|{NO_VALUE}").any():
        return column, []
    dates = arrow.without(column, arrow.matches(column, NO_VALUE))
    if not 0 < arrow.matches(dates, DATE).sum() == len(dates) - dates.null_count:
        return column, []

    from dateutil.parser import parse

    hashed = pc.dictionary_encode(dates)
    found = [match for text in hashed.dictionary.to_pylist() if (match := re.fullmatch(DATE, text))]
    pairs = {(int(pair[1]), int(pair[2])) for match in found if (pair := re.match(r"(\d\d?)\D(\d\d?)\D", match[1]))}
    orders = {order for order in (True, False) if all(pair[order] <= 12 for pair in pairs)}
    orders &= {True, False} if day_first is None else {day_first}
    if not orders or (len(orders) > 1 and any(a != b for a, b in pairs)):
        return column, []

    @cache
    def day(text: str) -> np.datetime64:
        if not re.search(r"\d{4}", text):
            text = text[:-2] + str(FIRST_YEAR + (int(text[-2:]) - FIRST_YEAR) % 100)
        return np.datetime64(parse(text, dayfirst=True in orders and not text[:4].isdecimal()), "us")

    @cache
    def time(text: str | None) -> Any:
        return np.datetime64(parse(f"1970-01-01 {text or ''}"), "us") - np.datetime64(0, "us")

    try:
        moments = np.array([day(match[1]) + time(match[2]) for match in found])
    except (ValueError, OverflowError):
        return column, []
    short = not all(re.search(r"\d{4}", match[1]) for match in found)
    notes = [f"two-digit years are taken to be from {FIRST_YEAR} to {FIRST_YEAR + 99}"] * short
    return arrow.from_numbers(moments.view(np.int64)).cast("timestamp[us]").take(hashed.indices), notes
