"""The pipeline's stages in array code that runs on NumPy and SciPy, or on CuPy and cupyx."""

from __future__ import annotations

from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

Array = Any
# Up to this many nodes a dense decomposition is faster than ARPACK.
DENSE_NODES = 120


class Arrays:
    def __init__(self, indptr: Array, indices: Array, X: Array, y: Array, on_gpu: bool) -> None:
        self.on_gpu, self.n_nodes = on_gpu, len(indptr) - 1
        self.xp = xp = import_module("cupy" if on_gpu else "numpy")
        self.sparse = import_module("cupyx.scipy.sparse" if on_gpu else "scipy.sparse")
        self.eigsh = import_module(f"{self.sparse.__name__}.linalg").eigsh
        self.indptr, self.indices = xp.asarray(indptr.astype(np.int32)), xp.asarray(indices)
        self.degrees, self.X, self.y = xp.diff(self.indptr), xp.asarray(X, np.float64), xp.asarray(y)
        # The narrowest entries that each library's sparse products take.
        self.entry = np.float32 if on_gpu else np.bool_
        self.adjacency = self.csr(self.indptr, self.indices, self.n_nodes)
        self.adjacency.has_canonical_format = True

    @cached_property
    def rows(self) -> Array:
        """The source of each arc."""
        return self.owners(self.indptr).astype(np.int32)

    def csr(self, indptr: Array, indices: Array, n_columns: int) -> Any:
        ones = self.xp.ones(len(indices), self.entry)
        return self.sparse.csr_matrix((ones, indices, indptr), shape=(len(indptr) - 1, n_columns))

    def owners(self, offsets: Array) -> Array:
        """The segment of each entry."""
        return self.xp.repeat(self.xp.arange(len(offsets) - 1), self.xp.diff(offsets))

    def next_wave(self, frontier: Array, seen: Array) -> Array:
        """The unseen neighbours, rising, which it marks as seen."""
        reached = self.xp.zeros(self.n_nodes, bool)
        reached[self.adjacency[frontier].indices] = True
        wave = self.xp.flatnonzero(reached > seen)
        seen[wave] = True
        return wave

    def referrals(self, frontier: Array, r: int, rng: np.random.Generator) -> Array:
        """r distinct neighbours of each node, or all it has, by Floyd's algorithm on all nodes at once."""
        xp = self.xp
        limits = self.degrees[frontier] - r + xp.arange(r)[:, None]
        picks = (xp.asarray(rng.random(limits.shape)) * (limits + 1)).astype(np.int64)
        picks = xp.where(limits < 0, -1, picks)
        for turn in range(1, r):
            picks[turn] = xp.where((picks[:turn] == picks[turn]).any(axis=0), limits[turn], picks[turn])
        return self.indices[(self.indptr[frontier] + picks)[limits >= 0]]

    def two_hops(self, seeds: Array, r: int | None, rng: np.random.Generator) -> Array:
        """Waves 1 and 2 together, rising."""
        xp, seen = self.xp, self.xp.zeros(self.n_nodes, bool)
        seen[seeds] = True
        if r is None:
            self.next_wave(self.next_wave(seeds, seen), seen)
            seen[seeds] = False
            return xp.flatnonzero(seen)
        first = self.referrals(seeds, r, rng)
        first = xp.unique(first[~seen[first]])
        both = xp.concatenate([first, self.referrals(first, r, rng)])
        return xp.unique(both[~seen[both]])

    def induce(self, members: Array) -> Any:
        return self.adjacency[members][:, members]

    def eigenpairs(self, matrix: Any, d: int, tolerance: float) -> tuple[Array, Array]:
        """Of largest magnitude. `tolerance` is relative to each eigenvalue."""
        if matrix.shape[0] > DENSE_NODES and matrix.nnz:
            return self.eigsh(matrix.astype(np.float32, copy=False), d, which="LM", tol=tolerance)
        values, vectors = self.xp.linalg.eigh(matrix.toarray().astype(np.float64))
        largest = self.xp.argsort(-abs(values))[:d]
        return values[largest], vectors[:, largest]

    def walk(self, starts: Array, steps: int, seed: int) -> Array:
        """All walkers in lockstep. A walk is a column."""
        xp, rng = self.xp, self.xp.random.default_rng(seed)
        visits = xp.empty((steps + 1, len(starts)), np.int32)
        visits[0] = starts
        degrees, block = self.degrees, max(2**16 // len(starts), 1)
        for first in range(0, steps, block):
            for step, uniforms in enumerate(rng.random((min(block, steps - first), len(starts))), first):
                here = visits[step]
                arcs = self.indptr.take(here) + (uniforms * degrees.take(here)).astype(np.int32)
                visits[step + 1] = self.indices.take(arcs)
        return visits


def conformal_rank(n: Array) -> Array:
    """⌈0.9 (n + 1)⌉, in integers."""
    return -(-9 * (n + 1) // 10)


def least_squares(xp: Any, X: Array, y: Array) -> tuple[Array, Array]:
    """The slopes and the intercept, from the centred normal equations."""
    centre = X.mean(axis=0)
    centred = X - centre
    slopes = xp.linalg.lstsq(centred.T @ centred, centred.T @ y, rcond=1e-14)[0]
    return slopes, y.mean() - centre @ slopes
