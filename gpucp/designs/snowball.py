"""The snowball design: waves of referrals from seeds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.designs.design import Design, Sampler, exactly_one, located
from gpucp.designs.members import Members, draw_distinct
from gpucp.errors import InputError, check_count
from gpucp.graph.graph import Graph
from gpucp.graph.referrals import top_referrals
from gpucp.graph.waves import wave_members
from gpucp.tables.frames import host_values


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
        exactly_one(seeds=self.seeds, n_seeds=self.n_seeds)
        wave_span(self.wave, self.hops)
        for name in ("n_seeds", "referrals"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), 1)

    def sampler(self, graph: Graph, streams: Streams) -> Sampler:
        device, referring = graph.device, self._referring_graph(graph, streams)
        if self.seeds is None:
            n_seeds = check_count("n_seeds", self.n_seeds, 1, graph.n_nodes)
        else:
            given = located(graph, self.seeds, "seeds")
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


def wave_span(wave: int | None, hops: int | None) -> tuple[int, int]:
    """The first and last wave of the members."""
    exactly_one(wave=wave, hops=hops)
    return (1, check_count("hops", hops, 1)) if wave is None else (check_count("wave", wave), wave)


def name_waves(first: int, last: int) -> str:
    return f"wave {last}" if first == last else f"the union of waves {first} to {last}"
