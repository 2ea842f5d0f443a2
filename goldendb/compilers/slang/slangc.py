"""Runs the slangc program: for a test's own command line, and where a wrapper stands before it."""

import os
import re
import signal
import subprocess
import threading
import time
import tty
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace as replace_fields
from pathlib import Path

from msgspec.structs import replace

from goldendb.compilers.slang.diagnostics import (
    absent_tool,
    crash,
    error_codes,
    failure,
    is_internal_error,
    lacking,
)
from goldendb.compilers.slang.installation import Installation
from goldendb.compilers.slang.process import SlangProcess
from goldendb.compilers.slang.translate import Translation, command_lines, translate
from goldendb.compilers.workspace import Workspace
from goldendb.model.errors import CaseError, Unsupported

# A shell reports the death of its child as 128 and the signal.
_DEATHS = {
    128 + number: -number
    for number in (
        signal.SIGILL,
        signal.SIGABRT,
        signal.SIGBUS,
        signal.SIGFPE,
        signal.SIGKILL,
        signal.SIGSEGV,
    )
}
_INCLUDED_PRELUDE = re.compile(rb'#include ".*slang-(cpp|cuda)-prelude\.h"')  # where slangc finds its file
_NO_OPTIMIZER = "100"  # before 2026, slangc reports that even at -O0, and writes its output all the same


def transcript(program: Path, arguments: Sequence[str], space: Workspace) -> str:
    """The exit status and the output, as slang-test writes them down for a SIMPLE line."""
    with _terminal() as (
        terminal,
        printed,
    ):  # slangc disassembles only for one, which slang-test claims to be
        done = _run(program, arguments, space, {}, terminal)
    texts = done.stderr, printed.decode(errors="replace")
    errors, output = (text.replace(f"{space.sources}/", "") for text in texts)
    if tool := absent_tool(errors):
        raise lacking(tool, "the line")
    # A few tests are about such an error.
    source = space.kernel.files[space.kernel.main].text
    if is_internal_error(errors + output) and not re.search(r"E?9999\d|internal error", source):
        raise failure(errors + output)
    status = done.returncode - 256 * (done.returncode > 127)
    return f"result code = {status}\nstandard error = {{\n{errors}}}\nstandard output = {{\n{output}}}\n"


def translate_through(
    wrapper: Installation,
    slang: SlangProcess,
    space: Workspace,
    target: str,
    flags: Sequence[str],
    generate: bool,
) -> Translation:
    """As `translate`. The code is the wrapper's, and the library reflects with the flags that the wrapper adds."""
    kernel = space.kernel
    if len(lines := command_lines(kernel, target, flags)) != 1:
        raise Unsupported(
            "this build has no equivalent slangc command, so it cannot go "
            "through a wrapper script. Choose the real slangc"
        )
    call = _Call(wrapper, space, lines[0])
    before, after = call.added_flags()
    flagged = replace_fields(space, kernel=replace(kernel, options=(*kernel.options, *after)))
    translation = slang.run(translate, flagged, target, [*before, *flags], False)
    if not generate:
        return translation
    if translation.conformances:  # only the library could tell them
        call = _Call(wrapper, space, command_lines(kernel, target, flags, translation.conformances)[0])
    code = call.code()
    if target != "spirv":
        code = _INCLUDED_PRELUDE.sub(b"", code.replace(slang.prelude(target).encode(), b"", 1))
    return replace_fields(translation, code=code, diagnostics=call.log, seconds={"slangc": call.seconds})


class _Call:
    """One compile by a wrapper."""

    def __init__(self, wrapper: Installation, space: Workspace, arguments: list[str]) -> None:
        assert wrapper.program
        self._wrapper, self._arguments = wrapper, arguments
        self._output, self._calls = space.sources / arguments[-1], space.scratch / f"calls-{time.time_ns()}"
        self._output.unlink(missing_ok=True)
        self._calls.mkdir()
        start = time.perf_counter()
        done = _run(wrapper.program, arguments, space, {"GOLDENDB_CALLS": str(self._calls)})
        self.seconds = time.perf_counter() - start
        self._status, self.log = done.returncode, space.in_users_terms(done.stderr + done.stdout)

    def added_flags(self) -> tuple[list[str], list[str]]:
        """Those that slangc got before our arguments, and those after them."""
        calls = (os.fsdecode(file.read_bytes()).split("\0")[:-1] for file in self._calls.iterdir())
        given = [words for program, _name, *words in calls if Path(program) == self._wrapper.wrapped]
        if not given and self._status:
            raise self._failure()
        length = len(self._arguments)
        for words in given if len(given) == 1 else ():
            for start in range(len(words)):
                if words[start : start + length] == self._arguments:
                    return words[:start], words[start + length :]
        # Not a skip, or a wrapper that writes nothing, or stale code, would fail no batch.
        raise CaseError(
            f"goldendb cannot tell what {self._wrapper.program} compiled. "
            f'A wrapper must run {self._wrapper.wrapped} once, with "$@" and any flags before or after that'
        )

    def code(self) -> bytes:
        is_harmless = absent_tool(self.log) == "spirv-opt" and error_codes(self.log) == {_NO_OPTIMIZER}
        if self._status and not (is_harmless and self._output.is_file()):
            raise self._failure()
        if not self._output.is_file():
            raise CaseError("the compiler reported no error, but wrote no code")
        return self._output.read_bytes()

    def _failure(self) -> CaseError | Unsupported:
        return failure(self.log or f"the compiler exited with {self._status}")


@contextmanager
def _terminal() -> Iterator[tuple[int, bytearray]]:
    """A terminal's descriptor, and what has been written to it by the end."""
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    printed = bytearray()

    def read() -> None:
        with suppress(OSError):  # which is how a terminal ends
            while data := os.read(ours, 1 << 16):
                printed.extend(data)

    (reader := threading.Thread(target=read)).start()
    try:
        yield theirs, printed
    finally:
        os.close(theirs)
        reader.join()
        os.close(ours)


def _run(
    program: Path,
    arguments: Sequence[str],
    space: Workspace,
    variables: dict[str, str],
    output: int = subprocess.PIPE,
) -> subprocess.CompletedProcess[str]:
    done = space.trace.run(
        [program, *arguments], space.sources, variables, output=output, errors=subprocess.PIPE
    )
    space.trace.is_whole &= bool(space.trace.programs())
    if (status := _DEATHS.get(done.returncode, done.returncode)) < 0:
        raise crash(status, space.in_users_terms(done.stderr))
    return done
