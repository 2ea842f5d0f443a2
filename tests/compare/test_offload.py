import numpy as np
import pytest

from goldendb.compare.offload import check, passes
from goldendb.compare.offload_printing import FinalBuffer, print_failure, print_pipeline
from goldendb.model.blob import Blob
from goldendb.model.expectations import OffloadExpectation, PipelineBuffer, ResultRule


def ulp(limit, **more):
    return ResultRule("R", "BufferFloatULP", "A", "E", ulp=limit, **more)


def epsilon(limit):
    return ResultRule("R", "BufferFloatEpsilon", "A", "E", epsilon=limit)


def declared(name, format, *members, **more):
    return PipelineBuffer(name, format, tuple((None, Blob(member.tobytes())) for member in members), **more)


def final(buffer, counters=()):
    return FinalBuffer(buffer, [blob.data for _, blob in buffer.members], list(counters))


@pytest.mark.parametrize(
    ("rule", "width", "actual", "expected", "passed"),
    [
        (ulp(0), 4, 0x80000000, 0, True),
        (ulp(0), 4, 0xFFC00001, 0x7FC00000, True),
        (ulp(9), 4, 0x7F800001, 0x7F800000, False),
        (ulp(1), 4, 0x7F800000, 0x7F7FFFFF, True),
        (ulp(2), 4, 0x3F800000, 0x3F800002, True),
        (ulp(2), 4, 0x3F800003, 0x3F800000, False),
        (ulp(1000), 4, 0x80000001, 1, False),
        (ulp(0), 4, 0, 0x100, True),
        (ulp(0), 4, 0x80000000, 0x100, False),
        (ulp(0, any_denormal=False), 4, 0, 0x100, False),
        (ulp(0), 8, 0, 0x100, True),
        (ulp(1), 8, 0x3FF0000000000002, 0x3FF0000000000000, False),
        (ulp(0), 2, 0, 0x10, False),
        (ulp(3), 2, 0x8001, 1, True),
        (ulp(2), 2, 0x8001, 1, False),
        (ulp(0, zero_tolerance=0.5), 4, 0xBE800000, 0x3E800000, True),  # -0.25 and 0.25
        (ulp(1 << 30, zero_tolerance=0.5), 4, 0x3E800000, 0x3F800000, False),  # 0.25 and 1
        (epsilon(0.5), 4, 0x3FC00000, 0x3F800000, False),  # 1.5 and 1
        (epsilon(0.5), 4, 0x3FBFFFFF, 0x3F800000, True),
        (epsilon(0.5), 2, 0x3DFF, 0x3C00, True),
    ],
)
def test_float_rules(rule, width, actual, expected, passed):
    sides = (np.array([bits], f"u{width}").view(f"f{width}") for bits in (actual, expected))
    assert passes(rule, *sides).tolist() == [passed]


def unmet(actual, expected, **more):
    rule = ResultRule("Sum", "BufferExact", "A", "E")
    return check(OffloadExpectation((actual, expected), (rule,), **more), None, {}, "")


def test_exact_compares_bytes_whatever_the_formats():
    actual = declared("A", "Float32", np.float32([1, -0.0]))
    assert unmet(actual, declared("E", "Hex32", np.uint32([0x3F800000, 1 << 31]))) == []
    assert unmet(actual, declared("E", "Float32", np.float32([1, 0]))) == [
        "Sum: 1 of 2 elements differ in their bits; A[1] is -0.0 (0x80000000), but E[1] is 0.0 (0x0)"
    ]
    assert "2 x 4 bytes" in unmet(actual, declared("E", "Float32", np.float32([1]), np.float32([-0.0])))[0]


def test_a_negative_test_must_fail_as_it_says():
    one, two = declared("A", "Int32", np.int32([1])), declared("E", "Int32", np.int32([2]))
    assert unmet(one, two, must_fail=True, patterns=Blob(b"CHECK: Test failed: Sum")) == []
    assert unmet(one, two, must_fail=True, patterns=Blob(b"CHECK: Test failed: Other")) != []
    assert "`not`" in unmet(one, declared("E", "Int32", np.int32([1])), must_fail=True)[0]


def test_printed_buffers():
    counted = final(declared("N", "Int32", np.arange(-1000, -990, dtype=np.int32), stride=4), [7])
    rows = np.float32([0.1, 1234567]), np.uint32([1 << 31, 0xFFC00000]).view(np.float32)
    array = final(declared("F", "Float32", *rows, channels=2), [1, 2])
    halves = final(declared("H", "Float16", np.float16([1, 0, -2]), extent=(2, 1, 1), mips=2))
    lines = print_pipeline(OffloadExpectation(), [counted, array, halves]).splitlines()
    assert [line for line in lines if not line.endswith(":          0") and "     0" not in line] == [
        "---",
        "Buffers:",
        "  - Name:            N",
        "    Format:          Int32",
        "    Stride:          4",
        "    Counter:         7",
        "    Data:            [ -1000, -999, -998, -997, -996, -995, -994, -993, ",
        "                       -992, -991 ]",
        "    OutputProps:",
        "  - Name:            F",
        "    Format:          Float32",
        "    Channels:        2",
        "    ArraySize:       2",
        "    Counters:        [ 1, 2 ]",
        "    Data:",
        "      - [ 0.1, 1.23457e+06 ]",
        "      - [ -0, -nan ]",
        "    OutputProps:",
        "  - Name:            H",
        "    Format:          Float16",
        "    Data:            [ 0x3C00, 0x0, 0xC000 ]",
        "    OutputProps:",
        "      Height:          1",
        "      Width:           2",
        "      Depth:           1",
        "      MipLevels:       2",
        "...",
    ]


def test_printed_failure():
    actual, expected = (
        final(declared(n, "Float32", np.float32([v, 0]))) for n, v in (("A", 0.5), ("E", 0.25))
    )
    lines = print_failure(ulp(3), actual, expected).splitlines()
    assert lines[:6] == [
        "Test failed: R",
        "Comparison Rule: BufferFloatULP",
        "ULP: 3",
        "Expected:",
        "---",
        "Name:            E",
    ]
    assert lines[-4:] == [
        "Full Hex representation of Expected Buffer Values:",
        "[ 0x3e800000, 0x0 ]",
        "Full Hex representation of Actual Buffer Values:",
        "[ 0x3f000000, 0x0 ]",
    ]
