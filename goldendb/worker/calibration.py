"""Puts known changes through the rematch, to learn what it can tell apart on a device."""

import statistics
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from goldendb.binding import bind
from goldendb.compare.speed import Estimate
from goldendb.model.blob import Blob
from goldendb.model.build import Build
from goldendb.model.case import Arange, Buffer, Case, Launch, Value
from goldendb.model.kernel import Kernel
from goldendb.model.shader import Assignment, Named, PathBindings
from goldendb.model.targets import BACKENDS
from goldendb.worker import tasks
from goldendb.worker.gpu_lock import exclusive
from goldendb.worker.loaded_case import LoadedCase

_THREADS = 256
_BODY = "float v = x[i]; for (int k = 0; k < rounds; ++k) v = v * 0.999f + 0.001f; y[i] = v;"
_CUDA = f"""__global__ void chain(int rounds, const float* x, float* y) {{
    int i = blockIdx.x * {_THREADS} + threadIdx.x; {_BODY}
}}"""
_SLANG = f"""uniform int rounds; StructuredBuffer<float> x; RWStructuredBuffer<float> y;
[numthreads({_THREADS}, 1, 1)] void chain(uint3 id: SV_DispatchThreadID) {{ uint i = id.x; {_BODY} }}"""


def chain_case(backend: str, rounds: int) -> Case:
    """A kernel that reads and writes a buffer, and whose time grows in proportion to `rounds`."""
    is_shader = BACKENDS[backend].cuda_compiler is None
    blocks = 1 if backend == "cpu" else 64
    main = "chain.slang" if is_shader else "chain.cu"
    kernel = Kernel(
        "slang" if is_shader else "cuda",
        main,
        {main: Blob((_SLANG if is_shader else _CUDA).encode())},
        ("chain",),
    )
    names, shape = ("rounds", "x", "y"), (blocks * _THREADS,)
    return Case(
        "calibration",
        "",
        kernel,
        (Launch("chain", (blocks, 1, 1), (_THREADS, 1, 1), () if is_shader else names),),
        (Buffer("x", "float32", shape, contents=Arange()), Buffer("y", "float32", shape, "out")),
        (Value("rounds", "int32", np.int32(rounds).tobytes()),),
        bindings=PathBindings(tuple(Assignment((name,), Named(name)) for name in names))
        if is_shader
        else None,
    )


@dataclass(frozen=True)
class Workload:
    rounds: int
    seconds: float  # as timed, with the launch's own cost
    noise: float  # one sample's standard deviation, relative


def _samples(build: Build, backend: str, rounds: int, count: int) -> list[float]:
    bound = bind(tasks.resolve(chain_case(backend, rounds)), build, backend)
    with (
        exclusive(tasks.device(backend).uuid),
        closing(LoadedCase(tasks.device(backend), build, bound, 60)) as loaded,
    ):
        loaded.prepare_timing(warm_up=True)
        return loaded.time(count)


def fit_workload(build: Build, backend: str, seconds: float) -> Workload:
    """The rounds that take `seconds` more than none do. Runs in a worker."""
    empty = statistics.median(_samples(build, backend, 0, 16))
    rounds = 64
    for _ in range(6):
        spent = max(statistics.median(_samples(build, backend, rounds, 8)) - empty, 1e-9)
        rounds = max(1, round(rounds * min(seconds / spent, 16)))
    samples = _samples(build, backend, rounds, 32)
    median = statistics.median(samples)
    return Workload(rounds, median, statistics.stdev(samples) / median)


def trial(build: Build, backend: str, workload: Workload, more_work: float, threshold: float) -> Estimate:
    """One rematch of the workload against itself with `more_work`, a fraction. Runs in a worker."""
    new, old = (chain_case(backend, round(workload.rounds * factor)) for factor in (1 + more_work, 1))
    return tasks.time_both((new, build), (old, build), backend, workload.seconds, threshold, 60)[0].estimate
