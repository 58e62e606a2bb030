"""The real networks and targets, as a user would read them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import load_npz

from gpucp import Graph
from gpucp.backend import Array


@dataclass(frozen=True)
class Problem:
    """Nodes are numbered as the rows of X and y are, and classes from 0."""

    graph: Graph
    X: Any
    y: Array


@dataclass(frozen=True)
class Entry:
    read: Callable[[Path], Problem]
    # Whether the default's method was developed on it.
    tuned_on: bool = False
    classes: bool = False
    labels: int = 600
    # Of the runs asked for.
    share: float = 1.0


def _tables(edges: str, nodes: str, key: str, target: str, columns: str, folder: Path) -> Problem:
    ties, table = pd.read_csv(folder / edges), pd.read_csv(folder / nodes).drop_duplicates(key)
    table = table.set_index(key).sort_index()
    sources, targets = table.index.get_indexer(ties.iloc[:, 0]), table.index.get_indexer(ties.iloc[:, 1])
    graph = Graph.from_edges(sources, targets, nodes=np.arange(len(table)), device="cpu")
    y = table[target] if pd.api.types.is_numeric_dtype(table[target]) else pd.factorize(table[target], sort=True)[0]
    covariates = [name for name in columns.split() if name != target]
    return Problem(graph, table[covariates].to_numpy(np.float64), np.asarray(y, np.float64))


def _twitch(language: str, target: str) -> Callable[[Path], Problem]:
    files = f"twitch/{language}_edges.csv", f"twitch/{language}_target.csv"
    return partial(_tables, *files, "new_id", target, "days mature partner views")


def _counties(target: str) -> Callable[[Path], Problem]:
    columns = "margin income migration births deaths bachelor unemployment"
    return partial(_tables, "counties/edges.csv", "counties/nodes.csv", "fips", target, columns)


def _facebook(folder: Path) -> Problem:
    pages = _tables("facebook/edges.csv", "facebook/nodes.csv", "id", "page_type", "", folder)
    return Problem(pages.graph, load_npz(folder / "facebook/features.npz").tocsr(), pages.y)


def _faculty(folder: Path) -> Problem:
    """Nominations, read as ties so that a walk can follow them."""
    schools = _tables("nominations/ukfaculty_edges.csv", "nominations/ukfaculty_nodes.csv", "id", "group", "", folder)
    return Problem(schools.graph, schools.X, schools.y - 1)


_squirrel = partial(_tables, "wikipedia/squirrel_edges.csv", "wikipedia/squirrel_target.csv", "id", "target", "")
_madrona = partial(
    _tables, "rds/fauxmadrona_population_edges.csv", "rds/fauxmadrona_population_nodes.csv", "id", "disease", ""
)

PROBLEMS = {
    "de-views": Entry(_twitch("DE", "views"), tuned_on=True),
    "squirrel-traffic": Entry(_squirrel, tuned_on=True),
    "counties-margin": Entry(_counties("margin"), tuned_on=True),
    "counties-bachelor": Entry(_counties("bachelor"), tuned_on=True),
    "facebook-type": Entry(_facebook, tuned_on=True, classes=True, labels=2000, share=0.5),
    "engb-views": Entry(_twitch("ENGB", "views")),
    "ptbr-views": Entry(_twitch("PTBR", "views")),
    "de-days": Entry(_twitch("DE", "days")),
    "counties-income": Entry(_counties("income")),
    "counties-unemployment": Entry(_counties("unemployment")),
    "de-mature": Entry(_twitch("DE", "mature"), classes=True),
    "madrona-disease": Entry(_madrona, classes=True, labels=300),
    "faculty-school": Entry(_faculty, classes=True, labels=50),
}
