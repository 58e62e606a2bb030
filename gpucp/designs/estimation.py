"""A population's mean or class shares from each sample of a batch, with a confidence interval.

The estimate is the weighted mean (Hájek), and its standard error is the bootstrap's. docs/population.md has the rules
that turn those into limits.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gpucp.backend import Array, Constants, Grid, device_of, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.designs.data import NodeData
from gpucp.designs.homophily import indicators
from gpucp.designs.inclusion import Inclusion

GROUPS = 16
RESAMPLES = GROUPS * Constants("designs/population.cu").GROUP
# Cochran's rule trusts a normal limit up to a skewness of the estimate of 0.2. Limits are stretched up to this one.
MOST_SKEW, STRETCH_PER_SKEW = 0.35, 2.0
FEWEST_FOR_MEAN = 20
# A part of the population that a sample could not reach may differ by this many standard deviations.
MISSED_DIFFER = 3
SKEWED = (
    "a few extreme values decide the mean, so no limit holds on their side; estimate a share or a logarithm instead"
)
FEW = f"a mean takes at least {FEWEST_FOR_MEAN} answers that are not all the same"


@dataclass(frozen=True)
class Estimates:
    """On the host, with a row for each replicate and a column for each class, or one for the mean."""

    estimate: Array
    lower: Array
    upper: Array
    standard_error: Array
    unweighted: Array
    # The variance in the population, and for each replicate the number of answers.
    variance: Array
    n_answers: Array
    # Replicates with a limit that says nothing: a mask, under the words that say why and what would help.
    unsupported: Mapping[str, Array]


def are_shares(data: NodeData) -> bool:
    return bool(data.n_classes or np.isin(data.target[~np.isnan(data.target)], (0, 1)).all())


def target_name(data: NodeData) -> str:
    target = data.table.source.target
    return "the target" if target is None or target.what == "y" else target.what


def target_columns(data: NodeData, nodes: Array) -> Array:
    """What is averaged: the target, or a column for each class. It is 0 where the target is missing."""
    return indicators(data, nodes) if data.n_classes else data.device.xp.nan_to_num(data.y.take(nodes))[:, None]


def estimate_population(inclusion: Inclusion, data: NodeData, level: float, streams: Streams) -> Estimates:
    xp, nodes = data.device.xp, inclusion.nodes
    known = ~xp.isnan(data.y.take(nodes.values))[:, None]
    values, weights = target_columns(data, nodes.values), inclusion.weights[:, None] * known

    def sums(terms: Array) -> Array:
        return to_host(nodes.with_values(terms).sums())

    with np.errstate(divide="ignore", invalid="ignore"):
        total, n = sums(weights), sums(known)
        estimate = sums(weights * values) / total
        deviations = values - data.device.asarray(np.nan_to_num(estimate)).take(nodes.segments(), axis=0)
        parts = weights * deviations
        variance, kish = sums(parts * deviations) / total, total**2 / sums(weights * weights)
        # An observation that was sure to be included adds nothing to the error.
        absent = _unsampled(inclusion, n, data)
        noise, unsampled = parts * xp.sqrt(absent), sums(weights * weights * absent) * kish / total**2
        error, roots = _bootstrap(inclusion, xp.hstack([weights, noise]), streams)
        if forest := inclusion.forest:
            # Even unrelated answers would spread the tree bootstrap by this excess, as each wave is drawn anew.
            own, wariness = sums(noise * noise), to_host(forest.wariness)[:, None]
            excess = np.fmax(np.sqrt(sums(noise * noise * forest.recounts[:, None]) / own), 1)
            error = np.maximum(error * (wariness + (1 - wariness) / excess), np.sqrt(own) / total)
        error *= np.sqrt(roots / (roots - 1))
        unsupported = {why: to_host(mask) for why, mask in inclusion.unsupported.items()}
        if are_shares(data):
            lower, upper = _share_limits(estimate, error, kish / unsampled, roots - 1, level)
        else:
            # Uneven weights skew the parts, and rare hubs the values, but only both together make limits fail.
            of_parts = sums(parts**3) / sums(parts**2) ** 1.5
            of_values = sums(parts * deviations**2) / total / variance**1.5 / np.sqrt(kish)
            skew = np.nan_to_num(np.where(abs(of_parts) < abs(of_values), of_parts, of_values)) * (unsampled > 0)
            lower, upper = _mean_limits(estimate, error, skew, roots - 1, level)
            few = (n < FEWEST_FOR_MEAN) | (variance <= 1e-24 * estimate**2)
            unsupported[FEW] = (few & (unsampled > 0))[:, 0]
        if forest:
            seeds, carried = known * (forest.parents < 0)[:, None], to_host(forest.carried)[:, None]
            pull = np.nan_to_num(sums(seeds * deviations) / sums(seeds)) * carried / (1 - carried) * (unsampled > 0)
            slack = to_host(forest.slack)[:, None] * np.sqrt(variance) * unsampled
            lower, upper = lower - np.maximum(pull, 0) - slack, upper - np.minimum(pull, 0) + slack
        if inclusion.missed is not None:
            far = MISSED_DIFFER * np.sqrt(variance)
            down, up = (lower, 1 - upper) if are_shares(data) else (far, far)
            missed = to_host(inclusion.missed)[:, None]
            lower, upper = lower - missed * down, upper + missed * up
        unweighted = sums(values) / n

    unsupported["nobody in the sample has an answer"] = n[:, 0] == 0
    void = np.any(list(unsupported.values()), axis=0)[:, None]
    unsupported[SKEWED] = np.isinf(lower[:, 0]) | np.isinf(upper[:, 0])
    least, most = (0, 1) if are_shares(data) else (-np.inf, np.inf)
    lower, upper = np.where(void, least, np.maximum(lower, least)), np.where(void, most, np.minimum(upper, most))
    return Estimates(estimate, lower, upper, np.where(void, np.nan, error), unweighted, variance, n[:, 0], unsupported)


def _unsampled(inclusion: Inclusion, n_answers: Array, data: NodeData) -> Array:
    """A column with each observation's chance of having been missed, or of having given no answer."""
    nodes = inclusion.nodes
    answered = (data.device.asarray(n_answers[:, 0]) / nodes.sizes).take(nodes.segments())
    unsampled: Array = 1 - answered * inclusion.chances
    return unsampled[:, None]


def resampled_means(units: Ragged, parents: Array | None, streams: Streams) -> Array:
    """(replicates, columns, RESAMPLES), from each unit's weight and then its weighted values."""
    device, width = units.device, units.values.shape[1] - 1
    means: Array = device.xp.empty((len(units), width, RESAMPLES))
    device.launch(
        "designs/population.resample", Grid(len(units) * GROUPS, team=32), offsets=units.offsets, parents=parents,
        sums=device.asarray(units.values), width=width, longest=units.longest, n_groups=GROUPS, means=means,
        **streams.keys("bootstrap"),
    )  # fmt: skip
    return means


def _mean_of_known(values: Array) -> Array:
    """`nanmean` over the last axis, which CuPy takes seconds to compile."""
    xp = device_of(values).xp
    known = ~xp.isnan(values)
    with np.errstate(invalid="ignore"):
        means: Array = xp.where(known, values, 0.0).sum(axis=-1) / known.astype(np.float64).sum(axis=-1)
    return means


def _bootstrap(inclusion: Inclusion, terms: Array, streams: Streams) -> tuple[Array, Array]:
    """The standard deviation of the resampled means, and the number of units that are taken as independent."""
    units, xp = inclusion.nodes.with_values(terms), inclusion.nodes.device.xp
    if count := inclusion.n_blocks:
        starts = units.offsets[:-1, None] + units.sizes[:, None] * xp.arange(count) // count
        blocks = Ragged(xp.concatenate([starts.reshape(-1), units.offsets[-1:]]), terms)
        units = Ragged(xp.arange(len(units) + 1) * count, blocks.sums())
    parents = inclusion.forest.parents if inclusion.forest else None
    means = resampled_means(units, parents, streams)
    spread = xp.sqrt(_mean_of_known((means - _mean_of_known(means)[:, :, None]) ** 2))
    roots = units.sizes if parents is None else units.with_values(parents < 0).sums()
    return to_host(spread), to_host(roots)[:, None].astype(np.float64)


def _share_limits(share: Array, error: Array, most: Array, freedom: Array, level: float) -> tuple[Array, Array]:
    """Clopper and Pearson's, for the size of a uniform sample that is as precise (Korn and Graubard, 1998)."""
    from scipy.special import betaincinv, ndtri, stdtrit

    tail, share = (1 - level) / 2, np.clip(share, 0, 1)
    size = np.fmin(most, np.where((share > 0) & (share < 1), share * (1 - share) / error**2, np.inf))
    size = np.minimum(size, 1e15) * (ndtri(tail) / stdtrit(freedom, tail)) ** 2
    with_it, without = size * share, size * (1 - share)
    lower, upper = betaincinv(with_it, without + 1, tail), betaincinv(with_it + 1, without, 1 - tail)
    return np.nan_to_num(lower, nan=0), np.nan_to_num(upper, nan=1)


def _mean_limits(mean: Array, error: Array, skew: Array, freedom: Array, level: float) -> tuple[Array, Array]:
    from scipy.special import stdtrit

    reach = stdtrit(freedom, (1 + level) / 2) * error

    def limit(side: int) -> Array:
        stretched = reach * (1 + STRETCH_PER_SKEW * np.maximum(side * skew, 0))
        found: Array = mean + side * np.where(side * skew > MOST_SKEW, np.inf, stretched)
        return found

    return limit(-1), limit(1)
