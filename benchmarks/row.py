"""What a row of the table is: the work, who does it and the check on the answers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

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
class Row:
    name: str
    title: str
    contenders: Sequence[Contender]
    # Takes gpucp's values and a peer's for the same items, and raises Disagreement.
    check: Callable[[Array, Array], None] | None = None
    # The batch on a CPU and on a GPU.
    counts: tuple[int, int] = (1, 1)
    devices: Sequence[str] = ("cpu", "cuda")
    unit: str = ""
    inputs: Sequence[str] | None = None
    # Every call starts an interpreter, so one warm call is enough and its kernels are out of reach.
    is_command: bool = False
    # A whole study. On a GPU it meets the CPU's peers too, and on a CPU its process is held to a limit of memory.
    is_study: bool = False

    @property
    def group(self) -> str:
        return "commands" if self.is_command else "studies" if self.is_study else "stages"

    def count(self, settings: Settings) -> int:
        full = self.counts[settings.home == "cuda"]
        return max(round(full * settings.batch), min(full, FEWEST_ITEMS))

    def peers(self, settings: Settings) -> list[Contender]:
        wanted = {
            Kind.CPU_PEER: settings.device == "cpu" or self.is_study,
            Kind.GPU_PEER: settings.device == "cuda",
        }
        return [contender for contender in self.contenders if wanted.get(contender.kind) and not settings.only_gpucp]
