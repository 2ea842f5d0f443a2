"""What Slang's messages mean for a case."""

import re
import signal

from goldendb.model.errors import CaseError, CompilerCrash, Unsupported

# `error[E30015]:`, or before 2026 `a.slang(1): error 30015:`
_START = r"(?m)^(?:.*\(\d+\): )?"
_ERROR = re.compile(rf"{_START}(?:fatal |internal )?error(?:\[E| )0*(\d+)\]?:")
_INTERNAL = re.compile(
    rf"{_START}(?:internal (?:compiler )?error\b|\w+(?:\[E| )9999\d\]?: Slang compilation aborted)"
)
_AFTERMATH = re.compile(r"\n[^\n]*39999\]?: import (?:of module .\w+. )?failed .*", re.DOTALL)
_ABSENT = re.compile(r"(?:failed to load downstream compiler|suitable pass-through compiler for) '([^']+)'")
_USE = re.compile(r"note: see using of '(.+)'")
_NOT_EMITTED = "unexpected IR opcode during code emit"
_UNAVAILABLE = "36107"  # the entry point uses what the target lacks
_NO_DOWNSTREAM = "52002"
_IN_GLSLANG = ("glslang", "spirv-opt", "spirv-dis", "spirv-link")


class TargetLacks(Unsupported):
    """The kernel is sound, but uses something that Slang does not offer for this target."""


def error_codes(diagnostics: str) -> set[str]:
    return set(_ERROR.findall(diagnostics))


def is_internal_error(diagnostics: str) -> bool:
    return bool(_INTERNAL.search(diagnostics))


def failure(diagnostics: str) -> CaseError | Unsupported:
    first = _ERROR.search(diagnostics)
    reason = _AFTERMATH.sub("", diagnostics[first.start() if first else 0 :])  # warnings would bury it
    if _NOT_EMITTED in reason:
        return TargetLacks(
            "Slang cannot generate code for this target from an operation that the kernel uses"
        )
    if is_internal_error(reason):
        return CompilerCrash(f"the compiler crashed (an internal error)\n{reason}")
    if (tool := absent_tool(reason)) or _NO_DOWNSTREAM in error_codes(reason):
        return lacking(tool or "glslang")  # a session names it only once, and our targets need no other
    if error_codes(reason) == {_UNAVAILABLE}:
        used = ", ".join(_USE.findall(reason)[-1:]) or "something"
        return TargetLacks(f"the kernel uses {used}, which Slang does not support for this target\n{reason}")
    return CaseError(reason)


def absent_tool(diagnostics: str) -> str | None:
    """The downstream compiler that Slang could not load."""
    return found[1] if (found := _ABSENT.search(diagnostics)) else None


def lacking(tool: str, need: str = "the case") -> Unsupported:
    remedy = "Build Slang with its slang-glslang library" if tool in _IN_GLSLANG else "Install it for Slang"
    return Unsupported(f"the compiler lacks {tool}, which {need} needs. {remedy}")


def crash(status: int, last_words: str) -> CompilerCrash:
    cause = signal.strsignal(-status) if status < 0 else f"status {status}"
    return CompilerCrash(f"the compiler crashed ({cause})\n{last_words}".strip())
