"""Predictions made elsewhere, in the place of a model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.errors import InputError, name_some
from gpucp.ids import NodeIds

# Joins one value per row of the node table, or a column by name, to the graph's nodes.
Join = Callable[[Any], Array]


@dataclass(eq=False)
class Predictions:
    """The output of a model that was trained outside gpucp, such as a GNN or XGBoost.

    `values` is given as `y` is: an array, a Series, a dict or a column name. For a classifier it is a
    matrix of probabilities, or a list of columns, in the order of the sorted classes. The "normalised"
    score also needs `spread`, and "cqr" needs `lower` and `upper`.

    `trained_on` names every node whose target the model has seen, also for validation or early
    stopping: a list of ids, a boolean mask or the name of a boolean column. They stay out of
    calibration, and every other labelled node of the sample calibrates.
    """

    values: Any
    trained_on: Any
    lower: Any = None
    upper: Any = None
    spread: Any = None

    def __post_init__(self) -> None:
        for field in fields(self):
            if hasattr(value := getattr(self, field.name), "__dlpack__") and not hasattr(value, "to_numpy"):
                setattr(self, field.name, to_host(value))

    def __repr__(self) -> str:
        return f"Predictions({self.values!r})" if isinstance(self.values, str) else "Predictions(...)"

    def regression_columns(self, score: str, join: Join) -> Array:
        needed = {"normalised": ["spread"], "cqr": ["lower", "upper"]}.get(score, [])
        if any(getattr(self, name) is None for name in needed):
            raise InputError(f"the {score} score needs {' and '.join(needed)} with the predictions")
        columns = np.column_stack([join(getattr(self, name)) for name in ["values", *needed]])
        if score == "normalised" and (columns[:, 1] <= 0).any():
            raise InputError("the spread of the predictions must be positive")
        return columns

    def class_columns(self, classes: Any, join: Join) -> Array:
        named = isinstance(self.values, list | tuple) and all(isinstance(name, str) for name in self.values)
        if not named and np.ndim(self.values) != 2:
            raise InputError("a classifier's predictions are a matrix of probabilities, with a column for each class")
        if named:
            given = list(self.values)
        elif hasattr(self.values, "columns"):
            given = [self.values[name] for name in self.values.columns]
        else:
            given = list(np.asarray(self.values).T)
        if len(given) != len(classes):
            raise InputError(f"the predictions have {len(given)} columns for the classes {name_some(classes)}")
        columns = np.column_stack([join(column) for column in given])
        if ((columns < 0) | (columns > 1)).any():
            raise InputError("a classifier's predictions must be probabilities from 0 to 1")
        return columns

    def trained_nodes(self, node_ids: NodeIds, join: Join) -> Array:
        if self.trained_on is None:
            raise InputError("trained_on must name the nodes that the model has seen; pass [] if there are none")
        if not isinstance(self.trained_on, str) and np.asarray(self.trained_on).dtype != bool:
            return node_ids.locate(self.trained_on, "trained_on")
        mask = np.nan_to_num(join(self.trained_on))
        if not np.isin(mask, (0, 1)).all():
            raise InputError(f"trained_on: the column {self.trained_on!r} must hold true and false, or 1 and 0")
        return np.flatnonzero(mask)
