"""The bounds of statements and callees."""

import pytest

from goldendb.compilers.host.statements import callee_start, dependent_statements
from goldendb.compilers.host.tokens import Tokens


def marked(text):
    """The tokens of a text, and the span that lay between its two `@`."""
    before, inside, after = (
        Tokens(f'# 1 "k.cu"\n{part}\n', lambda *_: True).words for part in text.split("@")
    )
    tokens = Tokens(f'# 1 "k.cu"\n{" ".join(before + inside + after)}\n', lambda *_: True)
    return tokens, range(len(before), len(before) + len(inside))


@pytest.mark.parametrize(
    "body",
    [
        "a(); @GONE h; use(h);@",
        "if (a) @GONE();@ else b(); c();",
        "if (a) b(); else if constexpr (c) { d(); @GONE(); e();@ } f();",
        "a(); @if (GONE) b(); else c(); d();@",
        "if (a) @[[unlikely]] { GONE(); }@ b();",
        "a(); @constexpr int n = GONE; b(n);@",
        "switch (a) { case ns::b: @GONE(); break;@ default: c(); }",
        "a(); @switch (b) { case 1: c(); case GONE: d(); } e();@",
        "do { @GONE();@ } while (a); b();",
        "try { a(); } catch (...) { @GONE();@ } b();",
        "for (;;) @GONE();@ a();",
        "a(); @auto f = [] { return GONE(); }; f();@ done: b();",
    ],
)
def test_only_what_depends_on_a_token_goes_with_it(body):
    tokens, span = marked(f"{{ {body} }}")
    assert dependent_statements(tokens, 0, tokens.words.index("GONE")) == span


@pytest.mark.parametrize(
    "text",
    [
        "a(); @::ns::k<T, (1 > 2), U<V>>@",
        "if (a) @(*pointer)@",
        "if constexpr (a) @::k@",
        "else @this->table[i].kernel@",
        "return @Traits<T>::template pick<2>(a)@",
        "case 1: @(k<1, 2>)@",
    ],
)
def test_a_callee_is_found_from_its_end(text):
    tokens, span = marked(text)
    assert callee_start(tokens, span.stop) == span.start
