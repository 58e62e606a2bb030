"""What the regressor and the classifier share: their settings, `fit`, and being saved."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from fractions import Fraction
from typing import Any, ClassVar, Self

from gpucp.backend import Array
from gpucp.backend.state import State
from gpucp.backend.streams import Streams
from gpucp.conformal.answer import Answer, NewNodes
from gpucp.conformal.files import FORMAT, check_format, import_stored_kinds, write_state
from gpucp.conformal.fitting import fit_sample
from gpucp.conformal.groups import Groups
from gpucp.conformal.output import Output
from gpucp.conformal.pipeline import Pipeline
from gpucp.conformal.quantiles import are_several, exact_level
from gpucp.conformal.scores import Score
from gpucp.conformal.strata import Stratifier
from gpucp.designs.data import NodeData
from gpucp.designs.folds import check_share
from gpucp.designs.sample import Sample
from gpucp.errors import InputError, check_count
from gpucp.features.network import NetworkFeatures
from gpucp.graph.edges import check_flag
from gpucp.graph.graph import Graph
from gpucp.io.files import PathLike
from gpucp.models.base import Model
from gpucp.models.enrichment import Enrichment
from gpucp.models.named import as_model
from gpucp.params import Params
from gpucp.tables.join import Table

MOST_FOLDS = 100


@dataclass(eq=False)
class ConformalEstimator(Params, ABC):
    model: Any = "auto"
    confidence_level: Any = 0.9
    _: KW_ONLY
    score: Any = "auto"
    graph_features: bool | None = None
    degree: bool = False
    embedding: int = 0
    neighbor_covariates: bool = False
    neighbor_labels: bool = False
    groups: Any = None
    train_size: float | None = None
    folds: int | None = None
    skip_absent: bool = False
    random_state: int | None = None

    score_kind: ClassVar[type[Score]]
    classifies: ClassVar[bool]

    @abstractmethod
    def outcomes(self, output: Output, levels: Sequence[Fraction], y: Array) -> tuple[Array, Array]:
        """Whether each test node is covered at each level, and the width of its interval or set."""

    @abstractmethod
    def _checked(self, data: NodeData) -> NodeData:
        """The data, with its target held to the estimator's own settings."""

    @abstractmethod
    def _remember(self, data: NodeData) -> None: ...

    @abstractmethod
    def _automatic_score(self, model: Model) -> Any: ...

    def _stratifier(self) -> Stratifier | None:
        return None

    def fit(self, sample: Sample, X: Any, y: Any, *, ids: Any = None, features: Any = None) -> Self:
        """Train and calibrate on the sample's labelled nodes, and predict the unlabelled ones that it covers.

        X is a frame, an array, a sparse matrix or None, and y a column name, Series, dict or array, with NaN or
        None where the target is missing. `ids` is the column of node ids, or the ids themselves; `features`
        picks the covariates. docs/files.md says how tables are joined to the graph.
        """
        if not isinstance(sample, Sample):
            raise InputError(f"fit takes a sample, as from design.sample(graph), got {type(sample).__name__}")
        table = Table.of(X, y, ids, features)
        sample = sample.beside(table)
        pipeline, data = self.prepare(sample.bind(table, self.classifies))
        self.answer_, new_nodes = fit_sample(pipeline, sample, data, Streams.of(self.random_state))
        self.new_nodes_: NewNodes | None = new_nodes
        self.feature_names_in_ = list(new_nodes.encoder.names)
        self._remember(data)
        return self

    def save(self, path: PathLike) -> None:
        """Write the fit to one file, which `gpucp.load` opens on any device and in any later version."""
        self._require_fit()
        write_state(State.of(self), path)

    @property
    def nodes_(self) -> Array:
        """The ids of the sample's nodes that get an interval or a set."""
        return self.answer_.nodes

    def levels(self, confidence_level: Any = None) -> list[Fraction]:
        given = self.confidence_level if confidence_level is None else confidence_level
        levels = [exact_level(level) for level in (given if are_several(given) else [given])]
        if not levels:
            raise InputError("confidence_level names no level", "confidence_level")
        return levels

    def pipeline(self) -> Pipeline:
        """The settings, checked and turned into the pipeline's parts."""
        model = as_model(self.model)
        score = self._automatic_score(model) if isinstance(self.score, str) and self.score == "auto" else self.score
        share = None if self.train_size is None else check_share("train_size", self.train_size)
        n_folds = None if self.folds is None else check_count("folds", self.folds, 2, MOST_FOLDS)
        if n_folds and share:
            raise InputError("give train_size or folds, not both: with folds every label trains", "train_size", "folds")
        if n_folds and not model.trains:
            raise InputError(
                "folds needs a model that gpucp can train again, unlike predictions made elsewhere", "folds"
            )
        unset = None if model.is_automatic else False
        graph = unset if self.graph_features is None else check_flag("graph_features", self.graph_features)
        return Pipeline(
            model, self.score_kind.of(score),
            NetworkFeatures(self.degree, self.embedding, self.neighbor_covariates, self.neighbor_labels),
            Groups.of(self.groups), self.levels(), share if model.trains and not n_folds else 0,
            self._stratifier(), Enrichment(model.is_automatic, graph), n_folds=n_folds,
        )  # fmt: skip

    def prepare(self, data: NodeData) -> tuple[Pipeline, NodeData]:
        if check_flag("skip_absent", self.skip_absent):
            data = replace(data, skips_absent=True)
        return self.pipeline().prepare(self._checked(data))

    def _answer(self, X: Any, ids: Any, graph: Graph | None, groups: Any) -> Answer:
        self._require_fit()
        if X is None and ids is None:
            if graph is not None or groups is not None:
                raise InputError("graph and groups describe new nodes: name those with X or ids")
            return self.answer_.require_nodes()
        if self.new_nodes_ is None:
            raise InputError(
                "this fit was stored by version 0.1.0, which kept no model: fit again to predict new nodes"
            )
        return self.new_nodes_.answer(X, ids, graph, groups)

    def _named_levels(self, confidence_level: Any) -> Any:
        """The level or levels as numbers."""
        numbers = tuple(map(float, self.levels(confidence_level)))
        return (
            numbers
            if are_several(self.confidence_level if confidence_level is None else confidence_level)
            else numbers[0]
        )

    def _require_fit(self) -> None:
        if not hasattr(self, "answer_"):
            raise InputError("call fit(sample, X, y) first")

    def __getstate__(self) -> dict[str, Any]:
        """A fit is pickled as it is saved, so neither depends on where a class is defined."""
        return {"gpucp_format": FORMAT, **vars(State.of(vars(self)))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state["gpucp_format"])
        import_stored_kinds()
        vars(self).update(State(state["tree"], state["arrays"], state["foreign"]).rebuild())
