"""The default rule without the graph: from the nodes' degrees and the crawl's own log, on the host."""

from __future__ import annotations

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored
from gpucp.designs.crawl_mixing import Returns, estimate_total, find_arrivals
from gpucp.designs.data import NodeData, Status
from gpucp.designs.folds import Fold
from gpucp.designs.promise import Promise, Reach
from gpucp.designs.walk_kinds import WalkKind
from gpucp.designs.walk_odds import limit_weights, missed_odds, weighted_tests
from gpucp.designs.walk_weights import UNLIKELY, Weights

# The table's nodes may add up to this many times what the crawl moves among, since reported degrees are rough.
MOST_LISTED = 1.2
# A crawl that meets no node twice moves among this many times as much, or more: the odds no longer depend on it.
UNSEEN = 1e6
# With fewer, a fifth or more of the crawls on a map or a block model show no lingering, and those cover about half.
FEWEST_ARRIVALS = 250
SHORT = (
    f"the crawl is too short to show whether it has mixed, which takes {FEWEST_ARRIVALS} arrivals at nodes where it "
    "has not just been, so crawl for longer, or pass the graph, with the log as its trace"
)
LINGERS = (
    "the crawl keeps returning to where it has just been, so it has not mixed, and only the graph can tell which "
    "nodes it stands for: pass the graph, with the log as its trace"
)
CONFINED = (
    "the crawl meets the same nodes too often to have moved among all those in the table, so add chains from "
    "scattered starts, or pass the graph, with the log as its trace"
)


@stored("by degree")
@dataclass(frozen=True)
class ByDegree(Reach):
    promise: Promise
    kind: WalkKind
    # The expected calibration visits for each unit of the kind's `stationary`.
    rate: float
    visited_degrees: Array
    limit: float = np.inf
    # Why no node can be covered.
    refusal: str | None = None

    def own_weights(self, degrees: Array) -> Array:
        stays = self.kind.stay_lengths(degrees, self.visited_degrees)
        return missed_odds(self.rate * self.kind.stationary(degrees) / stays)

    def admit(self, data: NodeData, nodes: Ragged) -> Fold:
        own = data.device.asarray(self.own_weights(to_host(data.degrees.take(nodes.values))))
        return weighted_tests(nodes, own, {self.refusal: own >= 0} if self.refusal else {UNLIKELY: own > self.limit})


@dataclass(frozen=True)
class Log:
    """A crawl's visits, and what they show of how widely it moved."""

    chains: Ragged
    arrives: Array
    # By node.
    visited: Array
    stationary: Array
    arrival_rates: Array

    @classmethod
    def of(cls, chains: Ragged, kind: WalkKind, degrees: Array) -> Log:
        visits, arrives = chains.values, find_arrivals(chains)
        n_visits, n_arrivals = (np.bincount(part, minlength=len(degrees)) for part in (visits, visits[arrives]))
        stationary = kind.stationary(degrees) * (degrees > 0)
        return cls(chains, arrives, n_visits > 0, stationary, stationary * n_arrivals / np.maximum(n_visits, 1))

    def listed(self, others: Array) -> float:
        return float(self.stationary[others | self.visited].sum())

    def total(self, part: Array | bool) -> tuple[float, float]:
        """What the chosen visits moved among, on the scale of `listed`, and an upper bound."""
        rates = self.arrival_rates * len(self.arrives) / np.count_nonzero(self.arrives)
        return estimate_total(self.chains.where(self.arrives & part), rates)

    def moved_among(self, listed: float) -> float:
        return float(np.clip(self.total(True)[0], listed, UNSEEN * listed))

    def refusal(self, listed: float, part: Array | bool = True) -> str | None:
        if Returns.of(self.chains.where(self.arrives)).lingers():
            return LINGERS
        return CONFINED if listed > MOST_LISTED * min(self.total(True)[1], self.total(part)[1]) else None


@dataclass(frozen=True)
class LogWeights(Weights):
    data: NodeData
    kind: WalkKind
    level: Fraction
    chains: Ragged
    late: Array

    def folds(self, calibration: Ragged, test: Ragged) -> tuple[Fold, Fold]:
        weights, reach = self._weigh(calibration, Promise("", "", ""))
        return Fold(calibration, weights=weights, limited_at=float(self.level)), reach.admit(self.data, test)

    def reach(self, calibration: Ragged, promise: Promise) -> Reach:
        return self._weigh(calibration, promise)[1]

    def _weigh(self, calibration: Ragged, promise: Promise) -> tuple[Array, ByDegree]:
        visits, degrees = self.chains.values, to_host(self.data.degrees)
        log = Log.of(self.chains, self.kind, degrees)
        listed = log.listed(self.data.host_status == Status.UNLABELLED)
        refusal = log.refusal(listed, self.late) or (SHORT if log.arrives.sum() < FEWEST_ARRIVALS else None)
        rate = np.count_nonzero(self.late) / log.moved_among(listed)
        reach = ByDegree(promise, self.kind, float(rate), degrees[visits], refusal=refusal)

        nodes, on_device = to_host(calibration.values), self.data.device.asarray
        weights = on_device(missed_odds(rate * log.arrival_rates[nodes]))
        own = on_device(reach.own_weights(degrees[nodes]))
        return weights, replace(reach, limit=float(limit_weights(calibration.with_values(weights), self.level, own)[0]))
