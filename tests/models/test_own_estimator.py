"""A user's estimator through `fit`: what it is shown, and what is refused."""

import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import gpucp
from gpucp.backend import to_host
from gpucp.tables.matrix import Matrix
from tests.support.networks import everyone, hide, network

SHOWN = []


class Spy(BaseEstimator):
    def fit(self, X, y):
        SHOWN.append(X)
        self.mean_ = y.mean()
        return self

    def predict(self, X):
        return np.full(X.shape[0], self.mean_)


def people(n=300):
    rng = np.random.default_rng(0)
    town = rng.choice(["Ayr", "Bath", "Cork"], n)
    table = pd.DataFrame(
        {"id": np.arange(n), "town": town, "age": rng.integers(18, 70, n), "bio": [f"w{i} ok" for i in range(n)]}
    )
    return table.assign(y=hide(table["age"] + 50 * (town == "Cork") + rng.normal(size=n)))


def width(model, table, sample=None, **settings):
    fit = gpucp.ConformalRegressor(model, random_state=0, **settings)
    intervals = fit.fit(sample or everyone(len(table)), table, "y", ids="id").predict_interval()
    return np.median(intervals.upper - intervals.lower)


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow", "dict"])
def test_it_gets_names_types_text_and_gaps(device, library):
    _, graph, _, _ = network()
    table = people().assign(height=hide(np.arange(300.0), seed=3)).sample(frac=1, random_state=0)
    given = {"pandas": table, "arrow": pa.table(table.to_dict("list")), "dict": table.to_dict("list")}.get(library)
    given = pytest.importorskip("polars").DataFrame(table.to_dict("list")) if given is None else given
    gpucp.ConformalRegressor(Spy(), degree=True).fit(gpucp.Uniform().sample(graph), given, "y", ids="id")
    shown = pd.DataFrame(SHOWN[-1].to_dict(as_series=False)) if library == "polars" else SHOWN[-1]
    nodes = shown["bio"].str[1:-3].astype(int)
    expected = (
        table.set_index("id").loc[nodes].drop(columns="y").assign(network_degree=to_host(graph.degrees)[nodes] * 1.0)
    )
    pd.testing.assert_frame_equal(shown, expected.reset_index(drop=True))
    assert shown["height"].isna().any()


@pytest.mark.parametrize(("town", "age", "bio"), [("town", "age", "bio"), (0, 1, 2)])
def test_a_column_transformer_by_name_and_by_position(town, age, bio):
    columns = make_column_transformer((OneHotEncoder(), [town]), (StandardScaler(), [age]), (CountVectorizer(), bio))
    assert width(make_pipeline(columns, Ridge(0.01)), people()) < 6


def test_an_estimator_for_numbers_still_gets_numbers():
    table = people().drop(columns="bio")
    assert width(LinearRegression(), table) == pytest.approx(width("linear", table, score="absolute"))
    # The only gap is in a row that does not train.
    table = table.drop(columns="town").astype({"age": float})
    table.loc[table["y"].isna().idxmax(), "age"] = np.nan
    assert width(LinearRegression(), table) == pytest.approx(width("linear", table, score="absolute"))


def test_columns_are_never_shifted_under_one_that_picks_them():
    table = people().drop(columns="bio")
    picking = make_pipeline(make_column_transformer(("passthrough", [2])), Ridge())
    with pytest.raises(gpucp.InputError, match="'leak' follows the target"):
        width(picking, table.assign(leak=np.log(table["y"]))[["id", "leak", "town", "age", "y"]])
    with pytest.raises(gpucp.InputError, match="could not be fitted"):
        width(make_pipeline(make_column_transformer(("passthrough", [0])), Ridge()), table)


def test_an_estimator_that_ignores_fit_is_refused():
    _, _, X, y = network()
    trained = Ridge().fit(X, y)

    class Deaf:
        def fit(self, X, y):
            return self

        def predict(self, X):
            return trained.predict(X)

    class Refitting(Deaf):
        def fit(self, X, y):
            self.predict = Ridge().fit(X, y).predict

    def fit(model):
        return gpucp.ConformalRegressor(model).fit(everyone(300), X, hide(y))

    for model in (FrozenEstimator(trained), make_pipeline(StandardScaler(), FrozenEstimator(trained)), Deaf()):
        with pytest.raises(gpucp.InputError, match=r"ignores fit.*gpucp\.Predictions"):
            fit(model)
    for model in (trained, Refitting(), make_pipeline(FrozenEstimator(StandardScaler().fit(X)), Ridge())):
        assert len(fit(model).nodes_)

    class DeafByName(Deaf):
        def predict(self, X):
            return X["a"].to_numpy()

    with pytest.raises(gpucp.InputError, match="ignores fit"):
        gpucp.ConformalRegressor(DeafByName()).fit(
            everyone(300), pd.DataFrame({"a": X[:, 0]}), hide(y), ids=np.arange(300)
        )


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (gpucp.Linear(), {"alpha": [1e6, 0]}),
        (gpucp.Forest(5), {"max_depth": [1, 6]}),
        (gpucp.Spline(), {"knots": [5, 20]}),
    ],
    ids=str,
)
def test_built_in_models_work_in_a_grid_search(model, grid):
    x = np.random.default_rng(0).uniform(0, 12, (300, 1))
    y = x[:, 0] + 3 * np.sin(2 * x[:, 0])
    search = GridSearchCV(model, grid, cv=3)
    assert search.fit(pd.DataFrame(x), pd.Series(y)).best_params_ == {name: values[1] for name, values in grid.items()}
    assert len(gpucp.ConformalRegressor(search).fit(everyone(300), x, hide(y)).nodes_)


@pytest.mark.lanes
@pytest.mark.parametrize("n", [0, 1, 31, 32, 33])
@pytest.mark.parametrize("as_given", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_gathered_rows_against_indexing(device, n, as_given):
    rng = np.random.default_rng(n)
    values = rng.normal(size=(9, 40)) * (rng.random((9, 40)) < 0.5)
    for picks in (rng.integers(9, size=n, dtype=np.int32), rng.integers(30, size=n)):
        rows = device.xp.full((n, 43), 7.0)
        Matrix.of(as_given(values), device).gather(device.asarray(picks), rows, 2)
        assert (to_host(rows) == np.pad(values[picks % 9], [(0, 0), (2, 1)], constant_values=7)).all()


@pytest.mark.parametrize("model", ["linear", gpucp.Forest(5), Ridge(solver="lsqr", tol=1e-14)], ids=str)
def test_sparse_covariates_give_what_dense_ones_give(device, model, monkeypatch):
    monkeypatch.setattr("gpucp.features.rows.PIECE_VALUES", 200)
    _, graph, _, y = network()
    X, order = sparse.random_array((300, 6), density=0.3, rng=0), np.random.default_rng(0).permutation(300)
    regressor = gpucp.ConformalRegressor(model, degree=True, neighbor_covariates=True, random_state=0)
    dense = regressor.fit(gpucp.Uniform().sample(graph), X.toarray(), hide(y)).predict_interval()
    found = regressor.fit(gpucp.Uniform().sample(graph), X.tocsr()[order].tocsc(), hide(y)[order], ids=order)
    assert found.predict_interval().upper == pytest.approx(dense.upper, rel=1e-6)


@pytest.mark.parametrize("model", [gpucp.Forest(3), Spy()], ids=str)
def test_sparse_covariates_are_never_dense_for_every_node(model):
    n, rng = 20_000, np.random.default_rng(0)
    X, y = sparse.random_array((n, 2000), density=0.002, rng=0, format="csr"), hide(rng.normal(size=n), 0.98)
    tracemalloc.start()
    gpucp.ConformalRegressor(model).fit(everyone(n), X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n * 2000 / 4
    assert not isinstance(model, Spy) or sparse.issparse(SHOWN[-1])


def test_a_stack_with_its_default_final_estimator():
    from sklearn.ensemble import StackingClassifier, StackingRegressor
    from sklearn.linear_model import LogisticRegression, Ridge

    _, graph, X, _ = network()
    sample, y = gpucp.Uniform().sample(graph), X[:, 0] + X[:, 1] / 10
    intervals = gpucp.ConformalRegressor(StackingRegressor([("a", Ridge())])).fit(sample, X, hide(y)).predict_interval()
    np.testing.assert_allclose(intervals.prediction, y[intervals.nodes], atol=0.2)
    stack = StackingClassifier([("a", LogisticRegression())])
    sets = gpucp.ConformalClassifier(stack).fit(sample, X, hide(y > 0)).predict_set()
    assert (sets.prediction == (y[sets.nodes] > 0)).mean() > 0.9
