"""Tells apart the formats that give a `Network`, and reads GML and the ones with a line for each node or edge."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from gpucp.errors import InputError
from gpucp.io.files import parsing
from gpucp.io.networks import Network, Tie
from gpucp.io.pajek import read_pajek
from gpucp.io.xml_networks import read_xml

# A node of a grid, as NetworkX writes it.
TUPLE = r"\([^()\r\n]*\)"


def read_networks(text: bytes, suffix: str, undecoded: bytes | None) -> list[Network]:
    """The networks in a file, or none if it is in another format. XML declares the encoding of `undecoded`."""
    opening = text[:4096]
    if suffix in (".graphml", ".gexf") or re.match(rb"\s*<(\?xml|graphml|gexf)", opening):
        return read_xml(undecoded or text.decode())
    if re.search(rb"(?i)(?:^|[\r\n])\s*\*vertices\s", opening):
        return read_pajek(text.decode())
    if suffix == ".gml" or re.search(rb"(?m)^graph\s*\[", opening):
        return [_read_gml(text.decode())]
    if re.match(rb"(?:#.*\n)*[^{\n]+[ ,\t]\{('.*)?\}\s", opening + b"\n"):
        return [Network(ties=list(_attributed_ties(text.decode())))]
    if suffix in (".sif", ".adjlist"):
        return [_read_lists(text.decode(), has_relation=suffix == ".sif")]
    return []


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
    # NetworkX opens with the writer's command line, whatever that was, and the time.
    text = re.sub(r"(?s)\A#.*?[\r\n]# GMT ", "# ", text)
    network, separator = (
        Network(),
        "\t" if "\t" in text else "," if re.search(r"(?m)^[^# ]+,", text) and not has_relation else None,
    )
    for line in text.splitlines():
        if line.strip(", \t").strip() and not re.match(r"#(\s|$|\S*[./])", line):
            source, *targets = filter(None, map(str.strip, line.split(separator)))
            relation = {"relation": targets.pop(0)} if has_relation and targets else {}
            network.nodes[source] = {}
            network.ties += [Tie(source, target, relation) for target in targets]
    return network
