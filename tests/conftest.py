"""Chooses the devices under test. docs/testing.md describes the targets, fixtures and marks."""

import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from gpucp import backend
from gpucp.backend.cuda import CudaDevice
from gpucp.backend.host import HostDevice
from tests.support import builds, lanes, mock_cupy

settings.register_profile(
    "gpucp", deadline=None, derandomize=True, database=None, max_examples=50,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)  # fmt: skip
settings.load_profile("gpucp")


def pytest_addoption(parser):
    parser.addoption(
        "--target", choices=("cpu", "cuda", "lanes", "mock-cuda"),
        help="what the `device` fixture gives (default: cpu, mock-cuda, and cuda where a GPU works)",
    )  # fmt: skip
    parser.addoption("--no-pool", action="store_true", help="allocate each GPU array by itself, for compute-sanitizer")


def pytest_configure(config):
    # A test without the `device` fixture runs on the CPU, also on a machine with a GPU.
    os.environ["GPUCP_DEVICE"] = "cpu"
    target = config.getoption("target")
    if target == "cuda" and (problem := backend.cuda_problem()):
        raise pytest.UsageError(problem)
    if target == "cuda" and config.getoption("no_pool"):
        backend.get_device("cuda").xp.cuda.set_allocator(None)
    if target == "lanes" and not lanes.SUPPORTED:
        raise pytest.UsageError(lanes.UNSUPPORTED)
    if target == "lanes" and not lanes.sanitizer_is_loaded():
        config.pluginmanager.getplugin("capturemanager").stop_global_capturing()
        lanes.restart_under_sanitizer()


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        target = metafunc.config.getoption("target")
        if target is None:
            targets = ["cpu", "mock-cuda"] + ([] if backend.cuda_problem() else ["cuda"])
        else:
            targets = [f"lanes-{order}" for order in lanes.ORDERS] if target == "lanes" else [target]
        metafunc.parametrize("device", targets, indirect=True)


def pytest_collection_modifyitems(config, items):
    def wanted(item):
        device = item.callspec.params.get("device") if "device" in item.fixturenames else None
        match config.getoption("target"):
            case None:
                return not (device == "mock-cuda" and item.get_closest_marker("slow"))
            case "lanes":
                return device and item.get_closest_marker("lanes")
            case "mock-cuda":
                return device or "mock_cuda" in item.fixturenames
            case "cuda":
                return device or "gpu" in item.fixturenames or "cupy" in item.fixturenames
            case _:
                return True

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    # The lanes run is the longest test, so a parallel run must not leave it until last.
    items[:] = sorted(filter(wanted, items), key=lambda item: item.path.name != "test_lanes.py")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Studies keep their checkpoints in the cache, which must not be the user's."""
    os.environ["GPUCP_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def device(request, monkeypatch):
    """The device under test, which `device="auto"` also picks for the length of the test."""
    if request.param == "mock-cuda":
        return request.getfixturevalue("mock_cuda")
    if request.param == "cuda":
        return request.getfixturevalue("gpu")
    if request.param != "cpu":
        monkeypatch.setitem(backend.active, "cpu", lanes.LanesDevice(request.param.removeprefix("lanes-")))
    return backend.get_device("cpu")


@pytest.fixture
def gpu(monkeypatch):
    """The real GPU, for tests that need one."""
    if problem := backend.cuda_problem():
        pytest.skip(problem)
    monkeypatch.setenv("GPUCP_DEVICE", "cuda")
    return backend.get_device("cuda")


@pytest.fixture
def mock_cuda(monkeypatch):
    """The real `CudaDevice` on the stand-in for CuPy. A subprocess of the test gets the CPU."""
    monkeypatch.setitem(sys.modules, "cupy", mock_cupy)
    monkeypatch.setitem(backend.active, "cuda", CudaDevice())
    monkeypatch.delenv("GPUCP_DEVICE", raising=False)
    backend.cuda_problem.cache_clear()
    mock_cupy.activity.clear()
    yield backend.get_device("cuda")
    backend.cuda_problem.cache_clear()


@pytest.fixture
def use_threads(monkeypatch):
    """`use_threads(n)` makes the CPU a host device of n threads for the rest of the test, and returns it."""

    def use(threads):
        monkeypatch.setitem(backend.active, "cpu", HostDevice(threads))
        return backend.get_device("cpu")

    return use


@pytest.fixture(scope="session")
def checks():
    """The file of test-only kernels: launch them as f"{checks}.name"."""
    return builds.launchable(builds.CHECKS / "collectives")


@pytest.fixture(scope="session")
def data():
    """The folder of real networks."""
    if not os.environ.get("GPUCP_TEST_DATA"):
        pytest.skip("GPUCP_TEST_DATA is not set")
    return Path(os.environ["GPUCP_TEST_DATA"]).resolve()
