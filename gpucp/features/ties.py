"""Features of new nodes, from their ties to the members that a fit knew. On the host.

A new node's features ignore its ties to other new nodes, so they do not depend on which others are asked for.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.backend.state import stored
from gpucp.designs.data import NodeData
from gpucp.designs.folds import Fold
from gpucp.features.rows import Block, Features, Rows
from gpucp.tables.matrix import Matrix


@stored("tie sums")
@dataclass(frozen=True)
class TieSums:
    """Columns that are a sum or a mean of the members' values over a node's ties."""

    names: Sequence[str]
    # A row for each member: an array, or a SciPy CSR array.
    values: Any
    averaged: bool = False
    incoming: bool = False


@stored("ties to members")
@dataclass(frozen=True)
class TiesToMembers(Features):
    members: Array
    parts: Sequence[TieSums]

    def rows(self, data: NodeData, fold: Fold) -> Rows:
        adjacency = data.require_graph(f"the feature {self.parts[0].names[0]!r}").to_scipy()
        adjacency.data[:] = 1
        asked, members = to_host(fold.nodes.values), data.node_ids.locate(self.members, "the sample's members")
        blocks = []
        for part in self.parts:
            ties = (adjacency.T.tocsr() if part.incoming else adjacency)[asked][:, members]
            known = part.values if hasattr(part.values, "tocsr") else to_host(part.values)
            values = means_over_ties(ties, known) if part.averaged else ties @ known
            blocks.append(Block(part.names, Matrix.of(values, data.device), by_member=True))
        return Rows(data, fold.nodes, data.device.xp.arange(len(asked)), blocks)


def means_over_ties(ties: Any, values: Any) -> Any:
    """For each row of a sparse matrix of ones, the mean of the values that are not NaN.

    Where there are none it is NaN for dense values. Sparse values give sparse means, and 0 there.
    """
    if isinstance(values, np.ndarray):
        counts = ties @ (~np.isnan(values)).astype(np.float64)
        return np.where(counts > 0, ties @ np.nan_to_num(values) / np.maximum(counts, 1), np.nan)
    known, missing = values.copy(), values.copy()
    known.data, missing.data = np.nan_to_num(values.data), np.isnan(values.data).astype(np.float64)
    means = (ties @ known).tocoo()
    if means.nnz:
        means.data /= np.diff(ties.indptr)[means.row] - (ties @ missing)[means.row, means.col]
    return means.tocsr()
