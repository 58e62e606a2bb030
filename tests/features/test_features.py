from dataclasses import replace

import numpy as np
import pytest

import gpucp
from gpucp.backend import to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.designs.folds import Holdout, Split
from gpucp.features.network import NetworkFeatures
from gpucp.features.rows import column_means, filled
from gpucp.models.base import Model
from tests.support.networks import hide, network, node_data, segments


class Recorder(gpucp.Linear):
    """Keeps every feature row that the model is shown."""

    def fit_mean(self, train, y, streams):
        self.seen, self.fitted = [to_host(train.values)], super().fit_mean(train, y, streams)
        return self

    def predict(self, rows):
        self.seen.append(to_host(rows.values))
        return self.fitted.predict(rows)


def study_folds(design, graph, X, y, count):
    batch = design.sampler(graph, Streams(0))(Streams(0), count)
    data = node_data(graph, X, y)
    return batch, data, batch.folds(data, Split(0.5, Holdout.of(None)), Streams(0))


@pytest.mark.lanes
def test_column_means_skip_gaps(device):
    sizes, rng = [0, 1, 31, 32, 33, 700], np.random.default_rng(0)
    rows = hide(rng.normal(size=2 * sum(sizes))).reshape(-1, 2)
    offsets = np.cumsum([0, *sizes])
    expected = [np.nansum(part, 0) / np.maximum((~np.isnan(part)).sum(0), 1) for part in np.split(rows, offsets[1:-1])]
    assert np.allclose(to_host(column_means(Ragged(device.asarray(offsets), device.asarray(rows)))), expected)


@pytest.mark.lanes
@pytest.mark.parametrize("labels", [False, True])
def test_features_against_networkx(device, labels):
    g, graph, X, y = network(60)
    X[::5, 1] = np.nan
    batch, data, folds = study_folds(gpucp.Ego(root=[0, 5]), graph, X, y, 3)
    targets = data.y.take(folds.train.nodes.values)[:, None] if labels else None
    features = NetworkFeatures(True, 0, True, labels).build(data, batch, folds.train, targets, Streams(0), {})
    means = column_means(features.rows(data, folds.train).matrix)

    def mean(values):
        known = [value for value in values if not np.isnan(value)]
        return np.mean(known) if known else np.nan

    for replicate, root in enumerate([0, 5, 0]):
        ego, train = g.subgraph(g[root]), segments(folds.train.nodes)[replicate]
        raw = {
            node: [*X[node], ego.degree(node), *(mean(X[list(ego[node]), j]) for j in (0, 1))]
            + [mean(y[[other for other in ego[node] if other in train]])] * labels
            for node in ego
        }
        fill = np.nan_to_num([mean(column) for column in np.array([raw[node] for node in train]).T])
        for fold in vars(folds).values():
            expected = np.array([raw[node] for node in segments(fold.nodes)[replicate]])
            rows = filled(features.rows(data, fold).matrix, means)
            assert np.allclose(segments(rows)[replicate], np.where(np.isnan(expected), fill, expected))


def test_only_training_labels_reach_the_features(device):
    _, graph, X, y = network()
    batch, data, folds = study_folds(gpucp.Uniform(200), graph, X, y, 1)

    def features_after_changing(*changed):
        other = y.copy()
        for fold in changed:
            other[to_host(fold.nodes.values)] += 100
        model: Model = Recorder()
        regressor = gpucp.ConformalRegressor(
            model, degree=True, embedding=2, neighbor_covariates=True, neighbor_labels=True
        )
        altered = replace(data, target=other)
        regressor.pipeline().fit(altered, batch, folds, Streams(0)).predict(altered, folds.test)
        return np.concatenate(model.seen)

    original = features_after_changing()
    assert original.shape == (200, 8)
    assert (features_after_changing(folds.calibration, folds.test) == original).all()
    assert (features_after_changing(folds.train)[:, -1] != original[:, -1]).all()


def test_a_directed_embedding_has_out_and_in_positions(device):
    g, _, X, y = network()
    graph, model = gpucp.Graph.from_edges(*np.array(g.edges).T, directed=True), Recorder()
    gpucp.ConformalRegressor(model, embedding=3).fit(gpucp.Uniform().sample(graph), X, hide(y))
    assert model.seen[0].shape[1] == 2 + 6


def test_a_walks_degree_is_the_whole_graphs(device):
    g, graph, X, y = network()
    model, sample = Recorder(), gpucp.RandomWalk(100).sample(graph, 0)
    regressor = gpucp.ConformalRegressor(model, degree=True).fit(sample, X, hide(y))
    assert model.seen[-1][:, -1].tolist() == [g.degree(node) for node in regressor.nodes_]


@pytest.mark.parametrize("feature", [{"embedding": 2}, {"neighbor_covariates": True}, {"neighbor_labels": True}])
def test_induced_features_are_refused_under_a_walk(feature):
    _, graph, X, y = network()
    regressor, walk = gpucp.ConformalRegressor(**feature), gpucp.RandomWalk(50)
    with pytest.raises(gpucp.InputError, match=r"cannot be used under a walk.*guarantee"):
        regressor.fit(walk.sample(graph), X, y)
    with pytest.raises(gpucp.InputError, match="cannot be used under a walk"):
        gpucp.study(graph, X, y, walk, regressor)
