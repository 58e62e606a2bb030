"""A node's odds of being missed by a walk that mixes quickly, the test of whether it does, and a limit on odds."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from math import isqrt
from weakref import WeakKeyDictionary

import numpy as np

from gpucp.backend import Array, Grid, device_of, divide_up, team_for, to_host
from gpucp.backend.keyed import count_keys
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.designs.folds import Fold
from gpucp.designs.walk_kinds import WalkKind
from gpucp.graph.graph import Graph
from gpucp.graph.walks import walk

# Simulated walkers have random numbers of their own, so that weights depend on the walk alone.
SIMULATION = Streams(0)
PROBES, MOST_TRAPPED = 256, 1
LONGEST_PROBE = 1024
# Two sets of walkers that have mixed meet at a rate of 1. The sets are large enough to tell it to about a tenth.
PAIRS_PER_NODE, FEWEST_PROBE_WALKERS = 100, 8
TRAPPED_RATE, MOST_OF_ONE_NODE = 1.5, 0.05
# With fewer nodes missed, those that are left lie in pockets, even where the walk mixes.
LEAST_MISSED = 1 / 3


def missed_odds(expected_arrivals: Array) -> Array:
    """(1 - π) / π, where π is the chance that a Poisson count is not zero."""
    xp = device_of(expected_arrivals).xp
    odds: Array = 1 / xp.expm1(xp.clip(expected_arrivals, 1e-280, 100))
    return odds


@dataclass(frozen=True)
class Mixed:
    """A graph's largest component, where walkers forget their start within a leg of the walk."""

    component: int
    # The expected arrivals of the calibration visits, for each unit of the kind's `arrivals`.
    rate: float
    odds: Array


_FOUND: WeakKeyDictionary[Graph, dict[object, Mixed | None]] = WeakKeyDictionary()


def find_mixed(graph: Graph, kind: WalkKind, n_visits: int, n_calibrating: int, steps: int) -> Mixed | None:
    """None unless walkers mix in `steps`. A study asks once for each chunk, so the last answer is kept."""
    key, known = (kind, n_visits, n_calibrating, steps), _FOUND.get(graph, {})
    if key not in known:
        known = _FOUND[graph] = {key: _examine(graph, *key)}
    return known[key]


def _examine(graph: Graph, kind: WalkKind, n_visits: int, n_calibrating: int, steps: int) -> Mixed | None:
    xp, arrivals = graph.device.xp, kind.arrivals(graph)
    component, nodes, total, shares = largest_component(graph, kind)
    if float(xp.exp(-n_visits / total * arrivals.take(nodes)).mean()) < LEAST_MISSED:
        return None
    rates = meeting_rates(graph, kind, nodes, shares, min(steps, LONGEST_PROBE))
    if np.count_nonzero(rates > TRAPPED_RATE) > MOST_TRAPPED:
        return None
    return Mixed(component, n_calibrating / total, missed_odds(n_calibrating / total * arrivals))


def largest_component(graph: Graph, kind: WalkKind) -> tuple[int, Array, float, Array]:
    """Its label, its nodes, their sum of the kind's `stationary`, and every node's `stationary` over that sum."""
    component = int(count_keys(graph.components, graph.n_nodes).argmax())
    nodes = graph.device.xp.flatnonzero(graph.components == component).astype(np.int32)
    stationary = kind.stationary(graph.degrees.astype(np.float64))
    total = float(stationary.take(nodes).sum())
    return component, nodes, total, stationary / total


def meeting_rates(graph: Graph, kind: WalkKind, nodes: Array, stationary: Array, steps: int) -> Array:
    """For starts drawn from `nodes`, an estimate of Σ p² / stationary, on the host.

    p is where a walker is between `steps` and twice as many. The sum is 1 if p is `stationary`, and 2 if
    the walker is held in half the graph.
    """
    device = graph.device
    walkers = max(FEWEST_PROBE_WALKERS, divide_up(isqrt(PAIRS_PER_NODE * len(nodes)), steps))
    starts = nodes.take(device.asarray(SIMULATION.generator("probes").integers(len(nodes), size=PROBES)))
    starts = device.asarray(device.xp.broadcast_to(starts[:, None], (PROBES, 2 * walkers)))
    visits = walk(graph, starts, steps, steps, Streams(SIMULATION.seed("probes")), kind.step)
    sums = device.xp.empty(PROBES)
    device.launch(
        "designs/walk_odds.sum_meetings", Grid(PROBES, team=team_for(walkers * steps)),
        visits=visits, length=walkers * steps, shares=stationary, most=MOST_OF_ONE_NODE, n_nodes=graph.n_nodes,
        sums=sums,
    )  # fmt: skip
    return to_host(sums)


def limit_weights(weights: Ragged, level: Fraction, own: Array | None = None) -> Array:
    """Each replicate's largest test weight with a finite threshold. Zeroes the calibration weights beyond it.

    A node that could get no interval must not calibrate either: the finite intervals would otherwise make up
    for it, and fall short. `own` is the weight that each would have as a test node, if that differs.
    """
    limits: Array = weights.device.xp.empty(len(weights))
    weights.device.launch(
        "designs/walk_odds.limit_weights", weights.grid(),
        offsets=weights.offsets, own=weights.values if own is None else own, ratio=limit_ratio(level),
        weights=weights.values, limits=limits,
    )  # fmt: skip
    return limits


def limit_ratio(level: Fraction) -> float:
    """(1 - c) / c, and a little more, so that rounding refuses no node that the exact rule would serve."""
    return float((1 - level) / level) * (1 + 1e-9)


def weighted_tests(nodes: Ragged, weights: Array, unsupported: dict[str, Array]) -> Fold:
    """An unsupported node's weight may be infinite."""
    return Fold(nodes, weights=nodes.device.xp.minimum(weights, 1e280), unsupported=unsupported)
