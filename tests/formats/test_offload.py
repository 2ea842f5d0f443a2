import struct

import pytest

from goldendb.formats import read_cases, unchecked_parts
from goldendb.formats.context import ReadContext
from goldendb.formats.offload.conditions import true_names
from goldendb.formats.offload.scalars import encode
from goldendb.model.blob import fingerprint
from goldendb.model.build import ToolchainSpec
from goldendb.model.case import Fill
from goldendb.model.device import DeviceInfo

SOURCE = """\
#--- source.hlsl
RWStructuredBuffer<int> Out : register(u0);
[numthreads(1, 1, 1)] void main() { Out[0] = 1; }
"""
PIPELINE = """\
//--- pipeline.yaml
---
Shaders: [{Stage: Compute, Entry: main}]
Buffers:
  - {Name: Out, Format: Int32, Data: [1, 2]}
DescriptorSets:
  - Resources:
    - {Name: Out, Kind: RWStructuredBuffer, DirectXBinding: {Register: 0, Space: 0}}
...
"""
RUN = """\
#--- end
# RUN: split-file %s %t
# RUN: %dxc_target -T cs_6_0 -Fo %t.o %t/source.hlsl
# RUN: %offloader %t/pipeline.yaml %t.o
"""
TEST = SOURCE + PIPELINE + RUN
CPU = DeviceInfo("cpu", "x86_64", "", "", ("double",))
LAVAPIPE = DeviceInfo("vulkan", "10005-0000", "", "", ("half", "VK_KHR_shader_clock"))


@pytest.fixture
def read(tmp_path):
    def read(text, device=CPU, ignore_conditions=False, kind=None):
        path = tmp_path / "a.test"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        toolchain = kind and ToolchainSpec(kind)
        return read_cases(path, ReadContext(tmp_path, device, ignore_conditions, toolchain=toolchain))

    return read


def edited(old, new):
    assert old in TEST
    return TEST.replace(old, new)


@pytest.mark.parametrize(
    ("text", "format", "bits"),
    [
        ("nan", "Float32", 0x7FC00000),
        ("-nan", "Float32", 0xFFC00000),
        ("-Inf", "Float32", 0xFF800000),
        ("-0", "Float32", 0x80000000),
        ("1e3", "Float32", 0x447A0000),
        ("0x1.8p-3", "Float32", 0x3E400000),
        ("0x10", "Float32", 0x41800000),
        ("1e39", "Float32", 0x7F800000),
        # Just above 1 + 2**-24, which is halfway between two floats and is itself a double.
        ("1.00000005960464477539062500001", "Float32", 0x3F800001),
        ("1.000000059604644775390625", "Float32", 0x3F800000),
        ("0x10", "Float64", 0x4030000000000000),
        ("1", "Float16", 1),
        ("010", "Int32", 8),
        ("0o17", "Int32", 15),
        ("0b101", "Hex8", 5),
        ("0XfF", "UInt16", 255),
        ("-0x80000000", "Int32", 0x80000000),
    ],
)
def test_scalars(text, format, bits):
    assert int.from_bytes(encode(text, format), "little") == bits


@pytest.mark.parametrize(
    "case",
    [
        ".inf Float32",
        "1.0f Float32",
        "1_0 Float32",
        "1.0 Float16",
        "0xFFFFFFFF Int32",
        "-1 UInt32",
        "+1 Int32",
        "08 Int32",
        "true Bool",
        "256 Hex8",
    ],
)
def test_refused_scalars(case):
    with pytest.raises(ValueError, match=r"is not|is outside"):
        encode(*case.split())


@pytest.mark.parametrize("data", ["[1, 2,]", "[1,, 2]", "[1,\t2]", "[1, # one, two,\n      , 2]"])
def test_lists_as_llvm_reads_them(read, data):
    (case,) = read(edited("[1, 2]", data))
    assert case.buffer("Out").contents.data.data == struct.pack("<2i", 1, 2)


def test_line_ends_a_bom_and_comments_change_nothing(read):
    assert read(b"\xef\xbb\xbf" + TEST.replace("\n", "\r\n").encode()) == read(TEST)
    assert read(f"Prose, café.\n{SOURCE}{PIPELINE}{RUN.replace('#--- end', '')}") == read(TEST)


def test_a_fill_repeats_a_scalar_in_each_member(read):
    (case,) = read(edited("Data: [1, 2]", "ArraySize: 2, FillSize: 12, FillValue: -2"))
    fill = Fill(b"\xfe\xff\xff\xff")
    assert [(b.name, b.shape, b.contents) for b in case.buffers] == [
        ("Out[0]", (3,), fill),
        ("Out[1]", (3,), fill),
    ]


def test_older_spellings(read):
    oldest = """\
#--- pipeline.yaml
DispatchSize: [2, 3, 4]
DescriptorSets:
  - Resources:
    - {Access: ReadWrite, Format: Int32, RawSize: 4, ZeroInitSize: 8, DirectXBinding: {Register: 5, Space: 1}}
#--- end
# RUN: split-file %s %t
# RUN: %if DirectX %{ dxc -T cs_6_0 -Fo %t.dxil %t/source.hlsl %}
# RUN: %if DirectX %{ %gpu-exec %t/pipeline.yaml %t.dxil %}
# RUN: %if Vulkan %{ dxc -T cs_6_0 -spirv -Fo %t.spv %t/source.hlsl %}
# RUN: %if Vulkan %{ %gpu-exec %t/pipeline.yaml %t.spv %}
"""
    (case,) = read(SOURCE + oldest)
    (register,) = case.bindings.registers
    assert case.launches[0].grid == (2, 3, 4)
    assert (register.letter, register.number, register.space, register.members[0].stride) == ("u", 5, 1, 4)
    assert case.buffers[0].size == 8
    assert read(edited("Entry: main", "Entry: main, DispatchSize: [5, 1, 1]"))[0].launches[0].grid == (
        5,
        1,
        1,
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Format: Int32", "Fromat: Int32", "a.test:8: unknown key 'Fromat'. Did you mean 'Format'?"),
        ("Int32", "int32", "a.test:8: unknown Format 'int32'. Did you mean 'Int32'?"),
        ("[1, 2]", "[1, 2.5]", "a.test:8: Data: `2.5` is not an integer"),
        ("[1, 2]", "[1, 2", "invalid YAML"),
        ("[1, 2]", "[" * 50 + "]" * 50, "nested this deeply"),
        ("[1, 2]", "[]", "is empty"),
        ("[1, 2]", "7", "Data must be a list"),
        ("[1, 2]", "[1], FillSize: 4", "both Data and FillSize"),
        ("[1, 2]", "[1], FillValue: 4", "without 'FillSize'"),
        ("[1, 2]", "[[1], [1, 2]], ArraySize: 2", "2 lists of one length"),
        ("[1, 2]", "[1], Channels: 2, Stride: 8", "both Stride and Channels"),
        (
            "[1, 2]",
            "[1], OutputProps: {Width: 2, Height: 1, Depth: 1}",
            "size (4) does not match OutputProps",
        ),
        ("Data: [1, 2]", "FillSize: 4000000000", "exceeds the limit"),
        ("{Name: Out, Kind", "{Name: Typo, Kind", "a.test:11: Referenced buffer Typo not found"),
        (", DirectXBinding: {Register: 0, Space: 0}", "", "missing required key 'DirectXBinding'"),
        ("%t/source.hlsl", "%t/other.hlsl", "no line `#--- other.hlsl`"),
        ("yaml %t.o", "yaml %t.obj", "no earlier RUN line compiles %t.obj"),
        ("cs_6_0", "ps_6_0", "one object for each of Compute"),
        ("#--- end", "#--- source.hlsl", "already a section"),
        ("#--- end", "#--- end\n# REQUIRES: Half &&", "a.test:14: cannot read the condition"),
    ],
)
def test_errors_say_where_and_what(read, old, new, message):
    (case,) = read(edited(old, new))
    assert case.verdict == "error"
    assert message in case.reason


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("split-file %s %t", "split-file %s %t; touch x", "`split-file %s %t; touch x`"),
        ("-T cs_6_0", "-T cs_6_0 -fnew-idea", "-fnew-idea"),
        ("yaml %t.o", "yaml %t.o | grep 1", "| grep 1`"),
        ("Stage: Compute", "Stage: Hull", "tessellation"),
        ("Stage: Compute", "Stage: Geometry", "geometry"),
        ("Stage: Compute", "Stage: Mesh", "mesh"),
        ("Stage: Compute", "Stage: RayGeneration", "ray-tracing"),
    ],
)
def test_skips_give_their_reason(read, old, new, reason):
    (case,) = read(edited(old, new))
    assert case.verdict == "skip"
    assert reason in case.reason


@pytest.mark.parametrize(
    ("condition", "on_cpu", "on_lavapipe"),
    [
        ("REQUIRES: Half", "skip", "run"),
        ("REQUIRES: Double, SM_6_6", "run", "skip"),
        ("REQUIRES: VK_KHR_shader_clock", "skip", "run"),
        ("REQUIRES: DXC || Clang", "skip", "skip"),
        ("REQUIRES: Double || Half && Metal", "run", "skip"),
        ("REQUIRES: (Double || Half) && !Vulkan", "run", "skip"),
        ("UNSUPPORTED: Metal, Lavapipe", "run", "skip"),
        ("XFAIL: Clang", "run", "run"),
        ("XFAIL: !DXC && Vulkan", "run", "xfail"),
        ("XFAIL: *\n# UNSUPPORTED: Vulkan", "xfail", "skip"),
    ],
)
def test_conditions(read, condition, on_cpu, on_lavapipe):
    def fate(device, ignore=False):
        (case,) = read(f"{TEST}# {condition}\n", device, ignore)
        return getattr(case, "verdict", None) or ("xfail" if case.xfail else "run")

    assert (fate(CPU), fate(LAVAPIPE), fate(CPU, ignore=True)) == (on_cpu, on_lavapipe, "run")


def test_conditional_text_and_continued_lines(read):
    text = edited("-T cs_6_0", "-T cs_6_0 %if Vulkan %{ -DA=1 %} %else %{ -D B %} \\\n# RUN: -Zpr")
    assert read(text, LAVAPIPE)[0].kernel.options == ("-DA=1", "-Zpr")
    assert read(text, CPU)[0].kernel.options == ("-DB", "-Zpr")


def test_each_pipeline_is_a_case_named_for_its_section(read):
    second = PIPELINE.replace("pipeline.yaml", "second.yaml")
    cases = read(f"{SOURCE}{PIPELINE}{second}{RUN}# RUN: %offloader %t/second.yaml %t.o\n")
    assert [case.name for case in cases] == ["a.test[pipeline.yaml]", "a.test[second.yaml]"]


def test_an_absent_picture_leaves_the_golden_as_the_check(read):
    text = edited("yaml %t.o", "yaml %t.o -r Out -o %t/out.png")
    text += "# REQUIRES: goldenimage\n# RUN: imgdiff %t/out.png %goldenimage_dir/a.png -rules %t/rules.yaml\n"
    (case,) = read(text)
    assert (case.expectations, case.buffer("Out").is_output) == ((), True)


def test_root_parameters_take_registers_from_the_signature(read):
    signature = (
        '#define RS "DescriptorTable(UAV(u0)), " \\\n "RootConstants(num32BitConstants=2, b3, space=1)"\n'
    )
    settings = (
        "RuntimeSettings: {DirectX: {RootParameters: [{Kind: DescriptorTable}, {Kind: Constant, Name: Out}]}}"
    )
    (case,) = read(
        edited("[numthreads", f"{signature}[numthreads").replace("Buffers:", f"{settings}\nBuffers:")
    )
    assert [(r.letter, r.number, r.space) for r in case.bindings.registers] == [("b", 3, 1), ("u", 0, 0)]


def test_only_the_shader_enters_the_kernel_hash(read):
    def hash_of(text):
        return read(text)[0].kernel.hash

    including = edited("RWStructuredBuffer<int>", '#include "h.h"\nRWStructuredBuffer<int>')
    assert hash_of(edited("[1, 2]", "[3]")) == hash_of(f"Prose.\n{TEST}") == hash_of(TEST)
    assert hash_of(f"#--- h.h\nint a;\n{including}") != hash_of(f"#--- h.h\nint b;\n{including}")


def test_files_of_other_tools_are_passed_over(read):
    assert read("jobs: {build: {}}\n") == read("; RUN: opt %s | FileCheck %s\n") == read(b"\xff\x00") == []
    assert "UTF-8" in read(TEST.encode("utf-16"))[0].reason


@pytest.mark.parametrize(
    ("name", "kinds"),
    [("Slang", [None, "slangc"]), ("Clang", ["clang"]), ("DXC", ["dxc"]), ("Clang-Vulkan", ["clang"])],
)
def test_conditions_name_the_chosen_compiler(read, name, kinds):
    text = f"{TEST}# XFAIL: {name}\n"
    assert [k for k in (None, "slangc", "clang", "dxc") if read(text, LAVAPIPE, kind=k)[0].xfail] == kinds


@pytest.mark.parametrize(
    ("condition", "subject"),
    [
        ("REQUIRES: Vulkan && Double", "device"),
        ("REQUIRES: DXC", "compiler"),
        ("UNSUPPORTED: Intel || !DirectX", "backend"),
        ("UNSUPPORTED: Slang && Lavapipe", "compiler and device"),
    ],
)
def test_a_condition_says_what_it_rules_out(read, condition, subject):
    assert (
        read(f"{TEST}# {condition}\n", LAVAPIPE)[0].reason == f"{condition}, which rules out this {subject}"
    )


def test_a_real_compiler_gets_the_line_as_it_is_written(read):
    text = "#--- inc/h.h\n" + edited("-T cs_6_0", "-T cs_6_0 -HV 202x -fvk-b-shift 1 0 -I %t/inc")
    (case,) = read(text, LAVAPIPE, kind="clang")
    assert " ".join(*case.kernel.commands) == "-T cs_6_0 -HV 202x -fvk-b-shift 1 0 -I inc source.hlsl"
    assert "inc/h.h" in case.kernel.files
    assert "cannot give `-fvk-b-shift 1 0 -I %t/inc` to Slang" in read(text, LAVAPIPE)[0].reason
    (piped,) = read(edited("%t/source.hlsl", "%t/source.hlsl 2>&1 | grep x"), LAVAPIPE, kind="clang")
    assert "does not understand this RUN line" in piped.reason


def test_every_compile_line_is_in_a_case_whatever_the_toolchain(read):
    text = TEST + (
        "# RUN: %dxc_target -T cs_6_0 -E other -Fo %t.o %t/source.hlsl\n"  # which the next line overwrites
        "# RUN: %dxc_target -T cs_6_0 -HV 202x -Fo %t.o %t/source.hlsl\n"
        "# RUN: %offloader %t/pipeline.yaml %t.o\n"
    )
    cases = read(text, LAVAPIPE)
    assert cases == read(text, LAVAPIPE, kind="clang")
    assert [(case.variant, case.kernel.entries, len(case.launches)) for case in cases] == [
        ("", ("main",), 1),
        ("pipeline.yaml -T cs_6_0 -HV 202x source.hlsl", ("main",), 1),
        ("compile -T cs_6_0 -E other source.hlsl", ("other",), 0),
    ]


def test_the_kernel_hash_and_the_inputs_are_those_of_release_0_1(read):
    text = edited("Space: 0}", "Space: 0}, VulkanBinding: {Binding: 4}").replace("-T", "-HV 2021 -Zpr -T")
    (case,) = read(text, LAVAPIPE, kind="clang")
    assert (case.kernel.hash[:16], fingerprint(case.bindings.as_input)[:16]) == (
        "10bb2fe16c5ba39d",
        "1af3b0ed285b81da",
    )


def test_an_early_file_is_bound_by_position(read):
    second = "    - {Name: Out, Kind: StructuredBuffer, DirectXBinding: {Register: 7, Space: 0}}\n..."
    text = edited("...", second)
    early = text.replace("Entry: main", "Entry: main, DispatchSize: [1, 1, 1]")
    assert [[one.binding for one in read(t)[0].bindings.vulkan] for t in (early, text)] == [
        [0, 1],
        [None] * 2,
    ]


def test_what_no_case_stands_for_is_named(tmp_path):
    def unchecked(name, text):
        (tmp_path / name).write_text(text)
        return [
            (part.line, part.kind) for part in unchecked_parts(tmp_path / name, ReadContext(tmp_path, CPU))
        ]

    more = (
        "# RUN: imgdiff %t/out.png %goldenimage_dir/a.png\n"
        "# RUN: %if DirectX %{ %offloader %t/pipeline.yaml %t.o %}\n"
        "# CHECK: Data: [ 5 ]\n"
    )
    assert unchecked("a.test", TEST + more) == [(17, "picture"), (18, "RUN line"), (19, "CHECK line")]
    assert unchecked("a.test", f"{TEST[:-1]} | FileCheck %s\n# CHECK: Data\n") == []
    other = "| FileCheck %s %if DirectX %{ --check-prefix=DX %}\n# CHECK: Data\n# DX-NEXT: 1\n"
    assert unchecked("a.test", f"{TEST[:-1]} {other}") == [(18, "CHECK line")]
    assert unchecked("a.test", edited("...", "...\nResults: []")) == [(13, "YAML key")]
    assert unchecked("a.test", "; RUN: opt %s\n") == [(0, ".test file")]
    assert unchecked("ci.yaml", "jobs: {}\n") == []


def test_a_command_after_imgdiff_is_not_dropped(read):
    (case,) = read(f"{TEST}# RUN: imgdiff %t/a.png %goldenimage_dir/a.png && false\n")
    assert case.verdict == "skip"


def test_clang_needs_the_pipelines_entry(read):
    (case,) = read(edited("Entry: main", "Entry: other"), LAVAPIPE, kind="clang")
    assert "Entry is other, but line 15 compiles main" in case.reason


@pytest.mark.parametrize(
    ("backend", "features", "names"),
    [
        ("vulkan", ("atomic-int64", "shaderBufferInt64Atomics"), {"VulkanInt64BufferAtomics"}),
        ("vulkan", ("shaderSharedInt64Atomics",), {"Int64GroupSharedAtomics"}),
        ("vulkan", ("shaderImageInt64Atomics",), {"Int64TypedResourceAtomics"}),
        (
            "cuda",
            ("atomic-int64",),
            {"VulkanInt64BufferAtomics", "Int64GroupSharedAtomics", "Int64TypedResourceAtomics"},
        ),
    ],
)
def test_each_kind_of_wide_atomics_follows_its_feature(backend, features, names):
    found = true_names(DeviceInfo(backend, "", "", "", features), "Slang")
    assert {name for name in found if name.endswith("Atomics")} == names
