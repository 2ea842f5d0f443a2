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
from goldendb.compilers.spirv import is_spirv
from goldendb.compilers.tools import Program, Survey, Trial, UserCache
from goldendb.compilers.workspace import Workspace
from goldendb.model.blob import Blob
from goldendb.model.build import Build, Entry, ToolchainSpec
from goldendb.model.errors import CaseError, CompilerCrash, Unsupported

# A driver reports the death of the compiler that it started, and then exits as it does for any error.
_CRASH = re.compile(
    r"^(PLEASE submit a bug report|Stack dump:|Internal compiler error|LLVM ERROR|fatal error: error in backend)"
    r"|^[\w+.-]+: error: .*failed due to signal",
    re.M,
)
_PROBLEM = re.compile(rf"^(\S.*)?\b(error: |ERROR: |Assertion )|{_CRASH.pattern}", re.M)
_SIGNALLED = 128  # a shell exits with this plus the signal that killed its last command


class _Compiler(Program):
    def __init__(self, path: str, cache: UserCache, question: Sequence[str], trial: Trial | None) -> None:
        super().__init__([path], cache, "Check the toolchain's path and kind")
        self._question, self._trial = question, trial

    @cached_property
    def identity(self) -> Survey:
        return self.survey(self._question, trial=self._trial)


class SpirvProgram(Toolchain):
    def __init__(self, spec: ToolchainSpec, backend: str, cache: UserCache) -> None:
        super().__init__(spec, backend, cache)
        self._kind = spec.kind
        if not (found := shutil.which(spec.path or spec.kind)):
            raise Unsupported(
                f"{spec.path or spec.kind} was not found, or cannot be executed. "
                f"Name the program with --toolchain {spec.kind}=PATH"
            )
        self._program = _Compiler(os.path.abspath(found), cache, self.version_arguments, self.trial)

    @abstractmethod
    def command_lines(self, space: Workspace) -> list[list[str]]:
        """The arguments for each module, with paths from the kernel's folder, and without the output."""

    @abstractmethod
    def output_arguments(self, file: str) -> list[str]: ...

    @property
    def version_arguments(self) -> list[str]:
        return ["--version"]

    @property
    def trial(self) -> Trial | None:
        """A compile that shows the other programs which this one starts."""
        return None

    @property
    def version(self) -> str:
        return self._program.identity.outputs[0].strip().partition("\n")[0].replace(",", "")

    @property
    def name(self) -> str:
        return " ".join([self.version or self._kind, *self._options, self._program.identity.digest])

    @property
    def settings(self) -> Sequence[object]:
        return self._program.command

    @property
    def untraced(self) -> str:
        return self._program.untraced

    def commands_for(self, space: Workspace, architecture: str) -> tuple[tuple[str, ...], ...]:
        return tuple(
            (*self._program.command, *line, *self._options, *self.output_arguments(_output(number)))
            for number, line in enumerate(self.command_lines(space))
        )

    def compile(self, space: Workspace, architecture: str) -> Build:
        binary, log, seconds, commands = b"", "", 0.0, self.commands_for(space, architecture)
        name = self.name  # first, so that its survey is not timed
        for number, (_, *arguments) in enumerate(commands):
            source = next((f"/{word}" for word in arguments if word in space.kernel.files), None)
            start = time.perf_counter()
            done = self._program.run(arguments, space.trace, space.sources, {}, source)
            seconds += time.perf_counter() - start
            log = f"{log}\n{_in_users_terms(done.stdout, space)}".strip()
            if done.returncode:
                raise _failure(done.returncode, log)
            output = space.sources / _output(number)
            if not (output.is_file() and is_spirv(module := output.read_bytes())):
                raise CaseError(f"the compiler reported no error, but wrote no SPIR-V\n{log}".strip())
            binary += module
        return Build(
            binary=(blob := Blob(binary)),
            toolchain=name,
            entries={entry: Entry(entry.rpartition(":")[2]) for entry in space.kernel.entries},
            machine_code=blob.digest,
            seconds={self._kind: seconds},
            diagnostics=log,
            commands=commands,
        )


def _output(number: int) -> str:
    return f"goldendb-{number}.spv"


def _in_users_terms(messages: str, space: Workspace) -> str:
    """The compiler was given paths from the kernel's folder, and prints them so."""
    files = "|".join(map(re.escape, space.kernel.files))
    located = re.sub(
        rf"(?<!\S)(?:\./)?({files})(?=:\d)", lambda found: f"{space.sources}/{found[1]}", messages
    )
    return space.in_users_terms(located)


def _failure(status: int, log: str) -> CaseError:
    if (first := _PROBLEM.search(log)) and "warning: " in log[: first.start()]:  # which would bury it
        log = log[first.start() :]
    number = -status if status < 0 else status - _SIGNALLED
    if number in signal.valid_signals():
        return CompilerCrash(f"the compiler crashed ({signal.strsignal(number)})\n{log}".strip())
    if _CRASH.search(log):
        return CompilerCrash(f"the compiler crashed\n{log}")
    return CaseError(log or f"the compiler exited with {status}")
