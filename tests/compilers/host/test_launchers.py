"""Host functions on the cpu backend: launches, the runtime API, and what fails or skips."""

import ctypes
import re
from contextlib import closing, contextmanager
from functools import cache

import numpy as np
import pytest
from compilers.host.harness import KERNELS, build, device

from goldendb.model.blob import Blob
from goldendb.model.case import Pointer
from goldendb.model.errors import CallFailed, CaseError, KernelFault, Unsupported
from goldendb.model.plan import Allocation, Dispatch, Packed, Plan

SOURCE = (KERNELS / "launchers.cu").read_text()
SCENARIOS = re.findall(r"\w+", SOURCE.partition("enum Scenario")[2].partition("}")[0])
# From CUDA's driver_types.h.
VALUE, MEMORY, CONFIGURATION, SYMBOL, DEVICE, HANDLE, TOO_LARGE = 1, 2, 9, 13, 101, 400, 720


@cache
def function(source):
    return build(source, "run", is_function=True)


@contextmanager
def loaded(scenario=SCENARIOS[0], source=SOURCE):
    """Gives a function that calls `run` on zeros, and returns them up to the last that has changed."""
    built = function(source)
    out = Packed(Blob(bytes(8)), (Pointer(at=0, target="out"),))
    number = Packed(Blob(np.int32(SCENARIOS.index(scenario)).tobytes()))
    parameters = out, number, Packed(Blob(bytes(8)))
    dispatch = Dispatch(built.entries["run"].symbol, (1, 1, 1), (1, 1, 1), parameters)
    with closing(device("cpu").load(built, Plan((Allocation("out", 256),), (dispatch,)))) as program:

        def call(reorder=False, poison=0x7B):
            program.memory["out"].write(np.zeros(256, np.uint8))
            program.call(reorder, poison)
            return np.trim_zeros(program.memory["out"].read().view(np.int32), "b").tolist()

        yield call


def place_of(text):
    return f"k.cu:{SOURCE[: SOURCE.index(text)].count(chr(10)) + 1}"


@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        ("kSyntax", [7, 100, 3, 1, 2, 2, 5, 0, 2]),
        ("kApi", [1, 2, 2, 1, 9, 6]),
        ("kMemory", [2, 4, 32, 31, 0x0101]),
        ("kStreams", [8, HANDLE]),
        ("kQueries", [8, 132, 65535, 8, 4, 132 * 32, 64]),
        ("kLimits", [1, 0, 0, *[CONFIGURATION] * 3, VALUE, 0, VALUE, 0, VALUE, TOO_LARGE]),
        ("kMisuse", [MEMORY, VALUE, VALUE, VALUE, SYMBOL, 0, VALUE, DEVICE]),
        ("kPasses", [-1, 800]),
        ("kUntakenPaths", [7]),
    ],
)
def test_host_code_runs(scenario, expected):
    with loaded(scenario) as call:
        assert call() == call(reorder=True) == expected


def test_fresh_memory_holds_the_poison():
    with loaded("kFresh") as call:
        assert (call(poison=0x11), call(poison=0xFF)) == ([0x11111111], [-1])


def test_every_launch_is_reordered():
    with loaded("kOrder") as call:
        assert (call(), call(reorder=True)) == ([3, 2], [])


def test_globals_live_until_the_library_is_unloaded(capfd):
    flush = ctypes.CDLL(None).fflush
    for _ in range(2):
        with loaded("kState") as call:
            assert (call(), call()) == ([8, 1], [16, 2])
            flush(None)
            assert not capfd.readouterr().out
        assert capfd.readouterr().out == "released with 0\n"


@pytest.mark.parametrize(
    ("scenario", "error", "message"),
    [
        ("kLeftBehind", CallFailed, r"left cudaErrorInvalidConfiguration .*nothing.*\(1, 70000, 1\)"),
        ("kExit", CallFailed, r"called exit\(9\).*block is \(2048, 1, 1\)"),
        ("kThrow", CallFailed, "no such layout"),
        ("kAssert", KernelFault, f"{place_of('assert(scenario')}: assertion .* in host code"),
        ("kBand", KernelFault, "a write at byte 40 of 40 bytes"),
        ("kLeakedBand", KernelFault, "a write at byte -4 of 40 bytes"),
        ("kFence", KernelFault, "in the kernel put.* byte 256 of 256 bytes"),
        ("kFreed", KernelFault, "in the kernel put.* allocated and freed"),
        ("kTouch", KernelFault, "in host code.* on the device"),
        ("kCallsHost", CaseError, f"{place_of('int on_host_only')}: .*host function `on_host_only`"),
        ("kNoConfiguration", CaseError, "the kernel nothing is called without"),
        ("kCublas", Unsupported, f"{place_of('cublasSscal')}: .*cuBLAS"),
        ("kCub", Unsupported, "CUB"),
        ("kTensorMap", Unsupported, "tensor maps"),
        ("kGraph", Unsupported, "CUDA graphs"),
        ("kPtx", Unsupported, f"{place_of('mov.u32')}: .*inline PTX"),
        ("kNested", Unsupported, "dynamic parallelism"),
        ("kThread", Unsupported, "host threads"),
        ("kTwoMeanings", Unsupported, "__CUDA_ARCH__.*kThreads"),
        ("kHostHeader", Unsupported, "__CUDA_ARCH__.*list"),
        ("kRegisters", Unsupported, "numRegs"),
        ("kWideTile", Unsupported, "more than 32 threads"),
        ("kCluster", Unsupported, "clusters"),
    ],
)
def test_a_call_that_cannot_finish_says_why(scenario, error, message):
    with loaded(scenario) as call, pytest.raises(error, match=message):
        call()


def test_lockstep_holds_for_a_launched_kernel():
    source = """#include <atomic>
        __global__ void k(int* out) {
          __shared__ int sums[32];
          volatile int* shared = sums;
          shared[threadIdx.x] = threadIdx.x;
          for (int step = 16; step; step /= 2) if (threadIdx.x < step) shared[threadIdx.x] += shared[threadIdx.x + step];
          if (threadIdx.x == 0) *out = shared[0];
        }
        void run(int* out) { std::atomic<int> threads{30}; threads += 2; k<<<1, threads.load()>>>(out); }"""
    with loaded(source=source) as call:
        assert call() == call(reorder=True) == [sum(range(32))]


def test_machine_code_follows_the_launcher_and_its_kernels():
    source = "__global__ void k(int* p) { *p += 1; }\nvoid run(int* p) { k<<<2, 1>>>(p); }"
    variants = source, source.replace("<2", "<3"), source.replace("= 1", "= 2")
    assert len({function(text).machine_code for text in variants}) == 3


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("__global__ void run() {}", CaseError, "run is a __global__ function"),
        ("__global__ void k(int*) {}\nvoid run() { k<<<1, 1>>>(1.5); }", CaseError, r"k.cu:2:\d+: error"),
        ("#include <cublas_v2.h>\nvoid run(cublasHandle_t) {}", Unsupported, "k.cu:2: .*cuBLAS"),
    ],
)
def test_a_function_that_cannot_be_built(source, error, message):
    with pytest.raises(error, match=message):
        function(source)


@pytest.mark.parametrize(
    ("name", "verdict"), [("Algo", "new"), ("results::Algo", "new"), ("Status", "crash")]
)
def test_only_an_enumeration_that_is_named_after_a_status_fails_the_call(project, name, verdict):
    types = "enum Algo : int {}; namespace results { enum Algo : int {}; } enum Status : int {};"
    project.write("f.cu", f"{types}\n{name} run(int* y) {{ cudaMemset(y, 0, 4); return {name}(1); }}")
    project.write(
        "f.case.toml",
        'source = "f.cu"\ncall = "run"\nargs.y = { dtype = "int32", shape = [1], access = "out" }',
    )
    assert project.run().only["verdict"] == verdict
