"""Weights for labels that are not missing at random: each node's odds of being unlabelled (Tibshirani et al., 2019).

The odds come from an additive logistic model of the sampled nodes. It is fitted for a batch of one, on the host.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored
from gpucp.backend.streams import Streams
from gpucp.conformal.differences import Differences, differ_in_target, find_differences, mid_ranks
from gpucp.conformal.screening import Screening
from gpucp.designs.batch import Batch
from gpucp.designs.data import NodeData, Status
from gpucp.designs.folds import Fold, Folds
from gpucp.designs.promise import EXACT, Promise
from gpucp.graph.diffusion import neighbor_means
from gpucp.models.spline import Spline
from gpucp.tables.encoded import Covariates, Encoder
from gpucp.tables.matrix import as_dense

# Nearness to the training nodes is their share at the end of walks of these lengths.
STEPS = (1, 2, 4, 8)
FEWEST_ANCHORS = 20
KNOTS, CUTS, QUANTILES_KEPT, MOST_TERMS, MOST_NODES = 6, 37, 512, 60, 20_000
UNLIKE = "too few labelled nodes are like them; label some of them, drawn at random"


@stored("traits")
@dataclass(frozen=True)
class Traits:
    """What the odds depend on."""

    encoder: Encoder
    degree: bool
    # The ids of labelled nodes that do not calibrate, where nearness to them matters.
    anchors: Array | None
    # Two covariates whose product matters: the position of each, and the rank from which it is measured.
    pairs: Sequence[tuple[int, int, float, float]] = ()

    def centred(self, ranked: Array, is_unlabelled: Array) -> Traits:
        """With each pair measured from where the sign of its product says most."""
        pairs, contrast = [], is_unlabelled - is_unlabelled.mean()
        for one, other, *_ in self.pairs:
            cuts = np.quantile(ranked[:, [one, other]], np.linspace(0.05, 0.95, CUTS), axis=0).T + 1e-9
            first, second = np.sign(ranked[:, [one]] - cuts[0]), np.sign(ranked[:, [other]] - cuts[1])
            i, j = divmod(int(abs(first.T * contrast @ second).argmax()), CUTS)
            pairs.append((one, other, float(cuts[0, i]), float(cuts[1, j])))
        return replace(self, pairs=pairs)

    def ranked(self, rows: Array, quantiles: Sequence[Array]) -> Array:
        """Ranks with their tails drawn out, where the odds go on rising; which values are missing; and products."""
        ranks = [
            np.arctanh(2 * (1 - 1 / QUANTILES_KEPT) * mid_ranks(*each)) for each in zip(rows.T, quantiles, strict=True)
        ]
        products = [(ranks[one] - first) * (ranks[other] - second) for one, other, first, second in self.pairs]
        return np.column_stack([*ranks, np.isnan(rows), *products, *np.sign(products)])

    def of(self, data: NodeData) -> Array:
        """A row for every node."""
        covariates = data.covariates.without(set(data.covariates.encoder.columns) - set(self.encoder.columns))
        if covariates.encoder.names != self.encoder.names:  # the model does not use them all
            covariates = data.table.source.join(data.node_ids, self.encoder).covariates
        columns = [as_dense(covariates.numbers)]
        if self.degree:
            columns.append(to_host(data.degrees)[:, None])
        if self.anchors is not None:
            graph, share = data.require_graph("weighting for where the labels lie"), np.zeros((data.n_nodes, 1))
            share[data.node_ids.locate(self.anchors, "the training nodes")] = 1
            for step in range(1, max(STEPS) + 1):
                share = to_host(neighbor_means(graph, share)).astype(np.float64)
                columns += [share] * (step in STEPS)
        return np.hstack(columns)


@stored("odds")
@dataclass(frozen=True)
class Odds:
    traits: Traits
    # Each trait's quantiles, by which it is ranked, and the terms that vary among the sampled nodes.
    quantiles: Sequence[Array]
    terms: Array
    fitted: Any
    # A weight is `factor` times the fitted odds, plus `floor`.
    factor: float = 1.0
    floor: float = 0.0
    # Beyond this weight, too few calibration nodes resemble a node.
    cap: float = np.inf
    # Whether the labels that were compared lie outside the sample. The weight is then the chance of having none.
    outside: bool = False

    def weights(self, traits: Array, fold: Fold) -> Array:
        ranked = self.traits.ranked(traits[to_host(fold.nodes.values)], self.quantiles)[:, self.terms]
        chances = np.maximum(self.fitted.predict(Ragged.single(np.ascontiguousarray(ranked))), 1e-12)
        odds = self.factor * chances[:, 1] / chances[:, 0]
        weights: Array = (odds / (1 + odds) if self.outside else odds + self.floor) * _own_weights(fold)
        return weights


@stored("response")
@dataclass(frozen=True)
class Response:
    """With no odds, labels are missing at random. With two, it is in doubt which are right; None is no weighting."""

    odds: Sequence[Odds | None] = ()
    warnings: Sequence[str] = ()
    # For each of the odds, what is added to a test node's weight.
    surcharges: Sequence[float] = ()

    def qualify(self, promise: Promise) -> Promise:
        if not self.odds:
            return promise
        condition = promise.condition if promise.strength != EXACT else ""
        return replace(
            promise.weakened(),
            condition=f"{condition}, provided that what is known of the unlabelled nodes explains why they are so",
            remedy=promise.remedy or "more labelled nodes like them",
        )

    def weigh(self, data: NodeData, fold: Fold, calibrates: bool = False) -> Fold:
        if not self.odds:
            return fold
        on_device, weights, unlike = data.device.asarray, [], np.zeros(len(fold.nodes.values), bool)
        for odds, surcharge in zip(self.odds, self.surcharges or [0] * len(self.odds), strict=True):
            own = _own_weights(fold) if odds is None else odds.weights(odds.traits.of(data), fold)
            if odds is not None and calibrates:
                own[(own > odds.cap) | np.isin(data.node_ids.take(fold.nodes.values), _anchors(odds.traits))] = 0
            elif odds is not None:
                unlike |= own > odds.cap
            weights.append(on_device(own + surcharge * (not calibrates)))
        unsupported = {**fold.unsupported, UNLIKE: on_device(unlike)}
        return replace(fold, weights=weights[0], rival_weights=weights[1:], unsupported=unsupported)


def model_response(data: NodeData, batch: Batch, folds: Folds, screening: Screening, level: float) -> Response:
    """`data` has the covariates as they were before the screening."""
    # A uniform sample's members are the whole graph, whose other labels may have been a selection.
    sampled, members = (np.unique(to_host(each.values)) for each in (batch.nodes, batch.members or batch.nodes))
    labelled = sampled[data.host_status[sampled] == Status.LABELLED]
    unlabelled = members[data.host_status[members] == Status.UNLABELLED]
    if not len(folds.calibration.nodes.values):
        return Response()
    response = _by_traits(data, folds, screening, labelled, unlabelled, level)
    if batch.members is None and not response.odds:
        # A walk stands for all the nodes that it missed, and those of them with a label may be a selection.
        missed = np.setdiff1d(np.flatnonzero(data.host_status == Status.LABELLED), labelled, assume_unique=True)
        wanted = np.setdiff1d(to_host(folds.test.nodes.values), sampled)
        return _by_traits(data, folds, screening, missed, wanted, level, outside=True)
    others = np.setdiff1d(members[data.host_status[members] == Status.LABELLED], labelled, assume_unique=True)
    # Calibrating each class by itself needs no help against a selection by class.
    if data.n_classes or not differ_in_target(data, labelled, others):
        return response
    return _for_the_rest(response, data, folds.calibration, len(others) / (len(others) + len(unlabelled)), level)


def _for_the_rest(response: Response, data: NodeData, calibration: Fold, taken: float, level: float) -> Response:
    """However a share of the nodes was `taken` away, at worst all the misses are among the rest."""
    warning = (
        "The labels outside the sample are unlike those in it, so the unlabelled nodes are a selection too, "
        "and the intervals allow for the worst one."
    )
    # The odds alone would hide the worst case, which is the nodes that look like those taken.
    response = Response([*filter(None, response.odds), None], [*response.warnings, warning])
    weighed = response.weigh(data, calibration, True)
    totals = [float(to_host(weights).sum()) for weights in (weighed.weights, *weighed.rival_weights)]
    return replace(response, surcharges=[total * taken * (1 - level) / level for total in totals])


def _by_traits(
    data: NodeData, folds: Folds, screening: Screening, labelled: Array, unlabelled: Array, level: float,
    outside: bool = False,
) -> Response:  # fmt: skip
    excluded = [set(screening.left_out), *[set(screening.left_out) - screening.doubtful] * bool(screening.doubtful)]
    views = [data.covariates.without(columns) for columns in excluded]
    found = [find_differences(data, covariates, labelled, unlabelled) for covariates in views]
    if not any(found):
        return Response()
    odds = [
        _fit_odds(data, _traits(data, folds, covariates, each), folds, labelled, unlabelled, level, outside)
        if each
        else None
        for covariates, each in zip(views, found, strict=True)
    ]
    warning = f"{found[-1] or found[0]}, so calibration is weighted for that and the guarantee is approximate."
    return Response(odds, [warning])


def _traits(data: NodeData, folds: Folds, covariates: Covariates, found: Differences) -> Traits:
    anchors = None
    if found.clustered:
        trained = np.union1d(
            to_host(folds.train.nodes.values), np.flatnonzero(data.host_status == Status.TRAINED_ELSEWHERE)
        )
        if len(trained) < FEWEST_ANCHORS:
            trained = np.union1d(trained, to_host(folds.calibration.nodes.values)[::3])
        anchors = data.node_ids.take(trained)
    encoder = replace(
        covariates.encoder, columns=[name for name in covariates.encoder.columns if name in found.suggestive]
    )
    pairs = [(encoder.names.index(one), encoder.names.index(other), 0.0, 0.0) for one, other in found.pairs]
    return Traits(encoder, found.degree, anchors, pairs)


def _fit_odds(
    data: NodeData, traits: Traits, folds: Folds, labelled: Array, unlabelled: Array, level: float, outside: bool
) -> Odds:
    values = traits.of(data)
    compared = labelled[~np.isin(data.node_ids.take(labelled), _anchors(traits))]
    sides = [nodes[:: len(nodes) // MOST_NODES + 1] for nodes in (compared, unlabelled)]
    rows, is_unlabelled = values[np.concatenate(sides)], np.repeat(np.arange(2, dtype=np.int32), list(map(len, sides)))
    # Both kinds count alike, so that the knots fall where the rarer kind is too.
    quantiles = [np.sort(np.concatenate([_spaced(values[side, j]) for side in sides])) for j in range(values.shape[1])]
    if traits.pairs:
        traits = traits.centred(traits.ranked(rows, quantiles), is_unlabelled)
    ranked = traits.ranked(rows, quantiles)
    contrast = abs((is_unlabelled - is_unlabelled.mean()) @ ranked)
    terms = np.sort(np.argsort(-contrast - (np.ptp(ranked, axis=0) > 0), kind="stable")[:MOST_TERMS])
    fitted = Spline(KNOTS).fit_classes(
        Ragged.single(np.ascontiguousarray(ranked[:, terms])), is_unlabelled, 2, Streams(0)
    )

    factor = len(unlabelled) / len(labelled) * len(sides[0]) / len(sides[1])
    odds = Odds(
        traits, quantiles, terms, fitted, factor, _floor(data, folds.test, labelled, unlabelled), outside=outside
    )
    calibrating = ~np.isin(data.node_ids.take(folds.calibration.nodes.values), _anchors(traits))
    return replace(odds, cap=_cap(odds.weights(values, folds.calibration)[calibrating], level))


def _floor(data: NodeData, test: Fold, labelled: Array, unlabelled: Array) -> float:
    """Nodes that nobody asked for a label are not a selection, so for them the weight is 1 / P(labelled): odds + 1."""
    tests = to_host(test.nodes.values)
    if np.isin(tests, unlabelled).all():
        return 0.0
    n_labelled = np.count_nonzero(data.host_status == Status.LABELLED)
    asked = n_labelled * (1 + len(unlabelled) / len(labelled))
    return max(1 - asked / (n_labelled + len(tests)), 0.0)


def _cap(weights: Array, level: float) -> float:
    """The largest weight that gets a finite threshold from the calibration nodes that are no heavier.

    Leaving the heavier ones out makes the calibration nodes stand for just the nodes that get finite intervals.
    """
    ordered = np.sort(weights)
    affordable = np.cumsum(ordered) * (1 - level) / level
    return float(affordable[ordered <= affordable].max(initial=0))


def _spaced(values: Array) -> Array:
    known = np.sort(values[~np.isnan(values)])
    return known[np.linspace(0, len(known) - 1, QUANTILES_KEPT // 2).astype(np.int64)] if len(known) else known


def _own_weights(fold: Fold) -> Array:
    return np.ones(len(fold.nodes.values)) if fold.weights is None else to_host(fold.weights).copy()


def _anchors(traits: Traits) -> Any:
    return [] if traits.anchors is None else traits.anchors
