"""The rows that a model sees: covariates, then network features, with gaps filled from the training fold."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpucp.backend import Array, Grid
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.designs.data import Population
from gpucp.designs.folds import Fold, Folds, Members
from gpucp.designs.walk_folds import Walks
from gpucp.embedding.spectral import embed
from gpucp.errors import InputError, check_count
from gpucp.graph.edges import check_flag
from gpucp.graph.subgraphs import induce, induced_degrees

# Coverage does not depend on a feature's accuracy, so this is looser than the embedding's default.
EMBEDDING_TOLERANCE = 1e-4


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

    def check(self, batch: Members | Walks, has_edges: bool) -> None:
        """Refuse features that void the guarantee, or that need edges nobody observed."""
        induced = [name for name in self.names() if name != "degree" or isinstance(batch, Members)]
        if induced and isinstance(batch, Walks):
            raise InputError(
                f"{induced[0]} cannot be used under a walk: it comes from the subgraph of the sampled nodes, and "
                "the unvisited nodes that get intervals are not in it, so the guarantee would not hold"
            )
        if induced and not has_edges:
            raise InputError(
                f"{induced[0]} needs every tie among the members, and a recruitment table shows only who "
                "recruited whom; use a reported network size as a covariate instead"
            )


@dataclass(frozen=True)
class FeatureRows:
    train: Ragged
    calibration: Ragged
    test: Ragged


def feature_rows(
    wanted: NetworkFeatures, population: Population, batch: Members | Walks, folds: Folds,
    train_targets: Array | None, streams: Streams,
) -> FeatureRows:  # fmt: skip
    """`train_targets`, a matrix with a row per training node, is all that this sees of the response."""
    xp = population.device.xp
    network = None
    if isinstance(batch, Members) and wanted.names():
        network = batch.label_free_features.get(wanted)
        if network is None:
            network = _member_features(wanted, population, batch, folds.train, train_targets, streams)
        if not wanted.neighbor_labels:
            batch.label_free_features[wanted] = network

    def rows_of(fold: Fold) -> Ragged:
        if isinstance(batch, Walks) and wanted.degree:
            return _gather(population, fold.nodes, fold.nodes.values.astype(np.int64), population.degrees[:, None])
        return _gather(population, fold.nodes, fold.positions, network)

    rows = [rows_of(fold) for fold in (folds.train, folds.calibration, folds.test)]
    if population.has_gaps or wanted.neighbor_covariates or wanted.neighbor_labels:
        means = column_means(rows[0])
        rows = [r.with_values(xp.where(xp.isnan(r.values), means.take(r.segments(), axis=0), r.values)) for r in rows]
    return FeatureRows(*rows)


def column_means(rows: Ragged) -> Array:
    """For each segment and column, the mean of what is not NaN, or 0."""
    width = rows.values.shape[1]
    means: Array = rows.device.xp.empty((len(rows), width))
    grid = Grid(len(rows) * width, team=128)  # a team that followed the batch would change the sums' rounding
    rows.device.launch(
        "features/features.column_means", grid, offsets=rows.offsets, rows=rows.values, width=width, means=means
    )
    return means


def _member_features(
    wanted: NetworkFeatures,
    population: Population,
    batch: Members,
    train: Fold,
    train_targets: Array | None,
    streams: Streams,
) -> Array:
    """A row per member, or per member of one period where samples repeat and no label is used."""
    xp, members = population.device.xp, batch.nodes
    if batch.period and batch.period < len(members) and not wanted.neighbor_labels:
        offsets = members.offsets[: batch.period + 1]
        members = Ragged(offsets, members.values[: int(offsets[-1])])
    if wanted.names() == ["degree"]:
        return induced_degrees(population.graph, members).astype(np.float64)[:, None]

    subgraphs, blocks = induce(population.graph, members), []
    if wanted.degree:
        blocks.append(subgraphs.degrees.astype(np.float64)[:, None])
    if wanted.embedding:
        blocks.append(embed(subgraphs, wanted.embedding, streams, EMBEDDING_TOLERANCE).positions)
    if wanted.neighbor_covariates:
        blocks.append(subgraphs.neighbor_means(members.gather(population.X).values))
    if train_targets is not None:
        labels = xp.full((len(members.values), train_targets.shape[1]), np.nan)
        labels[train.positions] = train_targets
        blocks.append(subgraphs.neighbor_means(labels))
    features: Array = xp.concatenate(blocks, axis=1)
    return features


def _gather(population: Population, nodes: Ragged, positions: Array | None, network: Array | None) -> Ragged:
    n_rows, n_covariates = len(nodes.values), population.X.shape[1]
    period, n_network = (1, 0) if network is None else network.shape
    rows = population.device.xp.empty((n_rows, n_covariates + n_network))
    population.device.launch(
        "features/features.gather_rows", Grid(items=n_rows),
        nodes=nodes.values, n_rows=n_rows, covariates=population.X, n_covariates=n_covariates,
        positions=positions, period=period, network=network, n_network=n_network, rows=rows,
    )  # fmt: skip
    return nodes.with_values(rows)
