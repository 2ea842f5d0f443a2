"""CUDA C++ to a cubin: by NVRTC, or by nvcc where NVRTC cannot."""

import re
import time
from collections.abc import Sequence

from goldendb.compilers.nvidia import cubin, nvcc, nvrtc, toolkit
from goldendb.compilers.signature import decode_parameters, decode_symbol
from goldendb.compilers.workspace import INCLUDE_DIR, Workspace, headers_digest, workspace
from goldendb.model.blob import Blob
from goldendb.model.build import Build
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.kernel import Kernel
from goldendb.model.targets import BACKENDS as BACKENDS
from goldendb.model.targets import LANGUAGES as LANGUAGES
from goldendb.model.targets import Target
from goldendb.model.targets import language_of as language_of

_HOST_HEADER = re.compile(r'source file "([a-z_]+|(std\w+|math|assert|float|limits|string|time|unistd)\.h)"')
_DESCRIBED = re.compile(rb"\.entry _ZN8goldendb9describedILi(\d+)E(\w+)")


def toolchain(backend: str) -> str:
    return _toolchain(nvrtc.version(), *([nvcc.version()] if nvcc.is_installed() else []))


def _toolchain(*compilers: str) -> str:
    return ", ".join(
        [*compilers, toolkit.headers_version(), f"goldendb headers {headers_digest('goldendb')}"]
    )


def build(kernel: Kernel, target: str) -> Build:
    expressions = [f"&{name}" for name in (*kernel.entries, *kernel.symbols)]
    start = time.perf_counter()
    with workspace(kernel) as space:
        try:
            compiler, compiled = _compile(space, Target.parse(target).architecture, expressions)
        except CaseError as error:
            raise CaseError(space.in_users_terms(cubin.without_report(str(error)))) from None
        diagnostics = space.in_users_terms(cubin.without_report(compiled.log))
    seconds = time.perf_counter() - start

    described = {
        int(index): [int(code) for code in re.findall(rb"Ly(\d+)E", codes)]
        for index, codes in _DESCRIBED.findall(compiled.ptx)
    }
    entries = {
        name: cubin.entry_of(compiled.lowered[f"&{name}"], compiled.log, decode_parameters(described[index]))
        for index, name in enumerate(kernel.entries)
    }
    for name, entry in entries.items():
        if f".entry {entry.symbol}".encode() not in compiled.ptx:
            raise CaseError(f"the entry {name} is not a __global__ function that {kernel.main} defines")
    return Build(
        binary=Blob(compiled.cubin),
        toolchain=_toolchain(compiler),
        entries=entries,
        machine_code=cubin.machine_code(compiled.cubin, [entry.symbol for entry in entries.values()]),
        seconds={compiler.split()[0].lower(): seconds},
        symbols={
            name: decode_symbol(compiled.lowered[f"&{name}"], *described[index])
            for index, name in enumerate(kernel.symbols, len(kernel.entries))
        },
        generated=Blob(compiled.ptx),
        diagnostics=diagnostics,
    )


def _compile(space: Workspace, device: str, expressions: Sequence[str]) -> tuple[str, nvrtc.Compiled]:
    options = [option for option in space.kernel.options if not option.startswith("-arch=")]
    asked = next((o.removeprefix("-arch=") for o in space.kernel.options if o.startswith("-arch=")), device)
    real = _assembled_for(asked, device)
    options += [f"-I{folder}" for folder in (*space.include_dirs, INCLUDE_DIR)]
    source = space.main.read_bytes() + _descriptions(space.kernel).encode()

    if asked == real:
        try:
            # -O concerns host code alone, and NVRTC refuses it.
            flags = [option for option in options if not re.fullmatch(r"-O\d", option)]
            flags += [f"-I{folder}" for folder in toolkit.include_dirs()]
            return nvrtc.version(), nvrtc.compile_source(source, str(space.main), real, flags, expressions)
        except CaseError as error:
            if not nvcc.is_installed():
                if _HOST_HEADER.search(str(error)) or "host functions are not allowed" in str(error):
                    raise Unsupported("this file holds host code, which needs nvcc. Put it on PATH") from None
                raise
    elif not nvcc.is_installed():
        raise Unsupported(f"building {asked} code for an {device} device needs nvcc. Put it on PATH")
    space.main.write_bytes(source)
    return nvcc.version(), nvcc.compile_file(space.main, space.scratch, asked, real, options, expressions)


def _assembled_for(asked: str, device: str) -> str:
    """Plain architectures run on every later device, `f` ones within their family, `a` ones on their own."""
    match = re.fullmatch(r"sm_(\d+)([af]?)", asked)
    if not match:
        raise CaseError(f"{asked!r} is not an architecture such as sm_90 or sm_90a")
    wanted, present = int(match[1]), int(device.removeprefix("sm_"))
    same_family = wanted // 10 == present // 10
    if wanted > present or (match[2] == "a" and wanted != present) or (match[2] == "f" and not same_family):
        raise Unsupported(f"the case is for {asked}, which an {device} device cannot run")
    return asked if same_family else device


def _descriptions(kernel: Kernel) -> str:
    """Empty kernels whose mangled names spell the entries' parameters and the symbols' sizes."""
    codes = [f"goldendb::signature<decltype(&{entry})>::type" for entry in kernel.entries]
    codes += [
        f"goldendb::codes<sizeof({s}), goldendb::variable<decltype(&{s})>::value>" for s in kernel.symbols
    ]
    lines = [
        "",
        "#include <goldendb/signature.h>",
        "namespace goldendb { template <int, class> __global__ void described() {} }",
        '#line 1 "the entries and symbols of the case file"',
        *(f"template __global__ void goldendb::described<{i}, {code}>();" for i, code in enumerate(codes)),
    ]
    return "\n".join(lines) + "\n"
