"""A kernel may define any ordinary name, even one that goldendb's own code uses after it."""

import re

import pytest

from goldendb.compilers.host import toolkit as stand_ins
from goldendb.compilers.nvidia import toolkit
from goldendb.compilers.signature import function_exports
from goldendb.compilers.workspace import INCLUDE_DIR
from goldendb.model.blob import Blob
from goldendb.model.build import ToolchainSpec
from goldendb.model.kernel import Kernel
from goldendb.worker.tasks import compile_kernel

KEYWORDS = "void namespace using inline const constexpr char int long unsigned float double return typedef"
KEYWORDS += " auto sizeof decltype defined assert template class struct"
# The names of CUDA's and NVTX's own interfaces are no kernel's to take.
NOT_ORDINARY = re.compile(
    r"(?i:goldendb)_.*|cu[A-Z].*|CUDA.*|(?i:nv).*|half2?|wmma|cooperative_groups|NDEBUG"
)
HOST_HEADERS = sorted(
    p for p in (INCLUDE_DIR / "host").rglob("*.h") if "goldendb" not in p.relative_to(INCLUDE_DIR).parts
)
SOURCE = """
__constant__ float k_table[5];
template <int k_size> __global__ void __launch_bounds__(32) k_kernel(float* k_out) {
  __shared__ __align__(16) float k_tile[k_size];
  assert(k_out);
  *k_out = k_tile[0] = k_table[1];
}
"""
LAUNCHER = "void k_launch(float* k_out) { k_kernel<3><<<1, 1>>>(k_out); }\n"


def ordinary_names(*texts):
    code = re.sub(r'//.*|"[^"\n]*"|#\s*(include|pragma).*|#\s*\w+', " ", "\n".join(texts))
    names = {
        *re.findall(r"(?<![\w.])[A-Za-z]\w*|(?<=[a-z)]\.)[a-z]\w*", code),
        "N",
        "T",
        "size",
        "index",
        "x0",
        "i",
    }
    return sorted(name for name in names - set(KEYWORDS.split()) if not NOT_ORDINARY.fullmatch(name))


def build(source, kind, entry, options=(), **fields):
    if kind == "nvcc" and not toolkit.program("nvcc"):
        pytest.skip("nvcc is not installed")
    kernel = Kernel("cuda", "k.cu", {"k.cu": Blob(source.encode())}, (entry,), tuple(options), **fields)
    return compile_kernel(kernel, "cpu/any" if kind == "host" else "cuda/sm_90", 0, ToolchainSpec(kind))


def definitions(names):
    return "".join(f"#undef {name}\n#define {name} 3\n" for name in names)


@pytest.mark.parametrize("kind", ["nvrtc", "nvcc"])
def test_on_cuda(kind):
    texts = [path.read_text() for path in (INCLUDE_DIR / "goldendb").glob("*.h")]
    names = ordinary_names(*texts, function_exports("described"))
    assert {"value", "type", "launch", "message"} <= set(names)
    if kind == "nvrtc":
        options = ["-Dvalue=3", "-Dcodes=3", "-DN=3"]
        built = build(SOURCE + definitions(names), kind, "k_kernel<N>", options, symbols=("k_table",))
        assert built.symbols["k_table"].size == 20
    else:
        source = "#include <assert.h>" + SOURCE + LAUNCHER + definitions(names)
        built = build(source, kind, "k_launch", ["-Dlaunch=3", "-DT=3", "-Dsize=3"], is_function=True)
    assert [parameter.pointee_kind for entry in built.entries.values() for parameter in entry.parameters] == [
        "float"
    ]


def test_on_cpu():
    """The prelude precedes every macro. What is read later is its own macros, and the headers with CUDA's names."""
    later = [path.read_text() for path in HOST_HEADERS] + [stand_ins.stand_in("cooperative_groups/reduce.h")]
    prelude = [
        (INCLUDE_DIR / "host/goldendb" / name).read_text() for name in ("device/keywords.h", "wrapper.h")
    ]
    names = ordinary_names(*later, *prelude)
    assert {"groups", "aligned", "assertion_failed", "goldendb"} & set(names)
    includes = "".join(f"#include <{path.relative_to(INCLUDE_DIR / 'host')}>\n" for path in HOST_HEADERS)
    options = [f"-D{name}=3" for name in names]
    built = build(includes + SOURCE, "host", "k_kernel<N>", options, symbols=("k_table",))
    assert built.symbols["k_table"].size == 20
