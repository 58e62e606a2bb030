"""The paper's network features, which come from the subgraph that a sample's members induce."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored
from gpucp.backend.streams import Streams
from gpucp.designs.batch import Batch
from gpucp.designs.data import NodeData
from gpucp.designs.folds import Fold
from gpucp.embedding.spectral import embed_as_features
from gpucp.errors import InputError, check_count
from gpucp.features.rows import Block, Features, Rows
from gpucp.features.ties import TiesToMembers, TieSums, means_over_ties
from gpucp.graph.edges import check_flag
from gpucp.graph.subgraphs import Subgraphs, induce, induced_degrees
from gpucp.tables.matrix import Dense, Matrix

DEGREE = "network_degree"


@dataclass(frozen=True)
class NetworkFeatures:
    degree: bool = False
    embedding: int = 0
    neighbor_covariates: bool = False
    neighbor_labels: bool = False

    def __post_init__(self) -> None:
        check_count("embedding", self.embedding)
        for name in ("degree", "neighbor_covariates", "neighbor_labels"):
            check_flag(name, getattr(self, name))

    def names(self) -> list[str]:
        return [name for name, wanted in vars(self).items() if wanted]

    def check(self, batch: Batch, data: NodeData) -> None:
        """Refuse features that void the guarantee, or that need edges nobody observed."""
        induced = [name for name in self.names() if name != "degree" or batch.members is not None]
        if induced and batch.members is None:
            raise InputError(
                f"{induced[0]} cannot be used under a walk: it comes from the subgraph of the sampled nodes, and "
                "the unvisited nodes that get intervals are not in it, so the guarantee would not hold",
                induced[0],
            )
        if induced and data.graph is None:
            raise InputError(
                f"{induced[0]} needs every tie among the members, and a recruitment table shows only who "
                "recruited whom; use a reported network size as a covariate instead",
                induced[0],
            )

    def build(
        self, data: NodeData, batch: Batch, train: Fold, targets: Array | None, streams: Streams, shared: dict[Any, Any]
    ) -> Features:
        """`targets`, a matrix with a row per training node, is all that this sees of the response.

        `shared` holds what other pipelines have built on this batch without labels.
        """
        if batch.members is None or not self.names():
            return OwnDegree() if self.degree else CovariatesAlone()
        if targets is not None:
            return self._induced(data, batch.members, streams, train, targets)
        if (self, data.covariates) not in shared:
            members = batch.members
            if batch.period and batch.period < len(members):
                offsets = members.offsets[: batch.period + 1]
                members = Ragged(offsets, members.values[: int(offsets[-1])])
            shared[self, data.covariates] = self._induced(data, members, streams, train, None)
        features: Features = shared[self, data.covariates]
        return features

    def _induced(
        self, data: NodeData, members: Ragged, streams: Streams, train: Fold, targets: Array | None
    ) -> Induced:
        graph = data.require_graph(self.names()[0])
        if self.names() == ["degree"]:
            return Induced(members, [_Degree.of(induced_degrees(graph, members))])
        subgraphs, parts = induce(graph, members), list[_Part]()
        if self.degree:
            parts.append(_Degree.of(subgraphs.degrees))
        if self.embedding:
            embedding = embed_as_features(subgraphs, self.embedding, streams)
            names = [f"embedding_{i}" for i in range(embedding.positions.shape[1])]
            parts.append(_Positions(Block(names, Dense(embedding.positions), True), embedding.eigenvalues))
        if self.neighbor_covariates:
            names = [f"neighbor_{name}" for name in data.covariates.encoder.names]
            parts.append(_Means.of(names, subgraphs, _covariates_of(data, members)))
        if targets is not None:
            labels = data.device.xp.full((len(members.values), targets.shape[1]), np.nan)
            labels[train.positions] = targets
            parts.append(_Means.of([f"neighbor_labels_{i}" for i in range(targets.shape[1])], subgraphs, Dense(labels)))
        return Induced(members, parts)


@stored("covariates alone")
@dataclass(frozen=True)
class CovariatesAlone(Features):
    def rows(self, data: NodeData, fold: Fold) -> Rows:
        return Rows(data, fold.nodes, fold.positions)


@stored("own degree")
@dataclass(frozen=True)
class OwnDegree(Features):
    """The degree in the whole graph, or as reported."""

    def rows(self, data: NodeData, fold: Fold) -> Rows:
        return Rows(data, fold.nodes, fold.positions, [Block([DEGREE], Dense(data.degrees[:, None]))])


@dataclass(frozen=True)
class Induced(Features):
    """A row for each member, or for each member of one period where samples repeat."""

    members: Ragged
    parts: Sequence[_Part]

    def rows(self, data: NodeData, fold: Fold) -> Rows:
        return Rows(data, fold.nodes, fold.positions, [part.block for part in self.parts])

    def for_new_nodes(self, data: NodeData) -> Features:
        sums = [each for part in self.parts for each in part.over_ties()]
        return TiesToMembers(data.node_ids.take(self.members.values), sums)


@dataclass(frozen=True)
class _Degree:
    block: Block

    @classmethod
    def of(cls, degrees: Array) -> _Degree:
        return cls(Block([DEGREE], Dense(degrees.astype(np.float64)[:, None]), True))

    def over_ties(self) -> list[TieSums]:
        return [TieSums(self.block.names, np.ones(self.block.matrix.shape))]


@dataclass(frozen=True)
class _Positions:
    block: Block
    eigenvalues: Array

    def over_ties(self) -> list[TieSums]:
        """A position is the sum of the neighbours' over the eigenvalue: Au = λu, or Av = σu and Aᵀu = σv."""
        eigenvalues, names, positions = to_host(self.eigenvalues)[0], self.block.names, self.block.matrix.on_host()
        d, divisors = len(eigenvalues), np.where(eigenvalues == 0, np.inf, eigenvalues)
        outgoing = TieSums(names[:d], positions[:, -d:] / divisors)
        return (
            [outgoing]
            if len(names) == d
            else [outgoing, TieSums(names[d:], positions[:, :d] / divisors, incoming=True)]
        )


@dataclass(frozen=True)
class _Means:
    block: Block
    values: Matrix

    @classmethod
    def of(cls, names: list[str], subgraphs: Subgraphs, values: Matrix) -> _Means:
        if isinstance(values, Dense):
            return cls(Block(names, Dense(subgraphs.neighbor_means(values.values), has_gaps=True), True), values)
        means = Matrix.of(means_over_ties(_side_by_side(subgraphs), values.on_host()), subgraphs.device)
        return cls(Block(names, means, True), values)

    def over_ties(self) -> list[TieSums]:
        return [TieSums(self.block.names, self.values.on_host(), averaged=True)]


_Part = _Degree | _Positions | _Means


def _covariates_of(data: NodeData, members: Ragged) -> Matrix:
    if data.X.is_sparse:
        return Matrix.of(data.X.on_host()[to_host(members.values)], data.device)
    return Dense(Rows(data, members).matrix.values)


def _side_by_side(subgraphs: Subgraphs) -> Any:
    """All the subgraphs as one SciPy matrix."""
    from scipy.sparse import csr_array

    indptr, offsets = to_host(subgraphs.indptr), to_host(subgraphs.members.offsets)
    indices = to_host(subgraphs.indices) + np.repeat(offsets[:-1], np.diff(indptr[offsets]))
    return csr_array((np.ones(len(indices)), indices, indptr), shape=(offsets[-1],) * 2)
