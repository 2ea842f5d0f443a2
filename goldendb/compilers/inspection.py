"""Learns of a CUDA source without building it: its text after macros, and its types.

The host compiler answers, so no toolkit is needed. nvcc answers for the types that only the toolkit's headers have.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import msgspec

from goldendb.compilers import Toolchain, source_types
from goldendb.compilers.cxx import Cxx
from goldendb.compilers.host import _Job
from goldendb.compilers.host.declarations import declarations, with_members
from goldendb.compilers.host.rewrite import Rewrite
from goldendb.compilers.host.tokens import LINE_MARKER, Tokens
from goldendb.compilers.nvcc_options import NvccOptions
from goldendb.compilers.source_types import SourceType
from goldendb.compilers.tools import UserCache
from goldendb.compilers.workspace import Workspace
from goldendb.model.blob import Blob
from goldendb.model.build import Build, ToolchainSpec
from goldendb.model.errors import CaseError, GoldenDBError, Unsupported

PLACE = re.compile(r'^//# (\d+) "(.*)"$', re.MULTILINE)  # in expanded text: where the next line is from

_KEYWORDS = ("__global__", "__device__", "__shared__", "__constant__", "__launch_bounds__")


class Inspection(Toolchain):
    """Runs a question as a build is run, so that what its answer depends on is known. That is the `binary`."""

    name, untraced = "inspection", ""

    def __init__(self, question: Callable[[Workspace, UserCache], object], cache: UserCache) -> None:
        super().__init__(ToolchainSpec("host"), "cpu", cache)
        self._question = question

    @property
    def settings(self) -> Sequence[object]:
        return Cxx(self._cache).command

    def compile(self, space: Workspace, architecture: str) -> Build:
        return Build(Blob(msgspec.msgpack.encode(self._question(space, self._cache))), self.name, {}, "", {})


def expanded_text(space: Workspace, cache: UserCache) -> str:
    """The user's part of the preprocessed source, with CUDA's keywords as they were written."""
    job = _Job(Cxx(cache), _alone(space, "", [f"-U{keyword}" for keyword in _KEYWORDS]), is_sanitized=False)
    _, *parts = LINE_MARKER.split(job._preprocess())
    return (
        "".join(
            f'//# {line} "{space.in_users_terms(file)}"\n' + re.sub(r"(?m)^[ \t]*#.*", "", text)
            for line, file, flags, text in zip(*[iter(parts)] * 4, strict=True)
            if job._is_users(file, "3" in flags) and text.strip()
        )
        .encode(errors="replace")
        .decode()
    )


def types_of(names: Sequence[str], space: Workspace, cache: UserCache) -> list[SourceType]:
    """`names` are C++, such as `Params` or `decltype(&kernel<float>)`."""
    space = _alone(space, source_types.questions(names))
    failure: GoldenDBError | None = None
    try:
        job = _TypesJob(Cxx(cache, options=["-g"]), space, is_sanitized=False)
        if all(found := source_types.answers(job.compiled(), len(names))):
            return list(filter(None, found))
    except (CaseError, Unsupported) as error:
        if str(error).startswith(source_types.QUESTIONS):  # so the source itself compiles
            raise
        failure = error
    cause = "it has no debugging information"
    try:
        if all(found := source_types.answers(_compiled_by_nvcc(space, cache), len(names))):
            return list(filter(None, found))
    except (CaseError, Unsupported) as error:
        cause = next((line for line in str(error).splitlines() if "error" in line), str(error))
    raise failure or Unsupported(f"it needs the CUDA toolkit's headers, and asking nvcc failed: {cause}")


def _alone(space: Workspace, appended: str, options: Sequence[str] = ()) -> Workspace:
    """The source with no entry."""
    kernel = space.kernel
    space.main.write_bytes(kernel.files[kernel.main].data + b"\n" + appended.encode())
    changes = {"entries": (), "symbols": (), "is_function": False, "options": (*kernel.options, *options)}
    return replace(space, kernel=msgspec.structs.replace(kernel, **changes))


class _TypesJob(_Job):
    """Without the functions' bodies, which take time and may need what only a GPU has."""

    def compiled(self) -> bytes:
        self._compile()
        space = self.space
        done = self.stages.cxx.run(
            ["-c", self.stages.assembly, "-o", "types.o"], space.trace, space.scratch, {}
        )
        if done.returncode:
            raise CaseError(done.stdout)
        return (space.scratch / "types.o").read_bytes()

    def _rewrite(self, tokens: Tokens) -> Rewrite:
        for function in with_members(declarations(tokens, range(len(tokens.words)))):
            if function.body and not {"constexpr", "consteval", "auto"} & set(tokens.within(function.head)):
                tokens.replace(function.body, "{ __builtin_trap(); }")
        return super()._rewrite(tokens)


def _compiled_by_nvcc(space: Workspace, cache: UserCache) -> bytes:
    from goldendb.compilers.nvidia import toolkit
    from goldendb.compilers.nvidia.flags import for_nvcc

    if not (nvcc := toolkit.program("nvcc")):
        raise Unsupported("it was not found")
    options = for_nvcc(NvccOptions(space.kernel.options), space)
    arguments = [
        *options,
        "-w",
        "-arch=sm_90",
        "-x",
        "cu",
        "-g",
        "-c",
        "-o",
        str(output := space.scratch / "types.o"),
    ]
    done = toolkit.Nvcc(nvcc, cache).run(
        [*arguments, space.main], space.trace, space.main.parent, space.variables
    )
    if done.returncode:
        raise CaseError(space.in_users_terms(done.stdout))
    return output.read_bytes()
