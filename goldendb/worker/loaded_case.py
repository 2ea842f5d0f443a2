"""A case loaded on a device: fills its memory, launches it, and reads what it left."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack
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
from goldendb.model.chunks import copy_bytes, first_difference, spans
from goldendb.model.dtypes import Array, size_of
from goldendb.model.errors import CallFailed
from goldendb.model.inputs import clear_padding
from goldendb.model.plan import POISONS, Allocation
from goldendb.model.recording import Recording
from goldendb.model.targets import BACKENDS
from goldendb.worker import images, supervision
from goldendb.worker.images import Image
from goldendb.worker.room import room_for

_TRANSFER_SECONDS, _SLOWEST_BYTES_PER_SECOND = 600.0, 10 << 20
_PIECE_BYTES = 64 << 20
_STEP_SAMPLES, _LONG_SECONDS = 5, 0.01

Patterns = Mapping[Area, int]  # the byte that each holds


@dataclass(frozen=True)
class Observation:
    """What one launch sequence left behind."""

    poison: int
    outputs: dict[str, Array]  # bytes, laid out as the case has them, with zeros in their padding
    overruns: dict[str, list[str]]
    changed_inputs: dict[str, str]
    log: str


class LoadedCase:
    def __init__(self, device: Device, build: Build | Recording, bound: Bound, timeout: float) -> None:
        self.case, self._layouts, self._timeout = bound.case, bound.layouts, timeout
        self.launch_seconds = timeout  # of the latest launch
        self._allocations = bound.plan.allocations
        self._buffers = {buffer.name: buffer for buffer in self.case.buffers}
        self._returned_types: str | None = None
        # That driver compiles, and need not survive invalid SPIR-V.
        is_spirv = BACKENDS[device.info.backend].slang_target == "spirv"
        stage = "the Vulkan driver, while loading the SPIR-V," if is_spirv else "loading the build"
        self._intact: set[str] = set()  # large inputs that the latest launch was seen to leave alone
        self._transfer_seconds = (
            _TRANSFER_SECONDS + sum(a.size for a in self._allocations) // _SLOWEST_BYTES_PER_SECOND
        )
        with ExitStack() as resources:
            resources.enter_context(room_for(self.case, on_host=device.uuid is None))
            supervision.stage(stage, _TRANSFER_SECONDS)
            self.program = device.load(build, bound.plan)
            resources.callback(self.program.close)
            # Only now that the case is known to fit.
            supervision.stage("making the inputs", self._transfer_seconds)
            self.inputs = _inputs(self.case.buffers)
            self._resources = resources.pop_all()

    def close(self) -> None:
        self.inputs = {}
        self._resources.close()

    @property
    def areas(self) -> list[Area]:
        """All that holds poison, with the guard bands first."""
        return list(self._patterns(POISONS[0]))

    def observe(
        self,
        poison: int,
        reorder: bool = False,
        only: Collection[Area] | None = None,
        like: Observation | None = None,
    ) -> Observation:
        """With `only`, all other areas hold the first poison. An output that equals that of `like` is its very array."""
        patterns = self._patterns(poison)
        if only is not None:
            patterns = self._patterns(POISONS[0]) | {area: patterns[area] for area in only}
        written = self._fill(patterns)
        returned = self._launch(reorder, patterns.get(FRESH, poison))
        supervision.stage("reading the buffers", self._transfer_seconds)
        seen = Observation(poison, {}, {}, {}, supervision.take_output())
        for allocation in self._allocations:
            if buffer := self._buffers.get(allocation.name):
                earlier = like.outputs.get(buffer.name) if like else None
                self._inspect(allocation, buffer, written[buffer.name], earlier, patterns, seen)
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
            seen.outputs[buffer.name] = np.frombuffer(data, np.uint8).copy()
            clear_padding(seen.outputs[buffer.name], buffer.dtype)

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
        self.launch_seconds = time.monotonic() - start
        return returned

    def time(self, count: int) -> list[float]:
        supervision.stage(supervision.KERNEL, self._timeout + 2 * count * self.launch_seconds)
        return self.program.time(count)

    def time_steps(self) -> list[list[float]]:
        supervision.stage(supervision.KERNEL, self._timeout + 2 * _STEP_SAMPLES * self.launch_seconds)
        count = _STEP_SAMPLES if self.launch_seconds < _LONG_SECONDS else 1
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
        if buffer.name in self.inputs:
            return self.inputs[buffer.name]
        return np.full(buffer.size, patterns[Area(buffer.name, "body")], np.uint8)

    def _fill(self, patterns: Patterns) -> dict[str, Array | int]:
        """Gives what each allocation holds between its guard bands: an array, or one byte throughout."""
        supervision.stage("filling the buffers", self._transfer_seconds)
        intact, self._intact, bodies = self._intact, set(), {}
        for allocation in self._allocations:
            bodies[allocation.name] = body = self._body(allocation, patterns)
            guard, (before, after) = allocation.guard, _bands(allocation, patterns)
            with images.writing(self.program.memory[allocation.name], allocation) as image:
                image.fill(0, guard, before)
                image.fill(guard + allocation.size, guard, after)
                if isinstance(body, int):
                    image.fill(guard, allocation.size, body)
                elif allocation.name not in intact:
                    assert len(body) == allocation.size, f"{allocation.name} does not fit its memory"
                    image.write_at(guard, body)
        return bodies

    def _body(self, allocation: Allocation, patterns: Patterns) -> Array | int:
        if allocation.contents:
            return self._resolved(allocation.contents)
        if not (allocation.size and (buffer := self._buffers.get(allocation.name))):
            return 0
        layout = self._layouts.get(buffer.name)
        if buffer.pointers and isinstance(buffer.contents, Bytes):
            data = self._resolved(Packed(buffer.contents.data, buffer.pointers))
        elif layout or buffer.pointers or buffer.name in self.inputs or buffer.access == "in":
            data = self._initial(buffer, patterns)
        else:
            return patterns[Area(buffer.name, "body")]
        return layout.to_device(data) if layout else data

    def _resolved(self, packed: Packed) -> Array:
        return np.frombuffer(packed.resolve(lambda name: self.program.memory[name].address), np.uint8)

    def _inspect(
        self,
        allocation: Allocation,
        buffer: Buffer,
        written: Array | int,
        earlier: Array | None,
        patterns: Patterns,
        seen: Observation,
    ) -> None:
        if not buffer.is_output and not _is_writable(allocation):
            return
        name, guard, layout = buffer.name, allocation.guard, self._layouts.get(buffer.name)
        image = images.reading(self.program.memory[name], allocation)
        before, after = image.read_at(0, guard).copy(), image.read_at(guard + allocation.size, guard)
        if messages := memory.overruns(buffer, before, after, _bands(allocation, patterns)):
            seen.overruns[name] = messages
        if buffer.access == "scratch":
            return
        if buffer.access == "in":
            assert isinstance(written, np.ndarray) or not allocation.size
            if isinstance(written, int) or (place := _first_change(image, allocation, written)) is None:
                if images.in_place(self.program.memory[name], allocation) and name in self.inputs:
                    self._intact.add(name)
                return
            if not (layout or buffer.pointers):
                seen.changed_inputs[name] = memory.changed_input(buffer, place)
                return
        elif not (earlier is None or layout or buffer.pointers) and _is_like(
            image, allocation, buffer, earlier
        ):
            seen.outputs[name] = earlier
            return
        body = np.empty(allocation.size, np.uint8)
        for span, piece in _pieces(image, allocation):
            copy_bytes(piece, body[span])
        for pointer in buffer.pointers:  # an address differs from run to run, and is no result
            at = slice(pointer.at, pointer.at + 8)
            if isinstance(written, np.ndarray) and np.array_equal(body[at], written[at]):
                body[at] = 0
        if layout:
            body = layout.from_device(body, self._initial(buffer, patterns))
        if buffer.is_output:
            clear_padding(body, buffer.dtype)
            seen.outputs[name] = body
        elif (place := first_difference(self._initial(buffer, patterns), body)) is not None:
            seen.changed_inputs[name] = memory.changed_input(buffer, place)


def _inputs(buffers: Collection[Buffer]) -> dict[str, Array]:
    """A generated input stays in memory only while its array is held."""
    arrays = {}
    for buffer in buffers:
        if isinstance(buffer.contents, Bytes):
            arrays[buffer.name] = buffer.contents.data.array
            buffer.contents.data.hash_ahead()
    return arrays


def _pieces(image: Image, allocation: Allocation, element: int = 1) -> Iterator[tuple[slice, Array]]:
    """Its body, in whole elements. Each piece is good until the next."""
    for span in spans(allocation.size, max(_PIECE_BYTES // element, 1) * element):
        yield span, image.read_at(allocation.guard + span.start, span.stop - span.start)


def _first_change(image: Image, allocation: Allocation, written: Array) -> int | None:
    for span, piece in _pieces(image, allocation):
        if (place := first_difference(piece, written[span])) is not None:
            return int(span.start) + place
    return None


def _is_like(image: Image, allocation: Allocation, buffer: Buffer, earlier: Array) -> bool:
    if allocation.size != len(earlier):
        return False
    for span, piece in _pieces(image, allocation, size_of(buffer.dtype) or 1):
        if not isinstance(buffer.dtype, str):
            clear_padding(piece := piece.copy(), buffer.dtype)
        if first_difference(piece, earlier[span]) is not None:
            return False
    return True


def _bands(allocation: Allocation, patterns: Patterns) -> tuple[int, int]:
    return patterns.get(Area(allocation.name, "before"), 0), patterns.get(Area(allocation.name, "after"), 0)


def _is_writable(allocation: Allocation) -> bool:
    return allocation.texture is None or allocation.texture.writable
