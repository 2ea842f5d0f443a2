"""A driver that is older than the compiler or than PyCUDA's toolkit."""

import pytest

from goldendb.backends.cuda import versions
from goldendb.model.blob import Blob
from goldendb.model.build import Build
from goldendb.model.errors import CaseError
from goldendb.model.kernel import Kernel
from goldendb.model.plan import Plan
from goldendb.worker import tasks


def test_the_drivers_number_is_read_as_cuda_h_defines_it():
    assert versions.driver_version(12040) == (12, 4)


@pytest.mark.parametrize(
    ("toolchain", "compiler"), [("NVRTC 13.0.88, headers", "NVRTC 13.0"), ("nvcc 12.10.1", "nvcc 12.10")]
)
def test_a_newer_compiler_is_named_with_the_remedy(toolchain, compiler):
    reason = versions.newer_compiler(toolchain, (12, 4))
    assert reason.startswith(f"{compiler} compiled it")
    assert reason.endswith("Update the driver, or compile with CUDA 12.4 or older")


@pytest.mark.parametrize("toolchain", ["NVRTC 12.4.131", "nvcc 11.8.89", "nvcc of unknown version"])
def test_another_compiler_is_not_blamed(toolchain):
    assert versions.newer_compiler(toolchain, (12, 4)) is None


def test_a_real_builds_compiler_is_recognized():
    kernel = Kernel("cuda", "k.cu", {"k.cu": Blob(b"__global__ void k() {}")}, ("k",))
    build = tasks.compile_kernel(kernel, "cuda/sm_90", 0)
    assert versions.newer_compiler(build.toolchain, (11, 0)).startswith("NVRTC")


def test_only_a_later_major_version_of_pycudas_toolkit_is_blamed():
    assert "built with CUDA 13.0" in versions.newer_pycuda((13, 0), (12, 8))
    assert versions.newer_pycuda((12, 9), (12, 4)) is None


@pytest.mark.parametrize(
    ("words", "explanation"),
    [
        ("/x/pycuda/_driver.so: undefined symbol: cuCtxCreate_v4", "lacks cuCtxCreate_v4, so it is older"),
        ("libcuda.so.1: cannot open shared object file: No such file or directory", "is not installed"),
        ("No module named 'pycuda'", "'pycuda>=2025.1'"),
    ],
)
def test_a_failed_import_is_explained(words, explanation):
    assert explanation in versions.import_problem(ImportError(words))


@pytest.mark.parametrize(
    ("toolchain", "message"), [("NVRTC 99.0.1", "Update the driver"), ("NVRTC 12.0.1", "the driver refuses")]
)
def test_a_build_that_the_gpu_does_not_load_is_explained(gpu, toolchain, message):
    build = Build(Blob(b"no module\0"), toolchain, {}, "", {})
    with pytest.raises(CaseError, match=message):
        tasks.device(gpu).load(build, Plan((), ()))
