"""Writes the files that a user asks for."""

import os
from pathlib import Path

from goldendb.model.errors import UsageError


def write_file(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def empty_files(*paths: str | os.PathLike[str] | None) -> None:
    """So that an earlier report is not taken for that of a command which fails, or is killed, before it writes one."""
    for path in paths:
        if path and os.path.isfile(path):  # noqa: PTH113 (Path's raises where a folder cannot be entered)
            write_file(Path(path), b"")
