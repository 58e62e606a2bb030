"""A model from whatever a user passes as one."""

from __future__ import annotations

from typing import Any

from gpucp.errors import InputError, check_choice
from gpucp.models.auto import Auto
from gpucp.models.base import Model
from gpucp.models.estimators import has_method
from gpucp.models.external import External
from gpucp.models.forest import Forest
from gpucp.models.linear import Linear
from gpucp.models.spline import Spline

MODELS: dict[str, type[Model]] = {"auto": Auto, "linear": Linear, "spline": Spline, "forest": Forest}


def as_model(model: Any) -> Model:
    """From None (auto), a name, a gpucp model, or an estimator with `fit` and `predict`."""
    if model is None or isinstance(model, str):
        return MODELS[check_choice("model", "auto" if model is None else model, MODELS)]()
    if isinstance(model, Model):
        return model
    if isinstance(model, type):
        raise InputError(f"model must be an instance, not a class: pass {model.__name__}()", "model")
    if not hasattr(model, "fit") or not any(has_method(model, name) for name in ("predict", "predict_proba")):
        raise InputError(
            f"model must be one of {', '.join(MODELS)}, a gpucp model, or an estimator with fit and predict, "
            f"got {type(model).__name__}",
            "model",
        )
    return External(model)
