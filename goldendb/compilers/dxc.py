"""HLSL, compiled to SPIR-V by DXC or by Clang, which takes DXC's command line."""

import re
from collections.abc import Sequence

from goldendb.compilers.spirv_programs import SpirvProgram
from goldendb.compilers.tools import Trial
from goldendb.compilers.workspace import Workspace
from goldendb.model.kernel import Kernel

_TARGET = ("-spirv", "-fspv-target-env=vulkan1.3")  # as offload-test-suite gives %dxc_target on Vulkan
_PROFILE = ("-T", "cs_6_6")  # unless a kernel's options give one
_DEBUG_FLAG = re.compile(r"[-/]Z[i7]|-g.*")
_MATRIX_ORDERS = {"-matrix-layout-row-major": "-Zpr", "-matrix-layout-column-major": "-Zpc"}


class DxcToolchain(SpirvProgram):
    @property
    def version_arguments(self) -> list[str]:
        return [*self._mode, *_PROFILE, "--version"]  # clang-dxc fails without a profile

    @property
    def trial(self) -> Trial:
        """Clang starts spirv-val, if it finds one."""
        arguments = (*self._mode, *_TARGET, *_PROFILE, "trial.hlsl", "-Fo", "trial.spv")
        return Trial(arguments, "trial.hlsl", "[numthreads(1, 1, 1)] void main() {}\n")

    def command_lines(self, space: Workspace) -> list[list[str]]:
        lines = space.kernel.commands or _usual_lines(space.kernel)
        return [[*self._mode, *_TARGET, *self._for_clang(line), *line] for line in lines]

    def output_arguments(self, file: str) -> list[str]:
        return ["-Fo", file]

    @property
    def _mode(self) -> list[str]:
        return ["--driver-mode=dxc"] * (self._kind == "clang")

    def _for_clang(self, line: Sequence[str]) -> list[str]:
        """It would use every extension that it knows, and name the scratch folder in debug information."""
        if self._kind != "clang" and "clang version" not in self.version:
            return []
        has_debug_information = any(map(_DEBUG_FLAG.fullmatch, [*line, *self._options]))
        return ["-fspv-extension=DXC", *["-fdebug-compilation-dir=."] * has_debug_information]


def _usual_lines(kernel: Kernel) -> list[tuple[str, ...]]:
    """A case file means the same as under Slang: matrices are row-major, and `half` has 16 bits."""
    options = [_MATRIX_ORDERS.get(option, option) for option in kernel.options]
    flags = [] if any(option.startswith(("-T", "/T")) for option in options) else [*_PROFILE]
    flags += ["-enable-16bit-types", *["-Zpr"] * {"-Zpr", "-Zpc"}.isdisjoint(options)]
    flags += [word for folder in kernel.include_dirs for word in ("-I", folder)]
    return [(*flags, *options, "-E", entry, kernel.main) for entry in kernel.entries]
