"""The networks, and the hubs that rows take from them."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from benchmarks.bench import Bench
from gpucp.backend import Array
from gpucp.datasets import Dataset, musae_twitch, synthetic_twitch
from gpucp.datasets.synthetic import HUB_SHARE

SCALES = {"tiny": 0.01, "twitch": 1, "twitch10": 10}
NAMES = ("de", *SCALES)
CANDIDATES_PER_HUB = 1.25
GOLDEN_RATIO = (5**0.5 - 1) / 2


def load(name: str) -> Dataset | None:
    """On the host. Twitch DE is None without GPUCP_TEST_DATA."""
    if name in SCALES:
        return synthetic_twitch(SCALES[name], device="cpu")
    folder = os.environ.get("GPUCP_TEST_DATA")
    return musae_twitch(Path(folder, "twitch"), "DE", device="cpu") if folder else None


def hubs(bench: Bench, count: int) -> Array:
    """Distinct hubs, one from each stratum of degree, so that every repeat is about as much work.

    Their order spreads over the strata, so that the first few stand for all.
    """
    n_candidates = min(round(max(CANDIDATES_PER_HUB * count, HUB_SHARE * bench.n_nodes)), bench.n_nodes)
    candidates = np.argsort(-bench.degrees, kind="stable")[:n_candidates]
    bounds = np.arange(count + 1) * n_candidates // count
    chosen = candidates[bench.rng().integers(bounds[:-1], bounds[1:])]
    return chosen[((0.5 + GOLDEN_RATIO * np.arange(count)) % 1).argsort().argsort()]


def hub_egos(bench: Bench) -> list[Array]:
    """The members of the batch's egos, on the host."""
    graph = bench.data.graph
    return [graph.indices[graph.indptr[root] : graph.indptr[root + 1]] for root in hubs(bench, bench.count)]
