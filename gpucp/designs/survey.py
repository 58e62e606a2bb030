"""A respondent-driven or snowball survey as a sample, where nobody has the graph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucp.backend import Array, get_device
from gpucp.backend.ragged import Ragged
from gpucp.designs.data import NodeData
from gpucp.designs.members import Members
from gpucp.designs.sample import Sample
from gpucp.designs.snowball import name_waves, wave_span
from gpucp.errors import InputError
from gpucp.io.recruitment import Recruitment, derive_recruitment
from gpucp.tables.join import Table


@dataclass(frozen=True, eq=False, repr=False)
class Survey(Sample):
    recruitment: Recruitment

    def respondents(self) -> dict[str, Array]:
        """The id and wave of everyone who was kept, members or not. Seeds are wave 0."""
        kept = self.recruitment.waves >= 0
        return {"node": self.node_ids.values[kept], "wave": self.recruitment.waves[kept]}

    def bind(self, table: Table, classify: bool) -> NodeData:
        return super().bind(table.without(self.recruitment.columns), classify)


def read_survey(
    table: Any, *, id: str, recruiter: str | None = None, coupon: str | None = None,
    issued: Sequence[str] | None = None, unresolved: str = "error", wave: int | None = None, hops: int | None = None,
    missing: Any = None, sheet: str | None = None, encoding: str | None = None, device: str = "auto",
) -> Survey:  # fmt: skip
    """A sample from a recruitment table: a file or a dataframe with a row for each respondent.

    Name the `recruiter` column, or the `coupon` that each respondent redeemed and the columns of those
    `issued` to them. `unresolved` says what to do with a respondent whose recruiter cannot be told:
    "error", "seed" or "drop". The members are one `wave`, waves 1 to `hops`, or everyone but the seeds.
    `missing`, `sheet` and `encoding` are as for `read_table`. An RDSAT file needs only `id`.
    """
    found = derive_recruitment(
        table, id=id, recruiter=recruiter, coupon=coupon, issued=issued, unresolved=unresolved,
        missing=missing, sheet=sheet, encoding=encoding,
    )  # fmt: skip
    deepest = int(found.waves.max())
    first, last = (1, max(deepest, 1)) if wave is None and hops is None else wave_span(wave, hops)
    scope = f"{name_waves(first, last)} of the survey"
    members = np.flatnonzero((found.waves >= first) & (found.waves <= last))
    if not len(members):
        raise InputError(f"{scope} is empty: the last wave is {deepest}")
    on_device = get_device(device).asarray
    batch = Members(Ragged.single(on_device(members, np.int32)), on_device(found.waves[members]))
    return Survey(found.node_ids, None, batch, scope, found, notes=found.notes)
