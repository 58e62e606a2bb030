"""One trial: a sample, the labels that every contender gets, and the nodes on which all are judged."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count

import numpy as np

import gpucp
from benchmarks.quality.problems import Problem
from gpucp.backend import Array
from gpucp.designs.sample import Sample

DESIGNS = ("uniform", "ego", "snowball", "walk")
LEVEL = 0.9
LABELLED_SHARE = 2 / 3
ROOTS, SEEDS = 5, 5
# Fewer labels than this leave a peer no finite threshold.
FEWEST_LABELS = 40


@dataclass(frozen=True)
class Trial:
    problem: Problem
    sample: Sample
    # In a random order.
    labelled: Array
    tests: Array
    seed: int

    @property
    def y(self) -> Array:
        """All that a contender may know of the target."""
        known = np.full(len(self.problem.y), np.nan)
        known[self.labelled] = self.problem.y[self.labelled]
        return known


def draw_trial(problem: Problem, design: str, labels: int, seed: int) -> Trial | None:
    """None if the sample is too small. A walk takes twice `labels` visits, and all that it visits is labelled."""
    graph, rng = problem.graph, np.random.default_rng(seed)
    if design == "walk":
        sample = gpucp.RandomWalk(2 * labels).sample(graph, seed)
        labelled = rng.permutation(np.unique(sample.nodes))
        tests = np.setdiff1d(np.flatnonzero(graph.components == graph.components[labelled[0]]), labelled)
    else:
        sample = _members(graph, design, labels, seed)
        members = rng.permutation(sample.nodes)
        labelled, tests = np.split(members, [min(labels, int(LABELLED_SHARE * len(members)))])
    return Trial(problem, sample, labelled, np.sort(tests), seed) if len(labelled) >= FEWEST_LABELS else None


def _members(graph: gpucp.Graph, design: str, labels: int, seed: int) -> Sample:
    if design == "uniform":
        return gpucp.Uniform().sample(graph, seed)
    if design == "ego":
        return gpucp.Ego(np.argsort(-graph.degrees, kind="stable")[seed % ROOTS]).sample(graph, seed)
    size = 0
    for hops in count(1):
        sample = gpucp.Snowball(n_seeds=SEEDS, hops=hops).sample(graph, seed)
        if LABELLED_SHARE * len(sample) >= labels or len(sample) == size:
            break
        size = len(sample)
    return sample
