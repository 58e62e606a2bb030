"""A graph with its covariates and its target."""

from __future__ import annotations

from dataclasses import dataclass

from gpucp.backend import Array
from gpucp.graph.graph import Graph


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Nodes are numbered from 0, and row i of every array belongs to node i. The arrays are on the host."""

    name: str
    synthetic: bool
    graph: Graph
    X: Array
    y: Array
    feature_names: tuple[str, ...]
    target_name: str
    # Each node's language code, in the Twitch Gamers data and its stand-in.
    languages: Array | None = None
    # A dense matrix whose row i ranks the nodes that i would refer.
    referral_scores: Array | None = None

    def __repr__(self) -> str:
        return (
            f"Dataset({self.name!r}: {self.graph.n_nodes:,} nodes, {self.graph.n_edges:,} edges, "
            f"{self.target_name} from {', '.join(self.feature_names)})"
        )
