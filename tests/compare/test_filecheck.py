"""The outcomes are those of LLVM 22's FileCheck."""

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
        ("C: a\nC-EMPTY:\n", "a\n", None),
        ("C: a\nC-EMPTY:\n", "a", 2),
        ("C: a\nC-EMPTY:\nC-EMPTY:\n", "a\n", 3),
        ("C: a\nC-EMPTY:\nC-LABEL: b", "a\nb", 2),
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
        ("C: a{{[[:digit:]]{2}}}.", "a12.", None),  # LLVM would end the expression a brace early
        ("C: a{{[^x]*}}b", "a\nb", 1),
        (r"C: {{\d}}", "1", 1),
        ("C: {{(}}", "(", 1),
        ("C: {{a", "{{a", 1),
        ("C: [[R:r[0-9]+]] =\nC: use [[R]]", "r7 = 1\nuse r7", None),
        ("C: [[R:r[0-9]]] =\nC: use [[R]]", "r7 = 1\nuse r8", 2),
        ("C: [[X:.]][[X]]", "ab cc", None),
        ("C: [[X]]", "x", 1),
        ("C: [[#N:]]\nC: [[#%X,N+1]] [[@LINE]]", "9\nA 2", None),
        ("C: [[#%x,A:]]\nC: <[[#A]]>", "1f <1f>", None),
        ("C: [[#%x,A:]]\nC: <[[#A]]>", "1f <31>", 2),
        ("C: [[#%X,A:]]\nC: <[[#A+1]]>", "1E <1F>", None),
        ("C: [[#%x,A:]]\nC: <[[#%u,A]]>", "1f <31>", None),
        ("C: [[#%x,A:]]\nC-NOT: <[[#A]]>", "1f <1f>", 2),
        ("C: [[#%x,A:]]\nC: <[[#B:A+1]]>\nC: <[[#B+1]]>", "9 <a> <b>", None),
        ("C: [[#%#.4x,A:]]\nC: <[[#A+1]]>", "0x00ff <0x0100>", None),
        ("C: <[[#%.3u,]]>", "<12> <0123>", 1),
        ("C: [[#%x,A:]] [[#B:]]\nC: [[#A+B]]", "1 2 3", 2),
        ("C: [[#%x,A:]] [[#B:]]\nC: [[#%u,A+B]]", "1 2 3", None),
        ("C: [[#%x,A:]]\nC: [[#A:]]", "1 2", 2),
        ("C: [[#%d,A:]]\nC: <[[#A-2]]>", "1 <-1>", None),
        ("C: [[#A:]]\nC: <[[#A-2]]>", "1 <-1>", 2),
        ("C: [[#A:]]\nC: [[#A:]] [[#A]]", "1 2 1", None),
        ("C: [[#A:]] [[#A]]", "1 1", 1),
        ("C: [[#A:]]\nC: [[A]]", "1 1", 2),
        ("C: [[A:.]]\nC: [[#A]]", "1 1", 2),
        ("C: <[[#%d, == div(-7, 2) - (1 + 010)]]>", "<-12>", None),
        ("C: <[[#mul(0x10, min(2, 3))]]>", "<32>", None),
        ("C: [[#div(1, 0)]]", "0", 1),
        ("C: [[#1 +]]", "1", 1),
        ("C: [[#(1]]", "1", 1),
        ("C-LABEL: [[X:a]]", "a", 1),
        ("C-LABEL: a[[#]]", "a1", None),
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


def test_each_prefix_needs_a_directive():
    assert "no `VK:` line" in filecheck("CHECK: 1", "CHECK,VK", "1")


def test_empty_input_fails():
    assert "the output is empty" in filecheck("C-NOT: x", "C", "")


def test_a_miss_quotes_the_output():
    message = filecheck("C: 1\nC: 3", "C", "1\n2\n")
    assert message == "line 2: `C: 3` matches nothing from output line 2 (`2`)"
