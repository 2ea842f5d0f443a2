"""Slang's C++ to a shared library."""

import hashlib
import io
import re
import tempfile
from pathlib import Path

from elftools.elf.elffile import ELFFile

from goldendb.compilers import cxx
from goldendb.compilers.slang.downstream import Binary, configured_prelude, rejected, symbol_of
from goldendb.compilers.slang.measure import Survey
from goldendb.compilers.slang.translate import Translation
from goldendb.compilers.workspace import INCLUDE_DIR, headers_digest
from goldendb.model.build import Entry
from goldendb.model.errors import Unsupported
from goldendb.model.kernel import Kernel

STAGE = "c++"

_FLAGS = (
    "-std=c++17", "-O2", "-w", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing", "-fwrapv",
    "-ffp-contract=off", f"-I{INCLUDE_DIR}",
)  # fmt: skip
_HEADER = "#include <slang/builtins.h>\n{prelude}\n#include <slang/intrinsics.h>\n"
_HEADER += "#include <slang/launch.h>\n#include <slang/textures.h>\n"
_EXPORT = 'extern "C" __attribute__((visibility("default")))'
# Group memory that Slang made a local of each thread, as it does for GLSL's `shared`.
_UNSHARED = re.compile(r"\W(\w+);\n\s*\(&kernelContext_\d+\)->\w+ = &\1;")


def toolchain() -> str:
    return f"{cxx.identity()}, goldendb headers {_headers()}"


def _headers() -> str:
    return headers_digest("goldendb", "slang", "host/goldendb/runtime")


def assemble(
    kernel: Kernel, translation: Translation, architecture: str, reuse_prelude: bool = True
) -> Binary:
    code = translation.code.decode(errors="replace")
    if re.search(r"Texture2DMS(Array)?<", code):
        raise Unsupported("multisampled textures need the vulkan backend")
    functions = [symbol_of(entry, re.findall(r"\bvoid (\w+)_Thread\(", code)) for entry in kernel.entries]
    survey = Survey(code, [_parameters_struct(code, function) for function in functions])
    barriers = str("goldendb::barrier()" in code).lower()
    if barriers == "true" and _UNSHARED.search(code):
        raise Unsupported("on the cpu backend, only `groupshared` variables can be shared by a group")
    for index, (function, entry) in enumerate(zip(functions, translation.reflection.entries, strict=True)):
        run = f"goldendb::run_grid<{function}_Thread, {', '.join(map(str, entry.group))}, {barriers}>"
        code += (
            f"\n{_EXPORT} int goldendb_entry_{index}(goldendb_launch* launch) {{ return {run}(launch); }}\n"
        )
    header = _HEADER.format(prelude=configured_prelude("cpp", kernel))
    library = _compile(header, code + survey.table(_EXPORT, "__builtin_offsetof"), reuse_prelude)
    survey.read(library)
    entries = {name: Entry(f"goldendb_entry_{index}") for index, name in enumerate(kernel.entries)}
    return Binary(library, _machine_code(library), entries, survey.correct(translation.reflection), {})


def _parameters_struct(code: str, function: str) -> str:
    body = code.partition(f"\nvoid _{function}(")[2].partition("\n}")[0]
    found = re.search(r"\bEntryPointParams_\d+", body)
    return found[0] if found else ""


def _compile(header: str, code: str, reuse_prelude: bool) -> bytes:
    first = cxx.precompiled_header(header, _FLAGS, _headers()) if reuse_prelude else []
    with tempfile.TemporaryDirectory(prefix="goldendb-") as scratch:
        Path(scratch, "generated.cpp").write_text(code if reuse_prelude else header + code, encoding="utf-8")
        link = ["-shared", "-Wl,-z,defs", "-Wl,--as-needed", "-o", "kernel.so"]
        result = cxx.run([*_FLAGS, *first, "-pipe", "generated.cpp", *link], Path(scratch))
        if result.returncode:
            raise rejected("the C++ compiler", result.stderr)
        return Path(scratch, "kernel.so").read_bytes()


def _machine_code(library: bytes) -> str:
    sections = map(ELFFile(io.BytesIO(library)).get_section_by_name, (".text", ".rodata"))
    return hashlib.sha256(b"".join(section.data() for section in sections if section)).hexdigest()
