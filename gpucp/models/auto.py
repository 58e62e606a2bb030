"""The default model: a ridge that finds the columns that matter, and a forest for what it leaves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from gpucp.backend import Array, device_of, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored
from gpucp.backend.streams import Streams
from gpucp.errors import name_some
from gpucp.features.relevance import Relevance, Shortlist
from gpucp.features.rows import by_row, column_means, segment_means
from gpucp.models.base import Predictor, Training
from gpucp.models.batched import BatchedModel, Imputed
from gpucp.models.forest import Forest
from gpucp.models.least_squares import LinearFit
from gpucp.models.powers import mean_sizes
from gpucp.models.ridge import Ridge, fit_ridge
from gpucp.models.trees import ClassForest, MeanForest, QuantileForest

FOREST = Forest(64, max_features=0.25)
# The sizes of errors are so noisy that more or finer trees find nothing more.
SPREAD_FOREST = Forest(24, min_samples_leaf=12, max_features=0.25)
CLASS_FOREST = Forest(64, max_features=0.2)
QUANTILE_FOREST = Forest(64, min_samples_leaf=15)
# A forest gets at most so many evenly spaced training rows, and only a shortlist of more than so many columns.
FOREST_ROWS, FOREST_COLUMNS = 2**14, 40
# A forest's predictions are too timid, so its weight may exceed 1.
LARGEST_WEIGHT = 1.3
# More classes than this share so many columns.
CLASS_COLUMNS = 32
# Below about this much, a ridge's estimate of a probability tails off towards zero.
SOFTNESS = 0.08
NOTABLE_Z = 3


@stored("auto")
@dataclass(eq=False)
class Auto(BatchedModel):
    """Ridge regression with a learnt penalty for each column, plus a forest on its errors as far as that helps.

    In a conformal estimator it also takes condensed covariates and the whole graph's features, and by default the
    "adaptive" score. docs/models.md has the method.

    Examples
    --------
    >>> x = np.arange(50.0)[:, None]
    >>> Auto().fit(x, 2 * x[:, 0] + 1).predict([[100]]).round(3).tolist()
    [201.0]
    """

    is_automatic = True

    def fit_mean(self, train: Ragged, y: Array, streams: Streams, grower: Forest = FOREST) -> Blend:
        xp, unit = train.device.xp, mean_sizes(train.with_values(y[:, None]))[:, 0]
        y = y / by_row(unit, train)
        base, inputs, left_out = Base.fit(train, y[:, None])
        errors, some = y - left_out[:, 0], _forest_rows(train)
        few, their_errors = some.gather(inputs.values), errors.take(some.values)
        forest = grower.fit_mean(few, their_errors, streams)
        corrections = out_of_bag = forest.training_predictions(few)
        if len(out_of_bag) < len(y):
            corrections = forest.predict(inputs)
            corrections[some.values] = out_of_bag
        agreement, size = (segment_means(few, out_of_bag * other) for other in (their_errors, out_of_bag))
        weight = xp.clip(agreement, 0, LARGEST_WEIGHT * size) / xp.where(size > 0, size, 1)
        unseen = (left_out[:, 0] + by_row(weight, train) * corrections) * by_row(unit, train)
        return Blend(base, forest, weight, unit, unseen)

    def fit_quantiles(self, train: Ragged, y: Array, levels: Sequence[float], streams: Streams) -> BlendQuantiles:
        mean, some = self.fit_mean(train, y, streams), _forest_rows(train)
        inputs, errors = mean.base.apply(train)[0], (y - mean.unseen).take(some.values)
        return BlendQuantiles(mean, QUANTILE_FOREST.fit_quantiles(some.gather(inputs.values), errors, levels, streams))

    def fit_classes(self, train: Ragged, labels: Array, n_classes: int, streams: Streams) -> BlendClasses:
        (base, inputs, _), some = Base.fit(train, class_columns(labels, n_classes)), _forest_rows(train)
        forest = CLASS_FOREST.fit_classes(some.gather(inputs.values), labels.take(some.values), n_classes, streams)
        return BlendClasses(base, forest)

    def learn_mean(self, training: Training) -> Predictor:
        return _described(super().learn_mean(training), training)

    def learn_spread(self, errors: Training) -> Predictor:
        return Imputed.learn(errors.rows, lambda train: self.fit_mean(train, errors.y, errors.streams, SPREAD_FOREST))

    def learn_quantiles(self, training: Training, levels: Sequence[float]) -> Predictor:
        return _described(super().learn_quantiles(training, levels), training)

    def learn_classes(self, training: Training) -> Predictor:
        return _described(super().learn_classes(training), training)

    def bytes_per_training_row(self, n_features: int) -> int:
        return 2 * FOREST.bytes_per_training_row(min(n_features, FOREST_COLUMNS)) + 16 * n_features


@stored("ridge base")
@dataclass(frozen=True)
class Base:
    """The ridge, and the rows that a forest gets: the features or a shortlist of them, then the ridge's predictions."""

    ridge: LinearFit
    evidence: Array
    shortlist: Shortlist | None

    @classmethod
    def fit(cls, train: Ragged, targets: Array) -> tuple[Base, Ragged, Array]:
        """Also the forest's training rows, and the left-out predictions that they hold."""
        ridge = fit_ridge(train, targets)
        shortlist = _shortlist(train, targets, ridge) if train.values.shape[1] > FOREST_COLUMNS else None
        base = cls(ridge.fit, ridge.evidence.max(axis=1), shortlist)
        return base, base._inputs(train, ridge.left_out), ridge.left_out

    def apply(self, rows: Ragged) -> tuple[Ragged, Array]:
        predictions = self.ridge.predict(rows)
        return self._inputs(rows, predictions), predictions

    def notes(self, names: Sequence[str]) -> list[str]:
        evidence = to_host(self.evidence[0])
        notable = [names[i] for i in np.argsort(-evidence, kind="stable") if evidence[i] > NOTABLE_Z**2]
        return [f"Of {len(names):,} features, clearly useful: {name_some(notable, 8) or 'none'}."]

    def _inputs(self, rows: Ragged, predictions: Array) -> Ragged:
        columns = rows.values if self.shortlist is None else self.shortlist.pick(rows)
        return rows.with_values(rows.device.xp.concatenate([columns, predictions], axis=1))


@stored("blend")
@dataclass(frozen=True)
class Blend:
    base: Base
    forest: MeanForest
    # For each replicate: the forest's weight, and the unit in which the target was fitted.
    weight: Array
    unit: Array
    # For each training row, a prediction that did not see its target.
    unseen: Array

    def predict(self, rows: Ragged) -> Array:
        inputs, linear = self.base.apply(rows)
        blended = linear[:, 0] + by_row(self.weight, rows) * self.forest.predict(inputs)
        predictions: Array = blended * by_row(self.unit, rows)
        return predictions

    def training_predictions(self, train: Ragged) -> Array:
        return self.unseen

    def notes(self, names: Sequence[str]) -> list[str]:
        forest = f", plus {weight:.2f} times a forest on its errors" if (weight := float(self.weight[0])) else " alone"
        return [f"The model is a ridge{forest}.", *self.base.notes(names)]


@stored("blend quantiles")
@dataclass(frozen=True)
class BlendQuantiles:
    mean: Blend
    of_errors: QuantileForest

    def predict(self, rows: Ragged) -> Array:
        quantiles: Array = self.mean.predict(rows)[:, None] + self.of_errors.predict(self.mean.base.apply(rows)[0])
        return quantiles

    def notes(self, names: Sequence[str]) -> list[str]:
        return self.mean.notes(names)


@stored("blend of classes")
@dataclass(frozen=True)
class BlendClasses:
    base: Base
    forest: ClassForest

    def predict(self, rows: Ragged) -> Array:
        xp, (inputs, linear) = rows.device.xp, self.base.apply(rows)
        votes = self.forest.predict(inputs)
        if votes.shape[1] > CLASS_COLUMNS:
            return votes
        positive = xp.maximum(linear, 0) + SOFTNESS * xp.log1p(xp.exp(-xp.minimum(xp.abs(linear) / SOFTNESS, 30)))
        probabilities: Array = (votes + positive / positive.sum(axis=1, keepdims=True)) / 2
        return probabilities

    def notes(self, names: Sequence[str]) -> list[str]:
        return ["The model is a ridge for the classes, and a forest that builds on it.", *self.base.notes(names)]


def class_columns(labels: Array, n_classes: int) -> Array:
    """An indicator for each class, or for many classes a fixed random code."""
    many = n_classes > CLASS_COLUMNS
    codes = np.random.default_rng(0).normal(size=(n_classes, CLASS_COLUMNS)) if many else np.eye(n_classes)
    columns: Array = device_of(labels).asarray(codes).take(labels.astype(np.int64), axis=0)
    return columns


def _shortlist(train: Ragged, targets: Array, ridge: Ridge) -> Shortlist:
    """Columns that matter alone, or given the others, or by their distance from the middle."""
    xp, means = train.device.xp, column_means(train)
    distances = train.with_values(xp.abs(train.values - by_row(means, train)))
    alone = Relevance(train.with_values(targets), means).add(train).scores()
    curved = Relevance(train.with_values(targets - ridge.left_out), column_means(distances)).add(distances).scores()
    return Shortlist.of(xp.maximum(xp.maximum(alone, curved), ridge.evidence.max(axis=1)), FOREST_COLUMNS)


def _forest_rows(train: Ragged) -> Ragged:
    places = train.device.xp.arange(len(train.values)) - by_row(train.offsets[:-1], train)
    sizes = by_row(train.sizes, train)
    return train.positions(places * FOREST_ROWS % sizes < FOREST_ROWS)


def _described(predictor: Predictor, training: Training) -> Predictor:
    imputed = cast(Imputed, predictor)
    return (
        replace(imputed, remarks=imputed.fitted.notes(training.rows.names))
        if len(training.rows.nodes) == 1
        else imputed
    )
