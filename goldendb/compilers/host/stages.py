"""The host compiler's command lines: preprocess, compile, link."""

import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from subprocess import CompletedProcess

from goldendb.compilers.cxx import Cxx
from goldendb.compilers.host.options import Options
from goldendb.compilers.host.toolkit import LIBRARY_MARKS
from goldendb.compilers.trace import Argument
from goldendb.compilers.workspace import INCLUDE_DIR, Workspace
from goldendb.model.errors import CompilerCrash

_HOST_DIR = INCLUDE_DIR / "host"
_OUR_HEADERS = ("-I", _HOST_DIR, "-I", INCLUDE_DIR)
_LIBRARY = ("-fPIC", "-fvisibility=hidden", "-ffunction-sections", "-fdata-sections", "-pipe", "-w")
_LIKE_A_GPU = ("-fno-strict-aliasing", "-fwrapv", "-ffp-contract=off", "-fsigned-char", "-fno-math-errno")
_ON_A_FIBER = ("-fstack-clash-protection", "-fno-threadsafe-statics", "-U_FORTIFY_SOURCE")
_POISON = "-ftrivial-auto-var-init=pattern"  # the optimiser would take an unset sum for zero
_INITIALISERS = re.compile(rb"^\t\.section\s+\.(?:init_array|ctors).*", re.MULTILINE)
# Real code gives a __shared__ array to WMMA, or casts it to float4, without asking for that alignment, and gets it.
_SHARED_SECTION = re.compile(rb"^\t\.section\s+\.tbss.*", re.MULTILINE)
# The runtime's memory, which is large and needs no restoring, is linked after this. backends/cpu/segments.py looks for it.
_END_OF_VARIABLES = b'.section .bss.goldendb_end,"aw",%nobits; .globl goldendb_end; goldendb_end: .zero 1\n'
# runtime/host/call.cpp answers these. The last one starts a std::thread.
_WRAPPED = (
    *("exit", "__cxa_atexit", "pthread_create"),
    "_ZNSt6thread15_M_start_threadESt10unique_ptrINS_6_StateESt14default_deleteIS1_EEPFvvE",
)
_FOR_HOST_CODE = (
    f"-Wl,--version-script={INCLUDE_DIR}/goldendb/call.map",
    *(f"-Wl,--wrap={name}" for name in _WRAPPED),
)

# The sanitizers only place calls, which runtime/lockstep.h answers. -O0 keeps the code in source order.
_GCC_HOOKS = ("--param=tsan-distinguish-volatile=1", "--param=tsan-instrument-func-entry-exit=0")
_CLANG_HOOKS = ("-mllvm", "-tsan-distinguish-volatile", "-fno-sanitize-thread-func-entry-exit")
_GCC_LOCKSTEP = ("-fsanitize-coverage=trace-pc",)
_CLANG_LOCKSTEP = ("-fsanitize-coverage=bb,no-prune,trace-pc",)
_CLANG_UNWATCHED_COPIES = ("-mllvm", "-tsan-instrument-memintrinsics=0")
_CLANG_EVERY_READ = ("-mllvm", "-tsan-instrument-read-before-write")

_SANITIZED_RUNTIME = ("-DGOLDENDB_SANITIZE", "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls")
# Without a copy of its own, a struct that is passed or returned by value gets no hook.
_SANITIZED = (
    *("-gdwarf-5", "-fsanitize=alignment,signed-integer-overflow", "-fno-wrapv", "-fno-elide-constructors"),
    *("-fno-builtin-memcpy", "-fno-builtin-memmove", "-fno-builtin-memset", *_SANITIZED_RUNTIME),
)


@dataclass(frozen=True)
class Stages:
    cxx: Cxx
    space: Workspace
    options: Options
    lockstep: bool
    sanitized: bool
    is_linked: bool = False  # with other sources, which may use any of its functions
    seconds: dict[str, float] = field(default_factory=dict)  # by stage, without filling the cache

    @property
    def stand_ins(self) -> Path:
        return self.space.scratch / "toolkit"

    @property
    def library(self) -> Path:
        return self.space.scratch / "kernel.so"

    def preprocess(self, text: str) -> CompletedProcess[str]:
        """Leaves its result for `preprocessed`."""
        self._write("unit.cpp", text)
        header, flags = "#include <goldendb/prelude.h>\n", self._flags()
        return self._run(
            "preprocess",
            *flags,
            *self.cxx.precompiled_header(header, [*flags, *_OUR_HEADERS], self.space),
            *([] if self.cxx.is_clang else ["-fpch-preprocess", "-ftrack-macro-expansion=0"]),
            *self._search_path(),
            f"-fmacro-prefix-map={self.space.sources}/=",
            *("-E", "unit.cpp", "-o", "unit.ii"),
            witness="/host/assert.h",
        )

    def _search_path(self) -> list[Argument]:
        """The user's headers come before our stand-ins, unless they are the libraries that those stand in for."""
        space = self.space
        system = self._folders("-isystem")  # passed with -I, since what they hold needs rewriting too
        folders = [folder for folder in self._folders("-I") if folder not in system]
        first = [f for f in folders if not any(space.trace.has_file(f / mark) for mark in LIBRARY_MARKS)]
        # The compiler would search CPATH after every -I, and so after those.
        cpath = space.variables.get("CPATH", os.environ.get("CPATH", "")).split(os.pathsep) if system else []
        ordered = [
            *first,
            _HOST_DIR,
            INCLUDE_DIR,
            self.stand_ins,
            *(f for f in folders if f not in first),
            *(f for f in cpath if f and Path(f) not in system),
            *system,
        ]
        others = [
            word for o in ("-iquote", "-idirafter") for folder in self._folders(o) for word in (o, folder)
        ]
        return [*(f"-I{folder}" for folder in ordered), *others]

    def _folders(self, option: str) -> list[Path]:
        """Those of -Xcompiler come first, as with nvcc."""
        space = self.space
        host = [space.main.parent / folder for folder in self.options.given.paths(option[1:])]
        return host + (space.include_dirs if option == "-I" else space.search_path(option))

    def preprocessed(self) -> str:
        return (self.space.scratch / "unit.ii").read_bytes().decode(errors="surrogateescape")

    def compile(self, text: str) -> CompletedProcess[str]:
        self._write("kernel.ii", text)
        # The whole-program option spares the time of optimising kernels that the case does not use.
        own = ["-Wno-c++11-narrowing"] if self.cxx.is_clang else ["-Wno-narrowing"]
        own += ["-fwhole-program"] * (not (self.cxx.is_clang or self.is_linked))
        arguments = [*self._flags(), *own, "-S", "kernel.ii", "-o", "kernel.s"]
        arguments += [_POISON] * (not (self.sanitized or self.lockstep))
        result = self._run("compile", *arguments)
        if result.returncode and _POISON in result.stdout:  # before GCC 12
            arguments.remove(_POISON)
            result = self._run("compile", *arguments)
        # Only GCC refuses a member that reuses its type's name. The flag would hide real mistakes too.
        errors = re.findall(r"\berror: .*", result.stdout)
        if errors and all("changes meaning of" in error for error in errors):
            return self._run("compile", "-fpermissive", *arguments)
        return result

    @property
    def assembly(self) -> Path:
        return self.space.scratch / "kernel.s"

    def link(self, assemblies: Sequence[bytes]) -> CompletedProcess[str]:
        # Device code has no static initialisers. In a plain section the host's are garbage like the rest,
        # unless the runtime asks for the section, to run them in a function's first call.
        is_function = self.space.kernel.is_function
        section, main = ("goldendb_init", "host/call") if is_function else (".data.unused", "launch")
        names = [*(f"linked-{number}.s" for number in range(1, len(assemblies))), "kernel.s"]
        for name, assembly in zip(names, assemblies, strict=True):
            text = _INITIALISERS.sub(f'.section {section},"aw"'.encode(), assembly)
            text = _SHARED_SECTION.sub(rb"\g<0>\n\t.balign 16", text)
            (self.space.scratch / name).write_bytes(text + _END_OF_VARIABLES * (name == names[-1]))
        flags: list[Argument] = ["-std=c++17", "-O2", *_LIBRARY, "-U_FORTIFY_SOURCE", *_OUR_HEADERS]
        flags += _SANITIZED_RUNTIME * self.sanitized
        runtime = self.cxx.compiled_object(f"#include <goldendb/runtime/{main}.cpp>\n", flags, self.space)
        return self._run(
            "link",
            *("-shared", *names, runtime, "-o", str(self.library)),
            *([] if self.sanitized else ["-s"]),
            "-Wl,--gc-sections,--no-undefined,--as-needed,--build-id=none,-Bsymbolic,-z,now",
            *(_FOR_HOST_CODE if is_function else ()),
        )

    def _flags(self) -> list[Argument]:
        is_clang = self.cxx.is_clang
        flags: list[Argument] = [f"-std={self.options.standard}", *_LIBRARY, *_LIKE_A_GPU, *_ON_A_FIBER]
        if not (self.lockstep or self.sanitized):
            return [*flags, "-O2"]
        flags += ["-O0", "-fsanitize=thread", *(_CLANG_HOOKS if is_clang else _GCC_HOOKS)]
        flags += (_CLANG_LOCKSTEP if is_clang else _GCC_LOCKSTEP) * self.lockstep
        if self.sanitized:  # -O0 alone would keep every function and variable that nothing uses
            return [*flags, *_SANITIZED, *(_CLANG_EVERY_READ if is_clang else ["-ftoplevel-reorder"])]
        return [*flags, *_CLANG_UNWATCHED_COPIES * is_clang]

    def _write(self, name: str, text: str) -> None:
        (self.space.scratch / name).write_bytes(text.encode(errors="surrogateescape"))

    def _run(self, stage: str, *arguments: Argument, witness: str | None = None) -> CompletedProcess[str]:
        started = time.perf_counter()
        result = self.cxx.run(arguments, self.space.trace, self.space.scratch, self.space.variables, witness)
        self.seconds[stage] = self.seconds.get(stage, 0) + time.perf_counter() - started
        outputs = [self.space.scratch / name for flag, name in pairwise(arguments) if flag == "-o"]
        if not result.returncode and not all(map(Path.exists, outputs)):
            raise CompilerCrash(f"the compiler reported no error, but wrote nothing in its {stage} step")
        return result
