"""One batch as a self-contained page. Its data travels as JSON, which the script puts only into text nodes."""

import base64
import hashlib
import json
import os
import shlex
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from importlib.resources import files
from pathlib import Path
from typing import Any

import click
import jinja2

from goldendb.compare.changepoints import changepoints
from goldendb.goldens import Goldens
from goldendb.model.errors import StoreError
from goldendb.model.hints import command, naming_database
from goldendb.model.outcome import NO_GOLDEN, Finding
from goldendb.model.run import Batch, Run, short, spelled_labels
from goldendb.project import is_in_ci
from goldendb.report import explanation
from goldendb.report.details import git_state
from goldendb.report.excerpts import excerpts
from goldendb.report.launches import launches
from goldendb.report.pictures import COARSE, FINE, Resolution, pictures
from goldendb.report.summary import device_line, status_warnings
from goldendb.report.text import counted, safe, shortened
from goldendb.store import Store, history
from goldendb.store.runs import load_run
from goldendb.triage.diagnosis import Pair
from goldendb.triage.groups import Group, Member, Triage
from goldendb.triage.layers import layers

_SCRIPTS = ("elements", "charts", "maps", "pictures", "source", "launches", "detail", "view", "list", "page")
_MOST_DETAILED = 500  # runs that get pictures, source lines and launches
_FINE_BYTES = 2 << 20  # after which pictures are coarse
_PICTURE_BYTES = 8 << 20  # after which they are left out
_MOST_PICTURES = 6  # comparisons that are drawn for one run
_MOST_EXCERPTED = 12  # sanitizer reports of one run
_MOST_TIMES = 50
_MOST_DIFF_LINES, _DIFF_LINE_LENGTH = 400, 2000
_MESSAGE_LENGTH = 4000

Json = dict[str, Any]
# Numbered, so that a header's diff is kept once for all the cases it broke.
Diffs = dict[tuple[str, ...], int]


def page(goldens: Goldens, found: Triage) -> str:
    batch, ci = found.status.batch, _ci(goldens.store)
    # The path of a CI job's file means nothing on the reader's machine.
    with naming_database(None) if ci and not goldens.store.is_shared else nullcontext():
        data = _as_json(_data(goldens, found) | {"ci": ci})
        warnings = [click.unstyle(line) for line in status_warnings(found.status)]
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    return environment.from_string(_asset("page.html")).render(
        batch=safe(short(batch.id)),
        when=batch.started_at.strftime("%Y-%m-%d %H:%M UTC"),
        facts=[safe(fact) for fact in (batch.host, git_state(batch), spelled_labels(batch.labels)) if fact],
        devices=sorted({device_line(run.device) for run in found.status.runs}),
        summary=_summary(found),
        warnings=warnings,
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=data.replace("<", "\\u003c"),
    )


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text("utf-8")


def _as_json(value: Any) -> str:
    return json.dumps(_text_made_safe(value), separators=(",", ":"), allow_nan=False)


def _text_made_safe(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _text_made_safe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_text_made_safe(item) for item in value]
    return safe(value) if isinstance(value, str) else value


def _ci(store: Store) -> Json | None:
    """How a reader gets the database, if a CI job is writing the page."""
    if not is_in_ci():
        return None
    if store.is_shared:
        return {"file": None, "commands": []}
    name = Path(store.location).name
    job, repository = os.environ.get("GITHUB_RUN_ID"), os.environ.get("GITHUB_REPOSITORY")
    if not (job and repository):
        return {"file": name, "commands": [shlex.join(["goldendb", "merge", name])]}
    folder = f"ci-{job}"
    download = shlex.join(["gh", "run", "download", job, "--repo", repository, "--dir", folder])
    # The artifact's name is not known here, and it decides the folder that the file lands in.
    merge = shlex.join(["find", folder, "-name", name, "-exec", "goldendb", "merge"]) + " {} +"
    return {"file": name, "commands": [download, merge]}


def _summary(found: Triage) -> str:
    failing = [group for group in found.groups if group.verdict != "new"]
    new = sum(len(group.members) for group in found.groups if group.verdict == "new")
    sentences = []
    if count := sum(len(group.members) for group in failing):
        sentences.append(
            f"{counted(count, 'failing run')} {'has' if count == 1 else 'have'} "
            f"{counted(len({group.change for group in failing}), 'cause')}, in {counted(len(failing), 'group')}."
        )
    if new:
        sentences.append(f"{counted(new, 'run')} {'has' if new == 1 else 'have'} no golden yet.")
    sentences = sentences or ["No run is waiting for a decision."]
    if skipped := sum(run.verdict == "skip" for run in found.status.runs):
        sentences.append(f"{counted(skipped, 'run')} {'was' if skipped == 1 else 'were'} skipped.")
    if warned := sum(bool(_warnings(run)) for run in found.status.runs):
        sentences.append(f"{counted(warned, 'run')} {'has' if warned == 1 else 'have'} a warning.")
    return " ".join(sentences)


def _warnings(run: Run) -> list[str]:
    """Notes on how two toolchains compare are findings too, but warn of nothing."""
    return [f.message for f in run.findings if f.verdict == "warning" and f.check != "toolchain"]


def _data(goldens: Goldens, found: Triage) -> Json:
    times: dict[tuple[str, str], list[Any]] = defaultdict(list)
    for row in history.recent_times(goldens.store, found.status.batch, _MOST_TIMES):
        times[row.name, row.target].append(row)
    rows = {run.id: _run(run, times[run.name, run.device.target]) for run in found.status.runs}
    diffs: Diffs = {(): 0}
    standard = _standard(found.status.batch)
    for group in found.groups:
        for member in group.members:
            rows[member.run.id] |= {"group": group.number} | _triaged(member, diffs, standard)
    for run_id, details in _details(goldens.store, found):
        rows[run_id] |= details
    return {
        "runs": list(rows.values()),
        "groups": [_group(found, group) for group in found.groups],
        "diffs": [_clipped(lines) for lines in diffs],
        "commandForm": command("{}"),
        "standard": standard,
    }


def _standard(batch: Batch) -> Json:
    """What the batch's runs were compared with, as a label and within a sentence."""
    if not batch.is_against:
        return {"label": "golden", "phrase": "its golden"}
    label = "revision" if batch.against else "old toolchain"
    return {"label": label, "phrase": f"the {label}"}


def _clipped(lines: tuple[str, ...]) -> Json:
    shown = [shortened(line, _DIFF_LINE_LENGTH) for line in lines[:_MOST_DIFF_LINES]]
    return {"lines": shown, "isWhole": shown == list(lines)}


def _group(found: Triage, group: Group) -> Json:
    reasons = Counter(map(_why_not_with_its_group, group.waiting))
    return {
        "number": group.number,
        "verdict": group.verdict,
        "kind": group.phrase,
        "cause": group.cause if group.verdict != "new" else "",
        "warning": group.warning,
        "count": len(group.members),
        "waiting": len(group.waiting),
        "approvable": reasons.pop("", 0),
        "leftOut": list(reasons.items()),
        "command": explanation.group_command(found.status.batch, group),
    }


def _why_not_with_its_group(member: Member) -> str:
    """Empty where `approve --group` takes it."""
    if not member.run.gave_outputs:
        return "it has no outputs"
    if member.obstacle:
        return member.obstacle
    if member.run.failed_checks:
        return "it failed a check, and can be approved only by its id, with --force"
    return ""


def _run(run: Run, times: list[Any]) -> Json:
    reports = [finding for finding in run.findings if finding.check == "sanitizer"]
    left_out = {finding.message for finding in reports}
    if run.verdict != "new":  # beside a failure, it would be taken for the reason
        left_out.add(NO_GOLDEN.message)
    warnings = _warnings(run)
    messages = [message for message in explanation.what(run) if message not in left_out]
    speeds = [
        f"{label}{speed}"
        for label, speed in (("", run.speed), ("compile time ", run.compile_speed))
        if speed and (speed.ratio or speed.note)
    ]
    return {
        "id": run.id,
        "name": run.name,
        "target": run.device.target,
        "verdict": run.label,
        "seconds": run.median_seconds(),
        "messages": ["warning: " * (m in warnings) + shortened(m, _MESSAGE_LENGTH) for m in messages],
        "hasWarning": bool(warnings),
        "sanitizer": [_report(finding) for finding in reports],
        "speed": [line for line in speeds if line != run.why],
        "history": _history(run, times),
    }


def _report(finding: Finding) -> Json:
    return {"verdict": finding.verdict, "message": shortened(finding.message, _MESSAGE_LENGTH)}


def _history(run: Run, times: list[Any]) -> Json:
    """Only times that were taken as this run's was, on the same model of device."""
    method = timing.method if (timing := run.timing()) else times[-1].method if times else None
    series = [row for row in times if (row.method, row.device) == (method, run.device.name)]
    return {
        "seconds": [float(f"{row.median:.4g}") for row in series],
        "steps": changepoints([row.median for row in series]),
        "times": [int(row.finished_at.timestamp()) for row in series],
        "commits": [(row.git_commit or "")[:7] for row in series],
    }


def _triaged(member: Member, diffs: Diffs, standard: Json) -> Json:
    run, diagnosis = member.run, member.diagnosis
    old = diagnosis.golden or diagnosis.last_good
    found = layers(old, run) if old and not diagnosis.unreadable else []
    return {
        "kind": member.kind,
        "decision": member.decision,
        "command": explanation.approve_command(member),
        "failedCheck": bool(run.failed_checks),
        "canReplay": run.case is not None,
        "obstacle": member.obstacle,
        "isLeftOut": bool(member.decision or _why_not_with_its_group(member)),
        "why": explanation.why(diagnosis) if run.verdict != "new" else [],
        "how": explanation.how(diagnosis),
        "advice": [text for symptom in diagnosis.symptoms if (text := explanation.advice(symptom, run))],
        "comparedWith": old and _role(old, member, standard),
        "layers": [(layer.name, layer.state, explanation.layer_note(layer)) for layer in found],
        "diff": diffs.setdefault(found[0].diff if found else (), len(diffs)),
        "allEdits": diffs.setdefault(found[0].other_edits if found else (), len(diffs)),
    }


def _role(old: Run, member: Member, standard: Json) -> str:
    if old.id == member.run.golden:
        return str(standard["phrase"])
    return "its speed baseline" if member.diagnosis.golden else "its last good run"


def _details(store: Store, found: Triage) -> Iterator[tuple[str, Json]]:
    """What needs a run's payloads, by its id. The groups take turns, so that a large one cannot crowd out the rest."""
    places = [(turn, member) for group in found.groups for turn, member in enumerate(group.members)]
    members = {member.run.id: member for _, member in sorted(places, key=lambda place: place[0])}
    others = [run.id for run in found.status.runs if run.id not in members and _has_details(run)]
    spent = 0
    for run_id in [*members, *others][:_MOST_DETAILED]:
        member = members.get(run_id)
        try:
            run = member.run if member and member.run.case else load_run(store, run_id)
            details = _sources_and_launches(run, member.diagnosis.golden if member else None)
            if member and spent < _PICTURE_BYTES:
                details |= _pictures(run, member, FINE if spent < _FINE_BYTES else COARSE)
                spent += len(details["pictures"])
        except StoreError as error:
            details = {"unreadable": str(error)}
        yield run_id, details


def _has_details(run: Run) -> bool:
    """Whether a run that needs no attention is worth loading, for a sanitizer's warning or a function's steps."""
    return any(finding.check == "sanitizer" for finding in run.findings) or bool(run.timing("step.1"))


def _sources_and_launches(run: Run, golden: Run | None) -> Json:
    reports = [finding for finding in run.findings if finding.check == "sanitizer"][:_MOST_EXCERPTED]
    return {
        "excerpts": [excerpts(run.case.kernel, finding.message) for finding in reports] if run.case else [],
        "launches": launches(run, golden),
    }


def _pictures(run: Run, member: Member, resolution: Resolution) -> Json:
    """Every comparison that differs, or else the outputs alone. They are deflated, and inflated only when shown."""
    buffers = {buffer.name: buffer for buffer in run.case.buffers} if run.case else {}
    pairs = [symptom.pair for symptom in member.diagnosis.symptoms] or [
        Pair("golden", output, output, buffers[output.name].tolerance, buffers[output.name].unordered)
        for output in run.outputs or ()
        if output.name in buffers
    ]
    drawn = [
        picture
        for pair in pairs[:_MOST_PICTURES]
        for picture in pictures(pair, buffers[pair.actual.name].texture, resolution)
    ]
    packed = zlib.compress(_as_json(drawn).encode())
    return {
        "pictures": base64.b64encode(packed).decode() if drawn else "",
        "notPictured": list(dict.fromkeys(pair.actual.name for pair in pairs[_MOST_PICTURES:])),
    }
