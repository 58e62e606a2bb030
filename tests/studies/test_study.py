import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpucp
from gpucp.backend import to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.conformal.pipeline import Pipeline
from gpucp.designs.folds import Holdout, Split
from gpucp.studies import chunks
from gpucp.studies.parts import Parts
from gpucp.studies.replicates import BYTES_PER_ROW, Inputs, _tally, join_records
from tests.support.networks import network, node_data, segments

DESIGNS = [
    gpucp.Ego(root=[0, 5]),
    gpucp.Snowball(n_seeds=3, hops=2, referrals=4),
    gpucp.RandomWalk(100, chains=2),
    gpucp.Uniform(50),
]


def regressor_for(design):
    embedding = 0 if isinstance(design, gpucp.RandomWalk) else 2
    return gpucp.ConformalRegressor(gpucp.Forest(n_estimators=4), [0.5, 0.8], degree=True, embedding=embedding)


def runner(design, n=300):
    _, graph, X, y = network(n)
    inputs = Inputs(graph, X, y, None, None, [regressor_for(design)], Holdout.of(None), Streams(0))
    return inputs.prepare([design])[0]


def in_chunks(replicates, count):
    parts = Parts()
    chunks.run_in_chunks(replicates, range(count), parts.add)
    return parts.joined()


@pytest.mark.lanes
def test_tallies_against_numpy(device):
    sizes, rng = [0, 1, 31, 32, 33, 200], np.random.default_rng(0)
    bands, covered = rng.integers(3, size=sum(sizes)), rng.random(sum(sizes)) < 0.8
    widths = np.where(rng.random(sum(sizes)) < 0.1, np.inf, rng.random(sum(sizes)))
    expected = np.zeros((len(sizes), 3, 4))
    fields = np.column_stack([np.ones(len(bands)), covered, np.isinf(widths), np.nan_to_num(widths, posinf=0)])
    np.add.at(expected, (np.repeat(np.arange(len(sizes)), sizes), bands), fields)
    ragged = Ragged(device.asarray(np.cumsum([0, *sizes])), device.asarray(widths))
    assert np.allclose(to_host(_tally(device.asarray(bands, np.int32), 3, device.asarray(covered), ragged)), expected)


def test_a_replicate_is_what_the_estimator_gives(device):
    _, graph, X, y = network()
    design, regressor = gpucp.Uniform(90), gpucp.ConformalRegressor("linear", score="log", random_state=4)
    row = gpucp.study(graph, X, y, design, regressor, 1).rows()[0]
    sample = design.sample(graph, 4)
    folds = sample.batch.folds(node_data(graph, X, y), Split(0.5, Holdout.of(None)), Streams(4))
    test = segments(folds.test.nodes)[0]
    intervals = regressor.fit(sample, X, np.where(np.isin(np.arange(300), test), np.nan, y)).predict_interval()
    assert row["coverage"] == pytest.approx(((intervals.lower <= y[test]) & (y[test] <= intervals.upper)).mean())
    assert row["median_width"] == pytest.approx(np.median(intervals.upper - intervals.lower))
    assert row["mean_finite_width"] == pytest.approx(np.mean(intervals.upper - intervals.lower))
    assert [row[f"{name}_size"] for name in ("sample", "train", "calibration", "test")] == [90, 30, 30, 30]


@pytest.mark.parametrize("design", DESIGNS, ids=repr)
def test_records_do_not_depend_on_chunks_or_threads(design, use_threads):
    use_threads(1)
    whole = runner(design).run(0, 12)[0]
    use_threads(3)
    replicates = runner(design)
    cut = join_records([replicates.run(first, count)[0] for first, count in [(0, 1), (1, 4), (5, 7)]])
    np.testing.assert_equal(cut, whole)
    np.testing.assert_equal(in_chunks(replicates, 40), replicates.run(0, 40))


@pytest.mark.parametrize("design", DESIGNS, ids=repr)
def test_every_device_agrees_with_the_cpu(device, design):
    _, graph, X, y = network()
    regressors = [gpucp.ConformalRegressor("linear"), gpucp.ConformalRegressor()]
    results = [gpucp.study(g, X, y, design, regressors, 20, random_state=0) for g in (graph, graph, graph.to("cpu"))]
    first, again, on_cpu = (result.by_replicate().select_dtypes("number") for result in results)
    assert results[0].device == device.name
    assert first.equals(again)
    agree = np.isclose(first, on_cpu, rtol=1e-6, atol=0, equal_nan=True).all(axis=1)
    is_linear = (results[0].by_replicate()["model"] == "linear").to_numpy()
    assert agree[is_linear].tolist() == [True] * 20
    # Another rounding now and then moves a split of the default's forest.
    assert agree[~is_linear].mean() >= 0.75
    np.testing.assert_allclose(first["median_width"], on_cpu["median_width"], rtol=0.1)


@pytest.mark.parametrize("design", DESIGNS, ids=repr)
def test_no_launch_copy_or_wait_is_per_replicate(mock_cuda, design):
    replicates, activity, totals = runner(design), mock_cuda.xp.activity, []
    for count in (100, 100, 800):
        activity.clear()
        replicates.run(0, count)
        totals.append(sum(activity.values()))
    assert 0 < totals[2] < totals[1] + 350


@pytest.mark.parametrize(("features", "most_waits"), [({}, 6), ({"degree": True, "embedding": 5}, 20)])
def test_a_chunk_seldom_waits_for_the_gpu(mock_cuda, features, most_waits):
    _, graph, X, y = network(1000)
    regressor = gpucp.ConformalRegressor("forest" if features else "linear", **features)
    inputs = Inputs(graph, X, y, None, None, [regressor], Holdout.of(None), Streams(0))
    (replicates,) = inputs.prepare([gpucp.Snowball(n_seeds=5, hops=2)])
    replicates.run(0, 4)
    mock_cuda.xp.activity.clear()
    replicates.run(0, 4)
    assert mock_cuda.xp.activity["synchronisations"] <= most_waits


def test_a_small_first_sample_makes_no_chunk_too_large_and_no_fit_is_repeated(mock_cuda, monkeypatch):
    """Root 2000 has 4 neighbours and root 0 has 1,999. A GPU's first chunk could hold every replicate."""
    graph = gpucp.Graph.from_edges([0] * 1999 + [2000] * 4, [*range(1, 2000), 1, 2, 3, 4])
    design, free = gpucp.Ego(root=[2000] + [0] * 99), 2**24
    fitted, fit = [], Pipeline.fit

    def watched(pipeline, data, batch, *rest):
        fitted.append(batch.nodes.host_sizes)
        return fit(pipeline, data, batch, *rest)

    monkeypatch.setattr(Pipeline, "fit", watched)
    monkeypatch.setattr(mock_cuda, "free_memory", lambda: free)
    gpucp.study(graph, None, np.arange(2001.0), design, gpucp.ConformalRegressor("linear"), 400)
    assert sum(map(len, fitted)) == 400
    assert free // 32 < max(sizes.sum() for sizes in fitted) * BYTES_PER_ROW < free // 2


def test_running_out_of_memory_shrinks_the_chunk(monkeypatch):
    replicates = runner(DESIGNS[1])
    run, expected = replicates.run, replicates.run(0, 30)
    limit = 2

    def run_within_limit(first, count, most_bytes):
        if count > limit:
            if count % 2:
                raise MemoryError("no room")
            replicates.device.check_fits(2**60, "the chunk")
        return run(first, count)

    monkeypatch.setattr(replicates, "run", run_within_limit)
    np.testing.assert_equal(in_chunks(replicates, 30), expected)
    limit = 0
    with pytest.raises(gpucp.InputError, match="one replicate does not fit"):
        in_chunks(replicates, 30)


def test_memory_follows_what_is_free_and_not_the_replicates(monkeypatch):
    _, graph, X, y = network(2000)
    monkeypatch.setattr(graph.device, "free_memory", lambda: 2**25)
    tracemalloc.start()
    gpucp.study(graph, X, y, gpucp.Uniform(1500), gpucp.ConformalRegressor("linear"), 3000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**25 // 2


def test_empty_replicates_are_counted(device):
    graph = gpucp.Graph.from_edges([0] * 6, range(1, 7), nodes=[7])
    y = np.arange(8.0)
    result = gpucp.study(graph, None, y, gpucp.Ego(root=[0, 7]), replicates=10)
    assert (result.replicates, result.empty_replicates, result.infinite_share, result.coverage) == (10, 5, 1, 1)
    assert "empty" in repr(result)
    with pytest.raises(gpucp.InputError, match="is empty in every replicate"):
        gpucp.study(graph, None, y, gpucp.Ego(root=7), replicates=10)


def test_comparisons_as_tables():
    _, graph, X, y = network()
    designs = {"<b>ego</b>": gpucp.Ego(min_degree=20), "walk": gpucp.RandomWalk(200, chains=2)}
    regressors = [gpucp.ConformalRegressor("linear"), gpucp.ConformalRegressor("spline", [0.5, 0.8], score="log")]
    result = gpucp.study(graph, X, y, designs, regressors, 40, random_state=0)
    frame, each = result.to_frame(), result.by_replicate().groupby(["design", "model", "confidence_level"], sort=False)
    assert frame[["model", "score"]].values.tolist() == ([["linear", "absolute"]] + [["spline", "log"]] * 2) * 2
    assert frame["coverage"].tolist() == pytest.approx(each["coverage"].mean().tolist())
    assert frame["coverage_se"].tolist() == pytest.approx(each["coverage"].sem().tolist())
    assert frame["r_hat"].notna().tolist() == [False] * 3 + [True] * 3
    assert result.by_degree()["tests"].sum() == result.by_replicate()["test_size"].sum()
    assert set(result.by_wave()["design"]) == {"<b>ego</b>"}
    assert "&lt;b&gt;ego" in result._repr_html_()
    with pytest.raises(AttributeError, match="6 rows"):
        _ = result.coverage


def test_long_runs_show_progress(monkeypatch, capsys):
    _, graph, X, y = network()
    monkeypatch.setattr("gpucp.studies.running.PROGRESS_AFTER_SECONDS", 0)
    gpucp.study(graph, X, y, gpucp.Uniform(30), replicates=7)
    printed = capsys.readouterr()
    assert ("/7" in printed.err, printed.out) == (True, "")


def test_an_error_on_one_thread_ends_the_study(use_threads):
    use_threads(3)
    _, graph, X, y = network()
    started = []

    class Failing(gpucp.Linear):
        def fit_mean(self, train, y, streams):
            started.append(len(train))
            if streams.first_replicate == 0:
                raise gpucp.InputError("the first chunk fails")
            return super().fit_mean(train, y, streams)

    with pytest.raises(gpucp.InputError, match="the first chunk fails"):
        gpucp.study(graph, X, y, gpucp.Uniform(), gpucp.ConformalRegressor(Failing()), 10**6)
    assert gpucp.study(graph, X, y, gpucp.Uniform(), replicates=50).replicates == 50
    assert sum(started) < 10**5


def test_a_study_leaves_the_threads_free_for_other_callers(use_threads):
    use_threads(2)
    _, graph, X, y = network()
    both_inside, walked = threading.Barrier(3, timeout=60), threading.Event()

    class Waiting(gpucp.Linear):
        def fit_mean(self, train, y, streams):
            if not walked.is_set():
                both_inside.wait()
                assert walked.wait(60)
            return super().fit_mean(train, y, streams)

    with ThreadPoolExecutor(1) as other:
        running = other.submit(gpucp.study, graph, X, y, gpucp.Uniform(), gpucp.ConformalRegressor(Waiting()), 64)
        both_inside.wait()
        gpucp.random_walks(graph, np.zeros(500, int), 10)
        walked.set()
        assert running.result().replicates == 64
