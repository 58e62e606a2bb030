"""Users' node ids, and their ranks among the sorted ids, which are the node indices.

An id means the same however it is typed: 7, 7.0, "7" and "7.0" are one node. Text that a number
would not give back, such as "007", stays text. Ids are int64 when all of them are such integers;
otherwise all are text, sorted by code point. Integers beyond int64 count as text.

PyArrow is imported only where ids are not plain integers in a dense range.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np

from gpucp.backend import Array, Grid, device_of, get_device, to_host
from gpucp.errors import MAX_COUNT, InputError, name_some

INT64_MAX = 2**63 - 1
# Integer ids are ranked through a table when it has at most this many slots per id given.
TABLE_SLOTS_PER_ID = 4
# Sets of ids up to this size are quicker to look up as one list.
SHORT_SET = 200
INTEGER = r"0|-?[1-9][0-9]*"
# R writes 100000 as 1e+05, and NumPy's savetxt writes 7 as 7.000000000000000000e+00.
WHOLE_FLOAT = rf"(?:{INTEGER})\.0+|-?[0-9](?:\.[0-9]+)?(?:e\+[0-9]+|E\+0[0-9])"
PLAIN_MARKS = str.maketrans("\u00a0\u2018\u2019", " ''")
GROUPED = re.compile(r"[0-9]{1,3}(?:[,. ][0-9]{3})+")
ROUNDED_BY_SPREADSHEET = r"[0-9][.,][0-9]+E\+[1-9][0-9]"


@dataclass(frozen=True, eq=False)
class NodeIds:
    """The ids of a graph's nodes, on the host. `values` is sorted and unique: int64, or text objects."""

    values: Array
    are_row_numbers: bool = False

    @classmethod
    def row_numbers(cls, n: int) -> NodeIds:
        """The ids of nodes that were never named, such as a matrix's rows."""
        return cls(np.arange(n, dtype=np.int64), are_row_numbers=True)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def are_text(self) -> bool:
        return bool(self.values.dtype == object)

    def take(self, indices: Any) -> Array:
        """The ids of these node indices."""
        return self.values[to_host(indices).astype(np.intp, copy=False)]

    def find(self, ids: Any, what: str = "ids") -> Array:
        """The node index of each id, and -1 for an unknown one."""
        return self._find(_id_column(ids, what))

    def locate(self, ids: Any, what: str) -> Array:
        """The node index of each id. An unknown id is an error, in which `what` names the argument."""
        column = _id_column(ids, what)
        indices = self._find(column)
        if (indices < 0).any():
            unknown = list(dict.fromkeys(_on_host(column)[indices < 0].tolist()))
            verb = "is not a node" if len(unknown) == 1 else "are not nodes"
            raise InputError(f"{what}: {name_some(unknown)} {verb} of the graph{self.hint(unknown)}", f"{what}:")
        return indices

    def locate_sets(self, sets: Any, what: str) -> tuple[list[int], Array]:
        """The size of each list of ids, or of each row of a matrix, and the node indices of all in turn."""
        check_length(sets, what)
        if _is_collection(sets, axes=2) and hasattr(sets, "ndim"):
            matrix = to_host(sets)
            return [matrix.shape[1]] * len(matrix), self.locate(matrix.reshape(-1), what)
        if not _is_collection(sets) or not all(map(_is_collection, sets := list(sets))):
            raise InputError(f"{what} must be a list of lists of node ids, such as [[1, 2, 3]] for one set")
        if all(isinstance(ids, Sized) and len(ids) <= SHORT_SET for ids in sets):
            joined = chain.from_iterable(ids.tolist() if hasattr(ids, "tolist") else ids for ids in sets)
            if ((indices := self.find(list(joined), what)) >= 0).all():
                return list(map(len, sets)), indices
        found = [self.locate(ids, f"{what}[{i}]") for i, ids in enumerate(sets)]
        return list(map(len, found)), np.concatenate(found)

    def hint(self, unknown: Sequence[Any] | Array) -> str:
        """For the end of a message: a known id that one of these was probably meant to be."""
        spellings = {_loosely(value): value for value in unknown[:100]}
        if self.are_text:
            candidates = self.values
        else:
            candidates = self.values[[i for i in self.find([key or "0" for key in spellings]) if i >= 0]]
        for known in candidates.tolist():
            if (wanted := spellings.get(_loosely(known))) is not None and str(wanted) != str(known):
                zeros_only = str(wanted).lstrip("0") == str(known).lstrip("0")
                cause = "leading zeros" if zeros_only else "letter case, spaces, separators and the encoding of accents"
                return f" ({name_some([wanted])} is not {name_some([known])}: {cause} are part of an id)"
        return ""

    def refuse_lookalikes(self) -> None:
        """Text from a web page or another system may spell one name with other spaces, apostrophes or accents."""
        if not self.are_text or "".join(self.values).isascii():
            return
        seen: dict[str, str] = {}
        for value in self.values.tolist():
            first = seen.setdefault(unicodedata.normalize("NFC", value).translate(PLAIN_MARKS), value)
            if first != value:
                raise InputError(
                    f"the ids {first!a} and {value!a} look the same but differ in a space, an apostrophe or the "
                    "encoding of an accent; spell them alike"
                )

    @cached_property
    def _text(self) -> Any:
        from gpucp.tables import arrow

        return arrow.from_texts(self.values.tolist())

    def _find(self, column: Any) -> Array:
        if not len(self) or not len(column):
            return np.full(len(column), -1, np.int32)
        if self.are_text:
            text = _as_text(column)
            found = _positions(text, self._text)
            if (found < 0).any():  # "7.0" is the node "7", unless it is a node itself
                found = np.where(found < 0, _positions(_spell_whole_floats(text), self._text), found)
            return found
        numbers, valid = (column, True) if isinstance(column, np.ndarray) else _parse_integers(column)
        first, last = int(self.values[0]), int(self.values[-1])
        if last - first + 1 == len(self):
            known, found = (numbers >= first) & (numbers <= last), numbers - first
        else:
            found = np.minimum(np.searchsorted(self.values, numbers), len(self) - 1)
            known = self.values[found] == numbers
        return np.where(known & valid, found, -1).astype(np.int32)


def encode(*columns: Any, what: str = "node ids") -> tuple[NodeIds, list[Array]]:
    """The distinct ids in all the columns, and each column as int32 indices into them."""
    cleaned = [_id_column(column, what) for column in columns]
    if all(isinstance(column, np.ndarray) for column in cleaned):
        return rank_integers(cleaned)

    import pyarrow as pa
    import pyarrow.compute as pc

    from gpucp.tables import arrow

    # Hash first, so that parsing and sorting see each id once.
    distinct, codes = arrow.distinct_texts(pa.concat_arrays([_as_text(column) for column in cleaned]))
    numbers, valid = _parse_integers(distinct)
    if valid.all():
        node_ids, (ranks,) = rank_integers([numbers])
    else:
        if (rounded := arrow.matches(distinct, ROUNDED_BY_SPREADSHEET)).any():
            lost = name_some(arrow.to_numpy(distinct)[rounded])
            raise InputError(f"{what}: a spreadsheet has rounded {lost}; save the column as text")
        order, ranks = pc.sort_indices(distinct), np.empty(len(distinct), np.int32)
        ranks[arrow.to_numpy(order)] = np.arange(len(distinct))
        node_ids = NodeIds(arrow.to_numpy(distinct.take(order)))
    ends = np.cumsum([len(column) for column in cleaned])
    return node_ids, np.split(ranks.take(codes), ends[:-1])


def rank_integers(columns: Sequence[Array]) -> tuple[NodeIds, list[Array]]:
    """`encode` for arrays of integers that fit int64. The indices stay on the arrays' device."""
    device = device_of(columns[0])
    xp, ends = device.xp, extremes(columns) or [0]
    low, high = min(ends), max(ends)
    if high - low >= min(TABLE_SLOTS_PER_ID * sum(map(len, columns)) + 1024, MAX_COUNT):
        values, ranks = _unique(xp.concatenate([column.astype(np.int64, copy=False) for column in columns]))
        stops = np.cumsum([len(column) for column in columns]).tolist()
        return NodeIds(values), [ranks[start:stop] for start, stop in pairwise([0, *stops])]

    words = xp.zeros((high - low) // 4 + 1, np.uint32)
    present = words.view(np.bool_)[: high - low + 1]
    shifted = [column.astype(np.int64, copy=False) - low if low else column for column in columns]
    slots = [device.asarray(column, np.int32) for column in shifted]
    for column in slots:
        device.launch("tables/ids.mark_ids", Grid(items=len(column)), ids=column, n_ids=len(column), present=words)
    node_ids = NodeIds(to_host(xp.flatnonzero(present)) + low)
    if len(node_ids) == len(present):
        return node_ids, slots
    ranks = xp.cumsum(present, dtype=np.int32) - 1
    return node_ids, [ranks.take(column) for column in slots]


def extremes(arrays: Sequence[Array]) -> list[int]:
    return [int(extreme) for array in arrays if len(array) for extreme in (array.min(), array.max())]


def _unique(numbers: Array) -> tuple[Array, Array]:
    """The distinct numbers, on the host, and the rank of each. The host hashes first, so that it sorts each once."""
    if not isinstance(numbers, np.ndarray):
        values, ranks = device_of(numbers).xp.unique(numbers, return_inverse=True)
        return to_host(values), ranks.astype(np.int32)

    from gpucp.tables import arrow

    hashed = arrow.from_numbers(numbers).dictionary_encode()
    values, ranks = np.unique(arrow.to_numpy(hashed.dictionary), return_inverse=True)
    return values, ranks.astype(np.int32).take(arrow.to_numpy(hashed.indices))


def _is_collection(value: Any, axes: int = 1) -> bool:
    is_iterable = isinstance(value, Iterable) and getattr(value, "ndim", axes) == axes
    return is_iterable and not isinstance(value, str | bytes) and not hasattr(value, "tocoo")


def check_length(values: Any, what: str) -> None:
    """A range or a broadcast array takes no memory until it is copied."""
    if isinstance(values, range) or (isinstance(values, np.ndarray) and 0 in values.strides):
        count = values.size if isinstance(values, np.ndarray) else abs((values.stop - values.start) // values.step)
        get_device("cpu").check_fits(8 * min(count, INT64_MAX), what)


def _id_column(ids: Any, what: str) -> Any:
    """Ids in any container, checked, as an int64 NumPy array or an Arrow array of text."""
    check_length(ids, what)
    if isinstance(shape := getattr(ids, "shape", ()), tuple) and len(shape) > 1:
        raise InputError(f"{what} must be a flat list of ids, got shape {tuple(shape)}")
    if isinstance(ids, NodeIds):
        ids = ids.values
    if hasattr(ids, "to_arrow"):  # Polars, cuDF, Narwhals
        ids = ids.to_arrow()
    elif hasattr(ids, "isna") and not isinstance(ids.dtype, np.dtype):  # pandas would make floats of nullable integers
        ids = getattr(ids, "array", ids)
        ids = ids.__arrow_array__() if hasattr(ids, "__arrow_array__") else ids.astype(object)
    if hasattr(ids, "null_count"):
        return _from_arrow(ids, what)
    if isinstance(ids, str | bytes) or not hasattr(ids, "__iter__"):
        ids = [ids]
    if not hasattr(ids, "dtype"):  # NumPy would round a list's large integers if one float were among them
        return _from_objects(list(ids), what)
    values = np.atleast_1d(to_host(ids))
    if values.dtype.kind == "f":
        return _from_floats(values, what)
    if values.dtype.kind == "i" or (values.dtype.kind == "u" and int(values.max(initial=0)) <= INT64_MAX):
        return values.astype(np.int64, copy=False)
    return _from_objects(values.tolist(), what)


def _from_arrow(column: Any, what: str) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    from gpucp.tables import arrow

    if column.null_count:
        _refuse_missing(arrow.nulls(column), what)
    if arrow.is_number(column):
        return _id_column(arrow.to_numpy(column), what)
    column = arrow.plain(column)
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.large_string())
    if not arrow.is_text(column):
        return _from_objects(column.to_pylist(), what)
    _refuse_missing(arrow.to_numpy(pc.binary_length(column)) == 0, what)
    return column


def _from_objects(values: list[Any], what: str) -> Any:
    types = set(map(type, values))
    if all(issubclass(kind, Integral) for kind in types) and bool not in types:
        if not values or -INT64_MAX - 1 <= int(min(values)) <= int(max(values)) <= INT64_MAX:
            return np.array(values, np.int64)
    elif types == {float}:
        return _from_floats(np.array(values), what)

    from gpucp.tables import arrow

    return _from_arrow(arrow.from_texts(values if types == {str} else [_spell(value, what) for value in values]), what)


def _spell(value: Any, what: str) -> str:
    """One id of a mixed list as text, and "" for a missing one."""
    is_collection = hasattr(value, "__len__") and not isinstance(value, str | bytes | tuple | frozenset)
    if is_collection or isinstance(value, bool | np.bool_):
        raise InputError(f"{what} must be integers or text, got {type(value).__name__ if is_collection else value}")
    if is_missing(value):
        return ""
    if isinstance(value, Integral):
        return str(int(value))
    if isinstance(value, Real):
        return str(_from_floats(np.array([value], getattr(value, "dtype", float)), what)[0])
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value)


def is_missing(value: Any) -> bool:
    is_nan = isinstance(value, Real) and value != value
    return is_nan or value is None or type(value).__name__ in ("NAType", "NaTType")


def _from_floats(values: Array, what: str) -> Array:
    _refuse_missing(np.isnan(values), what)
    if (inexact := np.abs(values) >= 2.0 ** (np.finfo(values.dtype).nmant + 1)).any():
        raise InputError(
            f"{what}: {name_some(values[inexact])} cannot be exact as {values.dtype}; keep the ids as integers or text"
        )
    if (fractional := values != np.trunc(values)).any():
        raise InputError(f"{what} must be integers or text, got {name_some(values[fractional])}")
    return values.astype(np.int64)


def _refuse_missing(missing: Array, what: str) -> None:
    if missing.any():
        raise InputError(f"{what}: the id is missing in row {name_some(np.flatnonzero(missing) + 1)}")


def _as_text(column: Any) -> Any:
    from gpucp.tables import arrow

    return arrow.from_numbers(column).cast("large_string") if isinstance(column, np.ndarray) else column


def _on_host(column: Any) -> Array:
    return column if isinstance(column, np.ndarray) else np.array(column.to_pylist(), object)


def _positions(text: Any, among: Any) -> Array:
    import pyarrow.compute as pc

    from gpucp.tables import arrow

    return arrow.to_numpy(pc.index_in(text, value_set=among), fill=-1)


def _spell_whole_floats(text: Any) -> Any:
    """The same text, but with "7" for "7.0" and "100000" for "1e+05"."""
    import pyarrow.compute as pc

    from gpucp.tables import arrow

    floats = arrow.matches(text, WHOLE_FLOAT)
    if not floats.any():
        return text
    values = arrow.to_numpy(arrow.without(text, ~floats).cast("float64"))
    whole = floats & (np.abs(values) < 2.0**53) & (values == np.trunc(values))
    return pc.if_else(arrow.from_numbers(whole), _as_text(np.where(whole, values, 0).astype(np.int64)), text)


def _parse_integers(text: Any) -> tuple[Array, Array]:
    """The int64 that each text spells, and whether it spells one."""
    import pyarrow.compute as pc

    from gpucp.tables import arrow

    valid = arrow.matches(text, INTEGER)
    if not valid.all():
        text = _spell_whole_floats(text)
        valid = arrow.matches(text, INTEGER)
    lengths = arrow.to_numpy(pc.binary_length(text))
    valid = valid & (lengths <= 20)
    if (long := valid & (lengths > 18)).any():
        spelled = text.filter(arrow.from_numbers(long)).to_pylist()
        valid[long] = [-INT64_MAX - 1 <= int(digits) <= INT64_MAX for digits in spelled]
    return arrow.to_numpy(arrow.without(text, ~valid).cast("int64")), valid


def _loosely(value: Any) -> str:
    text = unicodedata.normalize("NFKC", str(value)).translate(PLAIN_MARKS).strip().lstrip("0").casefold()
    return re.sub("[,. ]", "", text) if GROUPED.fullmatch(text) else text
