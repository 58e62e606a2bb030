"""Samples whose members are exchangeable, and their random split into folds."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from gpucp.backend import Array, Constants, Device, Grid, team_for, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored
from gpucp.backend.streams import Streams
from gpucp.designs.batch import Batch
from gpucp.designs.data import NodeData
from gpucp.designs.folds import Fold, Folds, Split, Thrift
from gpucp.designs.promise import EXACT, Promise, Reach
from gpucp.tables.ids import NodeIds

ROLES = Constants("designs/folds.h")


@dataclass(frozen=True)
class Members(Batch):
    """Rising node indices, and the wave of each."""

    nodes: Ragged
    waves: Array = field()
    period: int | None = None

    noun = "members"

    @property
    def members(self) -> Ragged:  # type: ignore[override]
        return self.nodes

    def folds(self, data: NodeData, split: Split, streams: Streams) -> Folds:
        device, members = data.device, self.nodes
        data.require_rows(members.values)
        roles = device.xp.empty(len(members.values), np.uint8)
        counts = device.xp.empty((ROLES.N_ROLES, len(members)), np.int64)
        device.launch(
            "designs/folds.assign_roles", members.grid(),
            offsets=members.offsets, members=members.values, status=data.status,
            test_share=split.holdout.share if split.holdout else 0,
            most_tests=split.holdout.most if split.holdout else 0,
            train_share=split.train_share, unlabelled_role=ROLES.UNUSED if split.holdout else ROLES.TEST,
            **vars(split.thrift or Thrift(0, 0, 0)),
            keys=device.xp.empty(len(roles), np.uint64), roles=roles, counts=counts, **streams.keys("folds"),
        )  # fmt: skip
        return self._listed(roles, to_host(counts))

    def _listed(self, roles: Array, counts: Array) -> Folds:
        """The members sorted by role and then by replicate, so that each fold is one slice."""
        device, members = self.nodes.device, self.nodes
        starts = np.zeros(counts.size + 1, np.int64)
        np.cumsum(counts, out=starts[1:])
        positions, nodes, waves = (device.xp.empty(len(roles), kind) for kind in (np.int64, np.int32, np.int32))
        device.launch(
            "designs/folds.list_folds", members.grid(),
            offsets=members.offsets, members=members.values,
            member_waves=device.asarray(self.waves, np.int32), roles=roles, starts=device.asarray(starts),
            positions=positions, nodes=nodes, waves=waves,
        )  # fmt: skip

        def fold(role: int) -> Fold:
            offsets = starts[role * len(members) : (role + 1) * len(members) + 1]
            own = slice(int(offsets[0]), int(offsets[-1]))
            listed = Ragged.of_host_offsets(offsets - own.start, nodes[own])
            return Fold(listed, positions[own], waves=None if role == ROLES.TRAIN else waves[own])

        return Folds(fold(ROLES.TRAIN), fold(ROLES.CALIBRATE), fold(ROLES.TEST))

    def columns(self) -> dict[str, Array]:
        return {"wave": to_host(self.waves)}

    def promise(self, scope: str) -> Promise:
        condition = " on average, provided that being unlabelled is unrelated to their values"
        return Promise(f"unlabelled members of {scope}", EXACT, condition)

    def reach(self, data: NodeData, split: Split, scope: str) -> Reach:
        reason = f"{scope} says nothing of nodes outside it, as how they were reached sets its members apart"
        return OwnMembers(self.promise(scope), data.node_ids.take(self.nodes.values), to_host(self.waves), reason)


@stored("own members")
@dataclass(frozen=True)
class OwnMembers(Reach):
    """Covers the sample's members and nobody else."""

    promise: Promise
    ids: Array
    waves: Array
    reason: str

    def admit(self, data: NodeData, nodes: Ragged) -> Fold:
        member = NodeIds(self.ids).find(data.node_ids.take(nodes.values))
        on_device = data.device.asarray
        return Fold(nodes, waves=on_device(self.waves[member]), unsupported={self.reason: on_device(member < 0)})


def draw_distinct(device: Device, population: int, size: int, count: int, streams: Streams) -> Array:
    """For each of `count` replicates, `size` distinct numbers below `population`, rising."""
    drawn: Array = device.xp.empty((count, size), np.int32)
    grid = Grid(count, team=team_for(max(size, population / 64)))
    device.launch(
        "designs/folds.draw_distinct", grid, population=population, size=size, drawn=drawn, **streams.keys("nodes")
    )
    return drawn
