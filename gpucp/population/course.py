"""What an estimate's report draws, gathered on the host."""

from __future__ import annotations

import numpy as np

from gpucp.backend import to_host
from gpucp.designs.data import NodeData
from gpucp.designs.estimation import Estimates, are_shares, target_name
from gpucp.designs.homophily import Homophily
from gpucp.designs.inclusion import Inclusion
from gpucp.designs.sample import Sample
from gpucp.designs.survey import Respondents
from gpucp.plots.surveys import Course, Recruiting


def course_of(sample: Sample, data: NodeData, inclusion: Inclusion, found: Estimates) -> Course:
    values, weights = data.target[to_host(inclusion.nodes.values)], to_host(inclusion.weights)
    if inclusion.forest is None and inclusion.n_blocks is None:  # drawn at once, and listed by id
        values = np.random.default_rng(0).permutation(values)
    recruiting, described = None, sample.title()
    if isinstance(sample, Respondents):
        recruited, described = sample.recruited, f"a survey of {sample.headcount()}"
        homophily = Homophily.of(recruited.nodes, recruited.recruiters, data)
        recruiting = Recruiting(
            sample.respondents()["node"], to_host(recruited.recruiters), to_host(recruited.depths),
            to_host(recruited.seeds), to_host(homophily.pairs)[0], to_host(homophily.of_level)[0], sample.info(),
        )  # fmt: skip
    classes = None if data.classes is None else [str(label) for label in data.classes.tolist()]
    return Course(
        target_name(data), described, values, weights, classes, are_shares(data),
        found.estimate[0], found.lower[0], found.upper[0], recruiting,
    )  # fmt: skip
