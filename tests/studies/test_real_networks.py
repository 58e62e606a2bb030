import numpy as np
import pandas as pd
import pytest

import gpucp

pytestmark = pytest.mark.slow
LINEAR = gpucp.ConformalRegressor("linear")


def load(data, name):
    if name == "squirrel":
        traffic = pd.read_csv(data / "wikipedia/squirrel_target.csv", index_col="id")["target"]
        return gpucp.read_graph(data / "wikipedia/squirrel_edges.csv"), None, np.log(traffic)
    table = pd.read_csv(data / f"twitch/{name}_target.csv", index_col="new_id")
    return gpucp.read_graph(data / f"twitch/{name}_edges.csv"), table[["days", "mature", "partner"]], table["views"]


def test_ego_and_snowball_reach_their_exact_coverage(device, data):
    designs = [
        gpucp.Ego(min_degree=50),
        gpucp.Snowball(n_seeds=5, wave=2, referrals=5),
        gpucp.Snowball(n_seeds=2, hops=2),
    ]
    for row in gpucp.study(*load(data, "DE"), designs, LINEAR, 2000, random_state=0).rows():
        assert abs(row["coverage"] - row["expected_coverage"]) < 4 * row["coverage_se"] < 0.008


@pytest.mark.parametrize("name", ["DE", "ENGB", "squirrel"])
def test_the_default_walk_rule_covers_unvisited_nodes(device, data, name):
    regressors = [LINEAR, gpucp.ConformalRegressor(gpucp.Forest())]
    result = gpucp.study(*load(data, name), gpucp.RandomWalk(2000), regressors, 300, random_state=0)
    assert result.to_frame()["coverage"].between(0.895, 0.925).all(), result


@pytest.mark.parametrize(("name", "coverage"), [("DE", 0.99), ("squirrel", 0.82)])
def test_the_unweighted_rule_does_not(device, data, name, coverage):
    result = gpucp.study(*load(data, name), gpucp.RandomWalk(2000, rule="unweighted"), LINEAR, 300, random_state=0)
    assert result.coverage == pytest.approx(coverage, abs=0.015)


def test_the_log_score_is_far_narrower_on_the_largest_egos(device, data):
    graph, X, y = load(data, "DE")
    roots = graph.ids[np.argsort(gpucp.backend.to_host(graph.degrees))[-5:]]
    regressors = [gpucp.ConformalRegressor("forest", score=s, degree=True, embedding=5) for s in ("absolute", "log")]
    absolute, log = gpucp.study(graph, X, y, gpucp.Ego(root=roots), regressors, 30, random_state=0).rows()
    assert (absolute["coverage"], log["coverage"]) == pytest.approx((0.9, 0.9), abs=0.01)
    assert log["median_width"] < absolute["median_width"] / 5
