"""Pajek's networks and projects."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpucp.errors import InputError, name_some
from gpucp.io.edges import numbered_nodes
from gpucp.io.files import parsing
from gpucp.io.networks import Network, Tie


def read_pajek(text: str) -> list[Network]:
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
