"""The code around a kernel's file, which exports its entries, and the facts read back from the library."""

import hashlib
import json
from collections.abc import Sequence

from goldendb.compilers.host.options import Options
from goldendb.compilers.signature import (
    MARK_BYTES,
    decode_parameters,
    decode_symbol,
    function_entry,
    function_exports,
    mark,
    read_facts,
)
from goldendb.compilers.workspace import INCLUDE_DIR, Workspace
from goldendb.model.build import Entry, Symbol
from goldendb.model.kernel import Kernel, address_of

_SITE_BYTES, _SITE_FILE_BYTES = 256, 251  # of `Site` in goldendb/runtime.h


def unit(space: Workspace, options: Options, on_device: bool = True) -> str:
    """What is preprocessed. The names of entries and symbols may use the file's macros."""
    lines = [
        *[f'#include "{INCLUDE_DIR}/host/goldendb/host/prelude.h"'] * space.kernel.is_function,
        '#line 1 "<options>"',
        *(f"#define {name} {value}" for name, value in options.architecture.macros.items() if on_device),
        f"#define __CUDA_ARCH_LIST__ {options.architecture.number * 10}",
        *options.directives,
        f'#include "{INCLUDE_DIR}/host/assert.h"',
        "#define main goldendb_host_main",
        f'#include "{space.main}"',
    ]
    for kind, names in (("entry", space.kernel.entries), ("symbol", space.kernel.symbols)):
        for number, name in enumerate(names):
            lines += [
                f'#line 1 "<{kind} {number}>"',
                f"constexpr auto goldendb_{kind}_{number} = {address_of(name)};",
            ]
            if kind == "symbol":  # the host would put it in memory that cannot be written
                lines[-1] += (
                    f' static_assert(!::goldendb_is_const(&{name}), "a const variable cannot be set");'
                )
    return "\n".join([*lines, ""])


def exports(kernel: Kernel, options: Options, assertions: Sequence[tuple[str, int]]) -> str:
    """What follows the preprocessed text, out of the reach of macros."""
    export = 'extern "C" __attribute__((visibility("default"), used))'
    lines = ['\n# 1 "<wrapper>"']
    if kernel.is_function:
        lines += [
            function_exports("goldendb::Hosted<goldendb_entry_0>()"),
            f"__attribute__((used)) const int goldendb::architecture = {options.architecture.number * 10};",
        ]
    for number in range(0 if kernel.is_function else len(kernel.entries)):
        entry = f"goldendb_entry_{number}"
        codes = f"goldendb::signature<std::remove_const_t<decltype({entry})>>::type()"
        lines += [
            f"{export} int goldendb_run_{number}(goldendb_launch* launch) {{",
            f"  return goldendb::run_grid(launch, goldendb::run_thread<{entry}>); }}",
            f'{export} constexpr auto {entry}_facts = goldendb::facts("{mark(number)}", {codes});',
        ]
    for number in range(len(kernel.symbols)):
        lines.append(f"{export} void* goldendb_find_{number}() {{ return (void*)goldendb_symbol_{number}; }}")
    addresses = [f"goldendb_symbol_{number}" for number in range(len(kernel.symbols))]
    sizes = ", ".join(f"sizeof *{name}, goldendb::variable<decltype({name})>::value" for name in addresses)
    sites = "".join(f"{{{_file_literal(file)}, {line}}}, " for file, line in assertions)
    lines += [
        f"{export} constexpr auto goldendb_sizes =",
        f'  goldendb::facts("{mark("sizes")}", goldendb::codes<{sizes}>());',
        f"{export} goldendb::Sites<{len(assertions) + 1}> goldendb_sites =",
        f'  {{"{mark("sites")}", {{{sites}}}}};',
        "__attribute__((used)) goldendb::Site goldendb::assertion_site(int index) {",
        "  return goldendb_sites.all[index]; }",
    ]
    return "\n".join([*lines, ""])


def entries(kernel: Kernel, library: bytes) -> dict[str, Entry]:
    if kernel.is_function:
        return {kernel.entries[0]: function_entry(library)}
    return {
        name: Entry(f"goldendb_run_{number}", decode_parameters(read_facts(library, number)))
        for number, name in enumerate(kernel.entries)
    }


def symbols(kernel: Kernel, library: bytes) -> dict[str, Symbol]:
    sizes = read_facts(library, "sizes")
    return {
        name: decode_symbol(f"goldendb_find_{n}", *sizes[2 * n : 2 * n + 2])
        for n, name in enumerate(kernel.symbols)
    }


def machine_code(library: bytes, assertions: int) -> str:
    """The library is stripped, so only the table of assertions knows of files and lines."""
    start = library.index(mark("sites").encode()) + MARK_BYTES
    return hashlib.sha256(library[:start] + library[start + assertions * _SITE_BYTES :]).hexdigest()


def _file_literal(file: str) -> str:
    tail = file.encode(errors="replace")[-_SITE_FILE_BYTES:].decode(errors="ignore")
    return json.dumps(tail, ensure_ascii=False)
