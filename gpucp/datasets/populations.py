"""The two simulated populations of Lunde (2023), arXiv 2306.07252.

The coefficients are our choice. They follow the code of Lunde, Levina and Zhu (arXiv 2302.10095) where it has them.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gpucp.backend import Array
from gpucp.backend.streams import Streams
from gpucp.datasets.dataset import Dataset
from gpucp.errors import ConvergenceError
from gpucp.graph.graph import Graph
from gpucp.tables.ids import NodeIds

N_NODES = 2_000
ROWS_AT_A_TIME = 50
SPILLOVER = 0.7
WALK_MEAN = (1, 3, 0)
WALK_COVARIANCE = ((1, 0.6, 0.3), (0.6, 4, -0.4), (0.3, -0.4, 1))


def snowball_population(random_state: int | None = 0, device: str = "auto") -> Dataset:
    """A random dot product graph with a spatial autoregressive response. `referral_scores` is P.

    ξ ~ U(0, 1);  Z_k = 2 / ((2k − 1)π) · sin((2k − 1)πξ / 2) for k = 1, 2, 3;  P = 5n^(−1/4) ZZᵀ clipped to [0, 1];
    X = U(−2, 1) + 4Z₁;  Y = (I − 0.7W)⁻¹ (3 + 2X + 3WX + 10Z₁ + 15Z₂ − 17Z₃ + ε), with W the row-normalised
    adjacency and ε ~ N(0, 1).
    """
    rng = Streams.of(random_state).generator("snowball_population")
    frequencies = np.pi * np.array([1, 3, 5])
    Z = 2 / frequencies * np.sin(np.outer(rng.random(N_NODES), frequencies) / 2)
    x = rng.uniform(-2, 1, N_NODES) + 4 * Z[:, 0]
    noise = rng.standard_normal(N_NODES)
    P = 5 * N_NODES**-0.25 * Z @ Z.T
    P.clip(0, 1, out=P)
    lower, upper = _draw_edges(lambda rows, columns: P[rows, columns], rng)

    neighbour_mean = _neighbour_mean(lower, upper)
    y = _spill_over(neighbour_mean, 3 + 2 * x + 3 * neighbour_mean(x) + Z @ [10, 15, -17] + noise)
    graph = _graph(lower, upper, device)
    return Dataset("synthetic snowball population", True, graph, x[:, None], y, ("x",), "y", referral_scores=P)


def walk_population(random_state: int | None = 0, device: str = "auto") -> Dataset:
    """A latent space graph whose hidden coordinate X₃ drives both the degrees and the response.

    X is normal, with mean `WALK_MEAN` and covariance `WALK_COVARIANCE`;  P_ij = 0.1 exp(−(X₃ᵢ − X₃ⱼ)² / 4);
    Y = 3 + 2X₁ + X₂ + 4X₃ + ε, with ε ~ N(0, 1). The features are X₁ and X₂.
    """
    rng = Streams.of(random_state).generator("walk_population")
    X = rng.multivariate_normal(WALK_MEAN, WALK_COVARIANCE, N_NODES, method="cholesky")
    y = 3 + X @ [2, 1, 4] + rng.standard_normal(N_NODES)
    hidden = X[:, 2].copy()
    edges = _draw_edges(lambda rows, columns: 0.1 * np.exp((hidden[rows, None] - hidden[columns]) ** 2 / -4), rng)
    return Dataset("synthetic walk population", True, _graph(*edges, device), X[:, :2].copy(), y, ("x1", "x2"), "y")


def _draw_edges(probabilities: Callable[[slice, slice], Array], rng: np.random.Generator) -> tuple[Array, Array]:
    """Draw each pair i < j once, in blocks of rows that stay in the cache."""
    blocks = []
    for start in range(0, N_NODES, ROWS_AT_A_TIME):
        block = probabilities(slice(start, start + ROWS_AT_A_TIME), slice(start, None))
        drawn = np.flatnonzero(rng.random(block.shape) < block).astype(np.int32)
        rows, columns = np.divmod(drawn, block.shape[1])
        above = rows < columns
        blocks.append(np.stack([rows[above], columns[above]]) + start)
    lower, upper = np.concatenate(blocks, axis=1)
    return lower, upper


def _neighbour_mean(lower: Array, upper: Array) -> Callable[[Array], Array]:
    """The product with W. An isolated node's row is zero."""
    from scipy.sparse import csr_array

    half = csr_array((np.ones(len(lower)), upper, np.searchsorted(lower, np.arange(N_NODES + 1))), (N_NODES, N_NODES))
    degrees = np.maximum(half.sum(axis=0) + half.sum(axis=1), 1)
    return lambda values: (half @ values + half.T @ values) / degrees


def _spill_over(neighbour_mean: Callable[[Array], Array], direct: Array) -> Array:
    """(I − 0.7W)⁻¹ `direct`. W has few large eigenvalues, so GMRES needs about ten products."""
    from scipy.sparse.linalg import LinearOperator, gmres

    system = LinearOperator((N_NODES, N_NODES), lambda y: y - SPILLOVER * neighbour_mean(y), dtype=float)
    response: Array
    response, failed = gmres(system, direct, rtol=1e-12)
    if failed:
        raise ConvergenceError("the snowball population's response did not converge")
    return response


def _graph(lower: Array, upper: Array, device: str) -> Graph:
    return Graph.from_indices(lower, upper, NodeIds.row_numbers(N_NODES), directed=False, device=device)
