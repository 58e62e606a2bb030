"""Covariates that would break the guarantee: those made from the target, or known only where it is.

Such a column tells the truth about labelled nodes, and holds a gap or a filler for the rest. On the host.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.backend.streams import Streams
from gpucp.conformal.arithmetic import Identity, identities
from gpucp.conformal.differences import differ_in, mid_ranks
from gpucp.designs.data import NodeData
from gpucp.designs.folds import Fold
from gpucp.errors import name_some
from gpucp.tables.matrix import as_dense

FROM_TARGET = "made from the target"
WITH_TARGET = "a formula of the target and each other that fails for the unlabelled nodes"
FOR_LABELLED = "known mostly for labelled nodes"
# Fewer labels than this can follow a covariate by chance.
FEWEST_TO_TELL = 30
# So can a column with fewer values than this beside its commonest.
FEWEST_UNUSUAL = 4
MOST_NODES, COLUMNS_AT_A_TIME = 4000, 128
# Standard errors between two shares.
CLEAR_DIFFERENCE = 4.5
NEARLY_ALL = 0.95
# A column with more values than this that is constant for the unlabelled nodes has been filled in.
FEW_VALUES = 10
# Thinning keeps every node above this quantile of the weights.
THINNED_BELOW, FEWEST_TO_ACQUIT = 0.9, 50
# Formulas are sought among so many columns, on so many labelled nodes.
FORMULA_COLUMNS, FORMULA_NODES = 200, 500


@dataclass(frozen=True)
class Screening:
    # The reason for each of the table's columns.
    left_out: Mapping[str, str] = field(default_factory=dict)
    # Those of them that may instead be honest, and explain why labels are missing.
    doubtful: frozenset[str] = frozenset()

    def notes(self) -> list[str]:
        by_reason = {
            why: [name for name in self.left_out if self.left_out[name] == why] for why in self.left_out.values()
        }
        return [f"Left out, being {why}: {name_some(names)}." for why, names in by_reason.items()]


def screen(data: NodeData, labelled: Array, unlabelled: Array) -> Screening:
    """Compare the covariates of these labelled nodes with the target, and with those of the unlabelled nodes."""
    covariates, encoder = data.covariates, data.covariates.encoder
    labelled, unlabelled = (nodes[:: len(nodes) // MOST_NODES + 1] for nodes in (labelled, unlabelled))
    if not len(labelled) or not encoder.columns:
        return Screening()
    labelled = labelled[np.argsort(data.target[labelled], kind="stable")]
    sides = covariates.numbers[labelled], covariates.numbers[unlabelled]
    origins = encoder.origins[telling := _telling(*sides)]
    blocks = [
        _signs(
            data.target[labelled], *(as_dense(side[:, telling[first : first + COLUMNS_AT_A_TIME]]) for side in sides)
        )
        for first in range(0, len(telling), COLUMNS_AT_A_TIME)
    ]
    if not blocks:
        return Screening()

    def count(sign: str) -> Array:
        return np.bincount(origins, np.concatenate([block[sign] for block in blocks]), len(encoder.columns))

    def some(sign: str) -> Array:
        return count(sign) > 0

    stuck = count("stuck") == np.bincount(encoder.origins, minlength=len(encoder.columns))
    is_category = np.array([name in encoder.categories for name in encoder.columns])
    made = some("follows") | (some("steps") & (stuck | some("piled") & ~is_category))
    # A column that is one number for the labelled and another for the rest only says which have a label.
    filled = some("gappy") | (stuck & some("piled") & (some("varies") | ~is_category))
    honest = filled & ~made & some("overlaps")
    reasons = np.where(made, FROM_TARGET, FOR_LABELLED)
    left_out = {encoder.columns[i]: str(reasons[i]) for i in np.flatnonzero(made | filled).tolist()}
    for column in _in_formulas(data, labelled, unlabelled, (made | filled)[encoder.origins]):
        left_out[encoder.columns[encoder.origins[column]]] = WITH_TARGET
    return Screening(left_out, frozenset(encoder.columns[i] for i in np.flatnonzero(honest).tolist()))


def acquit(screening: Screening, data: NodeData, calibration: Fold, unlabelled: Array) -> Screening:
    """Keeps the doubtful columns that the design explains, as when a walk prefers hubs and only hubs are partners.

    Thinned by their weights, the calibration nodes are like the unlabelled ones.
    """
    if calibration.weights is None or not screening.doubtful or not len(calibration.nodes.values):
        return screening
    nodes, weights = to_host(calibration.nodes.values), to_host(calibration.weights)
    draws = Streams(0).generator("thinning").random(len(nodes))
    alike = nodes[draws * np.quantile(weights, THINNED_BELOW) < weights]
    if len(alike) < FEWEST_TO_ACQUIT:
        return screening
    kept = screening.doubtful - set(screen(data, alike, unlabelled).left_out)
    left_out = {name: why for name, why in screening.left_out.items() if name not in kept}
    return Screening(left_out, screening.doubtful - kept)


def _in_formulas(data: NodeData, labelled: Array, unlabelled: Array, left_out: Array) -> list[int]:
    """Pairs that give the labelled nodes' target exactly, and not the others'. Either could be the one made from it."""
    if len(labelled) < FEWEST_TO_TELL or not len(unlabelled) or data.n_classes or data.covariates.is_sparse:
        return []
    labelled = labelled[:: len(labelled) // FORMULA_NODES + 1]
    nodes, y = np.concatenate([labelled, unlabelled]), data.target[labelled]
    n_values = 1 + (np.diff(np.sort(data.covariates.numbers[labelled], axis=0), axis=0) > 0).sum(axis=0)
    if len(columns := np.flatnonzero(~left_out & (n_values > 2))[:FORMULA_COLUMNS]) < 2:
        return []
    rows, tried, found = data.covariates.numbers[np.ix_(nodes, columns)], np.arange(len(y)), set[int]()
    # A column with a gap cannot be tried, nor the logarithm of one with a zero.
    for awkward in (y == 0, np.isnan(rows).any(axis=1)):
        tried = rest if len(rest := tried[~awkward[tried]]) >= FEWEST_TO_TELL else tried
    degrees = [to_host(data.degrees)[nodes]] if data.has_degrees else []
    for identity in identities(rows, tried, y[tried]):
        if not found.issuperset(identity.columns) and _fails(identity, len(labelled), rows, degrees):
            found.update(identity.columns)
    return [int(columns[i]) for i in sorted(found)]


def _fails(identity: Identity, n_labelled: int, rows: Array, degrees: list[Array]) -> bool:
    """Whether the target that it implies for the unlabelled nodes is unlike the labelled nodes' target."""
    known, unknown = np.split(identity.implied, [n_labelled])
    finite = known[np.isfinite(known)]
    if ((unknown >= finite.min()) & (unknown <= finite.max())).mean() < len(finite) / len(known) / 2:
        return True
    implied, *others = (
        mid_ranks(each, np.sort(each)) for each in (identity.implied, *rows[:, identity.columns].T, *degrees)
    )
    signals = np.column_stack([implied, *(implied * other for other in others)])
    return differ_in(signals, np.arange(len(rows)) < n_labelled)


def _telling(known: Any, unknown: Any) -> Array:
    """The columns that could show a sign. Most of a sparse table's hold too little."""
    if isinstance(known, np.ndarray):
        return np.arange(known.shape[1])
    in_known, in_unknown = (np.bincount(side.indices, minlength=side.shape[1]) for side in (known, unknown))
    telling = (in_known >= FEWEST_UNUSUAL) | (2 * in_unknown >= max(unknown.shape[0], 1))
    telling[unknown.indices[np.isnan(unknown.data)]] = True
    return np.flatnonzero(telling)


def _signs(y: Array, known: Array, unknown: Array) -> dict[str, Array]:
    """For each column. `known` has the labelled nodes' rows by rising `y`, and `unknown` the unlabelled nodes'."""
    ordered = np.sort(known, axis=0)
    n_values = 1 + (ordered[1:] > ordered[:-1]).sum(axis=0)
    determined = _is_determined(y, known) & (n_values > 1)
    is_smooth = n_values > min(FEW_VALUES, len(np.unique(y)) - 1)
    signs = {"follows": determined & is_smooth, "steps": determined, "varies": n_values > 1}
    if not len(unknown):
        return signs | dict.fromkeys(("stuck", "piled", "gappy", "overlaps"), np.zeros(known.shape[1], bool))

    filler = np.sort(unknown, axis=0)[len(unknown) // 2]
    at_filler = [(side == filler) | (np.isnan(side) & np.isnan(filler)) for side in (known, unknown)]
    stuck, gaps = at_filler[1].mean(axis=0) >= NEARLY_ALL, (np.isnan(known), np.isnan(unknown))
    gappy = _is_commoner(*gaps) | (gaps[1].all(axis=0) & ~gaps[0].any(axis=0))
    explains = np.where(gappy, gaps[0].mean(axis=0), at_filler[0].mean(axis=0) * (n_values <= FEW_VALUES))
    overlaps = (explains > 1 - NEARLY_ALL) & ~(gappy & stuck)
    return signs | {
        "stuck": stuck,
        "piled": _is_commoner(at_filler[0], at_filler[1], seen_once=True),
        "gappy": gappy,
        "overlaps": overlaps,
    }


def _is_determined(y: Array, known: Array) -> Array:
    """Whether equal targets give equal values, in an order too regular for chance. Gaps are passed over."""
    rows = np.arange(len(known))[:, None]
    last_present = np.maximum.accumulate(np.where(np.isnan(known), 0, rows), axis=0)
    steps = np.diff(np.take_along_axis(known, last_present, axis=0), axis=0)
    rises, falls = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    within_ties = ((np.abs(steps) > 0) & (y[1:, None] == y[last_present[:-1]])).any(axis=0)
    present = (~np.isnan(known)).sum(axis=0)
    commonest = (known == np.sort(known, axis=0)[present // 2, np.arange(known.shape[1])]).sum(axis=0)
    is_regular = (np.minimum(rises, falls) == 0) | (rises + falls <= 2) | (4 * len(np.unique(y)) <= present)
    determined: Array = (
        is_regular & ~within_ties & (present >= FEWEST_TO_TELL) & (present - commonest >= FEWEST_UNUSUAL)
    )
    return determined


def _is_commoner(among_known: Array, among_unknown: Array, seen_once: bool = False) -> Array:
    """Whether a mask is clearly more often true of the unlabelled, by the likelihood ratio.

    A value that was picked for being among theirs has been `seen_once` for nothing.
    """
    hits = np.array([among_known.sum(axis=0), among_unknown.sum(axis=0) - seen_once], np.float64)
    totals = np.array([[len(among_known)], [len(among_unknown) - seen_once]], np.float64)

    def likelihood(hits: Array, totals: Array) -> Array:
        terms: Array = sum(k * np.log(np.maximum(k, 1e-9) / np.maximum(totals, 1)) for k in (hits, totals - hits))  # type: ignore[assignment]
        return terms

    ratio = likelihood(hits, totals).sum(axis=0) - likelihood(hits.sum(axis=0), totals.sum(axis=0))
    clear: Array = (2 * ratio > CLEAR_DIFFERENCE**2) & (hits[1] * totals[0] > hits[0] * totals[1])
    return clear
