"""Sampling designs: which nodes a sample holds, and what can be promised about them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.designs.folds import Members, draw_distinct
from gpucp.designs.sample import Sample
from gpucp.designs.walk_folds import RULES, Walks
from gpucp.errors import InputError, check_choice, check_count, name_some
from gpucp.graph.graph import Graph, check_graph
from gpucp.graph.referrals import top_referrals
from gpucp.graph.walks import walk
from gpucp.graph.waves import wave_members
from gpucp.tables.frames import host_values

# Draws this many replicates, from the one that the streams name.
Sampler = Callable[[Streams, int], Members | Walks]


@dataclass(frozen=True, repr=False)
class Design(ABC):
    @abstractmethod
    def sampler(self, graph: Graph, streams: Streams) -> Sampler:
        """Check the design against a graph, and do the work that all replicates share."""

    @abstractmethod
    def scope(self, graph: Graph, streams: Streams) -> str:
        """Words for the sample that replicate 0 draws."""

    def sample(self, graph: Graph, random_state: int | None = None) -> Sample:
        """One sample. It is the first replicate of a study with the same random state."""
        streams = Streams.of(random_state)
        batch = self.sampler(check_graph(graph), streams)(streams, 1)
        scope = self.scope(graph, streams)
        if not len(batch.nodes.values):
            raise InputError(f"{scope} is empty")
        return Sample(graph, batch, scope)

    def __repr__(self) -> str:
        settings = [(f.name, _brief(getattr(self, f.name)), _brief(f.default)) for f in fields(self)]
        return f"{type(self).__name__}({', '.join(f'{name}={v}' for name, v, default in settings if v != default)})"


@dataclass(frozen=True, repr=False)
class Ego(Design):
    """A root's out-neighbours, without the root.

    `root` is one id, or several that replicates take in turn. With `min_degree`, replicates take
    the nodes of at least that degree in a random order, and repeat none until all are used.
    """

    root: Any = None
    min_degree: int | None = None

    def __post_init__(self) -> None:
        _exactly_one(root=self.root, min_degree=self.min_degree)

    def sampler(self, graph: Graph, streams: Streams) -> Sampler:
        roots = self._roots(graph, streams)

        def draw(streams: Streams, count: int) -> Members:
            seeds = graph.device.asarray(_in_turn(roots, streams.first_replicate, count)[:, None])
            return Members(*wave_members(graph, Ragged.from_matrix(seeds), 1, 1), period=len(roots))

        return draw

    def scope(self, graph: Graph, streams: Streams) -> str:
        return f"the ego network of node {name_some(graph.node_ids.take(self._roots(graph, streams)[:1]))}"

    def _roots(self, graph: Graph, streams: Streams) -> Array:
        if self.root is not None:
            return _located(graph, self.root, "root")
        return streams.generator("roots").permutation(_with_degree(graph, self.min_degree))


@dataclass(frozen=True, repr=False)
class Snowball(Design):
    """One `wave` of a snowball sample, or waves 1 to `hops` together. Wave 0 is the seeds.

    Give the `seeds`, or `n_seeds` to draw them uniformly. Each node refers all its neighbours, or the
    `referrals` with the highest weights, ties at random. `referral_graph` ranks and refers in
    the graph's place: a `Graph`, or a dense matrix of scores in the order of `graph.ids`.
    """

    seeds: Any = None
    n_seeds: int | None = None
    wave: int | None = None
    hops: int | None = None
    referrals: int | None = None
    referral_graph: Any = None

    def __post_init__(self) -> None:
        _exactly_one(seeds=self.seeds, n_seeds=self.n_seeds)
        wave_span(self.wave, self.hops)
        for name in ("n_seeds", "referrals"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), 1)

    def sampler(self, graph: Graph, streams: Streams) -> Sampler:
        device, referring = graph.device, self._referring_graph(graph, streams)
        if self.seeds is None:
            n_seeds = check_count("n_seeds", self.n_seeds, 1, graph.n_nodes)
        else:
            given = _located(graph, self.seeds, "seeds")
        always_same = self.seeds is not None and self.referrals is None

        def draw(streams: Streams, count: int) -> Members:
            if self.seeds is None:
                seeds = draw_distinct(device, graph.n_nodes, n_seeds, count, streams)
            else:
                seeds = device.asarray(np.tile(given, (count, 1)))
            first, last = wave_span(self.wave, self.hops)
            found = wave_members(referring, Ragged.from_matrix(seeds), first, last, self.referrals, streams)
            return Members(*found, period=1 if always_same else None)

        return draw

    def scope(self, graph: Graph, streams: Streams) -> str:
        return f"{name_waves(*wave_span(self.wave, self.hops))} of the snowball sample"

    def _referring_graph(self, graph: Graph, streams: Streams) -> Graph:
        source = self.referral_graph
        if source is None:
            return graph
        if isinstance(source, Graph):
            graph.node_ids.locate(source.ids, "referral_graph")
            return source.with_nodes(graph.ids).to(graph.device.name)
        if self.referrals is None:
            raise InputError("a matrix of referral scores needs referrals, the number that each node refers")
        source = source if hasattr(source, "shape") else host_values(source, "referral_graph")
        if np.shape(source) != (graph.n_nodes,) * 2:
            raise InputError(f"referral_graph must have one row and column per node, got shape {np.shape(source)}")
        return top_referrals(source, self.referrals, streams.state).to(graph.device.name)


@dataclass(frozen=True, repr=False)
class RandomWalk(Design):
    """`chains` simple random walks of `length` visits each, after `burn_in` steps that are not kept.

    Chains start at `start` (one id, or several taken in turn), or at uniformly drawn nodes of at
    least `min_degree`. `rule` is "default", "paper" or "unweighted"; docs/designs.md compares them.
    A study tests on the "unvisited" nodes, or with `evaluate_on="all"` on the visited ones too.
    """

    length: int
    start: Any = None
    min_degree: int | None = None
    chains: int = 1
    burn_in: int = 0
    rule: str = "default"
    evaluate_on: str = "unvisited"

    def __post_init__(self) -> None:
        check_count("length", self.length, 2)
        check_count("chains", self.chains, 1)
        check_count("burn_in", self.burn_in)
        check_choice("rule", self.rule, RULES)
        check_choice("evaluate_on", self.evaluate_on, ("unvisited", "all"))
        if self.start is not None:
            _exactly_one(start=self.start, min_degree=self.min_degree)

    def sampler(self, graph: Graph, streams: Streams) -> Sampler:
        device = graph.device
        check_undirected(graph)
        device.check_fits(64 * self.chains * self.length, f"{self.chains:,} × {self.length:,} visits")
        if self.start is None:
            starts = _with_degree(graph, 1 if self.min_degree is None else self.min_degree)
        else:
            starts = _located(graph, self.start, "start")
            if len(stuck := starts[to_host(graph.degrees)[starts] == 0]):
                raise InputError(f"start: node {name_some(graph.node_ids.take(stuck))} has no neighbours to walk to")
        candidates = device.asarray(starts)

        def draw(streams: Streams, count: int) -> Walks:
            first_chain, n_chains = streams.first_replicate * self.chains, count * self.chains
            if self.start is None:
                chosen = candidates.take(draw_distinct(device, len(starts), 1, n_chains, streams.at(first_chain)))
            else:
                chosen = device.asarray(_in_turn(starts, first_chain, n_chains))
            visits = walk(graph, chosen.reshape(count, self.chains), self.length, self.burn_in, streams)
            chains = Ragged.from_matrix(visits.reshape(n_chains, self.length))
            return Walks(chains, self.chains, self.rule, test_visited=self.evaluate_on == "all")

        return draw

    def scope(self, graph: Graph, streams: Streams) -> str:
        return "the walk"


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
            return Members(nodes, waves, period=1 if size == graph.n_nodes else None)

        return draw

    def scope(self, graph: Graph, streams: Streams) -> str:
        return "the whole graph" if self.size is None else "the uniform sample"


def wave_span(wave: int | None, hops: int | None) -> tuple[int, int]:
    """The first and last wave of the members."""
    _exactly_one(wave=wave, hops=hops)
    return (1, check_count("hops", hops, 1)) if wave is None else (check_count("wave", wave), wave)


def name_waves(first: int, last: int) -> str:
    return f"wave {last}" if first == last else f"the union of waves {first} to {last}"


def check_undirected(graph: Graph) -> None:
    if graph.directed:
        raise InputError("a random walk needs an undirected graph: on a directed one, visits do not follow the degree")


def _exactly_one(**given: Any) -> None:
    if sum(value is not None for value in given.values()) != 1:
        raise InputError(f"give one of {' and '.join(given)}")


def _located(graph: Graph, ids: Any, name: str) -> Array:
    nodes = graph.node_ids.locate(ids, name)
    if not len(nodes):
        raise InputError(f"{name} names no node")
    return nodes


def _with_degree(graph: Graph, min_degree: Any) -> Array:
    nodes = np.flatnonzero(to_host(graph.degrees) >= check_count("min_degree", min_degree, 1))
    if not len(nodes):
        raise InputError(f"min_degree is {min_degree:,}, but the largest degree is {graph.max_degree:,}")
    return nodes.astype(np.int32)


def _in_turn(nodes: Array, first: int, count: int) -> Array:
    return nodes[np.arange(first, first + count) % len(nodes)]


def _brief(value: Any) -> str:
    if isinstance(value, Graph) or len(getattr(value, "shape", ())) > 1:
        return "..."
    if isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0:
        return name_some([value])
    return f"[{name_some(list(value), 3)}]"
