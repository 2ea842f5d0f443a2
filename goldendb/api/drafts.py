"""Drafts case files from a CUDA file's kernels."""

import os
from collections.abc import Iterator
from pathlib import Path

from goldendb.api.files import write_file
from goldendb.formats.native.draft import Drafter
from goldendb.model.errors import UsageError
from goldendb.project import find_project, under_root


def write_drafts(source: Path, entry: str | None, output: Path | None) -> Iterator[Path]:
    """Gives each file once it is written. No file is replaced."""
    drafter = Drafter(source, root := find_project().root)
    kernels = drafter.kernels(entry)
    if output and len(kernels) > 1:
        raise UsageError(f"{source} has {', '.join(k.name for k in kernels)}. Choose one with --entry")
    several = len(drafter.kernels(None)) > 1
    stems = [
        f"{source.stem}.{kernel.name.replace('::', '.')}" if several else source.stem for kernel in kernels
    ]
    drafts = {
        output or source.with_name(f"{stem}.case.toml"): k for stem, k in zip(stems, kernels, strict=True)
    }
    for path in drafts:
        if path.exists():
            raise UsageError(f"{path} exists, and is left as it is. Choose another name with -o")
    for path, kernel in drafts.items():
        way = os.path.relpath(under_root(root, source), under_root(root, path.parent))
        write_file(path, drafter.draft(kernel, Path(way).as_posix()).encode())
        yield path
