"""How buffers are printed, and what the printed text must match."""

import numpy as np
import pytest

from goldendb.compare.slang import check, check_transcript, print_buffer
from goldendb.model.blob import Blob
from goldendb.model.expectations import Printed, SlangcExpectation, SlangExpectation
from goldendb.model.outcome import Output


def unmet(text, *buffers, prefix=None, typed=True):
    """Each buffer is an array, and prints under its dtype."""
    outputs = {
        f"b{n}": Output(f"b{n}", "uint8", (a.nbytes,), Blob(a.tobytes())) for n, a in enumerate(buffers)
    }
    printed = tuple(Printed(name, array.dtype.name) for name, array in zip(outputs, buffers, strict=True))
    return check(SlangExpectation(printed, Blob(text.encode()), "want", prefix, typed), None, outputs, "")


@pytest.mark.parametrize(
    ("data", "scalar", "lines"),
    [
        ("2a000000 0000803f ff", "", ["2A", "3F800000"]),
        ("ff7f", "int8", ["type: int8_t", "-1", "127"]),
        ("ffffffffffffffff", "uintp", ["type: uintptr_t", "18446744073709551615"]),
        ("003e 00fc", "float16", ["type: half", "1.500000", "-inf"]),
        ("c03f", "bfloat16", ["type: bfloat16", "1.500000"]),
        ("3c", "float8_e4m3fn", ["type: float_e4m3", "1.500000"]),
        ("01000100", "bool", ["type: bool", "10001"]),
    ],
)
def test_printing(data, scalar, lines):
    assert print_buffer(bytes.fromhex(data), scalar) == lines


@pytest.mark.parametrize(
    ("expected", "value", "matches"),
    [
        ("1.0001", 1, True),
        ("1.0003", 1, False),
        ("0", 1e-7, True),
        ("0", 1e-6, False),
        ("2.5 // a note", 2.5, True),
        ("inf", np.inf, True),
        ("nan", np.nan, False),
        ("zero", 0, False),
    ],
)
def test_floats_match_within_a_relative_tolerance(expected, value, matches):
    assert (unmet(f"type: float\n{expected}\n", np.float32([value])) == []) is matches


def test_extra_output_is_ignored_but_too_little_fails():
    assert unmet("A\r\n\r\n", np.int32([10, 11]), typed=False) == []
    assert unmet("A\nB\n", np.int32([10]), typed=False) == [
        "want: it has 2 lines, but the `out` buffers print only 1"
    ]


def test_a_mismatch_names_the_line_and_the_buffer():
    buffers = np.int32([1]), np.uint32([2, 3])
    assert unmet("type: int32_t\n1\ntype: uint32_t\n2\n4", *buffers) == [
        "want: line 5 expects '4', but value 1 of b1 is '3'"
    ]
    assert "the header of b0" in unmet("type: float", *buffers)[0]


def test_filecheck_sees_the_same_text():
    assert unmet("// A: 1.5\n// A-NEXT: 2.0", np.float32([1.5, 2]), prefix="A") == []
    assert unmet("// A: 2.0\n// A: 1.5", np.float32([1.5, 2]), prefix="A") != []


@pytest.mark.parametrize(
    ("text", "prefix"), [("// A: hello", "A"), ("standard output = {\nhello\n}\n", None)]
)
def test_console_output(text, prefix):
    expectation = SlangExpectation((), Blob(text.encode()), "want", prefix, console=True)
    assert check(expectation, None, {}, "hello\n") == []
    assert check(expectation, None, {}, "goodbye\n") != []


def test_a_kernel_that_runs_misses_another_result_code():
    expected = Blob(b"result code = 1\nstandard output = {\n}\n")
    assert "result code 1" in check(SlangExpectation((), expected, "want", console=True), None, {}, "")[0]


def test_patterns_do_not_match_themselves_in_the_source_that_spirv_embeds():
    source = "// CHECK: OpKill"
    transcript = f'%1 = OpString "int \\"a\\";\n{source}\n"\n%2 = OpString "k.slang"\n'
    transcript += "%4 = OpExtInst %void %3 DebugSource %2 %1\n"

    def unmet(patterns, hides_source):
        expectation = SlangcExpectation(Blob(patterns.encode()), "k.slang", "CHECK", hides_source)
        return check_transcript(expectation, transcript)

    assert unmet(source, hides_source=True)
    assert not unmet(source, hides_source=False)
    assert not unmet('// CHECK: OpString "k.slang"', hides_source=True)


def test_slangcs_whole_output_must_be_as_expected():
    expectation = SlangcExpectation(Blob(b"result code = 0\n"), "k.slang.expected")
    assert check_transcript(expectation, "result code = 0\n") == []
    assert check_transcript(expectation, "result code = 0\nmore\n")
