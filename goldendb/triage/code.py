"""The code that a compiler generated, as text, and how it changed."""

import difflib
import re
from itertools import count, zip_longest

from goldendb.compilers.spirv import is_spirv
from goldendb.compilers.spirv_tools import disassemble
from goldendb.model.build import Build
from goldendb.model.errors import StoreError, Unsupported
from goldendb.triage.edits import MOST_COMPARED, unified

# spirv-dis names a struct that has no name by its id.
_ID = re.compile(r'"(?:\\.|[^"\\])*"|(?:(?<=%)|(?<=_struct_))(\d+)')
_DEFINITION = re.compile(r"%(?:_struct_)?(\d+) = ")


def generated_text(build: Build | None) -> str:
    """Raises `Unsupported` where there is none to show."""
    if build and build.generated:
        return build.generated.text
    if not (binary := _spirv_of(build)):
        raise Unsupported("this run has no generated code")
    return "\n".join(disassemble(binary))


def generated_diff(old: Build | None, new: Build | None) -> list[str]:
    """Or one sentence that says why there is none."""
    if old and new and old.generated and new.generated:
        return unified(old.generated.text, new.generated.text) or ["The generated code is the same."]
    try:
        before, after = _spirv_of(old), _spirv_of(new)
        if not (before and after):
            return ["The generated code is not stored for both."]
        if before == after:
            return ["The generated code is the same."]
        sides = (disassemble(binary, "--no-header", "--no-indent") for binary in (before, after))
        pairs = list(zip_longest(*sides, fillvalue=""))
    except StoreError:
        return ["The goldens folder keeps no SPIR-V. To compare two compilers' code: run --against-toolchain"]
    except Unsupported as reason:
        return [f"The SPIR-V cannot be compared: {reason}."]
    lines = [line for was, now in pairs for line in unified(was, renumbered(now, was))]
    return lines or ["The SPIR-V differs only in its header or in the numbers of its ids."]


def _spirv_of(build: Build | None) -> bytes:
    return data if build and is_spirv(data := build.binary.data) else b""


def renumbered(text: str, model: str) -> str:
    """With the ids that `model` has for the same instructions. No two ids become one, so no change is hidden."""
    old, new = model.splitlines(), text.splitlines()
    shapes = [[_ID.sub(lambda id: "" if id[1] else id[0], line) for line in side] for side in (old, new)]
    is_large = max(len(old), len(new)) > MOST_COMPARED
    numbers: dict[str, str] = {}
    for _, a, b, c, d in difflib.SequenceMatcher(None, shapes[0], shapes[1], is_large).get_opcodes():
        # Also where lines were replaced: the last result is likeliest to be the one that later lines use.
        was, now = ([m[1] for m in map(_DEFINITION.match, side) if m] for side in (old[a:b], new[c:d]))
        numbers |= zip(reversed(now), reversed(was), strict=False)
    fresh = count(max((int(id) for id in _ID.findall(model) if id), default=0) + 1)

    def number(id: re.Match[str]) -> str:
        if id[1] and id[1] not in numbers:
            numbers[id[1]] = str(next(fresh))
        return numbers[id[1]] if id[1] else id[0]

    return _ID.sub(number, text)
