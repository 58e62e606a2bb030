"""A fit that knows nodes by their ids must not take other nodes for them, because they happen to have the same ids."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.backend.state import stored
from gpucp.designs.data import NodeData
from gpucp.errors import InputError
from gpucp.graph.graph import Graph
from gpucp.tables.ids import NodeIds
from gpucp.tables.join import Table

N_LANDMARKS = 64
# A graph may have gained or lost ties since the fit. It is another if it has so many to judge by, and kept few.
FEWEST_TIES, FEWEST_KEPT = 20, 0.25


@stored("landmarks")
@dataclass(frozen=True)
class Landmarks:
    """The ties of a few nodes of the fit's graph, by which that graph is recognised. On the host."""

    ids: Array
    # Positions among the ids, and for each of those the positions of its neighbours.
    places: Array
    neighbors: list[Array]

    @classmethod
    def of(cls, data: NodeData) -> Landmarks:
        graph, places = data.graph, np.arange(0, data.n_nodes, data.n_nodes // N_LANDMARKS + 1)
        if graph is None:
            return cls(data.node_ids.values, places[:0], [])
        return cls(data.node_ids.values, places, _neighbors(graph, places))

    def check(self, table: Table, graph: Graph | None) -> None:
        if graph is None:
            if table.rows is not None and table.rows.ids is None:
                raise InputError(
                    "X does not say which node each row is, and this fit tells nodes apart by their ids and ties; pass "
                    "ids=, and graph= too if they are new to the graph",
                    "ids=",
                    "graph=",
                )
            return
        as_fitted = NodeIds(self.ids).find(graph.ids)
        present = np.flatnonzero(np.isin(as_fitted, self.places))
        n_before = n_now = n_kept = 0
        for place, now in zip(as_fitted[present], _neighbors(graph, present), strict=True):
            before = self.neighbors[int(np.searchsorted(self.places, place))]
            n_before, n_now = n_before + len(before), n_now + int((as_fitted[now] >= 0).sum())
            n_kept += int(np.isin(as_fitted[now], before).sum())
        if (n_ties := min(n_before, n_now)) >= FEWEST_TIES and n_kept < FEWEST_KEPT * n_ties:
            raise InputError(
                "this is not the graph that was fitted: it has some of the same ids, but other ties among them. "
                "A fit serves only its own graph and nodes that have joined it, so fit again on this one"
            )


def _neighbors(graph: Graph, nodes: Array) -> list[Array]:
    starts = to_host(graph.indptr)
    return [to_host(graph.indices[int(starts[node]) : int(starts[node + 1])]).copy() for node in nodes]
