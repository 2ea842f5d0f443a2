"""Copies one database into another. Where both have a row the fuller one is kept, so order does not matter."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from goldendb.model.errors import Damaged, UsageError
from goldendb.model.hints import naming_database
from goldendb.model.run import Approval
from goldendb.model.targets import Target
from goldendb.store import Store, schema
from goldendb.store.approvals import all_standing
from goldendb.store.blobs import verify_blob
from goldendb.store.documents import insert, pages, present, verified_body
from goldendb.store.journal import apply_rename
from goldendb.store.writer import STAND_IN, Row, ids_of

_RIVAL_KINDS = (("output",), ("speed",), ("output", "known-failure"))


@dataclass(frozen=True)
class Conflict:
    """Two approvals that disagree, each made without knowing of the other."""

    stands: Approval
    overruled: Approval


@dataclass(frozen=True)
class Merged:
    runs: int  # that were new
    approvals: int
    conflicts: list[Conflict]
    batches: list[str]  # the ids of those that were new, oldest first
    speed_baselines: list[Approval]  # theirs that replace ours with other code, and are in no conflict


def merge(store: Store, source: Store) -> Merged:
    """In one transaction. A damaged source adds nothing."""
    with naming_database(str(source.location)), source.snapshot() as theirs, store.writing() as ours:
        try:
            return _Merge(ours, theirs).run()
        except Damaged as damage:
            raise Damaged(f"{source.name} is not merged: {damage}") from None


class _Side:
    """What one database knew before the merge."""

    def __init__(self, connection: sa.Connection) -> None:
        entries = connection.execute(
            sa.select(schema.approvals.c.uid, schema.cases.c.name).join(schema.cases)
        )
        self.names = {entry.uid: entry.name for entry in entries}
        self.standing = {entry.id for entry in all_standing(connection)}

    def has_seen_together(self, first: Approval, second: Approval) -> bool:
        return first.id in self.names and self.names[first.id] == self.names.get(second.id)


class _Merge:
    def __init__(self, ours: sa.Connection, theirs: sa.Connection) -> None:
        self.ours, self.theirs = ours, theirs
        self._their_cases = {
            c.id: {"name": c.name, "path": c.path} for c in theirs.execute(schema.cases.select())
        }
        self._renames: list[Row] = []  # ours, which they lack

    def run(self) -> Merged:
        sides = _Side(self.ours), _Side(self.theirs)
        self._copy_blobs()
        self._copy_documents()
        self._renames = self._exchange_renames()
        batches = [
            row for rows in self._missing(schema.batches.c.uid) for row in rows if row["command"] == "run"
        ]
        batch_ids = [row["uid"] for row in sorted(batches, key=lambda row: row["started_at"])]
        links = {
            "batch_id": self._copy(
                schema.batches.c.uid, lambda row: (row["command"] == "golden", not row["finished"])
            ),
            "device_id": self._copy(schema.devices.c.key, lambda _: 0),
            "build_id": self._copy(schema.builds.c.key, _build_rank),
        }
        runs = sum(self._copy_runs(page, links) for page in pages(self.theirs, schema.runs.c.id))
        approvals = self._copy_approvals()
        self._copy_decisions()
        conflicts = list(dict.fromkeys(self._conflicts(*sides)))
        told = {conflict.stands.id for conflict in conflicts}
        baselines = [entry for entry in self._speed_baselines(*sides) if entry.id not in told]
        return Merged(runs, approvals, conflicts, batch_ids, baselines)

    def _missing(self, key: sa.Column[Any]) -> Iterator[list[Row]]:
        for page in pages(self.theirs, key):
            known = set(present(self.ours, key, [row[key.name] for row in page]))
            yield [row for row in page if row[key.name] not in known]

    def _rows(self, column: sa.Column[Any], values: list[Any]) -> list[Row]:
        return [row._asdict() for row in self.theirs.execute(column.table.select().where(column.in_(values)))]

    def _copy_blobs(self) -> None:
        chunks = schema.blob_chunks
        for rows in self._missing(schema.blobs.c.digest):
            insert(self.ours, schema.blobs, rows)
            for row in rows:
                verify_blob(self.theirs, row["digest"])
                query = chunks.select().where(chunks.c.blob == row["digest"]).execution_options(yield_per=4)
                for some in self.theirs.execute(query).partitions():
                    insert(self.ours, chunks, [chunk._asdict() for chunk in some])

    def _copy_documents(self) -> None:
        for rows in self._missing(schema.documents.c.digest):
            for row in rows:
                verified_body(row["digest"], row["body"])
            insert(self.ours, schema.documents, rows)
            named = self._rows(schema.document_blobs.c.document, [row["digest"] for row in rows])
            insert(self.ours, schema.document_blobs, named)

    def _exchange_renames(self) -> list[Row]:
        """Applies theirs here, and gives ours that they lack."""
        query = schema.renames.select().order_by(schema.renames.c.at, schema.renames.c.uid)
        ours, theirs = (
            {row.uid: row._asdict() for row in c.execute(query)} for c in (self.ours, self.theirs)
        )
        only_ours = [row for uid, row in ours.items() if uid not in theirs]
        only_theirs = [row for uid, row in theirs.items() if uid not in ours]
        for old in sorted({row["old_name"] for row in only_ours} & {row["old_name"] for row in only_theirs}):
            here, there = (_renamed(old, rows) for rows in (only_ours, only_theirs))
            if len({old, here, there}) == 3:
                raise UsageError(
                    f"nothing was merged: one database has moved {old} to {here}, and the other to {there}. "
                    "Give it the same name in both, with `goldendb mv`"
                )
        for row in only_theirs:
            apply_rename(self.ours, row, only_earlier=True)
        return only_ours

    def _case_ids(self, rows: list[Row]) -> list[int]:
        """Our case for each of their runs, after our renames that came later than the run."""
        placed = []
        for row in rows:
            case = self._their_cases[row["case_id"]]
            for rename in self._renames:
                is_earlier = rename["old_name"] == case["name"] and row["finished_at"] < rename["at"]
                if is_earlier and row["uid"] not in (rename["spared"] or ""):
                    case = {"name": rename["name"], "path": rename["path"]}
            placed.append(case)
        ids = ids_of(self.ours, schema.cases.c.name, placed)
        return [ids[case["name"]] for case in placed]

    def _copy(self, key: sa.Column[Any], rank: Callable[[Row], Any]) -> dict[int, int]:
        """Our ids by theirs. Of two rows with one key, that of the lower rank is kept."""
        table = key.table
        mapping: dict[int, int] = {}
        for page in pages(self.theirs, table.c.id):
            their_ids = {row[key.name]: row.pop("id") for row in page}
            by_key = {row[key.name]: row for row in page}
            for ours in self.ours.execute(table.select().where(key.in_(list(by_key)))).all():
                if rank(theirs := by_key[ours._mapping[key]]) < rank(ours._asdict()):
                    self.ours.execute(table.update().where(table.c.id == ours.id).values(theirs))
            mapping |= {their_ids[value]: found for value, found in ids_of(self.ours, key, page).items()}
        return mapping

    def _copy_runs(self, page: list[Row], links: dict[str, dict[int, int]]) -> int:
        runs, builds = schema.runs, schema.builds
        uids = {row.pop("id"): row["uid"] for row in page}
        rows = {row["uid"]: row | {name: ids.get(row[name]) for name, ids in links.items()} for row in page}
        query = sa.select(runs.c.uid, runs.c.kept, builds.c.key).select_from(runs.outerjoin(builds))
        for uid, kept, build_key in self.ours.execute(query.where(runs.c.uid.in_(list(rows)))).all():
            theirs = rows.pop(uid)
            better = ["kept", *schema.PAYLOADS] if theirs["kept"] > kept else []
            better += ["build_id"] if (build_key or "").startswith(STAND_IN) else []
            if better:
                self.ours.execute(
                    runs.update().where(runs.c.uid == uid).values({n: theirs[n] for n in better})
                )
        missing = list(rows.values())
        missing = [
            row | {"case_id": case} for row, case in zip(missing, self._case_ids(missing), strict=True)
        ]
        ids = ids_of(self.ours, runs.c.uid, missing)
        new = {their_id: ids[uid] for their_id, uid in uids.items() if uid in ids}
        for table in (schema.timings, schema.diffs):
            found = self._rows(table.c.run_id, list(new))
            insert(self.ours, table, [row | {"run_id": new[row["run_id"]]} for row in found])
        return len(new)

    def _copy_approvals(self) -> int:
        runs, count = schema.runs, 0
        for rows in self._missing(schema.approvals.c.uid):
            uids = {run["id"]: run["uid"] for run in self._rows(runs.c.id, [row["run_id"] for row in rows])}
            query = sa.select(*runs.c["uid", "id", "case_id"]).where(runs.c.uid.in_(list(uids.values())))
            ours = {run.uid: {"run_id": run.id, "case_id": run.case_id} for run in self.ours.execute(query)}
            for row in rows:
                del row["id"]
                row |= ours[uids[row["run_id"]]]
            insert(self.ours, schema.approvals, rows)
            count += len(rows)
        return count

    def _copy_decisions(self) -> None:
        for rows in self._missing(schema.decisions.c.uid):
            insert(self.ours, schema.decisions, rows)
            insert(
                self.ours,
                schema.changes,
                self._rows(schema.changes.c.decision_uid, [row["uid"] for row in rows]),
            )

    def _conflicts(self, *sides: _Side) -> Iterator[Conflict]:
        standing = all_standing(self.ours)
        query = sa.select(schema.approvals.c.uid, schema.devices.c.target).select_from(
            schema.approvals.join(schema.runs, schema.approvals.c.run_id == schema.runs.c.id).join(
                schema.devices
            )
        )
        targets = {entry.uid: entry.target for entry in self.ours.execute(query)}

        def claims(entry: Approval) -> Sequence[str]:
            """A wide approval is also meant for its run's own target."""
            scopes = Target.parse(targets[entry.id]).scopes
            return scopes[: scopes.index(entry.target) + 1]

        for kinds in _RIVAL_KINDS:
            # The most exact stands, and then the newest.
            rivals = sorted((e for e in standing if e.kind in kinds), key=lambda entry: len(claims(entry)))
            here, there = (
                {(e.name, scope): e for e in rivals[::-1] if e.id in side.standing for scope in claims(e)}
                for side in sides
            )
            for key in sorted(here.keys() & there.keys()):
                pair = here[key], there[key]
                is_known = any(side.has_seen_together(*pair) for side in sides)
                if not is_known and self._meaning(pair[0]) != self._meaning(pair[1]):
                    yield Conflict(*sorted(pair, key=rivals.index))

    def _speed_baselines(self, ours: _Side, theirs: _Side) -> Iterator[Approval]:
        """A golden is a speed baseline too, so one with the same outputs may still hide a slowdown."""
        oldest_first = [entry for entry in all_standing(self.ours)[::-1] if entry.kind != "known-failure"]
        before = {(entry.name, entry.target): entry for entry in oldest_first if entry.id in ours.standing}
        for key, new in sorted({(entry.name, entry.target): entry for entry in oldest_first}.items()):
            is_replaced = (old := before.get(key, new)) is not new and not theirs.has_seen_together(old, new)
            if is_replaced and self._meaning(old, "speed") != self._meaning(new, "speed"):
                yield new

    def _meaning(self, entry: Approval, kind: str | None = None) -> tuple[Any, ...]:
        """Two people who approved the same result do not disagree."""
        runs, kind = schema.runs, kind or entry.kind
        approved = runs.c.code_digest if kind == "speed" else runs.c.outputs_document
        query = sa.select(runs.c.inputs_digest, approved).where(runs.c.uid == entry.run)
        return (kind, *self.ours.execute(query).one())


def _renamed(name: str, renames: list[Row]) -> str:
    for row in renames:
        name = row["name"] if row["old_name"] == name else name
    return name


def _build_rank(row: Row) -> tuple[bool, str, str]:
    """Two compiles under one key are as good as each other, so any fixed choice will do."""
    return row["document"] is None, row["document"] or "", row["machine_code"]
