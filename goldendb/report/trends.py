"""The steps and drifts in each series of timings."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from goldendb.compare.changepoints import Change, changes
from goldendb.report.frames import frame
from goldendb.store import Store, tables
from goldendb.store.tables import SERIES

_SERIES = ("case", "target", "device", "metric", "method")
_COLUMNS = (
    *_SERIES,
    "kind",
    "change",
    "before",
    "after",
    "run",
    "last_run",
    "time",
    "git_commit",
    "cause",
    "sparkline",
    "labels",
    "only_with",
)
_CAUSES = {"kernel": "kernel_hash", "compiler": "toolchain", "driver": "driver"}
_BARS = "▁▂▃▄▅▆▇█"
_SPARKLINE_WIDTH = 24
_TURNS = 3  # a compiler that comes back only once was an upgrade that was taken back

Runs = list[dict[str, Any]]


def trends(store: Store, wanted: tables.Filter) -> pd.DataFrame:
    """A series is one figure of a case, on one device model, by one method."""
    found = tables.listing(store, SERIES, wanted)
    series: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for values in zip(*found.values(), strict=True):
        row = dict(zip(found, values, strict=True))
        series.setdefault(tuple(row[key] for key in _SERIES), []).append(row)
    rows = [row for key in sorted(series) for part in _by_compiler(series[key]) for row in _rows(*part)]
    columns = {name: [row[name] for row in rows] for name in _COLUMNS}
    return frame(columns, dict.fromkeys(("change", "before", "after"), "float64"))


def _by_compiler(runs: Runs) -> Iterator[tuple[Runs, str | None]]:
    """Compilers that follow each other make one series. One that takes turns with others gets its own."""
    for family, of_family in _taking_turns(runs, lambda name: name.partition(" ")[0]).items():
        for name, part in _taking_turns(of_family, str).items():
            yield part, name or family


def _taking_turns(runs: Runs, key: Callable[[str], str]) -> dict[str | None, Runs]:
    names = [key(run["toolchain"] or "") for run in runs]
    turns = Counter(name for name, _ in groupby(names))
    parts: dict[str | None, Runs] = {}
    for name, run in zip(names, runs, strict=True):
        parts.setdefault(name if turns[name] >= _TURNS else None, []).append(run)
    return parts


def _rows(runs: Runs, only_with: str | None) -> Iterator[dict[str, Any]]:
    seconds = [run["seconds"] for run in runs]
    for change in changes(seconds):
        yield runs[change.first] | {
            "kind": change.kind,
            "change": change.after / change.before - 1 if change.before else np.inf,
            "before": change.before,
            "after": change.after,
            "last_run": runs[change.last]["run"],
            "cause": _cause(runs, change),
            "sparkline": sparkline(seconds),
            "only_with": only_with,
        }


def _cause(runs: Runs, change: Change) -> str:
    """What differs across the change. Timings place a step only to within a run or so."""
    relabelled: list[str] = []
    for reach in (0, 1):
        before, after = runs[max(change.first - 1 - reach, 0)], runs[min(change.last + reach, len(runs) - 1)]
        causes = [
            name if name == "kernel" else f"{name} ({_differing(before[key], after[key])})"
            for name, key in _CAUSES.items()
            if before[key] != after[key]
        ]
        old, new = json.loads(before["labels"]), json.loads(after["labels"])
        labels = [
            f"label {key} ({old.get(key, 'none')} to {new.get(key, 'none')})"
            for key in sorted(old | new)
            if old.get(key) != new.get(key)
        ]
        if causes:
            return ", ".join([*causes, *labels])
        relabelled = relabelled or labels
    return "; ".join(["same kernel, compiler and driver", *relabelled])


def _differing(before: str | None, after: str | None) -> str:
    old, new = (before or "").split(", "), (after or "").split(", ")
    return f"{', '.join(p for p in old if p not in new) or 'none'} to {', '.join(p for p in new if p not in old) or 'none'}"


def sparkline(values: Sequence[float]) -> str:
    medians = np.array(
        [np.median(part) for part in np.array_split(values, min(len(values), _SPARKLINE_WIDTH))]
    )
    heights = (medians - medians.min()) / (np.ptp(medians) or 1)
    return "".join(_BARS[round(height * (len(_BARS) - 1))] for height in heights)
