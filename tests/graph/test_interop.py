import subprocess
import sys
from types import SimpleNamespace

import networkx as nx
import pandas as pd
import pytest

from gpucp import Graph, InputError
from gpucp.backend import to_host
from tests.support import mock_cupy

ID_KINDS = {
    "sparse": [-5, 3, 10, 2**53 + 1, 2**53 + 2, 2**62],
    "text": ["007", "7", "b", "Zoë", "a b", "alone"],
}
ARCS = [(0, 1, 0.5), (2, 1, 2.0), (3, 0, -1.0), (4, 3, 0.0)]


@pytest.fixture(params=[(i, d, w) for i in ID_KINDS for d in (False, True) for w in (False, True)], ids=str)
def case(request, device):
    """A graph whose last node is isolated, and the same graph built in NetworkX."""
    kind, directed, weighted = request.param
    ids = ID_KINDS[kind]
    arcs = [(ids[i], ids[j], weight) for i, j, weight in ARCS + [(1, 0, 7.0)] * directed]
    expected = nx.DiGraph() if directed else nx.Graph()
    expected.add_nodes_from(ids)
    expected.add_edges_from((i, j, {"weight": weight} if weighted else {}) for i, j, weight in arcs)
    sources, targets, weights = zip(*arcs, strict=True)
    return Graph.from_edges(sources, targets, weights if weighted else None, nodes=ids, directed=directed), expected


def describe(graph):
    arrays = [None if array is None else to_host(array).tolist() for array in graph.edges()]
    return graph.ids.tolist(), graph.directed, arrays, graph.dropped_repeats, graph.dropped_self_loops


def test_networkx_both_ways(case):
    graph, expected = case
    exported = graph.to_networkx()
    assert exported.is_directed() == expected.is_directed()
    assert nx.utils.graphs_equal(exported, expected)
    assert describe(Graph.from_networkx(expected)) == describe(graph)


def test_networkx_multigraphs_tuples_and_partial_weights(device):
    g = nx.MultiGraph([(1, 2, {"w": 3}), (2, 1, {"w": 5}), (2, 3, {}), (3, 3, {})])
    assert describe(Graph.from_networkx(g, weight="w")) == ([1, 2, 3], False, [[0, 1], [1, 2], [5, 1]], 1, 1)
    assert Graph.from_networkx(g).weights is None
    assert Graph.from_networkx(nx.karate_club_graph(), weight=None).weights is None
    assert Graph.from_networkx(nx.grid_2d_graph(1, 2)).ids.tolist() == ["(0, 0)", "(0, 1)"]
    assert Graph.from_networkx(nx.Graph()).to_networkx().number_of_nodes() == 0


def test_networkx_input_that_would_be_misread(device):
    with pytest.raises(InputError, match="several have the id 1"):
        Graph.from_networkx(nx.Graph([(1, "1")]))
    with pytest.raises(InputError, match="no edge has the attribute 'wieght'"):
        Graph.from_networkx(nx.karate_club_graph(), weight="wieght")
    with pytest.raises(InputError, match="weights must be"):
        Graph.from_networkx(nx.Graph([(1, 2, {"weight": "heavy"})]))


def test_igraph_both_ways(case):
    igraph = pytest.importorskip("igraph")
    graph, expected = case
    exported = graph.to_igraph()
    assert exported.vs["name"] == [str(node) for node in graph.ids]
    assert exported.ecount() == expected.number_of_edges()
    assert all(expected.edges[tuple(graph.ids[list(edge.tuple)])] == edge.attributes() for edge in exported.es)
    assert describe(Graph.from_igraph(exported)) == describe(graph)
    assert describe(Graph.from_igraph(igraph.Graph.from_networkx(expected, "name"))) == describe(graph)


def test_igraph_without_names_keeps_vertex_numbers(device):
    igraph = pytest.importorskip("igraph")
    for g in (igraph.Graph.Famous("Zachary"), igraph.Graph(3), igraph.Graph()):
        graph = Graph.from_igraph(g)
        assert graph.node_ids.are_row_numbers
        assert graph.to_igraph().get_adjlist() == g.get_adjlist()
        assert graph.to_igraph().vs.attributes() == []
    with pytest.raises(InputError, match="several have the id 'a'"):
        Graph.from_igraph(igraph.Graph(2, vertex_attrs={"name": ["a", "a"]}))


def test_edge_index_both_ways(case):
    torch = pytest.importorskip("torch")
    graph, expected = case
    if graph.device.name == "cuda" and not (on_real_gpu(graph.device) and torch.cuda.is_available()):
        pytest.skip("PyTorch has no GPU")
    edge_index = graph.to_edge_index()
    assert (edge_index.dtype, edge_index.device.type) == (torch.int64, graph.device.name)
    assert sorted(map(tuple, graph.ids[to_host(edge_index).T])) == sorted(expected.to_directed().edges)
    back = Graph.from_edge_index(edge_index, graph.n_nodes, weights=graph.weights)
    assert back.node_ids.are_row_numbers
    assert describe(back)[1:] == describe(graph)[1:]


@pytest.mark.parametrize(
    ("edge_index", "weights", "asked", "directed", "n_edges"),
    [
        ([[0, 1], [1, 0]], None, None, False, 1),
        ([[0, 1], [1, 0]], [1, 2], None, True, 2),
        ([[0, 1], [1, 0]], None, True, True, 2),
        ([[0, 2], [1, 1]], None, None, True, 2),
        ([[0, 2], [1, 1]], None, False, False, 2),
        ([[], []], None, None, False, 0),
    ],
)
def test_edge_index_direction(device, edge_index, weights, asked, directed, n_edges):
    graph = Graph.from_edge_index(device.asarray(edge_index), weights=weights, directed=asked)
    assert (graph.directed, graph.n_edges, graph.dropped_repeats) == (directed, n_edges, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0, 1], [1, 2], [2, 0]],), r"shape \(2, edges\)"),
        (([0, 1],), r"shape \(2, edges\)"),
        (([[0.5], [1]],), "must be integers"),
        (([[0], [1, 2]],), "edge_index must be numbers"),
        (([[0], [-1]],), "the node -1"),
        (([[0], [3]], 3), "the node 3, but there are 3 nodes"),
        (([[0], [2**40]],), "at most"),
        (([[0], [1]], 2.5), "num_nodes"),
    ],
)
def test_a_bad_edge_index_is_refused(device, arguments, message):
    with pytest.raises(InputError, match=message):
        Graph.from_edge_index(*arguments)


class CugraphStandIn:
    """The few calls that we make, with the behaviour that cuGraph's source gives them."""

    def __init__(self, directed):
        self.directed = directed

    def from_cudf_edgelist(self, frame, source, destination, weight, vertices):
        self.frame = frame.rename(columns={source: "src", destination: "dst", weight: "weight"})
        self.vertices = vertices

    def decompress_to_edgelist(self):
        mirrored = self.frame.rename(columns={"src": "dst", "dst": "src"})
        return self.frame if self.directed else pd.concat([mirrored, self.frame], ignore_index=True)

    def nodes(self):
        return self.vertices

    def is_directed(self):
        return self.directed

    def is_multi_gpu(self):
        return False


def on_real_gpu(device):
    return device.name == "cuda" and device.xp is not mock_cupy


@pytest.fixture
def cudf(device, monkeypatch):
    """The real cuDF and cuGraph on a GPU. Elsewhere pandas stands in, exchanging the device's arrays as cuDF does."""
    if on_real_gpu(device):
        pytest.importorskip("cugraph")
        return pytest.importorskip("cudf")

    def fetch(values):
        """The stand-in's own transfers go round the patch with which a test watches ours."""
        return download(values) if isinstance(values, mock_cupy.ndarray) else values

    def factorize(series):
        labels, distinct = pd.factorize(pd.Index(series))
        return device.asarray(labels), distinct

    take, download = pd.Series.take, mock_cupy.ndarray.get
    monkeypatch.setattr(pd.Series, "factorize", factorize)
    monkeypatch.setattr(pd.Series, "take", lambda series, indices, axis=0: take(series, fetch(indices)))
    for kind in (pd.Series, pd.DataFrame):
        monkeypatch.setattr(kind, "to_cupy", lambda self: device.asarray(self.to_numpy()), raising=False)
    stand_in = SimpleNamespace(Series=lambda values: pd.Series(fetch(values)), DataFrame=pd.DataFrame)
    monkeypatch.setitem(sys.modules, "cudf", stand_in)
    monkeypatch.setitem(sys.modules, "cugraph", SimpleNamespace(Graph=CugraphStandIn))
    return stand_in


def test_cudf_both_ways(cudf, case):
    graph, expected = case
    frame = graph.to_cudf()
    weight = None if graph.weights is None else "weight"
    on_host = frame if isinstance(frame, pd.DataFrame) else frame.to_pandas()
    rows = on_host.astype(object).to_dict("records")
    assert len(rows) == expected.number_of_edges()
    assert all(expected.edges[row.pop("source"), row.pop("target")] == row for row in rows)
    back = Graph.from_cudf(frame, "source", "target", weight, nodes=graph.ids, directed=graph.directed)
    assert describe(back) == describe(graph)


def test_cudf_columns_may_differ_in_type(cudf, device):
    frame = cudf.DataFrame({"a": [10, 2], "b": ["2", "7"], "w": [3, 4]})
    assert describe(Graph.from_cudf(frame, "a", "b", "w"))[:3] == ([2, 7, 10], False, [[0, 0], [1, 2], [4, 3]])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (("a", "c"), "no column 'c'"),
        (("a", "gap"), "missing values in the column 'gap'"),
        (("a", "a", "gap"), "missing values in the column 'gap'"),
        (("a", "a", "text"), "'text' must be numbers"),
    ],
)
def test_bad_cudf_columns_are_named(cudf, device, columns, message):
    with pytest.raises(InputError, match=message):
        Graph.from_cudf(cudf.DataFrame({"a": [1, 2], "gap": [1, None], "text": ["x", "y"]}), *columns)


def test_cugraph_both_ways(cudf, case):
    graph, expected = case
    if graph.node_ids.are_text:
        with pytest.raises(InputError, match="isolated nodes that have text ids, and here are 'alone'"):
            graph.to_cugraph()
        expected.remove_node("alone")
        graph = Graph.from_networkx(expected)
    assert describe(Graph.from_cugraph(graph.to_cugraph())) == describe(graph)


def test_rapids_edges_stay_on_the_device(cudf, device, monkeypatch):
    if device.xp is not mock_cupy:
        pytest.skip("only the stand-in for CuPy counts transfers")
    graph = Graph.from_edges([10, 20, 40], [20, 30, 10], [1.0, 2.0, 3.0], nodes=[99])
    downloaded, get = [], mock_cupy.ndarray.get
    monkeypatch.setattr(mock_cupy.ndarray, "get", lambda array: downloaded.append(array.size) or get(array))
    copies = [Graph.from_cugraph(graph.to_cugraph()), Graph.from_cudf(graph.to_cudf(), "source", "target", "weight")]
    assert set(downloaded) == {1}
    assert [(copy.device, copy.n_edges) for copy in copies] == [(device, 3)] * 2


@pytest.mark.parametrize("name", ["from_networkx", "from_igraph", "from_cugraph"])
def test_another_kind_of_object_is_refused(name):
    with pytest.raises(InputError, match=r"g must be .* got builtins\.list"):
        getattr(Graph, name)([(0, 1)])


def test_a_missing_library_is_named(device, monkeypatch):
    monkeypatch.setitem(sys.modules, "cudf", None)
    with pytest.raises(InputError, match="needs the package cudf"):
        Graph.from_edges([0], [1]).to_cudf()


def test_no_library_is_imported_unasked():
    libraries = {"cudf", "cugraph", "igraph", "networkx", "torch"}
    code = f"import sys, gpucp.graph.interop; print(sorted({libraries} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"
