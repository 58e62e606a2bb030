"""The quality benchmark judges rightly, and keeps the truth from its contenders. No time is judged."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.quality import __main__ as command
from benchmarks.quality.answers import remembered
from benchmarks.quality.judging import judge_intervals
from benchmarks.quality.problems import Problem
from benchmarks.quality.trials import DESIGNS, Trial, draw_trial
from tests.support.networks import edgeless, network


def test_figures_by_hand():
    trial = Trial(Problem(edgeless(3), None, np.array([1.0, 5, 9])), None, np.arange(0), np.arange(3), 0)
    answers = {"a": np.array([[0, 2], [0, 4], [0, 1.0]]), "b": np.array([[2, 3], [0, 6], [-np.inf, np.inf]])}
    a, b = judge_intervals(trial, answers).values()
    assert [a["coverage"], a["interval score"], a["median width"]] == pytest.approx([1 / 3, (2 + 24) / 2, 3])
    assert [b["finite"], b["coverage"], b["interval score"]] == pytest.approx([2 / 3, 1 / 2, (21 + 6) / 2])


@pytest.mark.parametrize("design", DESIGNS)
def test_contenders_see_no_test_label_and_a_kept_answer_is_its_own_trials(design, tmp_path):
    problem, calls = Problem(*network(2000)[1:]), []

    def peer(trial):
        calls.append(trial.seed)
        return trial.labelled

    for seed in (0, 1, 0):
        trial = draw_trial(problem, design, 100, seed)
        assert len(trial.tests)
        assert np.isnan(trial.y[trial.tests]).all()
        assert np.array_equal(remembered(peer, trial, tmp_path).values, trial.labelled)
    assert calls == [0, 1]


def test_the_command(data, tmp_path, capsys):
    options = "--problems ptbr-views madrona-disease --designs uniform --uniform-runs 3 --only-gpucp"
    assert not command.main([*options.split(), "--data", str(data), "--out", str(tmp_path / "runs.csv")])
    assert pd.read_csv(tmp_path / "runs.csv")["coverage"].mean() == pytest.approx(0.9, abs=0.05)
    assert "ptbr-views" in capsys.readouterr().out
