import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpucp
from tests.support.networks import everyone
from tests.support.surveys import clustered, fauxmadrona, nyjazz, population, read, survey_table


def judged(graph, X, y, design, replicates=200, **settings):
    regressor = gpucp.ConformalRegressor("linear")
    result = gpucp.study(
        graph, X, y, design, regressor, replicates, estimate=True, random_state=0, features=[], **settings
    )
    return result.estimates().iloc[0]


def test_a_survey_weights_by_inverse_degree(device):
    table = survey_table(*population())
    table.loc[5:20, "income"] = np.nan
    found, known = gpucp.estimate(read(table), table, "income", ids="id"), table.dropna(subset="income")
    assert found.estimate == pytest.approx(np.average(known["income"], weights=1 / known["ties"]))
    assert found.unweighted == pytest.approx(known["income"].mean())
    assert (
        found.lower
        < found.estimate - 2 * found.standard_error
        < found.estimate + 2 * found.standard_error
        < found.upper
    )
    assert "missing for 16 of the respondents" in found.title()


def test_text_gives_shares_that_match_those_of_0_and_1(device):
    table = survey_table(*population())
    survey, worded = read(table, population_size=1500), table.assign(ill=table["ill"].map({0: "no", 1: "yes"}))
    shares, share = (gpucp.estimate(survey, each, "ill", ids="id") for each in (worded, table))
    assert shares.to_frame()["class"].tolist() == ["no", "yes"]
    assert shares.estimate == pytest.approx([1 - share.estimate, share.estimate])
    assert gpucp.estimate(survey, table, "ill", ids="id", classify=True).upper.tolist() == shares.upper.tolist()
    with pytest.raises(gpucp.InputError, match=r"'abc'.*classify=True"):
        gpucp.estimate(survey, table.assign(ill=["abc", *table["ties"][1:].astype(str)]), "ill", ids="id")


def test_a_uniform_sample_has_the_textbook_intervals(device):
    graph, people = population()
    sample = gpucp.Uniform(400).sample(graph, 0)
    own, unsampled = people.set_index("id").loc[sample.nodes], 1 - 400 / 1500
    found = gpucp.estimate(sample, people, "age", ids="id", confidence_level=0.9)
    assert found.estimate == pytest.approx(own["age"].mean())
    assert found.upper - found.lower == pytest.approx(2 * 1.649 * own["age"].sem() * np.sqrt(unsampled), rel=0.08)
    none = gpucp.estimate(sample, people.assign(ill=0), "ill", ids="id")
    assert (none.lower, none.upper) == (0, pytest.approx(stats.beta.ppf(0.975, 1, 400 / unsampled), rel=0.01))
    census = gpucp.estimate(everyone(30), None, np.arange(30.0) ** 5)
    assert census.lower == census.upper == pytest.approx(np.mean(np.arange(30.0) ** 5))


def test_limits_that_cannot_hold_are_infinite_and_explained():
    graph, people = population()
    sample = gpucp.Uniform(300).sample(graph, 0)
    heavy = gpucp.estimate(sample, people.assign(y=np.exp(4 * people["age"])), "y", ids="id")
    assert np.isfinite(heavy.lower)
    assert heavy.upper == np.inf
    assert "a few extreme values" in heavy.title()
    few = gpucp.estimate(gpucp.Uniform(10).sample(graph, 0), people, "age", ids="id")
    assert (few.lower, few.upper) == (-np.inf, np.inf)
    table = survey_table(graph, people, n_seeds=2)
    narrow = gpucp.estimate(read(table), table, "ill", ids="id")
    assert (narrow.lower, narrow.upper) == (0, 1)
    assert "fewer than 5 seeds" in narrow.title()


def test_designs_that_say_nothing_of_the_population_are_refused():
    graph, people = population()
    for design in (gpucp.Ego(1), gpucp.Snowball(n_seeds=5, hops=2)):
        with pytest.raises(gpucp.InputError, match="says nothing of the population"):
            gpucp.estimate(design.sample(graph, 0), people, "ill", ids="id")
    table = survey_table(graph, people)
    with pytest.raises(gpucp.InputError, match="name that with degree="):
        gpucp.estimate(read(table, degree=None), table, "ill", ids="id")
    with pytest.raises(gpucp.InputError, match="missing for every node"):
        gpucp.estimate(read(table), table.assign(ill=np.nan), "ill", ids="id")


@pytest.mark.slow
@pytest.mark.parametrize("target", ["ill", "income"])
@pytest.mark.parametrize("design", [gpucp.RespondentDriven(300), gpucp.Uniform(200)], ids=repr)
def test_estimates_centre_on_the_truth_and_cover_it(design, target):
    graph, people = population()
    found = judged(graph, people, target, design, ids="id")
    assert abs(found["estimate_bias"]) < 0.05 * people[target].std()
    assert found["estimate_finite_coverage"] > 0.92
    assert found["estimate_finite_share"] > 0.9


def test_unrelated_answers_get_the_textbook_error_where_the_population_is_known_and_large(device):
    graph, people = population()
    table, ratios = survey_table(graph, people, size=400).assign(ties=50), []
    for seed in range(8):
        table["y"] = np.random.default_rng(seed).normal(size=400)
        surveys = (read(table, population_size=size) for size in (10**6, None, 800))
        ratios.append(
            [gpucp.estimate(each, table, "y", ids="id").standard_error / table["y"].sem() for each in surveys]
        )
    large, unknown, half = np.median(ratios, axis=0)
    assert 1 < large < 1.3
    assert unknown > 1.6
    assert half == pytest.approx(unknown * np.sqrt(0.5))


def test_seeds_of_one_kind_who_keep_to_it_rule_nothing_out(device):
    ids = np.arange(1, 311)
    chains = pd.DataFrame({"id": ids, "by": np.maximum(ids - 10, 0), "ties": 5})
    chains["ill"] = 1.0 * ~((ids % 10 < 3) & (ids > 250) | (ids % 17 == 11))
    found = gpucp.estimate(read(chains), chains, "ill", ids="id")
    assert (found.lower, found.upper) == (0, 1)
    assert "reflects its seeds" in found.title()
    chains.loc[0, "ill"] = 0
    assert gpucp.estimate(read(chains), chains, "ill", ids="id").lower > 0


@pytest.mark.slow
def test_finite_intervals_cover_on_a_grid():
    found = judged(*clustered(nx.grid_2d_graph(60, 60), 80, 1.5, seed=11), gpucp.RespondentDriven(400))
    assert found["design_effect"] > 5
    assert found["estimate_finite_coverage"] > 0.93


def test_fauxmadrona_has_its_published_estimates(data):
    path = data / "rds/fauxmadrona.csv"
    for size, expected in ((None, 0.164), (1000, 0.194)):
        survey = gpucp.read_survey(path, id="id", recruiter="recruiter.id", degree="degree", population_size=size)
        found = gpucp.estimate(survey, pd.read_csv(path), "disease", ids="id")
        assert (found.estimate, found.unweighted) == pytest.approx((expected, 0.258), abs=0.0005)
        assert found.lower < 0.2 < found.upper < found.lower + 0.2


def test_simulated_surveys_of_fauxmadrona(data):
    found = judged(*fauxmadrona(data), "disease", gpucp.RespondentDriven(500), ids="id")
    assert abs(found["estimate_bias"]) < 0.005
    assert found["estimate_finite_share"] == 1
    assert found["estimate_coverage"] >= 0.95
    assert found["estimate_width"] < 0.18


def test_nyjazz_corrects_for_the_well_connected(data):
    found = gpucp.estimate(*nyjazz(data), "Union.yn.", ids="id", classify=True)
    assert found.unweighted[0] == pytest.approx(0.399, abs=0.001)
    assert found.estimate[0] == pytest.approx(0.25, abs=0.001)
