"""What the programs that write SPIR-V have in common. Their builds have no reflection but the module's own."""

import os
import re
import shutil
import signal
import time
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

from goldendb.compilers import Toolchain
from goldendb.compilers.spirv import read_module
from goldendb.compilers.tools import Program, Survey, UserCache
from goldendb.compilers.workspace import Workspace
from goldendb.model.blob import Blob
from goldendb.model.build import Build, Entry, ToolchainSpec
from goldendb.model.errors import CaseError, CompilerCrash, Unsupported

# A driver reports the death of the compiler that it started, and then exits as it does for any error.
_CRASH = re.compile(
    r"^(PLEASE submit a bug report|Stack dump:|Internal compiler error)|error in backend|failed due to signal",
    re.M,
)


class _Compiler(Program):
    @cached_property
    def identity(self) -> Survey:
        return self.survey(["--version"])


class SpirvProgram(Toolchain):
    def __init__(self, spec: ToolchainSpec, backend: str, cache: UserCache) -> None:
        super().__init__(spec, backend, cache)
        self._kind = spec.kind
        if not (found := shutil.which(spec.path or spec.kind)):
            raise Unsupported(
                f"{spec.path or spec.kind} was not found, or cannot be executed. "
                f"Name the program with --toolchain {spec.kind}=PATH"
            )
        self._program = _Compiler([os.path.abspath(found)], cache, "Check the toolchain's path")

    @abstractmethod
    def command_lines(self, space: Workspace) -> list[list[str]]:
        """The arguments for each module, with paths from the kernel's folder, and without the output."""

    @abstractmethod
    def output_arguments(self, file: str) -> list[str]: ...

    @property
    def name(self) -> str:
        version = self._program.identity.outputs[0].strip().partition("\n")[0].replace(",", "")
        return " ".join([version or self._kind, *self._options, self._program.identity.digest])

    @property
    def settings(self) -> Sequence[object]:
        return self._program.command

    @property
    def untraced(self) -> str:
        return self._program.untraced

    def compile(self, space: Workspace, architecture: str) -> Build:
        binary, log, commands, seconds = b"", "", [], 0.0
        for number, line in enumerate(self.command_lines(space)):
            output = space.sources / f"goldendb-{number}.spv"
            arguments = [*line, *self._options, *self.output_arguments(output.name)]
            start = time.perf_counter()
            done = self._program.run(arguments, space.trace, space.sources, {})
            seconds += time.perf_counter() - start
            log += done.stdout
            if done.returncode < 0 or (done.returncode and _CRASH.search(done.stdout)):
                cause = f" ({signal.strsignal(-done.returncode)})" if done.returncode < 0 else ""
                raise CompilerCrash(f"the compiler crashed{cause}\n{space.in_users_terms(log)}".strip())
            if done.returncode:
                raise CaseError(space.in_users_terms(log) or f"the compiler exited with {done.returncode}")
            if not output.is_file():
                raise CaseError("the compiler reported no error, but wrote no SPIR-V")
            binary += output.read_bytes()
            commands.append((*self._program.command, *arguments))
        read_module(binary)  # which refuses what is not SPIR-V
        return Build(
            binary=(blob := Blob(binary)),
            toolchain=self.name,
            entries={name: Entry(name.rpartition(":")[2]) for name in space.kernel.entries},
            machine_code=blob.digest,
            seconds={self._kind: seconds},
            diagnostics=space.in_users_terms(log),
            commands=tuple(commands),
        )
