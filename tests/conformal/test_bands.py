import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpucp.backend import to_host
from gpucp.conformal.interval_scores import Band


@pytest.mark.lanes
@pytest.mark.parametrize("n", [0, 1, 31, 32, 33])
@pytest.mark.parametrize("has_spread", [False, True])
def test_limits_are_the_band_widened_by_each_threshold(device, n, has_spread):
    rng = np.random.default_rng(n)
    low, spread = rng.normal(size=n), rng.uniform(1, 2, n) if has_spread else np.ones(n)
    thresholds = np.column_stack([rng.random(n), np.full(n, np.inf), np.full(n, -3.0)])
    band = device.move(Band(low + 1, low, low + 2, spread if has_spread else None))
    lower, upper = map(to_host, band.limits(device.asarray(thresholds)))
    margin = thresholds[:, 0] * spread
    assert_allclose(lower, np.column_stack([low - margin, np.full(n, -np.inf), low + 1]), atol=1e-14)
    assert_allclose(upper, np.column_stack([low + 2 + margin, np.full(n, np.inf), low + 1]), atol=1e-14)


def test_a_target_whose_score_is_the_threshold_is_inside(device):
    rng = np.random.default_rng(0)
    centre, spread, y = (device.asarray(np.exp(8 * rng.normal(size=5000))) for _ in range(3))
    band = Band(centre, centre, centre, spread)
    lower, upper = (to_host(limit)[:, 0] for limit in band.limits(band.scores(y)[:, None]))
    assert_array_equal((lower <= to_host(y)) & (to_host(y) <= upper), True)
