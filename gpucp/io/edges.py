"""What every reader of a graph file is told, and what it gives back."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np

from gpucp.backend import Array, get_device
from gpucp.errors import InputError, name_some
from gpucp.graph.edges import check_node_count
from gpucp.io.files import choose_one
from gpucp.tables.frames import listed
from gpucp.tables.names import loosely

WeightChoice: TypeAlias = str | Literal[False] | None

WEIGHT_NAMES = ("weight", "weights")
RELATION_NAME = (
    r"(?:edge|tie|link)? ?(?:type|kind)|(?:rel|relation(?:ship)?|interaction|connection)(?: ?type)?"
    r"|(?:layer|network|graph|wave|village|school|classroom)(?: ?id)?"
)


@dataclass(frozen=True)
class Edges:
    """A file's edges, as ids."""

    sources: Any
    targets: Any
    weights: Array | None = None
    two_way: Array | bool | None = None  # what the file declares, for all edges or for each
    nodes: Any = ()
    keeps_zeros: bool = False  # KONECT lists only edges, and a rating may be 0


@dataclass(frozen=True)
class Choices:
    """`read_graph`'s arguments."""

    directed: bool | None = None
    header: bool | None = None
    source: str | None = None
    targets: list[str] = field(default_factory=list)
    weight: WeightChoice = None
    network: Any = None
    matrix: bool | None = None
    node_name: str | None = None
    nobody: list[str] = field(default_factory=list)
    decimal: str | None = None


def names_relations(name: str) -> bool:
    """Whether a column or attribute of this name says which relation or network an edge belongs to."""
    return bool(re.fullmatch(RELATION_NAME, loosely(name)))


def choose_networks(names: list[str], wanted: Any) -> list[str]:
    """The networks or relations to read. Several are merged only if the user asks for that."""
    wanted = listed([wanted] if isinstance(wanted, int) else wanted, "network")
    if not wanted and len(names) > 1:
        one = f"network={names[0]!r}"
        raise InputError(
            f"the file holds several networks or relations, {name_some(names, 12)}; choose, as with {one}, "
            "or merge them with network='all'",
            one, "network='all'",
        )  # fmt: skip
    if not wanted or (list(map(str, wanted)) == ["all"] and "all" not in names):
        return names
    if not any(names):
        raise InputError("the file holds a single network, so it takes no network=", "network=")
    return [choose_one(names, name, "network", "networks") for name in wanted]


def numbered_nodes(n_nodes: int) -> Array:
    """The ids 1 to n, which a file of a few bytes may declare for any n."""
    check_node_count(n_nodes, get_device("cpu"))
    return np.arange(1, n_nodes + 1)
