"""Diffused prediction sets (Zargarbashi, Antonelli and Bojchevski, 2023): a node's scores lean on its neighbours'."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.backend.state import stored
from gpucp.backend.streams import Streams
from gpucp.conformal.scores import Scorer
from gpucp.conformal.set_scores import ClassScores, SetScore, check_fraction
from gpucp.designs.data import NodeData
from gpucp.errors import InputError
from gpucp.features.rows import Rows
from gpucp.features.surroundings import mutual_ties
from gpucp.graph.diffusion import neighbor_means
from gpucp.models.base import Model, Training
from gpucp.tables.ids import NodeIds


@stored("daps score")
@dataclass(eq=False)
class DAPS(SetScore):
    """1 − `weight` times a node's `base` score, plus `weight` times the mean of its neighbours' scores."""

    weight: float = 0.5
    base: Any = "aps"

    name = "daps"
    uses_graph = True

    def check(self, data: NodeData) -> None:
        check_fraction("weight", self.weight)
        if self._base.uses_graph:
            raise InputError(f"base must be a score of a node by itself, got {self._base.label}", "base")
        self._base.check(data)

    def scores(self, probabilities: Array, uniforms: Array) -> Array:
        return self._base.scores(probabilities, uniforms)

    def fit(self, model: Model, training: Training, level: float) -> Scorer:
        assert training.everyone is not None
        own, rows = self._base.fit(model, training, level), training.everyone()
        data, scores = rows.data, cast(ClassScores, own.view(rows, training.streams)).of_class
        xp = data.device.xp
        fields = xp.zeros((len(rows.nodes), data.n_nodes, scores.shape[1] + 1), np.float32)
        fields[rows.nodes.segments(), rows.nodes.values] = xp.concatenate([scores, xp.ones((len(scores), 1))], axis=1)
        return Diffused(own, float(self.weight), KnownIds(data.node_ids.values), fields)

    @property
    def _base(self) -> SetScore:
        return SetScore.of(self.base)


@stored("known ids")
@dataclass(frozen=True)
class KnownIds:
    values: Array

    def reindexed(self, fields: Array, data: NodeData) -> Array:
        """Fields of these nodes as fields of the data's, with zeros for those that are new."""
        if data.node_ids.values is self.values:
            return fields
        places = data.device.asarray(NodeIds(to_host(self.values)).find(data.node_ids.values))
        known: Array = fields.take(data.device.xp.maximum(places, 0), axis=1) * (places >= 0)[:, None]
        return known


@stored("diffused")
@dataclass(frozen=True)
class Diffused(Scorer):
    own: Scorer
    weight: float
    ids: KnownIds
    # For each replicate and node: its scores, and then 1 if it has any.
    fields: Array

    def view(self, rows: Rows, streams: Streams) -> ClassScores:
        data, own = rows.data, cast(ClassScores, self.own.view(rows, streams))
        xp, ties = data.device.xp, mutual_ties(data.ties or data.require_graph("the daps score"))
        means = neighbor_means(ties, self.ids.reindexed(self.fields, data), rows.nodes).astype(np.float64)
        sums, scored = means[:, :-1], means[:, -1:]
        around = xp.where(scored > 0, sums / xp.where(scored > 0, scored, 1), own.of_class)
        return replace(own, of_class=(1 - self.weight) * own.of_class + self.weight * around)

    def notes(self) -> list[str]:
        return self.own.notes()
