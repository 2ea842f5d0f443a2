"""Reads the append-only log of approvals. `journal` writes it."""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from goldendb.model.run import Approval
from goldendb.store import Store
from goldendb.store.documents import slices
from goldendb.store.schema import approvals, builds, cases, decisions, devices, runs, timings

# An entry stands until another takes it back. That of a `prune` can itself be taken back.
_undoing, _restoring = approvals.alias("undoing"), approvals.alias("restoring")
STANDS = sa.and_(
    approvals.c.undoes_uid.is_(None),
    ~sa.exists().where(
        _undoing.c.undoes_uid == approvals.c.uid,
        ~sa.exists().where(_restoring.c.undoes_uid == _undoing.c.uid).correlate(_undoing),
    ),
)
# An approval that went into a goldens folder counts only where a checkout has it. The log merely records it.
IN_FOLDER = sa.exists().where(decisions.c.uid == approvals.c.group_uid, decisions.c.in_folder)
_IN_FORCE = sa.and_(STANDS, ~IN_FOLDER)
_JOINED = approvals.join(cases).join(runs, approvals.c.run_id == runs.c.id)
_NEWEST_FIRST = (approvals.c.at.desc(), approvals.c.uid.desc())
LOG = (
    sa.select(
        approvals.c.uid.label("id"),
        approvals.c.group_uid.label("decision"),
        *approvals.c["at", "who", "why", "kind"],
        *cases.c["name", "path"],
        approvals.c.target,
        runs.c.uid.label("run"),
        approvals.c.supersedes_uid.label("supersedes"),
        approvals.c.undoes_uid.label("undoes"),
    )
    .select_from(_JOINED)
    .order_by(*_NEWEST_FIRST)
)
_OF_CASE = (
    sa.select(
        *approvals.c["kind", "why", "target", "at"],
        runs.c.uid.label("run"),
        *runs.c["inputs_digest", "code_digest", "findings", "kept"],
        *runs.c["case_document", "plan_document", "outputs_document"],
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
    .where(_IN_FORCE, cases.c.name == sa.bindparam("name"), approvals.c.target == sa.bindparam("scope"))
    .order_by(*_NEWEST_FIRST)
)
_SCOPES = (
    sa.select(cases.c.name, approvals.c.target)
    .select_from(approvals.join(cases))
    .where(cases.c.name >= sa.bindparam("path"), cases.c.name < sa.bindparam("end"))
    .where(cases.c.path == sa.bindparam("path"), _IN_FORCE)
)


def standing_of(store: Store, name: str, scope: str) -> list[Any]:
    """A case's standing entries of one scope, newest first, with the facts of their runs."""
    return store.rows(_OF_CASE, name=name, scope=scope)


def keys_in(store: Store, path: str) -> set[tuple[str, str]]:
    """The cases of a file that have a standing entry, each with its scope."""
    # A range, which an index serves: a variant begins with `[`, and the backslash sorts right after that.
    return {(row.name, row.target) for row in store.rows(_SCOPES, path=path, end=f"{path}\\")}


def all_standing(connection: sa.Connection, in_folder: bool = False) -> list[Approval]:
    """Newest first."""
    return [
        Approval(*row)
        for row in connection.execute(LOG.where(sa.and_(STANDS, IN_FOLDER) if in_folder else _IN_FORCE))
    ]


def standing_ids(store: Store) -> set[str]:
    with store.reading() as connection:
        return set(connection.scalars(sa.select(approvals.c.uid).where(_IN_FORCE)))


def log(
    store: Store, names: Sequence[str] | None = None, limit: int | None = None
) -> list[tuple[Approval, str]]:
    """The entries, newest first, each with its action: approve, reject, prune, undo, or restore for an undone prune."""
    undone = decisions.alias("undone")
    query = (
        LOG.add_columns(sa.case((undone.c.action == "prune", "restore"), else_=decisions.c.action))
        .join(decisions, decisions.c.uid == approvals.c.group_uid)
        .outerjoin(undone, undone.c.uid == decisions.c.undoes_uid)
    )
    query = query if names is None else query.where(cases.c.name.in_(names))
    with store.reading() as connection:
        return [(Approval(*row[:-1]), row[-1]) for row in connection.execute(query.limit(limit))]


def last_entries(store: Store, names: Collection[str]) -> dict[str, tuple[Approval, str]]:
    """Each case's newest entry about a golden, as `log` gives it."""
    found = (logged for some in slices(names) for logged in reversed(log(store, some)))
    return {entry.name: (entry, action) for entry, action in found if entry.kind == "output"}
