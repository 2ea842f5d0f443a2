"""Questions about the past of cases."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from goldendb.model.run import Batch, Run
from goldendb.store import Store
from goldendb.store.documents import slices
from goldendb.store.runs import RUNS_JOINED
from goldendb.store.schema import batches, builds, cases, devices, renames, runs, timings
from goldendb.store.tables import OF_HISTORY, OF_TODAYS_CODE, Filter

_RUNS = runs.join(batches).join(cases).join(devices)
_AGE = sa.func.row_number().over(
    partition_by=(runs.c.case_id, devices.c.target), order_by=runs.c.finished_at.desc()
)


class Latest(NamedTuple):
    is_against: bool  # whether a revision or a toolchain stood in for its golden
    toolchain: str | None


def latest_runs(store: Store) -> dict[str, Latest]:
    """Each case's last runs on each target, by their ids.

    Skips are left out, and the runs of `--against` and of `--against-toolchain` have last ones of their own, so that
    none hides a failure. Nor does a run that was not timed hide a slowdown.
    """
    kinds = batches.c.against.is_not(None), batches.c.against_toolchain.is_not(None)

    def age(*more: sa.ColumnElement[bool]) -> sa.ColumnElement[int]:
        series = runs.c.case_id, devices.c.target, *kinds, *more
        return sa.func.row_number().over(partition_by=series, order_by=runs.c.finished_at.desc())

    is_slower = sa.or_(runs.c.speed == "slower", runs.c.compile_speed == "slower")
    is_timed = sa.or_(runs.c.speed.is_not(None), runs.c.compile_speed.is_not(None))
    is_last = sa.or_(age() == 1, sa.and_(is_slower, age(is_timed) == 1))
    aged = (
        sa.select(runs.c.uid, sa.or_(*kinds).label("against"), builds.c.toolchain, is_last.label("is_last"))
        .select_from(runs.join(batches).join(devices).outerjoin(builds))
        .where(batches.c.command == "run", runs.c.verdict != "skip")
        .subquery()
    )
    with store.reading() as connection:
        rows = connection.execute(aged.select().where(aged.c.is_last))
        return {row.uid: Latest(bool(row.against), row.toolchain) for row in rows}


def failed_cases(store: Store) -> set[str]:
    """Those that have ever failed."""
    failures = runs.c.verdict.not_in(["pass", "new", "xfail", "skip"])
    is_ours = runs.c.case_id == cases.c.id, runs.c.batch_id == batches.c.id, OF_HISTORY
    query = sa.select(cases.c.name).where(sa.exists().where(*is_ours, failures))
    with store.reading() as connection:
        return set(connection.scalars(query))


def moved_names(store: Store, names: Collection[str]) -> dict[str, str]:
    """The name that `mv` last gave each of these."""
    query = sa.select(renames.c.old_name, renames.c.name).order_by(renames.c.at)
    with store.reading() as connection:
        found = (connection.execute(query.where(renames.c.old_name.in_(some))) for some in slices(names))
        return {row.old_name: row.name for rows in found for row in rows}


def last_interruption(store: Store) -> datetime | None:
    """When the latest batch that did not finish began."""
    query = sa.select(batches.c.started_at).where(batches.c.command == "run", ~batches.c.finished)
    with store.reading() as connection:
        found: datetime | None = connection.scalar(query.order_by(batches.c.started_at.desc()).limit(1))
    return found


def last_good(store: Store, run: Run, golden: str | None) -> str | None:
    """The id of the latest earlier run that was right: its golden, or one that matched it."""
    passed = sa.and_(runs.c.verdict == "pass", batches.c.command == "run", runs.c.golden_uid == golden)
    query = (
        sa.select(runs.c.uid)
        .select_from(_RUNS)
        .where(cases.c.name == run.name, devices.c.target == run.device.target)
        .where(runs.c.finished_at < run.finished_at, runs.c.case_document.is_not(None))
        .where(sa.or_(passed, runs.c.uid == golden))
        .order_by(runs.c.finished_at.desc())
        .limit(1)
    )
    with store.reading() as connection:
        found: str | None = connection.scalar(query)
    return found


def last_match(store: Store, name: str, golden: str) -> str | None:
    """The case document of the latest run under this name that passed against this golden."""
    query = sa.select(runs.c.case_document).select_from(runs.join(cases)).where(cases.c.name == name)
    query = query.where(runs.c.golden_uid == golden, runs.c.verdict == "pass")
    with store.reading() as connection:
        found: str | None = connection.scalar(query.order_by(runs.c.finished_at.desc()).limit(1))
    return found


def case_and_outputs(store: Store, run_ids: Sequence[str]) -> dict[str, tuple[str, str]]:
    """The digests of those two documents, for the runs that have them."""
    documents = runs.c.case_document, runs.c.outputs_document
    query = sa.select(runs.c.uid, *documents).where(*(column.is_not(None) for column in documents))
    with store.reading() as connection:
        rows = [
            row for some in slices(run_ids) for row in connection.execute(query.where(runs.c.uid.in_(some)))
        ]
    return {uid: (case, outputs) for uid, case, outputs in rows}


def recent_times(store: Store, batch: Batch, most: int) -> Sequence[Any]:
    """The median times of the batch's cases, up to that batch, oldest first."""
    members = runs.alias("members")
    batch_id = sa.select(batches.c.id).where(batches.c.uid == batch.id).correlate(None).scalar_subquery()
    aged = (
        sa.select(
            cases.c.name,
            devices.c.target,
            devices.c.name.label("device"),
            *runs.c["uid", "finished_at"],
            batches.c.git_commit,
            *timings.c["median", "method"],
            _AGE.label("age"),
        )
        .select_from(_RUNS.join(timings))
        .where(timings.c.metric == "run", batches.c.started_at <= batch.started_at)
        .where(OF_TODAYS_CODE)
        .where(runs.c.case_id.in_(sa.select(members.c.case_id).where(members.c.batch_id == batch_id)))
        .subquery()
    )
    with store.reading() as connection:
        return connection.execute(sa.select(aged).where(aged.c.age <= most).order_by(aged.c.age.desc())).all()


def flakiness(store: Store, wanted: Filter) -> dict[str, list[Any]]:
    """Columns by name, with a row for each case and target whose results have ever varied."""
    # A declared or known failure hides the verdict `flaky`, but not the launch that disagreed.
    is_flaky = sa.or_(runs.c.verdict == "flaky", runs.c.findings.like('%"check":"repeat"%'))
    alike = (
        sa.select(
            cases.c.name,
            devices.c.target,
            sa.func.count().label("runs"),
            sa.func.count(sa.case((is_flaky, 1))).label("flaky"),
            sa.func.count(sa.distinct(runs.c.outputs_document)).label("outputs"),
            sa.func.max(sa.case((is_flaky, runs.c.finished_at))).label("last_flaky"),
        )
        .select_from(RUNS_JOINED)
        .where(runs.c.code_digest.is_not(None), OF_HISTORY, *wanted.conditions())
        .group_by(cases.c.name, devices.c.target, devices.c.id)
        .group_by(*runs.c["build_id", "code_digest", "inputs_digest"])
        .subquery()
    )
    total, flaky = (sa.cast(sa.func.sum(alike.c[name]), sa.Integer) for name in ("runs", "flaky"))
    outputs = sa.func.max(alike.c.outputs)
    query = (
        sa.select(alike.c.name.label("case"), alike.c.target, total.label("runs"), flaky.label("flaky"))
        .add_columns((sa.cast(flaky, sa.Double) / total).label("rate"), outputs.label("distinct_outputs"))
        .add_columns(sa.func.max(alike.c.last_flaky).label("last_flaky"))
        .group_by(alike.c.name, alike.c.target)
        .having(sa.or_(flaky > 0, outputs > 1))
        .order_by(sa.desc("rate"), alike.c.name, alike.c.target)
        .limit(wanted.limit)
    )
    with store.reading() as connection:
        result = connection.execute(query)
        rows = result.all()
        return {name: [row[index] for row in rows] for index, name in enumerate(result.keys())}
