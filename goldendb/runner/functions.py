"""Runs a function case: calls it in a worker for users' code, and proves and times its recording in another."""

import posixpath
from dataclasses import dataclass, replace

from msgspec import structs

from goldendb.compilers.workspace import write_sources
from goldendb.formats.sources import Sources
from goldendb.model.blob import fingerprint
from goldendb.model.build import Build
from goldendb.model.case import Case
from goldendb.model.errors import CaseError, GoldenDBError, StoreError
from goldendb.model.kernel import Kernel, kept_of
from goldendb.model.outcome import Finding
from goldendb.model.recording import Recording, Region
from goldendb.pool.machine import Machine
from goldendb.pool.steps import Steps, result_of
from goldendb.worker import tasks
from goldendb.worker.functions import Called, call_function
from goldendb.worker.functions.files import Home

# Larger memory from before the call is most often a workspace, so it is first tried as zeros.
_SMALL_BYTES, _MOST_BYTES = 64 << 10, 256 << 20


@dataclass(frozen=True)
class FunctionRunner:
    machine: Machine
    backend: str
    batch: str
    sources: Sources | None  # None for a stored case
    timeout: float
    launches: int
    timed: bool

    def trial(self, case: Case, kernel: Kernel, build: Build) -> Steps[tuple[tasks.Trial, Kernel, Build]]:
        """A function that runs in place gets its files and its build from having run."""
        home = self._home(kernel)
        called = yield from self._call(case, build, home, _SMALL_BYTES)
        trial = called.trial
        if called.recording is not None:
            trial = yield from self._with_recording(called, case, build, home)
        if kernel.runs_in_place:
            kernel = _with_files(kernel, called.files, self.sources) if self.sources else kernel
            build = structs.replace(
                build, toolchain=called.toolchain, machine_code=fingerprint([kernel.hash, called.toolchain])
            )
        return trial, kernel, build

    def _call(self, case: Case, build: Build, home: Home | None, most_bytes: int) -> Steps[Called]:
        is_old = bool(home and (home.mirror or not self.sources))
        pool = self.machine.function_pool(self.backend, case.kernel.language + " of a revision" * is_old)
        arguments = case, build, self.backend, home, self.timeout, self.launches, self.timed, most_bytes
        return (yield from result_of(pool.submit(call_function, *arguments)))

    def _with_recording(
        self, called: Called, case: Case, build: Build, home: Home | None
    ) -> Steps[tasks.Trial]:
        """Whatever goes wrong here costs the speed verdict alone."""
        trial, recording = called.trial, called.recording
        try:
            if isinstance(recording, Recording):
                try:
                    return (yield from self._proven(trial, recording))
                except GoldenDBError:
                    if not any(map(_may_lack_contents, recording.regions)):
                        raise
                recording = (yield from self._call(case, build, home, _MOST_BYTES)).recording
            if isinstance(recording, Recording):
                return (yield from self._proven(trial, recording))
            reason = recording or "it failed when it was called again"
        except StoreError:
            raise
        except GoldenDBError as error:
            reason = f"its recording does not reproduce its outputs: {error}"
        warning = Finding("warning", "execution", f"it is not timed, since {reason}")
        return replace(trial, findings=(*trial.findings, warning))

    def _proven(self, trial: tasks.Trial, recording: Recording) -> Steps[tasks.Trial]:
        plan = structs.replace(trial.plan, recording=recording)
        if not recording.steps:
            return replace(trial, plan=plan)
        arguments = trial.case, recording, trial.outputs, self.backend, self.timeout, self.timed
        repeated = yield from result_of(self.machine.pool(self.backend).submit(tasks.prove, *arguments))
        warnings = [f for f in repeated.findings if (f.verdict, f.check) == ("warning", "execution")]
        return replace(trial, plan=plan, timings=repeated.timings, findings=(*trial.findings, *warnings))

    def _home(self, kernel: Kernel) -> Home | None:
        if not kernel.runs_in_place:
            return None
        if sources := self.sources:
            main = posixpath.normpath(posixpath.join(sources.root, kernel.base, kernel.main))
            mirror = sources.tree.overlay.mirror if sources.tree.overlay else ""
            return Home(main, sources.root, sources.top, mirror, batch=self.batch)
        # The folder stays, since a worker is replaced once a file that it has loaded is gone.
        if not (folder := self.machine.scratch / fingerprint(kernel)).exists():
            folder.mkdir()
            write_sources(kernel, folder)
        parents = {
            parent for name in kernel.files if name.endswith(".py") for parent in (folder / name).parents
        }
        inner = (p for p in parents if p.is_relative_to(folder) and not (p / "__init__.py").exists())
        return Home(
            str(folder / kernel.main), str(folder), str(folder), folders=tuple(map(str, sorted(inner)))
        )


def _may_lack_contents(region: Region) -> bool:
    return region.size > _SMALL_BYTES and not (region.is_fresh or region.contents or region.variable)


def _with_files(kernel: Kernel, used: dict[str, str], sources: Sources) -> Kernel:
    """Raises `CaseError` unless what ran is what the tree holds."""
    main = posixpath.normpath(posixpath.join(sources.root, kernel.base, kernel.main))
    files = {main: kernel.files[kernel.main]}
    for path, digest in used.items():
        located = sources.locate(path)
        blob = sources.resolve(located).kind == "file" and kept_of(sources.read(located).data)
        if not blob or blob.digest != digest:
            name, overlay = posixpath.relpath(located, sources.root), sources.tree.overlay
            raise CaseError(
                f"it used the work tree's {name}, which differs at {overlay.name}"
                if overlay
                else f"the {name} that it used differs from the project's. The file may have just "
                "changed, or a cluster worker may have a different copy"
            )
        files[located] = blob
    # A package's modules need the folder that holds it.
    folders = [posixpath.dirname(path) for path in files]
    folders += [posixpath.dirname(posixpath.dirname(path)) for path in files if path.endswith("/__init__.py")]
    base = posixpath.commonpath(folders)
    return structs.replace(
        kernel,
        main=posixpath.relpath(main, base),
        files={posixpath.relpath(path, base): files[path] for path in sorted(files)},
        base="" if base == sources.root else posixpath.relpath(base, sources.root),
    )
