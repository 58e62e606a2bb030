"""An estimate's report, and what a study's report says of its rows."""

import numpy as np
import pandas as pd
import pytest

import gpucp
from gpucp.plots import surveys
from tests.support.surveys import population, read, survey_table

Figure = pytest.importorskip("matplotlib.figure").Figure
ODD = "<script>$\\x$"


@pytest.fixture(scope="module")
def table():
    table = survey_table(*population(), acceptance=0.7)
    table.loc[15:20, ["ill", "income"]] = np.nan
    return table


def test_the_forest_draws_every_tie_and_no_two_cross(table):
    course, ax = gpucp.estimate(read(table), table, "ill", ids="id").course, Figure().subplots()
    surveys.draw_forest(ax, course, course.recruiting)
    ties = np.array(ax.collections[0].get_segments())
    assert len(ties) == table["by"].count()
    assert [len(dots.get_offsets()) for dots in ax.collections[1:]] == [*table["ill"].value_counts()[[0, 1]], 6]
    for wave in np.unique(ties[:, 0, 1]):
        recruits, recruiters = ties[ties[:, 0, 1] == wave][:, :, 0].T
        assert len(set(recruits)) == len(recruits)
        assert (np.diff(recruiters[np.argsort(recruits)]) >= 0).all()


def test_the_curves_and_tables_are_the_surveys_own(table):
    survey, ax = read(table), Figure().subplots()
    found = gpucp.estimate(survey, table, "ill", ids="id")
    course, known = found.course, table.dropna(subset="ill")
    surveys.draw_growth(ax, course, 0)
    assert ax.lines[0].get_ydata()[-1] == pytest.approx(found.estimate)
    by_seed = known.merge(pd.DataFrame(survey.respondents()), left_on="id", right_on="node").groupby("seed")
    expected = {str(seed): np.average(own["ill"], weights=1 / own["ties"]) for seed, own in by_seed}
    assert {row["seed"]: row["share"] for row in surveys.seed_rows(course, course.recruiting)} == pytest.approx(
        expected
    )
    pairs = known.merge(known, left_on="by", right_on="id")
    shares = [*pairs.groupby("ill_y")["ill_x"].mean(), pairs["ill_x"].mean()]
    assert [row["share 1"] for row in surveys.mixing_rows(course, course.recruiting)] == pytest.approx(shares)


def test_a_surveys_report_names_its_data_and_keeps_text_as_text(table, tmp_path):
    odd = table.assign(**{ODD: table["ill"].map({0: "no", 1: ODD})})
    gpucp.estimate(read(odd), odd, ODD, ids="id").report(tmp_path / "a.html", ODD)
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert all(words in page for words in ("For the target &#39;&lt;script", "from 10 seeds", "Homophily", "by seed"))
    graph, people = population()
    gpucp.estimate(gpucp.Uniform(99).sample(graph, 0), people, "income", ids="id").report(tmp_path / "a.html")
    assert (tmp_path / "a.html").read_text(encoding="utf-8").count("<img") == 1


def test_a_studys_report_names_its_data_its_misses_and_its_choice(tmp_path):
    graph, people = population()
    designs = {"raw": gpucp.RandomWalk(400, rule="unweighted"), "rds": gpucp.RespondentDriven()}
    regressor = gpucp.ConformalRegressor("linear", 0.8)
    result = gpucp.study(
        graph, people, "income", designs, regressor, 40, ids="id", features=["age"], labels=200, random_state=0
    )
    result.report(tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    said = (
        "&#39;income&#39; in a graph of 1,500 nodes",
        "raw misses its level",
        "MISSES",
        "Choose rds",
        "design effect",
    )
    assert [words for words in said if words not in page] == []
    (marked,) = (line for line in result.plot(ax=Figure().subplots()).lines if line.get_label() == "misses its level")
    assert marked.get_xdata().tolist() == [result.rows()[0]["finite_coverage"]]
