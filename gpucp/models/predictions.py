"""Predictions made elsewhere, in the place of a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.backend.state import stored
from gpucp.designs.data import NodeData
from gpucp.errors import InputError, name_some
from gpucp.features.rows import Rows
from gpucp.models.base import Model, Predictor, Training
from gpucp.models.scales import Scale
from gpucp.tables.frames import as_frame, host_values
from gpucp.tables.ids import is_missing

COLUMNS = ("values", "lower", "upper", "spread")


@stored("predictions")
@dataclass(eq=False)
class Predictions(Model):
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

    trains = False

    def __post_init__(self) -> None:
        for each in fields(self):
            if hasattr(value := getattr(self, each.name), "__dlpack__") and not hasattr(value, "to_numpy"):
                setattr(self, each.name, to_host(value))

    def __repr__(self) -> str:
        return f"Predictions({self.values!r})" if isinstance(self.values, str) else "Predictions(...)"

    def prepare(self, data: NodeData) -> NodeData:
        return replace(self._joined(data), trained_elsewhere=self._trained_nodes(data))

    def prepare_new(self, data: NodeData) -> NodeData:
        given = [getattr(self, name) for name in COLUMNS]
        if not all(each is None or isinstance(each, str | Mapping) or _are_names(each) for each in given):
            raise InputError("this fit's predictions were given as values, so it has none for new nodes: name columns")
        return self._joined(data)

    def can_predict(self, data: NodeData) -> Array:
        gaps: Array = np.isnan(to_host(data.columns["values"]).reshape(data.n_nodes, -1).sum(axis=1))
        return ~gaps

    def learn_mean(self, training: Training) -> Predictor:
        return Given(["values"], training.scale)

    def learn_spread(self, errors: Training) -> Predictor:
        if self.spread is None:
            raise InputError("the normalised score needs spread with the predictions")
        return Given(["spread"])

    def learn_quantiles(self, training: Training, levels: Sequence[float]) -> Predictor:
        if self.lower is None or self.upper is None:
            raise InputError("the cqr score needs lower and upper with the predictions")
        return Given(["lower", "values", "upper"], training.scale)

    def learn_classes(self, training: Training) -> Predictor:
        return Given(["values"])

    def class_shares(self, training: Training) -> Array:
        """As predicted over all nodes."""
        data = training.rows.data
        probabilities = data.device.xp.nan_to_num(data.columns["values"])
        shares: Array = probabilities.sum(axis=0) / data.device.xp.maximum(probabilities.sum(), 1e-300)
        return data.device.asarray(data.device.xp.tile(shares, (len(training.rows.nodes), 1)))

    def bytes_per_training_row(self, n_features: int) -> int:
        return 0

    def _joined(self, data: NodeData) -> NodeData:
        if data.classes is not None:
            return data.with_columns(values=self._probabilities(data, data.classes))
        columns = {
            name: data.table.column(getattr(self, name), "predictions" if name == "values" else name).numbers
            for name in COLUMNS
            if name == "values" or getattr(self, name) is not None
        }
        if (columns.get("spread", np.ones(0)) <= 0).any():
            raise InputError("the spread of the predictions must be positive")
        return data.with_columns(**columns)

    def _probabilities(self, data: NodeData, classes: Array) -> Array:
        named = _are_names(self.values)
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
        columns = np.column_stack([data.table.column(column, "predictions").numbers for column in given])
        if ((columns < 0) | (columns > 1)).any():
            raise InputError("a classifier's predictions must be probabilities from 0 to 1")
        return columns

    def _trained_nodes(self, data: NodeData) -> Array:
        if self.trained_on is None:
            raise InputError(
                "trained_on must name the nodes that the model has seen; pass [] if there are none", "trained_on"
            )
        given = self.trained_on
        if not isinstance(given, str | Mapping) and not _is_mask(given):
            return data.node_ids.locate(given, "trained_on")
        mask = np.nan_to_num(data.table.column(given, "trained_on").numbers)
        if not np.isin(mask, (0, 1)).all():
            raise InputError(
                "trained_on must be a list of ids, or a mask of true and false or of 1 and 0", "trained_on"
            )
        return np.flatnonzero(mask)


@stored("given")
@dataclass(frozen=True)
class Given(Predictor):
    """Reads the columns that `Predictions` joined."""

    columns: Sequence[str]
    scale: Scale = field(default_factory=Scale)

    def predict(self, rows: Rows) -> Array:
        xp, nodes = rows.data.device.xp, rows.nodes.values
        taken = [rows.data.columns[name].take(nodes, axis=0) for name in self.columns]
        values = taken[0] if len(taken) == 1 else xp.stack(taken, axis=1)
        if values.size and np.isnan(float(values.sum())):
            lacking = to_host(nodes)[np.isnan(to_host(values)).reshape(len(nodes), -1).any(axis=1)]
            raise InputError(
                f"the predictions are missing for node {name_some(rows.data.node_ids.take(np.unique(lacking)))}"
            )
        return self.scale.forward(values)


def _are_names(values: Any) -> bool:
    return isinstance(values, list | tuple) and all(isinstance(name, str) for name in values)


def _is_mask(values: Any) -> bool:
    """More than two ids cannot all be 0 or 1 without repeating, so those are a mask too."""
    items = host_values(values, "trained_on")
    if items.ndim != 1 or items.dtype.kind in "US":
        return False
    bits = (is_missing(x) or (isinstance(x, Real | np.bool_) and x in (0, 1)) for x in items.tolist())
    return items.dtype == bool or (len(items) > 2 and all(bits))
