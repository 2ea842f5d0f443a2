"""The public views, and users' read-only queries over them.

The views are temporary, so they need no migration. Some have the names of the tables that they hide.
"""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import sqlalchemy as sa

from goldendb.model.errors import UsageError
from goldendb.model.run import Approval
from goldendb.store import Store, tables
from goldendb.store.documents import insert
from goldendb.store.schema import Moment, approvals, batches, cases, runs

MAX_ROWS = 1_000_000
_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_STEPS_BETWEEN_SIGNALS = 100_000


def _public(query: sa.Select[Any], *hidden: str) -> sa.Select[Any]:
    """`case` is a word of SQL's own."""
    kept = [(name, column) for name, column in query.selected_columns.items() if name not in hidden]
    return query.with_only_columns(*(c.label("case_name" if name == "case" else name) for name, c in kept))


# The approvals in force, as the owner of the goldens gives them, since the log may not be where they are.
_IN_FORCE = sa.Table(
    "approvals_in_force",
    sa.MetaData(),
    *(sa.Column(name, sa.Text) for name in ("id", "case_name", "target", "run", "who", "why")),
    sa.Column("time", Moment),
    sa.Column("is_golden", sa.Boolean),
    prefixes=["TEMPORARY"],
)
_in_force = sa.table(_IN_FORCE.name, *(sa.column(column.name) for column in _IN_FORCE.c))  # in no schema

_APPROVALS = sa.select(
    approvals.c.uid.label("id"),
    approvals.c.at.label("time"),
    *approvals.c["who", "why", "kind"],
    cases.c.name.label("case_name"),
    approvals.c.target,
    runs.c.uid.label("run"),
    approvals.c.undoes_uid.label("undoes"),
    approvals.c.uid.in_(sa.select(_in_force.c.id)).label("stands"),
).select_from(approvals.join(cases).join(runs, approvals.c.run_id == runs.c.id))

VIEWS: dict[str, sa.Select[Any]] = {
    "runs": _public(tables.RUNS),
    "timings": _public(tables.TIMINGS, "samples"),
    "diffs": _public(tables.DIFFS, "first", "worst"),
    "batches": sa.select(
        batches.c.uid.label("id"),
        batches.c.started_at.label("time"),
        *batches.c[
            "command", "host", "version", "git_commit", "git_branch", "git_dirty", "finished", "against"
        ],
        *batches.c["against_toolchain", "labels"],
    ),
    "approvals": _APPROVALS,
    "goldens": sa.select(*_in_force.c["case_name", "target", "run", "time", "who", "why"]).where(
        _in_force.c.is_golden
    ),
}


def query(store: Store, text: str, in_force: Sequence[Approval]) -> tuple[list[str], Sequence[Sequence[Any]]]:
    """The column names and rows of one SELECT. It is the engine that refuses anything else."""
    with store.reading() as connection:
        try:
            _create_views(connection, in_force)
            return _fetch(connection, text)
        finally:
            connection.invalidate()  # its views and restrictions must not return to the pool


def _create_views(connection: sa.Connection, in_force: Sequence[Approval]) -> None:
    goldens = {(e.name, e.target): e for e in reversed(in_force) if e.kind == "output"}
    rows = [
        {name: getattr(e, name) for name in ("id", "target", "run", "who", "why")}
        | {"case_name": e.name, "time": e.at, "is_golden": goldens.get((e.name, e.target)) is e}
        for e in in_force
    ]
    _IN_FORCE.create(connection)
    insert(connection, _IN_FORCE, rows)
    schema = connection.dialect.default_schema_name
    for name, select in VIEWS.items():
        body = select.compile(
            connection,
            schema_translate_map={None: schema},
            render_schema_translate=True,
            compile_kwargs={"literal_binds": True},
        )
        connection.exec_driver_sql(f"CREATE TEMPORARY VIEW {name} AS {body}")


def _fetch(connection: sa.Connection, text: str) -> tuple[list[str], Sequence[Sequence[Any]]]:
    driver: Any = connection.connection.driver_connection
    if connection.dialect.name == "sqlite":
        driver.execute("PRAGMA query_only = ON")
        driver.set_authorizer(_authorize)
        driver.set_progress_handler(lambda: 0, _STEPS_BETWEEN_SIGNALS)  # lets Ctrl-C in
        cursor = driver.cursor()
    else:
        driver.execute("SET TRANSACTION READ ONLY")
        cursor = driver.cursor("query")  # a cursor on the server takes one statement, and only a query
    try:
        with closing(cursor):
            cursor.execute(text)
            names, rows = [column[0] for column in cursor.description or ()], cursor.fetchmany(MAX_ROWS + 1)
    except (connection.dialect.loaded_dbapi.Error, ValueError) as error:
        if getattr(error, "sqlite_errorname", "") == "SQLITE_INTERRUPT":
            raise KeyboardInterrupt from None
        if getattr(driver, "broken", False):  # the server is gone, through no fault of the query
            raise
        cause = str(error).partition("\n")[0].rstrip(".")
        raise UsageError(
            f"the query failed: {cause}. Give one read-only SELECT. `goldendb sql` alone lists the views"
        ) from None
    if not names:
        raise UsageError("the query is empty. `goldendb sql` alone lists the views")
    if len(rows) > MAX_ROWS:
        raise UsageError(f"the query gives more than {MAX_ROWS:,} rows. Add a WHERE or a LIMIT")
    return names, rows


def _authorize(action: int, table: str | None, *_: str | None) -> int:
    # A table-valued function such as json_each asks to update the schema as it starts; `query_only` still holds.
    is_allowed = action in _READING or (action, table) == (sqlite3.SQLITE_UPDATE, "sqlite_master")
    return sqlite3.SQLITE_OK if is_allowed else sqlite3.SQLITE_DENY
