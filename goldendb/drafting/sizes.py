"""Gives integer params their values, by what their names say that they are."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

Role = Literal["size", "few", "small", "stride", "pitch", "threads", "flag"]

_WORDS: dict[Role, str] = {
    "pitch": "pitch ld lda ldb ldc ldd ldx ldy ldm ldo lds",
    "stride": "stride strides",
    "small": """offset off ofs start begin first base pad padding idx index id pos position step steps iter iters
        iteration iterations repeat repeats reps radius shift seed level mode flag flags axis type kind dir direction
        inc incx incy dilation value val key alpha beta scale factor bit bits forward reverse is use has enable""",
    "few": "heads nh head_num groups group batch batches b ksize kernel filter window beam layers topk",
}
_NUMBERED_STRIDE = re.compile(r"(nb|s)\d+")
# For one size, for two, and so on. The last row serves any number, from its end.
_SIZES = {
    "ragged": ((1000,), (45, 150), (21, 37, 45), (5, 7, 11, 37), (2, 3, 4, 6, 5, 7, 9)),
    "by eight": ((1000,), (40, 136), (24, 40, 72), (4, 16, 8, 24), (2, 2, 2, 4, 4, 8, 16)),
    "aligned": ((2048,), (128, 256), (32, 64, 128), (4, 8, 32, 64), (2, 2, 2, 2, 4, 8, 32)),
    "square": ((512,), (256, 256), (128, 128, 128), (32, 32, 32, 32), (8, 8, 8, 8, 8, 8, 8)),
    "large": ((16384,), (8, 4096), (2, 4, 1024), (2, 2, 4, 512), (4, 4, 4, 4, 4, 4, 4)),
    "little": ((100,), (13, 27), (13, 7, 5), (11, 7, 5, 3), (2, 2, 9, 7, 5, 4, 3)),
    "equal": ((32,), (64, 64), (32, 32, 32), (8, 8, 8, 8), (2, 2, 2, 2, 2, 2, 2)),
}
_NESTED, _LONGEST_TENSOR = ("ragged", "little"), 1 << 21


class Sizes(NamedTuple):
    kind: str
    values: dict[str, int]


def words_of(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)} | {name.lower()}


def role_of(name: str) -> Role:
    if _NUMBERED_STRIDE.fullmatch(name):
        return "stride"
    words = words_of(name) - ({"b"} if len(name) > 1 else set())
    words -= {name.lower()} if len(words) > 1 and name.lower() != "head_num" else set()
    return next((role for role, known in _WORDS.items() if words.intersection(known.split())), "size")


def size_choices(roles: Mapping[str, Role], most_threads: int, axes: int, unit: int) -> Iterator[Sizes]:
    """The first leaves a partial block and makes all values distinct. Later ones suit kernels that demand more.

    `axes` counts those of the grid that grow with the sizes. Aligned sizes are multiples of `unit`.
    """
    named = {role: [name for name in roles if roles[name] == role] for role in set(roles.values())}
    if "size" not in named and "few" in named:
        named["size"] = [named["few"].pop()]
    is_window = any(words_of(name) & {"pad", "padding", "ksize", "kernel", "dilation"} for name in roles)
    if is_window and "size" in named.get("size", ())[1:]:  # beside a padding, it is the window's
        named["size"].remove("size")
        named["few"] = ["size", *named.get("few", ())]
    for is_step in (is_window, not is_window) if "stride" in named else (False,):
        for kind in _SIZES:
            times = unit if kind == "aligned" and unit <= 25 else 1
            yield Sizes(kind, values := _values(named, kind, is_step, most_threads, axes, times))
            if not is_step and kind in _NESTED and (strides := _nested(named, values)):
                yield Sizes(kind, values | strides)


def _nested(named: Mapping[Role, Sequence[str]], values: Mapping[str, int]) -> dict[str, int]:
    """Strides of which each spans the one before it in its tensor, so that no two elements meet.

    The first is long enough to count bytes. Empty where the tensors would be too large.
    """
    strides = named.get("stride", ())
    side = max((values[name] for role in ("size", "few") for name in named.get(role, ())), default=2)
    found: dict[str, int] = {}
    for number, tensor in enumerate(_tensors(strides)):
        # Of four strides, one is that of the elements themselves.
        found |= dict.fromkeys(tensor[:-3], 1)
        first = 4 * side + -4 * side % 16 + 16 * number
        found |= {name: first * side**level for level, name in enumerate(tensor[-3:])}
    return found if max(found.values(), default=0) * side <= _LONGEST_TENSOR else {}


def _tensors(strides: Sequence[str]) -> list[list[str]]:
    """Groups them by what their names share, such as `nb0` of `nb01` and `nb02`, or `dst` of `stride_row_dst`."""

    def parts(name: str) -> list[str]:
        return [
            word for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", name) if "stride" not in word.lower()
        ] or [""]

    keys: list[Callable[[str], str]] = [
        lambda name: name[:-1],
        lambda name: parts(name)[0],
        lambda name: parts(name)[-1],
        lambda name: "",
    ]
    ways = (
        [[name for name in strides if key(name) == k] for k in dict.fromkeys(map(key, strides))]
        for key in keys
    )
    return min((way for way in ways if all(len(tensor) <= 4 for tensor in way)), key=len, default=[])


def _values(
    named: Mapping[Role, Sequence[str]], kind: str, is_step: bool, most_threads: int, axes: int, times: int
) -> dict[str, int]:
    sizes, few, threads, strides = (named.get(role, ()) for role in ("size", "few", "threads", "stride"))
    row = _SIZES[kind][min(max(len(sizes) + len(few) // 2, axes, 1), len(_SIZES[kind])) - 1]
    values = dict(zip(reversed(sizes), [*reversed(row), *[2] * len(sizes)], strict=False))
    values |= {name: values[name] * times for name in sizes[-2:]}
    # A count of heads or groups usually divides a size.
    few = sorted(few, key=lambda name: not words_of(name) & {"heads", "head", "nh", "groups", "group"})
    is_odd = kind in ("ragged", "little")
    values |= dict(zip(few, [3, 2, 4, *[2] * len(few)] if is_odd else [2, 4, *[2] * len(few)], strict=False))
    largest, whole, least = max(values.values(), default=32), math.prod(values.values()), min(row)
    small = [*(strides if is_step else ()), *named.get("small", ())]
    free = [n for n in range(1, max(least, 3)) if n not in values.values()] or [1]
    values |= {name: free[number % len(free)] if is_odd or number else 1 for number, name in enumerate(small)}
    values |= {name: 0 for name in small if not is_odd and words_of(name) & {"offset", "off", "start", "pad"}}
    for number, name in enumerate([*named.get("pitch", ()), *(() if is_step else strides)], 1):
        is_outer = words_of(name) & {"batch", "b", "n", "sample"}
        values[name] = (whole if is_outer else largest) + 8 * number * (kind in ("ragged", "by eight"))
        values[name] *= 16 if "pitch" in words_of(name) and kind in ("by eight", "aligned") else 1  # in bytes
    values |= dict.fromkeys(named.get("flag", ()), 1)
    return values | dict.fromkeys(threads, min(128 if len(threads) == 1 else 16, most_threads))
