"""What `bisect` prints."""

from collections.abc import Iterator

import click

from goldendb.model.run import Run
from goldendb.report.text import safe, shortened
from goldendb.search.bisection import Culprit

_REASON_LENGTH = 100


def probe_line(side: str, label: str, run: Run) -> str:
    """Formats one step of a bisection. `side` says which end of the range the run resembles."""
    reason = "" if run.verdict == "new" else shortened(run.why.partition("\n")[0], _REASON_LENGTH)
    return f"{side:4}  {safe(label)}  {click.style(safe(reason), dim=True)}".rstrip()


def culprit_lines(found: Culprit) -> Iterator[str]:
    subject = f"The first {found.noun} without the fault" if found.is_fix else f"The first bad {found.noun}"
    if found.is_gradual:
        yield click.style(f"No single {found.noun} is responsible.", bold=True)
        yield (
            f"At {safe(found.label)} the case {found.symptom} compared with the oldest, "
            f"but not clearly compared with the {found.noun} before it. Either small "
            "changes add up, or the timings are noisy."
        )
        return
    if found.untested:
        yield click.style(f"{subject} is one of these:", bold=True)
        yield from (f"  {safe(label)} (which cannot be tested)" for label in found.untested)
        yield f"  {safe(found.label)}"
    else:
        yield click.style(f"{subject} is {safe(found.label)}", bold=True)
    yield f"{'Before it' if found.is_fix else 'From there on'}, the case {found.symptom}."
    yield from map(safe, found.notes)
