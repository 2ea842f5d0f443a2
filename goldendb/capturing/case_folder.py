"""Puts captured cases in a folder. Nothing there is ever replaced, and several processes may share it."""

import itertools
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from goldendb.capturing.sources import renamed
from goldendb.compare.golden import input_digests
from goldendb.compilers.syntax import kernels
from goldendb.formats.native.writer import SUFFIX, file_name, write_case
from goldendb.model.blob import fingerprint
from goldendb.model.case import Case
from goldendb.model.kernel import BINARY, Kernel, ProjectFlags
from goldendb.project import find_project


def save_case(case: Case, folder: Path, note: str, binary: Path | None = None) -> Path:
    """Gives its case file, which is the earlier one if the very same launch is there already.

    It names `binary` in place of a copy of its kernel, so that the next build is what gets tested.
    """
    folder.mkdir(parents=True, exist_ok=True)
    identity = fingerprint([case.kernel.hash, case.launches, input_digests(case)])
    heading = f"Captured launch {identity[:16]}."
    stem = file_name(case.launches[0].entry)
    for path in sorted(folder.glob(f"{stem}*{SUFFIX}")):
        if path.read_text(encoding="utf-8-sig", errors="replace").startswith(f"# {heading}"):
            return path
    name = next(name for name in _numbered(stem) if _claims_case(folder, name))
    if binary:
        kernel = replace(case.kernel, main=os.path.relpath(binary, folder.resolve()), files={})
    else:
        kernel = _placed(case.kernel, folder)
    if kernel.language == "cuda" and find_project(folder).settings.compile_commands:
        kernel = replace(
            kernel, project_flags=ProjectFlags()
        )  # it has all the options that it was launched with
    return write_case(replace(case, kernel=kernel), folder, name, f"{heading} {note}")


def _numbered(stem: str) -> Iterator[str]:
    return itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))


def _claims_case(folder: Path, name: str) -> bool:
    with suppress(FileExistsError):
        if not (folder / (name + SUFFIX)).exists():
            (folder / f"{name}.data").mkdir()
            return True
    return False


def _placed(kernel: Kernel, folder: Path) -> Kernel:
    """The cases of one module share its source, so that one edit reaches them all."""
    if kernel.language == BINARY:
        names = (f"{stem}.cubin" for stem in _numbered(file_name(kernel.entries[0])))
        copies = (replace(kernel, main=name, files={name: kernel.files[kernel.main]}) for name in names)
        return next(copy for copy in copies if _claims_source(folder, copy))
    declared = kernels(kernel.files[kernel.main].text)
    stem = file_name(declared[0].name) if len(declared) == 1 else "kernels"
    return next(k for k in (renamed(kernel, name) for name in _numbered(stem)) if _claims_source(folder, k))


def _claims_source(folder: Path, kernel: Kernel) -> bool:
    def is_free() -> bool:
        paths = {folder / path: blob for path, blob in kernel.files.items()}
        return all(not path.exists() or path.read_bytes() == blob.data for path, blob in paths.items())

    if not is_free():
        return False
    with suppress(FileExistsError), (folder / kernel.main).open("xb") as file:
        file.write(kernel.files[kernel.main].data)
    return is_free()
