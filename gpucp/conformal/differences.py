"""The one check of whether labels are missing at random: do labelled and unlabelled nodes differ?

It looks at each covariate, at pairs of them, at the degree, and at how labels cluster on the graph. Where labels are
missing at random it fires in about `FALSE_ALARMS` of samples or fewer.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.backend.ragged import Ragged
from gpucp.designs.data import NodeData
from gpucp.errors import name_some
from gpucp.graph.diffusion import neighbor_means
from gpucp.graph.graph import Graph
from gpucp.tables.encoded import Covariates
from gpucp.tables.matrix import as_dense

FALSE_ALARMS = 0.001
# Of each kind. More would only find differences too small to matter.
MOST_NODES = 10_000
# Once the check has fired, a column this many standard errors out is worth weighting for too.
SUGGESTIVE = 2.5
MOST_COLUMNS = 12
# Pairs are tried among so many columns, and so many are kept.
MOST_PAIRED, MOST_PAIRS = 64, 4


@dataclass(frozen=True)
class Differences:
    # The table's columns that clearly differ, and those that may: the clearest first.
    clear: Sequence[str] = ()
    suggestive: Sequence[str] = ()
    degree: bool = False
    clustered: bool = False
    # Encoded columns that differ together, beyond what each does alone.
    pairs: Sequence[tuple[str, str]] = ()

    def __bool__(self) -> bool:
        return bool(self.clear) or self.degree or self.clustered

    def __str__(self) -> str:
        parts = [name_some(self.clear)] * bool(self.clear) + ["degree"] * self.degree
        return "Labelled and unlabelled nodes differ in " + " and in ".join(
            parts + ["where they lie in the graph"] * self.clustered
        )


def find_differences(data: NodeData, covariates: Covariates, labelled: Array, unlabelled: Array) -> Differences:
    if not len(labelled) or not len(unlabelled):
        return Differences()
    clustered = data.graph is not None and _clustering(data.graph, labelled, unlabelled) > _beyond(FALSE_ALARMS / 3)
    nodes, is_labelled = _side_by_side(labelled, unlabelled)
    degree = data.has_degrees and _distances(to_host(data.degrees)[nodes, None], is_labelled)[0][0] > _beyond(
        FALSE_ALARMS / 12
    )

    rows = covariates.numbers[nodes]
    distances, n_tests = _distances(rows, is_labelled)
    encoder = covariates.encoder
    by_column = np.zeros(len(encoder.columns))
    np.maximum.at(by_column, encoder.origins, distances)
    ranked = np.argsort(-by_column, kind="stable")[:MOST_COLUMNS].tolist()
    limits = _beyond(FALSE_ALARMS / 6 / max(n_tests, 1)), max(SUGGESTIVE, _beyond(0.25 / max(n_tests, 1)))
    clear, suggestive = ([encoder.columns[i] for i in ranked if by_column[i] > limit] for limit in limits)
    pairs = _pairs(rows, np.argsort(-distances, kind="stable")[:MOST_PAIRED], is_labelled)
    paired = [encoder.columns[encoder.origins[i]] for pair in pairs for i in pair]
    clear, suggestive = (list(dict.fromkeys([*columns, *paired])) for columns in (clear, suggestive))
    named = [(encoder.names[one], encoder.names[other]) for one, other in pairs]
    return Differences(clear, suggestive, bool(degree), clustered, named)


def _pairs(rows: Any, columns: Array, is_labelled: Array) -> list[list[int]]:
    """Of these columns, those whose ranks' product says more of having a label than the ranks do, clearest first."""
    if len(columns) < 2:
        return []
    dense = as_dense(rows[:, columns])
    ranks = np.array([mid_ranks(values, np.sort(values[~np.isnan(values)])) for values in dense.T])
    centred, products, largest = is_labelled - is_labelled.mean(), ranks @ ranks.T, abs(ranks).max(axis=1)
    left = centred - np.linalg.lstsq(products, ranks @ centred, rcond=None)[0] @ ranks
    squares = ranks**2 @ (ranks**2).T - products**2 / len(left)
    distances = np.triu(_standard_errors(ranks * left @ ranks.T, squares, np.outer(largest, largest), is_labelled), 1)
    clear = np.argwhere(distances > _beyond(FALSE_ALARMS / 6 / len(columns) ** 2))
    pairs: list[list[int]] = columns[clear[np.argsort(-distances[*clear.T])[:MOST_PAIRS]]].tolist()
    return pairs


def differ_in_target(data: NodeData, some: Array, others: Array) -> bool:
    """Of two sets of labelled nodes."""
    if not len(some) or not len(others):
        return False
    nodes, is_first = _side_by_side(some, others)
    return differ_in(data.target[nodes, None], is_first)


def differ_in(rows: Array, is_first: Array) -> bool:
    """Whether two kinds of row differ in any column."""
    return bool(_distances(rows, is_first)[0].max() > _beyond(FALSE_ALARMS / 4 / rows.shape[1]))


def _side_by_side(some: Array, others: Array) -> tuple[Array, Array]:
    sides = [nodes[:: len(nodes) // MOST_NODES + 1] for nodes in (some, others)]
    return np.concatenate(sides), np.arange(sum(map(len, sides))) < len(sides[0])


def mid_ranks(values: Array, ordered: Array) -> Array:
    """Where each value falls among the sorted ones, from −½ to ½. A gap is 0."""
    order, places = np.argsort(values), np.empty(len(values))  # rising values are found several times faster
    places[order] = sum(np.searchsorted(ordered, values[order], side) for side in ("left", "right"))
    return np.where(np.isnan(values), 0, places / (2 * max(len(ordered), 1)) - 0.5)


def _distances(rows: Any, is_labelled: Array) -> tuple[Array, int]:
    """How many standard errors apart the two kinds are in each column, and how many tests that took."""
    if not isinstance(rows, np.ndarray):
        present = (rows != 0).astype(np.float64)
        means = present.sum(axis=0) / len(is_labelled)
        sums, squares = present.T @ (is_labelled - is_labelled.mean()), len(is_labelled) * means * (1 - means)
        return _standard_errors(sums, squares, np.maximum(means, 1 - means), is_labelled), int((squares > 0).sum())
    distances, n_tests = np.zeros(rows.shape[1]), 0
    for column, values in enumerate(rows.T):
        ordered = np.sort(values[~np.isnan(values)])
        ranks = mid_ranks(values, ordered)
        # The squares find a difference in the tails, which two values do not have.
        signals = np.array([ranks, np.isnan(values), *[ranks**2] * int(np.count_nonzero(np.diff(ordered)) > 1)])
        signals -= signals.mean(axis=1, keepdims=True)
        squares = (signals**2).sum(axis=1)
        distances[column] = _standard_errors(
            signals @ is_labelled, squares, abs(signals).max(axis=1), is_labelled
        ).max()
        n_tests += int((squares > 1e-9).sum())
    return distances, n_tests


def _standard_errors(sums: Array, squares: Array, largest: Array, is_labelled: Array) -> Array:
    """For sums of centred signals over the labelled nodes. By Bennett's exponent, so rare values raise no alarm."""
    share = is_labelled.mean()
    variances, steps = (
        np.maximum(share * (1 - share) * squares, 1e-9),
        np.maximum(largest, 1e-9) * max(share, 1 - share),
    )
    u = steps * np.abs(sums) / variances
    errors: Array = np.sqrt(2 * variances / steps**2 * np.maximum((1 + u) * np.log1p(u) - u, 0))
    return errors


def _clustering(graph: Graph, labelled: Array, unlabelled: Array) -> float:
    """Moran's statistic for having a label, in standard errors, with each tie weighted by 1 / degree."""
    share, centred, inside = len(labelled) / (len(labelled) + len(unlabelled)), *np.zeros((2, graph.n_nodes))
    centred[labelled], centred[unlabelled] = 1 - share, -share
    inside[labelled] = inside[unlabelled] = share * (1 - share)
    inverse = 1 / np.maximum(to_host(graph.degrees), 1)
    # The variance as expected and as seen: a hub with a rare status makes the second far larger.
    squares = np.column_stack([inside, centred**2])
    nodes, fields = np.concatenate([labelled, unlabelled]), [centred, squares, squares * inverse[:, None]]
    on_device = graph.device.asarray
    means = to_host(
        neighbor_means(graph, on_device(np.column_stack(fields)), Ragged.single(on_device(nodes, np.int32)))
    )
    variance = (squares[nodes] * (means[:, 1:3] * inverse[nodes, None] + means[:, 3:])).sum(axis=0).max()
    return float(centred[nodes] @ means[:, 0] / np.sqrt(variance)) if variance else 0.0


def _beyond(chance: float) -> float:
    return -NormalDist().inv_cdf(chance)
