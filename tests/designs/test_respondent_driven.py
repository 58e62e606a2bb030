"""The recruitment kernel, against the rules of the design and exact chances on small graphs."""

from collections import Counter

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gpucp
from gpucp.backend import to_host
from gpucp.backend.streams import Streams
from tests.support.graphs import random_graph, rows, segments
from tests.support.networks import network


def surveys(graph, count, first=0, **settings):
    """Each survey's nodes, recruiters and waves."""
    batch = gpucp.RespondentDriven(**settings).sampler(graph, Streams(3))(Streams(3, first), count)
    parts = (segments(batch.nodes.offsets, each) for each in (batch.nodes.values, batch.recruiters, batch.depths))
    return list(zip(*parts, strict=True))


def assert_even(counts, chances):
    n = sum(counts.values())
    assert set(counts) == set(chances)
    assert all(abs(counts[key] - n * p) < 4.5 * np.sqrt(n * p * (1 - p)) for key, p in chances.items()), counts


@pytest.mark.lanes
@pytest.mark.parametrize(("size", "coupons"), [(1, 1), (31, 1), (32, 2), (33, 3), (190, 3), (200, 6)])
def test_every_coupon_goes_to_a_neighbour_who_is_not_in(device, size, coupons):
    graph = random_graph(200, 420)
    neighbours, n_seeds = rows(graph), min(size, 2)
    for nodes, recruiters, waves in surveys(graph, 4, size=size, n_seeds=n_seeds, coupons=coupons):
        # Replays the queue: each takes the next places, as many as there are coupons and eligible neighbours.
        count = n_seeds
        for place, node in enumerate(nodes):
            eligible = set(neighbours[node]) - set(nodes[:count])
            own = slice(count, count := min(count + min(coupons, len(eligible)), size))
            assert set(nodes[own]) <= eligible
            assert recruiters[own] == [place] * len(nodes[own])
            assert waves[own] == [waves[place] + 1] * len(nodes[own])
        assert count == len(nodes) == len(set(nodes))
        assert recruiters[:n_seeds] == [-1] * n_seeds


def test_recruits_are_uniform_even_where_most_neighbours_are_in(device):
    """Of a clique of 24, 20 are seeds, so that draws mostly miss."""
    graph = gpucp.Graph.from_networkx(nx.complete_graph(24))
    drawn = surveys(graph, 3000, size=22, seeds=range(20), coupons=2)
    pairs = [(a, b) for a in range(20, 24) for b in range(20, 24) if a != b]
    assert_even(Counter(tuple(nodes[20:]) for nodes, _, _ in drawn), dict.fromkeys(pairs, 1 / 12))
    assert_even(Counter(nodes[0] for nodes, _, _ in drawn), dict.fromkeys(range(20), 1 / 20))


def test_seeds_are_drawn_uniformly_by_degree_or_from_a_group(device):
    graph = gpucp.Graph.from_edges([0, 0, 0, 1], [1, 2, 3, 2], nodes=[9])

    def firsts(**settings):
        return Counter(nodes[0] for nodes, _, _ in surveys(graph, 2000, size=1, n_seeds=1, **settings))

    assert_even(firsts(), dict.fromkeys(range(4), 1 / 4))
    assert_even(firsts(seeds_by="degree"), {0: 3 / 8, 1: 2 / 8, 2: 2 / 8, 3: 1 / 8})
    assert_even(firsts(seeds=[0, 3, 9], seeds_by="degree"), {0: 3 / 4, 3: 1 / 4})


def test_a_refusal_loses_the_coupon_for_good(device):
    """Two seeds share three neighbours. Asking a refuser again would make more of them join."""
    graph = gpucp.Graph.from_networkx(nx.complete_bipartite_graph(2, 3))
    drawn = surveys(graph, 3000, size=5, seeds=[0, 1], coupons=3, acceptance=0.5)
    assert_even(Counter(len(nodes) - 2 for nodes, _, _ in drawn), {0: 1 / 8, 1: 3 / 8, 2: 3 / 8, 3: 1 / 8})
    star = gpucp.Graph.from_networkx(nx.star_graph(50))
    drawn = surveys(star, 3000, size=50, seeds=[0], coupons=2, acceptance=0.3)
    assert_even(Counter(len(nodes) - 1 for nodes, _, _ in drawn), {0: 0.49, 1: 0.42, 2: 0.09})


def test_a_survey_depends_on_its_number_alone_and_a_larger_one_continues_it(device):
    graph = network()[1]
    whole = surveys(graph, 6, size=200, acceptance=0.8)
    assert surveys(graph, 2, first=4, size=200, acceptance=0.8) == whole[4:]
    assert [nodes for nodes, _, _ in surveys(graph, 6, size=70, acceptance=0.8)] == [n[:70] for n, _, _ in whole]


@pytest.mark.parametrize("names", [int, "p{}".format])
def test_a_simulated_survey_reads_back_as_a_real_one(device, names):
    graph = gpucp.Graph.from_networkx(nx.relabel_nodes(network()[0], lambda node: names(node + 1)))
    sample = gpucp.RespondentDriven(120, 6).sample(graph, 0)
    table = sample.to_frame()
    assert table.columns.tolist() == ["node", "recruiter", "wave", "seed"]
    assert len(sample) == len(table) == 120
    forest = nx.DiGraph(table.dropna()[["recruiter", "node"]].to_numpy().tolist())
    for seed in table["node"][table["wave"] == 0]:
        own = table[table["seed"] == seed]
        assert dict(zip(own["node"], own["wave"], strict=True)) == nx.shortest_path_length(forest, seed)
    survey = gpucp.read_survey(table, id="node", recruiter="recruiter")
    assert pd.DataFrame(survey.respondents()).set_index("node").loc[table["node"]].reset_index().equals(table)
    assert "from 6 seeds" in survey.title()
    assert survey.info()["largest_tree"] == table["seed"].value_counts().max()
    assert to_host(sample.waves).tolist() == table["wave"].tolist()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"size": 301}, "size must be a whole number from 1 to 300"),
        ({"size": 5}, "a survey of 5 cannot hold 10 seeds"),
        ({"size": 50, "seeds": [1, 2], "n_seeds": 3}, "3 seeds are needed, but seeds has 2"),
        ({"acceptance": 0}, "acceptance must be a share"),
        ({"coupons": 0}, "coupons must be"),
        ({"seeds_by": "age"}, "seeds_by must be one of"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(gpucp.InputError, match=message):
        gpucp.RespondentDriven(**settings).sample(network()[1])
