"""One sample, in the user's own ids."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from gpucp.backend import Array, Device, to_host
from gpucp.backend.streams import Streams
from gpucp.designs.batch import Batch
from gpucp.designs.data import NodeData
from gpucp.designs.folds import check_share
from gpucp.display import Tabular
from gpucp.errors import InputError
from gpucp.graph.graph import Graph
from gpucp.tables.ids import NodeIds
from gpucp.tables.join import Table


@dataclass(frozen=True, eq=False, repr=False)
class Sample(Tabular):
    """The members of an ego, snowball or uniform sample, or the visits of a walk."""

    node_ids: NodeIds
    # None for a sample from the field.
    graph: Graph | None
    batch: Batch
    # Words for the sample, such as "the ego network of node 42".
    scope: str
    # What was left out or assumed in reading it, a line each.
    notes: Sequence[str] = field(default=(), kw_only=True)

    @property
    def device(self) -> Device:
        return self.batch.nodes.device

    @property
    def nodes(self) -> Array:
        """The members' ids, or a walk's visits in order."""
        return self.node_ids.take(self.batch.nodes.values)

    @property
    def waves(self) -> Array:
        if self.batch.waves is None:
            raise InputError(f"{self.scope} has no waves: see to_frame()")
        return to_host(self.batch.waves)

    def training_nodes(self, train_size: float = 0.5, random_state: int | None = None) -> Array:
        """The ids to train a model of your own on, for `Predictions`.

        They are the first part of each chain of a walk, and a random share of any other sample.
        """
        share = check_share("train_size", train_size)
        return self.node_ids.take(self.batch.training_nodes(share, Streams.of(random_state)))

    def __len__(self) -> int:
        return len(self.batch.nodes.values)

    def columns(self) -> dict[str, Array]:
        return {"node": self.nodes, **self.batch.columns()}

    def title(self) -> str:
        return f"{len(self):,} {self.batch.noun} of {self.scope}"

    def beside(self, table: Table) -> Sample:
        """The sample as it stands beside a node table, which may name more nodes."""
        return self

    def outward(self, data: NodeData) -> Outward | None:
        """The sample as it stands for its population, if `batch` does not."""
        return None

    def bind(self, table: Table, classify: bool) -> NodeData:
        return NodeData.bind(table.join(self.node_ids), self.device, self.graph, classify)


@dataclass(frozen=True)
class Outward:
    sample: Sample
    data: NodeData
    # Few who were not interviewed have a known degree. None if it is no covariate, or the user has named it as one.
    without_degrees: NodeData | None
