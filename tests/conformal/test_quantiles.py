from bisect import bisect_left
from decimal import Decimal
from fractions import Fraction
from functools import partial
from itertools import accumulate
from math import ceil, inf, nan

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gpucp import Graph, InputError, conformal_quantile
from gpucp.backend import to_host
from gpucp.backend.ragged import Ragged
from gpucp.conformal import quantiles
from gpucp.conformal.quantiles import exact_level, lower_quantiles, medians, p_values, thresholds, weighted_thresholds
from tests.support.folds import batch, joined

LEVELS = [Fraction(1, 100), Fraction(1, 2), Fraction(9, 10), Fraction(999, 1000)]
SMALL = [0, 1, 2, 31, 32, 33, 0, 600]
TABLE = [(8, 0.9, inf), (9, 0.9, 9), (19, 0.9, 18), (99, 0.9, 90), (99, 0.55, 55)]
SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "sorted": lambda rng, n: np.sort(rng.exponential(size=n)),
    "ties": lambda rng, n: rng.integers(-1, 2, n) * rng.choice([-1.0, 1.0], n),
    "constant": lambda rng, n: np.full(n, 3.0),
    "periodic": lambda rng, n: np.arange(n) % 256 + rng.random(n),
    "extreme": lambda rng, n: rng.choice([-inf, -1.7e308, -5e-324, 0, 5e-324, 1, 1.7e308, inf], n),
    "heavy": lambda rng, n: np.exp(30 * rng.normal(size=n)),
}


def draw(shape, sizes):
    rng = np.random.default_rng(0)
    return [SHAPES[shape](rng, n) for n in sizes]


def by_sorting(scores, level):
    return [*np.sort(scores), inf][ceil((len(scores) + 1) * level) - 1]


def by_fractions(scores, weights, test_weights, levels):
    order = np.argsort(scores)
    sums = list(accumulate(Fraction(weight) for weight in np.asarray(weights, float)[order]))
    if not sums or not sums[-1]:
        return np.full((len(test_weights), len(levels)), inf)
    ranked = [*np.asarray(scores)[order], inf]
    return [[ranked[bisect_left(sums, c * (sums[-1] + Fraction(own)))] for c in levels] for own in test_weights]


def check_weighted(device, sets, weights, test_weights, levels):
    found = weighted_thresholds(
        batch(device, sets), joined(device, weights), levels,
        device.asarray(np.repeat(test_weights, len(sets)), np.float64),
        device.asarray(np.tile(np.arange(len(sets)), len(test_weights)), np.int32),
    )  # fmt: skip
    expected = [by_fractions(*pair, test_weights, levels) for pair in zip(sets, weights, strict=True)]
    assert_array_equal(to_host(found), np.swapaxes(expected, 0, 1).reshape(-1, len(levels)))


@pytest.mark.parametrize(
    "typed", [0.9, np.float32(0.9), np.float64(0.9), "0.9", "9/10", Fraction(9, 10), Decimal(".9")]
)
def test_level_is_the_typed_decimal(typed):
    assert exact_level(typed) == Fraction(9, 10)


@pytest.mark.parametrize(
    "bad", [0, 1, 1.0, -0.1, nan, inf, None, True, "high", "1/0", "1e999999999", [0.9], Fraction(2)]
)
def test_level_outside_the_unit_interval_is_refused(bad):
    with pytest.raises(InputError, match="confidence_level"):
        exact_level(bad)


def test_percentage_gets_a_suggestion():
    with pytest.raises(InputError, match=r"use 0\.9$"):
        exact_level(90)


@pytest.mark.parametrize("weight", [None, 1, 0.1, 1 / 3, 1e-300, 5e-324, 1e300, 1.7e308])
def test_exact_ranks_with_equal_weights_of_any_size(device, weight):
    for n, level, expected in TABLE:
        weights = None if weight is None else np.full(n, weight)
        assert conformal_quantile(device.asarray(np.arange(n, 0, -1)), level, weights, weight) == expected


@pytest.mark.parametrize("weight", [None, 0.1])
def test_levels_finer_than_a_float(device, weight):
    levels = ["0.9" + "0" * 30 + "1", "0.8" + "9" * 30, "1e-40", "0." + "9" * 30]
    found = conformal_quantile(device.asarray(np.arange(1, 100)), levels, weight and [weight] * 99, weight)
    assert to_host(found).tolist() == [91, 90, 1, inf]


@pytest.mark.lanes
@pytest.mark.parametrize("shape", ["normal", "ties"])
def test_thresholds_of_small_sets(device, shape):
    sets = draw(shape, SMALL)
    expected = [[by_sorting(scores, level) for level in LEVELS[1:]] for scores in sets]
    assert_array_equal(to_host(thresholds(batch(device, sets), LEVELS[1:])), expected)


@pytest.mark.parametrize("sizes", [[*SMALL, 511, 512, 5000, 35000], [3, 0, 250_000]], ids=["hub", "pooled"])
@pytest.mark.parametrize("shape", SHAPES)
def test_thresholds_match_a_sort(device, shape, sizes):
    sets = draw(shape, sizes)
    expected = [[by_sorting(scores, level) for level in LEVELS] for scores in sets]
    assert_array_equal(to_host(thresholds(batch(device, sets), LEVELS)), expected)


@pytest.mark.lanes
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_long_sets_are_narrowed_in_pieces(device, monkeypatch, dtype):
    monkeypatch.setattr(quantiles, "PIECE", 700)
    monkeypatch.setattr(quantiles, "SCORES_PER_POOLED", 4)
    sets = [scores.astype(dtype) for scores in (*draw("normal", [1900, 0]), np.ones(600))]
    expected = [[by_sorting(scores, LEVELS[2])] for scores in sets]
    assert_array_equal(to_host(thresholds(batch(device, sets), LEVELS[2:3])), expected)


@pytest.mark.parametrize("shape", ["normal", "ties"])
def test_medians_and_lower_quantiles(device, shape):
    sets = [*draw(shape, SMALL), np.array([1, inf]), np.array([1, 2, inf])]
    assert_array_equal(to_host(medians(batch(device, sets))), [np.median(x) if len(x) else nan for x in sets])
    expected = [[np.sort(x)[ceil(len(x) * level) - 1] if len(x) else nan for level in LEVELS] for x in sets]
    assert_array_equal(to_host(lower_quantiles(batch(device, sets), LEVELS)), expected)


@pytest.mark.lanes
@pytest.mark.parametrize(("dtype", "sizes"), [(np.float64, SMALL), (np.float32, [700])])
def test_weighted_thresholds_of_small_sets(device, dtype, sizes):
    sets = [scores.astype(dtype) for scores in draw("normal", sizes)]
    weights = [np.random.default_rng(n).integers(0, 4, n) * 1.0 for n in sizes]
    check_weighted(device, sets, weights, [0, 1, 5, 1e300], LEVELS[1:])


@pytest.mark.parametrize("shape", SHAPES)
def test_weights_over_hundreds_of_magnitudes(device, shape):
    rng, sizes = np.random.default_rng(1), [*SMALL, 1500]
    weights = [np.exp(-(rng.exponential(size=n) ** 4) * 20) for n in sizes]
    check_weighted(device, draw(shape, sizes), weights, [0, 1e-200, 0.7, 30, 3000], LEVELS[:3])


@given(st.lists(st.sampled_from([-np.inf, -1, -5e-324, -0.0, 0.0, 5e-324, 1, 1e308, np.inf]), min_size=1, max_size=30))
def test_every_rank_among_zeros_and_extremes(values):
    levels = [Fraction(2 * rank + 1, 2 * len(values)) for rank in range(len(values))]
    assert_array_equal(lower_quantiles(Ragged.single(np.array(values, float)), levels)[0], sorted(values))


class GpuColumn:
    """As much of a cuDF Series as gpucp uses."""

    def __init__(self, device, values):
        self.device, self.series = device, pd.Series(values)
        self.dtype, self.hasnans = self.series.dtype, self.series.hasnans

    def __len__(self):
        return len(self.series)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a host NumPy array is not allowed")

    def astype(self, dtype):
        return GpuColumn(self.device, self.series.astype(dtype))

    def to_cupy(self, na_value=None):
        return self.device.asarray(self.series.to_numpy())


def test_gpu_columns_and_long_doubles_are_numbers(device):
    for make in (partial(GpuColumn, device), partial(np.array, dtype=np.longdouble)):
        for scores in (make([1, 2, 3]), device.asarray([1.0, 2, 3])):
            assert conformal_quantile(scores, 0.5, weights=make([1, 1, 2]), test_weight=4) == 3
        assert to_host(Graph.from_edges([0], [1], make([2.5])).weights).tolist() == [2.5, 2.5]
    with pytest.raises(InputError, match="NaN"):
        conformal_quantile(GpuColumn(device, [1, None]), 0.5)


def test_weighted_hub(device):
    weights = 1 / np.random.default_rng(0).integers(1, 500, 35000)
    check_weighted(device, draw("normal", [35000]), [weights], [0, 1, 20], LEVELS[2:])


@given(
    st.lists(st.tuples(st.floats(allow_nan=False), st.integers(0, 5)), max_size=40),
    st.integers(1, 19),
    st.integers(-1000, 1000),
)
def test_whole_weights_tie_exactly(device, pairs, twentieths, exponent):
    scores, counts = np.array(pairs, float).reshape(-1, 2).T
    unit = 2.0**exponent
    check_weighted(device, [scores], [counts * unit], np.arange(4) * unit, [Fraction(twentieths, 20)])


def test_negligible_weight_breaks_a_tie_and_infinite_test_weight_is_infinite(device):
    scores = device.asarray(np.arange(1, 11))
    assert conformal_quantile(scores, 0.9, [1e300] * 9 + [1e-300], 1e300) == 10
    assert conformal_quantile(scores, 0.9, [1e300] * 9 + [0], 1e300) == 9
    assert conformal_quantile(scores, 1e-30, [1] * 10, inf) == inf


@pytest.mark.lanes
@pytest.mark.parametrize("weighted", [False, True])
def test_p_values(device, weighted):
    rng = np.random.default_rng(0)
    sets = [np.round(scores, 1) for scores in draw("normal", SMALL)]
    weights = [rng.exponential(size=n) if weighted else np.ones(n) for n in SMALL]
    segments = rng.integers(0, len(sets), 40)
    own = rng.exponential(size=40) if weighted else np.ones(40)
    tests = np.column_stack([np.round(rng.normal(size=(40, 2)), 1), [inf] * 40, [-inf] * 40])
    found = p_values(
        batch(device, sets), joined(device, weights) if weighted else None,
        device.asarray(tests), device.asarray(own) if weighted else None, device.asarray(segments, np.int32),
    )  # fmt: skip
    expected = [
        [(weights[s][sets[s] >= score].sum() + w) / (weights[s].sum() + w) for score in row]
        for row, w, s in zip(tests, own, segments, strict=True)
    ]
    assert_allclose(to_host(found), expected, rtol=1e-12 if weighted else 0)


def test_result_has_an_axis_for_each_array_argument(device):
    rng = np.random.default_rng(0)
    scores, weights, own = rng.normal(size=(3, 50)), rng.random((3, 50)), rng.random((3, 2))
    expected = np.array([by_fractions(*row, LEVELS[1:3]) for row in zip(scores, weights, own, strict=True)])
    on_device = device.asarray(scores)
    assert_array_equal(to_host(conformal_quantile(on_device, [0.5, 0.9], weights, own)), expected)
    assert_array_equal(to_host(conformal_quantile(on_device, 0.9, weights, own[:, 0])), expected[:, 0, 1])
    assert_array_equal(to_host(conformal_quantile(on_device[1], 0.9, weights[1], own[1])), expected[1, :, 1])
    flat = conformal_quantile(on_device.reshape(-1), np.array([0.5, 0.9]), weights.ravel(), own, [0, 50, 100, 150])
    assert_array_equal(to_host(flat), expected)
    assert_array_equal(to_host(conformal_quantile(on_device.T, 0.5)), np.median(scores, axis=0))
    assert conformal_quantile(on_device[:0], 0.5, weights[:0], 1).shape == (0,)
    assert conformal_quantile(on_device[0, :0], 0.5) == inf


@pytest.mark.parametrize("n", [1, 40, 5000, 200_000])
@pytest.mark.parametrize("value", [nan, -nan])
def test_one_nan_is_found_wherever_it_is(device, n, value):
    for position in {0, n // 3, n - 1}:
        scores = np.random.default_rng(0).normal(size=n)
        scores[position] = value
        for extra in ({}, {"weights": np.ones(n), "test_weight": 1}):
            with pytest.raises(InputError, match="scores must not be NaN"):
                conformal_quantile(device.asarray(scores), 0.9, **extra)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"weights": [1, -1, 1], "test_weight": 1}, "weights must be finite"),
        ({"weights": [1, nan, 1], "test_weight": 1}, "weights must be finite"),
        ({"weights": [1, inf, 1], "test_weight": 1}, "weights must be finite"),
        ({"weights": [1, 1, 1], "test_weight": -1}, "test_weight must not"),
        ({"weights": [1, 1, 1], "test_weight": nan}, "test_weight must not"),
        ({"weights": [1, 1], "test_weight": 1}, "shape of scores"),
        ({"weights": [1, 1, 1]}, "need test_weight"),
        ({"weights": [1, 1, 1], "test_weight": [1, 1, 1], "offsets": [0, 1, 3]}, "each of the 2 sets"),
        ({"weights": ["a", "b", "c"], "test_weight": 1}, "weights must be a regular array"),
        ({"test_weight": 1}, "needs weights"),
        ({"confidence_level": []}, "at least one level"),
        *[
            ({"offsets": bad}, "offsets")
            for bad in ([], 3, [1, 3], [0, 4], [0, 5, 3], [0, 1.5, 3], [[0, 3]], [0, nan, 3])
        ],
    ],
)
def test_bad_arguments_are_named(device, arguments, message):
    with pytest.raises(InputError, match=message):
        conformal_quantile(device.asarray([1.0, 2.0, 3.0]), **{"confidence_level": 0.5} | arguments)


@pytest.mark.parametrize(
    "scores", [3, None, "12", [[1], [1, 2]], [1j], [1, None], np.ones((2, 2, 2)), np.ma.array([1, 2], mask=[0, 1])]
)
def test_bad_scores_are_named(scores):
    with pytest.raises(InputError, match="scores"):
        conformal_quantile(scores, 0.5)
