"""Records what this process does on the GPU, through CUPTI. docs/functions.md has the design."""

import ctypes
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from ctypes import c_char_p, c_uint64, c_void_p
from functools import cache
from pathlib import Path

from goldendb.compilers.cubins import Cubin
from goldendb.compilers.cxx import Cxx
from goldendb.compilers.nvidia import toolkit
from goldendb.compilers.tools import UserCache
from goldendb.compilers.trace import Trace
from goldendb.interop.arrays import Strided
from goldendb.model.errors import CallFailed, NotRecorded, Unsupported
from goldendb.model.recording import Recording
from goldendb.tracing.journal import Buffer, read_journal

_SOURCE = Path(__file__).with_name("recorder.cpp")
_FLAGS = ("-std=c++17", "-O1", "-w", "-shared", "-fPIC", "-fvisibility=hidden")


class Recorder:
    """A process has one, which must exist before the code under test loads its modules."""

    def __init__(self) -> None:
        library = self._library = ctypes.CDLL(str(built_recorder()))
        library.goldendb_subscribe.restype = library.goldendb_take_failure.restype = c_char_p
        library.goldendb_end.restype = library.goldendb_cubin.restype = c_void_p
        library.goldendb_variable.restype = c_uint64
        if reason := library.goldendb_subscribe(bytes(find_cupti())):
            raise NotRecorded(f"CUPTI cannot be used ({reason.decode()}). Is a profiler running?")
        self.cubin = cache(self._read_cubin)

    @contextmanager
    def watching(self, poison: int, forgives: bool) -> Iterator[None]:
        """Within, fresh allocations hold this byte. Raises `CallFailed` for a call of the runtime that failed.

        With `forgives`, one that the program then asked about does not count.
        """
        self._library.goldendb_take_failure()
        self._library.goldendb_watch(poison, forgives)
        try:
            yield
        finally:
            self._library.goldendb_watch(-1, True)
        if failure := self._library.goldendb_take_failure().decode():
            name, status = failure.split()
            raise CallFailed(f"left the CUDA error {status} behind, from {name.strip('_').partition('_')[0]}")

    def record(
        self, call: Callable[[], Mapping[str, Strided]], buffers: Mapping[str, Buffer], most_bytes: int
    ) -> Recording:
        """`call` says where it left the arrays that it returns. Other memory is kept up to `most_bytes` each."""
        bases = (c_uint64 * len(buffers))(*(buffer.start for buffer in buffers.values()))
        self._library.goldendb_begin(c_uint64(most_bytes), bases, c_uint64(len(bases)))
        try:
            returned = call()
        finally:
            journal = self._bytes_of(self._library.goldendb_end)
        return read_journal(journal, buffers, returned, self)

    def variable(self, module: int, symbol: str, size: int) -> tuple[int, bytes]:
        """Its address, or zero, and its first bytes as they are now."""
        contents = ctypes.create_string_buffer(size)
        address = self._library.goldendb_variable(c_uint64(module), symbol.encode(), contents, c_uint64(size))
        return address, contents.raw

    def is_on_device(self, address: int) -> bool:
        return bool(self._library.goldendb_is_on_device(c_uint64(address)))

    def _read_cubin(self, module: int) -> Cubin:
        return Cubin(self._bytes_of(self._library.goldendb_cubin, c_uint64(module)))

    @staticmethod
    def _bytes_of(function: Callable[..., int], *arguments: object) -> bytes:
        size = c_uint64()
        start = function(*arguments, ctypes.byref(size))
        return bytes((ctypes.c_char * size.value).from_address(start))


@cache
def recorder() -> Recorder | str:
    """This process's, or why it has none."""
    try:
        return Recorder()
    except NotRecorded as reason:
        return str(reason)


def built_recorder() -> Path:
    def make(folder: Path, trace: Trace) -> None:
        done = compiler.run([*_FLAGS, _SOURCE, "-o", "recorder.so", "-ldl"], trace, folder, {})
        if done.returncode:
            raise NotRecorded(f"{compiler.name} cannot compile the recorder:\n{done.stdout.strip()}")

    try:
        compiler = Cxx(files := UserCache())
        return files.entry(["recorder", compiler.command, _SOURCE.read_text()], make, None) / "recorder.so"
    except Unsupported:
        raise NotRecorded("recording needs a C++ compiler. Install g++, or set CXX") from None


def find_cupti() -> Path:
    """NVIDIA's wheel goes first, since PyTorch will want that one."""
    folders = [folder for entry in sys.path for folder in Path(entry).glob("nvidia/*/lib")]
    if nvcc := toolkit.program("nvcc"):
        home = nvcc.resolve().parents[1]
        folders += [home / name for name in ("lib64", "lib", "extras/CUPTI/lib64", "lib/x86_64-linux-gnu")]
    if found := next((file for folder in folders for file in sorted(folder.glob("libcupti.so.*"))), None):
        return found
    raise NotRecorded("CUPTI was not found. Install the CUDA toolkit, or the package nvidia-cuda-cupti")
