import networkx as nx
import numpy as np
import pytest

import gpucp
from gpucp.backend.streams import Streams
from tests.support.networks import network, segments


def test_ego_is_the_out_neighbours_in_the_users_ids(device):
    graph = gpucp.Graph.from_edges(["r", "r", "c", "a"], ["b", "a", "r", "d"], directed=True)
    sample = gpucp.Ego(root="r").sample(graph)
    assert sample.to_frame().to_dict("list") == {"node": ["a", "b"], "wave": [1, 1]}
    assert "2 members of the ego network of node 'r'" in repr(sample)


def test_drawn_roots_repeat_only_when_all_are_used(device):
    g, graph, _, _ = network()
    hubs = [node for node in g if g.degree(node) >= 20]
    drawn = segments(gpucp.Ego(min_degree=20).sampler(graph, Streams(0))(Streams(0), len(hubs)).nodes)
    assert sorted(drawn) == sorted(sorted(g[hub]) for hub in hubs)


@pytest.mark.parametrize(("settings", "waves"), [({"wave": 0}, [0]), ({"wave": 2}, [2]), ({"hops": 2}, [1, 2])])
def test_snowball_against_networkx(device, settings, waves):
    g, graph, _, _ = network()
    sample = gpucp.Snowball(seeds=[250, 299], **settings).sample(graph)
    distances = nx.multi_source_dijkstra_path_length(g, {250, 299})
    assert dict(zip(sample.nodes, sample.waves, strict=True)) == {n: d for n, d in distances.items() if d in waves}


def test_referrals_come_from_the_referral_graph_or_matrix(device):
    graph = gpucp.Graph.from_edges([0, 1, 2], [1, 2, 3])
    referring = gpucp.Graph.from_edges([0, 0, 3], [3, 2, 1], [5.0, 1.0, 1.0], directed=True)
    for source in (referring, referring.to_scipy().toarray()):
        sample = gpucp.Snowball(seeds=[0], hops=2, referrals=1, referral_graph=source).sample(graph)
        assert dict(zip(sample.nodes, sample.waves, strict=True)) == {3: 1, 1: 2}


def test_walk_has_its_chains_steps_and_starts(device):
    g, graph, _, _ = network()
    frame = gpucp.RandomWalk(20, chains=3, min_degree=30).sample(graph, random_state=1).to_frame()
    assert frame[["chain", "step"]].values.tolist() == [[chain, step] for chain in range(3) for step in range(20)]
    for _, chain in frame.groupby("chain"):
        assert g.degree(chain["node"].iloc[0]) >= 30
        assert nx.is_path(g, chain["node"].tolist())


@pytest.mark.parametrize(
    "design",
    [gpucp.Ego(min_degree=9), gpucp.Snowball(n_seeds=2, hops=2, referrals=3), gpucp.RandomWalk(9), gpucp.Uniform(9)],
    ids=repr,
)
def test_a_sample_is_the_same_on_every_device_and_differs_by_state(device, design):
    graph = network()[1]
    nodes = design.sample(graph, random_state=5).nodes.tolist()
    assert nodes == design.sample(graph.to("cpu"), random_state=5).nodes.tolist()
    assert nodes != design.sample(graph, random_state=6).nodes.tolist()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gpucp.Ego(), "one of root and min_degree"),
        (lambda: gpucp.Ego(root=99), "root: 99 is not a node"),
        (lambda: gpucp.Ego(root=3), "ego network of node 3 is empty"),
        (lambda: gpucp.Ego(min_degree=5), "largest degree is 2"),
        (lambda: gpucp.Snowball(seeds=[0], wave=5), "wave 5 of the snowball sample is empty"),
        (lambda: gpucp.Snowball(seeds=[], wave=1), "seeds names no node"),
        (lambda: gpucp.Snowball(n_seeds=9, wave=1), "n_seeds must be a whole number from 1 to 4"),
        (lambda: gpucp.Snowball(seeds=[0], wave=1, referrals=1, referral_graph=np.ones((2, 2))), "shape"),
        (lambda: gpucp.RandomWalk(1), "length"),
        (lambda: gpucp.RandomWalk(5, start=3), "node 3 has no neighbours"),
        (lambda: gpucp.RandomWalk(2**31 - 1, chains=10**6), "would need"),
        (lambda: gpucp.Uniform(5), "size must be a whole number from 1 to 4"),
    ],
)
def test_bad_designs_are_named(make, message):
    with pytest.raises(gpucp.InputError, match=message):
        make().sample(gpucp.Graph.from_edges([0, 1], [1, 2], nodes=[3]))


def test_walks_refuse_directed_graphs():
    with pytest.raises(gpucp.InputError, match="undirected"):
        gpucp.RandomWalk(5).sample(gpucp.Graph.from_edges([0, 1], [1, 0], directed=True))
