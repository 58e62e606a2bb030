"""Measuring a row: each contender's calls, then whether its answers agree with gpucp's."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Sequence
from dataclasses import asdict
from importlib import import_module
from importlib.util import find_spec
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

from benchmarks.bench import Answer, Bench, Kind
from benchmarks.checks import Disagreement
from benchmarks.kernels import profile
from benchmarks.row import Contender, Row
from benchmarks.settings import Settings
from gpucp.datasets import Dataset

Record = dict[str, Any]
# Measures a contender somewhere, given gpucp's answers.
Runner = Callable[[Row, Contender, Sequence[Answer]], Record]
OK, NOT_RUN, FAILED, DISAGREES = "ok", "not run", "failed", "disagrees"
FEWEST_WARM_CALLS = 3


def measure_row(row: Row, n_edges: int, settings: Settings, run: Runner, peers: Sequence[Contender]) -> Record:
    ours = run(row, row.contenders[0], [])
    reference = ours.pop("answers", [])
    records = {"gpucp": {"kind": Kind.GPUCP} | ours}
    for peer in peers if reference else ():
        reason = _obstacle(peer, n_edges, settings)
        record = {"status": NOT_RUN, "reason": reason} if reason else run(row, peer, reference)
        if record["status"] == OK:
            record |= _compared(row, reference, record.pop("answers"))
            record["warm_seconds"] = _at_equal_work(ours, record)
        records[peer.name] = {"kind": peer.kind} | record
    title = row.title.format(count=row.count(settings))
    return {"title": title, "unit": row.unit, "is_study": row.is_study, "contenders": records}


def measure(row: Row, contender: Contender, reference: Sequence[Answer], data: Dataset, settings: Settings) -> Record:
    """One cold call, then warm ones until the contender's time is spent."""
    try:
        for module in contender.needs:
            import_module(module)
    except (ImportError, OSError) as error:
        return {"status": NOT_RUN, "reason": f"cannot be imported: {error}"}
    try:
        return _time_calls(Bench(data, settings, contender.kind, row.count(settings)), row, contender, reference)
    except Disagreement as error:
        return {"status": DISAGREES, "reason": str(error)}
    except Exception as error:  # the other contenders still run, and the command fails at the end
        traceback.print_exc()
        return {"status": FAILED, "reason": repr(error)[:200]}


def _time_calls(bench: Bench, row: Row, contender: Contender, reference: Sequence[Answer]) -> Record:
    calls, answers, deadline = [], [], 0.0
    in_depth = contender.kind is Kind.GPUCP and not row.is_command
    for repeat in range(len(reference) or 1 + bench.settings.repeats):
        if repeat > (FEWEST_WARM_CALLS if in_depth else 1) and perf_counter() > deadline:
            break
        bench.begin(repeat, reference[repeat] if reference else {})
        answers.append(contender.run(bench))
        calls.append(bench.call)
        deadline = deadline or perf_counter() + bench.settings.seconds
    cold, warm = calls[0], calls[1:]
    record = {
        "status": OK,
        "cold_seconds": cold.seconds if cold.share == 1 else None,
        "warm_seconds": median(call.seconds for call in warm),
        "share": median(call.share for call in warm),
        "work": median(call.work for call in warm),
        "added_bytes": max(call.added_bytes for call in calls),
        "process_bytes": max(call.process_bytes for call in calls),
        "calls": [asdict(call) for call in calls],
        "answers": answers,
    }
    if in_depth and bench.settings.kernels:
        bench.begin(len(calls), {})
        record["kernels"] = profile(bench, contender.run)
    return record


def _at_equal_work(ours: Record, peer: Record) -> float:
    """A peer may have made fewer calls than gpucp, and random inputs differ a little in size."""
    pairs = list(zip(ours["calls"], peer["calls"], strict=False))[1:]
    return median(their["seconds"] * ours["work"] / our["work"] for our, their in pairs)


def _obstacle(peer: Contender, n_edges: int, settings: Settings) -> str | None:
    if missing := [module for module in peer.needs if find_spec(module.partition(".")[0]) is None]:
        return f"{missing[0]} is not installed"
    if n_edges > peer.most_edges:
        return f"the graph has over {peer.most_edges:,.0f} edges"
    return "it needs a GPU" if settings.dry_run and not peer.dry_runs else None


def _compared(row: Row, reference: Sequence[Answer], answers: Sequence[Answer]) -> Record:
    pairs = [
        (ours[item], values)
        for ours, theirs in zip(reference, answers, strict=False)
        for item, values in theirs.items()
        if item in ours
    ]
    try:
        if not pairs:
            raise Disagreement("there is no item to compare")
        row.check(*np.array(pairs, np.float64).swapaxes(0, 1))
    except Disagreement as error:
        return {"status": DISAGREES, "reason": str(error)}
    return {"items_compared": len(pairs)}
