"""The package installs outside the checkout and runs its main job there."""

import csv
import os
import shutil
import site
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests.support.builds import ROOT

pytestmark = pytest.mark.slow

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation"]


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


def new_environment(folder, *install):
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    run(*PIP, "--python", "venv/bin/python", "install", *install, cwd=folder)


def ask(folder, statement):
    return run(folder / "venv/bin/python", "-c", statement, cwd=folder)


def check_main_job(folder):
    """Node 0 is joined to 199 others, whose target is 2x plus noise; every tenth target is missing."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = 2 * x + rng.normal(scale=0.1, size=200)
    missing = range(5, 200, 10)
    (folder / "edges.csv").write_text("from,to\n" + "".join(f"0,{node}\n" for node in range(1, 200)))
    rows = (f"{node},{x[node]},{'' if node in missing else y[node]}\n" for node in range(200))
    (folder / "nodes.csv").write_text("id,x,y\n" + "".join(rows))
    options = "--nodes nodes.csv --id id --target y --design ego --root 0 --model linear --out intervals.csv"
    run(folder / "venv/bin/gpucp", "predict", "edges.csv", *options.split(), cwd=folder)
    intervals = list(csv.DictReader((folder / "intervals.csv").read_text().splitlines()))
    assert sorted(int(row["node"]) for row in intervals) == list(missing)
    for row in intervals:
        truth = 2 * x[int(row["node"])]
        assert truth - 1 < float(row["lower"]) < truth < float(row["upper"]) < truth + 1


def check_installed_inside(folder):
    kernels = ask(folder, "from gpucp.backend.sources import kernel_folder; print(kernel_folder())")
    package = ask(folder, "import gpucp; print(gpucp.__path__[0])")
    assert Path(kernels).is_relative_to(folder)
    assert Path(package).is_relative_to(folder)
    assert (Path(package) / "py.typed").exists()
    assert (Path(package) / "plots" / "report.html.jinja").exists()
    assert {path.name for path in Path(kernels).glob("*/*.cu")} == {path.name for path in ROOT.glob("kernels/*/*.cu")}


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir", folder, ROOT, cwd=folder)
    return next(folder.glob("*.tar.gz"))


def test_a_wheel_built_offline_from_the_sdist_runs_the_main_job(sdist, tmp_path):
    # Unoptimised, which builds several times faster.
    run(*PIP, "wheel", *OFFLINE, "--config-settings=cmake.build-type=None", sdist, cwd=tmp_path)
    wheel = next(tmp_path.glob("gpucp-*-py3-none-*.whl"))
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    assert {
        "_gpucp_kernels/primitives/team.h",
        "_gpucp_kernels/primitives/targets/cuda.h",
        "_gpucp_kernels/backend/ragged-baseline.so",
    } <= names
    assert not [name for name in names if name.startswith("tests/")]

    new_environment(tmp_path, *OFFLINE, wheel)
    # The dependencies are borrowed from this environment, whose own gpucp comes later on the path.
    packages = Path(ask(tmp_path, "import sysconfig; print(sysconfig.get_path('purelib'))"))
    (packages / "borrowed.pth").write_text("\n".join([*site.getsitepackages(), site.getusersitepackages()]))
    check_installed_inside(tmp_path)
    check_main_job(tmp_path)

    # A processor without AVX2 gets the other build.
    for library in packages.glob("_gpucp_kernels/*/*-avx2.so"):
        library.write_bytes(library.with_name(library.name.replace("-avx2", "-baseline")).read_bytes())
    (tmp_path / "intervals.csv").unlink()
    check_main_job(tmp_path)


@pytest.mark.network
@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_a_clean_install_runs_the_main_job(kind, sdist, tmp_path):
    source = f"git+{ROOT.as_uri()}" if kind == "git" else sdist
    if kind == "wheel":
        run(*PIP, "wheel", "--no-deps", sdist, cwd=tmp_path)
        source = next(tmp_path.glob("*.whl"))
    new_environment(tmp_path, source)
    check_installed_inside(tmp_path)
    check_main_job(tmp_path)


@pytest.mark.network
def test_an_editable_install_runs_the_tree(tmp_path):
    new_environment(tmp_path, "--editable", ROOT)
    assert Path(ask(tmp_path, "import gpucp; print(gpucp.__file__)")).is_relative_to(ROOT)
    check_main_job(tmp_path)


@pytest.mark.network
def test_the_lowest_versions_read_every_format(sdist, tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lowest = [
        bound.replace(">=", "==") for bound in project["dependencies"] + project["optional-dependencies"]["files"]
    ]
    new_environment(tmp_path, sdist, *lowest, "hypothesis", "openpyxl", "polars", "pytest")
    check_main_job(tmp_path)
    # A copy, because the tests in the tree would import gpucp from there.
    shutil.copytree(ROOT / "tests", tmp_path / "tests")
    run("venv/bin/python", "-m", "pytest", "-q", "--target=cpu", "tests/io", "tests/tables", cwd=tmp_path)
