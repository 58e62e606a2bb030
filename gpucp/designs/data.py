"""What is known of every node: its covariates and target, and the graph if there is one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from zlib import crc32

import numpy as np

from gpucp.backend import Array, Constants, Device, to_host
from gpucp.errors import InputError, name_some
from gpucp.graph.graph import Graph
from gpucp.tables.encoded import Covariates
from gpucp.tables.ids import NodeIds
from gpucp.tables.join import NodeTable
from gpucp.tables.matrix import Matrix
from gpucp.tables.notes import table_notes

SCALE_SAMPLE = 4096
_KERNEL = Constants("designs/folds.h")


class Status(IntEnum):
    """What is known of a node."""

    NO_ROW = _KERNEL.NO_ROW
    UNLABELLED = _KERNEL.UNLABELLED
    LABELLED = _KERNEL.LABELLED
    TRAINED_ELSEWHERE = _KERNEL.TRAINED_ELSEWHERE


@dataclass(frozen=True, eq=False)
class NodeData:
    """A table joined to the nodes. Its fields are on the host unless they say otherwise."""

    table: NodeTable
    device: Device
    # None for a sample from the field.
    graph: Graph | None
    covariates: Covariates
    # NaN where it is missing. With classes, positions among them.
    target: Array
    classes: Array | None = None
    # In place of the graph's.
    reported_degrees: Array | None = None
    # Who recruited whom in a survey that predicts only its respondents, as edges.
    recruitment: Graph | None = None
    # The nodes whose target a model made elsewhere has seen.
    trained_elsewhere: Array | None = None
    # Other columns that a model or a grouping has joined, on the device.
    columns: Mapping[str, Array] = field(default_factory=dict)
    # The default covariates that were left out for being names or free text.
    free_text: Sequence[str] = ()
    # Whether sampled nodes without a row are left out, in place of being an error.
    skips_absent: bool = False

    @classmethod
    def bind(cls, table: NodeTable, device: Device, graph: Graph | None, classify: bool = False) -> NodeData:
        target = table.target(classify)
        return cls(table, device, graph, table.covariates, target.numbers, target.classes)

    @property
    def node_ids(self) -> NodeIds:
        return self.table.node_ids

    @property
    def n_nodes(self) -> int:
        return len(self.node_ids)

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def ties(self) -> Graph | None:
        """The edges that features may use."""
        return self.recruitment if self.graph is None else self.graph

    def with_columns(self, **columns: Array) -> NodeData:
        return replace(self, columns={**self.columns, **{name: self.device.asarray(v) for name, v in columns.items()}})

    def without_free_text(self) -> NodeData:
        names = [] if self.table.source.features_were_named else self.covariates.free_text()
        return replace(self, covariates=self.covariates.without(names), free_text=names) if names else self

    def notes(self) -> list[str]:
        """What was assumed about the table or left out of it, a line each."""
        lines = table_notes(self.table, self.covariates)
        return lines + [f"Left out, being names or free text: {name_some(self.free_text, 20)}."] * bool(self.free_text)

    def absent_notes(self, nodes: Array) -> list[str]:
        if not len(absent := self._absent(nodes)):
            return []
        return [f"Left out {len(absent):,} nodes that the table has no row for: {name_some(absent)}."]

    def _absent(self, nodes: Array) -> Array:
        return self.node_ids.take(np.unique(to_host(nodes)[~self.table.has_row[to_host(nodes)]]))

    def require_graph(self, needing: str) -> Graph:
        if self.graph is None:
            raise InputError(f"{needing} needs the graph: pass graph=, with the new nodes in it", "graph=")
        return self.graph

    def require_rows(self, nodes: Array) -> None:
        """Refuses sampled nodes that the table has no row for."""
        if not (self.skips_absent or self._has_every_row or int(self.status.take(nodes).min() if len(nodes) else 1)):
            raise InputError(
                f"the node table has no row for the sampled node {name_some(self._absent(nodes))}; "
                "to go on without such nodes, set skip_absent=True",
                "skip_absent=True",
            )

    @cached_property
    def host_status(self) -> Array:
        known = np.where(np.isnan(self.target), np.uint8(Status.UNLABELLED), np.uint8(Status.LABELLED))
        status: Array = self.table.has_row * known
        if self.trained_elsewhere is not None:
            status[self.trained_elsewhere] = Status.TRAINED_ELSEWHERE
        return status

    # The rest is on the device.

    @cached_property
    def X(self) -> Matrix:
        self.covariates.require_numbers()
        return self.numbers

    @cached_property
    def numbers(self) -> Matrix:
        """X, in which a column that cannot be numbers is constant."""
        return Matrix.of(self.covariates.numbers, self.device)

    @cached_property
    def y(self) -> Array:
        return self.device.asarray(self.target)

    @cached_property
    def status(self) -> Array:
        return self.device.asarray(self.host_status)

    @cached_property
    def labelled(self) -> Array:
        return self.device.asarray(np.flatnonzero(self.host_status == Status.LABELLED), np.int32)

    @property
    def has_degrees(self) -> bool:
        return self.graph is not None or self.reported_degrees is not None

    @cached_property
    def degrees(self) -> Array:
        if self.reported_degrees is not None:
            return self.device.asarray(self.reported_degrees)
        return self.require_graph("the degree").degrees.astype(np.float64)

    @cached_property
    def keys(self) -> Array:
        """32 bits of each node's id, for random draws that do not depend on which other nodes there are."""
        ids = self.node_ids.values
        if self.node_ids.are_text:
            ids = np.array([int(text) % 2**32 if text.isdecimal() else crc32(text.encode()) for text in ids], np.int64)
        return self.device.asarray(ids.astype(np.int32))

    @cached_property
    def bounded_target(self) -> Array:
        """The target squeezed into (-1, 1) around its median: a statistic that heavy tails cannot dominate."""
        known = self.target[~np.isnan(self.target)]
        some = known[:: len(known) // SCALE_SAMPLE + 1]
        centre = np.median(some)
        scale = np.median(np.abs(some - centre)) or np.abs(some - centre).max() or 1.0
        squeezed: Array = self.y - float(centre)
        squeezed /= abs(squeezed) + float(scale)
        return squeezed

    @cached_property
    def _has_every_row(self) -> bool:
        return bool(self.table.has_row.all())
