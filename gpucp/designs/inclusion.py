"""How a sample stands for its population: what an estimate needs to know of a design."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from gpucp.backend import Array
from gpucp.backend.ragged import Ragged


@dataclass(frozen=True)
class Forest:
    """Who brought whom into a sample."""

    # The place in its replicate of each observation's parent, or -1. Parents come first, and siblings are adjacent.
    parents: Array
    # How many times over the tree bootstrap counts each observation's own noise.
    recounts: Array
    # For each replicate: the share of the roots' oddity that the estimate inherits, the bias to allow for either way
    # in standard deviations of the population, and the share of the bootstrap's excess to keep against further bias.
    carried: Array
    slack: Array
    wariness: Array


@dataclass(frozen=True)
class Inclusion:
    # Each replicate's observations, and how many members of the population each stands for, on any scale.
    nodes: Ragged
    weights: Array
    # Words for the weights and the bootstrap, and for what the interval assumes.
    method: str
    condition: str
    # The word for the observations.
    noun: str
    # The bootstrap resamples observations, or else `n_blocks` consecutive blocks of each replicate's.
    n_blocks: int | None = None
    forest: Forest | None = None
    # For each replicate, the share of the population that had no fair chance of being observed.
    missed: Array | None = None
    # Each observation's chance of being included, for the finite population correction. At 0 there is none.
    chances: Array | float = 0.0
    # Replicates that support no interval: a mask, under the words that say why and what would help.
    unsupported: Mapping[str, Array] = field(default_factory=dict)
