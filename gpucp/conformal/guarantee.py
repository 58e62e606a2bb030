"""What a fit promises, in words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from gpucp.backend import to_host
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
            groups = self._within([unit for unit in self.within if unit == "group"])
            needed = f"at least {fewest_for(Fraction(str(max(levels)))):,} calibration nodes{groups}"
            reasons[f"that takes {self.promise.remedy or needed}"] = rest
        infinite = [f"For {count:,} nodes nothing can be ruled out: {reason}." for reason, count in reasons.items()]
        return [*self.warnings, *infinite]

    def facts(self) -> list[str]:
        """Lines on what the fit used and what it left."""
        trained = f"Trained on {self.n_train:,} nodes. Covariates: {name_some(self.covariates, 8) or 'none'}."
        return [*[trained] * bool(self.n_train), f"Calibrated on {self.n_calibration:,} nodes.", *self.remarks]

    @staticmethod
    def _within(units: Sequence[str]) -> str:
        return f" in each {' and '.join(units)}" if units else ""


def count_unsupported(fold: Fold) -> dict[str, int]:
    """Each node counts under its first reason."""
    counts, counted = {}, np.zeros(len(fold.nodes.values), bool)
    for reason, mask in fold.unsupported.items():
        if count := np.count_nonzero(to_host(mask) & ~counted):
            counts[reason] = int(count)
        counted |= to_host(mask)
    return counts


def scope_remarks(n_predicted: int, n_outside: int) -> list[str]:
    lines = [f"The design says nothing of {n_outside:,} other unlabelled nodes, which are left out."] * (n_outside > 0)
    return lines + ["No node that the design covers has a missing target, so there is nothing to predict."] * (
        not n_predicted
    )
