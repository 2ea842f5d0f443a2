"""Slang's C++ to a shared library."""

import hashlib
import io
import re

from elftools.elf.elffile import ELFFile

from goldendb.compilers.host import HostToolchain
from goldendb.compilers.slang.downstream import Binary, configured_prelude, rejected, symbol_of
from goldendb.compilers.slang.measure import Survey
from goldendb.compilers.slang.translate import Translation
from goldendb.compilers.tools import UserCache
from goldendb.compilers.workspace import INCLUDE_DIR, Workspace
from goldendb.model.build import Entry, ToolchainSpec
from goldendb.model.errors import Unsupported

_FLAGS = (
    "-std=c++17", "-O2", "-w", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing", "-fwrapv",
    "-ffp-contract=off", f"-I{INCLUDE_DIR}",
)  # fmt: skip
_HEADER = "#include <slang/builtins.h>\n{prelude}\n#include <slang/intrinsics.h>\n"
_HEADER += "#include <slang/launch.h>\n#include <slang/textures.h>\n"
_EXPORT = 'extern "C" __attribute__((visibility("default")))'
# Group memory that Slang made a local of each thread, as it does for GLSL's `shared`.
_UNSHARED = re.compile(r"\W(\w+);\n\s*\(&kernelContext_\d+\)->\w+ = &\1;")


class CppDownstream:
    stage = "c++"

    def __init__(self, cache: UserCache) -> None:
        self.toolchain = HostToolchain(ToolchainSpec("host"), "cpu", cache)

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
        if re.search(r"Texture2DMS(Array)?<", code):
            raise Unsupported(
                "multisampled textures need the vulkan backend, since goldendb does not support them on cpu"
            )
        functions = [symbol_of(entry, re.findall(r"\bvoid (\w+)_Thread\(", code)) for entry in kernel.entries]
        survey = Survey(code, [_parameters_struct(code, function) for function in functions])
        barriers = str("goldendb::barrier()" in code).lower()
        if barriers == "true" and _UNSHARED.search(code):
            raise Unsupported(
                "on the cpu backend, goldendb can share only `groupshared` variables within a group"
            )
        for index, (function, entry) in enumerate(
            zip(functions, translation.reflection.entries, strict=True)
        ):
            run = f"goldendb::run_grid<{function}_Thread, {', '.join(map(str, entry.group))}, {barriers}>"
            code += f"\n{_EXPORT} int goldendb_entry_{index}(goldendb_launch* launch) {{ return {run}(launch); }}\n"
        switches = ["GOLDENDB_PRELUDE_HAS_HALF"] * ("struct half" in prelude)
        header = _HEADER.format(prelude=configured_prelude(prelude, kernel, switches))
        library = self._compile(
            space, header, code + survey.table(_EXPORT, "__builtin_offsetof"), reuse_prelude
        )
        survey.read(library)
        entries = {name: Entry(f"goldendb_entry_{index}") for index, name in enumerate(kernel.entries)}
        return Binary(library, _machine_code(library), entries, survey.correct(translation.reflection), {})

    def _compile(self, space: Workspace, header: str, code: str, reuse_prelude: bool) -> bytes:
        cxx = self.toolchain.cxx
        first = cxx.precompiled_header(header, _FLAGS, space) if reuse_prelude else []
        (space.scratch / "generated.cpp").write_text(
            code if reuse_prelude else header + code, encoding="utf-8"
        )
        link = ["-shared", "-Wl,-z,defs", "-Wl,--as-needed", "-o", "kernel.so"]
        arguments = [*_FLAGS, *first, "-pipe", "generated.cpp", *link]
        result = cxx.run(arguments, space.trace, space.scratch, {}, witness="/generated.cpp")
        if result.returncode:
            raise rejected("the C++ compiler", result.stdout)
        return (space.scratch / "kernel.so").read_bytes()


def _parameters_struct(code: str, function: str) -> str:
    body = code.partition(f"\nvoid _{function}(")[2].partition("\n}")[0]
    found = re.search(r"\bEntryPointParams_\d+", body)
    return found[0] if found else ""


def _machine_code(library: bytes) -> str:
    sections = map(ELFFile(io.BytesIO(library)).get_section_by_name, (".text", ".rodata"))
    return hashlib.sha256(b"".join(section.data() for section in sections if section)).hexdigest()
