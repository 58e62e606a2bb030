from collections import Counter
from fractions import Fraction

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gpucp
from gpucp.backend import Grid, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.designs import walk_legs
from gpucp.designs.folds import Holdout, Split
from gpucp.designs.walk_kinds import WALK_KINDS, Simple
from gpucp.designs.walk_legs import PACK, TRAINED, UNVISITED, Legs
from gpucp.designs.walk_odds import find_mixed, limit_weights
from gpucp.graph.walks import walk
from tests.support.folds import batch
from tests.support.graphs import LENGTHS, random_graph
from tests.support.networks import network, node_data, segments
from tests.support.slow_graphs import slow_network


def graph_of(g):
    return gpucp.Graph.from_networkx(nx.convert_node_labels_to_integers(g))


@pytest.mark.lanes
@pytest.mark.parametrize("length", LENGTHS)
def test_hits_and_their_pairs(device, length):
    paths = np.random.default_rng(0).integers(300, size=(2, 3, PACK, length))
    counts = device.xp.zeros((2, 300), np.uint64)
    device.launch(
        "designs/walk_odds.count_hits", Grid(6, team=64),
        paths=device.asarray(paths, np.int32), length=length, rows=device.asarray([0, 0, 0, 1, 1, 1]),
        n_nodes=300, counts=counts,
    )  # fmt: skip
    hits = (paths[..., None] == np.arange(300)).any(axis=3).sum(axis=2)
    assert to_host(counts).tolist() == (hits + 2**32 * hits * (hits - 1)).sum(axis=1).tolist()


@pytest.mark.lanes
@pytest.mark.parametrize("length", LENGTHS)
def test_meetings(device, length):
    rng = np.random.default_rng(0)
    visits, shares, sums = rng.integers(20, size=(5, 2, length)), rng.dirichlet([0.5] * 20), device.xp.empty(5)
    device.launch(
        "designs/walk_odds.sum_meetings", Grid(5, team=64), visits=device.asarray(visits, np.int32), length=length,
        shares=device.asarray(shares), most=0.05, n_nodes=20, sums=sums,
    )  # fmt: skip
    products = ((visits[..., None] == np.arange(20)).sum(axis=2) / max(length, 1)).prod(axis=1)
    assert to_host(sums) == pytest.approx(np.minimum(products / shares, 0.05 + 4 * products**0.5).sum(axis=1))


@pytest.mark.lanes
@pytest.mark.parametrize("length", [2, 31, 32, 33, 100])
def test_first_legs(device, length):
    visits, late = np.random.default_rng(0).integers(60, size=(3, length)), np.arange(length) >= length // 2
    found = Legs(random_graph(60, 100), Simple(), 1, late).first_legs(device.asarray(visits, np.int32))
    for row, legs in zip(visits.tolist(), to_host(found).tolist(), strict=True):
        places = [row.index(node) - length // 2 if node in row else None for node in range(60)]
        assert legs == [UNVISITED if i is None else TRAINED if i < 0 else 8 * i // late.sum() for i in places]


@pytest.mark.lanes
@pytest.mark.parametrize("apart", [False, True])
def test_the_limit_is_the_largest_that_the_lighter_nodes_afford(device, apart):
    rng = np.random.default_rng(0)
    parts = [*(rng.pareto(0.8, n) for n in [*LENGTHS, 400]), np.full(8, 0.1), np.full(9, 0.1), np.r_[[1] * 12, np.inf]]
    owns = [part * rng.uniform(1, 2, len(part)) for part in parts] if apart else parts
    weights = batch(device, parts)
    limits = to_host(limit_weights(weights, Fraction(9, 10), batch(device, owns).values if apart else None))
    for part, own, kept, limit in zip(parts, owns, segments(weights), limits, strict=True):
        cap = max((each for each in own[own < np.inf] if each <= part[own <= each].sum() / 9 + 1e-12), default=0)
        assert kept == np.where(own <= cap, part, 0).tolist()
        assert limit == pytest.approx(sum(kept) / 9)


@pytest.mark.parametrize("kind", WALK_KINDS)
def test_the_closed_form_is_the_chance_of_a_visit(kind):
    """For a Metropolis walk that is far from its stationary rate, which is the same for all."""
    weights = np.random.default_rng(0).uniform(1, 3, 1500) ** 2 * 5
    graph, kind = graph_of(nx.expected_degree_graph(weights, seed=0, selfloops=False)), WALK_KINDS[kind]
    odds = find_mixed(graph, kind, 1000, 500, 500).odds
    paths = walk(graph, np.zeros((1, 3000), np.int32), 500, 200, Streams(1), kind.step)[0]
    visited = np.zeros((3000, 1500), bool)
    np.put_along_axis(visited, paths, True, axis=1)
    # It counts a quick return as a fresh chance, so it runs a little high.
    for nodes in np.array_split(np.argsort(graph.degrees), 5):
        assert 0.98 < (1 / (1 + odds[nodes])).mean() / visited[:, nodes].mean() < 1.15
    assert odds[graph.degrees < 8].mean() > 2 * odds[graph.degrees > 30].mean()


@pytest.mark.parametrize("steps", [1, 2, 8, 60, 500])
@pytest.mark.parametrize(
    "make",
    [
        lambda: nx.grid_2d_graph(60, 60),
        lambda: nx.connected_caveman_graph(300, 10),
        lambda: nx.compose(nx.gnm_random_graph(3000, 30_000, seed=0), nx.path_graph(range(2999, 3200))),
        lambda: slow_network("communities")[0].to_networkx(),
    ],
    ids=["grid", "caves", "core with a tail", "communities"],
)
def test_slow_graphs_are_never_taken_for_mixed(make, steps):
    assert find_mixed(graph_of(make()), Simple(), 100, 50, steps) is None


def test_a_walk_that_leaves_little_unvisited_is_retraced(device):
    graph = network(1000)[1]
    assert find_mixed(graph, Simple(), 500, 250, 16)
    assert find_mixed(graph, Simple(), 5000, 2500, 160) is None


def test_retracing_against_the_exact_chance_of_a_hit(device, monkeypatch):
    monkeypatch.setattr(walk_legs, "FEWEST_WALKERS", 2000)
    monkeypatch.setattr(walk_legs, "STEPS_AT_ONCE", 100_000)
    graph = graph_of(nx.grid_2d_graph(9, 9))
    visits = walk(graph, device.xp.zeros((1, 1), np.int32), 320, 0, Streams(0))[0]
    legs = Legs(graph, Simple(), 1, np.arange(320) >= 160)
    hits, late_hits, pairs = (to_host(counts)[0] / legs.walkers for counts in legs.retrace(visits))

    step, chances = graph.to_scipy().toarray() / to_host(graph.degrees)[:, None], np.zeros((81, 81))
    for _ in range(10):
        chances = step @ np.maximum(chances, np.eye(81))
    chances = chances[to_host(visits)[0, 10::20]]
    assert legs.rounds[0] > 1
    assert hits == pytest.approx(chances.sum(axis=0), abs=0.1)
    assert late_hits == pytest.approx(chances[8:].sum(axis=0), abs=0.1)
    assert pairs / (PACK - 1) == pytest.approx((chances**2).sum(axis=0), abs=0.07)


def two_worlds():
    """A part that mixes and a smaller one that does not."""
    graph = graph_of(nx.disjoint_union(network(2000)[0], nx.grid_2d_graph(30, 30)))
    rng = np.random.default_rng(0)
    return graph, rng.normal(size=(2900, 1)), rng.normal(size=2900)


def test_a_replicates_weights_do_not_depend_on_its_batch(device, monkeypatch):
    graph, X, y = two_worlds()
    draw, data = gpucp.RandomWalk(800, start=[0, 2400, 2401]).sampler(graph, Streams(0)), node_data(graph, X, y)

    def weights(first, count):
        folds = draw(Streams(0, first), count).folds(data, Split(0.5, Holdout.of(200)), Streams(0, first))
        return list(
            zip(*(segments(f.nodes.with_values(f.weights)) for f in (folds.calibration, folds.test)), strict=True)
        )

    together = weights(0, 5)
    monkeypatch.setattr(walk_legs, "CELLS_AT_ONCE", 1)
    for replicate, (calibration, test) in [*enumerate(weights(0, 5)), *((i, weights(i, 1)[0]) for i in (3, 4))]:
        assert calibration == pytest.approx(together[replicate][0])
        assert test == pytest.approx(together[replicate][1])
    assert len(set(together[0][0])) < len(set(together[1][0])), "the closed form has a weight for each degree"


@pytest.mark.parametrize("kind", WALK_KINDS)
@pytest.mark.parametrize(("start", "length"), [(0, 400), (0, 1200), (2400, 1200)])
def test_a_saved_fit_judges_nodes_as_the_fit_did(device, tmp_path, kind, start, length):
    graph, X, y = two_worlds()
    sample = gpucp.RandomWalk(length, start=start, kind=kind).sample(graph, 0)
    table = pd.DataFrame({"id": graph.ids, "x": X[:, 0], "y": np.where(np.isin(graph.ids, sample.nodes), y, np.nan)})
    fit = gpucp.ConformalRegressor("linear", 0.8, random_state=0).fit(sample, table, "y", ids="id")
    fit.save(tmp_path / "walk.fit")
    own = fit.predict_interval()
    new = gpucp.load(tmp_path / "walk.fit").predict_interval(X=table.drop(columns="y"), ids="id", graph=graph)
    assert np.isfinite(own.upper).any()
    assert new.upper[own.nodes] == pytest.approx(own.upper)
    assert np.isinf(new.upper[(graph.ids < 2000) != (start < 2000)]).all()


def test_the_output_counts_the_infinite_intervals_and_says_what_would_help():
    graph, X, y = slow_network("grid")
    sample = gpucp.RandomWalk(2000).sample(graph, 0)
    intervals = gpucp.ConformalRegressor("linear").fit(sample, X, np.where(np.isin(graph.ids, sample.nodes), y, np.nan))
    intervals = intervals.predict_interval()
    lines = [line for line in str(intervals).splitlines() if "nothing can be ruled out" in line]
    assert sum(int(line.split()[1].replace(",", "")) for line in lines) == np.isinf(intervals.upper).sum() > 1000
    assert "mixes slowly" in lines[0]
    assert all("chains from scattered starts" in line for line in lines)


def test_scattered_chains_reach_further_than_one():
    graph, X, y = slow_network("grid")
    designs = [gpucp.RandomWalk(2000), gpucp.RandomWalk(200, chains=10)]
    one, ten = gpucp.study(graph, X, y, designs, gpucp.ConformalRegressor("linear"), 100, random_state=0).rows()
    assert 1 - ten["infinite_share"] > 2 * (1 - one["infinite_share"]) > 0.3
    assert min(one["finite_coverage"], ten["finite_coverage"]) > 0.89


def test_the_papers_rule_weighs_metropolis_visits_alike(device):
    _, graph, X, y = network()
    sample = gpucp.RandomWalk(100, kind="metropolis", rule="paper").sample(graph, 0)
    calibration = sample.batch.folds(node_data(graph, X, y), Split(0.5), Streams(0)).calibration
    assert Counter(to_host(calibration.weights).tolist()) == {1: 50}
    assert segments(calibration.nodes) == segments(Ragged.single(sample.nodes[50:]))


def test_a_border_crosses_no_bridge():
    """Simulated walkers cross them, and most nodes behind them are within four hops."""
    graph, X, y = slow_network("communities")
    sample = next(
        s for seed in range(20) if (s := gpucp.RandomWalk(1500, start=0).sample(graph, seed)).nodes.max() < 2000
    )
    known = np.where(np.isin(graph.ids, sample.nodes), y, np.nan)
    intervals = gpucp.ConformalRegressor("linear").fit(sample, X, known).predict_interval()
    finite, beyond = np.isfinite(intervals.upper), intervals.nodes >= 2000
    assert finite[~beyond].mean() > 0.98
    assert finite[beyond].sum() <= 5


def test_a_short_walk_on_a_graph_that_mixes_is_not_retraced(monkeypatch):
    monkeypatch.delattr(Legs, "retrace")
    data = gpucp.datasets.synthetic_twitch(scale=0.03)
    design, regressor = gpucp.RandomWalk(100), gpucp.ConformalRegressor("linear")
    (row,) = gpucp.study(data.graph, data.X, data.y, design, regressor, 500, random_state=0).rows()
    assert row["finite_coverage"] > 0.89
