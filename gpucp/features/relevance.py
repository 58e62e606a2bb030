"""Choosing, in each replicate, the few of many columns that clearly bear on its training targets."""

from __future__ import annotations

import math
from dataclasses import dataclass

from gpucp.backend import Array, Constants, Grid, device_of, divide_up
from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored
from gpucp.features.rows import by_row, column_means


class Relevance:
    """Squared z-scores of each column against some targets, from rows that may come in consecutive pieces.

    The variance is estimated from the products themselves, so an outlier or a rare indicator cannot look significant.
    """

    def __init__(self, targets: Ragged, centres: Array) -> None:
        self.targets, self.centres = targets.values - by_row(column_means(targets), targets), centres
        shape = len(targets), targets.values.shape[1], centres.shape[1]
        self.sums, self.squares = (targets.device.xp.zeros(shape) for _ in range(2))

    def add(self, rows: Ragged) -> Relevance:
        n_segments, n_targets, width = self.sums.shape
        bands = divide_up(width, Constants("features/relevance.cu").COLUMNS_PER_TASK)
        rows.device.launch(
            "features/relevance.add_products", Grid(n_segments * n_targets * bands),
            offsets=rows.offsets, rows=rows.values, width=width, centres=self.centres, targets=self.targets,
            n_targets=n_targets, sums=self.sums, squares=self.squares,
        )  # fmt: skip
        self.targets = self.targets[len(rows.values) :]
        return self

    def scores(self) -> Array:
        """The largest over the targets, of shape (replicates, columns)."""
        xp = device_of(self.sums).xp
        usable = (self.squares > 0) & xp.isfinite(self.squares)
        z = xp.where(usable, self.sums, 0) / xp.sqrt(xp.where(usable, self.squares, 1))
        scores: Array = (z * z).max(axis=1)
        return scores


@stored("shortlist")
@dataclass(frozen=True)
class Shortlist:
    """The same number of columns for each replicate, of which those that do not stand out from chance are blank."""

    columns: Array
    stands_out: Array

    @classmethod
    def of(cls, scores: Array, count: int) -> Shortlist:
        """From squared z-scores. The largest of p by chance alone is about 2·log(p)."""
        device = device_of(scores)
        columns = device.asarray(device.xp.argsort(-scores, axis=1, kind="stable")[:, :count])
        chance = 2 * math.log(scores.shape[1])
        return cls(columns, device.xp.take_along_axis(scores, columns, axis=1) > chance)

    def after(self, earlier: Shortlist | None) -> Shortlist:
        if earlier is None:
            return self
        join = device_of(self.columns).xp.concatenate
        return Shortlist(join([earlier.columns, self.columns], 1), join([earlier.stands_out, self.stands_out], 1))

    def pick(self, rows: Ragged) -> Array:
        xp = rows.device.xp
        starts = xp.arange(len(rows.values))[:, None] * rows.values.shape[1]
        picked = rows.values.reshape(-1).take(starts + by_row(self.columns, rows))
        shown: Array = xp.where(by_row(self.stands_out, rows), picked, 0.0)
        return shown
