"""Whatever a public call is given, it returns or raises one of the package's own errors, in one line."""

import io
import pickle
from contextlib import contextmanager
from decimal import Decimal
from fractions import Fraction
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import sparse

import gpucp
from gpucp import Graph
from gpucp.backend.host import HostDevice
from gpucp.tables.ids import NodeIds

igraph = pytest.importorskip("igraph")

ERRORS = (gpucp.InputError, gpucp.DeviceError, gpucp.ConvergenceError)
N = 12
IDS = np.arange(N)
NEXT = np.roll(IDS, 1)
G = nx.wheel_graph(N)
GRAPH = Graph.from_networkx(G, device="cpu")
Y = np.where(IDS % 4 == 1, np.nan, IDS % 3)
TABLE = {"id": IDS, "a": IDS / 2, "degree": IDS + 1, "y": Y}
SURVEY = {"id": IDS + 1, "by": IDS // 2, "coupon": IDS // 2 + 100 * (IDS > 1), "given": IDS + 101}
LOG = {"node": [0, 1, 0, 2, 3, 0, 4, 0]}
SAMPLE = gpucp.Uniform().sample(GRAPH, 0)

NUMBERS = [-1, 0, 1, 2, N, 2**31, 2**63, -(2**63) - 1, 10**400, 0.5, -0.0, 1e308, np.nan, np.inf, -np.inf]
SCALARS = [
    None, True, False, "", "a", "y", "7", "a\nb", "\0", "\ud800", "~nobody/x", "x" * 300, b"\xff", 1j, np.float16(3),
    np.uint64(2**64 - 1), Fraction(1, 3), Decimal("NaN"), np.datetime64("NaT"), pd.NA, object(), int, Path("."),
]  # fmt: skip
CONTAINERS = [
    [], [[]], (), {}, set(), {1, 2}, range(3), [None], [None] * N, [[1], [2, 3]], [[[1]]], [1, "a"], ["a", "a"], [{}],
    [np.nan] * N, [10**400] * N, [1e308, -1e308] * (N // 2), {0: 1}, {"a": 1}, {"a": [1], "b": []}, {0: [1, 2]},
    np.array(1), np.array("a"), np.zeros(0), np.zeros((0, 0)), np.zeros((2, 0), int), np.zeros((N, 0)), np.ones((N, N)),
    np.ones((2, 2, 2), int), np.full((N, N), np.inf), IDS[::-1], IDS - 1, IDS.astype(">i2"), IDS.astype("U"),
    IDS.astype("S"), IDS.astype(complex), IDS.astype("M8[D]"), IDS.astype("m8[Y]"), IDS.astype(np.longdouble), IDS > 3,
    np.zeros(N, "V4"), np.zeros(N, [("a", int)]), np.ma.masked_less(IDS, 3), np.broadcast_to(np.int8(0), (2**40,)),
    pd.Series(IDS), pd.Series([], dtype=object), pd.Series([pd.NA] * N, dtype="Int64"), pd.Categorical(IDS),
    pd.Index(IDS), pd.MultiIndex.from_arrays([IDS, IDS]), pd.DataFrame(), pd.DataFrame(TABLE), pa.table(TABLE),
    pa.array([[1]] * N), pa.nulls(N), pa.chunked_array([], pa.int8()), sparse.eye_array(N), sparse.csr_array((0, 0)),
    G, GRAPH, Graph.from_edges([], [], device="cpu"), Graph.from_edges(["a"], ["b"], directed=True, device="cpu"),
]  # fmt: skip
ODD = [*NUMBERS, *SCALARS, *CONTAINERS]
SHAPES = st.sampled_from([(), (1,), (N,), (N, 2), (2, N), (N, N)])
JUNK = st.one_of(
    st.sampled_from(ODD),
    st.lists(st.sampled_from(ODD[: len(NUMBERS) + len(SCALARS)]), max_size=2).flatmap(
        lambda items: st.sampled_from([items, [items], items * (N // 2), dict(enumerate(items))])
    ),
    arrays.arrays(st.sampled_from(["?", "i1", "u8", "i8", "f4", "f8", "U1"]), SHAPES),
)


def sample_of(design):
    return lambda graph, random_state, **settings: repr(design(**settings).sample(graph, random_state))


def fit_with(estimator, sample=SAMPLE, X=TABLE, y="y", ids="id", features=("a",), level=None, **settings):
    fitted = estimator(**settings).fit(sample, X, y, ids=ids, features=features)
    return repr(fitted.predict_set(level) if fitted.classifies else fitted.predict_interval(level))


def model_of(model):
    return lambda X, y, new, **settings: model(**settings).fit(X, y).predict(new)


regress, classify = partial(fit_with, gpucp.ConformalRegressor), partial(fit_with, gpucp.ConformalClassifier)
DRAW = dict(graph=GRAPH, random_state=0)
FIT = dict(X=IDS[:, None], y=IDS, new=[[1]])
DATA = dict(X=TABLE, y="y", ids="id", features=["a"])
INTERVALS = gpucp.ConformalRegressor("linear").fit(SAMPLE, **DATA).predict_interval()
SETS = gpucp.ConformalClassifier("forest").fit(SAMPLE, **DATA).predict_set()
WEIGHTED = dict(weights=IDS, directed=False, device="cpu")

# Each public name, with calls that work. The test spoils one argument at a time.
CALLS = {
    "Graph.from_edges": (Graph.from_edges, dict(sources=IDS, targets=NEXT, nodes=[99], **WEIGHTED)),
    "Graph.from_indices": (Graph.from_indices, dict(sources=IDS, targets=NEXT, node_ids=NodeIds(IDS), **WEIGHTED)),
    "Graph.from_scipy": (Graph.from_scipy, dict(matrix=GRAPH.to_scipy(), directed=None, device="cpu")),
    "Graph.from_networkx": (Graph.from_networkx, dict(g=G, weight="weight", device="cpu")),
    "Graph.from_igraph": (Graph.from_igraph, dict(g=igraph.Graph.Ring(N), weight="weight", device="cpu")),
    "Graph.from_edge_index": (Graph.from_edge_index, dict(edge_index=[IDS, NEXT], num_nodes=N, **WEIGHTED)),
    "Graph.with_nodes": (GRAPH.with_nodes, dict(ids=[99])),
    "Graph.to": (GRAPH.to, dict(device="cpu")),
    "Ego": (sample_of(gpucp.Ego), dict(root=0, **DRAW)),
    "Ego.min_degree": (sample_of(gpucp.Ego), dict(min_degree=1, **DRAW)),
    "Snowball": (sample_of(gpucp.Snowball), dict(seeds=[1], wave=1, referrals=2, referral_graph=None, **DRAW)),
    "Snowball.n_seeds": (sample_of(gpucp.Snowball), dict(n_seeds=1, hops=2, **DRAW)),
    "RandomWalk": (sample_of(gpucp.RandomWalk), dict(length=5, start=0, chains=1, burn_in=0, rule="paper", **DRAW)),
    "RandomWalk.min_degree": (sample_of(gpucp.RandomWalk), dict(length=5, min_degree=1, evaluate_on="all", **DRAW)),
    "Uniform": (sample_of(gpucp.Uniform), dict(size=3, **DRAW)),
    "RespondentDriven": (
        sample_of(gpucp.RespondentDriven),
        dict(size=6, n_seeds=1, coupons=2, acceptance=0.9, seeds=[1, 2], seeds_by="degree", **DRAW),
    ),
    "estimate": (
        gpucp.estimate,
        dict(sample=SAMPLE, X=TABLE, y="y", ids="id", confidence_level=0.9, classify=None, random_state=0),
    ),
    "ConformalRegressor.evaluate": (INTERVALS.evaluate, dict(truth=TABLE, y="a", ids="id", by="degree")),
    "ConformalRegressor.truth": (INTERVALS.evaluate, dict(truth=[1, 2, 3], by=[1, 1, 2])),
    "ConformalClassifier.truth": (SETS.evaluate, dict(truth=[1, 2, 0], by="class")),
    "ConformalRegressor": (
        regress, dict(model=None, confidence_level=0.5, score="cqr", bounds=None, train_size=0.5, random_state=0)
    ),
    "ConformalRegressor.features": (
        regress,
 dict(graph_features=None, degree=False, embedding=0, neighbor_covariates=False, neighbor_labels=False, groups=None)
    ),
    "ConformalRegressor.fit": (regress, dict(sample=SAMPLE, level=None, **DATA)),
    "ConformalRegressor.arrays": (regress, dict(X=IDS, y=Y, ids=None, features=None)),
    "ConformalRegressor.column": (lambda a, id: regress(X={"id": id, "a": a, "y": Y}), dict(a=IDS, id=IDS)),
    "ConformalRegressor.new": (
        gpucp.ConformalRegressor(degree=True, groups="degree").fit(SAMPLE, **DATA).predict_interval,
        dict(X=TABLE, ids="id", graph=GRAPH, groups=None),
    ),
    "ConformalClassifier": (classify, dict(model=None, classes=None, per_class=True, y=Y, level=None)),
    "load": (gpucp.load, dict(path=Path(__file__).parent / "conformal/stored/format-1/walk-cqr.pickle", trust=False)),
    "Predictions": (
        lambda **given: regress(model=gpucp.Predictions(**given), score="cqr"),
        dict(values="a", trained_on=[0], lower=IDS, upper=IDS),
    ),
    "Predictions.classes": (lambda values: classify(model=gpucp.Predictions(values, [])), dict(values=np.eye(N, 3))),
    "RAPS": (lambda **given: classify(score=gpucp.RAPS(**given)), dict(penalty=0.1, unpenalised=1)),
    "DAPS": (lambda **given: classify(score=gpucp.DAPS(**given)), dict(weight=0.5, base="lac")),
    "ConformalRegressor.folds": (regress, dict(folds=2)),
    "Auto": (model_of(gpucp.Auto), FIT),
    "Linear": (model_of(gpucp.Linear), dict(alpha=0, **FIT)),
    "Spline": (model_of(gpucp.Spline), dict(knots=5, **FIT)),
    "Forest": (
        model_of(gpucp.Forest),
        dict(n_estimators=2, min_samples_leaf=1, max_features=1, max_depth=None, bootstrap=True, **FIT),
    ),
    "study": (
        partial(gpucp.study, progress=False),
        dict(design=gpucp.Uniform(), regressor=None, replicates=2, test_size=None, **DRAW, **DATA),
    ),
    "study.labels": (
        partial(gpucp.study, GRAPH, TABLE, replicates=2, ids="id", progress=False),
        dict(y="y", design=gpucp.RespondentDriven(6, 1), labels=4, estimate=True),
    ),
    "conformal_quantile": (gpucp.conformal_quantile, dict(scores=IDS, confidence_level=0.5, offsets=None)),
    "conformal_quantile.weights": (
        partial(gpucp.conformal_quantile, confidence_level=0.5),
        dict(scores=IDS, weights=IDS, test_weight=1, offsets=[0, 3, N]),
    ),
    "induced_subgraphs": (gpucp.induced_subgraphs, dict(graph=GRAPH, node_sets=[[0, 1]])),
    "random_walks": (gpucp.random_walks, dict(starts=[0], length=3, **DRAW)),
    "spectral_embedding": (gpucp.spectral_embedding, dict(d=2, tolerance=1e-6, **DRAW)),
    "top_referrals": (gpucp.top_referrals, dict(graph_or_matrix=GRAPH, r=2, random_state=0)),
    "waves": (gpucp.waves, dict(graph=GRAPH, seed_sets=[[0]], depth=2)),
    "waves.hops": (gpucp.waves(GRAPH, [[0]], 2).hops, dict(seed_set=0, k=1)),
    "read_graph": (
        gpucp.read_graph,
        dict(path="edges.csv", directed=None, nodes=None, header=None, source="a", target="b", weight=None),
    ),
    "read_graph.options": (
        partial(gpucp.read_graph, "edges.csv", source="a", target="b"),
        dict(network=None, matrix=None, node_name=None, nobody=0, decimal=".", sheet=None, encoding="utf-8"),
    ),
    "read_table": (gpucp.read_table, dict(path="edges.csv", text_columns=["a"], columns=["b"], optional_columns=[])),
    "read_table.options": (
        partial(gpucp.read_table, "edges.csv"),
        dict(exclude=["a"], categories=["b"], missing={"c": 3}, decimal=",", day_first=True, value_labels=True),
    ),
    "read_table.column": (lambda a: gpucp.read_table({"a": a}, missing=1, categories="a", decimal=","), dict(a=IDS)),
    "read_survey": (gpucp.read_survey, dict(table=SURVEY, id="id", recruiter="by", unresolved="seed", wave=1)),
    "read_survey.degree": (
        lambda ties, **given: gpucp.read_survey(SURVEY | {"ties": ties}, id="id", recruiter="by", **given),
        dict(ties=IDS + 1, degree="ties", population_size=99),
    ),
    "read_survey.missing": (partial(gpucp.read_survey, SURVEY, id="id", recruiter="by"), dict(missing=9)),
    "read_survey.coupons": (partial(gpucp.read_survey, SURVEY, id="id"), dict(coupon="coupon", issued="given", hops=2)),
    "read_survey.column": (
        lambda id, by: gpucp.read_survey({"id": id, "by": by}, id="id", recruiter="by"), dict(id=IDS + 1, by=IDS // 2)
    ),
    "read_trace": (gpucp.read_trace, dict(log=LOG, graph=GRAPH, node="node", kind="simple", rule="default", burn_in=0)),
    "read_crawl": (
        gpucp.read_crawl, dict(log=LOG, node="node", degree="degree", kind="simple", rule="default", burn_in=0),
    ),
    "read_crawl.fit": (partial(regress, gpucp.read_crawl(LOG, device="cpu")), DATA),
}  # fmt: skip


@pytest.fixture(autouse=True)
def small_machine(monkeypatch, tmp_path):
    """With little free memory, a missing size check fails a test instead of filling the machine."""
    monkeypatch.setattr(HostDevice, "free_memory", lambda self: 2**26)
    monkeypatch.chdir(tmp_path)
    Path("edges.csv").write_text("a,b,c\n1,2,3\n2,3,4\n")


@contextmanager
def only_clear_errors():
    try:
        yield
    except ERRORS as error:
        assert len(str(error).splitlines()) == 1  # noqa: PT017


def test_every_public_name_is_tried():
    bases = {"Batch", "BatchedModel", "Design", "IntervalScore", "Members", "Model", "Predictor", "Score", "SetScore"}
    others = {"datasets", "StudyInterrupted", *bases, *(error.__name__ for error in ERRORS)}
    assert {name.split(".")[0] for name in CALLS} == set(gpucp.__all__) - others


@pytest.mark.parametrize("name", CALLS)
def test_the_unspoiled_call_works(name):
    call, arguments = CALLS[name]
    assert call(**arguments) is not None


# Numbers at the edge of float64 may overflow, with NumPy's warning.
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", CALLS)
@settings(max_examples=25)
@given(junk=JUNK)
def test_any_argument_may_be_junk(name, junk):
    call, arguments = CALLS[name]
    for spoiled in arguments:
        with only_clear_errors():
            call(**arguments | {spoiled: junk})


@given(junk=JUNK, convert=st.sampled_from([Graph.from_cugraph, partial(Graph.from_cudf, source="a", target="b")]))
def test_rapids_converters_refuse_other_things(junk, convert):
    with pytest.raises(gpucp.InputError):
        convert(junk)


@pytest.mark.parametrize(
    "call",
    [
        lambda n: Graph.from_edge_index([[0], [1]], n),
        lambda n: Graph.from_edge_index([[0], [n - 1]]),
        lambda n: Graph.from_scipy(sparse.coo_array((n, n))),
        lambda n: gpucp.random_walks(GRAPH, [0], n),
        lambda n: gpucp.RandomWalk(n).sample(GRAPH),
        lambda n: gpucp.RandomWalk(2, chains=n).sample(GRAPH),
        lambda n: gpucp.Forest(n).fit(IDS[:, None], IDS),
    ],
)
def test_oversize_is_refused_before_it_is_allocated(call):
    with pytest.raises(gpucp.InputError, match=r"GB|at most|whole number"):
        call(2**31 - 1)


def exercise(graph):
    """Runs the kernels that trust a graph's rows."""
    assert graph.to_scipy().has_canonical_format
    assert pickle.loads(pickle.dumps(graph)).info() == graph.info()
    assert graph.transposed().n_edges == graph.to_networkx().size() == graph.to_igraph().ecount() == graph.n_edges
    assert len(gpucp.waves(graph, [graph.ids[:1]], 3).nodes) <= graph.n_nodes
    assert gpucp.top_referrals(graph, 2, 0).max_degree <= 2
    assert gpucp.induced_subgraphs(graph, [graph.ids])[0].degrees.tolist() == graph.degrees.tolist()


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=200)
@given(
    layout=st.sampled_from(["csr", "csc", "coo", "bsr", "dia", "lil"]),
    junk=st.one_of(JUNK, st.integers(-3, 5 * N), st.sampled_from([2**31 - 1, -(2**31)])),
    data=st.data(),
)
def test_malformed_sparse_matrices_reach_no_kernel(layout, junk, data):
    matrix = GRAPH.to_scipy().asformat(layout)
    part = data.draw(st.sampled_from([name for name, value in vars(matrix).items() if isinstance(value, np.ndarray)]))
    values = getattr(matrix, part)
    if type(junk) is int and abs(junk) < 2**31:
        values = data.draw(st.sampled_from(matrix.coords)) if layout == "coo" else values
        values[data.draw(st.integers(0, len(values) - 1))] = [junk] if layout == "lil" else junk
    else:
        setattr(matrix, part, data.draw(st.sampled_from([junk, values[1:], values[::-1]])))
    with only_clear_errors():
        exercise(Graph.from_scipy(matrix))


def saved(matrix):
    file = io.BytesIO()
    sparse.save_npz(file, matrix, compressed=False)
    return file.getvalue()


FILES = {
    "a.csv": b'source,target,weight\n1,2,0.5\n2,"c",1\n',
    "a.txt": b"% asym\n% 2 3 3\n1 2 1\n2 3 4\n",
    "a.edges": b"a b {'weight': 2}\nb c {}\n",
    "a.mtx": b"%%MatrixMarket matrix coordinate real general\n3 3 2\n1 2 1.5\n2 3 1\n",
    "a.net": b'*Vertices 3\n1 "a"\n2 "b"\n3 "c"\n*Arcs\n1 2 1\n*Edges\n2 3 2\n',
    "b.csv": b",a,b,c\na,0,1,0\nb,1,0,2\nc,0,2,0\n",
    "c.csv": b"id,friend1,friend2,friend3,day\n1,2,3,,09oct2020\n2,1,,,15mar2021\n3,,,,.a\n",
    "a.dat": b"20 1 2\n20 2 3\n40 1 3\n",
    "a.rdsat": b"RDS\n2 1 0 Age\n1 5 0 11 30\n2 4 11 0 0\n",
    "a.gml": "\n".join(nx.generate_gml(nx.Graph([(1, 2, {"weight": 2.0})]))).encode(),
    "a.gexf": "".join(nx.generate_gexf(nx.Graph([(1, 2, {"weight": 2.0})]))).encode(),
    "a.npz": saved(GRAPH.to_scipy().tobsr()),
    "a.graphml": "".join(nx.generate_graphml(nx.Graph([(1, 2, {"weight": 2.0})]))).encode(),
}
DAMAGE = st.sampled_from([b"", b"\n", b"\r", b" ", b",", b";", b'"', b"#", b"%", b"-1", b"0", b"9" * 25, b"\xff", b"a"])


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=40)
@given(edits=st.lists(st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 3, 999]), DAMAGE), min_size=1, max_size=3))
def test_damaged_files(name, edits):
    content = FILES[name]
    for share, length, replacement in edits:
        at = int(share * len(content))
        content = content[:at] + replacement + content[at + length :]
    Path(name).write_bytes(content)
    with only_clear_errors():
        exercise(gpucp.read_graph(name))
    with only_clear_errors():
        assert gpucp.read_table(name).num_rows
