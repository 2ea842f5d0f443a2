"""A pytest session's database and batch, which all its xdist workers share."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

import pytest
from msgspec.structs import replace

from goldendb.api import decisions
from goldendb.api.result import unstyled
from goldendb.api.session import Session, open_session
from goldendb.model.errors import GoldenDBError
from goldendb.model.outcome import OF_XFAIL_TEST
from goldendb.model.run import Batch, Run
from goldendb.project import find_project
from goldendb.report import summary
from goldendb.report.text import counted, safe


@dataclass(frozen=True)
class Suite:
    session: Session
    batch: Batch
    backend: str | None
    approves: bool
    db_flag: str  # what a command needs to find this database


def open_suite(config: pytest.Config, batch_id: str) -> Iterator[Suite]:
    try:
        session = _open(config)
    except GoldenDBError as error:
        raise pytest.fail.Exception(f"goldendb: {safe(error)}", pytrace=False) from None
    with session:
        batch, option = replace(session.project.new_batch("run"), id=batch_id, finished=False), config.option
        yield Suite(session, batch, option.golden_backend, option.golden_approve, _db_flag(config, session))


def next_steps(runs: list[Run], db_flag: str) -> list[str]:
    known_wrong = {run.id for run in runs if OF_XFAIL_TEST in run.findings}
    return [unstyled([line]) for line in summary.next_steps(runs, known_wrong, db_flag)]


def conclude(tests: pytest.Session, batch_id: str, approvable: set[str]) -> list[str]:
    """Ends the batch, and gives the summary. Approvals wait until now, so that one `undo` takes them all back."""
    try:
        with _open(tests.config) as session:
            if tests.exitstatus not in (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR):
                session.finish_batch(batch_id)
            if not (runs := session.runs_of(batch_id)):
                return []
            flag = _db_flag(tests.config, session)
            lines = [unstyled([summary.totals(runs), *summary.warnings_about(session.batch(batch_id))])]
            if not tests.config.option.golden_approve:
                return lines + next_steps(decisions.last_tries(runs), flag)
            selection = decisions.Selection([run for run in runs if run.id in approvable])
            decided = decisions.approve(session, selection, "pytest --golden-approve")
    except GoldenDBError as error:
        tests.exitstatus = tests.exitstatus or pytest.ExitCode.TESTS_FAILED
        return [f"goldendb: {safe(error)}"]
    lines += [f"warning: {safe(caution)}" for caution in decided.cautions]
    if decided.entries:
        lines.append(
            f"Approved {counted(len(decided.entries), 'run')}. To take that back: goldendb undo{flag}"
        )
    taken = {(run.name, run.device.target) for run in selection.runs}
    if left := sum(run.is_pending and (run.name, run.device.target) not in taken for run in runs):
        lines.append(f"Left out {counted(left, 'run')} of tests that did not pass, or are marked xfail.")
    return lines


def _open(config: pytest.Config) -> Session:
    location = config.option.golden_db
    if location and "://" not in location and not location.startswith("~"):
        location = config.invocation_params.dir / location  # a test may have changed the directory
    return open_session(location, create=True, project=find_project(config.rootpath))


def _db_flag(config: pytest.Config, session: Session) -> str:
    return f" --db {shlex.quote(session.store.name)}" if config.option.golden_db else ""
