"""The ego design: a root's neighbours."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored
from gpucp.backend.streams import Streams
from gpucp.designs.data import NodeData
from gpucp.designs.design import Design, Sampler, exactly_one, in_turn, located, with_degree
from gpucp.designs.folds import Fold, Split
from gpucp.designs.members import Members
from gpucp.designs.promise import EXACT, Promise, Reach
from gpucp.errors import name_some
from gpucp.graph.graph import Graph
from gpucp.graph.waves import wave_members
from gpucp.tables.ids import NodeIds


@dataclass(frozen=True, repr=False)
class Ego(Design):
    """A root's out-neighbours, without the root.

    `root` is one id, or several that replicates take in turn. With `min_degree`, replicates take
    the nodes of at least that degree in a random order, and repeat none until all are used.
    """

    root: Any = None
    min_degree: int | None = None

    def __post_init__(self) -> None:
        exactly_one(root=self.root, min_degree=self.min_degree)

    def sampler(self, graph: Graph, streams: Streams) -> Sampler:
        roots = self._roots(graph, streams)

        def draw(streams: Streams, count: int) -> Members:
            seeds = graph.device.asarray(in_turn(roots, streams.first_replicate, count)[:, None])
            return Neighbours(*wave_members(graph, Ragged.from_matrix(seeds), 1, 1), len(roots), seeds)

        return draw

    def scope(self, graph: Graph, streams: Streams) -> str:
        return f"the ego network of node {name_some(graph.node_ids.take(self._roots(graph, streams)[:1]))}"

    def _roots(self, graph: Graph, streams: Streams) -> Array:
        if self.root is not None:
            return located(graph, self.root, "root")
        return streams.generator("roots").permutation(with_degree(graph, self.min_degree))


@dataclass(frozen=True)
class Neighbours(Members):
    roots: Any = None

    def reach(self, data: NodeData, split: Split, scope: str) -> Reach:
        condition = " on average, provided that they are like the root's other neighbours"
        root, members = (data.node_ids.take(nodes.reshape(-1)) for nodes in (self.roots, self.nodes.values))
        return SameRoot(Promise(f"nodes in {scope}", EXACT, condition), root, members)


@stored("same root")
@dataclass(frozen=True)
class SameRoot(Reach):
    """Covers the members, and whoever a later graph shows to be the root's neighbour."""

    promise: Promise
    root: Array
    members: Array

    def admit(self, data: NodeData, nodes: Ragged) -> Fold:
        asked = to_host(nodes.values)
        covered = NodeIds(self.members).find(data.node_ids.take(asked)) >= 0
        reason = f"the sample covers only the neighbours of node {name_some(self.root)}"
        if data.graph is None:
            reason += ", and without the graph no new node is known to be one"
        elif (root := int(data.node_ids.find(self.root)[0])) >= 0:
            begin, end = to_host(data.graph.indptr[root : root + 2]).tolist()
            covered |= np.isin(asked, to_host(data.graph.indices[begin:end]))
        waves = data.device.xp.ones(len(asked), np.int32)
        return Fold(nodes, waves=waves, unsupported={reason: data.device.asarray(~covered)})
