"""The few queries that every case makes, sent straight to the driver: SQLAlchemy's own work costs far more."""

from collections import namedtuple
from functools import cache
from typing import Any

import sqlalchemy as sa


def look_up(engine: sa.Engine, query: sa.Select[Any], values: dict[str, Any]) -> list[Any]:
    """`query` is a module's constant, and has only texts, numbers and bytes, which need no converting."""
    text, constants, order, row_type = _compiled(query, engine.url.drivername, engine.dialect.paramstyle)
    named = constants | values
    connection = engine.raw_connection()
    try:
        cursor = connection.cursor()
        cursor.execute(text, [named[name] for name in order] if order else named)
        return list(map(row_type._make, cursor.fetchall()))
    finally:
        connection.close()


@cache
def _compiled(query: sa.Select[Any], driver: str, style: str) -> tuple[str, dict[str, Any], Any, Any]:
    compiled = query.compile(dialect=sa.URL.create(driver).get_dialect()(paramstyle=style))  # type: ignore[call-arg]
    row_type = namedtuple("Row", query.selected_columns.keys())  # type: ignore[misc]
    return compiled.string, dict(compiled.params), compiled.positiontup, row_type
