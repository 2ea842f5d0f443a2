"""Text from the operating system, in which Python keeps each byte that is not UTF-8 as a lone surrogate."""


def escaped(text: str) -> str:
    """The text with its surrogates spelled out, so that it can be stored and printed."""
    return text.encode(errors="backslashreplace").decode()


def listed(items: list[str], most: int = 3) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")
