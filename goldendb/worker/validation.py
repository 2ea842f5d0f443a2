"""Keeps invalid SPIR-V from the driver, which may crash on it or run it wrongly."""

import os
import shutil
from functools import lru_cache

from goldendb.compilers.spirv import is_spirv
from goldendb.compilers.spirv_tools import VALIDATOR, Validation, validate
from goldendb.model.blob import Blob
from goldendb.model.build import Build
from goldendb.model.kernel import Kernel

_WAIVERS = {"-skip-spirv-validation", "-Vd", "/Vd"}


def is_wanted(kernel: Kernel, build: Build) -> bool:
    words = {*kernel.options, *(word for line in (*kernel.commands, *build.commands) for word in line)}
    if not kernel.is_shader or words & _WAIVERS or os.environ.get("GOLDENDB_SPIRV_VAL") == "0":
        return False
    return is_spirv(build.binary.data) and bool(shutil.which(VALIDATOR))


@lru_cache(maxsize=8)  # the variants of a case, and the trials of a search, share a build
def validation_of(binary: Blob, features: tuple[str, ...]) -> Validation:
    return validate(binary.data, features)
