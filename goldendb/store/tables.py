"""Flat listings of runs, timings and diffs, filtered in SQL."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from goldendb.store import Store
from goldendb.store.runs import RUNS_JOINED, recent_enough, starts_with
from goldendb.store.schema import batches, builds, cases, devices, diffs, runs, timings


@dataclass(frozen=True)
class Filter:
    names: Sequence[str] | None = None  # of cases
    batch: str | None = None
    kernel_hash: str | None = None  # a prefix
    backend: str | None = None
    verdicts: Sequence[str] | None = None
    since: datetime | None = None
    limit: int | None = None  # keeps the newest

    def conditions(self) -> list[sa.ColumnElement[bool]]:
        found: list[sa.ColumnElement[bool]] = []
        if self.names is not None:
            found.append(cases.c.name.in_(self.names))
        if self.batch:
            found.append(batches.c.uid == self.batch)
        if self.kernel_hash:
            found.append(starts_with(runs.c.kernel_hash, self.kernel_hash))
        if self.backend:
            found.append(devices.c.backend == self.backend)
        if self.verdicts is not None:
            found.append(runs.c.verdict.in_(self.verdicts))
        if self.since:
            found.append(runs.c.finished_at >= self.since)
        return found


_CONTEXT = (
    batches.c.uid.label("batch"),
    runs.c.finished_at.label("time"),
    cases.c.name.label("case"),
    devices.c.backend,
    devices.c.target,
    devices.c.name.label("device"),
    devices.c.driver,
    runs.c.kernel_hash,
    builds.c.toolchain,
    batches.c.git_commit,
)

RUNS = sa.select(
    runs.c.uid.label("id"),
    *_CONTEXT,
    cases.c.path,
    *runs.c["verdict", "expectation", "reason"],
    runs.c.golden_uid.label("golden"),
    timings.c.median.label("seconds"),
    *runs.c["speed", "speed_ratio"],
    *builds.c["registers", "spill_bytes", "shared_bytes"],
    *batches.c["git_branch", "git_dirty", "host", "command", "labels"],
).select_from(
    RUNS_JOINED.outerjoin(timings, sa.and_(timings.c.run_id == runs.c.id, timings.c.metric == "run"))
)

TIMINGS = sa.select(
    runs.c.uid.label("run"),
    *_CONTEXT,
    *timings.c["metric", "method"],
    timings.c.median.label("seconds"),
    timings.c.samples,
    *runs.c["bytes_moved", "flops"],
    batches.c.labels,
).select_from(RUNS_JOINED.join(timings))

DIFFS = sa.select(
    runs.c.uid.label("run"),
    *_CONTEXT,
    runs.c.golden_uid.label("golden"),
    *diffs.c["buffer", "count", "total", "max_abs", "max_rel", "max_ulp", "first", "worst"],
    batches.c.labels,
).select_from(RUNS_JOINED.join(diffs))


def listing(store: Store, query: sa.Select[Any], wanted: Filter) -> dict[str, list[Any]]:
    """Columns by name, oldest run first."""
    conditions = wanted.conditions()
    with store.reading() as connection:
        if wanted.names and wanted.limit:  # or all the runs of these cases would be sorted
            others = query.where(*replace(wanted, names=None).conditions())
            conditions.append(recent_enough(connection, others, wanted.names, wanted.limit))
        newest_first = query.where(*conditions).order_by(runs.c.finished_at.desc(), runs.c.uid)
        result = connection.execute(newest_first.limit(wanted.limit))
        rows = result.all()[::-1]
        return {name: [row[index] for row in rows] for index, name in enumerate(result.keys())}


# The builds that a bisection tries, most of them old or broken, are no part of a case's past.
OF_HISTORY = batches.c.command != "bisect"
# The batches whose times show the code of their day, which those of old revisions and replays do not.
OF_TODAYS_CODE = batches.c.command.in_(["run", "compile", "golden"])
# The timings that trends are drawn from.
SERIES = TIMINGS.with_only_columns(*(c for c in TIMINGS.selected_columns if c.name != "samples")).where(
    OF_TODAYS_CODE,
    ~timings.c.metric.startswith("rematch"),
)
