"""What a run is compared with."""

import statistics
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from goldendb.model.blob import in_memory, verified
from goldendb.model.build import Build
from goldendb.model.case import Case
from goldendb.model.device import DeviceInfo
from goldendb.model.outcome import NO_GOLDEN, Finding, Output
from goldendb.model.recording import Recording
from goldendb.model.run import ApprovalKind, Run
from goldendb.model.targets import Target
from goldendb.pool.steps import Steps


class Facts(NamedTuple):
    """What is known of a baseline's run without its payloads."""

    target: str
    device: str
    inputs_digest: str | None
    code_digest: str | None
    findings: tuple[Finding, ...]
    seconds: float | None  # its median, and how that was taken
    method: str | None


@dataclass
class Baseline(ABC):
    """A run in the role that an approval gave it. Its parts are read on demand, and may raise `Damaged`."""

    kind: ApprovalKind
    name: str  # that it was approved under
    scope: str
    run: str
    why: str
    at: datetime

    @property
    @abstractmethod
    def facts(self) -> Facts: ...

    def outputs(self) -> tuple[Output, ...]:
        """With their bytes verified."""
        return self._verified_outputs

    @cached_property
    def _verified_outputs(self) -> tuple[Output, ...]:
        return tuple(
            replace(o, data=verified(o.data), unwritten=o.unwritten and verified(o.unwritten))
            for o in self._stored_outputs()
        )

    @abstractmethod
    def _stored_outputs(self) -> tuple[Output, ...]: ...

    @abstractmethod
    def case(self) -> Case:
        """The bytes of its inputs may be absent."""

    @abstractmethod
    def build(self) -> Build | None:
        """None where the binary is not kept."""

    @abstractmethod
    def recording(self) -> Recording | None: ...

    def recorded_build(self) -> Build | None:
        """Its binary may be absent."""
        return self.build()

    def contender(self, today: Case, target: str) -> tuple[Case, Build | None]:
        """For a rematch: its case with today's inputs, which are the same, and its build if that loads here."""
        case = self.case()
        buffers = (
            replace(b, contents=today.buffer(b.name).contents) if b.contents else b for b in case.buffers
        )
        kernel = replace(
            case.kernel, files={path: in_memory(blob) for path, blob in case.kernel.files.items()}
        )
        case = replace(case, kernel=kernel, buffers=tuple(buffers), bindings=today.bindings, expectations=())
        return case, self.build() if self.facts.target == target else None

    def is_launched_as(self, run: Run) -> bool:
        """Whether all that a param can set is the same."""

        def settings(case: Case) -> tuple[object, ...]:
            return case.kernel.main, case.kernel.options, case.kernel.linked, case.launches

        has_same_inputs = self.facts.inputs_digest == run.inputs_digest
        return has_same_inputs and run.case is not None and settings(self.case()) == settings(run.case)


@dataclass
class RunBaseline(Baseline):
    """A baseline whose whole run is at hand: from a goldens folder, or just made from a revision."""

    load: Callable[[], Run]
    has_binary: bool

    @staticmethod
    def of(run: Run) -> "RunBaseline":
        return RunBaseline(
            "output", run.name, run.device.target, run.id, "", run.finished_at, lambda: run, True
        )

    @cached_property
    def _run(self) -> Run:
        return self.load()

    @cached_property
    def facts(self) -> Facts:
        run, timing = self._run, self._run.timing()
        timed = (statistics.median(timing.seconds), timing.method) if timing else (None, None)
        return Facts(
            run.device.target, run.device.name, run.inputs_digest, run.code_digest, run.findings, *timed
        )

    def _stored_outputs(self) -> tuple[Output, ...]:
        return self._run.outputs or ()

    def case(self) -> Case:
        assert self._run.case
        return self._run.case

    def build(self) -> Build | None:
        return self._run.build if self.has_binary else None

    def recorded_build(self) -> Build | None:
        return self._run.build

    def recording(self) -> Recording | None:
        return self._run.recording


@dataclass(frozen=True)
class Standing:
    """The baselines of one case on one target."""

    golden: Baseline | None = None
    speed: Baseline | None = None  # the newest approval of output or of speed
    known_failure: Baseline | None = None  # unless an output was approved after it
    absence: Finding = NO_GOLDEN  # what a run gets if there is no golden
    warnings: tuple[Finding, ...] = ()  # of what a comparison with the golden leaves out

    @staticmethod
    def of(entries: Sequence[Baseline]) -> "Standing":
        """Each role goes to the first entry that can fill it."""
        golden, speed, verdict = (
            next((entry for entry in entries if entry.kind in kinds), None)
            for kinds in (["output"], ["output", "speed"], ["output", "known-failure"])
        )
        return Standing(golden, speed, verdict if verdict is not golden else None)

    def speed_on(self, backend: str) -> Baseline | None:
        """Another backend's golden says nothing of speed, and its options may not even build here."""
        return self.speed if self.speed and Target.parse(self.speed.facts.target).backend == backend else None


class Baselines(Protocol):
    """What the runner needs of the log, a folder or a revision."""

    def standing(self, run: Run) -> Steps[Standing]:
        """For a run that has outputs."""

    def skipped(self, run: Run) -> Steps[Finding | None]:
        """What it means that this run was skipped, if there was something to compare it with."""

    def has_cases(self, path: str, device: DeviceInfo) -> bool:
        """Whether a file has had any that could be compared."""

    def copy_into_history(self, runs: Sequence[Run]) -> None:
        """Stores the baselines of these runs, so that `diff` and its like need only the database."""
