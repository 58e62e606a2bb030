"""The command's options for files, and what its results say about them."""

import io
import re
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import gpucp
from tests.cli.test_cli import run  # noqa: F401
from tests.io.test_table_formats import CASES

# ruff: noqa: F811
JOB = "--id id --target y --design uniform"
PLAIN = f"predict edges.csv --nodes nodes.csv {JOB}"


@pytest.fixture
def nodes(run):
    table = pd.read_csv("nodes.csv")[["id", "a", "b", "y"]].round(6)
    table.to_csv("nodes.csv", index=False)
    return table


def advised(run, line):
    """The command with the first option that its error proposes."""
    return line + " " + re.search(r"--[a-z-]+(?:[ =](?!or |if )(?:[^\s,]+|,))?", run(line, 1).err)[0]


def test_a_missing_code_is_asked_about_only_where_it_is_used(run, nodes):
    age = np.where(nodes.id % 9 == 0, np.nan, 20 + nodes.id % 40)
    nodes.assign(age=age).to_csv("nodes.csv", index=False)
    expected, without = run(PLAIN).out, run(f"{PLAIN} --features a,b").out
    for code in (99, -9):
        nodes.assign(age=np.nan_to_num(age, nan=code)).to_csv("nodes.csv", index=False)
        for line in (advised(run, PLAIN), f"{PLAIN} --missing={code},98"):
            assert run(line).out == expected != without
            assert f"Column 'age': read as missing: '{code}.0', in 34 cells." in run(line).err
        assert run(f"{PLAIN} --features a,b").out == run(f"{PLAIN} --exclude age").out == without
        assert f"Column 'age': {code} is taken as a value" in run(f"{PLAIN} --missing age=").err


def test_a_code_for_nobody_leaves_other_columns_alone(run):
    people = np.arange(1, 121)
    nodes = pd.DataFrame({"id": people, "y": pd.Series(np.where(people % 3, 0, 99)).mask(people > 117)})
    nodes.to_csv("nodes.csv", index=False)
    Path("friends.csv").write_text("id,friend1,friend2,friend3\n" + "".join(f"{i},{i % 120 + 1},0,0\n" for i in people))
    printed = run(advised(run, f"predict friends.csv --nodes nodes.csv {JOB} --missing y= --model linear"))
    assert pd.read_csv(io.StringIO(printed.out)).node.tolist() == [118, 119, 120]

    nodes.assign(id=people + 200, by=np.where(people > 5, people % 5 + 201, 99)).to_csv("survey.csv", index=False)
    line = "predict --survey survey.csv --id id --recruiter by --target y --missing y= --model linear"
    assert pd.read_csv(io.StringIO(run(advised(run, line)).out)).node.tolist() == [318, 319, 320]


def test_a_saved_fit_keeps_its_missing_codes(run, nodes):
    nodes.assign(age=np.where(nodes.id % 9 == 0, 99, 20 + nodes.id % 40)).to_csv("nodes.csv", index=False)
    run(f"{PLAIN} --missing age=99 --model linear --save a.fit")
    Path("new.csv").write_text("id,a,b,Age\n1001,0,0,99\n1002,0,0,\n1003,0,0,98\n")
    coded, empty, real = pd.read_csv(io.StringIO(run("predict --load a.fit --nodes new.csv --id id").out)).prediction
    assert coded == empty != real


def test_a_survey_with_a_missing_code(run):
    line = f"predict --survey {CASES / 'missing_code.csv'} --id id --recruiter recruiter --target age"
    survey = pd.read_csv(CASES / "missing_code.csv")
    for settled in (advised(run, line), f"{line} --missing 99"):
        assert pd.read_csv(io.StringIO(run(settled).out)).node.tolist() == survey.id[survey.age == 99].tolist()


def test_names_are_left_out_and_named(run, nodes):
    expected = run(PLAIN).out
    nodes.assign(name="user " + nodes.id.astype(str), town=(nodes.id % 120).map("t{}".format)).to_csv("nodes.csv")
    printed = run(PLAIN)
    assert printed.out == expected
    assert "Left out, being names or free text: 'name', 'town'." in printed.err
    assert "looks like an id or free text" in run(f"{PLAIN} --features a,name", 1).err


def test_an_estimator_that_picks_columns_keeps_free_text(nodes):
    words = np.where(nodes.a > 0, "high", "low")
    table = nodes.assign(text=words + nodes.id.map(" n{}".format), y=(words == "high") + 0 * nodes.y)
    model = make_pipeline(make_column_transformer((CountVectorizer(), "text")), Ridge(1e-6))
    fit = gpucp.ConformalRegressor(model).fit(
        gpucp.Uniform().sample(gpucp.read_graph("edges.csv")), table, "y", ids="id"
    )
    assert np.max(fit.predict_interval().upper - fit.predict_interval().lower) < 0.2


def test_three_names_are_no_categories(run):
    Path("three.csv").write_text("from,to\n1,2\n2,3\n")
    printed = run(f"predict three.csv --nodes {CASES / 'exports.csv'} --id id --target score --design uniform")
    assert pd.read_csv(io.StringIO(printed.out)).node.tolist() == [2, 3]
    assert "names or free text: 'name'" in printed.err


@pytest.mark.parametrize("design", ["--design ego --root 0", "--design walk --length 300 --start 0"])
def test_sampled_nodes_without_a_row(run, nodes, design):
    sampled = pd.read_csv(io.StringIO(run(f"sample edges.csv {design}").out)).node
    gone = sorted(nodes.id[nodes.id.isin(sampled) & nodes.y.notna()])[1:3]
    line = f"predict edges.csv --nodes nodes.csv --id id --target y {design}"
    nodes.assign(y=nodes.y.mask(nodes.id.isin(gone))).to_csv("nodes.csv", index=False)
    unlabelled = pd.read_csv(io.StringIO(run(line).out))
    nodes[~nodes.id.isin(gone)].to_csv("nodes.csv", index=False)
    printed = run(advised(run, line))
    assert f"Left out 2 nodes that the table has no row for: {gone[0]}, {gone[1]}." in printed.err
    assert pd.read_csv(io.StringIO(printed.out)).node.tolist() == [n for n in unlabelled.node if n not in gone]
    assert "Left out 2 nodes" in run(advised(run, line.replace("predict", "study") + " --replicates 20")).out


def test_a_target_of_words_is_told_to_classify(run, nodes):
    nodes.assign(y=pd.Series(np.where(nodes.a > 0, "EU", "AS")).mask(nodes.y.isna())).to_csv("nodes.csv", index=False)
    assert advised(run, PLAIN) == f"{PLAIN} --classify"


def test_codes_as_categories(run, nodes):
    nodes.assign(region=(nodes.id % 3).map("r{}".format)).to_csv("nodes.csv", index=False)
    expected = run(PLAIN).out
    nodes.assign(region=nodes.id % 3).to_csv("nodes.csv", index=False)
    assert run(f"{PLAIN} --categories region").out == expected != run(PLAIN).out


def test_one_workbook_or_graph_file_holds_everything(run, nodes):
    expected, edges = run(PLAIN).out, pd.read_csv("edges.csv")
    with pd.ExcelWriter("all.xlsx") as book:
        for name, table in {"Ties": edges, "Draft": nodes[:9], "People": nodes}.items():
            table.to_excel(book, sheet_name=name, index=False)
    line = f"predict all.xlsx --nodes all.xlsx {JOB}"
    assert "'Draft', 'People'" in run(line, 1).err
    assert "EDGES, then --nodes" in run(f"{line} --sheet People", 1).err
    assert run(f"{line} --sheet Ties,People").out == expected

    g = nx.from_pandas_edgelist(edges, "from", "to")
    nx.set_node_attributes(g, {row.id: dict(a=row.a, b=row.b, y=row.y) for row in nodes.itertuples()})
    nx.write_graphml(nx.convert_node_labels_to_integers(g, 1000, label_attribute="name"), "g.graphml")
    assert run(f"predict g.graphml {JOB} --id name --node-name name").out == expected


def test_encoding_decimal_and_spelling(run, nodes):
    expected = run(f"{PLAIN} --score normalised").out
    nodes.rename(columns={"y": "цель"}).to_csv("nodes.csv", index=False, decimal=",", encoding="cp1251")
    line = f"{PLAIN} --score normalized --target цель"
    assert "no column" in run(line, 1).err
    assert run(f"{line} --encoding cp1251").out == expected

    nodes.assign(a=1000 + nodes.id).to_csv("nodes.csv", index=False)
    expected = run(PLAIN).out
    nodes.assign(a=nodes.id.map("1.{:03}".format)).to_csv("nodes.csv", index=False)
    assert run(f"{PLAIN} --decimal ,").out == expected != run(PLAIN).out


@pytest.mark.parametrize(
    ("name", "edges"),
    [("two_networks.paj", 1), ("two_relations.net", 1), ("relation.sif", 2), ("pandas_header.csv", 3)],
)
def test_the_advice_on_a_graph_file_can_be_typed(run, name, edges):
    assert f'"edges": {edges},' in run(advised(run, f"info {CASES / name} --json")).out


def test_a_real_rdsat_file_needs_only_its_id(run, data):
    coupons = "--coupon own.coupon --issued " + ",".join(f"coupon.{i}" for i in range(1, 8))
    line = "predict --id id --target age --unresolved seed --features degree --survey"
    assert run(f"{line} {data}/rds/nyjazz.rdsat").out == run(f"{line} {data}/rds/nyjazz.csv {coupons}").out
