"""Times compilers. The clock is the wall's, since a compiler may wait, or work on several cores."""

import itertools
from collections.abc import Generator, Sequence
from dataclasses import replace as replace_fields

from msgspec.structs import replace

from goldendb.compilers import Attempt, Toolchain, toolchain_for
from goldendb.compilers.tools import UserCache
from goldendb.model.blob import Blob
from goldendb.model.build import Build, ToolchainSpec
from goldendb.model.kernel import Kernel
from goldendb.model.targets import BACKENDS, Target
from goldendb.worker import supervision, timing

METHOD = "compiler-alone"

_SUSPECT_SECONDS = (
    20.0  # a compile is long and noisy, so one that looks changed gets more than the usual time
)


class _Compiler:
    def __init__(self, kernel: Kernel, target: str, spec: ToolchainSpec | None, timeout: float) -> None:
        self._kernel, self._limit = kernel, supervision.compile_limit(spec, timeout)
        supervision.stage(supervision.COMPILER, self._limit)
        backend, self._architecture = Target.parse(target)
        self._toolchain: Toolchain
        if kernel.language in ("slang", "hlsl") and (spec is None or spec.kind == "slangc"):
            from goldendb.compilers.slang import SlangAlone

            # Without the C++ or CUDA compiler that follows it, whose time would drown its own.
            self._toolchain = SlangAlone(spec or ToolchainSpec("slangc"), "vulkan", UserCache())
            self._architecture = BACKENDS[backend].slang_target
        else:
            self._toolchain = toolchain_for(kernel.language, backend, spec)

    def attempt(self) -> Attempt:
        supervision.stage(supervision.COMPILER, self._limit)
        return self._toolchain.attempt(self._kernel, self._architecture)

    def seconds(self) -> float:
        if not isinstance(build := self.attempt().outcome, Build):
            raise build
        return sum(build.seconds.values())


def attempt(kernel: Kernel, target: str, spec: ToolchainSpec | None, timeout: float) -> Attempt:
    """Its build has no code."""
    made = _Compiler(kernel, target, spec, timeout).attempt()
    if not isinstance(made.outcome, Build):
        return made
    return replace_fields(
        made, outcome=replace(made.outcome, binary=Blob(b""), generated=None, reflection=None)
    )


def rematch(
    sides: Sequence[tuple[Kernel, ToolchainSpec | None]], target: str, threshold: float, timeout: float
) -> timing.Rematch:
    """Of the new side and the old. A change counts only if a second rematch finds it again."""
    compilers = [_Compiler(kernel, target, spec, timeout) for kernel, spec in sides]
    for compiler in compilers:
        compiler.seconds()
    found = timing.observe(_observations(compilers), threshold, _SUSPECT_SECONDS)
    if (verdict := found.estimate.verdict(threshold)) in ("same", "unsure"):
        return found
    again = timing.observe(_observations(compilers), threshold, _SUSPECT_SECONDS)
    return replace_fields(again, is_disputed=again.estimate.verdict(threshold) not in (verdict, "same"))


def _observations(compilers: Sequence[_Compiler]) -> Generator[timing.Observation, None, None]:
    """As ABBA and then BAAB, since a compiler that runs twice in a row finds the caches warm.

    Interruptions only add time, so each side's quicker compile counts.
    """
    for order in itertools.cycle([(0, 1, 1, 0), (1, 0, 0, 1)]):
        samples: tuple[list[float], list[float]] = [], []
        for turn in order:
            samples[turn].append(compilers[turn].seconds())
        yield METHOD, min(samples[0]), min(samples[1])
