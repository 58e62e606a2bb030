"""Runs the lanes target, which needs a process of its own, and shows that it finds faults."""

import os
import shutil
import subprocess
import sys

import pytest

from gpucp.backend.sources import kernel_files, kernel_folder, signatures
from tests.support import builds, lanes

pytestmark = [pytest.mark.skipif(not lanes.SUPPORTED, reason=lanes.UNSUPPORTED), pytest.mark.slow]

LAUNCH_A_FAULT = """
import sys
import numpy as np
from gpucp.backend import Grid
from tests.support.lanes import LanesDevice
kernel, order = sys.argv[1:]
LanesDevice(order).launch(kernel, Grid(1, team=64), values=np.zeros(33, np.int32), n=33)
"""
PYTEST_ON_OTHER_SOURCES = """
import pathlib, sys
import pytest
from gpucp.backend import sources
sources.kernel_folder = lambda: pathlib.Path(sys.argv[1])
sys.exit(pytest.main(sys.argv[2:]))
"""
ON_LANES = ["-q", "-p", "no:cacheprovider", "--target", "lanes"]


def run(arguments, environment):
    return subprocess.run(
        [sys.executable, *arguments], cwd=builds.ROOT, env=environment,
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False,
    )  # fmt: skip


def test_every_kernel_passes_in_every_order(tmp_path):
    log = tmp_path / "launches"
    files = [path for path in sorted((builds.ROOT / "tests").rglob("test_*.py")) if b"mark.lanes" in path.read_bytes()]
    result = run(["-m", "pytest", *ON_LANES, *files], os.environ | {lanes.LOG_VARIABLE: str(log)})
    assert result.returncode == 0, result.stdout
    expected = {
        f"{order} {file}.{name}" for order in lanes.ORDERS for file in kernel_files() for name in signatures(file)
    }
    missing = sorted(expected - set(log.read_text().splitlines()))
    assert not missing, f"no test marked `lanes` launches: {', '.join(missing)}"


def test_a_barrier_removed_from_the_walk_kernel_fails_its_tests(tmp_path):
    sources = shutil.copytree(kernel_folder(), tmp_path / "kernels")
    before, barrier, after = (sources / "graph/walks.cu").read_text(encoding="utf-8").partition("team.sync();")
    assert barrier
    (sources / "graph/walks.cu").write_text(f"{before};{after}", encoding="utf-8")
    arguments = ["-c", PYTEST_ON_OTHER_SOURCES, sources, *ON_LANES, "-x", "tests/graph/test_walks.py"]
    result = run(arguments, lanes.sanitized_environment())
    assert result.returncode == pytest.ExitCode.TESTS_FAILED, result.stdout
    assert "FAILED tests/graph/test_walks.py" in result.stdout


@pytest.mark.parametrize(
    ("kernel", "order", "report"),
    [
        ("sum_in_a_ragged_loop", "forward", "mismatched barrier: lane 32 is at line 6"),
        ("two_different_barriers", "shuffled", "mismatched barrier: lane 0 is at line 11 and lane 32 at line 13"),
        ("write_past_an_array", "forward", "heap-buffer-overflow"),
        ("write_past_a_piece_of_scratch", "forward", "AddressSanitizer"),
        ("write_past_a_piece_of_scratch", "reversed", "AddressSanitizer"),
        ("take_too_much_scratch", "forward", "more scratch than was measured"),
        ("index_past_a_local_array", "forward", "index 33 out of bounds"),
    ],
)
def test_a_fault_is_reported(kernel, order, report):
    file = builds.launchable(builds.CHECKS / "faults")
    result = run(["-c", LAUNCH_A_FAULT, f"{file}.{kernel}", order], lanes.sanitized_environment())
    assert result.returncode != 0
    assert report in result.stdout
