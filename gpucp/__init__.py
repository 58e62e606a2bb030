"""Conformal prediction intervals for ego, snowball and random-walk samples of a network."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that `gpucp --help` does not wait for NumPy.
_HOMES = {
    "ConformalClassifier": "classifier",
    "ConformalRegressor": "regressor",
    "ConvergenceError": "errors",
    "DeviceError": "errors",
    "Ego": "designs",
    "Forest": "models.forest",
    "Graph": "graph",
    "InputError": "errors",
    "Linear": "models.linear",
    "RandomWalk": "designs",
    "Snowball": "designs",
    "Spline": "models.spline",
    "Uniform": "designs",
    "conformal_quantile": "conformal.quantiles",
    "induced_subgraphs": "subgraphs",
    "random_walks": "sampling.walks",
    "read_graph": "io.graphs",
    "spectral_embedding": "embedding",
    "study": "studies",
    "top_referrals": "sampling.referrals",
    "waves": "sampling.waves",
}
__all__ = sorted(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "datasets":
            return import_module("gpucp.datasets")
        if name not in _HOMES:
            raise AttributeError(f"module 'gpucp' has no attribute {name!r}")
        return getattr(import_module(f"gpucp.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "datasets"]
