"""Breadth-first waves of many seed sets at once, each with its own result."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpucp.backend import Array, Constants, Grid, divide_up, team_for, to_host
from gpucp.backend.ragged import Ragged, offsets_from_sizes
from gpucp.backend.streams import Streams
from gpucp.errors import check_count
from gpucp.graph.graph import Graph, check_graph
from gpucp.graph.referrals import PURPOSE

# Seed sets are searched in groups whose bitmaps take this much.
GROUP_BYTES = 2**28
# A search is split between teams only if each could get this many arcs.
ARCS_PER_PART = 2**16
# Leaves room in shared memory for the bitmap beside each squad's ranking.
RANKING_TEAM = 256
WORDS_PER_TASK = 16
KERNEL = Constants("graph/search.h")
# Searches share their last wave if apart they would read the graph this many times.
READINGS_TO_SHARE = 2.5


def wave_members(
    graph: Graph, seeds: Ragged, first_wave: int, last_wave: int,
    referrals: int | None = None, streams: Streams | None = None,
) -> tuple[Ragged, Array]:  # fmt: skip
    """For each seed set, the nodes of waves `first_wave` to `last_wave` in rising order, and the wave of each.

    Wave 0 is the seeds, which may repeat. With `referrals`, seed set b follows the edges of
    `referral_graph(graph, referrals, streams.at(streams.first_replicate + b))`.
    """
    if referrals is not None and streams is None:
        raise TypeError("referrals need streams to break their ties")
    xp = graph.device.xp
    last_wave = min(last_wave, graph.n_nodes - 1)
    if first_wave > last_wave or not len(seeds.values):
        return Ragged(xp.zeros(len(seeds) + 1, np.int64), xp.empty(0, np.int32)), xp.empty(0, np.int32)
    most_seeds = seeds.longest
    if referrals is None and first_wave == last_wave == most_seeds == 1 and len(seeds.values) == len(seeds):
        return _neighbours(graph, seeds.values)

    search = _Search(graph, first_wave, last_wave, referrals or 0, most_seeds)
    keys = streams or Streams(0)
    group = max(GROUP_BYTES // search.bytes_per_set, 1)
    if search.is_worth_sharing(len(seeds.values) / len(seeds), min(group, len(seeds), KERNEL.SHARERS)):
        search, group = replace(search, shares=True), min(group, KERNEL.SHARERS)
    found = [
        search.run(Ragged(seeds.offsets[at : at + group + 1], seeds.values), keys.at(keys.first_replicate + at))
        for at in range(0, len(seeds), group)
    ]
    if len(found) > 1:
        _check_members_fit(graph, sum(len(nodes) for _, nodes, _ in found))
    sizes, *listed = zip(*found, strict=True)
    nodes, numbers = (parts[0] if len(parts) == 1 else xp.concatenate(parts) for parts in listed)
    return Ragged.of_host_offsets(offsets_from_sizes(np.concatenate(sizes)), nodes), numbers


def _check_members_fit(graph: Graph, n_members: int) -> None:
    graph.device.check_fits(8 * n_members, f"waves of {n_members:,} nodes in all")


def _neighbours(graph: Graph, roots: Array) -> tuple[Ragged, Array]:
    device = graph.device
    offsets = offsets_from_sizes(to_host(graph.degrees.take(roots)))
    n_members = int(offsets[-1])
    _check_members_fit(graph, n_members)
    members = Ragged.of_host_offsets(offsets, device.xp.empty(n_members, np.int32))
    device.launch(
        "graph/waves.copy_rows", Grid(items=n_members), indptr=graph.indptr, indices=graph.indices,
        roots=roots, offsets=members.offsets, n_roots=len(roots), nodes=members.values,
    )  # fmt: skip
    return members, device.xp.ones(n_members, np.int32)


@dataclass(frozen=True)
class _Search:
    graph: Graph
    first_wave: int
    last_wave: int
    referrals: int  # 0 for all neighbours
    most_seeds: int
    shares: bool = False

    @property
    def n_planes(self) -> int:
        return int(self.last_wave - self.first_wave).bit_length()

    @property
    def bytes_per_set(self) -> int:
        return (1 + self.n_planes) * 8 * divide_up(self.graph.n_nodes, 64)

    def most_reached(self, waves: int) -> int:
        """A bound on the nodes within so many waves of a seed set, not capped at the graph's size."""
        fan_out = self.referrals or self.graph.max_degree
        return self.most_seeds * int((1 + fan_out) ** min(max(waves, 0), 32))

    def is_worth_sharing(self, mean_seeds: float, n_sets: int) -> bool:
        """By the arcs that uniformly drawn seeds would lead to. The result is the same either way."""
        graph = self.graph
        if (
            self.referrals
            or graph.directed
            or self.last_wave < 1
            or n_sets < READINGS_TO_SHARE
            or not len(graph.indices)
        ):
            return False
        reading = mean_seeds / graph.n_nodes * graph._mean_neighbor_degree ** min(self.last_wave - 1, 16)
        return bool(n_sets * min(reading, 1) >= READINGS_TO_SHARE)

    def run(self, seeds: Ragged, streams: Streams) -> tuple[Array, Array, Array]:
        """The number of members of each seed set, on the host, the members, and their waves."""
        graph, device = self.graph, self.graph.device
        n_words = divide_up(graph.n_nodes, 64)
        most_arcs = min(self.most_reached(self.last_wave), len(graph.indices))
        parts = 1 if self.shares else max(min(device.concurrent_teams // len(seeds), most_arcs // ARCS_PER_PART), 1)
        tasks = len(seeds) * parts
        queue_size = min(self.most_reached(self.last_wave - 1), graph.n_nodes)
        kernel, team = "graph/waves.search", team_for(most_arcs + n_words)
        masks: dict[str, Any] = {
            name: device.xp.zeros((graph.n_nodes, KERNEL.MASK_WORDS), np.uint64) if self.shares else None
            for name in ("frontier_masks", "early_masks")
        }
        options = masks
        if self.referrals:
            kernel, team = "graph/referral_waves.search", min(team, RANKING_TEAM)
            options = {"weights": graph.weights, "r": self.referrals, **streams.keys(PURPOSE)}

        device.check_fits(len(seeds) * self.bytes_per_set, f"a search of {graph.n_nodes:,} nodes")
        found = device.xp.zeros(len(seeds) * self.bytes_per_set // 8, np.uint64)
        layout = {"found": found, "n_planes": self.n_planes, "parts": parts}
        device.launch(
            kernel, Grid(tasks, team=team),
            indptr=graph.indptr, indices=graph.indices, n_nodes=graph.n_nodes,
            seed_offsets=seeds.offsets, seeds=seeds.values, first_wave=self.first_wave, last_wave=self.last_wave,
            queue_size=queue_size, **layout, **options,
        )  # fmt: skip
        if self.shares:
            device.launch(
                "graph/waves.pull_last_wave", Grid(divide_up(n_words, WORDS_PER_TASK), team=256),
                indptr=graph.indptr, indices=graph.indices, n_nodes=graph.n_nodes, n_searches=len(seeds),
                n_planes=self.n_planes, found=found, **masks,
            )  # fmt: skip

        listing = Grid(tasks, team=team_for(n_words / parts))
        counts = device.xp.empty(tasks, np.int64)
        device.launch("graph/waves.count_members", listing, n_words=n_words, counts=counts, **layout)
        counts = to_host(counts)
        offsets = offsets_from_sizes(counts)
        n_members = int(offsets[-1])
        _check_members_fit(graph, n_members)
        nodes, numbers = device.xp.empty(n_members, np.int32), device.xp.empty(n_members, np.int32)
        device.launch(
            "graph/waves.list_members", listing,
            n_words=n_words, last_wave=self.last_wave, offsets=device.asarray(offsets),
            nodes=nodes, waves=numbers, **layout,
        )  # fmt: skip
        return counts.reshape(-1, parts).sum(axis=1), nodes, numbers


@dataclass(frozen=True, eq=False, repr=False)
class Waves:
    """What `waves` returns. Seed set i reached `nodes[offsets[i]:offsets[i + 1]]`, in order of id.

    `numbers` has the wave of each of `nodes`. Both are on the graph's device if ids are integers,
    and otherwise on the host. `offsets` is on the host.
    """

    offsets: Array
    nodes: Array
    numbers: Array
    depth: int

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def wave(self, seed_set: int, k: int) -> Array:
        """The ids first reached in wave `k` from seed set number `seed_set`. Wave 0 is its seeds."""
        k = check_count("k", k, 0, self.depth)
        return self._between(seed_set, k, k)

    def hops(self, seed_set: int, k: int | None = None) -> Array:
        """The ids in waves 1 to `k` together, without the seeds. By default `k` is the depth."""
        return self._between(seed_set, 1, self.depth if k is None else check_count("k", k, 0, self.depth))

    def _between(self, seed_set: int, first_wave: int, last_wave: int) -> Array:
        seed_set = check_count("seed_set", seed_set, 0, len(self) - 1)
        own = slice(int(self.offsets[seed_set]), int(self.offsets[seed_set + 1]))
        ids: Array = self.nodes[own][(self.numbers[own] >= first_wave) & (self.numbers[own] <= last_wave)]
        return ids

    def __repr__(self) -> str:
        return f"Waves({len(self):,} seed sets, depth {self.depth}, {len(self.nodes):,} nodes in all)"


def waves(graph: Graph, seed_sets: Any, depth: int) -> Waves:
    """Waves 0 to `depth` of each seed set, following out-edges.

    `seed_sets` is a list of lists of node ids, or a matrix with a seed set in each row.

    >>> graph = Graph.from_edges([1, 2, 3], [2, 3, 4], device="cpu")
    >>> found = waves(graph, [[1], [2, 4]], depth=2)
    >>> found.wave(0, 2).tolist(), found.hops(0).tolist(), found.hops(1).tolist()
    ([3], [2, 3], [1, 3])
    """
    depth = check_count("depth", depth)
    members, numbers = wave_members(graph, _locate_seeds(check_graph(graph), seed_sets), 0, depth)
    numbers = to_host(numbers) if graph.node_ids.are_text else numbers
    return Waves(members.host_offsets, graph._ids_of(members.values), numbers, depth)


def _locate_seeds(graph: Graph, seed_sets: Any) -> Ragged:
    sizes, seeds = graph.node_ids.locate_sets(seed_sets, "seed_sets")
    return Ragged(offsets_from_sizes(graph.device.asarray(sizes, np.int64)), graph.device.asarray(seeds))
