"""Slang and HLSL, compiled by Slang for every backend."""

import hashlib
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace as replace_fields
from functools import cached_property

from msgspec.structs import replace

from goldendb.compilers import Toolchain
from goldendb.compilers.slang import directx
from goldendb.compilers.slang.cpu import CppDownstream
from goldendb.compilers.slang.cuda import CudaDownstream
from goldendb.compilers.slang.downstream import Binary, Downstream
from goldendb.compilers.slang.installation import find_installation
from goldendb.compilers.slang.library import Slang, load_slang
from goldendb.compilers.slang.process import SlangProcess, slang_process
from goldendb.compilers.slang.shims import with_group_operations, with_typed_buffers, without_formats
from goldendb.compilers.slang.translate import TargetLacks, Translation, translate
from goldendb.compilers.tools import UserCache, short_digest
from goldendb.compilers.trace import why_untraced
from goldendb.compilers.workspace import Workspace
from goldendb.model.blob import Blob
from goldendb.model.build import Build, CudaCompiler, Entry, ToolchainSpec
from goldendb.model.errors import CaseError
from goldendb.model.kernel import Kernel
from goldendb.model.reflection import Reflection
from goldendb.model.targets import BACKENDS

_DOWNSTREAMS: dict[str, Callable[[UserCache], Downstream]] = {"cpp": CppDownstream, "cuda": CudaDownstream}


class SlangToolchain(Toolchain):
    def __init__(self, spec: ToolchainSpec, backend: str, cache: UserCache) -> None:
        super().__init__(spec, backend, cache)
        self._installation = find_installation(spec.path, cache) if spec.path else None
        self._target = BACKENDS[backend].slang_target
        kind = _DOWNSTREAMS.get(self._target)
        self.downstream = kind(cache) if kind else None
        self._others = [self.downstream.toolchain] if self.downstream else []

    @property
    def library(self) -> Slang | SlangProcess:
        return slang_process(self._installation.library) if self._installation else load_slang()

    @cached_property
    def _digest(self) -> str:
        program = self._installation and self._installation.program
        return short_digest([program, *self.library.files]) if program else self.library.digest

    def _is_unoptimized(self, target: str) -> bool:
        return bool(self._installation) and target == "spirv" and not self.library.has_optimizer

    @property
    def name(self) -> str:
        lack = ["(-O0 for lack of spirv-opt)"] * self._is_unoptimized(self._target)
        slang = " ".join(["Slang", self.library.version, *lack, *self._options, self._digest])
        return ", ".join([slang, *(other.name for other in self._others)])

    @property
    def settings(self) -> Sequence[object]:
        return *self.library.settings, *(other.settings for other in self._others)

    @property
    def untraced(self) -> str:
        return why_untraced(is_library=True) or "".join(other.untraced for other in self._others)

    @property
    def cuda_compilers(self) -> tuple[CudaCompiler, ...]:
        return tuple(compiler for other in self._others for compiler in other.cuda_compilers)

    def compile(self, space: Workspace, architecture: str) -> Build:
        original = kernel = space.kernel
        on_directx = None
        if kernel.shader and kernel.shader.directx:
            kernel, on_directx = directx.prepare(self._reflect_for_directx, space, self._target)
        translation = self.generate(space, kernel, self._target)
        if on_directx:
            translation = replace_fields(translation, code=directx.corrected(original, translation.code))
        seconds = dict(translation.seconds)
        if self.downstream:
            start, prelude = time.perf_counter(), self.library.prelude(self._target)
            binary = self.downstream.assemble(
                replace_fields(space, kernel=kernel), prelude, translation, architecture
            )
            seconds[self.downstream.stage] = time.perf_counter() - start
        else:
            binary = _spirv(kernel, translation)
        return Build(
            binary=Blob(binary.data),
            toolchain=self.name,
            entries=binary.entries,
            machine_code=binary.machine_code,
            seconds=seconds,
            symbols=binary.symbols,
            generated=Blob(translation.code) if self.downstream else None,
            reflection=replace(binary.reflection, directx=on_directx).to_blob(),
            diagnostics=translation.diagnostics,
        )

    def _reflect_for_directx(self, space: Workspace) -> Reflection:
        return self.library.run(translate, space, "hlsl", self._options, False).reflection

    def generate(self, space: Workspace, kernel: Kernel, target: str) -> Translation:
        """`translate`, with goldendb's defaults. `kernel` is the workspace's, or an edited form of that."""
        flags = ["-line-directive-mode", "none", "-Wno-40100"]  # which says that `main` was renamed
        flags += ["-O0"] * self._is_unoptimized(target) + list(self._options)
        if not any(option.startswith("-matrix-layout-") for option in (*self._options, *kernel.options)):
            flags.append("-matrix-layout-row-major")
        if target == "spirv":
            flags.append("-fvk-use-entrypoint-name")
            kernel = directx.without_registers(kernel)
        if target in ("cpp", "cuda"):
            kernel = with_typed_buffers(without_formats(kernel) if target == "cuda" else kernel)
        try:
            return self.library.run(translate, space.holding(kernel), target, flags)
        except TargetLacks:
            if target == "cpp":
                with suppress(CaseError):  # an overload that we lack, which the first message explains better
                    return self.library.run(
                        translate, space.holding(with_group_operations(kernel)), target, flags
                    )
            raise


class SlangAlone(SlangToolchain):
    """For timing. Its architectures are Slang's targets, and its builds have no binary."""

    def compile(self, space: Workspace, architecture: str) -> Build:
        return Build(Blob(b""), self.name, {}, "", self.generate(space, space.kernel, architecture).seconds)


def _spirv(kernel: Kernel, translation: Translation) -> Binary:
    via_glsl = "-emit-spirv-via-glsl" in kernel.options
    entries = {name: Entry("main" if via_glsl else name) for name in kernel.entries}
    digest = hashlib.sha256(translation.code).hexdigest()
    return Binary(translation.code, digest, entries, translation.reflection, {})
