"""What the commands share. Like them, it imports nothing heavy until it is called."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from goldendb.model.errors import UsageError
from goldendb.model.targets import BACKENDS

if TYPE_CHECKING:
    from goldendb.project import Project
    from goldendb.store import Store

BACKEND = click.Choice(list(BACKENDS))


class _OutputFile(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "-":
            self.fail("name a file; - does not stand for the terminal here", param, ctx)
        return super().convert(value, param, ctx)


OUTPUT_FILE = _OutputFile(dir_okay=False, writable=True, path_type=Path)

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

db_option: Decorator = click.option(
    "--db", metavar="PATH_OR_URL", help="The database. [default: $GOLDENDB_DB, or .goldendb/golden.db]"
)


@contextmanager
def opened(db: str | None, create: bool = False) -> Iterator[tuple["Store", "Project"]]:
    from goldendb.api.database import open_store
    from goldendb.project import find_project

    project = find_project()
    with closing(open_store(project, db, create)) as store:
        yield store, project


def say(lines: Iterable[str]) -> None:
    """A reader that has left, as `head` does, changes neither the work nor the exit status."""
    try:
        for line in lines:
            click.echo(line)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def write_file(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
