"""GLSL compute shaders, compiled to SPIR-V by glslang."""

import re
import shutil

from msgspec.structs import replace

from goldendb.compilers.spirv_programs import SpirvProgram
from goldendb.compilers.tools import UserCache
from goldendb.compilers.workspace import Workspace
from goldendb.model.build import ToolchainSpec
from goldendb.model.errors import CaseError


class GlslangToolchain(SpirvProgram):
    def __init__(self, spec: ToolchainSpec, backend: str, cache: UserCache) -> None:
        # Releases before 12.3 have only the longer name.
        found = spec.path or shutil.which("glslang") or shutil.which("glslangValidator")
        super().__init__(replace(spec, path=found), backend, cache)

    @property
    def name(self) -> str:
        return re.sub(r"^Glslang Version: (\d+:)?", "glslang ", super().name)

    def command_lines(self, space: Workspace) -> list[list[str]]:
        kernel = space.kernel
        if others := [entry for entry in kernel.entries if entry != "main"]:
            raise CaseError(f'entry: the entry point of a GLSL shader must be "main", not {others[0]!r}')
        has_target = "--target-env" in (*kernel.options, *self._options)
        target = [] if has_target else ["--target-env", "vulkan1.3"]
        folders = [f"-I{folder}" for folder in kernel.include_dirs]
        return [["--quiet", "-V", "-S", "comp", *target, *folders, *kernel.options, kernel.main]]

    def output_arguments(self, file: str) -> list[str]:
        return ["-o", file]
