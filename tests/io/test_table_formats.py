"""Cells that are easily misread, and the tables of spreadsheets and statistics packages."""

import sys
from datetime import date, datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
import rdata

from gpucp import InputError, read_graph, read_table
from gpucp.io.recruitment import derive_recruitment
from gpucp.tables.missing import likely_codes
from gpucp.tables.notes import notes_of
from tests.support.advice import advice

CASES = Path(__file__).parent / "cases"


def last_column(path, **options):
    return read_table(path, **options).columns[-1].to_pylist()


def notes(table):
    return "\n".join(notes_of(table, table.column_names))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ((CASES / "quoted_na.csv").read_text(), ["EU", "NA", None, "NA", "EU"]),
        ((CASES / "thousands_comma.csv").read_text(), [41200, 52000, 38950, None]),
        ('"id","x"\n1,"EU"\n2,"NA"\n3,NA\n4,""\n', ["EU", "NA", None, None]),
        ("id,x\n1,yes\n2,NA\n3,#NULL!\n", ["yes", None, None]),
        ('"id","x"\n"1","yes"\n"2","NA"\n', ["yes", None]),
        ("id,x\n1,Some\n2,None\n3,\n", ["Some", "None", None]),
        ("id,x\n1,#DIV/0!\n2,.z\n3,NA\n4,\n5,2\n", [None, None, None, None, 2]),
        ('id,x\n1,"$1,200.50"\n2,$3\n', [1200.5, 3]),
        ('id,z,x\n1,"2038,3","1,5"\n', [1.5]),
        ("id;x\n1;12,5 %\n2;3 %\n", [12.5, 3]),
        ("id,x\n1,5%\n2,0.05\n", ["5%", "0.05"]),
        ("id\tx\n1\t1.489\n2\t0.5\n", [1.489, 0.5]),
        ("id,x\n1,15-Mar-21\n2,1-Jan-65\n", [datetime(2021, 3, 15), datetime(1965, 1, 1)]),
        ("id,x\n1,3/15/2021 1:05 PM\n2,1/2/2021\n3,NA\n", [datetime(2021, 3, 15, 13, 5), datetime(2021, 1, 2), None]),
        ("id,x\n1,31.01.2024\n2,01.02.2024\n", [datetime(2024, 1, 31), datetime(2024, 2, 1)]),
        ("id,x\n1,2024/01/02\n", [datetime(2024, 1, 2)]),
        ("id,x\n1,09oct2020 10:11:12\n2,.\n", [datetime(2020, 10, 9, 10, 11, 12), None]),
        ("id,x\n1,13/01/2024\n2,01/13/2024\n", ["13/01/2024", "01/13/2024"]),
        ("id,x\n1,2\n2,3\nTotal,5\n", [2, 3]),
        ("id,x\n1,2\n2,3\nTotal,5\n,\nSource: our survey,\nAll in euros,\n", [2, 3]),
        ("id,x\nAnn Lee,2\nBob,3\nCy Oak,\n", [2, 3, None]),
        ('id,x\nYour id,How old?\n"{""ImportId"":""a""}","{""ImportId"":""b""}"\n1,2\n2,3\n3,4\n4,5\n', [2, 3, 4, 5]),
        ("id,x\n1,“Zoë” €\n".encode("cp1252"), ["“Zoë” €"]),
        ("id\tx\r\n1\t環\r\n".encode("utf-16"), ["環"]),
        ("id,x\n1,üd€\n", ["üd€"]),
    ],
)
def test_cells(saved, text, expected):
    assert last_column(saved(text)) == expected


def test_exports():
    table = read_table(CASES / "exports.csv")
    days = [datetime(2020, 10, 9), datetime(2021, 3, 15), datetime(2021, 3, 18)]
    assert [table[name].to_pylist() for name in ("joined", "seen", "score")] == [days, days, [4, None, None]]
    assert notes(table) == "Column 'score': read as missing: '#NULL!', '.a', in 2 cells."


@pytest.mark.parametrize(
    ("text", "cause", "answers"),
    [
        (
            (CASES / "none_and_empty.csv").read_text(), "'None' beside empty cells",
            [[2, None, 1, None, None, 2], ["2", "None", "1", None, "None", "2"]],
        ),
        (
            (CASES / "thousands_dot.tsv").read_text(), "'1.489' could have",
            [[1.489, 820, 1.099, None, 2.31, 975], [1489, 820, 1099, None, 2310, 975]],
        ),
        ('id,z,x\n1,"0,5","41,200"\n', "'41,200' could have", [[41200], [41.2]]),
        ("id,x\n1,EU\n2,NA\n", "'NA' beside labels such as 'EU'", [["EU", None], ["EU", "NA"]]),
        ("id,x\n1,yes\n2,N/A\n3,\n", "'N/A' beside empty", [["yes", None, None], ["yes", "N/A", None]]),
        ("id,x\n1,1\n2,2\n3,-9\n4,-9\n5,99\n6,98\n", "-9, 98, 99 far", [[1, 2, *[None] * 4], [1, 2, -9, -9, 99, 98]]),
    ],
)  # fmt: skip
def test_each_advice_gives_what_it_says(saved, text, cause, answers):
    path = saved(text)
    assert [last_column(path, **options) for options in advice(read_table, path, cause=cause)] == answers
    assert read_table(path, columns=["id"]).column_names == ["id"]


def test_a_code_for_all_columns_spares_the_ids():
    path = CASES / "missing_code.csv"
    assert advice(read_table, path, cause="'age' has 99 far")[0] == {"missing": {"age": 99}}
    table, expected = read_table(path, text_columns=["id", "recruiter"], missing=99), pd.read_csv(path)
    assert table["age"].to_pylist() == [None if age == 99 else age for age in expected.age]
    assert table["id"].to_pylist() == expected.id.astype(str).tolist()
    assert notes(table) == f"Column 'age': read as missing: '99', in {(expected.age == 99).sum()} cells."


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([1, 2, 3, 4, 5, 8, 9], [8, 9]),
        ([*range(18, 81), 99, 99], [99]),
        ([*range(18, 60), 9999], [9999]),
        ([0.5, 1.25, 2, -999.9, -999.9], [-999.9]),
        ([*range(1, 10), 9, 99, 99], [99]),
        ([*range(18, 100), 99], []),
        ([*range(18, 60), 99], []),
        ([-1, -1, 1, 1], []),
        ([-1, -1, 0, 1, 2], []),
        ([1, 2, 5, 10, 30, 60, 99, 99], []),
        ([99, 99], []),
    ],
)
def test_which_numbers_look_like_codes(values, codes):
    assert likely_codes(np.array(values)) == codes


def test_ordinary_numbers_seldom_look_like_codes():
    rng = np.random.default_rng(0)
    draws = [lambda n: rng.poisson(3, n), lambda n: rng.geometric(0.4, n), lambda n: rng.lognormal(2.5, 1, n) // 1]
    assert sum(bool(likely_codes(draw(n))) for draw in draws for n in (20, 100, 1000) for _ in range(200)) < 10


def test_options_apply_to_a_dataframe():
    frame = pd.DataFrame({"a": [1.0, 7.0], "b": [3, 4], "c": ["01/02/2024"] * 2, "d": ["1,5", "2"], "e": 0})
    table = read_table(frame, missing={"A": 7}, categories="b", day_first=True, decimal=",", exclude=["e"])
    assert table.to_pydict() == {"a": [1, None], "b": [3, 4], "c": [datetime(2024, 2, 1)] * 2, "d": [1.5, 2]}
    assert table["b"].to_pandas().dtype == "category"
    with pytest.raises(InputError, match="no column 'z'"):
        read_table(frame, missing={"z": 7})


def test_what_was_assumed_is_noted(saved):
    table = read_table(saved('Club\nid,x,day\n1,"1,200",1-Jan-65\n2,3,2-Jan-65\nTotal,é,\n'.encode("cp1252")))
    for note in ("Windows-1252", "header is taken to be line 2", "'Total'", "'1,200' is read as 1200", "1930"):
        assert note in notes(table)
    assert not notes(read_table(saved("id,x,é\n1,NA,0.5\n2,3,\n")))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_workbooks(tmp_path):
    people = [
        ["Members"],
        [],
        ["id", "size", "day", "ok"],
        ["007", 1.489, date(2024, 1, 2), True],
        [8, "#N/A", None, False],
    ]
    path = workbook(tmp_path / "b.xlsx", About=[["Notes"]], People=people, Ties=[["from", "to"], [7, 8], [8, 9]])
    table = read_table(path, text_columns=["id"])
    expected = {"id": ["007", "8"], "size": [1.489, None], "day": [date(2024, 1, 2), None], "ok": [True, False]}
    assert table.to_pydict() == expected == read_table(path, text_columns=["id"], decimal=",").to_pydict()
    assert "sheet 'People'" in notes(table)
    assert read_graph(path).ids.tolist() == [7, 8, 9]
    assert advice(read_table, path, cause="several sheets, 'People', 'Ties'") == [{"sheet": "People"}]
    assert read_table(path, sheet="Ties").column_names == ["from", "to"]
    with pytest.raises(InputError, match="one of 'About', 'People', 'Ties', got 'x'"):
        read_table(path, sheet="x")


def test_a_merged_cell_holds_for_all_its_rows(tmp_path):
    path = workbook(tmp_path / "b.xlsx", Survey=[[None, "id", "by"], [None, 1], [None, 2, 1], [None, 3]])
    book = openpyxl.load_workbook(path)
    book.active.merge_cells("C3:C4")
    book.save(path)
    assert read_table(path).to_pydict() == {"id": [1, 2, 3], "by": [None, 1, 1]}


@pytest.mark.parametrize(("cell", "message"), [("#REF!", "#REF!"), (1234567890123456789, "rounded")])
def test_a_workbook_does_not_hide_a_lost_recruiter(tmp_path, cell, message):
    path = workbook(tmp_path / "b.xlsx", Survey=[["id", "by"], [1, None], [2, 1], [3, cell]])
    with pytest.raises(InputError, match=message):
        derive_recruitment(path, id="id", recruiter="by")


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_value_labels_and_declared_missing_values(tmp_path, suffix):
    path, refused = tmp_path / f"s.{suffix}", 77 if suffix == "sav" else "a"
    frame = pd.DataFrame(
        {"id": [1, 2, 3], "by": [0, 1, 1], "ill": [1, 2, 9], "age": [30, refused, 0], "town": ["Köln", "", "Bonn"]}
    ).assign(day=date(2024, 1, 2))
    labels = {"by": {0: "seed", 1: "Ann"}, "ill": {1: "no", 2: "yes", 9: "refused"}, "age": {0: "under 1"}}
    if suffix == "sav":
        pyreadstat.write_sav(frame, path, variable_value_labels=labels, missing_ranges={"age": [77]})
    else:
        pyreadstat.write_dta(frame, path, variable_value_labels=labels, missing_user_values={"age": ["a"]})
    assert read_table(path, text_columns=["id", "by"]).to_pydict() == {
        "id": [1, 2, 3], "by": [0, 1, 1], "ill": ["no", "yes", "refused"], "age": [30, None, 0],
        "town": ["Köln", None, "Bonn"], "day": [datetime(2024, 1, 2)] * 3,
    }  # fmt: skip
    for missing in (9, "refused"):
        assert read_table(path, missing={"ill": missing})["ill"].to_pylist() == ["no", "yes", None]
    assert read_table(path, value_labels=False)["ill"].to_pylist() == [1, 2, 9]
    assert derive_recruitment(path, id="id", recruiter="by").waves.tolist() == [0, 1, 1]
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match="truncated"):
        read_table(path)


def test_a_labelled_code_among_numbers_is_asked_about(tmp_path):
    labels = {"scale": {1: "low", 9: "high"}, "age": {98: "refused"}}
    frame = pd.DataFrame({"scale": [1, 5, 9], "age": [20, 95, 98]})
    pyreadstat.write_dta(frame, path := tmp_path / "s.dta", variable_value_labels=labels)
    answers = [last_column(path, **options) for options in advice(read_table, path, cause="98, labelled 'refused'")]
    assert answers == [[20, 95, None], [20, 95, 98]]


def test_namibia_is_asked_about(saved):
    path = saved("x,id\n1,ZA\n2,NA\n")
    options = advice(read_table, path, text_columns=["id"], cause="'NA' among ids")
    assert [last_column(path, text_columns=["id"], **each) for each in options] == [["ZA", None], ["ZA", "NA"]]


def test_a_tibble_saved_by_r():
    assert read_table(CASES / "people.rds").to_pydict() == {
        "id": [1, 2, 3], "n": [1, None, 3], "x": [0.5, None, 2], "kind": ["NA", None, "b"], "s": ["é", None, "c"],
        "day": [19724, None, 19725], "ok": [True, None, False], "o": ["lo", "hi", None],
    }  # fmt: skip


def test_r_workspaces(tmp_path):
    expected, names = {"from": [1, 2], "to": [2, 3]}, pd.Index(["from", "to"], object)
    frame = pd.DataFrame(expected, columns=names)
    rdata.write_rda(tmp_path / "f.RData", {"people": frame, "ties": frame[:1], "n": 3})
    rdata.write_rds(tmp_path / "other.rds", [1, 2])
    (options,) = advice(read_table, tmp_path / "f.RData", cause="'people', 'ties'")
    assert read_table(tmp_path / "f.RData", **options).to_pydict() == expected
    assert read_graph(tmp_path / "f.RData", sheet="ties").n_edges == 1
    with pytest.raises(InputError, match="no data frame"):
        read_table(tmp_path / "other.rds")


@pytest.mark.parametrize(
    ("module", "name"), [("python_calamine", "a.xls"), ("pyreadstat", "a.dta"), ("rdata", "a.rds")]
)
def test_a_missing_extra_is_named(saved, monkeypatch, module, name):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=r'need the extra "files"'):
        read_table(saved("x", name))


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_rdsat(saved, separator):
    text = "RDS\n3 2 -1 Age\n1 5 -1 11 12 30\n2 -1 12 21 -1 -1\n3 4 21 -1 -1 0\n".replace(" ", separator)
    assert derive_recruitment(saved(text), id="id").waves.tolist() == [0, 1, 2]
    assert last_column(saved(text)) == [30, None, 0]
    with pytest.raises(InputError, match="declares 3 respondents, but has 2"):
        read_table(saved(text[: text.rindex("3")]))


def test_a_real_rdsat_file_is_its_csv(data):
    found, expected = read_table(data / "rds/nyjazz.rdsat"), read_table(data / "rds/nyjazz.csv", exclude=[""])
    assert found.num_rows == 264
    assert list(found.to_pydict().values()) == list(expected.to_pydict().values())


def test_missing_codes_among_coupons_and_recruiters():
    survey = {"id": [1, 2, 3, 4], "own": [999, 999, 99, 12], "a": [99, 999, 999, 999], "b": [12, 999, 999, 999]}
    columns = {"id": "id", "coupon": "own", "issued": ["a", "b"]}
    assert advice(derive_recruitment, survey, cause="several", **columns)[0] == {"missing": {"own": 999}}
    for missing in (999, [99, 999], {"own": 999}):
        assert derive_recruitment(survey, missing=missing, **columns).recruiters.tolist() == [-1, -1, 0, 0]
    survey = {"id": [1, 99, 3], "by": [-9, 1, 99]}
    assert derive_recruitment(survey, id="id", recruiter="by", missing=[-9, 99]).waves.tolist() == [0, 2, 1]


def test_lists_cannot_be_categories():
    with pytest.raises(InputError, match=r"'a' holds list.* cannot be categories"):
        read_table(pa.table({"a": [[1], [2]]}), categories=["a"])
