"""What a fit promises, in words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import ceil

import numpy as np

from gpucp.designs.data import Population, Status
from gpucp.designs.folds import Folds
from gpucp.designs.sample import Sample
from gpucp.designs.walk_folds import Walks
from gpucp.errors import name_some


@dataclass(frozen=True)
class Guarantee:
    scope: str
    # None for a design with a finite-sample guarantee.
    walk_rule: str | None
    grouped: bool
    n_train: int
    n_calibration: int
    n_predicted: int
    # Unlabelled nodes of which the design says nothing.
    n_outside: int
    covariates: tuple[str, ...]
    left_out: tuple[str, ...]
    effective_visits: float
    r_hat: float

    @classmethod
    def of(cls, sample: Sample, population: Population, folds: Folds, grouped: bool, left_out: list[str]) -> Guarantee:
        n_train, n_calibration, n_test = (len(f.nodes.values) for f in (folds.train, folds.calibration, folds.test))
        n_outside = int((population.status == int(Status.UNLABELLED)).sum()) - n_test
        rule, effective, r_hat = None, np.nan, np.nan
        if isinstance(sample.batch, Walks):
            rule = sample.batch.rule
            effective, r_hat = (float(values[0]) for values in sample.batch.mixing(population.bounded_target))
        return cls(
            sample.scope, rule, grouped, n_train, n_calibration, n_test, n_outside,
            tuple(population.table.feature_names), tuple(left_out), effective, r_hat,
        )  # fmt: skip

    def statement(self, levels: Sequence[float], noun: str) -> str:
        """One line: what is guaranteed, and for which nodes."""
        chance = " / ".join(f"{100 * level:.10g}%" for level in levels)
        within = " in each group" if self.grouped else ""
        if self.walk_rule is None:
            return (
                f"The {noun}s of the {self.n_predicted:,} unlabelled members of {self.scope} cover at least "
                f"{chance} of them{within} on average, provided that being unlabelled is unrelated to their values."
            )
        nodes = f"The {noun}s of the {self.n_predicted:,} unlabelled nodes that {self.scope} could reach but missed"
        if self.walk_rule != "default":
            return f"{nodes} aim at {chance}, but the {self.walk_rule} rule guarantees nothing for them."
        return (
            f"{nodes} cover about {chance} of them{within}: an approximate guarantee that needs the walk to mix well."
        )

    def details(self, levels: Sequence[float], n_infinite: int) -> list[str]:
        """Lines on what the fit used and what it left."""
        lines = [f"Calibrated on {self.n_calibration:,} nodes."]
        if self.n_train:
            lines.insert(
                0, f"Trained on {self.n_train:,} nodes. Covariates: {name_some(self.covariates, 8) or 'none'}."
            )
        if self.left_out:
            lines.append(
                f"Not used, being missing unevenly for labelled and unlabelled nodes: {name_some(self.left_out)}."
            )
        if not self.n_predicted:
            lines.append("No node that the design covers has a missing target, so there is nothing to predict.")
        if self.n_outside:
            lines.append(f"The design says nothing of {self.n_outside:,} other unlabelled nodes, which are left out.")
        if not np.isnan(self.r_hat):
            advice = " The walk has not mixed: run it for longer." if self.r_hat > 1.1 else ""
            lines.append(f"Effective visits {self.effective_visits:,.0f}, split R-hat {self.r_hat:.3f}.{advice}")
        if n_infinite:
            level = Fraction(str(max(levels)))
            needed = f"at least {ceil(level / (1 - level)):,} calibration nodes{' in each group' * self.grouped}"
            cause = needed if self.walk_rule is None else "a longer walk, most of all for nodes of low degree"
            lines.append(f"For {n_infinite:,} nodes nothing can be ruled out: that takes {cause}.")
        return lines
