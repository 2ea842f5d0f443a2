"""Reads a build system's compile_commands.json, and tells whether it is out of date."""

import os
import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

import msgspec

from goldendb.compilers.probes import by_version
from goldendb.model.errors import CaseError

FILE_NAME = "compile_commands.json"

_FOR_CUDA = re.compile(r"nvcc\b|-x[ =]?cu(da)?\b")
_BUILD_SCRIPTS = ("CMakeLists.txt", "meson.build")
# A configure step leaves a file alone if its text is the same. It writes one of these if, and only if, it succeeds.
_STAMPS = ("CMakeFiles/Makefile.cmake", "build.ninja")
_EXPORT = "EXPORT_COMPILE_COMMANDS"
_CACHED_EXPORT = re.compile(rf"^CMAKE_{_EXPORT}:\w+=(ON|YES|TRUE|Y|[1-9]\d*)\s*$", re.M | re.I)
_SET_EXPORT = re.compile(rf"^[^#\n]*{_EXPORT}(?!\s+\"?(OFF|FALSE|NO|0)\b)", re.M | re.I)
_MAKE_INPUTS = re.compile(r"set\(CMAKE_MAKEFILE_DEPENDS\n(.*?)\n *\)", re.S)
_NINJA_INPUTS = re.compile(r"^build build\.ninja\b[^:\n]*: (?:RERUN_CMAKE|REGENERATE_BUILD) (.*)", re.M)


class Command(msgspec.Struct, frozen=True):
    directory: str
    file: str
    command: str = ""
    arguments: tuple[str, ...] = ()
    output: str = ""

    @property
    def words(self) -> list[str]:
        try:
            return list(self.arguments) or shlex.split(self.command)
        except ValueError as error:
            raise CaseError(f"the command for {self.file} cannot be split into words: {error}") from None

    @property
    def is_for_cuda(self) -> bool:
        return self.file.endswith(".cu") or bool(_FOR_CUDA.search(self.command or " ".join(self.arguments)))

    @property
    def targets(self) -> list[str]:
        """What may name it among the commands for one file. CMake's and Meson's name for the target comes first."""
        words = self.words
        output = self.output or (words[words.index("-o") + 1] if "-o" in words[:-1] else "")
        parts = output.split("/")
        named = [part.rpartition(".")[0] for part in parts[:-1] if part.endswith((".dir", ".p"))]
        return list(filter(None, [*named, output, *parts]))


class Commands:
    """Those of one file, with absolute paths."""

    def __init__(self, listed: list[Command], folder: str) -> None:
        self.by_source: dict[str, list[Command]] = defaultdict(list)  # by the path without links to folders
        real = cache(os.path.realpath)
        for each in listed:
            if not (each.command or each.arguments):
                raise CaseError(f"the entry for {each.file} has neither `command` nor `arguments`")
            directory = posixpath.normpath(posixpath.join(folder, each.directory))
            home, name = posixpath.split(file := posixpath.join(directory, each.file))
            placed = msgspec.structs.replace(each, directory=directory, file=file)
            self.by_source[posixpath.join(real(home), name)].append(placed)
        self.by_source = dict(self.by_source)

    @cached_property
    def cuda_sources(self) -> list[str]:
        return [path for path, commands in self.by_source.items() if commands[0].is_for_cuda]


@by_version
def _listed(path: str) -> list[Command]:
    return msgspec.json.decode(Path(path).read_bytes().removeprefix(b"\xef\xbb\xbf"), type=list[Command])


def read_commands(path: str, folder: str) -> Commands:
    """A relative `directory` counts from `folder`."""
    try:
        return Commands(_listed(os.path.realpath(path)), folder)
    except FileNotFoundError:
        raise CaseError(
            "it does not exist. Configure the project, with CMake by -DCMAKE_EXPORT_COMPILE_COMMANDS=ON"
        ) from None
    except OSError as error:
        raise CaseError(f"it cannot be read: {error.strerror}") from None
    except (msgspec.DecodeError, ValueError) as error:
        raise CaseError(f"it is not a list of compile commands: {error}") from None


def build_folder(path: str, root: str) -> str | None:
    """The real path of the folder where the project at `root` is built, unless it is built in place."""

    def candidates() -> Iterator[Path]:
        yield (folder := Path(os.path.realpath(path)).parent)
        with suppress(OSError, ValueError, msgspec.DecodeError):  # the file is a copy
            places = {os.path.realpath(folder / each.directory) for each in _listed(os.path.realpath(path))}
            common = Path(os.path.commonpath(places))
            yield next((f for f in (common, *common.parents) if (f / "CMakeCache.txt").is_file()), common)

    return next((str(folder) for folder in candidates() if not Path(root).is_relative_to(folder)), None)


def find_commands(root: Path, source: Path) -> Path | None:
    """In the usual places, the newest file that lists the source, or else any that lists a source of the project."""
    real, top = os.path.realpath(source), os.path.realpath(root)
    folders = [folder for folder in source.parents if folder.is_relative_to(root)]
    found = [
        f
        for folder in folders
        for depth in ("", "*/", "*/*/", "out/build/*/")
        for f in folder.glob(depth + FILE_NAME)
    ]
    fits = []
    for file in dict.fromkeys(found):
        with suppress(CaseError):
            listed = read_commands(str(file), str(file.resolve().parent))
            if real in listed.by_source or any(s.startswith(f"{top}/") for s in listed.cuda_sources):
                fits.append((real in listed.by_source, file.stat().st_mtime_ns, -len(file.parts), file))
    return max(fits)[-1] if fits else None


def newer_input(path: str, build: str | None, top: str, source: str) -> str | None:
    """A file from which the commands for `source` were made, and which has changed since."""
    stamps = [path, *(f"{build}/{name}" for name in _STAMPS if build)]
    if not (made := max(map(_modified, stamps))):
        return None
    folders = [folder for folder in Path(source).parents if folder.is_relative_to(top)]
    scripts = [str(folder / name) for folder in folders for name in _BUILD_SCRIPTS]
    return next((file for file in (*scripts, *_configure_inputs(build, top)) if _modified(file) > made), None)


def is_left_over(path: str, build: str | None, top: str) -> bool:
    """Whether CMake has configured the project since, and was not asked for the file."""
    if not (build and 0 < _modified(path) < max(_modified(f"{build}/{name}") for name in _STAMPS)):
        return False
    try:
        if _CACHED_EXPORT.search(_text(f"{build}/CMakeCache.txt")):
            return False
        scripts = [_text(file) for file in _configure_inputs(build, top)]
    except OSError:
        return False
    return bool(scripts) and not any(map(_SET_EXPORT.search, scripts))


def _text(path: str) -> str:
    return Path(path).read_text(errors="surrogateescape")


def is_outdated_copy(path: str, build: str | None) -> bool:
    original = f"{build}/{FILE_NAME}"
    if not build or _modified(original) <= _modified(path) or not Path(path).is_file():
        return False
    return Path(original).read_bytes() != Path(path).read_bytes()


def _modified(path: str) -> int:
    try:
        return Path(path).stat().st_mtime_ns
    except OSError:
        return 0


def _configure_inputs(build: str | None, top: str) -> Iterator[str]:
    """The repository's files for which Make or Ninja would configure the project again."""
    for name in _STAMPS if build else ():
        with suppress(OSError):
            for file in _inputs_in(f"{build}/{name}"):
                if file.startswith(f"{top}/") and not file.startswith(f"{build}/"):
                    yield file


@by_version
def _inputs_in(path: str) -> list[str]:
    text = _text(path)
    if path.endswith(".cmake"):
        folder, names = Path(path).parents[1], re.findall(r'"(.*)"', "".join(_MAKE_INPUTS.findall(text)))
    else:
        words = re.findall(r"(?:\$.|\S)+", " ".join(_NINJA_INPUTS.findall(text)))
        folder, names = Path(path).parent, [re.sub(r"\$(.)", r"\1", word) for word in words]
    return [os.path.realpath(folder / name) for name in names]
