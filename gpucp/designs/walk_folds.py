"""Batches of random walks: their folds, their calibration weights and how well they mix."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gpucp.backend import Array, Grid, team_for, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored
from gpucp.backend.streams import Streams
from gpucp.designs.batch import Batch
from gpucp.designs.data import NodeData, Status
from gpucp.designs.folds import Fold, Folds, Holdout, Split
from gpucp.designs.promise import APPROXIMATE, NONE, Promise, Reach

RULES = ("default", "paper", "unweighted")
BLOCKS_PER_CHAIN = 32


@dataclass(frozen=True)
class Walks(Batch):
    """`chains` has one segment of visits per chain, none empty, and a replicate is `n_chains` of them."""

    chains: Ragged
    n_chains: int
    rule: str = "default"
    # Whether a study may test on visited nodes too.
    test_visited: bool = False

    noun = "visits"

    @property
    def nodes(self) -> Ragged:  # type: ignore[override]
        """Each replicate's visits."""
        return Ragged(self.chains.offsets[:: self.n_chains].copy(), self.chains.values)

    def folds(self, data: NodeData, split: Split, streams: Streams) -> Folds:
        data.require_rows(self.chains.values)
        cuts = self._cuts(split)
        if self.rule == "default":
            train, calibration = self._distinct_folds(data, cuts)
        else:
            train, calibration = self._visit_folds(data, cuts)
        if split.holdout:
            test = self._drawn_tests(data, split.holdout.walk_tests, streams)
        else:
            test = self._unlabelled_tests(data)

        if self.rule == "unweighted":
            return Folds(Fold(train), Fold(calibration), Fold(test))
        weights = self._weights(data, calibration, cuts)
        if self.rule == "paper":
            test_weights = data.device.xp.zeros(len(test.values))
        else:
            test_weights = self._weights(data, test, cuts)
        return Folds(Fold(train), Fold(calibration, weights=weights), Fold(test, weights=test_weights))

    def columns(self) -> dict[str, Array]:
        chain = to_host(self.chains.segments())
        return {"chain": chain, "step": np.arange(len(chain)) - to_host(self.chains.offsets)[chain]}

    def promise(self, scope: str) -> Promise:
        return walk_promise(scope, self.rule)

    def reach(self, data: NodeData, split: Split, scope: str) -> Reach:
        promise = replace(self.promise(scope), nodes=f"new nodes like those that {scope} missed")
        graph, starts = data.require_graph("a walk"), self.chains.values.take(self.chains.offsets[:-1])
        rates = (self.chains.offsets[1:] - self._cuts(split)) / data.volumes.take(graph.components.take(starts))
        return Missed(promise, self.rule, data.node_ids.take(starts), to_host(rates))

    def diagnostics(self, data: NodeData) -> dict[str, Array]:
        return dict(zip(("effective_visits", "r_hat"), self.mixing(data.bounded_target), strict=True))

    def remarks(self, data: NodeData) -> list[str]:
        return mixing_remarks(*(float(values[0]) for values in self.mixing(data.bounded_target)))

    def most_rows(self, holdout: Holdout) -> int:
        return len(self.chains.values) + len(self.nodes) * holdout.walk_tests

    def _cuts(self, split: Split) -> Array:
        """Where each chain's calibration begins."""
        cuts: Array = self.chains.offsets[:-1] + (self.chains.sizes * split.train_share + 1e-6).astype(np.int64)
        return cuts

    def _arguments(self) -> dict[str, object]:
        return {"visits": self.chains.values, "chain_offsets": self.chains.offsets, "chains": self.n_chains}

    def _two_bitmaps(self, n_nodes: int) -> Grid:
        return Grid(len(self.chains) // self.n_chains, team=team_for(n_nodes / 64))

    def _distinct_folds(self, data: NodeData, cuts: Array) -> tuple[Ragged, Ragged]:
        xp, n_nodes, visits = data.device.xp, data.n_nodes, self.nodes
        width = min(n_nodes, int(visits.sizes.max()))
        train, calibration = xp.empty((2, len(visits), width), np.int32)
        n_train, n_calibration = xp.empty((2, len(visits)), np.int64)
        data.device.launch(
            "designs/walk_folds.distinct_folds", self._two_bitmaps(n_nodes), **self._arguments(),
            cuts=cuts, status=data.status, n_nodes=n_nodes, width=width,
            train=train, n_train=n_train, calibration=calibration, n_calibration=n_calibration,
        )  # fmt: skip
        return Ragged.from_padded(train, n_train), Ragged.from_padded(calibration, n_calibration)

    def _visit_folds(self, data: NodeData, cuts: Array) -> tuple[Ragged, Ragged]:
        """Every visit counts, repeats included."""
        visits = self.nodes
        early = data.device.xp.arange(len(visits.values)) < cuts.take(self.chains.segments())
        labelled = data.status.take(visits.values) == int(Status.LABELLED)
        return visits.where(labelled & early), visits.where(labelled & ~early)

    def _drawn_tests(self, data: NodeData, n_tests: int, streams: Streams) -> Ragged:
        device, graph = data.device, data.require_graph("a walk")
        grid = self._two_bitmaps(graph.n_nodes)
        device.check_fits(100 * grid.tasks * n_tests, "the test nodes")
        tests = device.xp.empty((grid.tasks, n_tests), np.int32)
        device.launch(
            "designs/walk_folds.draw_tests", grid, **self._arguments(),
            labelled=data.labelled, n_labelled=len(data.labelled),
            components=graph.components, n_nodes=graph.n_nodes,
            skip_visited=not self.test_visited, n_tests=n_tests, tests=tests, **streams.keys("tests"),
        )  # fmt: skip
        drawn = Ragged.from_matrix(tests)
        return drawn.where(drawn.values >= 0)

    def _unlabelled_tests(self, data: NodeData) -> Ragged:
        """For a batch of one: the unlabelled nodes that it could have visited and did not."""
        xp = data.device.xp
        wanted = (data.status == int(Status.UNLABELLED)) & (data.degrees > 0)
        if data.graph is not None:
            components = data.require_graph("a walk").components
            reached = xp.zeros(len(components), bool)
            reached[components.take(self.chains.values)] = True
            wanted &= reached.take(components)
        wanted[self.chains.values] = False
        return Ragged.single(xp.flatnonzero(wanted).astype(np.int32))

    def _weights(self, data: NodeData, nodes: Ragged, cuts: Array) -> Array:
        if self.rule == "paper" or data.graph is None:
            return 1 / data.degrees.take(nodes.values)
        odds: Array = data.device.xp.empty(len(nodes.values))
        data.device.launch(
            "designs/walk_folds.missed_odds", nodes.grid(), **self._arguments(),
            offsets=nodes.offsets, nodes=nodes.values, cuts=cuts, degrees=data.degrees,
            components=data.require_graph("a walk").components, volumes=data.volumes, odds=odds,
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


@stored("missed by a walk")
@dataclass(frozen=True)
class Missed(Reach):
    """Covers the nodes that a chain could reach, weighted as the test fold was."""

    promise: Promise
    rule: str
    # Each chain's first node, and its calibration visits for each unit of degree.
    starts: Array
    rates: Array

    def admit(self, data: NodeData, nodes: Ragged) -> Fold:
        components, asked = to_host(data.require_graph("a walk's fit").components), to_host(nodes.values)
        starts = data.node_ids.locate(self.starts, "the walk's start")
        rates = np.bincount(components[starts], self.rates, data.n_nodes)[components[asked]]
        expected = np.clip(rates * to_host(data.degrees)[asked], 1e-300, 700)
        weights = rule_weights(self.rule, data.device.asarray(1 / np.expm1(expected)))
        reason = "the walk could not have reached them, as no path leads there from its starts"
        return Fold(nodes, weights=weights, unsupported={reason: data.device.asarray(rates == 0)})


def rule_weights(rule: str, odds: Array) -> Array | None:
    """The test nodes' weights, from those of the default rule."""
    return {"default": odds, "paper": 0 * odds, "unweighted": None}[rule]


def walk_promise(scope: str, rule: str) -> Promise:
    nodes, remedy = (
        f"unlabelled nodes that {scope} could reach but missed",
        "a longer walk, most of all for nodes of low degree",
    )
    if rule == "default":
        return Promise(nodes, APPROXIMATE, ": an approximate guarantee that needs the walk to mix well", remedy)
    return Promise(nodes, NONE, f", but the {rule} rule guarantees nothing for them", remedy)


def mixing_remarks(effective_visits: float, r_hat: float) -> list[str]:
    advice = " The walk has not mixed: run it for longer." if r_hat > 1.1 else ""
    return [] if np.isnan(r_hat) else [f"Effective visits {effective_visits:,.0f}, split R-hat {r_hat:.3f}.{advice}"]


def _mean_squares(parts: Array) -> tuple[Array, Array, Array]:
    """Between the parts, within them and overall, from each part's count, sum and sum of squares."""
    counts, sums = parts[:, :, 0], parts[:, :, 1]
    n, total, squares = parts.sum(axis=1).T
    n_parts = (counts > 0).sum(axis=1)
    explained = (sums**2 / np.maximum(counts, 1)).sum(axis=1)
    correction = total**2 / n
    between = np.maximum(explained - correction, 0) / (n_parts - 1)
    return between, np.maximum(squares - explained, 0) / (n - n_parts), (squares - correction) / (n - 1)
