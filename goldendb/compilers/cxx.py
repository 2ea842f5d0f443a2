"""Finds and runs the host's C++ compiler, and keeps what every build shares in a per-user cache."""

import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from goldendb.compilers.workspace import user_cache
from goldendb.model.errors import CaseError, Unsupported

Argument = str | Path

# These would let headers from the environment, or its language, into a build without entering its key.
_HIDDEN_VARIABLES = ("CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH", "LANGUAGE")


def command() -> tuple[str, ...]:
    """$CXX, or else the first compiler on the path."""
    chosen = tuple(shlex.split(os.environ.get("CXX", "")))
    for candidate in [chosen] if chosen else [("g++",), ("clang++",), ("c++",)]:
        if shutil.which(candidate[0]):
            return candidate
    problem = f"CXX names {chosen[0]!r}, which was not found" if chosen else "none was found"
    raise Unsupported(f"the cpu backend needs a C++ compiler, and {problem}. Install g++, or set CXX")


def identity() -> str:
    """The compiler's name, version and machine, for a toolchain's name."""
    return _identity(command())


def is_clang() -> bool:
    return "clang" in identity()


def run(arguments: Sequence[Argument], cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    """The caller looks at `returncode`. Messages are in `stderr`, in English."""
    environment = {name: value for name, value in os.environ.items() if name not in _HIDDEN_VARIABLES}
    return subprocess.run(
        [*command(), *arguments],
        cwd=cwd,
        env=environment | {"LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )


def precompiled_header(text: str, flags: Sequence[Argument], depends_on: str = "") -> list[str]:
    """The arguments that include `text` first. Compile with the same `flags`.

    `depends_on` is a digest of whatever `text` includes, the compiler's own headers aside.
    """

    def make(folder: Path) -> None:
        (folder / "prelude.h").write_text(text, encoding="utf-8")
        # Clang would refuse the result once a reinstall had touched the same headers.
        timeless = ["-Xclang", "-fno-pch-timestamp"] if is_clang() else []
        _must_run([*flags, *timeless, "-c", "-x", "c++-header", "prelude.h", "-o", "prelude.h.gch"], folder)

    return ["-include", str(_cached([text, depends_on, *flags], make) / "prelude.h")]


def compiled_object(text: str, flags: Sequence[Argument], depends_on: str = "") -> Path:
    """The object file of the source `text`. `depends_on` is as for `precompiled_header`."""

    def make(folder: Path) -> None:
        (folder / "object.cpp").write_text(text, encoding="utf-8")
        _must_run([*flags, "-c", "object.cpp", "-o", "object.o"], folder)

    return _cached(["object", text, depends_on, *flags], make) / "object.o"


@cache
def _identity(compiler: tuple[str, ...]) -> str:
    version, machine = run(["--version"]), run(["-dumpmachine"])
    if version.returncode or machine.returncode or not version.stdout:
        raise Unsupported(f"{shlex.join(compiler)} does not work as a C++ compiler. Set CXX to g++")
    return " ".join([version.stdout.splitlines()[0], machine.stdout.strip(), *compiler[1:]])


def _must_run(arguments: Sequence[Argument], folder: Path) -> None:
    result = run(arguments, folder)
    if result.returncode:
        raise CaseError(f"{identity()} cannot compile goldendb's own code:\n{result.stderr.strip()}")


def _cached(key: Sequence[Argument], make: Callable[[Path], None]) -> Path:
    """One process makes the entry while the others wait. An entry without its mark was interrupted."""
    digest = hashlib.sha256("\0".join(map(str, [identity(), *key])).encode(errors="replace")).hexdigest()
    folder = _cache_root() / digest[:32]
    mark = folder / "complete"
    if not mark.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not mark.exists():
                make(folder)
                mark.touch()
    return folder


def _cache_root() -> Path:
    root = user_cache("cxx")
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return Path(_private_cache().name)
    return root if os.access(root, os.W_OK) else Path(_private_cache().name)


@cache
def _private_cache() -> tempfile.TemporaryDirectory[str]:
    """For a home that cannot be written, as in many containers. It lasts as long as the process."""
    return tempfile.TemporaryDirectory(prefix="goldendb-cache-")
