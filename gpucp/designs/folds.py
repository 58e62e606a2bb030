"""Samples of members, and their random split into training, calibration and test folds."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum
from numbers import Integral, Real
from typing import Any, cast

import numpy as np

from gpucp.backend import Array, Device, Grid, team_for
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.designs.data import Population
from gpucp.errors import MAX_COUNT, InputError, check_count

DEFAULT_WALK_TESTS = 500


class Role(IntEnum):
    """The same values are in kernels/designs/folds.h."""

    UNUSED = 0
    TEST = 1
    TRAIN = 2
    CALIBRATE = 3


@dataclass(frozen=True)
class Holdout:
    """How many labelled nodes a study hides: a share of the members up to a limit, or a count for a walk."""

    share: float
    most: int
    walk_tests: int

    @classmethod
    def of(cls, test_size: Any) -> Holdout:
        if test_size is None:
            return cls(1 / 3, MAX_COUNT, DEFAULT_WALK_TESTS)
        if isinstance(test_size, Integral):
            count = check_count("test_size", test_size, 1)
            return cls(1 / 2, count, count)
        return cls(check_share("test_size", test_size), MAX_COUNT, DEFAULT_WALK_TESTS)


@dataclass(frozen=True)
class Split:
    """Without a holdout, the test fold is the unlabelled nodes."""

    train_share: float
    holdout: Holdout | None = None


@dataclass(frozen=True)
class Fold:
    nodes: Ragged
    # Where each node is in the batch's members. A walk has no members.
    positions: Array | None = None
    weights: Array | None = None


@dataclass(frozen=True)
class Folds:
    train: Fold
    calibration: Fold
    test: Fold


@dataclass(frozen=True)
class Members:
    """A batch of samples whose members are exchangeable: rising node indices, and the wave of each.

    Sample i equals sample i % period, where a period is given.
    """

    nodes: Ragged
    waves: Array
    period: int | None = None
    # Shared by the estimators that a study compares on this batch.
    label_free_features: dict[Any, Array] = field(default_factory=dict)

    def folds(self, population: Population, split: Split, streams: Streams) -> Folds:
        device, members = population.device, self.nodes
        population.require_rows(members.values)
        roles = device.xp.empty(len(members.values), np.uint8)
        device.launch(
            "designs/folds.assign_roles", members.grid(),
            offsets=members.offsets, members=members.values, status=population.status,
            test_share=split.holdout.share if split.holdout else 0,
            most_tests=split.holdout.most if split.holdout else 0,
            train_share=split.train_share, unlabelled_role=Role.UNUSED if split.holdout else Role.TEST,
            keys=device.xp.empty(len(roles), np.uint64), roles=roles, **streams.keys("folds"),
        )  # fmt: skip

        def fold(role: Role) -> Fold:
            positions = members.positions(roles == int(role))
            return Fold(positions.gather(members.values), positions.values)

        return Folds(fold(Role.TRAIN), fold(Role.CALIBRATE), fold(Role.TEST))


def draw_distinct(device: Device, population: int, size: int, count: int, streams: Streams) -> Array:
    """For each of `count` replicates, `size` distinct numbers below `population`, rising."""
    drawn: Array = device.xp.empty((count, size), np.int32)
    grid = Grid(count, team=team_for(max(size, population / 64)))
    device.launch(
        "designs/folds.draw_distinct", grid, population=population, size=size, drawn=drawn, **streams.keys("nodes")
    )
    return drawn


def check_share(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < cast(float, value) < 1:
        raise InputError(f"{name} must be a share between 0 and 1, such as 0.5, got {value!r}")
    return float(value)
