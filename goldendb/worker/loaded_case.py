"""A case loaded on a device: fills its memory, launches it, and reads what it left."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from goldendb.backends import Calls, Device, TimesSteps
from goldendb.binding.bound import Bound
from goldendb.binding.returns import with_returned
from goldendb.compare import memory
from goldendb.compare.memory import FRESH, Area
from goldendb.model.build import Build
from goldendb.model.case import Buffer, Bytes, Packed
from goldendb.model.casting import cast
from goldendb.model.dtypes import Array
from goldendb.model.errors import CallFailed
from goldendb.model.plan import POISONS, Allocation
from goldendb.model.recording import Recording
from goldendb.model.targets import BACKENDS
from goldendb.worker import supervision

_TRANSFER_SECONDS = 600.0
_STEP_SAMPLES, _LONG_SECONDS = 5, 0.01

Patterns = Mapping[Area, int]  # the byte that each holds


@dataclass(frozen=True)
class Observation:
    """What one launch sequence left behind."""

    poison: int
    outputs: dict[str, Array]  # bytes, laid out as the case has them
    overruns: dict[str, list[str]]
    changed_inputs: dict[str, str]
    log: str


class LoadedCase:
    def __init__(self, device: Device, build: Build | Recording, bound: Bound, timeout: float) -> None:
        self.case, self._layouts, self._timeout = bound.case, bound.layouts, timeout
        self._launch_seconds = timeout  # of the latest launch
        self._allocations = bound.plan.allocations
        self._buffers = {buffer.name: buffer for buffer in self.case.buffers}
        self._returned_types: str | None = None
        # That driver compiles, and need not survive invalid SPIR-V.
        is_spirv = BACKENDS[device.info.backend].slang_target == "spirv"
        stage = "the Vulkan driver, while loading the SPIR-V," if is_spirv else "loading the build"
        supervision.stage(stage, _TRANSFER_SECONDS)
        self.program = device.load(build, bound.plan)

    def close(self) -> None:
        self.program.close()

    @property
    def areas(self) -> list[Area]:
        """All that holds poison, with the guard bands first."""
        return list(self._patterns(POISONS[0]))

    def observe(
        self, poison: int, reorder: bool = False, only: Collection[Area] | None = None
    ) -> Observation:
        """With `only`, all other areas hold the first poison."""
        patterns = self._patterns(poison)
        if only is not None:
            patterns = self._patterns(POISONS[0]) | {area: patterns[area] for area in only}
        images = self._fill(patterns)
        returned = self._launch(reorder, patterns.get(FRESH, poison))
        supervision.stage("reading the buffers", _TRANSFER_SECONDS)
        seen = Observation(poison, {}, {}, {}, supervision.take_output())
        for allocation in self._allocations:
            if buffer := self._buffers.get(allocation.name):
                self._inspect(allocation, buffer, images[allocation.name], patterns, seen)
        if self.case.kernel.is_function:
            self._take(returned, seen)
        return seen

    def _take(self, returned: Mapping[str, Array], seen: Observation) -> None:
        """The first call gives the case its returned outputs."""
        types = ", ".join(f"{name} as {array.dtype}{list(array.shape)}" for name, array in returned.items())
        if self._returned_types is None:
            self.case, self._returned_types = with_returned(self.case, returned), types
        if types != self._returned_types:
            raise CallFailed(f"returned {self._returned_types or 'nothing'}, and then {types or 'nothing'}")
        for buffer in (buffer for buffer in self.case.buffers if buffer.returned):
            data = cast(returned[buffer.name], buffer.dtype, buffer.shape)
            seen.outputs[buffer.name] = np.frombuffer(data, np.uint8)

    def prepare_timing(self, warm_up: bool = False) -> None:
        self._fill(self._patterns(POISONS[0]))
        changing = [
            b.name
            for b in self.case.buffers
            if b.contents and (b.access != "in" or self.case.rules.may_write_inputs)
        ]
        self.program.checkpoint([a.name for a in self._allocations if a.name in changing and _is_writable(a)])
        if warm_up:
            self._launch()

    def _launch(self, reorder: bool = False, poison: int = POISONS[0]) -> Mapping[str, Array]:
        supervision.stage(supervision.KERNEL, self._timeout)
        start, returned = time.monotonic(), {}
        if self.case.kernel.is_function and isinstance(self.program, Calls):
            returned = dict(self.program.call(reorder, poison))
        else:
            self.program.launch(reorder)
        self._launch_seconds = time.monotonic() - start
        return returned

    def time(self, count: int) -> list[float]:
        supervision.stage(supervision.KERNEL, self._timeout + 2 * count * self._launch_seconds)
        return self.program.time(count)

    def time_steps(self) -> list[list[float]]:
        supervision.stage(supervision.KERNEL, self._timeout + 2 * _STEP_SAMPLES * self._launch_seconds)
        count = _STEP_SAMPLES if self._launch_seconds < _LONG_SECONDS else 1
        return self.program.time_steps(count) if isinstance(self.program, TimesSteps) else []

    def _patterns(self, poison: int) -> dict[Area, int]:
        # Upstream's tests may read past a buffer on purpose, and must see zeros there every time.
        guarded = [] if self.case.rules.may_overrun else [a.name for a in self._allocations if a.guard]
        bands = {
            area: memory.guard_byte(poison, position)
            for position, name in enumerate(guarded)
            for area in (Area(name, "before"), Area(name, "after"))
        }
        unset = [Area(b.name, "body") for b in self._buffers.values() if not isinstance(b.contents, Bytes)]
        return bands | dict.fromkeys(unset + [FRESH] * self.case.kernel.is_function, poison)

    def _initial(self, buffer: Buffer, patterns: Patterns) -> Array:
        if not isinstance(buffer.contents, Bytes):
            return np.full(buffer.size, patterns[Area(buffer.name, "body")], np.uint8)
        return np.frombuffer(buffer.contents.data.data, np.uint8)

    def _fill(self, patterns: Patterns) -> dict[str, Array]:
        images = {}
        for allocation in self._allocations:
            if not (allocation.size or allocation.guard):
                images[allocation.name] = np.empty(0, np.uint8)
                continue
            image = np.empty(allocation.size + 2 * allocation.guard, np.uint8)
            before, body, after = _split(image, allocation)
            before[:], after[:] = _bands(allocation, patterns)
            if allocation.contents:
                body[:] = self._resolved(allocation.contents)
            elif buffer := self._buffers.get(allocation.name):
                data, layout = self._initial(buffer, patterns), self._layouts.get(buffer.name)
                if buffer.pointers and isinstance(buffer.contents, Bytes):
                    data = self._resolved(Packed(buffer.contents.data, buffer.pointers))
                body[:] = layout.to_device(data) if layout else data
            else:
                body[:] = 0
            self.program.memory[allocation.name].write(image)
            images[allocation.name] = body
        return images

    def _resolved(self, packed: Packed) -> Array:
        return np.frombuffer(packed.resolve(lambda name: self.program.memory[name].address), np.uint8)

    def _inspect(
        self, allocation: Allocation, buffer: Buffer, written: Array, patterns: Patterns, seen: Observation
    ) -> None:
        if not buffer.is_output and not _is_writable(allocation):
            return
        has_bytes = allocation.size or allocation.guard
        before, body, after = _split(
            self.program.memory[buffer.name].read() if has_bytes else written, allocation
        )
        if messages := memory.overruns(buffer, before, after, _bands(allocation, patterns)):
            seen.overruns[buffer.name] = messages
        if buffer.access == "scratch" or (buffer.access == "in" and np.array_equal(body, written)):
            return
        for pointer in buffer.pointers:  # an address differs from run to run, and is no result
            place = slice(pointer.at, pointer.at + 8)
            if np.array_equal(body[place], written[place]):
                body[place] = 0
        initial = self._initial(buffer, patterns)
        if layout := self._layouts.get(buffer.name):
            body = layout.from_device(body, initial)
        if buffer.is_output:
            seen.outputs[buffer.name] = body
        elif message := memory.changed_input(buffer, initial, body):
            seen.changed_inputs[buffer.name] = message


def _bands(allocation: Allocation, patterns: Patterns) -> tuple[int, int]:
    return patterns.get(Area(allocation.name, "before"), 0), patterns.get(Area(allocation.name, "after"), 0)


def _is_writable(allocation: Allocation) -> bool:
    return allocation.texture is None or allocation.texture.writable


def _split(image: Array, allocation: Allocation) -> tuple[Array, Array, Array]:
    end = allocation.guard + allocation.size
    return image[: allocation.guard], image[allocation.guard : end], image[end:]
