"""One batch as a self-contained page. Its data travels as JSON, which the script puts only into text nodes."""

import base64
import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import click
import jinja2

from goldendb.compare.changepoints import changepoints
from goldendb.goldens import Goldens
from goldendb.model.errors import StoreError
from goldendb.model.run import Run, short, spelled_labels
from goldendb.report import explanation
from goldendb.report.details import git_state
from goldendb.report.pictures import Picture, picture
from goldendb.report.summary import device_line, status_warnings
from goldendb.report.text import safe, shortened
from goldendb.store import history
from goldendb.triage.diagnosis import Diagnosis, Pair, diagnose
from goldendb.triage.groups import Group, Member, Triage
from goldendb.triage.layers import layers

MOST_PICTURED = 500  # runs, worst first
_MOST_BUFFERS = 4  # pictured for one run
_MOST_TIMES = 50
_MOST_DIFF_LINES = 400
_MESSAGE_LENGTH = 4000

Json = dict[str, Any]


def page(goldens: Goldens, found: Triage) -> str:
    assets = {
        name: (files(__package__) / "assets" / name).read_text("utf-8")
        for name in ("page.html", "page.css", "charts.js", "page.js")
    }
    script = assets["charts.js"] + assets["page.js"]
    data = json.dumps(_text_made_safe(_data(goldens, found)), separators=(",", ":"), allow_nan=False)
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(
        assets["page.html"]
    )
    batch = found.status.batch
    return template.render(
        batch=safe(short(found.status.batch.id)),
        when=found.status.batch.started_at.strftime("%Y-%m-%d %H:%M UTC"),
        facts=[safe(fact) for fact in (batch.host, git_state(batch), spelled_labels(batch.labels)) if fact],
        warnings=[click.unstyle(line) for line in status_warnings(found.status)],
        devices=sorted({device_line(run.device) for run in found.status.runs}),
        style=assets["page.css"],
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=data.replace("<", "\\u003c"),
    )


def _text_made_safe(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _text_made_safe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_text_made_safe(item) for item in value]
    return safe(value) if isinstance(value, str) else value


def _data(goldens: Goldens, found: Triage) -> Json:
    times: dict[tuple[str, str], list[Any]] = defaultdict(list)
    for row in history.recent_times(goldens.store, found.status.batch, _MOST_TIMES):
        times[row.name, row.target].append(row)
    rows = {run.id: _run(run, times[run.name, run.device.target]) for run in found.status.runs}
    diffs: dict[tuple[str, ...], int] = {(): 0}  # a header's diff is kept once, however many cases it broke
    members = [(group, member) for group in found.groups for member in group.members]
    for rank, (group, member) in enumerate(members):
        rows[member.run.id] |= {"group": group.number} | _triaged(
            goldens, member, diffs, rank < MOST_PICTURED
        )
    return {
        "runs": list(rows.values()),
        "groups": [_group(found, group) for group in found.groups],
        "diffs": [_clipped(lines) for lines in diffs],
        "mostPictured": MOST_PICTURED,
    }


def _clipped(lines: tuple[str, ...]) -> list[str]:
    shown, rest = [shortened(line, 400) for line in lines[:_MOST_DIFF_LINES]], len(lines) - _MOST_DIFF_LINES
    return shown + [f"@@ {rest:,} more lines: goldendb explain shows them all @@"] * (rest > 0)


def _group(found: Triage, group: Group) -> Json:
    return {
        "number": group.number,
        "verdict": group.verdict,
        "kind": group.phrase,
        "cause": group.cause if group.verdict != "new" else "",
        "count": len(group.members),
        "waiting": len(group.waiting),
        "command": explanation.group_command(found.status.batch, group),
    }


def _run(run: Run, times: list[Any]) -> Json:
    return {
        "id": short(run.id),
        "name": run.name,
        "target": run.device.target,
        "verdict": run.label,
        "seconds": run.median_seconds(),
        "messages": [shortened(message, _MESSAGE_LENGTH) for message in explanation.what(run)],
        "speed": [str(run.speed)]
        if run.speed and str(run.speed) != run.why and (run.speed.ratio or run.speed.note)
        else [],
        "history": _history(run, times),
    }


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


def _triaged(
    goldens: Goldens, member: Member, diffs: dict[tuple[str, ...], int], with_pictures: bool
) -> Json:
    run, diagnosis = member.run, member.diagnosis
    facts = {"kind": member.kind, "decision": member.decision, "command": explanation.approve_command(member)}
    old = diagnosis.golden or diagnosis.last_good
    found = layers(old, run) if old and not diagnosis.unreadable else []
    try:
        pictures = list(_pictures(goldens, diagnosis)) if with_pictures else None
    except StoreError:
        pictures = []
    return facts | {
        "why": explanation.why(diagnosis) if run.verdict != "new" else [],
        "how": explanation.how(diagnosis),
        "advice": [
            text
            for text in (member.obstacle, *(explanation.advice(s, run) for s in diagnosis.symptoms))
            if text
        ],
        "layers": [(layer.name, layer.state, explanation.layer_note(layer)) for layer in found],
        "diff": diffs.setdefault(found[0].diff if found else (), len(diffs)),
        "pictures": pictures,
    }


def _pictures(goldens: Goldens, diagnosis: Diagnosis) -> Iterator[Picture]:
    """What differs, or else the outputs alone."""
    run = diagnose(goldens, diagnosis.run.id).run if diagnosis.run.verdict == "new" else diagnosis.run
    if not run.case:
        return
    buffers = {buffer.name: buffer for buffer in run.case.buffers}
    pairs = {symptom.pair.actual.name: symptom.pair for symptom in reversed(diagnosis.symptoms)}
    alone = [
        Pair("golden", o, o, buffers[o.name].tolerance, buffers[o.name].unordered) for o in run.outputs or ()
    ]
    for pair in (list(reversed(pairs.values())) or alone)[:_MOST_BUFFERS]:
        if drawn := picture(pair, buffers[pair.actual.name].texture):
            yield (
                drawn
                if pairs
                else {k: v for k, v in drawn.items() if k not in ("expected", "error", "against")}
            )
