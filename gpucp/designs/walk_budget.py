"""Walks with a fixed number of labels.

All replicates of a batch walk equally far. So they walk as far as nearly all of them need, and each buys the
labels of that many of its nodes, drawn at random.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from gpucp.backend import Array, divide_up, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.designs.budget import buy_labels, find_among, flat_keys, steps_to_labels
from gpucp.designs.data import NodeData
from gpucp.designs.folds import Folds, Split
from gpucp.designs.inclusion import Inclusion
from gpucp.designs.walk_folds import Walks
from gpucp.designs.walk_weights import NO_PATH

PILOTS, ENOUGH_PILOTS = 40, 38
# A walk that needs more visits for each label than this many times a perfect one's gets fewer labels.
MOST_VISITS_PER_LABEL = 64


@dataclass(frozen=True)
class BudgetedWalks(Walks):
    # Rising in each replicate.
    bought: Ragged = field(kw_only=True)

    @classmethod
    def of(cls, walks: Walks, data: NodeData, labels: int, streams: Streams) -> BudgetedWalks:
        xp, visits = data.device.xp, walks.nodes
        keys = xp.sort(flat_keys(visits, data.n_nodes))
        is_first = xp.ones(len(keys), bool)
        is_first[1:] = keys[1:] != keys[:-1]
        met = visits.with_values((keys % data.n_nodes).astype(np.int32)).where(is_first)
        return cls(**vars(walks), bought=buy_labels(met, data, labels, streams).gather(met.values))

    def folds(self, data: NodeData, split: Split, streams: Streams) -> Folds:
        folds, components = super().folds(data, split, streams), data.require_graph("a walk").components
        reached = Ragged.from_matrix(data.device.xp.sort(components.take(self.starts), axis=1))
        apart = ~find_among(folds.test.nodes.gather(components), reached, data.n_nodes)[1]
        return replace(folds, test=replace(folds.test, unsupported={NO_PATH: apart, **folds.test.unsupported}))

    def with_labels(self, nodes: Ragged, data: NodeData) -> Ragged:
        return nodes.where(find_among(nodes, self.bought, data.n_nodes)[1])

    def inclusion(self, data: NodeData) -> Inclusion:
        met = super().inclusion(data)
        kept = met.nodes.positions(find_among(met.nodes, self.bought, data.n_nodes)[1])
        weights, bought_share = met.weights.take(kept.values), kept.sizes / met.nodes.sizes
        chances = bought_share.take(kept.segments()) / weights
        return replace(met, nodes=kept.gather(met.nodes.values), weights=weights, chances=chances)

    def count_labels(self, data: NodeData) -> Array:
        return self.bought.sizes


def length_for(
    labels: int, n_chains: int, data: NodeData, streams: Streams, draw: Callable[[int, Streams, int], Walks]
) -> int:
    """The visits that each chain needs, by walks that `draw` makes for a length."""
    perfect, pilots = divide_up(labels * data.n_nodes, len(data.labelled) * n_chains), Streams(streams.seed("pilots"))
    length = 2 * perfect
    while True:
        lengths, found = map(to_host, steps_to_labels(draw(length, pilots, PILOTS).chains, n_chains, data, labels))
        if np.count_nonzero(found == labels) >= ENOUGH_PILOTS or length >= MOST_VISITS_PER_LABEL * perfect:
            break
        length *= 2
    # Where a pilot is shut in a small component, no length would do for it.
    needed = np.sort(lengths[::n_chains][found == labels])
    return max(2, int(needed[:ENOUGH_PILOTS][-1]) if len(needed) else length)
