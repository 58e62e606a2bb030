import datetime
import gzip
import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpucp import InputError
from gpucp.io.output import check_output, write_atomically, write_table
from gpucp.io.tables import read_table
from gpucp.tables.ids import encode
from gpucp.tables.names import find_column

CLEAN = "id,size,kind,paid\n07,1.5,a,True\n8,,b,False\n9,1234,a,True\n"
EXPECTED = {"id": ["07", "8", "9"], "size": [1.5, None, 1234], "kind": ["a", "b", "a"], "paid": [True, False, True]}
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    def read(content, name="nodes.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, text_columns=["ID"]).to_pydict()

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").strip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",,", ",NA,").replace(",", "  "),
        CLEAN.replace("\n", ",\n"),
        "id,size,kind,paid\n" + CLEAN.split("\n", 1)[1].replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n  \n,,,\n"),
        CLEAN.replace("True", "TRUE").replace("False", "false"),
        CLEAN.replace("1234", '"1,234.0"'),
        *(CLEAN.replace(",,", f",{missing},") for missing in ["NA", "n/a", "nan", "NULL", "None", ".", "#N/A", '""']),
        "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines()),
        SEMICOLONS.replace(".", ","),
        SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
        SEMICOLONS.replace(".", ",").replace("1234", "1\u00a0234").replace(";;", ";nan;"),
        "sep=;\n" + SEMICOLONS,
        "Members of the club\n\n" + CLEAN,
        "Members,,,\n,,,\n" + CLEAN,
        "Exported,2024-01-31\nRows,3\n" + CLEAN,
        "Who,What,,\n" + CLEAN,
        "# written by a script\n" + CLEAN,
        "#" + CLEAN,
        f"```csv\n{CLEAN}```\n",
    ],
)
def test_tables_as_people_save_them(read, text):
    assert read(text) == EXPECTED


def test_gzip_and_parquet(read):
    assert read(gzip.compress(CLEAN.encode()), "nodes.csv.gz") == EXPECTED
    assert read(pd.DataFrame(EXPECTED).to_parquet(), "nodes.PARQUET") == EXPECTED


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"","id"\n"1","5"\n', {"": [1], "id": ["5"]}),
        ('"id" "x"\n"1" "5" 2\n"2" "6" 3\n', {"": [1, 2], "id": ["5", "6"], "x": [2, 3]}),
        ("Club, 2024\nid,x\na,b\nc,d\n", {"id": ["a", "c"], "x": ["b", "d"]}),
        ("Club, 2024\n\nid|x|z\na|b;c|1\n", {"id": ["a"], "x": ["b;c"], "z": [1]}),
        ("id\n1\n2\n", {"id": ["1", "2"]}),
        ("id\nAnn Lee\nBob Ray\n", {"id": ["Ann Lee", "Bob Ray"]}),
        ("# id x\n1 2\n3 4\n", {"id": ["1", "3"], "x": [2, 4]}),
        ("id,2019,2020\n1,2,3\n", {"id": ["1"], "2019": [2], "2020": [3]}),
        ("id,x\na,\nb,\nc,1\n", {"id": ["a", "b", "c"], "x": [None, None, 1]}),
        ('id,x\n1,"two\nlines"\n2,5" disk\n', {"id": ["1", "2"], "x": ["two\nlines", '5" disk']}),
        ("id,x\n1.10,007\nNA,12\n", {"id": ["1.10", None], "x": ["007", "12"]}),
        ("id,x\nNan,None\nb,Some\n", {"id": ["Nan", "b"], "x": ["None", "Some"]}),
        ("id,x\n1,2024-01-31\n", {"id": ["1"], "x": [datetime.date(2024, 1, 31)]}),
        ("id;x;z\n1;1,234;0,5\n", {"id": ["1"], "x": [1.234], "z": [0.5]}),
        ('id,x\n1,"1,2"\n', {"id": ["1"], "x": ["1,2"]}),
    ],
)
def test_cells_keep_their_meaning(read, text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,x\n", "no rows"),
        ("1,2\n3,4\n", "needs a header"),
        ("id,x,x\n1,2,3\n", "more than one column is named 'x'"),
        ("id;x\n1;1.234\n", "'1.234' could have a decimal mark or a thousands separator"),
        (CLEAN + "10,3", "line 5 .* has 2 fields"),
        (CLEAN + "10,3,5,a,True\n", "line 5 .* has 5 fields"),
        ("id,x\n1,2,5\n2,3,5\n3,4,1\n", "line 1"),
        (CLEAN + '10,3,a,"Tr', "line 5 has an unclosed"),
        (CLEAN + "\0\0", "line 5 holds a NUL"),
    ],
)
def test_bad_tables_name_the_cause(read, text, message):
    with pytest.raises(InputError, match=f"nodes.csv: .*{message}"):
        read(text)


def test_a_real_survey_reads_as_in_pandas(data):
    table = read_table(data / "rds/nyjazz.csv", text_columns=["own.coupon"]).to_pandas()
    expected = pd.read_csv(data / "rds/nyjazz.csv", dtype={"own.coupon": str}).rename(columns={"Unnamed: 0": ""})
    pd.testing.assert_frame_equal(table, expected, check_dtype=False)


def test_find_column():
    names = ["Age", "age", "Life Time", "views"]
    assert [find_column(names, name, "f") for name in ("age", "VIEWS", "life_time")] == ["age", "views", "Life Time"]
    with pytest.raises(InputError, match="could be any of the columns 'Age', 'age'"):
        find_column(names, "AGE", "f")
    with pytest.raises(InputError, match="f has no column 'x'; its columns are 'Age'"):
        find_column(names, "x", "f")


def test_text_is_never_a_formula_and_numbers_stay_numbers(capsys):
    ids = np.array(["=1+1", "@a", "-5", "+1", "-a"], object)
    write_table({"=node": ids, "x": np.array([-1.5, -np.inf, np.inf, np.nan, 0.1]), "n": [-1, None, 2, 3, 2**60 + 1]})
    assert capsys.readouterr().out.splitlines() == [
        "'=node,x,n",
        '"\'=1+1",-1.5,-1',
        '"\'@a",-inf,',
        '"-5",inf,2',
        '"\'+1",,3',
        f'"\'-a",0.1,{2**60 + 1}',
    ]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.text("=+-@'\",;#%07 aé\n", min_size=1).map(str.strip).filter(bool) | st.just("NA"), max_size=8),
    st.sampled_from(["csv", "tsv", "csv.gz", "parquet"]),
)
def test_written_ids_read_back(tmp_path_factory, ids, suffix):
    path = tmp_path_factory.getbasetemp() / f"out.{suffix}"
    ids = encode([*ids, "z"])[0].values
    write_table({"node": ids, "x": np.arange(len(ids)) / 3}, path)
    assert read_table(path, text_columns=["node"]).to_pydict() == {
        "node": list(ids),
        "x": list(np.arange(len(ids)) / 3),
    }


def test_an_output_is_never_an_input(tmp_path):
    source = tmp_path / "in.csv"
    source.write_text("x")
    (tmp_path / "soft.csv").symlink_to(source)
    os.link(source, tmp_path / "hard.csv")
    for name in ("in.csv", "soft.csv", "hard.csv", f"../{tmp_path.name}/in.csv"):
        with pytest.raises(InputError, match="overwrite the input"):
            check_output(tmp_path / name, [None, source])
    with pytest.raises(InputError, match="does not exist"):
        check_output(tmp_path / "absent/out.csv", [])
    with pytest.raises(InputError, match="is a folder"):
        check_output(tmp_path, [])


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    path.chmod(0o600)

    def interrupted(draft):
        draft.write_text("half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_atomically(path, interrupted)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
    write_atomically(path, lambda draft: draft.write_text("new"))
    assert (path.read_text(), path.stat().st_mode & 0o777, list(tmp_path.iterdir())) == ("new", 0o600, [path])
