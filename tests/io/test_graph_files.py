import bz2
import gzip
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from gpucp import InputError, read_graph
from gpucp.backend import to_host

TRIANGLE = {(1, 2), (2, 3), (3, 1)}


@pytest.fixture
def read(tmp_path, device):
    def read(content, name="edges.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_graph(path, **options)

    return read


def arcs(graph):
    """Each edge's weight, by the ids of its ends."""
    sources, targets, weights = graph.edges()
    ends = zip(graph.node_ids.take(sources).tolist(), graph.node_ids.take(targets).tolist(), strict=True)
    return dict(zip(ends, [None] * len(sources) if weights is None else to_host(weights).tolist(), strict=True))


@pytest.mark.parametrize(
    ("name", "options", "nodes", "edges", "directed"),
    [
        ("twitch/DE_edges.csv", {}, 9498, 153138, False),
        ("twitch/ENGB_edges.csv", {}, 7126, 35324, False),
        ("twitch/PTBR_edges.csv", {}, 1912, 31299, False),
        ("wikipedia/squirrel_edges.csv", {}, 5201, 217073 - 140 - 18580, False),
        ("rds/fauxmadrona_population_edges.csv", {"nodes": range(1, 1001)}, 1000, 3586, False),
        ("nominations/ukfaculty_edges.csv", {"directed": True}, 81, 817, True),
        ("formats/p2p-Gnutella08.txt", {}, 6301, 20777, True),
        ("formats/soc-tribes.edges", {}, 16, 58, False),
        ("formats/out.moreno_highschool_highschool", {}, 70, 366, True),
        ("formats/soc-dolphins.mtx", {}, 62, 159, False),
        ("formats/asoiaf-book1-edges.csv", {}, 187, 684, False),
        ("formats/lesmis.graphml", {}, 77, 254, False),
        ("formats/Hi-tech.net", {}, 36, 147, True),
    ],
)
def test_real_files(data, device, name, options, nodes, edges, directed):
    graph = read_graph(data / name, **options)
    assert (graph.n_nodes, graph.n_edges, graph.directed) == (nodes, edges, directed)


@pytest.mark.parametrize(
    "text",
    [
        "1,2\n2,3\n3,1",
        "\ufeff1,2\r\n2,3\r3,1\n\n\n",
        "from,to\n1,2\n2,3\n3,1\n",
        "whoever,whomever\n1,2\n2,3\n3,1\n",
        "Target;Source\n2;1\n3;2\n1;3\n;\n",
        "1\t2\n2\t3\n3\t1\n",
        "1|2\n2|3\n3|1\n",
        "  1   2 \n 2\t3\n# a remark\n3 1\n",
        "1 2\n# end\n2 3\n3 1\n",
        "1, 2\n2, 3\n   \n3, 1\n",
        '"1","2"\n"2","3"\n"3","1"\n',
        '"","V1","V2"\n"1",1,2\n"2",2,3\n"3",3,1\n',
        '"V1" "V2"\n"1" 1 2\n"2" 2 3\n"3" 3 1\n',
        ",0,1\n0,1,2\n1,2,3\n2,3,1\n",
        "Friends of ours,\n,\nsource,target\n1,2\n,\n2,3\n3,1\n",
        "Exported,today\nsource,target\n1,2\n2,3\n3,1\n",
        "sep=;\nid1;id2;\n1;2;\n2;3;\n3;1;\n",
        "# to,from\n2,1\n3,2\n1,3\n",
        "#from to\n1 2\n2 3\n3 1\n",
        "#Nodes: 3\n1 2\n2 3\n3 1\n",
        "edge,user_2,user_1\n7,2,1\n8,3,2\n9,1,3\n",
        "1.0,2.0\n2.000000000000000000e+00,3\n3,1\n",
        "1 2 {}\n2 3 {}\n3 1 {}\n",
        "1,2,friend\n2,3,friend\n3,1,friend\n",
        "% asym unweighted\n1 2 1 1200\n2 3 1 1300\n3 1 1 1400\n",
    ],
)
def test_edge_lists_as_people_save_them(read, text):
    graph = read(text, directed=True)
    assert arcs(graph) == dict.fromkeys(TRIANGLE)
    assert graph.ids.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ann Lee,Bob Ray\nBob Ray,Cy Dee\n", {("Ann Lee", "Bob Ray"), ("Bob Ray", "Cy Dee")}),
        ('"Ann  Lee" "Bob, Jr"\n"Bob, Jr"  Cy\n', {("Ann  Lee", "Bob, Jr"), ("Bob, Jr", "Cy")}),
        ("node1,node2\nnode3,node4\n", {("node1", "node2"), ("node3", "node4")}),
        ("node1,node2\nann,bob\n", {("ann", "bob")}),
        ("Source,Target\nann,bob\n", {("ann", "bob")}),
        ("ann,bob,2\ncy,dee,3\n", {("ann", "bob"), ("cy", "dee")}),
        ("who,whom,weight\ncy,dee,3\n", {("cy", "dee")}),
        ("ann,1\nbob,2\n", {("ann", "1"), ("bob", "2")}),
        ("#cats,#dogs\n#dogs,#fish\n", {("#cats", "#dogs"), ("#dogs", "#fish")}),
        ("007,7\n7,8\n", {("007", "7"), ("7", "8")}),
        ("7,8\n8,07\n", {("7", "8"), ("8", "07")}),
        ('from,to\n"NA",ZA\nNan,ZA\n', {("NA", "ZA"), ("Nan", "ZA")}),
        (f"{2**53 + 1},-4\n{2**53},0\n", {(2**53 + 1, -4), (2**53, 0)}),
        (f"{2**64 + 1},{2**64}\n", {(str(2**64 + 1), str(2**64))}),
        ("1.1,1.10\n1.10,1.0\n", {("1.1", "1.10"), ("1.10", "1.0")}),
    ],
)
def test_ids_and_first_rows_keep_their_meaning(read, text, expected):
    assert set(arcs(read(text, directed=True))) == expected


def test_a_padded_id_deep_in_a_file_is_kept(read):
    assert "07" in read("1,2\n" * 100_000 + "07,1\n").ids


def test_an_ambiguous_first_row_asks(read):
    text = "ann,bob\ncy,dee\n"
    with pytest.raises(InputError, match=r"line 1 .* could be a header or an edge; pass header=True or header=False"):
        read(text)
    assert read(text, header=True).n_edges == 1
    assert read(text, header=False).n_edges == 2
    assert read(text, source="BOB", target="ann", directed=True).n_edges == 1


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(*[st.sampled_from(["1", "22", "-3", "04", "ann", "b c", "n5"])] * 2), min_size=4, max_size=8),
    st.sampled_from(",;\t"),
    st.booleans(),
)
def test_no_edge_is_lost_or_invented(tmp_path_factory, edges, separator, with_header):
    path = tmp_path_factory.getbasetemp() / "edges.txt"
    path.write_text("\n".join(map(separator.join, [("source", "target")] * with_header + edges)))
    try:
        graph = read_graph(path, directed=True, device="cpu")
    except InputError as error:
        if "among integer ids" in str(error) or (not with_header and "header" in str(error)):
            return
        raise
    assert {(str(u), str(v)) for u, v in arcs(graph)} == {(u, v) for u, v in edges if u != v}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1 2 0.5\n2 3 4\n", {}),
        ("1 2 0,5\n2 3 4,0\n", {}),
        ("1 2\t.5\n2 3\t4\n", {}),
        ("Weight;from;to\n0,5;1;2\n4;2;3\n", {}),
        ("from,to,weight,calls\n1,2,9,0.5\n2,3,9,4\n", {"weight": "calls"}),
        ("0.5,1,2\n4,2,3\n", {"source": "2", "target": "3", "weight": "1"}),
        ("1 2 {'weight': 0.5, 'x': 1}\n2 3 {'weight': 4}\n", {}),
    ],
)
def test_weights(read, text, options):
    assert arcs(read(text, **options)) == {(1, 2): 0.5, (2, 3): 4}
    assert read(text, **options | {"weight": False}).weights is None


def test_declared_direction(read):
    snap = "# Directed graph: x\n# Nodes: 2 Edges: 1\n# FromNodeId\tToNodeId\n2\t1\n"
    assert set(arcs(read(snap))) == {(2, 1)}
    assert not read(snap, directed=False).directed
    assert not read(snap.replace("Directed", "Undirected")).directed
    assert read("% asym unweighted\n% 1 5 5\n1 2\n").n_nodes == 5
    gephi = read("Source,Target,Type\n1,2,Directed\n2,3,Undirected\n")
    assert set(arcs(gephi)) == {(1, 2), (2, 3), (3, 2)}
    assert not read("from,to,type\n1,2,call\n").directed


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
@pytest.mark.parametrize(("name", "write"), [("g.graphml", nx.write_graphml), ("g.net.gz", nx.write_pajek)])
def test_networkx_formats(tmp_path, device, kind, name, write):
    original = kind([("a b", "c", {"weight": 2.0}), ("c", "d", {"weight": 0.5})])
    original.add_node("alone")
    write(original, tmp_path / name)
    graph = read_graph(tmp_path / name)
    assert (graph.directed, graph.n_nodes) == (original.is_directed(), 4)
    assert arcs(graph) == {("a b", "c"): 2.0, ("c", "d"): 0.5}


@pytest.mark.parametrize(
    "text",
    [
        "*Vertices 4\n*Arcs\n1 2\n*Edges\n2 3\n",
        '*vertices 4\n1 "x"\n2 "x"\n3 "y"\n4 "z"\n*edges\n2 3\n% a remark\n*arcs\n1 2\n',
        "*Network n\n*Vertices 4\n*Arcslist\n1 2\n2 3\n3 2\n",
        "*Vertices 4\n*Matrix\n0 1 0 0\n0 0 1 0\n0 1 0 0\n0 0 0 0\n",
    ],
)
def test_pajek_sections(read, text):
    graph = read(text, "g.net")
    assert (set(arcs(graph)), graph.ids.tolist()) == ({(1, 2), (2, 3), (3, 2)}, [1, 2, 3, 4])


@pytest.mark.parametrize("symmetric", [False, True])
def test_matrices(tmp_path, device, symmetric):
    dense = np.array([[0, 2.0, 0], [2.0 * symmetric, 0, 0], [0, 0, 0]])
    scipy.sparse.save_npz(tmp_path / "g.npz", scipy.sparse.csr_array(dense))
    scipy.io.mmwrite(tmp_path / "sparse.mtx", scipy.sparse.coo_array(dense), symmetry="general")
    scipy.io.mmwrite(tmp_path / "dense.mtx", dense)
    for name, first in (("g.npz", 0), ("sparse.mtx", 1), ("dense.mtx", 1)):
        graph = read_graph(tmp_path / name)
        assert (graph.n_nodes, graph.directed, graph.dropped_repeats) == (3, not symmetric, 0)
        assert arcs(graph) == {(first, first + 1): 2.0}
        assert read_graph(tmp_path / name, directed=True).n_edges == 1 + symmetric
        assert read_graph(tmp_path / name, weight=False, nodes=[9]).n_nodes == 4


def test_parquet_and_compression(read):
    frame = pd.DataFrame({"dst": pd.Categorical(["2", "3", "1"]), "src": [1, 2, 3]}, index=[5, 3, 9])
    text = frame.to_csv(index=False).encode()
    for name, content in (
        ("e.parquet", frame.to_parquet()),
        ("E.CSV.GZ", gzip.compress(text)),
        ("e.bz2", bz2.compress(text)),
    ):
        assert set(arcs(read(content, name, directed=True))) == TRIANGLE
        with pytest.raises(InputError, match=f"{name}: truncated"):
            read(content[:-9], name)


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "e.csv", "empty"),
        ("from,to\n", "e.csv", "no edges"),
        ("from,to\n1,2\n2,3\n3", "e.csv", "line 4 .* truncated"),
        ("from,to\n1,2\n2,", "e.csv", "'to' has no id in edge 2"),
        ('from,to\na,"b\nc,d\n', "e.csv", "line 2 has an unclosed"),
        ("# Nodes: 3 Edges: 3\n1 2\n2 3\n", "e.txt", "truncated.* 3 edges"),
        ("% sym\n% 3 3 3\n1 2\n", "out.e", "truncated"),
        ("% bip unweighted\n1 1\n", "out.e", "bipartite"),
        ("1,2\n2,3,1\n3,4,1\n", "e.csv", "line 1"),
        ("a,b\nb,c,1\nc,d,1\n", "e.csv", "line 1"),
        ("from to\n1 2 5\n2 3 5\n", "e.txt", "line 1"),
        ("from,to\n1,2\nfrom,to\n2,3\n", "e.csv", "header comes again as edge 2"),
        ("from,to\n" + "1,2\n" * 9 + "#REF!,2\n", "e.csv", "edge 10 has '#REF!'"),
        ("from,to,weight\n1,2,1\n2,3,high\n", "e.csv", "'high' of edge 2"),
        ("from,to,weight\n1,2,1\n2,3,\n", "e.csv", "missing or infinite in edge 2"),
        ("x,y,z\n1,2,3\n", "e.csv", "source= and target="),
        ("source,weight,book\n1,2,3\n", "e.csv", "source= and target="),
        ("1\n2\n", "e.csv", "two columns"),
        ("from,to\nO'Neil,b\nO\u2019Neil,c\n", "e.csv", "look the same"),
        ("a b c d\nb c\nc\nd\n", "e.txt", r"named \.adjlist"),
        ("0 2\n1 {}\n2 {}\n", "g.adjlist", "multiline adjacency files are not read"),
        ("/* Created by igraph */\ngraph {\n  0 -- 1;\n}\n", "g.dot", "DOT files are not read"),
        ("1,2\n".encode("utf-16-le"), "e.csv", "NUL.* encoding="),
        ("x", "e.xlsx", "not a valid workbook"),
        ("%%MatrixMarket matrix coordinate pattern general\n3 3 2\n1 2\n", "g.mtx", "truncated"),
        ("%MatrixMarket matrix coordinate pattern general\n3 3 1\n1 9\n", "g.mtx", "not a valid"),
        ("%%MatrixMarket matrix coordinate pattern general\n3 4 1\n1 2\n", "g.mtx", "square"),
        (f"%%MatrixMarket matrix coordinate pattern general\n{2**40} {2**40} 1\n1 2\n", "g.mtx", "nodes"),
        ("<graphml><graph><node id=", "g.graphml", "truncated"),
        ("*Vertices 2\n1 a\n", "g.net", "truncated"),
        ("*Vertices 2\n*Arcs\n1 2\n2", "g.net", "truncated"),
        ("*Vertices 2\n*Arcs\n1 3\n", "g.net", "'3'"),
        ("PK\x03\x04", "g.npz", "truncated"),
        ("1 2 {}\n2 3", "e.txt", "truncated"),
    ],
)
def test_bad_files_name_the_cause(read, content, name, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}") as caught:
        read(content, name)
    assert "\n" not in str(caught.value)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: no such file"):
        read_graph(tmp_path / "absent.csv")


def test_a_small_job_imports_no_heavy_library(tmp_path):
    (tmp_path / "e.csv").write_text("from,to,weight\na,b,1\n")
    (tmp_path / "n.csv").write_text("id,y,kind,flag,day\na,1.5,x,true,2020-01-01\nb,NA,z,false,\n")
    job = f"""
import sys, gpucp
from gpucp.io.output import write_table
from gpucp.io.tables import read_table
from gpucp.tables.join import Table
graph = gpucp.read_graph(r"{tmp_path}/e.csv", device="cpu")
table = Table.of(read_table(r"{tmp_path}/n.csv"), "y", ids="id").join(graph.node_ids)
table.covariates
write_table(dict(node=graph.ids, y=table.target().numbers))
print(sorted({{"pandas", "scipy", "networkx"}} & set(sys.modules)))
"""
    output = subprocess.run([sys.executable, "-c", job], capture_output=True, text=True, check=True).stdout
    assert output == 'node,y\n"a",1.5\n"b",\n[]\n'
