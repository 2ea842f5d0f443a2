"""Slang's CUDA to a cubin."""

import re
import tempfile
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from goldendb.compilers.nvidia import NvrtcToolchain, cubin
from goldendb.compilers.probes import Answers, answers_to, digest_of, private_folder
from goldendb.compilers.slang.downstream import Binary, configured_prelude, rejected, symbol_of
from goldendb.compilers.slang.measure import GLOBALS, Survey
from goldendb.compilers.slang.translate import Translation
from goldendb.compilers.tools import UserCache
from goldendb.compilers.workspace import INCLUDE_DIR, Workspace
from goldendb.model.build import Symbol, ToolchainSpec
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.reflection import GLOBALS_SYMBOL

_KERNEL = re.compile(r"__global__ void (\w+)\((.*)\)$", re.MULTILINE)
# The prelude leaves out these types unless asked. Its later parts build on its half type.
_SWITCHES = {
    "SLANG_CUDA_ENABLE_HALF": re.compile(r"half|f16|__nv_bfloat16|__nv_fp8|wmma|read_convert", re.IGNORECASE),
    "SLANG_CUDA_ENABLE_BF16": re.compile(r"__nv_bfloat16|__nv_fp8"),
    "SLANG_CUDA_ENABLE_FP8": re.compile(r"__nv_bfloat16|__nv_fp8"),
}
_OFFSET_OF = "#define GOLDENDB_OFFSET(type, member) (unsigned)__INTADDR__(&((type*)0)->member)\n"
_FIRST_WITH_PCH = (12, 8)
_NAMES_FILE = re.compile(r"-I|include")  # of the project, perhaps, which no shared header may hold

_preludes: dict[str, tuple[Path, Answers]] = {}


class CudaDownstream:
    stage = "nvrtc"

    def __init__(self, cache: UserCache) -> None:
        self.toolchain = NvrtcToolchain(ToolchainSpec("nvrtc"), "cuda", cache)
        self._batch = cache.batch if cache.rebuild or self.toolchain.untraced else ""

    def assemble(
        self,
        space: Workspace,
        prelude: str,
        translation: Translation,
        architecture: str,
        reuse_prelude: bool = True,
    ) -> Binary:
        kernel = space.kernel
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
        if switches and not self.toolchain.include_dirs:
            raise Unsupported(
                "16-bit and 8-bit floats need the CUDA toolkit's headers. Install it, or set CUDA_HOME"
            )
        header = configured_prelude(prelude, kernel, switches) + "\n#include <slang/cuda.h>\n"
        code += _OFFSET_OF + survey.table('extern "C" __device__', "GOLDENDB_OFFSET")
        compiled = self._compile(space, header, code, architecture, reuse_prelude)
        survey.read(compiled.cubin)

        reflection = survey.correct(translation.reflection)
        entries = tuple(
            replace(entry, arguments=tuple(survey.extents(name)))
            for entry, name in zip(reflection.entries, structs, strict=True)
        )
        size = survey.size_of(GLOBALS) if f" {GLOBALS_SYMBOL}[".encode() in compiled.ptx else 0
        return Binary(
            compiled.cubin,
            cubin.machine_code(compiled, symbols, str(space.scratch)),
            {
                name: cubin.entry_of(symbol, compiled.log)
                for name, symbol in zip(kernel.entries, symbols, strict=True)
            },
            replace(reflection, entries=entries),
            {GLOBALS_SYMBOL: Symbol(GLOBALS_SYMBOL, size)} if size else {},
        )

    def _compile(
        self, space: Workspace, header: str, code: str, architecture: str, reuse_prelude: bool
    ) -> cubin.Compiled:
        nvrtc, trace, pairs = self.toolchain.library, space.trace, list(pairwise(space.kernel.options))
        if refusal := nvrtc.compiler.refusal(architecture):
            raise CaseError(refusal)
        own = [value for flag, value in pairs if flag == "-Xnvrtc"]
        options = [
            "-std=c++17",
            "-w",
            *(f"-I{folder}" for folder in (INCLUDE_DIR, *self.toolchain.include_dirs)),
        ]
        options += ["--use_fast_math"] * (("-fp-mode", "fast") in pairs) + own
        read: Answers = {}
        if (
            reuse_prelude
            and nvrtc.compiler.release >= _FIRST_WITH_PCH
            and not _NAMES_FILE.search(" ".join(own))
        ):
            folder, read = _precompiled(
                digest_of([nvrtc.path, self._batch, header, architecture, *options]), header
            )
            header = f'#include "{folder}/prelude.h"\n#pragma nv_hdrstop\n'
            options += ["--pch", f"--pch-dir={folder}", "--pch-messages=false"]
            trace.rely_on(dict(read), folder)
        first = len(trace.records)
        try:
            with trace.watching(space.main.parent):
                return nvrtc.compile((header + code).encode(), "generated.cu", architecture, options)
        except CaseError as error:
            raise rejected("NVRTC", str(error)) from None
        finally:
            read |= trace.answers(since=first)
            if not trace.is_steady:
                _preludes.clear()


def _split(signature: str) -> list[str]:
    """At the commas that no template's brackets enclose."""
    parameters: list[str] = []
    for piece in filter(None, signature.split(",")):
        if parameters and parameters[-1].count("<") > parameters[-1].count(">"):
            parameters[-1] += f",{piece}"
        else:
            parameters.append(piece.strip())
    return parameters


def _precompiled(key: str, header: str) -> tuple[Path, Answers]:
    """A folder for NVRTC to precompile the header in, and what the compiles there have read, to be added to.

    NVRTC's precompiled headers hold addresses, so they serve only the process that made them.
    """
    if key not in _preludes or answers_to(_preludes[key][1]) != _preludes[key][1]:
        _preludes[key] = Path(tempfile.mkdtemp(dir=private_folder())), {}
        (_preludes[key][0] / "prelude.h").write_text(header, encoding="utf-8")
    return _preludes[key]
