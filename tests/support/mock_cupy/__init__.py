"""A strict stand-in for CuPy 14.2, so that the real `CudaDevice` runs without a GPU.

It offers a subset of CuPy and refuses the rest, so what passes here means the same there.
`activity` counts launches, array operations, uploads, downloads and synchronisations.
"""

import numpy as np

from tests.support.mock_cupy import cuda, functions
from tests.support.mock_cupy.array import activity, ndarray
from tests.support.mock_cupy.cuda import RawModule, get_default_memory_pool
from tests.support.mock_cupy.functions import array, asarray, asnumpy, from_dlpack, linalg

__all__ = [
    "RawModule", "activity", "array", "asarray", "asnumpy", "cuda", "from_dlpack", "get_default_memory_pool",
    "linalg", "ndarray",
]  # fmt: skip

# CuPy re-exports these from NumPy.
FROM_NUMPY = (
    "bool_", "dtype", "e", "finfo", "float32", "float64", "iinfo", "inf", "int8", "int16", "int32", "int64", "intp",
    "nan", "newaxis", "pi", "uint8", "uint16", "uint32", "uint64",
)  # fmt: skip


def __getattr__(name):
    return getattr(np, name) if name in FROM_NUMPY else functions.look_up(name)
