"""A pytest session's database and batch, which all its xdist workers share."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest
from msgspec.structs import replace

from goldendb.api import decisions
from goldendb.api.result import unstyled
from goldendb.api.session import Location, Session, open_session
from goldendb.goldens import are_in_checkout
from goldendb.model.errors import GoldenDBError, NoDatabase
from goldendb.model.outcome import OF_XFAIL_TEST
from goldendb.model.run import Batch, Run
from goldendb.project import SETTINGS_FILE, Project, find_project, find_root, name_from, under_root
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


def conclude(tests: pytest.Session, batch_id: str, accepted: set[str], refused: set[str]) -> list[str]:
    """Ends the batch, and gives the summary. Approvals wait until now, so that one `undo` takes them all back."""
    try:
        with _open(tests.config) as session:
            if tests.exitstatus not in (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR):
                session.finish_batch(batch_id)
            if not (runs := session.runs_of(batch_id)):
                return []
            flag = _db_flag(tests.config, session)
            lines = [unstyled([summary.totals(runs), *summary.warnings_about(session.batch(batch_id))])]
            lines += map(safe, session.unused_goldens(runs, "give pytest that folder as --rootdir"))
            if not tests.config.option.golden_approve:
                return lines + next_steps(decisions.last_tries(runs), flag)
            # Several tests may run one case file, and one that refuses its result is enough.
            wrong = {(run.name, run.device.target) for run in runs if run.id in refused}
            selection = decisions.Selection(
                [run for run in runs if run.id in accepted and (run.name, run.device.target) not in wrong]
            )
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
    return open_session(location, create=True, project=_project(config, location))


def _project(config: pytest.Config, location: Location) -> Project:
    """That of pytest's root directory, or one within it that holds all the paths that pytest was given."""
    outer = find_project(config.rootpath)
    given = (config.invocation_params.dir / argument.partition("::")[0] for argument in config.args)
    paths = [under_root(outer.root, path) for path in given] or [outer.root]
    inner = find_root(Path(os.path.commonpath(paths)))
    if outer.root not in inner.parents or not (inner / SETTINGS_FILE).is_file():
        return outer
    # Goldens that were approved in the outer project must still be found.
    return outer if _has_goldens_in(outer, location, inner) else find_project(inner)


def _has_goldens_in(project: Project, location: Location, folder: Path) -> bool:
    prefix = f"{name_from(project.root, folder)}/"
    try:
        with open_session(location, are_in_checkout(project), project) as session:
            return any(entry.path.startswith(prefix) for entry in session.goldens.approvals())
    except NoDatabase:
        return False


def _db_flag(config: pytest.Config, session: Session) -> str:
    return f" --db {shlex.quote(session.store.name)}" if config.option.golden_db else ""
