"""Studies: how a design and an estimator behave over many replicates."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from tqdm import tqdm

from gpucp.backend.streams import Streams
from gpucp.conformal.estimator import ConformalEstimator
from gpucp.conformal.regressor import ConformalRegressor
from gpucp.designs.design import Design
from gpucp.designs.folds import Holdout
from gpucp.errors import InputError, check_count
from gpucp.graph.graph import Graph, check_graph
from gpucp.studies.chunks import run_in_chunks
from gpucp.studies.replicates import Inputs, Records, Subject
from gpucp.studies.summary import Arm, StudyResult

__all__ = ["StudyResult", "study"]

MAX_REPLICATES = 10_000_000
PROGRESS_AFTER_SECONDS = 2


def study(
    graph: Graph, X: Any, y: Any, design: Any, regressor: Any = None, replicates: int = 1000, *,
    test_size: int | float | None = None, ids: Any = None, features: Any = None, random_state: int | None = None,
    progress: bool = True, client: Any = None,
) -> StudyResult:  # fmt: skip
    """Sample, hide some targets, fit and predict, `replicates` times over.

    `design` and `regressor` (or classifier) may each be one, a list or a dict by name; every pair is
    studied, and the estimators see the same samples. X, y, `ids` and `features` are as in `fit`.

    `test_size` is how many labelled members each replicate hides: a share (a third by default), or a
    count, which is capped at half of them. A walk is tested on that count of uniformly drawn nodes,
    and otherwise on 500. `random_state` defaults to the first estimator's. With a Dask `client` the
    replicates run on its cluster, with the same result.
    """
    started = time.perf_counter()
    replicates = check_count("replicates", replicates, 1, MAX_REPLICATES)
    designs = _named("design", design, Design, repr)
    regressor = ConformalRegressor() if regressor is None else regressor
    named = _named("regressor", regressor, ConformalEstimator, _model_name, lambda each: each.pipeline().score.label)
    estimators = [estimator for _, estimator in named]
    streams = Streams.of(estimators[0].random_state if random_state is None else random_state)
    inputs = Inputs(check_graph(graph), X, y, ids, features, estimators, Holdout.of(test_size), streams)
    # Every design is checked before the first one runs.
    runners = inputs.prepare([each for _, each in designs])

    total = replicates * len(designs)
    with tqdm(total=total, unit=" replicates", delay=PROGRESS_AFTER_SECONDS, disable=not progress, leave=False) as bar:
        if client is None:
            results = [run_in_chunks(runner, 0, replicates, bar.update) for runner in runners]
            device = graph.device.name
        else:
            from gpucp.studies.cluster import run_on_cluster

            results, device = run_on_cluster(client, inputs, [each for _, each in designs], replicates, bar.update)

    arms = [
        _arm(design_name, model_name, subject, records)
        for (design_name, _), runner, of_design in zip(designs, runners, results, strict=True)
        for (model_name, _), subject, records in zip(named, runner.subjects, of_design, strict=True)
    ]
    for arm in arms:
        if not arm.records["test_size"].any():
            cause = "leaves no labelled node to test" if arm.records["sample_size"].any() else "is empty"
            raise InputError(f"the sample of {arm.design} {cause} in every replicate")
    return StudyResult(arms, device, streams.state, time.perf_counter() - started)


def _arm(design: str, model: str, subject: Subject, records: Records) -> Arm:
    levels, classes = [float(level) for level in subject.pipeline.levels], subject.data.classes
    labels = [] if classes is None else classes.tolist()
    return Arm(design, model, subject.pipeline.score.label, levels, records, labels, subject.notes)


def _named(
    parameter: str,
    given: Any,
    kind: type,
    name_of: Callable[[Any], str],
    variant_of: Callable[[Any], str] = lambda _: "",
) -> list[tuple[str, Any]]:
    items = list(
        given.values() if isinstance(given, Mapping) else given if isinstance(given, list | tuple) else [given]
    )
    if not items or not all(isinstance(item, kind) for item in items):
        examples = "gpucp.Ego(...)" if kind is Design else "gpucp.ConformalRegressor(...)"
        raise InputError(f"{parameter} must be one such as {examples}, or a list or dict of them")
    if isinstance(given, Mapping):
        return [(str(name), item) for name, item in given.items()]
    named, seen = [], Counter[tuple[str, str]]()
    for item in items:
        key = (name_of(item), variant_of(item))
        seen[key] += 1
        named.append((key[0] if seen[key] == 1 else f"{key[0]} #{seen[key]}", item))
    return named


def _model_name(estimator: ConformalEstimator) -> str:
    pipeline, groups = estimator.pipeline(), estimator.groups if isinstance(estimator.groups, str) else "group"
    return " + ".join([pipeline.model.name, *pipeline.feature_names()]) + f" by {groups}" * (
        estimator.groups is not None
    )
