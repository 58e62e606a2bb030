"""The real networks in GPUCP_TEST_DATA, with their tables in the order of the graph's ids."""

from functools import cache

import numpy as np
import pandas as pd

import gpucp


@cache
def real_network(data, name):
    """The graph, its covariates as a frame indexed by id, and the target as an array."""
    if name == "counties":
        edges, table = (
            "counties/edges.csv",
            pd.read_csv(data / "counties/nodes.csv", dtype={"fips": str}, index_col="fips"),
        )
        target = "margin"
    elif name == "squirrel":
        edges, table = (
            "wikipedia/squirrel_edges.csv",
            pd.read_csv(data / "wikipedia/squirrel_target.csv", index_col="id"),
        )
        target = "target"
    else:
        edges, table = f"twitch/{name}_edges.csv", pd.read_csv(data / f"twitch/{name}_target.csv", index_col="new_id")
        table, target = table.drop(columns="id"), "views"
    graph = gpucp.read_graph(data / edges, device="cpu")
    table = table.loc[graph.ids]
    return graph, table.drop(columns=target), table[target].to_numpy(np.float64)


def finite_coverage(results):
    """Of (intervals, truth by node index, graph) triples: the finite intervals' coverage, and their share."""
    covered = finite = total = 0
    for intervals, truth, graph in results:
        y, usable = truth[graph.node_ids.find(intervals.nodes)], np.isfinite(intervals.upper)
        covered += ((intervals.lower <= y) & (y <= intervals.upper) & usable).sum()
        finite, total = finite + usable.sum(), total + len(y)
    return covered / max(finite, 1), finite / total
