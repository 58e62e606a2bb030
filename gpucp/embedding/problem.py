"""What the solvers are asked, and where they answer."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpucp.backend import Array, Device
from gpucp.graph.subgraphs import Subgraphs


@dataclass(frozen=True)
class Problem:
    """The `d` eigenpairs of largest magnitude of undirected subgraphs.

    `doubled` subgraphs join only even rows to odd rows, and only their positive eigenvalues are wanted.
    A solver fills in the subgraphs that it is given. Pairs beyond the rank stay zero.
    """

    subgraphs: Subgraphs
    d: int
    doubled: bool
    seed: int
    eigenvalues: Array  # (subgraphs, d)
    vectors: Array  # (d, members)

    @property
    def device(self) -> Device:
        return self.subgraphs.device

    @property
    def keys(self) -> Array:
        """What each row's start entries are keyed by."""
        return self.subgraphs.members.values.view(np.uint32)
