"""Slang takes the first -D of a name, where other compilers take the last."""

from collections.abc import Iterator, Sequence


def without_macros_of(later: Sequence[str], options: Sequence[str]) -> tuple[str, ...]:
    """The options without their definitions of the macros that `later` defines."""
    taken = {name for name, _ in _with_names(later) if name}
    return tuple(word for name, words in _with_names(options) if name not in taken for word in words)


def _with_names(options: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Each option's words, and the macro that it defines, if any."""
    words = iter(options)
    for word in words:
        if word in ("-D", "-Xnvrtc") and (value := next(words, None)) is not None:
            yield value.partition("=")[0] if word == "-D" else "", [word, value]
        else:
            yield word[2:].partition("=")[0] if word.startswith("-D") else "", [word]
