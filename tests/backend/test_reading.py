import numpy as np
import pytest

from gpucp.backend.ragged import Ragged
from gpucp.backend.reading import all_of, any_of, download


@pytest.mark.parametrize("mask", [[], [False], [True], [True] * 200, [False] * 200 + [True], [[True, False]] * 3])
def test_any_and_all(device, mask):
    values = np.array(mask, bool)
    assert (any_of(device.asarray(values)), all_of(device.asarray(values))) == (values.any(), values.all())


@pytest.mark.parametrize("name", ["any", "all", "sum", "max"])
def test_the_stand_in_refuses_reductions_that_are_slow_to_compile(mock_cuda, name):
    with pytest.raises(TypeError, match="slow to compile"):
        getattr(mock_cuda.asarray([True, False]), name)()


def test_arrays_of_one_type_come_in_one_copy(mock_cuda):
    arrays = {"a": np.arange(6.0).reshape(2, 3), "b": np.zeros((0, 2)), "c": np.ones(4), "d": np.arange(2)}
    found = download({name: mock_cuda.asarray(array) for name, array in arrays.items()} | {"host": arrays["c"]})
    np.testing.assert_equal(found, arrays | {"host": arrays["c"]})
    assert (mock_cuda.xp.activity["downloads"], found["d"].dtype) == (2, np.int64)


def test_sizes_that_the_host_gave_are_read_without_a_wait(mock_cuda):
    values = mock_cuda.asarray(np.arange(5.0))
    batch = Ragged.of_host_offsets(np.array([0, 2, 2, 5]), values).with_values(values + 1)
    assert (batch.host_sizes.tolist(), batch.longest, mock_cuda.xp.activity["downloads"]) == ([2, 0, 3], 3, 0)
    assert Ragged(batch.offsets, values).host_sizes.tolist() == [2, 0, 3]
