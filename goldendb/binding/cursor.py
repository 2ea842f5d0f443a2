"""A place among a shader's parameters."""

from dataclasses import dataclass, field

from goldendb.model.blob import Blob
from goldendb.model.case import Packed, Pointer
from goldendb.model.errors import CaseError
from goldendb.model.reflection import TypeLayout, Variable
from goldendb.model.text import suggestion


@dataclass(eq=False)
class Block:
    """Bytes that parameters are packed into: the globals, a constant buffer, an array's elements."""

    name: str
    data: bytearray
    pointers: dict[int, Pointer] = field(default_factory=dict)

    def write(self, offset: int, data: bytes) -> None:
        """Whatever would pass the block's end is dropped."""
        data = data[: max(len(self.data) - offset, 0)]
        self.data[offset : offset + len(data)] = data
        for at in range(offset - 7, offset + len(data)) if data and self.pointers else ():
            self.pointers.pop(at, None)

    def point(self, offset: int, target: str, into: int = 0) -> None:
        if offset + 8 <= len(self.data):
            self.pointers[offset] = Pointer(offset, target, into)

    def packed(self, start: int = 0, size: int | None = None) -> Packed:
        size = len(self.data) - start if size is None else size
        within = (p for at, p in sorted(self.pointers.items()) if start <= at <= start + size - 8)
        pointers = tuple(Pointer(p.at - start, p.target, p.offset) for p in within)
        return Packed(Blob(bytes(self.data[start : start + size]).ljust(size, b"\0")), pointers)


@dataclass(frozen=True, eq=False)
class Cursor:
    type: TypeLayout
    block: Block
    offset: int = 0
    path: str = ""
    parent: "Cursor | None" = None
    step: Variable | int | None = None  # a field, an element's index, or None on entering a block

    @property
    def format(self) -> str:
        """From the nearest variable's [format] attribute."""
        if isinstance(self.step, Variable):
            return self.step.format
        return self.parent.format if self.parent else ""

    def field(self, variable: Variable) -> "Cursor":
        path = f"{self.path}.{variable.name}" if self.path else variable.name
        return Cursor(variable.type, self.block, self.offset + variable.offset, path, self, variable)

    def named(self, name: str) -> "Cursor":
        fields = {variable.name: variable for variable in self.type.fields}
        if name not in fields:
            raise self.error(f"has no field {name}. {suggestion(name, list(fields))}")
        return self.field(fields[name])

    def at(self, index: int) -> "Cursor":
        """A struct's field, an array's element, a vector's component or a matrix's row."""
        layout = self.type
        count = len(layout.fields) if layout.kind == "struct" else layout.count
        if layout.kind not in ("struct", "array", "vector", "matrix"):
            raise self.error("has no elements or fields")
        if count is not None and index >= count:
            raise self.error(f"has {count} members, so there is none at position {index}")
        if layout.kind == "struct":
            return self.field(layout.fields[index])
        element, stride = _element_of(layout)
        return Cursor(element, self.block, self.offset + index * stride, f"{self.path}[{index}]", self, index)

    def inside(self, layout: TypeLayout, block: Block, offset: int = 0) -> "Cursor":
        """The contents of a constant buffer, or of anything else that lies apart."""
        return Cursor(layout, block, offset, self.path, self)

    def write(self, data: bytes, offset: int = 0) -> None:
        self.block.write(self.offset + offset, data)

    def error(self, problem: str) -> CaseError:
        if not self.path:
            return CaseError(f"the shader's parameter list {problem}")
        return CaseError(f"{self.path}, of type {self.type.name or self.type.kind}, {problem}")


def _element_of(layout: TypeLayout) -> tuple[TypeLayout, int]:
    if layout.element is not None:
        return layout.element, layout.stride
    width = scalar_size(layout)
    if layout.kind == "vector":
        return TypeLayout("scalar", layout.scalar, width, scalar=layout.scalar), layout.stride or width
    major = matrix_stride(layout)
    down, across = (width, major) if layout.column_major else (major, width)
    row = TypeLayout(
        "vector", "row", width * layout.columns, scalar=layout.scalar, count=layout.columns, stride=across
    )
    return row, down


def scalar_size(layout: TypeLayout) -> int:
    """A bool is one byte or four, depending on the target."""
    if layout.scalar == "bool":
        return 4 if layout.size >= 4 * (layout.count or 1) * (layout.columns or 1) else 1
    return 1 if "8" in layout.scalar else 2 if "16" in layout.scalar else 4 if "32" in layout.scalar else 8


def matrix_stride(layout: TypeLayout) -> int:
    """Between rows, or columns if it is column-major. The size may lack the last one's padding."""
    lines = layout.columns if layout.column_major else layout.count or 1
    return -(-layout.size // (lines * layout.alignment)) * layout.alignment


_SPELLINGS = {"intp": "int64", "uintp": "uint64", "float8_e4m3fn": "uint8", "float8_e5m2": "uint8"}


def dtype_name(scalar: str, size: int) -> str:
    """The model's name for a scalar of this size in memory."""
    return "uint32" if scalar == "bool" and size == 4 else _SPELLINGS.get(scalar, scalar)
