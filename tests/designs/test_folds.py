from collections import Counter
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from scipy.stats import chisquare

import gpucp
from gpucp.backend import to_host
from gpucp.backend.ragged import Ragged, keyed_uniforms
from gpucp.backend.streams import Streams
from gpucp.designs.folds import Holdout, Split
from gpucp.designs.members import Members, draw_distinct
from gpucp.designs.walk_folds import Walks
from gpucp.designs.walk_mixing import mixing
from gpucp.graph.lookup import are_edges
from tests.support.networks import edgeless, hide, network, node_data, segments

SIZES = [0, 1, 31, 32, 33, 300]


def data_of(graph, y):
    return node_data(graph, None, y)


def ragged(device, parts):
    offsets = np.cumsum([0, *map(len, parts)])
    return Ragged(device.asarray(offsets, np.int64), device.asarray(np.concatenate(parts), np.int32))


def members_of(device, parts):
    nodes = ragged(device, parts)
    return Members(nodes, device.xp.zeros(len(nodes.values), np.int32))


@pytest.mark.lanes
def test_ragged_bookkeeping(device):
    batch = ragged(device, [np.arange(size) for size in SIZES])
    assert to_host(batch.segments()).tolist() == np.repeat(np.arange(len(SIZES)), SIZES).tolist()
    assert segments(batch.where(batch.values % 2 == 0)) == [list(range(0, size, 2)) for size in SIZES]
    padded = device.asarray(np.tile(np.arange(300), (len(SIZES), 1)), np.int32)
    assert segments(Ragged.from_padded(padded, batch.sizes)) == segments(batch)
    uniforms = segments(batch.with_values(keyed_uniforms(batch, Streams(0), "test")))
    later = keyed_uniforms(ragged(device, [[7, 3]]), Streams(0, len(SIZES) - 1), "test")
    assert to_host(later).tolist() == [uniforms[-1][7], uniforms[-1][3]]
    assert chisquare(np.histogram(uniforms[-1], 5, (0, 1))[0]).pvalue > 1e-3


@pytest.mark.lanes
@pytest.mark.parametrize(("population", "size"), [(1, 1), (31, 31), (32, 1), (33, 17), (64, 33), (5000, 300)])
def test_draws_are_distinct_and_keyed_by_replicate(device, population, size):
    drawn = to_host(draw_distinct(device, population, size, 4, Streams(1)))
    assert (np.diff(drawn) > 0).all()
    assert 0 <= drawn.min() <= drawn.max() < population
    assert (to_host(draw_distinct(device, population, size, 2, Streams(1, 2))) == drawn[2:]).all()


@pytest.mark.parametrize("size", [2, 4])
def test_every_subset_is_equally_likely(device, size):
    counts = Counter(map(tuple, to_host(draw_distinct(device, 6, size, 15000, Streams(2))).tolist()))
    assert set(counts) == set(combinations(range(6), size))
    assert chisquare(list(counts.values())).pvalue > 1e-3


def check_member_folds(device, sizes):
    y = hide(np.arange(max(sizes), dtype=float))
    batch = members_of(device, [np.arange(size) for size in sizes])
    for holdout in (None, Holdout.of(None), Holdout.of(7)):
        folds = batch.folds(data_of(edgeless(len(y)), y), Split(0.5, holdout), Streams(3))
        for size, train, calibration, test in zip(
            sizes, *(segments(f.nodes) for f in vars(folds).values()), strict=True
        ):
            labelled = np.flatnonzero(~np.isnan(y[:size])).tolist()
            if holdout is None:
                assert test == np.flatnonzero(np.isnan(y[:size])).tolist()
                test = []
            else:
                assert len(test) == (min(7, -(-len(labelled) // 2)) if holdout.most == 7 else -(-len(labelled) // 3))
            assert sorted(train + calibration + test) == labelled
            assert len(train) == (len(labelled) - len(test)) // 2


@pytest.mark.lanes
def test_member_folds_partition_the_labelled(device):
    check_member_folds(device, SIZES)


def test_member_folds_of_a_hub(device):
    check_member_folds(device, [35000])


def test_every_split_is_equally_likely(device):
    batch = members_of(device, [np.arange(4)] * 12000)
    folds = batch.folds(data_of(edgeless(4), np.ones(4)), Split(0.5, Holdout.of(1)), Streams(4))
    counts = Counter(zip(*(to_host(fold.nodes.values).tolist() for fold in (folds.train, folds.test)), strict=True))
    assert len(counts) == 12
    assert chisquare(list(counts.values())).pvalue > 1e-3


def two_components():
    g = nx.disjoint_union_all([nx.barabasi_albert_graph(90, 2, seed=0), nx.cycle_graph(40), nx.path_graph(5)])
    return g, gpucp.Graph.from_networkx(g), hide(np.arange(len(g), dtype=float))


@pytest.mark.lanes
@pytest.mark.parametrize("length", [1, 31, 32, 33, 200])
def test_default_walk_rule_against_sets(device, length, monkeypatch):
    monkeypatch.setattr(Walks, "default_weights", lambda walks, data, *_: walks.unguarded_weights(data))
    g, graph, y = two_components()
    starts = [0, 95, 3, 4, 100, 110]
    paths = to_host(gpucp.random_walks(graph, starts, length, random_state=0))
    walks = Walks(ragged(device, list(paths)), n_chains=2)
    folds = walks.folds(data_of(graph, y), Split(0.5, Holdout.of(33)), Streams(5))
    labelled, cut = set(np.flatnonzero(~np.isnan(y))), (length + 1) // 2
    for replicate, chains in enumerate(paths.reshape(3, 2, -1)):
        train = set(chains[:, :cut].flat) & labelled
        assert segments(folds.train.nodes)[replicate] == sorted(train)
        assert segments(folds.calibration.nodes)[replicate] == sorted(set(chains[:, cut:].flat) & labelled - train)
        components = [nx.node_connected_component(g, start) for start in chains[:, 0]]
        missed = set.union(*components) & labelled - set(chains.flat)
        assert set(segments(folds.test.nodes)[replicate]) <= missed
        if len(missed) > 20:
            assert len(segments(folds.test.nodes)[replicate]) == 33


def test_papers_rule_counts_every_visit(device):
    g, graph, y = two_components()
    path = to_host(gpucp.random_walks(graph, [0], 59, random_state=0))[0]
    folds = Walks(ragged(device, [path]), 1, "paper").folds(data_of(graph, y), Split(0.5), Streams(0))
    calibration = [node for node in path[30:] if not np.isnan(y[node])]
    assert segments(folds.calibration.nodes) == [calibration]
    assert to_host(folds.calibration.weights) == pytest.approx([1 / g.degree(node) for node in calibration])
    assert segments(folds.test.nodes) == [[node for node in range(90) if np.isnan(y[node]) and node not in path]]
    assert not to_host(folds.test.weights).any()


@pytest.mark.parametrize("test_visited", [False, True])
def test_walk_tests_are_uniform(device, test_visited):
    _, graph, _ = two_components()
    walks = Walks(ragged(device, [[90, 91, 92]]), 1, test_visited=test_visited)
    folds = walks.folds(data_of(graph, np.ones(135)), Split(0.5, Holdout.of(8000)), Streams(6))
    counts = Counter(segments(folds.test.nodes)[0])
    assert set(counts) == set(range(90 if test_visited else 93, 130))
    assert chisquare(list(counts.values())).pvalue > 1e-3


@pytest.mark.lanes
def test_r_hat_against_its_definition(device):
    rng = np.random.default_rng(0)
    statistic, visits = rng.normal(size=50), rng.integers(50, size=(2, 3, 64))
    visits[1, 0] %= 3
    r_hat = mixing(ragged(device, list(visits.reshape(6, 64))), 3, device.asarray(statistic))[1]
    halves = statistic[visits].reshape(2, 6, 32)
    within = halves.var(axis=2, ddof=1).mean(axis=1)
    assert r_hat == pytest.approx(np.sqrt((31 / 32 * within + halves.mean(axis=2).var(axis=1, ddof=1)) / within))


def test_effective_size_of_a_two_state_chain(device):
    flips = np.random.default_rng(1).random((200, 6400)) < 0.1
    chains = ragged(device, list(flips.cumsum(axis=1) % 2))
    # The autocorrelation is 0.8, so nine visits are worth one.
    assert np.median(mixing(chains, 1, device.asarray([0.0, 1.0]))[0]) == pytest.approx(6400 / 9, rel=0.1)
    assert np.isnan(mixing(chains, 1, device.asarray([0.3, 0.3]))).all()


@pytest.mark.lanes
def test_edge_lookup(device):
    g, graph, _, _ = network(40)
    graph = graph.with_nodes([40])
    sources, targets = np.indices((41, 41), np.int32).reshape(2, -1)
    found = are_edges(graph, device.asarray(sources), device.asarray(targets))
    assert to_host(found).tolist() == [g.has_edge(*pair) for pair in zip(sources, targets, strict=True)]
