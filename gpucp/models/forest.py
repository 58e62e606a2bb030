"""Random forests, grown for every replicate of a batch at once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from gpucp.backend import Array, Grid, divide_up, team_for, to_host
from gpucp.backend.ragged import Ragged, offsets_from_sizes
from gpucp.backend.reading import any_of
from gpucp.backend.state import stored
from gpucp.backend.streams import Streams
from gpucp.errors import MAX_COUNT, InputError, check_count
from gpucp.models.batched import BatchedModel
from gpucp.models.binning import MAX_TEAM, bin_features
from gpucp.models.trees import ClassForest, MeanForest, QuantileForest, Trees

# A tree's total weight and a fork's feature must fit their 32-bit words.
MAX_ROWS = 2**28
MAX_FEATURES = 2**23
MAX_TREES = 2**20
# Quantiles come from about this many targets for each row, and at least so many from each leaf.
QUANTILE_DRAWS = 400
MIN_LEAF_DRAWS = 4
IN_BAG_SHARE = 1 - 1 / math.e
SLOT_BYTES = 2 * np.dtype(np.uint64).itemsize  # of its two forks


@stored("forest")
@dataclass(eq=False)
class Forest(BatchedModel):
    """A random forest (Breiman, 2001) on binned features, with scikit-learn's parameters.

    `min_samples_leaf` counts distinct rows. `max_features` is the number of features tried at each
    split: a share, a count, "sqrt", "log2", or None for all. A random state gives the same
    trees at any thread count and team size.
    """

    n_estimators: int = 100
    min_samples_leaf: int = 5
    max_features: float | int | str | None = 1 / 3
    max_depth: int | None = None
    bootstrap: bool = True

    def fit_mean(self, train: Ragged, y: Array, streams: Streams) -> MeanForest:
        self._check()
        trees = self._grow(train, streams, y=_targets(train, y, np.float64))
        return MeanForest(trees, bool(self.bootstrap), **streams.keys("forest"))

    def fit_quantiles(self, train: Ragged, y: Array, levels: Sequence[float], streams: Streams) -> QuantileForest:
        """A quantile regression forest (Meinshausen, 2006) whose leaves keep a sample of their targets."""
        self._check()
        if not all(0 <= level <= 1 for level in levels):
            raise InputError(f"quantile levels must lie between 0 and 1, got {list(levels)}")
        draws = self._leaf_draws()
        trees = self._grow(train, streams, y=_targets(train, y, np.float64), n_draws=draws)
        ranks = [round(level * (draws * trees.n_trees - 1)) for level in levels]
        return QuantileForest(trees, train.device.asarray(ranks, np.int64))

    def fit_classes(self, train: Ragged, labels: Array, n_classes: int, streams: Streams) -> ClassForest:
        self._check()
        n_classes = check_count("n_classes", n_classes, 1)
        labels = _targets(train, labels, np.int32)
        if any_of((labels < 0) | (labels >= n_classes)):
            raise InputError(f"class labels must be from 0 to {n_classes - 1}")
        return ClassForest(self._grow(train, streams, labels=labels, n_classes=n_classes))

    def bytes_per_training_row(self, n_features: int) -> int:
        """Enough for quantiles, whose leaves are as wide as those of four classes."""
        self._check()
        return self._tree_bytes_per_row(self._leaf_draws()) + 17 * n_features

    def _check(self) -> None:
        check_count("n_estimators", self.n_estimators, 1, MAX_TREES)
        check_count("min_samples_leaf", self.min_samples_leaf, 1)
        if self.max_depth is not None:
            check_count("max_depth", self.max_depth, 1)
        if not isinstance(self.bootstrap, bool | np.bool_):
            raise InputError(f"bootstrap must be True or False, got {self.bootstrap!r}")

    def _features_per_split(self, n_features: int) -> int:
        wanted: Any = 1.0 if self.max_features is None else self.max_features
        if isinstance(wanted, str) and wanted in ("sqrt", "log2"):
            count = int(getattr(math, wanted)(max(n_features, 1)))
        elif isinstance(wanted, Integral):
            count = check_count("max_features", wanted, 1)
        elif isinstance(wanted, Real) and 0 < float(wanted) <= 1:
            count = int(float(wanted) * n_features)
        else:
            raise InputError(f"max_features must be a share in (0, 1], a count, 'sqrt', 'log2' or None, got {wanted!r}")
        return max(count, 1)

    def _leaf_draws(self) -> int:
        return max(divide_up(QUANTILE_DRAWS, self.n_estimators), MIN_LEAF_DRAWS)

    def _tree_bytes_per_row(self, leaf_width: int) -> int:
        slots_per_row = (IN_BAG_SHARE if self.bootstrap else 1) / self.min_samples_leaf
        return math.ceil(int(self.n_estimators) * slots_per_row * (SLOT_BYTES + 8 * leaf_width))

    def _grow(
        self, train: Ragged, streams: Streams, *,
        y: Array | None = None, n_draws: int = 0, labels: Array | None = None, n_classes: int = 0,
    ) -> Trees:  # fmt: skip
        """Leaves hold the shares of `n_classes` labels, or `n_draws` values of y, or else the mean of y."""
        device, xp = train.device, train.device.xp
        n_rows, n_features = train.values.shape
        n_trees, leaf_width = int(self.n_estimators), n_classes or n_draws or 1
        max_features = self._features_per_split(check_count("the number of features", n_features, 0, MAX_FEATURES))
        max_rows = check_count("a forest's training rows", train.longest, 0, MAX_ROWS)
        min_leaf = min(int(self.min_samples_leaf), max(max_rows, 1))
        root_bytes = len(train) * n_trees * (SLOT_BYTES + 8 * leaf_width + 16)
        device.check_fits(n_rows * self._tree_bytes_per_row(leaf_width) + root_bytes, f"a forest of {n_trees:,} trees")

        bags = dict(
            offsets=train.offsets, n_trees=n_trees, min_leaf=min_leaf, bootstrap=bool(self.bootstrap),
            **streams.keys("forest"),
        )  # fmt: skip
        tasks = len(train) * n_trees
        # Most nodes are far smaller than the root, so teams are small when there are enough trees to fill the device.
        team = min(team_for(n_rows / max(len(train), 1) / (4 if tasks >= device.concurrent_teams else 1)), MAX_TEAM)
        n_slots = xp.empty(tasks, np.int64)
        device.launch("models/forest_grow.count_slots", Grid(tasks, team=team), n_slots=n_slots, **bags)
        n_slots = to_host(n_slots)
        slot_offsets = device.asarray(offsets_from_sizes(n_slots))
        total_slots, max_slots = int(n_slots.sum()), int(n_slots.max(initial=0))

        binned = bin_features(train, max_rows)
        forks, leaves = xp.zeros(2 * total_slots, np.uint64), xp.zeros((total_slots, leaf_width), np.float64)
        kernel, targets = "grow_trees", {"y": y, "n_draws": n_draws}
        if n_classes:
            kernel, targets = "grow_class_trees", {"labels": labels, "n_classes": n_classes}
        device.launch(
            f"models/forest_grow.{kernel}", Grid(tasks, team=team, may_shrink=True),
            n_features=n_features, max_features=max_features, max_depth=self.max_depth or MAX_COUNT,
            max_slots=max_slots, slot_offsets=slot_offsets, forks=forks, leaves=leaves,
            **targets, **vars(binned), **bags,
        )  # fmt: skip
        return Trees(n_trees, n_features, binned.edge_offsets, binned.edges, slot_offsets, forks, leaves)


def _targets(train: Ragged, values: Array, dtype: type) -> Array:
    if values.shape != (len(train.values),):
        raise InputError(f"the forest needs one target for each of its {len(train.values)} rows")
    return train.device.asarray(values, dtype)
