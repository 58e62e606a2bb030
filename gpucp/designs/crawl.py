"""Walks that have already been made: a trace on a known graph, or the log of a crawl without one."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpucp.backend import Array, Device, get_device, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored
from gpucp.designs.crawl_weights import CONFINED, LINGERS, Log, LogWeights
from gpucp.designs.data import NodeData, Status
from gpucp.designs.degrees import outsiders_degrees
from gpucp.designs.folds import Fold, Split
from gpucp.designs.promise import Promise, Reach
from gpucp.designs.sample import Sample
from gpucp.designs.walk import check_undirected
from gpucp.designs.walk_checks import check_steps, check_trace
from gpucp.designs.walk_folds import RULES, Walks
from gpucp.designs.walk_inclusion import Mixing
from gpucp.designs.walk_kinds import walk_kind
from gpucp.designs.walk_weights import Weights
from gpucp.errors import InputError, check_choice, check_count, name_some
from gpucp.graph.graph import Graph, check_graph
from gpucp.io.tables import read_table
from gpucp.tables.frames import Frame, as_frame, listed
from gpucp.tables.ids import NodeIds, encode
from gpucp.tables.join import Table
from gpucp.tables.names import find_column
from gpucp.tables.notes import notes_of

# A column's name, or the names that it may have.
Names = str | tuple[str, ...]
_FOR_ESTIMATES: dict[str | None, str] = {
    LINGERS: "the crawl keeps returning to where it has just been, so it reflects where it began; crawl for longer",
    CONFINED: "the crawl meets the same nodes too often to have moved among all those in the table",
}


@dataclass(frozen=True)
class Crawled(Walks):
    """Walks on a graph that nobody has."""

    degree_column: str = "degree"

    def default_weights(self, data: NodeData, split: Split, late: Array) -> Weights:
        return LogWeights(data, self.kind, split.level, get_device("cpu").move(self.chains), late)

    def mixing(self, data: NodeData) -> Mixing:
        log, column = Log.of(get_device("cpu").move(self.chains), self.kind, to_host(data.degrees)), self.degree_column
        # The table's other rows are part of the population, so a crawl that cannot have moved among them is confined.
        table = data.table.source
        unvisited = NodeIds(table.strangers(data.node_ids))
        others = outsiders_degrees(table.join(unvisited), column, None) if len(unvisited) else np.zeros(0)
        listed = log.listed(log.visited) + self.kind.stationary(others[others > 0]).sum()
        return Mixing.of_log(self.chains, log.moved_among(listed), _FOR_ESTIMATES.get(log.refusal(listed)))

    def reach(self, data: NodeData, split: Split, scope: str) -> Reach:
        reach = super().reach(data, split, scope)
        return WithReportedDegree(reach.promise, reach, self.degree_column)


@stored("with reported degree")
@dataclass(frozen=True)
class WithReportedDegree(Reach):
    promise: Promise
    reach: Reach
    degree_column: str

    def complete(self, data: NodeData) -> NodeData:
        degrees = data.table.column(self.degree_column, "degree").numbers
        return _with_degrees(data, degrees, self.degree_column, np.zeros(data.n_nodes, bool))

    def admit(self, data: NodeData, nodes: Ragged) -> Fold:
        fold, isolated = self.reach.admit(data, nodes), data.degrees.take(nodes.values) == 0
        return replace(fold, unsupported={"no crawl reaches a node of degree 0": isolated, **fold.unsupported})


@dataclass(frozen=True, eq=False, repr=False)
class Crawl(Sample):
    batch: Crawled
    # As the log has them, by node index. NaN where it has none.
    degrees: Array

    def beside(self, table: Table) -> Crawl:
        """The new nodes are those of the table, which also gives their degrees."""
        if table.frame is None:
            raise InputError(f"a crawl needs a node table with the new nodes and their {self.batch.degree_column!r}")
        node_ids, (renumbered, _) = encode(self.node_ids, table.node_ids())
        degrees = np.full(len(node_ids), np.nan)
        degrees[renumbered] = self.degrees
        batch = replace(self.batch, chains=self.batch.chains.gather(self.device.asarray(renumbered)))
        return replace(self, node_ids=node_ids, batch=batch, degrees=degrees)

    def bind(self, table: Table, classify: bool) -> NodeData:
        data, column = super().bind(table, classify), self.batch.degree_column
        degrees = self.degrees
        if np.isnan(degrees).any():
            degrees = np.where(np.isnan(degrees), data.table.column(column, "degree").numbers, degrees)
        visited = np.zeros(len(degrees), bool)
        visited[to_host(self.batch.nodes.values)] = True
        data = _with_degrees(data, degrees, column, visited)
        check_steps(self.batch, degrees, self.node_ids, "the crawl")
        return data


def _with_degrees(data: NodeData, degrees: Array, column: str, visited: Array) -> NodeData:
    if (unknown := (visited | (data.host_status == Status.UNLABELLED)) & np.isnan(degrees)).any():
        raise InputError(f"{column!r} is missing for node {name_some(data.node_ids.values[unknown])}")
    if (impossible := (degrees < 0) | (visited & (degrees == 0))).any():
        raise InputError(f"{column!r} must be positive for node {name_some(data.node_ids.values[impossible])}")
    degrees, covariates = np.nan_to_num(degrees), data.covariates
    # As a covariate too, the degree must mean the same for visited and new nodes.
    if (name := _optional_column(covariates.encoder.names, column)) is not None:
        covariates = covariates.with_column(name, degrees)
    return replace(data, reported_degrees=degrees, covariates=covariates)


def read_trace(
    log: Any, graph: Graph, *, node: Names = "node", kind: str = "simple", rule: str = "default", burn_in: int = 0,
    **reading: Any,
) -> Sample:  # fmt: skip
    """A walk on `graph`, from a file or dataframe with a row for each visit, as `gpucp sample` writes it.

    Columns named "chain" and "step" are optional: without them the rows are one chain, in order.
    `kind` is as for `RandomWalk`, and a log that contradicts it is an error.
    `reading` has options for `read_table`, such as `sheet` and `encoding`.
    """
    check_undirected(check_graph(graph))
    frame, node, source = _open(log, node, reading)
    nodes = graph.node_ids.locate(frame.native(node), source)
    chains = _chains(frame, nodes, source, burn_in, graph.device)
    walks = Walks(*chains, check_choice("rule", rule, RULES), walk_kind(kind))
    check_trace(walks, graph, source)
    return Sample(graph.node_ids, graph, walks, "the walk", notes=notes_of(frame.whole, ()))


def read_crawl(
    log: Any, *, node: Names = "node", degree: str = "degree", kind: str = "simple", rule: str = "default",
    burn_in: int = 0, device: str = "auto", **reading: Any,
) -> Crawl:  # fmt: skip
    """A walk on a graph that nobody has, from a log as for `read_trace`.

    `degree` names a column of the node table that `fit` gets, and of the log if the visited nodes' are there.
    """
    frame, node, source = _open(log, node, reading)
    node_ids, (nodes,) = encode(frame.native(node), what=source)
    degrees = np.full(len(node_ids), np.nan)
    if (logged := _optional_column(frame.names, degree)) is not None:
        columns = Table.of({name: frame.column(name) for name in (node, logged)}, None, node)
        degrees = columns.join(node_ids).column(logged, "degree").numbers
    chains = _chains(frame, nodes, source, burn_in, get_device(device))
    walks = Crawled(*chains, check_choice("rule", rule, RULES), walk_kind(kind), degree_column=degree)
    return Crawl(node_ids, None, walks, "the crawl", degrees, notes=notes_of(frame.whole, [logged or node]))


def _open(log: Any, node: Names, reading: dict[str, Any]) -> tuple[Frame, str, str]:
    """The log, its column of nodes, and its name for messages."""
    if not (names := listed(node, "node")):
        raise InputError("node must name the log's column of nodes")
    source = os.fspath(log) if isinstance(log, str | os.PathLike) else "the log"
    if reading or isinstance(log, str | os.PathLike):
        # A hub's degree repeats and stands apart, and is no missing code.
        reading = {"missing": "", **reading}
        log = read_table(log, text_columns=names, **reading)
    frame = as_frame(log)
    present = [name for name in names if _optional_column(frame.names, name) is not None]
    return frame, find_column(frame.names, (present or names)[0], source), source


def _optional_column(names: list[str], wanted: str) -> str | None:
    try:
        return find_column(names, wanted, "")
    except InputError:
        return None


def _chains(frame: Frame, nodes: Array, source: str, burn_in: int, device: Device) -> tuple[Ragged, int]:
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
    return chains, len(sizes)
