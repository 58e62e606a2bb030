import io
import json
import os
import shlex
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpucp
from gpucp import backend
from gpucp.cli import main
from tests.support.networks import hide, network

DATA = "edges.csv --nodes nodes.csv --id id --target y --features a,b"
DESIGNS = {
    "--design ego --root 0": gpucp.Ego(root=0),
    "--design snowball --n-seeds 5 --hops 2 --referrals 4": gpucp.Snowball(n_seeds=5, hops=2, referrals=4),
    "--design walk --length 300 --min-degree 10": gpucp.RandomWalk(300, min_degree=10),
    "--design uniform --size 100": gpucp.Uniform(100),
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command beside edges.csv and nodes.csv, and returns its stdout and stderr."""
    g, _, X, y = network()
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(list(g.edges), columns=["from", "to"]).to_csv("edges.csv", index=False)
    table = pd.DataFrame({"id": range(300), "a": X[:, 0], "b": X[:, 1], "y": hide(y), "seen": np.arange(300) % 2 == 0})
    table["kind"] = np.where(X[:, 0] > 0, "=1+1", "low")
    table.loc[::4, "kind"] = None
    table.sample(frac=1, random_state=0).to_csv("nodes.csv", index=False)

    def command(line, status=0):
        try:
            returned = main(shlex.split(line))
        except SystemExit as stop:
            returned = stop.code
        printed = capsys.readouterr()
        assert returned == status, printed.err
        return printed

    return command


@pytest.mark.parametrize("design", DESIGNS)
def test_commands_agree_with_the_library(device, run, design):
    _, graph, X, y = network()
    sample, regressor = DESIGNS[design].sample(graph, 0), gpucp.ConformalRegressor(score="log", random_state=0)
    assert (
        pd.read_csv(io.StringIO(run(f"sample edges.csv {design}").out)).values.tolist()
        == sample.to_frame().values.tolist()
    )

    expected = regressor.fit(sample, X, hide(y)).predict_interval()
    printed = run(f"predict {DATA} {design} --score log --out out.csv")
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), expected.to_frame(), check_dtype=False)
    assert printed.out == expected.guarantee + "\n"
    assert f"Device: {device.name}" in printed.err

    result = gpucp.study(graph, X, hide(y), DESIGNS[design], regressor, 30)
    reported = json.loads(run(f"study {DATA} {design} --score log --replicates 30 --json").out)
    for key in ("coverage", "coverage_se", "median_width", "infinite_share", "replicates", "device"):
        assert reported[key] == pytest.approx(getattr(result, key))


def test_a_written_walk_is_a_trace(run):
    run("sample edges.csv --design walk --length 200 --chains 2 --out trace.csv")
    traced = run(f"predict {DATA} --design walk --trace trace.csv").out
    assert traced == run(f"predict {DATA} --design walk --length 200 --chains 2").out
    assert traced.startswith("node,prediction,lower,upper\n")


def test_a_walks_kind_and_its_training_nodes(run):
    design = "--design walk --length 200 --chains 2 --kind metropolis"
    run(f"sample edges.csv {design} --out trace.csv")
    assert run(f"predict {DATA} --trace trace.csv --kind metropolis").out == run(f"predict {DATA} {design}").out
    assert "It could be --kind metropolis" in run(f"predict {DATA} --trace trace.csv", status=1).err
    first_halves = sorted(set(pd.read_csv("trace.csv").query("step < 100")["node"]))
    for source in (f"edges.csv {design}", "edges.csv --trace trace.csv --kind metropolis", "--crawl trace.csv"):
        assert pd.read_csv(io.StringIO(run(f"sample {source} --training-nodes").out))["node"].tolist() == first_halves


def test_info(run):
    counts = json.loads(run("info edges.csv --json").out)
    g = network()[0]
    assert (counts["nodes"], counts["edges"], counts["max_degree"]) == (300, g.size(), max(d for _, d in g.degree))
    assert f"{g.size():,}" in run("info edges.csv").out


def test_sets_keep_labels_as_text(run):
    sets = pd.read_csv(io.StringIO(run(f"predict {DATA} --target kind --classify --design uniform").out))
    assert list(sets) == ["node", "prediction", "set", "p_=1+1", "p_low"]
    assert set(sets["prediction"]) == {"'=1+1", "low"}


def test_predictions_made_elsewhere(run):
    printed = run(f"predict {DATA} --design uniform --predictions a --trained-on seen")
    intervals = pd.read_csv(io.StringIO(printed.out))
    assert (intervals["node"] % 2 == 1).all()
    assert intervals["prediction"].tolist() == pytest.approx(network()[2][intervals["node"], 0])


def test_one_study_compares_designs_models_and_scores(run):
    lists = (
        "--design ego,walk --min-degree 20 --length 100 --rule default,paper --model linear,spline --score absolute,log"
    )
    assert len(json.loads(run(f"study {DATA} {lists} --confidence 0.5,0.8 --replicates 5 --json").out)["rows"]) == 24
    assert "16-63" in run(f"study {DATA} --design uniform --replicates 5 --by degree").out


def test_demo_is_labelled_synthetic(run, monkeypatch):
    monkeypatch.setattr(gpucp.datasets, "synthetic_twitch", partial(gpucp.datasets.synthetic_twitch, 0.15))
    reported = json.loads(run("demo --replicates 20 --json").out)
    assert reported["synthetic"]
    assert 0.87 < reported["hidden_nodes"]["coverage"] < 0.94
    assert [0.85 < row["coverage"] < 0.97 for row in reported["rows"]] == [True] * 6


def test_doctor_says_why(run):
    assert "because --device says so" in run("doctor --device cpu").out


def test_cuda_without_a_gpu_says_what_to_install(run):
    if not backend.cuda_problem():
        pytest.skip("this machine has a GPU")
    assert "cuda13" in run("info edges.csv --device cuda", 1).err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"predict {DATA} --design ego --root 999", "'999' is not a node"),
        (f"predict {DATA} --design snowball --seeds 0 --wave 9", "wave 9 of the snowball sample is empty"),
        (f"predict {DATA} --design ego --root 0 --confidence 90", "0.9"),
        (f"predict {DATA} --design ego --root 0 --target kind", "'kind'"),
        (f"predict {DATA} --design ego --root 0 --target views", "'views'"),
        (f"predict {DATA} --design ego --root 0 --out nodes.csv", "would overwrite the input"),
        (f"predict {DATA} --design ego --root 0 --length 5", "--length does not apply to --design ego"),
        (f"predict {DATA} --design ego", "needs one of --root and --min-degree"),
        (f"predict {DATA} --design walk --length 50 --embedding 2", "cannot be used under a walk"),
        (f"predict {DATA} --design walk --length 50 --directed", "undirected"),
        (f"predict {DATA} --design uniform --predictions a", "--trained-on"),
        (f"study {DATA} --design ring", "--design must be one of"),
        (f"study {DATA} --design uniform --replicates 0", "replicates"),
        ("info absent.csv", "absent.csv"),
        ("info ~nobody/edges.csv", "no such file"),
        (f"predict {DATA} --design ego --root 0 --confidence 90", "error: --confidence must"),
        (f"predict {DATA} --design ego --min-degree 999", "error: --min-degree is 999"),
        (f"predict {DATA} --design uniform --id min_degree", "error: --id: the node table has no column 'min_degree'"),
        ("sample --survey nodes.csv --id id", "give either --recruiter, or both --coupon and --issued"),
        (
            f"predict {DATA} --design uniform --min-value 2 --max-value 1",
            "--min-value and --max-value must be in rising order",
        ),
        ("sample min_degree --design uniform", "error: min_degree: no such file"),
        ("sample absent.csv --design uniform --out out.xlsx", "written as .csv"),
    ],
)
def test_bad_input_is_one_line_and_loses_nothing(run, line, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    printed = run(line, 1)
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert message in printed.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("spell", ["Zoë {}", "{:04}", "=A{}", "-x{}", "Lee, {}", "9{:018}", "7{:030}"])
def test_ids_keep_their_meaning_from_options_to_output(run, spell):
    pd.read_csv("edges.csv").map(spell.format).to_csv("edges.csv", index=False)
    nodes = pd.read_csv("nodes.csv")
    nodes.assign(id=nodes["id"].map(spell.format)).to_csv("nodes.csv", index=False)
    ego = pd.read_csv(
        io.StringIO(run(f"""sample edges.csv --design ego --root='"{spell.format(0)}"'""").out), dtype=str
    )
    assert set(ego["node"].str.removeprefix("'")) == set(map(spell.format, network()[0][0]))
    assert not ego["node"].str.match("[=-]").any()
    run("sample edges.csv --design walk --length 200 --out trace.csv")
    assert run(f"predict {DATA} --trace trace.csv").out == run(f"predict {DATA} --design walk --length 200").out


def test_dropped_edges_are_mentioned_and_weights_can_be_ignored(run):
    Path("arcs.csv").write_text("from,to,weight\n1,2,\n2,1,3\n1,1,1\n")
    assert "--no-weight" in run("sample arcs.csv --design uniform", 1).err
    noted = run("sample arcs.csv --design uniform --no-weight").err
    assert "Dropped 1 self-loop and 1 repeated edge" in noted
    assert "--directed" in noted


def test_a_survey_through_pipes_in_an_ascii_locale():
    rows = [f"é{i},{f'é{i // 2}' if i > 1 else ''},{'' if i == 7 else i}" for i in range(1, 40)]
    line = "predict --survey - --id id --recruiter by --target y --out -"
    done = subprocess.run(
        [sys.executable, "-m", "gpucp", *line.split()], input="\n".join(["id,by,y", *rows]).encode(),
        env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True, check=True,
    )  # fmt: skip
    assert pd.read_csv(io.BytesIO(done.stdout))["node"].tolist() == ["é7"]


def test_a_closed_pipe_is_no_error(run):
    reading, writing = os.pipe()
    os.close(reading)
    line = "sample edges.csv --design uniform"
    done = subprocess.run(
        [sys.executable, "-m", "gpucp", *line.split()], stdout=writing, stderr=subprocess.PIPE, check=True
    )
    os.close(writing)
    assert done.stderr == b""


@pytest.mark.parametrize(
    ("line", "content", "message"),
    [
        ("info a.csv", "#REF!,1\n" + "".join(f"{i},{i + 1}\n" for i in range(20)), "#REF!"),
        ("info a.csv", "from,to\nAnn Lee,Bo\nAnn\u00a0Lee,Cy\n", r"'Ann\xa0Lee' look the same"),
        ("info a.csv", "from,to\nZo\u00eb,Bo\nZoe\u0308,Cy\n", "look the same"),
    ],
)
def test_spreadsheet_debris_is_not_read_silently(run, line, content, message):
    Path("a.csv").write_text(content, encoding="utf-8")
    assert message in run(line, 1).err


@pytest.mark.parametrize("layout", ["%d.%m.%Y", "%m/%d/%Y", "%Y/%m/%d", "%d %b %Y"])
def test_dates_with_one_reading_are_read(run, layout):
    nodes, line = pd.read_csv("nodes.csv"), f"predict {DATA} --features day --design uniform"
    days = pd.to_datetime(nodes["id"], unit="D")
    nodes.assign(day=days).to_csv("nodes.csv", index=False)
    expected = run(line).out
    nodes.assign(day=days.dt.strftime(layout)).to_csv("nodes.csv", index=False)
    assert run(line).out == expected
    nodes.assign(day=["03/04/2024", "05/06/2024"] * 150).to_csv("nodes.csv", index=False)
    assert "--day-first or --no-day-first" in run(line, 1).err
    run(f"{line} --day-first")


def test_a_usage_error_is_one_line(run):
    assert run("predict edges.csv --id id", 2).err.count("\n") == 1


def test_help_has_examples_and_needs_no_numpy():
    code = (
        "import sys, atexit, gpucp.cli as c; atexit.register(lambda: print('numpy' in sys.modules)); c.main(['--help'])"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "gpucp predict edges.csv" in printed
    assert printed.endswith("False\n")


def test_ctrl_c_ends_a_study_without_a_traceback(run):
    line = f"study {DATA} --design uniform --model forest --replicates 1000000"
    with subprocess.Popen([sys.executable, "-m", "gpucp", *line.split()], stderr=subprocess.PIPE) as process:
        process.stderr.read(1)  # the progress bar
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().endswith(b"gpucp: interrupted\n")
    assert process.returncode == 130


INTERRUPTING = """
import sys
from gpucp.cli import run
from gpucp.studies.replicates import Replicates

def until_stopped(runner, first, count, most_bytes, usual=Replicates.run):
    if first:
        raise KeyboardInterrupt
    return usual(runner, first, count, most_bytes)

Replicates.run = until_stopped
run()
"""


def test_the_same_command_resumes_an_interrupted_study(run, tmp_path, monkeypatch):
    monkeypatch.setenv("GPUCP_CACHE", str(tmp_path))
    line = f"study {DATA} --design uniform --size 100 --model linear --missing x,y,z --replicates 9 --json"
    stopped = subprocess.run(
        [sys.executable, "-c", INTERRUPTING, *line.split()],
        capture_output=True, text=True, env=os.environ | {"GPUCP_THREADS": "2"},
    )  # fmt: skip
    assert (stopped.returncode, stopped.stdout) == (130, "")
    assert "coverage" in stopped.stderr
    assert "4 of 9 replicates are finished. They are kept" in stopped.stderr
    resumed, unbroken = run(line), run(line)
    assert ("Resuming after 4 of 9" in resumed.err, "Resuming" in unbroken.err) == (True, False)
    assert resumed.out == unbroken.out


def test_real_surveys(run, data):
    survey = f"--survey {data}/rds/fauxmadrona.csv --id id --recruiter recruiter.id"
    waves = pd.read_csv(io.StringIO(run(f"sample {survey}").out), index_col="node")["wave"]
    assert waves.to_dict() == pd.read_csv(data / "rds/fauxmadrona.csv", index_col="id")["wave"].to_dict()

    coupons = ",".join(f"coupon.{i}" for i in range(1, 8))
    jazz = (
        f"predict --survey {data}/rds/nyjazz.csv --id id --coupon own.coupon --issued {coupons} --target network.size"
    )
    assert "186" in run(jazz, 1).err
    intervals = pd.read_csv(io.StringIO(run(f"{jazz} --unresolved seed --score log --features Age").out))
    assert 15 <= len(intervals) <= 21
    assert np.isfinite(intervals["upper"]).all()
