"""The respondent-driven design: coupons, handed on until a survey has its size."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, cast

import numpy as np

from gpucp.backend import Array, Grid, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.designs.budget import steps_to_labels
from gpucp.designs.data import NodeData
from gpucp.designs.design import Design, Drawn, Sampler, located
from gpucp.designs.recruited import Recruited
from gpucp.designs.survey import Respondents
from gpucp.errors import InputError, check_choice, check_count
from gpucp.graph.graph import Graph

DEFAULT_SEEDS = 10
# Where some targets are unknown, a budget may take this many times the respondents that it would at random.
MOST_PER_LABEL = 3


@dataclass(frozen=True, repr=False)
class RespondentDriven(Design):
    """A survey that stops at `size` respondents, seeds included, or when no coupon is left.

    Each respondent, in the order of their arrival, gives `coupons` to neighbours drawn uniformly from those who
    have not been asked. A share `acceptance` of people take part; the others lose the coupon.

    `n_seeds` (10 by default) are drawn from the nodes with a neighbour, or from the group `seeds`, all of which
    start if there is no `n_seeds`. `seeds_by` is "uniform" or "degree".
    """

    size: int = 500
    n_seeds: int | None = None
    coupons: int = 3
    acceptance: float = 1.0
    seeds: Any = None
    seeds_by: str = "uniform"

    sees_graph = False
    estimates = True

    def __post_init__(self) -> None:
        check_count("size", self.size, 1)
        check_count("coupons", self.coupons, 1)
        check_choice("seeds_by", self.seeds_by, ("uniform", "degree"))
        if self.n_seeds is not None:
            check_count("n_seeds", self.n_seeds, 1)
        if isinstance(self.acceptance, bool) or not isinstance(self.acceptance, Real) or not 0 < self.acceptance <= 1:
            raise InputError(f"acceptance must be a share above 0 and up to 1, got {self.acceptance!r}", "acceptance")

    def sampler(self, graph: Graph, streams: Streams) -> Sampler:
        if graph.directed:
            raise InputError("a respondent-driven survey needs an undirected graph, as its weights take ties as mutual")
        device, size = graph.device, check_count("size", self.size, 1, graph.n_nodes)
        candidates, shares, n_seeds = self._candidates(graph)
        degrees = graph.degrees.astype(np.float64)

        def draw(streams: Streams, count: int) -> Recruited:
            device.check_fits(24 * count * size, f"{count:,} surveys of {size:,}")
            padded, counts = device.xp.empty((3, count, size), np.int32), device.xp.empty(count, np.int64)
            device.launch(
                "designs/recruit.recruit", Grid(count, team=32), indptr=graph.indptr, indices=graph.indices,
                n_nodes=graph.n_nodes, max_degree=graph.max_degree, candidates=candidates, shares=shares,
                n_candidates=len(candidates), n_seeds=n_seeds, size=size, coupons=self.coupons,
                acceptance=self.acceptance, nodes=padded[0], recruiters=padded[1], waves=padded[2], counts=counts,
                **streams.keys("recruitment"),
            )  # fmt: skip
            are_full = int(counts.min()) == size
            nodes, recruiters, waves = (
                Ragged.from_matrix(padded[i]) if are_full else Ragged.from_padded(padded[i], counts) for i in range(3)
            )
            return Recruited(nodes, recruiters.values, waves.values, degrees, graph.n_nodes, size)

        return draw

    def budgeted(self, graph: Graph, data: NodeData, labels: int, streams: Streams) -> Sampler:
        """Recruits until it has the labels. A larger survey only continues a smaller one."""
        size = (
            labels
            if len(data.labelled) == graph.n_nodes
            else MOST_PER_LABEL * labels * graph.n_nodes // len(data.labelled)
        )
        recruit = replace(self, size=min(size, graph.n_nodes)).sampler(graph, streams)

        def draw(streams: Streams, count: int) -> Recruited:
            batch = cast(Recruited, recruit(streams, count))
            return replace(batch.first(steps_to_labels(batch.nodes, 1, data, labels)[0]), target_size=labels)

        return draw

    def scope(self, graph: Graph, streams: Streams) -> str:
        return "the survey"

    def sample(self, graph: Graph, random_state: int | None = None) -> Simulated:
        drawn = super().sample(graph, random_state)
        return Simulated(**vars(drawn), recruited=cast(Recruited, drawn.batch))

    def _candidates(self, graph: Graph) -> tuple[Array, Array, int]:
        """Who may be a seed, the running total of their shares, and the number to draw."""
        degrees = to_host(graph.degrees)
        group = np.arange(graph.n_nodes) if self.seeds is None else np.unique(located(graph, self.seeds, "seeds"))
        candidates = group[degrees[group] > 0]
        n_seeds = self.n_seeds or (DEFAULT_SEEDS if self.seeds is None else len(group))
        if n_seeds > len(candidates):
            where = "the graph" if self.seeds is None else "seeds"
            raise InputError(
                f"{n_seeds:,} seeds are needed, but {where} has {len(candidates):,} nodes with a neighbour"
            )
        if n_seeds > self.size:
            raise InputError(f"a survey of {self.size:,} cannot hold {n_seeds:,} seeds")
        shares = degrees[candidates] if self.seeds_by == "degree" else np.ones(len(candidates), np.int64)
        on_device = graph.device.asarray
        return on_device(candidates, np.int32), on_device(np.r_[0, np.cumsum(shares)], np.int64), n_seeds


@dataclass(frozen=True, eq=False, repr=False)
class Simulated(Respondents, Drawn):
    """A fit sees of the graph what a survey in the field would know: the degrees."""

    @property
    def waves(self) -> Array:
        return to_host(self.recruited.depths)

    def columns(self) -> dict[str, Array]:
        return self.respondents()
