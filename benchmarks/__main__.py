"""The benchmark command."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from dataclasses import asdict, fields
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import inputs, machine, report
from benchmarks.measure import Record, measure_row
from benchmarks.processes import Processes, in_new_process
from benchmarks.rows import ROWS
from benchmarks.settings import Settings
from gpucp.errors import DeviceError

DOCS = Path(__file__).parents[1] / "docs" / "benchmarks.md"
GROUPS = ("studies", "stages", "commands")
DEFAULT_INPUTS = {"cpu": ["de", "twitch", "twitch10"], "cuda": ["twitch", "twitch10"]}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.dry_run and (options.device != "cuda" or options.docs):
        parser.error("--dry-run goes with --device cuda, and its figures do not go in the docs")
    options.kernels |= options.device == "cuda"
    settings = Settings(**{field.name: getattr(options, field.name) for field in fields(Settings)})
    label = "dry-run" if settings.dry_run else settings.device
    options.out.mkdir(parents=True, exist_ok=True)

    problems = []
    if not options.report:
        try:
            described = in_new_process(machine.describe, settings)
        except DeviceError as error:
            parser.error(str(error))
        for name in options.inputs or DEFAULT_INPUTS[settings.device]:
            problems += _run_input(name, options.out / f"{label}-{name}.json", options.rows, described, settings)
    paths = [options.out / f"{label}-{name}.json" for name in inputs.NAMES]
    if not (results := [json.loads(path.read_text()) for path in paths if path.exists()]):
        parser.error(f"{options.out} holds no results for {label}")
    tables = report.markdown(results)
    (options.out / f"{label}.md").write_text(tables)
    print(tables)
    if options.report or options.docs:
        problems = [problem for result in results for problem in report.problems(result)]
    if options.docs and not problems:
        tables = report.markdown(results, with_kernels=settings.device == "cuda")
        DOCS.write_text(report.spliced(DOCS.read_text(), settings.device, tables))
    print(*problems or [f"No check failed. The results are in {options.out}."], sep="\n", file=sys.stderr)
    return 1 if problems else 0


def _run_input(name: str, path: Path, names: Sequence[str], described: Record, settings: Settings) -> list[str]:
    """Rows and their table are saved as they end, joining those of a run with the same settings and versions."""
    if (data := inputs.load(name)) is None:
        print(f"{name}: skipped, because GPUCP_TEST_DATA is not set", file=sys.stderr)
        return []
    graph, rows = data.graph, {}
    result: Record = {"input": name, "name": data.name, "nodes": graph.n_nodes, "edges": graph.n_edges}
    result |= {"settings": asdict(settings), "machine": described}
    earlier = json.loads(path.read_text()) if path.exists() else None
    kept = earlier["rows"] if earlier and _setup(earlier) == _setup(result) else {}
    with TemporaryDirectory() as folder, closing(Processes(data, Path(folder), settings)) as processes:
        del data, graph
        for row in (row for each in names for row in ROWS.values() if each in (row.name, row.group)):
            if settings.device not in row.devices or name not in (row.inputs or inputs.NAMES):
                continue
            rows[row.name] = measure_row(row, result["edges"], settings, processes.run, row.peers(settings))
            print(f"{name} {row.name}: {report.line(rows[row.name])}", file=sys.stderr, flush=True)
            merged = kept | rows
            saved = result | {"rows": {each: merged[each] for each in ROWS if each in merged}}
            path.write_text(json.dumps(saved, indent=1))
            path.with_suffix(".md").write_text(report.markdown([saved]))
    return report.problems(result | {"rows": rows})


def _setup(result: Record) -> list[object]:
    return [result["settings"], *(result["machine"][key] for key in ("processor", "host", "device", "versions"))]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Time gpucp beside its peers.")
    add, default = parser.add_argument, Settings()
    add("--device", choices=("cpu", "cuda"), default=default.device)
    add("--inputs", type=_some_of(inputs.NAMES), metavar="A,B", help=", ".join(inputs.NAMES))
    add("--rows", type=_some_of([*GROUPS, *ROWS]), default=GROUPS, metavar="A,B", help=", ".join([*GROUPS, *ROWS]))
    add("--out", type=Path, default=Path("build/benchmarks"), metavar="DIR", help="default: %(default)s")
    add("--docs", action="store_true", help="put the tables of all results in DIR into docs/benchmarks.md")
    add("--report", action="store_true", help="run nothing, and make the tables from the results in DIR")
    add("--only-gpucp", action="store_true", help="leave out the peers, and with them the comparison of answers")
    add("--kernels", action="store_true", help="time each kernel too (always with --device cuda)")
    add("--dry-run", action="store_true", help="with --device cuda: run the GPU's rows and peers on the CPU")
    add("--batch", type=_positive(float), default=default.batch, metavar="F", help="multiply every batch by F")
    add("--seconds", type=_positive(float), default=default.seconds, help="for a contender's warm calls (%(default)s)")
    add("--repeats", type=_positive(int), default=default.repeats, help="the most warm calls (%(default)s)")
    add("--random-state", type=int, default=default.random_state, metavar="N")
    return parser


def _some_of(names: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := [name for name in text.split(",") if name not in names]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(names)}")
        return text.split(",")

    return parse


def _positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def positive_number(text: str) -> float:
        if not 0 < kind(text) < float("inf"):
            raise ValueError(text)
        return kind(text)

    return positive_number


if __name__ == "__main__":
    sys.exit(main())
