"""Decodes the numbers that `goldendb/signature.h` gives for a kernel's parameters."""

from collections.abc import Iterable
from typing import get_args

from goldendb.model.build import Parameter, Symbol, TypeKind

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
