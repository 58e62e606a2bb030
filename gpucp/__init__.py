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
    "Predictions": "predictions",
    "RandomWalk": "designs",
    "Snowball": "designs",
    "Spline": "models.spline",
    "Uniform": "designs",
    "conformal_quantile": "conformal.quantiles",
    "induced_subgraphs": "subgraphs",
    "random_walks": "sampling.walks",
    "read_crawl": "crawls",
    "read_graph": "io.graphs",
    "read_survey": "surveys",
    "read_table": "io.tables",
    "read_trace": "crawls",
    "spectral_embedding": "embedding",
    "study": "studies",
    "top_referrals": "sampling.referrals",
    "waves": "sampling.waves",
}
__all__ = sorted(_HOMES)

if TYPE_CHECKING:
    from gpucp import datasets as datasets
    from gpucp.classifier import ConformalClassifier as ConformalClassifier
    from gpucp.conformal.quantiles import conformal_quantile as conformal_quantile
    from gpucp.crawls import read_crawl as read_crawl
    from gpucp.crawls import read_trace as read_trace
    from gpucp.designs import Ego as Ego
    from gpucp.designs import RandomWalk as RandomWalk
    from gpucp.designs import Snowball as Snowball
    from gpucp.designs import Uniform as Uniform
    from gpucp.embedding import spectral_embedding as spectral_embedding
    from gpucp.errors import ConvergenceError as ConvergenceError
    from gpucp.errors import DeviceError as DeviceError
    from gpucp.errors import InputError as InputError
    from gpucp.graph import Graph as Graph
    from gpucp.io.graphs import read_graph as read_graph
    from gpucp.io.tables import read_table as read_table
    from gpucp.models.forest import Forest as Forest
    from gpucp.models.linear import Linear as Linear
    from gpucp.models.spline import Spline as Spline
    from gpucp.predictions import Predictions as Predictions
    from gpucp.regressor import ConformalRegressor as ConformalRegressor
    from gpucp.sampling.referrals import top_referrals as top_referrals
    from gpucp.sampling.walks import random_walks as random_walks
    from gpucp.sampling.waves import waves as waves
    from gpucp.studies import study as study
    from gpucp.subgraphs import induced_subgraphs as induced_subgraphs
    from gpucp.surveys import read_survey as read_survey
else:

    def __getattr__(name: str) -> Any:
        if name == "datasets":
            return import_module("gpucp.datasets")
        if name not in _HOMES:
            raise AttributeError(f"module 'gpucp' has no attribute {name!r}")
        return getattr(import_module(f"gpucp.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "datasets"]
