"""What each command does. A function has the name of its command."""

from __future__ import annotations

import json
import math
import os
import sys
from argparse import Namespace
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import gpucp
from gpucp.backend import cuda_problem, get_device
from gpucp.cli import inputs
from gpucp.cli.parser import build_parser
from gpucp.cli.reading import graph_of, named_columns, table_of
from gpucp.cli.resuming import checkpoint_folder
from gpucp.errors import InputError, name_some
from gpucp.io.output import check_output, check_table_output, write_table
from gpucp.tables.names import loosely

if TYPE_CHECKING:
    from gpucp.studies import StudyResult

NO_BANDS = {"wave": "A walk has no waves.", "class": "A numeric target has no classes."}


def info(options: Namespace) -> None:
    if options.survey is None:
        inputs.refuse_other_options(options, [], "a graph")
    source: Any = graph_of(options) if options.survey is None else inputs.sample_of(options)
    counts = source.info()
    _note(*getattr(source, "notes", ()))
    if options.json:
        return _print_json(counts)
    for name, value in counts.items():
        shown = ("no", "yes")[value] if isinstance(value, bool) else f"{round(value, 2):,}"
        print(f"{name.replace('_', ' '):<24}{shown}")


def sample(options: Namespace) -> None:
    check_table_output(options.out, inputs.input_files(options))
    drawn: Any = inputs.sample_of(options)
    if options.training_nodes:
        nodes = drawn.training_nodes(random_state=options.random_state)
        write_table({"node": nodes}, options.out)
        _note(*drawn.notes, f"{len(nodes):,} nodes to train on, from the {drawn.title()}.")
        return
    everyone = options.survey is not None and options.wave is None and options.hops is None
    columns = drawn.respondents() if everyone else drawn.columns()
    write_table(columns, options.out)
    _note(*_dropped(drawn.graph), *drawn.notes)
    _note(f"{drawn.headcount()}." if everyone else f"{drawn.title()}, on {drawn.device.name}.")


def predict(options: Namespace) -> None:
    for path in (options.out, options.unserved):
        check_table_output(path, inputs.input_files(options))
    check_output(options.save, inputs.input_files(options))
    written = [os.path.realpath(path) for path in (options.save, options.out, options.unserved) if path]
    if len(set(written)) < len(written):
        raise InputError("--unserved, --save and --out must be different files")
    estimator, asked = _fit(options) if options.load is None else _load(options)
    if options.save and not options.out and "X" not in asked and not len(estimator.nodes_):
        return _note("No node of the sample is left to predict. --load takes the fit to others.")
    result = (estimator.predict_set if estimator.classifies else estimator.predict_interval)(**asked)
    write_table(result.columns(), options.out)
    if options.unserved is not None:
        write_table(result.unserved().columns(), options.unserved)
    # Where the table took stdout, the words stay out of it.
    print(result.guarantee, file=sys.stdout if options.out else sys.stderr)
    _note(*result.details, f"Device: {result.device}.")


def _fit(options: Namespace) -> tuple[Any, dict[str, Any]]:
    estimator, table = inputs.estimator_of(options), table_of(options)
    drawn = inputs.sample_of(options, table)
    roster = None if options.roster is None else table_of(options, "roster")
    if roster is not None and options.features is None:
        table = _with_columns_of(roster, table, options)
    estimator.fit(drawn, table, options.target, ids=options.id, features=options.features)
    _note(*_dropped(drawn.graph), *_headcount(drawn), *(() if roster is None else drawn.notes))
    if options.save is not None:
        estimator.save(options.save)
        _note(f"Saved the fit to {options.save}.")
    return estimator, {} if roster is None else {"X": roster, "ids": options.id, "graph": drawn.graph}


def _with_columns_of(roster: Any, table: Any, options: Namespace) -> Any:
    """A survey asks more than a roster lists, and the rest cannot be covariates."""
    needed = {loosely(name) for name in (*roster.column_names, *named_columns(options))}
    if unlisted := [name for name in table.column_names if loosely(name) not in needed]:
        _note(f"Left out, as the roster lacks them: {name_some(unlisted, 8)}.")
    return table.drop_columns(unlisted)


def _load(options: Namespace) -> tuple[Any, dict[str, Any]]:
    """The saved fit, and what to ask of it: the rows of --nodes, or else its own nodes."""
    inputs.refuse_settings_beside_load(options, build_parser().parse_args(["predict"]))
    estimator, asked = gpucp.load(options.load, trust=options.trust), {"confidence_level": inputs.levels_of(options)}
    tables = [name for name in ("nodes", "roster") if getattr(options, name) is not None]
    if not tables and options.id is None and options.edges is None:
        return estimator, asked
    if len(tables) != 1 or options.id is None:
        raise InputError("new nodes need --nodes and --id, or --roster and --id")
    graph = None if options.edges is None else graph_of(options)
    _note(*_dropped(graph))
    return estimator, asked | {"X": table_of(options, tables[0]), "ids": options.id, "graph": graph}


def estimate(options: Namespace) -> None:
    if options.survey and (options.wave is not None or options.hops is not None):
        raise InputError("an estimate uses every respondent, so it takes no --wave or --hops")
    _check_report(options, inputs.input_files(options))
    table = table_of(options)
    drawn = inputs.sample_of(options, table)
    found = gpucp.estimate(
        drawn, table, options.target, ids=options.id, confidence_level=options.confidence,
        classify=options.classify or None, random_state=options.random_state,
    )  # fmt: skip
    if options.json:
        rows = found.rows()
        said = {"confidence_level": found.confidence_level, "guarantee": found.guarantee, "notes": found.details}
        _print_json((rows[0] if found.classes is None else {}) | said | {"rows": rows})
    else:
        print(found)
    _note(*_dropped(drawn.graph), *_headcount(drawn), *found.facts)
    if options.report is not None:
        found.report(options.report, f"Population estimate of {options.target} from {_file_names(options)}")
        _note(f"Wrote {options.report}.")


def evaluate(options: Namespace) -> None:
    from gpucp.conformal.written import Written

    written, graph = Written.read(options.written), None if options.edges is None else graph_of(options)
    found = written.evaluate(table_of(options), options.target, options.id, options.by, graph)
    if options.json:
        tables = {"predicted": found.n_predicted, "rows": list(found.overall), "groups": list(found.groups)}
        return _print_json((found.overall[0] if len(found.overall) == 1 else {}) | tables)
    print(found)


def study(options: Namespace) -> None:
    _check_report(options, inputs.input_files(options))
    estimators, designs = inputs.estimators_of(options), None if options.survey else inputs.designs_of(options)
    table = table_of(options)
    source: Any = inputs.sample_of(options, table) if options.survey else graph_of(options)
    with _cluster(options.scheduler) as client, checkpoint_folder() as checkpoint:
        result = gpucp.study(
            source, table, options.target, designs, estimators, options.replicates,
            labels=options.labels, estimate=options.estimate, checkpoint=checkpoint,
            test_size=options.test_size, ids=options.id, features=options.features, client=client,
        )  # fmt: skip
    _note(*[*_headcount(source), *source.notes] if options.survey else _dropped(source))
    _show_study(options, result, f"Coverage of {options.target} in {_file_names(options)}")


def demo(options: Namespace) -> None:
    from gpucp.datasets import synthetic_twitch

    _check_report(options, [])
    _note("Generating a synthetic graph of the size and shape of Twitch Gamers.")
    data = synthetic_twitch(random_state=options.random_state, device=options.device)
    graph, seed = data.graph, options.random_state
    walk, regressor = gpucp.RandomWalk(2000, min_degree=4000), gpucp.ConformalRegressor(random_state=seed)
    crawled, table = walk.sample(graph, seed), dict(zip(data.feature_names, data.X.T, strict=True))
    views = dict(zip(crawled.nodes.tolist(), data.y[crawled.nodes], strict=True))
    intervals = regressor.fit(crawled, table, views, ids=graph.ids).predict_interval()
    checked = intervals.evaluate(data.y[intervals.nodes], by="degree")
    title = f"90% intervals for views on a synthetic graph: {graph.n_nodes:,} nodes, {graph.n_edges:,} edges"
    if not options.json:
        print(
            title, "1. A walk of 2,000 visits has seen some nodes' views. The rest are hidden.", intervals, sep="\n\n"
        )
        print("", *intervals.fit.facts(), "", checked, sep="\n")
        print("\n2. A study of three designs, with the default model and with one set by hand.\n", flush=True)

    designs = {
        "ego of a hub": gpucp.Ego(min_degree=4000),
        "snowball, 2 hops": gpucp.Snowball(n_seeds=10, hops=2, referrals=10),
        "walk, 2,000 visits": walk,
    }
    estimators = [regressor, gpucp.ConformalRegressor("forest", score="log", degree=True)]
    result = gpucp.study(graph, data.X, data.y, designs, estimators, options.replicates, random_state=seed)
    _show_study(options, result, title, synthetic=True, hidden_nodes=checked.overall[0])


def reproduce(options: Namespace) -> None:
    from gpucp.paper import run_experiments

    tables = run_experiments(
        options.experiments, twitch=options.twitch, musae=options.musae, quick=options.quick,
        random_state=options.random_state, device=options.device,
    )  # fmt: skip
    if options.json:
        return _print_json([vars(table) for table in tables])
    for table in tables:
        print(table, end="\n\n", flush=True)


def doctor(options: Namespace) -> None:
    from importlib.metadata import version

    print(f"gpucp {gpucp.__version__}, Python {sys.version.split()[0]}, NumPy {version('numpy')}")
    print(f"CPU: {get_device('cpu').describe()}")
    print(f"GPU: {cuda_problem() or get_device('cuda').describe()}")
    device = get_device(options.device)
    if options.device != "auto":
        reason = "--device says so"
    elif os.environ.get("GPUCP_DEVICE", "auto") not in ("", "auto"):
        reason = "GPUCP_DEVICE says so"
    else:
        reason = "a GPU works" if device.name == "cuda" else "no GPU can be used"
    print(f"Using {device.name}, with {device.free_memory() / 1e9:.1f} GB free, because {reason}.")


def _file_names(options: Namespace) -> str:
    return " and ".join(dict.fromkeys(map(os.path.basename, inputs.input_files(options))))


def _headcount(drawn: Any) -> list[str]:
    return [f"{drawn.headcount()}."] if hasattr(drawn, "headcount") else []


def _dropped(graph: gpucp.Graph | None) -> list[str]:
    if graph is None:
        return []
    counts = {"self-loop": graph.dropped_self_loops, "repeated edge": graph.dropped_repeats}
    dropped = " and ".join(f"{count:,} {name}{'s' * (count > 1)}" for name, count in counts.items() if count)
    reversed_too = graph.dropped_repeats and not graph.directed
    hint = " An edge and its reverse are one edge unless the graph is --directed." if reversed_too else ""
    return [f"Dropped {dropped}.{hint}"] if dropped else []


def _cluster(scheduler: str | None) -> Any:
    if scheduler is None:
        return nullcontext()
    from gpucp.studies.cluster import connect

    return connect(scheduler)


def _check_report(options: Namespace, sources: list[str]) -> None:
    """Before the study, so that a long run is not lost to a wrong path or a missing extra."""
    if options.report is not None:
        from gpucp.plots.report import check_report_tools

        check_report_tools()
        check_output(options.report, sources)


def _show_study(options: Namespace, result: StudyResult, title: str, **facts: Any) -> None:
    from gpucp.plots.tables import render_rows

    rows, bands = (
        result.rows(),
        {"degree": result.degree_rows(), "wave": result.wave_rows(), "class": result.class_rows()},
    )
    if options.json:
        run = {"replicates": options.replicates, "device": result.device, "random_state": result.random_state}
        tables: dict[str, Any] = {"notes": result.notes, "rows": rows} | {
            f"by_{kind}": table for kind, table in bands.items()
        }
        tables |= {"estimates": result.estimate_rows(), "verdicts": result.verdicts, "choice": result.choice}
        _print_json((rows[0] if len(rows) == 1 else {}) | run | facts | tables)
    else:
        print(result)
        if options.by:
            print(f"\n{render_rows(bands[options.by]) if bands[options.by] else NO_BANDS[options.by]}")
    if options.report is not None:
        result.report(options.report, title)
        _note(f"Wrote {options.report}.")


def _print_json(value: Any) -> None:
    def finite(item: Any) -> Any:
        """JSON has no NaN or infinity."""
        if isinstance(item, dict):
            return {name: finite(inner) for name, inner in item.items()}
        if isinstance(item, list):
            return [finite(inner) for inner in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    print(json.dumps(finite(value), indent=2))


def _note(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)
