"""How source files were edited."""

import difflib
import io
import posixpath
import re
import tokenize
from dataclasses import dataclass
from functools import lru_cache

from goldendb.model.blob import Blob
from goldendb.model.kernel import Kernel

_TOKEN = re.compile(r"""(//[^\n]*|/\*.*?\*/)|("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|[\w.]+|\S)""", re.S)
MOST_COMPARED = 3000  # lines or tokens, beyond which difflib may take minutes

Hunk = tuple[str, str]  # the tokens that went, and those that came


@dataclass(frozen=True)
class Edit:
    path: str  # from the project root
    diff: tuple[str, ...]  # unified
    hunks: frozenset[Hunk]  # none where only comments and spacing changed


def edits(old: Kernel, new: Kernel) -> list[Edit]:
    """A file that was only moved or renamed is not edited."""
    before, after = _by_path(old), _by_path(new)
    old_main, new_main = (posixpath.normpath(posixpath.join(k.base, k.main)) for k in (old, new))
    if old_main not in after and new_main not in before:
        before[new_main] = before.pop(old_main)
    found = []
    for path in {**after, **before}:
        was, now = before.get(path), after.get(path)
        is_moved = (was is None and now in before.values()) or (now is None and was in after.values())
        if was != now and not is_moved:
            found.append(_edit(path, was.text if was else "", now.text if now else ""))
    return found


def _by_path(kernel: Kernel) -> dict[str, Blob]:
    return {posixpath.normpath(posixpath.join(kernel.base, path)): b for path, b in kernel.files.items()}


@lru_cache(maxsize=64)  # a header's edit recurs in every kernel that includes it
def _edit(path: str, old: str, new: str) -> Edit:
    before, after = (_tokens(path, text) for text in (old, new))
    _, before, after = _without_common_ends(before, after, 0)
    if max(len(before), len(after)) > MOST_COMPARED:
        hunks = {(" ".join(before), " ".join(after))}
    else:
        steps = difflib.SequenceMatcher(None, before, after).get_opcodes()
        hunks = {(" ".join(before[a:b]), " ".join(after[c:d])) for tag, a, b, c, d in steps if tag != "equal"}
    return Edit(path, (f"--- {path}", f"+++ {path}", *unified(old, new)), frozenset(hunks))


def _tokens(path: str, text: str) -> list[str]:
    """Without comments and spacing. Python's indentation is no mere spacing."""
    if not path.endswith(".py"):
        return [token for _, token in _TOKEN.findall(text) if token]
    try:
        tokens = list(tokenize.generate_tokens(io.StringIO(text).readline))
    except (SyntaxError, tokenize.TokenError):
        return text.split()
    code = (token for token in tokens if token.type not in (tokenize.COMMENT, tokenize.NL))
    return [token.string.strip() or tokenize.tok_name[token.type] for token in code]


def unified(old: str, new: str) -> list[str]:
    """The hunks of a unified diff."""
    skipped, before, after = _without_common_ends(old.splitlines(), new.splitlines(), 3)
    if max(len(before), len(after)) > MOST_COMPARED:
        return [
            f"@@ {len(before):,} lines became {len(after):,}, from line {skipped + 1}: too many to compare @@"
        ]
    lines = []
    for group in difflib.SequenceMatcher(None, before, after).get_grouped_opcodes():
        (_, a, _, c, _), (_, _, b, _, d) = group[0], group[-1]
        lines.append(f"@@ -{skipped + a + (b > a)},{b - a} +{skipped + c + (d > c)},{d - c} @@")
        for tag, a, b, c, d in group:
            lines += [(" " if tag == "equal" else "-") + line for line in before[a:b]]
            lines += ["+" + line for line in after[c:d] if tag != "equal"]
    return lines


def _without_common_ends(old: list[str], new: list[str], context: int) -> tuple[int, list[str], list[str]]:
    def common(first: list[str], second: list[str]) -> int:
        pairs = enumerate(zip(first, second, strict=False))
        return next((i for i, (a, b) in pairs if a != b), min(len(first), len(second)))

    head = common(old, new)
    tail = max(common(old[head:][::-1], new[head:][::-1]) - context, 0)
    head = max(head - context, 0)
    return head, old[head : len(old) - tail], new[head : len(new) - tail]
