import numpy as np
import pandas as pd
import pytest

import gpucp
from tests.support.networks import hide, network


def survey_table():
    rng = np.random.default_rng(0)
    recruiters = [None, None, *(f"r{rng.integers(i)}" for i in range(2, 80))]
    age = rng.normal(size=80)
    return pd.DataFrame(
        {"id": [f"r{i}" for i in range(80)], "by": recruiters, "age": age, "y": hide(age + rng.random(80))}
    )


def test_a_survey_gives_intervals_to_its_unanswered_members(device):
    table = survey_table()
    table.loc[0, "y"] = np.nan
    survey = gpucp.read_survey(table, id="id", recruiter="by")
    regressor = gpucp.ConformalRegressor(random_state=0).fit(survey, table, "y", ids="id")
    assert regressor.feature_names_in_ == ["age"]
    assert set(regressor.predict_interval().nodes) == set(table["id"][2:][table["y"][2:].isna()])
    first_wave = gpucp.read_survey(table, id="id", recruiter="by", wave=1)
    assert set(first_wave.nodes) == set(table["id"][table["by"].isin(["r0", "r1"])])


@pytest.mark.parametrize("setting", [{"degree": True}, {"embedding": 2}, {"groups": "degree"}])
def test_a_survey_has_no_network_features(setting):
    survey = gpucp.read_survey(table := survey_table(), id="id", recruiter="by")
    with pytest.raises(gpucp.InputError, match="needs"):
        gpucp.ConformalRegressor(**setting).fit(survey, table, "y", ids="id")


def test_a_trace_in_any_row_order_is_the_walk(device):
    _, graph, X, y = network()
    walk, regressor = gpucp.RandomWalk(150, chains=2).sample(graph, 0), gpucp.ConformalRegressor(random_state=0)
    log = walk.to_frame()
    trace = gpucp.read_trace(pd.concat([log, log[:5]]).sample(frac=1, random_state=0), graph)
    expected = regressor.fit(walk, X, hide(y)).predict_interval().to_frame()
    assert regressor.fit(trace, X, hide(y)).predict_interval().to_frame().equals(expected)
    assert gpucp.read_trace(log, graph, burn_in=10).nodes.tolist() == log["node"][log["step"] >= 10].tolist()


@pytest.mark.parametrize(
    ("log", "message"),
    [
        ({"node": [0, 1, 3]}, "steps from 1 to 3, which share no edge"),
        ({"node": [0, 1, 9]}, "9 is not a node"),
        ({"node": [0, 1, 2], "step": [0, 1, 1]}, "row 3 repeats a step"),
        ({"node": [0]}, "at least 2 visits"),
        ({"user": [0, 1]}, "node"),
    ],
)
def test_a_bad_trace_is_named(device, log, message):
    with pytest.raises(gpucp.InputError, match=message):
        gpucp.read_trace(log, gpucp.Graph.from_edges([0, 1, 2], [1, 2, 3]))


def crawl_of(seed):
    g, graph, X, y = network(1500)
    log = gpucp.RandomWalk(400).sample(graph, seed).to_frame()[["node"]]
    degrees, visited = np.array([g.degree(node) for node in range(1500)]), np.isin(np.arange(1500), log["node"])
    log["degree"] = degrees[log["node"]]
    table = {"id": np.arange(1500), "x": X[:, 0], "degree": np.where(visited, np.nan, degrees)}
    return log, table | {"y": np.where(visited, y, np.nan)}, degrees, y


def test_a_new_node_needs_its_degree():
    log, table, _, _ = crawl_of(0)
    new = int(np.flatnonzero(np.isnan(table["y"]))[0])
    table["degree"][new] = np.nan
    with pytest.raises(gpucp.InputError, match=f"'degree' is missing for node {new}"):
        gpucp.ConformalRegressor().fit(gpucp.read_crawl(log), table, "y", ids="id")


def test_crawls_cover_their_new_nodes_even_without_their_covariates():
    covered = []
    for seed in range(25):
        log, table, _, y = crawl_of(seed)
        table["x"] = np.where(np.isnan(table["y"]), np.nan, table["x"])
        regressor = gpucp.ConformalRegressor("linear", 0.8, score="log", random_state=0)
        intervals = regressor.fit(gpucp.read_crawl(log), table, "y", ids="id").predict_interval()
        covered.append(np.mean((intervals.lower <= y[intervals.nodes]) & (y[intervals.nodes] <= intervals.upper)))
    assert np.mean(covered) == pytest.approx(0.81, abs=0.025)
