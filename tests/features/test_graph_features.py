"""The whole graph's features as a model gets them, against NetworkX and dense algebra."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpucp
from gpucp.backend import to_host
from gpucp.backend.ragged import Ragged, offsets_from_sizes
from gpucp.features import ranges
from gpucp.features.profile import Profile
from gpucp.features.surroundings import Surroundings, mutual_ties
from gpucp.models.label_spread import LabelSpread, steps_for
from gpucp.tables.matrix import Matrix
from tests.support.graphs import LENGTHS
from tests.support.networks import edgeless, hide, network, node_data


def surroundings_of(graph, X, known):
    on_device = graph.device.asarray
    return Surroundings.of(graph, mutual_ties(graph), on_device(X), on_device(known))


@pytest.mark.parametrize("directed", [False, True])
def test_label_free_columns_against_networkx(device, directed):
    g, _, X, _ = network(80)
    graph, known = gpucp.Graph.from_edges(*np.array(g.edges).T, directed=directed), np.arange(80) % 7 > 0
    found = surroundings_of(graph, X[:, :1], known)
    columns = pd.DataFrame(to_host(found.columns()), columns=found.names(["x"]))
    adjacency, ranks = nx.to_numpy_array(g, range(80)), nx.pagerank(g, 0.85, tol=1e-12)
    degrees = adjacency.sum(axis=1)
    means = adjacency / degrees[:, None]
    own = {"log_degree": np.log1p(degrees), "log_pagerank": np.log([80 * ranks[node] for node in range(80)])}
    if directed:
        own["share_of_ties_outgoing"] = (np.bincount(np.array(g.edges)[:, 0], minlength=80) + 0.5) / (degrees + 1)
    expected = dict(own)
    for hops, operator in (("1_hop", means), ("2_hops", means @ means)):
        for name, values in own.items():
            usual = np.average(values, weights=degrees)
            expected[f"{name}_{hops}"] = (degrees * (operator @ values) + 8 * usual) / (degrees + 8)
        expected[f"x_{hops}"] = operator @ (X[:, 0] * known) / np.maximum(operator @ known, 1e-9)
    pd.testing.assert_frame_equal(columns, pd.DataFrame(expected), atol=1e-4)


def test_a_newcomer_gets_what_it_would_have_in_the_graph(device):
    g, graph, X, _ = network(400)
    g.remove_node(399)
    before, after = (
        surroundings_of(each, X[:n], np.ones(n, bool))
        for each, n in ((gpucp.Graph.from_networkx(g), 399), (graph, 400))
    )
    ties = mutual_ties(graph)
    own = type(ties)(ties.indptr[399:] - ties.indptr[399], ties.indices[int(ties.indptr[399]) :], None)
    joined = to_host(before.of_newcomers(own, graph.degrees[399:], device.asarray(X[399:])).columns())[0]
    exact = [name == "log_degree" or name[:2] in ("a_", "b_") for name in after.names(["a", "b"])]
    assert joined[exact] == pytest.approx(to_host(after.columns())[399, exact], abs=1e-5)
    assert joined == pytest.approx(to_host(after.columns())[399], abs=0.05)


def test_diffused_errors_against_matrix_powers(device):
    g, graph, X, _ = network(120)
    train, rest, errors = np.arange(0, 120, 2), np.arange(1, 120, 2), X[::2, 0]
    parts = (train * (5**0.5 - 1) / 2 % 1 * 8).astype(int)
    ties, nodes = mutual_ties(graph), [Ragged.single(device.asarray(each, np.int32)) for each in (train, rest)]
    spread, at_train = LabelSpread.of(ties, nodes[0], device.asarray(errors[:, None]))

    adjacency = nx.to_numpy_array(g, range(120))
    step = adjacency / np.sqrt(np.outer(adjacency.sum(axis=1), adjacency.sum(axis=1)))
    far = sum(0.9**t * np.linalg.matrix_power(step, t + 1) for t in range(steps_for(ties)))
    centred, expected = errors - pd.Series(errors).groupby(parts).transform("mean").to_numpy(), []
    for kernel in (step @ step, far):
        seen = np.vstack([kernel[train][:, train] * (parts[:, None] != parts), kernel[rest][:, train] * 7 / 8])
        seen /= seen[:60].sum(axis=1).mean()
        expected += [seen @ centred / (seen.sum(axis=1) + 0.5), np.log(seen.sum(axis=1) + 0.1)]
    found = np.vstack([to_host(at_train), to_host(spread.at(ties, nodes[1]))])
    assert found == pytest.approx(np.column_stack(expected), abs=1e-4)


@pytest.mark.lanes
def test_ranges_against_sorting(device):
    sizes = [*LENGTHS, 260, 4100]
    rows = np.random.default_rng(0).normal(size=(sum(sizes), 3)) * [1, 1e-7, 1]
    batch = Ragged(offsets_from_sizes(device.asarray(sizes, np.int64)), device.asarray(rows))
    found = ranges.Ranges.of(batch, n_free=2)
    for own, low, high in zip(
        np.split(rows, np.cumsum(sizes)[:-1]), to_host(found.low), to_host(found.high), strict=True
    ):
        ordered = np.sort(own[:: 1 + (len(own) > 4096)], axis=0)
        ends = ordered[[len(ordered) // 50, -1 - len(ordered) // 50]] if len(own) else [[-np.inf] * 3, [np.inf] * 3]
        assert [low[2], high[2]] == [ends[0][2], ends[1][2]]
        assert (low[1] == high[1]) == (len(own) > 0)
        assert np.isinf([low[0], high[0]]).all() == (len(own) != 1)


@pytest.mark.lanes
@pytest.mark.parametrize("as_given", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_entries_against_indexing(device, as_given):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(len(LENGTHS), 40)) * rng.permuted(np.arange(40) < np.array(LENGTHS)[:, None], axis=1)
    rows, columns = rng.integers(len(X), size=33), rng.integers(40, size=(33, 31))
    found = Matrix.of(as_given(X), device).entries(device.asarray(rows, np.int32), device.asarray(columns))
    assert np.array_equal(to_host(found), X[rows[:, None], columns])


@pytest.mark.parametrize(("width", "as_given"), [(120, np.asarray), (300, np.asarray), (300, sparse.csr_array)])
def test_components_hold_the_leading_singular_vectors(width, as_given):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(500, 3)) @ rng.normal(size=(3, width)) + rng.normal(size=(500, width)) > 1).astype(float)
    data = node_data(edgeless(500), as_given(X), np.zeros(500))
    profile = Profile.of(data)
    components = profile.columns(data.covariates.numbers)[:, [name.startswith("component") for name in profile.names]]
    leading = np.linalg.svd((X - X.mean(axis=0)) / X.std(axis=0), full_matrices=False)[0][:, :3]
    assert np.linalg.lstsq(components, leading)[1].max() < 0.01


def test_any_model_can_have_them():
    class Keeper:
        def fit(self, X, y):
            seen.append(X)
            self.column = "log_degree"

        def predict(self, X):
            return X[self.column].to_numpy()

    (g, graph, X, y), seen = network(), []
    table = pd.DataFrame({"id": range(300), "age": X[:, 0], "sex": ["f", "m"] * 150, "y": hide(y)})
    fit = gpucp.ConformalRegressor(Keeper(), graph_features=True).fit(
        gpucp.Uniform().sample(graph), table, "y", ids="id"
    )
    assert {"age", "age_1_hop", "log_pagerank_2_hops", "errors_far"} < set(seen[0].columns)
    assert fit.predict_interval().prediction == pytest.approx(np.log1p([g.degree(node) for node in fit.nodes_]))
