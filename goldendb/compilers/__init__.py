"""Toolchains turn a `Kernel` into a `Build`. They need no device, and read no project file."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path

from msgspec.structs import replace

import goldendb
from goldendb.compilers.probes import Answers, answers_digest, current_digest, digest_of, encode_probes
from goldendb.compilers.tools import UserCache, short_digest
from goldendb.compilers.workspace import INCLUDE_DIR, Layout, Workspace, guessed_paths, workspace
from goldendb.model.blob import Blob
from goldendb.model.build import Build, CudaCompiler, ToolchainInfo, ToolchainSpec
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.kernel import Kernel
from goldendb.model.targets import BACKENDS, LANGUAGES

# The package and the class of each kind.
_KINDS = {
    "nvrtc": ("nvidia", "NvrtcToolchain"),
    "nvcc": ("nvidia", "NvccToolchain"),
    "nvidia": ("nvidia", "NvrtcOrNvcc"),
    "host": ("host", "HostToolchain"),
    "sanitizer": ("host", "HostToolchain"),
    "slangc": ("slang", "SlangToolchain"),
    "clang": ("dxc", "DxcToolchain"),
    "dxc": ("dxc", "DxcToolchain"),
    "glslang": ("glslang", "GlslangToolchain"),
}
_TRIES = 3  # of a compile whose files keep changing
_MANY_PROBES = 100
_LIBRARY = re.compile(r"\.(a|o|bc|so[\d.]*)$")


@dataclass(frozen=True)
class Attempt:
    """One compile, and what it depended on."""

    outcome: Build | CaseError | Unsupported
    lookups: dict[str, bool]  # see `Workspace.lookups`
    probes: Blob
    answers: str | None  # a digest; None where they cannot be trusted


class Toolchain(ABC):
    """It takes what the machine has when it is made, which is cheap, so none is kept from one task to the next."""

    def __init__(self, spec: ToolchainSpec, backend: str, cache: UserCache) -> None:
        self._options, self._cache = spec.options, cache
        self._is_second_build = spec.kind == "sanitizer"  # of a case that has been bound already

    @property
    @abstractmethod
    def name(self) -> str:
        """Its tools, with commas between them: each with its version and a digest of its content."""

    @property
    @abstractmethod
    def settings(self) -> Sequence[object]:
        """What it found on this machine that a trace does not show, such as the folders that it passes with -I."""

    @property
    @abstractmethod
    def untraced(self) -> str:
        """Why what it reads cannot be seen, if so."""

    @property
    def cuda_compilers(self) -> tuple[CudaCompiler, ...]:
        return ()

    @abstractmethod
    def compile(self, space: Workspace, architecture: str) -> Build:
        """Raises `Unsupported` for a skip, and `CaseError` for a mistake in the kernel."""

    def commands_for(self, space: Workspace, architecture: str) -> tuple[tuple[str, ...], ...]:
        """What `Build.commands` would be, found without compiling."""
        return ()

    def info(self) -> ToolchainInfo:
        return ToolchainInfo(self.name, own_version(), self.cuda_compilers, self.untraced)

    def attempt(self, kernel: Kernel, architecture: str) -> Attempt:
        layout, tries = Layout(), 0
        while True:
            outcome: Build | CaseError | Unsupported
            with workspace(kernel, layout) as space:
                try:
                    outcome = self.compile(space, architecture)
                    if kernel.language == "cuda" and outcome.entries and not self._is_second_build:
                        from goldendb.compilers.names import with_names

                        outcome = with_names(outcome, space, self._cache)
                except (CaseError, Unsupported) as error:
                    outcome = error
                for path in () if space.trace.is_whole else guessed_paths(kernel):
                    space.trace.has_file(space.sources / path)
                answers = space.trace.answers()
                layout = space.better_layout(answers, has_failed=isinstance(outcome, CaseError))
            if not space.trace.is_steady:
                tries += 1
                self._cache.check_again()
            if layout == space.layout and (space.trace.is_steady or tries >= _TRIES):
                break
        if isinstance(outcome, Build):
            outcome = replace(outcome, goldendb=own_version(), outside_headers=_headers_digest(answers))
        probes, is_trusted = encode_probes(answers), space.trace.is_whole and space.trace.is_steady
        digest = digest_of([*self.settings, answers_digest(answers)]) if is_trusted else None
        if is_trusted and len(answers) > _MANY_PROBES:
            current_digest(probes, self._cache.batch)  # which spares the next batch from reading the files
        return Attempt(outcome, space.lookups(), probes, digest)

    def answers(self, probes: Blob) -> str:
        """What `Attempt.answers` would be today."""
        return digest_of([*self.settings, current_digest(probes, self._cache.batch)])


def toolchain_for(
    language: str, backend: str, spec: ToolchainSpec | None = None, cache: UserCache | None = None
) -> Toolchain:
    """Without a `spec`, the backend's usual one."""
    usual = LANGUAGES[language].compiler or BACKENDS[backend].cuda_compiler
    if usual is None:
        raise Unsupported(f"CUDA C++ does not run on the {backend} backend")
    spec = spec or ToolchainSpec(usual)
    if reason := spec.refusal(language, backend):
        raise Unsupported(reason)
    package, name = _KINDS[spec.kind]
    made: Toolchain = getattr(import_module(f"{__name__}.{package}"), name)(
        spec, backend, cache or UserCache()
    )
    return made


@cache
def own_version() -> str:
    """Our rewriting of a source, and our headers, shape a build as the compiler does."""
    files = (path for path in Path(__file__).parent.rglob("*") if "__pycache__" not in path.parts)
    return f"goldendb {goldendb.__version__} {short_digest(path for path in files if path.is_file())}"


def _headers_digest(answers: Answers) -> str:
    others = ("h/etc/", f"h{INCLUDE_DIR}/")
    read = (probe for probe, answer in answers.items() if answer and probe[0] == "h")
    headers = (probe for probe in read if not (probe.startswith(others) or _LIBRARY.search(probe[-24:])))
    return digest_of(sorted({answers[probe].partition(" ")[0] for probe in headers}))[:16]
