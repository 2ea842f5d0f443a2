"""Decodes the numbers that `goldendb/signature.h` gives for a kernel's parameters."""

import struct
from collections.abc import Iterable
from typing import get_args

from goldendb.model.build import Entry, Parameter, Symbol, TypeKind

MARK_BYTES = 32  # of `Facts` in goldendb/facts.h

_KINDS: tuple[TypeKind, ...] = get_args(TypeKind)


def decode_symbol(name: str, size: int, variable: int) -> Symbol:
    return Symbol(name, size, *decode_parameters([variable]))


def decode_parameters(codes: Iterable[int]) -> tuple[Parameter, ...]:
    return tuple(
        Parameter(
            kind=_KINDS[code & 15],
            size=code >> 4 & 0xFFFFF,
            pointee_const=bool(code >> 24 & 1),
            pointee_kind=_KINDS[code >> 25 & 15],
            pointee_size=code >> 29,
        )
        for code in codes
    )


def mark(name: str | int) -> str:
    return f"goldendb facts {name} ".ljust(MARK_BYTES - 1, "~")


def read_facts(library: bytes, name: str | int) -> tuple[int, ...]:
    start = library.index(mark(name).encode()) + MARK_BYTES
    (count,) = struct.unpack_from("=Q", library, start)
    return struct.unpack_from(f"={count}Q", library, start + 8)


def function_exports(pointer: str) -> str:
    """The code that exports a host function, given a constant that holds its address. It needs goldendb/call.h."""
    export = 'extern "C" __attribute__((visibility("default"), used))'
    return f"""
{export} int goldendb_call(goldendb_launch* launch) {{ return goldendb::call_function(launch, {pointer}); }}
{export} constexpr auto goldendb_call_facts = goldendb::facts("{mark("call")}", goldendb::function_codes({pointer}));
"""


def function_entry(library: bytes) -> Entry:
    """Of a library that was built with `function_exports`."""
    result, *parameters = decode_parameters(read_facts(library, "call"))
    return Entry("goldendb_call", tuple(parameters), result=result if result.size else None)
