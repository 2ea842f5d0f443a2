"""What `explain` and `triage` print."""

import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import click

from goldendb.model.hints import SETTINGS_FILE, command, override, takes_overrides
from goldendb.model.run import Batch, Run, short
from goldendb.model.tolerance import Tolerance
from goldendb.report.summary import status_warnings, totals
from goldendb.report.text import coloured, counted, indented, moment, safe, table
from goldendb.triage.accuracy import RELATIONS
from goldendb.triage.code import generated_diff
from goldendb.triage.diagnosis import Diagnosis, Symptom, spelled
from goldendb.triage.groups import Group, Member, Triage
from goldendb.triage.layers import Layer, causes, conclusion, layers

_AGAINST = {"golden": "", "first launch": ", between two launches", "expected": ", against its expectation"}
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_GROUP_DIFF_LINES = 8


def why(diagnosis: Diagnosis) -> list[str]:
    """The conclusion. Where the case has passed since its golden, what changed after that is the likelier cause."""
    if diagnosis.acquittal:
        return [diagnosis.acquittal]
    return [diagnosis.blame] * bool(diagnosis.blame) + _changes(diagnosis)


def _changes(diagnosis: Diagnosis) -> list[str]:
    golden, good = diagnosis.golden, diagnosis.last_good
    if diagnosis.unreadable or not good:
        return [diagnosis.unreadable or "there is no earlier good run to compare it with"]
    recent = conclusion(diagnosis.layers)
    whole = conclusion(layers(golden, diagnosis.run)) if golden and golden is not good else recent
    if whole == recent:
        return [recent]
    return [f"{recent} (since it last passed, in {short(good.id)})", f"{whole} (since its golden)"]


def how(diagnosis: Diagnosis) -> list[str]:
    """Each kind once, although a buffer may differ in that way from both its golden and its expectation."""
    found: dict[tuple[str, bool], str] = {}
    is_flaky = any(symptom.pair.against == "first launch" for symptom in diagnosis.symptoms)
    labels = _AGAINST | ({"golden": ", against its golden"} if is_flaky else {})
    for symptom in diagnosis.symptoms:
        phrase, against = f"{symptom.pair.actual.name}: {symptom.kind.phrase}", symptom.pair.against
        found.setdefault((phrase, against == "first launch"), phrase + labels[against])
    accuracies = [f"{s.pair.actual.name}: {s.accuracy}" for s in diagnosis.symptoms if s.accuracy]
    return [*found.values(), *accuracies]


def advice(symptom: Symptom, run: Run) -> str:
    if not _can_follow(symptom, run):
        return ""
    is_sound = symptom.kind.is_benign or symptom.kind.name == "reordered"
    caution = "" if is_sound else ", but that is far beyond rounding: look for a race first"
    if symptom.kind.name == "precision":
        caution = ", but so would a small mistake: use it only if the kernel computes below float32"
    # An override's tolerance takes the place of a case file's.
    is_overridden = run.case and run.case.tolerance is not None and symptom.suggestion.startswith("tolerance")
    if takes_overrides(run.path) or is_overridden:
        caution += f". For that, {override(run.name, symptom.suggestion)}"
    return f"{symptom.pair.actual.name} would pass with {symptom.suggestion}{caution}"


def _can_follow(symptom: Symptom, run: Run) -> bool:
    """An override has no `unordered` and no `expect_tolerance`, and no setting excuses a race or a bad access."""
    if run.fails_memory_check:
        return False
    is_tolerance = symptom.suggestion.startswith("tolerance")
    return is_tolerance or bool(symptom.suggestion and not takes_overrides(run.path))


def brief_lines(diagnosis: Diagnosis) -> Iterator[str]:
    run = diagnosis.run
    yield f"{coloured(run.label)} {short(run.id)}  {safe(run.name)}  {click.style(safe(run.device.target), dim=True)}"
    yield from _labelled("Why:", why(diagnosis) if run.verdict != "new" else [])
    yield from _labelled("How:", how(diagnosis))
    yield from _labelled("What:", what(run))
    yield from _labelled("Try:", (advice(symptom, run) for symptom in diagnosis.symptoms))


def what(run: Run) -> list[str]:
    """Its findings. A missed expectation would repeat the figures of a diff, so then it is only named."""
    differing = {finding.buffer for finding in run.findings if finding.verdict == "diff"} - {None}
    messages = [
        f"{f.buffer} also differs from its expectation"
        if f.check == "expectation" and f.buffer in differing
        else f.message
        for f in run.findings
    ]
    return [text for text in dict.fromkeys([run.why, *messages]) if text]


def _labelled(label: str, texts: Iterable[str], wrap: bool = True) -> Iterator[str]:
    """Lines are wrapped only on a terminal, so that a log can be searched."""
    lines = [line for text in texts for line in indented(text, 0, 12)]
    if wrap and sys.stdout.isatty():
        width = max(shutil.get_terminal_size().columns - 9, 40)
        wrapper = textwrap.TextWrapper(width, subsequent_indent="  ", break_on_hyphens=False)
        lines = [part for line in lines for part in wrapper.wrap(line)]
    for number, line in enumerate(lines):
        yield f"  {click.style(label.ljust(5), bold=True) if number == 0 else ' ' * 5} {line}"


def layer_lines(
    diagnosis: Diagnosis, with_code: bool = False, only_changed: bool = False, all_edits: bool = False
) -> Iterator[str]:
    run, old = diagnosis.run, diagnosis.golden or diagnosis.last_good
    if not old or diagnosis.unreadable:
        return
    found = layers(old, run)
    role = (
        "its golden" if old.id == run.golden else "its baseline" if diagnosis.golden else "its last good run"
    )
    yield from ("", f"Against {role} {short(old.id)}, of {moment(old.finished_at)}:")
    yield from table(
        ("layer", "", ""),
        [
            (layer.name, layer.state, layer_note(layer))
            for layer in found
            if layer.state == "changed" or not only_changed
        ],
        2,
    )[1:]
    source = found[0]
    # Where nothing else can explain the run, the edits that seem not to reach it are worth a look.
    is_whole = all_edits or not causes(found)
    if diff := source.other_edits if is_whole and source.other_edits else source.diff:
        yield from ("", *diff_coloured(diff))
    if source.other_edits and not is_whole:
        every = command(f"explain {short(run.id)} --all-edits")
        yield f"  Edits to code that this kernel does not use are left out. To see them: {every}"
    if with_code:
        yield from ("", *diff_coloured(generated_diff(old.build, run.build)))


def layer_note(layer: Layer) -> str:
    if layer.state == "unknown":
        return layer.phrase or "not stored for both"
    return "" if layer.name.endswith(" code") else layer.phrase


def diff_coloured(lines: Iterable[str], indent: int = 2) -> list[str]:
    return [" " * indent + click.style(safe(line), fg=_DIFF_COLOURS.get(line[:1])) for line in lines]


def approve_command(member: Member) -> str:
    """Empty for a run that has no outputs, or that should run again first."""
    if member.run.verdict in ("error", "crash", "timeout", "skip") or member.obstacle:
        return ""
    return command(f"approve {short(member.run.id)}" + " --force" * bool(member.run.failed_checks))


def group_command(batch: Batch, group: Group) -> str:
    """It names the batch, so that it means the same after another has run."""
    if not any(approve_command(m) and not m.run.failed_checks for m in group.waiting):
        return ""
    return command(f"approve --group {group.number} --batch {short(batch.id)}")


def group_title(group: Group) -> str:
    decided = len(group.members) - len(group.waiting)
    state = "" if not decided else f" ({decided:,} decided)" if group.waiting else " (all decided)"
    number = click.style(f"Group {group.number}", bold=True)
    return f"{number}: {len(group.members):,} {coloured(group.verdict)}{state}, {safe(group.phrase)}"


def triage_lines(found: Triage, most: int | None) -> Iterator[str]:
    yield f"Batch {short(found.status.batch.id)}, {moment(found.status.batch.started_at)}. {totals(found.status.runs)}"
    yield from status_warnings(found.status)
    several = len({run.device.target for run in found.status.runs}) > 1
    for group in found.groups:
        yield from ("", group_title(group))
        if group.waiting:
            yield from _group_lines(found.status.batch, group, most, several)
    waiting = [group for group in found.groups if group.waiting]
    count = sum(len(group.waiting) for group in waiting)
    yield ""
    if waiting:
        groups = counted(len(waiting), "group")
        yield f"{counted(count, 'run')} waiting in {groups}. To step through them: {command('review')}"
    else:
        yield "Nothing is waiting."


def _group_lines(batch: Batch, group: Group, most: int | None, with_target: bool) -> Iterator[str]:
    first = group.waiting[0]
    if group.verdict != "new":
        yield from _labelled("Why:", [group.cause])
        yield from _edited_lines(group)
    shown = group.waiting[:most]
    rows = [
        (short(m.run.id), m.run.name + f" ({m.run.device.target})" * with_target, m.detail) for m in shown
    ]
    yield from _labelled("Runs:", table(("", "", ""), rows)[1:], wrap=False)
    if rest := len(group.waiting) - len(shown):
        yield f"        ... and {rest:,} more ({command('triage --all')})"
    if group.verdict not in ("fail", "flaky") and (
        failed := sum(bool(m.run.failed_checks) for m in group.waiting)
    ):
        yield from _labelled(
            "Note:",
            [f"{counted(failed, 'run')} also failed a check, and can be approved only by id, with --force"],
        )
    yield from _labelled("Note:", [group.warning])
    if trends := Counter(member.accuracy for member in group.waiting if member.accuracy):
        notes = (
            f"in {counted(count, 'run')}, the result is {RELATIONS[trend]} the golden"
            for trend, count in trends.items()
        )
        yield from _labelled("Note:", notes)
    speeds = [m.run.speed for m in group.waiting if m.run.speed and m.run.speed.verdict == "slower"]
    if speeds and group.verdict != "slower":
        worst = max(speed.ratio or 1 for speed in speeds)
        yield from _labelled("Note:", [f"{len(speeds):,} also got slower, by up to {worst - 1:.0%}"])
    obstacles = Counter(member.obstacle for member in group.waiting if member.obstacle)
    yield from _labelled(
        "Note:", (f"{counted(count, 'run')} left out: {why}" for why, count in obstacles.items())
    )
    yield from _labelled("Try:", _shared_advice(group.waiting))
    look = command(f"explain {short(first.run.id)}") if group.verdict != "new" else ""
    yield from _labelled("Next:", [look, group_command(batch, group)], wrap=False)


def _edited_lines(group: Group) -> list[str]:
    """Those of every member, since one function may have been replaced in many statements."""
    sources = (layer for member in group.waiting for layer in member.diagnosis.layers[:1] if layer.cause)
    diffs = dict.fromkeys(tuple(filter(_is_edit, source.diff)) for source in sources)
    lines = [line for diff in diffs for line in diff]
    rest = len(lines) - _GROUP_DIFF_LINES
    more = [f"        ... and {counted(rest, 'more edited line')}"] * (rest > 0)
    return diff_coloured(lines[:_GROUP_DIFF_LINES], 8) + more


def _is_edit(line: str) -> bool:
    return line.startswith(("+", "-")) and not line.startswith(("+++ ", "--- "))


def _shared_advice(members: Sequence[Member]) -> list[str]:
    """A setting passes a run only if it passes each of its outputs."""
    found = [(symptom, m.run) for m in members if m.symptom for symptom in m.diagnosis.symptoms]
    if not (texts := {advice(*each) for each in found}) - {""}:
        return []
    if len(texts) == 1:
        return list(texts)
    needs = [s.kind.tolerance for s, _ in found if s.kind.tolerance and s.kind.is_benign]
    if len(needs) < len(found) or any(s.pair.against == "expected" for s, _ in found):
        return [
            "`explain` suggests a setting for some outputs"
            if "" in texts
            else "`explain` suggests a setting for each run"
        ]
    widest = Tolerance(max(t.ulp for t in needs), max(t.atol for t in needs), max(t.rtol for t in needs))
    where = f" in [[overrides]] of {SETTINGS_FILE}" * any(takes_overrides(m.run.path) for m in members)
    return [f"all would pass with {spelled(widest)}{where}; `explain` gives the smallest for each run"]
