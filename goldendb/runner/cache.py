"""The compile cache, which is the database's table of builds. docs/builds.md has the design."""

from collections.abc import Callable, Hashable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from goldendb.compilers import Attempt
from goldendb.compilers.probes import decode_probes
from goldendb.compilers.tools import UserCache
from goldendb.compilers.workspace import INCLUDE_DIR
from goldendb.formats.includes import completed
from goldendb.formats.native.launches import check_entries
from goldendb.formats.sources import Sources, SourceTree
from goldendb.model.blob import Blob, fingerprint, in_memory
from goldendb.model.build import (
    Build,
    Dependencies,
    ToolchainInfo,
    ToolchainSpec,
    decode_lookups,
    encode_lookups,
)
from goldendb.model.errors import CaseError, CompilerCrash, Damaged
from goldendb.model.kernel import BINARY, Kernel
from goldendb.model.outcome import Timing
from goldendb.model.targets import Target
from goldendb.pool.machine import Machine
from goldendb.pool.processes import WorkerLost
from goldendb.pool.steps import Steps, result_of
from goldendb.store import Store
from goldendb.store.runs import find_builds
from goldendb.worker import supervision, tasks

T = TypeVar("T")

_REMEMBERED = 256  # tasks; older builds are in the database by then
_OF_LIBRARIES = (b"\x7fELF", b"!<arch>")  # how their files start
_MOST_ROUNDS = 200  # each finds the next header that no scan could, and GCC nests no deeper


class Built(NamedTuple):
    kernel: Kernel  # with every file of the project that the compiler read
    key: str
    build: Build
    timings: tuple[Timing, ...] = ()  # of the compile, for the one caller that caused it


class FailedBuild(CaseError):
    """Its kernel has every file of the project that the compiler read, so that the failure can be repeated."""

    def __init__(self, message: str, kernel: Kernel, tried: Build) -> None:
        super().__init__(message)
        self.kernel, self.tried = kernel, tried


class _Request(NamedTuple):
    digest: str
    kernel: Kernel
    identity: str  # the kernel's
    target: str
    spec: ToolchainSpec | None
    sources: Sources | None
    toolchain: ToolchainInfo

    def identity_of(self, kernel: Kernel) -> str:
        return self.identity if kernel is self.kernel else fingerprint(kernel)

    def check_revision(self, lookups: dict[str, bool], probes: Blob, has_failed: bool) -> None:
        if self.sources and self.sources.tree.overlay:
            paths = (probe[1:] for probe in decode_probes(probes) if probe[0] in "hf")
            # Our own headers are in the work tree of goldendb's own repository.
            others = (path for path in paths if not path.startswith(f"{INCLUDE_DIR}/"))
            self.sources.check_revision(lookups, others, has_failed)


class Builder:
    """It serves one batch, since it checks each file once."""

    def __init__(self, machine: Machine, store: Store, rebuild: bool = False) -> None:
        self._machine, self.store, self._cache = machine, store, UserCache(rebuild=rebuild)
        self._tasks: dict[Hashable, Future[Any]] = {}
        self._checking: Future[str] | None = None
        self.sources = cache(Sources)
        self._fetched = lru_cache(_REMEMBERED)(in_memory)  # most builds share their lists

    def build(
        self,
        kernel: Kernel,
        target: str,
        timeout: float,
        tree: SourceTree | None = None,
        spec: ToolchainSpec | None = None,
    ) -> Steps[Built]:
        """Without a `tree`, the kernel is a stored one, whose files are all that there is."""
        backend, identity = Target.parse(target).backend, fingerprint(kernel)
        if kernel.language == BINARY:
            from goldendb.worker.binaries import select_image

            kernel, build = yield from result_of(
                self._machine.pool(backend).submit(select_image, kernel, backend)
            )
            return Built(kernel, fingerprint([kernel, target, build]), build)
        toolchain = yield from result_of(self._machine.toolchain(kernel.language, backend, spec))
        digest = fingerprint([identity, target, toolchain.name, toolchain.goldendb, spec])
        sources = self.sources(tree) if tree else None
        request = _Request(digest, kernel, identity, target, spec, sources, toolchain)
        for key, build in () if self._cache.rebuild else find_builds(self.store, digest):
            # A damaged build is made again, and the store repairs its copy.
            with suppress(Damaged):
                if found := (yield from self._reuse(request, key, build)):
                    return found
        return (yield from self._compile(request, timeout))

    def _reuse(self, request: _Request, key: str, build: Build) -> Steps[Built | None]:
        if not (stored := build.dependencies):
            return None
        stored = replace(stored, lookups=self._fetched(stored.lookups), probes=self._fetched(stored.probes))
        lookups = decode_lookups(stored.lookups)
        try:
            kernel = (
                completed(request.kernel, lookups, request.sources) if request.sources else request.kernel
            )
        except CaseError:  # a header cannot be read, which only a compile can show to matter
            return None
        if request.identity_of(kernel) != stored.kernel:
            return None
        question = stored.probes, kernel.language, Target.parse(request.target).backend, request.spec
        # One at a time, as a check is far quicker than the start of another worker.
        while question not in self._tasks and self._checking and not self._checking.done():
            yield self._checking
        if question not in self._tasks:
            self._checking = self._task(question, tasks.answer_probes, *question, self._cache)
        if (yield from result_of(self._tasks[question])) != stored.answers:
            return None
        request.check_revision(lookups, stored.probes, has_failed=False)
        return Built(kernel, key, replace(fetched(build), dependencies=stored))

    def _compile(self, request: _Request, timeout: float) -> Steps[Built]:
        is_first, latest = False, request.kernel

        def start(kernel: Kernel) -> Future[Attempt]:
            nonlocal is_first, latest
            latest = kernel
            is_first = (key := (request.identity_of(kernel), request.target, request.spec)) not in self._tasks
            return self._task(
                key, tasks.attempt_compile, kernel, request.target, timeout, request.spec, self._cache
            )

        try:
            kernel, attempt, lookups = yield from compile_whole(request.kernel, request.sources, start)
        except WorkerLost as lost:
            if lost.stage != supervision.COMPILER:
                raise
            raise (yield from self._failure(request, latest, lost)) from None
        identity = request.identity_of(kernel)
        build = attempt.outcome
        request.check_revision(lookups, attempt.probes, has_failed=not isinstance(build, Build))
        if not isinstance(build, Build):
            raise (
                (yield from self._failure(request, kernel, build)) if isinstance(build, CaseError) else build
            )
        build = replace(build, spec=request.spec)
        if attempt.answers:
            found = Dependencies(
                request.digest, identity, encode_lookups(lookups), attempt.probes, attempt.answers
            )
            build = replace(build, dependencies=found)
        # A new key gives a new row, which the cache then offers first.
        is_apart = self._cache.rebuild or not build.dependencies
        key = fingerprint([request.digest, identity, build.dependencies, self._cache.batch * is_apart])
        return Built(kernel, key, build, compile_timings([build.seconds], "in-run") if is_first else ())

    def _failure(
        self, request: _Request, kernel: Kernel, error: CaseError | WorkerLost
    ) -> Steps[FailedBuild]:
        question = kernel, request.target, request.spec, self._cache
        commands = yield from result_of(self._machine.host.submit(tasks.describe_commands, *question))
        tried = replace(failed_build(request.toolchain, request.spec, error), commands=commands)
        return FailedBuild(
            str(error) if isinstance(error, WorkerLost) else _explained(error, kernel), kernel, tried
        )

    def _task(self, key: Hashable, function: Callable[..., T], *arguments: Any) -> Future[T]:
        """One for all the cases that need the same."""
        if key not in self._tasks:
            self._tasks[key] = self._machine.host.submit(function, *arguments)
            if len(self._tasks) > _REMEMBERED:
                del self._tasks[next(iter(self._tasks))]
        return self._tasks[key]


def failed_build(
    toolchain: ToolchainInfo, spec: ToolchainSpec | None, error: CaseError | WorkerLost
) -> Build:
    """What a run keeps of a compile that failed, so that the compiler can be named."""
    tried = Build(Blob(b""), toolchain.name, {}, "", {}, goldendb=toolchain.goldendb, spec=spec)
    if isinstance(error, WorkerLost):
        return replace(tried, failure="hung" if error.timed_out else "crashed", diagnostics=error.log)
    return replace(tried, failure="crashed" if isinstance(error, CompilerCrash) else "refused")


def compile_whole(
    guess: Kernel, sources: Sources | None, start: Callable[[Kernel], Future[Attempt]]
) -> Steps[tuple[Kernel, Attempt, dict[str, bool]]]:
    """Compiles until the tree has nothing more that the compiler looked for. Also gives the lookups of all rounds."""
    kernel, lookups = guess, dict[str, bool]()
    for _ in range(_MOST_ROUNDS):
        attempt = yield from result_of(start(kernel))
        lookups |= {path: found and lookups.get(path, True) for path, found in attempt.lookups.items()}
        if not sources or (whole := completed(guess, lookups, sources)) == kernel:
            return kernel, attempt, lookups
        kernel = whole
    raise CaseError(f"the compiler still asks for more files after {_MOST_ROUNDS} compiles")


def fetched(build: Build) -> Build:
    """With all that a launch needs in memory."""
    blobs = {name: getattr(build, name) for name in ("binary", "generated", "reflection")}
    return replace(build, **{name: in_memory(blob) for name, blob in blobs.items() if blob})


def _explained(error: CaseError, kernel: Kernel) -> str:
    try:
        if not kernel.is_shader:
            check_entries(kernel, str(error))
    except CaseError as misspelt:
        return str(misspelt)
    if "Unresolved extern function" in str(error):
        return f"{error}\nAdd the file that defines it to `link`"
    texts = {name: blob for name, blob in kernel.files.items() if not blob.data.startswith(_OF_LIBRARIES)}
    blamed = (name for name, blob in texts.items() if name in str(error) and b"\0" in blob.data)
    if name := next(blamed, None):
        return f"{name} contains NUL bytes, as UTF-16 text does. Save it as UTF-8"
    return str(error)


def compile_timings(samples: list[dict[str, float]], method: str) -> tuple[Timing, ...]:
    """The whole, and each stage where there are several."""
    stages = list(samples[0]) if len(samples[0]) > 1 else []
    return (
        Timing("compile", method, tuple(sum(sample.values()) for sample in samples)),
        *(Timing(f"compile.{stage}", method, tuple(sample[stage] for sample in samples)) for stage in stages),
    )
