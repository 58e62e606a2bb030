import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpucp.backend import to_host
from gpucp.backend.keyed import count_keys, sum_rows_by_key

pytestmark = pytest.mark.lanes


@pytest.mark.parametrize("n", [0, 1, 31, 32, 33, 3000])
def test_counts(device, n):
    keys = np.random.default_rng(n).integers(7, size=n, dtype=np.int32)
    assert_array_equal(to_host(count_keys(device.asarray(keys), 9)), np.bincount(keys, minlength=9))


@pytest.mark.parametrize("n", [0, 1, 31, 32, 33])
@pytest.mark.parametrize("n_keys", [1, 40])
def test_sums_have_the_bits_of_a_plain_loop(device, n, n_keys):
    rng = np.random.default_rng(n)
    keys, values = rng.integers(n_keys, size=(3, n)), rng.normal(size=(3, n))
    found = sum_rows_by_key(device.asarray(keys), n_keys, device.asarray(values))
    assert_array_equal(to_host(found), [np.bincount(*row, n_keys) for row in zip(keys, values, strict=True)])
