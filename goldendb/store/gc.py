"""Drops the payloads of old runs. Their verdicts, timings and diffs stay."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from goldendb.store import Store
from goldendb.store.engine import is_sqlite
from goldendb.store.schema import (
    DROPPED,
    PAYLOADS,
    approvals,
    blob_chunks,
    blobs,
    builds,
    changes,
    document_blobs,
    documents,
    runs,
)

DOCUMENT_COLUMNS = (*runs.c[PAYLOADS], builds.c.document, changes.c.before_document)


@dataclass(frozen=True)
class Collected:
    runs: int
    bytes: int  # as stored, compressed


def collect(store: Store, before: datetime, dry_run: bool = False) -> Collected:
    """Spares what any approval names, and what the runs since `before` were compared with."""
    with store.writing() as connection:
        if is_sqlite(connection):  # else some builds write zeros over all of it, which a full disk refuses
            connection.exec_driver_sql("PRAGMA secure_delete = OFF")
        count = _drop_runs(connection, before)
        unused = without(documents.c.digest, *DOCUMENT_COLUMNS)
        size = _size(connection, documents.c.body, documents.c.digest.in_(unused))
        connection.execute(document_blobs.delete().where(document_blobs.c.document.in_(unused)))
        connection.execute(documents.delete().where(documents.c.digest.in_(unused)))
        unused = without(blobs.c.digest, document_blobs.c.blob)
        size += _size(connection, blob_chunks.c.data, blob_chunks.c.blob.in_(unused))
        if dry_run:
            connection.rollback()
            return Collected(count, size)
        connection.execute(blob_chunks.delete().where(blob_chunks.c.blob.in_(unused)))
        connection.execute(blobs.delete().where(blobs.c.digest.in_(unused)))
    _give_space_back(store, bool(size))
    return Collected(count, size)


def without(column: sa.ColumnElement[Any], *others: sa.ColumnElement[Any]) -> sa.CompoundSelect[Any]:
    """As EXCEPT, since PostgreSQL takes quadratic time over a large NOT IN."""
    return sa.except_(*(sa.select(each).correlate(None) for each in (column, *others)))


def _drop_runs(connection: sa.Connection, before: datetime) -> int:
    old, recent = runs.alias("old"), runs.alias("recent")
    doomed = sa.except_(
        sa.select(old.c.uid).where(
            old.c.finished_at < before, old.c.kept != DROPPED, old.c.case_document.is_not(None)
        ),
        sa.select(old.c.uid).join(approvals, approvals.c.run_id == old.c.id),
        *(
            sa.select(c).where(recent.c.finished_at >= before)
            for c in recent.c["golden_uid", "speed_baseline_uid", "known_failure_uid"]
        ),
    )
    drop = runs.update().where(runs.c.uid.in_(doomed)).values(kept=DROPPED, **dict.fromkeys(PAYLOADS))
    count = connection.execute(drop).rowcount
    unused = sa.except_(
        sa.select(builds.c.id).where(builds.c.document.is_not(None)).correlate(None),
        sa.select(runs.c.build_id).where(runs.c.kept != DROPPED),
    )
    connection.execute(builds.update().where(builds.c.id.in_(unused)).values(document=None))
    return count


def _size(connection: sa.Connection, column: sa.Column[Any], condition: sa.ColumnElement[bool]) -> int:
    return int(connection.scalar(sa.select(sa.func.sum(sa.func.length(column))).where(condition)) or 0)


def _give_space_back(store: Store, dropped_any: bool) -> None:
    with store.reading() as connection:
        if is_sqlite(connection):
            # An interrupted gc may have left free pages.
            if dropped_any or connection.exec_driver_sql("PRAGMA freelist_count").scalar():
                connection.exec_driver_sql("VACUUM")
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
        elif dropped_any:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            connection.exec_driver_sql("VACUUM FULL blob_chunks, documents")
