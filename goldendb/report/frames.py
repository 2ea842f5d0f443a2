"""The DataFrames. Their columns and dtypes are public, and hold when they are empty too."""

from dataclasses import replace
from decimal import Decimal
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from goldendb.goldens import Goldens
from goldendb.model.outcome import Element
from goldendb.store import Store, history, tables, views
from goldendb.store.runs import load_batch
from goldendb.triage import groups

_NOT_TEXT = {
    "time": "datetime64[us, UTC]",
    "git_dirty": "boolean",
    **dict.fromkeys(("registers", "spill_bytes", "shared_bytes", "count", "total"), "Int64"),
    **dict.fromkeys(("seconds", "speed_ratio", "max_abs", "max_rel", "max_ulp"), "float64"),
    **dict.fromkeys(("gb_per_s", "gflop_per_s"), "float64"),
    **dict.fromkeys(("samples", "first_index", "worst_index"), "object"),
}


def frame(columns: dict[str, list[Any]], dtypes: dict[str, str] | None = None) -> pd.DataFrame:
    """A column is text unless `dtypes`, or the names that all frames share, say otherwise."""
    types = _NOT_TEXT | (dtypes or {})
    return pd.DataFrame(
        {name: pd.Series(values, dtype=types.get(name, "string")) for name, values in columns.items()}
    )


def runs(store: Store, wanted: tables.Filter) -> pd.DataFrame:
    return frame(tables.listing(store, tables.RUNS, wanted))


def timings(store: Store, wanted: tables.Filter) -> pd.DataFrame:
    columns = tables.listing(store, tables.TIMINGS, wanted)
    columns["samples"] = [np.frombuffer(packed, "<f4") for packed in columns["samples"]]
    columns["count"] = [len(samples) for samples in columns["samples"]]
    for rate, work in (("gb_per_s", "bytes_moved"), ("gflop_per_s", "flops")):
        rows = zip(columns.pop(work), columns["seconds"], columns["metric"], strict=True)
        columns[rate] = [
            n / seconds / 1e9 if n and seconds and metric == "run" else None for n, seconds, metric in rows
        ]
    return frame(columns)


def diffs(store: Store, wanted: tables.Filter) -> pd.DataFrame:
    columns = tables.listing(store, tables.DIFFS, wanted)
    for which in ("first", "worst"):
        elements = [msgspec.json.decode(text, type=Element) for text in columns.pop(which)]
        for field in ("index", "field", "expected", "actual"):
            columns[f"{which}_{field}"] = [getattr(element, field) for element in elements]
    return frame(columns)


def flakiness(store: Store, wanted: tables.Filter) -> pd.DataFrame:
    counts = dict.fromkeys(("runs", "flaky", "distinct_outputs"), "Int64")
    return frame(
        history.flakiness(store, wanted), {**counts, "rate": "float64", "last_flaky": _NOT_TEXT["time"]}
    )


def triage(goldens: Goldens, wanted: tables.Filter) -> pd.DataFrame:
    """Of one batch. Filters choose among the rows, and do not change the groups' numbers."""
    names = "group verdict kind cause run case target buffer detail suggestion decision reference".split()  # noqa: SIM905
    rows, store = [], goldens.store
    if batch := load_batch(store, wanted.batch if wanted.batch != "latest" else None):
        ids = set(tables.listing(store, tables.RUNS, replace(wanted, batch=batch.id, limit=None))["id"])
        found = groups.triage(goldens, batch.id).groups
        rows = [_triage_row(g, member) for g in found for member in g.members if member.run.id in ids]
    columns = {name: [row[index] for row in rows[: wanted.limit]] for index, name in enumerate(names)}
    return frame(columns, {"group": "Int64"})


def _triage_row(group: groups.Group, member: groups.Member) -> tuple[object, ...]:
    run, symptom = member.run, member.symptom
    buffer, suggestion = (symptom.pair.actual.name, symptom.suggestion or None) if symptom else (None, None)
    of_run = run.id, run.name, run.device.target, buffer, member.detail, suggestion, member.decision or None
    return group.number, group.verdict, group.kind, group.cause, *of_run, member.accuracy or None


def sql(goldens: Goldens, query: str) -> pd.DataFrame:
    """Its dtypes follow the values."""
    names, rows = views.query(goldens.store, query, goldens.approvals())
    # Not by way of floats, which cannot hold every integer.
    plain = [[float(value) if isinstance(value, Decimal) else value for value in row] for row in rows]
    return pd.DataFrame(plain, columns=names, dtype=object).convert_dtypes()
