"""What gpucp assumes of CuPy. Each test runs on the stand-in, and on CuPy itself where a GPU works."""

import operator
import pickle
import re

import numpy as np
import pytest

from gpucp.backend import to_host
from gpucp.backend.ragged import Ragged
from tests.support import builds, mock_cupy
from tests.support.mock_cupy.functions import SIGNATURES, UFUNCS


@pytest.fixture(params=["mock_cuda", "gpu"])
def cupy(request):
    return request.getfixturevalue(request.param).xp


@pytest.mark.parametrize(
    "mix",
    [
        lambda cupy, array: np.asarray(array),
        lambda cupy, array: array + np.ones(3),
        lambda cupy, array: np.ones(3) * array,
        lambda cupy, array: array + [1, 2, 3],  # noqa: RUF005
        lambda cupy, array: np.ones(3)[array],
        lambda cupy, array: cupy.concatenate([array, np.ones(3)]),
        lambda cupy, array: cupy.where(array > 0, np.ones(3), 0),
        lambda cupy, array: cupy.add(array, 1, where=array > 0),
        lambda cupy, array: array.max(initial=0),
    ],
)
def test_host_and_device_arrays_do_not_mix(cupy, mix):
    with pytest.raises(TypeError):
        mix(cupy, cupy.arange(3))


def test_single_numbers_stay_on_the_device(cupy):
    array = cupy.arange(3)
    for number in (array.sum(), array[1], array.argmax(), np.float64(2) * array.max(), np.sqrt(array[2])):
        assert isinstance(number, cupy.ndarray)
        assert number.shape == ()
    assert not isinstance(array, np.ndarray)


def test_dlpack_and_pickle_copy_to_the_host(cupy):
    array = cupy.arange(6).reshape(2, 3)[:, ::2]
    with pytest.raises((RuntimeError, BufferError, ValueError)):
        np.from_dlpack(array)
    assert to_host(array).tolist() == to_host(pickle.loads(pickle.dumps(array))).tolist() == [[0, 2], [3, 5]]
    assert to_host(array[:0]).shape == (0, 2)
    assert to_host(array[0, 0] == 0)


def test_every_listed_function_exists(cupy):
    for name in [*UFUNCS, *SIGNATURES]:
        assert callable(operator.attrgetter(name)(cupy))
    for name in ("errstate", "nanquantile"):
        assert not hasattr(cupy, name)


def test_the_package_names_only_listed_functions():
    """Also on the lines that no test reaches."""
    for path in (builds.ROOT / "gpucp").rglob("*.py"):
        for name in re.findall(r"\bxp\.(\w+(?:\.\w+)*)", path.read_text(encoding="utf-8")):
            assert operator.attrgetter(name)(mock_cupy) is not None or name == "newaxis", path


def test_the_stand_in_raises_where_cupy_would_go_wrong_in_silence():
    array = mock_cupy.zeros(3)
    with pytest.raises(IndexError):
        array[mock_cupy.asarray([3])]
    with pytest.raises(ValueError, match="any of them may win"):
        array[mock_cupy.asarray([1, 1])] = mock_cupy.asarray([1.0, 2.0])


def test_the_stand_in_counts_traffic(mock_cuda):
    batch = Ragged.single(mock_cuda.asarray(np.arange(5)))
    assert int(batch.segments().sum()) == 0
    counts = {name: mock_cuda.xp.activity[name] for name in ("uploads", "launches", "downloads", "synchronisations")}
    assert counts == {"uploads": 2, "launches": 1, "downloads": 1, "synchronisations": 1}
