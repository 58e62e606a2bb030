"""Populations to survey, and surveys of them as they come from the field."""

from functools import cache

import networkx as nx
import numpy as np
import pandas as pd

import gpucp


@cache
def _scale_free(n):
    return np.array(nx.barabasi_albert_graph(n, 3, seed=5).edges).T


def population(n=1500):
    """Income's noise falls with the degree, and illness rises with it, so a survey's plain figures are wrong."""
    graph, rng = gpucp.Graph.from_edges(*_scale_free(n) + 1), np.random.default_rng(5)
    ties, age = gpucp.backend.to_host(graph.degrees), rng.normal(size=n)
    income, ill = age + np.log(ties) + rng.normal(size=n) * 12 / ties, rng.random(n) < np.minimum(ties / 20, 0.9)
    return graph, pd.DataFrame({"id": graph.ids, "ties": ties, "age": age, "income": income, "ill": ill * 1.0})


def survey_table(graph, people, seed=0, size=300, **settings):
    drawn = gpucp.RespondentDriven(size, **settings).sample(graph, seed).to_frame()
    return drawn[["node", "recruiter"]].set_axis(["id", "by"], axis=1).merge(people, on="id")


def read(table, **settings):
    return gpucp.read_survey(table, **{"id": "id", "recruiter": "by", "degree": "ties"} | settings)


def clustered(g, steps, noise, seed):
    """A target and two covariates that each vary smoothly over the graph, so that a model can learn places."""
    graph, rng = (
        gpucp.Graph.from_networkx(nx.convert_node_labels_to_integers(g), weight=None),
        np.random.default_rng(seed),
    )
    ties, fields = graph.to_scipy().astype(float), rng.normal(size=(len(g), 3))
    for _ in range(steps):
        fields = (fields + ties @ fields / np.maximum(ties.sum(axis=1), 1)[:, None]) / 2
    fields = (fields - fields.mean(axis=0)) / fields.std(axis=0)
    return graph, fields[:, :2], fields[:, 2] + noise * rng.normal(size=len(g))


def fauxmadrona(folder):
    graph = gpucp.read_graph(folder / "rds/fauxmadrona_population_edges.csv")
    return graph, pd.read_csv(folder / "rds/fauxmadrona_population_nodes.csv")


def nyjazz(folder):
    table, issued = gpucp.read_table(folder / "rds/nyjazz.csv"), [f"coupon.{i}" for i in range(1, 8)]
    settings = {"coupon": "own.coupon", "issued": issued, "degree": "network.size", "unresolved": "seed"}
    return gpucp.read_survey(table, id="id", **settings), table
