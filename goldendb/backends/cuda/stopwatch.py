"""Times launches with events, from a cold L2 cache, with none of the host's delays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pycuda.driver as cuda

# Spins until the host sets a flag. It gives up after 200 ms, since a full launch queue blocks the host.
_GATE = b"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry gate(.param .u64 flag) {
    .reg .pred %p<2>;
    .reg .u32 %open;
    .reg .u64 %flag, %now, %limit;
    ld.param.u64 %flag, [flag];
    mov.u64 %limit, %globaltimer;
    add.u64 %limit, %limit, 200000000;
spin:
    ld.volatile.u32 %open, [%flag];
    mov.u64 %now, %globaltimer;
    setp.eq.u32 %p0, %open, 0;
    setp.lt.and.u64 %p1, %now, %limit, %p0;
    @%p1 bra spin;
    ret;
}
\0"""
_EVENTS_PER_GATE = 64


class Stopwatch:
    """Work is queued behind a gate kernel, so the GPU never waits for the host between two events."""

    method = "events-cold-l2"

    def __init__(self, device: Any, stream: Any) -> None:
        self._stream = stream
        self._module = cuda.module_from_buffer(_GATE)
        self._gate = self._module.get_function("gate").prepare("P")
        self._open = cuda.pagelocked_zeros(1, np.uint32, mem_flags=cuda.host_alloc_flags.DEVICEMAP)
        self._flag = self._open.base.get_device_pointer()
        self._events = [cuda.Event() for _ in range(_EVENTS_PER_GATE)]
        self._flush_words = device.get_attribute(cuda.device_attribute.L2_CACHE_SIZE) // 4
        self._flush_memory = cuda.mem_alloc(4 * self._flush_words)
        self._flush()

    def _flush(self) -> None:
        cuda.memset_d32_async(self._flush_memory, 0, self._flush_words, self._stream)

    def time(self, restore: Callable[[], None], launch: Callable[[], None], count: int) -> list[float]:
        """Both functions must have run before: loading a kernel lazily would wait for the gate."""
        return self.time_each(restore, [launch], count)[0]

    def time_each(
        self, restore: Callable[[], None], steps: Sequence[Callable[[], None]], count: int
    ) -> list[list[float]]:
        """The samples of each step of a sequence."""
        marks = len(steps) + 1
        self._events += [cuda.Event() for _ in range(marks - len(self._events))]
        most, seconds = len(self._events) // marks, [list[float]() for _ in steps]
        while rows := [self._events[i * marks :][:marks] for i in range(min(most, count - len(seconds[0])))]:
            self._open[0] = 0
            self._gate.prepared_async_call((1, 1, 1), (1, 1, 1), self._stream, self._flag)
            try:
                for start, *ends in rows:
                    restore()
                    self._flush()
                    start.record(self._stream)
                    for step, end in zip(steps, ends, strict=True):
                        step()
                        end.record(self._stream)
            finally:
                self._open[0] = 1
            self._stream.synchronize()
            for index, samples in enumerate(seconds):
                samples += [row[index + 1].time_since(row[index]) / 1e3 for row in rows]
        return seconds
