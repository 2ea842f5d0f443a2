"""What a reader is told besides the file's name."""

import os
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from goldendb.formats.sources import Sources, SourceTree
from goldendb.model.build import ToolchainSpec
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import CaseError
from goldendb.model.overrides import Override

MAX_TEXT_BYTES = 32 << 20


@dataclass(frozen=True)
class ReadContext:
    """It serves one batch, since it looks at each source file once."""

    root: Path
    device: DeviceInfo  # only for judging a file's conditions
    ignore_conditions: bool = False
    revision: Sources | None = None  # of which `root` is the checkout
    toolchain: ToolchainSpec | None = None  # the chosen one, for conditions and for lines that need it
    overrides: tuple[Override, ...] = ()
    compile_commands: str = ""

    @cached_property
    def sources(self) -> Sources:
        return self.revision or Sources(SourceTree(self.root, None, self.compile_commands))

    def relative(self, path: Path) -> str:
        return _relative(path, self.root)


@lru_cache(maxsize=8)  # a reader asks several times for each case
def _relative(path: Path, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()


def read_text(path: Path) -> str:
    """The file without its BOM, and with LF line ends."""
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise CaseError(f"{path.name} is larger than the limit of {MAX_TEXT_BYTES >> 20} MiB")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise CaseError(f"{path.name} is not UTF-8 text (line {line}). Save it as UTF-8") from None
    except OSError as error:
        raise CaseError(f"cannot read {path.name}: {error.strerror}") from None
