"""Text from the operating system, in which Python keeps each byte that is not UTF-8 as a lone surrogate."""

import re

_NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|^[ \t]*#(?:\\\n|[^\n])*""", re.S | re.M
)


def escaped(text: str) -> str:
    """The text with its surrogates spelled out, so that it can be stored and printed."""
    return text.encode(errors="backslashreplace").decode()


def listed(items: list[str], most: int = 3) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def without_comments(source: str) -> str:
    """And without strings and preprocessor lines."""
    return _NOT_CODE.sub(" ", source)
