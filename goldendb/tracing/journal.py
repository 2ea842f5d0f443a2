"""Turns the recorder's journal, which has addresses, into a recording, which has names."""

import ctypes
import io
import itertools
import mmap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from goldendb.compilers.cubins import Cubin
from goldendb.compilers.signature import demangled
from goldendb.interop.arrays import Strided
from goldendb.model.blob import Blob
from goldendb.model.case import Packed, Pointer
from goldendb.model.casting import from_numpy
from goldendb.model.errors import NotRecorded
from goldendb.model.recording import Address, Copy, KernelLaunch, Memset, Recording, Region, Returned, Step
from goldendb.tracing.events import Event, Launched, read_event

MAX_STEPS = 10_000

# Linux puts heaps, stacks and libraries above this. CUDA reserves much below it, where a pair of integers may point.
_HOST_START = 0x5500_0000_0000
_MAX_UPLOAD_BYTES = 4096  # room for scalars and tables of pointers
_MAX_VARIABLE_BYTES = 64 << 10

_libc = ctypes.CDLL(None)


class Buffer(NamedTuple):
    """Memory of the case."""

    start: int  # of its guard band
    size: int  # with both bands
    address: int


class Process(Protocol):
    """What the journal leaves to be asked."""

    def cubin(self, module: int) -> Cubin: ...

    def variable(self, module: int, symbol: str, size: int) -> tuple[int, bytes]: ...

    def is_on_device(self, address: int) -> bool: ...


@dataclass(eq=False)
class _Memory:
    start: int
    size: int
    name: str = ""  # a region gets one when it is first used
    origin: int = 0  # from its start to where offsets count from
    contents: bytes = b""
    is_fresh: bool = False
    is_on_host: bool = False
    variable: tuple[int, str] | None = None


def read_journal(
    journal: bytes, buffers: Mapping[str, Buffer], returned: Mapping[str, Strided], process: Process
) -> Recording:
    """Raises `NotRecorded` for what cannot be repeated."""
    events = list(_events(journal))
    if other := next((event for event in events if event.kind == Event.OTHER), None):
        raise NotRecorded(
            f"it calls {other.payload.decode().partition('_')[0]}, which goldendb cannot repeat"
        )
    if (count := sum(event.kind in (Event.LAUNCH, Event.COPY, Event.MEMSET) for event in events)) > MAX_STEPS:
        raise NotRecorded(f"it makes {count:,} launches and copies; the limit is {MAX_STEPS:,}")
    after_download = itertools.dropwhile(lambda event: event.kind != Event.DOWNLOAD, events)
    if any(event.kind == Event.COPY and len(event.payload) > _MAX_UPLOAD_BYTES for event in after_download):
        raise NotRecorded("it copies data to the host and back, so the host may do a part of its work")
    symbols: dict[int, set[str]] = {}
    for event in (event for event in events if event.kind == Event.LAUNCH):
        symbols.setdefault(event.numbers[0], set()).add(event.payload.partition(b"\0")[0].decode())
    if unknown := symbols.get(0):
        raise NotRecorded(f"goldendb did not see the cubin of {demangled(min(unknown))} being loaded")
    reader = _Reader(buffers, list(symbols), process)
    steps = tuple(filter(None, map(reader.step, events)))
    results = tuple(reader.returned(name, array) for name, array in returned.items())
    modules = tuple(process.cubin(module).only(frozenset(used)) for module, used in symbols.items())
    return Recording(modules, tuple(reader.regions()), steps, results)


def _events(journal: bytes) -> Iterator[Event]:
    stream = io.BytesIO(journal)
    while stream.tell() < len(journal):
        yield read_event(stream)


class _Reader:
    def __init__(self, buffers: Mapping[str, Buffer], modules: list[int], process: Process) -> None:
        self._process, self._modules = process, modules
        self._live = [_Memory(b.start, b.size, name, b.address - b.start) for name, b in buffers.items()]
        self._used: list[_Memory] = []
        for index, module in enumerate(modules):
            for symbol, size, is_settable, _ in process.cubin(module).variables:
                address, contents = process.variable(
                    module, symbol, size * (is_settable and size <= _MAX_VARIABLE_BYTES)
                )
                if address:
                    self._live.append(
                        memory := _Memory(address, size, contents=contents, variable=(index, symbol))
                    )
                    if any(contents):  # a kernel reaches it without a pointer
                        self._name(memory)

    def step(self, event: Event) -> Step | None:
        kind, numbers, payload = event.kind, event.numbers, event.payload
        if kind == Event.LAUNCH:
            return self._launch(Launched.of(event))
        if kind == Event.MEMSET:
            return Memset(self._address(numbers[0]), *numbers[1:]) if numbers[3] else None
        if kind == Event.COPY:
            upload = payload and Address(self._name(_Memory(0, len(payload), contents=payload)))
            return Copy(self._address(numbers[0]), upload or self._address(numbers[1]), numbers[2])
        if kind == Event.FREE:
            self._live = [memory for memory in self._live if memory.start != numbers[0]]
        elif kind != Event.DOWNLOAD:
            is_fresh, (start, size, *is_on_device) = kind == Event.ALLOCATE, numbers
            self._live.append(
                _Memory(start, size, contents=payload, is_fresh=is_fresh, is_on_host=not all(is_on_device))
            )
        return None

    def _launch(self, at: Launched) -> KernelLaunch:
        code, parameters = self._process.cubin(at.module).code(at.symbol), self._packed(at.parameters, True)
        shape = at.shared_bytes, at.cluster, at.cooperative, at.overlaps, at.carveout
        module, name = self._modules.index(at.module), demangled(at.symbol)
        return KernelLaunch(
            module, at.symbol, name, code, at.grid, at.block, parameters, *shape, *at.resources, at.library
        )

    def returned(self, name: str, array: Strided) -> Returned:
        first = self._address(array.address) if all(array.shape) else Address("")
        return Returned(name, first, from_numpy(array.dtype), array.shape, array.strides)

    def regions(self) -> Iterator[Region]:
        for memory in self._used:  # which grows, where one points to another
            is_blank = not memory.variable and not memory.contents.strip(b"\0")
            contents = None if is_blank or not memory.contents else self._packed(memory.contents)
            yield Region(memory.name, memory.size, contents, memory.is_fresh, memory.variable)

    def _name(self, memory: _Memory) -> str:
        if memory.is_on_host:
            raise NotRecorded("it gives the GPU a pointer to the host's memory")
        if not memory.name:
            memory.name = f"<memory {len(self._used)}>"
            self._used.append(memory)
        return memory.name

    def _find(self, address: int) -> Address | None:
        """An end pointer belongs to its array, unless other memory starts there."""
        holders = [memory for memory in self._live if 0 <= address - memory.start <= memory.size]
        if not holders:
            return None
        memory = min(holders, key=lambda holder: address == holder.start + holder.size)
        return Address(self._name(memory), address - memory.start - memory.origin)

    def _address(self, address: int) -> Address:
        if found := self._find(address):
            return found
        raise NotRecorded("it uses memory whose allocation cannot be found")

    def _packed(self, original: bytes, are_parameters: bool = False) -> Packed:
        data, pointers = bytearray(original), []
        words = np.frombuffer(data, np.uint64, len(data) // 8)
        for index in np.flatnonzero((words >> 32 != 0) & (words >> 47 == 0)).tolist():
            if found := self._find(word := int(words[index])):
                pointers.append(Pointer(8 * index, found.target, found.offset))
            elif not are_parameters and self._process.is_on_device(word):
                raise NotRecorded("it follows a pointer that is held in the GPU's memory")
            # A struct's padding has leftovers of the host's stack, which differ from run to run.
            if found or (are_parameters and word >= _HOST_START and _is_mapped(word)):
                words[index] = 0
        return Packed(Blob(bytes(data)), tuple(pointers))


def _is_mapped(address: int) -> bool:
    page = ctypes.c_void_p(address - address % mmap.PAGESIZE)
    return not _libc.mincore(page, ctypes.c_size_t(1), ctypes.create_string_buffer(1))
