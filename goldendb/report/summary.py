"""Summarizes a batch: one line per run, the totals, and the command to type next."""

import dataclasses
from collections import Counter
from collections.abc import Container, Sequence
from typing import TYPE_CHECKING, Any, get_args

import click
import msgspec

from goldendb.model.case import Unchecked
from goldendb.model.device import DeviceInfo
from goldendb.model.hints import command
from goldendb.model.outcome import COLLECTED, NO_GOLDEN, Verdict
from goldendb.model.run import Batch, Run, short
from goldendb.model.text import listed
from goldendb.report.rivals import compile_time
from goldendb.report.text import coloured, counted, duration, indented, safe

if TYPE_CHECKING:
    from goldendb.triage.status import Status

UNFINISHED = "this batch was interrupted, or is still running, so cases may be missing from it"

_REASON_LINES, _SANITIZER_FINDINGS = 12, 4
_VERDICTS = sorted(get_args(Verdict), key=lambda verdict: (verdict != "pass", verdict != "new"))


def device_line(device: DeviceInfo) -> str:
    return safe(f"{device.target}: {device.name}" + (f", {device.driver}" if device.driver else ""))


def run_lines(run: Run, with_backend: bool = False) -> list[str]:
    label = run.label
    name = safe(run.name) + (f" ({run.device.backend})" if with_backend else "")
    lines = [
        f"{coloured(label, 7)} {short(run.id)}  {name}  {click.style(duration(run.median_seconds()), dim=True)}".rstrip()
    ]
    if run.verdict in ("xfail", "xpass"):
        lines += indented(run.reason, 8, _REASON_LINES)
    # One missing barrier can race on dozens of pairs of lines.
    unshown = [f for f in run.findings if f.check == "sanitizer"][_SANITIZER_FINDINGS:]
    for finding in run.findings if run.verdict != "xfail" else ():
        if unshown and finding == unshown[0]:
            lines += indented(
                f"and {len(unshown)} more from the sanitizer. See: {command(f'show {short(run.id)}')}", 8
            )
        if finding != NO_GOLDEN and finding not in unshown:
            is_plain = finding.verdict == run.verdict or finding.check == "toolchain"
            prefix = "" if is_plain else f"{finding.verdict}: "
            lines += indented(prefix + finding.message, 8, _REASON_LINES)
    return lines + [line for text in run.speed_lines for line in indented(text, 8)]


def totals(runs: Sequence[Run]) -> str:
    verdicts = Counter(run.verdict for run in runs)
    parts = [f"{verdicts[verdict]:,} {coloured(verdict)}" for verdict in _VERDICTS if verdicts[verdict]]
    text = f"{counted(len(runs), 'run')}: {', '.join(parts)}"
    for label, speeds in (("", [r.speed for r in runs]), ("compile time ", [r.compile_speed for r in runs])):
        counts = Counter(speed.verdict for speed in speeds if speed)
        if notable := [f"{counts[v]:,} {coloured(v)}" for v in ("slower", "faster", "unsure") if counts[v]]:
            text += f"; {label}{', '.join(notable)}"
    return text


def warnings_about(batch: Batch, runs: Sequence[Run] = ()) -> list[str]:
    """What a reader must know before trusting a batch's verdicts."""
    warnings = [] if batch.finished else [UNFINISHED]
    if skipped := [run.name for run in runs if run.verdict == "skip" and run.has_golden_warning]:
        warnings.append(f"these cases have a golden but were skipped: {listed(list(dict.fromkeys(skipped)))}")
    return list(map(_warning, warnings))


def status_warnings(status: "Status") -> list[str]:
    """Returns the batch's warnings, including those about what has changed since it ran."""
    warnings = []
    if status.batch.is_against:
        warnings.append(against_text(status.batch))
    if status.outdated:
        warnings.append(
            f"the goldens have changed since {counted(status.outdated, 'run')} of this batch ran. "
            f"To run those cases again: {command('run PATH --last-failed')}"
        )
    if failing := [r.name for r in status.runs if r.outlasts_approval and status.decision(r) == "approved"]:
        warnings.append(
            f"approved, but still failing a check or marked as expected to fail: {listed(failing)}"
        )
    return [*warnings_about(status.batch, status.runs), *map(_warning, warnings)]


def against_text(batch: Batch) -> str:
    other = f"revision {short(batch.against)}" if batch.against else f"toolchain {batch.against_toolchain}"
    return f"this batch was compared with the {other}, and not with the goldens"


def _warning(text: str) -> str:
    return f"{coloured('warning')}: {safe(text)}"


def next_steps(runs: Sequence[Run], unapprovable: Container[str] = (), batch_flag: str = "") -> list[str]:
    """Suggests commands for runs that are not yet approved. It suggests no approval of the ids in `unapprovable`."""
    runs = [run for run in runs if COLLECTED not in run.findings]
    broken = [r for r in runs if r.verdict in ("error", "crash", "timeout", "fail", "flaky")]
    changed = [r for r in runs if r.verdict in ("diff", "stale")]
    sound = [r for r in runs if r.is_pending and not r.failed_checks and r.id not in unapprovable]
    moved = [r for r in sound if r.verdict != "new"]
    steps = []
    if len(broken) + len(changed) > 1:
        steps.append((f"triage{batch_flag}", "group them by cause"))
    if broken:
        steps.append((f"show {short(broken[0].id)}", "see what went wrong"))
    if changed:
        steps.append((f"diff {short(changed[0].id)}", "see what changed"))
        steps.append((f"explain {short(changed[0].id)}", "see why"))
    if moved:
        steps.append(
            (
                f"approve {short(moved[0].id)}",
                "accept the change" + f" (or --all{batch_flag})" * (len(moved) > 1),
            )
        )
    if fixed := next(
        (r for r in runs if r.verdict == "xpass" and r.known_failure and r.id not in unapprovable), None
    ):
        steps.append((f"approve {short(fixed.id)}", "confirm the fix"))
    if count := len(sound) - len(moved):
        steps.append((f"approve --new{batch_flag}", f"make {counted(count, 'new run')} golden"))
    return [
        f"{'Next:' if i == 0 else '':5} {command(arguments):28} {click.style('# ' + why, dim=True)}"
        for i, (arguments, why) in enumerate(steps)
    ]


def as_json(batch: Batch, runs: Sequence[Run], unchecked: Sequence[Unchecked] = ()) -> dict[str, Any]:
    mean = compile_time(runs)
    return {
        "batch": batch.id,
        "finished": batch.finished,
        "against": batch.against,
        "against_toolchain": batch.against_toolchain,
        "labels": batch.labels,
        "runs": [_run_json(run) for run in runs],
        "compile_time": mean and dataclasses.asdict(mean),
        "unchecked": [msgspec.structs.asdict(part) for part in unchecked],
    }


def _run_json(run: Run) -> dict[str, Any]:
    return {
        "id": run.id,
        "case": run.name,
        "path": run.path,
        "backend": run.device.backend,
        "target": run.device.target,
        "kernel_hash": run.kernel_hash,
        "verdict": run.verdict,
        "findings": list(dict.fromkeys(f.verdict for f in run.findings if f.verdict != "warning")),
        "messages": [msgspec.structs.asdict(finding) for finding in run.findings],
        "expectation": run.expectation,
        "golden": run.golden,
        "seconds": run.median_seconds(),
        "speed": run.speed and run.speed.verdict,
        "speed_ratio": run.speed and run.speed.ratio,
        "compile_speed": run.compile_speed and run.compile_speed.verdict,
        "compile_speed_ratio": run.compile_speed and run.compile_speed.ratio,
        "reason": run.reason,
    }


def steps_after(batch: Batch, runs: Sequence[Run]) -> list[str]:
    """Suggests commands for a batch that has just ended, but no approval if it was not compared with the goldens."""
    return next_steps(runs, {run.id for run in runs} if batch.is_against else ())
