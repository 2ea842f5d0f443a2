"""Writes the first form of a draft's arguments, from their types."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from goldendb.compilers.source_types import SourceType
from goldendb.compilers.syntax import DeclaredParameter
from goldendb.drafting.draft import Draft, Memory
from goldendb.drafting.launches import TextureRead
from goldendb.drafting.sizes import words_of
from goldendb.drafting.terms import Term
from goldendb.formats.native.dtypes import read_dtype
from goldendb.formats.native.spelling import NO_PARAMS, spell_dtype
from goldendb.formats.native.tables import Table
from goldendb.model.dtypes import NARROW, DType, Record, leaves, to_numpy
from goldendb.model.errors import CaseError
from goldendb.model.text import FEW, listed

_STREAM = "CUstream_st"
_HANDLES = {"cudaTextureObject_t", "cudaSurfaceObject_t", "CUtensorMap"}
_LONGEST_LIST = 128  # of an array within a struct; a longer one is left zero
_MOST_POINTERS = 16  # in such an array, since each gets a buffer that must be measured
_TEXTURES = {"tex1Dfetch": [4096], "tex1D": [4096], "tex2D": [256, 192], "tex3D": [32, 24, 16]}
_OF_VOID = SourceType("float32")
_LARGEST_VARIABLE = 1 << 20  # in elements, of one that is compared

# What a variable holds at the launch: what the host has given it, zeros, or a value of its own.
Start = Literal["given", "zero", "own"]


@dataclass(frozen=True)
class Slot:
    """A parameter, or a variable of the device."""

    name: str
    type: SourceType
    spelled: str = ""  # as a dtype, where that follows a template argument
    start: Start | None = None  # of a variable

    @property
    def is_symbol(self) -> bool:
        return self.start is not None

    @property
    def is_stream(self) -> bool:
        return (
            bool(self.type.pointee and self.type.pointee.name == _STREAM)
            or "cudaStream_t" in self.type.aliases
        )

    @property
    def integers(self) -> Iterator[str]:
        """The paths of those that may be sizes."""
        if self.start in ("zero", "own"):
            return iter(())
        pointee = self.type.pointee
        return _integers(self.name, pointee if pointee and _has_pointers(pointee) else self.type)


def _has_pointers(given: SourceType) -> bool:
    return any(member.pointee or _has_pointers(member) for member in given.members.values())


def _has_virtuals(given: SourceType) -> bool:
    """Only a constructor can make such an object."""
    return any(name.startswith("_vptr") for name in given.members)


def _is_listed(member: SourceType) -> bool:
    is_plain = not (member.pointee or _has_pointers(member))
    return math.prod(member.shape) <= (_LONGEST_LIST if is_plain else _MOST_POINTERS)


def _integers(path: str, given: SourceType) -> Iterator[str]:
    if given.shape or given.pointee or given.enumerators or _HANDLES.intersection(given.aliases):
        return
    if given.dtype in ("int16", "uint16", "int32", "uint32", "int64", "uint64"):
        yield path
    for name, member in given.members.items():
        yield from _integers(f"{path}.{name}", member)


def as_declared(parameter: DeclaredParameter, template: Mapping[str, object]) -> SourceType:
    """For where no compiler can tell."""
    found = SourceType(None, aliases=(parameter.type,), const=parameter.const)
    with suppress(CaseError):
        dtype = read_dtype(str(template.get(parameter.type, parameter.type)), NO_PARAMS)
        found = SourceType(dtype, const=parameter.const)
    return SourceType("uint64", pointee=found) if parameter.stars else found


def kinds_of(dtype: DType) -> set[str]:
    """`b` for bool, `i` and `u` for integers, and `f` for floats."""
    kinds = {leaf.dtype.kind for _, leaf in leaves(np.empty(0, to_numpy(dtype)))}
    return {kind if kind in "biu" else "f" for kind in kinds}


@dataclass(frozen=True)
class Contents:
    """How buffers are filled, where the usual random numbers do not suit a kernel."""

    is_positive: bool = False  # floats, for kernels that take roots and logarithms
    is_wide: bool = False  # floats, for kernels that clamp or compare with a threshold
    is_counting: bool = False  # integers, for kernels that scatter by them or take them for offsets
    is_cleared: bool = False  # integers that may be written, for counters and hash tables


USUAL = Contents()


@dataclass
class ArgumentWriter:
    draft: Draft
    integers: Mapping[str, Term]
    indices: int | str  # integer contents stay below this, since they may be indices
    contents: Contents
    texture_reads: Sequence[TextureRead]
    alphabet: range | None  # of bytes, for kernels that read text
    _choices: list[str]  # the flags and enumerations
    _zeros: list[str] = field(default_factory=list)  # the arrays within structs that get no values

    @cached_property
    def _seeds(self) -> Iterator[int]:
        return itertools.count(1)

    @cached_property
    def _reals(self) -> Iterator[float]:
        """Distinct, and between 0 and 1, which suits a rate, a probability and a scale alike."""
        return (round(0.1 + 0.8 * ((0.8125 + 0.618034 * number) % 1), 3) for number in itertools.count())

    @cached_property
    def _flags(self) -> Iterator[bool]:
        return itertools.cycle((True, False))

    def write(self, slots: list[Slot]) -> None:
        draft = self.draft
        draft.args |= {slot.name: {} for slot in slots if not slot.is_symbol}
        for slot in slots:
            if slot.start in ("zero", "own"):
                self._variable(slot)
            else:
                (draft.symbols if slot.is_symbol else draft.args)[slot.name] = self._table(slot)
        if self._choices:
            draft.notes.append(
                f"Only one value of {listed(self._choices, FEW)} is tested. To test others, use a list in [params]."
            )
        if self._zeros:
            draft.notes.append(
                f"These arrays are too long to list, so they are zero: {listed(self._zeros, FEW)}."
            )
        if len(draft.args) > len(passed := [slot.name for slot in slots if not slot.is_symbol]):
            draft.head["arguments"] = passed

    def _variable(self, slot: Slot) -> None:
        """It starts as it does in the program, since it may be a counter or a lock."""
        given = slot.type
        is_plain = slot.start == "zero" and not given.pointee and math.prod(given.shape) <= _LARGEST_VARIABLE
        if is_plain and isinstance(given.dtype, str):
            table = {"dtype": given.dtype, "shape": given.shape or [1], "fill": 0}
            self.draft.symbols[slot.name] = table
            self.draft.variables[slot.name] = Memory(table, given.dtype, False)
        else:
            self.draft.notes.append(
                f"The device variable {slot.name} is not set or compared. To test it, add it to [symbols]."
            )

    def _table(self, slot: Slot) -> Table:
        given = slot.type
        if slot.is_stream:
            return {"stream": True} if "call" in self.draft.head else {"null": True}
        if given.pointee and not given.shape and _has_virtuals(given.pointee):
            return self._address(slot.name, given.pointee)
        if given.pointee and not slot.is_symbol and _has_pointers(given.pointee):
            self.draft.notes.append(
                f"{slot.name} points to a struct that contains pointers. It has one element and is not compared."
            )
            data = [self._value(slot.name, given.pointee)]
            return {"dtype": _spelled(given.pointee), "shape": [1], "data": data, "access": "scratch"}
        if given.pointee and not (slot.is_symbol or given.pointee.pointee):
            return self._buffer(slot.name, given.pointee, slot.spelled)
        if given.pointee and not given.shape:
            return dict(self._value(slot.name, given))
        if (
            "cudaTextureObject_t" in given.aliases
            and not slot.is_symbol
            and (texture := self._texture(slot.name))
        ):
            return texture
        dtype = slot.spelled or _spelled(given)
        if given.shape and (given.pointee or _has_pointers(given)):
            self.draft.notes.append(f"Fill in {slot.name} yourself: init cannot create an array of pointers.")
        if given.shape:
            return {"dtype": dtype, "shape": given.shape, **self._contents(given.dtype or "uint8")}
        if not given.dtype or _HANDLES.intersection(given.aliases):
            self.draft.notes.append(
                f"Fill in {slot.name} yourself: init cannot create a {(*given.aliases, 'value')[0]}."
            )
            return {"dtype": dtype, "value": {} if isinstance(given.dtype, Record) else 0}
        return {"dtype": dtype, "value": self._value(slot.name, given)}

    def _texture(self, name: str) -> Table | None:
        """Its coordinates are clamped, so any size is safe."""
        reads = [read for read in self.texture_reads if read.texture == name] or self.texture_reads
        try:
            dtype = read_dtype(reads[0].texel, NO_PARAMS)
        except (CaseError, IndexError):
            return None
        scalar, channels = (
            (dtype.fields[0].dtype, len(dtype.fields)) if isinstance(dtype, Record) else (dtype, 1)
        )
        size = _TEXTURES[reads[0].function]
        texture = {"size": size} | ({"linear_memory": True} if reads[0].function == "tex1Dfetch" else {})
        self.draft.notes.append(f"The texture {name} has a guessed size and the default sampler.")
        return {
            "dtype": scalar,
            "shape": [*size[::-1], channels],
            **self._contents(scalar),
            "texture": texture,
        }

    def _buffer(self, name: str, given: SourceType, spelled: str = "") -> Table:
        element = given if given.dtype else _OF_VOID
        if not given.dtype:
            self.draft.notes.append(f"The element type of {name} is unknown, so float32 is assumed.")
        assert element.dtype
        is_zero = self.contents.is_cleared and not given.const and "f" not in kinds_of(element.dtype)
        contents = {"fill": 0} if is_zero else self._contents(element.dtype)
        table = {"dtype": spelled or _spelled(element), "shape": (), **contents}
        self.draft.memory[name] = Memory(table, element.dtype, given.const)
        return table

    def _contents(self, dtype: DType) -> Table:
        kinds, seed = kinds_of(dtype), next(self._seeds)
        low, high = (0.5, 1.5) if self.contents.is_positive or dtype == "float8_e8m0fnu" else (-1, 1)
        if self.contents.is_wide and dtype not in NARROW:
            low, high = -100, 100
        if "f" not in kinds and self.contents.is_counting and "b" not in kinds:
            return {"arange": True}
        if kinds == {"f"}:
            return {"random": {"seed": seed, "low": low, "high": high}}
        if dtype in ("int8", "uint8") and self.alphabet:
            return {"random": {"seed": seed, "low": self.alphabet.start, "high": self.alphabet.stop}}
        if dtype in ("int8", "uint8", "bool"):
            return {"random": {"seed": seed}}
        most = 2 if "b" in kinds else self.indices if isinstance(dtype, str) else 16
        return {"random": {"seed": seed, "low": 0, "high": most}}

    def _value(self, path: str, given: SourceType, is_element: bool = False) -> Any:
        if path in self.integers:
            return self.integers[path].spelled
        if given.shape and not is_element:
            return [self._value(f"{path}{number}", given, True) for number in range(math.prod(given.shape))]
        if given.pointee:
            return self._address(path, given.pointee)
        if isinstance(given.dtype, Record):
            members = given.members
            if not (members or given.name or given.aliases):  # a vector that no compiler has described
                members = {field.name: SourceType(field.dtype) for field in given.dtype.fields}
            short = {name: m for name, m in members.items() if _is_listed(m)}
            self._zeros += [f"{path}.{name}" for name in members if name not in short]
            return {name: self._value(f"{path}.{name}", member) for name, member in short.items()}
        self._choices += [path] * bool(given.enumerators or given.dtype == "bool")
        if given.enumerators:
            return next(iter(given.enumerators.values()))
        if given.dtype == "bool":
            return next(self._flags)
        if kinds_of(given.dtype or "uint8") != {"f"}:
            return next(self._seeds) % 7 + 1
        words = words_of(path)
        smaller = 100 if words & {"eps", "epsilon"} else 10 if words & {"min", "low", "lower", "lo"} else 1
        return round(next(self._reals) / smaller, 5)

    def _address(self, path: str, pointee: SourceType) -> Table:
        if pointee.pointee or pointee.name == _STREAM or _has_virtuals(pointee):
            self.draft.notes.append(
                f"Fill in {path} yourself: init cannot create what it points to, so it is null."
            )
            return {"null": True}
        taken = self.draft.args.keys() | self.draft.symbols.keys()
        names = [path.rpartition(".")[2], path.replace(".", "_")] if "." in path else []
        name = next((name for name in names if name not in taken), path.replace(".", "_") + "_data")
        self.draft.args[name] = self._buffer(name, pointee)
        return {"address": name}


def _spelled(given: SourceType) -> Any:
    """A struct goes by its name in the source, so that the case follows its changes."""
    plain = spell_dtype(given.dtype or "uint8")
    is_ours = isinstance(given.dtype, str) or not (given.name or given.aliases)
    return plain if is_ours else given.name or given.aliases[-1]
