"""The base of sampling designs, and the checks of their settings."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.backend.streams import Streams
from gpucp.designs.batch import Batch
from gpucp.designs.budget import Labelled
from gpucp.designs.data import NodeData
from gpucp.designs.sample import Sample
from gpucp.errors import InputError, check_count, name_some
from gpucp.graph.graph import Graph, check_graph
from gpucp.tables.join import Table

# Draws this many replicates, from the one that the streams name.
Sampler = Callable[[Streams, int], Batch]


@dataclass(frozen=True, repr=False)
class Design(ABC):
    # False if whoever runs the design knows only the degrees, so that a fit gets no more of the graph.
    sees_graph: ClassVar[bool] = True
    # Whether a study judges its population estimates unasked.
    estimates: ClassVar[bool] = False

    @abstractmethod
    def sampler(self, graph: Graph, streams: Streams) -> Sampler:
        """Check the design against a graph, and do the work that all replicates share."""

    @abstractmethod
    def scope(self, graph: Graph, streams: Streams) -> str:
        """Words for the sample that replicate 0 draws."""

    def budgeted(self, graph: Graph, data: NodeData, labels: int, streams: Streams) -> Sampler:
        """A sampler whose samples have this many labelled nodes, or as near as they come."""
        draw = self.sampler(graph, streams)
        return lambda streams, count: Labelled.among(draw(streams, count), data, labels, streams)

    def population(self, graph: Graph, table: Table) -> Graph:
        """The graph to sample from, beside a node table that may name more nodes."""
        return graph

    def observe(self, data: NodeData) -> NodeData:
        return data if self.sees_graph else replace(data, graph=None, reported_degrees=to_host(data.degrees))

    def sample(self, graph: Graph, random_state: int | None = None) -> Sample:
        """One sample. It is the first replicate of a study with the same random state."""
        streams = Streams.of(random_state)
        batch = self.sampler(check_graph(graph), streams)(streams, 1)
        scope = self.scope(graph, streams)
        if not len(batch.nodes.values):
            raise InputError(f"{scope} is empty")
        return Drawn(graph.node_ids, graph, batch, scope, self, streams.state)

    def __repr__(self) -> str:
        settings = [(f.name, _brief(getattr(self, f.name)), _brief(f.default)) for f in fields(self)]
        return f"{type(self).__name__}({', '.join(f'{name}={v}' for name, v, default in settings if v != default)})"


@dataclass(frozen=True, eq=False, repr=False)
class Drawn(Sample):
    graph: Graph
    design: Design
    random_state: int

    def beside(self, table: Table) -> Sample:
        population = self.design.population(self.graph, table)
        return self if population is self.graph else self.design.sample(population, self.random_state)

    def bind(self, table: Table, classify: bool) -> NodeData:
        return self.design.observe(super().bind(table, classify))


def exactly_one(**given: Any) -> None:
    if sum(value is not None for value in given.values()) != 1:
        raise InputError(f"give one of {' and '.join(given)}", *given)


def located(graph: Graph, ids: Any, name: str) -> Array:
    nodes = graph.node_ids.locate(ids, name)
    if not len(nodes):
        raise InputError(f"{name} names no node", name)
    return nodes


def with_degree(graph: Graph, min_degree: Any) -> Array:
    nodes = np.flatnonzero(to_host(graph.degrees) >= check_count("min_degree", min_degree, 1))
    if not len(nodes):
        raise InputError(f"min_degree is {min_degree:,}, but the largest degree is {graph.max_degree:,}", "min_degree")
    return nodes.astype(np.int32)


def in_turn(nodes: Array, first: int, count: int) -> Array:
    return nodes[np.arange(first, first + count) % len(nodes)]


def _brief(value: Any) -> str:
    if isinstance(value, Graph) or len(getattr(value, "shape", ())) > 1:
        return "..."
    if isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0:
        return name_some([value])
    return f"[{name_some(list(value), 3)}]"
