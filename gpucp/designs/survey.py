"""A respondent-driven or snowball survey as a sample, where nobody has the graph."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from gpucp.backend import Array, Device, get_device, to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.designs.data import NodeData
from gpucp.designs.degrees import outsiders_degrees, respondents_degrees
from gpucp.designs.design import Sampler
from gpucp.designs.folds import Split
from gpucp.designs.inclusion import Inclusion
from gpucp.designs.members import Members, OwnMembers
from gpucp.designs.promise import Reach
from gpucp.designs.recruited import Recruited
from gpucp.designs.sample import Outward, Sample
from gpucp.designs.snowball import name_waves, wave_span
from gpucp.errors import InputError, check_count
from gpucp.graph.graph import Graph
from gpucp.io.recruitment import Recruitment, derive_recruitment
from gpucp.io.tables import read_table
from gpucp.tables.ids import encode
from gpucp.tables.join import Table
from gpucp.tables.names import loosely

NEEDS_DEGREES = (
    "a survey says nothing of people outside it unless it is read with its column of degrees (network sizes)"
)


@dataclass(frozen=True, eq=False, repr=False)
class Respondents(Sample):
    """What a survey from the field shares with a simulated one."""

    recruited: Recruited

    def respondents(self) -> dict[str, Array]:
        """Everyone who was kept, by wave, with their recruiter and seed. Seeds are wave 0 and have no recruiter."""
        recruited = self.recruited
        ids, waves = self.node_ids.take(recruited.nodes.values), to_host(recruited.depths)
        recruiters = ids[to_host(recruited.parents)].astype(object)
        recruiters[waves == 0] = None
        return {"node": ids, "recruiter": recruiters, "wave": waves, "seed": ids[to_host(recruited.seeds)]}

    def info(self) -> dict[str, Any]:
        recruited = self.recruited
        waves, trees = to_host(recruited.depths), np.unique(to_host(recruited.seeds), return_counts=True)[1]
        counts = {
            "respondents": len(waves), "seeds": len(trees), "seeds_without_recruits": int((trees == 1).sum()),
            "waves": int(waves.max()), "largest_tree": int(trees.max()),
        }  # fmt: skip
        degrees = to_host(recruited.degrees.take(recruited.nodes.values))
        if np.isnan(degrees).all():
            return counts
        return counts | {"median_degree": float(np.median(degrees)), "max_degree": float(degrees.max())}

    def title(self) -> str:
        return f"{super().title()}, from {self._seeds_in_words()}"

    def headcount(self) -> str:
        """More seeds than were planted show that coupons were lost."""
        return f"{len(self.recruited.nodes.values):,} respondents, from {self._seeds_in_words()}"

    def _seeds_in_words(self) -> str:
        seeds = self.info()["seeds"]
        return f"{seeds:,} seed{'s' * (seeds > 1)}"


@dataclass(frozen=True)
class Waves(Members):
    """The members of a survey, among whom skipped answers are filled in."""

    recruited: Recruited | None = None
    # On the host, for everyone in the table: 0 for a seed, and -1 for whoever was dropped.
    all_waves: Any = None

    def inclusion(self, data: NodeData) -> Inclusion:
        if self.recruited is None:
            raise InputError(f"{NEEDS_DEGREES}: name that with degree= ('network.size' in an RDSAT file)", "degree=")
        return self.recruited.inclusion(data)

    def left_out(self, data: NodeData, scope: str) -> dict[str, Array]:
        return {
            "they are seeds, who were chosen and not recruited": self.all_waves == 0,
            "they were dropped, with a recruiter who cannot be told": self.all_waves < 0,
            f"they are not in {scope}": self.all_waves > 0,
        }

    def reach(self, data: NodeData, split: Split, scope: str) -> Reach:
        reach = cast(OwnMembers, super().reach(data, split, scope))
        return replace(reach, reason=NEEDS_DEGREES) if self.recruited is None else reach


@dataclass(frozen=True, eq=False, repr=False)
class Survey(Respondents):
    recruitment: Recruitment
    degree_column: str | None

    def beside(self, table: Table) -> Sample:
        """With degrees, the table's other rows are a roster of people to predict."""
        if self.degree_column is None or not len(table.strangers(self.node_ids)):
            return self
        node_ids, (renumbered, _) = encode(self.node_ids, table.node_ids())
        recruited, on_device = self.recruited, self.device.asarray
        degrees = outsiders_degrees(table.join(node_ids), self.degree_column, recruited.population_size)
        interviewed = to_host(recruited.nodes.values)
        degrees[renumbered[interviewed]] = to_host(recruited.degrees)[interviewed]
        roster = replace(recruited, nodes=recruited.nodes.gather(on_device(renumbered)), degrees=on_device(degrees))
        return replace(self, node_ids=node_ids, batch=roster, recruited=roster, scope="the survey")

    def outward(self, data: NodeData) -> Outward | None:
        if self.degree_column is None or self.batch is self.recruited:
            return None
        data = replace(data, recruitment=None)
        names = [name for name in data.covariates.encoder.columns if loosely(name) == loosely(self.degree_column)]
        may_drop = names and not data.table.source.features_were_named
        without = replace(data, covariates=data.covariates.without(names)) if may_drop else None
        return Outward(replace(self, batch=self.recruited, scope="the survey"), data, without)

    def repeated(self) -> Sampler:
        """The same members in every replicate, for a study of their folds."""
        xp, nodes, waves = self.device.xp, self.batch.nodes.values, self.batch.waves

        def draw(streams: Streams, count: int) -> Members:
            return Members(Ragged.from_matrix(xp.tile(nodes, (count, 1))), xp.tile(waves, count), period=1)

        return draw

    def bind(self, table: Table, classify: bool) -> NodeData:
        data = super().bind(table.without(self.recruitment.columns), classify)
        return data if self.batch is self.recruited else replace(data, recruitment=self._ties)

    @cached_property
    def _ties(self) -> Graph:
        recruiters = self.recruitment.recruiters
        recruits, ids = np.flatnonzero(recruiters >= 0), self.node_ids.values
        return Graph.from_edges(ids[recruiters[recruits]], ids[recruits], nodes=ids, device=self.device.name)


def read_survey(
    table: Any, *, id: str, recruiter: str | None = None, coupon: str | None = None,
    issued: Sequence[str] | None = None, degree: str | None = None, population_size: int | None = None,
    unresolved: str = "error", wave: int | None = None, hops: int | None = None,
    missing: Any = None, sheet: str | None = None, encoding: str | None = None, device: str = "auto",
) -> Survey:  # fmt: skip
    """A sample from a recruitment table: a file or a dataframe with a row for each respondent.

    Name the `recruiter` column, or the `coupon` that each respondent redeemed and the columns of those
    `issued` to them. `unresolved` says what to do with a respondent whose recruiter cannot be told:
    "error", "seed" or "drop". The members are one `wave`, waves 1 to `hops`, or everyone but the seeds.
    `missing`, `sheet` and `encoding` are as for `read_table`. An RDSAT file needs only `id`.

    `degree` is the column of reported network sizes, with which the survey speaks for people outside it too.
    Give `population_size` if it is known, and most of all if the survey took more than a tenth of the population.
    """
    if degree is not None and not isinstance(degree, str):
        raise InputError(f"degree= must be the name of a column, got {type(degree).__name__}", "degree=")
    if degree is None and population_size is not None:
        raise InputError("population_size needs degree=, the column of network sizes", "population_size", "degree=")
    reading = {"missing": missing, "sheet": sheet, "encoding": encoding}
    found = derive_recruitment(
        table, id=id, recruiter=recruiter, coupon=coupon, issued=issued, unresolved=unresolved, **reading
    )
    deepest, target = int(found.waves.max()), get_device(device)
    first, last = (1, max(deepest, 1)) if wave is None and hops is None else wave_span(wave, hops)
    scope = f"{name_waves(first, last)} of the survey"
    members = np.flatnonzero((found.waves >= first) & (found.waves <= last))
    if not len(members):
        raise InputError(f"{scope} is empty: the last wave is {deepest}")

    recruited, notes = _recruited(found, target), list(found.notes)
    if degree is not None:
        if population_size is not None:
            population_size = check_count("population_size", population_size, len(found.waves), 10**12)
        if isinstance(table, str | os.PathLike):
            table = read_table(table, text_columns=[id], columns=[degree], **reading)
        reported = Table.of(table, None, id, []).join(found.node_ids).column(degree, "degree").numbers
        degrees, repairs = _usable(found, reported, degree, population_size)
        recruited = replace(
            recruited, degrees=target.asarray(degrees), population_size=population_size, degree_column=degree
        )
        notes += repairs
    nodes, waves = Ragged.single(target.asarray(members, np.int32)), target.asarray(found.waves[members])
    batch = Waves(nodes, waves, None, recruited if degree else None, found.waves)
    return Survey(found.node_ids, None, batch, scope, recruited, found, degree, notes=notes)


def _recruited(found: Recruitment, device: Device) -> Recruited:
    """Without degrees."""
    order = np.lexsort((found.recruiters, found.waves))[np.count_nonzero(found.waves < 0) :]
    places = np.full(len(found.waves) + 1, -1)
    places[order] = np.arange(len(order))
    nodes, recruiters, waves = (
        device.asarray(each, np.int32) for each in (order, places[found.recruiters[order]], found.waves[order])
    )
    return Recruited(Ragged.single(nodes), recruiters, waves, device.xp.full(len(found.waves), np.nan))


def _usable(found: Recruitment, reported: Array, column: str, population_size: int | None) -> tuple[Array, list[str]]:
    kept, recruited = found.waves >= 0, found.recruiters >= 0
    ties = np.bincount(found.recruiters[recruited], minlength=len(kept)) + recruited
    degrees = np.full(len(kept), np.nan)
    degrees[kept], repairs = respondents_degrees(reported[kept], ties[kept], column, population_size)
    return degrees, repairs
