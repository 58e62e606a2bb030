"""Studies that plan a survey: budgets of labels, verdicts, estimates, and a survey rechecked."""

import numpy as np
import pandas as pd
import pytest

import gpucp
from gpucp.backend.streams import Streams
from gpucp.designs.folds import Holdout
from gpucp.studies.replicates import Inputs, join_records
from tests.support.networks import hide, network
from tests.support.surveys import population, read, survey_table

DESIGNS = {
    "uniform": gpucp.Uniform(7),
    "rds": gpucp.RespondentDriven(1000),
    "ego": gpucp.Ego(1),
    "snowball": gpucp.Snowball(n_seeds=10, hops=2),
}


def linear(level=0.8, **settings):
    return gpucp.ConformalRegressor("linear", level, **settings)


def study(design, regressor=None, replicates=20, people=None, **settings):
    graph, everyone = population()
    table, settings = everyone if people is None else people, {"ids": "id", "features": ["age"]} | settings
    return gpucp.study(graph, table, "income", design, regressor or linear(), replicates, random_state=0, **settings)


@pytest.mark.parametrize("unknown", [0, 0.3])
def test_every_design_gets_the_budget_and_is_judged_on_all_that_are_left(device, unknown):
    graph, people = population()
    people["income"] = hide(people["income"], unknown)
    result = study(DESIGNS, people=people, labels=40, estimate=False, test_size=1000)
    each, rows = result.by_replicate(), result.to_frame().set_index("design")
    assert set(each["train_size"] + each["calibration_size"]) == {40}
    assert set(each["test_size"]) == {1000}
    known = people.dropna()["id"]
    members = known.isin(gpucp.Ego(1).sample(graph).nodes).sum()
    assert rows["served_share"]["ego"] == pytest.approx((members - 40) / (len(known) - 40), rel=0.15)
    assert rows["served_share"]["uniform"] == 1
    assert rows["median_width"]["ego"] == np.inf
    assert result.choice["design"] == "uniform"
    assert "Choose uniform: it keeps its level and serves 100%" in repr(result)


@pytest.mark.parametrize("settings", [{}, {"chains": 3, "kind": "metropolis"}, {"rule": "paper"}], ids=str)
def test_a_walk_goes_as_far_as_its_budget_takes(device, settings):
    people = population()[1]
    people["income"] = hide(people["income"], 0.3)
    each = study(gpucp.RandomWalk(**settings), people=people, labels=100, estimate=True).by_replicate()
    assert each["labels"].median() == each["labels"].max() == 100 < 1.02 * each["labels"].mean()
    if "rule" not in settings:
        assert (each["train_size"] + each["calibration_size"] == each["labels"]).all()
    with pytest.raises(gpucp.InputError, match="a walk needs a length"):
        study(gpucp.RandomWalk())


def test_a_walk_serves_no_node_that_it_could_not_reach():
    graph, people = population()
    both = pd.concat([people, people.assign(id=people["id"] + 1500)])
    result = gpucp.study(
        graph.with_nodes(both["id"]),
        both,
        "income",
        gpucp.RandomWalk(),
        linear(),
        10,
        labels=300,
        ids="id",
        random_state=0,
    )
    assert result.served_share == pytest.approx(1200 / 2700, abs=0.03)


@pytest.mark.parametrize("design", [*DESIGNS.values(), gpucp.RandomWalk(chains=2)], ids=repr)
def test_a_budget_does_not_depend_on_the_chunks(design):
    graph, people = population()
    inputs = Inputs(graph, people, "income", "id", ["age"], [linear(degree=True)], Holdout.of(50), Streams(0), 60, 0.9)
    (runner,) = inputs.prepare([design])
    whole, parts = runner.run(0, 5)[0], join_records([runner.run(0, 2)[0], runner.run(2, 3)[0]])
    for record, values in whole.items():
        np.testing.assert_array_equal(values, parts[record], record)


@pytest.mark.slow
def test_a_budget_keeps_coverage_exact_for_the_members_left():
    result = study([gpucp.Uniform(), gpucp.Snowball(n_seeds=10, hops=2)], linear(degree=True), 600, labels=38)
    for row in result.rows():
        assert row["finite_coverage"] == pytest.approx(0.8, abs=3.5 * row["finite_coverage_se"])


def test_a_row_that_misses_its_level_is_marked_and_never_chosen():
    designs = {"unweighted": gpucp.RandomWalk(400, rule="unweighted"), "uniform": gpucp.Uniform()}
    result = study(designs, replicates=40, labels=200)
    wrong, right = result.rows()
    assert wrong["median_width"] < right["median_width"]
    assert (wrong["misses_level"], right["misses_level"]) == (True, False)
    assert result.verdicts[0].startswith("unweighted misses its level of 0.8")
    assert result.verdicts[1].startswith("Choose uniform")
    assert "MISSES" in repr(result)


def test_a_choice_that_chance_could_reverse_says_so():
    designs = {"one": gpucp.RandomWalk(), "other": gpucp.RandomWalk(burn_in=5)}
    assert "Too close to tell from it" in study(designs, labels=200).verdicts[-1]
    designs = {"uniform": gpucp.Uniform(), "walk": gpucp.RandomWalk()}
    people = population()[1].assign(income=lambda table: table["ties"] ** 2.0 + table["age"])
    assert "Too close" not in study(designs, people=people, replicates=60, labels=200).verdicts[-1]


def test_labels_that_both_train_and_calibrate_count_once():
    assert study(gpucp.Uniform(), linear(folds=3), 3, labels=60).rows()[0]["labels"] == 60


def test_estimates_that_miss_their_level_are_marked():
    people = population()[1]
    people.loc[0, "income"] = 3000  # seldom drawn, and then too far out for a finite limit
    result = study(gpucp.Uniform(100), people=people, estimate=True)
    assert result.verdicts == ["The population estimates of Uniform(size=100) miss their level."]
    assert "MISSES" in repr(result)


def test_a_budget_that_cannot_be_met_is_said():
    assert "finds only" in study(gpucp.Ego(1400), labels=100).verdicts[0]
    with pytest.raises(gpucp.InputError, match="only 1,500 nodes have a target"):
        study(gpucp.Uniform(), labels=1500)
    with pytest.raises(gpucp.InputError, match="test_size must be a count"):
        study(gpucp.Uniform(), labels=100, test_size=0.5)


def test_a_count_of_tests_is_never_cut_in_silence():
    assert study(gpucp.Uniform(100), test_size=50).notes == []
    assert "70 test nodes were asked for, but 20 replicates have fewer, 50" in repr(
        study(gpucp.Uniform(100), test_size=70)
    )


def test_a_planned_survey_reports_its_reach_waves_and_design_effect(device):
    graph, people = population()
    design = gpucp.RespondentDriven(200, 6, acceptance=0.45)
    result, first = study(design, replicates=30), design.sample(graph, 0)
    each = result.by_replicate()
    assert (each["sample_size"][0], each["waves"][0]) == (len(first), first.waves.max())
    assert 0 < result.reached_share == (each["sample_size"] == 200).mean() < 1
    error = gpucp.estimate(first, people, "income", ids="id").estimate - people["income"].mean()
    assert result.arms[0].records["estimate_error"][0, 0] == pytest.approx(error)
    assert "design effect" in repr(result)


@pytest.mark.slow
def test_a_uniform_sample_has_a_design_effect_of_one_and_an_ego_none():
    result = study([gpucp.Uniform(700), gpucp.Ego(1)], replicates=400, estimate=0.5)
    (found,) = result.estimate_rows()
    assert found["design_effect"] == pytest.approx(1, abs=0.2)
    assert found["estimate_coverage"] == pytest.approx(0.5, abs=0.08)
    assert "Ego(root=1) says nothing of the population" in result.notes[0]


@pytest.mark.parametrize("degree", ["ties", None])
def test_a_survey_is_rechecked_on_its_known_answers(device, degree):
    table = survey_table(*population())
    table.loc[10:29, "income"] = np.nan
    survey = read(table, degree=degree)
    result = gpucp.study(survey, table, "income", linear(), replicates=150, ids="id", random_state=0)
    assert (result.train_size, result.calibration_size, result.test_size) == (90, 90, 90)
    assert result.coverage == pytest.approx(73 / 91, abs=3.5 * result.coverage_se)
    assert bool(result.degree_rows()) == bool(degree)
    assert result.about == "the target 'income' in a survey of 300 respondents"
    with pytest.raises(gpucp.InputError, match="design needs a graph"):
        gpucp.study(survey, table, "income", gpucp.Uniform(), ids="id")


def test_a_graph_needs_a_design():
    with pytest.raises(gpucp.InputError, match="design must be"):
        gpucp.study(*network()[1:])
