"""Delimited text: finds the separator and the table's first row from a sample, then lets PyArrow parse it."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from gpucp.errors import InputError
from gpucp.io.files import parsing
from gpucp.tables import arrow, cells
from gpucp.tables.arrow import Column

DELIMITERS = "\t;|,"  # on a tie the earlier wins: a file with semicolons may have a decimal comma in every row
SAMPLE_ROWS = 200
MOST_FOOTNOTES = 10
SAMPLE_BYTES = 1 << 20
BLOCK_BYTES = 1 << 22
# A spreadsheet's #REF! or #N/A is a cell, and its row is no comment.
COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A)|%|```|\"?sep=.\"?$")
NUMBER = re.compile(cells.ANY_NUMBER)
MISSING = re.compile(f"{cells.MISSING_AMONG_VALUES}|{cells.NO_VALUE}")
QUOTED = r'(?<![^,;|\s])"(?:[^"]|"")*"'
LINE = re.compile(rf"(?:[#%][^\r\n]*|(?:{QUOTED}|[^\r\n])*)(?:\r\n?|\n|\Z)".encode())
SAY_ADJLIST = "rows of any length are read only as an adjacency list, from a file named .adjlist"
TOTALS = r"(?i)(?:grand )?(?:totals?|sum|mean|average):?"
SPACED_NUMBERS = re.compile(r"\s*[0-9]+ +[0-9]+(\s|$)")


@dataclass(frozen=True)
class Row:
    line: int  # from 1
    start: int  # byte offsets
    end: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    def __str__(self) -> str:
        return f"line {self.line} ({', '.join(self.cells)[:60]!r})"


class Delimited:
    """The layout of UTF-8 text. `first` is its header or, if it has none, its first row of data."""

    def __init__(self, data: bytes, delimiter: str | None = None) -> None:
        self.data, self.delimiter = data, delimiter or _find_delimiter([text for _, _, text in _sample(data)])
        if self.delimiter == " " and _single_spaced(data[:SAMPLE_BYTES]) != data[:SAMPLE_BYTES].rstrip(b" "):
            self.data = _single_spaced(data)
        self.comments: list[str] = []
        rows = self._sample_rows()
        if not rows:
            raise InputError("the file has no rows")
        self.width = _usual([len(row.cells) for row in rows])
        self.titles: list[Row] = []
        self.first, *self.rest = rows
        self.skip(self._find_first(rows))

    @classmethod
    def of_rows(cls, rows: Iterable[Iterable[Any]]) -> Delimited:
        """Cells from another format, to be read by the same rules."""
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        return cls(text.getvalue().encode(errors="backslashreplace"), ",")

    def skip(self, count: int) -> None:
        """Takes this many more rows for titles."""
        rows = [self.first, *self.rest]
        self.titles += rows[:count]
        self.first, *self.rest = rows[count:]
        vars(self).pop("numeric_columns", None)

    @cached_property
    def numeric_columns(self) -> list[int]:
        """The columns that hold numbers below the first row."""
        return _numeric_columns(self.rest, self.width)

    @property
    def quotes_everything(self) -> bool:
        """Whether even numbers are in quotes, which then say nothing about a cell."""
        return bool(self.numeric_columns) and all(
            self.data.count(b'"', row.start, row.end) >= 2 * self.width for row in self.rest
        )

    def names(self) -> list[str]:
        """The first row as column names."""
        names = list(self.first.cells)
        if len(names) == self.width - 1:  # R leaves out the name of its row names; others end rows with a separator
            ends_empty = not any(row.cells[-1] for row in self.rest)
            names.insert(len(names) if ends_empty else 0, "")
        return names

    def split(self, text: str) -> list[str]:
        return _split(text, self.delimiter)

    def read_integers(self, start: int, integers: Sequence[int], others: Sequence[int]) -> list[Column] | None:
        """The quick way to read clean files: `integers` as int64, then `others` as text. None if they are not clean."""
        types = dict.fromkeys(integers, pa.int64()) | dict.fromkeys(others, pa.large_string())
        if self.data.find(b'"', start) < 0:
            with suppress(pa.ArrowInvalid):
                columns = self._parse(pa.py_buffer(self.data)[start:], types, cells.MISSING, False)
                if not any(column.null_count for column in columns) and not _has_padded_number(self.data, start):
                    return [*columns[: len(integers)], *map(cells.tidy, columns[len(integers) :])]
        return None

    def read_text(self, start: int, markers: Sequence[str] = cells.MISSING) -> list[Column]:
        """Every column from this byte on as tidy text. Empty cells and unquoted `markers` are null."""
        body = _single_spaced(self.data[start:]) if self.delimiter == " " else self.data[start:]
        if b"#" in body or b"%" in body or b"`" in body:
            body = re.sub(rb'(?<![^\r\n])(?:[#%]+(?: [^\r\n"]*)?|```)(?![^\r\n])', self._drop_comment, body)
        if not body or body.isspace():
            return [arrow.from_texts([])] * self.width
        if body.count(b'"') % 2:
            self._refuse_bad_row(body, start)
        types = dict.fromkeys(range(self.width), pa.large_string())
        with parsing("table"):
            try:
                columns = self._parse(pa.py_buffer(body), types, markers, b'"' in body)
            except pa.ArrowInvalid:
                blank = rb"(?<![^\r\n])[ \t" + re.escape(self.delimiter.encode()) + rb"]+(?![^\r\n])"
                try:
                    columns = self._parse(pa.py_buffer(re.sub(blank, b"", body) + b"\n"), types, markers, True)
                except pa.ArrowInvalid:
                    self._refuse_bad_row(body, start)
                    raise
        return [cells.tidy(column) for column in columns]

    def _drop_comment(self, match: re.Match[bytes]) -> bytes:
        is_row = self.delimiter != " " and len(self.split(match[0].decode())) == self.width
        return match[0] if is_row else b""

    def _parse(
        self, body: Any, types: dict[int, Any], markers: Sequence[str], newlines_in_values: bool
    ) -> list[Column]:
        table = pa.csv.read_csv(
            pa.BufferReader(body),
            pa.csv.ReadOptions(column_names=[str(i) for i in range(self.width)], block_size=BLOCK_BYTES),
            pa.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=newlines_in_values),
            pa.csv.ConvertOptions(
                column_types={str(i): kind for i, kind in types.items()},
                include_columns=[str(i) for i in types],
                null_values=markers,
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
                check_utf8=False,
            ),
        )
        return list(table.columns)

    def _refuse_bad_row(self, body: bytes, start: int) -> None:
        """PyArrow names no line, and lets an open quote swallow the rest of the file."""
        line = first_line = len((self.data[:start] + b".").splitlines())
        lines = (text.decode() for text in body.splitlines(keepends=True))
        reader = csv.reader(lines, delimiter=self.delimiter, strict=True)
        try:
            for row in reader:
                if len(row) != self.width and any(map(str.strip, row)):
                    raise InputError(
                        f"line {line} ({self.delimiter.join(row)[:60]!r}) has {len(row)} fields "
                        f"where other rows have {self.width}: {self._ragged or 'the row is truncated or malformed'}"
                    )
                line = first_line + reader.line_num
        except csv.Error as error:
            raise InputError(
                f"line {line} has an unclosed or stray quote: the file is truncated or malformed"
            ) from error

    def _sample_rows(self) -> list[Row]:
        lines = _sample(self.data)
        rows = [Row(line, start, start + len(text.encode()), self.split(text)) for line, start, text in lines]
        body = [row for row, (_, _, text) in zip(rows, lines, strict=True) if not COMMENT.match(text)]
        width = _usual([len(row.cells) for row in body or rows])
        starts_with_number = 0 in _numeric_columns(body, width)
        kept = []
        for row, (_, _, text) in zip(rows, lines, strict=True):
            # "#python,#code" is an edge between hashtags, and "#id,age" or "#,name" is a header.
            is_row = len(row.cells) == width > 1 and bool(re.match(r"[#%][^\s#%]", text))
            if is_row and starts_with_number and any(map(NUMBER.fullmatch, row.cells)):
                is_row = len(re.findall(re.escape(row.cells[0].encode()) + rb"(?![\w:])", self.data[:SAMPLE_BYTES])) > 1
            if COMMENT.match(text) and not is_row:
                self.comments.append(text.strip())
            elif row.filled:
                kept.append(row)
        return kept

    def _find_first(self, rows: list[Row]) -> int:
        """The position of the first row that is not a title, a note about the export or a row of group names."""
        numeric = _numeric_columns(rows[len(rows) // 2 :], self.width)
        labels = []
        for position, row in enumerate(rows[:30]):
            if len(row.cells) == self.width and numeric:
                if _holds_values(row, numeric) or NUMBER.fullmatch(row.cells[0]):
                    break
                if not any(NUMBER.fullmatch(row.cells[i]) for i in numeric):
                    labels.append(position)
        if labels and rows[best := max(labels, key=lambda i: rows[i].filled)].filled > 1:
            first = best
        else:
            most = max(row.filled for row in rows if len(row.cells) == self.width)
            first = next(i for i, row in enumerate(rows) if len(row.cells) == self.width and _is_full(row, most))
        if first and self._is_short_header(rows[first - 1], rows[first:]):
            first -= 1
        elif first and _holds_values(rows[first], numeric):
            raise self._misfit(rows[first - 1])
        for row in rows[:first]:
            if NUMBER.fullmatch(next(filter(None, row.cells))):
                raise self._misfit(row)
        return first

    def _is_short_header(self, row: Row, below: list[Row]) -> bool:
        """R gives its quoted row names no heading, and some exports end only the data rows with a separator."""
        if len(row.cells) != self.width - 1 or not all(map(is_word, row.cells)):
            return False
        if not any(map(NUMBER.fullmatch, below[0].cells)):
            return False
        quoted = all(self.data[each.start : each.start + 1] == b'"' for each in (row, *below))
        return quoted or not any(each.cells[-1] for each in below)

    def _misfit(self, row: Row) -> InputError:
        return InputError(
            f"{row} has {row.filled} fields where the rows below have {self.width}; {self._ragged}".rstrip("; ")
        )

    @property
    def _ragged(self) -> str:
        is_ragged = len({len(row.cells) for row in [self.first, *self.rest]}) > 2
        return SAY_ADJLIST * is_ragged


def without_empty_rows(columns: list[Column], judged: list[Column] | None = None) -> list[Column]:
    """The columns, less the rows that are all null in them or in `judged`."""
    if not all(column.null_count for column in judged or columns):
        return columns
    filled = arrow.from_numbers(~np.all([arrow.nulls(column) for column in judged or columns], axis=0))
    return [column.filter(filled) for column in columns]


def footer(columns: list[Column]) -> list[str]:
    """How each row below the data begins: a row of totals, then notes such as "Source: our survey"."""
    first, *others = columns
    found: list[str] = []
    for row in reversed(range(len(first))[2:][-MOST_FOOTNOTES:]):
        if not others or " " not in (text := first[row].as_py() or "") or any(each[row].is_valid for each in others):
            break
        found.insert(0, text)
    if found and arrow.matches(first[: -len(found)], ".* .*").any():  # then they are names
        found = []
    for column in (each[: len(each) - len(found)] for each in columns):
        if len(column) > 2 and (label := column[-1].as_py()) is not None:
            is_totals = re.fullmatch(TOTALS, label) and not arrow.matches(column[:-1], TOTALS).any()
            return [label] * bool(is_totals) + found
    return found


def is_word(cell: str) -> bool:
    return not NUMBER.fullmatch(cell) and not MISSING.fullmatch(cell)


def _holds_values(row: Row, numeric: list[int]) -> bool:
    values = [row.cells[i] for i in numeric]
    return any(map(NUMBER.fullmatch, values)) and not any(map(is_word, values))


def _is_full(row: Row, most: int) -> bool:
    unnamed_first = not row.cells[0] and all(row.cells[1:])
    return 2 * (row.filled + unnamed_first) > most


def _numeric_columns(rows: list[Row], width: int) -> list[int]:
    columns = zip(*(row.cells for row in rows if len(row.cells) == width), strict=True)
    return [i for i, c in enumerate(columns) if sum(bool(NUMBER.fullmatch(x)) for x in c) > sum(map(is_word, c))]


def _usual(widths: list[int]) -> int:
    """The commonest width, and the largest of them on a tie."""
    return max(Counter(widths).items(), key=lambda item: (item[1], item[0]))[0] if widths else 1


def _sample(data: bytes) -> list[tuple[int, int, str]]:
    """The number, offset and text of the first lines that are not blank. A quoted line break stays in its line."""
    lines = data[:SAMPLE_BYTES]
    sample: list[tuple[int, int, str]] = []
    line, rows = 1, 0
    for match in LINE.finditer(lines):
        if rows == SAMPLE_ROWS or (match.end() == len(lines) < len(data) and sample):
            break
        if (text := match[0].decode(errors="replace")).strip():
            sample.append((line, match.start(), text))
            rows += not COMMENT.match(text)
        line += len(match[0].splitlines())
    return sample


def _split(text: str, delimiter: str) -> list[str]:
    text = text.strip() if delimiter == " " else text.rstrip("\r\n")
    text = text.replace("\r", " ").replace("\n", " ")
    with parsing("table", csv.Error):
        return [cell.strip() for cell in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])]


def _find_delimiter(lines: list[str]) -> str:
    lines = [line for line in lines if not COMMENT.match(line)] or lines
    lines = [re.sub(f"{QUOTED}|['\"]", "x", line).rstrip("\r\n") for line in lines]
    # Edge lists line up their columns with any run of tabs and spaces, as in KONECT's "1 2<tab>1".
    aligned = len({len(line.split()) for line in lines}) == 1 and len(lines[0].split()) > 1
    if aligned and (all(map(SPACED_NUMBERS.match, lines)) or all("\t\t" in line for line in lines)):
        return " "
    sniffer = csv.Sniffer()
    sniffer.preferred = list(DELIMITERS)
    for rows in (lines, lines[1:], lines[len(lines) // 2 : -1]):  # then without titles and a cut last row
        with suppress(csv.Error):
            found = sniffer.sniff("\n".join(rows), DELIMITERS).delimiter
            return " " if found == "\t" and aligned and not all("\t" in line for line in lines) else found
    # Names with spaces, under a header of one word, are a single column.
    return " " if lines and len(lines[0].split()) > 1 and len(lines[len(lines) // 2].split()) > 1 else ","


def _single_spaced(data: bytes) -> bytes:
    """One space between fields and none at the ends of a line. Quoted text is left as it is."""
    parts = data.split(b'"')
    for i in range(0, len(parts), 2):
        part = parts[i].replace(b"\t", b" ")
        while b"  " in part:
            part = part.replace(b"  ", b" ")
        for end in (b"\n", b"\r"):
            if end in part:
                part = part.replace(b" " + end, end).replace(end + b" ", end)
        parts[i] = part
    return b'"'.join(parts).strip(b" ")


def _has_padded_number(data: bytes, start: int) -> bool:
    """Whether a field begins like 007 or 0x7, which PyArrow would read as the integer 7."""
    text = np.frombuffer(data, np.uint8)
    if re.match(rb"0[0-9xX]", data[start : start + 2]):
        return True
    for begin in range(start, len(text), 1 << 18):
        block = text[begin : begin + (1 << 18) + 2]
        digit = block - np.uint8(ord("0")) < 10
        leading_zero = (block[1:-1] == ord("0")) & ~digit[:-2] & (block[:-2] != ord("."))
        if (leading_zero & (digit[2:] | (block[2:] | 32 == ord("x")))).any():
            return True
    return False
