"""The dialogue of `goldendb review`. Each decision is stored as it is made."""

import sys
from collections import Counter
from collections.abc import Sequence

import click
from msgspec.structs import replace

from goldendb.api import decisions, history
from goldendb.api.history import Diagnosis, Group, Member
from goldendb.api.session import Session
from goldendb.cli.common import say
from goldendb.cli.decisions import caution_lines, left_out_lines
from goldendb.model.errors import UsageError
from goldendb.model.hints import command
from goldendb.model.run import Approval, Batch
from goldendb.report.details import run_details
from goldendb.report.differences import diff_lines
from goldendb.report.explanation import brief_lines, group_title, layer_lines
from goldendb.report.text import counted, safe

_ELEMENTS = 5
_HELP = """\
  a  approve: make this run the golden
  r  reject: record this exact output as a known failure, which then gives xfail
  s  skip: leave it waiting (Enter does the same)
  m  more: the values that moved, what changed layer by layer, and the source's diff
  A, R, S  the same as a, r and s, for all the rest of this group
  u  undo the last decision, and go back to it
  q  quit: what has been decided is kept"""


class Review:
    def __init__(self, session: Session, batch: Batch, groups: Sequence[Group], why: str) -> None:
        self._session, self._batch, self._why = session, batch, why
        waiting = [(group, member) for group in groups for member in group.waiting]
        self._queue = [
            (group, member) for group, member in waiting if member.run.gave_outputs and not member.obstacle
        ]
        self._without_outputs = sum(not member.run.gave_outputs for _, member in waiting)
        self._obstacles = Counter(member.obstacle for _, member in waiting if member.obstacle)
        self._position = 0
        self._decided: dict[str, str] = {}
        self._last: tuple[int, Sequence[Approval]] | None = None

    def hold(self) -> None:
        group = None
        try:
            while self._position < len(self._queue):
                previous, (group, member) = group, self._queue[self._position]
                if group is not previous:
                    say(
                        [
                            "",
                            group_title(group) + (f"; {safe(group.cause)}" if group.verdict != "new" else ""),
                            *[f"  Note: {group.warning}"] * bool(group.warning),
                        ]
                    )
                self._consider(member)
        except EOFError:
            pass
        finally:
            say(["", *self._summary()])

    def _consider(self, member: Member) -> None:
        """Returns when the position has moved."""
        diagnosis = member.diagnosis if member.run.case else history.diagnose(self._session, member.run.id)
        title, *rest = brief_lines(diagnosis)
        say(["", f"[{self._position + 1}/{len(self._queue)}] {title}", *rest])
        say(f"  {line}" for line in caution_lines(decisions.cautions(self._session, [member.run])))
        position = self._position
        while self._position == position:
            key = _ask_key(self._prompt())
            try:
                self._act(key, diagnosis)
            except UsageError as refusal:
                click.echo(f"  {safe(refusal)}")

    def _prompt(self) -> str:
        def keyed(*words: str) -> str:
            return ", ".join(f"[{click.style(word[0], bold=True)}]{word[1:]}" for word in words)

        rest = len(self._rest_of_group())
        whole = f"; A, R, S for all {rest:,}" * (rest > 1)
        return f"{keyed('approve', 'reject', 'skip', 'more', *['undo'] * bool(self._last), 'quit')}{whole}; ? for help > "

    def _act(self, key: str, diagnosis: Diagnosis) -> None:
        members = self._rest_of_group()[: None if key.isupper() else 1]
        match key:
            case "a" | "A":
                self._approve(members)
            case "r" | "R":
                self._reject(members)
            case "s" | "S" | "":
                self._position += len(members)
            case "m":
                self._show_more(diagnosis)
            case "u":
                self._undo()
            case "q":
                raise EOFError
            case _:
                click.echo(_HELP)

    def _rest_of_group(self) -> list[Member]:
        current = self._queue[self._position][0]
        return [member for group, member in self._queue[self._position :] if group is current]

    def _approve(self, members: list[Member]) -> None:
        runs = [member.run for member in members]
        failed = [run for run in runs if run.failed_checks]
        if failed and len(runs) > 1:
            raise UsageError(f"{counted(len(failed), 'run')} of these failed a check. Decide them one by one")
        if failed and _ask_key("  It failed a check. Approve it anyway? [y/N] ").lower() != "y":
            return
        say(f"  {line}" for line in caution_lines(decisions.cautions(self._session, runs[1:])))
        selection = decisions.Selection(runs, self._batch)
        self._advance(
            members, "approved", decisions.approve(self._session, selection, self._why, force=bool(failed))
        )

    def _reject(self, members: list[Member]) -> None:
        if why := _ask_line("  What is wrong with it? (leave empty to cancel) "):
            selection = decisions.Selection([member.run for member in members], self._batch)
            self._advance(members, "rejected", decisions.reject(self._session, selection, why))

    def _advance(self, members: list[Member], verb: str, decided: decisions.Decided) -> None:
        say(f"  {line}" for line in left_out_lines(decided))
        click.echo(f"  {verb.capitalize()} {counted(len(decided.entries), 'run')}.")
        self._decided |= {entry.run: verb for entry in decided.entries}
        self._last = (self._position, decided.entries) if decided.entries else None
        self._position += len(members)

    def _undo(self) -> None:
        if not self._last:
            raise UsageError(
                f"Only the last decision can be undone here. For earlier ones: {command('undo')}"
            )
        position, entries = self._last
        self._session.goldens.undo("undone in review", only=entries[0].decision)
        click.echo(f"  Reverted {counted(len(entries), 'decision')}.")
        for entry in entries:
            del self._decided[entry.run]
        self._position, self._last = position, None

    def _show_more(self, diagnosis: Diagnosis) -> None:
        run, golden = diagnosis.run, diagnosis.golden
        comparable = golden if golden and golden.case and golden.outputs is not None else None
        if comparable and run.differences:  # one table, so that the source's diff stays on the screen
            run = replace(run, expectation="none")
        values = list(diff_lines(run, comparable, _ELEMENTS)) if run.case and run.outputs is not None else []
        if golden:
            say([*layer_lines(diagnosis, only_changed=True), "", *values, ""])
        else:
            say(["", *list(run_details(run, self._batch))[1:], "", *values])

    def _summary(self) -> list[str]:
        counts = [f"{count:,} {verb}" for verb, count in Counter(self._decided.values()).items()]
        left = len(self._queue) - len(self._decided)
        lines = [
            ", ".join([*counts, f"{left:,} still waiting"]) + "." if self._queue else "Nothing to review."
        ]
        if self._without_outputs:
            lines.append(
                f"{counted(self._without_outputs, 'run')} produced no outputs to "
                f"approve or reject. See: {command('triage')}"
            )
        return lines + [f"{counted(count, 'run')} left out: {why}." for why, count in self._obstacles.items()]


def _ask_key(prompt: str) -> str:
    """One key on a terminal, and one line from a pipe."""
    if not sys.stdin.isatty():
        return _ask_line(prompt)
    click.echo(prompt, nl=False)
    key = click.getchar().strip()
    click.echo(key if key.isprintable() else "")
    return key


def _ask_line(prompt: str) -> str:
    click.echo(prompt, nl=False)
    if not (line := sys.stdin.readline()):
        raise EOFError
    if not sys.stdin.isatty():
        click.echo(safe(line.strip()))
    return line.strip()
