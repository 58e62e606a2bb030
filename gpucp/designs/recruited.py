"""Batches of respondent-driven surveys, as samples of the population that they were recruited from.

A person's chance of being included follows the degree: in proportion to it (Volz and Heckathorn, 2008), or as
1 - exp(-t * degree) where the population's size is known (Gile, 2011). Estimates weight by its inverse, and
calibration by the odds of being missed.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpucp.backend import Array, Grid, device_of, to_host
from gpucp.backend.keyed import count_keys
from gpucp.backend.ragged import Ragged
from gpucp.backend.state import stored
from gpucp.backend.streams import Streams
from gpucp.designs.batch import Batch
from gpucp.designs.budget import draw_left, unlabelled_nodes
from gpucp.designs.data import NodeData, Status
from gpucp.designs.degrees import outsiders_degrees, unknown_degrees
from gpucp.designs.folds import Fold, Folds, Holdout, Split
from gpucp.designs.homophily import Seeding
from gpucp.designs.inclusion import Forest, Inclusion
from gpucp.designs.members import Members
from gpucp.designs.promise import APPROXIMATE, Promise, Reach
from gpucp.designs.thinning import like_outsiders
from gpucp.designs.unexplained import unexplained

CONDITION = ": an approximate guarantee that needs recruitment to reach every part of the population"
MOST_CARRIED = 0.9
# With refusals, a survey of this share may have asked nearly everyone, and its weights then over-correct.
LARGE_SHARE = 0.4
NO_TIES = "no referral reaches a person of degree 0"


@dataclass(frozen=True)
class Recruited(Batch):
    """Respondents, seeds included. Recruiters come before their recruits, and one person's recruits are adjacent."""

    nodes: Ragged
    # The recruiter's place in the replicate, or -1 for a seed, and the number of steps from the seed.
    recruiters: Array
    depths: Array
    # For every node. NaN where an outsider's is unknown.
    degrees: Array
    population_size: int | None = None
    # The size at which a simulated survey stops.
    target_size: int | None = None
    # Where new nodes report their degree, if there is no graph.
    degree_column: str = "degree"

    noun = "respondents"
    splits_at_random = True

    def folds(self, data: NodeData, split: Split, streams: Streams) -> Folds:
        hiding_none = replace(split, holdout=Holdout(0, 0, 0), thrift=None)
        own = Members(self.nodes, self.depths).folds(data, hiding_none, streams)
        if split.tests is not None:
            tests = split.tests
        elif split.holdout:
            tests = draw_left(self.nodes, data, split.holdout.walk_tests, streams)
        else:
            tests = unlabelled_nodes(data)
        calibration, xp, seeding = own.calibration.nodes, data.device.xp, self._seeding_of_errors(data)
        degrees, replicates = self.degrees.take(tests.values), tests.segments()
        weights = xp.where(xp.isnan(degrees), self._typical_odds.take(replicates), self._odds(tests))
        weights += self._surcharge(data, split, seeding).take(replicates)
        unsupported = {why: mask.take(replicates) for why, mask in seeding.doubts.items()}
        folds = [Fold(calibration, weights=self._odds(calibration)), Fold(tests, weights=weights)]
        if not split.holdout and self._some_skipped(data):
            folds = [replace(fold, rival_weights=[xp.ones(len(fold.nodes.values))]) for fold in folds]
        test = replace(folds[1], unsupported=unsupported | {NO_TIES: degrees == 0})
        train = own.train.nodes
        if split.thrift:  # the user has left the model and the folds to us
            train = like_outsiders(train, self._odds(train), data)
        return Folds(Fold(train), folds[0], test)

    def inclusion(self, data: NodeData) -> Inclusion:
        known = self.population_size is not None
        weights = "successive sampling" if known else "inverse degree"
        condition = ", provided that recruitment reaches every part of the population"
        condition += "" if known else " and takes a small share of it"
        seeding, stand_for = self._seeding(data), self._odds(self.nodes) + known
        xp, homophily, replicates = data.device.xp, seeding.homophily, self.nodes.segments()
        inherited = self.nodes.with_values(homophily.at(replicates, self.depths) * stand_for).sums()
        carried = xp.minimum(inherited / self.nodes.with_values(stand_for).sums(), MOST_CARRIED)
        taken = self.nodes.sizes / (self.population_size or np.inf)
        wariness = xp.maximum(xp.minimum(taken / LARGE_SHARE, 1) if known else 1.0, homophily.wariness)
        return Inclusion(
            self.nodes, stand_for, f"{weights} weights and a tree bootstrap", condition, self.noun,
            forest=Forest(self.recruiters, self._recounts(), carried, homophily.persistence, wariness),
            chances=taken.take(replicates), unsupported=seeding.doubts,
        )  # fmt: skip

    def columns(self) -> dict[str, Array]:
        return {"wave": to_host(self.depths)}

    def promise(self, scope: str) -> Promise:
        remedy = "a larger survey with more seeds, most of all for people of low degree"
        return Promise(f"unlabelled people whom {scope} missed", APPROXIMATE, CONDITION, remedy)

    def reach(self, data: NodeData, split: Split, scope: str) -> Reach:
        promise = replace(self.promise(scope), nodes=f"new people like those whom {scope} missed")
        seeding = self._seeding_of_errors(data)
        doubt = next((why for why, mask in seeding.doubts.items() if to_host(mask)[0]), None)
        return Outsiders(
            promise, None if self._rates is None else float(self._rates[0]), float(self._typical_odds[0]),
            float(self._surcharge(data, split, seeding)[0]), self.degree_column, self.population_size,
            self._some_skipped(data), doubt,
        )  # fmt: skip

    def diagnostics(self, data: NodeData) -> dict[str, Array]:
        sizes, last = to_host(self.nodes.sizes), self.nodes.offsets[1:] - 1
        return {"reached_share": 1.0 * (sizes >= (self.target_size or 0)), "waves": to_host(self.depths.take(last))}

    def remarks(self, data: NodeData) -> list[str]:
        return unknown_degrees(to_host(self.degrees)[data.host_status == Status.UNLABELLED], self.degree_column)

    def most_rows(self, holdout: Holdout) -> int:
        return len(self.nodes) * ((self.target_size or 0) + holdout.walk_tests)

    def first(self, counts: Array) -> Recruited:
        """The surveys cut short, to so many respondents each."""
        ends = (self.nodes.offsets[:-1] + counts).take(self.nodes.segments())
        positions = self.nodes.positions(self.nodes.device.xp.arange(len(ends)) < ends)
        recruiters, depths = (values.take(positions.values) for values in (self.recruiters, self.depths))
        return replace(self, nodes=positions.gather(self.nodes.values), recruiters=recruiters, depths=depths)

    @cached_property
    def parents(self) -> Array:
        """The flat position of each recruiter. A seed has its own."""
        xp = self.nodes.device.xp
        starts = self.nodes.offsets.take(self.nodes.segments())
        parents: Array = xp.where(self.recruiters < 0, xp.arange(len(starts)), starts + self.recruiters)
        return parents

    @cached_property
    def seeds(self) -> Array:
        """The flat position of each respondent's seed."""
        seeds = self.parents
        for _ in range(int(self.depths.max()).bit_length()):
            seeds = seeds.take(seeds)
        return seeds

    def _recounts(self) -> Array:
        """The variance of a respondent's number of copies: 1 for the seed, and 1 - 1/m for each choice among m."""
        xp, above = self.nodes.device.xp, self.parents
        families = count_keys(xp.where(self.recruiters < 0, -1, above), len(above))
        recounts: Array = xp.where(self.recruiters < 0, 0.0, 1 - 1 / xp.maximum(families.take(above), 1))
        for _ in range(int(self.depths.max()).bit_length()):
            recounts, above = recounts + recounts.take(above), above.take(above)
        return 1 + recounts

    @cached_property
    def _rates(self) -> Array | None:
        if self.population_size is None:
            return None
        device = self.nodes.device
        rates: Array = device.xp.empty(len(self.nodes))
        device.launch(
            "designs/population.sampling_rates", Grid(len(rates), team=128), offsets=self.nodes.offsets,
            degrees=self.degrees.take(self.nodes.values), population_size=self.population_size, rates=rates,
        )  # fmt: skip
        return rates

    @cached_property
    def _typical_odds(self) -> Array:
        """The mean over outsiders, for whom each respondent stands by their own odds."""
        odds = self._odds(self.nodes)
        typical: Array = self.nodes.with_values(odds * odds).sums() / self.nodes.with_values(odds).sums()
        return typical

    def _seeding(self, data: NodeData) -> Seeding:
        return Seeding.of(self.nodes, self.recruiters, self.seeds, data)

    def _seeding_of_errors(self, data: NodeData) -> Seeding:
        """For intervals: the worse of the target's own and that of what the covariates leave of it."""
        if data.n_classes or not data.numbers.shape[1]:
            return self._seeding(data)
        left = Seeding.of(self.nodes, self.recruiters, self.seeds, data, unexplained(self.nodes, data, data.y))
        return self._seeding(data).or_worse(left)

    def _surcharge(self, data: NodeData, split: Split, seeding: Seeding) -> Array:
        """Added to a test node's weight, for the part of the population that no seed's chain came near."""
        labelled = data.status.take(self.nodes.values) == int(Status.LABELLED)
        calibrating = self.nodes.with_values(self._odds(self.nodes) * labelled).sums() * (1 - split.train_share)
        surcharge: Array = seeding.unseen * calibrating
        return surcharge

    def _odds(self, nodes: Ragged) -> Array:
        rates = None if self._rates is None else self._rates.take(nodes.segments())
        return missed_odds(self.degrees.take(nodes.values), rates)

    def _some_skipped(self, data: NodeData) -> bool:
        """Respondents without an answer are like the others, unweighted, so both weightings must hold."""
        return bool((data.host_status[to_host(self.nodes.values)] == Status.UNLABELLED).any())


@stored("outsiders of a survey")
@dataclass(frozen=True)
class Outsiders(Reach):
    promise: Promise
    rate: float | None
    typical_odds: float
    surcharge: float
    degree_column: str
    population_size: int | None
    has_rival: bool
    doubt: str | None

    def complete(self, data: NodeData) -> NodeData:
        if data.graph is not None:
            degrees = to_host(data.degrees)
        else:
            degrees = outsiders_degrees(data.table, self.degree_column, self.population_size)
        reported = None if np.isnan(degrees[data.table.has_row]).any() else np.nan_to_num(degrees)
        return replace(data.with_columns(degree=degrees), graph=None, reported_degrees=reported)

    def remarks(self, data: NodeData) -> list[str]:
        return unknown_degrees(to_host(data.columns["degree"])[data.table.has_row], self.degree_column)

    def admit(self, data: NodeData, nodes: Ragged) -> Fold:
        xp, degrees = data.device.xp, data.columns["degree"].take(nodes.values)
        unsupported = {self.doubt: xp.ones(len(degrees), bool)} if self.doubt else {}
        unsupported[NO_TIES] = degrees == 0
        weights = xp.where(xp.isnan(degrees), self.typical_odds, missed_odds(degrees, self.rate)) + self.surcharge
        return Fold(
            nodes, weights=weights, rival_weights=[xp.ones(len(degrees))] * self.has_rival, unsupported=unsupported
        )


def missed_odds(degrees: Array, rates: Array | float | None) -> Array:
    """Without a rate, they are known up to a factor. The limits keep them finite and positive."""
    xp = device_of(degrees).xp
    odds: Array = 1 / (
        xp.maximum(degrees, 1e-100) if rates is None else xp.expm1(xp.clip(rates * degrees, 1e-100, 100))
    )
    return odds
