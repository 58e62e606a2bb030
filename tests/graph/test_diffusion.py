import numpy as np
import pytest

from gpucp.backend import to_host
from gpucp.backend.ragged import Ragged, offsets_from_sizes
from gpucp.graph import diffusion
from gpucp.graph.csr import Csr
from gpucp.graph.diffusion import DECAY, Sources, diffuse, neighbor_means
from tests.support.graphs import LENGTHS, fans, random_graph


def mean_operator(graph):
    adjacency = graph.to_scipy().toarray() != 0
    return adjacency / np.maximum(adjacency.sum(axis=1, keepdims=True), 1)


def ragged(device, sizes, values):
    return Ragged(offsets_from_sizes(device.asarray(sizes, np.int64)), device.asarray(values, np.int32))


@pytest.mark.lanes
@pytest.mark.parametrize("width", [0, 1, 4, 31])
def test_means_over_neighbours(device, width):
    graph, rng = fans([*LENGTHS, 70]), np.random.default_rng(0)
    values = rng.normal(size=(3, graph.n_nodes, width))
    expected = mean_operator(graph) @ values
    np.testing.assert_allclose(to_host(neighbor_means(graph, device.asarray(values))), expected, atol=1e-6)
    np.testing.assert_allclose(to_host(neighbor_means(graph, device.asarray(values[1]))), expected[1], atol=1e-6)

    first_rows = Csr(graph.indptr[:5], graph.indices, None)
    np.testing.assert_allclose(to_host(neighbor_means(first_rows, device.asarray(values))), expected[:, :4], atol=1e-6)

    nodes = [5, 0, 3, 3, 4]
    some = neighbor_means(graph, device.asarray(values), ragged(device, [2, 0, 3], nodes))
    np.testing.assert_allclose(to_host(some), expected[[0, 0, 2, 2, 2], nodes], atol=1e-6)


@pytest.mark.lanes
@pytest.mark.parametrize(("steps", "group_bytes"), [(2, 2**24), (4, 2000)])
def test_diffusion_is_a_sum_of_powers_and_a_source_never_meets_its_own_part(device, monkeypatch, steps, group_bytes):
    monkeypatch.setattr(diffusion, "GROUP_BYTES", group_bytes)
    graph, rng, total = random_graph(60, 150), np.random.default_rng(1), sum(LENGTHS)
    nodes, values, parts = rng.integers(0, 60, total), rng.normal(size=(total, 2)), rng.integers(0, 3, total)
    sources = Sources(ragged(device, LENGTHS, nodes), device.asarray(values), device.asarray(parts, np.int32), 3)
    ties = Csr(graph.indptr, graph.indices, None)
    fields, at_sources = diffuse(ties, sources, steps)

    step, owners = mean_operator(graph), np.repeat(np.arange(len(LENGTHS)), LENGTHS)
    far = sum(DECAY ** (t - 1) * np.linalg.matrix_power(step, t) for t in range(1, steps + 1))

    def spread(used):
        return np.hstack([operator[:, nodes[used]] @ values[used] for operator in (step @ step, far)])

    everywhere = [spread(owners == replicate) for replicate in range(len(LENGTHS))]
    np.testing.assert_allclose(to_host(neighbor_means(ties, fields)), everywhere, atol=1e-5)
    apart = [spread((owners == owners[i]) & (parts != parts[i]))[nodes[i]] for i in range(total)]
    np.testing.assert_allclose(to_host(at_sources), apart, atol=1e-5)
