"""Writes runs."""

import statistics
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa

from goldendb.model.blob import fingerprint
from goldendb.model.device import DeviceInfo
from goldendb.model.run import Batch, Run
from goldendb.store import Store, schema
from goldendb.store.documents import DocumentWriter, insert, slices

Row = dict[str, Any]


def save_runs(store: Store, batch: Batch, runs: Sequence[Run]) -> None:
    """In one transaction."""
    writer = DocumentWriter()
    rows = [_run_row(run, writer) for run in runs]
    batch_row = {**msgspec.structs.asdict(batch), "uid": batch.id}
    del batch_row["id"]
    with store.writing() as connection:
        batch_id = ids_of(connection, schema.batches.c.uid, [batch_row])[batch.id]
        case_ids = ids_of(connection, schema.cases.c.name, [{"name": r.name, "path": r.path} for r in runs])
        device_rows = {device: _device_row(device) for device in {run.device for run in runs}}
        device_ids = ids_of(connection, schema.devices.c.key, list(device_rows.values()))
        build_ids = _save_builds(connection, runs, writer, store.damaged)
        writer.write(connection, store.damaged)
        for run, row in zip(runs, rows, strict=True):
            row["batch_id"], row["case_id"] = batch_id, case_ids[run.name]
            row["device_id"] = device_ids[device_rows[run.device]["key"]]
            row["build_id"] = build_ids.get(run.build_key or "")
        run_ids = ids_of(connection, schema.runs.c.uid, rows)
        insert(
            connection, schema.timings, [row for run in runs for row in _timing_rows(run, run_ids[run.id])]
        )
        insert(connection, schema.diffs, [row for run in runs for row in _diff_rows(run, run_ids[run.id])])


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
    ids = existing_ids(connection, schema.builds.c.key, list(built))
    new = [_build_row(run, writer) for key, run in built.items() if key not in ids]
    # A build that was compiled although it has a row replaces one that could not be read.
    for key, run in built.items():
        if key in ids and damaged and run.timing("compile"):
            replace = schema.builds.update().where(schema.builds.c.id == ids[key])
            connection.execute(replace.values(document=writer.add(run.build)))
    return ids | ids_of(connection, schema.builds.c.key, new)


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
    speed = run.speed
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
        "speed": speed and speed.verdict,
        "speed_baseline_uid": speed and speed.baseline,
        "speed_ratio": speed and speed.ratio,
        "speed_low": speed and speed.low,
        "speed_high": speed and speed.high,
        "speed_note": speed and speed.note,
        "bytes_moved": run.case and run.case.bytes_moved,
        "flops": run.case and run.case.flops,
    }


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
