"""A kernel: all that a compiler needs, with no reference to where the checkout lies."""

import posixpath
import re
from collections.abc import Sequence

from msgspec.structs import asdict, replace

from goldendb.model.base import Data
from goldendb.model.blob import Blob, fingerprint
from goldendb.model.errors import require_utf8
from goldendb.model.shader import ShaderOptions
from goldendb.model.targets import LANGUAGES

PYTHON = "python"  # a function, or the test that handed arrays to the pytest fixture
BINARY = "binary"  # cubins, fatbins or SPIR-V
LIBRARY = "library"  # a shared library whose host function is called
SPIRV = ".spv"  # the suffix of a `binary` that is a shader

SEARCH_OPTIONS = ("-iquote", "-isystem", "-idirafter")
SEARCH_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH")
PRE_INCLUDE = "--pre-include="  # the one spelling in a kernel's options; its path counts from the main file

BUILT_SUFFIXES = (".a", ".o")  # of what is linked without being compiled

_MAX_KEPT_BYTES = 1 << 20


def normalized(data: bytes) -> Blob:
    """Source stays bytes, since compilers take any encoding in comments. What is not text is left as it is."""
    if b"\0" in data:
        return Blob(data)
    text = data.removeprefix(b"\xef\xbb\xbf")
    return Blob(text.replace(b"\r\n", b"\n") if b"\r" in text else text)  # the test is far quicker


def bare_name(name: str) -> str:
    """`k` of `ns::k<float>` or `k(int)`."""
    return re.split(r"[<(]", name)[0].rpartition("::")[2].strip()


def address_of(name: str) -> str:
    """As C++. A kernel's name may end in its parameters' types, which choose among overloads."""
    depth = 0
    for at in reversed(range(len(name))) if name.endswith(")") else ():
        if not (depth := depth + {")": 1, "(": -1}.get(name[at], 0)):
            return f"static_cast<void (*){name[at:]}>(&{name[:at]})"
    return f"&{name}"


def kept_of(data: bytes) -> Blob:
    """What is stored of a file that is used in place. A binary or large one is known by its digest alone."""
    if b"\0" in data or len(data) > _MAX_KEPT_BYTES:
        return Blob(f"{len(data)} bytes with the SHA-256 {Blob(data).digest}\n".encode())
    return normalized(data)


def names_shader(language: str, main: str) -> bool:
    return (
        LANGUAGES[language].is_shader
        if language in LANGUAGES
        else language == BINARY and main.endswith(SPIRV)
    )


class Unit(Data, frozen=True):
    """A source that is compiled by itself. Its fields mean what they do in `Kernel`."""

    main: str
    options: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()
    search_paths: dict[str, tuple[str, ...]] = {}  # noqa: RUF012

    @property
    def is_built(self) -> bool:
        return self.main.endswith(BUILT_SUFFIXES)

    @property
    def folders(self) -> dict[str, tuple[str, ...]]:
        """By the option or the variable that names them."""
        return {"-I": self.include_dirs, **self.search_paths}


class ProjectFlags(Data, frozen=True):
    """What is known of the options that came from the project's compile_commands.json."""

    origins: tuple[str, ...] = ()  # the sources that they are listed for
    doubts: tuple[str, ...] = ()
    # The paths of the checkout and of its build folder, where an option holds one, with what the hash has instead.
    places: dict[str, str] = {}  # noqa: RUF012


class Kernel(Data, frozen=True):
    """Paths are relative to `base`, the deepest folder that holds every file, and never contain `..`."""

    language: str  # a key of LANGUAGES, or BINARY, LIBRARY or PYTHON
    main: str
    files: dict[str, Blob]  # without BOM, with LF line ends
    entries: tuple[str, ...]
    options: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()  # absolute where outside the project
    symbols: tuple[str, ...] = ()  # the `__constant__` and `__device__` variables that a case uses
    shader: ShaderOptions | None = None
    base: str = ""  # from the project root
    outside_headers: str = ""  # only release 0.1.0 set it: see `Build.outside_headers`
    # Further include folders, by the option or the variable that names them, such as -isystem or CPATH.
    search_paths: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    links: dict[str, str] = {}  # noqa: RUF012 (symbolic ones, with the file or folder that each leads to)
    folders: tuple[str, ...] = ()  # those without a file, which a path passes through
    is_function: bool = False  # its entry is a host function, which makes the launches itself
    # A test's own compile lines, without the program and the output. They are in a build's key, but not the hash.
    commands: tuple[tuple[str, ...], ...] = ()
    has_structs: bool = False  # its case lists fields, so a build finds the real ones. It is not in the hash
    linked: tuple[Unit, ...] = ()
    project_flags: ProjectFlags | None = None

    def __post_init__(self) -> None:
        require_utf8(self.base, *self.files, *self.include_dirs, *self.options)

    @property
    def is_shader(self) -> bool:
        return names_shader(self.language, self.main)

    @property
    def runs_in_place(self) -> bool:
        """Whether it is loaded from the project, and not built. Only running it then shows which files it has."""
        return self.language in (PYTHON, LIBRARY)

    def is_called_apart(self, backend: str) -> bool:
        """Whether it needs a worker for functions. On the cpu, a compiled one is an entry like any other."""
        return self.is_function and (self.runs_in_place or backend != "cpu")

    @property
    def searched_folders(self) -> tuple[str, ...]:
        return tuple(folder for unit in self.units for some in unit.folders.values() for folder in some)

    @property
    def units(self) -> tuple[Unit, ...]:
        """The main file's comes first."""
        return Unit(self.main, self.options, self.include_dirs, self.search_paths), *self.linked

    def with_units(self, units: Sequence[Unit]) -> "Kernel":
        return replace(self, **asdict(units[0]), linked=tuple(units[1:]))

    def linked_sources(self) -> list["Kernel"]:
        """Each as a kernel without entries, among the same files."""
        bare = replace(self, entries=(), symbols=())
        return [bare.with_units([unit]) for unit in self.linked if not unit.is_built]

    @property
    def hash(self) -> str:
        # The main file's name is left out, so that the hash survives a rename.
        included = {path: blob for path, blob in self.files.items() if path != self.main}
        source = self.language, self.files[self.main], posixpath.dirname(self.main), included
        later: list[object] = [{"search_paths": self.search_paths, "links": self.links}] * bool(
            self.search_paths or self.links
        )
        later += [{"is_function": True}] * self.is_function
        own, *linked = (replace(unit, options=self.placeless(unit.options)) for unit in self.units)
        later += [{"linked": linked}] * bool(linked)
        return fingerprint([source, self.entries, own.options, self.include_dirs, self.shader, *later])

    def placeless(self, options: tuple[str, ...]) -> tuple[str, ...]:
        """The same wherever the checkout and its build folder lie."""
        places = self.project_flags.places if self.project_flags else {}
        for path in sorted(places, key=len, reverse=True):
            options = tuple(word.replace(path, places[path]) for word in options)
        return options
