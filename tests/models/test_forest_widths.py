"""Split-conformal widths beside scikit-learn's. Run with DATA SPLITS GRAPH... to print their ratios."""

import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.sparse.linalg import eigsh
from sklearn.ensemble import RandomForestRegressor

from gpucp.models.forest import Forest

GRAPHS = ("DE", "ENGB", "PTBR")


@cache
def samples(data, graph):
    """The features and views of the whole graph, and of its two largest egos."""
    nodes = pd.read_csv(data / "twitch" / f"{graph}_target.csv").drop_duplicates("new_id").sort_values("new_id")
    edges = pd.read_csv(data / "twitch" / f"{graph}_edges.csv").to_numpy()
    adjacency = csr_array((np.ones(len(edges)), edges.T), shape=(len(nodes), len(nodes)))
    adjacency = adjacency + adjacency.T
    hubs = np.argsort(-adjacency.sum(axis=1), kind="stable")[:2]
    result = []
    for members in (np.arange(len(nodes)), *(adjacency[[hub]].indices for hub in hubs)):
        induced, table = adjacency[members][:, members], nodes.iloc[members]
        values, vectors = eigsh(induced, 5, v0=np.ones(len(members)))
        covariates = table[["days", "mature", "partner"]].to_numpy(float)
        X = np.column_stack([covariates, induced.sum(axis=1), vectors * np.sqrt(abs(values))])
        result.append((X, table["views"].to_numpy(float)))
    return result


def width_ratio(X, y, split):
    train, calibration = np.array_split(np.random.default_rng(split).permutation(len(y)), 2)
    rank = -(-9 * (len(calibration) + 1) // 10)
    peer = RandomForestRegressor(min_samples_leaf=5, max_features=1 / 3, random_state=split)
    ours, theirs = (
        np.sort(abs(y[calibration] - model.predict(X[calibration])))[rank - 1]
        for model in (Forest().fit(X[train], y[train], split), peer.fit(X[train], y[train]))
    )
    return ours / theirs


def width_ratios(data, graph, transform, splits):
    """A row for each sample and a column for each split."""
    return np.array([[width_ratio(X, transform(y), split) for split in range(splits)] for X, y in samples(data, graph)])


@pytest.mark.parametrize("graph", GRAPHS)
def test_log_views(data, graph):
    assert np.median(width_ratios(data, graph, np.log1p, 1)) == pytest.approx(1, abs=0.05)


def test_views(data):
    # A few channels dominate raw views, so one ratio strays by 5 to 30% with the random state alone.
    assert np.median([width_ratios(data, graph, np.asarray, 3) for graph in GRAPHS]) == pytest.approx(1, abs=0.05)


if __name__ == "__main__":
    for name in sys.argv[3:]:
        for label, target in (("views", np.asarray), ("log1p(views)", np.log1p)):
            ratios = width_ratios(Path(sys.argv[1]), name, target, int(sys.argv[2]))
            print(f"{name} {label}: whole graph {np.median(ratios[0]):.3f}, egos {np.median(ratios[1:]):.3f}")
