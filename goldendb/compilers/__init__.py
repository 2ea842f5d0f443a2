"""Compilers turn a `Kernel` into a `Build`. They need no device, and read no project file."""

from importlib import import_module
from typing import Protocol, cast

from goldendb.model.build import Build
from goldendb.model.errors import Unsupported
from goldendb.model.kernel import Kernel


class Compiler(Protocol):
    """A module, which raises `Unsupported` for a skip, and `CaseError` for a mistake in the kernel."""

    def toolchain(self, backend: str) -> str:
        """Names every tool and header that a build depends on, since it is part of the cache's key."""

    def build(self, kernel: Kernel, target: str) -> Build: ...


def compiler_for(language: str, target: str) -> Compiler:
    backend = target.partition("/")[0]
    module = {"cuda": "nvidia", "cpu": "host"}.get(backend) if language == "cuda" else "slang"
    if module is None:
        raise Unsupported(f"CUDA C++ does not run on the {backend} backend")
    return cast(Compiler, import_module(f"{__name__}.{module}"))
