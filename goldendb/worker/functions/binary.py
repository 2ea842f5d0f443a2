"""A function of a shared library that is built already."""

import ctypes
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from goldendb.binding.arguments import bind_arguments
from goldendb.compilers.signature import demangled, parameters_in, symbol_named
from goldendb.formats.native.tables import at
from goldendb.interop.arrays import Strided
from goldendb.model.blob import Blob
from goldendb.model.build import Build, Entry, Parameter
from goldendb.model.case import Buffer, Case, Value
from goldendb.model.dtypes import Array
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.plan import Plan
from goldendb.worker.functions import files
from goldendb.worker.functions.files import Home

_C_TYPES: dict[str, Any] = {
    "bool": ctypes.c_bool,
    "float32": ctypes.c_float,
    "float64": ctypes.c_double,
    **{
        name: getattr(ctypes, f"c_{name}")
        for bits in (8, 16, 32, 64)
        for name in (f"int{bits}", f"uint{bits}")
    },
}


class BinaryFunction:
    shows_errors = False  # a mangled name does not tell the type of the result

    def __init__(self, case: Case, backend: str, home: Home) -> None:
        if backend == "cpu":
            raise Unsupported(
                "a `binary` is built for the GPU. Give its `source` to run it on the cpu backend"
            )
        self.backend, self._case, path = backend, case, home.mirror + home.main
        files.enter(home, [])
        files.note_native_code()  # wherever it lies: the loader would give it again for this path
        try:
            library = ctypes.CDLL(path)
        except OSError as error:
            raise CaseError(f"binary: it cannot be loaded: {error}") from None
        finally:
            files.note_libraries()
        launch = case.launches[0]
        named: dict[str, Buffer | Value] = {a.name: a for a in (*case.buffers, *case.values)}  # type: ignore[attr-defined,misc]
        self._arguments = [named[name] for name in launch.arguments]
        self._entry = find_entry(Path(path), launch.entry, self._arguments)
        self._function = library[self._entry.symbol]
        self._function.restype = None

    def bind(self, plan: Plan, address_of: Callable[[str], int], resources: ExitStack) -> Callable[..., Any]:
        build = Build(Blob(b""), "", {self._case.launches[0].entry: self._entry}, "", {})
        (dispatch,) = bind_arguments(self._case, build).plan.dispatches
        types = [
            *map(_c_type, self._arguments),
            ctypes.c_uint64,
        ]  # the last is for a stream that is not listed
        values = [
            t.from_buffer_copy(p.resolve(address_of))
            for t, p in zip(types, dispatch.parameters, strict=False)
        ]

        def call(reorder: bool, poison: int) -> dict[str, Array]:
            self._function(*values)
            return {}

        return call

    def locate_returned(self) -> dict[str, Strided]:
        return {}

    def toolchain(self) -> str:
        return "built elsewhere"


def find_entry(library: Path, call: str, arguments: list[Buffer | Value]) -> Entry:
    """A C++ name spells its parameters. Those of an `extern "C"` function are taken to be the arguments'."""
    with at("call"):
        symbol = symbol_named(call, _exported(library), library.name)
    if demangled(symbol) == symbol:
        return Entry(symbol, tuple(map(_as_given, arguments)))
    declared = parameters_in(demangled(symbol))
    given = [*map(_as_given, arguments), *[Parameter("other", 0)] * len(declared)]
    # A name does not tell an enumeration's size.
    return Entry(symbol, tuple(d if d.size else g for d, g in zip(declared, given, strict=False)))


def _exported(library: Path) -> list[str]:
    try:
        with library.open("rb") as file:
            table = ELFFile(file).get_section_by_name(".dynsym")
            defined = (s for s in table.iter_symbols() if s["st_shndx"] != "SHN_UNDEF") if table else ()
            return [s.name for s in defined if s["st_info"]["type"] == "STT_FUNC"]
    except ELFError as error:
        raise CaseError(f"binary: {library.name} is not a shared library: {error}") from None


def _as_given(argument: Buffer | Value) -> Parameter:
    if isinstance(argument, Buffer) or argument.is_pointer or argument.is_stream:
        return Parameter("pointer", 8)
    return Parameter("other", len(argument.data))


def _c_type(argument: Buffer | Value) -> Any:
    if isinstance(argument, Buffer):
        return ctypes.c_uint64
    if argument.shape or argument.dtype not in _C_TYPES:
        raise CaseError(
            f"args.{argument.name}: a `binary` takes only pointers and C's numbers. Give its `source`"
        )
    return _C_TYPES[str(argument.dtype)]
