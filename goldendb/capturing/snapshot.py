"""Makes a case from the memory before and after a launch."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from goldendb.capturing.launch import Argument, SeenLaunch
from goldendb.capturing.regions import Reach, Region
from goldendb.capturing.signature import Signature, Slot
from goldendb.formats.native.spelling import spell_dtype, spell_values
from goldendb.interop.arrays import Strided
from goldendb.model.blob import Blob
from goldendb.model.case import Buffer, Bytes, Case, Launch, Pointer, Value
from goldendb.model.casting import from_numpy
from goldendb.model.dtypes import Array, DType, is_float, leaves, size_of, view, without_padding, word_of
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.expectations import ExpectedValues
from goldendb.model.kernel import BINARY
from goldendb.model.tolerance import EXACT, Tolerance

# Room for another compiler's fused multiply-adds and maths library.
_SLACK = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 1e-5, "float64": 1e-12}
_MAX_SPELLED_BYTES = 1 << 20  # a buffer that holds addresses is written out as text


class Snapshot:
    """Made just before the launch, once all earlier work is done."""

    def __init__(self, signature: Signature, seen: SeenLaunch, max_bytes: int) -> None:
        self._signature, self._seen = signature, seen
        self._arguments = list(_fitted(signature.slots, seen))
        self._reach = self._explore(max_bytes)
        _name_apart(self._reach.regions, {slot.name for slot, _ in self._arguments}, self._owners())
        self._buffers = {region.name: self._buffer(region) for region in self._reach.regions}
        values = [self._value(slot, argument) for slot, argument in self._arguments]
        self._values = tuple(value for value in values if value.name not in self._buffers)

    def after(self) -> Case:
        """With what the launch left in memory as its expectation."""
        now = {r.name: self._seen.memory.read(r.start, r.size) for r in self._reach.regions}
        results = {name: without_padding(now[name], buffer.dtype) for name, buffer in self._buffers.items()}
        changed = set()
        for name, buffer in self._buffers.items():
            if results[name] != self._with_addresses(buffer):
                if buffer.pointers:
                    raise Unsupported(
                        f"it changes {name}, which holds addresses that would differ in any other run"
                    )
                changed.add(name)
        outputs = (changed | self._reached(lambda _, argument: argument.is_output)) or self._writable()
        return self._case(outputs, {name: results[name] for name in outputs})

    @property
    def binary(self) -> Path | None:
        return self._signature.binary

    def without_results(self) -> Case:
        """For a launch that faulted."""
        return self._case(self._writable(), {})

    def _explore(self, max_bytes: int) -> Reach:
        memory = self._seen.memory
        variables = [
            Region(*memory.variable(v.symbol), v.name, v.dtype, is_variable=True)
            for v in self._signature.variables
        ]
        arrays = [_region_of(argument.array) for _, argument in self._arguments if argument.array]
        reach = Reach(memory, [*variables, *arrays], max_bytes)
        for variable in variables:
            reach.add(variable.start, "", None)
        for slot, argument in self._arguments:
            address = _address(argument) if slot.parameter.kind == "pointer" else 0
            if address and not reach.add(address, slot.name, slot.dtype):
                raise Unsupported(f"its argument {slot.name} points to no device memory")
        for slot, argument in self._arguments:
            for number, address in enumerate(_addresses_within(reach, slot, argument).values()):
                reach.add(address, f"{slot.name}_{number}", None)
        reach.follow()
        return reach

    def _owners(self) -> set[str]:
        """The parameters that can be buffers themselves. Any other pointer is an address within one."""
        owners = set()
        for slot, argument in self._arguments:
            if slot.parameter.kind == "pointer" and (address := _address(argument)):
                region = self._reach.holder(address)
                is_its_own = (region.name, region.start) == (slot.name, address) and not region.is_variable
                if is_its_own and _is_plain_use(slot, region.dtype):
                    owners.add(slot.name)
        return owners

    def _buffer(self, region: Region) -> Buffer:
        data = self._seen.memory.read(region.start, region.size)
        addresses = self._reach.addresses_in(data) if region.may_hold_addresses else {}
        if addresses and region.size > _MAX_SPELLED_BYTES:
            raise Unsupported(
                f"{region.name} holds addresses, and is larger than {_MAX_SPELLED_BYTES >> 20} MiB"
            )
        contents, pointers = self._relocatable(data.tobytes(), addresses)
        dtype = _type_for(contents, [region.dtype, "uint64" if pointers else "uint8"], pointers, region.name)
        count = region.size // size_of(dtype)
        shape = region.shape if region.shape and prod(region.shape) == count else (count,)
        blob = Blob(without_padding(contents, dtype), word_of(dtype))
        return Buffer(region.name, dtype, shape, "in", Bytes(blob), pointers, symbol=region.is_variable)

    def _value(self, slot: Slot, argument: Argument) -> Value:
        if slot.parameter.kind == "pointer":
            addresses = {0: _address(argument)} if _address(argument) else {}
            return Value(
                slot.name, "uint64", bytes(8), (), self._relocatable(argument.data, addresses)[1], True
            )
        data, pointers = self._relocatable(argument.data, _addresses_within(self._reach, slot, argument))
        if slot.parameter.kind != "struct" and slot.dtype:
            return Value(slot.name, "uint64" if pointers else slot.dtype, data, (), pointers)
        fallbacks = ["uint64"] if pointers else ["uint32", "uint8"]
        dtype = _type_for(
            data, [_model_type(argument.dtype), slot.dtype, *fallbacks], pointers, slot.name, True
        )
        count = len(data) // size_of(dtype)
        return Value(slot.name, dtype, without_padding(data, dtype), (count,) if count > 1 else (), pointers)

    def _relocatable(self, data: bytes, addresses: dict[int, int]) -> tuple[bytes, tuple[Pointer, ...]]:
        """The bytes with zeros for their addresses, and where those lead."""
        cleared, pointers = bytearray(data), []
        for at, address in addresses.items():
            cleared[at : at + 8] = bytes(8)
            region = self._reach.holder(address)
            pointers.append(Pointer(at, region.name, address - region.start))
        return bytes(cleared), tuple(pointers)

    def _with_addresses(self, buffer: Buffer) -> bytes:
        assert isinstance(buffer.contents, Bytes)
        starts = {region.name: region.start for region in self._reach.regions}
        data = bytearray(buffer.contents.data.data)
        for pointer in buffer.pointers:
            data[pointer.at : pointer.at + 8] = (starts[pointer.target] + pointer.offset).to_bytes(
                8, "little"
            )
        return bytes(data)

    def _reached(self, wanted: Callable[[Slot, Argument], object]) -> set[str]:
        """The buffers behind the pointer parameters that `wanted(slot, argument)` picks."""
        return {
            self._reach.holder(_address(argument)).name
            for slot, argument in self._arguments
            if slot.parameter.kind == "pointer" and _address(argument) and wanted(slot, argument)
        }

    def _writable(self) -> set[str]:
        constant = self._reached(lambda slot, _: slot.parameter.pointee_const)
        constant -= self._reached(lambda slot, _: not slot.parameter.pointee_const)
        names = {n for n, b in self._buffers.items() if n not in constant and not b.pointers and not b.symbol}
        if not names:
            raise Unsupported("it changes no memory, so there is nothing to compare")
        return names

    def _case(self, outputs: set[str], results: dict[str, bytes]) -> Case:
        kernel, seen = self._signature.kernel, self._seen
        code = "\n".join(blob.text for blob in kernel.files.values() if kernel.language != BINARY)
        atomic = self._reached(
            lambda slot, _: re.search(rf"\batomic(Add|Sub)\w*\s*\([\s&(]*{slot.name}\b", code)
        )
        buffers, expectations = dict(self._buffers), []
        for name in sorted(outputs):
            buffer = buffers[name] = replace(buffers[name], access="inout")
            if name in results:
                slack = _slack(view(results[name], buffer.dtype, buffer.shape))
                expectations.append(ExpectedValues(name, Blob(results[name], word_of(buffer.dtype)), slack))
                if name in atomic:  # floats that are summed in another order each time
                    buffers[name] = replace(buffer, tolerance=slack)
        names = tuple(slot.name for slot in self._signature.slots)
        launch = Launch(
            kernel.entries[0], seen.grid, seen.block, names, seen.shared_bytes, seen.cluster, seen.cooperative
        )
        return Case(
            "", "", kernel, (launch,), tuple(buffers.values()), self._values, expectations=tuple(expectations)
        )


def _fitted(slots: Sequence[Slot], seen: SeenLaunch) -> Iterator[tuple[Slot, Argument]]:
    """Each argument as the kernel reads it. CuPy passes a Python int as 64 bits, of which an `int` takes the low 32."""
    if len(slots) != len(seen.arguments):
        raise Unsupported(f"it takes {len(slots)} arguments, but the program passes {len(seen.arguments)}")
    for slot, argument in zip(slots, seen.arguments, strict=True):
        wanted, given = slot.parameter.size, len(argument.data)
        if given < wanted or (given > wanted and seen.is_packed):
            raise Unsupported(
                f"its argument {slot.name} takes {wanted} bytes, but the program passes {given}"
            )
        yield slot, Argument(argument.data[:wanted], argument.dtype, argument.array, argument.is_output)


def _address(argument: Argument) -> int:
    return int.from_bytes(argument.data, "little")


def _addresses_within(reach: Reach, slot: Slot, argument: Argument) -> dict[int, int]:
    may_hold = slot.parameter.kind in ("struct", "signed", "unsigned")
    return reach.addresses_in(np.frombuffer(argument.data, np.uint8)) if may_hold else {}


def _region_of(array: Strided) -> Region:
    in_c_order = not array.strides or list(array.strides) == sorted(array.strides, reverse=True)
    return Region(*array.span, "", _model_type(array.dtype), array.shape if in_c_order else None)


def _model_type(dtype: np.dtype[Any] | None) -> DType | None:
    with suppress(CaseError):
        return None if dtype is None else from_numpy(dtype)
    return None


def _is_plain_use(slot: Slot, dtype: DType | None) -> bool:
    """Otherwise the program casts, and a case says that with an address."""
    if slot.parameter.pointee_kind == "struct":
        return not dtype or isinstance(dtype, str) or dtype.size == slot.parameter.pointee_size
    return slot.dtype in (None, dtype) or slot.parameter.pointee_size == 1


def _name_apart(regions: Iterable[Region], parameters: set[str], owners: set[str]) -> None:
    taken = parameters - owners
    for region in sorted(regions, key=lambda region: not region.is_variable):
        if region.is_variable and region.name in parameters:
            raise Unsupported(f"a parameter and a variable are both named {region.name}")
        while region.name in taken:
            region.name += "_memory"
        taken.add(region.name)


def _type_for(
    data: bytes,
    choices: Iterable[DType | None],
    pointers: Sequence[Pointer],
    name: str,
    as_text: bool = False,
) -> DType:
    """The first in which a case file can hold these bytes."""
    for dtype in choices:
        if dtype and len(data) % size_of(dtype) == 0:
            if not (as_text or pointers):
                return dtype
            with suppress(CaseError):
                if spell_dtype(dtype):
                    spell_values(data, dtype, (len(data) // size_of(dtype),), pointers)
                    return dtype
    raise Unsupported(f"{name} holds addresses in a layout that a case file cannot describe")


def _slack(result: Array) -> Tolerance:
    """The absolute part follows the typical value, since untouched elements may hold anything."""
    floats = [leaf for _, leaf in leaves(result) if is_float(leaf.dtype)]
    if not (floats := [leaf for leaf in floats if leaf.dtype.name in _SLACK]):
        return EXACT
    rtol = max(_SLACK[leaf.dtype.name] for leaf in floats)
    with np.errstate(all="ignore"):
        sizes = np.abs(np.concatenate([leaf.astype(np.float64).ravel() for leaf in floats]))
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return Tolerance(atol=float(f"{rtol * np.median(sizes):.1g}") if len(sizes) else 0.0, rtol=rtol)
