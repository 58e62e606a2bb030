"""The commands of a field study give what the library does."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import gpucp
from tests.cli.test_cli import run as run
from tests.support.surveys import population, read, survey_table

SURVEY = "--survey survey.csv --id id --recruiter by --degree-column ties"
GRAPH = "ties.csv --nodes people.csv --id id"


@pytest.fixture
def table(run):
    graph, people = population()
    people["state"] = people["ill"].map({0: "well", 1: "ill"})
    table = survey_table(graph, people).drop(columns="ill")
    pd.DataFrame(graph.ids[np.column_stack(graph.to_scipy().nonzero())], columns=["a", "b"]).to_csv(
        "ties.csv", index=False
    )
    table.astype({"by": "Int64"}).to_csv("survey.csv", index=False)
    people.to_csv("people.csv", index=False)
    people[~people["id"].isin(table["id"])][["id", "age", "ties"]].to_csv("roster.csv", index=False)
    return table


def test_a_survey_is_counted_with_its_seeds(run, table):
    assert json.loads(run(f"info {SURVEY} --json").out) == read(table).info()
    assert "300 respondents, from 10 seeds" in run(f"sample {SURVEY}").err
    assert "does not apply to a graph" in run("info ties.csv --recruiter by", 1).err
    drawn = pd.read_csv(io.StringIO(run("sample ties.csv --design rds --size 300").out))
    assert list(drawn) == ["node", "recruiter", "wave", "seed"]
    assert drawn["node"].tolist() == table["id"].tolist()


def test_estimates(run, table):
    expected = gpucp.estimate(read(table, population_size=1500), table, "income", ids="id", confidence_level=0.8)
    found = json.loads(run(f"estimate {SURVEY} --target income --population-size 1500 --confidence 0.8 --json").out)
    assert (found["estimate"], found["upper"]) == pytest.approx((expected.estimate, expected.upper))
    assert [row["class"] for row in json.loads(run(f"estimate {SURVEY} --target state --json").out)["rows"]] == [
        "ill",
        "well",
    ]
    assert "visited nodes" in run(f"estimate {GRAPH} --target ill --design walk --length 900 --kind metropolis").out
    assert "says nothing of the population" in run(f"estimate {GRAPH} --target ill --design ego --root 1", 1).err
    assert "--degree-column" in run("estimate --survey survey.csv --id id --recruiter by --target income", 1).err


@pytest.mark.parametrize("levels", ["0.9", "0.8,0.999"])
@pytest.mark.parametrize("target", ["income", "state"])
def test_a_roster_is_predicted_and_evaluated_later(run, table, target, levels):
    classify, roster, later = (
        target == "state",
        pd.read_csv("roster.csv"),
        pd.read_csv("people.csv").sample(900, random_state=0),
    )
    later.to_csv("later.csv", index=False)
    fit = f"predict {SURVEY} --target {target} --features age,ties --confidence {levels}" + " --classify" * classify
    assert "nobody to predict" in run(fit, 1).err
    run(f"{fit} --roster roster.csv --out out.csv --unserved unserved.csv")
    kind = gpucp.ConformalClassifier if classify else gpucp.ConformalRegressor
    fitted = kind(confidence_level=levels.split(","), random_state=0)
    fitted.fit(read(table), table, target, ids="id", features=["age", "ties"])
    result = (fitted.predict_set if classify else fitted.predict_interval)(X=roster, ids="id")
    assert len(pd.read_csv("unserved.csv")) == len(result.unserved()) == result.n_infinite
    pd.read_csv("out.csv").sample(frac=1, random_state=0).to_csv("out.csv", index=False)
    found = json.loads(run(f"evaluate out.csv --truth later.csv --id id --target {target} --by ill --json").out)
    expected = result.evaluate(later, target, ids="id", by="ill").to_frame().drop(columns="confidence_level")
    groups = pd.DataFrame(found["groups"])[list(expected)].astype(float)
    np.testing.assert_allclose(groups, expected.astype(float).replace(np.inf, np.nan))
    assert "4-15" in run(f"evaluate out.csv ties.csv --truth later.csv --id id --target {target} --by degree").out


def test_a_fit_with_nobody_to_predict_is_saved_for_others(run, table):
    assert "--load takes the fit" in run(f"predict {SURVEY} --target income --features age --save a.fit").err
    assert run("predict --load a.fit --roster roster.csv --id id").out.count("\n") == 1201
    said = run(f"predict {SURVEY} --target income --roster roster.csv").err
    assert "300 respondents, from 10 seeds." in said
    assert "as the roster lacks them: 'state'" in said
    assert "Covariates: 'ties', 'age'" in said
    assert "not as predict writes it" in run("evaluate roster.csv --truth people.csv --id id --target age", 1).err


def test_a_study_compares_lists_and_chooses_within_a_budget(run, table):
    study = f"study {GRAPH} --target income --features age --model linear --replicates 6 --json"
    rows = json.loads(run(f"{study} --design rds --size 100,200 --n-seeds 6,12").out)["rows"]
    assert [row["sample_size"] for row in rows] == [100, 100, 200, 200]
    found = json.loads(run(f"{study} --design uniform,walk --chains 1,4 --labels 200 --estimate").out)
    assert [round(row["labels"], -1) for row in found["rows"]] == [200] * 3 == [200] * len(found["estimates"])
    assert found["verdicts"][-1].startswith(f"Choose {found['choice']['design']}")
    assert "no list of --size" in run(f"{study} --design uniform --size 10,20 --labels 200", 1).err
    assert "marks for thousands" in run(f"{study} --design uniform --size 1,000", 2).err
    rechecked = run(f"study {SURVEY} --target income --features age --model linear --replicates 6 --json")
    assert json.loads(rechecked.out)["sample_size"] == 290


def test_messages_name_the_file_and_the_options_as_typed(run, table):
    table.astype({"by": "Int64"})[1:].to_csv("unresolved='seed'.csv", index=False)
    lost = run(f"""estimate {SURVEY} --survey "unresolved='seed'.csv" --target income""", 1).err
    assert "error: unresolved='seed'.csv: the recruiter is not" in lost
    assert "pass --unresolved seed" in lost
    bare = "--survey survey.csv --id id --recruiter by --target income"
    assert "=" not in run(f"predict {bare} --features age --roster roster.csv", 1).err
    assert "'ties', 'age'" in run(f"estimate {bare} --degree-column network", 1).err
    assert "takes no --wave" in run(f"estimate {SURVEY} --target income --wave 2", 1).err
    run(f"predict {SURVEY} --target income --features age --roster roster.csv --out out.csv")
    assert "'ties', 'age'" in run("evaluate out.csv --truth people.csv --id id --target income --by sex", 1).err
    assert "are for other ids" in run("evaluate out.csv --truth survey.csv --id id --target income", 1).err


def test_bands_are_classes_and_a_word_among_numbers_is_not(run, table):
    table["band"], table["partners"] = np.where(table["age"] > 0, "25+", "18-24"), ["many", *table["ties"][1:]]
    table.astype({"by": "Int64"}).to_csv("survey.csv", index=False)
    assert [row["class"] for row in json.loads(run(f"estimate {SURVEY} --target band --json").out)["rows"]] == [
        "18-24",
        "25+",
    ]
    assert run(f"estimate {SURVEY} --target partners", 1).err.count("--classify") == 1
    with pytest.raises(gpucp.InputError, match=r"for classes, pass classify=True$"):
        gpucp.estimate(read(table), table, "band", ids="id", classify=False)


def test_a_class_that_weights_keep_in_every_set_is_explained_by_the_survey(run, table):
    table["kind"] = np.where(table["ties"] > 15, "hub", "other")
    table.astype({"by": "Int64"}).to_csv("survey.csv", index=False)
    pd.read_csv("roster.csv").drop(columns="ties").to_csv("roster.csv", index=False)
    said = run(f"predict {SURVEY} --target kind --classify --features age --roster roster.csv --out out.csv").err
    assert "In every set: 'hub'. Ruling one out takes a larger survey" in said
