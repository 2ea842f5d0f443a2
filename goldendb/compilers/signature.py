"""The parameters of a kernel or function: from the numbers of `goldendb/signature.h`, or from a mangled name."""

import ctypes
import re
import struct
from collections.abc import Iterable, Sequence
from functools import cache
from typing import get_args

from goldendb.model.build import Entry, Parameter, Symbol, TypeKind
from goldendb.model.errors import CaseError

MARK_BYTES = 32  # of `Facts` in goldendb/facts.h

_KINDS: tuple[TypeKind, ...] = get_args(TypeKind)
_INTEGERS = {"char": 1, "short": 2, "int": 4, "long": 8, "long long": 8}
_BUILT_IN: dict[str, tuple[TypeKind, int]] = {
    **{name: ("signed", size) for name, size in _INTEGERS.items()},
    **{f"unsigned {name}": ("unsigned", size) for name, size in _INTEGERS.items()},
    "signed char": ("signed", 1),
    "bool": ("bool", 1),
    "float": ("float", 4),
    "double": ("float", 8),
    "__half": ("float16", 2),
    "__nv_bfloat16": ("bfloat16", 2),
    "__nv_fp8_e4m3": ("float8_e4m3fn", 1),
    "__nv_fp8_e5m2": ("float8_e5m2", 1),
    "__nv_fp8_e8m0": ("float8_e8m0fnu", 1),
}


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


@cache
def demangled(symbol: str) -> str:
    """As it is, if it is no C++ name."""
    runtime = ctypes.CDLL("libstdc++.so.6")
    (demangle := runtime["__cxa_demangle"]).restype = ctypes.c_void_p
    if not symbol.startswith("_Z") or not (text := demangle(symbol.encode(), None, None, None)):
        return symbol
    name = ctypes.string_at(text).decode()
    runtime.free(ctypes.c_void_p(text))
    return name


def split_signature(text: str) -> tuple[str, list[str]]:
    """A demangled function's name, without a template's result type, and its parameters' types."""
    start, depth, parts = 0, 0, list[str]()
    text = text.replace("(anonymous namespace)::", "")
    for at, letter in enumerate(text):
        depth -= letter in ")>"
        if (depth == 0 and letter in "()") or (depth == 1 and letter == "," and parts):
            parts.append(text[start:at].strip())
        if (depth == 0 and letter in "( ") or (depth == 1 and letter == "," and parts):
            start = at + 1
        depth += letter in "(<"
    return (parts[0], [part for part in parts[1:] if part]) if parts else (text, [])


def parameters_in(text: str) -> list[Parameter]:
    """Of a demangled function. A class or an enumeration has the size zero."""

    def parameter(spelled: str) -> Parameter:
        if spelled.endswith("&"):
            raise CaseError(f"call: it takes a reference, {spelled}. Give its `source` in place of `binary`")
        if spelled == "CUstream_st*":
            return Parameter("stream", 8)
        if not spelled.endswith("*"):
            return Parameter(*_BUILT_IN.get(spelled, ("other", 0)))
        pointee = parameter(spelled[:-1].removesuffix(" volatile").removesuffix(" const"))
        return Parameter("pointer", 8, pointee.kind, pointee.size, " const*" in spelled)

    return list(map(parameter, split_signature(text)[1]))


def symbol_named(name: str, symbols: Sequence[str], holder: str) -> str:
    """The one symbol that a name means. That may be mangled, or have its parameters' types or not."""

    def spellings(symbol: str) -> set[str]:
        bare, parameters = split_signature(demangled(symbol))
        return {re.sub(r"\s", "", text) for text in (symbol, bare, f"{bare}({','.join(parameters)})")}

    word = re.split(r"[<(]", name)[0].rpartition("::")[2].strip()
    alike = [symbol for symbol in symbols if word in symbol]
    found = [symbol for symbol in alike if re.sub(r"\s", "", name).removeprefix("::") in spellings(symbol)]
    if len(found) == 1:
        return found[0]
    choices = "".join(f"\n  {demangled(symbol)}" for symbol in (found or alike or symbols)[:8])
    problem = f"has several functions named {name}" if found else f"has no function {name}"
    raise CaseError(f"{holder} {problem}" + f". It has:{choices}" * bool(choices))
