"""Experiments 1 and 2, which draw a new population for every run.

Populations are studied many at a time, as one graph with no edge between them. Population k has the
nodes from k · N_NODES on, and replicate k of a design samples inside it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.conformal.regressor import ConformalRegressor
from gpucp.datasets import Dataset, snowball_population, walk_population
from gpucp.datasets.populations import N_NODES
from gpucp.designs.design import Design, Sampler
from gpucp.designs.members import Members, draw_distinct
from gpucp.designs.snowball import name_waves
from gpucp.designs.walk import RandomWalk
from gpucp.graph.graph import Graph
from gpucp.graph.referrals import referral_graph
from gpucp.graph.waves import wave_members
from gpucp.models.spline import Spline
from gpucp.paper.table import Table, progress
from gpucp.plots.tables import Row
from gpucp.studies import study
from gpucp.studies.replicates import join_records
from gpucp.studies.summary import Arm
from gpucp.tables.ids import NodeIds

POPULATIONS_AT_A_TIME = 25
# Seeds, and referrals for each node (None: all its neighbours).
SCHEMES = {1: (3, None), 2: (10, 10), 3: (20, 5)}
MOST_REFERRALS = 10
SAMPLES = {"wave 1": (1, 1), "wave 2": (2, 2), "hops 2": (1, 2)}
# The paper hides one member. A few more steady the coverage and leave its folds nearly whole.
SNOWBALL_TESTS = 5
VISITS = 100


@dataclass(frozen=True)
class Populations:
    graph: Graph
    X: Array
    y: Array
    # Each node's MOST_REFERRALS highest referral scores, where the populations have them.
    referrals: Graph | None

    @classmethod
    def draw(cls, generate: Callable[[int, str], Dataset], random_states: Sequence[int], device: str) -> Populations:
        parts, referrals = [], []
        for state in random_states:
            data = generate(state, "cpu")
            if data.referral_scores is not None:
                referrals.append(referral_graph(data.referral_scores, MOST_REFERRALS, Streams(state)))
            # The dense scores are 32 MB a population.
            parts.append(replace(data, referral_scores=None))
        return cls(
            _union([part.graph for part in parts], device),
            np.concatenate([part.X for part in parts]),
            np.concatenate([part.y for part in parts]),
            _union(referrals, device) if referrals else None,
        )


@dataclass(frozen=True, repr=False)
class SnowballInEach(Design):
    """Waves `first` to `last` from uniform seeds, inside the replicate's own population."""

    n_seeds: int
    first: int
    last: int
    referrals: int | None = None
    referral_graph: Graph | None = None

    def sampler(self, graph: Graph, streams: Streams) -> Sampler:
        device, referring = graph.device, graph if self.referral_graph is None else self.referral_graph

        def draw(streams: Streams, count: int) -> Members:
            firsts = (streams.first_replicate + device.xp.arange(count, dtype=np.int32)) * N_NODES
            seeds = Ragged.from_matrix(draw_distinct(device, N_NODES, self.n_seeds, count, streams) + firsts[:, None])
            return Members(*wave_members(referring, seeds, self.first, self.last, self.referrals, streams))

        return draw

    def scope(self, graph: Graph, streams: Streams) -> str:
        return f"{name_waves(self.first, self.last)} in the first population"


def snowball_designs(populations: Populations, streams: Streams) -> dict[str, Design]:
    return {
        f"{scheme}/{sample}": SnowballInEach(n_seeds, *span, referrals, populations.referrals if referrals else None)
        for scheme, (n_seeds, referrals) in SCHEMES.items()
        for sample, span in SAMPLES.items()
    }


def walk_designs(populations: Populations, streams: Streams) -> dict[str, Design]:
    """A walk stays in the population where it starts, and so do its test nodes."""
    has_neighbours = to_host(populations.graph.degrees).reshape(-1, N_NODES) > 0
    starts = (streams.generator("starts").random(has_neighbours.shape) * has_neighbours).argmax(axis=1)
    starts += N_NODES * np.arange(len(starts))
    return {
        "walk, paper's rule": RandomWalk(VISITS, starts, rule="paper", evaluate_on="all"),
        "walk, unweighted": RandomWalk(VISITS, starts, rule="unweighted", evaluate_on="all"),
        "walk, default rule": RandomWalk(VISITS, starts, evaluate_on="all"),
        # Seeds alone are a uniform sample. Half of them are hidden, which leaves as many as a walk visits.
        "uniform": SnowballInEach(2 * VISITS, 0, 0),
    }


def snowball_experiment(runs: int, streams: Streams, device: str) -> Table:
    models = {"spline": ConformalRegressor(Spline()), "linear": ConformalRegressor("linear", embedding=3)}
    arms = _study_populations(1, snowball_population, snowball_designs, models, SNOWBALL_TESTS, runs, streams, device)
    rows = []
    for arm in arms:
        scheme, sample = arm.design.split("/")
        rows.append({"scheme": int(scheme), "sample": sample, "model": arm.model} | _statistics(arm))
    note = (
        f"{runs:,} runs, each on a new population of {N_NODES:,} nodes, with {SNOWBALL_TESTS} members hidden. Scheme 1 "
        "has 3 seeds and refers all neighbours; scheme 2 has 10 seeds and 10 referrals; scheme 3 has 20 and 5. The "
        "linear model also sees a 3-dimensional embedding. The mean width leaves out infinite intervals."
    )
    return Table(1, "90% intervals in snowball samples", "simulated", True, device, streams.state, rows, note)


def walk_experiment(runs: int, streams: Streams, device: str) -> Table:
    models = {"linear": ConformalRegressor("linear", confidence_level=0.8)}
    arms = _study_populations(2, walk_population, walk_designs, models, VISITS, runs, streams, device)
    rows = [{"sample": arm.design} | _statistics(arm) | {"sample_size": VISITS} for arm in arms]
    note = (
        f"{runs:,} runs, each on a new population of {N_NODES:,} nodes. Half of a sample trains a linear model and "
        f"half calibrates; {VISITS} uniformly drawn nodes test it. The mean width leaves out infinite intervals."
    )
    return Table(2, "80% intervals from a short walk", "simulated", True, device, streams.state, rows, note)


def _study_populations(
    experiment: int, generate: Callable[[int, str], Dataset],
    designs_for: Callable[[Populations, Streams], dict[str, Design]], models: Mapping[str, ConformalRegressor],
    n_tests: int, runs: int, streams: Streams, device: str,
) -> list[Arm]:  # fmt: skip
    """Each design and model, with a replicate for each run."""
    states = [streams.seed(f"experiment {experiment}, run {run}") for run in range(runs)]
    batches = []
    with progress(experiment, "simulated", runs, "runs") as bar:
        for first in range(0, runs, POPULATIONS_AT_A_TIME):
            own = states[first : first + POPULATIONS_AT_A_TIME]
            populations = Populations.draw(generate, own, device)
            result = study(
                populations.graph, populations.X, populations.y, designs_for(populations, Streams(own[0])), models,
                len(own), test_size=n_tests, random_state=own[0], progress=False,
            )  # fmt: skip
            batches.append(result.arms)
            bar.update(len(own))
    return [
        replace(arms[0], records=join_records([arm.records for arm in arms])) for arms in zip(*batches, strict=True)
    ]


def _statistics(arm: Arm) -> Row:
    summary, widths = arm.summary(0), arm.replicates(0)["mean_finite_width"]
    widths = widths[~np.isnan(widths)]
    return {
        **{name: summary[name] for name in ("sample_size", "coverage", "coverage_se", "expected_coverage")},
        "mean_width": summary["mean_finite_width"],
        "width_se": float(widths.std(ddof=1) / np.sqrt(len(widths))) if len(widths) > 1 else np.nan,
        **{name: summary[name] for name in ("median_width", "infinite_share", "empty_replicates")},
    }


def _union(graphs: Sequence[Graph], device: str) -> Graph:
    sources, targets, weights = zip(*(graph.edges() for graph in graphs), strict=True)
    ends = (np.concatenate([nodes + k * N_NODES for k, nodes in enumerate(side)]) for side in (sources, targets))
    return Graph.from_indices(
        next(ends), next(ends), NodeIds.row_numbers(len(graphs) * N_NODES),
        None if weights[0] is None else np.concatenate(weights), directed=graphs[0].directed, device=device,
    )  # fmt: skip
