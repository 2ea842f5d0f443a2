"""Builds an unchanged .cu file with the host's C++ compiler, for the cpu backend (docs/cpu-backend.md)."""

import hashlib
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

from goldendb.compilers import cxx
from goldendb.compilers.host import diagnostics, toolkit, wrapper
from goldendb.compilers.host.options import translate_options
from goldendb.compilers.host.rewrite import Rewrite
from goldendb.compilers.host.tokens import Tokens
from goldendb.compilers.host.tools import Tools, digest
from goldendb.compilers.workspace import INCLUDE_DIR, Workspace, workspace
from goldendb.model.blob import Blob
from goldendb.model.build import Build
from goldendb.model.errors import CaseError
from goldendb.model.kernel import Kernel

_INCLUDE = re.compile(r'#[ \t]*include[ \t]*["<]([\w/.]+)[">]')


def toolchain(backend: str) -> str:
    return f"{cxx.identity()}, goldendb host {_own_digest()}"


def build(kernel: Kernel, target: str) -> Build:
    with workspace(kernel) as space:
        job = _Job(space)
        rewrite = job.compile()
        library = job.link(rewrite)
    return Build(
        binary=Blob(library),
        toolchain=toolchain("cpu"),
        entries=wrapper.entries(kernel, library),
        symbols=wrapper.symbols(kernel, library),
        machine_code=wrapper.machine_code(library, len(rewrite.assertions)),
        seconds=job.tools.seconds,
    )


@cache
def _own_digest() -> str:
    """The rewriting shapes a build as much as the headers do."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(digest().encode() + sources).hexdigest()[:12]


class _Job:
    def __init__(self, space: Workspace) -> None:
        self.space = space
        self.options = translate_options(space.kernel.options)
        self.tools = Tools(space, self.options.standard, lockstep=False)
        self.headers: set[str] = set()  # of the toolkit, with a stand-in
        self.missing: dict[str, str] = {}  # undeclared names, and the features that they belong to
        included = [name for blob in space.kernel.files.values() for name in _INCLUDE.findall(blob.text)]
        for header in (*toolkit.USUAL_HEADERS, *included):
            self._stand_in_for(header)

    def compile(self) -> Rewrite:
        """Each failure may reveal names that only the toolkit has, and the next try does without them."""
        kernel = self.space.kernel
        source = self._preprocess()
        while True:
            rewrite = Rewrite(self._tokens(source), self.missing, self.options.all_device_code)
            self._check_entries(rewrite)
            if not self.tools.lockstep and rewrite.needs_lockstep(kernel.entries):
                self.tools = replace(self.tools, lockstep=True)
                source = self._preprocess()
                continue
            sites = [(self.space.in_users_terms(file), line) for file, line in rewrite.assertions]
            result = self.tools.compile(rewrite.tokens.text() + wrapper.exports(kernel, sites))
            if result.returncode == 0:
                return rewrite
            if not self._learn_missing(result.stderr, rewrite):
                raise diagnostics.compile_error(result.stderr, self.space)

    def link(self, rewrite: Rewrite) -> bytes:
        result = self.tools.link()
        if result.returncode:
            raise diagnostics.link_error(result.stderr, rewrite.obstacles, self.space)
        return self.tools.library.read_bytes()

    def _preprocess(self) -> str:
        while (result := self.tools.preprocess(wrapper.unit(self.space, self.options))).returncode:
            # A header from outside the project, or a macro, may name one that the scan did not see.
            header = diagnostics.absent_header(result.stderr)
            if not (header and self._stand_in_for(header)):
                raise diagnostics.compile_error(result.stderr, self.space)
        return self.tools.preprocessed()

    def _stand_in_for(self, header: str) -> bool:
        text = toolkit.stand_in(header)
        if text is None or header in self.headers:
            return False
        self.headers.add(header)
        path = self.tools.stand_ins / header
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

    def _check_entries(self, rewrite: Rewrite) -> None:
        for entry in self.space.kernel.entries:
            name = entry.partition("<")[0].rpartition("::")[2].strip()
            if rewrite.is_plain_function(name):
                raise CaseError(f"the entry {entry} is not a __global__ function")

    def _learn_missing(self, messages: str, rewrite: Rewrite) -> bool:
        kernel = self.space.kernel
        wanted = set(re.findall(r"\w+", " ".join(kernel.entries + kernel.symbols)))
        known = len(self.missing)
        for name in sorted(diagnostics.undeclared_names(messages)):
            if name in rewrite.removed and name in wanted:
                raise diagnostics.obstacle_error(rewrite.removed[name], self.space)
            if name in rewrite.removed:
                self.missing[name] = rewrite.removed[name].what
            elif name not in wanted and (feature := toolkit.missing_feature(name, self.headers)):
                self.missing[name] = f"{feature} (`{name}`)"
        return len(self.missing) > known
