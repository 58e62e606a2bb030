"""Where a walk's calibration can begin, given the nodes that a model made elsewhere has seen."""

from __future__ import annotations

import numpy as np

from gpucp.backend import Array, get_device, to_host
from gpucp.backend.ragged import Ragged
from gpucp.designs.data import NodeData, Status
from gpucp.designs.walk_kinds import WalkKind
from gpucp.designs.walk_odds import missed_odds
from gpucp.errors import InputError

# Fewer nodes than this say too little of how they were chosen.
FEWEST_TELLING = 10
LONGEST_FIRST_PART = 0.8


def first_parts_seen(chains: Ragged, data: NodeData, kind: WalkKind) -> Array:
    """The visits at the start of each chain that the model has used up. Refuses one that has seen all along the walk.

    Nodes picked from along the walk lie next to its calibration nodes, and not next to those that it missed, so
    the model does better where it is judged than where it is used. Nodes picked without regard to the walk do no
    harm: of those, it has missed about as many as their odds say.
    """
    chains, status = get_device("cpu").move(chains), data.host_status
    visits, chain, seen = chains.values, chains.segments(), status == Status.TRAINED_ELSEWHERE
    step, is_fresh = np.arange(len(visits)) - chains.offsets[chain], status[visits] == Status.LABELLED
    parts = np.minimum.reduceat(np.where(is_fresh, step, chains.sizes[chain]), chains.offsets[:-1]) * is_fresh.any()
    late = step >= parts[chain]
    strays = np.setdiff1d(visits[late & seen[visits]], visits[~late])

    stationary = kind.stationary(to_host(data.degrees))
    expected = missed_odds(np.count_nonzero(late) / stationary.sum() * stationary[strays]).sum()
    n_missed = len(np.setdiff1d(np.flatnonzero(seen), visits))
    if not len(strays) or (n_missed and (len(strays) < FEWEST_TELLING or 2 * n_missed >= expected)):
        return parts  # type: ignore[no-any-return]

    first_met = np.ones(data.n_nodes)
    np.minimum.at(first_met, visits, (step + 1) / chains.sizes[chain])
    if (share := first_met[strays].max()) > LONGEST_FIRST_PART:
        raise InputError(
            "trained_on has nodes from all along the walk, next to those that would calibrate, which makes intervals "
            "too narrow. Train on the nodes of the first half of each chain: sample.training_nodes() lists them, "
            "and so does `gpucp sample --training-nodes`", "trained_on",
        )  # fmt: skip
    return np.maximum(parts, (chains.sizes * share + 1e-6).astype(np.int64))  # type: ignore[no-any-return]
