"""Batches of random walks: their folds, their calibration weights and how well they mix."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpucp.backend import Array, Grid, team_for, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.designs.data import Population, Status
from gpucp.designs.folds import Fold, Folds, Split

RULES = ("default", "paper", "unweighted")
BLOCKS_PER_CHAIN = 32


@dataclass(frozen=True)
class Walks:
    """`chains` has one segment of visits per chain, none empty, and a replicate is `n_chains` of them."""

    chains: Ragged
    n_chains: int
    rule: str = "default"
    # Whether a study may test on visited nodes too.
    test_visited: bool = False

    @property
    def nodes(self) -> Ragged:
        """Each replicate's visits."""
        return Ragged(self.chains.offsets[:: self.n_chains].copy(), self.chains.values)

    def folds(self, population: Population, split: Split, streams: Streams) -> Folds:
        population.require_rows(self.chains.values)
        cuts = self.chains.offsets[:-1] + (self.chains.sizes * split.train_share + 1e-6).astype(np.int64)
        if self.rule == "default":
            train, calibration = self._distinct_folds(population, cuts)
        else:
            train, calibration = self._visit_folds(population, cuts)
        if split.holdout:
            test = self._drawn_tests(population, split.holdout.walk_tests, streams)
        else:
            test = self._unlabelled_tests(population)

        if self.rule == "unweighted":
            return Folds(Fold(train), Fold(calibration), Fold(test))
        weights = self._weights(population, calibration, cuts)
        if self.rule == "paper":
            test_weights = population.device.xp.zeros(len(test.values))
        else:
            test_weights = self._weights(population, test, cuts)
        return Folds(Fold(train), Fold(calibration, weights=weights), Fold(test, weights=test_weights))

    def _arguments(self) -> dict[str, object]:
        return {"visits": self.chains.values, "chain_offsets": self.chains.offsets, "chains": self.n_chains}

    def _two_bitmaps(self, n_nodes: int) -> Grid:
        return Grid(len(self.chains) // self.n_chains, team=team_for(n_nodes / 64))

    def _distinct_folds(self, population: Population, cuts: Array) -> tuple[Ragged, Ragged]:
        xp, n_nodes, visits = population.device.xp, population.graph.n_nodes, self.nodes
        width = min(n_nodes, int(visits.sizes.max()))
        train, calibration = xp.empty((2, len(visits), width), np.int32)
        n_train, n_calibration = xp.empty((2, len(visits)), np.int64)
        population.device.launch(
            "designs/walk_folds.distinct_folds", self._two_bitmaps(n_nodes), **self._arguments(),
            cuts=cuts, status=population.status, n_nodes=n_nodes, width=width,
            train=train, n_train=n_train, calibration=calibration, n_calibration=n_calibration,
        )  # fmt: skip
        return Ragged.from_padded(train, n_train), Ragged.from_padded(calibration, n_calibration)

    def _visit_folds(self, population: Population, cuts: Array) -> tuple[Ragged, Ragged]:
        """Every visit counts, repeats included."""
        visits = self.nodes
        early = population.device.xp.arange(len(visits.values)) < cuts.take(self.chains.segments())
        labelled = population.status.take(visits.values) == int(Status.LABELLED)
        return visits.where(labelled & early), visits.where(labelled & ~early)

    def _drawn_tests(self, population: Population, n_tests: int, streams: Streams) -> Ragged:
        device, graph = population.device, population.graph
        grid = self._two_bitmaps(graph.n_nodes)
        device.check_fits(100 * grid.tasks * n_tests, "the test nodes")
        tests = device.xp.empty((grid.tasks, n_tests), np.int32)
        device.launch(
            "designs/walk_folds.draw_tests", grid, **self._arguments(),
            labelled=population.labelled, n_labelled=len(population.labelled),
            components=graph.components, n_nodes=graph.n_nodes,
            skip_visited=not self.test_visited, n_tests=n_tests, tests=tests, **streams.keys("tests"),
        )  # fmt: skip
        drawn = Ragged.from_matrix(tests)
        return drawn.where(drawn.values >= 0)

    def _unlabelled_tests(self, population: Population) -> Ragged:
        """For a batch of one: the unlabelled nodes that it could have visited and did not."""
        xp = population.device.xp
        wanted = (population.status == int(Status.UNLABELLED)) & (population.degrees > 0)
        if population.reported_degrees is None:
            components = population.graph.components
            reached = xp.zeros(len(components), bool)
            reached[components.take(self.chains.values)] = True
            wanted &= reached.take(components)
        wanted[self.chains.values] = False
        return Ragged.single(xp.flatnonzero(wanted).astype(np.int32))

    def _weights(self, population: Population, nodes: Ragged, cuts: Array) -> Array:
        if self.rule == "paper" or population.reported_degrees is not None:
            return 1 / population.degrees.take(nodes.values)
        odds: Array = population.device.xp.empty(len(nodes.values))
        population.device.launch(
            "designs/walk_folds.missed_odds", nodes.grid(), **self._arguments(),
            offsets=nodes.offsets, nodes=nodes.values, cuts=cuts, degrees=population.degrees,
            components=population.graph.components, volumes=population.volumes, odds=odds,
        )  # fmt: skip
        return odds

    def mixing(self, statistic: Array) -> tuple[Array, Array]:
        """Each replicate's effective sample size and split R-hat for a node statistic, on the host.

        The effective size is by batch means, with BLOCKS_PER_CHAIN blocks a chain. R-hat compares
        the halves of all chains (Gelman and Rubin, 1992). Both are NaN for a constant statistic.
        """
        device = self.chains.device
        moments = device.xp.empty((len(self.chains), BLOCKS_PER_CHAIN, 3))
        device.launch(
            "designs/walk_folds.block_moments", Grid(len(self.chains), team=BLOCKS_PER_CHAIN),
            visits=self.chains.values, chain_offsets=self.chains.offsets, statistic=statistic,
            n_blocks=BLOCKS_PER_CHAIN, moments=moments,
        )  # fmt: skip
        blocks = to_host(moments).reshape(-1, self.n_chains * BLOCKS_PER_CHAIN, 3)
        halves = blocks.reshape(len(blocks), 2 * self.n_chains, -1, 3).sum(axis=2)
        visits = blocks[:, :, 0].sum(axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            between_blocks, _, overall = _mean_squares(blocks)
            between, within, _ = _mean_squares(halves)
            per_half = visits / halves.shape[1]
            r_hat = np.sqrt((per_half - 1 + between / within) / per_half)
            effective = visits * np.minimum(overall / between_blocks, 1)
        varies = overall > 1e-12
        return np.where(varies, effective, np.nan), np.where(varies, r_hat, np.nan)


def _mean_squares(parts: Array) -> tuple[Array, Array, Array]:
    """Between the parts, within them and overall, from each part's count, sum and sum of squares."""
    counts, sums = parts[:, :, 0], parts[:, :, 1]
    n, total, squares = parts.sum(axis=1).T
    n_parts = (counts > 0).sum(axis=1)
    explained = (sums**2 / np.maximum(counts, 1)).sum(axis=1)
    correction = total**2 / n
    between = np.maximum(explained - correction, 0) / (n_parts - 1)
    return between, np.maximum(squares - explained, 0) / (n - n_parts), (squares - correction) / (n - 1)
