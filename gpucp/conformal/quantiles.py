"""Conformal quantiles and p-values of batches of scores, with exact ranks."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from math import ceil
from typing import Any

import numpy as np

from gpucp.backend import Array, Constants, Device, Grid, device_of, divide_up, to_host
from gpucp.backend.exchange import column_values
from gpucp.backend.ragged import Ragged
from gpucp.backend.reading import all_of
from gpucp.errors import MAX_COUNT, InputError
from gpucp.tables.ids import check_length

# The candidates that a team keeps in fast memory while it selects.
FEWEST_KEPT, MOST_KEPT = 256, 4096
# Segments longer than this, on average, are first narrowed down by one team for each piece.
PIECE = 65536
SCORES_PER_POOLED = 16
TASKS_PER_TEAM = 8
KERNEL = Constants("conformal/quantiles.cu")
FAULTS = {
    KERNEL.NAN_SCORE: "scores must not be NaN",
    KERNEL.BAD_WEIGHT: "weights must be finite and not negative",
    KERNEL.BAD_TEST_WEIGHT: "test_weight must not be negative or NaN",
}


def exact_level(confidence: Any) -> Fraction:
    """The confidence level as it was typed: 0.9 is nine tenths, not the nearest binary fraction."""
    if isinstance(confidence, Fraction) and 0 < confidence < 1:
        return confidence
    text, hint = str(confidence), ""
    try:
        # As a float first, because the fraction of "1e999999999" would take minutes to build.
        number = float(Fraction(text) if "/" in text else text)
        if 0 < number <= 1 and Fraction(text) < 1:
            return Fraction(text)
        if 1 < number < 100:
            hint = f"; for {number:g}% use {Decimal(repr(number)).scaleb(-2).normalize()}"
    except (ValueError, ArithmeticError):
        pass
    shown = " ".join(text.split())[:40]
    raise InputError(
        f"confidence_level must be a number between 0 and 1, exclusive, got {shown!r}{hint}", "confidence_level"
    )


def are_several(levels: Any) -> bool:
    """Whether a confidence level was given as a list of them."""
    return isinstance(levels, list | tuple) or getattr(levels, "ndim", 0) == 1


def thresholds(scores: Ragged, levels: Sequence[Fraction]) -> Array:
    """The ⌈(n + 1)·level⌉-th smallest score of each segment, or +inf: shape (segments, levels)."""
    return _select(scores, levels, [1] * len(levels))


def lower_quantiles(values: Ragged, levels: Sequence[Fraction]) -> Array:
    """The ⌈n·level⌉-th smallest value of each segment, or NaN if it is empty: shape (segments, levels)."""
    return _select(values, levels, [0] * len(levels), if_empty=np.nan)


def medians(values: Ragged) -> Array:
    """The median of each segment, or NaN if it is empty."""
    middle = _select(values, [Fraction(1, 2)] * 2, [0, 1], if_empty=np.nan) / 2
    halfway: Array = middle[:, 0] + middle[:, 1]
    return halfway


def weighted_thresholds(
    scores: Ragged, weights: Array, levels: Sequence[Fraction], test_weights: Array, test_segments: Array
) -> Array:
    """The smallest score with `level` of the weight at or below it, or +inf: shape (tests, levels).

    Each test point is compared with its own segment, and its weight is put on +inf.
    """
    device, points = scores.device, [_fixed_point(level) for level in levels]
    tables = _tabulate(scores, weights, points, test_weights.max(keepdims=True) if len(test_weights) else None)
    found: Array = device.xp.empty((len(test_segments), len(levels)), np.float64)
    device.launch(
        "conformal/quantiles.look_up_thresholds", Grid(items=len(found)), **tables,
        levels=device.asarray(np.array(points, np.uint64)), n_levels=len(levels),
        test_weights=test_weights, test_segments=test_segments, n_tests=len(found), thresholds=found,
    )  # fmt: skip
    _raise_faults(tables["faults"])
    return found


def p_values(
    scores: Ragged, weights: Array | None, test_scores: Array, test_weights: Array | None, test_segments: Array
) -> Array:
    """The share of the weight, the test point's included, on scores at least as large as each test score.

    `test_scores` and the result have shape (tests, candidates). Absent weights are 1.
    """
    device = scores.device
    tables = _tabulate(scores, weights)
    found: Array = device.xp.empty(test_scores.shape, np.float64)
    device.launch(
        "conformal/quantiles.look_up_p_values", Grid(items=found.size), **tables,
        test_scores=device.asarray(test_scores), n_candidates=found.shape[1],
        test_weights=test_weights, test_segments=test_segments, n_tests=len(found), p_values=found,
    )  # fmt: skip
    _raise_faults(tables["faults"])
    return found


def conformal_quantile(
    scores: Any, confidence_level: Any, weights: Any = None, test_weight: Any = None, offsets: Any = None
) -> Any:
    """The split conformal threshold of calibration scores, computed on the device that holds them.

    It is the k-th smallest of n scores, with k = ⌈(n + 1)·confidence_level⌉ in exact arithmetic,
    and +inf if k > n. With weights it is the smallest score s with
    Σ{w_j : s_j ≤ s} ≥ confidence_level · (Σ w_j + test_weight), or +inf.

    Parameters
    ----------
    scores
        One set of scores, or a batch: a matrix with one set in each row, or a flat array with `offsets`.
    confidence_level
        A level between 0 and 1, or a list of them.
    weights
        One weight for each score. They need `test_weight`.
    test_weight
        The test point's weight, on the scale of `weights`. 0 gives the self-normalised quantile, which
        has no finite-sample guarantee. For one set, an array gives one threshold for each test point.
        For a batch, an array has one weight, or one row of weights, for each set.
    offsets
        Set i is `scores[offsets[i]:offsets[i + 1]]`.

    Returns
    -------
    A float64 array on the scores' device, with an axis for each of sets, test points and levels that
    was given as an array, in that order. With no such axis it is a float.

    Examples
    --------
    >>> conformal_quantile(range(1, 20), 0.9)
    18.0
    >>> conformal_quantile([1, 2, 3], 0.5, weights=[1, 1, 2], test_weight=[0, 4, 5]).tolist()
    [2.0, 3.0, inf]
    """
    several_levels = are_several(confidence_level)
    if hasattr(confidence_level, "__dlpack__"):
        confidence_level = to_host(confidence_level)
    levels = [exact_level(level) for level in (confidence_level if several_levels else [confidence_level])]
    if not levels:
        raise InputError("confidence_level must hold at least one level", "confidence_level")
    scores = column_values(scores)
    device = device_of(scores)
    values = _numbers(device, "scores", scores, keep_float32=True)
    batch = _batch(device, values, offsets)
    shape: tuple[int, ...] = (len(batch),) if values.ndim == 2 or offsets is not None else ()
    if weights is None and test_weight is None:
        device.check_fits(8 * len(batch) * len(levels), "the thresholds")
        found = thresholds(batch, levels)
    else:
        flat_weights, test_weights = _checked_weights(device, values.shape, shape, weights, test_weight)
        shape = test_weights.shape
        device.check_fits((8 * len(levels) + 12) * test_weights.size, "the thresholds")
        segments = device.xp.arange(test_weights.size) // max(test_weights.size // max(len(batch), 1), 1)
        found = weighted_thresholds(batch, flat_weights, levels, test_weights.reshape(-1), segments.astype(np.int32))
    shape += (len(levels),) * several_levels
    return found.reshape(shape) if shape else float(found[0, 0])


def _numbers(device: Device, name: str, values: Any, keep_float32: bool = False) -> Array:
    check_length(values, name)
    if np.ma.is_masked(values):
        raise InputError(f"{name} must have no masked entries")
    try:
        values = column_values(values)
        array = (device if device_of(values) is device else device_of(None)).asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"got {array.dtype.name} values")
        return device.asarray(array, None if keep_float32 and array.dtype == np.float32 else np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be a regular array of real numbers: {str(error).splitlines()[0]}") from error


def _batch(device: Device, values: Array, offsets: Any) -> Ragged:
    if values.ndim not in ((1, 2) if offsets is None else (1,)):
        raise InputError(f"scores must have one dimension, or two without offsets, got shape {values.shape}")
    if values.shape[-1] > MAX_COUNT or len(values) > MAX_COUNT:
        raise InputError(f"scores may have at most {MAX_COUNT:,} entries along an axis, got shape {values.shape}")
    if offsets is None:
        return Ragged.single(values) if values.ndim == 1 else Ragged.from_matrix(values)
    ends = _numbers(device, "offsets", offsets)
    rising = ends.ndim == 1 and len(ends) > 0 and all_of(ends[1:] >= ends[:-1]) and float(ends[0]) == 0
    if not rising or not all_of(device.xp.floor(ends) == ends) or float(ends[-1]) != len(values):
        raise InputError(f"offsets must be whole numbers that rise from 0 to the number of scores, {len(values):,}")
    return Ragged(ends.astype(np.int64), values)


def _checked_weights(
    device: Device, scores_shape: tuple[int, ...], batch_shape: tuple[int, ...], weights: Any, test_weight: Any
) -> tuple[Array, Array]:
    """The weights, flat, and the test weights, with the batch's axis first."""
    if weights is None:
        raise InputError("test_weight needs weights, one for each score")
    if test_weight is None:
        raise InputError(
            "weights need test_weight: pass the test point's weight on the same scale, "
            "or 0 for the self-normalised quantile, which has no finite-sample guarantee"
        )
    weights, test_weights = _numbers(device, "weights", weights), _numbers(device, "test_weight", test_weight)
    if weights.shape != scores_shape:
        raise InputError(f"weights must have the shape of scores, {scores_shape}, got {weights.shape}")
    if test_weights.ndim == 0:
        test_weights = device.xp.ones(batch_shape, np.float64) * test_weights
    elif batch_shape and len(test_weights) != batch_shape[0]:
        raise InputError(
            f"test_weight must be one number, or have an entry or a row for each of the {batch_shape[0]:,} "
            f"sets of scores, got shape {test_weights.shape}"
        )
    return weights.reshape(-1), device.asarray(test_weights)


def _fixed_point(level: Fraction) -> int:
    """A number F with ⌊m·F / 2^64⌋ = ⌈m·level⌉ − 1 for every m up to 2^31."""
    below = ceil(level * 2**64) - 1
    # Fractions with such denominators are 2^-62 apart, so at most one can lie between the two.
    return below + (Fraction(below, 2**64) < level.limit_denominator(MAX_COUNT + 1) < level)


def _kernel_input(scores: Ragged) -> tuple[str, Array]:
    """The kernel file that reads these scores, and the scores in its type."""
    if scores.values.dtype == np.float32:
        return "conformal/quantiles_f32", scores.device.asarray(scores.values)
    return "conformal/quantiles", scores.device.asarray(scores.values, np.float64)


def _select(scores: Ragged, levels: Sequence[Fraction], extras: Sequence[int], if_empty: float = np.inf) -> Array:
    """The ⌈(n + extra)·level⌉-th smallest score of each segment, or +inf."""
    device, xp = scores.device, scores.device.xp
    file, values = _kernel_input(scores)
    selected: Array = xp.empty((len(scores), len(levels)), np.float64)
    mean_size = len(scores.values) // max(len(scores), 1)
    capacity = min(max(mean_size // 2, FEWEST_KEPT), MOST_KEPT)
    team = scores.grid().team
    arguments: dict[str, Any] = {
        "offsets": scores.offsets,
        "scores": values,
        "levels": device.asarray(np.array([_fixed_point(level) for level in levels], np.uint64)),
        "extras": device.asarray(extras, np.int64),
        "n_levels": len(levels),
        "capacity": capacity,
        "pools": None,
        "pool_counts": None,
        "pool_capacity": mean_size // SCORES_PER_POOLED,
    }
    if mean_size > PIECE and selected.size:
        device.check_fits(8 * selected.size * arguments["pool_capacity"], "the candidate scores")
        pieces = min(divide_up(mean_size, PIECE), divide_up(TASKS_PER_TEAM * device.concurrent_teams, selected.size))
        arguments["pools"] = xp.empty((selected.size, arguments["pool_capacity"]), values.dtype)
        arguments["pool_counts"] = xp.zeros((selected.size, 2), np.int64)
        grid = Grid(selected.size * pieces, team=team)
        device.launch(f"{file}.pool_candidates", grid, pieces=pieces, **arguments)
    faults = xp.zeros(1, np.uint32)
    grid = Grid(min(selected.size, TASKS_PER_TEAM * device.concurrent_teams), team=team)
    device.launch(
        f"{file}.select_ranks", grid,
        n_queries=selected.size, if_empty=if_empty, selected=selected, faults=faults, **arguments,
    )  # fmt: skip
    _raise_faults(faults)
    return selected


def _tabulate(
    scores: Ragged, weights: Array | None, levels: Sequence[int] = (), largest_test_weight: Array | None = None
) -> dict[str, Array]:
    """Each segment's sorted scores, or those that can be thresholds, as the look-up kernels' arguments."""
    device, xp = scores.device, scores.device.xp
    file, values = _kernel_input(scores)
    longest = scores.longest
    device.check_fits(8 * KERNEL.ENTRY_WORDS * (len(scores.values) + 2 * longest), "the sorted scores")
    tables = {
        "entries": xp.empty((len(scores.values), KERNEL.ENTRY_WORDS), np.uint64),
        "tables": xp.empty((len(scores), KERNEL.TABLE_WORDS), np.int64),
        "faults": xp.zeros(1, np.uint32),
    }
    device.launch(
        f"{file}.tabulate", scores.grid(),
        offsets=scores.offsets, scores=values, weights=weights, longest=longest, used=xp.zeros(1, np.int64),
        lowest_level=min(levels, default=0), highest_level=max(levels, default=0),
        largest_test_weight=largest_test_weight, **tables,
    )  # fmt: skip
    return tables


def _raise_faults(faults: Array) -> None:
    if found := int(faults[0]):
        raise InputError("; ".join(message for bit, message in FAULTS.items() if found & bit))
