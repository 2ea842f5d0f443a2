"""Finds the program and the library of the Slang that a user chose."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from goldendb.compilers.tools import UserCache
from goldendb.compilers.trace import Trace, tracer
from goldendb.model.errors import Unsupported
from goldendb.model.text import FEW, listed

_LIBRARY = re.compile(r"libslang(-compiler)?\.so[\d.]*")
_LOADED = re.compile(r"^\t(\S+) => (.+?)(?: \(0x\w+\))?$", re.MULTILINE)
# A build tree has a folder for each configuration.
_PROGRAMS = ("slangc", "bin/slangc", "*/bin/slangc", "build/*/bin/slangc")
_REMEDY = "Give the path of slangc, of its libslang-compiler.so, or of its build or install folder"


@dataclass(frozen=True)
class Installation:
    program: Path | None  # a library may come without one
    library: Path
    wrapped: Path | None = None  # the slangc that `program` runs, if that is a wrapper
    helpers: tuple[str, ...] = ()  # all that a wrapper was seen to run and load


def find_installation(path: str, cache: UserCache) -> Installation:
    given = Path(path).absolute()
    if given.is_dir():
        given = _in_folder(given)
    if not given.is_file():
        raise Unsupported(f"{path} was not found. {_REMEDY}")
    if re.search(r"\.so[\d.]*$", given.name):
        beside = (given.parent / "slangc", given.parent.parent / "bin" / "slangc")
        return Installation(next((file for file in beside if _loads(file, given)), None), given)
    if not shutil.which(given):
        raise Unsupported(f"{given} cannot be executed. Try: chmod +x {given}")
    if library := _library_of(given):
        return Installation(given, library)
    if wrapper := _as_wrapper(given, cache):
        return wrapper
    raise Unsupported(
        f"{given} loads no libslang-compiler.so or libslang.so, which goldendb needs for reflection. "
        f"{_REMEDY}. A static slangc must be built again with SLANG_LIB_TYPE=SHARED"
    )


def _as_wrapper(program: Path, cache: UserCache) -> Installation | None:
    """Runs it to see which slangc it starts. It may answer -v itself, so it then gets something to compile."""

    def watch(folder: Path, trace: Trace) -> None:
        calls, found, output = folder / "calls", None, ""
        calls.mkdir()
        (calls / "probe.slang").write_text("")
        for arguments in (["-v"], ["probe.slang", "-no-codegen"]):
            done = trace.run([program, *arguments], calls, {"GOLDENDB_CALLS": str(calls)})
            output = done.stdout if done.returncode else output
            started = {
                Path(os.fsdecode(file.read_bytes()).partition("\0")[0]) for file in calls.glob("[0-9]*")
            }
            library = min((p for p in trace.programs() if _LIBRARY.fullmatch(Path(p).name)), default=None)
            if library and (slangc := next((file for file in sorted(started) if _needs_slang(file)), None)):
                found = [library, str(slangc), sorted(trace.programs())]
                break
        shutil.rmtree(calls)
        if not found and output:
            raise Unsupported(f"{program} does not work as a compiler. {_REMEDY}\n{output.strip()[-300:]}")
        (folder / "found").write_text(json.dumps(found))

    if not tracer():
        raise Unsupported(f"without a C compiler, goldendb cannot see which Slang {program} runs. {_REMEDY}")
    if not (found := json.loads((cache.entry(["slangc", program], watch, None) / "found").read_bytes())):
        return None
    library, wrapped, helpers = found
    return Installation(program, Path(library), Path(wrapped), tuple(helpers))


def _needs_slang(program: Path) -> bool:
    return any(map(_LIBRARY.fullmatch, _libraries(program)))


def _in_folder(folder: Path) -> Path:
    for pattern in (*_PROGRAMS, "libslang-compiler.so*", "libslang.so"):
        found = sorted({file.resolve(): file for file in folder.glob(pattern) if file.is_file()}.values())
        if len(found) > 1:
            raise Unsupported(f"{folder} holds several builds. Choose one: {listed(map(str, found), FEW)}")
        if found:
            return found[0]
    raise Unsupported(f"{folder} holds no slangc. {_REMEDY}")


def _loads(program: Path, library: Path) -> bool:
    try:
        return bool(shutil.which(program) and (found := _library_of(program)) and found.samefile(library))
    except Unsupported:
        return False


def _library_of(program: Path) -> Path | None:
    loaded = _libraries(program)
    # Where there are both, libslang.so only passes calls on.
    name = min(filter(_LIBRARY.fullmatch, loaded), default=None)
    if name and loaded[name] == "not found":
        raise Unsupported(f"{program} cannot find its {name}. Build that too, or set LD_LIBRARY_PATH")
    return Path(loaded[name]) if name else None


def _libraries(program: Path) -> dict[str, str]:
    """The dynamic loader's answer, as ldd gets it. For a script, they are its interpreter's."""
    try:
        listing = subprocess.run(
            [program, "-v"],
            env={**os.environ, "LD_TRACE_LOADED_OBJECTS": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        ).stdout
    except OSError as error:
        raise Unsupported(f"{program} cannot be executed ({error.strerror}). {_REMEDY}") from None
    return dict(_LOADED.findall(os.fsdecode(listing)))
