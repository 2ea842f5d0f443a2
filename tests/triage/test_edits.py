"""Which edits reach a kernel, and which two edits are the same."""

import difflib
import random
import re
import textwrap

import pytest

from goldendb.model.blob import Blob
from goldendb.model.kernel import Kernel
from goldendb.triage.edits import edits, unified

LANGUAGES = {"cu": "cuda", "slang": "slang", "py": "python"}


def edited(old, new, main="k.cu", entry="k", only_used=True, **fields):
    sides = (textwrap.dedent(text).encode() for text in (old, new))
    language = LANGUAGES[main.partition(".")[2]]
    return edits(
        *(Kernel(language, main, {main: Blob(text)}, (entry,), **fields) for text in sides), only_used
    )


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        (("y = t < 7;", "y = t <= 7;"), ("y = lane > 7;", "y = lane >= 7;"), False),
        (("y = t < 7;", "y = t <= 7;"), ("z = t < 7;", "z = t <= 7;"), False),
        (("y = 1;", "y = 2;"), ("n += 1;", "n += 2;"), False),
        (("y = a[i];", "y = a[j];"), ("y = b[i];", "y = b[j];"), False),
        (("if (a) f();", "while (a) f();"), ("if (b) g();", "while (b) g();"), False),
        (
            ("for (i = 0; i < n; ++i) {}", "for (i = 1; i < n; ++i) {}"),
            ("for (i = 0; i < m; ++i) {}", "for (i = 1; i < m; ++i) {}"),
            False,
        ),
        (("{ a(); } b();", "{ a(); b(); }"), ("{ c(); } d();", "{ c(); d(); }"), False),
        (("a(); b();", "a(); return; b();"), ("c(); d();", "c(); return; d();"), False),
        (("a(); b(); s();", "s(); a(); b();"), ("c(); d(); s();", "s(); c(); d();"), False),
        (("a(); s(); b();", "a(); b();"), ("c(); s(); d();", "c(); d();"), True),
        (("a(); y = t<7;", "a(); y = t<=7;"), ("b();\ny = t < 7; // c", "b();\ny = t\n <= 7;"), True),
        (
            ("#define N 4\nint a;", "#define N 8\nint a;"),
            ("#define N 4\nint b;", "#define N 8\nint b;"),
            True,
        ),
        (("y = expf(x);", "y = __expf(x);"), ("z += expf(expf(w));", "z += __expf(__expf(w));"), True),
    ],
)
def test_two_edits_are_one_only_if_they_are_the_same(first, second, is_same):
    assert (edited(*first)[0].hunks == edited(*second)[0].hunks) == is_same


CUDA = """
    #define NDEBUG 10
    #define MINE 11
    #define THEIRS 20
    constexpr int kMine = 12;
    constexpr int kTheirs = 21;
    __global__ void other(int* y);
    struct Mine { __device__ int get() { return 13; } };
    struct Theirs { int n = 22; };
    __device__ Mine operator+(Mine a, int) { return a + 14; }
    namespace ns {
    template <class T> __device__ T deep(T) { return 15; }
    // Only for the other kernel, 23.
    __device__ int unrelated() { return THEIRS + kTheirs + 24; }
    }
    __device__ int helper() { return ns::deep(MINE); }
    __device__ int named_by_option() { return 16; }
    #if 1
    __global__ void k(int* y) { y[0] = helper() + kMine + Mine().get() + OP() + 17; }
    __global__ void other(int* y) {
    #pragma unroll
    for (;;) y[0] = ns::unrelated() + Theirs().n + 25; }
    #endif
    template <int N> __global__ void tiled(int* y) { y[0] = 26; }
    template __global__ void tiled<4>(int*);
    int main() { other<<<1, 27>>>(0); }
"""
SLANG = """
    RWStructuredBuffer<float> y : register(u10);
    cbuffer Constants { float a[15]; };
    float helper(float x) { return x * 11; }
    float unrelated(float x) { return x * 20; }
    [BackwardDerivativeOf(helper)] [ForceInline]
    void slope(inout DifferentialPair<float> x, float d) { x = diffPair(x.p, 12); }
    [shader("compute")] [numthreads(13, 1, 1)]
    void k(uint3 id : SV_DispatchThreadID) { y[id.x] = helper(14); }
    [shader("compute")] [numthreads(21, 1, 1)]
    void other(uint3 id : SV_DispatchThreadID) { y[id.x] = unrelated(22); }
"""
PYTHON = """
    MINE = 10
    THEIRS = 20
    @triton.jit
    def kernel(y): tl.store(y, MINE + 11)
    @triton.autotune(configs=[21])
    @triton.jit
    def unrelated(y): tl.store(y, THEIRS + 22)
    @torch.library.impl("ops::f", "cuda")
    def registered(y): return 12
    def by_name(): return 14
    class Registered(Base): size = 15
    class Other(torch.autograd.Function):
        def backward(y): return other(25)
    def k(y): kernel[(13,)](y, getattr(torch, y.kind), getattr(ops, "by_name"))
    def other(y): unrelated[(23,)](y)
    if __name__ == "__main__": other(24)
"""


@pytest.mark.parametrize(
    ("main", "text"), [("k.cu", CUDA), ("k.slang", SLANG), ("k.py", PYTHON)], ids=LANGUAGES
)
def test_only_the_edits_that_reach_the_kernel_are_shown(main, text):
    """The numbers from 10 to 19 may reach it, and those from 20 cannot. All are edited at once."""
    numbers = [n for n in range(10, 30) if str(n) in text]
    new = re.sub(r"[12]\d", r"\g<0>77", text)
    (edit,) = edited(text, new, main, options=("-DOP=named_by_option",))
    added = "\n".join(line for line in edit.diff if line.startswith("+"))
    assert [n for n in numbers if f"{n}77" in added] == [n for n in numbers if n < 20]
    assert [n for n in numbers if f"{n}77" in str(edit.hunks)] == [n for n in numbers if n < 20]


@pytest.mark.parametrize(
    ("main", "text"),
    [
        (
            "k.cu",
            "#define CALL(n) do_##n()\n__device__ int do_a() { return 1; }\n__global__ void k() { CALL(a); }",
        ),
        ("k.cu", "#define MAKE(n) __global__ void n() { f(); }\n__device__ int f() { return 1; }\nMAKE(k)"),
        ("k.cu", "__global__ void other() {\n#define N 1\n}\n__global__ void k(int* y) { *y = N; }"),
        ("k.cu", "int f() { return 1; }\nstatic int unnamed = f();\nvoid k() {}"),
        ("k.cu", "int* begin(R r) { return r.p + 1; }\nvoid k(R r) { for (int v : r) {} }"),
        ("k.cu", "#define OP(n) int n()\nOP(f) { return 1; }\nvoid other() { OP(g); }\nvoid k() { f(); }"),
        ("k.cu", "#define impl f\nint impl() { return 1; }\nvoid other() { impl(); }\nvoid k() { f(); }"),
        ("k.cu", "int f() { return 1; }\nTORCH_LIBRARY(ops, m) { m.def(f); }\nvoid k() {}"),
        ("k.cu", "constexpr enum { A = 1, B } first = A;\nvoid k() { f(B); }"),
        ("k.cu", "void other() {\n#pragma pack(1)\n}\nvoid k() {}"),
        ("k.cu", 'auto s = R"(" /* )";\nvoid k() { f(1); } /* */'),
        ("k.py", "def __getattr__(name): return 1\ndef k(): return module.size"),
        ("k.py", "def do_a(): return 1\ndef k(n): return getattr(ops, 'do_' + n)()"),
        ("k.py", "def do_a(): return 1\ndef k(n): return globals()['do_' + n]()"),
    ],
)
def test_an_edit_that_may_reach_the_kernel_is_kept(main, text):
    assert edited(text, text.replace("1", "2"), main)


@pytest.mark.parametrize(
    ("old", "new"), [("#define F(x) -x", "#define F (x) -x"), ("// a\nint z;", "// a \\\nint z;")]
)
def test_spacing_and_comments_that_change_the_meaning_are_edits(old, new):
    assert edited(old, new)


def test_a_diff_has_true_line_numbers_around_what_it_leaves_out():
    old = "__global__ void a() {\n  f(1);\n}\n\n__global__ void k() {\n  f(2);\n}\n"
    new = old.replace("f(1);", "f(3);\n  f(4);").replace("f(2)", "f(5)") + "\n__global__ void added() {}\n"
    assert edited(old, new)[0].diff[2:] == (
        "@@ -5,3 +6,3 @@",
        " __global__ void k() {",
        "-  f(2);",
        "+  f(5);",
        " }",
    )


def test_edits_that_lie_far_apart_in_a_long_file_are_shown():
    old = "".join(f"int a{n} = {n};\n" for n in range(7000))
    (edit,) = edited(old, old.replace("= 5;", "= -5;").replace("= 6990;", "= 0;"))
    assert [line for line in edit.diff[2:] if line[0] == "+"] == ["+int a5 = -5;", "+int a6990 = 0;"]
    assert len(edit.hunks) == 2


def test_a_whole_diff_is_that_of_difflib():
    generator = random.Random(0)
    for _ in range(200):
        old = [f"line {n}" for n in range(generator.randrange(40))]
        new = [
            kept
            for line in old
            for kept in generator.choices([[line], [], [line, f"after {line}"]], [8, 1, 1])[0]
        ]
        expected = list(difflib.unified_diff(old, new, lineterm=""))[2:]
        found = unified("\n".join(old), "\n".join(new))
        assert [line.replace(",1 ", " ") for line in found] == expected


def test_trailing_spaces_and_another_kernels_comment_are_not_shown():
    old = "__global__ void k() {\n  f(1);\n}\n__global__ void other() { f(2); }  // two\n"
    new = old.replace("1", "3").replace("2", "4").replace("two", "four").replace("\n", "  \n")
    assert [line for line in edited(old, new)[0].diff[2:] if line[0] in "+-"] == ["-  f(1);", "+  f(3);"]
