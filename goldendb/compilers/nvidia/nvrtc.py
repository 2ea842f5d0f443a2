"""NVRTC, through its C interface."""

import ctypes
import os
import subprocess
import sys
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from pathlib import Path

from goldendb.compilers.nvidia.cubin import Compiled
from goldendb.compilers.probes import file_digest
from goldendb.compilers.tools import Library
from goldendb.model.build import CudaCompiler
from goldendb.model.errors import CaseError, Outdated, Unsupported
from goldendb.model.extras import install_command

_FIRST_WITH_CACHE = (12, 9)


class Nvrtc(Library):
    def __init__(self, path: Path) -> None:
        self.path, self._api = path, ctypes.CDLL(str(path))
        major, minor, count = c_int(), c_int(), c_int()
        self._api.nvrtcVersion(byref(major), byref(minor))
        builtins = f"libnvrtc-builtins.so.{major.value}.{minor.value}"
        if (own := path.with_name(builtins)).exists():
            # NVRTC asks for it by name. The loader does not look beside it, and answers with any that it has already.
            if any(file_digest(other) != file_digest(str(own)) for other in _mapped(builtins)):
                raise Outdated(f"one process cannot load two builds of {builtins}")
            ctypes.CDLL(str(own))
        # Its own cache is keyed by what we cannot see, and a hit gives no register report.
        self._flags = [
            "--ptxas-options=-v",
            *["--no-cache"] * ((major.value, minor.value) >= _FIRST_WITH_CACHE),
        ]
        self._api.nvrtcGetNumSupportedArchs(byref(count))
        self._api.nvrtcGetSupportedArchs(supported := (c_int * count.value)())
        # Only the header of its PTX reveals the patch level.
        ptx = self.compile(b"", "empty.cu", f"sm_{max(supported)}").ptx.decode()
        release = next(line for line in ptx.splitlines() if "release" in line)
        self.compiler = CudaCompiler("NVRTC", release.rpartition(" V")[2], tuple(supported))
        super().__init__(
            [path, *([own] if own.exists() else map(Path, _mapped(builtins)))], "NVRTC_|NVVM|NV_"
        )

    def compile(
        self,
        source: bytes,
        name: str,
        architecture: str,
        options: Sequence[str] = (),
        expressions: Sequence[str] = (),
    ) -> Compiled:
        """Compiles to a cubin, since a driver refuses PTX from a newer NVRTC. Raises `CaseError` with the log."""
        api, program = self._api, c_void_p()
        api.nvrtcCreateProgram(byref(program), source, name.encode(), 0, None, None)
        try:
            for expression in expressions:
                api.nvrtcAddNameExpression(program, expression.encode())
            flags = [flag.encode() for flag in (f"-arch={architecture}", *self._flags, *options)]
            status = api.nvrtcCompileProgram(program, len(flags), (c_char_p * len(flags))(*flags))
            log = self._fetch(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
            if status:
                api.nvrtcGetErrorString.restype = c_char_p
                raise CaseError(log or api.nvrtcGetErrorString(status).decode())
            lowered = {expression: self._lowered(program, expression) for expression in expressions}
            return Compiled(
                self._fetch(program, "CUBIN"), self._fetch(program, "PTX").rstrip(b"\0"), log, lowered
            )
        finally:
            api.nvrtcDestroyProgram(byref(program))

    def _lowered(self, program: c_void_p, expression: str) -> str:
        self._api.nvrtcGetLoweredName(program, expression.encode(), byref(name := c_char_p()))
        return (name.value or b"").decode()

    def _fetch(self, program: c_void_p, what: str) -> bytes:
        getattr(self._api, f"nvrtcGet{what}Size")(program, byref(size := c_size_t()))
        getattr(self._api, f"nvrtcGet{what}")(program, data := ctypes.create_string_buffer(size.value + 1))
        return data.raw[: size.value]


def _mapped(name: str) -> set[str]:
    """The files of this name that the process has loaded."""
    lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    return {file for line in lines if name in (file := line.split(maxsplit=5)[-1]) and os.path.exists(file)}


def load_nvrtc(path: str | None = None) -> Nvrtc:
    """Without a `path`, the one that NVIDIA's own Python packages would take."""
    try:
        library = _loaded(Path(path).absolute() if path else _usual_path())
    except (ImportError, RuntimeError, OSError, AttributeError, CaseError) as error:
        remedy = (
            "Give the path of a libnvrtc.so"
            if path
            else f"Install the CUDA toolkit, and its Python bindings with: {install_command('nvrtc')}"
        )
        raise Unsupported(f"NVRTC cannot be loaded ({str(error).splitlines()[0]}). {remedy}") from None
    library.check()
    return library


_loaded = cache(Nvrtc)


@cache
def _usual_path() -> Path:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    if not _loaded.cache_info().currsize:
        return Path(load_nvidia_dynamic_lib("nvrtc").abs_path)
    # The search answers with any NVRTC that is loaded already, so it needs a process without the chosen one.
    asking = [sys.executable, "-Pc", f"from {__name__} import _usual_path; print(_usual_path())"]
    done = subprocess.run(asking, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr.strip().rpartition("\n")[2])
    return Path(done.stdout.removesuffix("\n"))
