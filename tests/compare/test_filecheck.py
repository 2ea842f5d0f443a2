"""The outcomes are those that LLVM's FileCheck manual describes."""

import pytest

from goldendb.compare.filecheck import filecheck


@pytest.mark.parametrize(
    ("patterns", "text", "failing_line"),
    [
        ("C: 1\nC: 2", "10 20", None),
        ("C: 2\nC: 1", "1 2", 2),
        ("C:   a \t b  \r\n", "a   b\r\n", None),
        ("C: A", "a", 1),
        ("C: a\nC-NEXT: b", "a\nb", None),
        ("C: a\nC-NEXT: b", "a\n\nb", 2),
        ("C: a\nC-NEXT: b", "a b\nb", 2),
        ("C-NEXT: a", "\na", 1),
        ("C: a\nC-SAME: b", "a b", None),
        ("C: a\nC-SAME: b", "a\nb", 2),
        ("C: a\nC-EMPTY:\nC-NEXT: b", "a\n\nb", None),
        ("C: a\nC-EMPTY:", "a\nb\n\n", 2),
        ("C-COUNT-3: x", "x x\nx", None),
        ("C-COUNT-3: x", "x x", 1),
        ("C-COUNT-0: x", "x", 1),
        ("C: a\nC-NOT: x\nC: b", "x a b x", None),
        ("C: a\nC-NOT: x\nC: b", "a x b", 2),
        ("C: a\nC-NOT: x", "a x", 2),
        ("C-DAG: b\nC-DAG: a\nC: c", "a b c", None),
        ("C-DAG: b\nC-DAG: a\nC: c", "a c b", 3),
        ("C-DAG: a\nC-DAG: a", "a", 2),
        ("C-DAG: a\nC-NOT: x\nC-DAG: b", "b a", 3),
        ("C-LABEL: one\nC: x\nC-LABEL: two", "one two x", 2),
        ("C-LABEL: one\nC: x\nC-LABEL: two\nC: y", "one x two y", None),
        ("C: {{^}}1{{$}}", "10\n1\n", None),
        ("C: {{^}}1{{$}}", "10\n", 1),
        ("C: a{{[[:digit:]]{2}}}.", "a12.", None),
        ("C: a{{[^x]*}}b", "a\nb", 1),
        (r"C: {{\d}}", "1", 1),
        ("C: {{(}}", "(", 1),
        ("C: {{a", "{{a", 1),
        ("C: [[R:r[0-9]+]] =\nC: use [[R]]", "r7 = 1\nuse r7", None),
        ("C: [[R:r[0-9]]] =\nC: use [[R]]", "r7 = 1\nuse r8", 2),
        ("C: [[X:.]][[X]]", "ab cc", None),
        ("C: [[X]]", "x", 1),
        ("C: [[#N:]]\nC: [[#%X,N+1]] [[@LINE]]", "9\nA 2", None),
        ("C{LITERAL}: [[1]] {{x}}", "[[1]] {{x}}", None),
        ("XC: no\nX-C: no\nC-HLSL: no\nCOM: C: no\n// RUN: x C: no\nC: a", "a", None),
        ("C: a\nC:", "a", 2),
        ("C: a\nC-NEXT-NOT: b", "a", 2),
    ],
)
def test_matching(patterns, text, failing_line):
    message = filecheck(patterns, "C", text)
    assert (message and int(message.split(":")[0].removeprefix("line "))) == failing_line


def test_a_file_without_directives_fails():
    assert "no `BUF:` line" in filecheck("CHECK: 1", "BUF", "1")


def test_a_miss_quotes_the_output():
    message = filecheck("C: 1\nC: 3", "C", "1\n2\n")
    assert message == "line 2: `C: 3` matches nothing from output line 2 (`2`)"
