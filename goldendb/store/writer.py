"""Writes runs."""

import statistics
from collections.abc import Collection, Container, Sequence
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa
from msgspec.structs import replace

from goldendb.model.blob import fingerprint
from goldendb.model.device import DeviceInfo
from goldendb.model.outcome import Finding
from goldendb.model.run import Batch, Run, Speed
from goldendb.store import Store, schema
from goldendb.store.documents import AbsentBlob, DocumentWriter, insert, slices

Row = dict[str, Any]

STAND_IN = "golden:"  # begins the key of a build without its binary, which the compile cache must not find

_DAMAGE = sa.select(schema.damage.c.digest)


def save_runs(store: Store, batch: Batch, runs: Sequence[Run]) -> None:
    """Stores the runs in one transaction."""
    with store.writing() as connection:
        noted = set(connection.scalars(_DAMAGE))
        store.damaged |= noted
        _save(store, connection, [(batch, run) for run in runs], schema.WHOLE)
        for repaired in slices(noted - store.damaged):
            connection.execute(schema.damage.delete().where(schema.damage.c.digest.in_(repaired)))


def save_builds(store: Store, runs: Sequence[Run]) -> None:
    """Stores their builds alone, for the compile cache."""
    with store.writing() as connection:
        _save_builds(connection, runs, writer := DocumentWriter(), store.damaged)
        writer.write(connection, store.damaged)


def begin_batch(store: Store, batch: Batch) -> None:
    """Stores it before any of its runs, so that a process which is killed early still leaves a trace."""
    with store.writing() as connection:
        ids_of(connection, schema.batches.c.uid, [_batch_row(batch)])


def finish_batch(store: Store, batch_id: str) -> None:
    """Marks it as whole. One without runs is removed, so that it does not become the latest."""
    batches = schema.batches
    is_empty = ~sa.exists().where(schema.runs.c.batch_id == batches.c.id)
    with store.writing() as connection:
        connection.execute(batches.delete().where(batches.c.uid == batch_id, is_empty))
        connection.execute(batches.update().where(batches.c.uid == batch_id).values(finished=True))


def add_warning(store: Store, runs: Sequence[Run], warning: Finding) -> None:
    """For what is learned of runs only after they were stored."""
    with store.writing() as connection:
        for run in runs:
            findings = msgspec.json.encode((*run.findings, warning)).decode()
            connection.execute(
                schema.runs.update().where(schema.runs.c.uid == run.id).values(findings=findings)
            )


def lacking(store: Store, run_ids: Collection[str]) -> set[str]:
    """Those of these runs that are not stored, or whose payloads have been dropped."""
    query = sa.select(schema.runs.c.uid).where(schema.runs.c.kept != schema.DROPPED)
    with store.reading() as connection:
        found = (connection.scalars(query.where(schema.runs.c.uid.in_(some))) for some in slices(run_ids))
        return set(run_ids).difference(*found)


def save_from_folder(store: Store, found: Sequence[tuple[Batch, Run]]) -> None:
    """Stores runs as a goldens folder keeps them, unless the database has them already."""
    with store.writing() as connection:
        wanted = lacking(store, [run.id for _, run in found])
        kept = sa.select(schema.builds.c.key).where(schema.builds.c.document.is_not(None))
        keys = slices([run.build_key or "" for _, run in found])
        built = {
            key for some in keys for key in connection.scalars(kept.where(schema.builds.c.key.in_(some)))
        }
        placed = [
            (batch, run if run.build_key in built else replace(run, build_key=f"{STAND_IN}{run.build_key}"))
            for batch, run in found
            if run.id in wanted
        ]
        revived = existing_ids(connection, schema.runs.c.uid, list(wanted))
        _save(store, connection, placed, schema.FROM_FOLDER, revived)


def _save(
    store: Store,
    connection: sa.Connection,
    placed: Sequence[tuple[Batch, Run]],
    kept: int,
    revived: Container[str] = (),
) -> None:
    """The `revived` runs have rows already, and get only their payloads back."""
    runs, writer = [run for _, run in placed], DocumentWriter()
    batches = {batch.id: batch for batch, _ in placed}
    batch_ids = ids_of(connection, schema.batches.c.uid, [_batch_row(batch) for batch in batches.values()])
    case_ids = ids_of(connection, schema.cases.c.name, [{"name": r.name, "path": r.path} for r in runs])
    device_rows = {device: _device_row(device) for device in {run.device for run in runs}}
    device_ids = ids_of(connection, schema.devices.c.key, list(device_rows.values()))
    build_ids = _save_builds(connection, runs, writer, store.damaged)
    rows = [
        {
            **_run_row(run, writer),
            "kept": kept,
            "batch_id": batch_ids[batch.id],
            "case_id": case_ids[run.name],
            "device_id": device_ids[device_rows[run.device]["key"]],
            "build_id": build_ids.get(run.build_key or ""),
        }
        for batch, run in placed
    ]
    writer.write(connection, store.damaged)
    for row in (row for row in rows if row["uid"] in revived):
        payloads = {name: row[name] for name in ("kept", "build_id", *schema.PAYLOADS)}
        connection.execute(schema.runs.update().where(schema.runs.c.uid == row["uid"]).values(payloads))
    run_ids = ids_of(connection, schema.runs.c.uid, rows)
    new = [run for run in runs if run.id not in revived]
    insert(connection, schema.timings, [row for run in new for row in _timing_rows(run, run_ids[run.id])])
    insert(connection, schema.diffs, [row for run in new for row in _diff_rows(run, run_ids[run.id])])


def ids_of(connection: sa.Connection, key: sa.Column[Any], rows: list[Row]) -> dict[str, int]:
    """The ids of these rows by their unique `key`, after inserting those that are missing."""
    wanted = {row[key.name]: row for row in rows}
    ids = existing_ids(connection, key, list(wanted))
    missing = [value for value in wanted if value not in ids]
    insert(connection, key.table, [wanted[value] for value in missing])
    return ids | existing_ids(connection, key, missing)


def existing_ids(connection: sa.Connection, key: sa.Column[Any], values: Sequence[str]) -> dict[str, int]:
    queries = (sa.select(key, key.table.c.id).where(key.in_(some)) for some in slices(values))
    return {value: found for query in queries for value, found in connection.execute(query)}


def _save_builds(
    connection: sa.Connection, runs: Sequence[Run], writer: DocumentWriter, damaged: set[str]
) -> dict[str, int]:
    built = {run.build_key: run for run in runs if run.build_key and run.build}
    query = sa.select(*schema.builds.c["key", "id", "document"])
    known = {
        row.key: row
        for some in slices(built)
        for row in connection.execute(query.where(schema.builds.c.key.in_(some)))
    }
    for key, row in known.items():
        build = built[key].build
        assert build
        # A build that was compiled although it has a row replaces one that was dropped or could not be read.
        is_wanted = row.document is None or (damaged and built[key].timing("compile"))
        if is_wanted and (key.startswith(STAND_IN) or not isinstance(build.binary, AbsentBlob)):
            update = schema.builds.update().where(schema.builds.c.id == row.id)
            connection.execute(update.values(document=writer.add(build)))
    new = [_build_row(run, writer) for key, run in built.items() if key not in known]
    return {key: row.id for key, row in known.items()} | ids_of(connection, schema.builds.c.key, new)


def _batch_row(batch: Batch) -> Row:
    row = msgspec.structs.asdict(batch)
    return {"uid": row.pop("id"), **row, "labels": msgspec.json.encode(batch.labels, order="sorted").decode()}


def _device_row(device: DeviceInfo) -> Row:
    row = {"backend": device.backend, "target": device.target, "name": device.name, "driver": device.driver}
    return {"key": fingerprint(row), **row}


def _build_row(run: Run, writer: DocumentWriter) -> Row:
    assert run.build
    entries = run.build.entries.values()
    figures = {
        name: max((value for entry in entries if (value := getattr(entry, name)) is not None), default=None)
        for name in ("registers", "spill_bytes", "shared_bytes")
    }
    return {
        "key": run.build_key,
        "kernel_hash": run.kernel_hash,
        "target": run.device.target,
        "toolchain": run.build.toolchain,
        "machine_code": run.build.machine_code,
        "document": writer.add(run.build),
        "request": run.build.dependencies and run.build.dependencies.request,
        **figures,
    }


def _run_row(run: Run, writer: DocumentWriter) -> Row:
    payloads = {
        "case_document": run.case,
        "plan_document": run.plan,
        "outputs_document": run.outputs,
        "repeat_document": run.repeat_outputs,
        "log_document": run.log or None,
    }
    return {
        "uid": run.id,
        "kernel_hash": run.kernel_hash,
        "finished_at": run.finished_at,
        "verdict": run.verdict,
        "expectation": run.expectation,
        "reason": run.reason.replace("\0", ""),
        "findings": msgspec.json.encode(run.findings).decode(),
        "inputs_digest": run.inputs_digest,
        "code_digest": run.code_digest,
        **{column: None if value is None else writer.add(value) for column, value in payloads.items()},
        "golden_uid": run.golden,
        "known_failure_uid": run.known_failure,
        "sanitizer_key": run.sanitizer_key,
        "speed_baseline_uid": run.speed and run.speed.baseline,
        **_speed_columns("speed", run.speed),
        **_speed_columns("compile_speed", run.compile_speed),
        "bytes_moved": run.case and run.case.bytes_moved,
        "flops": run.case and run.case.flops,
    }


def _speed_columns(name: str, speed: Speed | None) -> Row:
    parts = {f"{name}_{part}": speed and getattr(speed, part) for part in schema.SPEED_PARTS}
    return {name: speed and speed.verdict, **parts}


def _timing_rows(run: Run, run_id: int) -> list[Row]:
    return [
        {
            "run_id": run_id,
            "metric": timing.metric,
            "method": timing.method,
            "median": statistics.median(timing.seconds),
            "samples": np.array(timing.seconds, "<f4").tobytes(),
        }
        for timing in run.timings
    ]


def _diff_rows(run: Run, run_id: int) -> list[Row]:
    return [
        {
            **msgspec.structs.asdict(difference),
            "run_id": run_id,
            "first": msgspec.json.encode(difference.first).decode(),
            "worst": msgspec.json.encode(difference.worst).decode(),
        }
        for difference in run.differences
    ]
