"""The commands that messages suggest. They must reach the database that the message is about."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from urllib.parse import unquote

_db_flag = ContextVar("db_flag", default="")


def command(arguments: str) -> str:
    """The command line with these arguments, for the database in use."""
    return f"goldendb {arguments}{_db_flag.get()}"


@contextmanager
def naming_database(location: str | None) -> Iterator[None]:
    """Within, commands get this `--db`, without its password."""
    token = _db_flag.set(f" --db {shlex.quote(_without_password(location))}" if location else "")
    try:
        yield
    finally:
        _db_flag.reset(token)


def _without_password(location: str) -> str:
    if "://" not in location:
        return location
    address, _, query = re.sub(r"(://[^:/]*):[^@]*@", r"\1@", location, count=1).partition("?")
    kept = [part for part in query.split("&") if part and "password" not in unquote(part.partition("=")[0])]
    return address + "?" * bool(kept) + "&".join(kept)
