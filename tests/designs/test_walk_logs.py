"""Traces and crawls: their kinds, what a log shows of its mixing, and models that were trained on them."""

from itertools import combinations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gpucp
from gpucp.backend.ragged import Ragged
from gpucp.designs.crawl_mixing import Returns, estimate_total, find_arrivals
from gpucp.designs.walk_kinds import WALK_KINDS
from tests.support.networks import network
from tests.support.slow_graphs import slow_network


def table_for(log, graph, X, y):
    known = np.where(np.isin(graph.ids, log["node"]), y, np.nan)
    return pd.DataFrame({"id": graph.ids, "x": X[:, 0], "degree": graph.to("cpu").degrees, "y": known})


def fit_crawl(log, table, kind="simple", level=0.9):
    return gpucp.ConformalRegressor("linear", level).fit(gpucp.read_crawl(log, kind=kind), table, "y", ids="id")


@pytest.mark.parametrize(("made", "stated"), list(product(WALK_KINDS, repeat=2)))
def test_a_log_passes_only_as_its_own_kind(device, made, stated):
    _, graph, X, y = network(1000)
    log = gpucp.RandomWalk(400, chains=2, kind=made).sample(graph, 0).to_frame()
    table = table_for(log, graph, X, y)
    for read in (lambda: gpucp.read_trace(log, graph, kind=stated), lambda: fit_crawl(log, table, stated)):
        if made == stated:
            read()
        else:
            with pytest.raises(gpucp.InputError, match=f'is not a {stated} walk: .* It could be kind="{made}"$'):
                read()


@pytest.mark.parametrize("kind", WALK_KINDS)
def test_true_logs_are_never_refused(kind):
    star_and_path = nx.compose(nx.star_graph(30), nx.path_graph(range(30, 40)))
    for g, length, seed in product([network()[0], star_and_path, nx.complete_graph(9)], [2, 30, 3000], range(8)):
        nx.set_edge_attributes(g, {edge: 1 + sum(edge) % 7 for edge in g.edges}, "weight")
        graph = gpucp.Graph.from_networkx(g)
        sample = gpucp.RandomWalk(length, kind=kind).sample(graph, seed)
        assert gpucp.read_trace(sample.to_frame(), graph, kind=kind).nodes.tolist() == sample.nodes.tolist()


@pytest.mark.parametrize(
    ("pull", "words"),
    [
        (lambda g, a, b: g.degree(b), "neighbours of high degree"),
        (lambda g, a, b: 1 / g.degree(b), "neighbours of low degree"),
        (lambda g, a, b: g.edges[a, b]["weight"], "heavy edges"),
    ],
)
def test_a_trace_that_prefers_some_neighbours_is_refused(device, pull, words):
    g, rng, path = network()[0], np.random.default_rng(0), [0]
    nx.set_edge_attributes(g, {edge: rng.exponential() for edge in g.edges}, "weight")
    for _ in range(1000):
        pulls = np.array([pull(g, path[-1], other) for other in g[path[-1]]])
        path.append(rng.choice(list(g[path[-1]]), p=pulls / pulls.sum()))
    with pytest.raises(gpucp.InputError, match=f"prefers {words}"):
        gpucp.read_trace({"node": path}, gpucp.Graph.from_networkx(g))


def test_a_crawl_with_restarts_is_refused():
    _, graph, X, y = network(1000)
    log = gpucp.RandomWalk(10, start=999, chains=60).sample(graph, 0).to_frame()[["node"]]
    with pytest.raises(gpucp.InputError, match=r"between node 999 and \d+ others, but its degree is 4. .* new chain"):
        fit_crawl(log, table_for(log, graph, X, y))


def test_returns_against_every_pair():
    rng = np.random.default_rng(0)
    chains = Ragged(np.array([0, 150, 160, 400]), rng.integers(40, size=400))
    chain, expected = chains.segments(), np.zeros(4, int)
    for i, j in combinations(range(400), 2):
        if chain[i] != chain[j] or j - i >= 8:
            later = int(chain[i] != chain[j] or j - i > 25)
            expected[[later, 2 + later]] += chains.values[i] == chains.values[j], 1
    assert Returns.of(chains) == Returns(*expected, 400)


def test_an_arrival_ends_a_long_absence():
    visits = np.array([0, 0, 1, 0, *[2] * 20, 0, 3, 4, 5, 6, 7, 8, 9, 0, 0, 0])
    assert np.flatnonzero(find_arrivals(Ragged(np.array([0, 34, 35]), visits))).tolist() == [
        0,
        2,
        4,
        *range(25, 33),
        34,
    ]


def test_a_log_tells_the_sum_of_the_degrees():
    graph = network(3000)[1]
    total, most = estimate_total(gpucp.RandomWalk(4000).sample(graph, 0).batch.chains, graph.degrees)
    assert total == pytest.approx(2 * graph.n_edges, rel=0.06)
    assert total < most < 1.05 * total


def test_a_crawl_that_meets_no_node_twice_weighs_by_inverse_degree(device):
    rng = np.random.default_rng(0)
    degrees, x, y = rng.integers(100, 2000, 600), rng.normal(size=600), rng.normal(size=600)
    table = {"id": np.arange(600), "x": x, "degree": degrees, "y": np.where(np.arange(600) < 400, y, np.nan)}
    intervals = fit_crawl({"node": np.arange(400)}, table, level=0.8).predict_interval()

    inputs = np.column_stack([np.ones(600), x, degrees])
    predicted = inputs @ np.linalg.lstsq(inputs[:200], y[:200])[0]
    scores, weights = abs(y - predicted)[200:400], 1 / degrees[200:400]
    reached = np.array([weights[scores <= score].sum() for score in scores])
    expected = [scores[reached >= 0.8 * (weights.sum() + 1 / degree)].min() for degree in degrees[400:]]
    assert intervals.nodes.tolist() == list(range(400, 600))
    assert intervals.upper == pytest.approx(predicted[400:] + expected)


@pytest.mark.parametrize("kind", WALK_KINDS)
def test_a_saved_crawl_judges_nodes_as_the_fit_did(device, tmp_path, kind):
    _, graph, X, y = network(2000, attached=8)
    log = gpucp.RandomWalk(1000, kind=kind).sample(graph, 0).to_frame()
    fit = fit_crawl(log, table := table_for(log, graph, X, y), kind)
    fit.save(tmp_path / "crawl.fit")
    own, new = fit.predict_interval(), table.drop(columns="y").assign(degree=np.r_[0, table["degree"][1:]])
    upper = gpucp.load(tmp_path / "crawl.fit").predict_interval(X=new, ids="id").upper
    assert np.isfinite(own.upper).mean() > 0.9
    assert upper[own.nodes[own.nodes > 0]] == pytest.approx(own.upper[own.nodes > 0])
    assert upper[0] == np.inf


@pytest.mark.parametrize(("shape", "cause"), [("grid", "keeps returning"), ("communities", "all those in the table")])
def test_a_crawl_that_has_not_mixed_covers_nothing_now_or_later(shape, cause):
    graph, X, y = slow_network(shape)
    log = gpucp.RandomWalk(1500, start=0).sample(graph, 1).to_frame()
    fit = fit_crawl(log, table := table_for(log, graph, X, y))
    assert np.isinf(fit.predict_interval().upper).all()
    assert cause in str(fit.predict_interval())
    with pytest.raises(gpucp.InputError, match=cause):
        fit.predict_interval(X=table.drop(columns="y"), ids="id")


def calibrated_on(sample, trained_on, y):
    labels = np.where(np.isin(np.arange(len(y)), [*sample.nodes, *trained_on]), y, np.nan)
    regressor = gpucp.ConformalRegressor(gpucp.Predictions(np.zeros(len(y)), trained_on))
    return regressor.fit(sample, None, labels).predict_interval().fit.n_calibration


def test_a_model_made_elsewhere_may_have_seen_the_start_of_a_walk_or_any_nodes_chosen_without_it(device):
    _, graph, _, y = network(3000)
    sample, rng = gpucp.RandomWalk(400, chains=2).sample(graph, 0), np.random.default_rng(0)
    chains, listed = sample.nodes.reshape(2, 400), sample.training_nodes()
    assert listed.tolist() == sorted(set(chains[:, :200].flat))
    assert sample.training_nodes(0.7).tolist() == sorted(set(chains[:, :280].flat))
    for seen in ([], listed, sample.training_nodes(0.7), np.unique(chains[0]), rng.choice(3000, 900, replace=False)):
        assert calibrated_on(sample, seen, y) == len(set(sample.nodes) - set(seen))
    # The nodes that it left out of the first halves lie among its own, and so do not calibrate.
    assert calibrated_on(sample, listed[::2], y) == pytest.approx(len(set(sample.nodes) - set(listed)), abs=10)


@pytest.mark.parametrize("part", ["random half", "second half", "all", "random half and a few others"])
def test_a_model_that_has_seen_all_along_a_walk_is_refused(device, part):
    _, graph, _, y = network(3000)
    sample = gpucp.RandomWalk(800).sample(graph, 0)
    half = np.random.default_rng(0).permutation(np.unique(sample.nodes))[::2]
    seen = {"second half": sample.nodes[400:], "all": sample.nodes, "random half": half}.get(
        part, [*half, *range(2950, 3000)]
    )
    with pytest.raises(gpucp.InputError, match=r"all along the walk.*sample.training_nodes\(\)"):
        calibrated_on(sample, np.unique(seen), y)
