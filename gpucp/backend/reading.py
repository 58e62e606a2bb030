"""Answers that the host needs from device arrays, with few waits and nothing to compile."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from gpucp.backend import device_of
from gpucp.backend.device import Array
from gpucp.backend.exchange import is_on_gpu, to_host

Key = TypeVar("Key")


def any_of(mask: Array) -> bool:
    """CuPy takes seconds to compile a Boolean `any`, but ships the maximum of bytes."""
    return bool(mask.size and mask.view(np.uint8).max())


def all_of(mask: Array) -> bool:
    return bool(not mask.size or mask.view(np.uint8).min())


def download(arrays: dict[Key, Array]) -> dict[Key, Array]:
    """The arrays on the host. Those of one dtype on a GPU come in one copy."""
    found = dict(arrays)
    for dtype in {array.dtype for array in arrays.values() if is_on_gpu(array)}:
        alike = {name: array for name, array in arrays.items() if is_on_gpu(array) and array.dtype == dtype}
        flat = [array.reshape(-1) for array in alike.values()]
        joined = to_host(device_of(flat[0]).xp.concatenate(flat))
        for (name, array), part in zip(alike.items(), np.split(joined, np.cumsum([*map(len, flat)])), strict=False):
            found[name] = part.reshape(array.shape)
    return found
