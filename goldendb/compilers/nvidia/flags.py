"""A kernel's options and include folders, as NVRTC and nvcc each want them. Neither list has the architecture."""

import re
from collections.abc import Sequence
from pathlib import Path

from goldendb.compilers.nvcc_options import NvccOptions, Role, directives, escaped
from goldendb.compilers.workspace import INCLUDE_DIR, Workspace
from goldendb.model.errors import Unsupported

_DIAGNOSTIC = re.compile(r"[\"']?--(diag_|display_error_number|promote_warnings|no_wrap_diagnostics)")
_LIKE_AN_IDENTIFIER = re.compile(r"[A-Z]\w?|(?!_)\w*[a-z]\w*")
# Both compilers define these themselves, since they are given their options.
_BUILT_IN = ("__CUDACC_DEBUG__", "__CUDACC_EWP__")


class NeedsNvcc(Unsupported):
    """NVRTC cannot do it, whatever the kernel's code is."""

    def __str__(self) -> str:
        return f"{super().__str__()}. Put it on PATH. If you use --toolchain, choose nvcc"


def for_nvrtc(options: NvccOptions, space: Workspace, toolkit: Sequence[str]) -> list[str]:
    """`toolkit` has the folders of CUDA's own headers."""
    for each in options.given:
        is_front_end = each.option.short == "Xcudafe" and not all(map(_DIAGNOSTIC.match, each.values))
        if each.role is Role.NVCC_CODE or is_front_end:
            raise NeedsNvcc(f"{each.word} needs nvcc")

    def folders(short: str) -> list[Path]:
        own = space.include_dirs if short == "I" else space.search_path(f"-{short}")
        return [*(space.main.parent / folder for folder in options.paths(short)), *own]

    if folders("iquote"):
        raise NeedsNvcc("-iquote needs nvcc")
    flags = []
    # NVRTC refuses to be told twice, where nvcc takes the last.
    passed = options.of(Role.CODE, Role.NVRTC_CODE, Role.NVRTC, Role.UNKNOWN)
    for each in passed:
        if each.option.short == "Xptxas":
            flags += [f"--ptxas-options={value}" for value in each.values]
        elif each.option.takes != "=" or each is [other for other in passed if other.name == each.name][-1]:
            flags.append(each.word)
    early, late = _split_macros(options, space)
    flags += [f"-U{head}" if text is None else f"-D{head}={text}" for head, text in early.items()]
    flags += [f"--pre-include={header}" for header in late]
    flags += [f"--pre-include={space.first_header(name)}" for name in options.paths("include")]
    searched = (*folders("I"), INCLUDE_DIR, *toolkit, *folders("isystem"), *folders("idirafter"))
    return [*flags, *(f"-I{folder}" for folder in searched)]


def for_nvcc(options: NvccOptions, space: Workspace) -> list[str]:
    """Without the libraries, which only a link takes."""
    if needed := options.of(Role.NVRTC_CODE):
        raise Unsupported(f"{needed[0].word} needs NVRTC")
    flags = [each.word for each in options.of(Role.CODE, Role.NVCC_CODE, Role.NVCC, Role.HOST, Role.UNKNOWN)]
    flags += ["-rdc=true"] * options.is_separate
    early, late = _split_macros(options, space)
    for head, text in early.items():
        # nvcc hands it to a shell, in double quotes that it escapes itself.
        flags.append(
            f"-U{head}" if text is None else "-D" + escaped(re.sub(r"[$`\\]", r"\\\g<0>", f"{head}={text}"))
        )
    first = [
        space.first_header(each.values[0]) for each in options.of(Role.HEADERS) if each.name == "pre-include"
    ]
    flags += [flag for header in (*late, *first) for flag in _host_path("-include", header, "--pre-include=")]
    for folder in (*space.include_dirs, INCLUDE_DIR):
        flags += _host_path("-I", folder, "-I")
    for option, own in (("-isystem", "-isystem="), ("-iquote", None), ("-idirafter", None)):
        flags += [flag for folder in space.search_path(option) for flag in _host_path(option, folder, own)]
    return flags


def _split_macros(options: NvccOptions, space: Workspace) -> tuple[dict[str, str | None], list[str]]:
    """The macros for the command line, and a header with the others, if there are any.

    A name such as `T` or `value` would break CUDA's own headers, which the compilers read before that header.
    """
    macros = options.macros
    late = {
        head: text for head, text in macros.items() if _LIKE_AN_IDENTIFIER.fullmatch(head.partition("(")[0])
    }
    early = {head: text for head, text in macros.items() if head not in (*late, *_BUILT_IN)}
    if not late:
        return early, []
    (header := space.scratch / "options.h").write_text("\n".join([*directives(late), ""]), "utf-8")
    return early, [str(header)]


def _host_path(option: str, path: str | Path, own: str | None = None) -> list[str]:
    """nvcc has no option of its `own` for some paths, and cannot take one with a comma."""
    if own and "," not in str(path):
        return [f"{own}{path}"]
    return [f'-Xcompiler={option},\\"{escaped(str(path))}\\"']
