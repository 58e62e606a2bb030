"""The kinds of random walk: how each steps, how often it is at a node, and what its log cannot hold."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gpucp.backend import Array, device_of
from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored
from gpucp.errors import check_choice
from gpucp.graph.graph import Graph
from gpucp.graph.walks import KERNEL

# Logs whose degrees are only roughly right must pass, so a count has to be off by this factor, and beyond chance.
FACTOR, DEVIATIONS = 4, 5
# A graph that nobody has may link a few nodes to themselves.
SELF_LINK_SHARE = 0.01


@dataclass(frozen=True)
class Steps:
    """A log's steps on the host, each from `here` to `there`. `before` is -1 at the start of a chain."""

    before: Array
    here: Array
    there: Array
    # By node.
    degrees: Array

    @classmethod
    def of(cls, chains: Ragged, degrees: Array) -> Steps:
        visits, follows = chains.values, np.ones(len(chains.values), bool)
        follows[chains.offsets[:-1]] = False
        before = np.where(follows, np.roll(visits, 1), -1)
        return cls(before[:-1][follows[1:]], visits[:-1][follows[1:]], visits[follows], degrees)

    @property
    def n_stays(self) -> int:
        return int(np.count_nonzero(self.here == self.there))

    def turns(self) -> tuple[int, float]:
        """How often it turned straight back where there was another way, and how often a simple walk would."""
        free = (self.before >= 0) & (self.before != self.here) & (self.degrees[self.here] > 1)
        return int(np.count_nonzero(free & (self.there == self.before))), (1 / self.degrees[self.here[free]]).sum()


class WalkKind(ABC):
    name: ClassVar[str]
    # One of the kernel's `Step`s.
    step: ClassVar[int]

    def stationary(self, degrees: Array) -> Array:
        """In proportion to each node's share of the visits in the long run."""
        return degrees

    def arrivals(self, graph: Graph) -> Array:
        """The part of `stationary` that comes from another node. Only an arrival can be a first visit."""
        return graph.degrees.astype(np.float64)

    def stay_lengths(self, degrees: Array, visited_degrees: Array) -> Array:
        """The mean visits for each arrival at a node of these degrees, or more, as judged from a log's."""
        return np.ones(len(degrees))

    @abstractmethod
    def contradiction(self, steps: Steps) -> str | None:
        """Words for what a walk of this kind would not have done."""


@stored("simple walk")
@dataclass(frozen=True)
class Simple(WalkKind):
    name, step = "simple", KERNEL.SIMPLE

    def contradiction(self, steps: Steps) -> str | None:
        turns, expected = steps.turns()
        if _far_below(turns, expected) or _far_below(expected, turns):
            return _stays(steps) or f"it turns straight back {turns:,} times, not about {expected:,.0f}"
        return _stays(steps)


@stored("non-backtracking walk")
@dataclass(frozen=True)
class NonBacktracking(WalkKind):
    """Its steps are doubly stochastic on the arcs, so it too visits in proportion to degree."""

    name, step = "non-backtracking", KERNEL.NON_BACKTRACKING

    def contradiction(self, steps: Steps) -> str | None:
        turns, _ = steps.turns()
        return _stays(steps) or (
            f"it turns straight back {turns:,} times where there is another way" if turns else None
        )


@stored("metropolis walk")
@dataclass(frozen=True)
class Metropolis(WalkKind):
    """It visits all nodes equally, but some in many short stays and others in a few long ones."""

    name, step = "metropolis", KERNEL.METROPOLIS

    def stationary(self, degrees: Array) -> Array:
        ones: Array = device_of(degrees).xp.ones(len(degrees))
        return ones

    def arrivals(self, graph: Graph) -> Array:
        """The sum over a node's edges of 1 / the larger of their ends' degrees."""
        xp, rows = graph.device.xp, Ragged(graph.indptr, graph.indices).segments()
        flows = 1 / xp.maximum(graph.degrees.take(rows), graph.degrees.take(graph.indices))
        return Ragged(graph.indptr, flows).sums()

    def stay_lengths(self, degrees: Array, visited_degrees: Array) -> Array:
        """By Jensen's inequality, at most the mean of max(1, a neighbour's degree / its own)."""
        ranked = np.sort(visited_degrees)
        # A neighbour is met in proportion to its degree.
        mass, squares = (np.r_[0, np.cumsum(ranked**power)] for power in (1, 2))
        below = np.searchsorted(ranked, degrees)
        lengths: Array = (mass[below] + (squares[-1] - squares[below]) / np.maximum(degrees, 1)) / mass[-1]
        return lengths

    def contradiction(self, steps: Steps) -> str | None:
        # A move to r times the degree stands for r proposals, and so for r - 1 stays. The cap keeps the sum steady.
        expected = np.clip(steps.degrees[steps.there] / steps.degrees[steps.here] - 1, 0, 1).sum()
        if _far_below(steps.n_stays, expected):
            return f"it stays put {steps.n_stays:,} times, not {expected:,.0f} or more (a refused move needs a row too)"
        return None


WALK_KINDS: dict[str, WalkKind] = {kind.name: kind for kind in (Simple(), NonBacktracking(), Metropolis())}


def walk_kind(name: Any) -> WalkKind:
    return WALK_KINDS[check_choice("kind", name, WALK_KINDS)]


def _stays(steps: Steps) -> str | None:
    return f"it stays put {steps.n_stays:,} times" if steps.n_stays > SELF_LINK_SHARE * len(steps.here) else None


def _far_below(count: float, other: float) -> bool:
    return bool(FACTOR * count < other and other - count > DEVIATIONS * np.sqrt(other))
