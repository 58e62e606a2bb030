"""Features that are derived for a fit: condensed covariates, and what the whole graph and the training labels say."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, cast
from weakref import WeakKeyDictionary

import numpy as np

from gpucp.backend import Array, device_of, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored
from gpucp.designs.data import NodeData
from gpucp.designs.folds import Fold
from gpucp.errors import InputError, name_some
from gpucp.features.profile import Profile
from gpucp.features.ranges import Ranges
from gpucp.features.relevance import Relevance, Shortlist
from gpucp.features.rows import Block, Features, Rows, by_row
from gpucp.features.surroundings import Surroundings, mutual_ties
from gpucp.graph.csr import Csr
from gpucp.graph.graph import Graph
from gpucp.models.auto import CLASS_COLUMNS, class_columns
from gpucp.models.base import Training
from gpucp.models.label_spread import LabelSpread, steps_for
from gpucp.models.powers import Scales
from gpucp.models.ridge import fit_ridge
from gpucp.tables.encoded import Covariates
from gpucp.tables.ids import NodeIds
from gpucp.tables.matrix import Dense

# Of a wide table, so many columns may stand beside its components. They are chosen in rounds, each on what those
# before it leave unexplained.
CHOSEN_COLUMNS, ROUNDS = 36, 3


@dataclass(frozen=True)
class Enrichment:
    """What a pipeline wants."""

    # Whether the model takes the covariates' profile in their place.
    condensed: bool = False
    # None uses the graph if there is one.
    graph: bool | None = False

    def check(self, data: NodeData) -> None:
        if self.graph and data.ties is None:
            raise InputError("graph_features needs a graph, and this sample has none", "graph_features")

    def build(self, features: Features, train: Fold, training: Training) -> Features:
        """`features` with these added. `training` is all that this sees of the response."""
        data, nodes = training.rows.data, train.nodes
        if not self.condensed and not self._uses_graph(data):
            return features
        if self.condensed:
            data.covariates.require_numbers()
        common, scales = _Common.of(data), None if data.n_classes else Scales.of(nodes.with_values(training.y))
        targets = class_columns(training.y, data.n_classes) if scales is None else scales.candidates()
        own = OwnColumns.of(data, common.profile, nodes, targets)
        enriched = _Enriched(features, common, own, self.condensed)
        if not self._uses_graph(data):
            return enriched
        ranges = Ranges.of(Rows(data, nodes, own=[common.graph_block]).matrix, common.surroundings.n_own)
        graph = replace(common.graph_block, ranges=ranges)
        rows = Rows(data, nodes, None, [graph], own.blocks(data, nodes, common.own_block)).matrix
        errors = targets - fit_ridge(rows, targets).left_out if scales is None else scales.choose(rows)[1][:, None]
        spread, columns = LabelSpread.of(common.ties, nodes, errors)
        both = ranges, Ranges.of(nodes.with_values(columns))
        return replace(enriched, spread=spread, train=nodes, train_columns=columns, ranges=both)

    def memory(self, data: NodeData) -> tuple[int, int]:
        """About the columns that it gives the model, and the bytes that a replicate takes whatever its rows."""
        graph, n_targets = self._uses_graph(data), min(data.n_classes, CLASS_COLUMNS) + 2
        if not self.condensed and not graph:
            return 0, 0
        profile = _Common.of(data).profile
        width = (len(profile.names) + 2) * (1 + 2 * graph) + CHOSEN_COLUMNS * profile.is_wide + 2 * n_targets
        wide = 40 * n_targets * len(data.covariates.encoder.names)
        return width, 8 * width * width + wide + graph * 8 * n_targets * data.n_nodes

    def _uses_graph(self, data: NodeData) -> bool:
        return self.graph is not False and data.ties is not None and data.ties.n_edges > 0


class _Common:
    """The label-free work on one table and graph, which all replicates and estimators share."""

    _known: ClassVar[WeakKeyDictionary[Covariates, _Common]] = WeakKeyDictionary()
    _lock = threading.RLock()

    def __init__(self, data: NodeData) -> None:
        self.graph, self.device, self.has_row = data.ties, data.device, data.table.has_row
        self.profile = Profile.of(data)
        self.own_block = _profile_block(self.profile, data)

    @classmethod
    def of(cls, data: NodeData) -> _Common:
        with cls._lock:
            common = cls._known.get(data.covariates)
            if common is None or common.graph is not data.ties or common.device is not data.device:
                common = cls._known[data.covariates] = cls(data)
            return common

    @cached_property
    def ties(self) -> Csr:
        return mutual_ties(self._graph)

    @cached_property
    def surroundings(self) -> Surroundings:
        covariates = _tame(self.profile, self.own_block)
        return Surroundings.of(self._graph, self.ties, covariates, self.device.asarray(self.has_row))

    @property
    def graph_block(self) -> Block:
        with self._lock:
            return self._graph_block

    @cached_property
    def _graph_block(self) -> Block:
        names = self.surroundings.names([self.profile.names[i] for i in self.profile.tame])
        self.device.check_fits(16 * len(names) * len(self.has_row), "the graph features")
        return Block(names, Dense(self.surroundings.columns()))

    @property
    def _graph(self) -> Graph:
        assert self.graph is not None
        return self.graph


@stored("own columns")
@dataclass(frozen=True)
class OwnColumns:
    """A node's profile, and of a wide table the columns that stood out in training."""

    profile: Profile
    chosen: Shortlist | None

    @classmethod
    def of(cls, data: NodeData, profile: Profile, train: Ragged, targets: Array) -> OwnColumns:
        if not profile.is_wide:
            return cls(profile, None)
        centres, errors = data.device.asarray(np.tile(profile.taming.centres, (len(train), 1))), targets
        rows, chosen = Rows(data, train, own=[Block(data.covariates.encoder.names, data.numbers)]), None
        for _ in range(ROUNDS):
            if chosen is not None:
                errors = targets - fit_ridge(train.with_values(_picked(data, train, profile, chosen)), targets).left_out
            relevance = Relevance(train.with_values(errors), centres)
            for piece in rows.pieces():
                relevance.add(piece.matrix)
            chosen = Shortlist.of(relevance.scores(), CHOSEN_COLUMNS // ROUNDS).after(chosen)
        return cls(profile, chosen)

    def blocks(self, data: NodeData, nodes: Ragged, profile: Block) -> list[Block]:
        if self.chosen is None:
            return [profile]
        names = [data.covariates.encoder.names[i] for i in to_host(self.chosen.columns[0])]
        return [profile, Block(names, Dense(_picked(data, nodes, self.profile, self.chosen)), by_row=True)]


@dataclass(frozen=True)
class _Enriched(Features):
    features: Features
    common: _Common
    own: OwnColumns
    condensed: bool
    spread: LabelSpread | None = None
    train: Ragged | None = None
    train_columns: Array | None = None
    # Of the graph's columns and of the labels'.
    ranges: Sequence[Ranges] = ()

    def rows(self, data: NodeData, fold: Fold) -> Rows:
        rows = self.features.rows(data, fold)
        if self.condensed:
            rows = replace(rows, own=self.own.blocks(data, fold.nodes, self.common.own_block))
        if self.spread is None:
            return rows
        columns = self.train_columns if fold.nodes is self.train else None
        columns = self.spread.at(self.common.ties, fold.nodes) if columns is None else columns
        labels = Block(self.spread.names(), Dense(columns), by_row=True)
        return replace(rows, network=[*rows.network, *_held([self.common.graph_block, labels], self.ranges)])

    def notes(self) -> list[str]:
        lines, profile = self.features.notes(), self.own.profile
        if self.own.chosen is not None and self.condensed:
            count = int(to_host(self.own.chosen.stands_out).sum())
            lines.append(f"The covariates became {len(profile.names)} components, beside {count} that stood out.")
        if self.spread is not None:
            lines.append(
                "From the graph: degree, PageRank, means over one and two hops, and the training labels diffused "
                f"over {steps_for(self.common.ties)} steps."
            )
        return lines

    def for_new_nodes(self, data: NodeData) -> Features:
        kept = _Kept(self.features.for_new_nodes(data), self.own, self.condensed)
        if self.spread is None:
            return kept
        everyone = Ragged.single(data.device.xp.arange(data.n_nodes, dtype=np.int32))
        labels, names = self.spread.at(self.common.ties, everyone), self.common.graph_block.names
        known = KnownGraph(data.node_ids.values, self.common.surroundings, self.spread, labels, names)
        return replace(kept, known=known, ranges=self.ranges)


@stored("known graph")
@dataclass(frozen=True)
class KnownGraph:
    """The graph features of every node that a fit knew, and what a new node takes from its ties to those."""

    ids: Array
    surroundings: Surroundings
    spread: LabelSpread
    labels: Array
    names: Sequence[str]

    def places(self, ids: Array) -> Array:
        """-1 for a new node."""
        return NodeIds(to_host(self.ids)).find(ids)

    def blocks(self, data: NodeData, fold: Fold, covariates: Array) -> list[Block]:
        device, asked = data.device, to_host(fold.nodes.values)
        places = self.places(data.node_ids.take(asked))
        for unsupported in fold.unsupported.values():  # their intervals are infinite whatever their ties are
            places = np.where(to_host(unsupported), np.maximum(places, 0), places)
        rows = device.asarray(np.maximum(places, 0))
        graph = self.surroundings.take(rows).with_covariates(covariates.take(fold.nodes.values, axis=0)).columns()
        labels = self.labels.take(rows, axis=0)
        if len(new := np.flatnonzero(places < 0)):
            needing = f"node {name_some(data.node_ids.take(asked[new]))}, which the fit's graph lacked,"
            ties, out_degrees = self._ties(data.require_graph(needing), asked[new])
            at, own = device.asarray(new), covariates.take(device.asarray(asked[new]), axis=0)
            graph[at] = self.surroundings.of_newcomers(ties, out_degrees, own).columns()
            degrees = self.surroundings.degrees  # one more tie dilutes a neighbour's mean
            diluted = replace(self.spread, fields=self.spread.fields * (degrees / (degrees + 1)))
            labels[at] = diluted.at(ties, Ragged.single(device.xp.arange(len(new), dtype=np.int32)))
        return [Block(self.names, Dense(graph), by_row=True), Block(self.spread.names(), Dense(labels), by_row=True)]

    def _ties(self, graph: Graph, new: Array) -> tuple[Csr, Array]:
        """Ties to other new nodes are left out, so that no answer depends on which of them the graph holds."""
        places = self.places(graph.ids)
        known, adjacency = np.flatnonzero(places >= 0), graph.to_scipy()
        adjacency.data[:] = 1
        outgoing = adjacency[new][:, known]
        both = (outgoing + adjacency[known][:, new].T).tocsr() if graph.directed else outgoing
        on_device = graph.device.asarray
        ties = Csr(on_device(both.indptr, np.int64), on_device(places[known][both.indices], np.int32), None)
        return ties, on_device(np.diff(outgoing.indptr))


@stored("kept enrichment")
@dataclass(frozen=True)
class _Kept(Features):
    features: Features
    own: OwnColumns
    condensed: bool
    known: KnownGraph | None = None
    ranges: Sequence[Ranges] = ()

    def rows(self, data: NodeData, fold: Fold) -> Rows:
        rows, profile = self.features.rows(data, fold), _profile_block(self.own.profile, data)
        if self.condensed:
            data.covariates.require_numbers()
            rows = replace(rows, own=self.own.blocks(data, fold.nodes, profile))
        if self.known is None:
            return rows
        added = self.known.blocks(data, fold, _tame(self.own.profile, profile))
        return replace(rows, network=[*rows.network, *_held(added, self.ranges)])

    def are_approximate(self, ids: Array) -> bool:
        if self.known is None:
            return False
        places = self.known.places(ids)
        return bool(((places < 0) | self.known.surroundings.lacked_covariates()[places]).any())


def _held(blocks: Sequence[Block], ranges: Sequence[Ranges]) -> list[Block]:
    return [replace(block, ranges=own) for block, own in zip(blocks, ranges, strict=True)]


def _profile_block(profile: Profile, data: NodeData) -> Block:
    return Block(profile.names, Dense(data.device.asarray(profile.columns(data.covariates.numbers))))


def _tame(profile: Profile, block: Block) -> Array:
    values = cast(Dense, block.matrix).values
    return values.take(device_of(values).asarray(profile.tame), axis=1)


def _picked(data: NodeData, nodes: Ragged, profile: Profile, chosen: Shortlist) -> Array:
    """The chosen covariates of some nodes, standardised."""
    device, frame = data.device, (profile.taming.centres, profile.taming.units)
    picked = data.numbers.entries(nodes.values, by_row(chosen.columns, nodes))
    centres, units = (by_row(device.asarray(each).take(chosen.columns), nodes) for each in frame)
    shown = by_row(chosen.stands_out, nodes) & ~device.xp.isnan(picked)
    return device.asarray(device.xp.where(shown, picked / units - centres / units, 0.0))
