"""What a run is held against."""

import statistics
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from goldendb.compare.golden import input_digests
from goldendb.model.blob import Blob
from goldendb.model.build import Build
from goldendb.model.case import Case
from goldendb.model.outcome import NO_GOLDEN, Finding, Output
from goldendb.model.run import ApprovalKind, Batch, Run
from goldendb.project import Project
from goldendb.store import Store, approvals
from goldendb.store.folder import GoldensFolder
from goldendb.store.folder.records import Entry, Place, Record
from goldendb.store.runs import renamed
from goldendb.store.schema import WHOLE


@dataclass(frozen=True)
class Golden:
    run: str
    inputs_digest: str
    outputs: tuple[Output, ...]
    inputs: Callable[[], dict[str, str]]  # the digest of each, which is wanted only once they differ


@dataclass(frozen=True)
class KnownFailure:
    run: str
    why: str
    inputs_digest: str
    outputs: tuple[Output, ...]
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class SpeedBaseline:
    run: str
    inputs_digest: str
    code_digest: str | None
    seconds: float | None  # its median, and how and where that was taken
    method: str | None
    device: str | None
    # Given today's case, which has the same inputs: the baseline's own, and its build unless that must be made again.
    load: Callable[[Case], tuple[Case, Build | None]]


@dataclass(frozen=True)
class Standing:
    absence: str = field(default=NO_GOLDEN, kw_only=True)  # what to say if there is none
    golden: Golden | None = None
    speed: SpeedBaseline | None = None  # the newest approval of output or of speed
    known_failure: KnownFailure | None = None  # unless an output was approved after it


class Decision(NamedTuple):
    kind: ApprovalKind
    run: str
    scope: str  # a target, a backend or `any`


class Baselines(ABC):
    """Each role goes to the first approval of its kinds: of the most exact scope, and within that the newest."""

    def lookup(self, name: str, target: str) -> Standing:
        """Raises `Damaged` unless the outputs are whole."""
        entries = self._entries(name, target)
        golden, speed, verdict = (
            next(((decision, entry) for decision, entry in entries if decision.kind in kinds), None)
            for kinds in (["output"], ["output", "speed"], ["output", "known-failure"])
        )
        return Standing(
            self._golden(golden[1]) if golden else None,
            self._speed(speed[1], target) if speed else None,
            self._known_failure(verdict[1]) if verdict and verdict[0].kind == "known-failure" else None,
        )

    def decisions(self, name: str, target: str) -> list[Decision]:
        """Those that serve the target, in the order in which they count."""
        return [decision for decision, _ in self._entries(name, target)]

    @abstractmethod
    def _entries(self, name: str, target: str) -> list[tuple[Decision, Any]]: ...

    @abstractmethod
    def _golden(self, entry: Any, /) -> Golden: ...

    @abstractmethod
    def _speed(self, entry: Any, target: str, /) -> SpeedBaseline | None: ...

    @abstractmethod
    def _known_failure(self, entry: Any, /) -> KnownFailure: ...


class ApprovedRuns(Baselines):
    """The baselines that the database's log of approvals gives."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def _entries(self, name: str, target: str) -> list[tuple[Decision, Any]]:
        rows = approvals.standing(self._store, name, target)
        return [(Decision(row.kind, row.run, row.target), row) for row in rows]

    def _outputs(self, row: Any) -> tuple[Output, ...]:
        return self._store.load(row.outputs_document, tuple[Output, ...], eager=True)

    def _golden(self, row: Any) -> Golden:
        def inputs() -> dict[str, str]:
            return input_digests(self._store.load(row.case_document, Case))

        return Golden(row.run, row.inputs_digest, self._outputs(row), inputs)

    def _known_failure(self, row: Any) -> KnownFailure:
        findings = msgspec.json.decode(row.findings, type=tuple[Finding, ...])
        return KnownFailure(row.run, row.why, row.inputs_digest, self._outputs(row), findings)

    def _speed(self, row: Any, target: str) -> SpeedBaseline | None:
        def load(today: Case) -> tuple[Case, Build | None]:
            case = self._store.load(row.case_document, Case, eager=True)
            if row.kept != WHOLE or row.run_target != target or not row.build_document:
                return _with_inputs_of(today, case), None
            return case, self._store.load(row.build_document, Build, eager=True)

        if not _same_backend(row.run_target, target):
            return None
        return SpeedBaseline(
            row.run, row.inputs_digest, row.code_digest, row.median, row.method, row.device, load
        )


@dataclass
class _Recorded:
    """An entry of a record, whose run is read once."""

    store: Store
    entry: Entry
    record: Record
    place: Place

    @cached_property
    def run(self) -> Run:
        snapshot = self.place.snapshot(self.entry)
        run = renamed(snapshot.run, self.record.case, self.record.file)

        def whole() -> tuple[Batch, Run]:
            self.place.verify(self.entry)
            return snapshot.batch, run

        self.store.companions[run.id] = whole  # so that `diff` and its like need only the database
        return run

    @property
    def outputs(self) -> tuple[Output, ...]:
        return tuple(
            replace(o, data=_in_memory(o.data), unwritten=o.unwritten and _in_memory(o.unwritten))
            for o in self.run.outputs or ()
        )


class RecordedGoldens(Baselines):
    """The baselines that a goldens folder gives."""

    def __init__(self, store: Store, folder: GoldensFolder) -> None:
        self._store, self._folder = store, folder

    def _entries(self, name: str, target: str) -> list[tuple[Decision, _Recorded]]:
        return [
            (Decision(entry.kind, entry.run, record.target), _Recorded(self._store, entry, record, place))
            for entry, record, place in self._folder.entries(name, approvals.scopes_of(target))
        ]

    def _golden(self, found: _Recorded) -> Golden:
        run = found.run
        return Golden(
            run.id, found.entry.inputs, found.outputs, lambda: input_digests(run.case) if run.case else {}
        )

    def _known_failure(self, found: _Recorded) -> KnownFailure:
        return KnownFailure(
            found.run.id, found.entry.why, found.entry.inputs, found.outputs, found.run.findings
        )

    def _speed(self, found: _Recorded, target: str) -> SpeedBaseline | None:
        run, timing = found.run, found.run.timing()
        if not _same_backend(run.device.target, target):
            return None

        def load(today: Case) -> tuple[Case, Build | None]:
            assert run.case
            files = {path: _in_memory(blob) for path, blob in run.case.kernel.files.items()}
            return _with_inputs_of(
                today, replace(run.case, kernel=replace(run.case.kernel, files=files))
            ), None

        seconds, method = (statistics.median(timing.seconds), timing.method) if timing else (None, None)
        return SpeedBaseline(
            run.id, found.entry.inputs, run.code_digest, seconds, method, run.device.name, load
        )


def _same_backend(first: str, second: str) -> bool:
    """Another backend's golden says nothing of speed, and its options may not even build here."""
    return first.partition("/")[0] == second.partition("/")[0]


def _in_memory(blob: Blob) -> Blob:
    loaded = Blob(blob.data)
    loaded.digest = blob.digest
    return loaded


def _with_inputs_of(today: Case, case: Case) -> Case:
    buffers = (replace(b, contents=today.buffer(b.name).contents) if b.contents else b for b in case.buffers)
    return replace(case, buffers=tuple(buffers), bindings=today.bindings)


def goldens_folder(project: Project) -> GoldensFolder | None:
    name = project.settings.goldens
    return GoldensFolder(project.root / name, name) if name else None


def baselines_for(store: Store, project: Project) -> Baselines:
    folder = goldens_folder(project)
    return RecordedGoldens(store, folder) if folder else ApprovedRuns(store)
