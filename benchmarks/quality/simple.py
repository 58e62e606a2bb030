"""What the default costs where a simple model is right: `python -m benchmarks.quality.simple`.

The targets are made up, and owe nothing to the graph. The simple model is least squares on the columns that matter.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from tabulate import tabulate

import gpucp
from gpucp.backend import Array

SLOPES = np.array([3, 2, -1, 1, 0.5])
IRRELEVANT, QUESTIONS, TRAITS = 100, 120, 5
# From a generator and a number of nodes: the default's covariates, the simple model's, and the target.
Case = Callable[[np.random.Generator, int], tuple[Array, Array | None, Array]]


def noise(rng: np.random.Generator, n: int) -> tuple[Array, None, Array]:
    return rng.normal(size=(n, len(SLOPES))), None, rng.normal(size=n)


def linear(rng: np.random.Generator, n: int) -> tuple[Array, Array, Array]:
    X = rng.normal(size=(n, len(SLOPES)))
    return X, X, X @ SLOPES + rng.normal(size=n)


def padded(case: Case) -> Case:
    def draw(rng: np.random.Generator, n: int) -> tuple[Array, Array | None, Array]:
        X, useful, y = case(rng, n)
        return np.hstack([rng.normal(size=(n, IRRELEVANT)), X]), useful, y

    return draw


def questionnaire(rng: np.random.Generator, n: int) -> tuple[Array, Array, Array]:
    """Answers from 1 to 5 that reflect a few traits, one of which goes with age. The simple model sees that trait."""
    traits = rng.normal(size=(n, TRAITS))
    leanings = traits[:, np.arange(QUESTIONS) % TRAITS] + rng.normal(size=(n, QUESTIONS))
    ages = np.clip(45 + 8 * traits[:, 0] + 10 * rng.normal(size=n), 18, 90).round()
    return np.clip(np.round(3 + leanings), 1, 5), traits[:, :1], ages


CASES = {
    "Pure noise": noise,
    "Linear": linear,
    f"Pure noise, {IRRELEVANT} more columns": padded(noise),
    f"Linear, {IRRELEVANT} irrelevant columns": padded(linear),
    f"Age from {QUESTIONS} questions": questionnaire,
}


def compare(case: Case, graph: gpucp.Graph, labels: int, seeds: Sequence[int]) -> dict[str, Any]:
    """The simple model gets as many training nodes as the default took."""
    sample, widths, covered = gpucp.Uniform().sample(graph), [], []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        X, useful, y = case(rng, graph.n_nodes)
        hidden = rng.permutation(graph.n_nodes) >= labels
        known = np.where(hidden, np.nan, y)
        ours = gpucp.ConformalRegressor(random_state=seed).fit(sample, X, known).predict_interval()
        simple = gpucp.ConformalRegressor("linear", train_size=ours.fit.n_train / labels, random_state=seed)
        theirs = simple.fit(sample, useful, known).predict_interval()
        widths.append([np.mean(each.upper - each.lower) for each in (ours, theirs)])
        covered.append(np.mean((ours.lower <= y[hidden]) & (y[hidden] <= ours.upper)))
    ours, theirs = np.mean(widths, axis=0)
    return {"Coverage": np.mean(covered), "Mean width": ours, "The simple model's": theirs, "Ratio": ours / theirs}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.quality.simple", description=__doc__)
    parser.add_argument("--labels", type=int, nargs="+", default=[150, 600])
    parser.add_argument("--runs", type=int, default=16)
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args(arguments)
    graph = gpucp.datasets.synthetic_twitch(scale=0.01, device="cpu").graph
    seeds = range(options.first_seed, options.first_seed + options.runs)
    rows = [
        {"Target": name, "Labels": labels} | compare(case, graph, labels, seeds)
        for labels in options.labels
        for name, case in CASES.items()
    ]
    print(tabulate(rows, "keys", "github", floatfmt=".3f"))


if __name__ == "__main__":
    main()
