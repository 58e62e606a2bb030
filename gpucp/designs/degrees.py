"""Degrees as people report them: missing, zero or impossible. On the host."""

from __future__ import annotations

import numpy as np

from gpucp.backend import Array
from gpucp.errors import InputError
from gpucp.tables.join import NodeTable
from gpucp.tables.names import find_column

# Without the population's size, a degree is cut to this many times the median.
MOST_MEDIANS = 100


def respondents_degrees(
    reported: Array, ties: Array, column: str, population_size: int | None
) -> tuple[Array, list[str]]:
    """Usable degrees, and a line for each kind of repair. `ties` counts each person's recruiter and recruits."""
    impossible = _are_impossible(reported, population_size)
    known = ~np.isnan(reported) & ~impossible
    if 2 * np.count_nonzero(known & (reported > 0)) < len(reported):
        raise InputError(
            f"degree=: the column {column!r} has a possible, positive degree for under half of the respondents",
            "degree=",
        )
    median = float(np.median(reported[known & (reported > 0)]))
    # Whoever was recruited has a tie, so 0 is a refusal to say, and as a 1 it would get the largest weight of all.
    degrees = np.where(known & (reported > 0), reported, median)
    most, fewest = np.inf if population_size else MOST_MEDIANS * median, np.maximum(ties, 1)
    taken = f"taken as the median, {median:g}"
    repairs = {
        f"missing, and {taken}": np.isnan(reported),
        f"0, and {taken}": reported == 0,
        f"negative{' or beyond the population' * bool(population_size)}, and {taken}": impossible,
        "below the ties that recruitment shows, and raised to those": (degrees < fewest) & known & (reported > 0),
        f"over {MOST_MEDIANS} times the median, and cut to {most:g}": degrees > most,
    }
    counts = {repair: int(mask.sum()) for repair, mask in repairs.items()}
    notes = [f"{n:,} respondent{'s' * (n > 1)} with {column!r} {repair}" for repair, n in counts.items() if n]
    return np.maximum(np.minimum(degrees, most), fewest), notes


def outsiders_degrees(table: NodeTable, column: str, population_size: int | None) -> Array:
    """By node, with NaN where the table has no possible one."""
    frame = table.source.frame
    try:
        name = find_column([] if frame is None else frame.names, column, "")
    except InputError:
        return np.full(len(table.node_ids), np.nan)
    reported = table.column(name, "degree").numbers
    return np.where(_are_impossible(reported, population_size), np.nan, reported)


def unknown_degrees(degrees: Array, column: str) -> list[str]:
    n = int(np.isnan(degrees).sum())
    return [f"For {n:,} to predict, {column!r} is missing or impossible, so they weigh as a typical outsider."] * (
        n > 0
    )


def _are_impossible(reported: Array, population_size: int | None) -> Array:
    impossible: Array = (reported < 0) | (reported >= (population_size or np.inf))
    return impossible
