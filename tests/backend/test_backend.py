"""Choosing a device, moving arrays, and the launcher."""

import multiprocessing
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pytest

from gpucp import backend
from gpucp.backend import Grid, device_of, get_device, team_for, to_host
from gpucp.backend.cuda import COMPILED_AHEAD, plan_for_gpu
from gpucp.backend.host import HostDevice
from gpucp.backend.launch import Plan
from gpucp.backend.libraries import measure_scratch
from gpucp.backend.ragged import Ragged
from gpucp.backend.sources import Constants, kernel_files, kernel_folder, signatures
from gpucp.errors import DeviceError, InputError, TooLargeError
from tests.support import builds, mock_cupy


@pytest.fixture
def unchosen(monkeypatch):
    """No device has been picked or tried yet."""
    monkeypatch.delenv("GPUCP_DEVICE")
    monkeypatch.setattr(backend, "active", {})
    backend.cuda_problem.cache_clear()
    yield
    backend.cuda_problem.cache_clear()


def echo(device, checks, **changes):
    arguments = {"whole": 0, "word": 0, "real": 0.0, "optional": None, "words": device.xp.empty(4, np.uint64)} | changes
    device.launch(f"{checks}.echo", Grid(1), **arguments)
    return to_host(arguments["words"])


def test_the_installed_kernels_are_those_of_the_tree():
    tree = builds.ROOT / "kernels"
    sources = [path.relative_to(tree) for pattern in ("*.cu", "*.h", "targets/*") for path in tree.glob(pattern)]
    stale = [str(name) for name in sources if name.suffix != ".cpp" and differs(tree / name, kernel_folder() / name)]
    assert not stale, "run `make test`, which rebuilds them"


def differs(source, installed):
    return not installed.exists() or source.read_bytes() != installed.read_bytes()


def test_every_way_of_naming_a_device_gives_the_one_under_test(device):
    assert get_device("auto") is get_device(device.name) is device_of(device.asarray([1])) is device
    assert device.describe().startswith(device.name)


@pytest.mark.usefixtures("unchosen")
def test_without_cupy_auto_is_the_cpu_and_cuda_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert get_device().name == "cpu"
    with pytest.raises(DeviceError, match=r"pip install .*cuda13"):
        get_device("cuda")


@pytest.mark.usefixtures("unchosen")
def test_a_gpu_that_cannot_run_a_kernel_is_passed_over(monkeypatch):
    def fail(*arguments, **keywords):
        raise RuntimeError("cudaErrorInsufficientDriver\nand more")

    monkeypatch.setitem(sys.modules, "cupy", mock_cupy)
    monkeypatch.setattr(mock_cupy.cuda.RawKernel, "__call__", fail)
    assert get_device().name == "cpu"
    assert "(cudaErrorInsufficientDriver)" in backend.cuda_problem()


@pytest.mark.usefixtures("mock_cuda")
def test_the_environment_steers_auto_only(monkeypatch):
    monkeypatch.setenv("GPUCP_DEVICE", "cpu")
    assert (get_device("auto").name, get_device("cuda").name) == ("cpu", "cuda")


def test_bad_settings_are_named(monkeypatch):
    with pytest.raises(InputError, match="device must be one of auto, cuda, cpu"):
        get_device("gpu")
    monkeypatch.setenv("GPUCP_DEVICE", "gpu")
    with pytest.raises(InputError, match="GPUCP_DEVICE"):
        get_device()
    for threads in ("0", "-1", "many", "1.5", "²"):
        monkeypatch.setenv("GPUCP_THREADS", threads)
        with pytest.raises(InputError, match="GPUCP_THREADS"):
            HostDevice()
    monkeypatch.setenv("GPUCP_THREADS", "3")
    assert HostDevice().concurrent_teams == 3


def test_asarray_gives_a_contiguous_array_from_any_source(device):
    matrix = np.arange(12).reshape(3, 4)
    for source in (matrix.T, matrix.T.tolist(), device.asarray(matrix).T, matrix.T.astype(">i4")):
        array = device.asarray(source, np.float64)
        assert device.holds(array)
        assert (array.dtype, array.flags.c_contiguous) == (np.float64, True)
        np.testing.assert_array_equal(to_host(array), matrix.T)


def test_an_arrow_column_is_host_data_whatever_it_holds(device):
    assert device_of(pa.array(["a", "b"])).name == "cpu"
    np.testing.assert_array_equal(to_host(device.asarray(pa.array([1.0, None]))), [1.0, np.nan])


def test_another_library_s_array_is_shared_by_dlpack(device):
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__
            self.__array__ = array.__array__

    own = device.asarray([1, 2, 3])
    shared = device.asarray(Foreign(own))
    own[0] = 7
    assert device_of(Foreign(own)) is device
    assert to_host(shared).tolist() == [7, 2, 3]


def test_a_tensor_that_tracks_gradients_is_accepted(device):
    torch = pytest.importorskip("torch")
    assert to_host(device.asarray(torch.ones(2, requires_grad=True))).tolist() == [1, 1]


def test_move_carries_numbers_and_leaves_the_rest(device):
    @dataclass
    class Fit:
        batch: Ragged
        parts: list
        names: np.ndarray

    moved = device.move(Fit(Ragged.single(np.arange(3)), [np.ones(2), 5], np.array(["a"], object)))
    assert all(map(device.holds, (moved.batch.offsets, moved.batch.values, moved.parts[0])))
    back = get_device("cpu").move(moved)
    assert (back.batch.values.tolist(), back.parts[1], back.names.tolist()) == ([0, 1, 2], 5, ["a"])
    assert isinstance(back.batch.values, np.ndarray)


def test_check_fits_refuses_what_cannot(device):
    device.check_fits(2**27, "the walks")
    with pytest.raises(InputError, match=r"the walks would need 1,000,000\.0 GB"):
        device.check_fits(10**15, "the walks")


@pytest.mark.lanes
def test_scalars_and_null_pointers_arrive_intact(device, checks):
    words = echo(device, checks, whole=-(2**63), word=2**64 - 1, real=np.float32(-1.5))
    assert (words.view(np.int64)[0], words[1], words.view(np.float64)[2], words[3]) == (-(2**63), 2**64 - 1, -1.5, 0)
    words = echo(device, checks, whole=np.int32(-7), real=3, optional=device.asarray([True]))
    assert (words.view(np.int64)[0], words.view(np.float64)[2], words[3]) == (-7, 3.0, 1)


def test_the_launcher_refuses_what_the_signature_does(device, checks):
    xp = device.xp
    for changes, error, message in [
        ({"words": xp.empty(4, np.int64)}, TypeError, "words must be uint64, got int64"),
        ({"words": xp.empty(8, np.uint64)[::2]}, TypeError, "words must be contiguous"),
        ({"words": [0, 0, 0, 0]}, TypeError, "words is not an array"),
        ({"extra": 1}, TypeError, r"unknown arguments \['extra'\]"),
        ({"whole": 1.5}, TypeError, "integer"),
        ({"whole": 2**63}, OverflowError, None),
        ({"word": -1}, OverflowError, None),
    ]:
        with pytest.raises(error, match=message):
            echo(device, checks, **changes)
    with pytest.raises(TypeError, match=r"missing or unknown arguments \['finished'\]"):
        device.launch(f"{checks}.spin", Grid(1), rounds=1)


def test_teams_with_scratch_fill_the_gpu_within_its_memory(mock_cuda, monkeypatch):
    def teams(team, scratch):
        return mock_cuda._teams(Plan(10**5, team, scratch, 0, 0))

    monkeypatch.setattr(mock_cuda, "free_memory", lambda: 2**36)
    assert [teams(32, 0), teams(32, 64), teams(512, 64)] == [10**5, 132 * 32, 132 * 4]
    assert [teams(32, 2**power) for power in (23, 26, 30)] == [512, 132, 32]


def test_scratch_is_measured_for_the_team_that_will_use_it():
    kernel = signatures("models/forest_bins")["bin_features"]
    arguments = [None if each.is_array else 1000 for each in kernel.parameters]
    assert measure_scratch(kernel, 32, arguments) == (8 * 512, 1, 4032 + 2 * 8000, 3)
    assert measure_scratch(kernel, 256, arguments) == (8 * 8 * 512, 1, 4032 + 2 * 8000, 3)


def test_a_team_shrinks_to_fit_shared_memory_only_if_the_gpu_stays_full():
    kernel = signatures("models/forest_bins")["bin_features"]
    arguments = [None if each.is_array else 1 for each in kernel.parameters]
    plans = [plan_for_gpu(kernel, Grid(tasks, team=512, may_shrink=True), arguments, 100) for tasks in (99, 100)]
    assert [(plan.team, plan.shared_bytes) for plan in plans] == [(512, 0), (352, 11 * 4096)]


def test_constants_are_read_from_the_source(tmp_path):
    (tmp_path / "some.h").write_text(
        '#include "primitives/select.h"\n'
        "constexpr i64 LONG = 1LL << 40, HALF = (SELECT_BINS + 1) / 2;  // NOT = 3\n"
        "enum Kind : u8 { FIRST, SECOND, NINTH = 8, TENTH };\n"
    )
    found = Constants(str(tmp_path / "some.h"))
    assert (found.LONG, found.HALF, found.FIRST, found.SECOND, found.TENTH) == (2**40, 128, 0, 1, 9)
    assert not hasattr(found, "NOT")


def test_slow_files_are_compiled_before_their_first_launch(mock_cuda):
    assert set(COMPILED_AHEAD) <= set(kernel_files())
    assert [mock_cuda._compiling[file].exception() for file in COMPILED_AHEAD] == [None] * len(COMPILED_AHEAD)


def test_an_array_of_the_other_device_is_refused(mock_cuda, checks):
    cpu = get_device("cpu")
    for device, other in ((cpu, mock_cuda), (mock_cuda, cpu)):
        with pytest.raises(TypeError, match=f"not an array on this {device.name} device"):
            echo(device, checks, words=other.xp.empty(4, np.uint64))


def test_a_read_only_array_may_be_read_but_not_written(checks):
    cpu = get_device("cpu")
    assert echo(cpu, checks, optional=np.frombuffer(bytes(1), np.uint8))[3] == 1
    with pytest.raises(TypeError, match="words must be writeable"):
        echo(cpu, checks, words=np.frombuffer(bytes(32), np.uint64))


def test_teams_are_whole_warps():
    assert [team_for(items) for items in (0, 256, 257, 2048, 2049, 1e9)] == [32, 32, 64, 256, 512, 512]
    for team in (0, 48, 1024):
        with pytest.raises(ValueError, match="multiple of 32"):
            Grid(1, team=team)


def spin(checks, finished, rounds=10):
    get_device("cpu").launch(f"{checks}.spin", Grid(len(finished)), rounds=rounds, finished=finished)
    return finished


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_threads_finish_every_task(use_threads, checks, threads):
    use_threads(threads)
    assert spin(checks, np.zeros(1000, np.uint64)).all()


@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_abandons_the_remaining_tasks(use_threads, checks, threads):
    use_threads(threads)
    finished = np.zeros(100_000, np.uint64)

    def interrupt_once_started():
        while not finished[10]:
            time.sleep(0.001)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    # A shell starts background jobs with SIGINT ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt_once_started, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        spin(checks, finished, rounds=10**6)
    signal.signal(signal.SIGINT, previous)
    assert spin(checks, np.zeros(50, np.uint64)).all(), "the pool is free again"
    assert not finished[-1]


def test_a_launch_that_outlasts_its_time_slices_does_each_task_once(use_threads, checks, monkeypatch):
    monkeypatch.setattr("gpucp.backend.threads.SLICE_NANOSECONDS", 1)
    device, values, totals = use_threads(3), np.arange(50_000), np.zeros(6, np.int64)
    device.launch(f"{checks}.apply_atomics", Grid(5000), values=values, n=len(values), totals=totals)
    assert totals[0] == values.sum()


def test_several_callers_share_the_threads(use_threads, checks):
    use_threads(3)
    with ThreadPoolExecutor(4) as callers:
        assert all(callers.map(lambda n: spin(checks, np.zeros(n % 50, np.uint64), 1000).all(), range(2000)))


def test_scratch_beyond_the_memory_is_a_memory_error(checks):
    rows = np.zeros(1, np.int32)
    with pytest.raises(MemoryError, match="bytes of scratch"):
        get_device("cpu").launch(f"{checks}.reverse_rows", Grid(2), rows=rows, width=2**55, reversed=rows)


@pytest.mark.parametrize(
    ("own", "folder", "names"),
    [
        ("0::/job/step", "job", ("memory.max", "memory.current", "inactive_file")),
        (
            "5:cpu,cpuacct:/\n4:memory:/docker/1f",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_free_memory_is_within_a_containers_limit(tmp_path, monkeypatch, own, folder, names):
    (group := tmp_path / folder).mkdir()
    (tmp_path / "own").write_text(own)
    (group / names[0]).write_text("100000000\n")
    (group / names[1]).write_text("70000000\n")
    (group / "memory.stat").write_text(f"anon 5\n{names[2]} 20000000\n")
    monkeypatch.setattr("gpucp.backend.memory.OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr("gpucp.backend.memory.MOUNT", tmp_path)
    assert get_device("cpu").free_memory() == 50_000_000
    with pytest.raises(TooLargeError):
        get_device("cpu").check_fits(2**27, "an array")
    (group / names[0]).write_text("max\n")
    assert get_device("cpu").free_memory() > 100_000_000


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_launch(use_threads, checks):
    use_threads(2)
    expected = spin(checks, np.zeros(100, np.uint64))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        result = pool.apply_async(spin, (checks, np.zeros(100, np.uint64))).get(timeout=60)
    np.testing.assert_array_equal(result, expected)


def test_a_launch_joins_the_current_stream(gpu, checks):
    cupy = gpu.xp
    finished = cupy.zeros(1, np.uint64)
    gpu.launch(f"{checks}.spin", Grid(1), rounds=1, finished=finished)
    gpu.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        # Capture records this stream's work without running it, so work sent elsewhere would show at once.
        finished.fill(0)
        stream.begin_capture()
        gpu.launch(f"{checks}.spin", Grid(1), rounds=1, finished=finished)
        graph = stream.end_capture()
        cupy.cuda.Device().synchronize()
        assert not to_host(finished).any()
        graph.launch(stream)
        assert to_host(finished).all()


def test_scratch_and_copies_are_ordered_on_a_non_default_stream(gpu, checks):
    rows = np.arange(2000 * 7000, dtype=np.int32).reshape(2000, 7000)
    with gpu.xp.cuda.Stream(non_blocking=True):
        result = gpu.asarray(rows)
        for _ in range(3):
            source, result = result, gpu.xp.empty_like(result)
            grid = Grid(len(rows))
            gpu.launch(f"{checks}.reverse_rows", grid, rows=source, width=rows.shape[1], reversed=result)
        np.testing.assert_array_equal(to_host(result), rows[:, ::-1])


def test_a_launch_runs_on_the_current_gpu(gpu, checks):
    if gpu.xp.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    on_first = gpu.xp.zeros(4, np.uint64)
    with gpu.xp.cuda.Device(1):
        assert gpu.asarray(on_first).device.id == 1
        assert echo(gpu, checks, word=5)[1] == 5
        with pytest.raises(TypeError, match="not an array on this cuda device"):
            echo(gpu, checks, words=on_first)
