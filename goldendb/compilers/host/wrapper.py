"""The code around a kernel's file, which exports its entries, and the facts read back from the library."""

import hashlib
import json
import struct
from collections.abc import Sequence

from goldendb.compilers.host.options import Options
from goldendb.compilers.signature import decode_parameters, decode_symbol
from goldendb.compilers.workspace import INCLUDE_DIR, Workspace
from goldendb.model.build import Entry, Symbol
from goldendb.model.kernel import Kernel

_MARK_BYTES = 32
_SITE_BYTES, _SITE_FILE_BYTES = 256, 251  # of `Site` in goldendb/runtime.h


def unit(space: Workspace, options: Options) -> str:
    """What is preprocessed. The names of entries and symbols may use the file's macros."""
    lines = [
        '#line 1 "<options>"',
        f"#define __CUDA_ARCH__ {options.architecture}",
        *options.directives,
        f'#include "{INCLUDE_DIR}/host/assert.h"',
        "#define main goldendb_host_main",
        f'#include "{space.main}"',
    ]
    for kind, names in (("entry", space.kernel.entries), ("symbol", space.kernel.symbols)):
        for number, name in enumerate(names):
            lines += [f'#line 1 "<{kind} {number}>"', f"constexpr auto goldendb_{kind}_{number} = &{name};"]
            if kind == "symbol":  # the host would put it in memory that cannot be written
                lines[-1] += (
                    f' static_assert(!::goldendb::is_const(&{name}), "a const variable cannot be set");'
                )
    return "\n".join([*lines, ""])


def exports(kernel: Kernel, assertions: Sequence[tuple[str, int]]) -> str:
    """What follows the preprocessed text, out of the reach of macros."""
    export = 'extern "C" __attribute__((visibility("default"), used))'
    lines = ['\n# 1 "<wrapper>"']
    for number in range(len(kernel.entries)):
        entry = f"goldendb_entry_{number}"
        codes = f"goldendb::signature<std::remove_const_t<decltype({entry})>>::type()"
        lines += [
            f"{export} int goldendb_run_{number}(goldendb_launch* launch) {{",
            f"  return goldendb::run_grid(launch, goldendb::run_thread<{entry}>); }}",
            f'{export} constexpr auto {entry}_facts = goldendb::facts("{_mark(number)}", {codes});',
        ]
    for number in range(len(kernel.symbols)):
        lines.append(f"{export} void* goldendb_find_{number}() {{ return (void*)goldendb_symbol_{number}; }}")
    addresses = [f"goldendb_symbol_{number}" for number in range(len(kernel.symbols))]
    sizes = ", ".join(f"sizeof *{name}, goldendb::variable<decltype({name})>::value" for name in addresses)
    sites = "".join(f"{{{_file_literal(file)}, {line}}}, " for file, line in assertions)
    lines += [
        f"{export} constexpr auto goldendb_sizes =",
        f'  goldendb::facts("{_mark("sizes")}", goldendb::codes<{sizes}>());',
        f"{export} goldendb::Sites<{len(assertions) + 1}> goldendb_sites =",
        f'  {{"{_mark("sites")}", {{{sites}}}}};',
        "__attribute__((used)) goldendb::Site goldendb::assertion_site(int index) {",
        "  return goldendb_sites.all[index]; }",
    ]
    return "\n".join([*lines, ""])


def entries(kernel: Kernel, library: bytes) -> dict[str, Entry]:
    return {
        name: Entry(f"goldendb_run_{number}", decode_parameters(_facts(library, number)))
        for number, name in enumerate(kernel.entries)
    }


def symbols(kernel: Kernel, library: bytes) -> dict[str, Symbol]:
    sizes = _facts(library, "sizes")
    return {
        name: decode_symbol(f"goldendb_find_{n}", *sizes[2 * n : 2 * n + 2])
        for n, name in enumerate(kernel.symbols)
    }


def machine_code(library: bytes, assertions: int) -> str:
    """The library is stripped, so only the table of assertions knows of files and lines."""
    start = library.index(_mark("sites").encode()) + _MARK_BYTES
    return hashlib.sha256(library[:start] + library[start + assertions * _SITE_BYTES :]).hexdigest()


def _mark(name: str | int) -> str:
    return f"goldendb facts {name} ".ljust(_MARK_BYTES - 1, "~")


def _facts(library: bytes, name: str | int) -> tuple[int, ...]:
    start = library.index(_mark(name).encode()) + _MARK_BYTES
    (count,) = struct.unpack_from("=Q", library, start)
    return struct.unpack_from(f"={count}Q", library, start + 8)


def _file_literal(file: str) -> str:
    tail = file.encode(errors="replace")[-_SITE_FILE_BYTES:].decode(errors="ignore")
    return json.dumps(tail, ensure_ascii=False)
