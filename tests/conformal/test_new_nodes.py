import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpucp
from gpucp.cli import main
from tests.conformal.test_saving import ESTIMATORS, answers, table_of
from tests.support.networks import hide, network

DESIGNS = [gpucp.Uniform(200), gpucp.Ego(root=0), gpucp.Snowball([0], hops=2), gpucp.RandomWalk(400)]


def assert_close(first, second, rtol=1e-9):
    pd.testing.assert_frame_equal(first.reset_index(drop=True), second.reset_index(drop=True), rtol=rtol, atol=rtol)


@pytest.mark.parametrize("design", DESIGNS, ids=repr)
@pytest.mark.parametrize("name", ["default", "linear", "spline", "classes", "default classes", "predictions"])
def test_the_fits_own_nodes_get_the_same_answer_as_new_rows(device, design, name):
    _, graph, X, y = network()
    fit = ESTIMATORS[name]().set_params(random_state=0)
    table = table_of(X, (y > 4) + 1.0 * (y > 9) if fit.classifies else y)
    fit.fit(design.sample(graph, 0), table, "y", ids="id")
    asked = table.iloc[fit.nodes_[::-1]].drop(columns="y")
    assert_close(answers(fit, X=asked, ids="id", graph=graph).to_frame(), answers(fit).to_frame()[::-1])


def test_answers_and_their_truth_follow_the_rows_that_were_asked(device):
    _, graph, X, _ = network()
    y, rows = 100 * X[:, 0] + X[:, 1] ** 2, np.random.default_rng(0).permutation(300)[:80]
    fit = gpucp.ConformalRegressor("linear", random_state=0).fit(gpucp.Uniform().sample(graph), X, y)
    intervals = fit.predict_interval(X=X[rows], ids=rows + 1000)
    assert intervals.nodes.tolist() == (rows + 1000).tolist()
    covered = ((intervals.lower <= y[rows]) & (y[rows] <= intervals.upper)).mean()
    table = pd.DataFrame({"id": np.arange(1000, 1300), "y": y})
    assert 0.8 < covered == intervals.evaluate(y[rows]).coverage == intervals.evaluate(table, "y", ids="id").coverage
    assert intervals.evaluate(table.set_index("id")["y"]).coverage == covered


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("as_given", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_network_features_from_ties_are_those_of_the_subgraph(device, directed, as_given):
    g, _, X, y = network()
    graph, X[::7, 0] = gpucp.Graph.from_edges(*np.array(g.edges).T, directed=directed), np.nan
    fit = gpucp.ConformalRegressor("linear", degree=True, embedding=2, neighbor_covariates=True, neighbor_labels=True)
    fit.set_params(random_state=0)
    sample = gpucp.Uniform(140).sample(graph, 0)
    fit.fit(sample, as_given(X), np.where(np.isin(graph.ids, sample.nodes), hide(y), y))
    again = fit.predict_interval(X=as_given(X[fit.nodes_]), ids=fit.nodes_, graph=graph)
    members = fit.predict_interval().to_frame()
    # The directed graph goes to the iterative solver, whose residuals are up to a hundredth.
    error = 0.02 * members["prediction"].std() if directed else 1e-6
    pd.testing.assert_frame_equal(again.to_frame(), members, rtol=1e-6, atol=error)
    assert "about 90%" in again.guarantee
    with pytest.raises(gpucp.InputError, match="needs the graph"):
        fit.predict_interval(X=as_given(X), ids=graph.ids)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_answer_does_not_depend_on_who_else_is_asked_for(name):
    g, graph, X, y = network()
    fit = ESTIMATORS[name]()
    table = table_of(X, (y > 4) + 1.0 * (y > 9) if fit.classifies else y)
    fit.fit(gpucp.Uniform().sample(gpucp.Graph.from_networkx(g.subgraph(range(250)))), table[:250], "y", ids="id")
    new = table[250:].drop(columns="y")
    together = answers(fit, X=new, ids="id", graph=graph).to_frame()
    assert together["node"].tolist() == list(range(250, 300))
    for part in (slice(0, 1), slice(7, 8), slice(20, 50, 3)):
        assert_close(answers(fit, X=new[part], ids="id", graph=graph).to_frame(), together[part])


@pytest.mark.parametrize(("model", "design"), [("auto", DESIGNS[0]), ("linear", DESIGNS[1]), ("linear", DESIGNS[2])])
def test_other_nodes_are_not_taken_for_the_fitted_ones(model, design):
    g, graph, X, y = network()
    fit = gpucp.ConformalRegressor(model).fit(design.sample(graph, 0), X, hide(y))
    with pytest.raises(gpucp.InputError, match="does not say which node each row is"):
        fit.predict_interval(X=X[200:])
    with pytest.raises(gpucp.InputError, match="not the graph that was fitted"):
        fit.predict_interval(X=X, graph=network(seed=1)[1])
    with pytest.raises(gpucp.InputError, match="has no rows"):
        fit.predict_interval(X=X[:0], ids=[])
    for changed in (nx.compose(g, network(seed=1, attached=30)[0]), g.edge_subgraph(list(g.edges)[::5])):
        assert len(fit.predict_interval(X=X, ids=graph.ids, graph=gpucp.Graph.from_networkx(changed))) == 300


def test_skipped_members_are_served_only_if_they_are_like_the_labelled(device):
    _, graph, X, y = network(900)
    by_degree = np.argsort(gpucp.backend.to_host(graph.degrees), kind="stable")

    def ask(known, new):
        fit = gpucp.ConformalRegressor(skip_absent=True, random_state=0)
        fit.fit(gpucp.Uniform().sample(graph), X[known], y[known], ids=known)
        return fit.predict_interval(X=X[new], ids=new)

    assert not ask(*np.split(np.random.default_rng(0).permutation(900), 2)).n_infinite
    with pytest.raises(gpucp.InputError, match="fit again with their rows"):
        ask(*np.split(by_degree, 2))


def test_text_ids_do_not_change_the_draws_of_numbered_ones():
    _, graph, X, y = network()
    fit = gpucp.ConformalClassifier("linear", score="aps").fit(gpucp.Uniform().sample(graph), X, y > 4)
    alone, mixed = fit.predict_set(X=X[:1], ids=[900]), fit.predict_set(X=X[:2], ids=["900", "elm"])
    assert (alone.p_values[0] == mixed.p_values[0]).all()


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"model": "forest", "degree": True, "embedding": 5, "neighbor_labels": True}])
def test_new_nodes_are_covered(settings):
    covered = []
    for seed in range(40):
        g, graph, X, y = network(900, seed % 4)
        known, new = np.split(np.random.default_rng(seed).permutation(900), [500])
        earlier = gpucp.Graph.from_networkx(g.subgraph(known)) if settings else graph
        sample = gpucp.Uniform(500).sample(earlier, seed)
        new = np.setdiff1d(np.arange(900), sample.nodes)
        fit = gpucp.ConformalRegressor(**settings, random_state=seed).fit(sample, X, y)
        intervals = fit.predict_interval(X=X[new], ids=new, graph=graph)
        covered.append(np.mean((intervals.lower <= y[new]) & (y[new] <= intervals.upper)))
    assert np.mean(covered) == pytest.approx(0.902, abs=0.012)


def test_what_a_design_cannot_cover_is_said():
    g, graph, X, y = network()
    regressor = gpucp.ConformalRegressor("linear", 0.5, random_state=0)
    grown = gpucp.Graph.from_networkx(nx.compose(g, nx.Graph([(0, 300), (299, 301), (302, 303)])))
    new = {"X": X[:3], "ids": [300, 301, 302]}

    ego = regressor.fit(gpucp.Ego(root=0).sample(graph), X, y).predict_interval(**new, graph=grown)
    assert np.isfinite(ego.upper).tolist() == [True, False, False]
    assert "For 2 nodes nothing can be ruled out: the sample covers only the neighbours of node 0" in repr(ego)
    with pytest.raises(gpucp.InputError, match="without the graph"):
        regressor.predict_interval(**new)

    with pytest.raises(gpucp.InputError, match="snowball sample says nothing of nodes outside it"):
        regressor.fit(gpucp.Snowball([0], hops=1).sample(graph), X, y).predict_interval(**new, graph=grown)

    walk = regressor.fit(gpucp.RandomWalk(400).sample(graph, 0), X, y).predict_interval(**new, graph=grown)
    assert np.isfinite(walk.upper[[0, 2]]).tolist() == [True, False]


def test_new_rows_are_encoded_as_the_fitted_ones_were():
    _, graph, X, y = network()
    table = table_of(X, y).assign(code=np.where(X[:, 0] > 0, "1", np.where(X[:, 0] > -1, "2", "x")).astype(object))
    table["code"] = table["code"].astype("category")
    fit = gpucp.ConformalRegressor("linear", groups="kind").fit(gpucp.Uniform().sample(graph), table, "y", ids="id")

    def upper(**changes):
        row = {"code": ["2"], "kind": ["up"], "a": [0.5], "id": [900], "extra": [1]} | changes
        return fit.predict_interval(X=row, ids="id").upper[0]

    assert upper() == upper(code=[2]) == upper(code=[2.0], a=["0.5"]) != upper(code=["1"])
    assert np.isfinite(upper(code=["new"]))
    assert upper(kind=["sideways"]) == upper(a=[None]) == np.inf
    for changes, message in [({"a": ["tall"]}, "must be numeric"), ({"code": ["X"]}, "spell them alike")]:
        with pytest.raises(gpucp.InputError, match=message):
            upper(**changes)
    for rows, message in [({"id": [1], "kind": ["up"]}, "no column 'a'"), (np.ones((1, 3)), "named columns")]:
        with pytest.raises(gpucp.InputError, match=message):
            fit.predict_interval(X=rows, ids=[900])


def test_the_command_saves_and_loads(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    g, graph, X, y = network()
    table = table_of(X, y)
    pd.DataFrame(g.edges, columns=["from", "to"]).to_csv("edges.csv", index=False)
    table.to_csv("nodes.csv", index=False)
    table[:9].drop(columns="y").to_csv("new.csv", index=False)
    fitting = "predict edges.csv --nodes nodes.csv --id id --target y --design uniform --size 200 --degree"
    assert main(f"{fitting} --save y.fit --out own.csv".split()) == 0
    assert main(["predict", "--load", "y.fit", "--out", "again.csv"]) == 0
    assert pd.read_csv("again.csv").equals(pd.read_csv("own.csv"))
    assert (
        main(
            [
                "predict",
                "edges.csv",
                "--load",
                "y.fit",
                "--nodes",
                "new.csv",
                "--id",
                "id",
                "--confidence",
                "0.8",
                "--out",
                "out.csv",
            ]
        )
        == 0
    )
    assert_close(
        pd.read_csv("out.csv"), gpucp.load("y.fit").predict_interval(0.8, X=table[:9], ids="id", graph=graph).to_frame()
    )
    assert "same population" in capsys.readouterr().out
    for line, message in [
        ("predict --load y.fit --nodes new.csv --id id", "needs the graph"),
        ("predict --load y.fit --model forest", "--model does not apply"),
        ("predict --load y.fit --out y.fit", "would overwrite"),
        (f"{fitting} --save nodes.csv", "would overwrite"),
    ]:
        assert main(line.split()) == 1
        assert message in capsys.readouterr().err


@pytest.mark.parametrize("graph_had_them", [True, False])
def test_the_default_covers_new_counties(data, graph_had_them):
    whole = gpucp.read_graph(data / "counties/edges.csv")
    table = pd.read_csv(data / "counties/nodes.csv", dtype={"fips": str}).set_index("fips").loc[whole.ids]
    g, covered = whole.to_networkx(), []
    for seed in range(20):
        sample = gpucp.Uniform(600 if graph_had_them else 2400).sample(whole, seed)
        known, new = table.loc[sample.nodes], table.drop(index=sample.nodes)
        if not graph_had_them:
            sample = gpucp.Uniform().sample(gpucp.Graph.from_networkx(g.subgraph(known.index)))
        fit = gpucp.ConformalRegressor(random_state=seed).fit(sample, known, "margin")
        intervals = fit.predict_interval(X=new, graph=whole)
        covered.append(intervals.evaluate(new["margin"]).coverage)
    assert "about 90%" in intervals.guarantee
    assert np.mean(covered) > 0.883
