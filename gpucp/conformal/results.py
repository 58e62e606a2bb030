"""What `predict_interval` and `predict_set` return. Every array is on the host."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gpucp.backend import Array
from gpucp.conformal.answer import Answer
from gpucp.conformal.evaluation import Evaluation, Outcomes, Truth
from gpucp.conformal.guarantee import Guarantee
from gpucp.display import Tabular
from gpucp.plots.intervals import plot_intervals
from gpucp.tables.ids import NodeIds
from gpucp.tables.join import values_for

UNSEEN = "or a class not seen"


def escaped(label: Any) -> str:
    """A class as it stands in a set, where a bar parts one from the next."""
    return str(label).replace("|", "\\|")


@dataclass(frozen=True, eq=False, repr=False)
class Unserved(Tabular):
    nodes: Array
    reasons: Array

    def __len__(self) -> int:
        return len(self.nodes)

    def columns(self) -> dict[str, Array]:
        return {"node": self.nodes, "reason": self.reasons}

    def title(self) -> str:
        return f"{len(self):,} unlabelled nodes get no interval or set that rules anything out."


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Tabular):
    """With a tuple of levels, the arrays that depend on the level have a last axis for it."""

    answer: Answer
    confidence_level: float | tuple[float, ...]
    # Whether nothing is ruled out, for each node and level.
    infinite: Array
    prediction: Array

    noun: ClassVar[str]

    def __len__(self) -> int:
        return len(self.nodes)

    @property
    def nodes(self) -> Array:
        return self.answer.nodes

    @property
    def device(self) -> str:
        return self.answer.device

    @property
    def fit(self) -> Guarantee:
        return self.answer.guarantee

    @property
    def n_infinite(self) -> int:
        return int(self.infinite.any(axis=1).sum())

    @property
    def guarantee(self) -> str:
        """What is guaranteed and for which nodes, in a line."""
        return self.fit.statement(self._levels(), self.noun)

    @property
    def caveats(self) -> list[str]:
        """Whatever changes that promise, a line each. They are printed with it."""
        return self.fit.caveats(self._levels(), self.n_infinite)

    @property
    def details(self) -> list[str]:
        """The caveats, then what the fit used and what it left."""
        return [*self.caveats, *self.fit.facts()]

    def unserved(self) -> Unserved:
        """The unlabelled nodes that were left out, or for which nothing is ruled out, each with the reason."""
        explained = np.concatenate([self.nodes[:0], *self.answer.unsupported.values()])
        short = self.nodes[self.infinite.any(axis=1) & (NodeIds(np.sort(explained)).find(self.nodes) < 0)]
        groups = [*self.answer.left_out.items(), *self.answer.unsupported.items()]
        reasons, nodes = zip(*groups, (self.fit.shortage(self._levels()), short), strict=True)
        return Unserved(np.concatenate(nodes), np.repeat(np.array(reasons, object), list(map(len, nodes))))

    def evaluate(self, truth: Any, y: Any = None, *, ids: Any = None, by: Any = None) -> Evaluation:
        """Coverage and width against true values, which may be known for only some of the nodes.

        `truth` is a Series or a dict by id, or an array in the order of `nodes`; or a table, with `y` and `ids` as in
        `fit`. `by` is "degree", "class", a column of that table, or values given as the truth is.
        """
        known = Truth.of(self.nodes, truth, y, ids)
        return Evaluation.of(self._outcomes(known), self._levels(), known, by, self.answer.degrees)

    @abstractmethod
    def _outcomes(self, truth: Truth) -> Outcomes: ...

    def title(self) -> str:
        return "\n".join([self.guarantee, *self.caveats])

    def _levels(self) -> tuple[float, ...]:
        return self.confidence_level if isinstance(self.confidence_level, tuple) else (self.confidence_level,)

    def _by_level(self, **arrays: Array) -> dict[str, Array]:
        if not isinstance(self.confidence_level, tuple):
            return arrays
        levels = enumerate(self.confidence_level)
        return {f"{name}_{level}": values[..., i] for i, level in levels for name, values in arrays.items()}


@dataclass(frozen=True, eq=False, repr=False)
class Intervals(Prediction):
    lower: Array
    upper: Array

    noun = "interval"

    def columns(self) -> dict[str, Array]:
        return {"node": self.nodes, "prediction": self.prediction, **self._by_level(lower=self.lower, upper=self.upper)}

    def _outcomes(self, truth: Truth) -> Outcomes:
        return Outcomes.of_intervals(truth, self.lower, self.upper, self.infinite)

    def plot(self, truth: Any = None, ax: Any = None) -> Any:
        """The intervals in the order of their predictions, against true values: by id, or in the order of `nodes`."""
        known = np.full(len(self), np.nan) if truth is None else values_for(self.nodes, truth, "truth").numbers
        return plot_intervals(self.prediction, self.lower, self.upper, self._levels(), known, ax)


@dataclass(frozen=True, eq=False, repr=False)
class Sets(Prediction):
    """`included` and `p_values` have a row per node and a column per class."""

    classes: Array
    included: Array
    p_values: Array
    # Whether the set also says "or a class not seen".
    unseen: Array

    noun = "set"

    def columns(self) -> dict[str, Array]:
        included = np.concatenate([self.included, self.unseen[:, None]], axis=1)
        sets = {name: self._spell(each) for name, each in self._by_level(set=included).items()}
        p_values = {f"p_{label}": self.p_values[:, i] for i, label in enumerate(self.classes.tolist())}
        return {"node": self.nodes, "prediction": self.prediction, **sets, **p_values}

    def _outcomes(self, truth: Truth) -> Outcomes:
        from gpucp.tables.covariates import spelled

        included = np.concatenate([self.included, self.unseen[:, None]], axis=1)
        return Outcomes.of_sets(truth, spelled(self.classes), included.reshape(*included.shape[:2], -1), self.infinite)

    def _spell(self, included: Array) -> Array:
        """Each set as "{a|b}", spelled once per distinct set."""
        patterns, which = np.unique(included, axis=0, return_inverse=True)
        labels = np.array([*map(escaped, self.classes.tolist()), UNSEEN], object)
        spelled = ["{" + "|".join(labels[pattern]) + "}" for pattern in patterns]
        return np.array(spelled, object)[which.reshape(-1)]
