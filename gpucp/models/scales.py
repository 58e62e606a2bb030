"""The scale on which a model learns a numeric target."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpucp.backend import Array, Constants, device_of
from gpucp.backend.state import stored

LARGEST_EXPONENT = Constants("models/powers.cu").LARGEST_EXPONENT


@stored("own scale")
@dataclass(frozen=True)
class Scale:
    """The target's own. Another scale is a map that rises, and its inverse. The first axis is of nodes."""

    def forward(self, y: Array) -> Array:
        return y

    def backward(self, values: Array) -> Array:
        return values


@stored("log scale")
@dataclass(frozen=True)
class LogScale(Scale):
    """log(1 + y), for a target of 0 or more."""

    def forward(self, y: Array) -> Array:
        xp = device_of(y).xp
        logs: Array = xp.log1p(xp.maximum(y, 0))
        return logs

    def backward(self, values: Array) -> Array:
        xp = device_of(values).xp
        restored: Array = xp.where(values > LARGEST_EXPONENT, np.inf, xp.expm1(xp.clip(values, 0, LARGEST_EXPONENT)))
        return restored
