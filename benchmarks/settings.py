"""What a run is asked to do."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    device: str = "cpu"
    # The GPU's rows and peers, on NumPy, SciPy and PyTorch's CPU build, with the CPU's batches.
    dry_run: bool = False
    batch: float = 1.0
    seconds: float = 2.0
    repeats: int = 5
    random_state: int = 0
    kernels: bool = False
    only_gpucp: bool = False

    @property
    def home(self) -> str:
        """Where gpucp and the GPU peers run."""
        return "cpu" if self.dry_run else self.device
