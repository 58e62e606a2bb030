import datetime
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from gpucp import Graph, InputError, Uniform
from gpucp.io.tables import read_table
from gpucp.tables.ids import NodeIds, encode
from gpucp.tables.join import Table

pl = pytest.importorskip("polars")

NODES = encode([10, 20, 30, 40])[0]
COLUMNS = {
    "id": ["30", "10", "99", "20"],
    "age": [3, None, 9, 2],
    "paid": [True, False, True, None],
    "kind": ["b", "a", "unmatched", None],
    "since": [datetime.date(1970, 1, day) for day in (4, 2, 9, 3)],
    "views": [3.5, 1.5, 9.5, None],
}
VIEWS = [1.5, nan, 3.5, nan]


def join_nodes(node_ids, X, y, ids=None, features=None, classify=False):
    table = Table.of(X, y, ids, features).join(node_ids)
    target, covariates = table.target(classify), table.covariates
    covariates.require_numbers()
    return SimpleNamespace(
        X=covariates.numbers, feature_names=covariates.encoder.names, y=target.numbers, classes=target.classes,
        has_row=table.has_row,
    )  # fmt: skip


def cudf_frame(columns):
    return pytest.importorskip("cudf").DataFrame.from_arrow(pa.table(columns))


def nullable_frame(columns):
    return pd.DataFrame(columns).convert_dtypes().astype({"kind": "category"})


@pytest.mark.parametrize("make", [dict, pd.DataFrame, nullable_frame, pl.DataFrame, pa.table, cudf_frame])
def test_every_frame_is_joined_by_id(make):
    table = join_nodes(NODES, make(COLUMNS), "Views", ids="ID")
    assert table.feature_names == ["age", "paid", "kind=a", "kind=b", "since"]
    assert_array_equal(table.X, [[nan, 0, 1, 0, 1], [2, nan, nan, nan, 2], [3, 1, 0, 1, 3], [nan] * 5])
    assert_array_equal(table.y, VIEWS)
    assert table.has_row.tolist() == [True, True, True, False]
    assert Table.of(make(COLUMNS), "views", "id").node_ids().values.tolist() == [10, 20, 30, 99]
    assert Table.of(make(COLUMNS), "views", "id").strangers(NODES).tolist() == [99]


def test_every_way_to_give_the_target():
    frame = pd.DataFrame(COLUMNS)[["id", "age", "views"]]
    indexed, polars = frame.set_index("id"), pl.DataFrame(COLUMNS).select("id", "age", "views")
    for X, y, ids in [
        (indexed, "views", None),
        (indexed, "views", "id"),
        (indexed, indexed.views.iloc[::-1], None),
        (indexed, indexed[["views"]], None),
        (frame, frame.views, "id"),
        (frame, frame.views, frame.id),
        (frame.iloc[::-1], frame.views.iloc[::-1], "id"),
        (frame, indexed.views.dropna(), "id"),
        (frame[["id", "age"]], pd.Series({30: 3.5, 10: 1.5}), "id"),
        (frame[["id", "age"]], {30: 3.5, "10": 1.5, 20: None}, "id"),
        (frame[["age"]], frame.views.to_numpy(), COLUMNS["id"]),
        (frame[["age"]].to_numpy(), frame.views, frame.id),
        (frame.age, COLUMNS["views"], np.array([30, 10, 99, 20])),
        (polars, polars["views"], "id"),
    ]:
        table = join_nodes(NODES, X, y, ids=ids)
        assert_array_equal(table.y, VIEWS)
        assert_array_equal(table.X, [[nan], [2], [3], [nan]])
    only_target = join_nodes(NODES, None, {30: 3.5, 10: 1.5})
    assert_array_equal(only_target.y, VIEWS)
    assert (only_target.X.shape, only_target.has_row.all()) == ((4, 0), True)


def test_arrays_have_a_row_for_each_id(device):
    X, y = np.arange(8, dtype=np.float32).reshape(4, 2), np.array([0, 1, nan, 3])
    whole = join_nodes(encode(range(4))[0], device.asarray(X), device.asarray(y))
    assert_array_equal(whole.X, X)
    assert not np.shares_memory(whole.y, y)
    part = join_nodes(encode([3, 1])[0], X, y[:, None], features=[1])
    assert (part.X.tolist(), part.y.tolist()) == ([[3], [7]], [1, 3])
    masked = join_nodes(NodeIds.row_numbers(2), [[1, "a"], [2, "b"]], np.ma.array([5, 6], mask=[0, 1]))
    assert_array_equal(masked.X, [[1, 1, 0], [2, 0, 1]])
    assert_array_equal(masked.y, [5, nan])


def test_tensors():
    torch = pytest.importorskip("torch")
    table = join_nodes(NodeIds.row_numbers(2), torch.eye(2, requires_grad=True), torch.tensor([7, 5]), classify=True)
    assert (table.X.tolist(), table.y.tolist(), table.classes.tolist()) == ([[1, 0], [0, 1]], [1, 0], [5, 7])


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_row_order_counts_only_for_unnamed_nodes(make):
    frame = make({"x": [1, 2], "y": [3, 4]})
    assert join_nodes(NodeIds.row_numbers(2), frame, "y").y.tolist() == [3, 4]
    with pytest.raises(InputError, match="pass ids="):
        join_nodes(encode([0, 1])[0], frame, "y")


def test_identical_rows_collapse():
    frame = pd.DataFrame(COLUMNS)
    twice = pd.concat([frame, frame], ignore_index=True).reset_index(names="Unnamed: 0")
    assert_array_equal(join_nodes(NODES, twice, "views", ids="id").X, join_nodes(NODES, frame, "views", ids="id").X)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["yes", "no", None], ["no", "yes"]),
        ([10.0, 9.0, nan], [9, 10]),
        ([True, False, None], [False, True]),
        (pd.Categorical(["b", "a", None], categories=["b", "a", "c"]), ["a", "b"]),
    ],
)
def test_classes(labels, classes):
    table = join_nodes(NODES, None, labels, ids=[10, 20, 30], classify=True)
    assert table.classes.tolist() == classes
    assert_array_equal(table.y, [1, 0, nan, nan])


def test_numbers_as_text_and_declared_categories():
    columns = {"a": [" 1", "2.5", "n/a"], "b": pd.Categorical([1, 2, 1]), "c": ["é", "e\u0301", "x"]}
    table = join_nodes(NODES, columns, None, ids=[10, 20, 30])
    assert table.feature_names == ["a", "b=1", "b=2", "c=x", "c=é"]
    assert_array_equal(table.X[:3], [[1, 1, 0, 0, 1], [2.5, 0, 1, 0, 1], [nan, 1, 0, 1, 0]])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"id": [10, 10, 30]}, {}, "node 10 has several rows that differ in the target 'y'"),
        ({"id": [10, 10, 30], "y": [1, 1, 1], "x": [1, None, 1]}, {}, "node 10 .* differ in column 'x'"),
        ({"id": [1, 2, 3]}, {}, "column 'id' shares no id with the graph"),
        ({"id": ["010", "020", "030"]}, {}, "'010' is not 10: leading zeros"),
        ({"id": ["010", "20", "30"]}, {}, "'010' is not 10: leading zeros"),
        ({"id": [10, None, 30]}, {}, "column 'id': the id is missing in row 2"),
        ({"y": [1, "many", 3]}, {}, "target 'y' must be numeric, but has 'many' at node 20"),
        ({"y": [1, 2, np.inf]}, {}, "target 'y' is infinite at node 30"),
        ({"y": [1, 2, 2.5]}, {"classify": True}, "class labels, but has 2.5 at node 30"),
        ({"x": [-np.inf, 2, 3]}, {}, "column 'x' is infinite at node 10"),
        ({"x": [1, 2, "?"]}, {}, "column 'x' holds numbers.* '\\?' at node 30"),
        ({"x": ["1,5", "2,5", "3"]}, {}, "column 'x' holds numbers.* '1,5'"),
        ({"x": ["01/02/2024"] * 3}, {}, "column 'x' holds dates"),
        ({"x": ["EN", "en", "DE"]}, {}, "both 'EN', 'en'"),
        ({"x": pa.array([[1], [2], [3]])}, {}, "column 'x' holds list"),
        ({"x": [1]}, {}, "one length"),
        ({}, {"features": ["x", "y"]}, "'y' is the target"),
        ({}, {"features": ["z"]}, "no column 'z'; its columns are 'id', 'x', 'y'"),
    ],
)
def test_bad_columns_are_named(change, options, message):
    with pytest.raises(InputError, match=message):
        join_nodes(NODES, {"id": [10, 20, 30], "x": [1, 2, 3], "y": [1, 2, 3]} | change, "y", ids="id", **options)


def test_text_has_limits():
    nodes = NodeIds.row_numbers(404)
    with pytest.raises(InputError, match="column 'name' looks like an id"):
        join_nodes(nodes, {"name": [f"n{i}" for i in range(404)]}, None)
    with pytest.raises(InputError, match="101 categories and the limit is 100"):
        join_nodes(nodes, {"town": [f"t{i % 101}" for i in range(404)]}, None)


def test_doubtful_alignments_are_refused():
    nodes, frame = encode([0, 1, 2])[0], pd.DataFrame({"id": [2, 0, 1], "y": [1.0, nan, 3.0]})
    for graph_ids, X, y, ids, message in [
        (nodes, frame, frame.y.dropna(), "id", "node ids or row labels"),
        (nodes, frame, pd.Series([1.0, 2, 3]), "id", "node ids or row labels"),
        (nodes, frame, [1, 2], "id", "2 values for 3 rows"),
        (nodes, frame, "y", [1, 2], "2 values for 3 rows"),
        (nodes, frame, "y", [1, 2, 3], "counts nodes from 1 and the graph from 0"),
        (nodes, pl.LazyFrame({"id": [1]}), None, "id", "in memory"),
        (nodes, np.full((3, 1), np.inf), None, None, "'x0' is infinite"),
        (nodes, None, np.array([1, np.inf, 2]), None, "infinite at node 1"),
        (encode([1, 2, 3])[0], np.zeros((3, 2)), None, None, "rows 0 to 2, but the graph's ids run from 1 to 3"),
    ]:
        with pytest.raises(InputError, match=message):
            join_nodes(graph_ids, X, y, ids=ids)


def test_table_rows_become_isolated_nodes(device):
    graph = Graph.from_edges([1], [2])
    assert Uniform().population(graph, Table.of({"id": ["2", "5", "1"]}, None, "id")).ids.tolist() == [1, 2, 5]
    for ids, message in (([7, 8], "shares no id"), ([1, 2, "Total"], "'Total'")):
        with pytest.raises(InputError, match=message):
            Uniform().population(graph, Table.of({"id": ids}, None, "id"))


def test_twitch_matches_pandas(data):
    path = data / "twitch/PTBR_target.csv"
    expected = pd.read_csv(path).sort_values("new_id")
    table = join_nodes(encode(range(1912))[0], read_table(path), "views", ids="new_id", features=["days", "mature"])
    assert_array_equal(table.X, expected[["days", "mature"]].astype(float))
    assert_array_equal(table.y, expected.views)


@pytest.mark.parametrize("index", [[1, 2, 3, 4], [2, 1, 3, 4], [20, 10, 30, 40]])
def test_row_labels_beside_a_column_of_the_same_ids_are_not_trusted(index):
    table, node_ids = pd.DataFrame({"y": [0.5, 1, 2, 3]}, index), NodeIds(np.sort(index))
    assert Table.of(table, "y").join(node_ids).target().numbers.tolist() == table.y.sort_index().tolist()
    with pytest.raises(InputError, match="may hold row numbers"):
        Table.of(table.assign(id=index[::-1]), "y").join(node_ids)
