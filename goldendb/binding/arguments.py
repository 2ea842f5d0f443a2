"""Binds a CUDA kernel's arguments by position, after checking them against its signature."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from goldendb.binding.bound import Bound, guard_for, packings
from goldendb.model.blob import Blob
from goldendb.model.build import Build, Entry, Parameter
from goldendb.model.case import Buffer, Case, Launch, Packed, Pointer, Value
from goldendb.model.dtypes import NARROW, DType, Field, Record, describe, is_packed, size_of, view
from goldendb.model.errors import CaseError
from goldendb.model.packing import packed
from goldendb.model.plan import STREAM, Allocation, Binding, Dispatch, Plan
from goldendb.model.shader import CUDA_SAMPLER

_ADDRESS = Blob(bytes(8))
_KEYS = {("unsigned", 8): "a `value` or a `texture`", ("struct", 128): "a `value` or a `tensor_map`"}


def bind_arguments(case: Case, build: Build) -> Bound:
    named: dict[str, Buffer | Value] = {item.name: item for item in case.buffers}
    named.update({item.name: _as_passed(item) for item in case.values})
    dispatches, bindings = [], []
    for launch in case.launches:
        entry = build.entries[launch.entry]
        arguments = [named[name] for name in launch.arguments]
        if [p.kind for p in entry.parameters[len(arguments) :]] == ["stream"]:
            arguments.append(Value("stream", "uint64", bytes(8), is_stream=True))
        _check_launch(launch, entry, arguments, is_alone=len(case.launches) == 1)
        parameters = tuple(map(_packed, arguments))
        dispatches.append(
            Dispatch(
                entry.symbol,
                launch.grid,
                launch.block or (1, 1, 1),
                parameters,
                launch.shared_bytes,
                launch.cluster,
                launch.cooperative,
                result=_scalar_name(entry.result.kind, entry.result.size) if entry.result else None,
            )
        )
        for position, (argument, passed) in enumerate(zip(arguments, parameters, strict=True)):
            name, block = argument.name, f"{launch.entry}, argument {position + 1}"
            bindings += [Binding(name, block, p.at, p.target) for p in passed.pointers] or [
                Binding(name, block, 0, None)
            ]
    bindings += [Binding(b.name, "variable", 0, b.name) for b in case.buffers if b.symbol]
    plan = Plan(tuple(_allocations(case, build)), tuple(dispatches), tuple(bindings))
    return Bound(case, plan, packings(case))


def _as_passed(value: Value) -> Value:
    if not is_packed(value.dtype):
        return value
    return replace(value, data=packed(np.frombuffer(value.data, np.uint8)).tobytes())


def _allocations(case: Case, build: Build) -> Iterator[Allocation]:
    for buffer in (buffer for buffer in case.buffers if not buffer.returned):
        if buffer.texture:
            sampler = next((s for s in case.samplers if s.name == buffer.texture.sampler), CUDA_SAMPLER)
            texel = str(buffer.dtype)
            yield Allocation(buffer.name, buffer.size, texture=buffer.texture, texel=texel, sampler=sampler)
            continue
        if not buffer.symbol:
            yield Allocation(buffer.name, buffer.device_size, guard_for(buffer.size))
            continue
        symbol = build.symbols[buffer.name]
        # The start of an array may be filled, as with cudaMemcpyToSymbol.
        if (size := buffer.device_size) > symbol.size or (size < symbol.size and not buffer.shape):
            given = f"{describe(buffer.dtype, buffer.shape)} has {size}"
            raise CaseError(f"symbols.{buffer.name}: the variable has {symbol.size} bytes, but {given}")
        if symbol.elements and not _may_point_to(symbol.elements, buffer):
            held = _spelled(symbol.elements).removeprefix("a pointer to ")
            raise CaseError(
                f"symbols.{buffer.name}: the variable holds {held}, but is given {describe(buffer.dtype)}"
            )
        if symbol.elements:
            _check_fields(f"symbols.{buffer.name}", symbol.elements.struct, buffer.dtype)
        yield Allocation(buffer.name, size, symbol=symbol.symbol)


def _packed(argument: Buffer | Value) -> Packed:
    if isinstance(argument, Buffer):
        return Packed(_ADDRESS, (Pointer(0, argument.name),))
    pointers = (Pointer(0, STREAM),) if argument.is_stream else argument.pointers
    return Packed(Blob(argument.data), pointers, argument.tensor_map)


def _check_launch(launch: Launch, entry: Entry, arguments: list[Buffer | Value], is_alone: bool) -> None:
    if len(arguments) != len(entry.parameters):
        raise CaseError(
            f"{launch.entry} takes {len(entry.parameters)} arguments "
            f"({', '.join(map(_spelled, entry.parameters))}), but is given {len(arguments)} "
            f"({', '.join(launch.arguments)}). Correct [args], or list them in `arguments`"
        )
    # Two swapped pointers pass every check of types, so only their names can give them away.
    declared, given = [p.name for p in entry.parameters[: len(launch.arguments)]], list(launch.arguments)
    # One launch of several may exchange its input and its output on purpose.
    if _has_swap(declared, given) and (is_alone or sorted(declared) == sorted(given)):
        raise CaseError(
            f"arguments: {launch.entry} takes ({', '.join(declared)}), but is given "
            f"({', '.join(given)}). Put them in that order, or rename them if the swap is intended"
        )
    for position, (parameter, argument) in enumerate(zip(entry.parameters, arguments, strict=True), 1):
        _check_fields(f"args.{argument.name}", parameter.struct, argument.dtype)
        if problem := _misfit(parameter, argument):
            expected = f"argument {position} of {launch.entry} is {_spelled(parameter)}"
            raise CaseError(f"args.{argument.name}: {expected}, but {problem}")


def _has_swap(declared: list[str], given: list[str]) -> bool:
    """Whether some names stand in each other's places, whatever the rest are called."""
    moved = {ours: theirs for ours, theirs in zip(given, declared, strict=False) if ours != theirs}
    while ends := [name for name, place in moved.items() if place not in moved]:
        moved = {name: place for name, place in moved.items() if name not in ends}
    return bool(moved)


def _check_fields(key: str, declared: DType | None, given: DType) -> None:
    if not (isinstance(declared, Record) and isinstance(given, Record)):
        return
    types = {field.name: field.dtype for field in declared.fields}
    if _has_swap(list(types), [field.name for field in given.fields]):
        raise CaseError(f"{key}.dtype: the kernel's struct has these fields in the order {', '.join(types)}")
    is_alike = list(types) == [field.name for field in given.fields]
    for ours, theirs in zip(declared.fields, given.fields, strict=True) if is_alike else ():
        is_unlike = ours.dtype != theirs.dtype and {ours.dtype, theirs.dtype} & {"float32", "float64"}
        if ours.offset != theirs.offset or (is_unlike and _are_numbers(ours, theirs)):
            raise CaseError(
                f"{key}.dtype: the kernel's {ours.name} is {describe(ours.dtype, ours.shape)} at byte {ours.offset}, "
                f"and not {describe(theirs.dtype, theirs.shape)} at byte {theirs.offset}"
            )
    for field in given.fields:
        _check_fields(key, types.get(field.name), field.dtype)


def _are_numbers(*fields: Field) -> bool:
    """Vectors, complex numbers and bytes may stand for arrays of floats."""
    return all(isinstance(f.dtype, str) and "complex" not in f.dtype and f.dtype != "uint8" for f in fields)


def _misfit(parameter: Parameter, argument: Buffer | Value) -> str | None:
    given = describe(argument.dtype, argument.shape)
    if isinstance(argument, Value) and argument.is_stream:
        return (
            None
            if parameter.kind == "stream" or _is_opaque(parameter)
            else "this is a stream. Check the order of the arguments"
        )
    if parameter.kind == "stream":
        is_null = isinstance(argument, Value) and argument.is_pointer and not argument.pointers
        return (
            None
            if is_null
            else "this is not a stream. Write it as { stream = true }, or check the order of the arguments"
        )
    if isinstance(argument, Value) and argument.tensor_map:
        fits = parameter.kind in ("struct", "other") and parameter.size == len(argument.data)
        return None if fits else "this is a tensor map, for a `const __grid_constant__ CUtensorMap`"
    if isinstance(argument, Buffer) and argument.texture:
        fits = parameter.kind in ("unsigned", "other") and parameter.size == _ADDRESS.size
        return None if fits else "this is a texture, for a cudaTextureObject_t or cudaSurfaceObject_t"
    if isinstance(argument, Buffer):
        if (parameter.kind, parameter.size) == ("other", 8):  # of a binary that does not tell its types
            return None
        if parameter.kind != "pointer":
            key = _KEYS.get((parameter.kind, parameter.size), "a `value`")
            return f"this is a buffer. Give it {key}, or check the order of the arguments"
        if not _may_point_to(parameter, argument):
            return f"this buffer is {given}. Change its dtype, or pass an `address` if the cast is intended"
    elif parameter.kind == "pointer":
        if not argument.is_pointer:
            return "this is a value. Give it a shape and contents, or check the order of the arguments"
        alignment = 1 if parameter.pointee_kind in ("struct", "other") else parameter.pointee_size
        if any(pointer.offset % alignment for pointer in argument.pointers):
            return f"the offset in bytes is not a multiple of {alignment}"
    elif len(argument.data) != parameter.size:
        return f"this value is {given}, of {len(argument.data)} bytes"
    elif parameter.kind not in ("struct", "other") and not _reads_as_written(parameter, argument):
        return f"this value is {given}"
    return None


def _is_opaque(parameter: Parameter) -> bool:
    return (parameter.kind, parameter.pointee_kind) == ("pointer", "other")


def _reads_as_written(parameter: Parameter, value: Value) -> bool:
    """An integer's signedness matters only where it changes the number."""
    wanted = _scalar_name(parameter.kind, parameter.size)
    if wanted in NARROW:
        return _may_hold(wanted, value.dtype)
    if value.dtype in NARROW:
        return parameter.kind == "unsigned"  # its bits
    if value.shape or not isinstance(value.dtype, str) or _number_class(wanted) != _number_class(value.dtype):
        return False
    return wanted == value.dtype or int(view(value.data, wanted, ())) == int(
        view(value.data, value.dtype, ())
    )


def _may_point_to(parameter: Parameter, buffer: Buffer) -> bool:
    """Bytes, workspaces and vectors over their scalars are everyday casts."""
    kind, size = parameter.pointee_kind, parameter.pointee_size
    if kind == "other" or buffer.dtype == "uint8" or buffer.access == "scratch":
        return True
    if kind in NARROW:
        return _may_hold(kind, buffer.dtype)
    if kind == "unpacked_float4":
        return not any(name in NARROW or "float" in name for name in _scalars(buffer.dtype))
    if size == 1 or (buffer.dtype in NARROW and kind in ("signed", "unsigned")):
        return True
    if kind == "struct":
        return not isinstance(buffer.dtype, Record) or buffer.dtype.size == size
    wanted = _scalar_name(kind, size)
    return all(
        _number_class(name) == _number_class(wanted) and size_of(name) == size
        for name in _scalars(buffer.dtype)
    )


def _may_hold(narrow: str, dtype: DType) -> bool:
    """Plain integers serve as its bits."""
    return all(name == narrow or name.startswith(("int", "uint")) for name in _scalars(dtype))


def _scalars(dtype: DType) -> list[str]:
    if isinstance(dtype, Record):
        return [name for field in dtype.fields for name in _scalars(field.dtype)]
    return [{"complex64": "float32", "complex128": "float64"}.get(dtype, dtype)]


def _number_class(dtype: str) -> str:
    return "integer" if "int" in dtype or dtype == "bool" else dtype


def _scalar_name(kind: str, size: int) -> str:
    stem = {"signed": "int", "unsigned": "uint", "pointer": "uint", "float": "float"}.get(kind)
    return f"{stem}{8 * size}" if stem else kind


def _spelled(parameter: Parameter) -> str:
    def name(kind: str, size: int) -> str:
        names = {"struct": f"a struct of {size} bytes", "other": "void", "stream": "a stream"}
        names["unpacked_float4"] = "__nv_fp4_e2m1, which is stored as one value per uint8"
        return names.get(kind) or _scalar_name(kind, size)

    if parameter.kind == "other" and parameter.size:
        return f"{parameter.size} bytes"
    if parameter.kind != "pointer":
        return name(parameter.kind, parameter.size)
    if parameter.pointee_kind == "pointer":
        return "a pointer to pointers"
    return f"a pointer to {name(parameter.pointee_kind, parameter.pointee_size)}"
