"""Helpers for the text of messages and sources."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches

FEW = 8  # the most names that an error offers to choose from

_NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|^[ \t]*#(?:\\\n|[^\n])*""", re.S | re.M
)


def escaped(text: str) -> str:
    """Escapes the lone surrogates that stand for bytes that are not UTF-8, so the text can be stored and printed."""
    return text.encode(errors="backslashreplace").decode()


def listed(names: Iterable[str], most: int = 3, like: str = "") -> str:
    """Joins the first few names and counts the rest. With `like`, the names that resemble it most come first."""
    items = list(names)
    if like:
        items.sort(key=lambda name: -SequenceMatcher(None, name.lower(), like.lower()).ratio())
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def suggestion(name: str, known: Iterable[str]) -> str:
    """Returns a sentence that offers the name which was probably meant, or else a few of the known ones."""
    choices = list(known)
    if close := get_close_matches(name.lower(), [choice.lower() for choice in choices], 1):
        spellings = [choice for choice in choices if choice.lower() == close[0]]
        return f"Did you mean {get_close_matches(name, spellings, 1, cutoff=0)[0]!r}?"
    return f"Choose from: {listed(choices, FEW, name)}" if choices else "There are none"


def without_comments(source: str) -> str:
    """Replaces each comment, string literal and preprocessor line with a space."""
    return _NOT_CODE.sub(" ", source)
