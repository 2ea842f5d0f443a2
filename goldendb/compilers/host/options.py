"""What a kernel's options mean to the host compiler."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from goldendb.compilers.nvcc_options import OPTIONS, Architecture, NvccOptions, Role, directives
from goldendb.model.errors import CaseError, Unsupported

_DEVICE = 80  # the architecture of the host, unless the options name only others
_STANDARDS = ("c++03", "c++11", "c++14", "c++17", "c++20", "c++23")
_OLDEST = "c++17"  # our headers need it, and it takes nearly all older code
_APPROXIMATE = {"use_fast_math": "", "ftz": "true", "prec-div": "false", "prec-sqrt": "false"}


@dataclass(frozen=True)
class Options:
    given: NvccOptions
    standard: str
    architecture: Architecture
    # They follow the precompiled header, which macros on the command line could make unusable.
    directives: tuple[str, ...]
    unapplied: tuple[str, ...]  # those that would change results on a GPU

    @property
    def all_device_code(self) -> bool:
        return bool(self.given.of(Role.NVRTC_CODE))


def translate_options(words: Sequence[str], find_header: Callable[[str], str] = str) -> Options:
    given = NvccOptions(words)
    for unknown in given.of(Role.UNKNOWN):
        close = get_close_matches(unknown.word.lstrip("-").partition("=")[0], sorted(OPTIONS), n=1)
        remedy = f"Did you mean --{OPTIONS[close[0]].name}?" if close else "Remove it from `options`"
        raise CaseError(f"the cpu backend does not know the option {unknown.word!r}. {remedy}")
    if (standard := given.last("std") or _OLDEST) not in _STANDARDS:
        raise CaseError(f"the standard {standard!r} is not one of {', '.join(_STANDARDS)}")
    lines = (
        *directives(given.macros),
        *(f'#include "{find_header(name)}"' for name in given.paths("include")),
    )
    unapplied = [
        f"--{name}={value}".rstrip("=") for name, value in _APPROXIMATE.items() if given.last(name) == value
    ]
    unapplied += [each.word for each in given.of(Role.NVCC_CODE)]
    unapplied += [f"-std={standard}"] * (standard < _OLDEST)
    return Options(given, max(standard, _OLDEST), _architecture(given), lines, tuple(unapplied))


def _architecture(given: NvccOptions) -> Architecture:
    try:
        return given.loaded_on(_DEVICE)[0]
    except Unsupported:  # the oldest is the least likely to need what the host lacks
        return min((image.virtual for image in given.images(_DEVICE)), key=lambda a: (a.number, a.suffix))
