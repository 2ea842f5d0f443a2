"""What turning Slang's C++ or CUDA into a binary has in common."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from goldendb.compilers import Toolchain
from goldendb.compilers.slang.translate import Translation
from goldendb.compilers.workspace import Workspace
from goldendb.model.build import Entry, Symbol
from goldendb.model.errors import CaseError
from goldendb.model.kernel import Kernel
from goldendb.model.reflection import Reflection


@dataclass(frozen=True)
class Binary:
    data: bytes
    machine_code: str
    entries: dict[str, Entry]
    reflection: Reflection
    symbols: dict[str, Symbol]


class Downstream(Protocol):
    """Compiles the source that Slang generates."""

    stage: str

    @property
    def toolchain(self) -> Toolchain:
        """The one whose compiler it uses."""

    def assemble(
        self,
        space: Workspace,
        prelude: str,
        translation: Translation,
        architecture: str,
        reuse_prelude: bool = True,
    ) -> Binary: ...


def configured_prelude(prelude: str, kernel: Kernel, switches: Iterable[str] = ()) -> str:
    """The prelude reads macros such as SLANG_ENABLE_BOUND_ZERO_INDEX, which Slang does not pass on."""
    options = re.sub(r"(?m)^-D\n", "-D", "\n".join(kernel.options))
    macros = [*re.findall(r"(?m)^-D(SLANG_\w+)=?(.*)", options), *((switch, "1") for switch in switches)]
    return "".join(f"#define {name} {value}\n" for name, value in macros) + prelude


def symbol_of(entry: str, defined: Iterable[str]) -> str:
    """Slang numbers a name that the language reserves, such as `main`."""
    matching = [name for name in defined if re.fullmatch(rf"{re.escape(entry)}(_\d+)?", name)]
    if not matching:
        raise CaseError(f"Slang generated no code for the entry {entry}")
    return min(matching, key=len)


def rejected(compiler: str, log: str) -> CaseError:
    errors = [line for line in log.splitlines() if "error" in line or "undefined reference" in line]
    return CaseError(f"{compiler} rejects the code that Slang generated:\n" + ("\n".join(errors[:10]) or log))
