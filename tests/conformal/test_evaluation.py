import numpy as np
import pandas as pd
import pytest

import gpucp
from tests.support.networks import hide, network


@pytest.fixture(scope="module")
def case():
    g, graph, X, y = network()
    table = pd.DataFrame({"id": range(300), "y": y, "x": X[:, 0], "side": np.where(X[:, 1] > 0, "left", "right")})
    fit = gpucp.ConformalRegressor("linear", 0.7, random_state=0).fit(gpucp.Uniform().sample(graph), X, hide(y, 0.5))
    intervals = fit.predict_interval()
    joined = intervals.to_frame().merge(table, left_on="node", right_on="id")
    joined["covered"] = joined["y"].between(joined["lower"], joined["upper"])
    return fit, intervals, table, joined.assign(degree=[g.degree(node) for node in joined["id"]])


def test_truth_is_joined_by_id_and_may_be_partial(case):
    _, intervals, table, joined = case
    some = table.sample(frac=0.5, random_state=0)
    expected = joined[joined["id"].isin(some["id"])]
    by_id, in_order = some.set_index("id")["y"], joined["y"].where(joined["id"].isin(some["id"])).to_numpy()
    for found in (
        intervals.evaluate(some, "y", ids="id"),
        *map(intervals.evaluate, (by_id, by_id.to_dict(), in_order)),
    ):
        assert (found.coverage, found.tests) == (expected["covered"].mean(), len(expected))
        assert found.coverage_se == pytest.approx(expected["covered"].sem())
        assert found.median_width == pytest.approx((expected["upper"] - expected["lower"]).median())
    assert f"{len(expected)} of the {len(joined)} predicted" in repr(found)


def test_by_degree_by_a_column_and_by_quartile(case):
    _, intervals, table, joined = case
    groups = {
        "degree": pd.cut(joined["degree"], [0, 3, 15, 63, 255]),
        "side": joined["side"],
        "x": pd.qcut(joined["x"], 4),
    }
    for by, expected in groups.items():
        found = intervals.evaluate(table, "y", ids="id", by=by).to_frame()
        assert found["coverage"].tolist() == joined.groupby(expected, observed=True)["covered"].mean().tolist()
    assert found["x"][3] == f"up to {joined['x'].max():.6g}"


def test_infinite_intervals_cover_but_not_among_the_finite(case):
    fit, _, _, joined = case
    found = fit.predict_interval([0.7, 0.999]).evaluate(joined["y"].to_numpy())
    assert found.coverage.tolist() == [joined["covered"].mean(), 1]
    assert found.infinite_share.tolist() == [0, 1]
    assert np.isnan(found.finite_coverage[1])


def test_sets_by_class_with_one_that_was_never_seen():
    _, graph, X, y = network()
    labels = pd.Series(np.where(y > 5, "high", "low"), pd.RangeIndex(300, name="id"))
    known = labels.where(~np.isnan(hide(y, 0.4)))
    sets = (
        gpucp.ConformalClassifier("linear", 0.7, random_state=0)
        .fit(gpucp.Uniform().sample(graph), X, known)
        .predict_set()
    )
    labels[sets.nodes[:3]] = "other"
    spelled, truth = sets.to_frame()["set"], labels[sets.nodes].to_numpy()
    covered = pd.Series([label in text.strip("{}").split("|") for label, text in zip(truth, spelled, strict=True)])
    found = sets.evaluate(labels, by="class")
    assert found.to_frame().set_index("class")["coverage"].to_dict() == covered.groupby(truth).mean().to_dict()
    assert found.mean_set_size == sets.included.sum(axis=1).mean()
    with pytest.raises(gpucp.InputError, match="the truth has the classes 'a', but the sets have 'high', 'low'"):
        sets.evaluate({int(sets.nodes[0]): "a"})


def test_unusable_truth_is_named(case):
    _, intervals, table, _ = case
    for arguments, settings, message in [
        ((table,), {}, "needs y"),
        ((table.assign(y=np.nan), "y"), {"ids": "id"}, "no value for any"),
        ((table.assign(id=table["id"] + 1000), "y"), {"ids": "id"}, "are for other ids"),
        ((table.set_index("id")["y"],), {"by": "side"}, "the truth is no table"),
    ]:
        with pytest.raises(gpucp.InputError, match=message):
            intervals.evaluate(*arguments, **settings)
