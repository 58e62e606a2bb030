"""What a crawl's own log says of its graph: how often it meets a node twice, soon and long after."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpucp.backend import Array
from gpucp.backend.ragged import Ragged

# Returns within a few steps are common in any graph, and those within a sixteenth of the log count as soon.
SHORTEST_LAG, LEGS = 8, 16
# Beyond chance, a walk that mixes has no more early returns than this for each arrival, nor this many times the late.
MOST_EXCESS, MOST_RATIO, DEVIATIONS = 0.03, 1.15, 3
TOTAL_DEVIATIONS = 1.5


def find_arrivals(chains: Ragged) -> Array:
    """Which visits are to a node that the chain has not been at within its last few moves."""
    xp, visits = chains.device.xp, chains.values
    moves = xp.cumsum(visits != xp.roll(visits, 1)) + SHORTEST_LAG * chains.segments().astype(np.int64)
    order = xp.argsort(visits, kind="stable")
    arrives: Array = xp.ones(len(visits), bool)
    arrives[order[1:]] = (xp.diff(visits.take(order)) != 0) | (xp.diff(moves.take(order)) >= SHORTEST_LAG)
    return arrives


@dataclass(frozen=True)
class Returns:
    """Pairs of arrivals at one node, and pairs of arrivals at all. Different chains count as long apart."""

    soon: int
    later: int
    soon_pairs: int
    later_pairs: int
    n_arrivals: int

    @classmethod
    def of(cls, arrivals: Ragged) -> Returns:
        """`arrivals` is on the host."""
        n = len(arrivals.values)
        leg = max(n // LEGS, 2 * SHORTEST_LAG)
        times = np.arange(n) + (leg + 1) * arrivals.segments().astype(np.int64)
        span = int(times[-1]) + 1

        def pairs(keys: Array) -> tuple[int, int]:
            at_once, soon, ever = (
                int(np.searchsorted(keys, keys + lag, "right").sum()) for lag in (SHORTEST_LAG - 1, leg, leg + span)
            )
            return soon - at_once, ever - soon

        return cls(*pairs(np.sort(arrivals.values.astype(np.int64) * 2 * (leg + span) + times)), *pairs(times), n)

    def lingers(self) -> bool:
        """Whether it returns more often soon than later, which a walk that mixes within a leg does not."""
        expected = self.later * self.soon_pairs / max(self.later_pairs, 1)
        excess = self.soon - expected - DEVIATIONS * np.sqrt(expected + 1)
        return bool(excess > min(MOST_EXCESS * self.n_arrivals, (MOST_RATIO - 1) * expected))


def estimate_total(arrivals: Ragged, rates: Array) -> tuple[float, float]:
    """The sum of the rates at which it arrives at the nodes that it moves among, and an upper bound.

    Two arrivals meet with the chance Σ rate² / total², which is their mean rate / total.
    """
    if not len(arrivals.values):
        return np.inf, np.inf
    returns, mean_rate = Returns.of(arrivals), rates[arrivals.values].mean()
    meetings = returns.later, returns.later - TOTAL_DEVIATIONS * np.sqrt(returns.later + 1)
    estimate, most = (float(mean_rate * returns.later_pairs / n) if n > 0 else np.inf for n in meetings)
    return estimate, most
