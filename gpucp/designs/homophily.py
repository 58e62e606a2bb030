"""How alike respondents are along the chains of recruitment, and so how much a survey owes to its seeds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpucp.backend import Array, Constants, Grid, device_of, divide_up
from gpucp.backend.keyed import count_keys
from gpucp.backend.ragged import Ragged
from gpucp.designs.data import NodeData

DISTANCES = Constants("designs/population.cu").DISTANCES
COLUMNS_PER_TASK = 32
# Chosen by simulation: docs/population.md has the figures, on other graphs.
FEWEST_SEEDS, FEWEST_FAR_PAIRS, LEAK, MOST_UNSEEN = 5, 30, 0.2, 0.1
# Seeds that are alike hide how slowly their chains leave them, so less persistence is allowed.
ODD, MOST_WITH_ODD_SEEDS = 2.0, 0.08
# From this persistence on, an estimate needs all of the tree bootstrap's excess.
WARY = 0.1
FEW_SEEDS = (
    f"fewer than {FEWEST_SEEDS} seeds have recruits, too few to tell a closed circle from the population; "
    "start more seeds, far apart"
)
SHORT = "the chains are too short to show that they leave their seeds behind; recruit more waves"
STUCK = "people four referrals apart are still alike, so the survey reflects its seeds; start many more, far apart"


@dataclass(frozen=True)
class Homophily:
    """The first three have a row for each replicate, and a column for pairs that are 1, 2, 3 and 4 steps apart."""

    pairs: Array
    # Of the target, and of its distance from the median. For classes both are Cohen's kappa.
    of_level: Array
    of_spread: Array
    # For each replicate: by how many standard errors the seeds differ from a random choice of respondents.
    # Seeds that all give one answer are infinitely odd, as they can fill the survey with their own kind.
    oddity: Array

    @classmethod
    def of(cls, nodes: Ragged, parents: Array, data: NodeData, level: Array | None = None) -> Homophily:
        """`level` stands in place of a numeric target, for each of `nodes`."""
        device, xp = data.device, data.device.xp
        known = ~xp.isnan(data.y.take(nodes.values))[:, None]
        if data.n_classes:
            columns = indicators(data, nodes.values)
        else:
            level = xp.nan_to_num(data.bounded_target.take(nodes.values)) if level is None else level
            columns = xp.stack([level, abs(level)], axis=1)
        counts = xp.maximum(nodes.with_values(known).sums(), 1)
        columns = (columns - (nodes.with_values(columns).sums() / counts).take(nodes.segments(), axis=0)) * known
        variances = nodes.with_values(columns * columns).sums() / counts

        values = device.asarray(xp.hstack([known.astype(np.float64), columns]))
        products = xp.empty((len(nodes), values.shape[1], DISTANCES))
        grid = Grid(divide_up(len(nodes) * values.shape[1], COLUMNS_PER_TASK), team=32)
        device.launch(
            "designs/population.pair_products", grid,
            offsets=nodes.offsets, parents=parents, values=values, width=values.shape[1],
            below=xp.empty(values.size * DISTANCES), n_replicates=len(nodes), products=products,
        )  # fmt: skip
        pairs = products[:, 0]

        def correlations(chosen: slice) -> Array:
            variance = variances[:, chosen].sum(axis=1, keepdims=True)
            found: Array = products[:, 1:][:, chosen].sum(axis=1) / xp.maximum(pairs, 1) / (variance + 1e-12)
            return found

        parts = [slice(None)] * 2 if data.n_classes else [slice(0, 1), slice(1, 2)]
        seeds = known * (parents < 0)[:, None]
        excess = nodes.with_values(columns * seeds).sums() ** 2 / xp.maximum(nodes.with_values(seeds).sums(), 1)
        oddity = xp.sqrt(excess[:, parts[0]].sum(axis=1) / (variances[:, parts[0]].sum(axis=1) + 1e-12))
        scatter = (nodes.with_values(columns * columns * seeds).sums() - excess)[:, parts[0]].sum(axis=1)
        return cls(pairs, correlations(parts[0]), correlations(parts[1]), xp.where(scatter < 1e-9, np.inf, oddity))

    @property
    def persistence(self) -> Array:
        """The correlation at three and four steps, where that of a chain which mixes has died away.

        An odd and an even distance cancel the alternation between hubs and their followers.
        """
        xp = device_of(self.pairs).xp
        level, spread = (each[:, 2:].mean(axis=1) for each in (self.of_level, self.of_spread))
        persistence: Array = xp.clip(xp.maximum(level, spread), 0, 1)
        return persistence

    @property
    def wariness(self) -> Array:
        """From 0, where the chains have plainly left their seeds behind, to 1."""
        xp = device_of(self.pairs).xp
        wariness: Array = xp.where(self.oddity > ODD, 1.0, xp.minimum(self.persistence / WARY, 1))
        return wariness

    def at(self, replicates: Array, distances: Array) -> Array:
        """The target's correlation at each distance, where it is positive. Beyond the last it is taken as that."""
        xp = device_of(self.pairs).xp
        table = xp.hstack([xp.ones((len(self.pairs), 1)), xp.clip(self.of_level, 0, 1)])
        found: Array = table.reshape(-1).take(replicates * (DISTANCES + 1) + xp.minimum(distances, DISTANCES))
        return found


@dataclass(frozen=True)
class Seeding:
    homophily: Homophily
    # The share of the population that may be unlike everyone in the survey. Of K chains that each keep to their own
    # kind that is 1 / K, and a model that learns those kinds flatters its calibration by LEAK more.
    unseen: Array
    # Replicates that say nothing of the population: a mask, under the words that say why and what would help.
    doubts: dict[str, Array]

    @classmethod
    def of(cls, nodes: Ragged, parents: Array, seeds: Array, data: NodeData, level: Array | None = None) -> Seeding:
        """`seeds` has the flat position of each respondent's."""
        homophily, trees = Homophily.of(nodes, parents, data, level), count_keys(seeds, len(seeds))
        concentration = nodes.with_values(trees * trees).sums() / (nodes.sizes * nodes.sizes)
        unseen = homophily.persistence * (LEAK + concentration)
        doubts = {
            FEW_SEEDS: nodes.with_values(trees > 1).sums() < FEWEST_SEEDS,
            SHORT: homophily.pairs[:, 2] < FEWEST_FAR_PAIRS,
            STUCK: (unseen > MOST_UNSEEN) | (homophily.oddity > ODD) & (homophily.persistence > MOST_WITH_ODD_SEEDS),
        }
        return cls(homophily, unseen, doubts)

    def or_worse(self, other: Seeding) -> Seeding:
        unseen = device_of(self.unseen).xp.maximum(self.unseen, other.unseen)
        return Seeding(self.homophily, unseen, {why: mask | other.doubts[why] for why, mask in self.doubts.items()})


def indicators(data: NodeData, nodes: Array) -> Array:
    """A column for each class, all 0 for a node without one."""
    data.device.check_fits(64 * len(nodes) * data.n_classes, f"{data.n_classes:,} classes")
    columns: Array = (data.y.take(nodes)[:, None] == data.device.xp.arange(data.n_classes)).astype(np.float64)
    return columns
