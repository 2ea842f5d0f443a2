"""Finds the bounds of statements and expressions in a function's body, by brackets and keywords alone."""

from goldendb.compilers.host.tokens import Tokens

_WITH_CONDITION = {"if", "for", "while", "switch"}
_BEFORE_EXPRESSION = {"return", "else", "do"}


def dependent_statements(tokens: Tokens, start: int, index: int) -> range | None:
    """What cannot stay without a token, within the statement at `start`. None stands for all of that.

    It is the innermost statement, and the rest of its block up to a label, which may use what it declares.
    """
    parts, _ = _split(tokens, start)
    number = next((n for n, part in enumerate(parts) if index in part), None)
    if number is None or _is_label(tokens, parts[number].start):
        return None
    part = parts[number]
    if inner := dependent_statements(tokens, part.start, index):
        return inner
    if tokens.word(start) != "{":
        return None if tokens.word(start) == "switch" else part
    labels = (later.start for later in parts[number:] if _is_label(tokens, later.start))
    return range(part.start, next(labels, parts[-1].stop))


def statement_end(tokens: Tokens, start: int) -> int:
    return min(_split(tokens, start)[1], len(tokens.words))


def callee_start(tokens: Tokens, stop: int) -> int:
    """Of the expression that ends before `stop`, such as `ns::kernel<T>`, `table[i]` or `(*pointer)`."""
    index = stop
    while True:
        word = tokens.word(index - 1)
        index = _template_arguments_start(tokens, index - 1) if word == ">" else tokens.opener(index - 1)
        if word.isidentifier():
            index -= tokens.word(index - 1) == "template"
            if tokens.word(index - 1) not in ("::", ".", "->"):
                return index
            index -= 1
        if not _ends_operand(tokens, index - 1):
            return index


def _split(tokens: Tokens, start: int) -> tuple[list[range], int]:
    """The statements that are directly within a statement, and its end. A label counts as a statement."""
    word, parts = tokens.word(start), list[range]()

    def take(index: int) -> int:
        parts.append(range(index, _split(tokens, index)[1]))
        return parts[-1].stop

    if word == "{":
        index, end = start + 1, tokens.after(start)
        while index < end - 1:
            index = take(index)
    elif word in _WITH_CONDITION:
        end = take(tokens.after(start + 1 + (tokens.word(start + 1) == "constexpr")))
        if word == "if" and tokens.word(end) == "else":
            end = take(end + 1)
    elif word == tokens.word(start + 1) == "[":  # an attribute, such as [[likely]]
        end = _split(tokens, tokens.after(start))[1]
    elif word == "try":
        end = take(start + 1)
        while tokens.word(end) == "catch":
            end = take(tokens.after(end + 1))
    else:
        end = take(start + 1) if word == "do" else start
        last = ":" if _is_label(tokens, start) else ";"
        while tokens.word(end) not in (last, "}", ""):
            end = tokens.after(end)
        end = max(end + (tokens.word(end) == last), start + 1)
    return parts, end


def _is_label(tokens: Tokens, index: int) -> bool:
    return tokens.word(index) == "case" or tokens.word(index + 1) == ":"


def _ends_operand(tokens: Tokens, index: int) -> bool:
    word = tokens.word(index)
    if word == ")":
        return tokens.word(tokens.opener(index) - 1) not in {*_WITH_CONDITION, "constexpr"}
    return word in ("]", ">") or (word.isidentifier() and word not in _BEFORE_EXPRESSION)


def _template_arguments_start(tokens: Tokens, index: int) -> int:
    depth = 1
    while depth and index > 0:
        index = tokens.opener(index - 1)
        depth += {">": 1, "<": -1}.get(tokens.word(index), 0)
    return index
