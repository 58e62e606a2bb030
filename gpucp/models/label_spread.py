"""Training labels as features: what a model without them gets wrong, diffused over the graph.

A training node sees only the labels outside its own part, one of PARTS. Leaving out just its own would
betray it wherever many nodes share their neighbours: the mean of the others falls exactly as its own label rises.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpucp.backend import Array, device_of
from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored
from gpucp.features.rows import by_row, column_means
from gpucp.features.surroundings import degrees_of
from gpucp.graph.csr import Csr
from gpucp.graph.diffusion import Sources, diffuse, neighbor_means

PARTS, GOLDEN = 8, 2654435769
# Labels travel further where there are few ties: about this over the mean degree, in steps.
TIES_TO_CROSS, MOST_STEPS = 120, 12
# A mean of errors is shrunk as if it also held this share of the usual weight of labels, with no error.
SHRINKAGE = 0.5
LEAST_WEIGHT = 0.1


def steps_for(ties: Csr) -> int:
    n_nodes = len(ties.indptr) - 1
    return min(max(round(TIES_TO_CROSS * n_nodes / max(len(ties.indices), 1)), 2), MOST_STEPS)


def parts_of(nodes: Array) -> Array:
    """Scattered by the golden ratio. They are the same under every random state, which makes fits more alike."""
    parts: Array = (nodes.astype(np.int64) * GOLDEN % 2**32 * PARTS // 2**32).astype(np.int32)
    return parts


@stored("label spread")
@dataclass(frozen=True)
class LabelSpread:
    """Near and then far: each column of errors, and the weight of the labels that they came from."""

    # For each replicate, as `diffuse` leaves them.
    fields: Array
    # For each replicate, near and far.
    usual_weights: Array

    @classmethod
    def of(cls, ties: Csr, train: Ragged, errors: Array) -> tuple[LabelSpread, Array]:
        """Also the columns of the training rows."""
        xp = train.device.xp
        parts = parts_of(train.values)
        values = xp.concatenate([_centred_in_parts(train, errors, parts), xp.ones((len(errors), 1))], axis=1)
        # With the roots, a label counts for less at a hub, at either end of its way.
        roots = _root_degrees(ties, train)
        fields, sums = diffuse(ties, Sources(train, values / roots, parts, PARTS), steps_for(ties))
        sums = (sums * roots).reshape(len(sums), 2, values.shape[1])
        usual = column_means(train.with_values(train.device.asarray(sums[:, :, -1])))
        spread = cls(fields, xp.where(usual > 0, usual, np.inf))
        return spread, spread._columns(sums, train)

    def names(self) -> list[str]:
        n_columns = self.fields.shape[2] // 2 - 1
        errors = [f"errors_{i}" for i in range(n_columns)] if n_columns > 1 else ["errors"]
        return [f"{name}_{reach}" for reach in ("near", "far") for name in (*errors, "labels")]

    def at(self, ties: Csr, nodes: Ragged) -> Array:
        """The columns of nodes that did not train."""
        sums = neighbor_means(ties, self.fields, nodes) * (_root_degrees(ties, nodes) * (1 - 1 / PARTS))
        return self._columns(sums.reshape(len(sums), 2, sums.shape[1] // 2), nodes)

    def _columns(self, sums: Array, nodes: Ragged) -> Array:
        xp = nodes.device.xp
        relative = sums / by_row(self.usual_weights, nodes)[:, :, None]
        errors, weights = relative[:, :, :-1], relative[:, :, -1:]
        both = xp.concatenate([errors / (weights + SHRINKAGE), xp.log(weights + LEAST_WEIGHT)], axis=2)
        columns: Array = both.reshape(len(both), self.fields.shape[2])
        return columns


def _root_degrees(ties: Csr, nodes: Ragged) -> Array:
    xp = nodes.device.xp
    roots: Array = xp.sqrt(xp.maximum(degrees_of(ties).take(nodes.values, axis=0), 1).astype(np.float64))
    return roots


def _centred_in_parts(train: Ragged, errors: Array, parts: Array) -> Array:
    """Or a part's mean would show in the others', with the opposite sign."""
    xp = device_of(errors).xp
    cells = train.segments().astype(np.int64) * PARTS + parts
    order = xp.argsort(cells, kind="stable")
    offsets = xp.searchsorted(cells.take(order), xp.arange(len(train) * PARTS + 1))
    centred: Array = errors - column_means(Ragged(offsets, errors.take(order, axis=0))).take(cells, axis=0)
    return centred
