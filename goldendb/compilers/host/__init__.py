"""Builds an unchanged .cu file with the host's C++ compiler, for the cpu backend (docs/cpu-backend.md)."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from goldendb.compilers import Toolchain
from goldendb.compilers.cxx import Cxx
from goldendb.compilers.host import diagnostics, sanitized, toolkit, wrapper
from goldendb.compilers.host.launcher import LauncherRewrite
from goldendb.compilers.host.options import translate_options
from goldendb.compilers.host.passes import host_words, join_passes
from goldendb.compilers.host.rewrite import Rewrite
from goldendb.compilers.host.second_opinion import judged_refusal
from goldendb.compilers.host.stages import Stages
from goldendb.compilers.host.tokens import Tokens
from goldendb.compilers.tools import UserCache
from goldendb.compilers.workspace import INCLUDE_DIR, Workspace
from goldendb.model.blob import Blob
from goldendb.model.build import Build, ToolchainSpec
from goldendb.model.errors import CaseError, Unsupported

_INCLUDE = re.compile(r'#[ \t]*include[ \t]*["<]([\w/.]+)[">]')


class HostToolchain(Toolchain):
    def __init__(self, spec: ToolchainSpec, backend: str, cache: UserCache) -> None:
        super().__init__(spec, backend, cache)
        self.cxx = Cxx(cache, spec.path, spec.options)
        self._is_sanitized = spec.kind == "sanitizer"

    @property
    def name(self) -> str:
        return self.cxx.name

    @property
    def settings(self) -> Sequence[object]:
        return self.cxx.command

    @property
    def untraced(self) -> str:
        return self.cxx.untraced

    def compile(self, space: Workspace, architecture: str) -> Build:
        job = (_FunctionJob if space.kernel.is_function else _Job)(self.cxx, space, self._is_sanitized)
        try:
            rewrite, library = job.build()
        except diagnostics.Refusal as refusal:
            if self._is_sanitized:
                raise CaseError(str(refusal)) from None
            raise judged_refusal(str(refusal), space, job.options, self._cache) from None
        return Build(
            binary=Blob(library),
            toolchain=self.name,
            entries=wrapper.entries(space.kernel, library),
            symbols=wrapper.symbols(space.kernel, library),
            machine_code=wrapper.machine_code(library, len(rewrite.assertions)),
            seconds=job.stages.seconds,
            reflection=job.layout(rewrite.tokens, library) if self._is_sanitized else None,
            unapplied=job.options.unapplied,
        )


class _Job:
    def __init__(self, cxx: Cxx, space: Workspace, is_sanitized: bool) -> None:
        self.space = space
        self.options = translate_options(space.kernel.options, space.first_header)
        self.stages = Stages(cxx, space, self.options, lockstep=False, sanitized=is_sanitized)
        self.spaces: dict[str, sanitized.Space] = {}
        self.roots = set(space.kernel.entries)  # the names from which all that runs is reached
        self.headers: set[str] = set()  # of the toolkit, with a stand-in
        self.missing: dict[str, str] = {}  # undeclared names, and the features that they belong to
        included = [name for blob in space.kernel.files.values() for name in _INCLUDE.findall(blob.text)]
        for header in (*toolkit.USUAL_HEADERS, *included):
            self._stand_in_for(header)

    def build(self) -> tuple[Rewrite, bytes]:
        while True:
            rewrite = self._compile()
            if self.stages.sanitized:
                assembly, self.spaces = sanitized.with_margins(self.stages.assembly.read_text("latin-1"))
                self.stages.assembly.write_text(assembly, "latin-1")
            result = self.stages.link()
            if result.returncode == 0:
                return rewrite, self.stages.library.read_bytes()
            if not self._learn_roots(result.stdout, rewrite):
                raise diagnostics.link_error(result.stdout, rewrite.obstacles, self.space)

    def layout(self, tokens: Tokens, library: bytes) -> Blob:
        loops = sanitized.loops_of(tokens)
        layout = sanitized.Layout(
            tuple(sanitized.variables_of(library, self.spaces)),
            {
                os.path.normpath(file): os.path.normpath(self.space.in_users_terms(file))
                for file in tokens.files
            },
            tuple(sanitized.lines_of(tokens, loop) for loop in loops),
            tuple(sanitized.lines_of(tokens, span) for span in sanitized.exit_conditions(tokens, loops)),
        )
        return Blob(msgspec.json.encode(layout))

    def _compile(self) -> Rewrite:
        """Each failure may reveal names that only the toolkit has, and the next try does without them."""
        kernel = self.space.kernel
        source = self._preprocess()
        while True:
            rewrite = self._rewrite(self._tokens(source))
            if shadowed := {
                name: what for name, what in rewrite.shadowed().items() if name not in self.missing
            }:
                self.missing |= shadowed
                continue
            if not self.stages.lockstep and rewrite.needs_lockstep(self.roots):
                self.stages = replace(self.stages, lockstep=True)
                source = self._preprocess()
                continue
            sites = [(self.space.in_users_terms(file), line) for file, line in rewrite.assertions]
            result = self.stages.compile(rewrite.tokens.text() + wrapper.exports(kernel, self.options, sites))
            if result.returncode == 0:
                return rewrite
            if not self._learn_missing(result.stdout, rewrite):
                raise diagnostics.compile_error(result.stdout, self.space)

    def _preprocess(self, on_device: bool = True) -> str:
        unit = wrapper.unit(self.space, self.options, on_device)
        while (result := self.stages.preprocess(unit)).returncode:
            # A header from outside the project, or a macro, may name one that the scan did not see.
            header = diagnostics.absent_header(result.stdout)
            if not (header and self._stand_in_for(header)):
                raise diagnostics.compile_error(result.stdout, self.space)
        return self.stages.preprocessed()

    def _stand_in_for(self, header: str) -> bool:
        text = toolkit.stand_in(header)
        if text is None or header in self.headers:
            return False
        self.headers.add(header)
        path = self.stages.stand_ins / header
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return True

    def _tokens(self, source: str) -> Tokens:
        tokens = Tokens(source, self._is_users)
        if tokens.unclosed:  # the compiler would blame the generated code that follows
            file, line = tokens.place(innermost := tokens.unclosed[-1])
            place = f"{self.space.in_users_terms(file)}:{line}"
            raise CaseError(f"{place}: error: this `{tokens.word(innermost)}` is never closed")
        return tokens

    def _is_users(self, file: str, is_system: bool) -> bool:
        is_ours = file.startswith((str(INCLUDE_DIR), "<"))
        return file.startswith(str(self.space.sources)) or not (is_system or is_ours)

    def _rewrite(self, tokens: Tokens) -> Rewrite:
        rewrite = Rewrite(tokens, self.missing, self.options.all_device_code)
        for entry in self.space.kernel.entries:
            if rewrite.is_plain_function(_bare_name(entry)):
                raise CaseError(f"the entry {entry} is not a __global__ function")
        return rewrite

    def _learn_missing(self, messages: str, rewrite: Rewrite) -> bool:
        kernel = self.space.kernel
        wanted = set(re.findall(r"\w+", " ".join(kernel.entries + kernel.symbols)))
        own, known = set(map(_bare_name, kernel.entries + kernel.symbols)), len(self.missing)
        for name in sorted(diagnostics.undeclared_names(messages)):
            if name in rewrite.removed and name in wanted:
                raise diagnostics.obstacle_error(rewrite.removed[name], self.space)
            if name in rewrite.removed:
                self.missing[name] = rewrite.removed[name].what
            elif name not in own and (feature := self._feature_of(name)):
                if name in wanted:
                    raise Unsupported(f"the cpu backend cannot run {feature}")
                self.missing[name] = feature
            elif rewrite.opened and name not in wanted and not kernel.is_function:
                self.missing[name] = diagnostics.guessed_feature(name, rewrite.opened)
        if (
            len(self.missing) == known
        ):  # a file that adds to a library's namespace hides that the library is absent
            used = set(toolkit.NAMESPACES).intersection(rewrite.tokens.words) - self.missing.keys()
            self.missing |= {name: feature for name in sorted(used) if (feature := self._feature_of(name))}
        return len(self.missing) > known

    def _feature_of(self, name: str) -> str | None:
        feature = toolkit.missing_feature(name, self.headers, on_host=self.space.kernel.is_function)
        return feature and f"{feature} (`{name}`)"

    def _learn_roots(self, messages: str, rewrite: Rewrite) -> bool:
        """Whether the linker's complaints make another try worthwhile."""
        return False


class _FunctionJob(_Job):
    """Builds the host code too, as far as the call may reach it."""

    def __init__(self, cxx: Cxx, space: Workspace, is_sanitized: bool) -> None:
        super().__init__(cxx, space, is_sanitized)
        self.missing_on_host: dict[str, str] = {}
        self.explained: dict[str, str] = {}  # names that we may have left undeclared, with the feature

    def _preprocess(self, on_device: bool = True) -> str:
        device, host = super()._preprocess(on_device=True), super()._preprocess(on_device=False)
        if device == host:
            return device
        passes = self._tokens(device), self._tokens(host)
        source, self.missing_on_host = join_passes(*passes)
        self.explained |= host_words(*passes) | self.missing_on_host
        return source

    def _rewrite(self, tokens: Tokens) -> Rewrite:
        (call,) = self.space.kernel.entries
        if feature := self.missing_on_host.get(_bare_name(call)):
            raise Unsupported(f"the cpu backend cannot run {feature}")
        rewrite = LauncherRewrite(tokens, self.missing, self.missing_on_host, self.roots)
        if rewrite.is_kernel(_bare_name(call)):
            raise CaseError(f"{call} is a __global__ function. Name it with `entry`, and not with `call`")
        self.explained |= rewrite.lost
        return rewrite

    def _feature_of(self, name: str) -> str | None:
        return super()._feature_of(name) or self.explained.get(name)

    def _learn_roots(self, messages: str, rewrite: Rewrite) -> bool:
        """A function may be called without its name, as a `swap` or a virtual function is."""
        known = len(self.roots)
        self.roots |= {dropped.what for dropped in diagnostics.reached_obstacles(messages, rewrite.obstacles)}
        return len(self.roots) > known


def _bare_name(entry: str) -> str:
    return entry.partition("<")[0].rpartition("::")[2].strip()
