"""Joins a user's covariates and target to a graph's nodes: by id, never by row order.

Arrays of numbers take a path of their own, which needs neither PyArrow nor a dataframe library.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gpucp.backend import Array, get_device, to_host
from gpucp.errors import InputError, name_some
from gpucp.tables.frames import Frame, as_column, as_frame, flat_values, has_length, index_of, listed
from gpucp.tables.ids import NodeIds, encode

if TYPE_CHECKING:
    from gpucp.graph.graph import Graph

SAY_IDS = "pass ids= with the name of the id column or the id of each row"


@dataclass(frozen=True, eq=False)
class NodeTable:
    """Host arrays with one row for each node of the graph, in index order. Missing numbers are NaN."""

    X: Array  # float64 (nodes, features)
    feature_names: list[str]
    y: Array  # float64; with classes, positions among them
    classes: Array | None
    has_row: Array

    def require_rows(self, node_indices: Any, node_ids: NodeIds) -> None:
        """Refuses sampled nodes that the table has no row for."""
        if self.has_row.all():
            return
        nodes = to_host(node_indices).reshape(-1).astype(np.intp, copy=False)
        if len(absent := np.unique(nodes[~self.has_row[nodes]])):
            raise InputError(f"the node table has no row for the sampled node {name_some(node_ids.take(absent))}")


@dataclass(frozen=True)
class _Rows:
    """How a table's rows are named: by `ids`, or by position where those are None."""

    what: str
    n_rows: int
    ids: Any = None
    is_array: bool = False


@dataclass(frozen=True)
class _Match:
    """The rows whose ids are in the graph, and their nodes. `rows` is None when row i is node i."""

    node_ids: NodeIds
    rows: Array | None
    nodes: Array

    def pick(self, values: Any) -> Any:
        if self.rows is None:
            return values
        if isinstance(values, np.ndarray):
            return values[self.rows]
        from gpucp.tables import arrow

        return values.take(arrow.from_numbers(self.rows))

    def name(self, picked: Any) -> str:
        return name_some(self.node_ids.take(np.unique(self.nodes[picked])))

    def spread(self, values: Array, what: str | Sequence[str]) -> Array:
        """The picked rows' values by node. Repeated rows must agree."""
        if self.rows is None:
            return values
        shape, complete = (len(self.node_ids), *values.shape[1:]), self.covered().all()
        spread = np.empty(shape) if complete else np.full(shape, np.nan)
        spread[self.nodes] = values
        if len(self.nodes) > np.count_nonzero(self.covered()):
            kept = spread[self.nodes]
            differs = ((kept != values) & ((kept == kept) | (values == values))).reshape(len(values), -1)
            if differs.any():
                column = what if isinstance(what, str) else f"column {what[int(differs.any(axis=0).argmax())]!r}"
                raise InputError(f"node {self.name(differs.any(axis=1))} has several rows that differ in {column}")
        return spread

    def covered(self) -> Array:
        covered = np.zeros(len(self.node_ids), bool)
        covered[self.nodes] = True
        return covered


@dataclass(frozen=True)
class _Sources:
    frame: Frame | None
    rows: _Rows | None  # X's rows, or the target's if there is no X and it has no keys of its own
    target: Any
    target_name: str
    target_rows: _Rows | None  # a target with its own keys
    reserved: dict[str, str]  # X's columns that are the id or the target


def join_nodes(
    node_ids: NodeIds, X: Any, y: Any, *, ids: Any = None, features: Sequence[Any] | None = None,
    classify: bool = False,
) -> NodeTable:  # fmt: skip
    """Covariates `X` and target `y`, encoded as numbers and put in the order of `node_ids`.

    X: None, an array, a dict of columns, or a pandas, Polars, PyArrow or cuDF frame.
    y: None, a column name of X, a pandas Series, a dict from id to value, or values in X's row order.
    ids: the name of X's id column, or the id of each row. Without it a pandas index holds the ids,
        and row i of an array is the node with id i.
    features: the columns of X to use. By default all but the id, the target and unnamed row numbers.
    """
    sources = _sources(X, y, ids)
    frame, n_nodes = sources.frame, len(node_ids)
    match = None if sources.rows is None else _match(node_ids, sources.rows)
    target_match = match if sources.target_rows is None else _match(node_ids, sources.target_rows)
    classes, target = None, np.full(n_nodes, np.nan)
    if sources.target is not None and target_match is not None:
        classes, target = _target(sources.target, sources.target_name, target_match, classify)
    names: list[str] = []
    covariates = np.empty((n_nodes, 0))
    if frame is not None and match is not None:
        names, covariates = _covariates(frame, _feature_columns(frame, features, sources.reserved), match)
    elif wanted := listed(features, "features"):
        raise InputError(f"X is None, so it has no column {name_some(wanted)}")
    has_row = np.ones(n_nodes, bool) if match is None else match.covered()
    return NodeTable(covariates, names, target, classes, has_row)


def table_ids(X: Any, y: Any, ids: Any = None) -> Array:
    """The distinct ids that the table has rows for, sorted. Rows without ids count from 0."""
    sources = _sources(X, y, ids)
    rows = sources.rows or sources.target_rows
    if rows is None:
        return np.empty(0, np.int64)
    return np.arange(rows.n_rows) if rows.ids is None else encode(rows.ids, what=rows.what)[0].values


def default_features(X: Any, y: Any, ids: Any, without: Sequence[str]) -> list[str]:
    """The columns that `join_nodes` would take as features, less those named in any letter case."""
    sources, left_out = _sources(X, y, ids), {name.casefold() for name in without}
    names = [] if sources.frame is None else _feature_columns(sources.frame, None, sources.reserved)
    return [name for name in names if name.casefold() not in left_out]


def with_table_nodes(graph: Graph, X: Any, y: Any, ids: Any = None) -> Graph:
    """The graph, with the table's other ids as isolated nodes.

    Once they are nodes, every row matches, so a wrong id column or a row of totals is refused here.
    """
    sources = _sources(X, y, ids)
    rows = sources.rows or sources.target_rows
    if rows is None or rows.ids is None or len(_match(graph.node_ids, rows).nodes) == rows.n_rows:
        return graph
    known = encode(rows.ids, what=rows.what)[0]
    if known.are_text and not graph.node_ids.are_text:
        words = [value for value in known.values if not value.removeprefix("-").isdecimal() or value[0] == "0" != value]
        if words:
            raise InputError(f"{rows.what} has {name_some(words)}, but the graph's ids are plain integers")
    return graph.with_nodes(known.values)


def _sources(X: Any, y: Any, ids: Any) -> _Sources:
    frame = None if X is None else as_frame(X)
    reserved: dict[str, str] = {}
    rows = None if frame is None else _frame_rows(frame, ids, reserved)
    if frame is None and (isinstance(ids, str) or isinstance(y, str)):
        raise InputError(f"X is None, so it has no column {ids if isinstance(ids, str) else y!r}")
    if y is None:
        return _Sources(frame, rows, None, "y", None, reserved)
    if isinstance(y, Mapping):
        keyed = _Rows("y", len(y), list(y))
        return _Sources(frame, rows, np.fromiter(y.values(), object, len(y)), "y", keyed, reserved)
    if frame is not None and isinstance(y, str):
        name = frame.find(y, "target")
        if name in reserved:
            raise InputError(f"column {name!r} cannot be both the id and the target")
        return _Sources(frame, rows, frame.native(name), name, None, reserved | {name: "target"})
    if not has_length(y):
        raise InputError(f"y must be a column name, a Series, a dict or an array, got {type(y).__name__}")

    label = y.columns[0] if hasattr(type(y), "columns") and len(y.columns) == 1 else getattr(y, "name", None)
    name = str(label) if isinstance(label, str | int) and label != "" else "y"
    if frame is not None and str(label) in frame.names:
        reserved[str(label)] = "target"
    if rows is None and ids is not None:
        rows = _Rows("ids", _length(ids), ids)
    index = index_of(y)
    if index is not None and not _follows_rows(index, label, frame, rows, ids):
        return _Sources(frame, rows, y, name, _index_rows("y", index), reserved)
    if rows is None:
        rows = _Rows("y", len(y), is_array=not hasattr(y, "null_count"))
    if len(y) != rows.n_rows:
        raise InputError(f"y has {len(y):,} values for {rows.n_rows:,} rows")
    return _Sources(frame, rows, y, name, None, reserved)


def _frame_rows(frame: Frame, ids: Any, reserved: dict[str, str]) -> _Rows:
    index = frame.index
    if ids is None or (isinstance(ids, str) and ids not in frame.names and index is not None and index.name == ids):
        if index is not None and str(index.name) in frame.names:
            reserved[str(index.name)] = "id"
        return _Rows("X", frame.n_rows, is_array=frame.is_array) if index is None else _index_rows("X", index)
    if isinstance(ids, str):
        name = frame.find(ids, "ids")
        reserved[name] = "id"
        return _Rows(f"column {name!r}", frame.n_rows, frame.native(name))
    if _length(ids) != frame.n_rows:
        raise InputError(f"ids has {len(ids):,} values for {frame.n_rows:,} rows")
    if str(getattr(ids, "name", None)) in frame.names:
        reserved[str(ids.name)] = "id"
    return _Rows("ids", frame.n_rows, ids)


def _length(ids: Any) -> int:
    if not has_length(ids) or isinstance(ids, set | frozenset):
        raise InputError(f"ids must be a column name or the id of each row in order, got {type(ids).__name__}")
    return len(ids)


def _is_default(index: Any) -> bool:
    return index.name is None and getattr(index, "start", None) == 0 and index.step == 1


def _index_rows(what: str, index: Any) -> _Rows:
    if index.nlevels > 1:
        raise InputError(f"{what} has an index of {index.nlevels} levels; {SAY_IDS}")
    return _Rows(what, len(index)) if _is_default(index) else _Rows(f"the index of {what}", len(index), index)


def _follows_rows(index: Any, name: Any, frame: Frame | None, rows: _Rows | None, ids: Any) -> bool:
    """Whether a Series' index labels the table's rows, as in `frame["views"]`, rather than holding ids."""
    if ids is None or rows is None or rows.ids is None:
        return False
    labels = index_of(ids) if frame is None or frame.index is None else frame.index
    if labels is None:
        same = _is_default(index) and len(index) == rows.n_rows
    else:
        same = index.equals(labels) and index.names == labels.names
    if same and (name is not None or not _is_default(index)):
        return True
    if index.name is not None or not (_is_default(index) or (name is not None and labels is not None)):
        return False
    node_ids, (codes,) = encode(rows.ids, what=rows.what)
    as_ids = node_ids.find(index, "the index of y")
    if np.array_equal(as_ids, codes) or (same and (as_ids < 0).any()):
        return True
    if not _is_default(index) and not index.isin(labels).all():
        return False
    raise InputError(
        "the index of y could hold node ids or row labels; pass a column name, y.to_numpy() for values in row order, "
        "or y.to_dict() for values by id"
    )


def _match(node_ids: NodeIds, rows: _Rows) -> _Match:
    n_nodes, values = len(node_ids), node_ids.values
    if rows.ids is None:
        if not rows.is_array and not node_ids.are_row_numbers:
            raise InputError(f"{rows.what} does not say which node each row is; {SAY_IDS}")
        if n_nodes and (node_ids.are_text or values[0] < 0 or values[-1] >= rows.n_rows):
            raise InputError(
                f"{rows.what} has rows 0 to {rows.n_rows - 1:,}, but the graph's ids run from "
                f"{name_some(values[:1])} to {name_some(values[-1:])}; {SAY_IDS}"
            )
        return _Match(node_ids, None if n_nodes == rows.n_rows else values, np.arange(n_nodes))
    nodes = node_ids.find(rows.ids, rows.what)
    matched = np.flatnonzero(nodes >= 0)
    if len(matched) < len(nodes) or not len(nodes):
        _refuse_other_ids(node_ids, encode(rows.ids, what=rows.what)[0], len(matched), rows.what)
    return _Match(node_ids, matched, nodes[matched])


def _refuse_other_ids(graph: NodeIds, table: NodeIds, matched: int, what: str) -> None:
    if not matched:
        raise InputError(
            f"{what} shares no id with the graph: it has {name_some(table.values, 3) or 'no rows'}, "
            f"and the graph has {name_some(graph.values, 3)}{graph.hint(table.values)}"
        )
    if len(graph) == len(table) > 2 and not graph.are_text and not table.are_text:
        spans = [(int(ids.values[0]), int(ids.values[-1])) for ids in (table, graph)]
        if sorted(spans) == [(0, len(graph) - 1), (1, len(graph))]:
            raise InputError(f"{what} counts nodes from {spans[0][0]} and the graph from {spans[1][0]}; renumber one")
    # Where only some ids lost their zeros, the rest still match.
    unknown = table.values[graph.find(table.values) < 0]
    if graph.are_text or table.are_text:
        rowless = NodeIds(graph.values[table.find(graph.values) < 0])
        if hint := rowless.hint(unknown):
            raise InputError(f"{what} spells an id differently from the graph{hint}")


def _feature_columns(frame: Frame, features: Sequence[Any] | None, reserved: dict[str, str]) -> list[str]:
    if features is None:
        if frame.is_array:
            return [name for name in frame.names if name not in reserved]
        from gpucp.tables.names import is_unnamed

        return [name for name in frame.names if name not in reserved and not is_unnamed(name)]
    names = [frame.find(wanted, "features") for wanted in listed(features, "features")]
    for name in names:
        if reserved.get(name) == "target":
            raise InputError(f"features: column {name!r} is the target, so it cannot be a feature")
    return list(dict.fromkeys(names))


def _covariates(frame: Frame, names: list[str], match: _Match) -> tuple[list[str], Array]:
    if frame.matrix is not None:
        matrix = frame.matrix if names == frame.names else frame.matrix[:, [int(name[1:]) for name in names]]
        values = np.array(match.pick(matrix), np.float64, order="C")
        if (infinite := np.isinf(values)).any():
            name = names[int(infinite.any(axis=0).argmax())]
            raise InputError(f"column {name!r} is infinite at node {match.name(infinite.any(axis=1))}")
        return names, match.spread(values, names)

    from gpucp.tables.covariates import encode_covariate

    encoded = [encode_covariate(match.pick(frame.column(name)), name, match.name) for name in names]
    origins = [name for name, (parts, _) in zip(names, encoded, strict=True) for _ in parts]
    get_device("cpu").check_fits(16 * len(match.node_ids) * len(origins), "the table of covariates")
    values = np.hstack([np.empty((len(match.nodes), 0)), *(block for _, block in encoded)])
    return [part for parts, _ in encoded for part in parts], match.spread(values, origins)


def _target(target: Any, name: str, match: _Match, classify: bool) -> tuple[Array | None, Array]:
    what = f"the target {name!r}"
    if not classify and not hasattr(target, "null_count") and not hasattr(target, "iloc"):
        target = flat_values(target, what)
        if target.dtype.kind in "biuf" and not np.isinf(target).any():
            return None, match.spread(match.pick(target).astype(np.float64), what)

    from gpucp.tables.covariates import encode_classes, encode_target

    column = match.pick(as_column(target, what))
    classes, values = (
        encode_classes(column, what, match.name) if classify else (None, encode_target(column, what, match.name))
    )
    return classes, match.spread(values, what)
