"""The DataFrames. Their columns and dtypes are public, and hold when they are empty too."""

from typing import Any

import msgspec
import numpy as np
import pandas as pd

from goldendb.model.outcome import Element
from goldendb.store import Store, tables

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
