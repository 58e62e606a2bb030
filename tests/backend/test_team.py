"""The team header's operations against NumPy."""

import numpy as np
import pytest

from gpucp.backend import Grid, to_host

pytestmark = pytest.mark.lanes

SIZES = [0, 1, 2, 31, 32, 33, 63, 64, 65, 511, 512, 513, 1100]
TEAMS = [32, 96, 512]
FAR = 2**40


@pytest.mark.parametrize("team", TEAMS)
@pytest.mark.parametrize(("kernel", "tasks"), [("by_team", len(SIZES)), ("by_squad", 2)])
def test_collectives(device, checks, kernel, tasks, team):
    rng = np.random.default_rng(team)
    segments = [rng.integers(-50 * (index % 2), 50, size) for index, size in enumerate(SIZES)]
    offsets = np.cumsum([0, *SIZES])
    outputs = {
        "summaries": device.xp.empty((len(SIZES), 7), np.int64),
        "before": device.xp.empty(sum(SIZES), np.int64),
        "odd_positions": device.xp.zeros(sum(SIZES), np.int64),
    }
    device.launch(
        f"{checks}.{kernel}", Grid(tasks, team=team), offsets=device.asarray(offsets), n_segments=len(SIZES),
        values=device.asarray(np.concatenate(segments)), **outputs,
    )  # fmt: skip
    summaries, before, odd_positions = map(to_host, outputs.values())
    for values, start, summary in zip(segments, offsets, summaries, strict=False):
        odd = np.flatnonzero(values % 2)
        assert summary.tolist() == [
            values.sum(), values.min(initial=FAR), values.max(initial=-FAR), (values < 0).any(),
            values.argmax() if len(values) else -1, values.sum(), len(odd),
        ]  # fmt: skip
        np.testing.assert_array_equal(before[start : start + len(values)], np.cumsum(values) - values)
        np.testing.assert_array_equal(odd_positions[start : start + len(odd)], odd)


@pytest.mark.parametrize("team", TEAMS)
def test_broadcast_from_every_lane(device, checks, team):
    values = np.random.default_rng(0).random(team + 3)
    by_team, by_squad = device.xp.empty((2, len(values)))
    device.launch(
        f"{checks}.broadcast_items", Grid(2, team=team),
        values=device.asarray(values), n=len(values), by_team=by_team, by_squad=by_squad,
    )  # fmt: skip
    np.testing.assert_array_equal(to_host(by_team), values)
    np.testing.assert_array_equal(to_host(by_squad), values)


# Two pieces of 5,888 entries fill a GPU's shared memory; one more entry spills them.
@pytest.mark.parametrize("width", [0, 1, 31, 32, 33, 5888, 5889])
def test_scratch_is_private_to_a_team_and_reusable(device, checks, width):
    rows = np.random.default_rng(width).integers(-1000, 1000, (7, width), np.int32)
    result = device.xp.empty(rows.shape, np.int32)
    grid = Grid(len(rows))
    device.launch(f"{checks}.reverse_rows", grid, rows=device.asarray(rows), width=width, reversed=result)
    np.testing.assert_array_equal(to_host(result), rows[:, ::-1])


@pytest.mark.parametrize("n", [0, 1, 31, 32, 33, 70_000])
def test_atomics_see_every_item_once(device, checks, n):
    values = np.random.default_rng(n).integers(-FAR, FAR, n)
    totals = device.xp.zeros(6, np.int64)
    device.launch(f"{checks}.apply_atomics", Grid(items=n), values=device.asarray(values), n=n, totals=totals)
    expected = [values.sum(), values.min(initial=0), values.max(initial=0), np.bitwise_or.reduce(values), n > 0, n > 0]
    assert to_host(totals).tolist() == expected


def test_bit_intrinsics(device, checks):
    words = [0, 1, 6, 2**31, 2**32, 2**63, 2**64 - 1, 0x00F0_0000_1234_5000]
    factor = 2**64 - 59
    results = device.xp.empty((len(words), 4), np.uint64)
    device.launch(
        f"{checks}.count_bits", Grid(items=len(words)),
        words=device.asarray(np.array(words, np.uint64)), n=len(words), factor=factor, results=results,
    )  # fmt: skip
    assert to_host(results).tolist() == [
        [word.bit_count(), word.bit_length(), (word & -word).bit_length() - 1 if word else 64, word * factor >> 64]
        for word in words
    ]
