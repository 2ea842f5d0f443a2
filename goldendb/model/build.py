"""A kernel compiled for one target."""

from typing import Literal

from goldendb.model.base import Data
from goldendb.model.blob import Blob

# `other` is void, an incomplete type, or a reference.
TypeKind = Literal["other", "bool", "signed", "unsigned", "float", "float16", "bfloat16", "struct", "pointer"]


class Parameter(Data, frozen=True):
    """A CUDA kernel's parameter, as the compiler sees it."""

    kind: TypeKind
    size: int
    pointee_kind: TypeKind = "other"
    pointee_size: int = 0
    pointee_const: bool = False


class Entry(Data, frozen=True):
    symbol: str  # its name in the binary
    parameters: tuple[Parameter, ...] = ()
    registers: int | None = None
    spill_bytes: int | None = None
    stack_bytes: int | None = None
    shared_bytes: int | None = None


class Symbol(Data, frozen=True):
    symbol: str  # its name in the binary; on `cpu`, that of a function which returns its address
    size: int
    elements: Parameter | None = None  # of a CUDA variable: as a pointer to them


class Build(Data, frozen=True):
    binary: Blob  # a cubin, a shared library or SPIR-V
    toolchain: str
    entries: dict[str, Entry]  # by the kernel's names for them
    machine_code: str  # a digest of what executes, which comments and paths do not change
    seconds: dict[str, float]  # of each stage of the compile
    symbols: dict[str, Symbol] = {}  # noqa: RUF012
    generated: Blob | None = None  # PTX, or the code that Slang wrote
    reflection: Blob | None = None  # JSON, for a shader's binder
    diagnostics: str = ""


class ToolchainSpec(Data, frozen=True):
    """Chooses a compiler."""

    kind: str
    path: str | None = None  # without one, the compiler that this machine has
    options: tuple[str, ...] = ()
