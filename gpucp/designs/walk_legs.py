"""Weights for a walk that does not mix quickly, from walkers that retrace it leg by leg.

docs/walks.md derives each step. Arrays have a row for each replicate and a column for each node.
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import prod

import numpy as np

from gpucp.backend import Array, Constants, Grid, divide_up, team_for
from gpucp.backend.keyed import sum_rows_by_key
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.designs.walk_kinds import WalkKind
from gpucp.designs.walk_odds import SIMULATION, limit_ratio, limit_weights, missed_odds
from gpucp.graph.diffusion import neighbor_means
from gpucp.graph.graph import Graph
from gpucp.graph.walks import walk

PACK = Constants("designs/walk_odds.cu").PACK
FEWEST_LEGS, FEWEST_WALKERS, FEWEST_STEPS = 16, 256, 8
# The walkers cross each arc about this often, so that a node of degree 1 is hit even where they spread widely.
STEPS_PER_ARC = 4
# In a band with calibration nodes, the simulated odds count as much as this many more.
PRIOR_NODES = 8
# Keeps the sums of `count_hits` within 32 bits.
MOST_WALKERS = 2**26
# A leg that is picked through one of its nodes is heavier than the mean leg. Tuned on a grid and a map of counties.
SIZE_BIAS = 1.25
# From this locality on, all the weight that bunches in legs is taken to lie in communities, up to this share of the
# largest weight. Tuned on cliques and a block model.
FULLY_LOCAL, MOST_COMMUNITY = 0.25, 0.7
# If the nodes in reach are fewer than this share of those visited, they are only a rim beyond the walk's ends.
RIM_SHARE = 0.25
BANDS = 32
# In legs, and in hits that calibration legs would have if they reached a node as the others do.
LONG_STAY, FEWEST_TELLING = 3, 8
# Times fewer hits for its degree than a typical calibration node.
FRINGE = 5
# A border grows by the nodes with this share of their neighbours inside, so a bridge is too narrow for it.
BORDER_SHARE = 0.25
# The border is for nodes that are far, not for those whose degree alone takes this share of the largest weight.
BORDER_ODDS = 0.4
# It grows once for each 2.5% that may be missed, since the largest score covers less and less further out.
MISS_PER_ROUND, MOST_ROUNDS = Fraction(1, 40), 4
TRAINED, UNVISITED = -1, 2**30
CELLS_AT_ONCE, STEPS_AT_ONCE = 2**19, 2**22


@dataclass(frozen=True)
class Legs:
    graph: Graph
    kind: WalkKind
    n_chains: int
    # On the host: whether each of a replicate's visits calibrates.
    late: Array

    @property
    def count(self) -> int:
        return max(FEWEST_LEGS, 2 * self.n_chains)

    @property
    def n_calibrating(self) -> int:
        return int(np.count_nonzero(self.late))

    @property
    def middles(self) -> Array:
        """The visit from which each leg's walkers start, on the host."""
        return (2 * np.arange(self.count) + 1) * len(self.late) // (2 * self.count)

    @property
    def share(self) -> int:
        """A leg's share of the calibration visits."""
        return max(1, round(self.n_calibrating / self.count))

    @property
    def steps(self) -> int:
        """Of each walker. Even on a graph that mixes at once, it takes a few to reach every node."""
        return max(FEWEST_STEPS, self.share)

    @property
    def rounds(self) -> tuple[int, int]:
        """The launches that retrace a walk, and the walkers from each leg in one."""
        # A node that fewer than one in n_nodes would hit can get no interval.
        wanted = min(STEPS_PER_ARC * len(self.graph.indices) // self._steps_of(1), self.graph.n_nodes)
        packs = divide_up(max(FEWEST_WALKERS, min(wanted, MOST_WALKERS // self.count)), PACK)
        rounds = min(packs, divide_up(self._steps_of(packs * PACK), STEPS_AT_ONCE))
        return rounds, PACK * divide_up(packs, rounds)

    @property
    def walkers(self) -> int:
        return prod(self.rounds)

    @property
    def replicates_at_once(self) -> int:
        return max(1, min(CELLS_AT_ONCE // self.graph.n_nodes, STEPS_AT_ONCE // self._steps_of(self.walkers)))

    def weigh(self, visits: Array, labelled: Array, level: Fraction) -> tuple[Array, Array]:
        """Each node's own weight, infinite where it is out of reach, and each replicate's weight of a clump."""
        xp = self.graph.device.xp
        (hits, late_hits, pairs), legs = self.retrace(visits), self.first_legs(visits)
        missed = legs == UNVISITED
        calibrates = (legs != TRAINED) & ~missed & labelled & (hits > 0)
        locality = self._locality(hits, pairs)
        left_behind = self._left_behind(hits, late_hits, locality)
        usual_hits = self._usual_hits(hits, calibrates)
        places = xp.where(left_behind, 2, FRINGE * xp.maximum(hits, 1) < usual_hits)
        own = self._own_weights(hits, places, missed, calibrates)

        weights = xp.where(calibrates, own, 0.0)
        limits = limit_weights(Ragged.from_matrix(weights), level)
        served = missed & (own <= limits[:, None])
        n_served, n_missed = (mask.astype(np.float64).sum(axis=1) for mask in (served, missed))
        n_visited, total = self.graph.n_nodes - n_missed, limits / limit_ratio(level)

        locality = xp.where(served, locality, 0.0).sum(axis=1) / xp.maximum(n_served, 1)
        of_a_leg = SIZE_BIAS * xp.clip(locality, 0, 1) * total / (self.count // 2)
        bunching = self._bunching(weights, legs, total)
        of_a_pocket = (n_visited / (n_visited + n_served)) ** 2 * bunching
        of_a_community = xp.minimum(xp.clip(locality / FULLY_LOCAL, 0, 1) * bunching, MOST_COMMUNITY * limits)
        is_rim = (n_served < RIM_SHARE * n_visited) & (2 * n_served < n_missed)
        may_join = (hits > 0) & ~left_behind & (self._odds(usual_hits) <= BORDER_ODDS * limits[:, None])
        in_reach = self._with_border(own <= limits[:, None], calibrates, may_join, level)
        own = xp.where(in_reach, xp.minimum(own, limits[:, None]), np.inf)
        return own, xp.where(is_rim, np.inf, xp.maximum(xp.maximum(of_a_leg, of_a_pocket), of_a_community))

    def retrace(self, visits: Array) -> tuple[Array, Array, Array]:
        """The walkers that met each node, those of them from calibration legs, and the ordered pairs within packs."""
        device, (rounds, walkers) = self.graph.device, self.rounds
        starts = visits.take(device.asarray(np.repeat(self.middles, walkers)), axis=1)
        rows = device.asarray(2 * np.arange(len(visits))[:, None] + np.repeat(self.late[self.middles], walkers // PACK))
        counts = device.xp.zeros((len(visits), 2, self.graph.n_nodes), np.uint64)
        for index in range(rounds):
            streams = Streams(SIMULATION.seed(f"legs {index}"))
            paths = walk(self.graph, starts, self.steps, 1, streams, self.kind.step, same_draws=True)
            device.launch(
                "designs/walk_odds.count_hits", Grid(rows.size, team=team_for(PACK * self.steps)),
                paths=paths, length=self.steps, rows=rows, n_nodes=self.graph.n_nodes, counts=counts,
            )  # fmt: skip
        hits, pairs = (counts.view(np.uint32)[..., half::2].astype(np.float64) for half in (0, 1))
        return hits.sum(axis=1), hits[:, 1], pairs.sum(axis=1)

    def first_legs(self, visits: Array) -> Array:
        """The calibration leg that first met each node, or TRAINED or UNVISITED."""
        device = self.graph.device
        marks = np.where(self.late, (np.cumsum(self.late) - 1) * (self.count // 2) // self.n_calibrating, TRAINED)
        least: Array = device.xp.full((len(visits), self.graph.n_nodes), UNVISITED, np.int32)
        device.launch(
            "designs/walk_odds.least_marks", Grid(len(visits), team=team_for(len(marks))),
            visits=visits, marks=device.asarray(marks, np.int32), length=len(marks), n_nodes=self.graph.n_nodes,
            least=least,
        )  # fmt: skip
        return least

    def _with_border(self, inside: Array, calibrates: Array, may_join: Array, level: Fraction) -> Array:
        """It does not grow from training nodes, which may lie all over a region that has nothing to calibrate it."""
        for _ in range(min((1 - level) // MISS_PER_ROUND, MOST_ROUNDS)):
            shares = neighbor_means(self.graph, (inside | calibrates).T).T
            inside = inside | (may_join & (shares >= BORDER_SHARE))
        return inside

    def _left_behind(self, hits: Array, late_hits: Array, locality: Array) -> Array:
        """Nodes of a region in which the walk spent several legs, and which its calibration part hardly reaches."""
        is_shared = locality < (self.count / LONG_STAY - 1) / (self.count - 1)
        fair_hits = hits * float(self.late[self.middles].mean())
        left: Array = is_shared & (fair_hits >= FEWEST_TELLING) & (2 * late_hits < fair_hits)
        return left

    def _usual_hits(self, hits: Array, calibrates: Array) -> Array:
        """What a node of its degree would have where a typical calibration node lies."""
        xp = self.graph.device.xp
        levels = xp.log(xp.maximum(hits, 1) / xp.maximum(self._arrivals, 1e-280))
        total, count = (xp.where(calibrates, each, 0.0).sum(axis=1) for each in (levels, 1.0))
        usual: Array = xp.exp(total / xp.maximum(count, 1))[:, None] * self._arrivals
        return usual

    def _odds(self, hits: Array) -> Array:
        return missed_odds(hits * (self.n_calibrating / self._steps_of(self.walkers)))

    @cached_property
    def _arrivals(self) -> Array:
        return self.kind.arrivals(self.graph)

    def _own_weights(self, hits: Array, places: Array, missed: Array, calibrates: Array) -> Array:
        """The simulated odds, scaled in each cell of hits and place until its calibration nodes weigh its missed."""
        xp = self.graph.device.xp
        odds = self._odds(hits)
        bands = xp.searchsorted(self.graph.device.asarray(2.0 ** np.arange(BANDS - 1)), hits, "right")
        bands = bands + BANDS * places
        n_missed, found = (
            sum_rows_by_key(bands, 3 * BANDS, part) for part in (missed, xp.where(calibrates, odds, 0.0))
        )
        n_missed, found = (xp.take_along_axis(sums, bands, axis=1) for sums in (n_missed, found))
        scaled = odds * ((n_missed + PRIOR_NODES * odds) / (found + PRIOR_NODES * odds))
        own: Array = xp.where(found > 0, scaled, np.inf)
        return own

    def _locality(self, hits: Array, pairs: Array) -> Array:
        """Without bias: 0 for a node that all legs reach alike, and 1 for one that a single leg reaches."""
        xp = self.graph.device.xp
        same_leg = pairs * ((self.walkers - 1) / (PACK - 1)) / xp.maximum(hits * (hits - 1), 1)
        locality: Array = xp.where(hits > 1, (self.count * same_leg - 1) / (self.count - 1), 0.0)
        return locality

    def _bunching(self, weights: Array, legs: Array, total: Array) -> Array:
        """The weight that shares a leg with a calibration node, beyond what a random order would put there."""
        xp, n_legs = self.graph.device.xp, self.count // 2
        by_leg, selves = sum_rows_by_key(xp.clip(legs, 0, n_legs - 1), n_legs, weights), (weights**2).sum(axis=1)
        excess = (by_leg**2).sum(axis=1) - selves - (total**2 - selves) / n_legs
        bunching: Array = excess / xp.maximum(total, 1e-280)
        return bunching

    def _steps_of(self, walkers: int) -> int:
        return walkers * self.count * self.steps
