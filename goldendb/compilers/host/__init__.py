"""Builds an unchanged .cu file with the host's C++ compiler, for the cpu backend (docs/cpu-backend.md)."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from goldendb.compilers import Toolchain
from goldendb.compilers.cxx import Cxx
from goldendb.compilers.host import carets, diagnostics, sanitized, toolkit, wrapper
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
from goldendb.model.kernel import bare_name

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
        kind = _FunctionJob if space.kernel.is_function else _Job
        job = kind(self.cxx, space, self._is_sanitized)
        linked = [kind(self.cxx, own, self._is_sanitized) for own in space.of_linked_sources()]
        try:
            rewrites, library = job.build(linked)
        except diagnostics.Refusal as refusal:
            if self._is_sanitized:
                raise CaseError(str(refusal)) from None
            raise judged_refusal(str(refusal), space, job.options, self._cache) from None
        return Build(
            binary=Blob(library),
            toolchain=self.name,
            entries=wrapper.entries(space.kernel, library),
            symbols=wrapper.symbols(space.kernel, library),
            machine_code=wrapper.machine_code(library, len(rewrites[-1].assertions)),
            seconds=job.stages.seconds,
            reflection=job.layout([r.tokens for r in rewrites], library) if self._is_sanitized else None,
            unapplied=tuple(
                dict.fromkeys(word for each in (job, *linked) for word in each.options.unapplied)
            ),
        )


class _Job:
    def __init__(self, cxx: Cxx, space: Workspace, is_sanitized: bool) -> None:
        self.space = space
        self.options = translate_options(space.kernel.options, space.first_header)
        self.stages = Stages(cxx, space, self.options, lockstep=False, sanitized=is_sanitized)
        self.earlier: Rewrite | None = None  # of the source before it, where several are linked
        self.spaces: dict[str, sanitized.Space] = {}
        self.roots = set(space.kernel.entries)  # the names from which all that runs is reached
        self.headers: set[str] = set()  # of the toolkit, with a stand-in
        self.missing: dict[str, str] = {}  # undeclared names, and the features that they belong to
        included = [name for blob in space.kernel.files.values() for name in _INCLUDE.findall(blob.text)]
        for header in (*toolkit.USUAL_HEADERS, *included):
            self._stand_in_for(header)

    def build(self, linked: Sequence["_Job"]) -> tuple[list[Rewrite], bytes]:
        """Its own rewrite comes last, and has the obstacles and assertions of all."""
        jobs = [*linked, self]
        for job in jobs if linked else ():
            job._join(self, [other for other in jobs if other is not job])
        while True:
            rewrites, assemblies = list[Rewrite](), []
            for job in jobs:
                job.earlier = rewrites[-1] if rewrites else None
                rewrites.append(job._compile())
                assembly = job.stages.assembly.read_bytes()
                if self.stages.sanitized:
                    text, spaces = sanitized.with_margins(assembly.decode("latin-1"))
                    assembly, self.spaces = text.encode("latin-1"), self.spaces | spaces
                assemblies.append(assembly)
            if (
                len({job.stages.lockstep for job in jobs}) > 1
            ):  # a warp keeps step in all of its code, or in none
                for job in jobs:
                    job.stages = replace(job.stages, lockstep=True)
                continue
            result = self.stages.link(assemblies)
            if result.returncode == 0:
                return rewrites, self.stages.library.read_bytes()
            if not self._learn_roots(result.stdout, rewrites[-1]):
                raise diagnostics.link_error(result.stdout, rewrites[-1].obstacles, self.space)

    def _join(self, main: "_Job", others: Sequence["_Job"]) -> None:
        """All have the main file's architecture, as they do on a GPU, and one set of roots."""
        self.options = replace(self.options, architecture=main.options.architecture)
        self.stages = replace(self.stages, options=self.options, is_linked=True, seconds=main.stages.seconds)
        self.roots = main.roots
        # The linker would show these one round at a time.
        own, *theirs = (_called_names(job.space.main) for job in (self, *others))
        self.roots.update(*(own & names for names in theirs))

    def layout(self, units: Sequence[Tokens], library: bytes) -> Blob:
        loops = [(tokens, sanitized.loops_of(tokens)) for tokens in units]
        layout = sanitized.Layout(
            tuple(sanitized.variables_of(library, self.spaces)),
            {
                os.path.normpath(file): os.path.normpath(self.space.in_users_terms(file))
                for tokens in units
                for file in tokens.files
            },
            tuple(sanitized.lines_of(tokens, loop) for tokens, some in loops for loop in some),
            tuple(
                sanitized.lines_of(tokens, span)
                for tokens, some in loops
                for span in sanitized.exit_conditions(tokens, some)
            ),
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
            called = rewrite.tokens.words if self.stages.is_linked else self.roots
            if not self.stages.lockstep and rewrite.needs_lockstep(called):
                self.stages = replace(self.stages, lockstep=True)
                source = self._preprocess()
                continue
            sites = [(self.space.in_users_terms(file), line) for file, line in rewrite.assertions]
            is_main = kernel.linked or not self.stages.is_linked
            exports = wrapper.exports(kernel, self.options, sites) if is_main else "\n"
            result = self.stages.compile(text := rewrite.tokens.text() + exports)
            if result.returncode == 0:
                return rewrite
            if not self._learn_missing(result.stdout, rewrite):
                raise diagnostics.compile_error(carets.corrected(result.stdout, text), self.space)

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
        rewrite = Rewrite(tokens, self.missing, self.options.all_device_code, self.earlier)
        for entry in self.space.kernel.entries:
            if rewrite.is_plain_function(bare_name(entry)):
                raise CaseError(f"the entry {entry} is not a __global__ function")
        return rewrite

    def _learn_missing(self, messages: str, rewrite: Rewrite) -> bool:
        kernel = self.space.kernel
        wanted = set(re.findall(r"\w+", " ".join(kernel.entries + kernel.symbols)))
        own, known = set(map(bare_name, kernel.entries + kernel.symbols)), len(self.missing)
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
        call = "".join(self.space.kernel.entries)  # a linked source has none
        if feature := self.missing_on_host.get(bare_name(call)):
            raise Unsupported(f"the cpu backend cannot run {feature}")
        rewrite = LauncherRewrite(tokens, self.missing, self.missing_on_host, self.roots, self.earlier)
        if call and rewrite.is_kernel(bare_name(call)):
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


def _called_names(source: Path) -> set[str]:
    return set(re.findall(r"\w+(?=\s*\()", source.read_text("latin-1")))
