"""Ragged batches: flat arrays cut into segments by 64-bit offsets."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpucp.backend import Array, Device, Grid, device_of, divide_up, team_for, to_host
from gpucp.backend.state import stored
from gpucp.backend.streams import Streams

SUMS_PER_TASK = 8


@stored("ragged")
@dataclass(frozen=True)
class Ragged:
    """Segment i is `values[offsets[i]:offsets[i + 1]]`. The values may be rows of a matrix."""

    offsets: Array
    values: Array

    @classmethod
    def of_host_offsets(cls, offsets: Array, values: Array) -> Ragged:
        """A batch whose sizes the host can read without waiting for a GPU."""
        batch = cls(device_of(values).asarray(offsets), values)
        vars(batch)["host_offsets"] = offsets
        return batch

    @classmethod
    def single(cls, values: Array) -> Ragged:
        return cls.of_host_offsets(np.array([0, len(values)], np.int64), values)

    @classmethod
    def from_matrix(cls, matrix: Array) -> Ragged:
        """One segment per row."""
        return cls.of_host_offsets(np.arange(len(matrix) + 1, dtype=np.int64) * matrix.shape[1], matrix.reshape(-1))

    @classmethod
    def from_padded(cls, padded: Array, sizes: Array) -> Ragged:
        """The first `sizes[i]` entries of each row of an int32 matrix."""
        device = device_of(padded)
        offsets = offsets_from_sizes(sizes)
        packed = device.xp.empty(int(offsets[-1]), np.int32)
        batch = cls(offsets, packed)
        device.launch(
            "backend/ragged.pack_rows",
            batch.grid(),
            padded=padded,
            width=padded.shape[1],
            offsets=offsets,
            packed=packed,
        )
        return batch

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def device(self) -> Device:
        return device_of(self.offsets)

    @property
    def sizes(self) -> Array:
        sizes: Array = self.offsets[1:] - self.offsets[:-1]
        return sizes

    @cached_property
    def host_offsets(self) -> Array:
        return to_host(self.offsets)

    @property
    def host_sizes(self) -> Array:
        sizes: Array = self.host_offsets[1:] - self.host_offsets[:-1]
        return sizes

    @property
    def longest(self) -> int:
        return int(self.host_sizes.max(initial=0))

    def grid(self) -> Grid:
        """One task per segment, with teams that suit the mean segment."""
        return Grid(len(self), team=team_for(len(self.values) / max(len(self), 1)))

    def with_values(self, values: Array) -> Ragged:
        batch = Ragged(self.offsets, values)
        if "host_offsets" in vars(self):
            vars(batch)["host_offsets"] = self.host_offsets
        return batch

    def segments(self) -> Array:
        """The segment of each value."""
        segments: Array = self.device.xp.empty(len(self.values), np.int32)
        self.device.launch(
            "backend/ragged.label_segments", Grid(items=len(segments)),
            offsets=self.offsets, n_segments=len(self), segments=segments,
        )  # fmt: skip
        return segments

    def sums(self) -> Array:
        """Each segment's sum of numbers or of rows, as float64."""
        device, values = self.device, self.device.asarray(self.values, np.float64)
        sums: Array = device.xp.empty((len(self), *values.shape[1:]))
        device.launch(
            "backend/ragged.sum_segments", Grid(tasks=divide_up(sums.size, SUMS_PER_TASK), team=256),
            offsets=self.offsets, n_segments=len(self), values=values, width=sums.size // max(len(self), 1), sums=sums,
        )  # fmt: skip
        return sums

    def order(self) -> Array:
        """The flat positions that sort the values within each segment."""
        xp = self.device.xp
        by_value = xp.argsort(self.values, kind="stable")
        order: Array = by_value.take(xp.argsort(self.segments().take(by_value), kind="stable"))
        return order

    def ranks(self) -> Array:
        """Each value's place in its sorted segment, from 0."""
        xp = self.device.xp
        ranks: Array = xp.empty(len(self.values), np.int64)
        ranks[self.order()] = xp.arange(len(ranks)) - self.offsets.take(self.segments())
        return ranks

    def positions(self, keep: Array) -> Ragged:
        """The flat positions at which `keep` is true, in the same segments."""
        xp = self.device.xp
        positions = xp.flatnonzero(keep)
        return Ragged(xp.searchsorted(positions, self.offsets), positions)

    def gather(self, table: Array) -> Ragged:
        """The rows of `table` that the values point to."""
        return self.with_values(table.take(self.values, axis=0))

    def where(self, keep: Array) -> Ragged:
        return self.positions(keep).gather(self.values)


def offsets_from_sizes(sizes: Array) -> Array:
    xp = device_of(sizes).xp
    offsets: Array = xp.zeros(len(sizes) + 1, np.int64)
    if len(sizes):
        xp.cumsum(sizes, dtype=np.int64, out=offsets[1:])
    return offsets


def keyed_uniforms(nodes: Ragged, streams: Streams, purpose: str) -> Array:
    """A number in [0, 1) for each node of each replicate."""
    uniforms: Array = nodes.device.xp.empty(len(nodes.values), np.float64)
    nodes.device.launch(
        "backend/ragged.keyed_uniforms", nodes.grid(),
        offsets=nodes.offsets, nodes=nodes.values, uniforms=uniforms, **streams.keys(purpose),
    )  # fmt: skip
    return uniforms
