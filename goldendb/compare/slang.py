"""Prints buffers as Slang's test runner does, and compares the text with what a test expects."""

import re
from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate, zip_longest

import ml_dtypes
import numpy as np

from goldendb.compare.filecheck import filecheck
from goldendb.model.case import Case
from goldendb.model.expectations import SlangcExpectation, SlangExpectation
from goldendb.model.outcome import Output

_FLOATS = {
    "float16": "half", "float32": "float", "float64": "double", "bfloat16": "bfloat16",
    "float8_e4m3fn": "float_e4m3", "float8_e5m2": "float_e5m2",
}  # fmt: skip
_TYPE_NAMES = _FLOATS | {"intp": "intptr_t", "uintp": "uintptr_t", "bool": "bool"}
_LEADING_NUMBER = re.compile(r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|nan)", re.IGNORECASE)
_STANDARD_OUTPUT = re.compile(r"standard output = \{\n(.*)\}", re.DOTALL)
_RESULT_CODE = re.compile(r"result code = (\S+)")
_SOURCE_ID = re.compile(r" DebugSource .*?(%\w+)$", re.MULTILINE)
_STRING = re.compile(r'^( *(%\w+) = OpString ")(?:\\.|[^"\\])*"', re.MULTILINE | re.DOTALL)
_FIRST_ERROR = re.compile(r"^.*\berror[\[ ]E?\d+.*", re.MULTILINE)
_RELATIVE_TOLERANCE = 0.0001


def check(expectation: SlangExpectation, case: Case, outputs: Mapping[str, Output], log: str) -> list[str]:
    """The messages of what is unmet. `log` is what the kernel printed."""
    if expectation.console:
        problem = _check_console(expectation, log)
    else:
        sections = {
            printed.buffer: print_buffer(
                outputs[printed.buffer].data.data, printed.scalar * expectation.typed
            )
            for printed in expectation.printed
        }
        if expectation.prefix is None:
            problem = _compare_lines(expectation.text.text, sections)
        else:
            text = "".join(f"{line}\n" for lines in sections.values() for line in lines)
            problem = filecheck(expectation.text.text, expectation.prefix, text)
    return [f"{expectation.origin}: {problem}"] if problem else []


def check_transcript(expectation: SlangcExpectation, transcript: str) -> list[str]:
    """The messages of what is unmet in slangc's status and output."""
    if expectation.hides_source:
        sources = set(_SOURCE_ID.findall(transcript))
        transcript = _STRING.sub(
            lambda found: f'{found[1]}\n"' if found[2] in sources else found[0], transcript
        )
    if expectation.prefix is not None:
        problem = filecheck(expectation.text.text, expectation.prefix, transcript)
    else:
        pairs = enumerate(zip_longest(expectation.text.text.splitlines(), transcript.splitlines()), 1)
        differences = (f"line {n} expects {a!r}, but slangc gave {b!r}" for n, (a, b) in pairs if a != b)
        problem = next(differences, None)
    if problem and (error := _FIRST_ERROR.search(transcript.partition("\nstandard output = {")[0])):
        problem += f"\nslangc reported: {error[0]}"
    return [f"{expectation.origin}: {problem}"] if problem else []


def print_buffer(data: bytes, scalar: str) -> list[str]:
    """One value a line. Without a scalar type, whole 32-bit words in hex."""
    header = [f"type: {_TYPE_NAMES.get(scalar, f'{scalar}_t')}"] if scalar else []
    in_hex = scalar in ("", "bool")
    dtype = np.dtype("uint32" if in_hex else getattr(ml_dtypes, scalar, scalar))
    values = np.frombuffer(data, dtype, len(data) // dtype.itemsize)
    if scalar not in _FLOATS:
        return header + [f"{value:X}" if in_hex else str(value) for value in values.tolist()]
    with np.errstate(invalid="ignore"):
        return header + [f"{value:f}" for value in values.astype(np.float64).tolist()]


def _check_console(expectation: SlangExpectation, log: str) -> str | None:
    if expectation.prefix is not None:
        warnings = expectation.warnings and f"{expectation.warnings}\n"
        text = f"result code = 0\nstandard error = {{\n{warnings}}}\nstandard output = {{\n{log}}}\n"
        return filecheck(expectation.text.text, expectation.prefix, text)
    wanted = _STANDARD_OUTPUT.search(expectation.text.text)
    if not wanted:
        return "it has no `standard output = {...}` section"
    if (status := _RESULT_CODE.match(expectation.text.text)) and status[1] != "0":
        return f"it expects the result code {status[1]}, but the kernel compiled and ran"
    return (
        None
        if wanted[1].strip() == log.strip()
        else f"expected {wanted[1]!r}, but the kernel printed {log!r}"
    )


def _compare_lines(text: str, sections: Mapping[str, list[str]]) -> str | None:
    """Lines after the last expected one are not looked at."""
    expected = [line.strip() for line in text.rstrip().splitlines()]
    actual = [line for lines in sections.values() for line in lines]
    floating = False
    for index, (wanted, found) in enumerate(zip(expected, actual, strict=False)):
        if is_header := found.startswith("type:"):
            floating = found.removeprefix("type: ") in _FLOATS.values()
        if not (_nearly_equal(wanted, found) if floating and not is_header else wanted == found):
            return f"line {index + 1} expects {wanted!r}, but {_place(index, sections)} is {found!r}"
    if len(actual) < len(expected):
        return f"it has {len(expected)} lines, but the `out` buffers print only {len(actual)}"
    return None


def _nearly_equal(wanted: str, found: str) -> bool:
    """Slang's runner would take any text that is no number for 0."""
    numbers = [float(match[0]) for text in (wanted or "0", found) if (match := _LEADING_NUMBER.match(text))]
    if len(numbers) < 2:
        return False
    a, b = numbers
    return a == b or (a != 0 and b != 0 and abs(a - b) < _RELATIVE_TOLERANCE * (abs(a) + abs(b)))


def _place(index: int, sections: Mapping[str, list[str]]) -> str:
    starts = [0, *accumulate(map(len, sections.values()))]
    position = bisect_right(starts, index) - 1
    name, lines = list(sections.items())[position]
    value = index - starts[position] - lines[0].startswith("type:")
    return f"the header of {name}" if value < 0 else f"value {value} of {name}"
