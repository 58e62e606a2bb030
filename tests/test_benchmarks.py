"""The benchmark suite on a tiny graph: contenders agree, and wrong answers are caught. No time is judged."""

import json
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import gpucp
from benchmarks import __main__ as command
from benchmarks import inputs, kernels, report
from benchmarks.bench import Bench, Kind
from benchmarks.checks import Disagreement, alike, close, identical
from benchmarks.measure import measure, measure_row
from benchmarks.peers import replicates
from benchmarks.row import cpu_peer
from benchmarks.rows import ROWS, embeddings, studies
from benchmarks.settings import Settings

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]

CPU = Settings(batch=0.004, seconds=1e-6, repeats=1)
DRY_RUN = replace(CPU, device="cuda", dry_run=True, kernels=True)
# These take seconds to import or to compile. The benchmark command checks them whenever it runs.
SLOW_TO_LOAD = ("torch", "numba", "networkit", "mapie", "crepes")


@cache
def tiny():
    return inputs.load("tiny")


def run_row(name, settings=CPU, peers=None):
    row = ROWS[name]
    if peers is None:
        peers = [peer for peer in row.peers(settings) if not any(n.startswith(SLOW_TO_LOAD) for n in peer.needs)]
        peers = [peer for peer in peers if settings.device == "cpu" or peer.kind is Kind.GPU_PEER]
    return measure_row(row, tiny().graph.n_edges, settings, lambda *task: measure(*task, tiny(), settings), peers)


def problems(row):
    return report.problems({"input": "tiny", "rows": {"row": row | {"is_study": False}}})


@pytest.fixture(autouse=True)
def small_forests(monkeypatch):
    forest = gpucp.Forest
    monkeypatch.setitem(sys.modules["benchmarks.peers.libraries"].FOREST, "n_estimators", 10)
    monkeypatch.setattr(gpucp, "Forest", lambda: forest(10))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        pytest.param(name, settings, id=f"{name}-{settings.device}")
        for settings in (CPU, DRY_RUN)
        for name, row in ROWS.items()
        if settings.device in row.devices and not row.is_command
    ],
)
def test_contenders_agree(name, settings):
    row = run_row(name, settings)
    assert problems(row) == []
    assert row["contenders"]["gpucp"]["work"] > 0
    assert bool(row["contenders"]["gpucp"].get("kernels")) == settings.kernels


def test_predict_runs_from_files():
    row = ROWS["predict-300"]
    bench = Bench(tiny(), CPU, Kind.GPUCP, 1)
    row.contenders[0].run(bench)
    assert bench.call.process_bytes > 10**7


@pytest.mark.parametrize(
    ("name", "function", "wrong"),
    [
        ("quantiles", "conformal_quantile", lambda real: lambda s, _, **k: real(s, 0.8997, **k)),
        ("top10", "top_referrals", lambda real: lambda graph, r, state: real(graph, r - 1, state)),
        ("snowballs", "waves", lambda real: lambda graph, seeds, depth: real(graph, seeds[:, :2], depth)),
        ("subgraphs", "induced_subgraphs", lambda real: lambda graph, sets: real(graph, [s[1:] for s in sets])),
        ("walks", "random_walks", lambda real: lambda *given: np.sort(real(*given))),
        ("embedding", "spectral_embedding", lambda real: lambda *given: real(*given, tolerance=1e-2)),
    ],
)
def test_a_wrong_answer_from_gpucp_is_caught(name, function, wrong, monkeypatch):
    monkeypatch.setattr(gpucp, function, wrong(getattr(gpucp, function)))
    assert "disagrees" in problems(run_row(name, peers=ROWS[name].peers(CPU)[:1]))[0]


def test_a_study_at_the_wrong_level_is_caught(monkeypatch):
    settings, regressor = replace(DRY_RUN, batch=0.04), gpucp.ConformalRegressor
    assert problems(run_row("walk-study", settings)) == []
    monkeypatch.setattr(gpucp, "ConformalRegressor", lambda model: regressor(model, confidence_level=0.85))
    assert "coverage differs" in problems(run_row("walk-study", settings))[0]


def test_the_walk_peers_agree_with_each_other():
    arrays = Bench(tiny(), CPU, Kind.CPU_PEER, 1).arrays
    visits, odds = arrays.walk(np.arange(60), 1199, 0).T.copy(), replicates.missed_odds(arrays, 600)
    rng, model = np.random.default_rng(0), replicates.LeastSquares(np)
    one_by_one = np.array([replicates.walk_replicate(arrays, walk, odds, studies.TESTS, model, rng) for walk in visits])
    alike(coverage=0, width=0, size=0)(one_by_one, replicates.walk_replicates(arrays, visits, odds, studies.TESTS, 1))


def test_checks_refuse_nan_infinity_and_a_missed_eigenvalue():
    values = np.arange(1.0, 41)[:, None]
    for check in (identical, close(1e-6), alike(width=0.05)):
        check(values, values.copy())
        for wrong in (np.nan, np.inf, values + 1):
            with pytest.raises(Disagreement):
                check(values, np.broadcast_to(wrong, values.shape))
    complete, missing_one = np.array([[9.0, 5, 4]]), np.array([[9.0, 5, 3.9]])
    embeddings.none_missed(complete, missing_one)
    with pytest.raises(Disagreement):
        embeddings.none_missed(missing_one, complete)


def test_an_absent_peer_is_not_run_and_a_broken_one_fails():
    peers = [cpu_peer("absent", dict, "no_such_library"), cpu_peer("broken", lambda bench: 1 / 0)]
    row = run_row("quantiles", peers=peers)
    assert [record["status"] for record in row["contenders"].values()] == ["ok", "not run", "failed"]
    assert len(problems(row)) == 1


def test_hubs_are_distinct_and_fresh():
    bench = Bench(tiny(), CPU, Kind.GPUCP, 1)
    first = inputs.hubs(bench, 100)
    bench.begin(1, {})
    assert len(set(first)) == 100
    assert set(first) != set(inputs.hubs(bench, 100))


def test_the_command_merges_runs_and_rewrites_only_its_part_of_the_docs(tmp_path, monkeypatch):
    page = tmp_path / "page.md"
    page.write_text(before := command.DOCS.read_text())
    monkeypatch.setattr(command, "DOCS", page)
    monkeypatch.delenv("GPUCP_TEST_DATA", raising=False)
    monkeypatch.setitem(kernels.COPY_BYTES, "cpu", 2**16)
    monkeypatch.setattr(command, "in_new_process", lambda function, *arguments: function(*arguments))
    options = ["--out", str(tmp_path), "--batch", "0.004", "--repeats", "1", "--only-gpucp"]
    assert command.main([*options, "--inputs", "de,tiny", "--rows", "top10"]) == 0
    assert command.main([*options, "--inputs", "tiny", "--rows", "weighted"]) == 0
    result = json.loads((tmp_path / "cpu-tiny.json").read_text())
    assert list(result["rows"]) == ["top10", "weighted"]

    for name in ("twitch", "twitch10"):
        (tmp_path / f"cpu-{name}.json").write_text(json.dumps(result | {"input": name}))
    assert command.main([*options, "--report", "--docs"]) == 0
    assert "| Top 10 of every row | 1.0x arcs | 1.0x |" in page.read_text()
    assert report.spliced(page.read_text(), "cpu", "") == report.spliced(before, "cpu", "")

    result["rows"]["top10"]["is_study"] = True
    result["rows"]["top10"]["contenders"]["gpucp"]["process_bytes"] = 3e9
    (tmp_path / "cpu-twitch.json").write_text(json.dumps(result | {"input": "twitch"}))
    assert command.main([*options, "--report"]) == 1
