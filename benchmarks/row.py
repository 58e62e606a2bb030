"""What a row of the table is: the work, who does it, the goals and the check on the answers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from benchmarks.bench import Answer, Bench, Kind
from benchmarks.settings import Settings
from gpucp.backend import Array

FEWEST_ITEMS = 4


@dataclass(frozen=True)
class Contender:
    name: str
    # One call: it makes the repeat's input, does the work on `bench.clock()` and condenses the result.
    run: Callable[[Bench], Answer]
    kind: Kind = Kind.CPU_PEER
    needs: Sequence[str] = ()
    # Beyond this, loading the graph into the library takes minutes.
    most_edges: float = float("inf")
    # False where NumPy, SciPy and PyTorch's CPU build cannot stand in.
    dry_runs: bool = True


def ours(run: Callable[[Bench], Answer]) -> Contender:
    return Contender("gpucp", run, Kind.GPUCP)


def cpu_peer(name: str, run: Callable[[Bench], Answer], *needs: str) -> Contender:
    return Contender(name, run, Kind.CPU_PEER, needs)


def graph_library(name: str, run: Callable[[Bench], Answer]) -> Contender:
    return Contender(name, run, Kind.CPU_PEER, (name.lower(),), most_edges=20e6)


def gpu_peer(name: str, run: Callable[[Bench], Answer], *needs: str) -> Contender:
    return Contender(name, run, Kind.GPU_PEER, needs)


def rapids_peer(name: str, run: Callable[[Bench], Answer], *needs: str) -> Contender:
    return Contender(name, run, Kind.GPU_PEER, needs, dry_runs=False)


@dataclass(frozen=True)
class Goals:
    """Speed-ups over the fastest peer of each kind, and absolute figures."""

    over_cpu: float | None = None
    over_gpu: float | None = None
    seconds: float | None = None
    # Units of the row's work a second.
    rate: float | None = None
    process_bytes: float | None = None


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    contenders: Sequence[Contender]
    # Takes gpucp's values and a peer's for the same items, and raises Disagreement.
    check: Callable[[Array, Array], None] | None = None
    # The batch on a CPU and on a GPU.
    counts: tuple[int, int] = (1, 1)
    # None leaves the row out on that device.
    cpu: Goals | None = Goals(over_cpu=2)
    gpu: Goals | None = Goals(over_gpu=2)
    unit: str = ""
    inputs: Sequence[str] | None = None
    # Every call starts an interpreter, so one warm call is enough and its kernels are out of reach.
    is_command: bool = False

    def goals(self, settings: Settings) -> Goals | None:
        return self.gpu if settings.device == "cuda" else self.cpu

    def count(self, settings: Settings) -> int:
        full = self.counts[settings.home == "cuda"]
        return max(round(full * settings.batch), min(full, FEWEST_ITEMS))

    def peers(self, settings: Settings) -> list[Contender]:
        goals: Any = self.goals(settings)
        wanted = {
            Kind.CPU_PEER: settings.device == "cpu" or goals.over_cpu,
            Kind.GPU_PEER: settings.device == "cuda" and goals.over_gpu,
        }
        return [contender for contender in self.contenders if wanted.get(contender.kind) and not settings.only_gpucp]
