"""Nodes and edges with their attributes, in one or several networks, and the edges or node table that they give."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gpucp.errors import InputError
from gpucp.io.edges import WEIGHT_NAMES, Choices, Edges, choose_networks, names_relations
from gpucp.tables.names import find_column


class Tie(NamedTuple):
    source: Any
    target: Any
    attributes: dict[str, Any]
    two_way: bool | None = None


@dataclass
class Network:
    name: str = ""
    nodes: dict[Any, dict[str, Any]] = field(default_factory=dict)
    ties: list[Tie] = field(default_factory=list)
    labelled: bool = False  # whether the attribute "label" names the nodes, if it tells them apart


def edges_of_networks(networks: list[Network], choices: Choices) -> Edges:
    """As in NetworkX, an edge without the weight attribute weighs 1."""
    parts: dict[str, tuple[Network, list[Tie]]] = {}
    names = [network.name for network in networks]
    for number, network in enumerate(networks, 1):
        name = network.name if network.name and names.count(network.name) == 1 else str(number)
        for relation, ties in _relations(network.ties, choices).items():
            named = [name] * (len(networks) > 1 or (not relation and bool(network.name))) + [relation] * bool(relation)
            parts[": ".join(named)] = network, ties
    nodes: list[Any] = []
    ties = []
    for network, chosen in map(parts.__getitem__, choose_networks(list(parts), choices.network)):
        ids = _node_ids(network, choices.node_name)
        nodes += ids.values()
        ties += [tie._replace(source=ids[tie.source], target=ids[tie.target]) for tie in chosen]

    attributes, weight, weights = sorted({name for tie in ties for name in tie.attributes}), choices.weight, None
    if weight is None:
        weight = next((name for name in attributes if name.casefold() in WEIGHT_NAMES), False)
    if weight is not False:
        weight = find_column(attributes, weight, "the table of edge attributes")
        try:
            weights = np.array([float(tie.attributes.get(weight, 1)) for tie in ties])
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"the edge attribute {weight!r} is not a number ({error})") from error
    two_way = None if ties and ties[0].two_way is None else np.array([tie.two_way for tie in ties], bool)
    return Edges([tie.source for tie in ties], [tie.target for tie in ties], weights, two_way, nodes)


def node_rows(networks: list[Network], node_name: str | None) -> list[list[Any]]:
    """The nodes' attributes as a table with a header. The ids come first, under `node_name` or "id"."""
    first = node_name or "id"
    rows = []
    for network in networks:
        for node, id in _node_ids(network, node_name).items():
            values = {name: value for name, value in network.nodes[node].items() if not isinstance(value, dict | list)}
            # A label that repeats the id is no covariate.
            rows.append({name: x for name, x in values.items() if name != "label" or x != id} | {first: id})
    names = [first, *dict.fromkeys(name for row in rows for name in row if name != first)]
    if len(names) == 1:
        raise InputError("no node attributes were found, so it cannot be the node table")
    return [names, *([row.get(name) for name in names] for row in rows)]


def _relations(ties: list[Tie], choices: Choices) -> dict[str, list[Tie]]:
    """The ties by the first attribute that divides them into relations."""
    attributes = dict.fromkeys(name for tie in ties for name in tie.attributes)
    found = {"": ties}
    for name in attributes:
        if names_relations(name) and name != choices.weight and len(found) < 2:
            found = {}
            for tie in ties:
                found.setdefault(str(tie.attributes.get(name, "(none)")), []).append(tie)
    return found


def _node_ids(network: Network, node_name: str | None) -> dict[Any, Any]:
    for tie in network.ties:
        network.nodes.setdefault(tie.source, {})
        network.nodes.setdefault(tie.target, {})
    name = "label"
    if node_name is not None:
        attributes = dict.fromkeys(name for values in network.nodes.values() for name in values)
        name = find_column(attributes, node_name, "the table of node attributes")
    ids = {node: values.get(name, "") for node, values in network.nodes.items()}
    are_distinct = len({*map(str, ids.values())} - {""}) == len(ids)
    if node_name is not None and not are_distinct:
        raise InputError(f"the attribute {name!r} is missing or repeated, so it cannot be node_name=", "node_name=")
    return ids if are_distinct and (network.labelled or node_name is not None) else {node: node for node in ids}
