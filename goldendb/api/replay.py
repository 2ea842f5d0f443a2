"""Repeats a stored run, and says whether it came out the same."""

from dataclasses import dataclass
from typing import Literal

from goldendb.api.session import Session
from goldendb.compare.golden import differences, staleness
from goldendb.model.errors import Unsupported, UsageError
from goldendb.model.run import Run, short
from goldendb.pool.machine import Machine
from goldendb.runner.replay import device_for, replay, stored_case
from goldendb.runner.sanitizing import COVERAGE, Sanitize, is_checked_on_cpu
from goldendb.triage.layers import conclusion, layers
from goldendb.worker.sanitizer import ToolReport, find_sanitizer, sanitize


@dataclass(frozen=True)
class Replayed:
    original: Run
    run: Run
    reports: list[ToolReport]
    is_sanitized: bool  # on request, so that its findings count

    @property
    def agreement(self) -> Literal["same", "close", "different", "incomparable"]:
        """`close` is within the tolerances. A run that crashed has nothing to compare."""
        case, before, after = self.run.case, self.original.outputs, self.run.outputs
        if case is None or before is None or after is None:
            return "incomparable"
        if before == after:
            return "same"
        return (
            "different" if staleness({}, before, {}, after) or differences(case, before, after) else "close"
        )

    @property
    def why(self) -> str:
        """What differs between the two, other than their outputs."""
        return conclusion(layers(self.original, self.run))

    @property
    def succeeded(self) -> bool:
        failed_checks = {f.check for f in self.run.findings if f.verdict != "warning"}
        if any(r.findings for r in self.reports) or (self.is_sanitized and "sanitizer" in failed_checks):
            return False
        return self.run.outputs is not None and self.agreement != "different"


def replay_run(
    session: Session,
    run_id: str,
    backend: str | None,
    rebuild: bool,
    sanitized: bool,
    toolchain: str | None = None,
) -> Replayed:
    original = session.run(run_id)
    spec = session.project.toolchain(toolchain) if toolchain else None
    rebuild = rebuild or bool(spec)
    timeout = stored_case(original).timeout or session.project.settings.timeout
    # compute-sanitizer is run apart, for its whole log.
    uses_tool = sanitized and (backend or original.device.backend) == "cuda"
    if uses_tool:
        find_sanitizer()
    depth: Sanitize = "full" if sanitized and not uses_tool else "usual" if original.sanitizer_key else "off"
    with Machine(1) as machine:
        device = device_for(machine, original, backend, rebuild)
        if depth == "full" and not is_checked_on_cpu(stored_case(original), device):
            raise UsageError(f"{COVERAGE}. Add --backend cuda")
        run = replay(session.goldens, machine, original, device, rebuild or bool(backend), depth, spec)
    if run.verdict == "skip":
        raise Unsupported(f"{run.name} cannot run here: {run.reason}")
    if not (uses_tool and run.case and run.build and run.plan):
        return Replayed(original, run, [], sanitized)
    if not run.case.kernel.is_function:
        return Replayed(original, run, sanitize(run.case, run.build, timeout), True)
    if not run.recording:
        raise UsageError(f"--sanitize checks a function's recording, and {short(original.id)} has none")
    return Replayed(original, run, sanitize(run.case, run.recording, timeout), True)
