"""Verifies every digest and reference."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import sqlalchemy as sa

from goldendb.model.errors import Damaged
from goldendb.model.run import short
from goldendb.store import Store
from goldendb.store.blobs import read_chunks
from goldendb.store.documents import pages, present, verified_body
from goldendb.store.engine import is_sqlite
from goldendb.store.gc import DOCUMENT_COLUMNS, without
from goldendb.store.schema import (
    DROPPED,
    PAYLOADS,
    approvals,
    blobs,
    builds,
    cases,
    document_blobs,
    documents,
    runs,
)

_NAMED_BLOB = re.compile(rb'\{"blob":"([0-9a-f]{64})","size":')


@dataclass
class Checked:
    runs: int = 0
    blobs: int = 0
    records: int = 0  # of a goldens folder
    problems: list[str] = field(default_factory=list)


def check(store: Store) -> Checked:
    """What is damaged is noted in the database, so that a run which gives the same bytes repairs it."""
    found = Checked()
    try:
        with store.snapshot() as connection:
            found.problems += _structure(connection)
            found.runs, found.blobs = (
                connection.execute(sa.select(sa.func.count()).select_from(table)).scalar_one()
                for table in (runs, blobs)
            )
            damaged = sorted({*_damaged_blobs(connection), *_damaged_documents(connection)})
            found.problems += [f"{short(d)} is damaged or missing{_owner(connection, d)}" for d in damaged]
            found.problems += _broken_approvals(connection)
        store.damaged.update(damaged)
        store.remember_damage()
    except Damaged as damage:
        found.problems.append(str(damage))
    return found


def _structure(connection: sa.Connection) -> Iterator[str]:
    """PostgreSQL enforces its keys, and has its own tools for its pages."""
    if is_sqlite(connection):
        lines = connection.exec_driver_sql("PRAGMA integrity_check").scalars()
        yield from (f"SQLite reports: {line}" for line in lines if line != "ok")
        broken = {(row[0], row[2]) for row in connection.exec_driver_sql("PRAGMA foreign_key_check")}
        yield from (f"rows of {table} name {parent} that are missing" for table, parent in sorted(broken))


def _damaged_blobs(connection: sa.Connection) -> Iterator[str]:
    for row in (row for page in pages(connection, blobs.c.digest) for row in page):
        try:
            if sum(map(len, read_chunks(connection, row["digest"]))) != row["size"]:
                yield row["digest"]
        except Damaged:
            yield row["digest"]


def _damaged_documents(connection: sa.Connection) -> Iterator[str]:
    for page in pages(connection, documents.c.digest):
        named: set[str] = set()
        for row in page:
            try:
                named.update(
                    map(bytes.decode, _NAMED_BLOB.findall(verified_body(row["digest"], row["body"])))
                )
            except Damaged:
                yield row["digest"]
        yield from named - set(present(connection, blobs.c.digest, named))
    for column in DOCUMENT_COLUMNS:
        yield from filter(None, connection.scalars(without(column, documents.c.digest)))


def _owner(connection: sa.Connection, digest: str) -> str:
    holders = [
        digest,
        *connection.scalars(
            sa.select(document_blobs.c.document).where(document_blobs.c.blob == digest).limit(100)
        ),
    ]
    query = sa.select(runs.c.uid, cases.c.name).select_from(runs.join(cases).outerjoin(builds))
    for column in (*runs.c[PAYLOADS], builds.c.document):
        if row := connection.execute(
            query.where(column.in_(holders)).order_by(runs.c.finished_at).limit(1)
        ).first():
            part = "build" if column.table is builds else column.name.removesuffix("_document")
            return f", in the {part} of run {short(row.uid)} ({row.name})"
    return ""


def _broken_approvals(connection: sa.Connection) -> Iterator[str]:
    query = (
        sa.select(runs.c.uid).join(approvals, approvals.c.run_id == runs.c.id).where(runs.c.kept == DROPPED)
    )
    yield from (f"the approved run {short(uid)} has lost its outputs" for uid in connection.scalars(query))
    for column in approvals.c["supersedes_uid", "undoes_uid"]:
        missing = filter(None, connection.scalars(without(column, approvals.c.uid)))
        yield from (f"the approval {short(uid)} is missing from the log" for uid in missing)
