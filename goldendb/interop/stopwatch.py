"""Times a Python callable."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from ctypes import c_float, c_size_t, c_ubyte, c_uint64, c_void_p

from goldendb.interop import driver
from goldendb.model.device import DeviceInfo
from goldendb.model.outcome import Timing

_BUDGET_SECONDS = 0.1
_FEWEST, _MOST = 5, 50
_MAX_HEAD_START = 2e-3
_L2_BYTES = 38  # a device attribute
_NO_TIMING = 2  # an event flag

Work = Callable[[], object]


def time_on_host(work: Work, setup: Work) -> Timing:
    """`setup` is called before each call, and is not timed."""

    def sample() -> float:
        setup()
        return _wall_seconds(work)

    sample()
    return _sampled("callable-wall", sample)


def time_on_gpu(work: Work, setup: Work) -> tuple[Timing, DeviceInfo]:
    """What `work` queues, on any stream of the current context, from a cold L2 cache."""
    setup()
    work()  # it may compile, and may be what makes the context
    with driver.context_of() as context, ExitStack() as resources:

        def prepare() -> None:
            driver.synchronize()  # the previous call may still be using what `setup` restores
            setup()
            driver.synchronize()

        def sample() -> float:
            prepare()
            return stopwatch.time(work, flushes)

        stopwatch = _Stopwatch(context, resources)
        prepare()
        # The flushes keep the GPU busy while Python queues the work, so that Python's time is not counted.
        head_start = min(2 * _wall_seconds(work) + 1e-4, _MAX_HEAD_START)
        flushes = math.ceil(head_start / min(stopwatch.time(stopwatch.flush, 1) for _ in range(3)))
        return _sampled("callable-events", sample), driver.current_device()


def _wall_seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _sampled(method: str, sample: Callable[[], float]) -> Timing:
    samples: list[float] = []
    deadline = time.perf_counter() + _BUDGET_SECONDS
    while len(samples) < _FEWEST or (len(samples) < _MOST and time.perf_counter() < deadline):
        samples.append(sample())
    return Timing("run", method, tuple(samples))


class _Stopwatch:
    def __init__(self, context: c_void_p, resources: ExitStack) -> None:
        self._context = context
        self._flush_size = c_size_t(2 * driver.attribute(_L2_BYTES))
        self._flush_memory = c_uint64(driver.ask("cuMemAlloc_v2", c_uint64, self._flush_size))
        resources.callback(driver.call, "cuMemFree_v2", self._flush_memory)
        self._events = [c_void_p(driver.ask("cuEventCreate", c_void_p, flag)) for flag in (0, _NO_TIMING, 0)]
        for event in self._events:
            resources.callback(driver.call, "cuEventDestroy_v2", event)

    def flush(self) -> None:
        driver.call("cuMemsetD8Async", self._flush_memory, c_ubyte(0), self._flush_size, None)

    def time(self, work: Work, flushes: int) -> float:
        start, all_streams, end = self._events
        driver.synchronize()
        for _ in range(flushes):
            self.flush()
        driver.call("cuEventRecord", start, None)
        driver.call("cuCtxWaitEvent", self._context, start)
        work()
        driver.call("cuCtxRecordEvent", self._context, all_streams)
        driver.call("cuStreamWaitEvent", None, all_streams, 0)
        driver.call("cuEventRecord", end, None)
        driver.synchronize()
        return float(driver.ask("cuEventElapsedTime", c_float, start, end)) / 1e3
