"""What is read from cubins and fatbins, which needs nvcc but no GPU."""

import subprocess

import pytest

from goldendb.capturing.injection import _holds
from goldendb.compilers.cubins import cubins_in
from goldendb.compilers.nvidia import toolkit

SOURCE = """
__device__ char flag;
__device__ int seven = 7;
__constant__ int table[4];
extern "C" __global__ void k(int* y) { static int calls; y[0] = ++flag + ++seven + ++calls + table[y[1]]; }
"""


@pytest.mark.parametrize(
    "options", ["-cubin", "-fatbin", "-fatbin -Xfatbin=-compress-all --compress-mode=size"]
)
def test_the_variables_that_a_kernel_can_change(tmp_path, options):
    if not (nvcc := toolkit.program("nvcc")):
        pytest.skip("nvcc is not installed")
    (tmp_path / "k.cu").write_text(SOURCE)
    built = subprocess.run(
        [nvcc, "-arch=sm_80", *options.split(), "k.cu", "-o", "k"], cwd=tmp_path, capture_output=True
    )
    if b"Unknown option" in built.stderr:
        pytest.skip("this nvcc is too old to compress with zstd")
    (cubin,) = cubins_in((tmp_path / "k").read_bytes())
    assert sorted(cubin.writable_symbols) == ["_ZZ1kE5calls", "flag", "seven"]


@pytest.mark.parametrize("code", ["sm_80", "compute_80"])
def test_a_program_that_only_names_a_kernel_does_not_hold_it(tmp_path, code):
    if not (nvcc := toolkit.program("nvcc")):
        pytest.skip("nvcc is not installed")
    (tmp_path / "app.cu").write_text(SOURCE + 'const char* loaded = "elsewhere"; int main() {}')
    subprocess.run(
        [nvcc, "-arch=compute_80", f"-code={code}", "app.cu", "-o", "app"], cwd=tmp_path, check=True
    )
    assert _holds(tmp_path / "app", "k")
    assert not _holds(tmp_path / "app", "elsewhere")
