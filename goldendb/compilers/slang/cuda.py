"""Slang's CUDA to a cubin."""

import hashlib
import re
import tempfile
from functools import cache
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from goldendb.compilers.nvidia import cubin, nvrtc, toolkit
from goldendb.compilers.slang.downstream import Binary, configured_prelude, rejected, symbol_of
from goldendb.compilers.slang.measure import GLOBALS, Survey
from goldendb.compilers.slang.translate import Translation
from goldendb.compilers.workspace import INCLUDE_DIR, headers_digest
from goldendb.model.build import Symbol
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.kernel import Kernel
from goldendb.model.reflection import GLOBALS_SYMBOL

STAGE = "nvrtc"

_KERNEL = re.compile(r"__global__ void (\w+)\((.*)\)$", re.MULTILINE)
# The prelude leaves out these types unless asked. Its later parts build on its half type.
_SWITCHES = {
    "SLANG_CUDA_ENABLE_HALF": re.compile(r"half|f16|__nv_bfloat16|__nv_fp8|wmma|read_convert", re.IGNORECASE),
    "SLANG_CUDA_ENABLE_BF16": re.compile(r"__nv_bfloat16|__nv_fp8"),
    "SLANG_CUDA_ENABLE_FP8": re.compile(r"__nv_bfloat16|__nv_fp8"),
}
_OFFSET_OF = "#define GOLDENDB_OFFSET(type, member) (unsigned)__INTADDR__(&((type*)0)->member)\n"
_FIRST_WITH_PCH = (12, 8)


def toolchain() -> str:
    return f"{nvrtc.version()}, {toolkit.headers_version()}, goldendb headers {headers_digest('slang')}"


def assemble(
    kernel: Kernel, translation: Translation, architecture: str, reuse_prelude: bool = True
) -> Binary:
    code = translation.code.decode(errors="replace")
    signatures = dict(_KERNEL.findall(code))
    symbols = [symbol_of(entry, signatures) for entry in kernel.entries]
    # A struct of each kernel's arguments lets the survey measure them.
    structs = [f"goldendb_{symbol}" for symbol in symbols]
    for name, symbol in zip(structs, symbols, strict=True):
        members = "".join(f"    {parameter};\n" for parameter in _split(signatures[symbol]))
        code += f"\nstruct {name}\n{{\n{members}}};\n"
    survey = Survey(code, structs)
    switches = [switch for switch, use in _SWITCHES.items() if use.search(code)]
    if switches and not toolkit.include_dirs():
        raise Unsupported(
            "16-bit and 8-bit floats need the CUDA toolkit's headers. Install it, or set CUDA_HOME"
        )
    header = configured_prelude("cuda", kernel, switches) + "\n#include <slang/cuda.h>\n"
    code += _OFFSET_OF + survey.table('extern "C" __device__', "GOLDENDB_OFFSET")
    compiled = _compile(header, code, architecture, _options(kernel), reuse_prelude)
    survey.read(compiled.cubin)

    reflection = survey.correct(translation.reflection)
    entries = tuple(
        replace(entry, arguments=tuple(survey.extents(name)))
        for entry, name in zip(reflection.entries, structs, strict=True)
    )
    size = survey.size_of(GLOBALS) if f" {GLOBALS_SYMBOL}[".encode() in compiled.ptx else 0
    return Binary(
        compiled.cubin,
        cubin.machine_code(compiled.cubin, symbols),
        {
            name: cubin.entry_of(symbol, compiled.log)
            for name, symbol in zip(kernel.entries, symbols, strict=True)
        },
        replace(reflection, entries=entries),
        {GLOBALS_SYMBOL: Symbol(GLOBALS_SYMBOL, size)} if size else {},
    )


def _split(signature: str) -> list[str]:
    """At the commas that no template's brackets enclose."""
    parameters: list[str] = []
    for piece in filter(None, signature.split(",")):
        if parameters and parameters[-1].count("<") > parameters[-1].count(">"):
            parameters[-1] += f",{piece}"
        else:
            parameters.append(piece.strip())
    return parameters


def _options(kernel: Kernel) -> list[str]:
    pairs = list(pairwise(kernel.options))
    options = ["-std=c++17", "-w", *(f"-I{folder}" for folder in (INCLUDE_DIR, *toolkit.include_dirs()))]
    options += ["--use_fast_math"] if ("-fp-mode", "fast") in pairs else []
    return options + [value for flag, value in pairs if flag == "-Xnvrtc"]


def _compile(
    header: str, code: str, architecture: str, options: list[str], reuse_prelude: bool
) -> nvrtc.Compiled:
    if reuse_prelude and tuple(map(int, re.findall(r"\d+", nvrtc.version()))) >= _FIRST_WITH_PCH:
        key = hashlib.sha256("\n".join([header, architecture, *options]).encode()).hexdigest()
        folder = Path(_precompiled().name, key)
        if not folder.exists():
            folder.mkdir()
            (folder / "prelude.h").write_text(header, encoding="utf-8")
        header = f'#include "{folder}/prelude.h"\n#pragma nv_hdrstop\n'
        options = [*options, "--pch", f"--pch-dir={folder}", "--pch-messages=false"]
    try:
        return nvrtc.compile_source(header + code, "generated.cu", architecture, options)
    except CaseError as error:
        raise rejected("NVRTC", str(error)) from None


@cache
def _precompiled() -> tempfile.TemporaryDirectory[str]:
    """NVRTC's precompiled headers hold addresses, so they serve only the process that made them."""
    return tempfile.TemporaryDirectory(prefix="goldendb-prelude-")
