"""What a contender works with: the input, the repeat's random state, the clock and every core."""

from __future__ import annotations

import multiprocessing
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from benchmarks import memory
from benchmarks.peers.arrays import Arrays
from benchmarks.settings import Settings
from gpucp import Graph
from gpucp.backend import Array, Device, get_device
from gpucp.backend.host import default_threads
from gpucp.datasets import Dataset

T = TypeVar("T")
# Results that are costly to condense are compared on this many of a batch's first items.
CHECKED = 256
FEWEST_ITEMS_PER_WORKER = 2
COLD_BUDGET_SHARE = 0.25


class Kind(StrEnum):
    GPUCP = "gpucp"
    CPU_PEER = "cpu"
    GPU_PEER = "gpu"


# A few numbers for each item of the batch that the contender did, by the item's position.
Answer = dict[int, Sequence[float]]


@dataclass
class Call:
    seconds: float = 0.0
    # The part of the batch that was timed. `seconds` is already scaled to the whole.
    share: float = 1.0
    work: float = 0.0
    added_bytes: int = 0
    process_bytes: int = 0


class Stopwatch:
    """Device events on a GPU, and the wall clock elsewhere."""

    def __init__(self, device: Device) -> None:
        self._cuda = device.xp.cuda if device.name == "cuda" else None
        self._began = self._now()

    def stop(self) -> None:
        self._ended = self._now()

    def seconds(self) -> float:
        if self._cuda is None:
            return float(self._ended - self._began)
        self._ended.synchronize()
        return float(self._cuda.get_elapsed_time(self._began, self._ended)) / 1000

    def _now(self) -> Any:
        if self._cuda is None:
            return time.perf_counter()
        event = self._cuda.Event()
        event.record()
        return event


class Bench:
    def __init__(self, data: Dataset, settings: Settings, kind: Kind, count: int) -> None:
        self.data, self.settings, self.kind, self.count = data, settings, kind, count
        self.device = get_device("cpu" if kind is Kind.CPU_PEER else settings.home)
        self.cores = default_threads()
        self.n_nodes, self.degrees = data.graph.n_nodes, data.graph.degrees
        self.timing = False
        self._made: dict[Any, Any] = {}
        self.begin(0, {})

    def begin(self, repeat: int, reference: Answer) -> None:
        """`reference` is gpucp's answer to the same repeat, from which a peer may learn sizes and tolerances."""
        self.repeat, self.reference, self.call = repeat, reference, Call()
        self.state = 1000 * self.settings.random_state + repeat

    def rng(self, *keys: int) -> np.random.Generator:
        """The same draws for every contender, and new ones in every repeat."""
        return np.random.default_rng([self.state, *keys])

    def once(self, make: Callable[[Bench], T]) -> T:
        """Input in a contender's own format, kept between repeats."""
        if make not in self._made:
            self._made[make] = make(self)
        return self._made[make]

    @cached_property
    def graph(self) -> Graph:
        return self.data.graph.to(self.device.name)

    @cached_property
    def arrays(self) -> Arrays:
        graph = self.data.graph
        return Arrays(graph.indptr, graph.indices, self.data.X, self.data.y, on_gpu=self.device.name == "cuda")

    def tensor(self, array: Any) -> Any:
        import torch

        own = array if self.device.name == "cuda" else np.require(array, requirements="W")
        return torch.from_dlpack(self.device.asarray(own))

    @contextmanager
    def clock(self) -> Iterator[None]:
        with self._watch_gpu_memory() if self.device.name == "cuda" else self._watch_host_memory():
            self.timing, watch = True, Stopwatch(self.device)
            yield
            watch.stop()
            self.timing = False
            self.call.seconds += watch.seconds()

    def blocks(self, work: Callable[[slice], T], total: int, size: int | None = None) -> list[T]:
        """Run code that releases the GIL on blocks of `size`, on a thread for each core. A GPU takes one block."""
        if self.kind is Kind.GPU_PEER:
            return [work(slice(0, total))]
        size = size or -(-total // self.cores)
        return list(self._threads.map(work, [slice(at, min(at + size, total)) for at in range(0, total, size)]))

    def each(
        self, work: Callable[[Any], T], condense: Callable[[int, T], Answer], costs: Sequence[float] | Array,
        prepare: Callable[[int], Any] = lambda item: item,
    ) -> Answer:  # fmt: skip
        """Time `work` on the items in order until the budget is spent, and scale by `costs` to the whole batch.

        A CPU peer gets a process for each core, and is charged only for `work`, as if perfectly balanced.
        """
        budget = self.settings.seconds * (1 if self.repeat else COLD_BUDGET_SHARE)
        costs = np.asarray(costs, np.float64)
        queue = _Queue(work, condense, prepare, len(costs), budget, multiprocessing.get_context("fork").Value("q"))
        if self.kind is Kind.GPU_PEER:
            parts = [queue.drain(self)]
        else:
            workers, warm_up = min(self.cores, len(costs)), int(costs.argmin()) if self.repeat else None
            context = multiprocessing.get_context("fork")
            with ProcessPoolExecutor(workers, context, _adopt, (self, queue, context.Barrier(workers))) as pool:
                parts = list(pool.map(_drain_in_worker, [warm_up] * workers))
        share = float(costs[: queue.taken.value].sum() / costs.sum())
        self.call = Call(
            sum(call.seconds for call, _ in parts) / len(parts) / share, share, self.call.work,
            sum(call.added_bytes for call, _ in parts), max(call.process_bytes for call, _ in parts),
        )  # fmt: skip
        return {item: values for _, answer in parts for item, values in answer.items()}

    @cached_property
    def _threads(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.cores)

    @contextmanager
    def _watch_host_memory(self) -> Iterator[None]:
        if not self.repeat:
            memory.release_freed()
        before = memory.restart_peak()
        yield
        self.call.process_bytes = max(self.call.process_bytes, memory.peak())
        self.call.added_bytes = max(self.call.added_bytes, self.call.process_bytes - before)

    @contextmanager
    def _watch_gpu_memory(self) -> Iterator[None]:
        """The pools' growth in the cold call. Warm calls keep their pools, as a user's would."""
        pool, torch = self.device.xp.get_default_memory_pool(), sys.modules.get("torch")

        def held() -> int:
            return int(pool.total_bytes() + (torch.cuda.memory_reserved() if torch else 0))

        if not self.repeat:
            pool.free_all_blocks()
            if torch:
                torch.cuda.empty_cache()
        before = held()
        self.device.xp.cuda.Device().synchronize()
        yield
        self.call.added_bytes = max(self.call.added_bytes, held() - before)


@dataclass
class _Queue:
    work: Callable[[Any], Any]
    condense: Callable[[int, Any], Answer]
    prepare: Callable[[int], Any]
    size: int
    budget: float
    taken: Any

    def drain(self, bench: Bench) -> tuple[Call, Answer]:
        answer: Answer = {}
        done = 0
        while done < FEWEST_ITEMS_PER_WORKER or bench.call.seconds < self.budget:
            with self.taken.get_lock():
                if (item := self.taken.value) == self.size:
                    break
                self.taken.value += 1
            given = self.prepare(item)
            with bench.clock():
                result = self.work(given)
            answer |= self.condense(item, result)
            done += 1
        return bench.call, answer


# In a forked worker, what it inherited. Closures and large inputs need no pickling this way.
_adopted: list[Any] = []


def _adopt(*inherited: Any) -> None:
    _adopted[:] = inherited


def _drain_in_worker(warm_up: int | None) -> tuple[Call, Answer]:
    from threadpoolctl import threadpool_limits

    bench, queue, barrier = _adopted
    # Holds each process to one of these tasks.
    barrier.wait()
    threadpool_limits(1)
    before = memory.restart_peak()
    if warm_up is not None:
        queue.work(queue.prepare(warm_up))
    call, answer = queue.drain(bench)
    call.added_bytes = max(call.process_bytes - before, 0)
    return call, answer
