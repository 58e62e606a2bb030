"""Walks as samples of their graph.

Every visit counts, against the rate at which its kind of walk is at that node: the rate from which intervals take
their odds. That holds once the walkers have forgotten their starts, so each chain's first visits are left out.
"""

from __future__ import annotations

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.backend.ragged import Ragged
from gpucp.designs.budget import flat_keys
from gpucp.designs.data import NodeData
from gpucp.designs.inclusion import Inclusion
from gpucp.designs.walk_kinds import WalkKind
from gpucp.designs.walk_odds import TRAPPED_RATE, meeting_rates
from gpucp.graph.graph import Graph

BLOCKS, FEWEST_STEPS, MOST_STEPS = 16, 8, 4096
# A chain keeps three quarters of its visits or more.
MOST_LEFT_OUT = 4
# A part of the graph that a walk misses may differ from the rest by this many standard deviations.
MISSED_DIFFER = 2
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
    # For each replicate, the share of the population that it may have had no fair chance of meeting.
    missed: Array
    doubts: dict[str, Array]
    condition: str = ""

    @classmethod
    def on_graph(cls, graph: Graph, kind: WalkKind, starts: Array, lengths: Array) -> Mixing:
        """`lengths` has those of a replicate's chains, on the host."""
        xp, steps = graph.device.xp, _most_burn_in(lengths)
        component, outside, burn_in, trapped = _examined(graph, kind, steps)
        strays = (graph.components.take(starts) != component).astype(np.int32).max(axis=1) > 0
        doubts = {APART: strays | (outside > MOST_MISSED), SLOW: xp.full(len(starts), trapped > MOST_MISSED)}
        return cls(burn_in, xp.full(len(starts), outside + trapped), doubts)

    @classmethod
    def of_log(cls, chains: Ragged, doubt: str | None) -> Mixing:
        xp = chains.device.xp
        burn_in = min(FEWEST_STEPS, _most_burn_in(to_host(chains.sizes)))
        condition = ", provided that the crawl can reach every part of the population"
        return cls(burn_in, xp.zeros(1), {doubt: xp.ones(1, bool)} if doubt else {}, condition)


def walk_inclusion(visits: Ragged, kind: WalkKind, mixing: Mixing, data: NodeData) -> Inclusion:
    xp, keys = data.device.xp, flat_keys(visits, data.n_nodes)
    ranked = xp.sort(keys)
    return Inclusion(
        visits, 1 / kind.stationary(data.degrees.take(visits.values).astype(np.float64)),
        f"the weights of a {kind.name} walk, after {mixing.burn_in:,} visits of each chain, and a block bootstrap",
        mixing.condition, "visited nodes", n_blocks=BLOCKS,
        repeats=xp.searchsorted(ranked, keys, "right") - xp.searchsorted(ranked, keys),
        slack=MISSED_DIFFER * mixing.missed, unsupported=mixing.doubts,
    )  # fmt: skip


def _most_burn_in(lengths: Array) -> int:
    """Blocks are only independent if walkers mix within one."""
    return int(min(lengths.sum() // BLOCKS, lengths.min() // MOST_LEFT_OUT, MOST_STEPS))


_FOUND: WeakKeyDictionary[Graph, dict[object, tuple[int, float, int, float]]] = WeakKeyDictionary()


def _examined(graph: Graph, kind: WalkKind, steps: int) -> tuple[int, float, int, float]:
    """The largest component, the share outside it, the steps to mix in it, and the share that is trapped even then."""
    if (key := (kind, steps)) not in (known := _FOUND.setdefault(graph, {})):
        xp, component = graph.device.xp, int(graph.device.xp.bincount(graph.components).argmax())
        nodes = xp.flatnonzero(graph.components == component).astype(np.int32)
        stationary = kind.stationary(graph.degrees.astype(np.float64))
        shares, trapped, tried = stationary / float(stationary.take(nodes).sum()), 1.0, 0
        while trapped and tried < steps:
            tried = min(max(4 * tried, FEWEST_STEPS), steps)
            trapped = float((meeting_rates(graph, kind, nodes, shares, tried) > TRAPPED_RATE).mean())
        known[key] = component, 1 - len(nodes) / graph.n_nodes, tried, trapped
    return known[key]
