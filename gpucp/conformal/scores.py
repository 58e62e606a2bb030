"""The seam between a conformity score and the pipeline."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from gpucp.backend import Array
from gpucp.backend.streams import Streams
from gpucp.designs.data import NodeData
from gpucp.errors import InputError, check_choice
from gpucp.features.rows import Rows
from gpucp.models.base import Model, Training
from gpucp.params import Params

Kind = TypeVar("Kind", bound="Score")


class View(ABC):
    """What a fitted score makes of some nodes, before their targets are known. A stored dataclass."""

    @abstractmethod
    def scores(self, y: Array) -> Array:
        """Each node's score if its target is `y`. Larger is more surprising."""


class Scorer(ABC):
    """A score with its fitted model, for each replicate. A stored dataclass."""

    @abstractmethod
    def view(self, rows: Rows, streams: Streams) -> View: ...

    def notes(self) -> list[str]:
        """What the fit of a batch of one chose or assumed, a line each."""
        return []


@dataclass(eq=False)
class Score(Params, ABC):
    """A subclass with a `name` can be asked for by that name."""

    name: ClassVar[str]
    # Whether a node's score depends on its neighbours.
    uses_graph: ClassVar[bool] = False
    _named: ClassVar[list[type[Score]]] = []

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            Score._named.append(cls)

    @classmethod
    def by_name(cls: type[Kind]) -> dict[str, type[Kind]]:
        """Of two with one name, the first keeps it."""
        return {kind.name: kind for kind in reversed(Score._named) if issubclass(kind, cls)}

    @classmethod
    def of(cls: type[Kind], score: Any) -> Kind:
        """A score of this kind, from itself or its name."""
        if isinstance(score, cls):
            return score
        if isinstance(score, Score):
            raise InputError(f"score must be a {cls.__name__}, got {type(score).__name__}", "score")
        score = "normalised" if isinstance(score, str) and score == "normalized" else score
        return cls.by_name()[check_choice("score", score, sorted(cls.by_name()))]()

    @property
    def label(self) -> str:
        return getattr(self, "name", type(self).__name__)

    def check(self, data: NodeData) -> None:
        """Refuse settings or data that it cannot use."""

    @abstractmethod
    def as_columns(self, data: NodeData, y: Array) -> Array:
        """Targets as the columns that are averaged over neighbours."""

    @abstractmethod
    def fit(self, model: Model, training: Training, level: float) -> Scorer:
        """`training` has the target as it was given, and `level` is the first that the user named."""
