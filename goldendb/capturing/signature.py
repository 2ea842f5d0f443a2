"""What a kernel takes, by the compiler's word: a program's own arguments often say too little, or say it wrongly."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from goldendb.compilers.signature import demangled
from goldendb.compilers.syntax import DeclaredParameter, kernels
from goldendb.formats.native.dtypes import read_dtype
from goldendb.formats.native.spelling import NO_PARAMS
from goldendb.model.build import Parameter
from goldendb.model.dtypes import SCALARS, DType, is_packed, size_of
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.kernel import Kernel
from goldendb.model.text import without_comments
from goldendb.pool.machine import warm_machine
from goldendb.worker import tasks

_VARIABLE = re.compile(r"^(?:\.\w+ )?\.(?:const|global) [^=;\n]*\.[bsuf]\d+ ([\w$]+)(?:\[\d+\])?( =)?", re.M)
_SPACE = r"__(?:constant|device|managed)__"
_NOT_TYPE = re.compile(rf"\b(?:{_SPACE}|__align__\(\d+\)|static|volatile|extern|const|constexpr)(?!\w)")
_STEMS = {"signed": "int", "unsigned": "uint", "pointer": "uint", "float": "float"}


@dataclass(frozen=True)
class Slot:
    name: str
    parameter: Parameter
    dtype: DType | None  # of the value, or of what it points to; None where no case file's type is known


@dataclass(frozen=True)
class Variable:
    name: str
    symbol: str
    dtype: DType | None


@dataclass(frozen=True)
class Signature:
    kernel: Kernel
    slots: tuple[Slot, ...]
    variables: tuple[Variable, ...]  # those that it uses, and that may have changed since the module's load
    binary: Path | None = None  # the file that it was built into


def signature_of(kernel: Kernel, target: str) -> Signature:
    """A worker compiles, so that no second NVRTC enters the program."""
    try:
        with warm_machine() as machine:
            compiling = machine.host.submit(tasks.compile_kernel, kernel, target, 0)
        build = compiling.result()
    except CaseError as error:
        lines = str(error).splitlines()
        cause = next((line for line in lines if "error" in line), lines[0])
        raise Unsupported(f"goldendb cannot compile it: {cause}") from None
    (name,) = kernel.entries
    entry, texts = build.entries[name], [blob.text for blob in kernel.files.values()]
    fitting = [d for text in texts for d in kernels(text) if d.name == name.partition("<")[0]]
    is_declared = len(fitting) == 1 and len(fitting[0].parameters) == len(entry.parameters)
    slots = tuple(
        _slot(index, parameter, fitting[0].parameters[index] if is_declared else None)
        for index, parameter in enumerate(entry.parameters)
    )
    assert build.generated
    code = "\n".join(map(without_comments, texts))
    return Signature(kernel, slots, tuple(_variables(build.generated.text, entry.symbol, code)))


def _slot(index: int, parameter: Parameter, declared: DeclaredParameter | None) -> Slot:
    return slot_of(parameter.name or f"arg{index}", parameter, declared.type if declared else "")


def slot_of(name: str, parameter: Parameter, spelled: str) -> Slot:
    """`spelled` is its type without qualifiers or stars, where that is known."""
    if spelled in ("cudaTextureObject_t", "cudaSurfaceObject_t"):
        raise Unsupported(f"it takes a {spelled}, which cannot be captured")
    is_pointer = parameter.kind == "pointer"
    kind = parameter.pointee_kind if is_pointer else parameter.kind
    size = parameter.pointee_size if is_pointer else parameter.size
    scalar = f"{_STEMS[kind]}{8 * size}" if kind in _STEMS else kind
    dtype = (
        scalar if scalar in SCALARS and not is_packed(scalar) else _named_type(spelled) if spelled else None
    )
    is_unsized = kind == "other"  # as a vector is in a mangled name
    return Slot(name, parameter, dtype if dtype and (is_unsized or size_of(dtype) == size) else None)


def _named_type(name: str) -> DType | None:
    if complex_of := re.fullmatch(r"(?:\w+::)*complex<(float|double)>", name):
        return "complex64" if complex_of[1] == "float" else "complex128"
    try:
        return read_dtype(name, NO_PARAMS)
    except CaseError:
        return None


def _variables(ptx: str, entry: str, code: str) -> Iterator[Variable]:
    ours = re.sub(rf"(?ms)^(?:\.\w+ )?\.entry (?!{re.escape(entry)}\().*?^\}}", "", ptx)
    for symbol, is_initialized in _VARIABLE.findall(ours):
        if len(re.findall(rf"(?<![\w$]){re.escape(symbol)}(?![\w$])", ours)) < 2:
            continue
        name = demangled(symbol).replace("(anonymous namespace)::", "")  # a local one keeps its function
        declared = _declaration(name.rpartition("::")[2], code)
        if is_initialized and (declared is None or re.search(r"\bconst(expr)?\b[^*]*$", declared)):
            continue  # a string, or a table that nothing can change
        if "(" in name:
            raise Unsupported(f"it keeps state in {name}, a static variable that a case cannot set")
        words = " ".join(_NOT_TYPE.sub(" ", declared or "").split())
        yield Variable(name, symbol, "uint64" if "*" in words else _named_type(words))


def _declaration(name: str, code: str) -> str | None:
    """What stands before a variable's name."""
    for statement in re.split(r"[;{}]", code):
        if re.search(_SPACE, statement) and (
            found := re.match(rf"([^=]*?)\b{re.escape(name)}\s*(?:[\[=,]|$)", statement)
        ):
            return re.sub(r"\w+\s*(\[[^\]]*\]\s*)*,.*", "", found[1], flags=re.S)  # other variables
    return None
