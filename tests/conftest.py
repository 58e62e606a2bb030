import os
from pathlib import Path

import pytest

from gpucp import backend


@pytest.fixture
def device(monkeypatch):
    """The device under test, which `device="auto"` also picks for the length of the test."""
    monkeypatch.setenv("GPUCP_DEVICE", "cpu")
    return backend.get_device("cpu")


@pytest.fixture(scope="session")
def data():
    """The folder of real networks."""
    if not os.environ.get("GPUCP_TEST_DATA"):
        pytest.skip("GPUCP_TEST_DATA is not set")
    return Path(os.environ["GPUCP_TEST_DATA"]).resolve()
