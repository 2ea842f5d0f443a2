"""The host's C++ compiler."""

import os
import shlex
import shutil
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from goldendb.compilers.tools import Program, Survey, UserCache
from goldendb.compilers.trace import Argument, Trace
from goldendb.compilers.workspace import Workspace
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.kernel import SEARCH_VARIABLES


class Cxx(Program):
    def __init__(self, cache: UserCache, path: str | None = None, options: Sequence[str] = ()) -> None:
        """Without a `path`, $CXX, or else the first compiler on PATH."""
        chosen = [path] if path else shlex.split(os.environ.get("CXX", ""))
        candidates = map(shutil.which, chosen[:1] or ["g++", "clang++", "c++"])
        if not (program := next(filter(None, candidates), None)):
            origin = "the toolchain" if path else "CXX"
            problem = f"{origin} names {chosen[0]!r}, which was not found" if chosen else "none was found"
            raise Unsupported(f"the cpu backend needs a C++ compiler, and {problem}. Install g++, or set CXX")
        super().__init__([os.path.abspath(program), *chosen[1:], *options], cache, "Set CXX to g++")

    @cached_property
    def identity(self) -> Survey:
        return self.survey(
            ["--version"], ["-dumpmachine"], ["-shared", "-fPIC", "probe.cpp", "-o", "probe.so"]
        )

    @property
    def name(self) -> str:
        version, machine = (text.partition("\n")[0] for text in self.identity.outputs[:2])
        return " ".join([version, machine, *self.command[1:], self.identity.digest])

    @property
    def is_clang(self) -> bool:
        return "clang" in self.identity.outputs[0]

    def precompiled_header(self, text: str, flags: Sequence[Argument], space: Workspace) -> list[str]:
        """The arguments that include `text` first. Compile with the same `flags`."""
        # Clang would refuse the result once a reinstall had touched the same headers.
        timeless = ["-Xclang", "-fno-pch-timestamp"] if self.is_clang else []
        flags = [*flags, *timeless, "-x", "c++-header"]
        return ["-include", str(self._shared(text, flags, "prelude.h", ".gch", space))]

    def compiled_object(self, text: str, flags: Sequence[Argument], space: Workspace) -> str:
        return f"{self._shared(text, flags, 'object.cpp', '.o', space)}.o"

    def _shared(self, text: str, flags: Sequence[Argument], name: str, suffix: str, space: Workspace) -> Path:
        """The source, in the user's cache. Its output has the same path, and then the suffix."""
        # The project's folders are no part of what all builds share.
        variables = {
            variable: os.pathsep.join(filter(os.path.isabs, space.kernel.search_paths[variable]))
            for variable in space.variables
        }

        def make(draft: Path, trace: Trace) -> None:
            # Clang records the source's path, so it is compiled where it will stay.
            if not (source := draft.parent / name).exists() or source.read_bytes() != text.encode():
                source.write_bytes(text.encode())
            result = self.run([*flags, "-c", source, "-o", name + suffix], trace, draft, variables, name)
            if result.returncode:
                raise CaseError(f"{self.name} cannot compile goldendb's own code:\n{result.stdout.strip()}")
            shutil.copy2(source, draft)

        searched = [variables.get(variable, os.environ.get(variable)) for variable in SEARCH_VARIABLES]
        return self._cache.entry([self.command, self.name, text, *flags, *searched], make, space.trace) / name
