"""What an experiment gives, and its progress on the way."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from typing import Any

from tqdm import tqdm

from gpucp.plots.tables import Row, render_rows

NOTE_COLUMNS = 110


@dataclass(frozen=True)
class Table:
    experiment: int
    title: str
    data: str
    synthetic: bool
    device: str
    random_state: int
    rows: list[Row]
    note: str

    def __str__(self) -> str:
        note = textwrap.fill(f"{self.note} On {self.device}, random state {self.random_state}.", NOTE_COLUMNS)
        return f"Experiment {self.experiment}: {self.title} ({self.data})\n\n{render_rows(self.rows)}\n\n{note}"


def progress(experiment: int, data: str, total: int, unit: str) -> Any:
    """A bar on stderr."""
    return tqdm(desc=f"Experiment {experiment}, {data}", total=total, unit=f" {unit}", leave=False, mininterval=1)
