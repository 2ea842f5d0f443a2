"""The tables of backends and languages. It imports nothing heavy, so that `--help` can read it."""

from dataclasses import dataclass
from typing import NamedTuple

ANY = "any"  # the scope of a golden that serves every backend


@dataclass(frozen=True)
class Backend:
    title: str  # as lit's conditions spell it
    slang_target: str
    cuda_compiler: str | None  # the kind of toolchain that builds CUDA C++ for it
    binds_descriptors: bool = False  # or else a shader's resources are pointers and handles
    separate_samplers: bool = True  # or else a sampler's state is part of each texture
    converts_texels: bool = True  # between a writable texture's format and the shader's type
    globals_as_argument: bool = False  # a shader's global parameters follow those of its entry


BACKENDS = {
    "cuda": Backend("CUDA", "cuda", "nvidia", separate_samplers=False, converts_texels=False),
    "cpu": Backend("CPU", "cpp", "host", globals_as_argument=True),
    "vulkan": Backend("Vulkan", "spirv", None, binds_descriptors=True),
}


@dataclass(frozen=True)
class Language:
    title: str
    suffixes: tuple[str, ...]
    is_shader: bool  # it binds by reflection, and not by the order of its arguments
    compiler: str | None = None  # the usual kind of toolchain, unless that depends on the backend
    shared_suffixes: tuple[str, ...] = ()  # which a case's source may have, but which say less by themselves


_OF_CPP = (
    ".c .cc .cp .cpp .cxx .c++ .h .hh .hpp .hxx .h++ .inl .inc .ipp .tpp .tcc .cuinl .cuda .cup .hip .ii"
)
LANGUAGES = {
    "cuda": Language("CUDA C++", (".cu", ".cuh"), is_shader=False, shared_suffixes=tuple(_OF_CPP.split())),
    "slang": Language("Slang", (".slang",), is_shader=True, compiler="slangc"),
    "hlsl": Language("HLSL", (".hlsl",), is_shader=True, compiler="slangc"),
    "glsl": Language("GLSL", (".comp", ".glsl"), is_shader=True, compiler="glslang"),
}


class ToolchainKind(NamedTuple):
    languages: tuple[str, ...]
    backends: tuple[str, ...]


# Those that a user can choose.
TOOLCHAINS = {
    "slangc": ToolchainKind(("slang", "hlsl"), tuple(BACKENDS)),
    "clang": ToolchainKind(("hlsl",), ("vulkan",)),
    "dxc": ToolchainKind(("hlsl",), ("vulkan",)),
    "glslang": ToolchainKind(("glsl",), ("vulkan",)),
    "nvcc": ToolchainKind(("cuda",), ("cuda",)),
    "nvrtc": ToolchainKind(("cuda",), ("cuda",)),
    "host": ToolchainKind(("cuda",), ("cpu",)),
}


def language_of(suffix: str) -> str | None:
    return next((name for name, language in LANGUAGES.items() if suffix in language.suffixes), None)


class Target(NamedTuple):
    """What a build is for, such as `cuda/sm_90`."""

    backend: str
    architecture: str

    @staticmethod
    def parse(text: str) -> "Target":
        backend, _, architecture = text.partition("/")
        return Target(backend, architecture)

    def __str__(self) -> str:
        return f"{self.backend}/{self.architecture}"

    @property
    def scopes(self) -> tuple[str, str, str]:
        """The scopes whose goldens serve it, the most exact first."""
        return str(self), self.backend, ANY


def scopes_overlap(first: str, second: str) -> bool:
    """Whether goldens of these scopes could serve one target."""
    return first in Target.parse(second).scopes or second in Target.parse(first).scopes
