"""Referral graphs: whom each node names when it may name only r others."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpucp.backend import Array, Grid, device_of, divide_up, get_device
from gpucp.backend.launch import WARP
from gpucp.backend.ragged import offsets_from_sizes
from gpucp.backend.streams import Streams
from gpucp.errors import InputError, check_count
from gpucp.graph.csr import Csr
from gpucp.graph.edges import as_numbers
from gpucp.graph.graph import Graph
from gpucp.tables.ids import NodeIds

PURPOSE = "referrals"
TEAM = 128
TASKS_PER_TEAM = 16
ENTRIES_PER_TASK = (2**11, 2**22)


def referral_graph(source: Graph | Array, r: int, streams: Streams) -> Graph:
    """The directed graph of each node's r heaviest out-edges, with the tie-breaks of `streams.first_replicate`.

    `source` is a graph, or a matrix from `checked_scores`, whose nodes are named by row number.
    """
    if isinstance(source, Graph):
        kernel, node_ids, degrees, weighted = "sparse", source.node_ids, source.degrees, source.weights is not None
        inputs = {"indptr": source.indptr, "indices": source.indices, "weights": source.weights}
        n_entries = len(source.indices)
    else:
        kernel, node_ids, weighted = "dense", NodeIds.row_numbers(len(source)), True
        degrees = device_of(source).xp.full(len(source), len(source) - 1, np.int64)
        inputs, n_entries = {"scores": source}, source.size

    device = device_of(degrees)
    offsets = offsets_from_sizes(device.xp.minimum(degrees, r))
    n_referrals = int(offsets[-1])
    device.check_fits(12 * n_referrals, f"{n_referrals:,} referrals")
    referred = device.xp.empty(n_referrals, np.int32)
    weights = device.xp.empty(n_referrals, np.float64) if weighted else None
    # Rows differ in length, so there are many more tasks than teams.
    entries_per_task = int(np.clip(n_entries // (TASKS_PER_TEAM * device.concurrent_teams), *ENTRIES_PER_TASK))
    tasks = min(divide_up(n_entries, entries_per_task), divide_up(len(node_ids), TEAM // WARP))
    device.launch(
        f"graph/referrals.refer_{kernel}", Grid(tasks, team=TEAM),
        n_nodes=len(node_ids), r=r, offsets=offsets, referred=referred, referred_weights=weights,
        **inputs, **streams.keys(PURPOSE),
    )  # fmt: skip
    return Graph._of(Csr(offsets, referred, weights), node_ids, directed=True)


def checked_scores(matrix: Any, device: str = "auto") -> Array:
    """A square float64 matrix on the device, with no NaN off its diagonal."""
    home = get_device(device)
    scores = as_numbers(matrix, "the score matrix", home)
    if scores.ndim != 2 or scores.shape[0] != scores.shape[1]:
        raise InputError(f"the score matrix must be square, got shape {scores.shape}")
    home.check_fits(scores.size * (1 if scores.dtype == np.float64 else 9), f"a {scores.shape} score matrix")
    scores = scores.astype(np.float64, copy=False)
    missing = home.xp.flatnonzero(home.xp.isnan(scores))
    missing = missing[missing % (len(scores) + 1) != 0]
    if len(missing):
        row, column = divmod(int(missing[0]), len(scores))
        raise InputError(f"the score matrix is missing (NaN) in row {row:,}, column {column:,}")
    return scores


def top_referrals(graph_or_matrix: Any, r: int, random_state: int | None = None) -> Graph:
    """The directed graph in which each node keeps its `r` heaviest out-edges, or all if it has fewer.

    Ties are broken at random, never by id, so in an unweighted graph the `r` are uniform. A matrix
    names its nodes by row number. In a dense one every entry off the diagonal is a candidate, zeros
    too; in a sparse one, only the non-zero entries are.

    >>> top_referrals([[9, 1, 2], [5, 9, 4], [0, 3, 9]], 1).indices.tolist()
    [2, 0, 1]
    """
    r, streams = check_count("r", r, 1), Streams.of(random_state)
    if hasattr(graph_or_matrix, "tocoo"):
        graph_or_matrix = Graph.from_scipy(graph_or_matrix, directed=True)
    source = graph_or_matrix if isinstance(graph_or_matrix, Graph) else checked_scores(graph_or_matrix)
    return referral_graph(source, r, streams)
