"""What a design promises, and of which nodes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored
from gpucp.designs.data import NodeData
from gpucp.designs.folds import Fold

EXACT, APPROXIMATE, NONE = "cover at least", "cover about", "aim to cover"


@stored("promise")
@dataclass(frozen=True)
class Promise:
    """The parts of the sentence "The intervals of the 12 `nodes` `strength` 90% of them`condition`"."""

    nodes: str
    strength: str
    condition: str
    # What would make an infinite interval finite, if not more calibration nodes.
    remedy: str | None = None

    def weakened(self) -> Promise:
        return replace(self, strength=APPROXIMATE) if self.strength == EXACT else self


class Reach(ABC):
    """What a fit keeps of its design, in order to judge nodes that it meets later. A stored dataclass."""

    promise: Promise
    # Whether it matters which node a row is.
    reads_ids: ClassVar[bool] = True

    def remarks(self, data: NodeData) -> list[str]:
        """What was assumed about the new nodes, a line each."""
        return []

    def complete(self, data: NodeData) -> NodeData:
        """The new nodes' data, with whatever else the design reads from their table."""
        return data

    @abstractmethod
    def admit(self, data: NodeData, nodes: Ragged) -> Fold:
        """The nodes as a test fold. What it says of one node must not depend on the others."""
