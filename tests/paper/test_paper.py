"""The paper's experiments, at a few runs and on a scaled-down stand-in."""

import json
import shutil
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest

import gpucp
from gpucp import datasets, paper
from gpucp.backend import to_host
from gpucp.backend.streams import Streams
from gpucp.cli import main
from gpucp.conformal.pipeline import Pipeline
from gpucp.datasets.populations import N_NODES
from gpucp.paper import simulations, twitch
from gpucp.paper.simulations import Populations

SMALL = twitch.Plan(hub_degree=300, ego_tests=100, calibration_visits=(100, 200))


@pytest.fixture(scope="module")
def stand_in():
    return datasets.synthetic_twitch(0.03, device="cpu")


@pytest.fixture
def scaled_down(monkeypatch, stand_in, tmp_path):
    monkeypatch.setenv("GPUCP_CACHE", str(tmp_path))
    monkeypatch.setattr(datasets, "synthetic_twitch", lambda **_: stand_in)
    monkeypatch.setattr(paper, "GAMERS", SMALL)
    monkeypatch.setattr(paper, "RUNS", 20)
    monkeypatch.setattr(paper, "WALKS", 20)


def test_each_snowball_is_the_one_its_own_population_gives(device):
    populations = Populations.draw(datasets.snowball_population, [4, 5], device.name)
    designs, streams = simulations.snowball_designs(populations, Streams(0)), Streams(0).at(1)
    alone = datasets.snowball_population(5, "cpu")
    np.testing.assert_array_equal(populations.y[N_NODES:], alone.y)
    scores = alone.referral_scores - 2 * np.eye(N_NODES)

    def members(design):
        return set((to_host(design.sampler(populations.graph, streams)(streams, 1).nodes.values) - N_NODES).tolist())

    for scheme, (n_seeds, referrals) in {1: (3, None), 2: (10, 10), 3: (20, 5)}.items():

        def referred(nodes, referrals=referrals):
            rows = sorted(nodes)
            named = np.argsort(-scores[rows])[:, :referrals] if referrals else alone.graph.to_scipy()[rows].indices
            return set(named.ravel().tolist())

        seeds = members(simulations.SnowballInEach(n_seeds, 0, 0))
        first = referred(seeds) - seeds
        second = referred(first) - first - seeds
        assert [members(designs[f"{scheme}/{name}"]) for name in simulations.SAMPLES] == [first, second, first | second]


def test_each_walk_and_uniform_sample_stays_in_its_population(device):
    populations = Populations.draw(datasets.walk_population, [0, 1, 2], device.name)
    for design in simulations.walk_designs(populations, Streams(0)).values():
        nodes = design.sampler(populations.graph, Streams(0))(Streams(0), 3).nodes
        np.testing.assert_array_equal(to_host(nodes.values) // N_NODES, to_host(nodes.segments()))


def test_batches_pool_one_replicate_for_each_new_population(monkeypatch):
    drawn = []

    def generate(state, device):
        drawn.append(state)
        return datasets.walk_population(state, device)

    monkeypatch.setattr(simulations, "POPULATIONS_AT_A_TIME", 2)
    models = {"linear": gpucp.ConformalRegressor("linear", 0.8)}
    arms = simulations._study_populations(2, generate, simulations.walk_designs, models, 100, 5, Streams(0), "cpu")
    assert len(set(drawn)) == 5
    for arm in (arms[0], arms[-1]):
        assert [list(arm.records[f"{fold}_size"]) for fold in ("train", "calibration")] == [[50] * 5] * 2
        assert len(set(arm.records["median_width"].ravel())) == 5
        assert arm.summary(0)["coverage"] == pytest.approx(0.8, abs=0.12)


def test_ego_table_pools_its_roots_and_only_the_absolute_score_goes_negative(stand_in, device):
    rows = twitch.ego_experiment(replace(stand_in, graph=stand_in.graph.to(device.name)), SMALL, Streams(0)).rows
    assert len({row["root"] for row in rows}) == 6
    absolute, log = rows[5], rows[11]
    for pooled, own in ((absolute, rows[:5]), (log, rows[6:11])):
        assert pooled["coverage"] == pytest.approx(np.mean([row["coverage"] for row in own]))
        assert pooled["coverage"] == pytest.approx(0.9, abs=0.06)
    assert log["negative_lower_bounds"] == 0
    assert absolute["negative_lower_bounds"] > 0.5


def test_walk_table_has_each_rule_in_its_own_column(stand_in):
    rows = twitch.twitch_walk_experiment(stand_in, SMALL, 3, Streams(0)).rows
    assert len(rows) == 8
    row = next(row for row in rows if (row["nodes"], row["model"], row["m"]) == ("unvisited", "forest", 200))
    for rule in ("unweighted", "paper", "default"):
        alone = gpucp.study(
            stand_in.graph, stand_in.X, stand_in.y, gpucp.RandomWalk(400, min_degree=301, rule=rule),
            gpucp.ConformalRegressor(gpucp.Forest()), 3, random_state=Streams(0).seed("experiment 4, m 200"),
        )  # fmt: skip
        assert (row[rule], row[f"{rule}_width"]) == (alone.coverage, alone.median_width)


@pytest.mark.usefixtures("scaled_down")
def test_the_command_runs_the_papers_methods_and_labels_the_stand_in(capsys, monkeypatch):
    used, prepare = set(), Pipeline.prepare

    def spy(pipeline, data):
        used.add((pipeline.model.name, pipeline.score.label, pipeline.enrichment.graph, pipeline.train_share))
        return prepare(pipeline, data)

    monkeypatch.setattr(Pipeline, "prepare", spy)
    assert not main(["reproduce", "--quick", "--json"])
    methods = [("spline", "absolute"), ("linear", "absolute"), ("forest", "absolute"), ("forest", "log")]
    assert used == {(*method, False, None) for method in methods}
    printed = capsys.readouterr()
    tables = json.loads(printed.out)
    assert [(table["experiment"], len(table["rows"])) for table in tables] == [(1, 18), (2, 4), (3, 12), (4, 8)]
    assert all(table["synthetic"] for table in tables)
    assert "(synthetic Twitch" in str(paper.Table(**tables[2])).splitlines()[0]
    assert all(f"Experiment {number}" in printed.err for number in "1234")


@pytest.mark.usefixtures("scaled_down")
def test_twitch_gamers_is_used_when_given_or_cached(tmp_path, monkeypatch):
    folder, rng = tmp_path / "gamers", np.random.default_rng(0)
    folder.mkdir()
    edges = "".join(f"{a},{b}\n" for a, b in nx.complete_bipartite_graph(5, 310).edges)
    (folder / "large_twitch_edges.csv").write_text("numeric_id_1,numeric_id_2\n" + edges)
    nodes = "".join(f"{node},{rng.integers(999)},0,1,{node},EN\n" for node in range(315))
    (folder / "large_twitch_features.csv").write_text("numeric_id,views,mature,affiliate,life_time,language\n" + nodes)
    (given,) = paper.run_experiments(["3"], twitch=folder)
    assert (given.data, given.synthetic) == ("Twitch Gamers", False)
    shutil.make_archive(tmp_path / "twitch_gamers", "zip", folder)
    assert list(paper.run_experiments(["3"])) == [given]

    monkeypatch.setattr(paper, "GAMERS", twitch.GAMERS)
    with pytest.raises(gpucp.InputError, match="must have 5 nodes of degree above 4,000"):
        paper.run_experiments()


@pytest.mark.usefixtures("scaled_down")
def test_real_networks_follow_the_stand_in(data):
    tables = list(paper.run_experiments(["3"], musae=data / "twitch"))
    assert [(table.data, table.synthetic) for table in tables[1:]] == [("Twitch DE", False), ("Twitch ENGB", False)]
    absolute, log = (row for row in tables[1].rows if row["root"] == "all")
    assert [absolute["coverage"], log["coverage"]] == pytest.approx([0.9, 0.9], abs=0.03)
    assert log["median_width"] < absolute["median_width"] / 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"experiments": ["1", "5"]}, "experiments must be one of 1, 2, 3, 4, got '5'"),
        ({"experiments": []}, "one or more"),
        ({"twitch": "absent.zip"}, "absent.zip"),
        ({"musae": "absent"}, "absent"),
        ({"random_state": -1}, "random_state"),
    ],
)
def test_bad_input_is_refused_before_any_experiment_runs(arguments, message):
    with pytest.raises(gpucp.InputError, match=message):
        paper.run_experiments(**arguments)
