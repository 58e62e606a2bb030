"""One scikit-learn style estimator: fitting a copy of it, and what its parameters tell."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.errors import InputError


def fit_copy(estimator: Any, X: Any, y: Array, seed: int, settings: dict[str, Any]) -> Any:
    copy = _unfitted_copy(estimator)
    unset = [path for path, value in _parameters(copy).items() if _own_name(path) == "random_state" and value is None]
    if settings := dict.fromkeys(unset, seed) | settings:
        copy.set_params(**settings)
    _explained(copy, f"be fitted to {len(y):,} training rows", lambda: copy.fit(X, y.copy()))
    return copy


def predicted(estimator: Any, method: str, X: Any) -> Array:
    values: Array = _explained(estimator, "predict", lambda: to_host(getattr(estimator, method)(X)).astype(np.float64))
    if not np.isfinite(values).all():
        raise InputError(f"{name_of(estimator)} predicted NaN or an infinite value")
    return values


class FrozenError(InputError):
    """No other form of the table would help."""


def refuse_frozen(estimator: Any, method: str, X: Callable[[], Any], y: Array) -> None:
    """What has learnt from other labels than those it is given may have seen the calibration nodes'."""
    frozen = [part for part in _parts(estimator) if _is_frozen(part)]
    before = None
    with suppress(Exception):  # as it should be: each library has its own error for a model that is not fitted
        before = predicted(_unfitted_copy(estimator), method, X())
    if not frozen and before is not None and np.ptp(y) > 0:
        fits = (fit_copy(estimator, X(), labels, 0, {}) for labels in (y, y.max() - y))
        frozen = [estimator] * all(np.array_equal(predicted(fit, method, X()), before) for fit in fits)
    if frozen:
        raise FrozenError(
            f"{name_of(frozen[0])} ignores fit, so it may have seen the nodes that calibrate it; pass its output as "
            "gpucp.Predictions(values, trained_on=...), which keeps the nodes that it has seen out of calibration"
        )


def has_method(estimator: Any, name: str) -> bool:
    """A stack shows the methods of its default final estimator only once it is fitted."""
    stacks_by_default = getattr(estimator, "final_estimator", "") is None
    return hasattr(type(estimator) if stacks_by_default else estimator, name)


def picks_columns(estimator: Any) -> bool:
    """Whether it has a part that may count on the columns' names or positions."""
    return any(hasattr(part, "transformers") or hasattr(part, "func") for part in _parts(estimator))


def has_own_parts(estimator: Any) -> bool:
    """Whether it has a part from neither scikit-learn nor gpucp, of which nothing is known."""
    return any(type(part).__module__.partition(".")[0] not in ("sklearn", "gpucp") for part in _parts(estimator))


def name_of(estimator: Any) -> str:
    return type(estimator).__name__


def _parts(estimator: Any) -> list[Any]:
    return [part for part in (estimator, *_parameters(estimator).values()) if hasattr(part, "fit")]


def _is_frozen(part: Any) -> bool:
    """A frozen transformer that needed no target, such as a scaler, knows no label."""
    if isinstance(part, type) or not hasattr(part, "__sklearn_clone__") or part.__sklearn_clone__() is not part:
        return False
    return hasattr(part, "predict") or bool(part.__sklearn_tags__().target_tags.required)


def _explained(estimator: Any, action: str, call: Callable[[], Any]) -> Any:
    try:
        return call()
    except ValueError as error:
        raise InputError(f"{name_of(estimator)} could not {action}: {' '.join(str(error).split())}") from error


def _unfitted_copy(estimator: Any) -> Any:
    return estimator.__sklearn_clone__() if hasattr(estimator, "__sklearn_clone__") else deepcopy(estimator)


def quantile_parameter(estimator: Any) -> str:
    """The path of the parameter that sets the level. `alpha` is one only under a quantile loss."""
    parameters = _parameters(estimator)
    for name in ("quantile", "alpha"):
        for path in parameters:
            if _own_name(path) == name:
                prefix = path.removesuffix(name)
                losses = [
                    parameters[prefix + key] for key in ("loss", "objective", "strategy") if prefix + key in parameters
                ]
                if "quantile" in losses or (name == "quantile" and not losses):
                    return path
    raise InputError(
        f"{name_of(estimator)} does not predict quantiles: use a built-in model, QuantileRegressor, "
        "or a gradient boosting regressor with loss='quantile'"
    )


def _parameters(estimator: Any) -> dict[str, Any]:
    return estimator.get_params() if hasattr(estimator, "get_params") else {}


def _own_name(path: str) -> str:
    return path.rpartition("__")[2]
