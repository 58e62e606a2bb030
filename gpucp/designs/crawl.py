"""Walks that have already been made: a trace on a known graph, or the log of a crawl without one."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpucp.backend import Array, Device, to_host
from gpucp.backend.ragged import Ragged
from gpucp.designs.data import Population, Status
from gpucp.designs.design import check_undirected
from gpucp.designs.sample import Sample
from gpucp.designs.walk_folds import RULES, Walks
from gpucp.errors import InputError, check_choice, check_count, name_some
from gpucp.graph.graph import Graph, check_graph
from gpucp.graph.lookup import are_edges
from gpucp.io.tables import read_table
from gpucp.models.predictions import join_values
from gpucp.tables.frames import Frame, as_frame, listed
from gpucp.tables.ids import NodeIds, encode
from gpucp.tables.join import table_ids
from gpucp.tables.names import find_column

# A column's name, or the names that it may have.
Names = str | tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Crawl(Sample):
    degree_column: str
    # On the host, by node index. NaN where none is known yet.
    degrees: Array

    has_edges = False

    def with_table(self, X: Any, y: Any, ids: Any) -> Crawl:
        """The new nodes are those of the table, which also gives their degrees."""
        if X is None:
            raise InputError(f"a crawl needs a node table with the new nodes and their {self.degree_column!r}")
        node_ids, (renumbered, _) = encode(self.graph.ids, table_ids(X, y, ids))
        degrees = _degrees(node_ids, X, ids, as_frame(X).find(self.degree_column, "degree"))
        degrees[renumbered] = np.where(np.isnan(self.degrees), degrees[renumbered], self.degrees)
        graph = Graph.from_indices([], [], node_ids, device=self.graph.device.name)
        walks: Any = self.batch
        visits = walks.chains.gather(graph.device.asarray(renumbered))
        return replace(self, graph=graph, batch=replace(walks, chains=visits), degrees=degrees)

    def with_reports(self, population: Population) -> Population:
        visited = np.zeros(len(self.degrees), bool)
        visited[to_host(self.batch.nodes.values)] = True
        needed = visited | (to_host(population.status) == Status.UNLABELLED)
        if (unknown := needed & np.isnan(self.degrees)).any():
            raise InputError(f"{self.degree_column!r} is missing for node {name_some(self.graph.ids[unknown])}")
        if (impossible := (self.degrees < 0) | (visited & (self.degrees == 0))).any():
            raise InputError(
                f"{self.degree_column!r} must be positive for node {name_some(self.graph.ids[impossible])}"
            )
        degrees, table = np.nan_to_num(self.degrees), population.table
        population = replace(population, reported_degrees=population.device.asarray(degrees))
        if (name := _optional_column(table.feature_names, self.degree_column)) is None:
            return population
        # As a covariate too, the degree must mean the same for visited and new nodes.
        X = table.X.copy()
        X[:, table.feature_names.index(name)] = degrees
        return replace(population, table=replace(table, X=X), X=population.device.asarray(X))


def read_trace(log: Any, graph: Graph, *, node: Names = "node", rule: str = "default", burn_in: int = 0) -> Sample:
    """A walk on `graph`, from a file or dataframe with a row for each visit, as `gpucp sample` writes it.

    Columns named "chain" and "step" are optional: without them the rows are one chain, in order.
    """
    check_undirected(check_graph(graph))
    frame, node, source = _open(log, node)
    nodes = graph.node_ids.locate(frame.native(node), source)
    walks = _walks(frame, nodes, source, rule, burn_in, graph.device)
    visits, chain = walks.chains.values, walks.chains.segments()
    jumps = np.flatnonzero(to_host((chain[1:] == chain[:-1]) & ~are_edges(graph, visits[:-1], visits[1:])))
    if len(jumps):
        before, after = (name_some([end]) for end in graph.node_ids.take(visits[jumps[0] : jumps[0] + 2]))
        raise InputError(
            f"{source} is not a walk on this graph: it steps from {before} to {after}, which share no edge"
        )
    return Sample(graph, walks, "the walk")


def read_crawl(
    log: Any, *, node: Names = "node", degree: str = "degree", rule: str = "default", burn_in: int = 0,
    device: str = "auto",
) -> Crawl:  # fmt: skip
    """A walk on a graph that nobody has, from a log as for `read_trace`.

    `degree` names a column of the node table that `fit` gets, and of the log if the visited nodes' are there.
    """
    frame, node, source = _open(log, node)
    node_ids, (nodes,) = encode(frame.native(node), what=source)
    graph = Graph.from_indices([], [], node_ids, device=device)
    degrees = np.full(len(node_ids), np.nan)
    if (logged := _optional_column(frame.names, degree)) is not None:
        degrees = _degrees(node_ids, {name: frame.column(name) for name in (node, logged)}, node, logged)
    return Crawl(graph, _walks(frame, nodes, source, rule, burn_in, graph.device), "the crawl", degree, degrees)


def _open(log: Any, node: Names) -> tuple[Frame, str, str]:
    """The log, its column of nodes, and its name for messages."""
    if not (names := listed(node, "node")):
        raise InputError("node must name the log's column of nodes")
    is_file = isinstance(log, str | os.PathLike)
    frame, source = (
        (as_frame(read_table(log, text_columns=names)), os.fspath(log)) if is_file else (as_frame(log), "the log")
    )
    present = [name for name in names if _optional_column(frame.names, name) is not None]
    return frame, find_column(frame.names, (present or names)[0], source), source


def _degrees(node_ids: NodeIds, table: Any, ids: Any, column: str) -> Array:
    return join_values(node_ids, table, column, ids, "degree").y.copy()


def _optional_column(names: list[str], wanted: str) -> str | None:
    try:
        return find_column(names, wanted, "")
    except InputError:
        return None


def _walks(frame: Frame, nodes: Array, source: str, rule: str, burn_in: int, device: Device) -> Walks:
    def ranks(wanted: str, default: Array) -> Array:
        if (name := _optional_column(frame.names, wanted)) is None:
            return default
        values, (codes,) = encode(frame.native(name), what=f"{source}, column {name!r}")
        if wanted == "step" and values.are_text:
            raise InputError(f"{source}: the column {name!r} must hold whole numbers")
        return codes

    chain, step = ranks("chain", np.zeros(len(nodes), np.int32)), ranks("step", np.arange(len(nodes)))
    order = np.lexsort((step, chain))
    chain, step, nodes = chain[order], step[order], nodes[order]
    repeated = np.r_[False, (chain[1:] == chain[:-1]) & (step[1:] == step[:-1])]
    if (conflicting := repeated & (nodes != np.roll(nodes, 1))).any():
        rows = name_some(np.sort(order[conflicting]) + 1)
        raise InputError(f"{source}: row {rows} repeats a step with another node; several chains need a 'chain' column")
    chain, nodes = chain[~repeated], nodes[~repeated]
    kept = np.arange(len(chain)) - np.searchsorted(chain, chain) >= check_count("burn_in", burn_in)
    sizes = np.bincount(chain[kept], minlength=int(chain.max(initial=0)) + 1)
    if sizes.min() < 2:
        raise InputError(f"{source}: every chain needs at least 2 visits after a burn-in of {burn_in}")
    chains = Ragged(device.asarray(np.r_[0, np.cumsum(sizes)], np.int64), device.asarray(nodes[kept], np.int32))
    return Walks(chains, len(sizes), check_choice("rule", rule, RULES))
