"""A study on a Dask cluster: the inputs go to each worker once, and replicates are sharded."""

# mypy: allow-untyped-calls
from __future__ import annotations

import sys
import threading
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any

from gpucp.backend import divide_up
from gpucp.designs.design import Design
from gpucp.errors import DeviceError, InputError
from gpucp.graph.graph import check_graph
from gpucp.studies.chunks import run_in_chunks
from gpucp.studies.parts import Parts
from gpucp.studies.replicates import Inputs, Records, Replicates

try:
    import distributed
except ImportError as error:
    raise InputError('a study on a cluster needs Dask: pip install ".[dask]"') from error

# Enough that a slow or lost worker costs a small part of the run.
SHARDS_PER_WORKER = 8


class StudyInputs(distributed.WorkerPlugin):
    """The scheduler hands a plugin to every worker, also to one that joins or restarts later."""

    def __init__(self, inputs: Inputs, designs: Sequence[Design]) -> None:
        self.inputs, self.designs = inputs, designs
        self.runners: list[Replicates] = []

    def setup(self, worker: Any) -> None:
        self.lock, self.abandoned = threading.Lock(), False

    def teardown(self, worker: Any) -> None:
        self.abandoned = True

    def _stop_if_abandoned(self) -> None:
        """Dask cannot cancel a task that has started."""
        if self.abandoned:
            raise CancelledError

    def run(self, design: int, wanted: range) -> tuple[list[Records], str]:
        parts = Parts()

        def keep(first: int, part: list[Records]) -> None:
            self._stop_if_abandoned()
            parts.add(first, part)

        # One shard at a time: its kernels fill the worker's device, and its chunks follow the free memory.
        with self.lock:
            self._stop_if_abandoned()
            if not self.runners:
                inputs = replace(self.inputs, graph=check_graph(self.inputs.graph).to("auto"))
                self.runners = inputs.prepare(self.designs)
            run_in_chunks(self.runners[design], wanted, keep)
        return parts.joined(wanted.start), self.runners[design].device.name


def connect(address: str) -> Any:
    try:
        return distributed.Client(address, timeout="10s")
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler: no Dask scheduler answers at {address} ({error})") from error


def run_on_cluster(
    client: Any, inputs: Inputs, designs: Sequence[Design], wanted: Sequence[tuple[int, range]],
    keep: Callable[[int, int, list[Records]], object], note_device: Callable[[str], object],
) -> None:  # fmt: skip
    """Run the `wanted` replicates of each design, by its number. `keep` gets each shard as it ends."""
    if not isinstance(client, distributed.Client):
        raise InputError(f"client must be a dask.distributed.Client, got {type(client).__name__}")
    name = f"gpucp-study-{uuid.uuid4()}"
    if not (workers := len(client.nthreads())):
        print("The cluster has no workers yet; waiting for one.", file=sys.stderr)
    size = divide_up(max((len(gap) for _, gap in wanted), default=1), SHARDS_PER_WORKER * max(workers, 1))
    client.register_plugin(StudyInputs(inputs, designs), name=name)
    shards = [(design, gap[at : at + size]) for design, gap in wanted for at in range(0, len(gap), size)]
    futures = {client.submit(_run_shard, name, design, part): (design, part.start) for design, part in shards}
    try:
        for future, (records, device) in distributed.as_completed(futures, with_results=True):
            keep(*futures[future], records)
            note_device(device)
    except distributed.KilledWorker as error:
        raise DeviceError("the cluster's workers died several times on the same replicates; see their logs") from error
    finally:
        client.cancel(list(futures))
        client.unregister_worker_plugin(name)


def _run_shard(name: str, design: int, wanted: range) -> tuple[list[Records], str]:
    plugin: Any = distributed.get_worker().plugins[name]
    shard: tuple[list[Records], str] = plugin.run(design, wanted)
    return shard
