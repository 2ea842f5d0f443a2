"""Reads runs, batches and builds."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa

from goldendb.model.build import Build
from goldendb.model.case import Case
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import Damaged, UsageError
from goldendb.model.hints import command
from goldendb.model.outcome import COLLECTED, Difference, Element, Finding, Output, Timing
from goldendb.model.plan import Plan
from goldendb.model.run import Batch, Run, Speed, short
from goldendb.model.targets import Target
from goldendb.store import Store
from goldendb.store.documents import slices
from goldendb.store.schema import DROPPED, SPEED_PARTS, batches, builds, cases, devices, diffs, runs, timings

RUNS_JOINED = runs.join(batches).join(cases).join(devices).outerjoin(builds)

_MOST_CANDIDATES = 8  # they differ in headers that no scan finds, or in the machine's files
_BUILDS = (
    sa.select(builds.c.key, builds.c.document)
    .where(builds.c.request == sa.bindparam("request"), builds.c.document.is_not(None))
    .order_by(builds.c.id.desc())
    .limit(_MOST_CANDIDATES)
)
_SANITIZED = (
    sa.select(runs.c.findings)
    .select_from(runs.join(cases))
    .where(cases.c.name == sa.bindparam("name"), runs.c.sanitizer_key == sa.bindparam("key"))
    .order_by(runs.c.finished_at.desc())
    .limit(1)
)
_RUN = sa.select(
    runs,
    batches.c.uid.label("batch"),
    cases.c.name,
    cases.c.path,
    devices.c.target,
    devices.c.name.label("device"),
    devices.c.driver,
    builds.c.key.label("build_key"),
    builds.c.document.label("build_document"),
).select_from(RUNS_JOINED)


def starts_with(column: sa.Column[Any], prefix: str) -> sa.ColumnElement[bool]:
    """For hex, as a range, which an index serves."""
    return sa.and_(column >= prefix.lower(), column < prefix.lower() + "g")


def recent_enough(
    connection: sa.Connection, query: sa.Select[Any], names: Sequence[str], limit: int
) -> sa.ColumnElement[bool]:
    """Holds for the `limit` newest of the query's rows among these cases, and spares sorting all the others.

    None of them is older than the `limit`th newest of any one case, which an index gives.
    """
    each = cases.alias("each")
    newest = query.with_only_columns(runs.c.finished_at).where(runs.c.case_id == each.c.id)
    last = newest.order_by(runs.c.finished_at.desc()).offset(limit - 1).limit(1).correlate(each)
    floor = connection.scalar(sa.select(sa.func.max(last.scalar_subquery())).where(each.c.name.in_(names)))
    return runs.c.finished_at >= floor if floor else sa.true()


def resolve_id(store: Store, prefix: str, of: str = "run") -> str:
    """The whole id of a `run` or a `batch`."""
    column = {"run": runs.c.uid, "batch": batches.c.uid}[of]
    found: list[str] = []
    if re.fullmatch(r"[0-9a-fA-F]+", prefix):
        with store.reading() as connection:
            found = list(
                connection.scalars(
                    sa.select(column).where(starts_with(column, prefix)).order_by(column).limit(5)
                )
            )
    if not found:
        raise UsageError(
            f"no {of} has the id {prefix!r}. See: goldendb {'history' if of == 'run' else 'status'}"
        )
    if len(found) > 1:
        raise UsageError(f"the id {prefix} is ambiguous. It matches {', '.join(map(short, found))}")
    return found[0]


def find_builds(store: Store, request: str) -> Iterator[tuple[str, Build]]:
    """Those that were made for a request and can be read, with their keys. The newest come first."""
    for row in store.rows(_BUILDS, request=request):
        with suppress(Damaged):
            yield row.key, store.load(row.document, Build)


def sanitizer_findings(store: Store, name: str, key: str) -> tuple[Finding, ...] | None:
    """Those of the case's latest run with this key, if there is one."""
    for row in store.rows(_SANITIZED, name=name, key=key):
        findings = msgspec.json.decode(row.findings, type=tuple[Finding, ...])
        return tuple(finding for finding in findings if finding.check == "sanitizer")
    return None


def load_run(store: Store, prefix: str) -> Run:
    return _load(store, runs.c.uid == resolve_id(store, prefix), payloads=True)[0]


def load_runs(store: Store, ids: Sequence[str], payloads: bool = True) -> dict[str, Run]:
    """By their whole ids."""
    return {run.id: run for some in slices(ids) for run in _load(store, runs.c.uid.in_(some), payloads)}


def load_batch_runs(store: Store, batch: str, payloads: bool = False) -> list[Run]:
    """By name. Without `payloads` they lack their cases, builds, plans, outputs and logs."""
    return _load(store, batches.c.uid == batch, payloads)


def _load(store: Store, condition: sa.ColumnElement[bool], payloads: bool) -> list[Run]:
    chosen = sa.select(runs.c.id).select_from(runs.join(batches)).where(condition)
    timed: dict[int, list[Timing]] = {}
    differing: dict[int, list[Difference]] = {}
    with store.reading() as connection:
        rows = connection.execute(_RUN.where(condition).order_by(cases.c.name, devices.c.target)).all()
        for row in connection.execute(timings.select().where(timings.c.run_id.in_(chosen))):
            seconds = tuple(np.frombuffer(row.samples, "<f4").tolist())
            timed.setdefault(row.run_id, []).append(Timing(row.metric, row.method, seconds))
        for row in connection.execute(diffs.select().where(diffs.c.run_id.in_(chosen))):
            differing.setdefault(row.run_id, []).append(_difference(row._asdict()))
    found = [_run(row, timed.get(row.id, []), differing.get(row.id, [])) for row in rows]
    return [_with_payloads(store, *pair) for pair in zip(found, rows, strict=True)] if payloads else found


def _difference(row: dict[str, Any]) -> Difference:
    del row["run_id"]
    row |= {key: msgspec.json.decode(row[key], type=Element) for key in ("first", "worst")}
    return Difference(**row)


def _speed(row: Any, name: str, baseline: str) -> Speed | None:
    verdict = getattr(row, name)
    return (
        Speed(verdict, baseline, *(getattr(row, f"{name}_{part}") for part in SPEED_PARTS))
        if verdict
        else None
    )


def _run(row: Any, timed: list[Timing], differing: list[Difference]) -> Run:
    return Run(
        id=row.uid,
        batch=row.batch,
        name=row.name,
        path=row.path,
        device=DeviceInfo(*Target.parse(row.target), row.device, row.driver),
        finished_at=row.finished_at,
        verdict=row.verdict,
        reason=row.reason,
        findings=msgspec.json.decode(row.findings, type=tuple[Finding, ...])
        + (COLLECTED,) * (row.kept == DROPPED),
        expectation=row.expectation,
        kernel_hash=row.kernel_hash,
        build_key=row.build_key,
        inputs_digest=row.inputs_digest,
        timings=tuple(timed),
        golden=row.golden_uid,
        known_failure=row.known_failure_uid,
        differences=tuple(differing),
        speed=_speed(row, "speed", row.speed_baseline_uid),
        compile_speed=_speed(row, "compile_speed", row.golden_uid),
        sanitizer_key=row.sanitizer_key,
    )


def _with_payloads(store: Store, run: Run, row: Any) -> Run:
    documents = {
        "case": (row.case_document, Case),
        "build": (row.build_document, Build),
        "plan": (row.plan_document, Plan),
        "outputs": (row.outputs_document, tuple[Output, ...]),
        "repeat_outputs": (row.repeat_document, tuple[Output, ...]),
        "log": (row.log_document, str),
    }
    run = msgspec.structs.replace(
        run, **{k: store.load(digest, shape) for k, (digest, shape) in documents.items() if digest}
    )
    return renamed(run, run.name, run.path)


def renamed(run: Run, name: str, path: str) -> Run:
    """A stored case has the name that it ran under, which `mv` may have changed since."""
    case = run.case
    if case and case.name != name:
        has_variant = name.startswith(f"{path}[") and name.endswith("]")
        file, variant = (path, name[len(path) + 1 : -1]) if has_variant else (name, "")
        case = msgspec.structs.replace(case, path=file, variant=variant)
    return msgspec.structs.replace(run, name=name, path=path, case=case)


def load_batch(store: Store, prefix: str | None = None) -> Batch | None:
    """Without an id, the latest batch that `run` made."""
    query = batches.select().order_by(batches.c.started_at.desc()).limit(1)
    query = query.where(
        batches.c.uid == resolve_id(store, prefix, "batch") if prefix else batches.c.command == "run"
    )
    with store.reading() as connection:
        row = connection.execute(query).first()
    if row is None:
        return None
    fields = row._asdict()
    fields["id"] = fields.pop("uid")
    fields["labels"] = msgspec.json.decode(fields["labels"])
    return Batch(**fields)


def case_names(store: Store, containing: str = "") -> list[str]:
    with store.reading() as connection:
        query = sa.select(cases.c.name).where(cases.c.name.icontains(containing, autoescape=True))
        return sorted(connection.scalars(query))


def require_batch(store: Store, batch_id: str | None) -> Batch:
    if batch := load_batch(store, None if batch_id == "latest" else batch_id):
        return batch
    raise UsageError(f"nothing has run yet. Start with: {command('run PATH')}")


def case_paths(store: Store) -> dict[str, str]:
    """Each case's file, by the case's name."""
    with store.reading() as connection:
        return {row.name: row.path for row in connection.execute(cases.select())}
