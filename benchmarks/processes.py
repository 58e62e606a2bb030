"""A fresh process for each contender, so that none inherits another's warmth, threads or memory."""

from __future__ import annotations

import multiprocessing
import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.bench import Answer, Kind
from benchmarks.measure import FAILED, Record, measure
from benchmarks.row import Contender, Row
from benchmarks.rows import ROWS
from benchmarks.settings import Settings
from gpucp.datasets import Dataset

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["benchmarks.processes"])


class Processes:
    """The contenders on a GPU share one process, because each would take seconds to start CUDA."""

    def __init__(self, data: Dataset, folder: Path, settings: Settings) -> None:
        self.path, self.settings = folder / "input.pickle", settings
        with self.path.open("wb") as file:
            pickle.dump(data, file, pickle.HIGHEST_PROTOCOL)
        self._on_gpu: ProcessPoolExecutor | None = None

    def run(self, row: Row, contender: Contender, reference: Sequence[Answer]) -> Record:
        task = (_measure_by_name, row.name, contender.name, reference, self.path, self.settings)
        try:
            if self.settings.device == "cpu" or contender.kind is Kind.CPU_PEER:
                return in_new_process(*task)
            self._on_gpu = self._on_gpu or ProcessPoolExecutor(1, CONTEXT)
            record = self._on_gpu.submit(*task).result()
        except BrokenProcessPool:
            record = {"status": FAILED, "reason": "its process died"}
        if record["status"] == FAILED:
            # A CUDA error spoils its process.
            self.close()
        return record

    def close(self) -> None:
        if self._on_gpu is not None:
            self._on_gpu.shutdown()
        self._on_gpu = None


def in_new_process(function: Callable[..., Record], *arguments: Any) -> Record:
    with ProcessPoolExecutor(1, CONTEXT) as process:
        return process.submit(function, *arguments).result()


def _measure_by_name(row: str, name: str, reference: Sequence[Answer], path: Path, settings: Settings) -> Record:
    contender = next(each for each in ROWS[row].contenders if each.name == name)
    return measure(ROWS[row], contender, reference, _read(path), settings)


@cache
def _read(path: Path) -> Dataset:
    with path.open("rb") as file:
        return pickle.load(file)
