"""A pytest session's database and batch, which all its xdist workers share."""

import shlex
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import pytest
from msgspec.structs import replace

from goldendb.api import approving
from goldendb.api.database import open_store
from goldendb.api.result import unstyled
from goldendb.model.errors import GoldenDBError
from goldendb.model.run import Batch, Run
from goldendb.project import Project, find_project
from goldendb.report import summary
from goldendb.report.text import counted, safe
from goldendb.store import Store
from goldendb.store.runs import load_batch_runs, load_run


@dataclass(frozen=True)
class Session:
    store: Store
    project: Project
    batch: Batch
    backend: str | None
    approves: bool
    db_flag: str  # what a command needs to find this database


def open_session(config: pytest.Config, batch_id: str) -> Iterator[Session]:
    try:
        store, project = _open(config)
    except GoldenDBError as error:
        raise pytest.fail.Exception(f"goldendb: {safe(error)}", pytrace=False) from None
    batch = replace(project.new_batch("run"), id=batch_id)
    option = config.option
    with closing(store):
        yield Session(
            store, project, batch, option.golden_backend, option.golden_approve, _db_flag(config, store)
        )


def _open(config: pytest.Config) -> tuple[Store, Project]:
    project, location = find_project(config.rootpath), config.option.golden_db
    if location and "://" not in location and not location.startswith("~"):
        location = config.invocation_params.dir / location  # a test may have changed the directory
    return open_store(project, location, create=True), project


def _db_flag(config: pytest.Config, store: Store) -> str:
    return f" --db {shlex.quote(store.name)}" if config.option.golden_db else ""


def next_steps(runs: list[Run], db_flag: str) -> list[str]:
    steps = (unstyled([line]).partition("#") for line in summary.next_steps(runs))
    return [f"{command.rstrip() + db_flag:34} #{why}" for command, _, why in steps]


def conclude(session: pytest.Session, batch_id: str, approvable: dict[str, list[str]]) -> list[str]:
    """The summary. Approvals wait until now, so that one `undo` takes them all back."""
    try:
        store, project = _open(session.config)
        with closing(store):
            if not (runs := load_batch_runs(store, batch_id)):
                return []
            lines, flag = [unstyled([summary.totals(runs)])], _db_flag(session.config, store)
            if not session.config.option.golden_approve:
                return lines + next_steps(runs, flag)
            wanted = {run_id for run_ids in approvable.values() for run_id in run_ids}
            # Several tests may run one case file.
            chosen = {(run.name, run.device.target): run.id for run in runs if run.id in wanted}
            loaded = [load_run(store, run_id) for run_id in chosen.values()]
            entries = approving.approve(store, project, loaded, "pytest --golden-approve", force=False)
    except GoldenDBError as error:
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
        return [f"goldendb: {safe(error)}"]
    if entries:
        lines.append(f"Approved {counted(len(entries), 'run')}. To take that back: goldendb undo{flag}")
    if left := sum(run.is_pending and (run.name, run.device.target) not in chosen for run in runs):
        lines.append(f"Left out {counted(left, 'run')} of tests that did not pass.")
    return lines
