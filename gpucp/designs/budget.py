"""Samples with a fixed number of labels, which are judged on the nodes that are left."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpucp.backend import Array, Grid, team_for
from gpucp.backend.ragged import Ragged, keyed_uniforms
from gpucp.backend.streams import Streams
from gpucp.designs.batch import Batch
from gpucp.designs.data import NodeData, Status
from gpucp.designs.folds import Fold, Folds, Holdout, Split
from gpucp.designs.members import Members
from gpucp.designs.promise import Promise, Reach
from gpucp.errors import InputError


@dataclass(frozen=True)
class Labelled(Batch):
    """The members of `whole` whose labels were `bought`. They stand for its other members, and for nobody else."""

    bought: Members
    whole: Batch

    noun = "members"

    @classmethod
    def among(cls, whole: Batch, data: NodeData, labels: int, streams: Streams) -> Labelled:
        """Buys the labels of members drawn at random."""
        members, waves = whole.nodes, whole.waves
        if waves is None:
            raise InputError("labels needs a design whose sample has members", "labels")
        positions = buy_labels(members, data, labels, streams)
        return cls(Members(positions.gather(members.values), waves.take(positions.values)), whole)

    @property
    def nodes(self) -> Ragged:  # type: ignore[override]
        return self.bought.nodes

    @property
    def members(self) -> Ragged | None:  # type: ignore[override]
        return self.whole.members

    @property
    def waves(self) -> Array | None:  # type: ignore[override]
        return self.whole.waves

    @property
    def period(self) -> int | None:  # type: ignore[override]
        return self.whole.period

    def folds(self, data: NodeData, split: Split, streams: Streams) -> Folds:
        own = self.bought.folds(data, split, streams)
        tests = unlabelled_nodes(data) if split.tests is None else split.tests
        return Folds(*(self._fold(nodes, data) for nodes in (own.train.nodes, own.calibration.nodes, tests)))

    def _fold(self, nodes: Ragged, data: NodeData) -> Fold:
        members, waves = self.whole.nodes, self.whole.waves
        if waves is None or not len(members.values):
            raise InputError("a budget of labels needs a sample with members, and this one is empty")
        positions, found = find_among(nodes, members, data.n_nodes)
        outside = {"they are not members of the sample": ~found}
        return Fold(nodes, positions, waves=waves.take(positions), unsupported=outside)

    def columns(self) -> dict[str, Array]:
        return self.bought.columns()

    def promise(self, scope: str) -> Promise:
        return self.whole.promise(scope)

    def reach(self, data: NodeData, split: Split, scope: str) -> Reach:
        return self.whole.reach(data, split, scope)

    def most_rows(self, holdout: Holdout) -> int:
        return len(self.whole.nodes.values) + len(self.nodes) * holdout.walk_tests


def buy_labels(nodes: Ragged, data: NodeData, labels: int, streams: Streams) -> Ragged:
    """The positions of so many of each replicate's distinct `nodes`, drawn from those whose target is known."""
    known = nodes.positions(data.status.take(nodes.values) == int(Status.LABELLED))
    keys = keyed_uniforms(known.gather(nodes.values), streams, "labels")
    return known.where(known.with_values(keys).ranks() < labels)


def find_among(nodes: Ragged, rising: Ragged, n_nodes: int) -> tuple[Array, Array]:
    """Each node's position in `rising`, and whether its replicate has it there."""
    xp, wanted = nodes.device.xp, flat_keys(nodes, n_nodes)
    if not len(rising.values):
        return xp.zeros(len(wanted), np.int64), xp.zeros(len(wanted), bool)
    among = flat_keys(rising, n_nodes)
    positions = xp.minimum(xp.searchsorted(among, wanted), len(among) - 1)
    return positions, among.take(positions) == wanted


def flat_keys(nodes: Ragged, n_nodes: int) -> Array:
    """A number for each pair of replicate and node, rising with both."""
    keys: Array = nodes.segments().astype(np.int64) * n_nodes + nodes.values
    return keys


def unlabelled_nodes(data: NodeData) -> Ragged:
    return Ragged.single(data.device.xp.flatnonzero(data.status == int(Status.UNLABELLED)).astype(np.int32))


def draw_left(sampled: Ragged, data: NodeData, n_tests: int, streams: Streams) -> Ragged:
    """Uniform draws from the labelled nodes outside each sample. Designs get the same ones, where they can."""
    device = data.device
    device.check_fits(100 * len(sampled) * n_tests, "the test nodes")
    tests = device.xp.empty((len(sampled), n_tests), np.int32)
    device.launch(
        "designs/budget.draw_left", Grid(len(sampled), team=team_for(n_tests)),
        offsets=sampled.offsets, nodes=sampled.values, labelled=data.labelled, n_labelled=len(data.labelled),
        n_nodes=data.n_nodes, n_tests=n_tests, tests=tests, **streams.keys("tests"),
    )  # fmt: skip
    drawn = Ragged.from_matrix(tests)
    return drawn.where(drawn.values >= 0)


def steps_to_labels(chains: Ragged, n_chains: int, data: NodeData, labels: int) -> tuple[Array, Array]:
    """The entries of each chain that a replicate takes to meet so many labelled nodes, and how many it meets."""
    lengths, found = (data.device.xp.empty(n, np.int64) for n in (len(chains), len(chains) // n_chains))
    data.device.launch(
        "designs/budget.spend", Grid(len(found), team=32), chain_offsets=chains.offsets, nodes=chains.values,
        chains=n_chains, status=data.status, n_nodes=data.n_nodes, labels=labels, lengths=lengths, found=found,
    )  # fmt: skip
    return lengths, found
