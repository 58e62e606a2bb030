"""Means over neighbours, and values that spread from a few nodes, for many fields on one graph at once.

A field is a float32 matrix with a row for each node. Edge weights play no part.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpucp.backend import Array, Constants, Grid, device_of, divide_up
from gpucp.backend.ragged import Ragged
from gpucp.graph.csr import Csr
from gpucp.graph.graph import Graph

DECAY = 0.9
# The fields of this many bytes diffuse together, so that a CPU finds them in its cache.
GROUP_BYTES = 2**24


def neighbor_means(ties: Graph | Csr, values: Array, nodes: Ragged | None = None) -> Array:
    """The mean of the values over each node's out-neighbours, or 0 without any, as float32.

    `values` is one field, of shape (nodes, columns), or several, of shape (fields, nodes, columns), and the means have
    a row for each row of the ties. With `nodes` they have those rows, and several fields need a segment each.
    """
    device = device_of(ties.indptr)
    *batch, height, width = values.shape
    n_fields, n_tied = batch[0] if batch else 1, len(ties.indptr) - 1
    n_rows = n_fields * n_tied if nodes is None else len(nodes.values)
    means: Array = device.xp.empty((*batch, n_tied, width) if nodes is None else (n_rows, width), np.float32)
    device.launch(
        "graph/diffusion.neighbor_means", Grid(divide_up(n_rows, Constants("graph/diffusion.cu").ROWS_PER_TASK)),
        indptr=ties.indptr, indices=ties.indices, fields=device.asarray(values, np.float32),
        n_fields=n_fields, height=height, width=width, n_rows=n_rows, means=means,
        offsets=None if nodes is None else nodes.offsets, nodes=None if nodes is None else nodes.values,
    )  # fmt: skip
    return means


@dataclass(frozen=True)
class Sources:
    """For each replicate, some nodes that each have a row of values and belong to one of a few parts."""

    nodes: Ragged
    values: Array
    parts: Array
    n_parts: int

    def group(self, first: int, last: int) -> Sources:
        offsets = self.nodes.offsets[first : last + 1]
        own = slice(int(offsets[0]), int(offsets[-1]))
        nodes = Ragged(offsets - own.start, self.nodes.values[own])
        return Sources(nodes, self.values[own], self.parts[own], self.n_parts)


def diffuse(ties: Csr, sources: Sources, steps: int) -> tuple[Array, Array]:
    """Spread the sources V over an undirected graph by P, the mean over neighbours, in at least two steps.

    The near values are P²V, and the far ones are Σ DECAY^(t − 1)·PᵗV for t from 1 to `steps`, side by side.
    Returns both one step short, as a field for each replicate that `neighbor_means` completes at any node;
    and both at each source, from the other parts' sources alone. With two steps no pass covers the whole graph.
    """
    device, n_replicates = sources.nodes.device, len(sources.nodes)
    height, width = len(ties.indptr) - 1, sources.values.shape[1]
    replicate_bytes = 4 * height * width * sources.n_parts
    device.check_fits(2 * replicate_bytes + 8 * n_replicates * height * width, "the diffused labels")
    fields = device.xp.empty((n_replicates, height, 2 * width), np.float32)
    at_sources, size = [], GROUP_BYTES // max(replicate_bytes, 1) + 1
    for first in range(0, n_replicates, size):
        group = sources.group(first, first + size)
        at_sources.append(_diffuse_group(ties, group, steps, fields[first : first + size]))
    return fields, device.xp.concatenate(at_sources)


def _diffuse_group(ties: Csr, sources: Sources, steps: int, fields: Array) -> Array:
    xp, width = sources.nodes.device.xp, sources.values.shape[1]
    by_part = xp.zeros((*fields.shape[:2], sources.n_parts * width), np.float32)

    def read(totals: Array) -> Array:
        totals[...] = _sum_parts(by_part, sources.n_parts)
        return _sum_parts(neighbor_means(ties, by_part, sources.nodes), sources.n_parts, sources.parts)

    _add(ties, sources, 1.0, by_part, to_neighbors=True)
    near = read(fields[..., :width])
    # Horner's rule, with the decay moved into the sources: those added first spread furthest.
    for step in range(1, steps):
        by_part = by_part if step == 1 else neighbor_means(ties, by_part)
        _add(ties, sources, DECAY**-step, by_part, to_neighbors=False)
    far = read(fields[..., width:]) * DECAY ** (steps - 1)
    fields[..., width:] *= DECAY ** (steps - 1)
    both: Array = xp.concatenate([near, far], axis=1)
    return both


def _add(ties: Csr, sources: Sources, factor: float, by_part: Array, to_neighbors: bool) -> None:
    nodes = sources.nodes
    nodes.device.launch(
        "graph/diffusion.add_sources", Grid(len(nodes) * sources.n_parts, team=64),
        indptr=ties.indptr, indices=ties.indices, offsets=nodes.offsets, nodes=nodes.values, parts=sources.parts,
        values=nodes.device.asarray(sources.values * factor, np.float32), n_parts=sources.n_parts,
        part_width=sources.values.shape[1], height=by_part.shape[1], to_neighbors=to_neighbors, fields=by_part,
    )  # fmt: skip


def _sum_parts(by_part: Array, n_parts: int, skipped: Array | None = None) -> Array:
    device, width = device_of(by_part), by_part.shape[-1] // n_parts
    totals: Array = device.xp.empty((*by_part.shape[:-1], width), np.float32)
    n_rows = totals.size // width
    device.launch(
        "graph/diffusion.sum_parts", Grid(items=n_rows),
        values=by_part, n_rows=n_rows, n_parts=n_parts, part_width=width, skipped=skipped, totals=totals,
    )  # fmt: skip
    return totals
