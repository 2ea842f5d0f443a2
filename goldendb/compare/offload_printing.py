"""The text that upstream's runner prints, which CHECK lines are written against."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from goldendb.model.dtypes import SCALARS, Array, bits_of
from goldendb.model.expectations import FORMAT_DTYPES, OffloadExpectation, PipelineBuffer, ResultRule

_KEY_WIDTH = 17
_WRAP_COLUMN = 70


@dataclass(frozen=True)
class FinalBuffer:
    declared: PipelineBuffer
    members: list[bytes]
    counters: list[int]

    @property
    def dtype(self) -> np.dtype[Any]:
        return SCALARS[FORMAT_DTYPES[self.declared.format]]

    def arrays(self) -> list[Array]:
        return [np.frombuffer(data, self.dtype, len(data) // self.dtype.itemsize) for data in self.members]


def print_pipeline(expectation: OffloadExpectation, buffers: Sequence[FinalBuffer]) -> str:
    lines = ["---", expectation.before_buffers, "Buffers:"]
    for buffer in buffers:
        first, *rest = _buffer_lines(buffer, " " * 4)
        lines += [f"  - {first.lstrip()}", *rest]
    return "\n".join(filter(None, [*lines, expectation.after_buffers, "...\n"]))


def print_failure(rule: ResultRule, actual: FinalBuffer, expected: FinalBuffer) -> str:
    lines = [f"Test failed: {rule.label}", f"Comparison Rule: {rule.rule}"]
    lines += [f"ULP: {rule.ulp}"] if rule.rule == "BufferFloatULP" else []
    lines += [f"Epsilon: {rule.epsilon:g}"] if rule.rule == "BufferFloatEpsilon" else []
    for title, buffer in (("Expected", expected), ("Got", actual)):
        lines += [f"{title}:", "---", *_buffer_lines(buffer, ""), "..."]
    for title, buffer in (("Expected", expected), ("Actual", actual)):
        lines.append(f"Full Hex representation of {title} Buffer Values:")
        bullet = " - " if len(buffer.members) > 1 else ""
        lines += [f"{bullet}[ {', '.join(map(hex, bits_of(a).tolist()))} ]" for a in buffer.arrays()]
    return "\n".join(lines) + "\n"


def _buffer_lines(buffer: FinalBuffer, indent: str) -> Iterator[str]:
    def key(name: str) -> str:
        return indent + f"{name}: ".ljust(_KEY_WIDTH)

    declared, count = buffer.declared, len(buffer.members)
    yield key("Name") + declared.name
    yield key("Format") + declared.format
    optional = ("Channels", declared.channels, 1), ("Stride", declared.stride, 0), ("ArraySize", count, 1)
    yield from (f"{key(name)}{value}" for name, value, default in optional if value != default)
    if len(buffer.counters) == 1:
        yield f"{key('Counter')}{buffer.counters[0]}"
    elif buffer.counters:
        yield from _wrapped(key("Counters"), map(str, buffer.counters))
    if count > 1:
        yield f"{indent}Data:"
    for array in buffer.arrays():
        yield from _wrapped(key("Data") if count == 1 else f"{indent}  - ", _spelled(array, declared.format))
    yield f"{indent}OutputProps:"
    width, height, depth = declared.extent
    yield from (f"  {key(name)}{n}" for name, n in (("Height", height), ("Width", width), ("Depth", depth)))
    if declared.mips != 1:
        yield f"  {key('MipLevels')}{declared.mips}"


def _spelled(array: Array, format: str) -> Iterator[str]:
    if format.startswith("Hex") or format == "Float16":
        return (f"0x{bits:X}" for bits in bits_of(array).tolist())
    if array.dtype.kind == "f":
        return ("-nan" if math.isnan(x) and math.copysign(1, x) < 0 else f"{x:g}" for x in array.tolist())
    return map(str, array.tolist())


def _wrapped(lead: str, items: Iterable[str]) -> Iterator[str]:
    line = f"{lead}[ "
    for index, item in enumerate(items):
        line += ", " if index else ""
        if len(line) > _WRAP_COLUMN:
            yield line
            line = " " * (len(lead) + 2)
        line += item
    yield f"{line} ]"
