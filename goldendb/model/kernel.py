"""A kernel: all that a compiler needs, with no reference to where the checkout lies."""

import posixpath

from goldendb.model.base import Data
from goldendb.model.blob import Blob, fingerprint
from goldendb.model.errors import require_utf8
from goldendb.model.shader import ShaderOptions
from goldendb.model.targets import LANGUAGES


class Kernel(Data, frozen=True):
    """Paths are relative to `base`, the deepest folder that holds every file, and never contain `..`."""

    language: str  # a key of LANGUAGES, or "python", which is only stored, for the pytest fixture
    main: str
    files: dict[str, Blob]  # without BOM, with LF line ends
    entries: tuple[str, ...]
    options: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()  # absolute where outside the project
    symbols: tuple[str, ...] = ()  # the `__constant__` and `__device__` variables that a case uses
    shader: ShaderOptions | None = None
    base: str = ""  # from the project root; only for messages
    outside_headers: str = ""  # a digest, which enters the build's key

    def __post_init__(self) -> None:
        require_utf8(self.base, *self.files, *self.include_dirs, *self.options)

    @property
    def is_shader(self) -> bool:
        return self.language in LANGUAGES and LANGUAGES[self.language].is_shader

    @property
    def hash(self) -> str:
        # The main file's name is left out, so that the hash survives a rename.
        included = {path: blob for path, blob in self.files.items() if path != self.main}
        source = self.language, self.files[self.main], posixpath.dirname(self.main), included
        return fingerprint([source, self.entries, self.options, self.include_dirs, self.shader])
