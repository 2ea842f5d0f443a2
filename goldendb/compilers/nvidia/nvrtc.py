"""NVRTC, through NVIDIA's bindings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from goldendb.model.errors import CaseError, Unsupported


@dataclass(frozen=True)
class Compiled:
    cubin: bytes
    ptx: bytes
    log: str  # with ptxas's report
    lowered: dict[str, str]  # the binary's name for each expression that was asked for


@cache
def _library() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        raise Unsupported(
            f"NVRTC cannot be loaded ({str(error).splitlines()[0]}). "
            "Install the CUDA toolkit, and goldendb with its `cuda` extra"
        ) from None
    return nvrtc


@cache
def version() -> str:
    """With the patch level, which only the header of its PTX reveals."""
    nvrtc = _library()
    _, supported = nvrtc.nvrtcGetSupportedArchs()
    ptx = compile_source("", "empty.cu", f"sm_{max(supported)}").ptx.decode()
    release = next(line for line in ptx.splitlines() if "release" in line)
    return f"NVRTC {release.rpartition(' V')[2]}"


def compile_source(
    source: str | bytes,
    name: str,
    architecture: str,
    options: Sequence[str] = (),
    expressions: Sequence[str] = (),
) -> Compiled:
    """Compiles to a cubin, since a driver refuses PTX from a newer NVRTC. Raises `CaseError` with the log."""
    nvrtc = _library()
    text = source.encode() if isinstance(source, str) else source
    _, program = nvrtc.nvrtcCreateProgram(text, name.encode(), 0, [], [])
    try:
        for expression in expressions:
            nvrtc.nvrtcAddNameExpression(program, expression.encode())
        flags = [f"-arch={architecture}", "--ptxas-options=-v", *options]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [flag.encode() for flag in flags])
        log = _fetch(nvrtc, program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise CaseError(log or status.name)
        return Compiled(
            cubin=_fetch(nvrtc, program, "CUBIN"),
            ptx=_fetch(nvrtc, program, "PTX").rstrip(b"\0"),
            log=log,
            lowered={e: nvrtc.nvrtcGetLoweredName(program, e.encode())[1].decode() for e in expressions},
        )
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _fetch(nvrtc: Any, program: Any, what: str) -> bytes:
    _, size = getattr(nvrtc, f"nvrtcGet{what}Size")(program)
    data = bytearray(size)
    getattr(nvrtc, f"nvrtcGet{what}")(program, data)
    return bytes(data)
