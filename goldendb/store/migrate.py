"""Runs Alembic, which is imported only when a database is behind."""

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

_PACKAGE = Path(__file__).parents[1]
_IN_WHEEL, _IN_CHECKOUT = _PACKAGE / "_migrations", _PACKAGE.parent / "migrations"


def configuration(connection: sa.Connection) -> Config:
    config = Config(attributes={"connection": connection})
    folder = _IN_WHEEL if (_IN_WHEEL / "env.py").exists() else _IN_CHECKOUT
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    return config


def upgrade(connection: sa.Connection) -> None:
    command.upgrade(configuration(connection), "head")
