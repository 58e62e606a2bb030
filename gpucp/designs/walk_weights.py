"""The weights of a walk's calibration and test nodes, and what a fit keeps of them for new nodes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored
from gpucp.designs.data import NodeData, Status
from gpucp.designs.folds import Fold
from gpucp.designs.promise import Promise, Reach
from gpucp.designs.walk_kinds import WalkKind
from gpucp.designs.walk_legs import Legs
from gpucp.designs.walk_odds import Mixed, find_mixed, limit_weights, missed_odds, weighted_tests

UNLIKELY = "the walk had too little chance of meeting nodes of so low a degree, so walk for longer"
FAR = (
    "the walk mixes slowly on this graph and came too seldom near them, so add chains from scattered starts, or visits"
)
CLUMPED = "the walk has seen too few distinct regions to judge them by, so add chains from scattered starts, or visits"
NO_PATH = "the walk could not have reached them, as no path leads there from its start"
JUST_BELOW = 1 - 1e-6


class Weights(ABC):
    @abstractmethod
    def folds(self, calibration: Ragged, test: Ragged) -> tuple[Fold, Fold]: ...

    @abstractmethod
    def reach(self, calibration: Ragged, promise: Promise) -> Reach:
        """For a batch of one. It judges a node as `folds` would."""


@dataclass(frozen=True)
class GraphWeights(Weights):
    """The default rule with the graph at hand: a closed form where walkers mix, and elsewhere a simulation."""

    data: NodeData
    kind: WalkKind
    level: Fraction
    # A row for each replicate.
    visits: Array
    starts: Array
    # On the host: whether each of a replicate's visits calibrates.
    late: Array

    def folds(self, calibration: Ragged, test: Ragged) -> tuple[Fold, Fold]:
        weights, own, clumps, limits = self._weigh(calibration, test)
        replicates = test.segments()
        limits = limits.take(replicates)
        if len(self._slow):
            tests = _near_tests(test, own, clumps.take(replicates), limits)
        else:
            tests = weighted_tests(test, own, {UNLIKELY: own > limits})
        return Fold(calibration, weights=weights, limited_at=float(self.level)), tests

    def reach(self, calibration: Ragged, promise: Promise) -> Reach:
        data, mixed = self.data, self._mixed
        _, own, clumps, limits = self._weigh(calibration, Ragged.single(data.device.xp.arange(data.n_nodes)))
        if mixed and not len(self._slow):
            return Anywhere(promise, self.kind, data.node_ids.take(self.starts[0, :1]), mixed.rate, float(limits[0]))
        near = np.flatnonzero(to_host(own <= limits))
        return NearPath(promise, data.node_ids.take(near), to_host(own)[near], float(clumps[0]), float(limits[0]))

    def _weigh(self, calibration: Ragged, test: Ragged) -> tuple[Array, Array, Array, Array]:
        """The two folds' own weights, and each replicate's weight of a clump and its limit."""
        device, legs, folds = self.data.device, self._legs, (calibration, test)
        odds = self._mixed.odds if self._mixed else device.xp.zeros(self.data.n_nodes)
        weights, clumps = [odds.take(fold.values) for fold in folds], device.xp.zeros(len(test))
        for first in range(0, len(self._slow), legs.replicates_at_once):
            chosen = device.asarray(self._slow[first : first + legs.replicates_at_once])
            labelled = self.data.status == int(Status.LABELLED)
            table, clumps[chosen] = legs.weigh(self.visits.take(chosen, axis=0), labelled, self.level)
            for fold, own in zip(folds, weights, strict=True):
                _look_up(table, chosen, fold, own)
        return weights[0], weights[1], clumps, limit_weights(calibration.with_values(weights[0]), self.level)

    @cached_property
    def _legs(self) -> Legs:
        return Legs(self.data.require_graph("a walk"), self.kind, self.starts.shape[1], self.late)

    @cached_property
    def _mixed(self) -> Mixed | None:
        legs = self._legs
        return find_mixed(legs.graph, self.kind, len(self.late), legs.n_calibrating, legs.steps)

    @cached_property
    def _slow(self) -> Array:
        """The replicates that need the simulation, on the host."""
        if self._mixed is None:
            return np.arange(len(self.starts))
        components = to_host(self._legs.graph.components.take(self.starts))
        return np.flatnonzero((components != self._mixed.component).any(axis=1))


@stored("anywhere in a walk's component")
@dataclass(frozen=True)
class Anywhere(Reach):
    promise: Promise
    kind: WalkKind
    # The id of one node that the walk visited.
    start: Array
    rate: float
    limit: float

    def admit(self, data: NodeData, nodes: Ragged) -> Fold:
        graph = data.require_graph("a walk's fit")
        component = graph.components[int(data.node_ids.locate(self.start, "the walk's start")[0])]
        own = missed_odds(self.rate * self.kind.arrivals(graph).take(nodes.values))
        apart = graph.components.take(nodes.values) != component
        return weighted_tests(nodes, own, {NO_PATH: apart, UNLIKELY: own > self.limit})


@stored("near a walk's path")
@dataclass(frozen=True)
class NearPath(Reach):
    """Only nodes that the simulation met."""

    promise: Promise
    ids: Array
    weights: Array
    clump: float
    limit: float

    def admit(self, data: NodeData, nodes: Ragged) -> Fold:
        found, own = data.node_ids.find(self.ids), np.full(data.n_nodes, np.inf)
        own[found[found >= 0]] = self.weights[found >= 0]
        return _near_tests(nodes, data.device.asarray(own).take(nodes.values), self.clump, self.limit)


@dataclass(frozen=True)
class Unguarded(Weights):
    """The rules for comparison: each visit counts, against its kind's stationary rate or with no weight."""

    data: NodeData
    kind: WalkKind | None

    def folds(self, calibration: Ragged, test: Ragged) -> tuple[Fold, Fold]:
        degrees = self.data.degrees.take(calibration.values)
        weights = None if self.kind is None else 1 / self.kind.stationary(degrees)
        return Fold(calibration, weights=weights), _weightless(test, self.kind is not None)

    def reach(self, calibration: Ragged, promise: Promise) -> Reach:
        return Regardless(promise, self.kind is not None)


@stored("regardless of a walk's reach")
@dataclass(frozen=True)
class Regardless(Reach):
    promise: Promise
    weighted: bool

    def admit(self, data: NodeData, nodes: Ragged) -> Fold:
        return _weightless(nodes, self.weighted)


def _weightless(nodes: Ragged, weighted: bool) -> Fold:
    return Fold(nodes, weights=nodes.device.xp.zeros(len(nodes.values)) if weighted else None)


def _near_tests(nodes: Ragged, own: Array, clumps: Array | float, limits: Array | float) -> Fold:
    """A node that is too heavy only with its clump gets the largest finite threshold."""
    weights = nodes.device.xp.minimum(own + clumps, limits * JUST_BELOW)
    return weighted_tests(nodes, weights, {FAR: own > limits, CLUMPED: (own <= limits) & (clumps > limits)})


def _look_up(table: Array, replicates: Array, nodes: Ragged, found: Array) -> None:
    """Writes the entries of `table`, which has a row for each of `replicates`, at those replicates' nodes."""
    xp = nodes.device.xp
    rows = xp.full(len(nodes), -1, np.int64)
    rows[replicates] = xp.arange(len(replicates))
    rows = rows.take(nodes.segments())
    wanted = xp.flatnonzero(rows >= 0)
    found[wanted] = table.reshape(-1).take(rows.take(wanted) * table.shape[1] + nodes.values.take(wanted))
