"""Objects as plain data: a tree that JSON can hold, and the arrays that it points to.

A class takes part through `@stored(name)`, so a stored object does not depend on where its class is defined.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, KeysView
from decimal import Decimal
from enum import IntEnum
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np

from gpucp.backend.device import Array
from gpucp.backend.exchange import to_host
from gpucp.errors import InputError

Kind = TypeVar("Kind", bound=type)

KINDS: dict[str, type] = {}
COLLECTIONS: dict[str, type] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
EXACT_NUMBERS: dict[str, type] = {"fraction": Fraction, "decimal": Decimal}


def stored(name: str) -> Callable[[Kind], Kind]:
    """Lets a dataclass be saved: its fields, and any attributes that end in `_`.

    The name and the fields' names are part of the file format. A field added later needs a default.
    """

    def register(kind: Kind) -> Kind:
        if KINDS.setdefault(name, kind) is not kind:
            raise TypeError(f"{name!r} already names {KINDS[name].__name__}")
        return kind

    return register


@dataclasses.dataclass
class State:
    tree: Any = None
    arrays: list[Array] = dataclasses.field(default_factory=list)
    # Objects of the user's own, such as a scikit-learn estimator, which only pickle can store.
    foreign: list[Any] = dataclasses.field(default_factory=list)

    @classmethod
    def of(cls, value: Any) -> State:
        state = cls()
        state.tree = _Flattener(state).flatten(value)
        return state

    def rebuild(self) -> Any:
        return self._rebuild(self.tree)

    def _rebuild(self, node: Any) -> Any:
        if not isinstance(node, list):
            return node
        tag, *parts = node
        if tag in ("array", "foreign"):
            return (self.arrays if tag == "array" else self.foreign)[parts[0]]
        values = [self._rebuild(part) for part in parts]
        if tag in COLLECTIONS:
            return COLLECTIONS[tag](values)
        return EXACT_NUMBERS[tag](*values) if tag in EXACT_NUMBERS else BUILDERS[tag](*values)


class _Flattener:
    def __init__(self, state: State) -> None:
        self.state = state
        self.names = {kind: name for name, kind in (KINDS | COLLECTIONS | EXACT_NUMBERS).items()}
        # With the array itself, so that its id is not reused.
        self.seen: dict[int, tuple[int, Any]] = {}

    def flatten(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if isinstance(value, IntEnum):
            value = int(value)
        if value is None or type(value) in (bool, int, float, str):
            return value
        if hasattr(value, "__dlpack__") and hasattr(value, "dtype") and value.dtype != object:
            if id(value) not in self.seen:
                self.seen[id(value)] = len(self.state.arrays), value
                self.state.arrays.append(to_host(value))
            return ["array", self.seen[id(value)][0]]
        if (parts := self._parts(value)) is not None:
            return [parts[0], *map(self.flatten, parts[1:])]
        self.state.foreign.append(value)
        return ["foreign", len(self.state.foreign) - 1]

    def _parts(self, value: Any) -> tuple[Any, ...] | None:
        name, library = self.names.get(type(value)), type(value).__module__.partition(".")[0]
        if name in KINDS:
            return "object", name, attributes(value)
        if name is not None:
            return (name, *value) if name in COLLECTIONS else (name, str(value))
        if type(value) is dict:
            return "dict", list(value), list(value.values())
        if isinstance(value, np.ndarray):
            return "objects", value.shape, value.reshape(-1).tolist()
        if library == "scipy" and hasattr(value, "indptr"):
            return "sparse", value.data, value.indices, value.indptr, value.shape
        if isinstance(value, KeysView):
            return "list", *value
        return _table_parts(value, library) if library in ("pandas", "polars", "pyarrow") else None


def _table_parts(value: Any, library: str) -> tuple[Any, ...] | None:
    """A frame or a column that was given as a setting."""
    if hasattr(value, "iloc"):
        labels = value.name if value.ndim == 1 else list(value.columns)
        return "pandas", _plain(value.to_numpy(na_value=np.nan)), labels, value.index.to_numpy(), value.index.name
    if hasattr(value, "columns"):
        return "columns", {name: value[name] for name in getattr(value, "column_names", value.columns)}
    if library == "pandas" and hasattr(value, "isna"):
        items = zip(_plain(np.asarray(value, object)), value.isna(), strict=True)
        return "list", *(None if is_missing else item for item, is_missing in items)
    if hasattr(value, "null_count"):
        return "list", *(value.to_list() if library == "polars" else value.to_pylist())
    return None


def _plain(values: Array) -> Array:
    """Intervals, as from `pandas.cut`, and periods as the text by which they are categories."""
    import pandas as pd

    spell = np.frompyfunc(lambda item: str(item) if isinstance(item, pd.Interval | pd.Period) else item, 1, 1)
    plain: Array = spell(values) if values.dtype == object else values
    return plain


def attributes(value: Any) -> dict[str, Any]:
    """What is stored of a dataclass."""
    learnt = {name: each for name, each in vars(value).items() if name.endswith("_")}
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)} | learnt


def _object(name: str, given: dict[str, Any]) -> Any:
    fields = {field.name for field in dataclasses.fields(KINDS[name])} if name in KINDS else None
    if fields is None or any(key not in fields for key in given if not key.endswith("_")):
        raise InputError(
            f"the fit has a part {name!r} that this gpucp cannot read: upgrade gpucp, or if the part is your own, "
            "import its module first"
        )
    rebuilt = KINDS[name](**{key: value for key, value in given.items() if not key.endswith("_")})
    vars(rebuilt).update({key: value for key, value in given.items() if key.endswith("_")})
    return rebuilt


def _sparse(data: Array, indices: Array, indptr: Array, shape: tuple[int, int]) -> Any:
    from scipy.sparse import csr_array

    return csr_array((data, indices, indptr), shape=shape)


def _pandas(values: Array, labels: Any, index: Array, index_name: Any) -> Any:
    import pandas as pd

    rows = pd.Index(index, name=index_name)
    return pd.Series(values, rows, name=labels) if values.ndim == 1 else pd.DataFrame(values, rows, labels)


def _columns(columns: dict[str, list[Any]]) -> Any:
    import pyarrow as pa

    return pa.table(columns)


BUILDERS: dict[str, Callable[..., Any]] = {
    "object": _object,
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "objects": lambda shape, items: np.fromiter(items, object, len(items)).reshape(shape),
    "sparse": _sparse,
    "pandas": _pandas,
    "columns": _columns,
}
