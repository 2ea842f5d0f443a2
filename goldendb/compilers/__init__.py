"""Compilers turn a `Kernel` into a `Build`. They need no device, and read no project file."""

from importlib import import_module
from typing import Protocol, cast

from goldendb.model.build import Build
from goldendb.model.errors import Unsupported
from goldendb.model.kernel import Kernel
from goldendb.model.targets import BACKENDS, LANGUAGES, Target
from goldendb.model.targets import language_of as language_of


class Compiler(Protocol):
    """A module, which raises `Unsupported` for a skip, and `CaseError` for a mistake in the kernel."""

    def toolchain(self, backend: str) -> str:
        """Names every tool and header that a build depends on, since it is part of the cache's key."""

    def build(self, kernel: Kernel, target: str) -> Build: ...


def compiler_for(language: str, target: str) -> Compiler:
    backend = Target.parse(target).backend
    module = "slang" if LANGUAGES[language].is_shader else BACKENDS[backend].cuda_compiler
    if module is None:
        raise Unsupported(f"CUDA C++ does not run on the {backend} backend")
    return cast(Compiler, import_module(f"{__name__}.{module}"))
