"""Rare and unseen classes, through `fit` with default settings."""

import numpy as np
import pandas as pd
import pytest

import gpucp
from gpucp.cli import main
from tests.support.networks import edgeless, everyone

SURVEYS = {
    "fauxmadrona": ("disease", ["degree"], {"recruiter": "recruiter.id"}),
    "nyjazz": (
        "Airplay.yn.", ["Gender.MF.", "Race.WBO.", "Age", "Union.yn.", "network.size"],
        {"coupon": "own.coupon", "issued": [f"coupon.{i}" for i in range(1, 8)], "unresolved": "seed"},
    ),
}  # fmt: skip


def covers(sets, truth):
    position = pd.Index(sets.classes).get_indexer(truth)
    return np.where(position < 0, sets.unseen, sets.included[np.arange(len(truth)), position])


@pytest.mark.slow
@pytest.mark.parametrize("name", SURVEYS)
def test_the_rarer_class_of_a_survey_is_covered(data, name):
    target, features, recruiting = SURVEYS[name]
    survey, table = (
        gpucp.read_survey(data / f"rds/{name}.csv", id="id", **recruiting),
        pd.read_csv(data / f"rds/{name}.csv"),
    )
    table, outcomes = table.set_index("id"), []
    for seed in range(100):
        hidden = table.assign(**{target: table[target].mask(np.random.default_rng(seed).random(len(table)) < 0.25)})
        sets = gpucp.ConformalClassifier(random_state=seed).fit(survey, hidden, target, features=features).predict_set()
        truth = table.loc[sets.nodes, target]
        outcomes.append(pd.Series(covers(sets, truth), truth.to_numpy())[truth.notna().to_numpy()])
    assert pd.concat(outcomes).groupby(level=0).mean().min() >= 0.88
    assert "in each class" in sets.guarantee


def long_tail(rng, n):
    chances = 1 / np.arange(1, 61)
    labels = rng.choice(60, n, p=chances / chances.sum())
    return np.c_[np.cos(labels), np.sin(labels)] + 0.1 * rng.normal(size=(n, 2)), labels.astype(float)


@pytest.mark.slow
@pytest.mark.parametrize("per_class", [True, False])
def test_a_long_tail_is_covered_and_a_study_agrees(per_class):
    X, y = long_tail(np.random.default_rng(0), 3000)
    graph, covered = edgeless(3000), []
    for seed in range(120):
        sample = gpucp.Uniform(150).sample(graph, seed)
        labelled = np.random.default_rng(seed).permutation(sample.nodes)[:100]
        classifier = gpucp.ConformalClassifier(per_class=per_class, random_state=seed)
        sets = classifier.fit(sample, X, np.where(np.isin(np.arange(3000), labelled), y, np.nan)).predict_set()
        covered.append(covers(sets, y[sets.nodes]).mean())
    assert np.mean(covered) >= 0.895
    assert "or a class not seen" in repr(sets)
    studied = gpucp.study(graph, X, y, gpucp.Uniform(150), classifier, 300, random_state=0)
    assert studied.coverage == pytest.approx(np.mean(covered), abs=0.02)


def given_probabilities(y, probabilities, **settings):
    model = gpucp.Predictions(probabilities, trained_on=[])
    return gpucp.ConformalClassifier(model, **settings).fit(everyone(len(y)), None, np.array(y, object)).predict_set()


def test_each_class_has_its_own_threshold(device):
    yes = np.r_[np.linspace(0.1, 0.2, 19), np.linspace(0.3, 0.9, 19), 0.15, 0.25, 0.34]
    sets = given_probabilities(["no"] * 19 + ["yes"] * 19 + [None] * 3, np.c_[1 - yes, yes])
    # The 18th of 19 scores: "no" up to 0.194, and "yes" from 0.333.
    assert sets.columns()["set"].tolist() == ["{no}", "{}", "{yes}"]
    assert sets.p_values == pytest.approx(np.array([[11, 1], [1, 1], [1, 3]]) / 20)


def test_classes_too_rare_to_rule_out_are_named(device):
    probabilities = np.tile([0.9, 0.06, 0.04], (41, 1))
    sets = given_probabilities(["a"] * 36 + ["b", "b", "c", "c", None], probabilities)
    assert sets.columns()["set"].tolist() == ["{a|b|c}"]
    assert "covered only on average together: 'b', 'c'" in repr(sets)
    assert "In every set: 'b', 'c'. Ruling one out takes at least 9 calibration nodes of a class" in repr(sets)
    once = ["a"] * 37 + ["b", "b", "c", None]
    assert given_probabilities(once, probabilities).columns()["set"].tolist() == ["{a|b|c|or a class not seen}"]
    assert not given_probabilities(once, probabilities, classes=["a", "b", "c"]).unseen.any()


def test_grouping_by_the_target_is_calibrating_each_class():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=400)}).rename_axis("id")
    table["y"] = (table["x"] + rng.normal(size=400) / 2 > 0.5).astype(float).mask(rng.random(400) < 0.2)
    expected = gpucp.ConformalClassifier(random_state=0).fit(everyone(400), table, "y").predict_set()
    grouped = gpucp.ConformalClassifier(groups="y", per_class=False, random_state=0).fit(everyone(400), table, "y")
    assert (grouped.predict_set().included == expected.included).all()
    assert expected.included.sum(axis=1).mean() < 1.3
    with pytest.raises(gpucp.InputError, match="groups cannot be the target"):
        gpucp.ConformalRegressor(groups="y").fit(everyone(400), table, "y")


def test_a_study_reports_classes_and_sizes(device):
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    y = np.where(x + rng.normal(size=600) > 1.3, "rare", "common")
    classifiers = {per_class: gpucp.ConformalClassifier(per_class=per_class) for per_class in (True, False)}
    result = gpucp.study(edgeless(600), x, y, gpucp.Uniform(), classifiers, 60, random_state=0)
    by_class = result.by_class().set_index(["model", "class"])["coverage"]
    assert by_class["False", "rare"] < 0.8 < 0.88 < by_class["True"].min()
    for row in result.rows():
        assert row["mean_set_size"] == pytest.approx(2 - row["single_class_share"], abs=0.02)


def test_a_study_reports_the_coverage_of_finite_intervals():
    rng = np.random.default_rng(0)
    regressor = gpucp.ConformalRegressor("linear", 0.8, groups=np.minimum(np.arange(300), 99))
    result = gpucp.study(edgeless(300), None, rng.normal(size=300), gpucp.Uniform(), regressor, 200, random_state=0)
    assert result.infinite_share == pytest.approx(1 / 3, abs=0.02)
    assert result.finite_coverage == pytest.approx(0.805, abs=0.015)
    assert "of finite" in repr(result)


def test_the_command_takes_the_classes(tmp_path, capsys):
    pd.DataFrame({"id": range(1, 41), "by": [0, *range(1, 40)], "y": [1, 2] * 19 + [None] * 2}).to_csv(
        tmp_path / "s.csv", index=False
    )
    assert main(f"predict --survey {tmp_path}/s.csv --id id --recruiter by --target y --classes 1,2,3".split()) == 0
    assert capsys.readouterr().out.splitlines()[0] == "node,prediction,set,p_1,p_2,p_3"
