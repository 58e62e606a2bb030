"""Experiments 3 and 4: views of Twitch streamers, in ego networks and from random walks."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np

from gpucp.backend import Array, to_host
from gpucp.backend.streams import Streams
from gpucp.conformal.regressor import ConformalRegressor
from gpucp.datasets import Dataset
from gpucp.designs.ego import Ego
from gpucp.designs.walk import RandomWalk
from gpucp.errors import InputError
from gpucp.models.forest import Forest
from gpucp.paper.table import Table, progress
from gpucp.plots.tables import Row
from gpucp.studies import study

N_ROOTS = 5
SCORES = ("absolute", "log")
WALK_TESTS = 500
RULES = ("unweighted", "paper", "default")


@dataclass(frozen=True)
class Plan:
    """The sizes that suit a network. Roots have at least `hub_degree` neighbours, and walks start above it."""

    hub_degree: int
    ego_tests: int
    calibration_visits: tuple[int, ...]

    def hubs(self, data: Dataset) -> Array:
        degrees = to_host(data.graph.degrees)
        if (degrees > self.hub_degree).sum() < N_ROOTS:
            raise InputError(f"{data.name} must have {N_ROOTS} nodes of degree above {self.hub_degree:,}")
        return np.flatnonzero(degrees >= self.hub_degree)


GAMERS = Plan(4000, 500, (1000, 2500, 5000))
# Ours. Each degree leaves just the network's five largest hubs.
MUSAE = {"DE": Plan(1350, 500, (250, 500, 1000)), "ENGB": Plan(350, 100, (250, 500, 1000))}


def ego_experiment(data: Dataset, plan: Plan, streams: Streams) -> Table:
    """One split of each ego network. It calls `fit`, because a study does not keep the limits themselves."""
    degrees = to_host(data.graph.degrees)
    roots = streams.generator("experiment 3").choice(plan.hubs(data), N_ROOTS, replace=False)
    outcomes: dict[str, dict[str, dict[str, Array]]] = {score: {} for score in SCORES}
    with progress(3, data.name, N_ROOTS, "roots") as bar:
        for root in roots[np.argsort(-degrees[roots])].tolist():
            own = Streams(streams.seed(f"experiment 3, root {root}"))
            sample = Ego(root).sample(data.graph, own.state)
            y = data.y.copy()
            y[own.generator("tests").choice(to_host(sample.batch.nodes.values), plan.ego_tests, replace=False)] = np.nan
            for score in SCORES:
                regressor = ConformalRegressor(Forest(), score=score, degree=True, embedding=5, random_state=own.state)
                found = regressor.fit(sample, data.X, y).predict_interval()
                truth, degree = data.y[found.nodes], degrees[found.nodes]
                outcomes[score][f"{root} ({degrees[root]:,})"] = {
                    "covered": (found.lower <= truth) & (truth <= found.upper),
                    "top_tenth": degree >= np.quantile(degree, 0.9),
                    "lower": found.lower,
                    "width": found.upper - found.lower,
                }
            bar.update()

    rows = []
    for score, by_root in outcomes.items():
        egos = list(by_root.values())
        pooled = {name: np.concatenate([ego[name] for ego in egos]) for name in egos[0]}
        rows += [
            {"score": score, "root": root} | _ego_row(**each) for root, each in (by_root | {"all": pooled}).items()
        ]
    note = (
        f"{N_ROOTS} roots, each with its degree. {plan.ego_tests} members are hidden and the rest split in two. A "
        f"forest sees {', '.join(data.feature_names)}, and the degree and a 5-dimensional embedding within the ego "
        "network. The top tenth is of the hidden members, by degree in the whole graph."
    )
    return _table(3, "90% intervals for views in ego networks", data, streams, rows, note)


def twitch_walk_experiment(data: Dataset, plan: Plan, walks: int, streams: Streams) -> Table:
    """Every rule and model sees the same walks and test nodes."""
    models = {"linear": ConformalRegressor("linear"), "forest": ConformalRegressor(Forest())}
    settings, rows = list(product(("all", "unvisited"), plan.calibration_visits)), []
    with progress(4, data.name, len(settings) * len(RULES) * walks, "walks") as bar:
        for nodes, m in settings:
            by_rule = {}
            for rule in RULES:
                design = RandomWalk(2 * m, min_degree=plan.hub_degree + 1, rule=rule, evaluate_on=nodes)
                by_rule[rule] = study(
                    data.graph, data.X, data.y, design, models, walks,
                    test_size=WALK_TESTS, random_state=streams.seed(f"experiment 4, m {m}"), progress=False,
                ).rows()  # fmt: skip
                bar.update(walks)
            for i, model in enumerate(models):
                rows.append({"nodes": nodes, "model": model, "m": m} | _walk_row({r: by_rule[r][i] for r in RULES}))
    rows.sort(key=lambda row: (row["nodes"], row["model"]))
    note = (
        f"Coverage and median width under each rule. {walks:,} walks of 2m visits start at nodes of degree above "
        f"{plan.hub_degree:,}, and each is tested on {WALK_TESTS} uniformly drawn nodes. The s.e. is the largest of "
        "the three coverages'. Infinite intervals are the default rule's."
    )
    return _table(4, "90% intervals for views from walks", data, streams, rows, note)


def _ego_row(covered: Array, top_tenth: Array, lower: Array, width: Array) -> Row:
    return {
        "coverage": float(covered.mean()),
        "top_tenth_coverage": float(covered[top_tenth].mean()),
        "median_width": float(np.median(width)),
        "mean_width": float(width.mean()),
        "negative_lower_bounds": float((lower < 0).mean()),
    }


def _walk_row(by_rule: dict[str, Row]) -> Row:
    return {
        **{rule: row["coverage"] for rule, row in by_rule.items()},
        "coverage_se": max(row["coverage_se"] for row in by_rule.values()),
        **{f"{rule}_width": row["median_width"] for rule, row in by_rule.items()},
        "infinite_share": by_rule["default"]["infinite_share"],
    }


def _table(experiment: int, title: str, data: Dataset, streams: Streams, rows: list[Row], note: str) -> Table:
    return Table(experiment, title, data.name, data.synthetic, data.graph.device.name, streams.state, rows, note)
