"""What the arguments of a TEST line ask for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile

from goldendb.formats.slang.lines import API_FLAGS, Line
from goldendb.model.case import Dim3
from goldendb.model.errors import CaseError
from goldendb.model.targets import BACKENDS

NO_VALIDATION = "-skip-spirv-validation"
# These change nothing on any of our backends.
_IGNORED = {
    "-shaderobj", "-slang", "-hlsl", "-wgsl", "-glsl", "-g0", "-emit-spirv-directly", "-dx12-experimental",
    "-use-dxbc", "-use-dxil", "-performance-profile", "-enable-debug-layers",
    "-no-default-entry-point", "-show-adapter-info", "-cache-rhi-device", "-only-startup",
}  # fmt: skip
_IGNORED_WITH_VALUE = {"-entry", "-nvapi-slot", "-source-language", "-adapter", "-o"}
_OTHER_PIPELINES = {"-mesh", "-task", "-rt", "-gcompute", "-graphics", "-compile-only"}
_RETIRED = {"-serial-ir"}  # Slang once took these, and its runner passes over the complaint
_DOWNSTREAM = re.compile(r"-X(\w+)(\.\.\.)?")


@dataclass
class Flags:
    compiler: list[str] = field(default_factory=list)  # for Slang
    features: list[str] = field(default_factory=list)
    grid: Dim3 = (1, 1, 1)
    typed: bool = False
    compute: bool = False
    is_validated: bool = True

    @property
    def variant(self) -> str:
        """All that changes what runs, and nothing else."""
        dispatch = [] if self.grid == (1, 1, 1) else ["-compute-dispatch", ",".join(map(str, self.grid))]
        return " ".join([*self.compiler, *dispatch])


def read_flags(line: Line, backend: str) -> Flags:
    flags, words = Flags(), iter(line.words)
    targeting: list[str] = []
    for word in words:
        if word in _IGNORED_WITH_VALUE:
            _value(word, words)
        elif word == "-output-using-type":
            flags.typed = True
        elif word == NO_VALIDATION:
            flags.is_validated = False
        elif word == "-compute":
            flags.compute = True
        elif word in ("-xslang", "-compile-arg"):
            flags.compiler.append(_value(word, words))
        elif downstream := _DOWNSTREAM.fullmatch(word):
            given = list(takewhile("-X.".__ne__, words)) if downstream[2] else [_value(word, words)]
            flags.compiler += _forwarded(downstream[1], given)
        elif word in ("-render-feature", "-render-features"):
            flags.features += _value(word, words).split(",")
        elif word in ("-profile", "-capability", "-capabilities"):
            flag = word.replace("ities", "ity")
            targeting += [part for name in _value(word, words).split(",") for part in (flag, name)]
        elif word == "-compute-dispatch":
            flags.grid = _grid(_value(word, words))
        elif word == "-allow-glsl" or word.startswith("-D"):
            flags.compiler.append(word)
        elif word == "-emit-spirv-via-glsl":
            targeting += [word] if BACKENDS[backend].slang_target == "spirv" else []
        elif word not in _IGNORED | API_FLAGS | _OTHER_PIPELINES:
            raise CaseError(
                f"{word} is not a flag of a compute test. Put -xslang before one for the compiler"
            )
    flags.compute &= _OTHER_PIPELINES.isdisjoint(line.words)
    flags.compiler = [word for word in flags.compiler if word not in _RETIRED] + targeting
    return flags


def _value(flag: str, words: Iterator[str]) -> str:
    value = next(words, None)
    if value is None:
        raise CaseError(f"{flag} needs a value")
    return value


def _forwarded(compiler: str, arguments: list[str]) -> list[str]:
    if compiler == "slang":
        return arguments
    return [part for argument in arguments for part in ("-Xnvrtc", argument)] if compiler == "nvrtc" else []


def _grid(text: str) -> Dim3:
    if not re.fullmatch(r"([1-9]\d{0,8},){2}[1-9]\d{0,8}", text):
        raise CaseError(f"-compute-dispatch takes three positive counts, such as 4,1,1, but found {text!r}")
    x, y, z = map(int, text.split(","))
    return x, y, z
