"""RAPS and DAPS, against their definitions."""

import networkx as nx
import numpy as np
import pytest

import gpucp
from gpucp.backend import to_host


def communities(n=600, k=4, seed=0):
    """Neighbours tend to share a class, of which the probabilities know a little."""
    rng, y = np.random.default_rng(seed), np.arange(n) * k // n
    g = nx.planted_partition_graph(k, n // k, 40 / n, 2 / n, seed=seed)
    X = rng.normal(size=(n, k)) + (y[:, None] == np.arange(k))
    graph = gpucp.Graph.from_edges(*np.array(g.edges).T, nodes=np.arange(n))
    return g, graph, X, np.exp(X) / np.exp(X).sum(axis=1, keepdims=True), y


@pytest.mark.lanes
def test_raps_adds_a_penalty_by_rank(device):
    rng = np.random.default_rng(0)
    probabilities, uniforms = rng.dirichlet(np.ones(7), 50), rng.random(50)
    order = np.argsort(-probabilities)
    falling = np.take_along_axis(probabilities, order, 1)
    expected = falling.cumsum(1) - (1 - uniforms[:, None]) * falling + 0.2 * np.array([0, 0, 1, 2, 3, 4, 5])
    scores = gpucp.RAPS(0.2, 2).scores(device.asarray(probabilities), device.asarray(uniforms))
    np.testing.assert_allclose(np.take_along_axis(to_host(scores), order, 1), expected)


def test_daps_averages_over_the_neighbours_that_have_predictions(device):
    g, graph, _, probabilities, y = communities()
    has_prediction, known = np.arange(600) % 5 > 0, np.where(np.arange(600) % 2, y, np.nan)
    sample = gpucp.Snowball(seeds=[1, 301], hops=2).sample(graph)
    has_prediction[sample.nodes] = True
    model = gpucp.Predictions(np.where(has_prediction[:, None], probabilities, np.nan), [])
    classifier = gpucp.ConformalClassifier(model, score=gpucp.DAPS(0.3, "lac"), per_class=False, classes=range(4))
    sets = classifier.fit(sample, None, known).predict_set()

    def scores(node):
        others = [other for other in g[node] if has_prediction[other]] or [node]
        return 1 - 0.7 * probabilities[node] - 0.3 * probabilities[others].mean(axis=0)

    assert not has_prediction.all()
    judges = np.array([scores(node)[y[node]] for node in sample.nodes if node % 2])
    expected = [(1 + (judges[:, None] >= scores(node)).sum(axis=0)) / (len(judges) + 1) for node in sets.nodes]
    np.testing.assert_allclose(sets.p_values, expected)


@pytest.mark.parametrize("design", [gpucp.Uniform(300), gpucp.Snowball(n_seeds=30, hops=1)], ids=str)
@pytest.mark.parametrize("degree", [False, True])
def test_they_cover_and_daps_shrinks_the_sets_of_communities(design, degree):
    _, graph, X, _, y = communities()
    classifiers = [
        gpucp.ConformalClassifier("linear", score=score, per_class=False, degree=degree)
        for score in ("aps", "raps", "daps")
    ]
    table = gpucp.study(graph, X, y, design, classifiers, replicates=60, random_state=0).to_frame()
    assert ((table["coverage"] > 0.885) & (table["coverage"] < 0.93)).all()
    aps, _, daps = table["mean_set_size"]
    assert daps < 0.9 * aps


def test_a_saved_daps_fit_needs_the_graph_for_new_nodes(device, tmp_path):
    g, graph, X, _, y = communities()
    classifier = gpucp.ConformalClassifier("linear", score="daps", random_state=0)
    classifier.fit(gpucp.Uniform().sample(graph), X, np.where(np.arange(600) % 2, y, np.nan)).save(tmp_path / "fit")
    own, loaded = classifier.predict_set(), gpucp.load(tmp_path / "fit")
    with pytest.raises(gpucp.InputError, match="pass graph="):
        loaded.predict_set(X=X[:3], ids=[0, 1, 2])
    larger = gpucp.Graph.from_edges(*np.array([*g.edges, (-1, 0), (-2, 2)]).T)
    again = loaded.predict_set(X=X[own.nodes[:9]], ids=own.nodes[:9], graph=larger)
    np.testing.assert_allclose(again.p_values, own.p_values[:9])


@pytest.mark.parametrize("score", [gpucp.DAPS(2), gpucp.DAPS(base="daps"), gpucp.RAPS(-1), gpucp.RAPS(0.1, 0.5)])
def test_their_settings_are_checked(score):
    _, graph, X, _, y = communities(40)
    with pytest.raises(gpucp.InputError, match="must be"):
        gpucp.ConformalClassifier(score=score).fit(gpucp.Uniform().sample(graph), X, y)
