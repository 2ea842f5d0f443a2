"""Gathers a Slang or HLSL kernel, following its imports as well as its includes."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from goldendb.formats.sources import gather_kernel, includes
from goldendb.model.kernel import Kernel
from goldendb.model.targets import language_of

_IMPORT = re.compile(r'\b(?:import|__import|__include|implementing)\s+(?:"([^"\n]+)"|(\w+(?:\s*\.\s*\w+)*))')


def references(text: str) -> Iterator[str]:
    """Every file that the text may mean. Dots stand for folders, and underscores also match hyphens."""
    yield from includes(text)
    for quoted, dotted in _IMPORT.findall(text):
        name = quoted or re.sub(r"\s*\.\s*", "/", dotted)
        for spelling in dict.fromkeys([name, name.replace("_", "-")]):
            yield spelling if spelling.endswith(".slang") else f"{spelling}.slang"


def gather_shader(
    main: Path,
    root: Path,
    entries: Sequence[str],
    options: Sequence[str],
    relative_to: Path,
    include_dirs: Sequence[Path] = (),
) -> Kernel:
    """The folders of `-I` options count from `relative_to`."""
    kept, folders, words = [], list(include_dirs), iter(options)
    for word in words:
        if word.startswith("-I"):
            folders.append(relative_to / (word[2:] or next(words, ".")))
        else:
            kept.append(word)
    return gather_kernel(main, root, language_of(main.suffix) or "slang", entries, kept, folders, references)
