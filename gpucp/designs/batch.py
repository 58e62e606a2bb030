"""The seam between a design and the pipeline: a batch of samples, which owns the design's logic."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.designs.data import NodeData, Status
from gpucp.designs.folds import Folds, Holdout, Split
from gpucp.designs.inclusion import Inclusion
from gpucp.designs.promise import Promise, Reach


class Batch(ABC):
    """One sample for each replicate, on the device."""

    # Each replicate's sampled nodes, and the word for them.
    nodes: Ragged
    noun: ClassVar[str]

    # The nodes among which calibration and test nodes are exchangeable, rising in each replicate, and their waves.
    # Features of the subgraph that they induce are valid, and coverage is exact. None if there is no such set.
    members: Ragged | None = None
    waves: Array | None = None
    # Sample i equals sample i % period, where a period is given.
    period: int | None = None

    @property
    def splits_at_random(self) -> bool:
        """Whether any of the labelled nodes may train and any calibrate, as cross-validation needs."""
        return self.members is not None

    @abstractmethod
    def folds(self, data: NodeData, split: Split, streams: Streams) -> Folds: ...

    @abstractmethod
    def columns(self) -> dict[str, Array]:
        """What else there is to say of each of `nodes`, on the host."""

    @abstractmethod
    def promise(self, scope: str) -> Promise:
        """For the test fold of a batch of one. `scope` is words for the sample."""

    @abstractmethod
    def reach(self, data: NodeData, split: Split, scope: str) -> Reach:
        """For a batch of one: how its fit will judge new nodes."""

    def training_nodes(self, share: float, streams: Streams) -> Array:
        """For a batch of one, on the host: nodes that a model may see and leave the rest fit to calibrate."""
        nodes = to_host(self.nodes.values)
        drawn: Array = streams.generator("training nodes").choice(nodes, int(len(nodes) * share + 1e-6), replace=False)
        drawn.sort()
        return drawn

    def beside(self, data: NodeData) -> Batch:
        """For a batch of one: the batch as it stands beside the nodes that lack a label."""
        return self

    def left_out(self, data: NodeData, scope: str) -> dict[str, Array]:
        """For a batch of one: why a node may be missing from the test fold, and a host mask of those it fits."""
        return {f"{scope} says nothing of them": np.ones(data.n_nodes, bool)}

    def inclusion(self, data: NodeData) -> Inclusion | None:
        """How the sample stands for its population, if it does."""
        return None

    def count_labels(self, data: NodeData) -> Array:
        """For each replicate of a study with a budget: the nodes whose target it may look at."""
        return self.nodes.positions(data.status.take(self.nodes.values) == int(Status.LABELLED)).sizes

    def diagnostics(self, data: NodeData) -> dict[str, Array]:
        """Figures that a study keeps of each replicate, on the host."""
        return {}

    def remarks(self, data: NodeData) -> list[str]:
        """The diagnostics of a batch of one, in words."""
        return []

    def most_rows(self, holdout: Holdout) -> int:
        """A bound on the nodes in all folds of a study, for the size of its chunks."""
        return len(self.nodes.values)
