"""Turns the recorder's journal, which has addresses, into a recording, which has names."""

import ctypes
import mmap
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, cast

import numpy as np

from goldendb.compilers.signature import demangled
from goldendb.interop.arrays import Strided
from goldendb.model.blob import Blob
from goldendb.model.case import Dim3, Packed, Pointer
from goldendb.model.casting import from_numpy
from goldendb.model.errors import NotRecorded
from goldendb.model.recording import Address, Copy, KernelLaunch, Memset, Recording, Region, Returned, Step
from goldendb.tracing.cubins import Cubin

MAX_STEPS = 1000

_ALLOCATE, _FREE, _FOUND, _LAUNCH, _COPY, _MEMSET, _OTHER = range(7)  # as in recorder.cpp
_HEAD = struct.Struct("=3Q")
# Linux puts heaps, stacks and libraries above this. CUDA reserves much below it, where a pair of integers may point.
_HOST_START = 0x5500_0000_0000
_MAX_VARIABLE_BYTES = 64 << 10
_LIBRARIES = {
    f"lib{name.lower()}": name
    for name in ("cuBLAS", "cuDNN", "cuFFT", "cuRAND", "cuSOLVER", "cuSPARSE", "NCCL")
}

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


class _Event(NamedTuple):
    kind: int
    numbers: Sequence[int]
    payload: bytes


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
    if other := next((event for event in events if event.kind == _OTHER), None):
        raise NotRecorded(
            f"it calls {other.payload.decode().partition('_')[0]}, which goldendb cannot repeat"
        )
    if (count := sum(event.kind in (_LAUNCH, _COPY, _MEMSET) for event in events)) > MAX_STEPS:
        raise NotRecorded(f"it makes {count:,} launches and copies; the limit is {MAX_STEPS:,}")
    symbols: dict[int, set[str]] = {}
    for event in (event for event in events if event.kind == _LAUNCH):
        symbols.setdefault(event.numbers[0], set()).add(event.payload.partition(b"\0")[0].decode())
    if unknown := symbols.get(0):
        raise NotRecorded(f"the cubin of {demangled(min(unknown))} was not seen to load")
    reader = _Reader(buffers, list(symbols), process)
    steps = tuple(filter(None, map(reader.step, events)))
    results = tuple(reader.returned(name, array) for name, array in returned.items())
    modules = tuple(process.cubin(module).only(frozenset(used)) for module, used in symbols.items())
    return Recording(modules, tuple(reader.regions()), steps, results)


def _events(journal: bytes) -> Iterator[_Event]:
    at = 0
    while at < len(journal):
        kind, count, size = _HEAD.unpack_from(journal, at)
        start = at + _HEAD.size + 8 * count
        yield _Event(
            kind, struct.unpack_from(f"={count}q", journal, at + _HEAD.size), journal[start : start + size]
        )
        at = start + size


class _Reader:
    def __init__(self, buffers: Mapping[str, Buffer], modules: list[int], process: Process) -> None:
        self._process, self._modules = process, modules
        self._live = [_Memory(b.start, b.size, name, b.address - b.start) for name, b in buffers.items()]
        self._used: list[_Memory] = []
        for index, module in enumerate(modules):
            for symbol, size, is_settable in process.cubin(module).variables:
                address, contents = process.variable(
                    module, symbol, size * (is_settable and size <= _MAX_VARIABLE_BYTES)
                )
                if address:
                    self._live.append(
                        memory := _Memory(address, size, contents=contents, variable=(index, symbol))
                    )
                    if any(contents):  # a kernel reaches it without a pointer
                        self._name(memory)

    def step(self, event: _Event) -> Step | None:
        kind, numbers, payload = event
        if kind == _LAUNCH:
            return self._launch(numbers, payload)
        if kind == _MEMSET:
            return Memset(self._address(numbers[0]), *numbers[1:]) if numbers[3] else None
        if kind == _COPY:
            upload = payload and Address(self._name(_Memory(0, len(payload), contents=payload)))
            return Copy(self._address(numbers[0]), upload or self._address(numbers[1]), numbers[2])
        if kind == _FREE:
            self._live = [memory for memory in self._live if memory.start != numbers[0]]
        else:
            is_on_host = kind == _FOUND and not numbers[2]
            self._live.append(
                _Memory(*numbers[:2], contents=payload, is_fresh=kind == _ALLOCATE, is_on_host=is_on_host)  # type: ignore[arg-type,misc]
            )
        return None

    def _launch(self, numbers: Sequence[int], payload: bytes) -> KernelLaunch:
        raw_symbol, callers, parameters = payload.split(b"\0", 2)
        module, symbol = numbers[0], raw_symbol.decode()
        grid, block, cluster = (cast(Dim3, tuple(numbers[at : at + 3])) for at in (1, 4, 7))
        shared_bytes, cooperative, overlaps, carveout, *resources = numbers[10:]
        files = callers.decode(errors="replace").split()[::-1]
        library = next((n for file in files for start, n in _LIBRARIES.items() if file.startswith(start)), "")
        return KernelLaunch(
            *(
                self._modules.index(module),
                symbol,
                demangled(symbol),
                self._process.cubin(module).code(symbol),
            ),
            *(grid, block, self._packed(parameters, are_parameters=True), shared_bytes),
            *(
                cluster if cluster[0] else None,
                bool(cooperative),
                bool(overlaps),
                carveout if carveout >= 0 else None,
            ),
            *(resources[0], resources[1], resources[2], library),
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
