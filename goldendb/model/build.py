"""A kernel compiled for one target."""

import os
import re
from typing import Literal

from goldendb.model.base import Data
from goldendb.model.blob import Blob
from goldendb.model.device import DeviceInfo
from goldendb.model.dtypes import Record
from goldendb.model.targets import LANGUAGES, TOOLCHAINS

# `other` is void, an incomplete type, or a reference. A float8 or float4 may be a vector of them.
TypeKind = Literal[
    "other", "bool", "signed", "unsigned", "float", "float16", "bfloat16", "struct", "pointer", "stream",
    "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu", "float4_e2m1fn", "unpacked_float4",
]  # fmt: skip


class Parameter(Data, frozen=True):
    """A CUDA kernel's parameter, as the compiler sees it."""

    kind: TypeKind
    size: int
    pointee_kind: TypeKind = "other"
    pointee_size: int = 0
    pointee_const: bool = False
    name: str = ""
    struct: Record | None = None  # that it is or points to, if the kernel `has_structs`


class Entry(Data, frozen=True):
    symbol: str  # its name in the binary
    parameters: tuple[Parameter, ...] = ()
    registers: int | None = None
    spill_bytes: int | None = None
    stack_bytes: int | None = None
    shared_bytes: int | None = None
    result: Parameter | None = None  # the number that a host function returns, unless that is a status


class Symbol(Data, frozen=True):
    symbol: str  # its name in the binary; on `cpu`, that of a function which returns its address
    size: int
    elements: Parameter | None = None  # of a CUDA variable: as a pointer to them


class Dependencies(Data, frozen=True):
    """What the compiler read or looked for. A stored build is used again only while all of it is the same."""

    request: str  # a digest of what was asked for
    kernel: str  # a digest of the kernel that was compiled
    lookups: Blob  # in the project: see `encode_lookups`
    probes: Blob  # of the machine that compiled: see compilers/probes.py
    answers: str  # a digest of what those gave


def encode_lookups(lookups: dict[str, bool]) -> Blob:
    """Paths from the project root, as the compiler spelled them, and whether it found anything there."""
    return Blob(os.fsencode("\0".join("-+"[found] + path for path, found in sorted(lookups.items()))))


def decode_lookups(blob: Blob) -> dict[str, bool]:
    return {line[1:]: line[0] == "+" for line in os.fsdecode(blob.data).split("\0") if line}


class Build(Data, frozen=True):
    binary: Blob  # a cubin, a shared library or SPIR-V
    toolchain: str
    entries: dict[str, Entry]  # by the kernel's names for them
    machine_code: str  # a digest of what executes, which comments and paths do not change
    seconds: dict[str, float]  # of each stage of the compile
    symbols: dict[str, Symbol] = {}  # noqa: RUF012
    generated: Blob | None = None  # PTX, or the code that Slang wrote
    reflection: Blob | None = None  # JSON, for a shader's binder or the sanitizer
    diagnostics: str = ""
    unapplied: tuple[str, ...] = ()  # the options that would change results on a GPU, and have no effect here
    goldendb: str = ""  # its version, and a digest of the code and headers that it builds with
    outside_headers: str = ""  # a digest of those that the compiler read, the system's included
    dependencies: Dependencies | None = None  # without them, the cache never offers it
    commands: tuple[tuple[str, ...], ...] = ()  # that make it again, in a folder with the kernel's files
    spec: "ToolchainSpec | None" = None  # where the toolchain was chosen
    # A compile that failed is stored to say what was tried. It has no binary, unless that is `invalid`.
    failure: Literal["", "refused", "crashed", "hung", "invalid"] = ""


class ToolchainSpec(Data, frozen=True):
    """Chooses a compiler."""

    kind: str  # a key of TOOLCHAINS, or one of our own: nvidia (NVRTC, or else nvcc) and sanitizer
    path: str | None = None  # without one, the compiler that this machine has
    options: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.kind}={self.path}" if self.path else self.kind

    def refusal(self, language: str, backend: str) -> str | None:
        """Why a chosen toolchain does not build such a kernel."""
        if not (kind := TOOLCHAINS.get(self.kind)) or (
            language in kind.languages and backend in kind.backends
        ):
            return None
        if language not in LANGUAGES:
            return f"{self.kind} does not build it, since it is {'Python' if language == 'python' else 'a binary'}"
        return f"{self.kind} does not compile {LANGUAGES[language].title} for the {backend} backend"


class CudaCompiler(Data, frozen=True):
    name: str  # such as NVRTC
    version: str
    architectures: tuple[int, ...]  # 90 for sm_90

    @property
    def release(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.version)))

    def refusal(self, architecture: str) -> str | None:
        """Why it cannot build for an architecture such as `sm_70`, and what to do."""
        number, known = int(re.sub(r"\D", "", architecture) or 0), self.architectures
        if number in known or not known:
            return None
        if number < min(known):
            return (
                f"{self.name} {self.version} no longer supports {architecture}: its oldest is sm_{min(known)}. "
                f"Install a CUDA toolkit older than {self.release[0]}.0"
            )
        return (
            f"{self.name} {self.version} does not know {architecture}, only "
            f"{', '.join(f'sm_{n}' for n in sorted(known))}. Install a newer CUDA toolkit"
        )


class ToolchainInfo(Data, frozen=True):
    """A toolchain, as the process that asks for builds knows it."""

    name: str
    goldendb: str  # as in `Build`
    cuda_compilers: tuple[CudaCompiler, ...] = ()
    untraced: str = ""  # why goldendb cannot see what it reads

    def __str__(self) -> str:
        return self.name + f" (its builds are not cached, since {self.untraced})" * bool(self.untraced)

    def problem(self, device: DeviceInfo) -> str | None:
        """Why its builds would not work on this device, and what to do."""
        driver = re.search(r"CUDA (\d+)\.\d+", device.driver)
        for compiler in self.cuda_compilers:
            if refusal := compiler.refusal(device.architecture):
                return refusal
            if driver and compiler.release > (int(driver[1]) + 1,):
                return (
                    f"{compiler.name} {compiler.version} is newer than the driver, which is for {driver[0]} and "
                    f"cannot load its code. Update the driver, or install {compiler.name} {driver[1]}"
                )
        return None
