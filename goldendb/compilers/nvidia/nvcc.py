"""nvcc, for files that NVRTC cannot take: those with host code or the host's headers."""

import re
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from goldendb.compilers.nvidia import toolkit
from goldendb.compilers.nvidia.nvrtc import Compiled
from goldendb.model.errors import CaseError


def is_installed() -> bool:
    return toolkit.program("nvcc") is not None


@cache
def version() -> str:
    release = re.search(r" V([\d.]+)", _run(["--version"]))
    return f"nvcc {release[1] if release else 'of unknown version'}"


def compile_file(
    source: Path, scratch: Path, virtual: str, real: str, options: Sequence[str], expressions: Sequence[str]
) -> Compiled:
    """Compiles for the `virtual` architecture, and assembles for the `real` one."""
    # nvcc cannot be asked for a mangled name, but shows it in the PTX of a variable that holds the address.
    with source.open("a", encoding="utf-8") as file:
        for index, expression in enumerate(expressions):
            file.write(f"__device__ auto goldendb_name_{index} = {expression};\n")
    ptx_path, cubin_path = scratch / "kernel.ptx", scratch / "kernel.cubin"
    compute = f"-arch={virtual.replace('sm_', 'compute_')}"
    log = _run(["-x", "cu", "-ptx", compute, *options, "-o", str(ptx_path), str(source)])

    holder = re.compile(rb"^.*\bgoldendb_name_(\d+)\S* = (?:generic\()?([\w$]+).*\n", re.M)
    ptx = ptx_path.read_bytes()
    lowered = {expressions[int(index)]: name.decode() for index, name in holder.findall(ptx)}
    ptx_path.write_bytes(holder.sub(b"", ptx))
    log += _run(["-cubin", f"-arch={real}", "-Xptxas=-v", *options, "-o", str(cubin_path), str(ptx_path)])
    return Compiled(cubin_path.read_bytes(), ptx_path.read_bytes(), log, lowered)


def _run(arguments: list[str]) -> str:
    done = subprocess.run(
        [str(toolkit.program("nvcc")), *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        raise CaseError(done.stdout)
    return done.stdout
