"""What a run is held against."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec

from goldendb.compare.golden import input_digests
from goldendb.model.build import Build
from goldendb.model.case import Case
from goldendb.model.outcome import Finding, Output
from goldendb.runner.project import Project
from goldendb.store import Store, approvals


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
    golden: Golden | None = None
    speed: SpeedBaseline | None = None  # the newest approval of output or of speed
    known_failure: KnownFailure | None = None  # unless an output was approved after it


class Baselines(Protocol):
    def lookup(self, name: str, target: str) -> Standing:
        """Raises `Damaged` unless the outputs are whole."""


class ApprovedRuns:
    """The baselines that the database's log of approvals gives."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def lookup(self, name: str, target: str) -> Standing:
        rows = approvals.standing(self._store, name, target)
        golden, speed, verdict = (
            next((row for row in rows if row.kind in kinds), None)
            for kinds in (["output"], ["output", "speed"], ["output", "known-failure"])
        )
        return Standing(
            self._golden(golden) if golden else None,
            self._speed(speed) if speed else None,
            self._known_failure(verdict) if verdict and verdict.kind == "known-failure" else None,
        )

    def _outputs(self, row: Any) -> tuple[Output, ...]:
        return self._store.load(row.outputs_document, tuple[Output, ...], eager=True)

    def _golden(self, row: Any) -> Golden:
        def inputs() -> dict[str, str]:
            return input_digests(self._store.load(row.case_document, Case))

        return Golden(row.run, row.inputs_digest, self._outputs(row), inputs)

    def _known_failure(self, row: Any) -> KnownFailure:
        findings = msgspec.json.decode(row.findings, type=tuple[Finding, ...])
        return KnownFailure(row.run, row.why, row.inputs_digest, self._outputs(row), findings)

    def _speed(self, row: Any) -> SpeedBaseline:
        def load(_: Case) -> tuple[Case, Build | None]:
            build = self._store.load(row.build_document, Build, eager=True) if row.build_document else None
            return self._store.load(row.case_document, Case, eager=True), build

        return SpeedBaseline(
            row.run, row.inputs_digest, row.code_digest, row.median, row.method, row.device, load
        )


def baselines_for(store: Store, project: Project) -> Baselines:
    return ApprovedRuns(store)
