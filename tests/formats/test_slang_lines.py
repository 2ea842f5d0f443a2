"""Which cases a file's TEST lines give. Nothing is compiled here."""

import pytest

from goldendb.formats import read_cases, unchecked_parts
from goldendb.formats.context import ReadContext
from goldendb.model.build import ToolchainSpec
from goldendb.model.case import Case
from goldendb.model.device import DeviceInfo

CPU = "//TEST:COMPARE_COMPUTE:-cpu"


@pytest.fixture
def read(tmp_path):
    def read(*lines, backend="cpu", features=(), ignore=False, files=None, encode=str.encode):
        for name, text in {"k.slang": "\n".join(lines) + "\n", **(files or {})}.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(encode(text))
        device = DeviceInfo(backend, "", "", "", features)
        return read_cases(tmp_path / "k.slang", ReadContext(tmp_path, device, ignore))

    return read


def runs(cases):
    return [case.variant for case in cases if isinstance(case, Case)]


def test_a_module_is_passed_over_whatever_its_encoding(read):
    assert read("int f() { return 1; } // TESTED") == []
    assert read("// café", encode=lambda text: text.encode("latin-1")) == []


@pytest.mark.parametrize(
    "line",
    [
        "// TEST:COMPARE_COMPUTE:-cpu",
        "  ///TEST(compute, vulkan):COMPARE_COMPUTE(filecheck-buffer = A): -cpu -shaderobj",
        "//TEST(compute):COMPARE_COMPUTE_EX:-slang -compute -cpu -entry other",
        "//TEST:PERFORMANCE_PROFILE:-cpu -compute",
    ],
)
def test_spellings_of_a_live_line(read, line):
    assert runs(read(line)) == [""]


def test_a_case_has_one_name_on_every_backend(read):
    lines = [f"//TEST:COMPARE_COMPUTE:{api} -xslang -DN=2 -compute-dispatch 2,1,1" for api in ("-cpu", "-vk")]
    for backend in ("cpu", "cuda", "vulkan"):
        (case,) = read(*lines, backend=backend)
        assert case.name == "k.slang[-DN=2 -compute-dispatch 2,1,1]"
        assert case.launches[0].grid == (2, 1, 1)


def test_lines_that_run_the_same_thing_are_one_case_with_both_checks(read):
    (case,) = read(
        "//TEST:COMPARE_COMPUTE(filecheck-buffer=A):-cpu -shaderobj",
        "//TEST:COMPARE_COMPUTE_EX(filecheck-buffer=B):-compute -cpu -output-using-type",
    )
    assert [(e.prefix, e.typed) for e in case.expectations] == [("A", False), ("B", True)]


def test_arguments_reach_slang_and_not_those_for_other_compilers(read):
    (case,) = read(f'{CPU} -Xslang... -O3 "-DA=b c" -X. -Xdxc -Vd -compile-arg -DD -capability x,y')
    assert case.kernel.options[2:] == ("-O3", "-DA=b c", "-DD", "-capability", "x", "-capability", "y")


@pytest.mark.parametrize(
    ("other", "derived"),
    [
        ("//DISABLED_TEST:COMPARE_COMPUTE:-cuda", [""]),
        ("//DISABLE_TEST:COMPARE_COMPUTE:-cuda", []),
        ("//TEST:COMPARE_COMPUTE:-cuda -xslang -DOWN", ["-DOWN"]),
    ],
)
def test_cuda_cases_come_from_cpu_lines_unless_a_line_names_cuda(read, other, derived):
    assert runs(read(CPU, other, backend="cuda")) == derived


def test_ignoring_conditions_takes_the_first_enabled_comparison(read):
    lines = [
        f"//{word}:COMPARE_COMPUTE:-dx12 -xslang -D{n}"
        for n, word in enumerate(["DISABLE_TEST", "TEST", "TEST"])
    ]
    assert "--ignore-conditions" in read(*lines)[0].reason
    assert runs(read(*lines, ignore=True)) == ["-D1"]


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ([f"{CPU} -render-features half,double"], "needs a device with double"),
        (["//TEST:COMPARE_COMPUTE_EX:-cpu"], "not for a compute pipeline"),
        ([f"{CPU} -mesh"], "not for a compute pipeline"),
        ([CPU, "//TEST_IGNORE_FILE"], "TEST_IGNORE_FILE"),
        (["//TEST:SIMPLE:-target hlsl"], "runs a compute kernel"),
        ([CPU, "//TEST_INPUT: set scene = AccelerationStructure"], "ray tracing"),
    ],
)
def test_a_skip_gives_its_reason(read, lines, reason):
    (case,) = read(*lines, features=("half",))
    assert case.verdict == "skip"
    assert reason in case.reason


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("//TEST:COMPARE_COMPUTE -cpu", "k.slang:2: expected //TEST:COMMAND:arguments"),
        (f"{CPU} -fast", "k.slang:2: -fast is not a flag"),
        (f"{CPU} -profile", "k.slang:2: -profile needs a value"),
        (f"{CPU} -compute-dispatch 0,1,1", "k.slang:2: -compute-dispatch takes three positive counts"),
        ("//TEST:COMPARE_COMPUTE(filechek=A):-cpu", "k.slang:2: filechek is neither"),
    ],
)
def test_a_mistake_names_its_line(read, line, message):
    (case,) = read("", line)
    assert case.verdict == "error"
    assert message in case.reason


def test_disabled_lines_and_other_commands_take_an_index(read):
    files = {f"k.slang.{name}": "" for name in ("expected.txt", "1.expected.txt", "2.expected.txt")}
    lines = ["//DISABLE_TEST:SIMPLE:", "//DISABLED_TEST:SIMPLE:", "//TEST:SIMPLE:", CPU]
    assert read(*lines, files=files)[0].expectations[0].origin == "k.slang.2.expected.txt"
    assert read(*lines, backend="cuda")[0].expectations[0].origin == "k.slang.expected.txt"


def test_a_file_without_an_expectation_has_only_its_golden(read):
    assert read(CPU)[0].expectations == ()


def test_imports_and_includes_enter_the_hash(read):
    lines = [f"{CPU} -xslang -I$dirname/far", "import lib.gray_code;", "import remote;"]
    files = {
        "lib/gray-code.slang": '__include "part";',
        "lib/part.slang": '#include "n.h"',
        "far/remote.slang": "",
    }
    first, second = (read(*lines, files={**files, "lib/n.h": text})[0].kernel for text in "12")
    assert sorted(first.files) == sorted(["k.slang", "lib/n.h", *files])
    assert first.hash != second.hash


def test_a_bom_and_crlf_change_nothing(read):
    lines = [CPU, "//TEST_INPUT: ubuffer(data=[1]):out,name=o"]
    files = {"k.slang.expected.txt": "1\n"}
    clean = read(*lines, files=files)
    assert (
        read(*lines, files=files, encode=lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")) == clean
    )
    assert "UTF-8" in read(*lines, encode=lambda text: text.encode("utf-16"))[0].reason


def test_a_line_without_an_api_runs_where_no_line_names_the_backend(read):
    lines = [
        "//TEST:COMPARE_COMPUTE:-dx12 -DA",
        "//TEST:COMPARE_COMPUTE:-DB",
        "//DISABLE_TEST:COMPARE_COMPUTE:-vk",
    ]
    assert runs(read(*lines, backend="cpu")) == ["-DB"]
    assert runs(read(*lines, backend="cuda")) == ["-DB"]
    assert runs(read(*lines, backend="vulkan")) == []
    assert runs(read(*lines, f"{CPU} -DC", backend="cuda")) == ["-DC"]
    assert runs(read(*lines, ignore=True)) == ["-DA", "-DB"]


def test_each_enabled_line_has_a_case_or_is_named(tmp_path):
    lines = [
        CPU,
        "//TEST:COMPARE_COMPUTE:-mtl",
        "//TEST:SIMPLE(filecheck=A):-o k.slang-module",
        "//TEST:SIMPLE(filecheck=B):-o  k.slang-module",
        "//TEST:SIMPLE(filecheck=C):-r k.slang-module",
        "//DIAGNOSTIC_TEST:SIMPLE(diag=D):",
        "//TEST:REFLECTION:",
        "//DISABLE_TEST:REFLECTION:",
    ]
    (path := tmp_path / "k.slang").write_text("\n".join(lines))
    (module := tmp_path / "m.slang").write_text("int f();")
    plain = ReadContext(tmp_path, DeviceInfo("cpu", "", "", ""))
    chosen = ReadContext(tmp_path, plain.device, toolchain=ToolchainSpec("slangc", "/slangc"))

    assert runs(read_cases(path, plain)) == [""]
    assert [part.line for part in unchecked_parts(path, plain)] == [2, 3, 4, 5, 6, 7]
    compute, simple, skipped = read_cases(path, chosen)
    assert compute == read_cases(path, plain)[0]
    assert simple.variant == "SIMPLE -o k.slang-module"
    assert [expectation.prefix for expectation in simple.expectations] == ["A", "B"]
    assert "an earlier TEST line writes" in skipped.reason
    assert [(part.line, part.kind) for part in unchecked_parts(path, chosen)] == [
        (2, "line for another API"),
        (6, "SIMPLE line"),
        (7, "REFLECTION line"),
    ]
    assert [(part.line, part.kind) for part in unchecked_parts(module, plain)] == [(0, "file without a test")]


def test_what_a_running_case_leaves_out_is_named(tmp_path):
    lines = [
        "//TEST:COMPARE_COMPUTE(filecheck-buffer=A):-cpu",
        "//TEST:COMPARE_COMPUTE(filecheck-buffer=B):-cpu -render-features fp8",
        "//TEST(windows):SIMPLE(filecheck=C):-target hlsl",
        "//TEST:SIMPLE(filecheck=A,D):-target hlsl",
        "// A: 1",
        "// D-NEXT: 2",
        "// CHECK: 3",
        "  //TEST_INPUT: set x = 1",
    ]
    (path := tmp_path / "k.slang").write_text("\n".join(lines))
    (values := tmp_path / "k.slang.expected.txt").write_text("1")
    spec = ToolchainSpec("slangc", "/slangc")
    context = ReadContext(tmp_path, DeviceInfo("cpu", "", "", ""), toolchain=spec)
    assert [[e.prefix for e in case.expectations] for case in read_cases(path, context)] == [["A"], ["A"]]
    assert [(part.line, part.reason) for part in unchecked_parts(path, context)] == [
        (2, "it needs a device with fp8"),
        (3, "it is for a windows compiler"),
        (6, "no TEST line gives D to FileCheck"),
        (7, "no TEST line gives CHECK to FileCheck"),
        (0, "filecheck-buffer= takes its place"),
        (8, "it is indented"),
    ]
    path.write_text(CPU)
    assert unchecked_parts(path, context) == []
    values.write_text("\n")
    assert [(part.path, "empty" in part.reason) for part in unchecked_parts(path, context)] == [
        (values.name, True)
    ]


def test_a_repeated_option_is_an_error(read):
    (case,) = read("//TEST:COMPARE_COMPUTE(filecheck-buffer=A,filecheck-buffer=B):-cpu")
    assert (case.verdict, "repeats an option" in case.reason) == ("error", True)


def test_validation_is_waived_under_the_same_name_and_hash(read):
    (case,) = read(f"{CPU} -skip-spirv-validation")
    assert (case.variant, case.kernel.commands) == ("", (("-skip-spirv-validation",),))
    assert not any("skip" in option for option in case.kernel.options)
    (shared,) = read(f"{CPU} -skip-spirv-validation", CPU)
    assert shared.kernel.commands == ()
