"""The validator and the disassembler of SPIRV-Tools, where they are on PATH."""

import re
import shutil
import subprocess
from collections.abc import Collection, Sequence
from typing import NamedTuple

from goldendb.compilers.spirv import read_extensions, split_modules, without_source_language
from goldendb.model.errors import Unsupported

VALIDATOR, DISASSEMBLER = "spirv-val", "spirv-dis"
_SECONDS = 60
# By the feature of a device that allows it.
RELAXATIONS = {
    "scalarBlockLayout": "--scalar-block-layout",
    "uniformBufferStandardLayout": "--uniform-buffer-standard-layout",
    "workgroupMemoryExplicitLayoutScalarBlockLayout": "--workgroup-scalar-block-layout",
}
_COMPLAINT = re.compile(r"^error: (?:line )?\d+: (.*)", re.M | re.S)
_TOO_NEW = re.compile(r"Invalid (capability operand|extended instruction import|SPIR-V binary version)")
_UNKNOWN_WORD = re.compile(r"Invalid (opcode|[\w -]+ operand|extended instruction number):")


class Validation(NamedTuple):
    fault: str = ""  # of the module
    obstacle: str = ""  # why the validator could not say


def version(program: str) -> str:
    done = _run(program, ["--version"], b"")
    return f"{done.stdout.decode(errors='replace').partition(',')[0].strip()} ({done.args[0]})"


def validate(binary: bytes, features: Collection[str]) -> Validation:
    """By the rules of Vulkan 1.3 on a device with these features."""
    flags = ["--target-env", "vulkan1.3", *(flag for name, flag in RELAXATIONS.items() if name in features)]
    obstacle = ""
    for module in split_modules(binary):
        try:
            done = _run(VALIDATOR, [*flags, "-"], without_source_language(module))
        except Unsupported as reason:
            return Validation(obstacle=str(reason))
        if not done.returncode:
            continue
        said = (done.stderr + done.stdout).decode(errors="replace").strip()
        if not (found := _COMPLAINT.search(said)) or done.returncode < 0:
            obstacle = f"{VALIDATOR} ended with status {done.returncode}: {said.partition(chr(10))[0]}"
        # Some extensions bring instructions and operands without a capability.
        elif _TOO_NEW.match(found[1]) or (_UNKNOWN_WORD.match(found[1]) and read_extensions(module)):
            obstacle = f"{VALIDATOR} may be too old for it ({found[1].splitlines()[0]})"
        else:
            return Validation(fault=found[1].strip())
    return Validation(obstacle=obstacle)


def disassemble(binary: bytes, *flags: str) -> list[str]:
    """The text of each module."""
    texts = []
    for module in split_modules(binary):
        done = _run(DISASSEMBLER, ["--no-color", *flags, "-"], module)
        if done.returncode:
            done = _run(DISASSEMBLER, done.args[1:], without_source_language(module))
        if done.returncode:
            raise Unsupported(
                f"{DISASSEMBLER} cannot read the SPIR-V: {done.stderr.decode(errors='replace').strip()}"
            )
        texts.append(done.stdout.decode(errors="replace"))
    return texts


def _run(program: str, arguments: Sequence[str], module: bytes) -> subprocess.CompletedProcess[bytes]:
    if not (path := shutil.which(program)):
        raise Unsupported(
            f"{program} is not on PATH. It comes with SPIRV-Tools, which most systems call spirv-tools"
        )
    try:
        return subprocess.run([path, *arguments], input=module, capture_output=True, timeout=_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unsupported(f"{program} does not work: {error}") from None
