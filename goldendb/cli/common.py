"""What the commands share. Like them, it imports nothing heavy until it is called."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from goldendb.model.hints import naming_database
from goldendb.model.targets import BACKENDS

if TYPE_CHECKING:
    from goldendb.api.session import Session

BACKEND = click.Choice(list(BACKENDS))


class _OutputFile(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "-":
            self.fail("name a file; this option cannot write to standard output", param, ctx)
        return super().convert(value, param, ctx)


OUTPUT_FILE = _OutputFile(dir_okay=False, writable=True, path_type=Path)

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _name_in_hints(context: click.Context, _: click.Parameter, location: str | None) -> str | None:
    context.with_resource(naming_database(location))
    return location


db_option: Decorator = click.option(
    "--db",
    metavar="PATH_OR_URL",
    callback=_name_in_hints,
    help="Use this SQLite file or PostgreSQL URL as the database. [default: $GOLDENDB_DB, else `db` "
    "in goldendb.toml, else .goldendb/golden.db]",
)
sanitize_option: Decorator = click.option(
    "--sanitize/--no-sanitize",
    default=None,
    help="Check every case in full for data races and invalid memory accesses, or check none. "
    "[default: check on the cpu backend only, and large cases only in part]",
)
timeout_option: Decorator = click.option(
    "--timeout",
    type=click.FloatRange(0, 86400, min_open=True),
    metavar="SECONDS",
    help="Stop a case's launches after this long, unless the case sets its own timeout. [default: 60]",
)
no_timing_option: Decorator = click.option(
    "--no-timing", "timing", flag_value=False, default=True, help="Check the results without measuring speed."
)
keywords_option: Decorator = click.option(
    "-k",
    "keywords",
    metavar="EXPR",
    help="Select only the cases whose names match, as in 'gemm and not n=8'.",
)
jobs_option: Decorator = click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="Use this many worker processes. [default: one per core]",
)
rebuild_option: Decorator = click.option(
    "--rebuild", is_flag=True, help="Compile every case again, even if its build is cached."
)
backend_filter_option: Decorator = click.option(
    "--backend", type=BACKEND, help="Include only the runs on this backend."
)
kernel_filter_option: Decorator = click.option(
    "--kernel",
    "kernel_hash",
    metavar="HASH",
    help="Include only the runs whose kernel hash starts with this.",
)
json_option: Decorator = click.option(
    "--json", type=OUTPUT_FILE, help="Write the results to this file as JSON."
)
TOOLCHAIN = "NAME|KIND=PATH"
toolchain_option: Decorator = click.option(
    "--toolchain",
    metavar=TOOLCHAIN,
    help="Compile with this compiler. Give a name from [toolchains] in goldendb.toml, or a kind and a "
    "path, as in clang=build/bin/clang.",
)
against_toolchain_option: Decorator = click.option(
    "--against-toolchain",
    metavar=TOOLCHAIN,
    help="Compare with the results of this older compiler instead of with earlier runs.",
)


def opened(db: str | None, create: bool = False) -> "Session":
    from goldendb.api.session import open_session

    return open_session(db, create)


def opened_with_goldens(db: str | None) -> "Session":
    from goldendb.api.session import open_with_goldens

    return open_with_goldens(db)


def say(lines: Iterable[str]) -> None:
    """Prints lines. If the reader closes the pipe, as `head` does, the command goes on with the same exit status."""
    try:
        for line in lines:
            click.echo(line)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class Stopped(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.number = number  # the signal's


@contextmanager
def stopping_as_by_ctrl_c() -> Iterator[None]:
    """Makes SIGTERM and SIGHUP raise `Stopped`, unless they are ignored, as under `nohup`."""
    is_main = threading.current_thread() is threading.main_thread()
    taken = [n for n in (signal.SIGTERM, signal.SIGHUP) if is_main and signal.getsignal(n) == signal.SIG_DFL]
    is_stopping = False

    def stop(number: int, _: object) -> None:
        nonlocal is_stopping
        if not is_stopping:  # `timeout` sends two, and the second must not cut the reports short
            is_stopping = True
            raise Stopped(number)

    for number in taken:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def _labels(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for key, _, value in (text.partition("=") for text in given):
        if not (key and value):  # as an unset variable leaves it
            raise click.BadParameter(
                f"write KEY=VALUE, as in llvm=1a2b3c, but only {key or value!r} was given"
            )
        if labels.setdefault(key, value) != value:
            raise click.BadParameter(f"{key!r} is given twice")
    return labels


label_option = click.option(
    "--label",
    "labels",
    multiple=True,
    callback=_labels,
    metavar="KEY=VALUE",
    help="Store this label with the batch, to be shown by `history` and `trends`. You can repeat this "
    "option.",
)
