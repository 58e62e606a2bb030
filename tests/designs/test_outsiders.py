"""Intervals for people outside a uniform sample or a survey, and the reasons of those who get none."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gpucp
from tests.support.networks import network
from tests.support.slow_graphs import slow_network
from tests.support.surveys import clustered, nyjazz, population, read, survey_table


def fitted(survey, table, model="linear", level=0.9, **settings):
    return gpucp.ConformalRegressor(model, level, random_state=0).fit(survey, table, "income", ids="id", **settings)


@pytest.mark.parametrize("features", [{}, {"degree": True, "embedding": 2, "neighbor_labels": True}])
def test_a_uniform_sample_serves_the_rest_as_if_all_were_members(device, features):
    _, graph, X, y = network()
    sample, regressor = gpucp.Uniform(100).sample(graph, 0), gpucp.ConformalRegressor(random_state=0, **features)
    known = np.where(np.isin(graph.ids, sample.nodes), y, np.nan)
    intervals = regressor.fit(sample, X, known).predict_interval()
    assert intervals.nodes.tolist() == sorted(set(range(300)) - set(sample.nodes))
    assert "200 unlabelled nodes of the whole graph cover at least 90%" in intervals.guarantee
    whole = regressor.fit(gpucp.Uniform().sample(graph), X, known).predict_interval()
    assert intervals.upper == pytest.approx(whole.upper)


def test_nobody_to_predict_is_an_error_but_the_fit_serves_new_nodes(tmp_path):
    _, graph, X, y = network()
    fit = gpucp.ConformalRegressor("linear").fit(gpucp.Uniform(100).sample(graph, 0), X, y)
    with pytest.raises(gpucp.InputError, match="nobody to predict: the target is known for every node"):
        fit.predict_interval()
    fit.save(tmp_path / "a.fit")
    assert np.isfinite(gpucp.load(tmp_path / "a.fit").predict_interval(X=X[:3]).upper).all()
    y[0] = np.nan
    with pytest.raises(gpucp.InputError, match=r"1 lack it, but the ego network of node 0 says nothing of them \(0\)"):
        fit.fit(gpucp.Ego(0).sample(graph), X, y).predict_interval()


def test_those_without_an_interval_are_listed_with_their_reasons():
    table = survey_table(*population(), size=120)
    table.loc[[0, 12, 13, 60], "income"] = np.nan
    table.loc[119, ["by", "income"]] = 99_999, np.nan
    fit = fitted(read(table, hops=1, unresolved="drop"), table, level=0.99)
    listed = fit.predict_interval().unserved().to_frame().set_index("node")["reason"]
    expected = {0: "seeds", 119: "dropped", 60: "not in wave 1", 12: "99 calibration nodes", 13: "99 calibration nodes"}
    assert len(listed) == len(expected)
    assert all(words in listed[table["id"][row]] for row, words in expected.items())
    assert len(fit.predict_interval(0.5).unserved()) == 3


@pytest.mark.parametrize("population_size", [None, 1500])
def test_a_roster_and_saved_profiles_get_the_same_intervals(device, tmp_path, population_size):
    graph, people = population()
    table = survey_table(graph, people)
    survey, others = read(table, population_size=population_size), people[~people["id"].isin(table["id"])]
    fitted(survey, table, features=["age"]).save(tmp_path / "a.fit")
    later = gpucp.load(tmp_path / "a.fit").predict_interval(X=others, ids="id")
    assert "cover about 90%" in later.guarantee
    assert later.evaluate(people, "income", ids="id").finite_coverage > 0.85
    # The folds follow the nodes' ranks, so here the roster's ids all come after the respondents'.
    roster = pd.concat([table, others.assign(id=others["id"] + 10_000, income=np.nan)])
    at_once = fitted(survey, roster, features=["age"]).predict_interval()
    assert (at_once.nodes - 10_000).tolist() == later.nodes.tolist()
    assert at_once.upper == pytest.approx(later.upper)


def test_degrees_change_nothing_for_skipped_answers_and_a_roster_serves_them_too():
    graph, people = population()
    table = survey_table(graph, people)
    table.loc[20:50, "income"] = np.nan
    with_degrees, without = (fitted(read(table, degree=d), table, "auto").predict_interval() for d in ("ties", None))
    assert with_degrees.to_frame().equals(without.to_frame())
    assert "at least 90%" in with_degrees.guarantee
    roster = pd.concat([table, people[~people["id"].isin(table["id"])].assign(income=np.nan)])
    assert set(fitted(read(table), roster).nodes_) == set(roster["id"][roster["income"].isna()])
    with pytest.raises(gpucp.InputError, match="read with its column of degrees"):
        fitted(read(table, degree=None), table).predict_interval(X=people.assign(id=people["id"] + 10_000), ids="id")


def test_a_profile_needs_no_degree_and_a_lower_one_widens_it():
    table = survey_table(*population())
    fit = fitted(read(table), table, features=["age"])
    intervals = fit.predict_interval(X={"age": [0.0] * 6, "ties": [0, 0.01, 1, 50, None, -9]})
    assert intervals.upper[0] == intervals.upper[1] == np.inf > intervals.upper[2] > intervals.upper[3]
    assert intervals.upper[4] == intervals.upper[5] == fit.predict_interval(X={"age": [0.0]}).upper[0] < np.inf
    assert ["degree 0" in reason for reason in intervals.unserved().reasons] == [True, False]
    assert "For 2 to predict, 'ties' is missing or impossible" in "\n".join(intervals.details)


def test_the_degree_is_a_covariate_for_each_profile_that_has_one(tmp_path):
    table = survey_table(*population())
    table = table.assign(income=table["ties"] + table["age"]).drop(columns="ill")
    fitted(read(table), table).save(tmp_path / "a.fit")
    fit = gpucp.load(tmp_path / "a.fit")
    assert fit.predict_interval(X={"age": [0, 1], "ties": [5, 30]}).prediction == pytest.approx([5, 31], abs=0.01)
    mixed, blind = (fit.predict_interval(X=X) for X in ({"age": [0, 0], "ties": [5, None]}, {"age": [0]}))
    assert mixed.prediction[0] == pytest.approx(5, abs=0.01)
    assert mixed.upper[1] == blind.upper[0] < np.inf
    table["popular"] = table.pop("income") > 8
    fit = gpucp.ConformalClassifier(confidence_level=0.8, random_state=0).fit(read(table), table, "popular", ids="id")
    mixed, blind = (fit.predict_set(X=X) for X in ({"age": [0, 0], "ties": [40, None]}, {"age": [0]}))
    assert mixed.included[0].tolist() == [False, True]
    assert mixed.p_values[1].tolist() == blind.p_values[0].tolist()


def test_reported_degrees_are_repaired_and_counted():
    table = pd.DataFrame({"id": range(1, 12), "by": [None, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4]})
    table["ties"] = [8, 2, 8, 8, 8, 8, np.nan, np.nan, 0, -9, 5000]
    survey = read(table)
    assert survey.recruited.degrees.tolist() == [8, 4, 8, 8, 8, 8, 8, 8, 8, 8, 800]
    assert [note.split(",")[0] for note in survey.notes] == [
        "2 respondents with 'ties' missing", "1 respondent with 'ties' 0", "1 respondent with 'ties' negative",
        "1 respondent with 'ties' below the ties that recruitment shows",
        "1 respondent with 'ties' over 100 times the median",
    ]  # fmt: skip
    assert read(table, population_size=900).recruited.degrees[-1] == 8
    with pytest.raises(gpucp.InputError, match="under half of the respondents"):
        read(table.assign(ties=0))
    with pytest.raises(gpucp.InputError, match="population_size must be a whole number from 11"):
        read(table, population_size=10)


@pytest.mark.parametrize(
    ("settings", "reason"), [({"n_seeds": 4}, "fewer than 5 seeds"), ({"n_seeds": 80}, "too short")]
)
def test_few_seeds_or_short_chains_support_nothing(settings, reason):
    graph, people = population()
    table = survey_table(graph, people, **settings)
    with pytest.raises(gpucp.InputError, match=reason):
        fitted(read(table), table).predict_interval(X=people, ids="id")
    intervals = fitted(read(table), pd.concat([table, people[:1].assign(id=0, income=np.nan)])).predict_interval()
    assert intervals.upper.tolist() == [np.inf]
    assert reason in intervals.title()


@pytest.mark.slow
def test_field_surveys_cover_outsiders_where_their_own_threshold_does_not():
    graph, people = population()
    outside, own = [], []
    for seed in range(25):
        table = survey_table(graph, people, seed).drop(columns="ill")
        others = people[~people["id"].isin(table["id"])]
        for found, sample in (
            (outside, read(table)),
            (own, gpucp.Uniform().sample(gpucp.Graph.from_edges([], [], nodes=table["id"]))),
        ):
            fit = gpucp.ConformalRegressor(random_state=seed).fit(sample, table, "income", ids="id", features=["age"])
            found.append(fit.predict_interval(X=others, ids="id").evaluate(people, "income", ids="id").finite_coverage)
    assert np.mean(own) < 0.87 < 0.89 < np.mean(outside) < 0.94


@pytest.mark.slow
@pytest.mark.parametrize(
    ("g", "steps", "noise", "least_served"),
    [
        (lambda: nx.grid_2d_graph(60, 60), 80, 1.5, 0.2),
        (lambda: nx.watts_strogatz_graph(3000, 10, 0.15, seed=2), 8, 1, 0.6),
        (lambda: nx.planted_partition_graph(15, 200, 0.05, 0.0001, seed=2), 15, 1.3, 0.2),
    ],
    ids=["grid", "small world", "communities"],
)
def test_finite_intervals_cover_on_clustered_graphs(g, steps, noise, least_served):
    graph, X, y = clustered(g(), steps, noise, seed=11)
    result = gpucp.study(graph, X, y, gpucp.RespondentDriven(400), None, 60, estimate=False, random_state=0)
    assert result.finite_coverage > 0.895
    assert result.infinite_share < 1 - least_served


@pytest.mark.parametrize("effect", [lambda x: 15 * x, lambda x: 15 * np.sin(2 * x)], ids=["line", "wave"])
def test_a_strong_covariate_does_not_hide_that_a_survey_is_stuck(device, effect):
    graph, X, y = slow_network("roads")
    graph, X = graph.to(device.name), np.c_[np.random.default_rng(0).normal(size=(len(y), 10)), X]

    def served(y):
        linear = gpucp.ConformalRegressor("linear")
        return (
            1
            - gpucp.study(
                graph, X, y, gpucp.RespondentDriven(), linear, 6, estimate=False, random_state=0
            ).infinite_share
        )

    assert served(y + effect(X[:, 10])) == 0
    assert served(np.random.default_rng(1).normal(size=len(y)) + effect(X[:, 10])) > 0.8


def test_nyjazz_serves_profiles(data):
    survey, table = nyjazz(data)
    assert survey.info()["seeds"] == 13
    assert "21 respondents with 'network.size' missing" in survey.notes[-1]
    fit = gpucp.ConformalClassifier(confidence_level=0.8, random_state=0)
    fit.fit(survey, table, "Airplay.yn.", ids="id", features=["Union.yn."])
    assert "at least 80%" in fit.predict_set().guarantee
    profiles = fit.predict_set(X={"Union.yn.": [1, 2], "network.size": [300, 100]})
    assert "about 80%" in profiles.guarantee
    assert profiles.n_infinite == 0


def test_predictions_for_outsiders_do_not_inherit_the_respondents_degrees(device):
    graph, people = population()
    people["wage"] = people["age"] + 5 * np.log(people["ties"])
    table = survey_table(graph, people, size=400)
    roster = people[~people["id"].isin(table["id"])]

    def offset(target, **settings):
        fit = gpucp.ConformalRegressor(random_state=0, **settings).fit(
            read(table), table, target, ids="id", features=["age"]
        )
        found = fit.predict_interval(X=roster[["id", "age"]], ids="id")
        return found.to_frame()["prediction"].mean() - roster[target].mean(), found.fit.n_train

    (thinned, fewer), (whole, half) = offset("wage"), offset("wage", train_size=0.5)
    assert abs(thinned) < 0.6 * whole
    assert fewer < half == 200
    table["wage"] = table["age"] + np.random.default_rng(0).normal(size=400)
    assert offset("wage")[1] == 200
