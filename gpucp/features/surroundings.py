"""What the whole graph says of a node without any label: its degree, its PageRank, and its neighbours' covariates.

These are the same function of the graph and the table for every node, so they are valid under every design.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpucp.backend import Array, device_of, to_host
from gpucp.backend.state import stored
from gpucp.graph.csr import Csr, build_csr
from gpucp.graph.diffusion import neighbor_means
from gpucp.graph.graph import Graph

DAMPING, PAGERANK_STEPS = 0.85, 10
# A mean of structure is shrunk as if a node had so many more ties to usual nodes. A leaf's would be all noise.
USUAL_TIES = 8
# The columns that come before the covariates. The first is 1 for a node whose covariates are known.
KNOWN, LOG_DEGREE, LOG_PAGERANK, OUT_SHARE = range(4)
STRUCTURE = ("log_degree", "log_pagerank", "share_of_ties_outgoing")


def mutual_ties(graph: Graph) -> Csr:
    """Every edge in both directions."""
    if not graph.directed:
        return Csr(graph.indptr, graph.indices, None)
    sources, targets, _ = graph.edges()
    return build_csr(sources, targets, None, graph.n_nodes, directed=False)[0]


def degrees_of(ties: Csr) -> Array:
    degrees: Array = (ties.indptr[1:] - ties.indptr[:-1]).astype(np.float32)[:, None]
    return degrees


@stored("surroundings")
@dataclass(frozen=True)
class Surroundings:
    """float32, with a row for each node: its own values, their means over its neighbours, and the means of those."""

    own: Array
    one_hop: Array
    two_hops: Array
    degrees: Array
    # The PageRank that a node passes along each tie, where the ranks average 1.
    rank_per_tie: Array
    # The chance that two steps from a node lead back to it.
    returns: Array
    directed: bool
    # The mean of `own` at the end of a random tie.
    usual: Array

    @classmethod
    def of(cls, graph: Graph, ties: Csr, covariates: Array, known: Array) -> Surroundings:
        """`covariates` are standard columns, and `known` says which nodes have any."""
        xp, degrees = graph.device.xp, degrees_of(ties)
        rank_per_tie = xp.full(degrees.shape, graph.n_nodes / max(len(ties.indices), 1), np.float32)
        for _ in range(PAGERANK_STEPS):
            ranks = _ranks(ties, rank_per_tie)
            rank_per_tie = ranks / xp.maximum(degrees, 1)
        own = _own(degrees, ranks, graph.degrees if graph.directed else None, covariates, known)
        one_hop = neighbor_means(ties, own)
        usual = (own * degrees).sum(axis=0, dtype=np.float64) / max(len(ties.indices), 1)
        two_hops, returns = neighbor_means(ties, one_hop), neighbor_means(ties, 1 / xp.maximum(degrees, 1))
        return cls(own, one_hop, two_hops, degrees, rank_per_tie, returns, graph.directed, usual)

    def of_newcomers(self, ties: Csr, out_degrees: Array, covariates: Array) -> Surroundings:
        """As if each had joined the graph alone. `ties` has a row for each newcomer, of the nodes known here."""
        xp, degrees, grown = device_of(covariates).xp, degrees_of(ties), self.degrees + 1
        ranks, known = _ranks(ties, self.rank_per_tie), xp.ones(len(degrees), bool)
        own = _own(degrees, ranks, out_degrees if self.directed else None, covariates, known)
        neighbors = self.own.copy()
        neighbors[:, LOG_DEGREE] = xp.log1p(grown[:, 0])
        neighbors[:, LOG_PAGERANK] += xp.log(grown / xp.maximum(self.degrees, 1))[:, 0]
        returns = neighbor_means(ties, 1 / grown)
        one_hop = neighbor_means(ties, neighbors)
        two_hops = neighbor_means(ties, self.one_hop * (self.degrees / grown)) + own * returns
        return Surroundings(own, one_hop, two_hops, degrees, ranks, returns, self.directed, self.usual)

    def with_covariates(self, covariates: Array) -> Surroundings:
        """A node that had no row counts in its own mean over two hops, as the nodes that had one do."""
        two_hops, missed = self.two_hops.copy(), self.returns * (1 - self.own[:, KNOWN, None])
        two_hops[:, KNOWN] += missed[:, 0]
        two_hops[:, OUT_SHARE + self.directed :] += missed * covariates
        return replace(self, two_hops=two_hops)

    def lacked_covariates(self) -> Array:
        """On the host: the nodes whose covariates are missing from their neighbours' means."""
        lacked: Array = (to_host(self.own[:, KNOWN]) == 0) & (self.own.shape[1] > OUT_SHARE + self.directed)
        return lacked

    def take(self, rows: Array) -> Surroundings:
        by_node = "own", "one_hop", "two_hops", "degrees", "rank_per_tie", "returns"
        return replace(self, **{name: getattr(self, name).take(rows, axis=0) for name in by_node})

    @property
    def n_own(self) -> int:
        """How many of `columns` are the node's own, and no means."""
        return 2 + self.directed

    def names(self, covariates: Sequence[str]) -> list[str]:
        structure = list(STRUCTURE[: self.n_own])
        return structure + [f"{name}_{hops}" for hops in ("1_hop", "2_hops") for name in (*structure, *covariates)]

    def columns(self) -> Array:
        """As `names` lists them, in float64. Covariates are averaged over the nodes that have them."""
        xp, first_covariate = device_of(self.own).xp, OUT_SHARE + self.directed
        parts = [self.own[:, LOG_DEGREE:first_covariate]]
        for means in (self.one_hop, self.two_hops):
            known = xp.maximum(means[:, KNOWN, None], np.float32(1e-30))
            usual = self.usual[LOG_DEGREE:first_covariate]
            structure = usual + (means[:, LOG_DEGREE:first_covariate] - usual) * (
                self.degrees / (self.degrees + USUAL_TIES)
            )
            parts += [structure, means[:, first_covariate:] / known]
        columns: Array = xp.concatenate(parts, axis=1, dtype=np.float64)
        return columns


def _ranks(ties: Csr, rank_per_tie: Array) -> Array:
    ranks: Array = 1 - DAMPING + DAMPING * degrees_of(ties) * neighbor_means(ties, rank_per_tie)
    return ranks


def _own(degrees: Array, ranks: Array, out_degrees: Array | None, covariates: Array, known: Array) -> Array:
    xp = device_of(degrees).xp
    direction = [] if out_degrees is None else [(out_degrees[:, None] + 0.5) / (degrees + 1)]
    columns = [known[:, None], xp.log1p(degrees), xp.log(ranks), *direction, covariates * known[:, None]]
    own: Array = xp.concatenate(columns, axis=1, dtype=np.float32)
    return own
