"""The uniform design, which is the baseline."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpucp.backend import to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored
from gpucp.backend.streams import Streams
from gpucp.designs.batch import Batch
from gpucp.designs.budget import Labelled, flat_keys
from gpucp.designs.data import NodeData, Status
from gpucp.designs.design import Design, Sampler
from gpucp.designs.folds import Fold, Holdout, Split
from gpucp.designs.inclusion import Inclusion
from gpucp.designs.members import Members, draw_distinct
from gpucp.designs.promise import EXACT, Promise, Reach
from gpucp.errors import InputError, check_count, name_some
from gpucp.graph.graph import Graph
from gpucp.tables.join import Table


@dataclass(frozen=True, repr=False)
class Uniform(Design):
    """`size` nodes drawn without replacement, or every node. The baseline."""

    size: int | None = None

    def __post_init__(self) -> None:
        if self.size is not None:
            check_count("size", self.size, 1)

    def sampler(self, graph: Graph, streams: Streams) -> Sampler:
        size = graph.n_nodes if self.size is None else check_count("size", self.size, 1, graph.n_nodes)

        def draw(streams: Streams, count: int) -> Members:
            nodes = Ragged.from_matrix(draw_distinct(graph.device, graph.n_nodes, size, count, streams))
            waves = graph.device.xp.zeros(len(nodes.values), np.int32)
            return Drawing(nodes, waves, period=1 if size == graph.n_nodes else None)

        return draw

    def budgeted(self, graph: Graph, data: NodeData, labels: int, streams: Streams) -> Sampler:
        def draw(streams: Streams, count: int) -> OfEveryone:
            drawn = draw_distinct(graph.device, len(data.labelled), labels, count, streams)
            nodes = Ragged.from_matrix(drawn).gather(data.labelled)
            return OfEveryone.of(Drawing(nodes, graph.device.xp.zeros(len(nodes.values), np.int32)), graph.n_nodes)

        return draw

    def scope(self, graph: Graph, streams: Streams) -> str:
        return "the whole graph" if self.size is None else "the uniform sample"

    def population(self, graph: Graph, table: Table) -> Graph:
        """ "Every node" includes those that are in the table and on no edge."""
        if self.size is not None or not len(strangers := table.strangers(graph.node_ids)):
            return graph
        # Once they are nodes every row matches, so a row of totals must be refused here.
        if strangers.dtype == object and not graph.node_ids.are_text:
            words = [text for text in strangers if not text.removeprefix("-").isdecimal() or text[0] == "0" != text]
            if words:
                raise InputError(
                    f"the node table has the id {name_some(words)}, but the graph's ids are plain integers"
                )
        return graph.with_nodes(strangers)


@dataclass(frozen=True)
class Drawing(Members):
    def beside(self, data: NodeData) -> Batch:
        outside = data.host_status == Status.UNLABELLED
        outside[to_host(self.nodes.values)] = False
        return OfEveryone.of(self, data.n_nodes) if outside.any() else self

    def inclusion(self, data: NodeData) -> Inclusion:
        weights = data.device.xp.ones(len(self.nodes.values))
        chances = self.nodes.sizes.take(self.nodes.segments()) / data.n_nodes
        return Inclusion(self.nodes, weights, "equal weights and a bootstrap", "", "nodes", chances=chances)

    def reach(self, data: NodeData, split: Split, scope: str) -> Reach:
        condition = " on average, provided that they come from the same population as the labelled nodes"
        return Anyone(Promise("new nodes", EXACT, condition))


@dataclass(frozen=True)
class OfEveryone(Labelled):
    """A uniform sample is exchangeable with the rest of the graph, so every node is a member."""

    @classmethod
    def of(cls, drawing: Drawing, n_nodes: int) -> OfEveryone:
        xp, count = drawing.nodes.device.xp, len(drawing.nodes)
        everyone = Ragged.from_matrix(xp.tile(xp.arange(n_nodes, dtype=np.int32), (count, 1)))
        return cls(drawing, Drawing(everyone, xp.zeros(count * n_nodes, np.int32), period=1))

    def promise(self, scope: str) -> Promise:
        condition = f" on average, provided that within {scope} being unlabelled is unrelated to their values"
        return Promise("unlabelled nodes of the whole graph", EXACT, condition)

    def inclusion(self, data: NodeData) -> Inclusion | None:
        return self.bought.inclusion(data)

    def most_rows(self, holdout: Holdout) -> int:
        # A member that is in no fold takes two numbers, which is a small part of a row.
        return len(self.nodes.values) + len(self.nodes) * holdout.walk_tests + len(self.whole.nodes.values) // 8

    def _fold(self, nodes: Ragged, data: NodeData) -> Fold:
        return Fold(nodes, flat_keys(nodes, data.n_nodes), waves=data.device.xp.zeros(len(nodes.values), np.int32))


@stored("anyone")
@dataclass(frozen=True)
class Anyone(Reach):
    promise: Promise

    reads_ids = False

    def admit(self, data: NodeData, nodes: Ragged) -> Fold:
        return Fold(nodes, waves=data.device.xp.zeros(len(nodes.values), np.int32))
