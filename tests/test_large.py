"""Flat indices past 2^31 in one batch. Each test takes about 10 GB, so they run only with `-m large`."""

import numpy as np
import pytest

import gpucp
from gpucp.backend import to_host
from gpucp.backend.ragged import Ragged
from gpucp.backend.streams import Streams
from gpucp.graph.subgraphs import induce
from gpucp.graph.walks import walk

pytestmark = [pytest.mark.large, pytest.mark.slow]


def test_walks(device):
    ring = gpucp.Graph.from_edges(np.arange(1000), np.roll(np.arange(1000), 1))
    starts = device.xp.zeros((2**15 + 5, 1), np.int32)
    visits = walk(ring, starts, 2**16, 0, Streams(0))
    last = to_host(visits[-1, 0])
    assert visits.size > 2**31
    assert set(np.diff(last) % 1000) == {1, 999}
    assert (last == to_host(walk(ring, starts[:1], 2**16, 0, Streams(0, len(starts) - 1)))).all()


def test_quantiles(device):
    scores = device.xp.empty((2**15 + 5, 2**16), np.float32)
    scores[:] = device.asarray(np.random.default_rng(0).permutation(2**16), np.float32)
    scores += device.xp.arange(len(scores), dtype=np.float32)[:, None]
    assert (to_host(gpucp.conformal_quantile(scores, 0.5)) == 2**15 + np.arange(len(scores))).all()


def test_induced_subgraphs_and_their_neighbour_means(device):
    n, count = 1024, 2060
    complete = gpucp.Graph.from_edges(*np.triu_indices(n, 1))
    subgraphs = induce(complete, Ragged.from_matrix(device.asarray(np.tile(np.arange(n), (count, 1)), np.int32)))
    assert int(subgraphs.degrees.sum()) == count * n * (n - 1) > 2**31
    values = np.arange(count * n, dtype=float).reshape(count, n)
    means = to_host(subgraphs.neighbor_means(device.asarray(values.reshape(-1, 1)), None))
    np.testing.assert_allclose(means.reshape(count, n), (values.sum(axis=1, keepdims=True) - values) / (n - 1))
