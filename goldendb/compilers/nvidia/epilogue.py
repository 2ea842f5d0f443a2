"""The code that follows a kernel's source, to describe its entries or export its function."""

import re
from functools import cache

from goldendb.compilers.signature import function_exports
from goldendb.compilers.workspace import INCLUDE_DIR
from goldendb.model.kernel import Kernel, address_of

_OUR_INCLUDE = re.compile(r"#include <(goldendb/\S+)>")
_NOT_CODE = re.compile(r'//.*|"[^"\n]*"|#\s*(?:include|pragma).*|#\s*\w+')
_ORDINARY_NAME = re.compile(r"\b(?!goldendb_|GOLDENDB_|defined\b)[A-Za-z]\w*")


def addresses(kernel: Kernel) -> dict[str, str]:
    """For each entry and symbol, an expression for its address that needs no macro. See `descriptions`."""
    return {
        name: f"goldendb_address_{index}()" for index, name in enumerate((*kernel.entries, *kernel.symbols))
    }


def descriptions(kernel: Kernel) -> str:
    """Empty kernels whose mangled names spell the entries' parameters and the symbols' sizes."""
    place, constants = '#line 1 "the entries and symbols of the case file"', addresses(kernel)
    codes = [f"goldendb::signature<decltype({constants[entry]})>::type" for entry in kernel.entries]
    codes += [
        f"goldendb::codes<sizeof(*{constants[s]}), goldendb::variable<decltype({constants[s]})>::value>"
        for s in kernel.symbols
    ]
    lines = [
        "#include <goldendb/signature.h>",
        "namespace goldendb { template <int, class> __global__ void described() {} }",
        place,
        *(f"template __global__ void goldendb::described<{i}, {code}>();" for i, code in enumerate(codes)),
    ]
    # Functions, since NVRTC would put constants in the cubin.
    named = (
        f"__host__ __device__ constexpr decltype({address_of(name)}) {call} {{ return {address_of(name)}; }}"
        for name, call in constants.items()
    )
    return "\n".join(["", place, *named, _without_macros("\n".join(lines)), ""])


def call_exports(kernel: Kernel) -> str:
    (call,) = kernel.entries
    place = '#line 1 "the call of the case file"'
    exports = _without_macros(f"#include <goldendb/call.h>\n{place}{function_exports('goldendb_function')}")
    # The device's pass must see the name too, or it would not instantiate a template's kernels.
    return f"\n{place}\nconstexpr auto goldendb_function = {address_of(call)};\n#ifndef __CUDA_ARCH__\n{exports}\n#endif\n"


def _without_macros(code: str) -> str:
    """Undefines any macro that has the name of something in the code, or in our headers that it includes."""
    return "\n".join([*(f"#undef {name}" for name in sorted(_names_in(code))), code])


@cache
def _names_in(code: str) -> frozenset[str]:
    headers = ((INCLUDE_DIR / header).read_text() for header in _OUR_INCLUDE.findall(code))
    return frozenset(_ORDINARY_NAME.findall(_NOT_CODE.sub(" ", code))).union(*map(_names_in, headers))
