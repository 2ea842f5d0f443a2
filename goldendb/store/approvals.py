"""The append-only log of approvals."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import msgspec
import sqlalchemy as sa

from goldendb.model.run import Approval, ApprovalKind, Run, new_id, now
from goldendb.store import Store
from goldendb.store.documents import insert, slices
from goldendb.store.schema import approvals, builds, cases, devices, runs, timings

_undoing = approvals.alias("undoing")
STANDS = sa.and_(
    approvals.c.undoes_uid.is_(None), ~sa.exists().where(_undoing.c.undoes_uid == approvals.c.uid)
)

_JOINED = approvals.join(cases).join(runs, approvals.c.run_id == runs.c.id)
_NEWEST_FIRST = (approvals.c.at.desc(), approvals.c.uid.desc())
_LOG = (
    sa.select(
        approvals.c.uid.label("id"),
        approvals.c.group_uid.label("group"),
        *approvals.c["at", "who", "why", "kind"],
        cases.c.name,
        approvals.c.target,
        runs.c.uid.label("run"),
        approvals.c.supersedes_uid.label("supersedes"),
        approvals.c.undoes_uid.label("undoes"),
    )
    .select_from(_JOINED)
    .order_by(*_NEWEST_FIRST)
)
_STANDING = (
    sa.select(
        *approvals.c["uid", "kind", "why"],
        runs.c.uid.label("run"),
        *runs.c["inputs_digest", "code_digest", "findings", "case_document", "outputs_document"],
        builds.c.document.label("build_document"),
        devices.c.name.label("device"),
        *timings.c["median", "method"],
    )
    .select_from(
        _JOINED.join(devices)
        .outerjoin(builds)
        .outerjoin(timings, sa.and_(timings.c.run_id == runs.c.id, timings.c.metric == "run"))
    )
    .where(STANDS, cases.c.name == sa.bindparam("name"), approvals.c.target == sa.bindparam("target"))
    .order_by(*_NEWEST_FIRST)
)


def standing(store: Store, name: str, target: str) -> Sequence[Any]:
    """The entries of a case on a target that are not undone, newest first, with their runs' digests."""
    with store.reading() as connection:
        return connection.execute(_STANDING, {"name": name, "target": target}).all()


def log(store: Store, names: Sequence[str] | None = None, limit: int | None = None) -> list[Approval]:
    query = _LOG if names is None else _LOG.where(cases.c.name.in_(names))
    with store.reading() as connection:
        return [Approval(*row) for row in connection.execute(query.limit(limit))]


def append(store: Store, decisions: Sequence[tuple[Run, ApprovalKind]], who: str, why: str) -> list[Approval]:
    """All of them or none."""
    with store.writing() as connection:
        group, at = new_id(), _next_moment(connection)
        entries = []
        for run, kind in decisions:
            earlier = connection.execute(_STANDING, {"name": run.name, "target": run.device.target}).all()
            supersedes = next((row.uid for row in earlier if row.kind == kind), None)
            entries.append(
                Approval(new_id(), group, at, who, why, kind, run.name, run.device.target, run.id, supersedes)
            )
        _insert(connection, entries)
    return entries


def undo_latest(store: Store, who: str, why: str) -> list[Approval]:
    """Takes back the latest command's entries that still stand, by appending others."""
    with store.writing() as connection:
        latest = connection.execute(_LOG.where(STANDS).limit(1)).first()
        if latest is None:
            return []
        group, at = new_id(), _next_moment(connection)
        undone = [
            Approval(*row)
            for row in connection.execute(_LOG.where(STANDS, approvals.c.group_uid == latest.group))
        ]
        entries = [
            msgspec.structs.replace(
                old, id=new_id(), group=group, at=at, who=who, why=why, supersedes=None, undoes=old.id
            )
            for old in undone
        ]
        _insert(connection, entries)
    return entries


def _next_moment(connection: sa.Connection) -> Any:
    """Later than every entry, even where a colleague's clock is ahead."""
    latest = connection.scalar(sa.select(approvals.c.at).order_by(approvals.c.at.desc()).limit(1))
    return max(now(), latest + timedelta(microseconds=1)) if latest else now()


def _insert(connection: sa.Connection, entries: Sequence[Approval]) -> None:
    queries = (
        sa.select(*runs.c["uid", "id", "case_id"]).where(runs.c.uid.in_(some))
        for some in slices({e.run for e in entries})
    )
    found = {row.uid: row for query in queries for row in connection.execute(query)}
    rows = [
        {
            "uid": entry.id,
            "group_uid": entry.group,
            **{name: getattr(entry, name) for name in ("at", "who", "why", "kind", "target")},
            "case_id": found[entry.run].case_id,
            "run_id": found[entry.run].id,
            "supersedes_uid": entry.supersedes,
            "undoes_uid": entry.undoes,
        }
        for entry in entries
    ]
    insert(connection, approvals, rows)


def approved_among(store: Store, run_ids: Sequence[str]) -> set[str]:
    query = (
        sa.select(runs.c.uid).select_from(runs.join(approvals, approvals.c.run_id == runs.c.id)).where(STANDS)
    )
    with store.reading() as connection:
        return {
            uid for some in slices(run_ids) for uid in connection.scalars(query.where(runs.c.uid.in_(some)))
        }
