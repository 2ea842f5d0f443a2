"""A DataFrame as text or as a file."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator
from datetime import datetime
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from goldendb.model.errors import UsageError
from goldendb.model.extras import install_command
from goldendb.model.run import short
from goldendb.report.markdown import markdown_table
from goldendb.report.text import moment, safe, table

_NUMBER = re.compile(r"-?\d+(\.\d*)?([eE][-+]?\d+)?")
_DIGEST = re.compile(r"[0-9a-f]{32,64}")


def export(frame: pd.DataFrame, format: str) -> bytes:
    if format == "parquet":
        return _parquet(frame)
    writer = {"table": _table, "markdown": _markdown, "csv": _csv, "json": _json}[format]
    return writer([str(name) for name in frame.columns], list(_rows(frame))).encode()


def _rows(frame: pd.DataFrame) -> Iterator[list[Any]]:
    return ([_plain(value) for value in row] for row in frame.itertuples(index=False, name=None))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | tuple | list):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        return value.hex()
    if pd.isna(value):
        return None
    if isinstance(value, pd.Timestamp):
        return value.to_pydatetime()
    return value.item() if isinstance(value, np.generic) else value


def _for_people(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e15 else f"{value:.4g}"
    if isinstance(value, datetime):
        return moment(value) if value.tzinfo else str(value)
    text = "" if value is None else str(value)
    return short(text) if _DIGEST.fullmatch(text) else text


def _table(header: list[str], rows: list[list[Any]]) -> str:
    return "\n".join(table(header, ([*map(_for_people, row)] for row in rows))) + "\n"


def _markdown(header: list[str], rows: list[list[Any]]) -> str:
    return "\n".join(markdown_table(header, ([*map(_for_people, row)] for row in rows))) + "\n"


def _csv(header: list[str], rows: list[list[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [_cell(value) for value in row] for row in (header, *rows)
    )
    return text.getvalue()


def _cell(value: Any) -> Any:
    """An apostrophe stops a spreadsheet from taking text for a formula."""
    if not isinstance(value, str):
        return value.isoformat() if isinstance(value, datetime) else value
    is_formula = value.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(value)
    return "'" * is_formula + safe(value)


def _json(header: list[str], rows: list[list[Any]]) -> str:
    _require_distinct(header)
    records = (json.dumps(dict(zip(header, map(_for_json, row), strict=True)), default=str) for row in rows)
    return "[" + ",\n ".join(records) + "]\n"


def _for_json(value: Any) -> Any:
    """JSON has no infinity. This spelling is one that Python's `float` and JavaScript's `Number` both read."""
    if isinstance(value, float) and math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return value.isoformat() if isinstance(value, datetime) else value


def _parquet(frame: pd.DataFrame) -> bytes:
    if not find_spec("pyarrow"):
        raise UsageError(f"Parquet needs pyarrow. Install it with: {install_command('parquet')}")
    _require_distinct(list(frame.columns))
    try:
        return frame.to_parquet(index=False)
    except (TypeError, ValueError) as error:
        raise UsageError(f"Parquet needs one type per column: {error}") from None


def _require_distinct(header: list[str]) -> None:
    if repeated := next((name for name in header if header.count(name) > 1), None):
        raise UsageError(f"two columns are named {repeated!r}. Rename one with AS")
