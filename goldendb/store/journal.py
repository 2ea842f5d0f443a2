"""Writes decisions: what one command did to the goldens, with all that `undo` needs to take it back."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from goldendb.model.blob import Blob
from goldendb.model.errors import UsageError
from goldendb.model.run import Approval, ApprovalKind, Decision, Run, new_id, short
from goldendb.store import Store
from goldendb.store.approvals import LOG, STANDS, all_standing
from goldendb.store.documents import DocumentWriter, insert, slices
from goldendb.store.schema import DROPPED, approvals, cases, changes, decisions, renames, runs
from goldendb.store.writer import existing_ids, ids_of


class Choice(NamedTuple):
    """An approval that is yet to be made."""

    run: Run
    kind: ApprovalKind
    scope: str  # the target, backend or `any` that it is to serve


class Change(NamedTuple):
    """What a decision did to one case's goldens for one scope."""

    name: str
    path: str
    scope: str
    after: str | None  # the id of the newest approval that it left there
    before: dict[str, Blob] | None = None  # the files of a goldens folder that it replaced


@contextmanager
def deciding(store: Store, decision: Decision) -> Iterator["Journal"]:
    """One write transaction. A decision that has changed nothing is not recorded."""
    with store.writing() as connection:
        # Later than every other, even where a colleague's clock is ahead.
        latest = connection.scalar(sa.select(decisions.c.at).order_by(decisions.c.at.desc()).limit(1))
        at = max(decision.at, latest + timedelta(microseconds=1)) if latest else decision.at
        yield (journal := Journal(store, connection, msgspec.structs.replace(decision, at=at)))
        if journal.has_written:
            row = msgspec.structs.asdict(journal.decision)
            connection.execute(
                decisions.insert(), {"uid": row.pop("id"), "undoes_uid": row.pop("undoes"), **row}
            )


class Journal:
    def __init__(self, store: Store, connection: sa.Connection, decision: Decision) -> None:
        self._store, self._connection = store, connection
        self.decision = decision
        self.has_written = False

    def approve(self, choices: Sequence[Choice]) -> list[Approval]:
        standing = (
            self._connection.execute(LOG.where(STANDS, cases.c.name.in_(some))).all()
            for some in slices({choice.run.name for choice in choices})
        )
        newest = {(row.name, row.kind, row.target): row.id for rows in standing for row in reversed(rows)}
        return self._append(
            [
                (kind, run.name, run.path, scope, run.id, newest.get((run.name, kind, scope)), None)
                for run, kind, scope in choices
            ]
        )

    def retire(self, keys: Collection[tuple[str, str]]) -> None:
        """Takes back the standing entries of these cases, each given with a scope."""
        self._take_back(
            [e for e in all_standing(self._connection, self.decision.in_folder) if (e.name, e.target) in keys]
        )

    def undo(self, decision: Decision) -> list[Approval]:
        """Makes this decision the undoing of another, whose entries it takes back."""
        self.decision, self.has_written = msgspec.structs.replace(self.decision, undoes=decision.id), True
        rows = self._connection.execute(LOG.where(approvals.c.group_uid == decision.id))
        return self._take_back([Approval(*row) for row in rows])

    def rename(self, old_name: str, name: str, path: str, undone: Decision | None) -> None:
        """To take back the `undone` move, it takes only the runs that were moved then."""
        decision, self.has_written = self.decision, True
        of_case = sa.select(runs.c.uid).select_from(runs.join(cases))
        if undone is None:
            spared = list(self._connection.scalars(of_case.where(cases.c.name == name)))
        else:
            since = of_case.where(cases.c.name == old_name, runs.c.finished_at >= undone.at)
            then = sa.select(renames.c.spared).filter_by(decision_uid=undone.id, old_name=name)
            spared = [*self._connection.scalars(since), *(self._connection.scalar(then) or "").split()]
        row = {"uid": new_id(), "decision_uid": decision.id, "at": decision.at, "who": decision.who}
        row |= {"old_name": old_name, "name": name, "path": path, "spared": " ".join(sorted(spared))}
        apply_rename(self._connection, row)

    def was_renamed(self, name: str) -> bool:
        """Whether a move has given some case this name."""
        return bool(self._connection.scalar(sa.select(sa.exists().where(renames.c.name == name))))

    def note(self, made: Sequence[Change]) -> None:
        writer = DocumentWriter()
        rows = [
            {
                "decision_uid": self.decision.id,
                "name": change.name,
                "path": change.path,
                "target": change.scope,
                "after_uid": change.after,
                "before_document": None if change.before is None else writer.add(change.before),
            }
            for change in made
        ]
        writer.write(self._connection, set())
        insert(self._connection, changes, rows)
        self.has_written |= bool(rows)

    def last_decision(self) -> Decision | None:
        """The newest that is not an `undo`, and has not been undone."""
        undoing = decisions.alias("undoing")
        query = (
            decisions.select()
            .where(decisions.c.action != "undo", ~sa.exists().where(undoing.c.undoes_uid == decisions.c.uid))
            .order_by(decisions.c.at.desc(), decisions.c.uid.desc())
        )
        row = self._connection.execute(query.limit(1)).first()
        return Decision(*row) if row else None

    def changes_of(self, decision: Decision) -> list[Change]:
        query = (
            changes.select()
            .where(changes.c.decision_uid == decision.id)
            .order_by(*changes.c["name", "target"])
        )
        return [
            Change(
                *(row.name, row.path, row.target, row.after_uid),
                self._store.load(row.before_document, dict[str, Blob]) if row.before_document else None,
            )
            for row in self._connection.execute(query)
        ]

    def renames_of(self, decision: Decision) -> dict[str, str]:
        """The new names by the old."""
        query = renames.select().where(renames.c.decision_uid == decision.id).order_by(renames.c.old_name)
        return {row.old_name: row.name for row in self._connection.execute(query)}

    def _take_back(self, entries: Sequence[Approval]) -> list[Approval]:
        return self._append([(e.kind, e.name, e.path, e.target, e.run, None, e.id) for e in entries])

    def _append(self, drafts: Sequence[tuple[Any, ...]]) -> list[Approval]:
        """Each draft has the fields of an `Approval` from `kind` on."""
        made = self.decision
        entries = [Approval(new_id(), made.id, made.at, made.who, made.why, *draft) for draft in drafts]
        query = sa.select(*runs.c["uid", "id", "case_id", "kept"])
        found = {
            row.uid: row
            for some in slices({entry.run for entry in entries})
            for row in self._connection.execute(query.where(runs.c.uid.in_(some)))
        }
        if dropped := next((entry for entry in entries if found[entry.run].kept == DROPPED), None):
            raise dropped_error(dropped.run, dropped.name)
        rows = [
            {
                "uid": entry.id,
                "group_uid": entry.decision,
                **{name: getattr(entry, name) for name in ("at", "who", "why", "kind", "target")},
                "case_id": found[entry.run].case_id,
                "run_id": found[entry.run].id,
                "supersedes_uid": entry.supersedes,
                "undoes_uid": entry.undoes,
            }
            for entry in entries
        ]
        insert(self._connection, approvals, rows)
        self.has_written |= bool(rows)
        return entries


def dropped_error(run_id: str, name: str) -> UsageError:
    return UsageError(f"`gc` has dropped the outputs of {short(run_id)}. Run {name} again")


def apply_rename(connection: sa.Connection, row: dict[str, Any], only_earlier: bool = False) -> None:
    """Gives a case's history and approvals another name. Where that name has run already, the two become one.

    A rename from another database takes `only_earlier` runs, since the old name may be another case's by now.
    """
    connection.execute(renames.insert(), row)
    if (old := existing_ids(connection, cases.c.name, [row["old_name"]]).get(row["old_name"])) is None:
        return
    query = sa.select(runs.c.id, runs.c.uid).where(runs.c.case_id == old)
    found = connection.execute(query.where(runs.c.finished_at < row["at"]) if only_earlier else query)
    spared = set((row["spared"] or "").split())
    for some in slices([run.id for run in found if run.uid not in spared]):
        new = ids_of(connection, cases.c.name, [{"name": row["name"], "path": row["path"]}])[row["name"]]
        connection.execute(approvals.update().where(approvals.c.run_id.in_(some)).values(case_id=new))
        connection.execute(runs.update().where(runs.c.id.in_(some)).values(case_id=new))
    connection.execute(cases.delete().where(cases.c.id == old, ~sa.exists().where(runs.c.case_id == old)))
