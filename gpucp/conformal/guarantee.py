"""What a fit promises, in words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.backend.state import stored
from gpucp.conformal.strata import fewest_for
from gpucp.designs.folds import Fold
from gpucp.designs.promise import Promise
from gpucp.errors import name_some


@stored("guarantee")
@dataclass(frozen=True)
class Guarantee:
    promise: Promise
    # What it holds within: "group", "class", both or neither.
    within: tuple[str, ...]
    n_train: int
    n_calibration: int
    n_predicted: int
    covariates: tuple[str, ...]
    # Lines that change the promise, and so are printed with it.
    warnings: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    # How many nodes the data cannot support, by reason.
    unsupported: Mapping[str, int] = field(default_factory=dict)

    def statement(self, levels: Sequence[float], noun: str) -> str:
        """One line: what is guaranteed, and for which nodes."""
        promise, chance = self.promise, " / ".join(f"{100 * level:.10g}%" for level in levels)
        return (
            f"The {noun}s of the {self.n_predicted:,} {promise.nodes} {promise.strength} {chance} of them"
            f"{self._within(self.within)}{promise.condition}."
        )

    def caveats(self, levels: Sequence[float], n_infinite: int) -> list[str]:
        """Lines on whatever changes the promise."""
        reasons = dict(self.unsupported)
        if (rest := n_infinite - sum(reasons.values())) > 0:
            reasons[self.shortage(levels)] = rest
        infinite = [f"For {_nodes(count)} nothing can be ruled out: {reason}." for reason, count in reasons.items()]
        return [*self.warnings, *infinite]

    def shortage(self, levels: Sequence[float]) -> str:
        """Why an interval is infinite where the design gave no reason."""
        needed = f"at least {fewest_for(Fraction(str(max(levels)))):,} calibration nodes{self._within(self.within)}"
        return f"that takes {self.promise.remedy or needed}"

    def facts(self) -> list[str]:
        """Lines on what the fit used and what it left."""
        trained = f"Trained on {self.n_train:,} nodes. Covariates: {name_some(self.covariates, 8) or 'none'}."
        return [*[trained] * bool(self.n_train), f"Calibrated on {self.n_calibration:,} nodes.", *self.remarks]

    @staticmethod
    def _within(units: Sequence[str]) -> str:
        return f" in each {' and '.join(units)}" if units else ""


def _nodes(count: int) -> str:
    return "one node" if count == 1 else f"{count:,} nodes"


def by_first_reason(values: Array, masks: Mapping[str, Array]) -> dict[str, Array]:
    """On the host: each of the values that a mask picks, under the first such mask's reason."""
    found, counted = {}, np.zeros(len(values), bool)
    for reason, mask in masks.items():
        if (own := to_host(mask) & ~counted).any():
            found[reason] = values[own]
        counted |= own
    return found


def count_unsupported(fold: Fold) -> dict[str, int]:
    """Each node counts under its first reason."""
    return {
        reason: len(nodes) for reason, nodes in by_first_reason(to_host(fold.nodes.values), fold.unsupported).items()
    }


def left_out_remarks(left_out: Mapping[str, Array]) -> list[str]:
    return [f"Left out {len(ids):,} unlabelled nodes, as {why}: {name_some(ids)}." for why, ids in left_out.items()]
