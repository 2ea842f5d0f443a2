"""Captures the launches of any CUDA process. The driver loads our recorder into it, which halts at each launch."""

import socket
import socketserver
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np
import zstandard

from goldendb import tracing
from goldendb.capturing.launch import Argument, SeenLaunch
from goldendb.capturing.recorder import Recorder
from goldendb.capturing.signature import Signature, Slot, Variable, slot_of
from goldendb.capturing.sources import cpp_name
from goldendb.compilers.cubins import Cubin, may_hold
from goldendb.compilers.signature import demangled, parameters_in, split_signature
from goldendb.formats.binaries import device_code, images
from goldendb.model.blob import Blob
from goldendb.model.build import Parameter
from goldendb.model.dtypes import Array
from goldendb.model.errors import CaseError, GoldenDBError, KernelFault, Unsupported
from goldendb.model.kernel import BINARY, Kernel
from goldendb.tracing.events import Event, Launched, read_event

# As in recorder.cpp.
_GO, _SETTLE, _READ, _RANGE, _VARIABLE, _CUBIN, _ARCHITECTURE = range(7)
_PLUMBING = ("libcuda.", "libcudart", "libcupti", "recorder.so")
_HOOKED = {"pycuda", "cupy", "cupy_backends"}  # whose launches are captured with their sources
_INSTALLED = {"site-packages", "dist-packages"}
_MAX_BINARY_BYTES = 256 << 20


@contextmanager
def injected(recorder: Recorder, scratch: Path) -> Iterator[dict[str, str]]:
    """Gives the variables that a program needs, and records its launches meanwhile. May raise `NotRecorded`."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            with suppress(EOFError, OSError):  # it has ended
                _Process(self.request, self.rfile).serve(recorder)  # type: ignore[arg-type]

    variables = {
        "GOLDENDB_CUPTI": str(tracing.find_cupti()),
        "CUDA_INJECTION64_PATH": str(tracing.built_recorder()),
        "GOLDENDB_CAPTURE_SOCKET": str(scratch / "socket"),
    }
    with socketserver.ThreadingUnixStreamServer(variables["GOLDENDB_CAPTURE_SOCKET"], Handler) as server:
        server.daemon_threads = True  # a child may outlive the program
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield variables
        finally:
            server.shutdown()


class _Process:
    """The memory of the program, while it is halted."""

    def __init__(self, connection: socket.socket, replies: BinaryIO) -> None:
        self._connection, self._replies = connection, replies
        self._launched: Launched
        self.cubin = cache(lambda module: Cubin(self._ask(_CUBIN, module).payload))

    def serve(self, recorder: Recorder) -> None:
        while True:
            event = read_event(self._replies)
            if event.kind != Event.LAUNCH:
                recorder.miss("the program", event.payload.decode(errors="replace"))
                continue
            self._launched = launched = Launched.of(event)
            is_closed = bool(_HOOKED & {part for caller in launched.callers for part in Path(caller).parts})
            try:
                if is_closed:
                    self._let_launch()
                else:
                    source = _Binary(self, launched.module, launched)
                    is_closed = recorder.record(source, launched.symbol, self._describe, self._let_launch)
            except Unsupported as refusal:
                recorder.miss(cpp_name(launched.symbol), str(refusal))
            self._send(_GO, is_closed)

    def _send(self, command: int, first: int = 0, second: int = 0, text: bytes = b"") -> None:
        self._connection.sendall(struct.pack("=3Q", command, first, second) + text)

    def _ask(self, command: int, first: int = 0, second: int = 0, text: bytes = b"") -> Event:
        self._send(command, first, second, text)
        return read_event(self._replies)

    def _let_launch(self) -> None:
        if status := self._ask(_GO).numbers[0]:
            raise Unsupported(f"the driver refused the launch, with the CUDA error {status}")

    def _describe(self) -> SeenLaunch:
        at = self._launched
        arguments = tuple(Argument(at.parameters[offset : offset + size]) for offset, size in at.layout)
        return SeenLaunch(
            at.grid, at.block, arguments, self, at.shared_bytes, at.cooperative, cluster=at.cluster
        )

    @cached_property
    def target(self) -> str:
        return "cuda/sm_{}{}".format(*self._ask(_ARCHITECTURE).numbers)

    def settle(self) -> None:
        if self._launched.is_in_graph:  # a wait would ruin the graph
            raise Unsupported("it is being recorded into a CUDA graph, not executed")
        if error := self._ask(_SETTLE).payload:
            raise KernelFault(error.decode())

    def read(self, address: int, size: int) -> Array:
        if len(data := self._ask(_READ, address, size).payload) != size:
            raise GoldenDBError("its memory cannot be read")
        return np.frombuffer(data, np.uint8)

    def allocation_at(self, address: int) -> tuple[int, int] | None:
        start, size = self._ask(_RANGE, address).numbers
        return (start, size) if size else None

    def variable(self, symbol: str) -> tuple[int, int]:
        start, size = self._ask(_VARIABLE, self._launched.module, len(name := symbol.encode()), name).numbers
        return start, size


@dataclass(frozen=True)
class _Binary:
    """A kernel of which only the machine code is known."""

    process: _Process
    module: int
    launched: Launched = field(compare=False)

    @property
    def _files(self) -> list[Path]:
        return [path for path in map(Path, self.launched.callers) if not path.name.startswith(_PLUMBING)]

    @property
    def library(self) -> str:
        """The installed one that launches it, if the program does not."""
        launcher = next(iter(self._files), Path())
        return self.launched.library or (launcher.name if _INSTALLED & set(launcher.parts) else "")

    def signature(self, seen: SeenLaunch) -> Signature:
        if not self.module:
            raise Unsupported("goldendb did not see its cubin being loaded")
        cubin, text = self.process.cubin(self.module), demangled(self.launched.symbol)
        name = cpp_name(self.launched.symbol)
        is_unique = list(map(cpp_name, cubin.kernels)).count(name) == 1
        entry = name if is_unique else "{}({})".format(name, ", ".join(split_signature(text)[1]))
        code = Blob(zstandard.decompress(cubin.only(frozenset([self.launched.symbol])).data))
        kernel = Kernel(BINARY, "kernel.cubin", {"kernel.cubin": code}, (entry,))
        home = next((file for file in self._files if _holds(file, self.launched.symbol)), None)
        return Signature(kernel, tuple(self._slots(text, seen)), tuple(self._variables(cubin)), home)

    def _slots(self, text: str, seen: SeenLaunch) -> Iterator[Slot]:
        declared, types = parameters_in(text), split_signature(text)[1]
        for index, argument in enumerate(seen.arguments):
            size, is_known = len(argument.data), len(declared) == len(seen.arguments)
            parameter = declared[index] if is_known and declared[index].size else Parameter("struct", size)
            if (
                not is_known
                and size == 8
                and seen.memory.allocation_at(int.from_bytes(argument.data, "little"))
            ):
                parameter = Parameter("pointer", 8)
            yield slot_of(
                f"arg{index}", parameter, types[index].replace(" const", "").rstrip("*") if is_known else ""
            )

    def _variables(self, cubin: Cubin) -> Iterator[Variable]:
        """Those that the program may have set. One that still has its initial value is left to the next build."""
        for variable in (variable for variable in cubin.variables if variable.is_settable):
            start, size = self.process.variable(variable.symbol)
            if start and (
                not variable.initial or self.process.read(start, size).tobytes() != variable.initial
            ):
                yield Variable(variable.symbol, variable.symbol, None)


def _holds(file: Path, symbol: str) -> bool:
    """The code that registers a kernel has its name, but so has a program that loads it from another file."""
    with suppress(OSError, CaseError):
        if file.stat().st_size <= _MAX_BINARY_BYTES and symbol.encode() + b"\0" in (
            data := file.read_bytes()
        ):
            return any(may_hold(image, symbol) for image in images(device_code(Blob(data)).data))
    return False
