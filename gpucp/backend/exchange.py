"""Other libraries' arrays, reached through DLPack."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpucp.backend.device import Array

DLPACK_CUDA, DLPACK_CUDA_MANAGED = 2, 13


def is_on_gpu(values: Any) -> bool:
    if type(values) is np.ndarray:
        return False
    # A dataframe's column knows its own way to NumPy, and Arrow's raises here for text and for nulls.
    speaks_dlpack = hasattr(values, "__dlpack_device__") and not hasattr(values, "to_numpy")
    return speaks_dlpack and values.__dlpack_device__()[0] in (DLPACK_CUDA, DLPACK_CUDA_MANAGED)


def column_values(values: Any) -> Any:
    """The CuPy array of a cuDF column of numbers, with NaN for its nulls. Anything else stays as it is."""
    if not hasattr(type(values), "to_cupy") or getattr(getattr(values, "dtype", None), "kind", "O") not in "biuf":
        return values
    return values.astype("float64").to_cupy(na_value=np.nan) if values.hasnans else values.to_cupy()


def exportable(values: Any) -> Any:
    """PyTorch will not export a tensor that tracks gradients."""
    return values.detach() if getattr(values, "requires_grad", False) is True else values


def to_host(values: Any) -> Array:
    """A NumPy array from a sequence, or from any device's array."""
    values = exportable(values)
    # Without `copy`, managed memory would be shared with the GPU.
    return np.from_dlpack(values, device="cpu", copy=True) if is_on_gpu(values) else np.asarray(values)
