"""The default's coverage under every design, through `fit`.

The target is curved in the covariates and alike in neighbours, so the forest and the diffused labels both carry weight,
and a calibration label that reached either would shrink its own score.
"""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import gpucp
from gpucp.backend import to_host
from gpucp.conformal.pipeline import Pipeline
from tests.support.networks import network

N, FITS = 1000, 30


@cache
def population():
    _, graph, X, _ = network(N, attached=3)
    rng, adjacency = np.random.default_rng(0), graph.to_scipy()
    noise = rng.normal(size=N)
    shared = adjacency @ noise / np.sqrt(graph.to("cpu").degrees) + noise
    table = pd.DataFrame({"id": np.arange(N), "a": X[:, 0], "b": X[:, 1], "degree": graph.to("cpu").degrees})
    return graph, table, shared + 2 * np.abs(X[:, 0] - X[:, 1])


def among_members(design):
    def draw(graph, table, seed):
        sample = design.sample(graph, seed)
        return sample, np.random.default_rng(seed).permutation(sample.nodes)[len(sample) // 3 :]

    return draw


def walk(graph, table, seed):
    sample = gpucp.RandomWalk(600).sample(graph, seed)
    return sample, sample.nodes


def crawl(graph, table, seed):
    sample, visited = walk(graph, table, seed)
    return gpucp.read_crawl(sample.to_frame()), visited


def survey(graph, table, seed, **reading):
    recruited = gpucp.RespondentDriven(400, n_seeds=10).sample(graph, seed).to_frame().rename(columns={"node": "id"})
    sample = gpucp.read_survey(recruited.merge(table), id="id", recruiter="recruiter", **reading)
    return sample, np.random.default_rng(seed).permutation(recruited["id"])[0 if reading else 130 :]


DESIGNS = {
    "uniform": among_members(gpucp.Uniform(450)),
    "ego": among_members(gpucp.Ego(root=0)),
    "snowball": among_members(gpucp.Snowball(n_seeds=15, hops=2)),
    "walk": walk,
    "crawl": crawl,
    "survey": survey,
    "survey with a roster": lambda *given: survey(*given, degree="degree", population_size=N),
}


def target(classes):
    y = population()[2]
    return np.digitize(y, np.quantile(y, [0.35, 0.7])).astype(float) if classes else y


def fitted(sample, y, labelled, classes, seed):
    table = population()[1].assign(y=np.where(np.isin(np.arange(N), labelled), y, np.nan))
    fit = (gpucp.ConformalClassifier if classes else gpucp.ConformalRegressor)(random_state=seed)
    fit.fit(sample, table, "y", ids="id", features=["a", "b"])
    return fit.predict_set() if classes else fit.predict_interval()


@pytest.mark.slow
@pytest.mark.parametrize("classes", [False, True], ids=["intervals", "sets"])
@pytest.mark.parametrize("design", DESIGNS)
def test_it_covers(design, classes):
    (graph, table, _), y, coverages, served = population(), target(classes), [], []
    for seed in range(FITS):
        sample, labelled = DESIGNS[design](graph, table, seed)
        answer = fitted(sample, y, labelled, classes, seed)
        truth = y[answer.nodes]
        if classes:
            covered = answer.included[np.arange(len(truth)), truth.astype(int)]
        else:
            covered = (answer.lower <= truth) & (truth <= answer.upper)
        coverages.append(covered.mean())
        served.append(1 - answer.n_infinite / len(truth))
    error = np.std(coverages) / FITS**0.5
    assert error < 0.02
    assert 0.9 - 3 * error < np.mean(coverages) < 0.95
    assert np.mean(served) > 0.9


@pytest.mark.parametrize("classes", [False, True], ids=["intervals", "sets"])
@pytest.mark.parametrize("design", DESIGNS)
def test_no_calibration_label_moves_a_prediction(design, classes, monkeypatch):
    (graph, table, _), y, folds, fit = population(), target(classes), [], Pipeline.fit

    def spy(pipeline, data, batch, own, *rest):
        folds.append([data.node_ids.take(to_host(fold.nodes.values)) for fold in (own.train, own.calibration)])
        return fit(pipeline, data, batch, own, *rest)

    def after_shuffling(nodes):
        shuffled = y.copy()
        shuffled[nodes] = np.random.default_rng(0).permutation(y[nodes])
        return fitted(sample, shuffled, labelled, classes, 0).prediction

    monkeypatch.setattr(Pipeline, "fit", spy)
    sample, labelled = DESIGNS[design](graph, table, 0)
    predictions = after_shuffling([])
    train, calibration = folds[0]
    assert len(calibration) > 20
    assert np.array_equal(after_shuffling(calibration), predictions)
    assert not np.array_equal(after_shuffling(train), predictions)


def test_a_survey_uses_recruitment_ties_for_respondents_only():
    """Each chain of recruits has an income of its own, which no covariate shows."""
    rng, ids = np.random.default_rng(0), np.arange(600)
    table = pd.DataFrame({"id": ids, "by": np.where(ids % 30, ids - 1, None), "ties": 5, "a": rng.normal(size=600)})
    incomes = rng.normal(0, 10, 20).repeat(30) + rng.normal(size=600)
    table["income"] = np.where(rng.random(600) < 0.25, np.nan, incomes)
    sample = gpucp.read_survey(table, id="id", recruiter="by", degree="ties")

    def with_and_without_ties(target, features, **asked):
        fits = [gpucp.ConformalRegressor(graph_features=choice, random_state=0) for choice in (None, False)]
        return [fit.fit(sample, table, target, ids="id", features=features).predict_interval(**asked) for fit in fits]

    widths = [np.mean(each.upper - each.lower) for each in with_and_without_ties("income", ["a"])]
    assert widths[0] < widths[1] / 2
    first, second = with_and_without_ties("a", [], ids=[900, 901])
    assert first.to_frame().equals(second.to_frame())
    assert np.isfinite(first.upper).all()
