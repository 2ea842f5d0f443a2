"""A pytest session's database and batch, which all its xdist workers share."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest
from msgspec.structs import replace

from goldendb.api import decisions
from goldendb.api.result import unstyled
from goldendb.api.session import Location, Session, open_session
from goldendb.goldens import are_in_checkout
from goldendb.goldens.orphans import lost_goldens
from goldendb.model.errors import GoldenDBError, NoDatabase
from goldendb.model.hints import command, naming_database
from goldendb.model.outcome import OF_FAILED_TEST
from goldendb.model.run import Batch, Run
from goldendb.model.text import listed
from goldendb.project import SETTINGS_FILE, Project, find_project, find_root, name_from, under_root
from goldendb.report import summary
from goldendb.report.text import counted, safe


@dataclass(frozen=True)
class Suite:
    session: Session
    batch: Batch
    backend: str | None
    approves: bool
    db: str | None  # what a command's --db must be


def open_suite(config: pytest.Config, random_id: str) -> Iterator[Suite]:
    try:
        session = _open(config)
    except GoldenDBError as error:
        raise pytest.fail.Exception(f"goldendb: {safe(error)}", pytrace=False) from None
    with session:
        project, option = session.project, config.option
        batch = replace(project.new_batch("run"), id=project.batch_id(random_id), finished=False)
        yield Suite(session, batch, option.golden_backend, option.golden_approve, _location(config))


def golden_name(session: Session, test: Sequence[str], label: str) -> str:
    file, *names = test
    return safe("::".join([name_from(session.project.root, Path(file)), *names, label]))


def next_steps(runs: list[Run]) -> list[str]:
    known_wrong = {run.id for run in runs if decisions.doubt_of_test(run)}
    return [unstyled([line]) for line in summary.next_steps(runs, known_wrong)]


def conclude(
    tests: pytest.Session,
    random_id: str,
    accepted: set[str],
    refused: set[str],
    refuted: set[str],
    quiet: set[tuple[str, ...]],
) -> list[str]:
    """Ends the batch, and gives the summary. Approvals wait until now, so that one `undo` takes them all back."""
    is_whole = tests.exitstatus not in (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR)
    try:
        with naming_database(_location(tests.config)), _open(tests.config) as session:
            batch_id = session.project.batch_id(random_id)
            if is_whole:
                session.finish_batch(batch_id)
            runs = session.runs_of(batch_id)
            unreached = _unreached(session, quiet, runs)
            if not runs:
                return unreached
            # Several tests may run one case file, and one that refuses its result is enough.
            wrong, doubtful = ({_key(run) for run in runs if run.id in ids} for ids in (refused, refuted))
            if doubted := [run for run in runs if run.is_pending and _key(run) in doubtful]:
                session.add_warning(doubted, OF_FAILED_TEST)
                runs = session.runs_of(batch_id)
            lines = [unstyled([summary.totals(runs), *summary.warnings_about(session.batch(batch_id))])]
            lines += unreached
            lines += map(safe, session.creation(runs))
            lines += map(safe, session.unused_goldens(runs, "give pytest that folder as --rootdir"))
            lines += map(safe, lost_goldens(session.goldens, runs))
            if not tests.config.option.golden_approve:
                return lines + next_steps(decisions.last_tries(runs))
            if not is_whole:
                return [*lines, "Approved nothing, since the session was interrupted."]
            chosen = [run for run in runs if run.id in accepted and _key(run) not in wrong]
            return [*lines, *_approve(session, chosen, runs)]
    except GoldenDBError as error:
        tests.exitstatus = tests.exitstatus or pytest.ExitCode.TESTS_FAILED
        return [f"goldendb: {safe(error)}"]


def _unreached(session: Session, tests: set[tuple[str, ...]], runs: list[Run]) -> list[str]:
    """A warning of the goldens whose tests passed, or were skipped, without coming to their checks."""
    starts = {golden_name(session, test, "") for test in tests}
    names = {entry.name for entry in session.goldens.newest().values()} - {run.name for run in runs}
    lost = sorted(
        name for name in names if any(name[: end.end()] in starts for end in re.finditer("::", name))
    )
    return [safe(f"warning: these have a golden but were not checked: {listed(lost)}")] * bool(lost)


def _key(run: Run) -> tuple[str, str]:
    return run.name, run.device.target


def _approve(session: Session, chosen: list[Run], runs: list[Run]) -> Iterator[str]:
    decided = decisions.approve(session, decisions.Selection(chosen), "pytest --golden-approve")
    yield from (f"warning: {safe(caution)}" for caution in decided.cautions)
    if decided.entries:
        yield f"Approved {counted(len(decided.entries), 'run')}. To revert this: {command('undo')}"
    taken = {_key(run) for run in chosen}
    if left := sum(run.is_pending and _key(run) not in taken for run in runs):
        yield f"Left out {counted(left, 'run')} of tests that did not pass, or are marked xfail."


def _location(config: pytest.Config) -> str | None:
    location: str | None = config.option.golden_db
    if location and "://" not in location and not location.startswith("~"):
        return str(config.invocation_params.dir / location)  # a test may have changed the directory
    return location


def _open(config: pytest.Config) -> Session:
    location = _location(config)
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
