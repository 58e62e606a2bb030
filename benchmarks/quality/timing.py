"""The default's time and memory beside its peers': `python -m benchmarks.quality.timing`, on a quiet machine."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv
from tabulate import tabulate

import gpucp
from benchmarks import memory
from benchmarks.checks import Disagreement
from benchmarks.quality.answers import timed
from benchmarks.quality.contenders import INTERVALS, SETS
from benchmarks.quality.problems import PROBLEMS
from benchmarks.quality.trials import Trial, draw_trial
from benchmarks.rows.commands import HIDDEN_SHARE, SCRIPT
from gpucp.backend import get_device
from gpucp.datasets import Dataset

FITTED = {"de-views": 7, "engb-views": 7, "squirrel-traffic": 7, "counties-margin": 7, "facebook-type": 1}
STUDY_MEMBERS, REPLICATES, PEERS_REPLICATES, REPEATS = 900, 200, 30, 3
FACEBOOK = """
import sys, pathlib
from benchmarks.quality import contenders, problems, trials
entry = problems.PROBLEMS["facebook-type"]
contenders.default_sets(trials.draw_trial(entry.read(pathlib.Path(sys.argv[1])), "uniform", entry.labels, 0))
print(open("/proc/self/status").read(), file=sys.stderr)
"""
Line = list[str]


def fits(data: Path) -> Iterator[Line]:
    for name, runs in FITTED.items():
        entry = PROBLEMS[name]
        problem, (peer, theirs) = entry.read(data), list((SETS if entry.classes else INTERVALS).items())[1]
        trials = [draw_trial(problem, "uniform", entry.labels, seed) for seed in range(runs)]
        ours = (SETS if entry.classes else INTERVALS)["gpucp"]
        yield _line(f"One fit, {name}", _cost(_each(ours, trials)), peer, _cost(_each(theirs, trials)))


def study(data: Path) -> Iterator[Line]:
    """Both are timed whole, and given by the replicate."""
    from benchmarks.quality.composed import Study

    problem, design = PROBLEMS["de-views"].read(data), gpucp.Uniform(STUDY_MEMBERS)
    run = partial(gpucp.study, problem.graph, problem.X, problem.y, design, progress=False, random_state=0)
    sizes = run(replicates=1).rows()[0]
    n_calibration, n_tests = int(sizes["calibration_size"]), STUDY_MEMBERS // 3
    peer = partial(Study, problem, STUDY_MEMBERS - n_calibration - n_tests, n_calibration, n_tests)
    ours = timed(lambda: np.array([(result := run(replicates=REPLICATES)).coverage, result.median_width]))
    theirs = timed(lambda: peer().run(PEERS_REPLICATES, get_device("cpu").concurrent_teams).mean(axis=0))
    if not np.allclose(theirs.values, ours.values, rtol=[0.03, 0.15]):
        raise Disagreement(f"coverage and width are {ours.values} in gpucp, and {theirs.values} when composed")
    costs = [np.array([each.seconds, each.cpu_seconds]) for each in (ours, theirs)]
    yield _line("A study's replicate, de-views", costs[0] / REPLICATES, "Composed", costs[1] / PEERS_REPLICATES)


def commands(data: Path) -> Iterator[Line]:
    """On every node of the stand-in for Twitch Gamers, and of one a tenth its size."""
    for scale in (0.1, 1):
        dataset = gpucp.datasets.synthetic_twitch(scale, device="cpu")
        y = np.where(np.random.default_rng(0).random(len(dataset.y)) < HIDDEN_SHARE, np.nan, dataset.y)
        size, sample = f"{dataset.graph.n_edges:,} edges", gpucp.Uniform().sample(dataset.graph)
        yield _line(f"One fit, {size}", _cost([partial(gpucp.ConformalRegressor().fit, sample, dataset.X, y)] * 2))
        with TemporaryDirectory() as folder:
            yield _line(f"`gpucp predict`, {size}", _cost([_predict(dataset, y, Path(folder))] * REPEATS))


def _predict(dataset: Dataset, y: Any, folder: Path) -> Callable[[], Any]:
    edges, nodes, (sources, targets, _) = folder / "edges.csv", folder / "nodes.csv", dataset.graph.edges()
    covariates = dict(zip(dataset.feature_names, dataset.X.T, strict=True))
    csv.write_csv(pa.table({"from": sources, "to": targets}), edges)
    csv.write_csv(pa.table({"id": dataset.graph.ids, "y": pa.array(y, mask=np.isnan(y)), **covariates}), nodes)
    options = ["--id", "id", "--target", "y", "--design", "uniform", "--device", "cpu", "--out", folder / "out.csv"]
    return partial(_python, SCRIPT, "predict", edges, "--nodes", nodes, *options)


def _python(script: str, *arguments: object) -> str:
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr


def _each(contender: Callable[[Trial], Any], trials: Sequence[Any]) -> list[Callable[[], Any]]:
    return [partial(contender, trial) for trial in trials]


def _cost(calls: Sequence[Callable[[], Any]]) -> Any:
    """The median wall and CPU seconds."""
    return np.median([[(answer := timed(call)).seconds, answer.cpu_seconds] for call in calls], axis=0)


def _line(work: str, ours: Any, peer: str = "", theirs: Any = None) -> Line:
    def milliseconds(cost: Any) -> str:
        return " / ".join(f"{1000 * each:,.{int(each < 0.1)}f}" for each in cost)

    compared = [] if theirs is None else [peer, milliseconds(theirs), " / ".join(f"{x:.1f}" for x in theirs / ours)]
    return [work, milliseconds(ours), *compared]


# The study comes first, as its peer forks and PyTorch starts threads.
PARTS = {"study": study, "fits": fits, "commands": commands}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.quality.timing", description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("GPUCP_TEST_DATA"), help="default: GPUCP_TEST_DATA")
    parser.add_argument("--parts", nargs="+", choices=[*PARTS, "memory"], default=[*PARTS, "memory"])
    options = parser.parse_args(arguments)
    if options.data is None:
        parser.error("name the folder of real networks with --data or GPUCP_TEST_DATA")
    lines = [line for name, part in PARTS.items() if name in options.parts for line in part(options.data)]
    headers = ["Work", "gpucp, wall / CPU ms", "Peer", "Its wall / CPU ms", "Ratio"]
    print(tabulate([line + [""] * (len(headers) - len(line)) for line in lines], headers, "github"))
    if "memory" in options.parts:
        peak = memory.peak_in(_python(FACEBOOK, options.data))
        print(f"\nA process that reads and fits facebook-type peaks at {peak / 1e6:,.0f} MB.")


if __name__ == "__main__":
    main()
