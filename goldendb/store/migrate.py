"""Runs Alembic, which is imported only when a database is behind."""

import sqlite3
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from goldendb.model.errors import StoreError

_PACKAGE = Path(__file__).parents[1]
_IN_WHEEL, _IN_CHECKOUT = _PACKAGE / "_migrations", _PACKAGE.parent / "migrations"


def configuration(connection: sa.Connection) -> Config:
    config = Config(attributes={"connection": connection})
    folder = _IN_WHEEL if (_IN_WHEEL / "env.py").exists() else _IN_CHECKOUT
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    return config


def back_up(file: Path, backup: Path) -> None:
    """The backup gets its name only once it is whole."""
    partial = backup.with_suffix(".partial")
    try:
        partial.unlink(missing_ok=True)
        with closing(sqlite3.connect(file)) as source, closing(sqlite3.connect(partial)) as copy:
            source.backup(copy)
        partial.replace(backup)
    except (OSError, sqlite3.Error) as error:
        raise StoreError(
            f"{file} was not upgraded from its older format, since it cannot be backed up: {error}"
        ) from None


def upgrade(connection: sa.Connection) -> None:
    command.upgrade(configuration(connection), "head")
