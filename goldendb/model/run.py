"""What the database remembers: batches, runs and decisions."""

import secrets
import statistics
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Literal

from msgspec.structs import replace

from goldendb.model.base import Data
from goldendb.model.blob import fingerprint
from goldendb.model.build import Build
from goldendb.model.case import Case
from goldendb.model.device import DeviceInfo
from goldendb.model.outcome import MEMORY_CHECKS, Difference, Finding, Output, Timing, Verdict
from goldendb.model.plan import Plan
from goldendb.model.recording import Recording

SHORT_ID = 10  # hex digits on screen: among a million runs, one in a million is ambiguous

ApprovalKind = Literal["output", "speed", "known-failure"]
Action = Literal["approve", "reject", "prune", "mv", "undo"]


def new_id() -> str:
    return secrets.token_hex(16)


def short(identifier: str) -> str:
    return identifier[:SHORT_ID]


def spelled_labels(labels: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in sorted(labels.items()))


def now() -> datetime:
    return datetime.now(UTC)


class Batch(Data, frozen=True):
    """The runs of one invocation."""

    id: str
    # run, compile, replay or bisect; `against` for the runs that stand in for goldens, `golden` for a folder's
    command: str
    started_at: datetime
    host: str
    version: str  # of goldendb
    git_commit: str | None = None
    git_branch: str | None = None
    git_dirty: bool | None = None
    against: str | None = None  # the commit that its runs were compared with, in place of the goldens
    finished: bool = True  # false while it runs, and for good if it was interrupted
    labels: dict[str, str] = {}  # noqa: RUF012 (the user's, such as the commit of the compiler under test)
    against_toolchain: str | None = None  # the name of the one that its runs were compared with, likewise

    @property
    def is_against(self) -> bool:
        """Whether something else stood in for the goldens."""
        return bool(self.against or self.against_toolchain)


class Speed(Data, frozen=True):
    """A run's time over its baseline's."""

    verdict: Literal["same", "slower", "faster", "unsure"]
    baseline: str  # a run's id
    ratio: float | None = None  # with its confidence interval, where the two were timed side by side
    low: float | None = None
    high: float | None = None
    note: str = ""

    def __str__(self) -> str:
        if self.ratio is None or self.low is None or self.high is None:
            return f"{self.verdict}: {self.note}"
        change = f"{self.ratio - 1:+.1%} (from {self.low - 1:+.1%} to {self.high - 1:+.1%})"
        return f"{self.verdict}: {change} against {short(self.baseline)}" + (
            f"; {self.note}" * bool(self.note)
        )


class Run(Data, frozen=True):
    """One case on one device. What is optional is absent where the run did not get that far."""

    id: str
    batch: str
    name: str  # the case's
    path: str
    device: DeviceInfo
    finished_at: datetime
    verdict: Verdict
    reason: str = ""
    findings: tuple[Finding, ...] = ()
    expectation: Literal["met", "unmet", "none"] = "none"
    kernel_hash: str | None = None
    case: Case | None = None  # with its inputs as bytes
    build_key: str | None = None
    build: Build | None = None
    plan: Plan | None = None
    inputs_digest: str | None = None
    outputs: tuple[Output, ...] | None = None
    repeat_outputs: tuple[Output, ...] | None = None  # of a flaky run: those of the launch that disagreed
    log: str = ""  # what the kernel printed
    timings: tuple[Timing, ...] = ()
    golden: str | None = None  # the id of the run that it was compared with
    known_failure: str | None = None  # likewise
    differences: tuple[Difference, ...] = ()
    speed: Speed | None = None
    sanitizer_key: str | None = None  # a digest of what its sanitizer has checked
    compile_speed: Speed | None = None  # against another toolchain

    @property
    def failed_checks(self) -> list[Finding]:
        """What is wrong with it, whatever its golden holds."""
        return [finding for finding in self.findings if finding.verdict in ("fail", "flaky")]

    @property
    def fails_memory_check(self) -> bool:
        return any(finding.check in MEMORY_CHECKS for finding in self.failed_checks)

    @property
    def is_built(self) -> bool:
        return bool(self.build and not self.build.failure)

    @property
    def gave_outputs(self) -> bool:
        """Whether its launches ended. Unlike `outputs`, this is known without the payloads."""
        stops = ("skip", "error", "crash", "timeout")
        return not any(f.verdict in stops and f.check not in ("golden", "database") for f in self.findings)

    @property
    def has_golden_warning(self) -> bool:
        return any(finding.is_golden_warning for finding in self.findings)

    @property
    def is_pending(self) -> bool:
        """Whether its verdict asks for an approval."""
        return self.label in ("new", "diff", "stale", "slower")

    @property
    def outlasts_approval(self) -> bool:
        """Whether its case fails again even with this run as its golden."""
        is_declared = self.verdict == "xpass" and self.known_failure is None
        return is_declared or (self.verdict != "xfail" and bool(self.failed_checks))

    @property
    def needs_attention(self) -> bool:
        return self.label not in ("pass", "skip", "xfail")

    @property
    def label(self) -> str:
        """Its verdict, or `slower` for a pass that is."""
        return "slower" if self.verdict == "pass" and self.slowdown else self.verdict

    @property
    def slowdown(self) -> Speed | None:
        """Of its launches, or else of its compile."""
        return next((s for s in (self.speed, self.compile_speed) if s and s.verdict == "slower"), None)

    @property
    def speed_lines(self) -> list[str]:
        """What is worth saying of its speeds, a slowdown first."""
        speeds = [("", self.speed), ("compile time ", self.compile_speed)]
        if self.slowdown is self.compile_speed:
            speeds.reverse()
        return [
            f"{label}{speed}" for label, speed in speeds if speed and (speed.verdict != "same" or speed.note)
        ]

    @property
    def why(self) -> str:
        """The reason for its label."""
        return self.reason or next((line for line in self.speed_lines if not line.startswith("same")), "")

    def without_payloads(self) -> "Run":
        return replace(self, case=None, build=None, plan=None, outputs=None, repeat_outputs=None, log="")

    @property
    def code_digest(self) -> str | None:
        """Equal for runs that execute the same instructions in the same launches."""
        if not (self.build and self.plan):
            return None
        if self.plan.recording:
            return self.plan.recording.digest
        # A symbol's name may change with the file's, and says nothing of speed.
        return fingerprint([self.build.machine_code, [replace(d, symbol="") for d in self.plan.dispatches]])

    @property
    def recording(self) -> Recording | None:
        return self.plan.recording if self.plan else None

    def timing(self, metric: str = "run") -> Timing | None:
        return next((timing for timing in self.timings if timing.metric == metric), None)

    def median_seconds(self, metric: str = "run") -> float | None:
        timing = self.timing(metric)
        return statistics.median(timing.seconds) if timing else None


class Decision(Data, frozen=True):
    """One command that changed the goldens, which `undo` takes back whole."""

    id: str
    at: datetime
    who: str
    why: str
    action: Action
    in_folder: bool
    git_branch: str | None  # or else the commit
    undoes: str | None = None


class Approval(Data, frozen=True):
    """An entry of the append-only log."""

    id: str
    decision: str  # its id; empty for an entry that is read from a goldens folder
    at: datetime
    who: str
    why: str
    kind: ApprovalKind
    name: str  # the case's
    path: str
    target: str  # its scope: a target, a backend or `any`
    run: str
    supersedes: str | None = None  # the entry of this kind that stood before
    undoes: str | None = None
