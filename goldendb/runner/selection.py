"""Which files and cases a command means."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from goldendb.formats import SUFFIXES
from goldendb.model.errors import UsageError
from goldendb.project import under_root

Predicate = Callable[[str], bool]

_MAX_TOKENS = 100


@dataclass(frozen=True)
class Selected:
    path: Path
    is_whole: bool
    variants: frozenset[str]  # those that were named


def find_files(paths: Sequence[str | Path], root: Path, links: list[Path] | None = None) -> list[Selected]:
    """A path is a folder, a file, or a file with a `[variant]`. `links` gets those to folders, which are not followed."""
    wanted: dict[Path, set[str | None]] = defaultdict(set)  # None stands for every variant
    for given in map(str, paths):
        path = under_root(root, given)
        named = re.fullmatch(rf"(.*(?:{'|'.join(map(re.escape, SUFFIXES))}))\[(.*)\]", given)
        if path.is_dir():
            for file in _walk(path, [] if links is None else links):
                wanted[file].add(None)
        elif path.is_file() and path.name.endswith(SUFFIXES):
            wanted[path].add(None)
        elif path.is_file():
            hint = (
                f"Draft one with: goldendb init {given}"
                if path.suffix == ".cu"
                else f"Case files end in {', '.join(SUFFIXES)}"
            )
            raise UsageError(f"{given} is not a case file. {hint}")
        elif named and (file := under_root(root, named[1])).is_file():
            wanted[file].add(named[2])
        else:
            raise UsageError(f"there is no file or folder {given}")
    return [
        Selected(path, None in variants, frozenset(v for v in variants if v is not None))
        for path, variants in wanted.items()
    ]


def _walk(top: Path, links: list[Path]) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise UsageError(f"cannot read the folder {error.filename}: {error.strerror}")

    for folder, subfolders, files in os.walk(top, onerror=refuse):
        is_environment = "pyvenv.cfg" in files
        subfolders[:] = sorted(
            s for s in subfolders if not (is_environment or s.startswith(".") or s == "node_modules")
        )
        links += (path for name in subfolders if (path := Path(folder, name)).is_symlink())
        yield from (
            Path(folder, name) for name in sorted(files) if name.endswith(SUFFIXES) and name[0] != "."
        )


def keyword_filter(expression: str | None) -> Predicate:
    """As pytest's -k: substrings of the case's name, in any letter case, joined by and, or, not and brackets."""
    if not expression or not expression.strip():
        return lambda _: True
    tokens = re.findall(r"[()]|[^\s()]+", expression)[::-1]
    mistake = UsageError(f"cannot read -k {expression!r}. Join words with `and`, `or`, `not` and parentheses")

    def accept(token: str) -> bool:
        return tokens[-1:] == [token] and bool(tokens.pop())

    def joined(
        word: str, operand: Callable[[], Predicate], combine: Callable[[Iterator[bool]], bool]
    ) -> Predicate:
        parts = [operand()]
        while accept(word):
            parts.append(operand())
        return lambda name: combine(part(name) for part in parts)

    def either() -> Predicate:
        return joined("or", lambda: joined("and", term, all), any)

    def term() -> Predicate:
        if accept("not"):
            negated = term()
            return lambda name: not negated(name)
        if accept("("):
            inner = either()
            if not accept(")"):
                raise mistake
            return inner
        if not tokens or tokens[-1] in ("and", "or", ")"):
            raise mistake
        word = tokens.pop().lower()
        return lambda name: word in name.lower()

    if len(tokens) > _MAX_TOKENS:
        raise UsageError(f"-k has {len(tokens)} words; the limit is {_MAX_TOKENS}")
    predicate = either()
    if tokens:
        raise mistake
    return predicate


def shard_filter(shard: str | None) -> Predicate:
    """For `I/N`. A case's name alone decides, so machines agree even where they find different cases."""
    if shard is None:
        return lambda _: True
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", shard)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"cannot read --shard {shard!r}. Write I/N with I from 1 to N, as in 2/4")
    index, count = int(match[1]), int(match[2])

    def is_ours(name: str) -> bool:
        digest = hashlib.sha256(name.encode(errors="surrogateescape")).digest()
        return int.from_bytes(digest[:8]) % count == index - 1

    return is_ours
