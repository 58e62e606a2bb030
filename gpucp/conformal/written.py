"""Intervals or sets as `gpucp predict` wrote them, read back to be evaluated."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.conformal.evaluation import Evaluation, Outcomes, Truth
from gpucp.conformal.results import UNSEEN, escaped
from gpucp.errors import InputError
from gpucp.graph.graph import Graph
from gpucp.io.files import PathLike
from gpucp.io.tables import read_table
from gpucp.tables.join import Table
from gpucp.tables.names import find_column

AT_LEVEL = re.compile(r"(lower|set)(?:_(0\.\d+))?")


@dataclass(frozen=True)
class Written:
    # Sorted ids, and a PyArrow table with a row for each.
    nodes: Array
    rows: Any
    # For each level: its column "lower" or "set", and the level, where the column's name has it.
    columns: list[re.Match[str]]

    @classmethod
    def read(cls, path: PathLike) -> Written:
        rows = read_table(path, text_columns=["node"], missing="", decimal=".")
        columns = [found for name in rows.column_names if (found := AT_LEVEL.fullmatch(name))]
        if "node" not in rows.column_names or not columns:
            raise InputError(f"{path} is not as predict writes it, with the columns node, and lower and upper or set")
        table = Table.of(rows, None, "node", [])
        order = table.join(node_ids := table.node_ids()).column(np.arange(len(rows)), "rows").numbers
        return cls(node_ids.values, rows.take(order.astype(np.int64)), columns)

    def evaluate(self, table: Any, y: str, ids: str, by: str | None, graph: Graph | None) -> Evaluation:
        truth = Truth.of(nodes := self.nodes, table, y, ids)
        outcomes = self._sets(truth) if self.columns[0][1] == "set" else self._intervals(truth)
        degrees = None if graph is None else np.r_[to_host(graph.degrees), np.nan][graph.node_ids.find(nodes)]
        return Evaluation.of(
            outcomes, [float(each[2]) if each[2] else None for each in self.columns], truth, by, degrees
        )

    def _intervals(self, truth: Truth) -> Outcomes:
        lower, upper = (
            np.column_stack([self._column(each[0].replace("lower", side), True) for each in self.columns])
            for side in ("lower", "upper")
        )
        return Outcomes.of_intervals(truth, lower, upper, np.zeros(lower.shape, bool))

    def _sets(self, truth: Truth) -> Outcomes:
        classes, levels = [name.removeprefix("p_") for name in self.rows.column_names if name.startswith("p_")], []
        for each in self.columns:
            spelled, which = np.unique(self._column(each[0], False), return_inverse=True)
            named = [re.split(r"(?<!\\)\|", text[1:-1]) for text in spelled]
            members = [[escaped(label) in names for label in (*classes, UNSEEN)] for names in named]
            levels.append(np.array(members)[which])
        included: Array = np.stack(levels, axis=2)
        return Outcomes.of_sets(truth, classes, included, included.min(axis=1))

    def _column(self, name: str, is_numeric: bool) -> Array:
        column = self.rows[find_column(self.rows.column_names, name, "the predictions")]
        values: Array = column.to_numpy()
        if column.null_count or (values.dtype.kind in "iuf") != is_numeric:
            raise InputError(
                f"the predictions must have a {'number' if is_numeric else 'set'} in every row of {name!r}"
            )
        return values
