"""Whether two contenders agree. A check takes their values, with a row for each item that both did."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.bench import Answer
from gpucp.backend import Array, to_host

# The chance that one measure of two equivalent random methods is called different.
FALSE_ALARM = 1e-4


class Disagreement(Exception):
    pass


def checksum(*arrays: Any) -> float:
    total = 0
    for array in arrays:
        total = zlib.crc32(np.ascontiguousarray(to_host(array), np.int32).data, total)
    return total


def numbered(values: Any, first: int = 0) -> Answer:
    """An answer from one number, or one row of numbers, for each item."""
    return dict(enumerate(to_host(values).reshape(len(values), -1).tolist(), first))


def identical(ours: Array, theirs: Array) -> None:
    if differing := int((ours != theirs).any(axis=1).sum()):
        raise Disagreement(f"{differing} of {len(ours)} results differ")


def close(tolerance: float) -> Callable[[Array, Array], None]:
    """Relative to the largest of an item's values."""

    def check(ours: Array, theirs: Array) -> None:
        worst = (np.abs(ours - theirs).max(axis=1) / np.abs(ours).max(axis=1)).max()
        if not worst <= tolerance:
            raise Disagreement(f"results differ by {worst:.1e} of their size, more than {tolerance:g}")

    return check


def alike(**allowances: float) -> Callable[[Array, Array], None]:
    """A paired t-test on each named measure, beyond an allowance for methods that are not the same.

    Infinite values have no mean, so they are compared by how often they occur.
    """

    def check(ours: Array, theirs: Array) -> None:
        for (name, allowance), our, their in zip(allowances.items(), ours.T, theirs.T, strict=True):
            if np.isnan(our).any() or np.isnan(their).any():
                raise Disagreement(f"{name} is NaN")
            finite = np.isfinite(our) & np.isfinite(their)
            _require_no_shift(f"the share of infinite {name}", 1.0 * np.isinf(their) - np.isinf(our), 0)
            _require_no_shift(name, their[finite] - our[finite], allowance)

    return check


def _require_no_shift(name: str, differences: Array, allowance: float) -> None:
    from scipy.special import stdtrit

    if (n := len(differences)) < 2:
        return
    limit = allowance + stdtrit(n - 1, 1 - FALSE_ALARM / 2) * differences.std(ddof=1) / np.sqrt(n)
    if abs(differences.mean()) > limit:
        raise Disagreement(f"{name} differs by {differences.mean():+.3g} over {n} items, beyond ±{limit:.3g}")
