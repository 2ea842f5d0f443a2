"""A file's TEST lines."""

import re
from dataclasses import dataclass

from goldendb.model.errors import CaseError

_KEYWORD = re.compile(r"[ \t]*//+[ \t]*(DISABLE_)?(DIAGNOSTIC_)?TEST(?=[(:]|$)")
_REST = re.compile(r"(?:\(([^)]*)\))?\s*:\s*(\w+)\s*(?:\(([^)]*)\))?\s*:(.*)")
_IGNORE_FILE = re.compile(r"^[ \t]*//+[ \t]*TEST_IGNORE_FILE(?=[(:]|\s*$)", re.MULTILINE)
_WORD = re.compile(r'(?:"[^"]*"|\S)+')

PROFILE = "PERFORMANCE_PROFILE"
_IMPLIED_WORDS = {"COMPARE_COMPUTE": ("-slang", "-compute"), "COMPARE_COMPUTE_EX": (), PROFILE: ()}
_APIS = {
    "-cpu": "cpu", "-cuda": "cuda", "-vk": "vulkan", "-vulkan": "vulkan", "-llvm": "llvm", "-wgpu": "webgpu",
    "-webgpu": "webgpu", "-dx11": "d3d11", "-d3d11": "d3d11", "-dx12": "d3d12", "-d3d12": "d3d12",
    "-mtl": "metal", "-metal": "metal",
}  # fmt: skip
API_FLAGS = frozenset(_APIS)


@dataclass(frozen=True)
class Line:
    number: int
    index: int  # among the file's tests, which picks a numbered file of expected values
    enabled: bool
    command: str
    options: dict[str, str]
    words: tuple[str, ...]
    categories: tuple[str, ...] = ()
    is_diagnostic: bool = False

    @property
    def runs_a_kernel(self) -> bool:
        return self.command in _IMPLIED_WORDS

    @property
    def api(self) -> str | None:
        return next((_APIS[word] for word in reversed(self.words) if word in _APIS), None)


def ignores_itself(text: str) -> bool:
    return _IGNORE_FILE.search(text) is not None


def read_lines(text: str, name: str) -> list[Line]:
    lines: list[Line] = []
    for number, line in enumerate(text.split("\n"), 1):
        if not (keyword := _KEYWORD.match(line)):
            continue
        if not (rest := _REST.match(line, keyword.end())):
            if keyword[1]:  # it still takes an index
                lines.append(Line(number, len(lines), False, "", {}, ()))
                continue
            raise CaseError(f"{name}:{number}: expected //TEST:COMMAND:arguments, but found {line.strip()!r}")
        categories, command, listed, arguments = rest.groups("")
        pairs = [option.partition("=") for option in listed.split(",") if option.strip()]
        options = {key.strip(): value.strip() for key, _, value in pairs}
        if len(options) < len(pairs) and not keyword[1]:
            raise CaseError(
                f"{name}:{number}: ({listed}) repeats an option. Give each a TEST line of its own"
            )
        words = (*_IMPLIED_WORDS.get(command, ()), *(w.replace('"', "") for w in _WORD.findall(arguments)))
        named = tuple(name.strip() for name in categories.split(","))
        lines.append(
            Line(number, len(lines), not keyword[1], command, options, words, named, bool(keyword[2]))
        )
    return lines


def open_lines(lines: list[Line], backend: str) -> list[Line]:
    """The enabled lines that name no API. Slang's runner copies them for each API that no line names."""
    used = {line.api for line in lines if line.runs_a_kernel}
    if backend in used or (backend == "cuda" and "cpu" in used):
        return []
    return [line for line in lines if line.runs_a_kernel and line.enabled and line.api is None]


def lines_for(lines: list[Line], backend: str) -> list[tuple[Line, int]]:
    """The enabled lines for a backend, each with the index that it has there."""
    kernels = [line for line in lines if line.runs_a_kernel]
    used = {line.api for line in kernels}
    if backend != "cuda" or backend in used:
        return [(line, line.index) for line in kernels if line.api == backend and line.enabled]
    # Slang's runner appends a copy of each -cpu line, after its copies for LLVM and WebGPU.
    first = len(lines) + len({"llvm", "webgpu"} - used) * sum(line.api is None for line in kernels)
    copies = enumerate((line for line in kernels if line.api == "cpu"), first)
    return [(line, index) for index, line in copies if line.enabled]
