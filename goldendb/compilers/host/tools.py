"""The host compiler's command lines: preprocess, compile, link."""

import re
import time
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import CompletedProcess

from goldendb.compilers import cxx
from goldendb.compilers.workspace import INCLUDE_DIR, Workspace, headers_digest

_HOST_DIR = INCLUDE_DIR / "host"
_OUR_HEADERS = ("-I", _HOST_DIR, "-I", INCLUDE_DIR)
_LIBRARY = ("-fPIC", "-fvisibility=hidden", "-ffunction-sections", "-fdata-sections", "-pipe", "-w")
_LIKE_A_GPU = ("-fno-strict-aliasing", "-fwrapv", "-ffp-contract=off", "-fsigned-char", "-fno-math-errno")
_ON_A_FIBER = ("-fstack-clash-protection", "-fno-threadsafe-statics", "-U_FORTIFY_SOURCE")
_INITIALISERS = re.compile(rb"^\t\.section\s+\.(?:init_array|ctors).*", re.MULTILINE)

# The sanitizers only place calls, which runtime/lockstep.h answers. -O0 keeps the code in source order.
_GCC_LOCKSTEP = (
    *("-O0", "-fsanitize=thread", "-fsanitize-coverage=trace-pc"),
    *("--param=tsan-distinguish-volatile=1", "--param=tsan-instrument-func-entry-exit=0"),
)
_CLANG_LOCKSTEP = (
    *("-O0", "-fsanitize=thread", "-fsanitize-coverage=bb,no-prune,trace-pc"),
    *("-mllvm", "-tsan-distinguish-volatile", "-fno-sanitize-thread-func-entry-exit"),
    *("-mllvm", "-tsan-instrument-memintrinsics=0"),
)


def digest() -> str:
    return headers_digest("host", "goldendb")


@dataclass(frozen=True)
class Tools:
    space: Workspace
    standard: str
    lockstep: bool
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
        flags = [*self._flags(), *_OUR_HEADERS]
        prelude = cxx.precompiled_header("#include <goldendb/prelude.h>\n", flags, digest())
        folders = [self.stand_ins, *self.space.include_dirs]
        return self._run(
            "preprocess",
            *flags,
            *prelude,
            *([] if cxx.is_clang() else ["-fpch-preprocess", "-ftrack-macro-expansion=0"]),
            *(f"-I{folder}" for folder in folders),
            f"-fmacro-prefix-map={self.space.sources}/=",
            *("-E", "unit.cpp", "-o", "unit.ii"),
        )

    def preprocessed(self) -> str:
        return (self.space.scratch / "unit.ii").read_bytes().decode(errors="surrogateescape")

    def compile(self, text: str) -> CompletedProcess[str]:
        self._write("kernel.ii", text)
        # The whole-program option spares the time of optimising kernels that the case does not use.
        own = ["-Wno-c++11-narrowing"] if cxx.is_clang() else ["-fwhole-program", "-Wno-narrowing"]
        return self._run("compile", *self._flags(), *own, "-S", "kernel.ii", "-o", "kernel.s")

    def link(self) -> CompletedProcess[str]:
        # Device code has no static initialisers. In a plain section the host's are garbage like the rest.
        assembly = self.space.scratch / "kernel.s"
        assembly.write_bytes(_INITIALISERS.sub(b'.section .data.unused,"aw"', assembly.read_bytes()))
        flags = ("-std=c++17", "-O2", *_LIBRARY, "-U_FORTIFY_SOURCE", *_OUR_HEADERS)
        runtime = cxx.compiled_object("#include <goldendb/runtime/launch.cpp>\n", flags, digest())
        return self._run(
            "link",
            *("-shared", "-s", "kernel.s", runtime, "-o", self.library),
            "-Wl,--gc-sections,--no-undefined,--as-needed,--build-id=none,-Bsymbolic,-z,now",
        )

    def _flags(self) -> list[cxx.Argument]:
        lockstep = _CLANG_LOCKSTEP if cxx.is_clang() else _GCC_LOCKSTEP
        level = lockstep if self.lockstep else ["-O2"]
        return [f"-std={self.standard}", *level, *_LIBRARY, *_LIKE_A_GPU, *_ON_A_FIBER]

    def _write(self, name: str, text: str) -> None:
        (self.space.scratch / name).write_bytes(text.encode(errors="surrogateescape"))

    def _run(self, stage: str, *arguments: cxx.Argument) -> CompletedProcess[str]:
        started = time.perf_counter()
        result = cxx.run(arguments, self.space.scratch)
        self.seconds[stage] = self.seconds.get(stage, 0) + time.perf_counter() - started
        return result
