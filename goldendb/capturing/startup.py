"""Starts a capture in a process under `goldendb capture`.

It imports nothing of weight until the program does: NumPy, for one, reads settings that a program may yet make.
"""

import json
import os
import sys
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from goldendb.capturing import hooks

if TYPE_CHECKING:
    from goldendb.capturing.recorder import Recorder

VARIABLE = "GOLDENDB_CAPTURE"


def start() -> None:
    if settings := json.loads(os.environ.get(VARIABLE, "{}")):
        log = Path(settings.pop("log"))
        _report(log, "started", "")

        @cache
        def recorder() -> "Recorder | None":
            try:
                from goldendb.capturing.recorder import Recorder

                return Recorder(report=partial(_report, log), **settings)
            except Exception as error:  # the program must run all the same
                _report(log, "missed", f"{sys.executable}: goldendb does not work in this Python ({error})")
                return None

        hooks.push(recorder)


def _report(log: Path, kind: str, text: str) -> None:
    """At once, since the program may never exit in good order."""
    if log.parent.is_dir():  # a daemon may outlive the command
        with log.open("a", encoding="utf-8") as file:
            file.write(json.dumps([kind, text]) + "\n")
