from importlib import import_module

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpucp
from gpucp.backend import to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.errors import InputError
from gpucp.graph.graph import Graph
from gpucp.graph.referrals import referral_graph
from gpucp.graph.waves import wave_members
from tests.support.graphs import HUB, LENGTHS, as_networkx, fans, random_graph, segments

module = import_module("gpucp.graph.waves")


def search(graph, seed_sets, *arguments):
    """(node, wave) pairs for each seed set."""
    offsets = graph.device.asarray(np.cumsum([0, *map(len, seed_sets)]))
    seeds = graph.device.asarray([seed for seeds in seed_sets for seed in seeds], np.int32)
    members, waves = wave_members(graph, Ragged(offsets, seeds), *arguments)
    assert members.values.dtype == waves.dtype == np.int32
    both = zip(segments(members.offsets, members.values), segments(members.offsets, waves), strict=True)
    return [list(zip(nodes, numbers, strict=True)) for nodes, numbers in both]


def by_networkx(graph, seed_sets, first, last):
    oracle = as_networkx(graph)
    layers = [enumerate(nx.bfs_layers(oracle, list(set(seeds)))) for seeds in seed_sets]
    return [sorted((node, k) for k, layer in own if first <= k <= last for node in layer) for own in layers]


@pytest.mark.lanes
@pytest.mark.parametrize(("first", "last"), [(0, 0), (1, 1), (2, 2), (1, 2), (0, 5)])
def test_waves_match_networkx(device, first, last):
    graph = random_graph(150, 400, directed=last == 5)
    seed_sets = [[3], [], [7, 7, 149], list(range(33))]
    assert search(graph, seed_sets, first, last) == by_networkx(graph, seed_sets, first, last)


@pytest.mark.parametrize(
    ("first", "last", "n_sets"),
    [pytest.param(1, 2, 66, marks=pytest.mark.lanes), (0, 1, 3), (0, 2, 256), (2, 2, 257), (3, 3, 70), (1, 40, 5)],
)
def test_searches_that_share_their_last_wave(device, monkeypatch, first, last, n_sets):
    monkeypatch.setattr(module, "READINGS_TO_SHARE", 0)
    graph, rng = random_graph(150, 200), np.random.default_rng(0)
    seed_sets = [rng.integers(150, size=(i + 1) % 4).tolist() for i in range(n_sets)]
    assert search(graph, seed_sets, first, last) == by_networkx(graph, seed_sets, first, last)


@pytest.mark.lanes
@pytest.mark.parametrize("first", [0, 1])
def test_rows_of_every_length(device, first):
    graph = fans([*LENGTHS, 0, 131, 1100])
    roots = [[root] for root in (0, 1, 2, 7, 3, 4, 5, 6, 2, 0)]
    assert search(graph, roots, first, 1) == by_networkx(graph, roots, first, 1)


@pytest.mark.parametrize(("first", "last"), [(1, 1), (1, 2), (2, 3)])
def test_hub(device, first, last):
    graph = fans([1, HUB, 40])
    assert search(graph, [[0], [1]], first, last) == by_networkx(graph, [[0], [1]], first, last)


@given(
    n_edges=st.integers(0, 150), directed=st.booleans(), first=st.integers(0, 5), more=st.integers(0, 9),
    seed_sets=st.lists(st.lists(st.integers(0, 69), max_size=3), max_size=4),
)  # fmt: skip
def test_any_graph_and_seeds(device, n_edges, directed, first, more, seed_sets):
    graph = random_graph(70, n_edges, seed=n_edges, directed=directed)
    assert search(graph, seed_sets, first, first + more) == by_networkx(graph, seed_sets, first, first + more)


def test_a_long_path_at_the_largest_depth(device):
    graph = Graph.from_edges(np.arange(2999), np.arange(1, 3000))
    assert search(graph, [[0]], 5, 2**31 - 1) == [[(node, node) for node in range(5, 3000)]]
    assert search(graph, [[0]], 2**31 - 1, 2**31 - 1) == [[]]


@pytest.mark.lanes
@pytest.mark.parametrize(("first", "last"), [(1, 3), (3, 3)])
def test_one_search_shared_between_teams(device, monkeypatch, first, last):
    monkeypatch.setattr(module, "ARCS_PER_PART", 250)
    monkeypatch.setattr(device, "concurrent_teams", 3)
    graph = random_graph(300, 600)
    assert search(graph, [[1, 2]], first, last) == by_networkx(graph, [[1, 2]], first, last)


@pytest.mark.lanes
@pytest.mark.parametrize("weight_levels", [None, 3])
def test_referrals_are_those_of_each_replicates_referral_graph(device, weight_levels):
    graph, streams = random_graph(30, 150, weight_levels=weight_levels), Streams(5, first_replicate=40)
    expected = [by_networkx(referral_graph(graph, 2, streams.at(k)), [[0, 9]], 1, 2)[0] for k in (40, 41)]
    assert expected[0] != expected[1]
    assert search(graph, [[0, 9]] * 2, 1, 2, 2, streams) == expected


@pytest.mark.parametrize("referrals", [None, 3])
def test_threads_groups_and_chunks_leave_no_trace(use_threads, monkeypatch, referrals):
    use_threads(1)
    graph, streams = random_graph(500, 4000, weight_levels=2), Streams(1)
    seed_sets = np.random.default_rng(0).integers(0, 500, (20, 2)).tolist()
    whole = search(graph, seed_sets, 1, 3, referrals, streams)
    use_threads(9)
    monkeypatch.setattr(module, "ARCS_PER_PART", 10)
    monkeypatch.setattr(module, "GROUP_BYTES", 600)
    assert search(graph, seed_sets, 1, 3, referrals, streams) == whole
    assert search(graph, seed_sets[7:], 1, 3, referrals, streams.at(7)) == whole[7:]


@pytest.mark.parametrize("ids", [[0, 1, 2, 3, 4], [-5, 10, 11, 2**53 + 1, 2**60], list("abcde")])
def test_public_waves_speak_in_ids(device, ids):
    found = gpucp.waves(Graph.from_edges(ids[:-1], ids[1:]), [[ids[0]], {ids[2]}, []], 2)
    assert len(found) == 3
    assert [to_host(found.wave(1, k)).tolist() for k in range(3)] == [[ids[2]], [ids[1], ids[3]], [ids[0], ids[4]]]
    assert [to_host(found.hops(*which)).tolist() for which in [(0,), (0, 1), (2,)]] == [ids[1:3], ids[1:2], []]


def test_a_matrix_of_seeds(device):
    found = gpucp.waves(Graph.from_edges([1, 2], [2, 3]), device.asarray([[1, 1], [1, 3]]), 1)
    assert segments(found.offsets, found.nodes) == [[1, 2], [1, 2, 3]]
    assert segments(found.offsets, found.numbers) == [[0, 1], [0, 1, 0]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda graph: gpucp.waves(graph, [[1, 99]], 1), r"seed_sets\[0\]: 99 is not a node"),
        (lambda graph: gpucp.waves(graph, [1, 2], 1), "list of lists"),
        (lambda graph: gpucp.waves(graph, ["12"], 1), "list of lists"),
        (lambda graph: gpucp.waves(graph, [[1]], -1), "depth"),
        (lambda graph: gpucp.waves(graph.to_scipy(), [[1]], 1), "must be a gpucp.Graph"),
        (lambda graph: gpucp.waves(graph, [[1]], 1).wave(0, 2), "k must be"),
        (lambda graph: gpucp.waves(graph, [[1]], 1).hops(1), "seed_set must be"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call(Graph.from_edges([1], [2]))


def test_oversize_output_is_refused(device, monkeypatch):
    graph = fans([HUB])
    monkeypatch.setattr(device, "free_memory", lambda: 2**26)
    with pytest.raises(InputError, match="waves of 10,500,300 nodes in all would need"):
        gpucp.waves(graph, [[0]] * 300, 1)
