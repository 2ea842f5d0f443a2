"""`goldendb doctor`."""

import platform
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

import goldendb
from goldendb.cli.common import db_option, say
from goldendb.model.errors import GoldenDBError
from goldendb.report.text import safe

if TYPE_CHECKING:
    from goldendb.pool.machine import Machine

_LANGUAGES = {"cuda": "CUDA C++", "slang": "Slang and HLSL"}


@click.command()
@db_option
def doctor(db: str | None) -> None:
    """Say what works on this machine, and how to mend what does not.

    Exits 1 if the default backend or the database cannot be used.
    """
    from goldendb.api.database import open_store
    from goldendb.model.targets import BACKENDS
    from goldendb.pool.machine import Machine, chosen_backends
    from goldendb.project import find_project

    project = find_project()
    click.echo(
        f"goldendb {goldendb.__version__}, Python {platform.python_version()}, project {safe(project.root)}"
    )
    defaults, healthy = chosen_backends((), project), True
    with Machine() as machine:
        for backend in BACKENDS:
            machine.start(backend)
        for backend in BACKENDS:
            checks = list(_checks(machine, backend))
            say(
                ["", backend + " (the default)" * (backend in defaults), *(_line(*check) for check in checks)]
            )
            healthy &= backend not in defaults or (checks[0][0] and any(works for works, _ in checks[1:]))
    try:
        store = open_store(project, db)
        store.close()
        check = True, store.name
    except GoldenDBError as error:
        check = str(error).startswith("there is no database"), str(error)
    say(["", "database", _line(*check)])
    sys.exit(0 if healthy and check[0] else 1)


def _line(works: bool, text: str) -> str:
    return f"  {click.style('ok ', fg='green') if works else click.style('no ', fg='yellow')} {safe(text)}"


def _checks(machine: "Machine", backend: str) -> Iterator[tuple[bool, str]]:
    from goldendb.report.summary import device_line

    device = machine.device(backend)
    if isinstance(device, str):
        yield False, device
        return
    yield True, device_line(device)
    for language, name in _LANGUAGES.items():
        if (language, backend) != ("cuda", "vulkan"):
            try:
                yield True, f"{name}: {machine.toolchain(language, backend).result()}"
            except GoldenDBError as error:
                yield False, f"{name}: {error}"
