"""The command's arguments and help."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

from gpucp import __version__

DATA = "--nodes nodes.csv --id id --target views"
SURVEY = "--survey survey.csv --id id --recruiter recruiter --degree-column ties"
EXAMPLES = {
    "demo": ["gpucp demo"],
    "info": ["gpucp info edges.csv --json", f"gpucp info {SURVEY}"],
    "sample": [
        "gpucp sample edges.csv --design walk --length 2000 --out trace.csv",
        "gpucp sample --survey survey.csv --id id --recruiter recruiter",
    ],
    "predict": [
        f"gpucp predict edges.csv {DATA} --design ego --root 42 --out intervals.csv",
        f"gpucp predict edges.csv {DATA} --design walk --trace trace.csv --model forest --score log",
        "gpucp predict --survey survey.csv --id id --recruiter recruiter --target smokes --classify",
        f"gpucp predict {SURVEY} --target income --roster others.csv",
        f"gpucp predict --crawl log.csv {DATA}",
        f"gpucp predict edges.csv {DATA} --design uniform --save views.fit",
        "gpucp predict edges.csv --load views.fit --nodes new.csv --id id",
    ],
    "estimate": [
        f"gpucp estimate {SURVEY} --target smokes --population-size 4000 --report survey.html",
        f"gpucp estimate --crawl log.csv {DATA}",
    ],
    "evaluate": ["gpucp evaluate intervals.csv --truth later.csv --id id --target views --by region"],
    "study": [
        f"gpucp study edges.csv {DATA} --design snowball --n-seeds 10 --hops 2 --referrals 5",
        f"gpucp study edges.csv {DATA} --design ego,walk --min-degree 100 --length 2000 --report study.html",
        f"gpucp study edges.csv {DATA} --design rds --size 300,500 --n-seeds 6,12",
        f"gpucp study edges.csv {DATA} --design uniform,walk,rds --labels 1000",
        f"gpucp study {SURVEY} --target income",
    ],
    "reproduce": ["gpucp reproduce --twitch twitch_gamers.zip"],
    "doctor": ["gpucp doctor"],
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.endswith("expected one argument"):
            message += "; join a value that starts with - to its option with ="
        self.exit(2, f"gpucp: error: {message} (see `{self.prog} --help`)\n")


def build_parser() -> Parser:
    parser = Parser(
        prog="gpucp", description="Prediction intervals that stay valid for ego, snowball and random-walk samples.",
        **_help_style([examples[0] for examples in EXAMPLES.values()]),
    )  # fmt: skip
    parser.add_argument("--version", action="version", version=f"gpucp {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> Any:
        added = commands.add_parser(name, help=summary, description=summary, **_help_style(EXAMPLES[name]))
        added.add_argument("--device", choices=("auto", "cuda", "cpu"), default="auto", help="auto takes a working GPU")
        if name not in ("info", "evaluate", "doctor"):
            added.add_argument("--random-state", type=int, default=0, metavar="N", help="default 0")
        return added

    demo = command("demo", "predict and study on a synthetic graph of Twitch's size")
    _add_study_output(demo, 40)

    info = command("info", "count a graph's nodes and edges, or a survey's respondents, seeds and waves")
    _add_graph(info, required=False)
    _add_own_table(_add_survey(info).add_argument)
    info.add_argument("--json", action="store_true", help="print JSON")

    sample = command("sample", "draw a sample, or derive a survey's waves")
    _add_graph(sample, required=False)
    design, field = _add_design(sample), _add_survey(sample)
    _add_own_table(field.add_argument)
    _add_logs(design, field)
    design.add_argument("--training-nodes", action="store_true", help="list just the nodes to train your own model on")
    _add_out(sample)

    predict = command("predict", "give intervals or class sets for the unlabelled nodes that a design covers")
    _add_graph(predict, required=False)
    _add_data(predict, needs_nodes=False)
    design = _add_design(predict)
    field = _add_survey(predict)
    _add_logs(design, field)
    _add_estimator(predict)
    saved = predict.add_argument_group("saved fits").add_argument
    saved("--save", metavar="FILE", help="also write the fit to this file")
    saved("--load", type=_input, metavar="FILE", help="predict the rows of --nodes from a saved fit, without refitting")
    saved("--trust", action="store_true", help="with --load: allow a fit that holds code, such as your own estimator")
    others = predict.add_argument_group("whom to predict").add_argument
    others("--roster", type=_input, metavar="FILE", help="predict these rows, of people outside the sample")
    others("--unserved", metavar="FILE", help="list the nodes for which nothing is ruled out, with the reasons")
    _add_out(predict)

    estimate = command("estimate", "estimate a population's mean or class shares, with a confidence interval")
    _add_graph(estimate, required=False)
    add = _add_table(estimate, needs_nodes=True)
    add("--classify", action="store_true", help="the target's numbers are class labels")
    add("--confidence", default="0.95", metavar="LEVEL", help="default 0.95")
    _add_logs(_add_design(estimate), _add_survey(estimate))
    estimate.add_argument("--json", action="store_true", help="print JSON")
    estimate.add_argument("--report", metavar="FILE", help="write plots and tables to one HTML file")

    evaluate = command("evaluate", "compare intervals or sets with truth that has arrived since")
    evaluate.add_argument("written", type=_input, metavar="PREDICTIONS", help="what `predict` wrote")
    _add_graph(evaluate, required=False)
    add = _add_table(evaluate, needs_nodes=True, aliases=["--truth"])
    add("--by", metavar="COLUMN", help="also give the figures by degree, class or a column of the truth")
    evaluate.add_argument("--json", action="store_true", help="print JSON")

    study = command("study", "measure coverage and width over many replicates; lists such as a,b are compared")
    _add_graph(study, required=False)
    _add_data(study, needs_nodes=True)
    _add_design(study).add_argument(
        "--evaluate-on", choices=("unvisited", "all"), help="walk: the nodes to test on (default: unvisited)"
    )
    _add_survey(study)
    _add_estimator(study)
    output = _add_study_output(study)
    output.add_argument("--labels", type=int, metavar="N", help="give each design N labels, and say which to choose")
    output.add_argument(
        "--estimate", action=argparse.BooleanOptionalAction, help="judge population estimates too (default: for rds)"
    )
    output.add_argument("--test-size", type=_count_or_share, metavar="N", help="test nodes: a count or a share")
    output.add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask cluster at this address")

    reproduce = command("reproduce", "run the four experiments of Lunde (arXiv 2306.07252)")
    reproduce.add_argument("--experiments", type=_names, default=["1", "2", "3", "4"], metavar="1,2,3,4")
    reproduce.add_argument("--twitch", metavar="PATH", help="the Twitch Gamers zip or folder (default: a stand-in)")
    reproduce.add_argument("--musae", metavar="FOLDER", help="also run 3 and 4 on the Twitch DE and ENGB files there")
    reproduce.add_argument("--quick", action="store_true", help="a tenth of the replicates")
    reproduce.add_argument("--json", action="store_true", help="print JSON")

    command("doctor", "say which device will be used, and why")
    return parser


def _help_style(examples: list[str]) -> dict[str, Any]:
    epilog = "examples:\n" + "\n".join(f"  {example}" for example in examples)
    return {"epilog": epilog, "formatter_class": argparse.RawDescriptionHelpFormatter, "allow_abbrev": False}


def _add_graph(parser: Any, required: bool = True) -> None:
    parser.add_argument("edges", nargs=None if required else "?", type=_input, metavar="EDGES", help="the graph's file")
    add = parser.add_argument_group("graph").add_argument
    add("--directed", action=argparse.BooleanOptionalAction, help="default: what the file declares, else undirected")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row names the columns")
    add("--edge-columns", type=_names, metavar="FROM,TO", help="an edge's ends, or an id and each friend named")
    add("--weight", metavar="COLUMN", help="the column of edge weights, which rank referrals")
    add("--no-weight", action="store_const", const=False, dest="weight", help="ignore the file's weights")
    add("--network", type=_names, metavar="NAME", help="which of the file's networks or relations to read, or all")
    add("--matrix", action=argparse.BooleanOptionalAction, help="whether the file is an adjacency matrix")
    add("--node-name", metavar="ATTRIBUTE", help="GraphML, GEXF, GML: the attribute that holds the ids")
    add("--nobody", type=lambda text: text.split(","), metavar="A,B", help="codes that stand in place of an id")

    add = parser.add_argument_group("every file").add_argument
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, . or , where a file does not show it")
    add("--sheet", type=_names, metavar="NAME", help="the sheet of each workbook, with that of --nodes last")
    add("--encoding", metavar="NAME", help="default: UTF-8, UTF-16 or Windows-1252")


def _add_table(parser: Any, needs_nodes: bool, aliases: Sequence[str] = ()) -> Any:
    add = parser.add_argument_group("node table").add_argument
    add(
        *aliases, "--nodes", dest="nodes", type=_input, metavar="FILE",
        help="a row for each node (default: the survey, or EDGES' attributes)",
    )  # fmt: skip
    add("--id", required=needs_nodes, metavar="COLUMN", help="the node ids")
    add("--target", required=needs_nodes, metavar="COLUMN", help="the column of interest; empty where it is unknown")
    _add_missing(add)
    add("--value-labels", action=argparse.BooleanOptionalAction, help="Stata, SPSS: labels in place of codes (default)")
    return add


def _add_data(parser: Any, needs_nodes: bool) -> None:
    add = _add_table(parser, needs_nodes)
    add("--features", type=_names, metavar="A,B", help="the covariates (default: all other columns; '' for none)")
    add("--exclude", type=_names, metavar="A,B", help="columns to leave out")
    add("--categories", type=_names, metavar="A,B", help="columns whose numbers are codes of categories")
    add("--day-first", action=argparse.BooleanOptionalAction, help="whether 01/02/2024 is in February")
    add("--skip-absent", action="store_true", help="go on without the sampled nodes that have no row")


def _add_own_table(add: Any) -> None:
    """For a command that reads a survey and no node table."""
    add("--id", metavar="COLUMN", help="the respondents' ids")
    _add_missing(add)


def _add_missing(add: Any) -> None:
    add("--missing", action="append", metavar="[COLUMN=]A,B", help="codes for a missing value; may be given again")


def _add_design(parser: Any) -> Any:
    group = parser.add_argument_group("design")
    add = group.add_argument
    add("--design", type=_names, metavar="NAME", help="ego, snowball, walk, rds or uniform")
    add("--root", type=_names, metavar="ID", help="ego: the root")
    add("--min-degree", type=int, metavar="D", help="ego, walk: draw the root or start from nodes of this degree")
    add("--seeds", type=_names, metavar="A,B", help="snowball, rds: the seeds; rds draws --n-seeds of them")
    add("--n-seeds", type=_counts, metavar="K", help="snowball, rds: draw this many seeds (rds: default 10)")
    add("--wave", type=int, metavar="K", help="snowball, survey: the members are wave K")
    add("--hops", type=int, metavar="K", help="snowball, survey: the members are waves 1 to K")
    add("--referrals", type=int, metavar="R", help="snowball: each node refers its R heaviest neighbours")
    add("--referral-graph", type=_input, metavar="FILE", help="snowball: a separate directed graph of referrals")
    add("--length", type=_counts, metavar="VISITS", help="walk: visits in each chain")
    add("--start", type=_names, metavar="ID", help="walk: where chains start")
    add("--chains", type=_counts, metavar="N", help="walk: the number of chains (default 1)")
    add("--burn-in", type=int, metavar="STEPS", help="walk: steps to discard first (default 0)")
    add("--kind", type=_names, metavar="NAME", help="walk: simple (the default), non-backtracking or metropolis")
    add("--rule", type=_names, metavar="NAME", help="walk: default, paper or unweighted")
    add("--size", type=_counts, metavar="N", help="uniform: the nodes (default: all); rds: the respondents (500)")
    add("--coupons", type=_counts, metavar="C", help="rds: the coupons of each respondent (default 3)")
    add("--acceptance", type=_shares, metavar="SHARE", help="rds: the share of people who take part (default 1)")
    add("--seeds-by", type=_names, metavar="NAME", help="rds: draw the seeds uniform (the default) or by degree")
    return group


def _add_logs(design: Any, field: Any) -> None:
    design.add_argument("--trace", type=_input, metavar="FILE", help="walk: the visits, as `sample` writes them")
    add = field.add_argument
    add("--crawl", type=_input, metavar="FILE", help="a log of visits: node, perhaps chain, step, degree")


def _add_survey(parser: Any) -> Any:
    group = parser.add_argument_group("field samples, in place of EDGES")
    add = group.add_argument
    add("--survey", type=_input, metavar="FILE", help="a recruitment table, with a row for each respondent")
    add("--recruiter", metavar="COLUMN", help="survey: the recruiter's id")
    add("--coupon", metavar="COLUMN", help="survey: the coupon that the respondent redeemed")
    add("--issued", type=_names, metavar="A,B", help="survey: the coupons that the respondent was given")
    add("--unresolved", choices=("error", "seed", "drop"), help="survey: when a recruiter cannot be told")
    add("--degree-column", metavar="COLUMN", help="survey: the reported network sizes; crawl: the degrees (degree)")
    add("--population-size", type=int, metavar="N", help="survey: the population's size, if it is known")
    return group


def _add_estimator(parser: Any) -> None:
    add = parser.add_argument_group("model and score").add_argument
    add("--model", type=_names, metavar="NAME", help="auto (default), linear, spline or forest")
    add("--predictions", type=_names, metavar="COLUMN", help="use a column of predictions (a column per class)")
    add("--trained-on", metavar="COLUMN", help="with --predictions: true for the nodes that their model has seen")
    add(
        "--score",
        type=_names,
        metavar="NAME",
        help="auto (default), adaptive, absolute, log, normalised, cqr; lac, aps, raps, daps",
    )
    add("--classify", action="store_true", help="the target is a class label: give sets")
    add("--classes", type=_names, metavar="A,B", help="every class that a node can have")
    add("--per-class", action=argparse.BooleanOptionalAction, help="calibrate each class by itself (default: yes)")
    add("--confidence", type=_names, metavar="LEVEL", help="one or several levels (default 0.9)")
    add("--graph-features", action=argparse.BooleanOptionalAction, help="use the whole graph (default: for auto only)")
    add("--degree", action="store_true", help="add the degree as a feature")
    add("--embedding", type=int, default=0, metavar="D", help="add a D-dimensional RDPG embedding")
    add("--neighbor-covariates", action="store_true", help="add the neighbours' mean covariates")
    add("--neighbor-labels", action="store_true", help="add the mean target of the neighbours that train")
    add("--groups", metavar="BY", help="calibrate within each wave, degree band or value of a column")
    add("--train-size", type=float, metavar="SHARE", help="the share that trains (default: 0.5, or more for auto)")
    add("--folds", type=int, metavar="K", help="cross-validate (CV+): steadier, with a weaker guarantee")
    add("--min-value", type=float, metavar="Y", help="the least value that the target can take")
    add("--max-value", type=float, metavar="Y", help="the greatest value that the target can take")


def _add_out(parser: Any) -> None:
    parser.add_argument("--out", type=_output, metavar="FILE", help="CSV, TSV or Parquet (default: CSV on stdout)")


def _add_study_output(parser: Any, replicates: int = 1000) -> Any:
    group = parser.add_argument_group("study")
    group.add_argument("--replicates", type=int, default=replicates, metavar="N", help=f"default {replicates}")
    group.add_argument("--by", choices=("degree", "wave", "class"), help="also print coverage and width by this")
    group.add_argument("--json", action="store_true", help="print JSON")
    group.add_argument("--report", metavar="FILE", help="write plots and tables to one HTML file")
    return group


def _names(text: str) -> list[str]:
    """A list with commas or line breaks. A name that has a comma goes in double quotes."""
    import csv

    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def _counts(text: str) -> list[int]:
    return _numbers(text, int, "whole numbers")


def _shares(text: str) -> list[float]:
    return _numbers(text, float, "shares")


def _numbers(text: str, kind: type, noun: str) -> list[Any]:
    """In 1,000 the comma is no list's."""
    parts = text.split(",")
    with suppress(ValueError):
        if not any(len(part) == 3 and part.isdecimal() and part[0] == "0" for part in parts[1:]):
            return [kind(part) for part in parts]
    raise argparse.ArgumentTypeError(f"expected one or more {noun}, without marks for thousands, got {text!r}")


def _input(path: str) -> str:
    return "/dev/stdin" if path == "-" else path


def _output(path: str) -> str | None:
    """None is stdout. Opening /dev/stdout anew would replace a file that the shell appends to."""
    return None if path in ("-", "/dev/stdout") else path


def _count_or_share(text: str) -> float:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a count or a share, got {text!r}") from None
