"""Studies: how a design and an estimator behave over many replicates."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, Literal

from gpucp.backend.streams import Streams
from gpucp.conformal.estimator import ConformalEstimator
from gpucp.conformal.regressor import ConformalRegressor
from gpucp.designs.design import Design
from gpucp.designs.estimation import target_name
from gpucp.designs.folds import Holdout, check_share
from gpucp.designs.survey import Survey
from gpucp.errors import InputError, check_count
from gpucp.graph.graph import Graph, check_graph
from gpucp.studies.checkpoint import Checkpoint
from gpucp.studies.estimates import ESTIMATE_LEVEL
from gpucp.studies.replicates import Inputs, Records, Replicates, Subject
from gpucp.studies.running import Run, StudyInterrupted
from gpucp.studies.summary import Arm, StudyResult

__all__ = ["StudyInterrupted", "StudyResult", "study"]

MAX_REPLICATES = 10_000_000


def study(
    graph: Graph | Survey, X: Any, y: Any, design: Any = None, regressor: Any = None, replicates: int = 1000, *,
    labels: int | None = None, estimate: bool | float | None = None,
    test_size: int | float | None = None, ids: Any = None, features: Any = None, random_state: int | None = None,
    progress: bool = True, client: Any = None, checkpoint: Any = None,
) -> StudyResult:  # fmt: skip
    """Sample, hide some targets, fit and predict, `replicates` times over.

    `design` and `regressor` (or classifier) may each be one, a list or a dict by name; every pair is
    studied, and the estimators see the same samples. X, y, `ids` and `features` are as in `fit`.

    With `labels`, every design gets that many, whatever its own size or length, and is judged on all the nodes
    that are left. `estimate` is True or a level, to judge population estimates too, as `RespondentDriven` does unasked.
    A survey in the graph's place takes no design: its known answers are hidden in turn and checked.

    `test_size` is how many labelled members each replicate hides: a share (a third by default), or a
    count, of which the notes say where it was over half of them and so cut. Nodes outside the sample are tested
    by that count of uniform draws, and otherwise by 500. `random_state` defaults to the first estimator's.
    With a Dask `client` the replicates run on its cluster, with the same result.

    Ctrl-C raises `StudyInterrupted`, which has the result so far and can resume. With a folder as `checkpoint`,
    finished replicates are also kept there until the study ends, and the same call goes on from them.
    """
    started = time.perf_counter()
    replicates = check_count("replicates", replicates, 1, MAX_REPLICATES)
    if isinstance(graph, Survey):
        if regressor is None and design is not None and not isinstance(design, Design):
            design, regressor = None, design
        _refuse_beside_survey(design=design, labels=labels, estimate=estimate or None, client=client)
        designs: list[tuple[str, Any]] = [(graph.scope, graph)]
        population = None
    else:
        designs, population = _named("design", design, Design, repr), check_graph(graph)
    holdout, count = Holdout.of(test_size), int(test_size) if isinstance(test_size, Integral) else None
    if labels is not None and check_count("labels", labels, 2) and test_size is not None and count is None:
        raise InputError("test_size must be a count beside labels, as no member is hidden", "test_size", "labels")
    regressor = ConformalRegressor() if regressor is None else regressor
    named = _named("regressor", regressor, ConformalEstimator, _model_name, lambda each: each.pipeline().score.label)
    estimators = [estimator for _, estimator in named]
    random_state = estimators[0].random_state if random_state is None else random_state
    if checkpoint is not None and random_state is None:
        raise InputError("checkpoint needs a random_state, or no later call is the same", "checkpoint", "random_state")
    streams = Streams.of(random_state)
    inputs = Inputs(population, X, y, ids, features, estimators, holdout, streams, labels, _estimate_level(estimate))
    plans = [each for _, each in designs]
    saved = None if checkpoint is None else Checkpoint(checkpoint, (inputs, plans, replicates))
    # Every design is checked before the first one runs.
    runners = inputs.prepare(plans)

    def summarise(results: list[list[Records]], device: str) -> StudyResult:
        arms = [
            _arm(design_name, model_name, subject, runner, records, count)
            for (design_name, _), runner, of_design in zip(designs, runners, results, strict=True)
            for (model_name, _), subject, records in zip(named, runner.subjects, of_design, strict=False)
        ]
        for arm in arms:
            if not arm.records["test_size"].any():
                cause = "leaves no labelled node to test" if arm.records["sample_size"].any() else "is empty"
                raise InputError(f"the sample of {arm.design} {cause} in every replicate")
        about = f"{target_name(runners[0].subjects[0].data)} in {_data_name(graph)}"
        return StudyResult(arms, device, streams.state, time.perf_counter() - started, about, labels)

    return Run(runners, plans, replicates, saved, client, progress, summarise).finish()


def _refuse_beside_survey(**given: Any) -> None:
    if name := next((name for name, value in given.items() if value is not None), None):
        raise InputError(f"{name} needs a graph to sample from; a survey's study only rechecks its answers", name)


def _estimate_level(estimate: Any) -> float | Literal[False] | None:
    if estimate is None or isinstance(estimate, bool):
        return estimate and ESTIMATE_LEVEL
    return check_share("estimate", estimate)


def _data_name(source: Graph | Survey) -> str:
    if isinstance(source, Survey):
        return f"a survey of {len(source.recruited.nodes.values):,} respondents"
    return f"a graph of {source.n_nodes:,} nodes and {source.n_edges:,} edges"


def _arm(design: str, model: str, subject: Subject, runner: Replicates, records: Records, tests: int | None) -> Arm:
    levels, classes = [float(level) for level in subject.pipeline.levels], subject.data.classes
    notes, labels = list(subject.notes), runner.inputs.labels
    if tests is not None and (cut := records["test_size"][records["test_size"] < tests]).size:
        notes.append(
            f"{design}: {tests:,} test nodes were asked for, but {len(cut):,} replicates have fewer, {cut.mean():,.0f} "
            "on average. A sample hides at most half of its labelled members."
        )
    if labels is not None and subject.data.graph is None:
        notes.append(f"As in the field, the model of {design} does not see the graph.")
    if runner.estimate and "estimate_error" not in records:
        notes.append(f"{design} says nothing of the population, so it has no estimate.")
    return Arm(
        design, model, subject.pipeline.score.label, levels, records, [] if classes is None else classes.tolist(),
        notes, runner.has_degrees,
    )  # fmt: skip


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
