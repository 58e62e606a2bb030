"""The quality benchmark's command."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.quality.answers import remembered, timed
from benchmarks.quality.contenders import INTERVALS, SETS
from benchmarks.quality.judging import judge_intervals, judge_sets
from benchmarks.quality.problems import PROBLEMS
from benchmarks.quality.report import markdown
from benchmarks.quality.trials import DESIGNS, draw_trial


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.quality", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, default=os.environ.get("GPUCP_TEST_DATA"), help="default: GPUCP_TEST_DATA")
    add("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS), metavar="NAME", help=", ".join(PROBLEMS))
    add("--designs", nargs="+", choices=DESIGNS, default=DESIGNS)
    add("--runs", type=int, default=8, help="for each problem and design (%(default)s)")
    add("--uniform-runs", type=int, default=24, help="the same, for uniform samples (%(default)s)")
    add("--first-seed", type=int, default=1000)
    add("--only-gpucp", action="store_true", help="leave out the peers")
    add("--cache", type=Path, default=Path("build/quality-peers"), help="of the peers' answers (%(default)s)")
    add("--out", type=Path, default=Path("build/quality.csv"), help="a row for each run (%(default)s)")
    options = parser.parse_args(arguments)
    if options.data is None:
        parser.error("name the folder of real networks with --data or GPUCP_TEST_DATA")
    runs = pd.DataFrame([row for name in options.problems for row in _run_problem(name, options)])
    if runs.empty:
        parser.error("every sample was too small")
    options.out.parent.mkdir(parents=True, exist_ok=True)
    runs.to_csv(options.out, index=False)
    print(markdown(runs))
    return 0


def _run_problem(name: str, options: argparse.Namespace) -> Iterator[dict[str, Any]]:
    entry = PROBLEMS[name]
    problem, (contenders, judge) = (
        entry.read(options.data),
        (SETS, judge_sets) if entry.classes else (INTERVALS, judge_intervals),
    )
    for design in options.designs:
        print(name, design, file=sys.stderr, flush=True)
        runs = ceil(entry.share * (options.uniform_runs if design == "uniform" else options.runs))
        for seed in range(options.first_seed, options.first_seed + runs):
            if (trial := draw_trial(problem, design, entry.labels, seed)) is None:
                continue
            answers = {"gpucp": timed(partial(contenders["gpucp"], trial))}
            for peer in [] if options.only_gpucp else list(contenders)[1:]:
                answers[peer] = remembered(contenders[peer], trial, options.cache)
            for contender, figures in judge(trial, {key: each.values for key, each in answers.items()}).items():
                run = {"problem": name, "design": design, "contender": contender, "seed": seed}
                cost = {"seconds": answers[contender].seconds, "cpu seconds": answers[contender].cpu_seconds}
                yield run | {"labels": len(trial.labelled)} | cost | figures


if __name__ == "__main__":
    sys.exit(main())
