"""NVRTC, through its C interface."""

import ctypes
from collections.abc import Sequence
from contextlib import suppress
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from pathlib import Path

from goldendb.compilers.nvidia.cubin import Compiled
from goldendb.compilers.tools import Library
from goldendb.model.build import CudaCompiler
from goldendb.model.errors import CaseError, Unsupported

_FIRST_WITH_CACHE = (12, 9)


class Nvrtc(Library):
    def __init__(self, path: Path) -> None:
        self.path, self._api = path, ctypes.CDLL(str(path))
        major, minor, count = c_int(), c_int(), c_int()
        self._api.nvrtcVersion(byref(major), byref(minor))
        builtins = f"libnvrtc-builtins.so.{major.value}.{minor.value}"
        with suppress(OSError):  # NVRTC asks for it by name, and the loader does not look beside it
            ctypes.CDLL(str(path.with_name(builtins)))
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
        mapped = (
            line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text("latin-1").splitlines()
        )
        beside = [str(path.with_name(builtins))] * path.with_name(builtins).exists()
        super().__init__(
            [path, *map(Path, beside or {name for name in mapped if builtins in name})], "NVRTC_|NVVM|NV_"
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


def load_nvrtc(path: str | None = None) -> Nvrtc:
    """Without a `path`, the one that NVIDIA's own Python packages would take."""
    try:
        library = _loaded(Path(path).absolute() if path else _usual_path())
    except (ImportError, RuntimeError, OSError, AttributeError, CaseError) as error:
        remedy = (
            "Give the path of a libnvrtc.so"
            if path
            else "Install the CUDA toolkit, and goldendb with its `cuda` extra"
        )
        raise Unsupported(f"NVRTC cannot be loaded ({str(error).splitlines()[0]}). {remedy}") from None
    library.check()
    return library


_loaded = cache(Nvrtc)


def _usual_path() -> Path:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    return Path(load_nvidia_dynamic_lib("nvrtc").abs_path)
