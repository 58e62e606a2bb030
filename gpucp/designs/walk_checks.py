"""Whether a log can have come from the walk that it is said to be."""

from __future__ import annotations

import numpy as np

from gpucp.backend import Array, get_device, to_host
from gpucp.backend.streams import Streams
from gpucp.designs.walk_folds import Walks
from gpucp.designs.walk_kinds import DEVIATIONS, WALK_KINDS, Steps
from gpucp.designs.walk_odds import SIMULATION
from gpucp.errors import InputError, name_some
from gpucp.graph.graph import Graph
from gpucp.graph.lookup import are_edges
from gpucp.graph.walks import walk
from gpucp.tables.ids import NodeIds

# The most by which the moves' mean rank, from 0 to 1, may differ from that of simulated moves.
MOST_PREFERENCE = 0.05
# A reported degree may fall short of a node's ties by this factor, and by this many more.
ROUGH_FACTOR, ROUGH_TIES = 2, 5


def check_trace(walks: Walks, graph: Graph, source: str) -> None:
    degrees, on_device = to_host(graph.degrees).astype(np.float64), graph.device.asarray
    steps = Steps.of(get_device("cpu").move(walks.chains), degrees)
    may_stay = (steps.here == steps.there) & (degrees[steps.here] > 0)
    is_edge = to_host(are_edges(graph, on_device(steps.here), on_device(steps.there)))
    if len(jumps := np.flatnonzero(~is_edge & ~may_stay)):
        before, after = (name_some(graph.node_ids.take(ends[jumps[:1]])) for ends in (steps.here, steps.there))
        raise InputError(
            f"{source} is not a walk on this graph: it steps from {before} to {after}, which share no edge"
        )
    check_steps(walks, degrees, graph.node_ids, source)
    if preference := _preference(walks, graph, steps):
        raise InputError(f"{source} is not a {walks.kind.name} walk: it prefers {preference}")


def check_steps(walks: Walks, degrees: Array, node_ids: NodeIds, source: str) -> None:
    """What the log and the degrees alone can show."""
    steps = Steps.of(get_device("cpu").move(walks.chains), degrees)
    if contradiction := walks.kind.contradiction(steps):
        fitting = [f'kind="{name}"' for name, kind in WALK_KINDS.items() if not kind.contradiction(steps)]
        advice = f". It could be {' or '.join(fitting)}" if fitting else ""
        raise InputError(f"{source} is not a {walks.kind.name} walk: {contradiction}{advice}", *fitting)
    ends = np.sort([steps.here, steps.there], axis=0).astype(np.int64)
    n_ties = np.bincount(np.concatenate(np.divmod(np.unique(ends[0] * len(degrees) + ends[1]), len(degrees))))
    if len(crowded := np.flatnonzero(n_ties > ROUGH_FACTOR * degrees[: len(n_ties)] + ROUGH_TIES)):
        raise InputError(
            f"{source} moves between node {name_some(node_ids.take(crowded[:1]))} and {n_ties[crowded[0]]:,} others, "
            f"but its degree is {degrees[crowded[0]]:,.0f}. If the walk restarted there, each restart is a new chain"
        )


def _preference(walks: Walks, graph: Graph, steps: Steps) -> str | None:
    """Compares each move with one simulated from the same node, where neither turns back or stays."""
    starts = graph.device.asarray(steps.here[None])
    drawn = to_host(walk(graph, starts, 1, 1, Streams(SIMULATION.seed("controls")), walks.kind.step)).reshape(-1)
    both = np.stack([steps.there, drawn])
    fair = ((both != steps.here) & (both != steps.before)).all(axis=0)
    measures = {("neighbours of low degree", "neighbours of high degree"): steps.degrees[both[:, fair]]}
    if graph.weights is not None and fair.any():
        weights = graph.to_scipy()[np.tile(steps.here[fair], 2), both[:, fair].reshape(-1)]
        measures["light edges", "heavy edges"] = np.asarray(weights).reshape(2, -1)
    for words, (taken, control) in measures.items():
        signs = np.sign(taken - control)
        if abs(signs.sum()) > max(2 * MOST_PREFERENCE * len(signs), DEVIATIONS * np.sqrt(np.count_nonzero(signs))):
            return words[int(signs.sum() > 0)]
    return None
