"""A contender's answer to a trial, and what it cost. The peers' answers are kept between runs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage
from time import perf_counter, process_time

import numpy as np

from benchmarks.quality.trials import Trial
from gpucp.backend import Array


@dataclass(frozen=True)
class Answer:
    values: Array
    seconds: float
    cpu_seconds: float


def timed(work: Callable[[], Array]) -> Answer:
    began, cpu_began = perf_counter(), _cpu_seconds()
    values = work()
    return Answer(values, perf_counter() - began, _cpu_seconds() - cpu_began)


def _cpu_seconds() -> float:
    children = getrusage(RUSAGE_CHILDREN)
    return process_time() + children.ru_utime + children.ru_stime


def remembered(contender: Callable[[Trial], Array], trial: Trial, folder: Path) -> Answer:
    """A file is named for the trial's nodes and labels, so a changed sampler never meets a stale answer."""
    digest = sha256(b"".join(each.tobytes() for each in (trial.labelled, trial.tests, trial.y))).hexdigest()
    path = folder / f"{contender.__name__}-{digest[:24]}.npz"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(path, **vars(timed(lambda: contender(trial))))
    with np.load(path) as kept:
        return Answer(kept["values"], float(kept["seconds"]), float(kept["cpu_seconds"]))
