"""From the command's options to graphs, designs, samples and estimators."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Collection
from itertools import product
from typing import Any

import gpucp
from gpucp.cli.flags import flag
from gpucp.cli.reading import READING_OPTIONS, graph_of, missing_of, reading_of
from gpucp.conformal.classifier import ConformalClassifier
from gpucp.conformal.estimator import ConformalEstimator
from gpucp.conformal.regressor import ConformalRegressor
from gpucp.conformal.set_scores import SetScore
from gpucp.designs.design import Design
from gpucp.designs.sample import Sample
from gpucp.errors import InputError, check_choice
from gpucp.io.graphs import read_graph
from gpucp.models.named import MODELS
from gpucp.models.predictions import Predictions

GRAPH_OPTIONS = ("edges", "directed", "header", "edge_columns", "weight", "network", "matrix", "node_name", "nobody")
# The options that each kind of sample takes.
OPTIONS = {
    "ego": ("root", "min_degree"),
    "snowball": ("seeds", "n_seeds", "wave", "hops", "referrals", "referral_graph"),
    "walk": ("length", "start", "min_degree", "chains", "burn_in", "kind", "rule", "evaluate_on"),
    "rds": ("size", "seeds", "n_seeds", "coupons", "acceptance", "seeds_by"),
    "uniform": ("size",),
    "trace": ("trace", "burn_in", "kind", "rule"),
    "survey": (
        "survey",
        "recruiter",
        "coupon",
        "issued",
        "unresolved",
        "wave",
        "hops",
        "degree_column",
        "population_size",
    ),
    "crawl": ("crawl", "degree_column", "burn_in", "kind", "rule"),
}
# By their public names, so that a run imports only its own.
DESIGNS = {"ego": "Ego", "snowball": "Snowball", "walk": "RandomWalk", "rds": "RespondentDriven", "uniform": "Uniform"}
# Each design needs one option from each of its groups.
NEEDED: dict[str, list[tuple[str, ...]]] = {
    "ego": [("root", "min_degree")],
    "snowball": [("seeds", "n_seeds"), ("wave", "hops")],
    "walk": [("length",)],
    "rds": [],
    "uniform": [],
}
# A study compares every combination of these, and a budget of labels takes the place of the first two.
SIZES = ("size", "length")
COMPARED = (*SIZES, "n_seeds", "chains", "coupons", "acceptance", "seeds_by", "kind", "rule")
IMPLIED_DESIGNS = {"trace": ["walk"], "survey": ["snowball", "rds"], "crawl": ["walk"]}
INPUT_FILES = ("edges", "nodes", "trace", "survey", "crawl", "referral_graph", "load", "roster")


def input_files(options: Namespace) -> list[str]:
    return list(_given(options, INPUT_FILES).values())


def designs_of(options: Namespace) -> list[Design]:
    if not options.design:
        raise InputError(f"--design must be one of {', '.join(DESIGNS)}")
    names = [check_choice("--design", name, DESIGNS) for name in options.design]
    refuse_other_options(options, names, f"--design {','.join(names)}")
    designs: list[Design] = []
    if has_budget := getattr(options, "labels", None) is not None:
        for name in SIZES:
            if len(getattr(options, name) or ()) > 1:
                raise InputError(f"--labels sets each design's size, so there is no list of {flag(name)} to compare")
    for name in names:
        settings = _given(options, OPTIONS[name])
        if len(names) > 1 and settings.keys() & {"root", "start"}:
            settings.pop("min_degree", None)  # it is meant for the other design
        for group in NEEDED[name]:
            if len(settings.keys() & set(group)) != 1 and not (has_budget and group[0] in SIZES):
                raise InputError(
                    f"--design {name} needs {'one of ' * (len(group) > 1)}{' and '.join(map(flag, group))}"
                )
        if "referral_graph" in settings:
            settings["referral_graph"] = read_graph(
                settings["referral_graph"], directed=True, encoding=options.encoding, device=options.device
            )
        lists = [[(key, value) for value in values] for key in COMPARED if (values := settings.pop(key, None))]
        designs += [getattr(gpucp, DESIGNS[name])(**settings, **dict(variant)) for variant in product(*lists)]
    return designs


def sample_of(options: Namespace, table: Any = None) -> Sample:
    for name in ("design", "root", *COMPARED):
        _only_one(options, name)
    kind = next((kind for kind in IMPLIED_DESIGNS if getattr(options, kind, None) is not None), None)
    if kind is None:
        designs = designs_of(options)
        return designs[0].sample(graph_of(options), options.random_state)

    if (design := getattr(options, "design", None)) and design[0] not in IMPLIED_DESIGNS[kind]:
        raise InputError(f"--{kind} is a {IMPLIED_DESIGNS[kind][0]} design, not --design {design[0]}")
    refuse_other_options(options, [kind], f"--{kind}")
    given = _given(options, OPTIONS[kind])
    settings = {name: value[0] if name in COMPARED else value for name, value in given.items() if value != []}
    if "degree_column" in settings:
        settings["degree"] = settings.pop("degree_column")
    path = settings.pop(kind)
    if kind != "trace" and _given(options, GRAPH_OPTIONS):
        unused = next(iter(_given(options, GRAPH_OPTIONS)))
        raise InputError(
            f"--{kind} stands in place of a graph, so it takes no {'EDGES' if unused == 'edges' else flag(unused)}"
        )
    settings |= reading_of(options, kind)
    if kind == "survey":
        settings = {name: value for name, value in settings.items() if name != "decimal"}
        source = path if table is None or options.nodes is not None else table
        return _survey(options, source, settings | {"missing": missing_of(options)})

    from gpucp.designs.crawl import read_crawl, read_trace

    if kind == "trace":
        return read_trace(path, graph_of(options), node=("node", options.id), **settings)
    return read_crawl(path, node=("node", options.id), device=options.device, **settings)


def _survey(options: Namespace, source: Any, settings: dict[str, Any]) -> Sample:
    """`source` is the path, or the table if it has been read as the node table: a pipe can be read only once."""
    from gpucp.designs.survey import read_survey

    if options.id is None:
        raise InputError("--survey needs --id, the column of the respondents' ids")
    try:
        return read_survey(source, id=options.id, device=options.device, **settings)
    except InputError as error:
        if not error.source:
            raise
        raise InputError(str(error).removeprefix(error.source), *error.parameters).about(options.survey) from error


def estimators_of(options: Namespace) -> list[ConformalEstimator]:
    of_classes = _given(options, ("classes", "per_class"))
    classifies = options.classify or bool(of_classes) or (options.score or [""])[0] in SetScore.by_name()
    scores = [{"score": score} for score in options.score or ()] or [{}]
    features = ("graph_features", "degree", "embedding", "neighbor_covariates", "neighbor_labels")
    settings = of_classes | _given(options, (*features, "groups", "train_size", "folds", "skip_absent"))
    if _given(options, ("min_value", "max_value")):
        if classifies:
            raise InputError("--min-value and --max-value are for a numeric target, not for classes")
        settings["bounds"] = (options.min_value, options.max_value)
    kind = ConformalClassifier if classifies else ConformalRegressor
    levels = "0.9" if options.confidence is None else levels_of(options)
    estimators: list[ConformalEstimator] = [
        kind(model, levels, **score, random_state=options.random_state, **settings)
        for model, score in product(_models(options, classifies), scores)
    ]
    for estimator in estimators:
        estimator.pipeline()  # a wrong setting is refused before any file is read
    return estimators


def estimator_of(options: Namespace) -> ConformalEstimator:
    _only_one(options, "model")
    _only_one(options, "score")
    return estimators_of(options)[0]


def refuse_settings_beside_load(options: Namespace, defaults: Namespace) -> None:
    """A saved fit has its design, target and model."""
    free = {*GRAPH_OPTIONS, *READING_OPTIONS, "load", "trust", "nodes", "id", "confidence", "device"}
    free |= {"out", "roster", "unserved"}
    if fixed := [
        name for name, value in vars(options).items() if name not in free and value != getattr(defaults, name)
    ]:
        raise InputError(f"{flag(fixed[0])} does not apply to --load: the saved fit has its own settings")


def levels_of(options: Namespace) -> Any:
    return options.confidence[0] if options.confidence and len(options.confidence) == 1 else options.confidence


def _models(options: Namespace, classifies: bool) -> list[Any]:
    if (options.predictions is None) != (options.trained_on is None):
        raise InputError(
            "--predictions and --trained-on go together, to keep what the model has seen out of calibration"
        )
    if options.predictions is None:
        return [check_choice("--model", name, MODELS) for name in options.model or ["auto"]]
    if options.model:
        raise InputError("--predictions stands in place of --model")
    if classifies:
        return [Predictions(options.predictions, options.trained_on)]
    roles = {1: ["values"], 2: ["values", "spread"], 3: ["values", "lower", "upper"]}.get(len(options.predictions))
    if roles is None:
        raise InputError("--predictions takes PREDICTION, PREDICTION,SPREAD or PREDICTION,LOWER,UPPER")
    return [Predictions(trained_on=options.trained_on, **dict(zip(roles, options.predictions, strict=True)))]


def _given(options: Namespace, names: Collection[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}


def refuse_other_options(options: Namespace, kinds: list[str], chosen: str) -> None:
    others = {name for names in OPTIONS.values() for name in names} - {name for k in kinds for name in OPTIONS[k]}
    if unused := sorted(_given(options, others)):
        raise InputError(f"{flag(unused[0])} does not apply to {chosen}")


def _only_one(options: Namespace, name: str) -> None:
    if len(getattr(options, name, None) or ()) > 1:
        quoting = """ (an id with a comma goes in double quotes: '"Lee, Ann"')""" * (name == "root")
        raise InputError(f"{options.command} takes one {flag(name)}; only a study compares several{quoting}")
