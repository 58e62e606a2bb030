"""Prediction sets for a class label."""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import KW_ONLY, dataclass, replace
from fractions import Fraction
from numbers import Real
from typing import Any, cast

import numpy as np

from gpucp.backend import Array, device_of
from gpucp.backend.state import stored
from gpucp.conformal import diffused  # noqa: F401  so that its score is known by name
from gpucp.conformal.estimator import ConformalEstimator
from gpucp.conformal.guarantee import Guarantee
from gpucp.conformal.output import Output
from gpucp.conformal.results import Sets
from gpucp.conformal.set_scores import SetScore, own_columns
from gpucp.conformal.strata import Strata, Stratifier, fewest_for
from gpucp.designs.data import NodeData
from gpucp.errors import InputError, name_some
from gpucp.graph.edges import check_flag
from gpucp.graph.graph import Graph
from gpucp.models.base import Model
from gpucp.tables.frames import host_values


@stored("classifier")
@dataclass(eq=False)
class ConformalClassifier(ConformalEstimator):
    """Split conformal prediction sets. The parameters are those of `ConformalRegressor`, except:

    score: "lac" (as "auto" is), for the smallest sets, or "aps", whose coverage is more even. "raps" is "aps" with
        smaller sets where there are many classes, and "daps" where neighbours tend to share a class.
    per_class: calibrate each class by itself, so that rare ones are covered too. Those too rare share a threshold.
    classes: every class that a node can have, in order. Without it a set can say "or a class not seen".
    """

    _: KW_ONLY
    per_class: bool = True
    classes: Any = None

    score_kind = SetScore
    classifies = True

    def predict_set(
        self, confidence_level: Any = None, *, X: Any = None, ids: Any = None, graph: Graph | None = None,
        groups: Any = None,
    ) -> Sets:  # fmt: skip
        """Sets, with a p-value for each class. The arguments are as for `ConformalRegressor.predict_interval`."""
        answer, levels = self._answer(X, ids, graph, groups), self._named_levels(confidence_level)
        output, exact = answer.output, self.levels(confidence_level)
        conforming, unbounded = output.conforming(exact)
        (included, infinite), p_values = _included(output, conforming, unbounded), output.p_values()
        p_values[~_by_node(output, "plausible") & ~infinite.min(axis=1, keepdims=True)] = 0
        if not isinstance(levels, tuple):
            included = included[:, :, 0]
        guarantee = self._qualified(answer.guarantee, output, unbounded[~infinite.any(axis=1)], max(exact))
        return Sets(
            replace(answer, guarantee=guarantee), levels, infinite, self.classes_[output.likeliest()], self.classes_,
            included[:, :-1], p_values[:, :-1], included[:, -1] & self.has_unseen_,
        )  # fmt: skip

    def predict_p_values(self) -> Array:
        """A row for each of `nodes_` and a column for each of `classes_`."""
        return self.predict_set().p_values

    def outcomes(self, output: Output, levels: Sequence[Fraction], y: Array) -> tuple[Array, Array]:
        """A class that the replicate has not seen is covered by "or a class not seen", and adds nothing to a size."""
        included, infinite = _included(output, *output.conforming(levels))
        sizes = (included & _by_node(output, "seen")[:, :, None]).astype(np.float64).sum(axis=1)
        return own_columns(included, y), device_of(y).xp.where(infinite, np.inf, sizes)

    def _qualified(self, guarantee: Guarantee, output: Output, unbounded: Array, level: Fraction) -> Guarantee:
        strata, lines, within = cast(Strata, output.strata), [], guarantee.within
        pooled = self.classes_[(strata.of_class[0] == len(self.classes_))[:-1] & strata.seen[0, :-1]]
        if len(pooled) > 1:
            within = tuple("class that is not too rare" if unit == "class" else unit for unit in within)
            lines.append(f"Too rare to calibrate alone, and so covered only on average together: {name_some(pooled)}.")
        always = self.classes_[(unbounded.any(axis=2).all(axis=0) & strata.plausible[0])[:-1]]
        if len(unbounded) and len(always):
            needed = guarantee.promise.remedy or f"at least {fewest_for(level):,} calibration nodes of a class"
            lines.append(f"In every set: {name_some(always)}. Ruling one out takes {needed}.")
        return replace(guarantee, within=within, warnings=(*guarantee.warnings, *lines))

    def _automatic_score(self, model: Model) -> Any:
        return "lac"

    def _stratifier(self) -> Stratifier:
        return Stratifier(check_flag("per_class", self.per_class), self.classes is not None)

    def _remember(self, data: NodeData) -> None:
        self.classes_, self.has_unseen_ = np.asarray(data.classes), self.classes is None

    def _checked(self, data: NodeData) -> NodeData:
        if self.classes is None:
            return data
        given: Any = sorted(self.classes, key=str) if isinstance(self.classes, Set) else self.classes
        classes = np.asarray(given, object).tolist() if host_values(given, "classes").ndim == 1 else []
        are_labels = all(isinstance(label, str | Real | np.bool_) and label == label for label in classes)
        if not classes or not are_labels or len(set(classes)) < len(classes):
            raise InputError(f"classes must be a list of distinct labels, got {self.classes!r}", "classes")
        seen = np.asarray(data.classes).tolist()
        if all(isinstance(label, str) for label in classes):  # as the command gives them
            classes = _retyped(classes, np.asarray(data.classes))
        if unknown := [label for label in seen if label not in classes]:
            raise InputError(f"classes lacks {name_some(unknown)}, which the target has", "classes")
        codes, known = data.target.copy(), ~np.isnan(data.target)
        codes[known] = np.array([classes.index(label) for label in seen])[data.target[known].astype(np.int64)]
        return replace(data, target=codes, classes=np.array(classes))


ConformalClassifier.__module__ = "gpucp"  # the name under which it is pickled


def _retyped(names: list[str], seen: Array) -> list[Any]:
    """Classes given as text, in the type of the target's if they all read as one."""
    if seen.dtype == bool and {name.lower() for name in names} <= {"true", "false"}:
        return [name.lower() == "true" for name in names]
    if seen.dtype.kind in "iu" and all(name.removeprefix("-").isdecimal() for name in names):
        return [int(name) for name in names]
    return names


def _included(output: Output, conforming: Array, unbounded: Array) -> tuple[Array, Array]:
    """Whether each node's set holds each class at each level, and whether it rules nothing out at each level."""
    plausible = _by_node(output, "plausible")[:, :, None]
    infinite = (plausible & ~unbounded).view(np.uint8).max(axis=1) == 0
    return conforming & (plausible | infinite[:, None, :]), infinite


def _by_node(output: Output, field: str) -> Array:
    by_node: Array = getattr(output.strata, field).take(output.replicates, axis=0)
    return by_node
