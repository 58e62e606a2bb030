"""Reads format 1: estimators that version 0.1.0 pickled. They keep their own nodes' results, and no model."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np

from gpucp.backend.ragged import Ragged
from gpucp.backend.state import KINDS
from gpucp.conformal.answer import Answer
from gpucp.conformal.calibration import Calibration, Tests
from gpucp.conformal.classifier import ConformalClassifier
from gpucp.conformal.guarantee import Guarantee
from gpucp.conformal.interval_scores import Band
from gpucp.conformal.output import SplitOutput
from gpucp.conformal.regressor import ConformalRegressor
from gpucp.conformal.screening import FOR_LABELLED, Screening
from gpucp.conformal.set_scores import ClassScores
from gpucp.conformal.strata import Strata
from gpucp.conformal.unpickling import Unpickler
from gpucp.designs.promise import APPROXIMATE, EXACT, NONE, Promise
from gpucp.models.scales import LogScale, Scale

RECORDS = {
    ("gpucp.regressor", "ConformalRegressor"), ("gpucp.classifier", "ConformalClassifier"),
    ("gpucp.classifier", "ClassOutput"), ("gpucp.conformal.calibration", "Calibration"), ("gpucp.ragged", "Ragged"),
    ("gpucp.conformal.scores", "Band"), ("gpucp.guarantee", "Guarantee"),
}  # fmt: skip
# Classes that have the same fields now.
KEPT = {("gpucp.predictions", "Predictions"): "predictions"}


class Record(SimpleNamespace):
    """The attributes of an object whose class is gone."""


class _Reader(Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in RECORDS:
            return Record
        if (module, name) == ("gpucp.models.least_squares", "Loss"):
            return int
        return KINDS[KEPT[module, name]] if (module, name) in KEPT else super().find_class(module, name)


def read_pickle(content: bytes, trust: bool) -> Any:
    old = _Reader(content, trust).load()
    if not isinstance(old, Record):
        return old
    settings = {name: value for name, value in vars(old).items() if not name.endswith("_")}
    settings["model"] = "linear" if old.model is None else old.model
    is_classifier = "classes" in settings
    estimator = ConformalClassifier(**settings, per_class=False) if is_classifier else ConformalRegressor(**settings)
    if hasattr(old, "calibration_"):
        output = _sets(old) if is_classifier else _intervals(old)
        learnt = {
            name: getattr(old, name) for name in ("feature_names_in_", "classes_", "bounds_") if hasattr(old, name)
        }
        vars(estimator).update(learnt, answer_=Answer(old.nodes_, output, _guarantee(old.guarantee_), old.device_))
        vars(estimator).update({"has_unseen_": False} if is_classifier else {}, new_nodes_=None)
    return estimator


def _calibration(old: Record) -> Calibration:
    return Calibration(Ragged(old.scores.offsets, old.scores.values), [old.weights])


def _intervals(old: Record) -> SplitOutput:
    band, judged = old.output_, old.calibration_
    view = Band(band.centre, band.low, band.high, band.scale, LogScale() if old.score_ == "log" else Scale())
    return SplitOutput(view, _calibration(judged), Tests(judged.test_segments, [judged.test_weights]))


def _sets(old: Record) -> SplitOutput:
    """One stratum, and no class beyond those listed."""
    judged, scores = old.calibration_, np.pad(old.output_.scores, [(0, 0), (0, 1)])
    listed = np.arange(scores.shape[1])[None] < len(old.classes_)
    tests = Tests(np.repeat(judged.test_segments[:, None], scores.shape[1], axis=1), [judged.test_weights])
    strata = Strata(1, np.zeros(listed.shape, np.int32), listed, listed)
    view = ClassScores(old.output_.likeliest, scores)
    return SplitOutput(view, _calibration(judged), tests, strata, np.zeros(len(scores), np.int32))


def _guarantee(old: Record) -> Guarantee:
    """In the words of that version, whose rules made the fit."""
    missed, remedy = f"unlabelled nodes that {old.scope} could reach but missed", "a longer walk"
    if old.walk_rule is None:
        condition = " on average, provided that being unlabelled is unrelated to their values"
        promise = Promise(f"unlabelled members of {old.scope}", EXACT, condition)
    elif old.walk_rule == "default":
        promise = Promise(missed, APPROXIMATE, ": an approximate guarantee that needs the walk to mix well", remedy)
    else:
        promise = Promise(missed, NONE, f", but the {old.walk_rule} rule guarantees nothing for them", remedy)
    mixing = (
        [] if np.isnan(old.r_hat) else [f"Effective visits {old.effective_visits:,.0f}, split R-hat {old.r_hat:.3f}."]
    )
    return Guarantee(
        promise, ("group",) * old.grouped, old.n_train, old.n_calibration, old.n_predicted, old.covariates,
        tuple(Screening(dict.fromkeys(old.left_out, FOR_LABELLED)).notes()),
        (*mixing, *[f"The design says nothing of {old.n_outside:,} other unlabelled nodes."] * (old.n_outside > 0)),
    )  # fmt: skip
