"""Translates NVRTC's and nvcc's options into what matters to the host compiler."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

from goldendb.model.errors import CaseError

_ALIASES = {
    "D": "define-macro",
    "U": "undefine-macro",
    "include": "pre-include",
    "imacros": "pre-include",
    "arch": "gpu-architecture",
    "default-device": "device-as-default-execution-space",
}
_READ = {"define-macro", "undefine-macro", "pre-include", "gpu-architecture", "std"}
_IGNORED_WITH_VALUE = """
    fmad ftz prec-div prec-sqrt maxrregcount Xptxas ptxas-options Xcompiler compiler-options Xcudafe Xnvlink
    Xfatbin Xcicc gencode generate-code code gpu-code rdc relocatable-device-code dopt O optimize Werror
    diag-suppress diag-warn diag-error split-compile t threads default-stream Ofc Ofast-compile ccbin
    compiler-bindir builtin-move-forward builtin-initializer-list jump-table-density jtd frandom-seed x
"""
_IGNORED_ALONE = """
    use_fast_math lineinfo generate-line-info G device-debug g debug w disable-warnings restrict m64 v
    expt-relaxed-constexpr expt-extended-lambda extended-lambda extra-device-vectorization device-int128
    res-usage resource-usage Wno-deprecated-gpu-targets Wno-deprecated-declarations Wreorder minimal
    dc device-c dw device-w ewp extensible-whole-program pch no-source-include display-error-number
    no-display-error-number err-no no-err-no src-in-ptx source-in-ptx no-cache no-exceptions
    device-as-default-execution-space
"""
_WITH_VALUE = _READ | set(_IGNORED_WITH_VALUE.split())
_ALONE = set(_IGNORED_ALONE.split())
# Our headers need C++17, which takes nearly all older code.
_STANDARDS = {"c++03": "c++17", "c++11": "c++17", "c++14": "c++17", "c++17": "c++17", "c++20": "c++20"}
_PREPROCESSOR_OPTION = re.compile(
    r"(?:^|[\s,])-(D|U|I|include|imacros|isystem|iquote|idirafter)[\s,]*([^\s,]+)"
)


@dataclass
class Options:
    standard: str = "c++17"
    architecture: int = 800
    # They follow the precompiled header, which macros on the command line could make unusable.
    directives: list[str] = field(default_factory=list)
    all_device_code: bool = False
    host_folders: list[tuple[str, str]] = field(default_factory=list)  # of -Xcompiler, each after its option


def translate_options(given: Sequence[str], find_header: Callable[[str], str] = str) -> Options:
    options = Options()
    rest = iter(given)
    for option in rest:
        name, value = _split(option)
        if name in _WITH_VALUE:
            value = next(rest, None) if value is None else value
            if not value:
                raise CaseError(f"the option {option!r} needs a value")
            _apply(options, name, value, find_header)
        elif name not in _ALONE:
            close = get_close_matches(name, sorted(_WITH_VALUE | _ALONE), n=1)
            remedy = f"Did you mean --{close[0]}?" if close else "Take it out of `options`"
            raise CaseError(f"the cpu backend does not know the option {option!r}. {remedy}")
        options.all_device_code |= name == "device-as-default-execution-space"
    return options


def _split(option: str) -> tuple[str, str | None]:
    match = re.fullmatch(r"-([DU]|O(?=\d))[= ]?(.+)|--?([\w-]+)(?:[= ](.*))?", option.strip())
    if not match:
        return "", None
    name = match[1] or match[3]
    return _ALIASES.get(name, name), match[2] or match[4]


def _apply(options: Options, name: str, value: str, find_header: Callable[[str], str]) -> None:
    if name == "define-macro":
        macro, equals, text = value.partition("=")
        options.directives.append(f"#define {macro} {text if equals else 1}")
    elif name == "undefine-macro":
        options.directives.append(f"#undef {value}")
    elif name == "pre-include":
        options.directives.append(f'#include "{find_header(value)}"')
    elif name in ("Xcompiler", "compiler-options"):  # nvcc preprocesses device code with these too
        for option, operand in _PREPROCESSOR_OPTION.findall(value.strip("\"'")):
            if option in _ALIASES:
                _apply(options, _ALIASES[option], operand, find_header)
            else:
                options.host_folders.append((f"-{option}", operand))
    elif name == "gpu-architecture" and (number := re.search(r"\d+", value)):
        options.architecture = int(number[0]) * 10
    elif name == "std":
        if value not in _STANDARDS:
            raise CaseError(f"the standard {value!r} is not one of {', '.join(_STANDARDS)}")
        options.standard = _STANDARDS[value]
