"""What a batch has not checked."""

from collections import Counter
from collections.abc import Iterator, Sequence

from goldendb.model.case import Unchecked
from goldendb.report.text import safe

_MOST_KINDS = 6


def unchecked_lines(parts: Sequence[Unchecked], names_each: bool) -> Iterator[str]:
    if not parts:
        return
    kinds = Counter(part.kind for part in parts).most_common()
    if len(kinds) > _MOST_KINDS:
        kinds[_MOST_KINDS - 1 :] = [("other", sum(count for _, count in kinds[_MOST_KINDS - 1 :]))]
    counts = ", ".join(f"{count:,} {_plural(kind) if count > 1 else kind}" for kind, count in kinds)
    yield safe(f"Not checked: {counts}" + (":" if names_each else ". To list them, add --unchecked"))
    for part in parts if names_each else ():
        yield safe(f"  {part.path}{f':{part.line}' * bool(part.line)}: {part.kind}: {part.reason}")


def _plural(kind: str) -> str:
    """The noun is the first word, as in `line for another API`, unless that is a keyword, as in `SIMPLE line`."""
    noun, *rest = kind.split(" ")
    return " ".join([noun + "s", *rest]) if noun.islower() else kind + "s"
