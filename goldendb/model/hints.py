"""The commands that messages suggest. They must reach the database that the message is about."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from urllib.parse import unquote

SETTINGS_FILE = "goldendb.toml"

_db_flag = ContextVar("db_flag", default="")


def command(arguments: str) -> str:
    """The command line with these arguments, for the database in use."""
    return f"goldendb {arguments}{_db_flag.get()}"


def takes_overrides(path: str) -> bool:
    """Whether a case is in one of upstream's formats, whose only way to a setting is an override."""
    return not (path.endswith(".case.toml") or "::" in path)


def override(name: str, *settings: str) -> str:
    """Advice to give a case these settings, each of which is spelled as `key = value`."""
    keys = ", ".join([f"cases = {json.dumps(name, ensure_ascii=False)}", *settings])
    return f"add an [[overrides]] table to {SETTINGS_FILE} with {keys}"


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
