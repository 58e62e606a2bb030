"""Effective sample size and split R-hat along walks. They describe a walk, and no guarantee rests on them."""

from __future__ import annotations

import numpy as np

from gpucp.backend import Array, Grid, to_host
from gpucp.backend.ragged import Ragged

BLOCKS_PER_CHAIN = 32


def mixing(chains: Ragged, n_chains: int, statistic: Array) -> tuple[Array, Array]:
    """Each replicate's effective sample size and split R-hat for a node statistic, on the host.

    The effective size is by batch means, with BLOCKS_PER_CHAIN blocks a chain. R-hat compares
    the halves of all chains (Gelman and Rubin, 1992). Both are NaN for a constant statistic.
    """
    device = chains.device
    moments = device.xp.empty((len(chains), BLOCKS_PER_CHAIN, 3))
    device.launch(
        "designs/walk_folds.block_moments", Grid(len(chains), team=BLOCKS_PER_CHAIN),
        visits=chains.values, chain_offsets=chains.offsets, statistic=statistic,
        n_blocks=BLOCKS_PER_CHAIN, moments=moments,
    )  # fmt: skip
    blocks = to_host(moments).reshape(-1, n_chains * BLOCKS_PER_CHAIN, 3)
    halves = blocks.reshape(len(blocks), 2 * n_chains, -1, 3).sum(axis=2)
    visits = blocks[:, :, 0].sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        between_blocks, _, overall = _mean_squares(blocks)
        between, within, _ = _mean_squares(halves)
        per_half = visits / halves.shape[1]
        r_hat = np.sqrt((per_half - 1 + between / within) / per_half)
        effective = visits * np.minimum(overall / between_blocks, 1)
    varies = overall > 1e-12
    return np.where(varies, effective, np.nan), np.where(varies, r_hat, np.nan)


def _mean_squares(parts: Array) -> tuple[Array, Array, Array]:
    """Between the parts, within them and overall, from each part's count, sum and sum of squares."""
    counts, sums = parts[:, :, 0], parts[:, :, 1]
    n, total, squares = parts.sum(axis=1).T
    n_parts = (counts > 0).sum(axis=1)
    explained = (sums**2 / np.maximum(counts, 1)).sum(axis=1)
    correction = total**2 / n
    between = np.maximum(explained - correction, 0) / (n_parts - 1)
    return between, np.maximum(squares - explained, 0) / (n - n_parts), (squares - correction) / (n - 1)
