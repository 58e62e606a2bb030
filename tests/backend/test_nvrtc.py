"""Every kernel file compiles for real GPUs. NVRTC needs none to be present."""

import re

import pytest

from gpucp.backend.cuda import NVRTC_OPTIONS, SHARED_LIMIT, TARGET
from gpucp.backend.sources import joined_source, kernel_files, signatures
from tests.support import builds
from tests.support.mock_cupy.cuda import SHARED_MEMORY

nvrtc = pytest.importorskip("cuda.bindings.nvrtc")

ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")
TEST_ONLY = str(builds.CHECKS / "collectives")


def compile_log(source, architecture):
    """The compiler's warnings, and its report on each kernel's resources."""
    options = [*NVRTC_OPTIONS, *ADDED_BY_CUPY, f"-arch={architecture}", "--ptxas-options=-v"]

    def compile_to(path):
        _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
        nvrtc.nvrtcGetProgramLog(program, log)
        nvrtc.nvrtcDestroyProgram(program)
        assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
        path.write_bytes(log)

    return builds.cached("nvrtc.log", (source, options, nvrtc.nvrtcVersion()), compile_to).read_text()


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("file", [*kernel_files(), pytest.param(TEST_ONLY, id="checks")])
def test_kernels_compile_and_fit(file, architecture):
    log = compile_log(joined_source(file, TARGET), architecture)
    reports = dict(re.findall(r"Compiling entry function '(\w+)'.*?(Used \d+ registers[^\n]*)", log, re.DOTALL))
    assert reports.keys() == signatures(file).keys(), "the launcher and the compiler see different kernels"
    for kernel, report in reports.items():
        static_bytes = sum(map(int, re.findall(r"(\d+) bytes smem", report)))
        assert static_bytes + SHARED_LIMIT <= SHARED_MEMORY, f"{kernel}: {report}"


def test_an_error_names_its_file_and_line(tmp_path):
    (tmp_path / "broken.cu").write_text('#include "primitives/random.h"\n\n\nconstexpr int MOST = INT_MAX;\n')
    with pytest.raises(AssertionError, match=r"broken\.cu\(4\): error"):
        compile_log(joined_source(str(tmp_path / "broken"), TARGET), "sm_90")
