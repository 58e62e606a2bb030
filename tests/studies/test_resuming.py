import numpy as np
import pytest

import gpucp
from gpucp.studies import checkpoint
from gpucp.studies.replicates import Replicates
from tests.support.networks import network

DESIGNS = [gpucp.Uniform(60), gpucp.Snowball(n_seeds=3, hops=2, referrals=4)]


def study(y_shift=0, **options):
    _, graph, X, y = network()
    regressors = [gpucp.ConformalRegressor("linear", score=score) for score in ("absolute", "log")]
    options = {"random_state": 0, "progress": False} | options
    return gpucp.study(graph, X, y + y_shift * (np.arange(len(y)) == 7), DESIGNS, regressors, 30, **options)


class Watch:
    """Notes each chunk that ran, and raises `error` once, in place of chunk number `stop_at`."""

    def __init__(self, monkeypatch):
        self.counts, self.stop_at, self.error, run = [], None, KeyboardInterrupt, Replicates.run

        def watched(runner, first, count, most_bytes):
            if len(self.counts) == self.stop_at:
                self.stop_at = None
                raise self.error
            self.counts.append(count)
            return run(runner, first, count, most_bytes)

        monkeypatch.setattr(Replicates, "run", watched)


@pytest.fixture
def watch(monkeypatch, use_threads):
    use_threads(1)
    monkeypatch.setattr("gpucp.studies.chunks.GROWTH", 1)  # 15 chunks of 2 for each design
    return Watch(monkeypatch)


def interrupted(watch, after, **options):
    watch.counts, watch.stop_at = [], after
    with pytest.raises(watch.error) as caught:
        study(**options)
    return caught.value


def test_an_interrupted_study_has_its_result_so_far_and_resumes(watch):
    whole = study().by_replicate()
    stop = interrupted(watch, 18)
    assert (stop.finished, stop.total) == (36, 60)
    expected = whole[(whole["design"] == repr(DESIGNS[0])) | (whole["replicate"] < 6)].reset_index(drop=True)
    assert stop.result.by_replicate().equals(expected)
    assert stop.resume().by_replicate().equals(whole)
    assert sum(watch.counts) == 60
    assert interrupted(watch, 0).result is None


def test_the_same_call_goes_on_from_its_checkpoint_and_removes_it(watch, tmp_path):
    whole = study().by_replicate()
    interrupted(watch, 4, checkpoint=tmp_path)
    assert interrupted(watch, 14, checkpoint=tmp_path).finished == 36
    watch.counts = []
    assert study(checkpoint=tmp_path).by_replicate().equals(whole)
    assert (sum(watch.counts), list(tmp_path.iterdir())) == (24, [])


@pytest.mark.parametrize("change", [{"y_shift": 1}, {"random_state": 1}, {"test_size": 5}], ids=str)
def test_another_study_neither_uses_nor_removes_a_checkpoint(watch, tmp_path, change):
    interrupted(watch, 4, checkpoint=tmp_path)
    watch.counts = []
    study(checkpoint=tmp_path, **change)
    assert (sum(watch.counts), len(list(tmp_path.iterdir()))) == (60, 1)


def test_work_is_saved_as_it_goes_and_a_damaged_file_is_run_again(watch, tmp_path, monkeypatch):
    whole = study().by_replicate()
    monkeypatch.setattr(checkpoint, "SAVE_SECONDS", 0)
    watch.error = RuntimeError
    interrupted(watch, 5, checkpoint=tmp_path)
    files = sorted(tmp_path.iterdir())
    files[1].write_bytes(files[1].read_bytes()[:500])
    watch.counts = []
    assert study(checkpoint=tmp_path).by_replicate().equals(whole)
    assert (len(files), sum(watch.counts)) == (5, 52)


def test_a_checkpoint_needs_a_folder_and_a_random_state(tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(gpucp.InputError, match="must be a folder"):
        study(checkpoint=tmp_path / "file")
    with pytest.raises(gpucp.InputError, match="needs a random_state"):
        study(checkpoint=tmp_path, random_state=None)
