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
from goldendb.compilers.slang.diagnostics import TargetLacks, lacking
from goldendb.compilers.slang.downstream import Binary, Downstream
from goldendb.compilers.slang.installation import find_installation
from goldendb.compilers.slang.library import Slang, load_slang
from goldendb.compilers.slang.macros import without_macros_of
from goldendb.compilers.slang.process import SlangProcess, slang_process
from goldendb.compilers.slang.shims import with_group_operations, with_typed_buffers, without_formats
from goldendb.compilers.slang.slangc import transcript, translate_through
from goldendb.compilers.slang.translate import Translation, command_lines, spelled_conformance, translate
from goldendb.compilers.spirv import read_module
from goldendb.compilers.tools import UserCache, short_digest
from goldendb.compilers.trace import why_untraced
from goldendb.compilers.workspace import Workspace
from goldendb.model.blob import Blob
from goldendb.model.build import Build, CudaCompiler, Entry, ToolchainSpec
from goldendb.model.errors import CaseError, CompilerCrash, Unsupported
from goldendb.model.kernel import Kernel
from goldendb.model.reflection import Reflection
from goldendb.model.targets import BACKENDS

_DOWNSTREAMS: dict[str, Callable[[UserCache], Downstream]] = {"cpp": CppDownstream, "cuda": CudaDownstream}

_LEVELS = {f"-O{level}" for level in ("", *"0123", "none", "default", "high", "maximal")}
# Slang's preprocessor then turns each `: register(t0)`, however it is spelled, into a semantic that only a ray's
# payload heeds. It is the one with parentheses, which a macro on the command line cannot take away.
_NO_REGISTERS = "-Dregister=read"
_REGISTER_WARNING = "39029"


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

    @property
    def _program(self) -> str:
        return str((self._installation and self._installation.program) or "slangc")

    @cached_property
    def _digest(self) -> str:
        if not (chosen := self._installation) or not chosen.program:
            return self.library.digest
        return short_digest([chosen.program, *chosen.helpers, *self.library.files])

    def _is_unoptimized(self, target: str) -> bool:
        return bool(self._installation) and target == "spirv" and not self.library.has_optimizer

    @property
    def name(self) -> str:
        lack = ["(-O0 for lack of spirv-opt)"] * self._is_unoptimized(self._target)
        slang = " ".join(["Slang", self.library.version, *lack, *self._options, self._digest])
        return ", ".join([slang, *(other.name for other in self._others)])

    @property
    def settings(self) -> Sequence[object]:
        return self._digest, *self.library.settings, *(other.settings for other in self._others)

    @property
    def untraced(self) -> str:
        return why_untraced(is_library=True) or "".join(other.untraced for other in self._others)

    @property
    def cuda_compilers(self) -> tuple[CudaCompiler, ...]:
        return tuple(compiler for other in self._others for compiler in other.cuda_compilers)

    def compile(self, space: Workspace, architecture: str) -> Build:
        if not space.kernel.entries:
            return self._run_test_line(space)
        kernel, translation, flags = self.generate(space, self._target)
        seconds = dict(translation.seconds)
        if self.downstream:
            start, prelude = time.perf_counter(), self.library.prelude(self._target)
            binary = self.downstream.assemble(
                replace_fields(space, kernel=kernel), prelude, translation, architecture
            )
            seconds[self.downstream.stage] = time.perf_counter() - start
        else:
            binary = _spirv(kernel, translation)
        lines = command_lines(kernel, self._target, flags, translation.conformances)
        return Build(
            binary=Blob(binary.data),
            toolchain=self.name,
            entries=binary.entries,
            machine_code=binary.machine_code,
            seconds=seconds,
            symbols=binary.symbols,
            generated=Blob(translation.code) if self.downstream else None,
            reflection=binary.reflection.to_blob(),
            diagnostics=translation.diagnostics,
            commands=tuple((self._program, *line) for line in lines),
        )

    def commands_for(self, space: Workspace, architecture: str) -> tuple[tuple[str, ...], ...]:
        """Without the conformances that only a compile finds."""
        if not space.kernel.entries:
            return ((self._program, *self._test_line(space.kernel)),)
        kernel = self._with_options(space.kernel)
        if kernel.shader and kernel.shader.directx:
            _, kernel = directx.forms(kernel, self._target)
        flags = self._default_flags(kernel, self._target)
        flags += [_NO_REGISTERS] * (self._target == "spirv" and kernel.language == "hlsl")
        stated = kernel.shader.conformances if kernel.shader else ()
        conformances = [spelled_conformance(*conformance) for conformance in stated]
        lines = command_lines(kernel, self._target, flags, conformances)
        return tuple((self._program, *line) for line in lines)

    def _with_options(self, kernel: Kernel) -> Kernel:
        return replace(kernel, options=(*without_macros_of(self._options, kernel.options), *self._options))

    def _test_line(self, kernel: Kernel) -> list[str]:
        (line,) = kernel.commands
        own = [*self._options, *kernel.options]
        # In front, as a line may end with a flag that lacks its value.
        return [*own, *line] if _level([*own, *line]) else ["-O0", *own, *line]

    def _run_test_line(self, space: Workspace) -> Build:
        """A build without code, whose diagnostics are all that slangc printed."""
        if not (self._installation and self._installation.program):
            raise Unsupported(
                "a SIMPLE line needs the slangc program. Choose it with --toolchain slangc=PATH"
            )
        arguments = self._test_line(space.kernel)
        start = time.perf_counter()
        text = transcript(self._installation.program, arguments, space)
        return Build(
            binary=Blob(b""),
            toolchain=self.name,
            entries={},
            machine_code=Blob(text.encode()).digest,
            seconds={"slangc": time.perf_counter() - start},
            diagnostics=text,
            commands=((self._program, *arguments),),
        )

    def _reflect_for_directx(self, space: Workspace) -> Reflection:
        return self._translate(space, "hlsl", (), generate=False).reflection

    def _translate(
        self, space: Workspace, target: str, flags: Sequence[str], generate: bool = True
    ) -> Translation:
        if (chosen := self._installation) and chosen.wrapped:
            return translate_through(chosen, slang_process(chosen.library), space, target, flags, generate)
        return self.library.run(translate, space, target, flags, generate)

    def generate(self, space: Workspace, target: str) -> tuple[Kernel, Translation, list[str]]:
        """Slang's own part of a build. Also gives the kernel in Slang's terms, and the flags that it got."""
        kernel = self._with_options(space.kernel)
        if not (kernel.shader and kernel.shader.directx):
            return kernel, *self._with_defaults(space, kernel, target)
        prepared, on_directx = directx.prepare(
            self._reflect_for_directx, replace_fields(space, kernel=kernel), target
        )
        translation, flags = self._with_defaults(space, prepared, target)
        code, reflection = (
            directx.corrected(kernel, translation.code),
            replace(translation.reflection, directx=on_directx),
        )
        return prepared, replace_fields(translation, code=code, reflection=reflection), flags

    def _default_flags(self, kernel: Kernel, target: str) -> list[str]:
        flags = ["-line-directive-mode", "none", "-Wno-40100"]  # which says that `main` was renamed
        if self._is_unoptimized(target):
            # Some versions would carry on without a word.
            if (level := _level(kernel.options)) not in (None, "-O0", "-Onone"):
                raise lacking("spirv-opt", level)
            flags += [] if level else ["-O0"]
        if not any(option.startswith("-matrix-layout-") for option in kernel.options):
            flags.append("-matrix-layout-row-major")
        return flags + ["-fvk-use-entrypoint-name"] * (target == "spirv")

    def _with_defaults(self, space: Workspace, kernel: Kernel, target: str) -> tuple[Translation, list[str]]:
        """`translate` with goldendb's flags, which it also gives. `kernel` is an edited form of the workspace's."""
        flags = self._default_flags(kernel, target)
        if target == "spirv":
            return self._generate_spirv(space.holding(kernel), flags)
        if target in ("cpp", "cuda"):
            kernel = with_typed_buffers(without_formats(kernel) if target == "cuda" else kernel)
        try:
            return self._translate(space.holding(kernel), target, flags), flags
        except TargetLacks:
            if target == "cpp":
                with suppress(CaseError):  # an overload that we lack, which the first message explains better
                    return self._translate(space.holding(with_group_operations(kernel)), target, flags), flags
            raise

    def _generate_spirv(self, space: Workspace, flags: list[str]) -> tuple[Translation, list[str]]:
        """Slang would give t0, u0 and b0 the same binding, so registers are taken out where there are any."""
        if space.kernel.language != "hlsl":  # in which `register` can be nothing else
            try:
                translation = self._translate(space, "spirv", flags)
                if _REGISTER_WARNING not in translation.diagnostics and not _shares_bindings(
                    translation.code
                ):
                    return translation, flags
            except CaseError as error:
                if isinstance(error, CompilerCrash) or "register" not in str(error):
                    raise
        flags = [*flags, _NO_REGISTERS]
        return self._translate(space, "spirv", flags), flags


class SlangAlone(SlangToolchain):
    """For timing. Its architectures are Slang's targets, and its builds have no binary."""

    def compile(self, space: Workspace, architecture: str) -> Build:
        if not space.kernel.entries:
            return self._run_test_line(space)
        return Build(Blob(b""), self.name, {}, "", self.generate(space, architecture)[1].seconds)


def _level(options: Sequence[str]) -> str | None:
    """The last flag that sets the optimization level."""
    return next((option for option in reversed(options) if option in _LEVELS), None)


def _shares_bindings(code: bytes) -> bool:
    places = [(resource.set, resource.binding) for resource in read_module(code).resources]
    return len(set(places)) < len(places)


def _spirv(kernel: Kernel, translation: Translation) -> Binary:
    via_glsl = "-emit-spirv-via-glsl" in kernel.options
    entries = {name: Entry("main" if via_glsl else name) for name in kernel.entries}
    digest = hashlib.sha256(translation.code).hexdigest()
    return Binary(translation.code, digest, entries, translation.reflection, {})
