"""What the solvers are asked, and where they answer."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpucp.backend import Array, Device, to_host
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
    # Of each subgraph, on the host.
    first_members: Array
    sizes: Array
    arcs: Array

    @classmethod
    def of(cls, subgraphs: Subgraphs, d: int, doubled: bool, seed: int) -> Problem:
        xp, offsets = subgraphs.device.xp, subgraphs.members.offsets
        answers = xp.zeros((len(subgraphs), d), np.float64), xp.zeros((d, len(subgraphs.members.values)), np.float64)
        firsts = to_host(xp.stack([offsets, subgraphs.indptr.take(offsets)]))
        sizes, arcs = np.diff(firsts)
        return cls(subgraphs, d, doubled, seed, *answers, firsts[0, :-1], sizes, arcs)

    @property
    def device(self) -> Device:
        return self.subgraphs.device

    @property
    def keys(self) -> Array:
        """What each row's start entries are keyed by."""
        return self.subgraphs.members.values.view(np.uint32)
