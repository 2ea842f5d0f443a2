"""Building for a GPU needs none."""

import pytest

from goldendb.compilers.nvidia import toolkit
from goldendb.model.blob import Blob
from goldendb.model.build import Parameter
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.kernel import Kernel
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


def build(source, *options):
    kernel = Kernel(
        "cuda",
        "k.cu",
        {"k.cu": Blob(source.encode())},
        ("n::k<25>",),
        options,
        symbols=("n::table",),
        base="lib",
    )
    return compile_kernel(kernel, "cuda/sm_90", 0)


@pytest.mark.parametrize(("prefix", "compiler"), [("", "NVRTC"), (HOST_CODE, "nvcc")])
def test_signature_and_resources(prefix, compiler):
    if prefix and not toolkit.program("nvcc"):
        pytest.skip("nvcc is not installed")
    found = build(prefix + SOURCE, "-O3")
    entry = found.entries["n::k<25>"]
    assert found.toolchain.startswith(compiler)
    assert (entry.symbol, entry.shared_bytes, entry.spill_bytes) == ("_ZN1n1kILi25EEEvPKf4PairtPx", 100, 0)
    assert entry.parameters == (
        Parameter("pointer", 8, "float", 4, True),
        Parameter("struct", 16),
        Parameter("unsigned", 2),
        Parameter("pointer", 8, "signed", 8),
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
