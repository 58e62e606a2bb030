"""Whole commands, each call in a new interpreter, from start-up to exit."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

from benchmarks import memory
from benchmarks.bench import Answer, Bench
from benchmarks.checks import Disagreement
from benchmarks.row import Row, ours
from gpucp import Graph, induced_subgraphs
from gpucp.backend import Array

SMALL_NODES = 300
HIDDEN_SHARE = 0.2
# What the `gpucp` script runs, and then a report of the process's own peak memory.
SCRIPT = """
import atexit, sys
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
from gpucp.cli import main
sys.exit(main())
"""
# An installed package has its bytecode, whatever this shell says.
INSTALLED = {"PYTHONDONTWRITEBYTECODE": ""}


def _command(bench: Bench, *arguments: object, **environment: str) -> str:
    options = ["--device", bench.device.name, "--random-state", bench.state]
    command = [sys.executable, "-c", SCRIPT, *map(str, [*arguments, *options])]
    began = perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | INSTALLED | environment)
    bench.call.seconds = perf_counter() - began
    if done.returncode:
        raise RuntimeError(done.stderr.partition("Name:")[0].strip())
    bench.call.added_bytes = bench.call.process_bytes = memory.peak_in(done.stderr)
    return done.stdout


class _Files:
    """An edge list, and a node table with some targets missing. `graph` has the input's node numbers as ids."""

    def __init__(self, bench: Bench, graph: Graph) -> None:
        import pyarrow as pa
        from pyarrow import csv

        self._folder = TemporaryDirectory()
        self.edges, self.nodes, self.out = (Path(self._folder.name, name) for name in ("e.csv", "n.csv", "out.csv"))
        self.graph, data, ids = graph, bench.data, graph.ids
        self.hidden = bench.rng().random(len(ids)) < HIDDEN_SHARE
        sources, targets, _ = graph.edges()
        csv.write_csv(pa.table({"from": ids[sources], "to": ids[targets]}), self.edges)
        covariates = dict(zip(data.feature_names, data.X[ids].T, strict=True))
        csv.write_csv(pa.table({"id": ids, "y": pa.array(data.y[ids], mask=self.hidden), **covariates}), self.nodes)

    def unlabelled_neighbours(self, root: int) -> Array:
        members = self.graph.indices[self.graph.indptr[root] : self.graph.indptr[root + 1]]
        return self.graph.ids[members[self.hidden[members]]]


def _whole_files(bench: Bench) -> _Files:
    return _Files(bench, bench.data.graph)


def _small_files(bench: Bench) -> _Files:
    """The largest hub and some of its neighbours."""
    graph, hub = bench.data.graph, int(bench.degrees.argmax())
    nodes = [hub, *graph.indices[graph.indptr[hub] : graph.indptr[hub + 1]][: SMALL_NODES - 1].tolist()]
    return _Files(bench, induced_subgraphs(graph, [nodes])[0].to_graph())


def _predict(bench: Bench, write: Callable[[Bench], _Files], model: str) -> Answer:
    """Intervals in the largest ego."""
    files = bench.once(write)
    root = int(files.graph.degrees.argmax())
    _command(
        bench, "predict", files.edges, "--nodes", files.nodes, "--id", "id", "--target", "y",
        "--design", "ego", "--root", files.graph.ids[root], "--model", model, "--out", files.out,
    )  # fmt: skip
    written = np.genfromtxt(files.out, delimiter=",", names=True)
    if not np.array_equal(np.sort(written["node"]), files.unlabelled_neighbours(root)):
        raise Disagreement("the output's nodes are not the root's unlabelled neighbours")
    return {}


def _demo(bench: Bench) -> Answer:
    """On a GPU, every call compiles its kernels again."""
    with TemporaryDirectory() as cache:
        if "coverage" not in _command(bench, "demo", CUPY_CACHE_DIR=cache, CUDA_CACHE_DISABLE="1"):
            raise Disagreement("the demo printed no coverage")
    return {}


def _row(name: str, title: str, run: Callable[[Bench], Answer], device: str = "cpu") -> Row:
    return Row(name, title, [ours(run)], devices=[device], inputs=["twitch"], is_command=True)


ROWS = [
    _row("predict-300", "`gpucp predict`, linear, 300 nodes", partial(_predict, write=_small_files, model="linear")),
    _row("predict", "`gpucp predict`, linear, the whole graph", partial(_predict, write=_whole_files, model="linear")),
    _row("predict-auto", "The same with the automatic model", partial(_predict, write=_whole_files, model="auto")),
    _row("demo", "`gpucp demo`", _demo),
    _row("demo-cold", "`gpucp demo` with an empty kernel cache", _demo, "cuda"),
]
