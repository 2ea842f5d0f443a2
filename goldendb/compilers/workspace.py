"""A kernel's files laid out in a scratch folder, so that a build depends on nothing that is not stored."""

import hashlib
import os
import posixpath
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from goldendb.model.errors import CaseError
from goldendb.model.kernel import Kernel

INCLUDE_DIR = Path(__file__).parent / "include"


@dataclass(frozen=True)
class Workspace:
    kernel: Kernel
    scratch: Path  # for the compiler's own files

    @property
    def sources(self) -> Path:
        return self.scratch / "src"

    @property
    def main(self) -> Path:
        return self.sources / self.kernel.main

    @property
    def include_dirs(self) -> list[Path]:
        return [self.sources / folder for folder in self.kernel.include_dirs]

    def in_users_terms(self, diagnostics: str) -> str:
        """The compiler's messages, with paths from the project root."""
        text = diagnostics.replace(f"{self.sources}/", posixpath.join(self.kernel.base, ""))
        return text.replace(f"{self.scratch}/", "").replace(f"{INCLUDE_DIR}/", "").strip()


@contextmanager
def workspace(kernel: Kernel) -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory(prefix="goldendb-") as scratch:
        space = Workspace(kernel, Path(scratch).resolve())
        for name, blob in kernel.files.items():
            path = (space.sources / name).resolve()
            if not path.is_relative_to(space.sources):
                raise CaseError(f"the source path {name!r} leads outside the kernel's folder")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(blob.data)
        yield space


def user_cache(name: str) -> Path:
    """One of this user's cache folders, which may not exist yet."""
    root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(root).absolute() / "goldendb" / name


@cache
def headers_digest(*folders: str) -> str:
    """Identifies our own headers in these folders of `INCLUDE_DIR`, for a toolchain's name."""
    digest = hashlib.sha256()
    for folder in folders:
        for path in sorted((INCLUDE_DIR / folder).rglob("*")):
            if path.is_file():
                digest.update(path.name.encode() + path.read_bytes())
    return digest.hexdigest()[:12]
