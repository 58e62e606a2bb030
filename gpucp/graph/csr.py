"""Compressed sparse rows, built on the device from edges between node indices."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpucp.backend import Array, Grid, device_of, divide_up
from gpucp.backend.ragged import Ragged, offsets_from_sizes
from gpucp.backend.reading import all_of

KEY_BITS = 32
SORT_TEAM = 256
# A bucket and its two spare copies stay in a core's cache.
ARCS_PER_BUCKET = 2**15
# Unless there would be more buckets than a core can keep a cache line open for while it deals.
MOST_HOST_BUCKETS = 512
# In buckets. Scratch is the same for every team, so a bucket of hubs must not set its size.
SCRATCH_BUCKETS = 2
MOST_SCRATCH_ARCS = 2**20
EDGES_PER_TASK = 2**14
MAX_EDGES_PER_TASK = 2**22


@dataclass(frozen=True)
class Csr:
    """Rows without self-loops, each sorted and without repeats."""

    indptr: Array
    indices: Array
    weights: Array | None

    def rows(self) -> Array:
        """The row of each entry."""
        return Ragged(self.indptr, self.indices).segments()

    def transposed(self) -> Csr:
        return build_csr(self.indices, self.rows(), self.weights, len(self.indptr) - 1, directed=True)[0]

    def is_symmetric(self) -> bool:
        other = self.transposed()
        pairs = ((self.indptr, other.indptr), (self.indices, other.indices), (self.weights, other.weights))
        return all(own is None or all_of(own == mirrored) for own, mirrored in pairs)


def build_csr(
    sources: Array, targets: Array, weights: Array | None, n_nodes: int, *, directed: bool
) -> tuple[Csr, int, int]:
    """The rows, and the numbers of self-loops and of repeats dropped. The int32 ends must be in range."""
    device = device_of(sources)
    xp = device.xp
    arcs_per_edge = 1 if directed else 2
    most_arcs = len(sources) * arcs_per_edge
    needed = most_arcs * (12 if weights is None else 36) + 24 * n_nodes
    device.check_fits(needed, f"a graph of {n_nodes:,} nodes and {len(sources):,} edges")

    column_bits = max(n_nodes - 1, 1).bit_length()
    bucket_arcs = max(ARCS_PER_BUCKET, most_arcs // MOST_HOST_BUCKETS if device.name == "cpu" else 0)
    row_bits = _row_bits(n_nodes * bucket_arcs // max(most_arcs, 1), column_bits)
    buckets, keys, weights = _deal_arcs(sources, targets, weights, directed, n_nodes, row_bits, column_bits)

    indptr, kept = _sort_buckets(buckets, keys, weights, n_nodes, row_bits, column_bits, bucket_arcs)
    offsets = offsets_from_sizes(kept)
    n_arcs = int(offsets[-1])
    indptr[:-1] += offsets.take(xp.arange(n_nodes) >> row_bits)
    indptr[-1] = n_arcs

    csr = Csr(indptr, keys.view(np.int32), weights)
    if n_arcs < len(keys):
        csr = Csr(indptr, xp.empty(n_arcs, np.int32), None if weights is None else xp.empty(n_arcs, np.float64))
        device.launch(
            "graph/csr.join_buckets", Grid(len(kept), team=SORT_TEAM),
            buckets=buckets, keys=keys, weights=weights, offsets=offsets,
            indices=csr.indices, joined_weights=csr.weights,
        )  # fmt: skip
    return csr, (most_arcs - len(keys)) // arcs_per_edge, (len(keys) - n_arcs) // arcs_per_edge


def _row_bits(rows: int, column_bits: int) -> int:
    """The log of the rows in a bucket, which are to be at most `rows`."""
    return min(max(rows.bit_length() - 1, 0), column_bits, KEY_BITS - column_bits)


def _deal_arcs(
    sources: Array, targets: Array, weights: Array | None, directed: bool, n_nodes: int, row_bits: int, column_bits: int
) -> tuple[Array, Array, Array | None]:
    """The offsets of the buckets, and the keys and weights in them."""
    device = device_of(sources)
    xp = device.xp
    n_edges, n_buckets = len(sources), max(divide_up(n_nodes, 2**row_bits), 1)
    # Every task has a counter for every bucket, so tasks are few and never smaller than that.
    tasks = max(4 * device.concurrent_teams, n_edges // MAX_EDGES_PER_TASK)
    tasks = max(min(tasks, n_edges // max(EDGES_PER_TASK, 4 * n_buckets)), 1)
    shared = dict(
        sources=sources, targets=targets, n_edges=n_edges, directed=directed, row_bits=row_bits, n_buckets=n_buckets
    )
    counts = xp.zeros((tasks, n_buckets), np.int64)
    device.launch("graph/csr.count_arcs", Grid(tasks, team=512), counts=counts, **shared)

    buckets = offsets_from_sizes(counts.sum(axis=0))
    cursors = xp.cumsum(counts, axis=0) - counts + buckets[:-1]
    keys = xp.empty(int(buckets[-1]), np.uint32)
    dealt_weights = None if weights is None else xp.empty(len(keys), np.float64)
    device.launch(
        "graph/csr.deal_arcs", Grid(tasks, team=512),
        edge_weights=weights, column_bits=column_bits, cursors=device.asarray(cursors),
        keys=keys, weights=dealt_weights, **shared,
    )  # fmt: skip
    return buckets, keys, dealt_weights


def _sort_buckets(
    buckets: Array, keys: Array, weights: Array | None, n_nodes: int, row_bits: int, column_bits: int, bucket_arcs: int
) -> tuple[Array, Array]:
    """Turn `keys` into columns, in place. Returns each row's start in its bucket, and each bucket's distinct arcs."""
    device = device_of(keys)
    xp = device.xp
    sizes = buckets[1:] - buckets[:-1]
    capacity = min(len(keys), SCRATCH_BUCKETS * bucket_arcs, MOST_SCRATCH_ARCS)
    spill_offsets = offsets_from_sizes(2 * sizes * (sizes > capacity))
    spilled = int(spill_offsets[-1])
    row_starts, kept = xp.zeros(n_nodes + 1, np.int64), xp.empty(len(sizes), np.int64)
    device.launch(
        "graph/csr.sort_buckets", Grid(len(sizes), team=SORT_TEAM),
        buckets=buckets, n_nodes=n_nodes, row_bits=row_bits, column_bits=column_bits, keys=keys, weights=weights,
        capacity=capacity, spill_offsets=spill_offsets, spill_keys=xp.empty(spilled, np.uint32),
        spill_weights=None if weights is None else xp.empty(spilled, np.float64), row_starts=row_starts, kept=kept,
    )  # fmt: skip
    return row_starts, kept
