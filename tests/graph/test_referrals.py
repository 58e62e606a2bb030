from collections import Counter
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

import gpucp
from gpucp.backend.streams import Streams
from gpucp.errors import InputError
from gpucp.graph.graph import Graph
from gpucp.graph.referrals import PURPOSE, referral_graph
from tests.support.graphs import HUB, LENGTHS, fans, random_graph, rows, segments

GOLDEN, MASK = 0x9E3779B97F4A7C15, 2**64 - 1

WEIGHTS = {
    "none": lambda rng, n: None,
    "distinct": lambda rng, n: rng.normal(size=n),
    "tied": lambda rng, n: rng.integers(-1, 2, n) * rng.choice([-1.0, 1.0], n),
    "infinite": lambda rng, n: rng.choice([-np.inf, 1e300, np.inf], n, p=[0.9, 0.05, 0.05]),
    "equal as float32": lambda rng, n: 1e12 + rng.permutation(n),
    "heavy in one group": lambda rng, n: rng.random(n) + (np.arange(n) % 32 < 3),
}


def mix(word):
    word &= MASK
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 & MASK
    word = (word ^ word >> 27) * 0x94D049BB133111EB & MASK
    return word ^ word >> 31


def by_sorting(graph, r, streams):
    """Each row's (neighbour, weight) pairs after a full sort, with SplitMix64 in Python's integers."""
    replicate = mix(streams.seed(PURPOSE) + GOLDEN * streams.first_replicate)
    for node, row in enumerate(weighted_rows(graph)):
        key = mix(mix(~replicate) + GOLDEN * node) if row else None
        yield sorted(sorted(row, key=lambda entry: (entry[1], mix(key + GOLDEN * entry[0])))[-r:])


def weighted_rows(graph):
    weights = graph.device.xp.ones(len(graph.indices)) if graph.weights is None else graph.weights
    return [list(zip(*row, strict=True)) for row in zip(rows(graph), segments(graph.indptr, weights), strict=True)]


def check_against_sorting(degrees, kind, r):
    graph, streams = fans(degrees, WEIGHTS[kind](np.random.default_rng(r), sum(degrees))), Streams(r, 3)
    referred = referral_graph(graph, r, streams)
    assert referred.directed
    assert referred.node_ids is graph.node_ids
    assert weighted_rows(referred) == list(by_sorting(graph, r, streams))


@pytest.mark.lanes
@pytest.mark.parametrize(
    ("kind", "r"), [("none", 5), ("none", 70), ("distinct", 1), ("distinct", 32), ("distinct", 70), ("tied", 10)]
)
def test_rows_of_every_length(device, kind, r):
    check_against_sorting([*LENGTHS, 65, 260], kind, r)


@pytest.mark.parametrize(("kind", "r"), [("none", 10), ("distinct", 10), ("heavy in one group", 10), ("tied", 5000)])
@pytest.mark.slow
def test_hub(device, kind, r):
    check_against_sorting([HUB], kind, r)


@given(st.lists(st.integers(0, 400), min_size=1, max_size=4), st.sampled_from(list(WEIGHTS)), st.integers(1, 70))
def test_any_rows(device, degrees, kind, r):
    check_against_sorting(degrees, kind, r)


def test_rows_whose_shortlist_falls_short(device):
    """About one such row in 250 has fewer than r tie-breaks above the first guess."""
    check_against_sorting([60] * 1000, "none", 5)


@pytest.mark.lanes
@pytest.mark.parametrize("n", [0, 1, 2, 34])
def test_a_dense_matrix_ranks_as_the_complete_graph(device, n):
    scores = np.random.default_rng(n).integers(-2, 3, (n, n)).astype(np.float32)
    complete = Graph.from_edges(*np.indices((n, n)).reshape(2, -1), scores.ravel(), directed=True)
    np.fill_diagonal(scores, [np.nan, np.inf])
    referred = gpucp.top_referrals(scores, 3, random_state=8)
    assert referred.node_ids.are_row_numbers
    assert weighted_rows(referred) == list(by_sorting(complete, 3, Streams(8)))


def test_a_sparse_matrix_refers_only_its_entries(device):
    assert rows(gpucp.top_referrals(sparse.csr_array([[0, -1, 0], [2, 0, 3], [0, 0, 0]]), 1)) == [[1], [2], []]


@pytest.mark.parametrize("weights", [None, [1, 9, 1, 1, 0, 1, 1]])
def test_every_choice_among_ties_is_equally_likely_across_nodes(weights):
    n = 7000
    sources, targets = np.repeat(7 + np.arange(n), 7), np.tile(np.arange(7), n)
    graph = Graph.from_edges(sources, targets, weights and weights * n, directed=True)
    counts = Counter(map(tuple, rows(gpucp.top_referrals(graph, 3, random_state=0))[7:]))
    assert len(counts) == (comb(5, 2) if weights else comb(7, 3))
    assert stats.chisquare(list(counts.values())).pvalue > 0.001


def test_every_neighbour_is_equally_likely_across_replicates():
    graph = fans([100])
    chosen = np.concatenate([referral_graph(graph, 5, Streams(0, k)).indices for k in range(600)])
    assert stats.chisquare(np.bincount(chosen, minlength=101)[1:]).pvalue > 0.001


def test_only_the_random_state_decides(use_threads):
    graph = random_graph(2000, 60_000, weight_levels=3)
    results = []
    for threads, state in ((1, 0), (6, 0), (6, 1), (6, None), (6, None)):
        use_threads(threads)
        results.append(gpucp.top_referrals(graph, 4, state).indices.tobytes())
    assert results[0] == results[1]
    assert len(set(results)) == 4


def test_faculty_nominations(data):
    edges = np.loadtxt(data / "nominations" / "ukfaculty_edges.csv", np.int64, delimiter=",", skiprows=1)
    graph = Graph.from_edges(*edges.T, directed=True)
    assert weighted_rows(gpucp.top_referrals(graph, 3, 0)) == list(by_sorting(graph, 3, Streams(0)))


@pytest.mark.parametrize(
    ("matrix", "r", "message"),
    [(np.eye(2), 0, "r must be"), (np.ones((2, 3)), 1, "square"), (5, 1, "square"), ([[1, 2], [3]], 1, "numbers"),
     ("scores.csv", 1, "numbers"), ([[0, 1], [np.nan, 0]], 1, "row 1, column 0")],
)  # fmt: skip
def test_bad_input_is_named(device, matrix, r, message):
    with pytest.raises(InputError, match=message):
        gpucp.top_referrals(matrix, r)
