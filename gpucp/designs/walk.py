"""The random-walk design."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, cast

from gpucp.backend import to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.designs.data import NodeData
from gpucp.designs.design import Design, Sampler, exactly_one, in_turn, located, with_degree
from gpucp.designs.members import draw_distinct
from gpucp.designs.walk_budget import BudgetedWalks, length_for
from gpucp.designs.walk_folds import RULES, Walks
from gpucp.designs.walk_kinds import walk_kind
from gpucp.errors import InputError, check_choice, check_count, name_some
from gpucp.graph.graph import Graph
from gpucp.graph.walks import walk


@dataclass(frozen=True, repr=False)
class RandomWalk(Design):
    """`chains` random walks of `length` visits each, after `burn_in` steps that are not kept.

    Chains start at `start` (one id, or several taken in turn), or at uniformly drawn nodes of at
    least `min_degree`. `rule` is "default", "paper" or "unweighted"; docs/walks.md compares them.
    `kind` is "simple", "non-backtracking" or "metropolis".
    A study with a budget of labels sets the length itself.
    A study tests on the "unvisited" nodes, or with `evaluate_on="all"` on the visited ones too.
    """

    length: int | None = None
    start: Any = None
    min_degree: int | None = None
    chains: int = 1
    burn_in: int = 0
    rule: str = "default"
    evaluate_on: str = "unvisited"
    kind: str = "simple"

    def __post_init__(self) -> None:
        if self.length is not None:
            check_count("length", self.length, 2)
        check_count("chains", self.chains, 1)
        check_count("burn_in", self.burn_in)
        walk_kind(self.kind)
        check_choice("rule", self.rule, RULES)
        check_choice("evaluate_on", self.evaluate_on, ("unvisited", "all"))
        if self.start is not None:
            exactly_one(start=self.start, min_degree=self.min_degree)

    def sampler(self, graph: Graph, streams: Streams) -> Sampler:
        if (length := self.length) is None:
            raise InputError("a walk needs a length, except in a study with labels", "length", "labels")
        device, kind = graph.device, walk_kind(self.kind)
        check_undirected(graph)
        device.check_fits(64 * self.chains * length, f"{self.chains:,} × {length:,} visits")
        if self.start is None:
            starts = with_degree(graph, 1 if self.min_degree is None else self.min_degree)
        else:
            starts = located(graph, self.start, "start")
            if len(stuck := starts[to_host(graph.degrees)[starts] == 0]):
                raise InputError(
                    f"start: node {name_some(graph.node_ids.take(stuck))} has no neighbours to walk to", "start"
                )
        candidates = device.asarray(starts)

        def draw(streams: Streams, count: int) -> Walks:
            first_chain, n_chains = streams.first_replicate * self.chains, count * self.chains
            if self.start is None:
                chosen = candidates.take(draw_distinct(device, len(starts), 1, n_chains, streams.at(first_chain)))
            else:
                chosen = device.asarray(in_turn(starts, first_chain, n_chains))
            visits = walk(graph, chosen.reshape(count, self.chains), length, self.burn_in, streams, kind.step)
            chains = Ragged.from_matrix(visits.reshape(n_chains, length))
            return Walks(chains, self.chains, self.rule, kind, test_visited=self.evaluate_on == "all")

        return draw

    def budgeted(self, graph: Graph, data: NodeData, labels: int, streams: Streams) -> Sampler:
        def walks(length: int, streams: Streams, count: int) -> Walks:
            return cast(Walks, replace(self, length=length).sampler(graph, streams)(streams, count))

        draw = replace(self, length=length_for(labels, self.chains, data, streams, walks)).sampler(graph, streams)
        return lambda streams, count: BudgetedWalks.of(cast(Walks, draw(streams, count)), data, labels, streams)

    def scope(self, graph: Graph, streams: Streams) -> str:
        return "the walk"


def check_undirected(graph: Graph) -> None:
    if graph.directed:
        raise InputError("a random walk needs an undirected graph: on a directed one, visits do not follow the degree")
