"""The append-only log of approvals."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

import msgspec
import sqlalchemy as sa

from goldendb.model.errors import UsageError
from goldendb.model.run import Approval, ApprovalKind, Run, new_id, now, short
from goldendb.store import Store
from goldendb.store.documents import DocumentWriter, insert, slices
from goldendb.store.schema import DROPPED, approvals, builds, cases, devices, runs, timings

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
        *approvals.c["uid", "kind", "why", "target"],
        runs.c.uid.label("run"),
        *runs.c["inputs_digest", "code_digest", "findings", "kept", "case_document", "outputs_document"],
        builds.c.document.label("build_document"),
        devices.c.name.label("device"),
        devices.c.target.label("run_target"),
        *timings.c["median", "method"],
    )
    .select_from(
        _JOINED.join(devices)
        .outerjoin(builds)
        .outerjoin(timings, sa.and_(timings.c.run_id == runs.c.id, timings.c.metric == "run"))
    )
    .where(STANDS, cases.c.name == sa.bindparam("name"))
    .order_by(*_NEWEST_FIRST)
)

ANY = "any"


def scopes_of(target: str) -> list[str]:
    """The approvals that serve a target are those for these, the most exact first."""
    return list(dict.fromkeys([target, target.partition("/")[0], ANY]))


def standing(store: Store, name: str, target: str) -> list[Any]:
    """The entries that serve a case on a target and are not undone: the most exact, then the newest, first."""
    rows = store.rows(_STANDING, name=name)
    return [row for scope in scopes_of(target) for row in rows if row.target == scope]


def log(store: Store, names: Sequence[str] | None = None, limit: int | None = None) -> list[Approval]:
    query = _LOG if names is None else _LOG.where(cases.c.name.in_(names))
    with store.reading() as connection:
        return [Approval(*row) for row in connection.execute(query.limit(limit))]


def all_standing(connection: sa.Connection) -> list[Approval]:
    """Newest first."""
    return [Approval(*row) for row in connection.execute(_LOG.where(STANDS))]


def drafted(
    connection: sa.Connection, decisions: Sequence[tuple[Run, ApprovalKind, str]], who: str, why: str
) -> list[Approval]:
    """One command's entries, each from a run, a kind and the target that it is to serve."""
    group, at = new_id(), _next_moment(connection)
    newest = {
        (row.name, row.kind, row.target): row.id
        for some in slices({run.name for run, _, _ in decisions})
        for row in reversed(connection.execute(_LOG.where(STANDS, cases.c.name.in_(some))).all())
    }
    return [
        Approval(
            new_id(),
            group,
            at,
            who,
            why,
            kind,
            run.name,
            target,
            run.id,
            newest.get((run.name, kind, target)),
        )
        for run, kind, target in decisions
    ]


def take_back(connection: sa.Connection, undone: Sequence[Approval], who: str, why: str) -> list[Approval]:
    """By appending other entries."""
    group, at = new_id(), _next_moment(connection)
    entries = [
        msgspec.structs.replace(
            old, id=new_id(), group=group, at=at, who=who, why=why, supersedes=None, undoes=old.id
        )
        for old in undone
    ]
    append(connection, entries)
    return entries


def replaced_by(connection: sa.Connection, entry: Approval) -> tuple[str | None, str]:
    """The document of what the goldens folder held before this entry, and its case's file."""
    query = sa.select(approvals.c.replaced_document, cases.c.path).join_from(approvals, cases)
    document, path = connection.execute(query.where(approvals.c.uid == entry.id)).one()
    return document, path


def _next_moment(connection: sa.Connection) -> Any:
    """Later than every entry, even where a colleague's clock is ahead."""
    latest = connection.scalar(sa.select(approvals.c.at).order_by(approvals.c.at.desc()).limit(1))
    return max(now(), latest + timedelta(microseconds=1)) if latest else now()


def append(
    connection: sa.Connection, entries: Sequence[Approval], replaced: Mapping[str, object] | None = None
) -> None:
    """`replaced` has, by entry, what the goldens folder held before."""
    queries = (
        sa.select(*runs.c["uid", "id", "case_id", "kept"]).where(runs.c.uid.in_(some))
        for some in slices({e.run for e in entries})
    )
    found = {row.uid: row for query in queries for row in connection.execute(query)}
    if dropped := next((entry for entry in entries if found[entry.run].kept == DROPPED), None):
        raise dropped_error(dropped.run, dropped.name)
    writer = DocumentWriter()
    rows = [
        {
            "uid": entry.id,
            "group_uid": entry.group,
            **{name: getattr(entry, name) for name in ("at", "who", "why", "kind", "target")},
            "case_id": found[entry.run].case_id,
            "run_id": found[entry.run].id,
            "supersedes_uid": entry.supersedes,
            "undoes_uid": entry.undoes,
            "replaced_document": writer.add(replaced[entry.id]) if replaced else None,
        }
        for entry in entries
    ]
    writer.write(connection, set())
    insert(connection, approvals, rows)


def dropped_error(run_id: str, name: str) -> UsageError:
    return UsageError(f"`gc` has dropped the outputs of {short(run_id)}. Run {name} again")


def approved_among(store: Store, run_ids: Sequence[str]) -> set[str]:
    query = (
        sa.select(runs.c.uid).select_from(runs.join(approvals, approvals.c.run_id == runs.c.id)).where(STANDS)
    )
    with store.reading() as connection:
        return {
            uid for some in slices(run_ids) for uid in connection.scalars(query.where(runs.c.uid.in_(some)))
        }
