"""Building for a GPU needs none."""

import shutil
from functools import cache

import pytest
from msgspec.structs import replace

from goldendb.compilers import toolchain_for
from goldendb.compilers.nvidia import toolkit
from goldendb.compilers.nvidia.nvrtc import load_nvrtc
from goldendb.model.blob import Blob
from goldendb.model.build import CudaCompiler, Parameter, ToolchainInfo, ToolchainSpec
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.kernel import Kernel
from goldendb.pool.machine import Machine
from goldendb.worker.tasks import compile_kernel

SOURCE = """
struct Pair { char c; double d; };
namespace n { __constant__ float table[5];
template <int N> __global__ void k(const float* __restrict__ x, Pair p, unsigned short i, long long* y) {
  __shared__ float s[N];
  s[threadIdx.x] = x[i] * table[i];
  __syncthreads();
  *y = s[i] + p.d;
} }
"""
HOST_CODE = "#include <vector>\nint main() { return std::vector<int>(1)[0]; }\n"


def build(source, *options, target="cuda/sm_90"):
    kernel = Kernel(
        "cuda",
        "k.cu",
        {"k.cu": Blob(source.encode())},
        ("n::k<25>",),
        options,
        symbols=("n::table",),
        base="lib",
    )
    return compile_kernel(kernel, target, 0)


@pytest.mark.parametrize(("prefix", "compiler"), [("", "NVRTC"), (HOST_CODE, "nvcc")])
def test_signature_and_resources(prefix, compiler):
    if prefix and not toolkit.program("nvcc"):
        pytest.skip("nvcc is not installed")
    found = build(prefix + SOURCE, "-O3")
    entry = found.entries["n::k<25>"]
    assert found.toolchain.startswith(compiler)
    assert (entry.symbol, entry.shared_bytes, entry.spill_bytes) == ("_ZN1n1kILi25EEEvPKf4PairtPx", 100, 0)
    assert tuple(replace(parameter, struct=None) for parameter in entry.parameters) == (
        Parameter("pointer", 8, "float", 4, True, name="x"),
        Parameter("struct", 16, name="p"),
        Parameter("unsigned", 2, name="i"),
        Parameter("pointer", 8, "signed", 8, name="y"),
    )
    assert (found.symbols["n::table"].size, found.diagnostics) == (20, "")


def test_machine_code_ignores_comments_only():
    original = build(SOURCE).machine_code
    assert build("// A comment.\n" + SOURCE).machine_code == original
    assert build(SOURCE.replace("+ p.d", "- p.d")).machine_code != original


def test_a_mistake_names_the_file_from_the_project_root():
    with pytest.raises(CaseError, match=r'^lib/k\.cu\(8\): error: identifier "q"'):
        build(SOURCE.replace("p.d", "q"))


@pytest.mark.parametrize("architecture", ["sm_100", "sm_100a"])
def test_code_for_a_later_gpu_skips(architecture):
    with pytest.raises(Unsupported, match=architecture):
        build(SOURCE, f"-arch={architecture}")


CONSTANTS = """
__device__ int used[2] = {11, 2}, unused[2] = {33, 4};
__device__ __noinline__ double far(double x) { return x * 1.2345678901 + used[int(x) & 1]; }
__device__ double pointed(double x) { return x * 3.4567890123; }
__device__ double (*pointer)(double) = pointed;
__global__ void other(double* y) { *y = *y * 9.8765432109 + unused[int(*y)]; }
__global__ void k(double* y) { assert(y); *y = far(*y) * 2.7182818281 + pointer(y[1]); }
"""


@cache
def digest_of(source, *options):
    kernel = Kernel("cuda", "k.cu", {"k.cu": Blob(source.encode())}, ("k",), options)
    return compile_kernel(kernel, "cuda/sm_80", 0).machine_code


@pytest.mark.parametrize(
    ("old", "new", "options"),
    [
        ("2.7182818281", "2.7182818282", ()),
        ("1.2345678901", "1.2345678902", ()),
        ("3.4567890123", "3.4567890124", ()),
        ("{11,", "{12,", ()),
        (
            "x * 1.2345678901 +",
            "x * 1.2345678901 -",
            ("-G",),
        ),  # which keeps functions in sections of their own
    ],
)
def test_machine_code_covers_what_the_kernel_reaches(old, new, options):
    assert digest_of(CONSTANTS.replace(old, new), *options) != digest_of(CONSTANTS, *options)


@pytest.mark.parametrize(
    ("old", "new"), [("9.8765432109", "9.8765432108"), ("{33,", "{34,"), ("assert(y);", "assert(y); /**/")]
)
def test_machine_code_ignores_other_kernels_and_the_scratch_folder(old, new):
    assert digest_of(CONSTANTS.replace(old, new)) == digest_of(CONSTANTS)


@pytest.mark.parametrize(
    ("architecture", "message"),
    [("sm_30", "no longer supports sm_30.*older than"), ("sm_990", "not know sm_990.*newer")],
)
def test_a_gpu_that_the_toolkit_lacks_is_explained(architecture, message):
    with pytest.raises(CaseError, match=message):
        build(SOURCE, target=f"cuda/{architecture}")


@pytest.mark.parametrize(
    ("architecture", "driver", "problem"),
    [
        ("sm_90", "580.65 (CUDA 13.0)", None),
        ("sm_90", "550.54 (CUDA 12.4)", "newer than the driver"),
        ("sm_70", "580.65 (CUDA 13.0)", "no longer supports"),
    ],
)
def test_a_toolchain_knows_the_devices_that_it_cannot_serve(architecture, driver, problem):
    info = ToolchainInfo("NVRTC 13.1.80", "", (CudaCompiler("NVRTC", "13.1.80", (75, 90)),))
    found = info.problem(DeviceInfo("cuda", architecture, "A GPU", driver))
    assert problem in found if problem else found is None


def test_a_second_compile_still_reports_registers(gpu):
    # With a driver, NVRTC has a cache of its own, whose hits print no report.
    assert [build(SOURCE).entries["n::k<25>"].registers is not None for _ in range(2)] == [True, True]


def test_two_nvrtc_libraries_are_never_taken_for_each_other(tmp_path_factory):
    """The loader and NVIDIA's search both answer with whichever was loaded first."""
    usual, folder = load_nvrtc().path, tmp_path_factory.mktemp("nvrtc")
    shutil.copy(usual, folder)
    for builtins in usual.parent.glob("libnvrtc-builtins.so.*.*"):
        (folder / builtins.name).write_bytes(builtins.read_bytes() + b"\0")
    with Machine(1) as machine:
        specs = ToolchainSpec("nvrtc", str(folder / usual.name)), ToolchainSpec("nvrtc")
        other, own = (machine.toolchain("cuda", "cuda", spec).result().name for spec in specs)
    assert other != own == toolchain_for("cuda", "cuda", ToolchainSpec("nvrtc")).name
