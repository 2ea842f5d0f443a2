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
from goldendb.cli._help import write_commands
from goldendb.cli.common import Stopped
from goldendb.model.errors import GoldenDBError
from goldendb.report.text import safe


class _Group(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_commands(self.commands, formatter)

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

    A case describes a kernel's launch and inputs. A run is one stored execution of a case, and a batch is all
    the runs of one command. A golden is a run that you have approved: later runs are compared with it.

    Start with `goldendb init kernel.cu`, then `goldendb run .` and `goldendb approve --new`. For a command's
    options, use `goldendb COMMAND --help`.
    """


atexit.register(gc.freeze)  # a last collection of all that was imported would only delay the exit

# Modules whose names begin with an underscore hold no command. Except for `_help`, they are
# imported only when needed, and so may import heavy libraries.
for _module in (found for found in pkgutil.iter_modules(__path__) if not found.name.startswith("_")):
    for _command in vars(import_module(f"{__name__}.{_module.name}")).values():
        if isinstance(_command, click.Command):
            main.add_command(_command)
