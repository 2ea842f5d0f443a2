"""Small pieces of text for a terminal."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime

import click

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_COLOURS = {
    "green": ("pass", "faster", "met"),
    "cyan": ("new",),
    "yellow": ("skip", "xfail", "stale", "flaky", "unsure", "warning"),
    "red": ("error", "crash", "timeout", "fail", "diff", "xpass", "slower", "unmet"),
}
_COLOUR_OF = {word: colour for colour, words in _COLOURS.items() for word in words}


def safe(text: object) -> str:
    """Users' text with its control characters spelled out, so that it cannot drive the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def coloured(word: str, width: int = 0) -> str:
    return click.style(safe(word).ljust(width), fg=_COLOUR_OF.get(word))


def duration(seconds: float | None) -> str:
    if seconds is None or seconds != seconds:
        return ""
    scale, unit = (1e6, "µs") if seconds < 0.9995e-3 else (1e3, "ms") if seconds < 0.9995 else (1, "s")
    return f"{seconds * scale:.3g} {unit}" if seconds < 999 else f"{seconds:.0f} s"


def moment(time: datetime) -> str:
    return time.astimezone().strftime("%Y-%m-%d %H:%M:%S")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def indented(text: str, indent: int, most_lines: int | None = None) -> list[str]:
    lines = safe(text).splitlines()
    if most_lines and len(lines) > most_lines:
        lines[most_lines:] = [f"... and {counted(len(lines) - most_lines, 'more line')}"]
    return [" " * indent + line for line in lines]


def table(header: Sequence[str], rows: Iterable[Sequence[object]], indent: int = 0) -> list[str]:
    """Nothing is wrapped or cut, so that it can be searched and pasted. Verdicts are coloured."""
    cells = [
        [safe("" if cell is None else cell).replace("\n", " ") for cell in row] for row in (header, *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    widths[-1] = 0

    def line(row: list[str]) -> str:
        columns = zip(header, row, widths, strict=True)
        parts = (
            coloured(cell, width) if title == "verdict" else cell.ljust(width)
            for title, cell, width in columns
        )
        return (" " * indent + "  ".join(parts)).rstrip()

    return [click.style(line(cells[0]), dim=True), *map(line, cells[1:])]
