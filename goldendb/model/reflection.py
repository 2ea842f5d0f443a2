"""A shader's parameters, as Slang lays them out for one target. `Build.reflection` holds this as JSON."""

from typing import Literal

import msgspec

from goldendb.model.base import Data
from goldendb.model.blob import Blob

Kind = Literal[
    "scalar",
    "vector",
    "matrix",
    "array",
    "struct",
    "pointer",
    "interface",
    "block",  # a constant buffer or parameter block
    "structured",
    "bytes",  # a byte-address buffer
    "typed",  # Buffer<T> or RWBuffer<T>
    "texture",
    "sampler",
    "other",
]
GLOBALS_SYMBOL = "SLANG_globalParams"  # on cuda, the variable that holds the global parameters
BUFFER_KINDS = ("structured", "bytes", "typed")

# What a parameter takes besides bytes: a DirectX register, or something of Vulkan's.
Slot = Literal["b", "t", "u", "s", "binding", "space", "block_space", "push", "constant", "input", "output"]


class TypeLayout(Data, frozen=True):
    kind: Kind
    name: str = ""  # in full, such as RWStructuredBuffer<vector<float,2>>
    size: int = 0  # in bytes, perhaps without tail padding
    alignment: int = 1
    scalar: str = ""  # of a scalar, vector or matrix, as NumPy names it
    count: int | None = None  # of a vector's components, a matrix's rows, or a sized array's elements
    columns: int = 0
    column_major: bool = False
    element: "TypeLayout | None" = None  # of an array, pointer, block, buffer or texture
    stride: int = 0  # between the elements of a vector, array, pointer or structured buffer
    fields: "tuple[Variable, ...]" = ()
    slots: dict[Slot, int] = {}  # noqa: RUF012 (how many of each it takes; -1 when unbounded)
    inner_slots: dict[Slot, int] = {}  # noqa: RUF012 (of a block: those before its contents' slots)
    writable: bool = False
    shape: str = ""  # of a texture: 1d, 2d, 3d or cube
    layered: bool = False
    multisampled: bool = False
    combined: bool = False  # a texture with its sampler
    counter: "Variable | None" = None  # of an append or consume buffer, where the target keeps it apart


class Variable(Data, frozen=True):
    """A parameter or field. Its offset and slots count from those of what holds it."""

    name: str
    type: TypeLayout
    offset: int = 0
    slots: dict[Slot, tuple[int, int]] = {}  # noqa: RUF012 (index, and space or set)
    semantic: str = ""
    semantic_index: int = 0
    format: str = ""  # from a [format] attribute, such as rgba8


class EntryLayout(Data, frozen=True):
    name: str
    parameters: TypeLayout  # a struct, system values included
    group: tuple[int, int, int] = (1, 1, 1)
    # On cuda: the offset in `parameters` and the size of each of the kernel's arguments.
    arguments: tuple[tuple[int, int], ...] = ()
    scope: Variable | None = None  # the slots that those of its parameters count from


class Reflection(Data, frozen=True):
    globals: TypeLayout  # a struct
    entries: tuple[EntryLayout, ...]
    types: dict[str, TypeLayout] = {}  # noqa: RUF012 (those of `ShaderOptions.concrete_types`)
    dispatch_ids: dict[str, dict[str, int]] = {}  # noqa: RUF012 (by interface, then by concrete type)
    scope: Variable | None = None  # the slots of the implicit block that holds the plain globals
    # The same program for the `hlsl` target, when `ShaderOptions.directx`.
    directx: "Reflection | None" = None

    def to_blob(self) -> Blob:
        return Blob(msgspec.json.encode(self))

    @staticmethod
    def from_blob(blob: Blob | None) -> "Reflection":
        assert blob is not None, "every build of a shader has reflection"
        return msgspec.json.decode(blob.data, type=Reflection)
