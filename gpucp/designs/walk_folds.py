"""Batches of random walks: their folds, and which rule weighs them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from gpucp.backend import Array, Constants, Grid, team_for, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.designs.batch import Batch
from gpucp.designs.data import NodeData, Status
from gpucp.designs.folds import Fold, Folds, Holdout, Split
from gpucp.designs.inclusion import Inclusion
from gpucp.designs.promise import APPROXIMATE, NONE, Promise, Reach
from gpucp.designs.walk_inclusion import Mixing, walk_inclusion
from gpucp.designs.walk_kinds import Simple, WalkKind
from gpucp.designs.walk_mixing import mixing
from gpucp.designs.walk_training import first_parts_seen
from gpucp.designs.walk_weights import GraphWeights, Unguarded, Weights

RULES = ("default", "paper", "unweighted")
SPARE = Constants("designs/walk_folds.cu").SPARE


@dataclass(frozen=True)
class Walks(Batch):
    """`chains` has one segment of visits per chain, none empty, and a replicate is `n_chains` of them.

    Every replicate's chains have the same lengths.
    """

    chains: Ragged
    n_chains: int
    rule: str = "default"
    kind: WalkKind = field(default_factory=Simple)
    # Whether a study may test on visited nodes too.
    test_visited: bool = False

    noun = "visits"

    @property
    def nodes(self) -> Ragged:  # type: ignore[override]
        """Each replicate's visits."""
        return Ragged(self.chains.offsets[:: self.n_chains].copy(), self.chains.values)

    @property
    def starts(self) -> Array:
        """A row for each replicate."""
        starts: Array = self.chains.values.take(self.chains.offsets[:-1]).reshape(-1, self.n_chains)
        return starts

    def folds(self, data: NodeData, split: Split, streams: Streams) -> Folds:
        data.require_rows(self.chains.values)
        train, calibration, drawn, weights = self._labelled_folds(data, split, streams)
        train, calibration = self.with_labels(train, data), self.with_labels(calibration, data)
        if split.tests is not None:
            test = split.tests
        elif split.holdout:
            test = drawn
        else:
            test = self._unlabelled_tests(data)
        return Folds(Fold(train), *weights.folds(calibration, test))

    def with_labels(self, nodes: Ragged, data: NodeData) -> Ragged:
        """Those of `nodes` whose target may be looked at."""
        return nodes

    def inclusion(self, data: NodeData) -> Inclusion:
        return walk_inclusion(self.chains, self.n_chains, self.kind, self.mixing(data), data)

    def mixing(self, data: NodeData) -> Mixing:
        return Mixing.on_graph(data.require_graph("a walk"), self.kind, self.starts, self._lengths())

    def training_nodes(self, share: float, streams: Streams) -> Array:
        return np.unique(to_host(self.chains.values)[~self._late(self._first_parts(share))])

    def columns(self) -> dict[str, Array]:
        chain = to_host(self.chains.segments())
        return {"chain": chain, "step": np.arange(len(chain)) - to_host(self.chains.offsets)[chain]}

    def promise(self, scope: str) -> Promise:
        nodes, remedy = f"unlabelled nodes that {scope} could reach but missed", "a longer walk, or more chains"
        if self.rule == "default":
            return Promise(
                nodes, APPROXIMATE, ", not counting any that rule nothing out: an approximate guarantee", remedy
            )
        return Promise(nodes, NONE, f", but the {self.rule} rule guarantees nothing for them", remedy)

    def reach(self, data: NodeData, split: Split, scope: str) -> Reach:
        _, calibration, _, weights = self._labelled_folds(data, split, Streams(0))
        return weights.reach(
            calibration, replace(self.promise(scope), nodes=f"new nodes like those that {scope} missed")
        )

    def diagnostics(self, data: NodeData) -> dict[str, Array]:
        return dict(
            zip(("effective_visits", "r_hat"), mixing(self.chains, self.n_chains, data.bounded_target), strict=True)
        )

    def remarks(self, data: NodeData) -> list[str]:
        effective_visits, r_hat = (float(values[0]) for values in self.diagnostics(data).values())
        return [] if np.isnan(r_hat) else [f"Effective visits {effective_visits:,.0f}, split R-hat {r_hat:.3f}."]

    def most_rows(self, holdout: Holdout) -> int:
        return len(self.chains.values) + len(self.nodes) * holdout.walk_tests

    def default_weights(self, data: NodeData, split: Split, late: Array) -> Weights:
        """`late` says on the host which of a replicate's visits calibrate."""
        starts = self.starts
        return GraphWeights(data, self.kind, split.level, self.chains.values.reshape(len(starts), -1), starts, late)

    def unguarded_weights(self, data: NodeData) -> Weights:
        return Unguarded(data, self.kind if self.rule == "paper" else None)

    def _labelled_folds(self, data: NodeData, split: Split, streams: Streams) -> tuple[Ragged, Ragged, Ragged, Weights]:
        """Training nodes, calibration nodes and a study's test nodes."""
        first_parts = self._first_parts(split.train_share)
        # A study's walks are drawn after any model made elsewhere, which therefore cannot have followed them.
        if data.trained_elsewhere is not None and not split.holdout:
            first_parts = first_parts_seen(self.chains, data, self.kind)
        n_replicates = len(self.chains) // self.n_chains
        cuts = self.chains.offsets[:-1] + data.device.asarray(np.tile(first_parts, n_replicates))
        n_tests = split.holdout.walk_tests if split.holdout and split.tests is None else 0
        train, calibration, tests = self._distinct_folds(data, cuts, n_tests, streams)
        if self.rule == "default":
            return train, calibration, tests, self.default_weights(data, split, self._late(first_parts))
        return *self._visit_folds(data, cuts), tests, self.unguarded_weights(data)

    def _lengths(self) -> Array:
        return np.diff(to_host(self.chains.offsets[: self.n_chains + 1]))

    def _first_parts(self, share: float) -> Array:
        """On the host: the visits that train, in each of a replicate's chains."""
        lengths = self._lengths()
        parts: Array = np.minimum((lengths * share + 1e-6).astype(np.int64), lengths - 1)
        return parts

    def _late(self, first_parts: Array) -> Array:
        parts = np.column_stack([first_parts, self._lengths() - first_parts]).reshape(-1)
        return np.repeat(np.tile([False, True], self.n_chains), parts)

    def _distinct_folds(
        self, data: NodeData, cuts: Array, n_tests: int, streams: Streams
    ) -> tuple[Ragged, Ragged, Ragged]:
        device, n_nodes, count = data.device, data.n_nodes, len(self.chains) // self.n_chains
        width = min(n_nodes, len(self.chains.values) // count) + SPARE
        device.check_fits(100 * count * n_tests, "the test nodes")
        nodes, sizes = device.xp.empty((2, count, width), np.int32), device.xp.empty((2, count), np.int64)
        tests = device.xp.empty((count, n_tests), np.int32)
        device.launch(
            "designs/walk_folds.distinct_folds", Grid(count, team=team_for(n_nodes / 64)),
            visits=self.chains.values, chain_offsets=self.chains.offsets, chains=self.n_chains, cuts=cuts,
            n_nodes=n_nodes, width=width,
            train=nodes[0], n_train=sizes[0], calibration=nodes[1], n_calibration=sizes[1],
            labelled=data.labelled, n_labelled=len(data.labelled),
            components=data.require_graph("a walk").components if n_tests else None,
            skip_visited=not self.test_visited, n_tests=n_tests, tests=tests, **streams.keys("tests"),
        )  # fmt: skip
        folds = [Ragged.from_padded(nodes[part], sizes[part]) for part in (0, 1)]
        if len(data.labelled) < n_nodes:
            folds = [fold.where(data.status.take(fold.values) == int(Status.LABELLED)) for fold in folds]
        drawn = Ragged.from_matrix(tests)
        return folds[0], folds[1], drawn.where(drawn.values >= 0)

    def _visit_folds(self, data: NodeData, cuts: Array) -> tuple[Ragged, Ragged]:
        """Every visit counts, repeats included."""
        visits = self.nodes
        early = data.device.xp.arange(len(visits.values)) < cuts.take(self.chains.segments())
        labelled = data.status.take(visits.values) == int(Status.LABELLED)
        return visits.where(labelled & early), visits.where(labelled & ~early)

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
