"""The manual's examples run, and its reference leaves nothing out."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

import gpucp
from gpucp.cli import main
from gpucp.cli.parser import build_parser

ROOT = Path(__file__).parent.parent


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def run_examples(page):
    variables = {"__name__": __name__}
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", read(page), re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(code, variables)
        for line in re.findall(r"^gpucp (.*)", code.replace("\\\n", ""), re.MULTILINE):
            assert main(shlex.split(line)) == 0, line
    return variables


@pytest.mark.slow
def test_the_readmes_example(device, capsys):
    run_examples("README.md")
    printed = capsys.readouterr().out
    assert "about 90%" in printed
    assert 0.885 < float(re.search(r" auto +adaptive +0\.9 +(\S+)", printed)[1]) < 0.93


def test_the_worked_examples(device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples("docs/examples.md")
    truth = gpucp.datasets.synthetic_twitch(scale=0.03).y
    for name in ("intervals", "new", "own"):
        intervals = pd.read_csv(f"{name}.csv")
        assert pd.Series(truth[intervals["node"]]).between(intervals["lower"], intervals["upper"]).mean() > 0.8
    assert pd.read_csv("sets.csv")["set"].isin(["{no}", "{yes}", "{no|yes}"]).all()


def test_the_pages_on_saving_and_extending(device, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run_examples("docs/saving.md")
    assert "new nodes" in capsys.readouterr().out
    assert run_examples("docs/architecture.md")["result"].coverage > 0.89


def test_the_page_on_walks(device, capsys):
    run_examples("docs/walks.md")
    assert "cover about 90%" in capsys.readouterr().out


@pytest.mark.slow
def test_the_field_survey(device, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    made = run_examples("docs/surveys.md")
    ill, truth = made["ill"], (made["people"]["ill"] == "yes").mean()
    assert ill.lower[1] < truth < ill.upper[1] < truth + 0.2
    assert abs(ill.estimate[1] - truth) < abs(ill.unweighted[1] - truth)
    assert made["checked"].infinite_share == 0
    assert 0.85 < made["checked"].coverage < 0.98
    assert made["plan"].choice["design"] == "Uniform()"
    assert "The truth is known for" in capsys.readouterr().out
    assert "recruitment forest" in (tmp_path / "survey.html").read_text(encoding="utf-8")


def test_the_reference_is_complete():
    assert [name for name in gpucp.__all__ if f"`{name}" not in read("docs/api.md")] == []
    commands = build_parser()._subparsers._group_actions[0].choices.values()
    flags = {flag for command in commands for flag in command._option_string_actions} - {"-h", "--help"}
    assert flags - set(re.findall(r"--[\w-]+", read("docs/command.md"))) == set()


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\(([\w/]+\.md)(?:#([\w-]+))?\)", read(page)):
            headings = re.findall(r"^#+ (.*)", read(page.parent / target), re.MULTILINE)
            assert not anchor or anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings], (
                anchor
            )
