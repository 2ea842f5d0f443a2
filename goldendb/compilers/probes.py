"""Questions about this machine that a build's result depends on, and their answers today.

A probe is a letter and a name:

    h PATH   a file that was read              e NAME   an environment variable
    f PATH   any other path that was tried     x NAME   every program of that name on PATH
    d PATH   a folder that was listed          l NAME   a library, as LD_LIBRARY_PATH finds it
    w PATH   the variables that a script names
"""

import hashlib
import os
import re
import secrets
import stat
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import TypeVar

from goldendb.model.blob import Blob

T = TypeVar("T")
Answers = dict[str, str]  # by probe; nothing is found where it is empty

_SETTLED_NS = 2 * 10**9  # the coarsest clock of a file system
_DIGEST = re.compile(r"[0-9a-f]{64}")
_LARGE_BYTES = 1 << 20
_SEARCHED = {"x": "PATH", "l": "LD_LIBRARY_PATH"}
# They differ from shell to shell. We set them, they only colour messages, or their effect is probed.
INERT_VARIABLES = re.compile(
    r"TMPDIR|TMP|TEMP(DIR)?|PATH|LD_LIBRARY_PATH|(OLD)?PWD|SHLVL|_|TERM|COLUMNS|NO_?COLOR|LANG(UAGE)?|LC_\w+|MAKEFLAGS"
)


def user_cache(name: str) -> Path:
    """One of this user's cache folders, which may not exist yet."""
    root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(root).absolute() / "goldendb" / name


def writable_cache(name: str) -> Path:
    """Where the home cannot be written, as in many containers, a folder that lasts as long as the process."""
    with suppress(OSError):
        (folder := user_cache(name)).mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    return private_folder()


def private_folder() -> Path:
    return Path(_private_folder().name)


@cache
def _private_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="goldendb-cache-")


def version_of(status: os.stat_result) -> tuple[int, ...]:
    """Changes with every write, as no program can set a ctime."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_settled(status: os.stat_result) -> bool:
    """A second write within one tick of the clock would leave a fresh file's version as it is."""
    return time.time_ns() - status.st_ctime_ns > _SETTLED_NS


def by_version(read: Callable[[str], T]) -> Callable[[str], T]:
    """Remembers what was read from a file until it changes, as git's index does."""
    remembered = lru_cache(maxsize=8192)(lambda path, _version: read(path))

    def checked(path: str) -> T:
        status = os.stat(path)
        return remembered(path, version_of(status)) if is_settled(status) else read(path)

    return checked


@by_version
def file_digest(path: str) -> str:
    """That of a large file, such as a compiler, is kept for other processes too."""
    with open(path, "rb") as file:
        status = os.fstat(file.fileno())
        if status.st_size < _LARGE_BYTES or not is_settled(status):
            return hashlib.sha256(file.read()).hexdigest()
        memo = writable_cache("digests") / "-".join(map(str, version_of(status)))
        with suppress(OSError, ValueError):
            if _DIGEST.fullmatch(digest := memo.read_text()):
                return digest
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    with suppress(OSError):
        memo.write_text(digest)
    return digest


def digest_of(texts: Iterable[object]) -> str:
    """Unlike `fingerprint`, it takes names that are not UTF-8."""
    return hashlib.sha256(os.fsencode("\0".join(map(str, texts)))).hexdigest()


def encode_probes(probes: Iterable[str]) -> Blob:
    return Blob(os.fsencode("\0".join(sorted(probes))))


def decode_probes(blob: Blob) -> list[str]:
    return [probe for probe in os.fsdecode(blob.data).split("\0") if probe]


def answers_to(probes: Iterable[str]) -> Answers:
    prober = _Prober(lambda path, _: file_digest(path))
    return {probe: prober.answer(probe) for probe in probes}


def answers_digest(answers: Answers) -> str:
    return digest_of(f"{probe}\0{answers[probe]}" for probe in sorted(answers))


def current_digest(probes: Blob, batch: str) -> str:
    """`answers_digest` as it is for this batch. No file is read if all are as they were when it was last found."""
    names, prober = decode_probes(probes), _version_prober(batch)
    with suppress(OSError, ValueError):
        if _DIGEST.fullmatch(digest := _memo_for(probes, map(prober.answer, names)).read_text()):
            return digest

    def versions() -> list[str]:
        return list(map(_Prober(_version).answer, names))

    before, digest = versions(), answers_digest(answers_to(names))
    if before == versions():
        with suppress(OSError):
            _memo_for(probes, before).write_text(digest)
    return digest


def _memo_for(probes: Blob, versions: Iterable[str]) -> Path:
    return writable_cache("digests") / digest_of([probes.digest, *versions])


def _version(_path: str, status: os.stat_result) -> str:
    """That of a fresh file is like no other."""
    return str(version_of(status) if is_settled(status) else secrets.token_hex(8))


@lru_cache(maxsize=1)
def _version_prober(_batch: str) -> "_Prober":
    return _Prober(_version)


def _variables_named_in(script: str) -> str:
    """An interpreter reads its environment without getenv, so any variable whose name is in the text counts."""
    try:
        text = _script_text(script)
    except OSError:
        return ""
    named = [name for name in os.environ if os.fsencode(name) in text and not INERT_VARIABLES.fullmatch(name)]
    return digest_of(f"{name}={os.environ[name]}" for name in sorted(named))


@by_version
def _script_text(path: str) -> bytes:
    if not os.path.isfile(path):
        return b""
    with open(path, "rb") as file:
        return b"" if file.peek(4).startswith(b"\x7fELF") else file.read()


class _Prober:
    """Asks each question once. `describe` gives what stands for a file's content."""

    def __init__(self, describe: Callable[[str, os.stat_result], str]) -> None:
        self._describe = describe
        self._folders = {"": ""}
        self.answer = cache(self._answer)

    def _answer(self, probe: str) -> str:
        kind, name = probe[0], probe[1:]
        if kind == "e":
            return digest_of([os.environ[name]]) if name in os.environ else ""
        if kind in _SEARCHED:
            folders = filter(os.path.isabs, os.environ.get(_SEARCHED[kind], "").split(os.pathsep))
            found = filter(None, (self._content(f"{folder}/{name}") for folder in folders))
            # A wrapper that takes a compiler's name, as ccache does, runs the next of that name.
            return " ".join(dict.fromkeys(found)) if kind == "x" else next(found, "")
        if kind == "w":
            return _variables_named_in(name)
        if kind == "d":
            with suppress(OSError):
                return digest_of(sorted(os.listdir(name)))
        return self._content(name)

    def _content(self, path: str) -> str:
        """With its real path, by which a compiler finds its neighbours and knows that it has read it."""
        if not (found := self._find(path)):
            return ""
        real, status = found
        try:
            return f"{self._describe(path, status) if stat.S_ISREG(status.st_mode) else 'no file'} {real}"
        except OSError:
            return "unreadable"

    def _find(self, path: str) -> tuple[str, os.stat_result] | None:
        folder, _, name = path.rpartition("/")
        if folder not in self._folders:  # most headers are sought in folders that do not exist
            self._folders[folder] = found[0] if (found := self._find(folder)) else "absent"
        if self._folders[folder] == "absent":
            return None
        try:
            if stat.S_ISLNK((status := os.lstat(path)).st_mode):
                return os.path.realpath(path), os.stat(path)
        except OSError:
            return None
        return f"{self._folders[folder]}/{name}", status
