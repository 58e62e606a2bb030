"""Keys for the kernels' counter-based random numbers."""

from __future__ import annotations

import hashlib
import secrets
from dataclasses import dataclass, replace

import numpy as np

from gpucp.backend.state import stored
from gpucp.errors import check_count


@stored("streams")
@dataclass(frozen=True)
class Streams:
    """The random state, and the number of the first replicate in a batch."""

    state: int
    first_replicate: int = 0

    @classmethod
    def of(cls, random_state: int | None) -> Streams:
        """`None` draws a fresh state."""
        if random_state is None:
            return cls(secrets.randbits(32))
        return cls(check_count("random_state", random_state, 0, 2**64 - 1))

    def seed(self, purpose: str) -> int:
        """A 64-bit seed that is independent of every other purpose's."""
        return int.from_bytes(hashlib.blake2b(f"{self.state}/{purpose}".encode(), digest_size=8).digest(), "little")

    def keys(self, purpose: str) -> dict[str, int]:
        """The `seed` and `first_replicate` arguments of a kernel."""
        return {"seed": self.seed(purpose), "first_replicate": self.first_replicate}

    def at(self, first_replicate: int) -> Streams:
        return replace(self, first_replicate=first_replicate)

    def generator(self, purpose: str) -> np.random.Generator:
        """For small draws on the host that are the same in every replicate."""
        return np.random.default_rng(self.seed(purpose))
