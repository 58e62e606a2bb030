"""Formats that list nodes and edges with their attributes, and may hold several networks or relations.

NetworkX parses them, except for XML, where it drops nested and further graphs and refuses mixed directions.
"""

from __future__ import annotations

import ast
import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gpucp.errors import InputError, name_some
from gpucp.io.edges import WEIGHT_NAMES, Choices, Edges, choose_networks, names_relations, numbered_nodes
from gpucp.io.files import parsing
from gpucp.tables.names import find_column

# A node of a grid, as NetworkX writes it.
TUPLE = r"\([^()\r\n]*\)"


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


def read_networks(text: bytes, suffix: str, undecoded: bytes | None) -> list[Network]:
    """The networks in a file, or none if it is in another format. XML declares the encoding of `undecoded`."""
    opening = text[:4096]
    if suffix in (".graphml", ".gexf") or re.match(rb"\s*<(\?xml|graphml|gexf)", opening):
        return _read_xml(undecoded or text.decode())
    if re.search(rb"(?i)(?:^|[\r\n])\s*\*vertices\s", opening):
        return _read_pajek(text.decode())
    if suffix == ".gml" or re.search(rb"(?m)^graph\s*\[", opening):
        return [_read_gml(text.decode())]
    if re.match(rb"(?:#.*\n)*[^{\n]+[ ,\t]\{('.*)?\}\s", opening + b"\n"):
        return [Network(ties=list(_attributed_ties(text.decode())))]
    if suffix in (".sif", ".adjlist"):
        return [_read_lists(text.decode(), has_relation=suffix == ".sif")]
    return []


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


def _read_xml(content: bytes | str) -> list[Network]:
    from xml.etree import ElementTree

    with parsing("GraphML or GEXF file", SyntaxError, LookupError):
        root = ElementTree.fromstring(content.lstrip())
        kind = root.tag.rpartition("}")[2]
        if kind not in ("graphml", "gexf"):
            raise InputError(f"XML files of the kind <{kind}> are not read; save it as CSV, GraphML or GEXF")
        if root.find(".//{*}hyperedge") is not None:
            raise InputError("GraphML's hyperedges are not read")
        if not (graphs := root.findall("{*}graph")):
            raise ValueError("it has no <graph>")
        return [_graphml_network(graph, root) if kind == "graphml" else _gexf_network(graph) for graph in graphs]


def _graphml_network(top: Any, root: Any) -> Network:
    keys = root.findall("{*}key")
    names = {key.attrib["id"]: key.get("attr.name", key.attrib["id"]) for key in keys}
    defaults = {
        kind: _defaults([key for key in keys if key.get("for", "all") in (kind, "all")], names)
        for kind in ("node", "edge", "graph")
    }

    def attributes(element: Any, kind: str) -> dict[str, Any]:
        found = {names[data.attrib["key"]]: data.text for data in element.findall("{*}data") if not len(data)}
        if label := element.findtext("{*}data//{*}NodeLabel"):  # yEd
            found["label"] = label
        return defaults[kind] | {name: text for name, text in found.items() if text}

    network = Network(attributes(top, "graph").get("name") or top.get("id", ""))
    for graph in [top, *top.iterfind(".//{*}graph")]:
        directed = str(graph.get("edgedefault") == "directed").lower()
        network.nodes |= {node.attrib["id"]: attributes(node, "node") for node in graph.iterfind("{*}node")}
        for edge in graph.iterfind("{*}edge"):
            two_way = edge.get("directed", directed) in ("false", "0")
            network.ties.append(Tie(edge.attrib["source"], edge.attrib["target"], attributes(edge, "edge"), two_way))
    return network


def _gexf_network(graph: Any) -> Network:
    def reader(kind: str, own: tuple[str, ...]) -> Any:
        keys = graph.findall(f"{{*}}attributes[@class='{kind}']/{{*}}attribute")
        names = {key.attrib["id"]: key.get("title", key.attrib["id"]) for key in keys}
        defaults = _defaults(keys, names)

        def attributes(element: Any) -> dict[str, Any]:
            values = [(x.get("for", x.get("id")), x.get("value")) for x in element.iterfind("{*}attvalues/{*}attvalue")]
            if len(dict(values)) < len(values):
                raise InputError("GEXF attributes that change over time are not read")
            found = {names.get(key, key): value for key, value in values}
            return defaults | {name: element.get(name) for name in own if element.get(name)} | found

        return attributes

    of_node, of_edge = reader("node", ("label",)), reader("edge", ("label", "weight", "kind"))
    network = Network(nodes={node.attrib["id"]: of_node(node) for node in graph.iterfind(".//{*}node")})
    for edge in graph.iterfind(".//{*}edge"):
        two_way = edge.get("type", graph.get("defaultedgetype")) != "directed"
        network.ties.append(Tie(edge.attrib["source"], edge.attrib["target"], of_edge(edge), two_way))
    return network


def _defaults(keys: list[Any], names: dict[str, str]) -> dict[str, str]:
    return {names[key.attrib["id"]]: default for key in keys if (default := key.findtext("{*}default"))}


def _read_gml(text: str) -> Network:
    import networkx as nx

    if len(re.findall(r"(?m)^graph\s*\[", text)) > 1:
        raise InputError("GML files with several graphs are not read; save each in a file of its own")
    # igraph writes 1e-05, of which NetworkX reads the 1.
    text = re.sub(r'("[^"]*")|(?<=\s)([+-]?\d+)(?=[eE][+-]?\d)', lambda found: found[1] or f"{found[2]}.0", text)
    with parsing("GML file", nx.NetworkXError, TypeError, AttributeError, LookupError, RecursionError):
        # NetworkX refuses a repeated edge unless the file declares that it may have them.
        graph = nx.parse_gml(re.sub(r"\bgraph\s*\[", r"\g<0> multigraph 1 ", text, count=1), label=None)
    ties = [Tie(u, v, values, not graph.is_directed()) for u, v, values in graph.edges(data=True)]
    return Network(nodes=dict(graph.nodes(data=True)), ties=ties, labelled=True)


def _attributed_ties(text: str) -> Iterator[Tie]:
    """NetworkX's lines such as `a b {'weight': 2}`. Its own reader cuts them at # and fails on NumPy's numbers."""
    for line in filter(str.strip, text.splitlines()):
        if not (found := re.fullmatch(r"\s*(.*?)([ ,\t])(\{.*\})\s*", line)):
            if line.lstrip().startswith("#"):
                continue
            raise InputError(f"truncated or malformed: the line {line[:60]!r} does not end with its attributes")
        ends = re.findall(f"{TUPLE}|[^{found[2]}]+", found[1])
        if len(ends) == 2:
            yield Tie(ends[0], ends[1], _literals(found[3]))
        elif not re.match(r"#\s", found[1]):
            raise InputError(f"the line {line[:60]!r} does not have two ends; if ids have spaces, save it with commas")


@lru_cache(1024)
def _literals(text: str) -> dict[str, Any]:
    """The plain numbers and strings in a dict's repr."""
    with parsing("NetworkX edge list", SyntaxError, AttributeError, RecursionError):
        found: Any = ast.parse(re.sub(r"\bnp\.\w+(?=\()", "", text), mode="eval").body
        return {
            str(key.value): ast.literal_eval(value)
            if isinstance(value, ast.Constant | ast.UnaryOp)
            else ast.unparse(value)
            for key, value in zip(found.keys, found.values, strict=True)
        }


def _read_lists(text: str, has_relation: bool) -> Network:
    """A node and its neighbours on each line. Cytoscape's SIF has the relation between them."""
    network, separator = (
        Network(),
        "\t" if "\t" in text else "," if re.search(r"(?m)^[^# ]+,", text) and not has_relation else None,
    )
    for line in text.splitlines():
        if line.strip(", \t").strip() and not re.match(r"#(\s|\S*[./])", line):
            source, *targets = filter(None, map(str.strip, line.split(separator)))
            relation = {"relation": targets.pop(0)} if has_relation and targets else {}
            network.nodes[source] = {}
            network.ties += [Tie(source, target, relation) for target in targets]
    return network


def _read_pajek(text: str) -> list[Network]:
    """NetworkX reads all edge sections as if they were the first, so it is given one section at a time."""
    networks: list[Network] = []
    name, in_network, n_first_mode = "", True, 0
    with parsing("Pajek file", StopIteration, IndexError):
        for section in re.split(r"(?m)^\s*\*", "\n".join(text.splitlines()))[1:]:
            title, *lines = section.split("\n")
            kind, *counts = title.lower().split() or [""]
            lines = [line for line in lines if line.strip() and not line.lstrip().startswith("%")]
            if kind in ("network", "partition", "vector", "cluster", "permutation", "hierarchy"):
                name, in_network = title.strip()[len(kind) :].strip(' \t"'), kind == "network"
            elif kind == "vertices" and in_network:
                networks.append(Network(name, _pajek_nodes(int(counts[0]), lines), labelled=True))
                n_first_mode = int(counts[1]) if counts[1:] and counts[1].isdecimal() else 0
            elif kind in ("arcs", "edges", "arcslist", "edgeslist", "matrix"):
                nodes, ties = networks[-1].nodes, networks[-1].ties
                relation = re.search(r':\s*(\d+)\s*"?([^"]*)', title)
                for label, u, v, values in _pajek_edges(kind, lines, len(nodes), n_first_mode):
                    label = label or (relation and (relation[2].strip() or relation[1]))
                    two_way = kind.startswith("edges") or (kind == "matrix" and n_first_mode > 0)
                    ties.append(Tie(int(u), int(v), values | ({"relation": label} if label else {}), two_way))
                if unknown := sorted({end for tie in ties for end in tie[:2]} - set(nodes), key=str):
                    ends = name_some(list(map(str, unknown)))
                    raise InputError(f"edges name {ends}, but *Vertices declares {len(nodes):,} nodes")
    if not any(network.ties for network in networks):
        raise InputError("truncated or not a Pajek network: it has no edges under *Arcs or *Edges")
    return networks


def _pajek_edges(kind: str, lines: list[str], n_nodes: int, n_first_mode: int) -> Iterator[tuple[Any, ...]]:
    """The relation's number, if the line begins with one, the ends and the attributes."""
    import networkx as nx

    if kind == "matrix":  # a two-mode matrix has a row for each node of the first mode, and a column for the others
        matrix = np.loadtxt(lines).reshape(n_first_mode or n_nodes, n_nodes - n_first_mode)
        yield from (("", i + 1, j + 1 + n_first_mode, {"weight": matrix[i, j]}) for i, j in np.argwhere(matrix))
        return
    by_relation: dict[str, list[str]] = {}
    for number, _, line in (line.partition(":") if re.match(r"\s*\d+:", line) else ("", "", line) for line in lines):
        if len(line.split()) < 2 and not kind.endswith("list"):
            raise ValueError(f"the line {line.strip()!r} has one end")
        by_relation.setdefault(number.strip(), []).append(line)
    for number, own in by_relation.items():
        if kind.endswith("list"):
            graph = nx.parse_adjlist(own, create_using=nx.MultiDiGraph)
        else:
            graph = nx.parse_pajek(["*vertices 0", "*arcs", *own])
        yield from ((number, *edge) for edge in graph.edges(data=True))


def _pajek_nodes(n_nodes: int, lines: list[str]) -> dict[Any, dict[str, Any]]:
    rows = csv.reader((line.strip().replace("\t", " ") for line in lines), delimiter=" ", skipinitialspace=True)
    labels = {row[0]: row[1] for row in rows if len(row) > 1}
    return {number: {"label": labels.get(str(number), "")} for number in numbered_nodes(n_nodes).tolist()}
