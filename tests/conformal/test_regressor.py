import math
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, Ridge

import gpucp
from gpucp.backend.streams import Streams
from gpucp.designs.folds import Split
from gpucp.models.scales import Scale
from tests.support.networks import hide, network, node_data, segments


def folds_of(regressor, sample, X, y):
    data = node_data(sample.graph, X, y)
    folds = sample.batch.folds(data, Split(0.5), Streams(regressor.random_state))
    return [segments(fold.nodes)[0] for fold in vars(folds).values()]


def given_zero(y, **settings):
    """Intervals around a prediction of 0, where every labelled node calibrates."""
    y = np.asarray(y, float)
    sample = gpucp.Uniform().sample(gpucp.Graph.from_edges([], [], nodes=np.arange(len(y))))
    model = settings.pop("model", gpucp.Predictions(np.zeros(len(y)), trained_on=[]))
    return gpucp.ConformalRegressor(model, **settings).fit(sample, None, y).predict_interval()


@pytest.mark.parametrize("model", ["linear", LinearRegression()], ids=["built-in", "scikit-learn"])
@pytest.mark.parametrize("score", ["absolute", "log"])
def test_intervals_against_scikit_learn(device, model, score):
    _, graph, X, y = network()
    y, sample = hide(y), gpucp.Snowball(seeds=[0], hops=2).sample(graph)
    regressor = gpucp.ConformalRegressor(model, 0.8, score=score, random_state=3)
    intervals = regressor.fit(sample, X, y).predict_interval()

    train, calibration, test = folds_of(regressor, sample, X, y)
    forward, back = (np.log1p, lambda z: np.maximum(np.expm1(z), 0)) if score == "log" else (np.array, np.array)
    oracle = LinearRegression().fit(X[train], forward(y[train]))
    scores = np.sort(abs(forward(y[calibration]) - oracle.predict(X[calibration])))
    threshold = scores[math.ceil((len(scores) + 1) * 4 / 5) - 1]
    assert intervals.nodes.tolist() == test == [node for node in sample.nodes if np.isnan(y[node])]
    assert intervals.prediction == pytest.approx(back(oracle.predict(X[test])))
    assert intervals.lower == pytest.approx(back(oracle.predict(X[test]) - threshold))
    assert intervals.upper == pytest.approx(back(oracle.predict(X[test]) + threshold))
    assert f"{len(test)} unlabelled members of the union of waves 1 to 2" in intervals.guarantee
    assert "at least 80%" in intervals.guarantee


@pytest.mark.parametrize("n_groups", [1, 2])
def test_walk_intervals_against_the_weighted_definition(device, n_groups):
    g, graph, X, y = network()
    y, sample = hide(y), gpucp.RandomWalk(300).sample(graph, 2)
    groups = np.arange(300) % n_groups
    regressor = gpucp.ConformalRegressor("linear", 0.8, groups=groups if n_groups > 1 else None, random_state=0)
    intervals = regressor.fit(sample, X, y).predict_interval()

    labelled = set(np.flatnonzero(~np.isnan(y)))
    train = list(set(sample.nodes[:150]) & labelled)
    calibration = list(set(sample.nodes[150:]) & labelled - set(train))
    odds = np.array([1 / np.expm1(150 * g.degree(node) / (2 * g.size())) for node in range(len(g))])
    scores = abs(y[calibration] - LinearRegression().fit(X[train], y[train]).predict(X[calibration]))
    assert intervals.nodes.tolist() == sorted(set(g) - labelled - set(sample.nodes))
    expected = []
    for node in intervals.nodes:
        weights = odds[calibration] * (groups[calibration] == groups[node])
        enough = [s for s in scores if weights[scores <= s].sum() >= 0.8 * (weights.sum() + odds[node])]
        expected.append(min(enough, default=np.inf))
    assert intervals.upper - intervals.prediction == pytest.approx(expected)
    assert "approximate" in intervals.guarantee


@pytest.mark.parametrize(("n", "level", "limit"), [(8, 0.9, np.inf), (9, 0.9, 9), (19, 0.9, 18), (99, 0.55, 55)])
def test_ranks_are_exact(device, n, level, limit):
    intervals = given_zero([*range(1, n + 1), np.nan], confidence_level=level)
    assert (intervals.lower[0], intervals.upper[0]) == pytest.approx((-limit, limit))
    assert any("at least 9 calibration nodes" in line for line in intervals.details) == (limit == np.inf)


@pytest.mark.parametrize("score", ["absolute", "log"])
def test_a_target_that_ties_with_the_threshold_is_covered(score):
    for centre, target in np.random.default_rng(0).random((40, 2)) * 1000:
        model = gpucp.Predictions(np.full(10, centre), trained_on=[])
        intervals = given_zero([target] * 9 + [np.nan], model=model, score=score)
        assert intervals.lower[0] <= target <= intervals.upper[0]


def test_given_spreads_and_quantiles(device):
    y, ones = [*range(1, 10), np.nan], np.ones(10)
    spread = gpucp.Predictions(0 * ones, [], spread=np.r_[2 * ones[:9], 10])
    assert given_zero(y, model=spread, score="normalised").upper == pytest.approx([45])
    quantiles = gpucp.Predictions(5 * ones, [], lower=-3 * ones, upper=20 * ones)
    shrunk = given_zero(y, model=quantiles, score="cqr")
    assert (shrunk.lower[0], shrunk.upper[0]) == pytest.approx((1, 16))


SEEN = np.isin(np.arange(12), [9, 10])


@pytest.mark.parametrize("trained_on", [[9, 10], {9, 10}, SEEN, SEEN * 1, SEEN * 1.0, dict(enumerate(SEEN))])
def test_nodes_trained_on_elsewhere_stay_out(device, trained_on):
    intervals = given_zero([*range(1, 10), 500, np.nan, np.nan], model=gpucp.Predictions(np.zeros(12), trained_on))
    assert intervals.nodes.tolist() == [11]
    assert intervals.upper == pytest.approx([9])


def test_several_levels_and_bounds(device):
    intervals = given_zero([*range(1, 20), np.nan], confidence_level=[0.5, 0.9, 0.99], bounds=(0, 30))
    assert intervals.to_frame().iloc[0].to_dict() == pytest.approx(
        {"node": 19, "prediction": 0, "lower_0.5": 0, "upper_0.5": 10, "lower_0.9": 0, "upper_0.9": 18}
        | {"lower_0.99": 0, "upper_0.99": 30}
    )


def test_groups_calibrate_apart_and_an_empty_one_is_infinite(device):
    y = [*range(1, 10), *range(101, 110), np.nan, np.nan, np.nan, np.nan]
    groups = np.array(["a"] * 9 + ["b"] * 9 + ["b", "a", "c", None], object)
    assert given_zero(y, groups=groups).upper == pytest.approx([109, 9, np.inf, np.inf])


@pytest.mark.parametrize("by", ["wave", "degree"])
def test_equal_waves_and_degrees_share_a_threshold(device, by):
    g, graph, X, y = network()
    sample = gpucp.Snowball(seeds=[0], hops=2).sample(graph)
    intervals = (
        gpucp.ConformalRegressor("linear", 0.6, groups=by, random_state=0).fit(sample, X, hide(y)).predict_interval()
    )
    keys = [g.degree(node) if by == "degree" else g.has_edge(0, node) for node in intervals.nodes]
    widths = pd.Series((intervals.upper - intervals.lower).round(8))
    assert (widths.groupby(keys).nunique() == 1).all()
    assert widths.nunique() == (2 if by == "wave" else 4)


def test_a_table_is_joined_by_id(device):
    _, graph, X, y = network()
    y, sample, regressor = hide(y), gpucp.Ego(root=0).sample(graph), gpucp.ConformalRegressor(random_state=0)
    table = pd.DataFrame({"id": np.arange(300), "a": X[:, 0], "b": X[:, 1], "y": y}).sample(frac=1, random_state=0)
    expected = regressor.fit(sample, X, y).predict_interval().to_frame()
    assert regressor.fit(sample, table, "y", ids="id").predict_interval().to_frame().equals(expected)
    with pytest.raises(gpucp.InputError, match=f"no row for the sampled node {sample.nodes[0]}"):
        regressor.fit(sample, table[table["id"] != sample.nodes[0]], "y", ids="id")


@pytest.mark.parametrize("model", ["linear", "spline", "forest", Ridge()], ids=str)
@pytest.mark.parametrize("score", ["absolute", "log", "normalised"])
@pytest.mark.parametrize("labelled", [1, 2])
def test_too_few_labels_give_infinite_intervals(device, model, score, labelled):
    _, graph, X, y = network(20)
    y[labelled:] = np.nan
    regressor = gpucp.ConformalRegressor(model, score=score, embedding=2).fit(gpucp.Uniform().sample(graph), X, y)
    assert np.isposinf(regressor.predict_interval().upper).all()


def test_clone_parameters_and_pickle(device):
    _, graph, X, y = network()
    regressor = gpucp.ConformalRegressor(gpucp.Forest(n_estimators=5), score="cqr", random_state=0)
    copy = clone(regressor).set_params(model__n_estimators=7, degree=True)
    assert (regressor.model.n_estimators, copy.get_params()["model__n_estimators"], copy.score) == (5, 7, "cqr")
    copy.fit(gpucp.Uniform().sample(graph), X, hide(y))
    stored = pickle.dumps(copy)
    assert b"cupy" not in stored
    assert pickle.loads(stored).predict_interval(0.8).to_frame().equals(copy.predict_interval(0.8).to_frame())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"confidence_level": 90}, "0.9"),
        ({"score": "lac"}, "score must be one of"),
        ({"score": "log"}, "log score needs a target of 0 or more, unlike node 0"),
        ({"bounds": (0, None)}, "outside the bounds"),
        ({"bounds": (2, 1)}, "bounds must be"),
        ({"model": None, "train_size": 1}, "train_size"),
        ({"score": "cqr"}, "needs lower and upper"),
        ({"degree": "False"}, "degree must be True or False"),
        ({"groups": ["a", "b"]}, "groups has rows 0 to 1"),
        ({"model": gpucp.Predictions([0, np.inf, 0], [])}, "predictions is infinite"),
        ({"degree": True}, "predictions made elsewhere take none"),
        ({"model": gpucp.Predictions([0, np.nan, 0], [])}, "predictions are missing for node 1"),
        ({"model": gpucp.Predictions([0, 0, 0], None)}, "trained_on must name"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(gpucp.InputError, match=message):
        given_zero([-1, 1, np.nan], **settings)


def test_predicting_needs_a_fit():
    with pytest.raises(gpucp.InputError, match="call fit"):
        gpucp.ConformalRegressor().predict_interval()


def test_a_fit_keeps_the_settings_it_was_made_with():
    _, graph, X, y = network()
    regressor = gpucp.ConformalRegressor(score="log").fit(gpucp.Uniform().sample(graph), X, hide(y))
    before = regressor.predict_interval().to_frame()
    assert regressor.set_params(score="absolute", bounds=(0, 1)).predict_interval().to_frame().equals(before)


def test_the_target_is_never_a_covariate(device):
    _, graph, X, y = network()
    y, sample, regressor = hide(y), gpucp.Uniform().sample(graph), gpucp.ConformalRegressor(random_state=0)
    assert gpucp.study(graph, np.c_[X, y], y, gpucp.Uniform()).notes == ["Left out, being made from the target: 'x2'."]
    expected = regressor.fit(sample, X, y).predict_interval()
    leaking = regressor.fit(sample, np.c_[X, np.log(y)], y).predict_interval()
    assert leaking.to_frame().equals(expected.to_frame())
    assert "made from the target: 'x2'" in repr(leaking)


@pytest.mark.parametrize(("missing_if_unlabelled", "used"), [(0.1, ["x0", "x1"]), (0.7, ["x1"])])
def test_a_covariate_missing_mostly_for_the_unlabelled_is_not_used(missing_if_unlabelled, used):
    _, graph, X, y = network()
    y = hide(y)
    X[np.random.default_rng(5).random(300) < np.where(np.isnan(y), missing_if_unlabelled, 0.1), 0] = np.nan
    assert gpucp.ConformalRegressor(random_state=0).fit(gpucp.Uniform().sample(graph), X, y).feature_names_in_ == used


def test_no_labels_is_an_error_and_all_labels_is_explained():
    with pytest.raises(gpucp.InputError, match="missing for every node"):
        given_zero([np.nan] * 3)
    with pytest.raises(gpucp.InputError, match="nobody to predict"):
        given_zero([1, 2, 3])


def test_a_second_fit_on_one_sample_builds_its_own_features(device):
    _, graph, X, y = network()
    sample, regressor = (
        gpucp.Uniform().sample(graph),
        gpucp.ConformalRegressor(neighbor_covariates=True, random_state=0),
    )
    regressor.fit(sample, X[::-1], hide(y))
    expected = clone(regressor).fit(gpucp.Uniform().sample(graph), X, hide(y)).predict_interval()
    assert regressor.fit(sample, X, hide(y)).predict_interval().to_frame().equals(expected.to_frame())


def test_a_study_judges_the_model_that_fit_gives(device):
    _, graph, X, y = network()
    y = hide(y)
    asked_of_the_labelled = y + np.random.default_rng(0).normal(0, 0.1, 300)
    clean, leaking = (
        gpucp.study(graph, covariates, y, gpucp.Uniform(), replicates=5, random_state=0)
        for covariates in (X, np.c_[X, asked_of_the_labelled])
    )
    assert leaking.median_width == clean.median_width
    assert "'x2'" in repr(leaking)


def test_row_labels_left_by_sorting_are_not_ids():
    _, graph, X, y = network()
    order = np.random.default_rng(0).permutation(300)
    by_file = pd.DataFrame({"id": order, "a": X[order, 0], "y": hide(y)[order]})
    sample, regressor = gpucp.Uniform().sample(graph), gpucp.ConformalRegressor(random_state=0)
    ordered = by_file.sort_values("id")
    for table in (ordered, by_file.sample(frac=1, random_state=0), by_file[::-1], by_file[by_file["a"] > -2]):
        with pytest.raises(gpucp.InputError, match="left by sorting or filtering"):
            regressor.fit(sample, table[["a", "y"]], "y")
    with pytest.raises(gpucp.InputError, match="left by sorting or filtering"):
        regressor.fit(sample, ordered[["a"]].to_numpy(), ordered["y"])
    with pytest.raises(gpucp.InputError, match="left by sorting or filtering"):
        regressor.fit(sample, by_file.sample(frac=1, random_state=0).sort_index(), "y")

    expected = regressor.fit(sample, X[:, :1], hide(y)).predict_interval().to_frame()
    for table in (by_file.set_index("id"), ordered[["a", "y"]].set_axis(graph.ids)):
        assert regressor.fit(sample, table, "y").predict_interval().to_frame().equals(expected)


def test_rows_that_are_on_no_edge_are_members_of_the_whole_or_are_named(device):
    _, graph, X, y = network()
    table = pd.DataFrame({"id": np.arange(303), "a": np.r_[X[:, 0], 0, 1, 2], "y": np.r_[hide(y), np.nan, 5, np.nan]})
    regressor = gpucp.ConformalRegressor(random_state=0)
    whole = regressor.fit(gpucp.Uniform().sample(graph), table, "y", ids="id").predict_interval()
    assert whole.nodes[-2:].tolist() == [300, 302]
    assert gpucp.study(graph, table, "y", gpucp.Uniform(), regressor, 2, ids="id").sample_size == 303
    ego = regressor.fit(gpucp.Ego(root=0).sample(graph), table, "y", ids="id").predict_interval()
    assert "3 rows of the table that are not in the graph: 300, 301, 302" in " ".join(ego.details)


def test_a_score_is_a_class_and_an_unknown_name_is_an_error():
    class Root(gpucp.IntervalScore):
        scale = type("Roots", (Scale,), {"forward": staticmethod(np.sqrt), "backward": staticmethod(np.square)})()

    model = gpucp.Predictions(np.full(10, 100), [])
    assert given_zero([*[121] * 9, np.nan], model=model, score=Root()).lower == pytest.approx([81])
    with pytest.raises(gpucp.InputError, match="score must be one of"):
        given_zero([1, np.nan], score="root")
    with pytest.raises(gpucp.InputError, match="score must be a SetScore"):
        gpucp.ConformalClassifier(score=Root()).pipeline()


def test_a_plot_joins_its_truth_by_id():
    figure = pytest.importorskip("matplotlib.figure")
    _, graph, X, y = network()
    intervals = (
        gpucp.ConformalRegressor("linear", 0.7).fit(gpucp.Uniform().sample(graph), X, hide(y)).predict_interval()
    )

    def legend(truth):
        return intervals.plot(truth, figure.Figure().subplots()).get_legend().get_texts()[0].get_text()

    by_id = pd.Series(y, name="y").rename_axis("id").sample(frac=1, random_state=0)
    own = by_id[by_id.index.isin(intervals.nodes)]
    assert legend(by_id) == legend(own) == legend(own.to_dict()) == legend(pd.Series(y)) == legend(y[intervals.nodes])
    with pytest.raises(gpucp.InputError, match="may hold row numbers"):
        legend(own.rename_axis(None))
