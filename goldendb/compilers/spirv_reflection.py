"""A shader's parameters, as its SPIR-V states them. The numbers are those of the SPIR-V specification."""

import operator
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal, NamedTuple

from msgspec.structs import replace

from goldendb.compilers.spirv import (
    generator_of,
    operands_by_opcode,
    refusing_malformed,
    string_of,
    version_of,
)
from goldendb.model.case import Dim3
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.reflection import TypeLayout, Variable

_NAME, _MEMBER_NAME, _ENTRY_POINT, _MODE, _MODE_ID, _VARIABLE = 5, 6, 15, 16, 331, 59
_DECORATE, _MEMBER_DECORATE = 71, 72
_BOOL, _INT, _FLOAT, _VECTOR, _MATRIX, _IMAGE, _SAMPLER, _SAMPLED_IMAGE = range(20, 28)
_ARRAY, _RUNTIME_ARRAY, _STRUCT, _POINTER = 28, 29, 30, 32
_CONSTANT, _COMPOSITE, _SPEC_TRUE, _SPEC_FALSE, _SPEC_CONSTANT, _SPEC_COMPOSITE, _SPEC_OP = (
    43,
    44,
    *range(48, 53),
)
_SPEC_ID, _BLOCK, _BUFFER_BLOCK, _ROW_MAJOR, _ARRAY_STRIDE, _MATRIX_STRIDE = 1, 2, 3, 4, 6, 7  # decorations
_BUILT_IN, _NON_WRITABLE, _BINDING, _DESCRIPTOR_SET, _OFFSET = 11, 24, 33, 34, 35
_UNIFORM, _PUSH_CONSTANT = 2, 9  # storage classes
_COMPUTE, _LOCAL_SIZE, _LOCAL_SIZE_ID, _WORKGROUP_SIZE, _COMPOSITE_EXTRACT = 5, 17, 38, 25, 81
_BUFFER_DIMENSION, _READ_WRITE = 5, 2
_LLVM = 43  # as a generator
_SHAPES = {0: "1d", 1: "2d", 2: "3d", 3: "cube"}
_FORMATS = """rgba32f rgba16f r32f rgba8 rgba8_snorm rg32f rg16f r11f_g11f_b10f r16f rgba16 rgb10_a2 rg16 rg8 r16 r8
rgba16_snorm rg16_snorm rg8_snorm r16_snorm r8_snorm rgba32i rgba16i rgba8i r32i rg32i rg16i rg8i r16i r8i rgba32ui
rgba16ui rgba8ui r32ui rgb10_a2ui rg32ui rg16ui rg8ui r16ui r8ui r64ui r64i"""
_FORMAT_NAMES = dict(enumerate(_FORMATS.split(), 1))
_FLOAT_ENCODINGS = {0: "bfloat16", 4214: "float8_e4m3fn", 4215: "float8_e5m2"}
_ARITHMETIC = {
    128: operator.add, 130: operator.sub, 132: operator.mul, 134: operator.floordiv, 135: operator.floordiv,
    137: operator.mod, 194: operator.rshift, 195: operator.rshift, 196: operator.lshift, 197: operator.or_,
    199: operator.and_,
}  # fmt: skip
_SLANG_WRAPPERS = ("_MatrixStorage_", "_Array_")


class Parameter(NamedTuple):
    """A name that the module does not give is empty. A storage block is `structured`, and has its `fields` too."""

    variable: Variable
    is_used: bool  # by the entry, as far as the module says


class Reflector:
    """Reads one module. Specialization constants are given by their ids, and otherwise have their defaults."""

    @refusing_malformed()
    def __init__(self, binary: bytes, constants: Mapping[int, int] | None = None) -> None:
        self._given = constants or {}  # which may be the lengths of arrays
        self._is_in_pointee = False
        operands = operands_by_opcode(binary)
        self._operands = operands
        self._lists_resources = version_of(binary) >= (1, 4)
        self.is_of_llvm = generator_of(binary) == _LLVM  # whose integers have no sign
        self._entries = {string_of(e[2:]): e for e in operands[_ENTRY_POINT] if e[0] == _COMPUTE}
        self._names = {name[0]: string_of(name[1:]) for name in operands[_NAME]}
        self._member_names = {name[:2]: string_of(name[2:]) for name in operands[_MEMBER_NAME]}
        self._decorations = {entry[:2]: entry[2:] for entry in operands[_DECORATE]}
        self._member_decorations = {entry[:3]: entry[3:] for entry in operands[_MEMBER_DECORATE]}
        self._types = {t[0]: (code, t[1:]) for code in range(_BOOL, _POINTER + 1) for t in operands[code]}
        self._constants = {
            c[1]: (code, c[2:]) for code in range(_CONSTANT, _SPEC_OP + 1) for c in operands[code]
        }

    @property
    def entries(self) -> list[str]:
        """Those of the compute stage."""
        return list(self._entries)

    @refusing_malformed()
    def parameters(self, entry: str) -> list[Parameter]:
        name_words = len(entry.encode()) // 4 + 1
        listed = self._entries[entry][2 + name_words :]
        found = [
            Parameter(self._variable(pointer, number, storage), number in listed or not self._lists_resources)
            for pointer, number, storage, *_ in self._operands[_VARIABLE]
            if storage == _PUSH_CONSTANT or (number, _BINDING) in self._decorations
        ]
        for code in (_SPEC_TRUE, _SPEC_FALSE, _SPEC_CONSTANT):
            for type_id, number, *_ in self._operands[code]:
                if (constant_id := self._constant_id(number)) is not None:
                    layout, name = self._layout(type_id), self._names.get(number, "")
                    variable = Variable(name, layout, slots={"constant": (constant_id, 0)})
                    found.append(Parameter(variable, False))
        return found

    @refusing_malformed()
    def group(self, entry: str, constants: Mapping[int, int]) -> Dim3:
        x, y, z = self._local_size(entry) or (self._value(n, constants) for n in self._size_ids(entry))
        return x, y, z

    def group_constants(self, entry: str) -> list[int | None]:
        """For each axis, the specialization constant that is its size."""
        return [None] * 3 if self._local_size(entry) else list(map(self._constant_id, self._size_ids(entry)))

    def _local_size(self, entry: str) -> tuple[int, ...]:
        return () if self._built_in_size() else self._mode(entry, _MODE, _LOCAL_SIZE)

    def _size_ids(self, entry: str) -> tuple[int, ...]:
        if ids := self._built_in_size() or self._mode(entry, _MODE_ID, _LOCAL_SIZE_ID):
            return ids
        raise CaseError(f"the SPIR-V gives {entry} no workgroup size")

    def _built_in_size(self) -> tuple[int, ...]:
        """It overrides an execution mode."""
        sizes = (n for n in self._constants if self._decorations.get((n, _BUILT_IN)) == (_WORKGROUP_SIZE,))
        return next((self._constants[number][1] for number in sizes), ())

    def _mode(self, entry: str, opcode: int, mode: int) -> tuple[int, ...]:
        wanted = self._entries[entry][1], mode
        return next((found[2:] for found in self._operands[opcode] if found[:2] == wanted), ())

    def _constant_id(self, number: int) -> int | None:
        return next(iter(self._decorations.get((number, _SPEC_ID), ())), None)

    def _value(self, number: int, constants: Mapping[int, int]) -> int:
        code, words = self._constants.get(number, (0, ()))
        if (constant_id := self._constant_id(number)) is not None and constant_id in constants:
            return constants[constant_id]
        if code in (_CONSTANT, _SPEC_CONSTANT):
            return words[0]
        if code == _SPEC_OP and words[0] == _COMPOSITE_EXTRACT:
            whole, parts = self._constants[words[1]]
            if whole in (_COMPOSITE, _SPEC_COMPOSITE):
                return self._value(parts[words[2]], constants)
        if code == _SPEC_OP and words[0] in _ARITHMETIC:
            left, right = (self._value(operand, constants) for operand in words[1:])
            is_shift = _ARITHMETIC[words[0]] in (operator.lshift, operator.rshift)
            with suppress(ZeroDivisionError):
                return int(_ARITHMETIC[words[0]](left, right % 32 if is_shift else right)) % 2**32
        raise Unsupported(
            "goldendb cannot determine a size that the shader computes from specialization constants"
        )

    def _variable(self, pointer: int, number: int, storage: int) -> Variable:
        name, type_id = self._names.get(number, ""), self._types[pointer][1][1]
        if self.is_of_llvm:
            name = re.sub(r"\.\d+$", "", name)  # which keeps LLVM's names apart
        if storage == _PUSH_CONSTANT:
            return Variable(
                name, replace(self._constant_block(type_id), slots={"push": 1}), slots={"push": (0, 0)}
            )
        if counted := re.fullmatch(r"counter\.var\.(.+)", name):  # DXC's spelling
            name = f"{counted[1]}.counter"
        (binding,), (space,) = (self._decorations.get((number, d), (0,)) for d in (_BINDING, _DESCRIPTOR_SET))
        layout, format = self._resource(type_id, storage)
        return Variable(name, layout, slots={"binding": (binding, space)}, format=format)

    def _resource(self, type_id: int, storage: int) -> tuple[TypeLayout, str]:
        """With the format of its texels."""
        code, words = self._types.get(type_id, (0, ()))
        layout, format = TypeLayout("sampler" if code == _SAMPLER else "other"), ""
        if code in (_ARRAY, _RUNTIME_ARRAY):
            element, format = self._resource(words[0], storage)
            count = self._value(words[1], self._given) if code == _ARRAY else None
            layout = TypeLayout("array", count=count, element=element)
        elif code == _SAMPLED_IMAGE:
            layout, format = self._resource(words[0], storage)
            layout = replace(layout, combined=True)
        elif code == _IMAGE:
            texel, dimension, depth, layered, multisampled, access = words[:6]
            kind: Literal["typed", "texture"] = "typed" if dimension == _BUFFER_DIMENSION else "texture"
            layout = TypeLayout(
                kind,
                element=self._layout(texel),
                writable=access == _READ_WRITE,
                shape=_SHAPES.get(dimension, ""),
                layered=bool(layered),
                multisampled=bool(multisampled),
            )
            format = "depth" if depth == 1 else _FORMAT_NAMES.get(words[6], "")
        elif code == _STRUCT:
            is_uniform = storage == _UNIFORM and (type_id, _BUFFER_BLOCK) not in self._decorations
            layout = self._constant_block(type_id) if is_uniform else self._storage_block(type_id)
        return replace(layout, slots={"binding": 1}), format

    def _constant_block(self, type_id: int) -> TypeLayout:
        contents = self._layout(type_id)
        if self.is_of_llvm and type_id not in self._names and len(contents.fields) == 1:
            contents = contents.fields[0].type  # Clang wraps a cbuffer's struct in another
        return TypeLayout(
            "block", contents.name, element=contents, stride=contents.size + -contents.size % 16
        )

    def _storage_block(self, type_id: int) -> TypeLayout:
        """Its elements are those of its array, if it is nothing else. Any other is one element."""
        block = self._layout(type_id)
        element, stride = block, block.size
        if len(block.fields) == 1 and block.fields[0].offset == 0:
            only = block.fields[0].type
            element, stride = (
                (only.element, only.stride) if only.kind == "array" and only.element else (only, stride)
            )
        if "ByteAddressBuffer" in block.name:
            return TypeLayout("bytes", block.name, writable=True)
        writable = any(
            (type_id, n, _NON_WRITABLE) not in self._member_decorations for n in range(len(block.fields))
        )
        return TypeLayout(
            "structured", block.name, element=element, stride=stride, fields=block.fields, writable=writable
        )

    def _layout(self, type_id: int, member: tuple[int, int] = (0, 0)) -> TypeLayout:
        """`member` is the struct's member that holds it, which states a matrix's layout."""
        code, words = self._types.get(type_id, (0, ()))
        if code == _BOOL:
            return TypeLayout("scalar", "bool", 4, scalar="bool")
        if code in (_INT, _FLOAT):
            name = f"{'float' if code == _FLOAT else 'int' if words[1] else 'uint'}{words[0]}"
            name = _FLOAT_ENCODINGS.get(words[1], name) if code == _FLOAT and words[1:] else name
            return TypeLayout("scalar", name, words[0] // 8, scalar=name)
        if code == _VECTOR:
            one, count = self._layout(words[0]), words[1]
            return TypeLayout(
                "vector", f"{one.name}[{count}]", one.size * count, scalar=one.scalar, count=count
            )
        if code == _MATRIX:
            return self._matrix(self._layout(words[0]), words[1], member)
        if code in (_ARRAY, _RUNTIME_ARRAY):
            element = self._layout(words[0], member)
            (stride,) = self._decorations.get((type_id, _ARRAY_STRIDE), (element.size,))
            length = self._value(words[1], self._given) if code == _ARRAY else None
            name = f"{element.name}[{length or ''}]"
            return TypeLayout(
                "array", name, stride * (length or 0), count=length, element=element, stride=stride
            )
        if code == _STRUCT:
            return self._struct(type_id, words)
        return self._pointer(words[1]) if code == _POINTER else TypeLayout("other")

    def _pointer(self, pointee: int) -> TypeLayout:
        """A buffer reference has the elements of its block. That may refer to itself, so only one level is read."""
        if self._is_in_pointee or (pointee, _BLOCK) not in self._decorations:
            return TypeLayout("pointer", size=8, writable=True)
        self._is_in_pointee = True
        try:
            return replace(self._storage_block(pointee), kind="pointer", size=8, writable=True)
        finally:
            self._is_in_pointee = False

    def _matrix(self, column: TypeLayout, count: int, member: tuple[int, int]) -> TypeLayout:
        """What SPIR-V calls a column is `m[i]` in every source language, and so is a row to the binder."""
        length, is_spread = column.count or 1, (*member, _ROW_MAJOR) in self._member_decorations
        (stride,) = self._member_decorations.get((*member, _MATRIX_STRIDE), (column.size,))
        return TypeLayout(
            "matrix",
            f"{column.scalar}[{count}, {length}]",
            stride * (length if is_spread else count),
            scalar=column.scalar,
            count=count,
            columns=length,
            column_major=is_spread,
        )

    def _struct(self, type_id: int, members: tuple[int, ...]) -> TypeLayout:
        name, fields = self._names.get(type_id, ""), list[Variable]()
        for number, member in enumerate(members):
            layout = self._layout(member, (type_id, number))
            (offset,) = self._member_decorations.get((type_id, number, _OFFSET), (0,))
            # HLSL has no integers of eight bits, so Clang's are padding.
            if not (self.is_of_llvm and (layout.element or layout).scalar == "uint8"):
                fields.append(
                    Variable(self._member_names.get((type_id, number), f"_{len(fields)}"), layout, offset)
                )
        if name.startswith(_SLANG_WRAPPERS) and len(fields) == 1:
            return _unwrapped(name, fields[0].type)
        if self.is_of_llvm and not name and len(fields) == 1 < len(members):
            return fields[0].type  # an element of an array, with its padding
        size = max((field.offset + field.type.size for field in fields), default=0)
        return TypeLayout("struct", name, size, fields=tuple(fields))


def _unwrapped(name: str, array: TypeLayout) -> TypeLayout:
    """Slang keeps a matrix as an array of vectors, and only the wrapper's name says which way they run."""
    if "ColMajor" not in name or not name.startswith("_MatrixStorage_") or not array.element:
        return array
    line = array.element
    return TypeLayout(
        "matrix",
        name,
        array.size,
        scalar=line.scalar,
        count=line.count,
        columns=array.count or 1,
        column_major=True,
    )
