"""GraphML and GEXF, where NetworkX drops nested and further graphs and refuses mixed directions."""

from __future__ import annotations

from typing import Any

from gpucp.errors import InputError
from gpucp.io.files import parsing
from gpucp.io.networks import Network, Tie


def read_xml(content: bytes | str) -> list[Network]:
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
