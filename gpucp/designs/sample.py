"""One sample, in the user's own ids."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.designs.data import Population
from gpucp.designs.folds import Members
from gpucp.designs.walk_folds import Walks
from gpucp.display import Tabular
from gpucp.errors import InputError
from gpucp.graph.graph import Graph


@dataclass(frozen=True, eq=False, repr=False)
class Sample(Tabular):
    """The members of an ego, snowball or uniform sample, or the visits of a walk."""

    graph: Graph
    batch: Members | Walks
    # Words for the sample, such as "the ego network of node 42".
    scope: str

    # A sample from the field has a graph of its nodes, and none of the edges.
    has_edges = True

    @property
    def nodes(self) -> Array:
        """The members' ids, or a walk's visits in order."""
        return self.graph.node_ids.take(self.batch.nodes.values)

    @property
    def waves(self) -> Array:
        if isinstance(self.batch, Walks):
            raise InputError("a walk has chains and steps, not waves: see to_frame()")
        return to_host(self.batch.waves)

    def __len__(self) -> int:
        return len(self.batch.nodes.values)

    def columns(self) -> dict[str, Array]:
        if isinstance(self.batch, Members):
            return {"node": self.nodes, "wave": self.waves}
        chain = to_host(self.batch.chains.segments())
        step = np.arange(len(chain)) - to_host(self.batch.chains.offsets)[chain]
        return {"node": self.nodes, "chain": chain, "step": step}

    def with_table(self, X: Any, y: Any, ids: Any) -> Sample:
        """The sample as it stands beside a node table, which in the field may name new nodes."""
        return self

    def default_features(self, X: Any, y: Any, ids: Any) -> list[str] | None:
        """The covariates when the user names none. None is every column but the id and the target."""
        return None

    def with_reports(self, population: Population) -> Population:
        """The population with what the field work reported of it."""
        return population

    def title(self) -> str:
        return f"{len(self):,} {'members' if isinstance(self.batch, Members) else 'visits'} of {self.scope}"
