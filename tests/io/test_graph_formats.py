"""Graph files that are easily misread, and the formats other than plain edge lists."""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from gpucp import InputError, read_graph, read_table
from tests.io.test_graph_files import arcs
from tests.support.advice import advice

CASES = Path(__file__).parent / "cases"
ENDS = {"source": "2", "target": "3"}
KARATE = nx.karate_club_graph()


def shown(graph):
    """Such as "a-b b>c:2 d": edges, arcs, their weights, and the nodes on none."""
    link, weights = ">" if graph.directed else "-", arcs(graph)
    alone = [str(node) for node in graph.ids.tolist() if not any(node in ends for ends in weights)]
    return " ".join([f"{u}{link}{v}" + ("" if w is None else f":{w:g}") for (u, v), w in weights.items()] + alone)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("hash_ids.edgelist", "#jam-bun #jam-tea C#-bun C#-tea bun-tea"),
        ("nested.graphml", "a-b b-c d team"),
        ("tuple_ids.edgelist", "(0, 0)-(0, 1) (0, 0)-(1, 0) (0, 1)-(1, 1) (1, 0)-(1, 1)"),
        ("weighted_matrix.csv", "0-1:3 0-2:7 1-3:2 2-3:5"),
        ("labelled_matrix.csv", "ash-elm ash-fig elm-oak yew"),
        ("all_pairs.csv", "a-b:1 b-c:1 c-d:1"),
        ("nominations.csv", "1>2 1>3 2>1 2>3 2>4 3>4"),
        ("gephi_french.csv", "a>b b>a b>c"),
        ("mixed.graphml", "a>b b>a b>c"),
        ("numpy_weight.edgelist", "1-2:0.5 2-3:2"),
        ("two_mode.net", "a-x:1 a-y:1 b-y:1 b-z:1"),
        ("size_in_comment.mtx", "1-2 1-3 4"),
        ("small.gml", "1-2"),
        ("igraph_names.graphml", "n0-n1"),
    ],
)
def test_cases_that_read_as_they_are(name, expected):
    assert shown(read_graph(CASES / name)) == expected


@pytest.mark.parametrize(
    ("name", "cause", "options", "expected"),
    [
        ("two_networks.paj", "'lunch', 'chess'.* network=", {"network": "chess"}, "fig-fir fir-yew"),
        ("two_networks.paj", "network='all'", {"network": "all"}, "elm-oak fig-fir fir-yew ash"),
        ("two_graphs.graphml", "'1', '2'.* network=", {"network": 2}, "x-y"),
        ("two_relations.net", "'likes', 'avoids'.* network=", {"network": "likes"}, "oak>elm ash"),
        ("relation.sif", "'binds', 'blocks'", {"network": ["binds", "blocks"]}, "ash-elm ash-oak elm-oak"),
        ("time_i_j.dat", "a time.* source= and target=", ENDS, "101-102 101-104 102-103 103-104"),
        ("row_numbers.csv", "row number.* source= and target=", ENDS, "21-23 21-50 21-58 23-50 23-58 50-58"),
        ("pandas_header.csv", "pandas' header.* header=True", {"header": True}, "10-11 11-12 12-13"),
    ],
)
def test_cases_that_ask(name, cause, options, expected):
    advice(read_graph, CASES / name, cause=cause)
    assert shown(read_graph(CASES / name, **options)) == expected


@pytest.mark.parametrize(
    ("text", "cause", "answers"),
    [
        ("from,to,layer\na,b,1\nb,c,2\n", "several networks", ["a-b", "a-b b-c"]),
        ("from,to,edgeType\na,b,x\nb,c,y\n", "several networks", ["a-b", "a-b b-c"]),
        ("from,to,tie\na,b,advice\nb,c,kin\n", "several networks", ["a-b", "a-b b-c"]),
        ("1,2,friend\n2,3,friend\n3,1,foe\n", "several networks", ["1-2 2-3", "1-2 1-3 2-3"]),
        ("Source,Target,Type,Kind\na,b,Directed,x\nb,c,Directed,y\n", "several networks", ["a>b", "a>b b>c"]),
        ("a b {'relation': 'x'}\nb c {'relation': 'y'}\n", "several networks", ["a-b c", "a-b b-c"]),
        ("*Vertices 3\n*Arcs\n1: 1 2\n2: 2 3\n", "several networks", ["1>2 3", "1>2 2>3"]),
        ("Source,Target,Type\na,b,有向\n", "neither Directed", ["a>b", "a-b"]),
        ("11 12 0\n12 13 1\n13 14 2\n", "third column has zeros", ["12-13:1 13-14:2 11", "11-12 12-13 13-14"]),
        ("Source,Target,Type\na,b,Undirected\nb,c,\n", "'.empty.' is neither", ["a>b b>a b>c", "a-b b-c"]),
        ("i,j,tie\na,b,FALSE\nb,c,TRUE\n", "'tie' has zeros", ["b-c:1 a", "a-b b-c"]),
        ("source,target,value\n1,2,0\n2,3,4\n", "'value' has zeros", ["2-3:4 1", "1-2 2-3"]),
        ("ego,alter,village\n1,2,x\n1,3,y\n", "several networks", ["1-2", "1-2 1-3"]),
        ("from,to,weight\n1,2,0\n", "every weight is 0", ["1-2"]),
        ("from\tto\tweight\n1\t2\t1.489\n2\t3\t820\n", "thousands", ["1-2:1.489 2-3:820", "1-2:1489 2-3:820"]),
        ("0,1\na,b\nb,c\n", "pandas' header", ["a-b b-c", "0-1 a-b b-c"]),
        ("ego,alter\na,b\nc,NA\n", "no id in edge 2", ["NA-c a-b", "a-b c"]),
        ("id,friend1,friend2,friend3\n1,2,999,\n2,1,999,\n", "'999', who is no", ["1>2 2>1", "1>2 1>999 2>1 2>999"]),
    ],
)
def test_each_advice_gives_what_it_says(saved, text, cause, answers):
    path = saved(text)
    assert [shown(read_graph(path, **options)) for options in advice(read_graph, path, cause=cause)] == answers


@pytest.mark.parametrize("layout", ["row u v", "row u v weight", "time u v", "day u v", "date u v", "u verb v"])
@pytest.mark.parametrize(("n_nodes", "n_edges"), [(30, 100), (5000, 25_000)])
@pytest.mark.parametrize("prefix", ["", "n"])
def test_other_first_columns_are_never_taken_for_ends(saved, layout, n_nodes, n_edges, prefix):
    rng = np.random.default_rng(0)
    u, v = np.array(nx.gnm_random_graph(n_nodes, n_edges, seed=0, directed=True).edges)[rng.permutation(n_edges)].T
    columns = {
        "row": np.arange(n_edges), "u": np.char.add(prefix, u.astype(str)), "v": np.char.add(prefix, v.astype(str)),
        "weight": rng.integers(1, 9, n_edges), "time": np.sort(rng.integers(10**6, 10**7, n_edges)),
        "day": np.sort(rng.integers(0, 7, n_edges)), "verb": np.full(n_edges, "knows"),
        "date": np.datetime64("2020-01-01") + rng.integers(0, 99, n_edges),
    }  # fmt: skip
    names = layout.split()
    path = saved(pd.DataFrame(columns)[names].to_csv(header=False, index=False))
    advice(read_graph, path, header=False, cause="source= and target=")
    ends = {"source": names.index("u") + 1, "target": names.index("v") + 1}
    assert read_graph(path, header=False, directed=True, **ends).n_edges == n_edges

    ordinary = pd.DataFrame(columns)[["u", "v", "weight", "time"]].sort_values("u")
    assert read_graph(saved(ordinary.to_csv(header=False, index=False)), directed=True).n_edges == n_edges


@pytest.mark.parametrize("labels", [range(34), range(1, 35), [f"member {i}" for i in range(34)]], ids=str)
@pytest.mark.parametrize("weight", ["weight", None])
def test_matrices_with_labels_on_either_side(saved, tmp_path, labels, weight):
    frame = pd.DataFrame(nx.to_numpy_array(KARATE, weight=weight, dtype=int), labels, labels)
    expected = {frozenset((labels[u], labels[v])): w if weight else None for u, v, w in KARATE.edges(data="weight")}
    frame.to_excel(tmp_path / "matrix.xlsx")
    texts = [
        frame.to_csv(), frame.to_csv(index=False), frame.to_csv(header=False), frame.to_csv(sep=";", index_label="id"),
        frame.iloc[:, ::-1].to_csv(), frame.replace(0, "").to_csv(), frame.astype(float).to_csv(sep="\t"),
        frame.mask(np.eye(34, dtype=bool), "-").to_csv(),
        frame.rename(columns=lambda name: f"X{name}" if name in range(99) else name.replace(" ", ".")).to_csv(),
    ]  # fmt: skip
    frame.rename(columns=str).rename_axis("who").to_parquet(tmp_path / "matrix.parquet", index=True)
    assert arcs(read_graph(tmp_path / "matrix.parquet", matrix=True)) == arcs(read_graph(tmp_path / "matrix.xlsx"))
    for path in [tmp_path / "matrix.xlsx", *(saved(text, f"{i}.csv") for i, text in enumerate(texts))]:
        graph = read_graph(path)
        assert ({frozenset(ends): w for ends, w in arcs(graph).items()}, graph.directed) == (expected, False), path


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("0 1 1\n1 0 0\n1 0 0\n", {}, "0-1 0-2"),
        ("0,1,0\n0,0,1\n0,0,0\n", {}, "0>1 1>2"),
        ("1,2,3\n2,3,1\n3,1,2\n", {}, "1-2:3 1-3:2 2-3:1"),
        ("1,2,3\n2,3,1\n3,1,2\n", {"matrix": True}, "0-1:2 0-2:3 1-2:1"),
        ("(0, 0) (0, 1)\n(0, 1) (1, 1)\n", {}, "(0, 0)-(0, 1) (0, 1)-(1, 1)"),
        (",a,b\na,0,1\nb,0,0\n", {}, "a>b"),
        (",a,b,c\na,,,\nb,1,,\nc,0,1,\n", {}, "a-b b-c"),
        ("1,.5,.2\n.5,1,0\n.2,0,1\n", {}, "0-1:0.5 0-2:0.2"),
        ("#x 1\n1 2\n2 #x\n", {"header": False}, "#x-1 #x-2 1-2"),
        ("name,friend1,friend2,friend3\nAnn,Bob,Cy,\nDi,,,\n", {}, "Ann>Bob Ann>Cy Di"),
        ("pupil,school\n1,7\n", {}, "1-7"),
        ("#jam C#\nC# tea\n# the end\n", {}, "#jam-C# C#-tea"),
        ("# made by hand\nAnn Lee,C#,{'weight': 2, 'on': datetime.date(2020, 1, 1)}\n", {}, "Ann Lee-C#:2"),
        ("Source,Target,Type\na,b,Orienté\nb,c,Non orienté\n", {}, "a>b b>c c>b"),
        ("% asym signed\n1 2 0\n2 3 -1\n", {}, "1>2:0 2>3:-1"),
        ("ego,alter\na,b\nc,\n", {"nobody": ""}, "a-b c"),
        ("from,to\n1,2\n3,0\n", {"nobody": 0}, "1-2 3"),
        ("from,to,weight\n1,2,1\n2,3,2\nTotal,,3\n", {}, "1-2:1 2-3:2"),
        ("from,to\n1,2\n2,3\n,\nSource: our survey,\n", {}, "1-2 2-3"),
        ("from,to\n1,2\n2,3\nTotal,3\n", {}, "1-2 2-3 3-Total"),
        ("id,friend1,friend2,friend3\n1,2,3,\n2,1,,\n3,,,\n", {}, "1>2 1>3 2>1"),
        (",node1,node2,node3\nnode1,0,1,0\nnode2,1,0,1\nnode3,0,1,0\n", {}, "node1-node2 node2-node3"),
        ('graph [ node [ id 0 label "a 1e5" ] edge [ source 0 target 1 weight 2e-05 ] node [ id 1 label "b" ] ]', {},
         "a 1e5-b:2e-05"),
        ("id,age,a,b\n1,30,99,0\n99,31,0,\n", {"source": "id", "target": ["a", "b"], "nobody": [0, 99]}, "1>99"),
        ("*Network n\n*Vertices 2\n*Edges\n1 2\n*Partition p\n*Vertices 2\n1\n2\n", {}, "1-2"),
        ("*Vertices 3\n*Edges\n1 2 0\n2 3 2\n", {}, "2-3:2 1"),
        ("%%MatrixMarket matrix coordinate real general\n% 3 3 1\n2 1 0.5\n", {}, "2>1:0.5 3"),
        ('graph [ node [ id 0 label "é" ] node [ id 1 label "b" ]' + " edge [source 0 target 1]" * 2 + "]", {}, "b-é"),
        ("from,to\nZoë,€\n".encode("cp1252"), {}, "Zoë-€"),
        ("from\tto\nZoë,\t環\n".encode("utf-16"), {}, "Zoë,-環"),
        ("from,to\nЯ,b\n".encode("cp1251"), {"encoding": "cp1251"}, "b-Я"),
    ],
)  # fmt: skip
def test_small_files(saved, text, options, expected):
    assert shown(read_graph(saved(text), **options)) == expected


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
@pytest.mark.parametrize("suffix", ["gml", "gexf", "graphml"])
def test_a_graph_file_is_also_its_node_table(tmp_path, kind, suffix):
    original = kind([("a b", "c", {"weight": 2.0}), ("c", "d", {"weight": 0.5})])
    original.add_nodes_from([("a b", {"age": 30, "nick": "x"}), ("c", {"age": 41, "nick": "y"}), ("d", {"nick": "z"})])
    getattr(nx, f"write_{suffix}")(original, path := tmp_path / f"g.{suffix}")
    graph = read_graph(path)
    assert (arcs(graph), graph.directed) == ({("a b", "c"): 2.0, ("c", "d"): 0.5}, original.is_directed())
    assert read_table(path).to_pydict() == {"id": ["a b", "c", "d"], "age": [30, 41, None], "nick": ["x", "y", "z"]}
    assert set(arcs(read_graph(path, node_name="nick"))) == {("x", "y"), ("y", "z")}
    assert read_table(path, node_name="nick")["nick"].to_pylist() == ["x", "y", "z"]
    with pytest.raises(InputError, match="'age' is missing or repeated"):
        read_graph(path, node_name="age")


def test_igraph_names():
    assert shown(read_graph(CASES / "igraph_names.graphml", node_name="name")) == "elm-oak"


def test_gexf_with_mixed_directions_and_nested_nodes(saved):
    text = """<gexf xmlns="http://gexf.net/1.3"><graph defaultedgetype="directed">
    <nodes><node id="a"><nodes><node id="b"/></nodes></node><node id="c"/><node id="d"/></nodes>
    <edges><edge source="a" target="b"/><edge source="b" target="c" type="undirected"/></edges></graph></gexf>"""
    assert shown(read_graph(saved(text, "g.gexf"))) == "a>b b>c c>b d"


@pytest.mark.parametrize("command", [[""], ["-c"], ["save.py", "a,b\tc"], ["tool", "two\nlines"]])
def test_adjacency_lists(tmp_path, monkeypatch, command):
    monkeypatch.setattr("sys.argv", command)
    nx.write_adjlist(KARATE, tmp_path / "g.adjlist")
    assert set(arcs(read_graph(tmp_path / "g.adjlist"))) == set(KARATE.edges)


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ((CASES / "ucinet.dl").read_text(), "g.txt", "UCINET DL files are not read"),
        ("digraph g {\na -> b\n}\n", "g.txt", "Graphviz DOT files are not read"),
        ("*Node data\nID\na\n*Tie data\n", "g.txt", "VNA files are not read"),
        ("nodedef>name\na\nedgedef>node1,node2\n", "g.txt", "GDF files are not read"),
        ("c a road map\np sp 2 1\na 1 2 3\n", "g.txt", "DIMACS files are not read"),
        ('{"nodes": []}', "g.txt", "JSON files are not read"),
        ('<?xml version="1.0"?><network/>', "g.xml", "<network> are not read"),
        ("x", "g.mat", r"\.mat files are not read"),
        ("%%MatrixMarket matrix coordinate pattern general\n2 1\n3 1\n", "g.mtx", "line with the numbers .* missing"),
        ("Ann Lee Bob Ray {}\n", "g.txt", "does not have two ends"),
        ("id,friend1,friend2,friend3,contact1,contact2,contact3\n1,2,,,3,,\n", "g.csv", "look like nominations"),
        ("id,name1,name2,name3\n1,2,3,4\n", "g.csv", "look like nominations"),
        ("1600000000 1 2\n1600000020 3 4\n", "g.txt", "a time"),
        ("0,5,6\n1,7,8\n", "g.csv", "a row number"),
        ("1 1 2 1\n1 2 3 1\n1 3 4 1\n2 1 3 1\n2 2 4 1\n", "g.txt", "a relation"),
        ("id,friends\n1,2;3\n2,1;3\n3,1\n", "g.csv", "lists of ids in one cell"),
        ("1 2 3 4\n2 3\n3\n", "g.txt", "adjacency list"),
        (",ball,fair\nann,1,0\nbob,0,1\ncy,1,1\n", "g.csv", "as in a matrix"),
        (",ball,fair,play\nann,1,0,1\nbob,0,1,1\n", "g.csv", "matrix=True"),
    ],
)
def test_what_is_not_read_is_named(saved, text, name, message):
    with pytest.raises(InputError, match=message) as caught:
        read_graph(saved(text, name))
    assert "truncated" not in str(caught.value)
