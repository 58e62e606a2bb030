"""What every reader of a graph file is told, and what it gives back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np

from gpucp.backend import Array, get_device
from gpucp.errors import InputError, name_some
from gpucp.graph.edges import check_node_count
from gpucp.io.files import choose_one
from gpucp.tables.frames import listed

WeightChoice: TypeAlias = str | Literal[False] | None

WEIGHT_NAMES = ("weight", "weights")
# A column or attribute of this name says which relation or network an edge belongs to.
RELATION_NAMES = (
    "relation", "relationship", "interaction", "kind", "type", "edge type", "tie type", "relation type",
    "layer", "layer id", "network", "network id", "graph", "graph id", "wave", "village", "school", "classroom",
)  # fmt: skip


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
    missing: list[str] = field(default_factory=list)
    decimal: str | None = None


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
