"""Population estimates from walks and crawls."""

import numpy as np
import pandas as pd
import pytest

import gpucp
from gpucp.designs.walk_kinds import WALK_KINDS
from tests.population.test_estimate import judged
from tests.support.slow_graphs import slow_network
from tests.support.surveys import population


def crawl_of(walk, graph, **settings):
    log = walk.to_frame()
    return gpucp.read_crawl(
        log.assign(degree=gpucp.backend.to_host(graph.degrees)[graph.node_ids.find(walk.nodes)]), **settings
    )


def test_a_visited_node_stands_for_itself_and_its_odds_of_being_missed(device):
    graph, people = population()
    walk, by_id = gpucp.RandomWalk(600).sample(graph, 0), people.set_index("id")
    found = gpucp.estimate(walk, people, "income", ids="id")
    visits = walk.to_frame().iloc[int(found.facts[0].split("after ")[1].split()[0]) :]
    arrives = ~(visits.groupby("node")["step"].diff() < 8)
    rates = arrives.groupby(visits["node"]).mean() * by_id["ties"] * len(visits) / by_id["ties"].sum()
    chances = 1 - np.exp(-rates.dropna())
    assert found.estimate == pytest.approx(np.average(by_id["income"][chances.index], weights=1 / chances))
    assert found.unweighted == pytest.approx(by_id["income"][chances.index].mean())
    assert f"from {len(chances)} visited nodes" in found.guarantee


@pytest.mark.slow
@pytest.mark.parametrize("target", ["ill", "income"])
@pytest.mark.parametrize("kind", WALK_KINDS)
def test_walks_centre_on_the_truth_and_cover_it(kind, target):
    graph, people = population()
    found = judged(graph, people, target, gpucp.RandomWalk(500, chains=2, kind=kind, rule="paper"), ids="id")
    assert abs(found["estimate_bias"]) < 0.02 * people[target].std()
    assert found["estimate_finite_coverage"] > 0.92
    assert found["estimate_finite_share"] > 0.8
    assert found["estimate_width"] < 0.5 * people[target].std()


@pytest.mark.parametrize("kind", WALK_KINDS)
def test_a_crawl_needs_only_its_log_and_its_own_targets(device, kind):
    graph, people = population()
    walk = gpucp.RandomWalk(1500, kind=kind).sample(graph, 0)
    own = people.loc[people["id"].isin(walk.nodes), ["id", "ill"]]
    found = gpucp.estimate(crawl_of(walk, graph, kind=kind), own, "ill", ids="id")
    assert found.lower < people["ill"].mean() < found.upper < found.lower + 0.2
    assert found.estimate == pytest.approx(gpucp.estimate(walk, people, "ill", ids="id").estimate, abs=0.015)


@pytest.mark.parametrize("name", ["grid", "communities"])
def test_a_walk_that_reflects_its_start_gets_no_limits(name):
    graph, _, y = slow_network(name)
    walk, table = (
        gpucp.RandomWalk(2000).sample(graph, 1),
        pd.DataFrame({"id": graph.ids, "degree": graph.degrees, "y": y}),
    )
    for sample in (walk, crawl_of(walk, graph)):
        found = gpucp.estimate(sample, table, "y", ids="id")
        assert (found.lower, found.upper) == (-np.inf, np.inf)
        assert "rules nothing out" in found.title()


def test_nodes_that_no_path_reaches_are_allowed_for():
    graph, people = population()

    def found(n_apart):
        larger = graph.with_nodes(np.arange(2000, 2000 + n_apart))
        return gpucp.estimate(gpucp.RandomWalk(1500).sample(larger, 0), people, "ill", ids="id")

    plain, few, many = (found(n) for n in (1, 100, 400))
    assert few.upper == pytest.approx(plain.upper + (1 - plain.upper) * 100 / 1600, abs=0.002)
    assert (many.lower, many.upper) == (0, 1)
    assert "no path leads" in many.title()
