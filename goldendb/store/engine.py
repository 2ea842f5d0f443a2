"""Opens a database, after making sure that it is ours and not from a later version, and explains its errors."""

import logging
import os
import re
import sqlite3
import time
from collections import namedtuple
from functools import cache
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from goldendb.model.errors import Damaged, NoDatabase, StoreError
from goldendb.model.extras import install_command
from goldendb.model.hints import command
from goldendb.model.text import escaped
from goldendb.store.schema import REVISION, VERSION_TABLE

_BUSY_SECONDS = 600
_RECONNECT_SECONDS = 120  # before a firewall forgets an idle connection
_WRITE_LOCK = int.from_bytes(b"goldendb")
_BAD_URL = (
    "cannot read the database's URL. Write postgresql://USER:PASSWORD@HOST:PORT/NAME, "
    "with %40 for an @ in the password"
)
_LIBPQ_KEY = re.compile(r"\s*(host|hostaddr|port|dbname|user|service|sslmode|options|passfile)\s*=")
_PAGE_BYTES = 16384  # larger pages speed big blobs, but every commit rewrites a dozen whole pages
_POSTGRES_DEFAULTS = {
    "application_name": "goldendb",
    "connect_timeout": "10",
    # A server that vanishes while we wait for its answer is given up after a minute, and not after two hours.
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
}
_UNTRANSLATABLE_CHARACTER = "22P05"  # a SQLSTATE

# The pool drops a connection that died after its work was done, and psycopg tidies up after a failed statement.
# Both log it, and without a handler Python prints that, traceback included.
for _logger in ("sqlalchemy.pool", "psycopg"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


def connect(location: str | Path, create: bool) -> sa.Engine:
    url = _url(str(location))
    if url.get_backend_name() not in ("sqlite", "postgresql"):
        raise StoreError(
            f"{url.get_backend_name()} databases are not supported. Give a file's path, or a postgresql:// URL"
        )
    engine = _connect_sqlite(url, create) if url.get_backend_name() == "sqlite" else _connect_postgres(url)

    @sa.event.listens_for(engine, "handle_error")
    def note_database(context: Any) -> None:
        # In a merge, one database's error is raised inside the other's transaction.
        context.original_exception.database = display_name(url)

    return engine


def _connect_sqlite(url: sa.URL, create: bool) -> sa.Engine:
    path = Path(url.database or "").absolute()
    _prepare_file(path, create)
    engine = sa.create_engine(url, connect_args={"timeout": _BUSY_SECONDS}, hide_parameters=True)
    sa.event.listen(engine, "connect", _configure_sqlite)
    # Even to read, SQLite makes a log beside the file, unless it is told that nobody is writing.
    if path.exists() and not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists():

        @sa.event.listens_for(engine, "do_connect")
        def open_immutable(
            _dialect: Any, _record: Any, arguments: list[Any], options: dict[str, Any]
        ) -> None:
            arguments[0], options["uri"] = f"{path.as_uri()}?immutable=1", True

    return engine


def _connect_postgres(url: sa.URL) -> sa.Engine:
    query = {**_POSTGRES_DEFAULTS, **url.query, "client_encoding": "UTF8"}
    try:
        return sa.create_engine(
            url.set(drivername="postgresql+psycopg", query=query),
            # At a stricter level, a writer's snapshot is taken before it has waited for the write lock,
            # and so lacks what the writer before it stored.
            isolation_level="READ COMMITTED",
            hide_parameters=True,
            pool_recycle=_RECONNECT_SECONDS,
        )
    except ImportError:
        raise StoreError(
            f"PostgreSQL needs psycopg. Install it with: {install_command('postgres')}"
        ) from None
    except sa.exc.ArgumentError:
        raise StoreError(_BAD_URL) from None


def _url(location: str) -> sa.URL:
    """What cannot be read is not repeated in the message, since it may hold a password."""
    is_connection_string = _LIBPQ_KEY.match(location) and not os.path.exists(location)  # noqa: PTH110
    if not ("://" in location or is_connection_string or re.search(r"^postgres(ql)?:|\bpassword=", location)):
        return sa.URL.create("sqlite", database=str(Path(location).expanduser().absolute()))
    try:
        url = sa.make_url(re.sub("^postgres:", "postgresql:", location))
    except (sa.exc.ArgumentError, ValueError):
        raise StoreError(_BAD_URL) from None
    if url.get_backend_name() != "sqlite" and (location.count("@") > 1 or escaped(location) != location):
        raise StoreError(_BAD_URL)
    return url


def display_name(url: sa.URL) -> str:
    """Without the password, and without the query, which may hold one too."""
    if url.get_backend_name() == "sqlite":
        return url.database or ""
    return sa.URL.create(
        "postgresql", url.username, None, url.host, url.port, url.database
    ).render_as_string()


def explained(error: BaseException, name: str) -> StoreError:
    """What a driver's error means to the user of the database `name`."""
    original: Any = getattr(error, "orig", error)
    name = getattr(original, "database", name)
    cause = " ".join(str(original).split())
    code = _sqlite_code(original)
    if isinstance(original, UnicodeEncodeError):
        around = original.object[max(original.start - 40, 0) : original.end + 40]
        return StoreError(f"the database {name} cannot hold text that is not UTF-8: {around}")
    if code == sqlite3.SQLITE_NOTADB:
        return StoreError(f"{name} is not a goldendb database, and was not changed")
    if code == sqlite3.SQLITE_CORRUPT:
        return Damaged(f"the database {name} is damaged: {cause}")
    # Without a code it comes from Python, which could not decode a row.
    if code is None and isinstance(original, sqlite3.OperationalError):
        return Damaged(f"the database {name} is damaged: it holds text that is not UTF-8")
    if code == sqlite3.SQLITE_IOERR:
        return StoreError(f"cannot use the database {name}: {cause}. Is the disk full?")
    if getattr(original, "sqlstate", None) == _UNTRANSLATABLE_CHARACTER:
        return StoreError(
            f"the database {name} cannot hold this text: {original.diag.message_primary}. Make one that can, "
            "with `createdb --encoding UTF8 --template template0`, and `goldendb merge` this one into it"
        )
    return StoreError(f"cannot use the database {name}: {cause}")


def _sqlite_code(error: BaseException | None) -> int | None:
    """SQLite's primary result code, which is the low byte of the extended one."""
    code: int | None = getattr(error, "sqlite_errorcode", None)
    return code and code & 0xFF


def _prepare_file(path: Path, create: bool) -> None:
    try:
        if path.is_dir():
            raise StoreError(f"{path} is a folder. Name a file, such as {path / 'golden.db'}")
        if not path.exists() and not create:
            raise NoDatabase(f"there is no database at {path}. Make one with: {command('run PATH')}")
        if not path.parent.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.parent.name == ".goldendb":
                (path.parent / ".gitignore").write_text("*\n")
    except OSError as error:
        raise StoreError(f"cannot use {path}: {error.strerror}") from None


def _configure_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    connection.isolation_level = None  # `begin_writing` starts transactions
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute(f"PRAGMA page_size = {_PAGE_BYTES}")  # has effect only on an empty file
    connection.execute(f"PRAGMA journal_size_limit = {16 << 20}")


def begin_writing(connection: sa.Connection) -> None:
    """Takes the write lock at once: a transaction that reads first fails when another writer got ahead."""
    if is_sqlite(connection):
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})")


def commit(connection: sa.Connection) -> None:
    try:
        connection.commit()
    except sa.exc.DBAPIError as error:
        if not error.connection_invalidated:
            raise
        raise StoreError(
            f"the connection to the database {display_name(connection.engine.url)} was "
            "lost during a commit, so the change is stored either whole or not at all. "
            "Check which before you repeat the command"
        ) from None


def begin_snapshot(connection: sa.Connection) -> None:
    connection.exec_driver_sql(
        "BEGIN" if is_sqlite(connection) else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY"
    )


def is_sqlite(connection: sa.Connection) -> bool:
    return connection.dialect.name == "sqlite"


def bring_up_to_date(engine: sa.Engine, name: str) -> bool:
    """Says whether the database was empty."""
    with engine.connect() as connection:
        if _revision(connection, name) == REVISION:
            return False
        from goldendb.store.migrate import back_up, upgrade

        if is_sqlite(connection):
            _use_write_ahead_log(connection)
        begin_writing(connection)
        revision = _revision(connection, name)  # another process may have got there first
        if is_sqlite(connection) and revision not in (None, REVISION):
            back_up(Path(name), Path(f"{name}.format-{revision}.bak"))
        upgrade(connection)
        connection.commit()
        return revision is None


def _revision(connection: sa.Connection, name: str) -> str | None:
    """None for an empty database. Refuses any that must not be touched."""
    tables = sa.inspect(connection).get_table_names()
    if not tables:
        return None
    if VERSION_TABLE not in tables:
        raise StoreError(f"{name} is not a goldendb database, and was not changed. Choose another with --db")
    revision = str(
        connection.scalar(sa.select(sa.column("version_num")).select_from(sa.table(VERSION_TABLE)))
    )
    if not (revision.isdecimal() and len(revision) == len(REVISION) and revision <= REVISION):
        raise StoreError(
            f"{name} has format {revision}, from a newer goldendb; this one reads up to {REVISION}. Upgrade goldendb"
        )
    return revision


def _use_write_ahead_log(connection: sa.Connection) -> None:
    """SQLite does not wait for this lock, as it does for others."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            return
        except sa.exc.OperationalError as error:
            if _sqlite_code(error.orig) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


class Lookups:
    """Sends the few queries that every case makes straight to the driver: SQLAlchemy's own work costs far more."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine, self._dialect = engine, (engine.url.drivername, engine.dialect.paramstyle)
        self._kept: sa.PoolProxiedConnection | None = None

    def rows(self, query: sa.Select[Any], values: dict[str, Any]) -> list[Any]:
        """`query` is a module's constant, and has only texts, numbers and bytes, which need no converting."""
        text, constants, order, row_type = _compiled(query, *self._dialect)
        named = constants | values
        connection = self._kept or self._engine.raw_connection()
        try:
            cursor = connection.cursor()
            cursor.execute(text, [named[name] for name in order] if order else named)
            return list(map(row_type._make, cursor.fetchall()))
        finally:
            # A file's connection holds no transaction and cannot be lost, so it need not go back to the pool.
            if self._engine.name == "sqlite":
                self._kept = connection
            else:
                connection.close()

    def close(self) -> None:
        if self._kept:
            self._kept.close()
        self._kept = None


@cache
def _compiled(query: sa.Select[Any], driver: str, style: str) -> tuple[str, dict[str, Any], Any, Any]:
    compiled = query.compile(dialect=sa.URL.create(driver).get_dialect()(paramstyle=style))  # type: ignore[call-arg]
    row_type = namedtuple("Row", query.selected_columns.keys())  # type: ignore[misc]
    return compiled.string, dict(compiled.params), compiled.positiontup, row_type
