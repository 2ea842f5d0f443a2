"""Reads Slang's layouts. Its own JSON lacks strides, alignments, and types that no parameter names."""

from ctypes import byref, c_int, c_size_t, c_ssize_t, c_uint, c_void_p
from typing import Any

from msgspec.structs import replace

from goldendb.compilers.slang.library import Slang, take
from goldendb.model.reflection import EntryLayout, Kind, Slot, TypeLayout, Variable

# The numbers are those of slang.h's enumerations.
_KINDS: dict[int, Kind] = {
    1: "struct", 2: "array", 3: "matrix", 4: "vector", 5: "scalar", 6: "block", 8: "sampler", 9: "block",
    10: "structured", 11: "block", 13: "interface", 18: "pointer", 20: "scalar",
}  # fmt: skip
_STRUCT, _RESOURCE, _ENUM = 1, 7, 20
_BUFFERS: dict[int, Kind] = {5: "typed", 6: "structured", 7: "bytes"}
_SHAPES = {1: "1d", 2: "2d", 3: "3d", 4: "cube"}
_SCALARS = (
    "", "", "bool", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64", "int8", "uint8",
    "int16", "uint16", "intp", "uintp", "bfloat16", "float8_e4m3fn", "float8_e5m2",
)  # fmt: skip
_SLOTS: dict[int, Slot] = {
    2: "b", 3: "t", 4: "u", 5: "input", 6: "output", 7: "s", 9: "binding", 10: "constant", 11: "push",
    12: "space", 20: "block_space",
}  # fmt: skip
_FORMATS = """rgba32f rgba16f rg32f rg16f r11f_g11f_b10f r32f r16f rgba16 rgb10_a2 rgba8 rg16 rg8 r16 r8
rgba16_snorm rgba8_snorm rg16_snorm rg8_snorm r16_snorm r8_snorm rgba32i rgba16i rgba8i rg32i rg16i rg8i r32i
r16i r8i rgba32ui rgba16ui rgb10_a2ui rgba8ui rg32ui rg16ui rg8ui r32ui r16ui r8ui r64ui r64i bgra8"""
_TYPED_BUFFER_MARK = ", DefaultPushConstantDataLayout>"  # see goldendb_typed_buffers.slang
_FORMAT_NAMES = dict(enumerate(_FORMATS.split(), 1))
_UNIFORM, _READ_ONLY, _COLUMN_MAJOR = 8, 1, 2


class Reflector:
    """Turns one program's layouts into plain data."""

    def __init__(self, slang: Slang) -> None:
        self._slang = slang
        self.interfaces: dict[str, int] = {}  # those met so far, by name
        self._open: list[str] = []

    def program(self, program: int) -> tuple[TypeLayout, tuple[EntryLayout, ...]]:
        """The global parameters, and the entry points."""
        parameters = [
            self.variable(self._slang.call("spReflection_GetParameterByIndex", c_void_p, program, index))
            for index in range(self._slang.call("spReflection_GetParameterCount", c_uint, program))
        ]
        entries = range(self._slang.call("spReflection_getEntryPointCount", c_size_t, program))
        return _struct_of(parameters), tuple(self.entry(program, index) for index in entries)

    def entry(self, program: int, index: int) -> EntryLayout:
        entry = self._slang.call("spReflection_getEntryPointByIndex", c_void_p, program, index)
        group = (c_size_t * 3)(1, 1, 1)
        self._slang.call("spReflectionEntryPoint_getComputeThreadGroupSize", None, entry, 3, group)
        parameters = [
            self.variable(
                self._slang.call("spReflectionEntryPoint_getParameterByIndex", c_void_p, entry, position)
            )
            for position in range(self._slang.call("spReflectionEntryPoint_getParameterCount", c_uint, entry))
        ]
        name = self._slang.text("spReflectionEntryPoint_getName", entry)
        scope = self.scope(self._slang.call("spReflectionEntryPoint_getVarLayout", c_void_p, entry))
        return EntryLayout(name, _struct_of(parameters), (group[0], group[1], group[2]), scope=scope)

    def scope(self, variable: int) -> Variable:
        return Variable("", TypeLayout("other"), slots=self.variable(variable).slots)

    def variable(self, variable: int) -> Variable:
        layout = self._variable("GetTypeLayout", c_void_p, variable)
        declaration = self._variable("GetVariable", c_void_p, variable)
        return Variable(
            name=self._slang.text("spReflectionVariable_GetName", declaration) if declaration else "",
            type=self.type(layout),
            offset=max(self._variable("GetOffset", c_ssize_t, variable, _UNIFORM), 0),
            slots={
                _SLOTS[category]: (
                    self._variable("GetOffset", c_ssize_t, variable, category),
                    self._variable("GetSpace", c_ssize_t, variable, category),
                )
                for category in self._categories(layout)
            },
            semantic=self._slang.text("spReflectionVariableLayout_GetSemanticName", variable),
            semantic_index=self._variable("GetSemanticIndex", c_size_t, variable),
            format=_FORMAT_NAMES.get(self._variable("GetImageFormat", c_int, variable), "")
            if declaration
            else "",
        )

    def type(self, layout: int) -> TypeLayout:
        type_ = self._layout("GetType", c_void_p, layout)
        name = self.full_name(type_)
        common = {
            "name": name,
            "size": max(self._layout("GetSize", c_ssize_t, layout, _UNIFORM), 0),
            "alignment": max(self._layout("getAlignment", c_int, layout, _UNIFORM), 1),
            "slots": {
                _SLOTS[c]: self._layout("GetSize", c_ssize_t, layout, c) for c in self._categories(layout)
            },
        }
        if name and name in self._open:  # a struct that points to its own kind
            return TypeLayout("other", **common)
        self._open.append(name if self._layout("getKind", c_int, layout) == _STRUCT else "")
        particular = self._particulars(layout, type_, name)
        self._open.pop()
        return TypeLayout(**(common | particular))

    def _particulars(self, layout: int, type_: int, name: str) -> dict[str, Any]:
        code = self._layout("getKind", c_int, layout)
        if code == _RESOURCE:
            return self._resource(layout, type_)
        found: dict[str, Any] = {"kind": (kind := _KINDS.get(code, "other"))}
        if kind in ("scalar", "vector", "matrix"):
            found |= self._numeric(type_)
        if kind == "matrix":
            found["column_major"] = self._layout("GetMatrixLayoutMode", c_int, layout) == _COLUMN_MAJOR
        elif kind == "vector":
            found["stride"] = self._layout("GetElementStride", c_size_t, layout, _UNIFORM)
        elif kind == "array":
            count = self._type("GetElementCount", c_ssize_t, type_)
            unbounded = count < 0 or (count == 0 and name.endswith("[]"))
            found |= self._element(layout) | {"count": None if unbounded else count}
            found["stride"] = max(self._layout("GetElementStride", c_ssize_t, layout, _UNIFORM), 0)
        elif kind == "struct":
            count = self._layout("GetFieldCount", c_uint, layout)
            fields = (self._layout("GetFieldByIndex", c_void_p, layout, index) for index in range(count))
            # A tuple's members have no names in reflection.
            named = enumerate(map(self.variable, fields))
            found["fields"] = tuple(replace(field, name=field.name or f"_{n}") for n, field in named)
        elif kind == "block":
            contents = self.variable(self._layout("GetElementVarLayout", c_void_p, layout))
            found["element"] = contents.type
            found["inner_slots"] = {slot: index for slot, (index, _) in contents.slots.items() if index}
        elif kind in ("pointer", "structured"):
            found |= self._element(layout) | {"writable": True}
        elif kind == "interface":
            self.interfaces[name] = type_
        return found

    def _element(self, layout: int) -> dict[str, Any]:
        element = self._layout("GetElementTypeLayout", c_void_p, layout)
        if not element:
            return {}
        stride = self._layout("GetStride", c_ssize_t, element, _UNIFORM)
        return {"element": self.type(element), "stride": max(stride, 0)}

    def _resource(self, layout: int, type_: int) -> dict[str, Any]:
        shape = self._type("GetResourceShape", c_uint, type_)
        kind = _BUFFERS.get(shape & 15, "texture" if shape & 15 in _SHAPES else "other")
        found = {"kind": kind, "writable": self._type("GetResourceAccess", c_int, type_) != _READ_ONLY}
        if kind == "structured" and (name := self.full_name(type_)).endswith(_TYPED_BUFFER_MARK):
            name = name.removesuffix(_TYPED_BUFFER_MARK).replace("Structured", "", 1) + ">"
            return found | self._element(layout) | {"kind": "typed", "name": name}
        if kind == "structured":
            counter = self._layout("GetExplicitCounter", c_void_p, layout)
            return found | self._element(layout) | {"counter": self.variable(counter) if counter else None}
        if kind in ("typed", "texture") and (texel := self._type("GetResourceResultType", c_void_p, type_)):
            texel_kind = _KINDS.get(self._type("GetKind", c_int, texel), "other")
            numeric = self._numeric(texel) if texel_kind in ("scalar", "vector") else {}
            found["element"] = TypeLayout(texel_kind, self.full_name(texel), **numeric)
        if kind == "texture":
            found["shape"] = _SHAPES[shape & 15]
            flags = {"layered": 0x40, "multisampled": 0x80, "combined": 0x100}
            found |= {flag: bool(shape & bit) for flag, bit in flags.items()}
        return found

    def full_name(self, type_: int | None) -> str:
        blob = c_void_p()
        if type_:
            self._slang.call("spReflectionType_GetFullName", c_int, type_, byref(blob))
        return take(blob).decode()

    def _layout(self, name: str, result: Any, layout: int, *arguments: int) -> Any:
        return self._slang.call(f"spReflectionTypeLayout_{name}", result, layout, *arguments)

    def _type(self, name: str, result: Any, type_: int) -> Any:
        return self._slang.call(f"spReflectionType_{name}", result, type_)

    def _variable(self, name: str, result: Any, variable: int, *arguments: int) -> Any:
        return self._slang.call(f"spReflectionVariableLayout_{name}", result, variable, *arguments)

    def _categories(self, layout: int) -> list[int]:
        count = self._layout("GetCategoryCount", c_uint, layout)
        every = (self._layout("GetCategoryByIndex", c_int, layout, index) for index in range(count))
        return [category for category in every if category in _SLOTS]

    def _numeric(self, type_: int) -> dict[str, Any]:
        code = self._type("GetKind", c_int, type_)
        if code == _ENUM:
            return self._numeric(self._type("GetElementType", c_void_p, type_))
        found: dict[str, Any] = {"scalar": _SCALARS[self._type("GetScalarType", c_uint, type_)]}
        if _KINDS.get(code) == "vector":
            found["count"] = self._type("GetColumnCount", c_uint, type_)
        elif _KINDS.get(code) == "matrix":
            found["count"] = self._type("GetRowCount", c_uint, type_)
            found["columns"] = self._type("GetColumnCount", c_uint, type_)
        return found


def _struct_of(parameters: list[Variable]) -> TypeLayout:
    return TypeLayout(
        "struct",
        size=max((parameter.offset + parameter.type.size for parameter in parameters), default=0),
        alignment=max((parameter.type.alignment for parameter in parameters), default=1),
        fields=tuple(parameters),
    )
