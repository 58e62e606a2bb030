"""Groups of nodes that are calibrated apart, so that the guarantee holds within each."""

from __future__ import annotations

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.backend.state import stored
from gpucp.conformal.quantiles import lower_quantiles
from gpucp.designs.batch import Batch
from gpucp.designs.data import NodeData, Status
from gpucp.designs.folds import Fold, Folds
from gpucp.errors import InputError

DEGREE_QUARTILES = [Fraction(quarter, 4) for quarter in (1, 2, 3)]


@stored("one group")
@dataclass(frozen=True)
class Groups:
    """As it stands, all nodes are one group. `prepare` and `fit` give copies that have learnt more."""

    count: int = 1

    @staticmethod
    def of(groups: Any) -> Groups:
        if groups is None:
            return Groups()
        named = {"wave": ByWave, "degree": ByDegree}
        return named[groups]() if isinstance(groups, str) and groups in named else ByColumn(given=groups)

    def check(self, batch: Batch, data: NodeData) -> None:
        pass

    def prepare(self, data: NodeData) -> tuple[Groups, NodeData]:
        return self, data

    def prepare_new(self, data: NodeData, given: Any) -> NodeData:
        if given is not None:
            raise InputError("groups cannot be given, as the fit is not grouped by a column", "groups")
        return data

    def fit(self, data: NodeData, batch: Batch, folds: Folds) -> Groups:
        return self

    def codes(self, data: NodeData, fold: Fold) -> Array | None:
        """The group of each node, below `count`."""
        return None

    def are_classes(self, data: NodeData) -> bool:
        """Whether the groups are the target's own values."""
        return False


@stored("groups by wave")
@dataclass(frozen=True)
class ByWave(Groups):
    def check(self, batch: Batch, data: NodeData) -> None:
        if batch.waves is None:
            raise InputError('groups="wave" cannot be used under a walk, which has no waves', 'groups="wave"')

    def fit(self, data: NodeData, batch: Batch, folds: Folds) -> Groups:
        return replace(self, count=int(batch.waves.max()) + 1 if batch.waves is not None and len(batch.waves) else 1)

    def codes(self, data: NodeData, fold: Fold) -> Array | None:
        return fold.waves


@stored("groups by degree")
@dataclass(frozen=True)
class ByDegree(Groups):
    count: int = len(DEGREE_QUARTILES) + 1
    # A row for each replicate.
    cuts: Any = None

    def check(self, batch: Batch, data: NodeData) -> None:
        if not data.has_degrees:
            message = 'groups="degree" needs the graph; group by a column of reported degree bands instead'
            raise InputError(message, 'groups="degree"')

    def fit(self, data: NodeData, batch: Batch, folds: Folds) -> Groups:
        # Members include the test nodes, so calibration and test nodes shape the bands alike.
        reference = folds.calibration.nodes if batch.members is None else batch.members
        return replace(self, cuts=lower_quantiles(reference.gather(data.degrees), DEGREE_QUARTILES))

    def codes(self, data: NodeData, fold: Fold) -> Array:
        above = data.degrees.take(fold.nodes.values)[:, None] > self.cuts.take(fold.nodes.segments(), axis=0)
        bands: Array = above.astype(np.int32).sum(axis=1)
        return bands


@stored("groups by column")
@dataclass(frozen=True)
class ByColumn(Groups):
    """Group 0 is the nodes without a value, and the last is for values first met in new nodes."""

    # A column's name, or values given as the target is.
    given: Any = None
    labels: tuple[str, ...] = ()

    def prepare(self, data: NodeData) -> tuple[Groups, NodeData]:
        labels, codes = _labels_and_codes(data, self.given)
        learnt = ByColumn(len(labels) + 2, self.given if isinstance(self.given, str) else None, tuple(labels))
        return learnt, data.with_columns(groups=codes)

    def prepare_new(self, data: NodeData, given: Any) -> NodeData:
        if given is None and self.given is None:
            raise InputError("this fit's groups were given as values: pass groups= for the new nodes", "groups=")
        labels, codes = _labels_and_codes(data, self.given if given is None else given)
        known = {label: code for code, label in enumerate(self.labels, 1)}
        return data.with_columns(groups=np.array([0, *(known.get(each, self.count - 1) for each in labels)])[codes])

    def codes(self, data: NodeData, fold: Fold) -> Array:
        return data.columns["groups"].take(fold.nodes.values)

    def are_classes(self, data: NodeData) -> bool:
        codes, labelled = to_host(data.columns["groups"]), data.host_status == Status.LABELLED
        pairs = np.unique(np.column_stack([codes[labelled], data.target[labelled]]), axis=0)
        one_to_one = len(pairs) == len(set(pairs[:, 0])) == len(set(pairs[:, 1])) > 1
        return one_to_one and not codes[data.host_status == Status.UNLABELLED].any()


def _labels_and_codes(data: NodeData, given: Any) -> tuple[list[str], Array]:
    from gpucp.tables.covariates import spelled

    column = data.table.column(given, "groups", classify=True)
    return spelled(np.asarray(column.classes)), np.nan_to_num(column.numbers + 1).astype(np.int32)
