"""Results as Markdown tables, and what in them fails the command."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from benchmarks.measure import DISAGREES, FAILED, NOT_RUN, OK, Record

# Kernels with less of a row's time are only in the JSON.
SMALLEST_KERNEL_SHARE = 0.03
PEER_KINDS = ("gpu", "cpu")
# For a study on a CPU, of Twitch size or less.
MOST_PROCESS_BYTES = 2e9


def markdown(results: Sequence[Record], with_kernels: bool = True) -> str:
    """The tables of one device's results, which have one input each."""
    parts = [part for result in results for part in _input_section(result, with_kernels)]
    by_input = {result["input"]: result for result in results}
    if by_input.keys() >= {"twitch", "twitch10"}:
        parts += ["### Growth from Twitch size to ten times that", _growth(by_input["twitch"], by_input["twitch10"])]
    return "\n\n".join(parts) + "\n"


def spliced(page: str, device: str, tables: str) -> str:
    """The page with `tables` between the device's markers."""
    begin, end = f"<!-- begin {device} results -->", f"<!-- end {device} results -->"
    return f"{page[: page.index(begin)]}{begin}\n\n{tables}\n{page[page.index(end) :]}"


def problems(result: Record) -> list[str]:
    """What makes the command fail. A slow row does not."""
    found = []
    for name, row in result["rows"].items():
        where, ours, limit = f"{result['input']} {name}", row["contenders"]["gpucp"], MOST_PROCESS_BYTES
        for contender, record in row["contenders"].items():
            if record["status"] in (FAILED, DISAGREES):
                found.append(f"{where}: {contender} {record['status']}: {record['reason']}")
        is_held = row["is_study"] and result["settings"]["device"] == "cpu" and result["input"] != "twitch10"
        if is_held and ours.get("process_bytes", 0) >= limit:
            found.append(f"{where}: gpucp's process peaked at {_size(ours['process_bytes'])}, over {_size(limit)}")
    return found


def line(row: Record) -> str:
    times = ", ".join(f"{name} {_warm(record)}" for name, record in row["contenders"].items())
    return f"{times}  {'; '.join(_speed_ups(row))}"


def _input_section(result: Record, with_kernels: bool) -> Iterator[str]:
    rows = result["rows"].values()
    yield f"### {result['name'][0].upper()}{result['name'][1:]}: {result['nodes']:,} nodes, {result['edges']:,} edges"
    yield _conditions(result)
    yield _table(
        ["Work", "gpucp", "Cold", "Memory", "Fastest peer", "Its memory", "Speed-up", "Other peers"],
        [_cells(row) for row in rows],
    )
    bandwidth = result["machine"]["copy_bytes_per_second"]
    kernels = [cells for name, row in result["rows"].items() for cells in _kernel_cells(name, row, bandwidth)]
    if kernels and with_kernels:
        yield f"Kernels, against a copy at {bandwidth / 1e9:,.0f} GB/s:"
        yield _table(["Row", "Kernel", "Launches", "Time", "Of the call", "Bytes", "GB/s", "Of the copy"], kernels)


def _conditions(result: Record) -> str:
    machine, settings = result["machine"], result["settings"]
    devices = ", ".join(dict.fromkeys([machine["device"], machine["host"]]))
    command = f"python -m benchmarks --device {settings['device']} --inputs {result['input']}"
    command += " --dry-run" * settings["dry_run"] + f" --batch {settings['batch']:g}" * (settings["batch"] != 1)
    command += " --only-gpucp" * settings["only_gpucp"]
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    warning = "Dry run: everything here ran on the CPU. " * settings["dry_run"]
    return f"{warning}`{command}` on {machine['processor']}, {_size(machine['memory_bytes'])}, {devices}. {versions}."


def _cells(row: Record) -> list[str]:
    ours = row["contenders"]["gpucp"]
    if ours["status"] != OK:
        return [row["title"], ours["status"], *[""] * 6]
    fastest = {name: row["contenders"][name] for kind in PEER_KINDS if (name := _fastest(row, kind))}
    others = {name: record for name, record in row["contenders"].items() if name not in ("gpucp", *fastest)}
    whole = f" (process {_size(ours['process_bytes'])})" if row["is_study"] and ours["process_bytes"] else ""
    return [
        row["title"],
        _warm(ours),
        _duration(ours["cold_seconds"]),
        _size(ours["added_bytes"]) + whole,
        "; ".join(f"{name} {_warm(record)}" for name, record in fastest.items()),
        "; ".join(_size(record["added_bytes"]) for record in fastest.values()),
        "; ".join(_speed_ups(row)),
        "; ".join(f"{name} {_warm(record)}" for name, record in others.items()),
    ]


def _fastest(row: Record, kind: str) -> str | None:
    times = {name: r["warm_seconds"] for name, r in row["contenders"].items() if (r["kind"], r["status"]) == (kind, OK)}
    return min(times, key=times.__getitem__, default=None)


def _speed_ups(row: Record) -> list[str]:
    ours = row["contenders"]["gpucp"]
    peers = {kind: row["contenders"][name] for kind in PEER_KINDS if (name := _fastest(row, kind))}
    return [
        f"{peer['warm_seconds'] / ours['warm_seconds']:,.1f}x" + f" over {kind.upper()}" * (len(peers) > 1)
        for kind, peer in peers.items()
    ]


def _growth(small: Record, large: Record) -> str:
    lines = []
    for name, row in large["rows"].items():
        before, after = (result["rows"].get(name, {}).get("contenders", {}).get("gpucp") for result in (small, large))
        if before and before["status"] == after["status"] == OK:
            work, time = (after[key] / before[key] for key in ("work", "warm_seconds"))
            memory = f"{_size(before['added_bytes'])} to {_size(after['added_bytes'])}"
            lines.append([row["title"], f"{work:.1f}x {row['unit']}", f"{time:.1f}x", memory])
    return _table(["Work", "Its growth", "gpucp's time", "gpucp's memory"], lines)


def _kernel_cells(name: str, row: Record, bandwidth: float) -> Iterator[list[str]]:
    for kernel in row["contenders"]["gpucp"].get("kernels", ()):
        if kernel["share"] >= SMALLEST_KERNEL_SHARE:
            rate = kernel["bytes"] / kernel["seconds"]
            yield [
                name, f"`{kernel['kernel']}`", f"{kernel['launches']:,}", _duration(kernel["seconds"]),
                f"{kernel['share']:.0%}", _size(kernel["bytes"]), f"{rate / 1e9:,.1f}", f"{rate / bandwidth:.0%}",
            ]  # fmt: skip


def _warm(record: Record) -> str:
    if record["status"] != OK:
        return NOT_RUN if record["status"] == NOT_RUN else f"**{record['status']}**"
    part = f" (scaled from {100 * record['share']:.2g}%)" if record["share"] < 0.995 else ""
    return _duration(record["warm_seconds"]) + part


def _duration(seconds: float) -> str:
    if seconds >= 999.5:
        return f"{seconds:,.0f} s"
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"


def _table(headers: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    """Without padding, so that one changed figure changes one line."""
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [headers, ["---"] * len(headers), *lines])
