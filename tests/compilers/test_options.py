"""One list of options means the same to nvcc, NVRTC and the host compiler."""

import re
import shlex
import subprocess

import pytest

from goldendb.compilers.command_lines import case_options
from goldendb.compilers.nvcc_options import OPTIONS, NvccOptions
from goldendb.compilers.nvidia import toolkit
from goldendb.model.errors import CaseError, Unsupported

# As CMake 3.25 and PyTorch's extension builder write them.
CMAKE = r"""-forward-unknown-to-host-compiler -ccbin=g++ -DA=1,K=2 -DS="\"a b\"" --options-file flags.rsp -O2 -g
    --generate-code=arch=compute_80,code=[compute_80,lto_80] --generate-code=arch=compute_90a,code=[sm_90a]
    -Xcompiler=-fPIC -Wall -pthread -std=c++17 -Werror all-warnings -MD -MT k.o -MF k.o.d -x cu -rdc=true -c -o k.o"""
TORCH = """--generate-dependencies-with-compile --dependency-output k.o.d -D__CUDA_NO_HALF_OPERATORS__
    --expt-relaxed-constexpr --compiler-options "'-fPIC'" -std=c++20 -use_fast_math --threads 4"""
MORE = [r"-DPAIR=3\,4", "-DMAX(a,b)=(a>b?a:b)", "-DGONE", "-UGONE", "-DTWICE=1", "-DTWICE=2", '-DCOST="$x"']
MORE += ["-Xcompiler", "-Iinc,-DHOSTED", "-Xptxas=-O2,-warn-spills", "-Xcudafe", "--diag_suppress=177"]
CHECKS = """#include <v.h>
#include <w.h>
constexpr int pair[] = {PAIR};
static_assert(A == 1 && K == 2 && sizeof S == 4 && pair[1] == 4 && MAX(1, 5) == 5 && TWICE == 2 && HOSTED, "");
static_assert(sizeof COST == 3 && __cplusplus > 201703, "");
#if defined GONE || !defined __CUDACC_RDC__ || !defined __CUDACC_RELAXED_CONSTEXPR__
#error
#endif
#ifndef __CUDA_ARCH__
#define V 1
#elif defined __CUDA_ARCH_FEAT_SM90_ALL
#define V __CUDA_ARCH__ + 1
#else
#define V __CUDA_ARCH__
#endif"""


@pytest.mark.parametrize(("compiler", "architecture"), [("nvrtc", 901), ("nvcc", 901), ("host", 800)])
def test_a_build_systems_flags_reach_the_source(builds, compiler, architecture):
    builds.use(compiler)
    builds.write({"flags.rsp": '-isystem="s y,s"', "inc/v.h": "", "s y,s/w.h": ""})
    builds.kernel(CHECKS, [*shlex.split(CMAKE), *shlex.split(TORCH)])
    case = builds.root / "k.case.toml"  # the fixture cannot spell a backslash
    case.write_text(
        case.read_text().replace("options = [", "options = [" + "".join(f"'{o}', " for o in MORE))
    )
    build = builds.build().build
    assert build.symbols["sized"].size == architecture
    assert build.unapplied == ("--use_fast_math",) * (compiler == "host")
    if compiler != "host":  # the driver takes an ELF file of the type EXEC
        assert b".target sm_90a" in build.generated.data and build.binary.data[16] == 2


def test_the_table_has_every_option_of_nvcc():
    if not (nvcc := toolkit.program("nvcc")):
        pytest.skip("nvcc is not installed")
    text = subprocess.run([nvcc, "--help"], capture_output=True, text=True, check=True).stdout
    rows = re.findall(r"(?m)^--(\S+) +([^(\n]*)\(-(\S+)\)", text)
    assert len(rows) > 100
    for name, value, short in rows:
        assert OPTIONS[name] is OPTIONS[short], name
        assert OPTIONS[name].takes or not value.strip(), name


def gencodes(*pairs):
    return [f"-gencode=arch=compute_{arch},code={code}" for arch, code in map(str.split, pairs)]


SEVERAL = gencodes("75 sm_75", "80 [sm_80,compute_80]", "86 sm_86", "90 sm_90", "90a sm_90a", "100f sm_100f")


# NVIDIA's samples build for Tegra with sm_87 (Orin) and sm_110 (Thor). Its cubins serve no other device.
@pytest.mark.parametrize(
    ("options", "device", "loaded"),
    [
        ([], 89, "sm_89 sm_89"),
        (SEVERAL, 89, "sm_86 sm_86"),
        (SEVERAL, 90, "sm_90a sm_90a"),
        (SEVERAL, 103, "sm_100f sm_100f"),
        (SEVERAL, 120, "sm_80 sm_120"),
        (gencodes("80 sm_80", "86 compute_86"), 86, "sm_80 sm_80"),
        (["-arch", "compute_75", "-code=sm_80,sm_90"], 90, "sm_75 sm_90"),
        (["-arch=sm_75", "-arch=all-major"], 89, "sm_80 sm_80"),
        (["-arch=native"], 89, "sm_89 sm_89"),
        (["-arch=sm_80"], 86, "sm_80 sm_80"),
        (["-arch=sm_80"], 87, "sm_80 sm_87"),
        (["-arch=sm_87"], 89, "sm_87 sm_89"),
        (["-arch=sm_110a"], 110, "sm_110a sm_110a"),
    ],
)
def test_the_architecture_is_the_one_that_the_device_would_load(options, device, loaded):
    assert " ".join(map(str, NvccOptions(options).loaded_on(device))) == loaded


def test_a_device_that_could_load_nothing_skips():
    with pytest.raises(Unsupported, match="for sm_80 and sm_90a, which an sm_100 device"):
        NvccOptions(gencodes("80 sm_80", "90a [sm_90a,compute_90a]")).loaded_on(100)


@pytest.mark.parametrize(
    "option", ["-gencode=sm_90", "-ftz=1", "-arch=hopper", "-code=sm_90", "-maxrregcount"]
)
def test_a_malformed_option_is_named(option):
    with pytest.raises(CaseError, match=re.escape(option.partition("=")[0].lstrip("-"))):
        NvccOptions([option]).loaded_on(90)


def test_a_command_line_of_nvcc_becomes_options():
    files = {"/b/flags.rsp": '-I"../inc" -isystem=/sys -Xcompiler=-I,own,-Wextra'}
    assert case_options(["ccache", "/bin/nvcc", *shlex.split(CMAKE), "k.cu"], "/b", files.__getitem__) == [
        *(
            "-I/b/own",
            "-Xcompiler=-fPIC",
            "-Xcompiler=-pthread",
            "-ccbin=g++",
            "-DA=1",
            "-DK=2",
            r"-DS=\"a b\"",
        ),
        *("-I/inc", "-isystem=/sys", "-O2", "-g", "-gencode=arch=compute_80,code=[compute_80,lto_80]"),
        *("-gencode=arch=compute_90a,code=[sm_90a]", "-std=c++17", "-rdc=true"),
    ]


def test_a_command_line_of_clang_becomes_options():
    line = """clang++-18 -DL=1,K -I inc -isystem /sys -std=gnu++17 --cuda-gpu-arch=sm_86 --cuda-path=/cuda -fPIC -Wall
        -ffp-contract=off -fgpu-rdc -Xcuda-ptxas -O1 -Xarch_host -DHOST -MD -MT k.o -MF k.o.d -x cuda -c k.cu -o k.o"""
    assert case_options(line.split(), "/b") == [
        *(
            "-expt-relaxed-constexpr",
            "-extended-lambda",
            r"-DL=1\,K",
            "-I/b/inc",
            "-isystem=/sys",
            "-std=c++17",
        ),
        *("-gencode=arch=compute_86,code=[sm_86,compute_86]", "-fmad=false", "-rdc=true", "-Xptxas=-O1"),
    ]


def test_the_cpu_names_the_options_that_it_cannot_apply(project):
    project.write("k.cu", "__global__ void k(int* y) { *y = __CUDA_ARCH__; }")
    project.write(
        "k.case.toml",
        """source = "k.cu"\nentry = "k"\ngrid = 1\nblock = 1\narch = "sm_89"
        options = ["-ftz=true", "--prec-div=true", "-gencode", "arch=compute_80,code=sm_80"]
        args.y = { dtype = "int32", shape = 1, access = "out", expect = [890] }""",
    )
    result = project.cli("run", ".", "--backend", "cpu")
    assert re.search(r"^new .*without --ftz=true$", result.output, re.M | re.S), result.output
