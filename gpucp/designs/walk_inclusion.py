"""Walks as samples of their graph.

A visited node stands for itself and for its odds of being missed, the odds by which intervals weigh it. They hold
once the walkers have forgotten their starts, so each chain's first visits are left out.
"""

from __future__ import annotations

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.backend.ragged import Ragged, offsets_from_sizes
from gpucp.designs.budget import flat_keys
from gpucp.designs.crawl_mixing import find_arrivals
from gpucp.designs.data import NodeData
from gpucp.designs.inclusion import Inclusion
from gpucp.designs.walk_kinds import WalkKind
from gpucp.designs.walk_odds import TRAPPED_RATE, largest_component, meeting_rates, missed_odds
from gpucp.graph.graph import Graph

BLOCKS, FEWEST_STEPS, MOST_STEPS = 10, 8, 4096
MIXINGS_PER_WALK = 16
# A chain keeps three quarters of its visits or more.
MOST_LEFT_OUT = 4
MOST_MISSED = 0.1
SLOW = (
    "walkers on this graph do not forget their start within a walk this short, so it reflects where it began; "
    "walk for longer, or draw a uniform sample"
)
APART = f"no path leads from the walk's starts to over {MOST_MISSED:.0%} of the graph, or from one start to another"


@dataclass(frozen=True)
class Mixing:
    """What a batch of walks is known to reach."""

    # The visits at the start of each chain that are left out.
    burn_in: int
    # The sum of the kind's `stationary` over the nodes that the walks move among.
    total: float
    # For each replicate, the share of the population that it may have had no fair chance of meeting.
    missed: Array
    doubts: dict[str, Array]
    condition: str = ""

    @classmethod
    def on_graph(cls, graph: Graph, kind: WalkKind, starts: Array, lengths: Array) -> Mixing:
        """`lengths` has those of a replicate's chains, on the host."""
        xp, steps = graph.device.xp, _most_burn_in(lengths)
        component, outside, total, burn_in, trapped = _examined(graph, kind, steps)
        strays = (graph.components.take(starts) != component).astype(np.int32).max(axis=1) > 0
        doubts = {APART: strays | (outside > MOST_MISSED), SLOW: xp.full(len(starts), trapped > MOST_MISSED)}
        return cls(burn_in, total, xp.full(len(starts), outside + trapped), doubts)

    @classmethod
    def of_log(cls, chains: Ragged, total: float, doubt: str | None) -> Mixing:
        xp = chains.device.xp
        burn_in = min(FEWEST_STEPS, _most_burn_in(to_host(chains.sizes)))
        condition = (
            ", provided that the crawl has passed freely among all parts of the population, which its log cannot show"
        )
        return cls(burn_in, total, xp.zeros(1), {doubt: xp.ones(1, bool)} if doubt else {}, condition)


def walk_inclusion(chains: Ragged, n_chains: int, kind: WalkKind, mixing: Mixing, data: NodeData) -> Inclusion:
    """The distinct nodes, in the order of the walk."""
    xp = data.device.xp
    chains = chains.where(xp.arange(len(chains.values)) - chains.offsets.take(chains.segments()) >= mixing.burn_in)
    visits = Ragged(chains.offsets[::n_chains].copy(), chains.values)
    keys = flat_keys(visits, data.n_nodes)
    order = xp.argsort(keys, kind="stable")
    ranked = keys.take(order)
    begins, ends = (xp.searchsorted(ranked, keys, side) for side in ("left", "right"))
    arrivals = offsets_from_sizes(find_arrivals(chains.with_values(keys)).take(order))
    arrivals_per_visit = (arrivals.take(ends) - arrivals.take(begins)) / (ends - begins)
    # Any one visit, and not the first, or else the hubs would all be in the first block.
    chosen = visits.positions(order.take(begins + visits.values % (ends - begins)) == xp.arange(len(keys)))
    nodes, per_unit = chosen.gather(visits.values), visits.sizes / mixing.total
    rates = kind.stationary(data.degrees.take(nodes.values)) * arrivals_per_visit.take(chosen.values)
    weights = 1 + missed_odds(per_unit.take(nodes.segments()) * rates)
    return Inclusion(
        nodes, weights,
        f"the weights of a {kind.name} walk, after {mixing.burn_in:,} visits of each chain, and a block bootstrap",
        mixing.condition, "visited nodes", n_blocks=BLOCKS, chances=1 / weights, missed=mixing.missed,
        unsupported=mixing.doubts,
    )  # fmt: skip


def _most_burn_in(lengths: Array) -> int:
    """Blocks are only independent if walkers mix well within one."""
    return int(min(lengths.sum() // MIXINGS_PER_WALK, lengths.min() // MOST_LEFT_OUT, MOST_STEPS))


# The largest component, the share of nodes outside it, its total, the steps to mix in it, and who is trapped even then.
_Examined = tuple[int, float, float, int, float]
_FOUND: WeakKeyDictionary[Graph, dict[object, _Examined]] = WeakKeyDictionary()


def _examined(graph: Graph, kind: WalkKind, steps: int) -> _Examined:
    if (key := (kind, steps)) not in (known := _FOUND.setdefault(graph, {})):
        component, nodes, total, shares = largest_component(graph, kind)
        trapped, tried = 1.0, 0
        while trapped and tried < steps:
            tried = min(max(4 * tried, FEWEST_STEPS), steps)
            trapped = float((meeting_rates(graph, kind, nodes, shares, tried) > TRAPPED_RATE).mean())
        known[key] = component, 1 - len(nodes) / graph.n_nodes, total, tried, trapped
    return known[key]
