"""Watches the files of code that runs in place. A worker keeps what it has loaded only while none of them changes."""

import json
import os
import re
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

from goldendb.compilers.probes import by_version, version_of
from goldendb.formats.includes import includes
from goldendb.formats.sources import is_within
from goldendb.model.blob import Blob
from goldendb.model.errors import CaseError, Outdated
from goldendb.model.kernel import kept_of
from goldendb.worker import supervision
from goldendb.worker.functions import libraries
from goldendb.worker.modules import SITES, is_installed, own_environment, own_modules, shared_libraries

_NATIVE = (".cu", ".cuh", ".cpp", ".cc", ".c", ".h", ".hpp")
_CODE = (".py", ".ptx", ".cubin", ".fatbin", *_NATIVE)
_MAX_DATA_BYTES = 1 << 20
_OWN_FOLDER = str(Path(__file__).parents[2])


@dataclass(frozen=True)
class Home:
    """Where a function's files are. The paths are the work tree's, which for a revision lie beneath `mirror`."""

    main: str
    root: str  # of the project
    top: str  # of its repository
    mirror: str = ""
    folders: tuple[str, ...] = ()  # to import from, ahead of the project that may be on the path
    batch: str = ""  # each imports anew, since an import may depend on more than the files that it opens

    def holds(self, path: str) -> bool:
        return is_within(path.removeprefix(self.mirror), self.top) and not is_installed(path)


@dataclass
class _Loaded:
    """What this process has of one main file."""

    home: Home | None = None
    modules: ExitStack = field(default_factory=ExitStack)
    opened: set[str] = field(default_factory=set)
    has_native_code: bool = False
    count: int = 0  # of main files so far
    versions: dict[str, object] = field(default_factory=dict)  # of the files of all of them


_loaded = _Loaded()


def enter(home: Home, folders: list[str]) -> bool:
    """Makes the process ready for this main file, and says whether it has run another. May raise `Outdated`."""
    _start_watching()
    refuse_changed()
    if not os.path.isfile(home.mirror + home.main):
        raise CaseError(
            f"{os.uname().nodename} lacks {home.main}. A function that is not compiled runs in place, "
            "so each worker of a cluster needs the project at the same path"
        )
    if home != _loaded.home:
        _loaded.modules.close()
        has_left_state = _loaded.has_native_code or (_loaded.home and libraries.are_changed(_loaded.opened))
        if has_left_state or not supervision.state.reusable:
            raise Outdated("another file has left its machine code or its settings in the process")
        _loaded.home, _loaded.opened, _loaded.count = home, set(), _loaded.count + 1
        # The project may be on the path already, as after `pip install -e`, and a revision must come before it.
        inherited = [home.mirror + entry for entry in sys.path if home.mirror and home.holds(entry)]
        _loaded.modules.enter_context(own_environment())
        if home.mirror:  # PyTorch builds in a folder named after the extension, and loads what it finds there
            os.environ["TORCH_EXTENSIONS_DIR"] = f"{home.mirror}/.torch_extensions"
        _loaded.modules.enter_context(
            own_modules([*folders, home.mirror + home.root, *home.folders, *inherited])
        )
    os.chdir(home.mirror + home.root)
    return _loaded.count > 1


def refuse_changed() -> None:
    """Raises `Outdated` if a file is no longer as this process has loaded it."""
    if changed := next((path for path, then in _loaded.versions.items() if _version(path) != then), None):
        raise Outdated(f"{changed} keeps changing")


def used_files(home: Home) -> dict[str, str]:
    """The project's code and small data files that have been loaded for the main file, with digests."""
    for name in sorted(_installed_from(home.top)) if home.mirror else ():
        if is_installed(getattr(sys.modules.get(name), "__file__", None) or home.main):
            raise CaseError(
                f"it imports the installed copy of {name}, which is not the "
                "revision's version. Install it with `pip install -e`"
            )
    files = {path for path in _loaded.opened if _counts(path, home)} | note_libraries()
    return {path: _digest(path) for path in files if home.holds(path) and os.path.isfile(path)}


def _counts(path: str, home: Home) -> bool:
    """Code does, and small data such as a table of tuned configurations, but no cache."""
    if path.endswith(_CODE):
        return True
    is_hidden = "/." in path.removeprefix(home.mirror).removeprefix(home.top)
    is_todays = not path.startswith(home.mirror)  # which a revision must own up to, whatever its size
    return not is_hidden and os.path.isfile(path) and (is_todays or os.path.getsize(path) <= _MAX_DATA_BYTES)


def note_libraries() -> set[str]:
    paths = {path for path in shared_libraries() - _start_watching() if not is_installed(path)}
    for path in paths:
        _loaded.versions.setdefault(path, _version(path))
    if home := _loaded.home:
        _loaded.has_native_code |= any(map(home.holds, paths))
    return paths


def note_native_code() -> None:
    _loaded.has_native_code = True


@cache
def _start_watching() -> set[str]:
    """Gives the libraries that were loaded before."""
    _loaded.versions |= {folder: _version(folder) for folder in SITES}  # which an install changes
    sys.addaudithook(_note_open)
    return shared_libraries()


def _note_open(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or isinstance(arguments[0], int) or arguments[2] & os.O_ACCMODE or not _loaded.home:
        return
    path = os.path.abspath(os.fsdecode(arguments[0]))
    is_ours = _loaded.home.holds(path) or (path.endswith((".py", *_NATIVE)) and not is_installed(path))
    if path in _loaded.opened or not is_ours or is_within(path, _OWN_FOLDER) or path.endswith(".pyc"):
        return
    _note(path)
    if path.endswith(_NATIVE) and _loaded.home.holds(path):
        note_native_code()
        _note_headers(path, _loaded.home)


def _note(path: str) -> None:
    _loaded.opened.add(path)
    _loaded.versions.setdefault(path, _version(path))


def _note_headers(source: str, home: Home) -> None:
    """A compiler will read them unseen, so all the project's files with the names that it includes count."""
    by_name, pending = _native_files(home.mirror + home.root), [source]
    while pending:
        with suppress(OSError):
            names = includes(Blob(Path(pending.pop()).read_bytes()))
            new = {
                file for name in names for file in by_name.get(os.path.basename(name), ())
            } - _loaded.opened
            pending += new
            for file in new:
                _note(file)


@cache
def _native_files(root: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [] if "pyvenv.cfg" in names else [name for name in subfolders if name[0] != "."]
        for name in (name for name in names if name.endswith(_NATIVE)):
            found.setdefault(name, []).append(os.path.join(folder, name))
    return found


@cache
def _installed_from(top: str) -> set[str]:
    """The packages that pip has copied out of the repository."""
    names = set()
    for origin in (file for site in SITES for file in Path(site).glob("*.dist-info/direct_url.json")):
        with suppress(OSError, ValueError, KeyError):
            facts = json.loads(origin.read_bytes())
            if is_within(unquote(urlparse(facts["url"]).path), top) and not facts["dir_info"].get("editable"):
                names |= {
                    re.split("[/,.]", line)[0] for line in origin.with_name("RECORD").read_text().splitlines()
                }
    return names - {"goldendb"}


def _version(path: str) -> object:
    with suppress(OSError):
        return version_of(os.stat(path))
    return None


@by_version
def _digest(path: str) -> str:
    return kept_of(Path(path).read_bytes()).digest
