"""Cross-validation's folds: the calibration nodes fall into parts, and each part in turn judges a model of the rest."""

from __future__ import annotations

from collections.abc import Iterator

from gpucp.backend import Array
from gpucp.backend.ragged import Ragged, keyed_uniforms
from gpucp.backend.streams import Streams
from gpucp.designs.folds import Fold, Folds


def rotations(folds: Folds, count: int, streams: Streams) -> Iterator[tuple[Fold, Fold]]:
    """The training and the calibration fold of each turn. `folds.train` trains in all of them."""
    nodes = folds.calibration.nodes
    turns = nodes.with_values(keyed_uniforms(nodes, streams, "rotation")).ranks() % count
    for turn in range(count):
        yield together(folds.train, _some(folds.calibration, turns != turn)), _some(folds.calibration, turns == turn)


def _some(fold: Fold, keep: Array) -> Fold:
    kept = fold.nodes.positions(keep)
    positions, weights, waves = (
        None if each is None else each.take(kept.values) for each in (fold.positions, fold.weights, fold.waves)
    )
    rivals = [each.take(kept.values) for each in fold.rival_weights]
    return Fold(kept.gather(fold.nodes.values), positions, weights, rivals, waves)


def together(one: Fold, other: Fold) -> Fold:
    """Two training folds as one. Where both have nodes some are outside the members, so there are no positions."""
    first, second, xp = one.nodes, other.nodes, one.nodes.device.xp
    if not len(first.values) or not len(second.values):
        return other if len(second.values) else one
    order = xp.argsort(xp.concatenate([first.segments(), second.segments()]), kind="stable")
    return Fold(Ragged(first.offsets + second.offsets, xp.concatenate([first.values, second.values]).take(order)))
