"""Reads what has run: a batch's state, a run's diagnosis, and tables."""

import json
from typing import TYPE_CHECKING, Any, get_args

from goldendb.api.session import Filters, Session
from goldendb.model.dtypes import Array
from goldendb.model.errors import Damaged, UsageError
from goldendb.model.outcome import Verdict
from goldendb.model.run import Run, short
from goldendb.model.text import suggestion
from goldendb.project import SETTINGS_FILE, find_project
from goldendb.report.details import buffer_array
from goldendb.store import tables
from goldendb.store.runs import load_batch
from goldendb.store.views import VIEWS
from goldendb.triage import diagnosis, groups
from goldendb.triage.diagnosis import Diagnosis as Diagnosis
from goldendb.triage.groups import Group as Group
from goldendb.triage.groups import Member as Member
from goldendb.triage.status import Status, batch_status

if TYPE_CHECKING:
    import pandas as pd

    from goldendb.report.golden_changes import GoldenChanges


def status(session: Session, batch_id: str | None) -> Status | None:
    """None if nothing has run."""
    return batch_status(session.goldens, batch_id) if batch_id or load_batch(session.store) else None


def triage(session: Session, batch_id: str | None) -> groups.Triage:
    return groups.triage(session.goldens, batch_id)


def diagnose(session: Session, run_id: str) -> Diagnosis:
    return diagnosis.diagnose(session.goldens, run_id)


def page(session: Session, found: groups.Triage) -> str:
    from goldendb.report.page import page

    return page(session.goldens, found)


def sides_of_diff(session: Session, run_id: str, second_id: str | None) -> tuple[Run, Run | None]:
    """The later run, and what it is compared with: the first of two runs, or else its golden."""
    run = session.run(second_id or run_id)
    before = run_id if second_id else run.golden
    other = session.run(before) if before else None
    for side in (run, other):
        if side and side.outputs is None:
            gone = next((f.message for f in side.findings if f.check == "database"), None)
            raise UsageError(
                f"{short(side.id)} has no outputs: {gone or f'its verdict is {side.verdict}: {side.reason}'}"
            )
    return run, other


def golden_changes(revision: str) -> "GoldenChanges":
    """How the goldens folder differs from that of a git revision. It needs no database."""
    from goldendb.checkout import checked_out
    from goldendb.goldens.changes import changes_since
    from goldendb.report.golden_changes import GoldenChanges, entry_of

    project = find_project()
    with checked_out(project, revision) as checkout:
        (changes, damage), entries = changes_since(project, checkout), []
        has_settings = project.git("cat-file", "-t", f"{checkout.commit}:./{SETTINGS_FILE}") is not None
        for change in changes:
            try:
                entries.append(entry_of(change))
            except Damaged as error:
                damage.append(str(error))
    base = project.git("merge-base", checkout.commit, "HEAD")
    diverged = (
        f"{revision} has commits that this branch lacks, and their changes are shown in reverse. "
        f"For this branch's own, compare with {short(base or '')}"
    )
    warnings = [diverged] * (base not in (None, checkout.commit))
    if changes and not has_settings:
        warnings.append(
            f"{revision} has no {SETTINGS_FILE} in this folder. If the project has moved, "
            "its goldens are listed as added, and their values are not compared"
        )
    return GoldenChanges(revision, entries, damage, warnings)


def buffer(session: Session, run_id: str, name: str, initial: bool) -> Array:
    run = session.run(run_id)
    buffers = {buffer.name: buffer for buffer in run.case.buffers} if run.case else {}
    if name not in buffers:
        raise UsageError(f"the run has no buffer {name!r}. {suggestion(name, buffers)}")
    array = buffer_array(run, buffers[name], initial)
    if array is None:
        raise UsageError(
            f"the run ({run.verdict}) did not store those contents of the "
            f"`{buffers[name].access}` buffer {name}"
        )
    return array.copy()


def listing(session: Session, filters: Filters) -> list[dict[str, Any]]:
    """The rows of the table `runs`, without loading pandas. `is_golden` marks today's goldens."""
    query = tables.RUNS if filters.get("batch") else tables.RUNS.where(tables.OF_HISTORY)
    found, goldens = tables.listing(session.store, query, _checked(session, filters)), session.goldens
    rows = [dict(zip(found, values, strict=True)) for values in zip(*found.values(), strict=True)]
    golden_ids = {goldens.golden_id(*key) for key in {(row["case"], row["target"]) for row in rows}}
    return [row | {"is_golden": row["id"] in golden_ids, "labels": json.loads(row["labels"])} for row in rows]


def frame(session: Session, name: str, filters: Filters, checked: bool = False) -> "pd.DataFrame":
    """With `checked`, a filter that can match nothing is taken for a typing mistake."""
    from goldendb.report import frames
    from goldendb.report.trends import trends

    wanted = _checked(session, filters) if checked else session.to_filter(filters)
    if name == "triage":
        return frames.triage(session.goldens, wanted)
    makers = {
        "runs": frames.runs,
        "timings": frames.timings,
        "diffs": frames.diffs,
        "trends": trends,
        "flakiness": frames.flakiness,
    }
    return makers[name](session.store, wanted)


def sql(session: Session, query: str) -> "pd.DataFrame":
    from goldendb.report import frames

    return frames.sql(session.goldens, query)


def views() -> dict[str, list[str]]:
    """The columns of each view that `sql` may read."""
    return {name: list(view.selected_columns.keys()) for name, view in VIEWS.items()}


def _checked(session: Session, filters: Filters) -> tables.Filter:
    if case := filters.get("case"):
        session.require_cases(case)
    wanted = session.to_filter(filters)
    if unknown := set(wanted.verdicts or ()) - set(get_args(Verdict)):
        raise UsageError(
            f"there is no verdict {unknown.pop()!r}. Choose from: {', '.join(get_args(Verdict))}"
        )
    return wanted
