"""Predictions made elsewhere, in the place of a model."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.errors import InputError, name_some
from gpucp.tables.frames import as_frame, host_values
from gpucp.tables.ids import NodeIds
from gpucp.tables.join import NodeTable, join_nodes

# Joins values that are given as `y` is to the graph's nodes. It also takes the argument's name.
Join = Callable[[Any, str], Array]


def join_values(node_ids: NodeIds, X: Any, values: Any, ids: Any, name: str, classify: bool = False) -> NodeTable:
    """Join another argument as the target is joined, with errors that name it."""
    try:
        return join_nodes(node_ids, X, values, ids=ids, features=[], classify=classify)
    except InputError as error:
        raise InputError(re.sub(r"^target\b|^y\b|(?<=of )y\b|the target( 'y')?", name, str(error))) from error


@dataclass(eq=False)
class Predictions:
    """The output of a model that was trained outside gpucp, such as a GNN or XGBoost.

    `values` is given as `y` is: an array, a Series, a dict or a column name. For a classifier it is a
    matrix of probabilities, or a list of columns, named as the classes are or else in their order. The "normalised"
    score also needs `spread`, and "cqr" needs `lower` and `upper`.

    `trained_on` names every node whose target the model has seen, also for validation or early
    stopping: a list of ids, or a mask that is given as `y` is. They stay out of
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
        columns = np.column_stack(
            [join(self.values, "predictions"), *(join(getattr(self, name), name) for name in needed)]
        )
        if score == "normalised" and (columns[:, 1] <= 0).any():
            raise InputError("the spread of the predictions must be positive")
        return columns

    def class_columns(self, classes: Any, join: Join) -> Array:
        named = isinstance(self.values, list | tuple) and all(isinstance(name, str) for name in self.values)
        frame = as_frame(self.values) if hasattr(type(self.values), "columns") else None
        if not named and frame is None and host_values(self.values, "predictions").ndim != 2:
            raise InputError("a classifier's predictions are a matrix of probabilities, with a column for each class")
        names = list(self.values if named else frame.names if frame else ())
        labels = [str(label) for label in classes.tolist()]
        if sorted(map(str, names)) == sorted(labels):
            names.sort(key=lambda name: labels.index(str(name)))
        given = names if named else list(map(frame.native, names) if frame else np.asarray(self.values).T)
        if len(given) != len(classes):
            raise InputError(f"the predictions have {len(given)} columns for the classes {name_some(classes)}")
        columns = np.column_stack([join(column, "predictions") for column in given])
        if ((columns < 0) | (columns > 1)).any():
            raise InputError("a classifier's predictions must be probabilities from 0 to 1")
        return columns

    def trained_nodes(self, node_ids: NodeIds, join: Join) -> Array:
        if self.trained_on is None:
            raise InputError("trained_on must name the nodes that the model has seen; pass [] if there are none")
        given = self.trained_on
        if not isinstance(given, str | Mapping) and not _is_mask(given):
            return node_ids.locate(given, "trained_on")
        mask = np.nan_to_num(join(given, "trained_on"))
        if not np.isin(mask, (0, 1)).all():
            raise InputError("trained_on must be a list of ids, or a mask of true and false or of 1 and 0")
        return np.flatnonzero(mask)


def _is_mask(values: Any) -> bool:
    """More than two ids cannot all be 0 or 1 without repeating, so those are a mask too."""
    from gpucp.tables.arrow import is_missing

    items = host_values(values, "trained_on")
    if items.ndim != 1 or items.dtype.kind in "US":
        return False
    bits = (is_missing(x) or (isinstance(x, Real | np.bool_) and x in (0, 1)) for x in items.tolist())
    return items.dtype == bool or (len(items) > 2 and all(bits))
