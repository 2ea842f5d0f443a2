"""The command line."""

import atexit
import gc
import io
import pkgutil
import sys
from importlib import import_module
from typing import Any

import click

import goldendb
from goldendb.cli.common import Stopped
from goldendb.model.errors import GoldenDBError
from goldendb.report.text import safe


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except GoldenDBError as error:
            click.echo(f"goldendb: {safe(error)}", err=True)
            ctx.exit(2)
        except KeyboardInterrupt as stop:
            click.echo("goldendb: interrupted", err=True)
            ctx.exit(128 + stop.number if isinstance(stop, Stopped) else 130)


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(goldendb.__version__, message="goldendb %(version)s")
def main() -> None:
    """A golden-file regression database for GPU kernels.

    Start with `goldendb init kernel.cu`, then `goldendb run .` and `goldendb approve --new`.
    """


atexit.register(gc.freeze)  # a last collection of all that was imported would only delay the exit

# Modules whose names begin with an underscore hold no command, and may import heavy libraries.
for _module in (found for found in pkgutil.iter_modules(__path__) if not found.name.startswith("_")):
    for _command in vars(import_module(f"{__name__}.{_module.name}")).values():
        if isinstance(_command, click.Command):
            main.add_command(_command)
