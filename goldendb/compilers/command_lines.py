"""Turns a build system's command line for nvcc or Clang into the options of a case."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from goldendb.compilers.nvcc_options import (
    Given,
    Role,
    escaped,
    expanded,
    for_host,
    host_flags,
    parse,
    preprocessor_options,
)
from goldendb.model.errors import CaseError

_COMPILER = re.compile(r"nvcc|clang|(?<![a-z])(g?cc|[gc]\+\+)(?![a-z])")
_WARNING = re.compile(r"-W(?![apl],).*|-pedantic.*|-f(no-)?(diagnostics|color)-.*")
# Clang's flags that shape device code, and nvcc's for the same. The first that matches counts.
_CLANG = {
    r"--(?:cuda-gpu|offload)-arch=native": "-arch=native",
    r"--(?:cuda-gpu|offload)-arch=sm_(\w+)": r"-gencode=arch=compute_\1,code=[sm_\1,compute_\1]",
    r"--?std=(?:c|gnu)\+\+(?:20|2a)": "-std=c++20",
    r"--?std=(?:c|gnu)\+\+(?:17|1z)": "-std=c++17",
    r"--?std=(?:c|gnu)\+\+(\w+)": r"-std=c++\1",
    r"-f(?:gpu|cuda)-rdc": "-rdc=true",
    r"-fno-(?:gpu|cuda)-rdc": "-rdc=false",
    r"-ffast-math|-Ofast|-ffp-model=(?:fast|aggressive)": "--use_fast_math",
    r"-f(?:gpu|cuda)-approx-transcendentals": "--use_fast_math",
    r"-f(?:gpu|cuda)-flush-denormals-to-zero": "--ftz=true",
    r"-fno-(?:gpu|cuda)-flush-denormals-to-zero": "--ftz=false",
    r"-ffp-contract=off": "--fmad=false",
    r"-ffp-contract=.*": "--fmad=true",
    r"--cuda-noopt-device-debug": "-G",
    r"-gline-tables-only": "-lineinfo",
    r"-O(\d)": r"-O\1",
    r"-fgpu-default-stream=(.+)": r"--default-stream=\1",
    r"-Xcuda-ptxas=(.+)": r"-Xptxas=\1",
}
_CLANG_ALWAYS = ("--expt-relaxed-constexpr", "--extended-lambda")


def case_options(
    command: Sequence[str], directory: str, read: Callable[[str], str] | None = None
) -> list[str]:
    """The options that compile as `command` does in `directory`. The command starts with its program.

    Each is one word, and its paths are absolute. The source, the output, dependency files and the host compiler's
    warnings are left out. `read` gives the text of an options file, by its absolute path.
    """
    text_of = read or _text_of
    names = [posixpath.basename(word) for word in command]
    start = next((index for index, name in enumerate(names) if _COMPILER.search(name)), 0)  # after ccache
    words = list(expanded(command[start + 1 :], lambda name: text_of(posixpath.join(directory, name))))
    is_nvcc = not (match := _COMPILER.search("".join(names[start : start + 1]))) or match[0] == "nvcc"
    given = _from_nvcc(words) if is_nvcc else _from_clang(words)
    return [word for each in given for word in _placed(each, directory)]


def _text_of(path: str) -> str:
    try:
        return Path(path).read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise CaseError(f"the options file {path} cannot be read: {error}") from None


def _from_nvcc(words: list[str]) -> Iterator[Given]:
    given, flags = [], []
    for each in parse(words):
        if each.role is Role.HOST:
            flags += host_flags(each)
        elif each.role is Role.UNKNOWN:  # nvcc has taken the line, so it has forwarded this, or it is a file
            flags += host_flags(for_host(each.word)) if each.word.startswith("-") else []
        elif each.role is not Role.IDLE:
            given.append(each)
    rest = iter(flags)
    for flag in rest:
        if found := next(preprocessor_options(_starting_with(flag, rest)), None):
            yield found
        elif not _WARNING.fullmatch(flag):
            yield for_host(flag)
    yield from given


def _starting_with(flag: str, rest: Iterator[str]) -> list[str]:
    """The flag, with its value if that is the next word."""
    is_bare = re.fullmatch(r"-([DUI]|isystem|iquote|idirafter|include|imacros)", flag)
    return [flag, next(rest, "")] if is_bare else [flag]


def _from_clang(words: list[str]) -> Iterator[Given]:
    yield from parse(_CLANG_ALWAYS)
    # CMake passes a precompiled header's source behind -Xclang.
    rest = (word for word in words if word not in ("-Xclang", "-Xarch_device"))
    for word in rest:
        if word == "-Xarch_host":
            next(rest, "")
            continue
        yield from preprocessor_options(_starting_with(word, rest))
        word = f"{word}={next(rest, '')}" if word == "-Xcuda-ptxas" else word
        matches = ((re.fullmatch(flag, word), option) for flag, option in _CLANG.items())
        yield from parse([match.expand(option) for match, option in matches if match][:1])


def _placed(given: Given, directory: str) -> Iterator[str]:
    short = given.option.short
    for value in given.values if given.role in (Role.MACRO, Role.HEADERS, Role.LIBRARY) else ():
        path = posixpath.join(directory, value)
        # A header to read first may be one that the include folders have.
        is_path = short in ("I", "L", "isystem", "iquote", "idirafter") or (
            short == "include" and Path(path).exists()
        )
        yield f"-{short}{'=' * (len(short) > 1)}{escaped(posixpath.normpath(path) if is_path else value)}"
    if given.role not in (Role.MACRO, Role.HEADERS, Role.LIBRARY):
        yield f"-{short}{'=' * (len(short) > 1 and bool(given.value))}{given.value}"
