"""`goldendb doctor`."""

import platform
import sys

import click

import goldendb
from goldendb.cli.common import db_option, say
from goldendb.report.text import safe


@click.command()
@db_option
def doctor(db: str | None) -> None:
    """Check what works on this machine, and say how to fix the rest.

    The exit status is 1 if the default backend or the database cannot be used.
    """
    from goldendb.api.doctor import examine, project_root

    click.echo(
        f"goldendb {goldendb.__version__}, Python {platform.python_version()}, project {safe(project_root())}"
    )
    is_healthy = True
    for section in examine(db):
        say(["", section.title, *(_line(*check) for check in section.checks)])
        is_healthy &= section.is_healthy
    sys.exit(int(not is_healthy))


def _line(works: bool, text: str) -> str:
    return f"  {click.style('ok ', fg='green') if works else click.style('no ', fg='yellow')} {safe(text)}"
