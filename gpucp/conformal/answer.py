"""What a fit keeps: its answer for the sample's own test nodes, and what it needs to answer for new ones."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpucp.backend import Array, get_device, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored
from gpucp.conformal.guarantee import Guarantee, by_first_reason, count_unsupported
from gpucp.conformal.landmarks import Landmarks
from gpucp.conformal.output import Either, Output
from gpucp.conformal.pipeline import FittedPipeline
from gpucp.conformal.response import Response
from gpucp.designs.data import NodeData
from gpucp.designs.folds import Fold
from gpucp.designs.promise import Reach
from gpucp.errors import InputError, name_some
from gpucp.graph.graph import Graph, check_graph
from gpucp.models.base import Model
from gpucp.tables.encoded import Encoder
from gpucp.tables.ids import NodeIds
from gpucp.tables.join import Table


@stored("answer")
@dataclass(frozen=True)
class Answer:
    """For some nodes, on the host."""

    nodes: Array
    output: Output
    guarantee: Guarantee
    device: str
    degrees: Array | None = None
    # Ids by reason: those of `nodes` that the data cannot support, and the unlabelled nodes that are not in `nodes`.
    unsupported: Mapping[str, Array] = field(default_factory=dict)
    left_out: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def of(
        cls, data: NodeData, fold: Fold, output: Output, guarantee: Guarantee, left_out: Mapping[str, Array]
    ) -> Answer:
        nodes = data.node_ids.take(fold.nodes.values)
        degrees = to_host(data.degrees.take(fold.nodes.values)) if data.has_degrees else None
        return cls(
            nodes, output, guarantee, data.device.name, degrees, by_first_reason(nodes, fold.unsupported), left_out
        )

    def require_nodes(self) -> Answer:
        if len(self.nodes):
            return self
        others = "".join(
            f"; {len(ids):,} lack it, but {why} ({name_some(ids, 3)})" for why, ids in self.left_out.items()
        )
        raise InputError(
            f"there is nobody to predict: the target is known for every node that the design covers{others}. "
            "Leave the target empty for the nodes to predict, or name new nodes with X=",
            "X=",
        )


@stored("new nodes")
@dataclass(frozen=True)
class NewNodes:
    fitted: FittedPipeline
    model: Model
    reach: Reach
    response: Response
    encoder: Encoder
    # The covariates that no calibration node lacked.
    complete: tuple[str, ...]
    # As it is for the sample's own nodes, but with the promise for new ones.
    guarantee: Guarantee
    classes: Array | None
    # The fit that also has the reported degree as a covariate, for the nodes that have one.
    with_degrees: NewNodes | None = None
    # None where it does not matter which node a row is.
    landmarks: Landmarks | None = None
    # Ids by reason: members that had no row, and for whom the calibration nodes cannot stand.
    skipped: Mapping[str, Array] = field(default_factory=dict)

    def answer(self, X: Any, ids: Any, graph: Graph | None, groups: Any) -> Answer:
        table, graph = Table.of(X, None, ids), None if graph is None else check_graph(graph)
        if not len(table.node_ids()):
            raise InputError("there is nobody to predict: the table of new nodes has no rows")
        if self.landmarks:
            self.landmarks.check(table, graph)
        data = self._bind(table, graph, groups)
        device, asked = data.device, data.table.in_row_order()
        fold = self.reach.admit(data, Ragged.single(device.asarray(asked, np.int32)))
        skipped = {why: NodeIds(ids).find(data.node_ids.take(asked)) >= 0 for why, ids in self.skipped.items()}
        fold = replace(fold, unsupported={**fold.unsupported, **device.move(skipped)})
        if sum((outside := count_unsupported(fold)).values()) == len(asked):
            raise InputError(f"this fit cannot cover these nodes: {'; '.join(outside)}")
        (fold, output), used = self._predict(data, fold), self.guarantee
        if self.with_degrees and graph is None and (known := ~np.isnan(to_host(data.columns["degree"])[asked])).any():
            other = self.with_degrees._bind(table, graph, groups)
            _, informed = self.with_degrees._predict(other, self.with_degrees.reach.admit(other, fold.nodes))
            output, used = Either.of(known, informed, output), self.with_degrees.guarantee
        remarks = (*used.remarks, *self.reach.remarks(data), *data.notes())
        nodes, promise = data.node_ids.take(asked), self.guarantee.promise
        guarantee = replace(
            self.guarantee, promise=promise.weakened() if self.fitted.are_approximate(nodes) else promise,
            n_predicted=len(asked), covariates=used.covariates, remarks=remarks, unsupported=count_unsupported(fold),
        )  # fmt: skip
        return Answer.of(data, fold, output, guarantee, {})

    def _predict(self, data: NodeData, fold: Fold) -> tuple[Fold, Output]:
        lacking = self._lacking(data, to_host(fold.nodes.values))
        fold = self.response.weigh(data, replace(fold, unsupported={**fold.unsupported, **lacking}))
        return fold, get_device("cpu").move(data.device.move(self.fitted).predict(data, fold))

    def _bind(self, table: Table, graph: Graph | None, groups: Any) -> NodeData:
        if graph is None:
            node_ids, device = table.node_ids(), get_device()
        else:
            graph = graph.with_nodes(table.node_ids().values)
            node_ids, device = graph.node_ids, graph.device
        data = replace(NodeData.bind(table.join(node_ids, self.encoder), device, graph), classes=self.classes)
        return self.fitted.groups.prepare_new(self.model.prepare_new(self.reach.complete(data)), groups)

    def _lacking(self, data: NodeData, asked: Array) -> dict[str, Array]:
        """Calibration has shown nothing of how the model does with a filled gap in these columns."""
        rows, columns = data.covariates.gaps(asked)
        names = np.array(self.encoder.columns, object)
        unmet = np.isin(names, self.complete)[columns] if len(rows) else np.zeros(0, bool)
        if not unmet.any():
            return {}
        reason = f"they lack {name_some(names[np.unique(columns[unmet])])}, which every calibration node had"
        return {reason: data.device.asarray(np.bincount(rows[unmet], minlength=len(asked)) > 0)}
