import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpucp.errors import InputError
from gpucp.tables.ids import NodeIds, encode

pl = pytest.importorskip("polars")

quick = settings(max_examples=40, deadline=None, derandomize=True)
integers = st.one_of(st.integers(-5, 40), st.integers(-(2**63), 2**63 - 1))


def check_round_trip(columns, expected):
    node_ids, codes = encode(*columns)
    assert node_ids.values.tolist() == sorted({value for column in expected for value in column})
    for column, code, values in zip(columns, codes, expected, strict=True):
        assert code.dtype == np.int32
        assert node_ids.take(code).tolist() == values
        assert node_ids.find(column).tolist() == code.tolist()


@quick
@given(st.lists(integers), st.lists(integers))
def test_integers_are_the_same_as_numbers_and_as_text(first, second):
    check_round_trip([first, second], [first, second])
    check_round_trip([np.array(first, np.int64), [str(value) for value in second]], [first, second])


@quick
@given(st.lists(st.text("ab07 é-", min_size=1)), st.lists(st.integers(-(2**70), 2**70)))
def test_one_word_makes_every_id_text(words, numbers):
    check_round_trip([[*words, "x"], numbers], [[*words, "x"], [str(number) for number in numbers]])


@pytest.mark.parametrize(
    "values",
    [[0, 1, 2], [3, 1, 2], [-2, 0, -1], [9, 0, 4], [2**53 + 2, 2**53 + 1], [2**63 - 1, 2**63 - 3], [-(2**63), 5]],
)
def test_dense_and_sparse_ranges(values):
    check_round_trip([np.array(values), values[:1]], [values, values[:1]])
    assert encode(values)[0].find([77, -(2**63) + 1, 2**63 - 2, 2**64, "x"]).tolist() == [-1] * 5


@pytest.mark.parametrize(
    "column",
    [
        [100000, 7.0],
        ["1e+05", "7.0"],
        ["1.000000000000000000e+05", "7"],
        (b"100000", np.int8(7)),
        np.array([100000, 7], np.float32),
        np.array([100000, 7], np.uint64),
        np.array(["100000", "7"]),
        pa.chunked_array([[100000], [7]]),
        pa.array(["100000", "7"]).dictionary_encode(),
        pa.array([Decimal(100000), Decimal(7)]),
        pd.Series([100000, 7], dtype="Int64"),
        pd.Series([100000, 7], dtype="category"),
        pd.Index(["100000", "7"]),
        pl.Series(["100000", "7"]),
        pl.Series(["100000", "7"], dtype=pl.Categorical),
    ],
)
def test_every_container_and_spelling(column):
    check_round_trip([column], [[100000, 7]])
    assert encode(["7", "100000", "x"])[0].find(column).tolist() == [0, 1]


def test_large_integers_stay_exact():
    check_round_trip([[2**60 + 1, 1.0]], [[2**60 + 1, 1]])
    check_round_trip([np.array([2**63 + 1, 2**63], np.uint64)], [[str(2**63 + 1), str(2**63)]])


def test_text_that_looks_like_a_number_is_kept():
    text = ["007", "7", "1.0", "1.10", "1.1", "+1", "-0", "1e5"]
    check_round_trip([text], [text])


@pytest.mark.parametrize(
    ("known", "wanted", "message"),
    [
        ([7, 8], ["007"], "root: '007' is not a node of the graph .'007' is not 7: leading zeros"),
        (["007", "008"], 7, "7 is not '007': leading zeros"),
        (["Ann"], "ann", "letter case"),
        ([1], range(10), "0, 2, 3, 4, 5 and 4 more are not nodes of the graph$"),
        ([], [1], "1 is not a node"),
    ],
)
def test_unknown_ids_are_named(known, wanted, message):
    with pytest.raises(InputError, match=message):
        encode(known)[0].locate(wanted, "root")


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([1, None], "missing in row 2"),
        (["a", ""], "missing in row 2"),
        (["a", np.nan], "missing in row 2"),
        (np.array([np.nan]), "missing in row 1"),
        (pd.Series([1, None], dtype="Int64"), "missing in row 2"),
        (pd.Series(["a", pd.NA], dtype=object), "missing in row 2"),
        ([2.0**53], "cannot be exact"),
        (np.array([2**24], np.float32), "cannot be exact as float32"),
        ([np.inf], "cannot be exact"),
        ([1.5], "got 1.5"),
        (np.array([True]), "got True"),
        (np.zeros((2, 2), int), "flat list"),
        (["1.23457E+17"], "spreadsheet"),
        (["a\0b"], "NUL"),
    ],
)
def test_unusable_ids(column, message):
    with pytest.raises(InputError, match=message):
        encode(column)


def test_many_text_ids_are_ranked_as_few_are(monkeypatch):
    monkeypatch.setattr("gpucp.tables.arrow.ROWS_FOR_ONE_TABLE", 10)
    words = np.array([f"{'né' * (i % 7)}#{i}" for i in np.random.default_rng(0).integers(0, 900, 5000)], object)
    node_ids, codes = encode(words[:3000], words[3000:])
    values, ranks = np.unique(words, return_inverse=True)
    assert (node_ids.values.tolist(), np.concatenate(codes).tolist()) == (values.tolist(), ranks.tolist())


def test_an_id_with_a_thousands_separator_is_named():
    with pytest.raises(InputError, match="'1,005' is not 1005"):
        encode([12, 1005])[0].locate(["1,005"], "root")


def test_row_numbers_and_pickling():
    assert NodeIds.row_numbers(3).are_row_numbers
    assert not encode([0, 1, 2])[0].are_row_numbers
    assert pickle.loads(pickle.dumps(encode(["b", "a"])[0])).locate(["b"], "root").tolist() == [1]
