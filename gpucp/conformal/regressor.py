"""Prediction intervals for a numeric target."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np

from gpucp.backend import Array, device_of
from gpucp.backend.state import stored
from gpucp.conformal.adaptive import AdaptiveInterval
from gpucp.conformal.estimator import ConformalEstimator
from gpucp.conformal.interval_scores import IntervalScore
from gpucp.conformal.output import Output
from gpucp.conformal.results import Intervals
from gpucp.designs.data import NodeData
from gpucp.errors import InputError, name_some
from gpucp.graph.graph import Graph
from gpucp.models.base import Model
from gpucp.tables.frames import host_values


@stored("regressor")
@dataclass(eq=False)
class ConformalRegressor(ConformalEstimator):
    """Split conformal intervals that respect the design of the sample.

    model: "auto", `Linear()`, `Spline()`, `Forest()`, any scikit-learn regressor, or `Predictions`.
    confidence_level: a level such as 0.9, or several.
    score: "adaptive", "absolute", "log" (for counts), "normalised" or "cqr". "auto" is the first for the
        automatic model, and the second for any other.
    graph_features: degree, PageRank, neighbours' covariates and diffused training labels, from the whole graph.
        By default only the automatic model has them.
    degree, embedding, neighbor_covariates, neighbor_labels: features from the subgraph that the members
        induce. `embedding` is a number of dimensions.
    groups: calibrate within each "wave", each "degree" quartile, or each value of a column.
    train_size: the share of the labelled nodes that trains the model. The rest calibrate. By default half
        train, or for the automatic model all that calibration does not need.
    folds: cross-validate in so many folds (CV+), so that every label trains and calibrates. The result is steadier,
        and its guarantee weaker.
    skip_absent: go on without the sampled nodes that the table has no row for.
    bounds: the (least, greatest) value that the target can take, either of them None.
    """

    _: KW_ONLY
    bounds: tuple[float | None, float | None] | None = None

    score_kind = IntervalScore
    classifies = False

    def predict_interval(
        self, confidence_level: Any = None, *, X: Any = None, ids: Any = None, graph: Graph | None = None,
        groups: Any = None,
    ) -> Intervals:  # fmt: skip
        """Intervals for the unlabelled nodes that the design covers, at the fitted level or at others.

        With X or `ids`, they are for those rows instead, without a refit. `graph` must hold these nodes where the
        design or the features need their ties, and `groups` their groups where the fit's were given as values.
        """
        answer, levels = self._answer(X, ids, graph, groups), self._named_levels(confidence_level)
        lower, upper, infinite = answer.output.limits(self.levels(confidence_level))
        lower, upper, prediction = (
            np.clip(each, *self.bounds_) for each in (lower, upper, answer.output.predictions())
        )
        if not isinstance(levels, tuple):
            lower, upper = lower[:, 0], upper[:, 0]
        return Intervals(answer, levels, infinite, prediction, lower, upper)

    def outcomes(self, output: Output, levels: Sequence[Fraction], y: Array) -> tuple[Array, Array]:
        xp, (lower, upper, infinite) = device_of(y).xp, output.limits(levels)
        lower, upper = (xp.clip(limit, *self._bounds()) for limit in (lower, upper))
        # Bounds can make the interval of an infinite threshold finite, but it still says nothing.
        uninformative = infinite | xp.isinf(upper)
        widths = xp.where(uninformative, np.inf, upper - xp.where(uninformative, 0, lower))
        return (lower <= y[:, None]) & (y[:, None] <= upper), widths

    def _automatic_score(self, model: Model) -> Any:
        return AdaptiveInterval() if model.is_automatic else "absolute"

    def _remember(self, data: NodeData) -> None:
        self.bounds_ = self._bounds()

    def _bounds(self) -> tuple[float, float]:
        given: Any = (None, None) if self.bounds is None else self.bounds
        is_pair = host_values(given, "bounds").shape == (2,)
        if is_pair and all(bound is None or (isinstance(bound, Real) and _fits_float(bound)) for bound in given):
            least, greatest = -np.inf if given[0] is None else given[0], np.inf if given[1] is None else given[1]
            if not least < greatest:
                raise InputError(f"bounds must be in rising order, got {least} and {greatest}", "bounds")
            return float(least), float(greatest)
        raise InputError(f"bounds must be (least, greatest), either of them None, got {self.bounds!r}", "bounds")

    def _checked(self, data: NodeData) -> NodeData:
        least, greatest = self._bounds()
        if len(outside := data.node_ids.values[(data.target < least) | (data.target > greatest)]):
            raise InputError(f"the target is outside the bounds {self.bounds} at node {name_some(outside)}")
        return data


ConformalRegressor.__module__ = "gpucp"  # the name under which it is pickled


def _fits_float(number: Any) -> bool:
    return not isinstance(number, int) or number.bit_length() < 1024
