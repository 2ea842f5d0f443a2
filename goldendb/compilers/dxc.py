"""HLSL, compiled to SPIR-V by DXC or by Clang, which takes DXC's command line."""

from goldendb.compilers.spirv_programs import SpirvProgram
from goldendb.compilers.tools import Trial
from goldendb.compilers.workspace import Workspace
from goldendb.model.kernel import Kernel

_PROFILE = ("-T", "cs_6_6")  # unless a kernel's options give one
_MATRIX_ORDERS = {"-matrix-layout-row-major": "-Zpr", "-matrix-layout-column-major": "-Zpc"}


class DxcToolchain(SpirvProgram):
    @property
    def version_arguments(self) -> list[str]:
        return [*self._mode, *_PROFILE, "--version"]  # clang-dxc fails without a profile

    @property
    def trial(self) -> Trial:
        """Clang starts spirv-val, if it finds one."""
        arguments = (*self._target, *_PROFILE, "trial.hlsl", "-Fo", "trial.spv")
        return Trial(arguments, "trial.hlsl", "[numthreads(1, 1, 1)] void main() {}\n")

    def command_lines(self, space: Workspace) -> list[list[str]]:
        return [[*self._target, *line] for line in space.kernel.commands or _usual_lines(space.kernel)]

    def output_arguments(self, file: str) -> list[str]:
        return ["-Fo", file]

    @property
    def _mode(self) -> list[str]:
        return ["--driver-mode=dxc"] * (self._kind == "clang")

    @property
    def _target(self) -> list[str]:
        """What offload-test-suite makes of %dxc_target on Vulkan."""
        extensions = ["-fspv-extension=DXC"] * (self._kind == "clang")
        return [*self._mode, "-spirv", "-fspv-target-env=vulkan1.3", *extensions]


def _usual_lines(kernel: Kernel) -> list[tuple[str, ...]]:
    """A case file means the same as under Slang: matrices are row-major, and `half` has 16 bits."""
    options = [_MATRIX_ORDERS.get(option, option) for option in kernel.options]
    flags = [] if any(option.startswith(("-T", "/T")) for option in options) else [*_PROFILE]
    flags += ["-enable-16bit-types", *["-Zpr"] * {"-Zpr", "-Zpc"}.isdisjoint(options)]
    flags += [word for folder in kernel.include_dirs for word in ("-I", folder)]
    return [(*flags, *options, "-E", entry, kernel.main) for entry in kernel.entries]
