"""Slang and HLSL, compiled by Slang for every backend."""

import hashlib
import time
from contextlib import suppress
from dataclasses import replace as replace_fields
from importlib import import_module
from typing import Protocol, cast

from msgspec.structs import replace

from goldendb.compilers.slang import directx, library
from goldendb.compilers.slang.downstream import Binary
from goldendb.compilers.slang.shims import with_group_operations, with_typed_buffers, without_formats
from goldendb.compilers.slang.translate import TargetLacks, Translation, translate
from goldendb.compilers.workspace import headers_digest
from goldendb.model.blob import Blob
from goldendb.model.build import Build, Entry
from goldendb.model.errors import CaseError
from goldendb.model.kernel import Kernel
from goldendb.model.targets import BACKENDS, Target
from goldendb.model.targets import LANGUAGES as LANGUAGES
from goldendb.model.targets import language_of as language_of


class Downstream(Protocol):
    """A module that compiles the source which Slang generates."""

    STAGE: str

    def toolchain(self) -> str: ...

    def assemble(
        self, kernel: Kernel, translation: Translation, architecture: str, reuse_prelude: bool = True
    ) -> Binary: ...


def downstream(backend: str) -> Downstream:
    return cast(Downstream, import_module(f"{__name__}.{backend}"))


def toolchain(backend: str) -> str:
    slang = f"Slang {library.version()} ({headers_digest('directx')})"
    return slang if backend == "vulkan" else f"{slang}, {downstream(backend).toolchain()}"


def build(kernel: Kernel, target: str) -> Build:
    backend, architecture = Target.parse(target)
    original, on_directx = kernel, None
    if kernel.shader and kernel.shader.directx:
        kernel, on_directx = directx.prepare(kernel, BACKENDS[backend].slang_target)
    translation = generate(kernel, BACKENDS[backend].slang_target)
    if on_directx:
        translation = replace_fields(translation, code=directx.mended(original, translation.code))
    seconds = dict(translation.seconds)
    if backend == "vulkan":
        binary = _spirv(kernel, translation)
    else:
        start = time.perf_counter()
        binary = downstream(backend).assemble(kernel, translation, architecture)
        seconds[downstream(backend).STAGE] = time.perf_counter() - start
    reflection = replace(binary.reflection, directx=on_directx)
    return Build(
        binary=Blob(binary.data),
        toolchain=toolchain(backend),
        entries=binary.entries,
        machine_code=binary.machine_code,
        seconds=seconds,
        symbols=binary.symbols,
        generated=None if backend == "vulkan" else Blob(translation.code),
        reflection=reflection.to_blob(),
        diagnostics=translation.diagnostics,
    )


def time_compile(kernel: Kernel, target: str) -> dict[str, float]:
    """The seconds of each of Slang's stages for `spirv`, `cuda` or `cpp`. Nothing is cached."""
    return generate(kernel, target).seconds


def generate(kernel: Kernel, target: str, code: bool = True) -> Translation:
    """`translate`, with goldendb's defaults."""
    flags = ["-line-directive-mode", "none", "-Wno-40100"]  # 40100 says that `main` was renamed
    if not any(option.startswith("-matrix-layout-") for option in kernel.options):
        flags.append("-matrix-layout-row-major")
    if target == "spirv":
        flags.append("-fvk-use-entrypoint-name")
        kernel = directx.without_registers(kernel)
    if target in ("cpp", "cuda"):
        kernel = with_typed_buffers(without_formats(kernel) if target == "cuda" else kernel)
    try:
        return translate(kernel, target, flags, code)
    except TargetLacks:
        if target == "cpp":
            with suppress(CaseError):  # an overload that we lack, which the first message explains better
                return translate(with_group_operations(kernel), target, flags, code)
        raise


def _spirv(kernel: Kernel, translation: Translation) -> Binary:
    via_glsl = "-emit-spirv-via-glsl" in kernel.options
    entries = {name: Entry("main" if via_glsl else name) for name in kernel.entries}
    digest = hashlib.sha256(translation.code).hexdigest()
    return Binary(translation.code, digest, entries, translation.reflection, {})
