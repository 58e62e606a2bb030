"""The pipeline on one sample, and the words for what it did."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gpucp.backend import Array, get_device, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.conformal.answer import Answer, NewNodes
from gpucp.conformal.differences import find_differences
from gpucp.conformal.guarantee import Guarantee, by_first_reason, count_unsupported, left_out_remarks
from gpucp.conformal.landmarks import Landmarks
from gpucp.conformal.pipeline import Pipeline
from gpucp.conformal.response import model_response
from gpucp.conformal.rotation import together
from gpucp.designs.batch import Batch
from gpucp.designs.data import NodeData, Status
from gpucp.designs.folds import Fold, Folds
from gpucp.designs.sample import Sample
from gpucp.errors import InputError, name_some
from gpucp.tables.encoded import Covariates


def fit_sample(pipeline: Pipeline, sample: Sample, data: NodeData, streams: Streams) -> tuple[Answer, NewNodes]:
    """`pipeline` and `data` have been prepared."""
    answer, new_nodes = _fit(pipeline, sample, data, streams)
    # New nodes need other weights than the members do, and cannot have the members' ties or waves.
    if (outward := sample.outward(data)) is None or not _suits(pipeline, outward.sample.batch, outward.data):
        return answer, new_nodes
    _, new_nodes = _fit(pipeline, outward.sample, outward.data, streams)
    if outward.without_degrees is None or pipeline.model.runs_users_code:
        return answer, new_nodes
    return answer, replace(_fit(pipeline, outward.sample, outward.without_degrees, streams)[1], with_degrees=new_nodes)


def _suits(pipeline: Pipeline, batch: Batch, data: NodeData) -> bool:
    try:
        pipeline.check(batch, data)
    except InputError:
        return False
    return True


def _fit(pipeline: Pipeline, sample: Sample, data: NodeData, streams: Streams) -> tuple[Answer, NewNodes]:
    batch, host = sample.batch.beside(data), get_device("cpu")
    pipeline.check(batch, data)
    outside, split, level = pipeline.outside(data, batch, streams), pipeline.split(), float(max(pipeline.levels))
    folds = batch.folds(data, split.beside(len(outside)), streams)
    train, calibration, test = _on_host(folds)
    screening, screened = pipeline.screen(data, np.union1d(train, calibration), test, folds.calibration)
    response = model_response(data, batch, folds, screening, level)
    if response.odds and split.thrift:  # uneven weights need all of calibration's share
        folds = batch.folds(data, replace(split, thrift=None), streams)
        response = model_response(data, batch, folds, screening, level)
    weighed = response.weigh(data, folds.calibration, True), response.weigh(data, folds.test)
    folds, data = Folds(together(folds.train, Fold(Ragged.single(data.device.asarray(outside)))), *weighed), screened
    _, calibration, test = _on_host(folds)
    fitted = pipeline.fit(data, batch, folds, streams)

    encoder, trains = data.covariates.encoder, pipeline.model.trains
    within = ("group",) * (fitted.groups.count > 1) + ("class",) * bool(fitted.strata and fitted.strata.count > 1)
    left_out = _left_out(data, batch.left_out(data, sample.scope), test)
    borrowed = [f"Of the training nodes, {len(outside):,} are outside {sample.scope}."] * (len(outside) > 0)
    remarks = (*borrowed, *fitted.notes(), *batch.remarks(data))
    assumed = dict.fromkeys([*sample.notes, *data.notes(), *data.absent_notes(batch.nodes.values)])
    guarantee = Guarantee(
        pipeline.qualify(response.qualify(batch.promise(sample.scope))), within,
        int(pipeline.n_training(folds)[0]), len(calibration), len(test),
        tuple(encoder.names), (*screening.notes() * trains, *response.warnings, *pipeline.warnings()),
        (*remarks, *assumed, *_stranger_remarks(data), *left_out_remarks(left_out)),
        count_unsupported(folds.test),
    )  # fmt: skip
    # On the host, so that a fitted estimator loads anywhere.
    answer = Answer.of(data, folds.test, host.move(fitted.predict(data, folds.test)), guarantee, left_out)

    reach = batch.reach(data, pipeline.split(), sample.scope)
    # A member's network features count its ties among the others, and a new node's count one more member.
    leans_on_others = pipeline.features.names() or pipeline.score.uses_graph
    promise = pipeline.qualify(response.qualify(reach.promise.weakened() if leans_on_others else reach.promise))
    encoder = encoder if trains else replace(encoder, columns=[])
    kept = host.move(fitted.for_new_nodes(data))
    guarantee, complete = replace(guarantee, promise=promise, remarks=remarks), _complete_columns(data, calibration)
    reads_ids = reach.reads_ids or leans_on_others or pipeline.enrichment.graph is not False or response.odds
    landmarks = Landmarks.of(data) if reads_ids and data.ties is not None and data.ties.n_edges else None
    return answer, NewNodes(
        kept, pipeline.model, reach, response, encoder, complete, guarantee, data.classes,
        landmarks=landmarks, skipped=_unlike_skipped(data, batch),
    )  # fmt: skip


def _unlike_skipped(data: NodeData, batch: Batch) -> dict[str, Array]:
    """Members without a row cannot be weighted for, but the graph can show that they need it."""
    sampled = to_host(batch.nodes.values)
    labelled, absent = (sampled[data.host_status[sampled] == each] for each in (Status.LABELLED, Status.NO_ROW))
    if batch.members is None or not find_differences(data, Covariates.none(data.n_nodes), labelled, absent):
        return {}
    reason = "they had no row in the fit and are unlike its labelled nodes; fit again with their rows, without a target"
    return {reason: data.node_ids.take(np.unique(absent))}


def _left_out(data: NodeData, reasons: Mapping[str, Array], test: Array) -> dict[str, Array]:
    """The ids of the unlabelled nodes that are not predicted, by reason."""
    missing = data.host_status == Status.UNLABELLED
    missing[test] = False
    return by_first_reason(data.node_ids.values, {reason: mask & missing for reason, mask in reasons.items()})


def _on_host(folds: Folds) -> list[Array]:
    return [to_host(fold.nodes.values) for fold in (folds.train, folds.calibration, folds.test)]


def _complete_columns(data: NodeData, nodes: Array) -> tuple[str, ...]:
    with_gaps = set(np.unique(data.covariates.gaps(nodes)[1]).tolist())
    return tuple(name for i, name in enumerate(data.covariates.encoder.columns) if i not in with_gaps)


def _stranger_remarks(data: NodeData) -> list[str]:
    if not len(strangers := data.table.source.strangers(data.node_ids)):
        return []
    where = "the sample" if data.graph is None else "the graph"
    return [f"Left out {len(strangers):,} rows of the table that are not in {where}: {name_some(strangers)}."]
