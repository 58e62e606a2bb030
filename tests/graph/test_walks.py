import numpy as np
import pytest
from scipy import stats

import gpucp
from gpucp.backend import to_host
from gpucp.backend.streams import Streams
from gpucp.errors import InputError
from gpucp.graph import walks
from gpucp.graph.graph import Graph
from tests.support.graphs import HUB, LENGTHS, random_graph


def walk(graph, starts, length, burn_in=0, first_replicate=0, step="SIMPLE", **settings):
    starts, step = graph.device.asarray(starts, np.int32), getattr(walks.KERNEL, step)
    return to_host(walks.walk(graph, starts, length, burn_in, Streams(0, first_replicate), step, **settings))


def chances(graph, step):
    """Of going on to c, at [a, b, c], for a walker that has gone from a to b. An isolated node holds it."""
    adjacency = (graph.to_scipy().toarray() != 0) * 1.0
    degrees, n = np.maximum(adjacency.sum(axis=1), 1), len(adjacency)
    if step == "NON_BACKTRACKING":
        onward = adjacency * (1 - np.eye(n)[:, None, :] * (degrees > 1)[:, None])
        moves = onward / np.maximum(onward.sum(axis=2, keepdims=True), 1)
    else:
        moves = np.tile(adjacency / np.maximum(degrees[:, None], degrees * (step == "METROPOLIS")), (n, 1, 1))
    return moves + np.eye(n) * (1 - moves.sum(axis=2, keepdims=True)).round(12)


STEPS = ["SIMPLE", "NON_BACKTRACKING", "METROPOLIS"]


@pytest.mark.lanes
@pytest.mark.parametrize("step", STEPS[1:])
@pytest.mark.parametrize(("walkers", "length"), [(0, 33), (1, 32), (31, 31), (32, 1), (33, 0), (140, 40)])
def test_each_kind_takes_only_its_own_steps(device, step, walkers, length):
    graph = Graph.from_edges([1, 2, 3, 3, 5], [2, 3, 1, 4, 6], nodes=range(8))
    paths = walk(graph, np.arange(walkers)[:, None] % 8, length + 1, step=step)[:, 0]
    np.testing.assert_array_equal(paths[:, 0], np.arange(walkers) % 8)
    assert (chances(graph, step)[paths[:, :-2], paths[:, 1:-1], paths[:, 2:]] > 0).all()


@pytest.mark.lanes
@pytest.mark.parametrize(("walkers", "length"), [*zip(LENGTHS, LENGTHS[::-1], strict=True), (200, 70)])
def test_walks_follow_edges_and_stay_on_isolated_nodes(device, walkers, length):
    graph = Graph.from_edges([1, 2, 3, 3, 5], [2, 3, 1, 4, 6], nodes=range(8))
    starts = np.arange(walkers) % 8
    paths = to_host(gpucp.random_walks(graph, starts, length, random_state=0))
    allowed = graph.to_scipy().toarray() + np.diag([1, 0, 0, 0, 0, 0, 0, 1])
    assert paths.shape == (walkers, length + 1)
    np.testing.assert_array_equal(paths[:, 0], starts)
    assert allowed[paths[:, :-1], paths[:, 1:]].all()


@pytest.mark.lanes
@pytest.mark.parametrize("step", STEPS)
def test_burn_in_and_launches_cut_one_and_the_same_walk(device, monkeypatch, step):
    graph, starts = random_graph(20, 60), np.arange(6).reshape(2, 3)
    whole = walk(graph, starts, 100, step=step)
    monkeypatch.setattr(walks, "STEPS_PER_LAUNCH", 37)
    np.testing.assert_array_equal(walk(graph, starts, 55, burn_in=45, step=step), whole[:, :, 45:])


@pytest.mark.lanes
@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("walkers", [1, 17, 70])
def test_small_and_large_graphs_are_walked_alike(device, monkeypatch, step, walkers):
    graph = Graph.from_edges(*np.random.default_rng(0).integers(30, size=(2, 33)), nodes=range(33))
    starts = np.arange(walkers)[:, None] % 33
    monkeypatch.setattr(walks, "STEPS_PER_LINK", 0)
    small = walk(graph, starts, 40, step=step)
    monkeypatch.setattr(walks, "SMALL_GRAPH", 0)
    monkeypatch.setattr(walks, "CACHED_ROWS_BYTES", 0)
    np.testing.assert_array_equal(walk(graph, starts, 40, step=step), small)


def test_threads_and_chunks_leave_no_trace(use_threads):
    graph, starts = random_graph(50, 400), np.zeros((90, 3))
    use_threads(1)
    whole = walk(graph, starts, 40)
    use_threads(5)
    np.testing.assert_array_equal(walk(graph, starts, 40), whole)
    np.testing.assert_array_equal(walk(graph, starts[31:, :2], 40, first_replicate=31), whole[31:, :2])
    assert len(np.unique(whole.reshape(-1, 40), axis=0)) == 270
    np.testing.assert_array_equal(walk(graph, starts, 40, same_draws=True), whole[[0] * 90])


@pytest.mark.parametrize("step", STEPS)
def test_steps_have_the_probabilities_of_their_kind(device, step):
    sources, targets = np.random.default_rng(0).integers(12, size=(2, 30))
    graph = Graph.from_edges(np.r_[sources, 0], np.r_[targets, 12], 1 + np.arange(31))
    paths = walk(graph, np.zeros((50, 4)), 1001, step=step).reshape(200, -1)
    counts = np.zeros((13, 13, 13))
    np.add.at(counts, (paths[:, :-2], paths[:, 1:-1], paths[:, 2:]), 1)
    expected, n_pairs = counts.sum(axis=2, keepdims=True) * chances(graph, step), np.count_nonzero(counts.sum(axis=2))
    assert stats.chisquare(counts[expected > 0], expected[expected > 0], ddof=n_pairs - 1).pvalue > 0.001


def test_every_neighbour_of_a_hub_is_equally_likely(device):
    star = Graph.from_edges(np.zeros(HUB, int), 1 + np.arange(HUB))
    leaves = walk(star, np.zeros((100, 2)), 7000)[:, :, 1::2]
    counts = np.bincount(leaves.ravel(), minlength=HUB + 1)[1:]
    assert counts.min() > 0
    assert 0.001 < stats.chisquare(counts).pvalue < 0.999


@pytest.mark.parametrize("ids", [[0, 1], [7, 2**60 + 1], ["a", "b"]])
def test_paths_are_ids_and_integer_ones_stay_on_the_device(device, ids):
    paths = gpucp.random_walks(Graph.from_edges(ids[:1], ids[1:]), ids, 3)
    assert to_host(paths).tolist() == [ids * 2, ids[::-1] * 2]
    assert isinstance(paths, np.ndarray) if ids[0] == "a" else device.holds(paths)


def test_the_random_state_decides():
    graph = random_graph(50, 400)
    paths = [gpucp.random_walks(graph, [0], 30, state).tobytes() for state in (1, 1, 2, None, None)]
    assert paths[0] == paths[1]
    assert len(set(paths)) == 4


@pytest.mark.parametrize(
    ("directed", "starts", "length", "message"),
    [(True, [1], 5, "undirected"), (False, [3], 5, "starts: 3 is not a node"), (False, [1], -1, "length"),
     (False, [1], 2.5, "length"), (False, [1] * 10_000, 2**31 - 1, "would need")],
)  # fmt: skip
def test_bad_input_is_named(device, directed, starts, length, message):
    with pytest.raises(InputError, match=message):
        gpucp.random_walks(Graph.from_edges([1], [2], directed=directed), starts, length)
