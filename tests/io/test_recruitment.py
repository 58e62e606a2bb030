import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from gpucp import InputError
from gpucp.io.recruitment import derive_recruitment

BY_COUPON = {"id": "id", "coupon": "own", "issued": ["c1", "c2"]}
NYJAZZ = {"id": "id", "coupon": "own.coupon", "issued": [f"coupon.{number}" for number in range(1, 8)]}


def summary(recruitment):
    """{id: (wave, recruiter's id)}"""
    ids = recruitment.node_ids.values.tolist()
    assert recruitment.waves.dtype == recruitment.recruiters.dtype == np.int32
    assert not any("\n" in note for note in recruitment.notes)
    rows = zip(ids, recruitment.waves.tolist(), recruitment.recruiters, strict=True)
    return {node: (wave, ids[recruiter] if recruiter >= 0 else None) for node, wave, recruiter in rows}


def by_recruiter(ids, recruiters, **options):
    return derive_recruitment({"id": ids, "by": recruiters}, id="id", recruiter="by", **options)


def by_coupon(rows, **options):
    return derive_recruitment(pd.DataFrame(rows, columns=["id", "own", "c1", "c2"]), **BY_COUPON, **options)


def test_fauxmadrona_gives_its_own_waves(data):
    path = data / "rds" / "fauxmadrona.csv"
    expected = pd.read_csv(path).sort_values("id")
    for table in (path, str(path), expected[::-1]):
        found = derive_recruitment(table, id="id", recruiter="recruiter.id")
        assert np.array_equal(found.node_ids.values, expected["id"])
        assert np.array_equal(found.waves, expected["wave"])
        assert [str(by or "seed") for _, by in summary(found).values()] == expected["recruiter.id"].tolist()


def test_nyjazz_names_its_doubtful_rows_and_the_way_on(data):
    with pytest.raises(InputError) as error:
        derive_recruitment(data / "rds" / "nyjazz.csv", **NYJAZZ)
    message = str(error.value)
    assert "nyjazz.csv: the coupon was issued to nobody in rows 186 (90), 190 (90), 199 (90);" in message
    assert "redeemed more than once is credited to its one holder in rows 45 (902), 60 (9050), 69 (9037)" in message
    assert "unresolved='seed'" in message
    assert "\n" not in message


@pytest.mark.parametrize("unresolved", ["seed", "drop"])
def test_nyjazz_agrees_with_a_search_of_the_coupon_graph(data, unresolved):
    survey = pd.read_csv(data / "rds" / "nyjazz.csv")
    held = survey.melt("id", NYJAZZ["issued"]).dropna().drop_duplicates(["id", "value"])
    links = held.merge(survey, left_on="value", right_on="own.coupon", suffixes=("_by", ""))
    g = nx.from_pandas_edgelist(links, "id_by", "id", create_using=nx.DiGraph)
    g.add_nodes_from(survey["id"])
    seeds = set(survey["id"][survey["own.coupon"].isna()]) | ({187, 191, 200} if unresolved == "seed" else set())
    waves = nx.multi_source_dijkstra_path_length(g, seeds)
    expected = {node: (waves[node], next(g.predecessors(node), None)) if node in waves else (-1, None) for node in g}
    for table in (data / "rds" / "nyjazz.csv", survey):
        found = derive_recruitment(table, **NYJAZZ, unresolved=unresolved)
        assert summary(found) == expected
        assert found.notes[0].startswith("3 respondents " + {"seed": "taken as seeds", "drop": "left out"}[unresolved])
        assert "never redeemed" in found.notes[2]


@pytest.mark.parametrize("n", [1, 2, 31, 32, 33, 500])
def test_random_forests_in_any_row_order_by_either_method(n):
    rng = np.random.default_rng(n)
    ids = rng.permutation(10 * n)[:n] + 1
    parents = [-1 if i == 0 or rng.random() < 0.05 else rng.integers(max(i - 3, 0), i) for i in range(n)]
    expected, handed = {}, [[] for _ in range(n)]
    for i, parent in enumerate(parents):
        expected[ids[i]] = (0, None) if parent < 0 else (expected[ids[parent]][0] + 1, ids[parent])
        handed[parent] += [f"k{i}"] * int(parent >= 0)
    table = pd.DataFrame([dict(enumerate(row)) for row in handed], columns=range(3)).add_prefix("c")
    table["id"], table["by"] = ids, [by for _, by in expected.values()]
    table["own"] = [f"k{i}" if parent >= 0 else None for i, parent in enumerate(parents)]
    table = table.sample(frac=1, random_state=0)
    assert summary(derive_recruitment(table, id="id", recruiter="by")) == expected
    assert summary(derive_recruitment(table, id="id", coupon="own", issued=["c0", "c1", "c2"])) == expected


def test_one_long_chain():
    ids = np.arange(1, 2**16 + 2)
    assert np.array_equal(by_recruiter(ids, ids - 1).waves, ids - 1)


@pytest.mark.parametrize("marker", [None, float("nan"), "", " ", "seed", "SEED", "NA", "None", 0, "0", -1, "-"])
def test_seed_markers(marker):
    assert summary(by_recruiter([1, 2], [marker, 1])) == {1: (0, None), 2: (1, 1)}


def test_a_marker_that_is_an_id_is_a_recruiter():
    assert summary(by_recruiter([0, 1], [None, 0])) == {0: (0, None), 1: (1, 0)}
    assert by_recruiter([1, 2], [0, 0]).notes == ["'0' in the column 'by' taken to mark a seed"]


def test_ids_keep_their_type_beside_a_text_marker(tmp_path):
    path = tmp_path / "survey.csv"
    path.write_text("ID;Recruiter ID\n2;seed\n10;2.0\n9007199254740993;10\n")
    found = derive_recruitment(path, id="id", recruiter="recruiter_id")
    assert summary(found) == {2: (0, None), 10: (1, 2), 2**53 + 1: (2, 10)}


def test_files_keep_leading_zeros(tmp_path):
    path = tmp_path / "survey.csv"
    path.write_text("id,own,c1,c2\n01,,07,\n1,,7,\n2,07,,\n3,7,,\n")
    assert summary(derive_recruitment(path, **BY_COUPON)) == {
        "01": (0, None), "1": (0, None), "2": (1, "01"), "3": (1, "1"),
    }  # fmt: skip


@pytest.mark.parametrize("kind", ["pandas", "categorical", "polars", "arrow"])
def test_dataframes(kind):
    columns = {"id": ["a", "b", "c"], "by": [None, "a", "b"]}
    make = {
        "pandas": lambda: pd.DataFrame(columns),
        "categorical": lambda: pd.DataFrame(columns, dtype="category"),
        "polars": lambda: pytest.importorskip("polars").DataFrame(columns),
        "arrow": lambda: pa.table(columns),
    }
    assert derive_recruitment(make[kind](), id="id", recruiter="by").waves.tolist() == [0, 1, 2]


def test_an_unknown_recruiter_and_the_ways_on():
    table = [4, 3, 2, 1, 5], [3, 99, 1, None, 4]
    with pytest.raises(InputError, match=r"not a respondent in row 2 \(99\)\. .*unresolved='seed'"):
        by_recruiter(*table)
    assert by_recruiter(*table, unresolved="seed").waves.tolist() == [0, 1, 0, 1, 2]
    dropped = by_recruiter(*table, unresolved="drop")
    assert summary(dropped) == {1: (0, None), 2: (1, 1), 3: (-1, None), 4: (-1, None), 5: (-1, None)}
    assert dropped.notes[-1] == "2 respondents left out with their recruiters: id 4, 5"
    with pytest.raises(InputError, match="would leave nobody"):
        by_recruiter([1, 2], [9, 1], unresolved="drop")
    with pytest.raises(InputError, match="leading zeros"):
        by_recruiter(["07", "08"], ["seed", "7"])


def test_a_coupon_held_by_two_is_ambiguous():
    rows = [(1, None, "a", "b"), (2, None, "b", "c"), (3, "b", "d", "d"), (4, "d", None, None), (5, "x", None, None)]
    with pytest.raises(InputError, match=r"nobody in row 5 \('x'\); .* several respondents in row 3 \('b'\)"):
        by_coupon(rows)
    assert by_coupon(rows, unresolved="seed").waves.tolist() == [0, 0, 0, 1, 0]
    assert by_coupon(rows, unresolved="drop").waves.tolist() == [0, 0, -1, -1, -1]


def test_zero_as_a_filler_is_no_coupon():
    found = by_coupon([(1, 0, 11, 0), (2, 11, 0, 0), (3, 0, 0, 0)])
    assert summary(found) == {1: (0, None), 2: (1, 1), 3: (0, None)}
    # Nor is it where one respondent alone has it as a filler.
    assert by_coupon([(1, 0, 11, 12), (2, 11, 21, 0), (3, 0, 31, 32)]).waves.tolist() == [0, 1, 0]


def test_the_id_may_be_the_redeemed_coupon():
    table = {"own": ["1", "11", "111"], "c": ["11", "111", None]}
    assert derive_recruitment(table, id="own", coupon="own", issued="c", unresolved="seed").waves.tolist() == [0, 1, 2]


def test_repeated_rows():
    found = by_recruiter([1, 2, 2], [None, 1, 1])
    assert (found.waves.tolist(), found.notes) == ([0, 1], ["1 repeated row collapsed"])
    with pytest.raises(InputError, match="rows for id 3 repeat with different"):
        by_recruiter([1, 2, 3, 3], [None, 1, 1, 2])


@pytest.mark.parametrize("unresolved", ["error", "seed", "drop"])
def test_loops_and_self_recruitment_are_errors(unresolved):
    with pytest.raises(InputError, match="id 2 recruited themselves"):
        by_recruiter([1, 2], [None, 2], unresolved=unresolved)
    with pytest.raises(InputError, match="id 2 recruited themselves"):
        by_coupon([(1, None, "a", None), (2, "b", "b", None)], unresolved=unresolved)
    with pytest.raises(InputError, match="ids 2, 3, 4, 7, 8 recruit each other in a loop"):
        by_recruiter([1, 2, 3, 4, 5, 6, 7, 8], [None, 4, 2, 3, 4, 5, 8, 7], unresolved=unresolved)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"id": [1], "by": [0]}, {}, "give either recruiter, or both coupon and issued"),
        ({"id": [1], "by": [0]}, {"coupon": "by"}, "give either"),
        ({"id": [1], "by": [0]}, {"recruiter": "by", "issued": "by"}, "give either"),
        ({"id": [1], "by": [0]}, {"recruiter": "id"}, "'id' is named twice"),
        ({"id": [1], "by": [0]}, {"recruiter": 1}, "must be column names"),
        ({"id": [1], "by": [0]}, {"coupon": "by", "issued": 3}, "must be a list of column names"),
        ({"id": [1], "by": [0]}, {"recruiter": "parent"}, "no column 'parent'"),
        ({"id": [1], "by": [0]}, {"recruiter": "by", "unresolved": "keep"}, "unresolved must be one of"),
        ({"id": [1, None], "by": [0, 1]}, {"recruiter": "by"}, "column 'id': the id is missing in row 2"),
        ({"id": [1, 2], "by": [0, 1.5]}, {"recruiter": "by"}, "integers or text"),
        ({"id": [1], "by": [True]}, {"recruiter": "by"}, "integers or text"),
        (pa.table({"id": [1], "by": [[1]]}), {"recruiter": "by"}, "'by' must hold integers or text"),
        ({"id": [], "by": []}, {"recruiter": "by"}, "no respondents"),
        ([1, 2], {"recruiter": "by"}, "table must be a path"),
        ("nowhere.csv", {"recruiter": "by"}, "nowhere.csv"),
    ],
)
def test_bad_arguments_are_named(table, options, message):
    with pytest.raises(InputError, match=message):
        derive_recruitment(table, id="id", **options)
