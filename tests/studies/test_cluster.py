import json
import os
import signal
import time

import numpy as np
import pytest

import gpucp
from gpucp.cli import main
from tests.support.networks import network

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as connected:
        yield connected


def test_a_cluster_gives_the_single_process_result_when_a_worker_is_killed(client, tmp_path):
    home = os.getpid()

    class Mortal(gpucp.Linear):
        def __setstate__(self, state):
            vars(self).update(state)
            with (tmp_path / "arrivals").open("a") as log:
                print(os.getpid(), file=log)

        def fit_mean(self, train, y, streams):
            if os.getpid() != home and streams.first_replicate == 50 and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return gpucp.Linear().fit_mean(train, y, streams)

    _, graph, X, y = network()
    designs = [gpucp.Snowball(n_seeds=3, hops=2, referrals=4), gpucp.RandomWalk(100)]
    arguments = (graph, X, y, designs, gpucp.ConformalRegressor(Mortal(), random_state=1), 150)
    spread, alone = gpucp.study(*arguments, client=client), gpucp.study(*arguments)
    assert (tmp_path / "killed").exists()
    assert spread.by_replicate().equals(alone.by_replicate())
    assert spread.by_degree().equals(alone.by_degree())
    arrivals = [pid for pid in (tmp_path / "arrivals").read_text().split() if pid != str(home)]
    assert len(arrivals) == len(set(arrivals)) >= 2


def test_the_command_takes_a_scheduler(client, tmp_path, capsys):
    g, _, _, y = network()
    np.savetxt(tmp_path / "edges.csv", list(g.edges), "%d", ",")
    np.savetxt(tmp_path / "nodes.csv", np.c_[np.arange(300), y], "%g", ",", header="id,y", comments="")
    command = f"study {tmp_path}/edges.csv --nodes {tmp_path}/nodes.csv --id id --target y --design uniform --json"
    results = []
    for extra in ([], ["--scheduler", client.scheduler.address]):
        assert main([*command.split(), "--replicates", "40", *extra]) == 0
        results.append(json.loads(capsys.readouterr().out))
    assert results[0] == results[1]


def test_a_failed_study_stops_on_every_worker(client, tmp_path):
    class Failing(gpucp.Linear):
        def fit_mean(self, train, y, streams):
            if streams.first_replicate == 0:
                raise gpucp.InputError("the first shard fails")
            with (tmp_path / "fitted").open("a") as log:
                print(len(train), file=log)
            return gpucp.Linear().fit_mean(train, y, streams)

    _, graph, X, y = network()
    (tmp_path / "fitted").touch()
    with pytest.raises(gpucp.InputError, match="the first shard fails"):
        gpucp.study(graph, X, y, gpucp.Uniform(), gpucp.ConformalRegressor(Failing()), 10**7, client=client)
    while any(client.run(lambda dask_worker: dask_worker.state.executing_count).values()):
        time.sleep(0.05)
    assert sum(map(int, (tmp_path / "fitted").read_text().split())) < 10**7 / 16
