"""The kernels behind population estimates and label budgets, each against an oracle of its own."""

from itertools import pairwise

import networkx as nx
import numpy as np
import pytest
from scipy.optimize import brentq

from gpucp.backend import to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.designs.budget import draw_left, steps_to_labels
from gpucp.designs.estimation import resampled_means
from gpucp.designs.homophily import Homophily
from gpucp.designs.recruited import Recruited
from tests.support.graphs import LENGTHS
from tests.support.networks import edgeless, node_data, segments

pytestmark = pytest.mark.lanes
SIZES = [*LENGTHS, 150]


def ragged(device, sizes, values):
    return Ragged(device.asarray(np.r_[0, np.cumsum(sizes)], np.int64), device.asarray(values))


def forest(n, rng, n_roots=3):
    """Parents that never fall, so that siblings are adjacent."""
    steps = np.minimum(np.cumsum(rng.random(n) < 0.4), np.arange(n))
    return np.r_[[-1] * n_roots, steps][:n].astype(np.int32)


def test_sums_of_segments(device):
    values = np.random.default_rng(0).normal(size=(sum(SIZES), 3))
    expected = np.array([part.sum(axis=0) for part in np.split(values, np.cumsum(SIZES)[:-1])])
    assert to_host(ragged(device, SIZES, values).sums()) == pytest.approx(expected)
    assert to_host(ragged(device, SIZES, values[:, 0] > 9).sums()).tolist() == [0] * len(SIZES)


@pytest.mark.parametrize("population", [151, 400, 10**9])
def test_successive_sampling_weights_add_up_to_the_population(device, population):
    sizes, degrees = SIZES[1:], np.random.default_rng(0).integers(1, 300, 400).astype(float)
    nodes = ragged(device, sizes, np.arange(sum(sizes), dtype=np.int32))
    zeros = device.xp.zeros(sum(sizes), np.int32)
    batch = Recruited(nodes, zeros - 1, zeros, device.asarray(degrees), population)
    weights = to_host(batch.inclusion(node_data(edgeless(400), None, degrees)).weights)
    for begin, end in pairwise(np.r_[0, np.cumsum(sizes)]):
        own = degrees[begin:end]
        log_rate = brentq(lambda t, own=own: (-1 / np.expm1(-np.exp(t) * own)).sum() - population, -40, 5)
        assert weights[begin:end] == pytest.approx(-1 / np.expm1(-np.exp(log_rate) * own), rel=1e-6)


@pytest.mark.parametrize("is_tree", [False, True])
def test_the_bootstrap_has_the_exact_mean_and_variance(device, is_tree):
    """With all the weight on the roots, a resampled mean is a total, whose moments follow by recursion."""
    rng, sizes = np.random.default_rng(1), SIZES[1:-1]
    parents = [forest(n, rng) if is_tree else np.full(n, -1, np.int32) for n in sizes]
    flat, values = np.concatenate(parents), rng.exponential(size=sum(sizes))
    units = ragged(device, sizes, np.column_stack([flat < 0, values, 2 * values]))
    means = to_host(resampled_means(units, device.asarray(flat) if is_tree else None, Streams(0)))
    assert means[:, 1] == pytest.approx(2 * means[:, 0])

    for own, parts, found in zip(parents, np.split(values, np.cumsum(sizes)[:-1]), means[:, 0], strict=True):

        def moments(unit, own=own, parts=parts):
            below = np.array([moments(child) for child in np.flatnonzero(own == unit)]).reshape(-1, 2)
            spread = len(below) * below[:, 0].var() if len(below) else 0
            return parts[unit] * (unit >= 0) + below[:, 0].sum(), below[:, 1].sum() + spread

        (total, variance), roots = moments(-1), (own < 0).sum()
        assert found.mean() == pytest.approx(total / roots, abs=4 * np.sqrt(variance / len(found)) / roots + 1e-12)
        assert found.std() == pytest.approx(np.sqrt(variance) / roots, rel=0.15, abs=1e-12)


def test_homophily_is_kappa_at_each_distance(device):
    rng = np.random.default_rng(2)
    parents, y = [forest(n, rng) for n in SIZES], rng.integers(0, 3, sum(SIZES)).astype(float)
    y[::9] = np.nan
    nodes, data = ragged(device, SIZES, np.arange(len(y), dtype=np.int32)), node_data(edgeless(len(y)), None, y, True)
    found = Homophily.of(nodes, device.asarray(np.concatenate(parents)), data)
    for i, (own, labels) in enumerate(zip(parents, np.split(y, np.cumsum(SIZES)[:-1]), strict=True)):
        ties, known = nx.Graph((a, b) for a, b in enumerate(own.tolist()) if b >= 0), ~np.isnan(labels)
        columns = labels[:, None] == np.arange(3)
        centred = columns - columns.sum(axis=0) / max(known.sum(), 1)
        apart = [(a, b, d) for a, row in nx.shortest_path_length(ties) for b, d in row.items() if known[[a, b]].all()]
        for distance in range(1, 5):
            products = [centred[a] @ centred[b] for a, b, d in apart if d == distance and a < b]
            kappa = np.mean(products) / (centred[known] ** 2).sum(axis=1).mean() if products else 0
            assert to_host(found.pairs)[i, distance - 1] == len(products)
            assert to_host(found.of_level)[i, distance - 1] == pytest.approx(kappa, abs=1e-9)


@pytest.mark.parametrize("labels", [1, 31, 33, 70])
def test_chains_take_turns_until_they_have_their_labels(device, labels):
    rng = np.random.default_rng(3)
    y, visits = np.where(rng.random(90) < 0.8, 1.0, np.nan), rng.integers(0, 90, sum(SIZES), dtype=np.int32)
    chains = ragged(device, SIZES, visits)
    lengths, found = map(to_host, steps_to_labels(chains, 2, node_data(edgeless(90), None, y), labels))
    for i in range(3):
        own, met, used = segments(chains)[2 * i : 2 * i + 2], set(), [0, 0]
        for step, chain in sorted((step, which) for which in (0, 1) for step in range(len(own[which]))):
            if len(met) < labels:
                met |= {own[chain][step]} - set(np.flatnonzero(np.isnan(y)))
                used[chain] += 1
        assert (lengths[2 * i : 2 * i + 2].tolist(), found[i]) == (used, len(met))


def test_the_nodes_left_are_drawn_uniformly(device):
    y = np.where(np.arange(40) % 10 == 9, np.nan, 1)
    sampled = ragged(device, [*LENGTHS, 40], np.concatenate([np.arange(n, dtype=np.int32) for n in [*LENGTHS, 40]]))
    *drawn, none = segments(draw_left(sampled, node_data(edgeless(40), None, y), 1500, Streams(0)))
    assert none == []
    for n, tests in zip(LENGTHS, drawn, strict=True):
        left, counts = np.unique(tests, return_counts=True)
        assert left.tolist() == [node for node in range(n, 40) if node % 10 != 9]
        assert abs(counts - 1500 / len(left)).max() < 4.5 * np.sqrt(1500 / len(left))
