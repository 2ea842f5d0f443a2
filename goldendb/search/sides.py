"""The sides that `explore` compares: today's build, and the golden's, a revision's or the reference."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from goldendb.formats.native import Template
from goldendb.formats.native.params import Param
from goldendb.goldens.baselines import Baseline
from goldendb.model.blob import Blob
from goldendb.model.build import Build
from goldendb.model.case import Case, Launch
from goldendb.model.casting import cast
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import CaseError, GoldenDBError
from goldendb.model.expectations import ExpectedValues, Reference
from goldendb.model.kernel import LIBRARY, Kernel
from goldendb.model.outcome import Output
from goldendb.model.run import Run
from goldendb.pool.machine import Machine
from goldendb.pool.steps import Steps, result_of
from goldendb.runner.evaluation import Evaluator
from goldendb.worker import tasks

Outputs = dict[str, Output]


class Input(NamedTuple):
    changes: Mapping[str, Param]  # of the params
    case: Case  # today's, with contents as bytes


def compiled_as(case: Case) -> tuple[object, ...]:
    """All of a kernel that a param can set."""
    return case.kernel.main, case.kernel.options, case.kernel.entries


class Side:
    """Launches today's kernel. Each build is looked up or compiled once."""

    def __init__(self, evaluator: Evaluator, device: DeviceInfo) -> None:
        self._evaluator, self.device = evaluator, device
        self._checker = (
            evaluator  # for the runs whose findings decide, where a slower check is worth its time
        )
        self._builds: dict[tuple[object, ...], tuple[Kernel, Build]] = {}

    def case_for(self, given: Input) -> Case:
        return given.case

    def run(self, case: Case, timeout: float | None, every_check: bool = False) -> Steps[Run]:
        key = compiled_as(case)
        kernel, build = self._builds.get(key, (case.kernel, None))
        case = replace(case, kernel=kernel, expectations=(), xfail=None, timeout=timeout or case.timeout)
        evaluator = self._checker if every_check else self._evaluator
        run = yield from evaluator.evaluate(case, self.device, build=build)
        if run.case and run.build and not kernel.runs_in_place:
            self._builds[key] = run.case.kernel, run.build
        return run


class Old(Side, ABC):
    """Launches the kernel that today's is compared with."""

    name: str
    notes: tuple[str, ...] = ()

    @abstractmethod
    def case_for(self, given: Input) -> Case:
        """Raises `CaseError` if it cannot take the same input."""

    @abstractmethod
    def can_vary(self, name: str, value: Param, is_compiled: bool) -> bool: ...

    def can_take(self, own: Mapping[str, Param], values: Mapping[str, Param]) -> bool:
        return True


class Golden(Old):
    """A golden keeps its launches as numbers, so for other params it borrows today's expressions."""

    name = "the golden"

    def __init__(self, evaluator: Evaluator, device: DeviceInfo, baseline: Baseline, today: Case) -> None:
        super().__init__(dataclasses.replace(evaluator, tree=None), device)
        then = baseline.case()
        if then.kernel.language == LIBRARY:
            raise CaseError("its `binary` is not stored")
        _require_same_inputs(then, today)
        if differing := {value.name for value in then.values} ^ {value.name for value in today.values}:
            raise CaseError(f"only one of the two has the argument {min(differing)}")
        self._then, build = baseline.contender(_with_buffers_of(then, today), device.target)
        self._today = today
        if build and not then.kernel.runs_in_place:
            self._builds[compiled_as(self._then)] = self._then.kernel, build
        self._has_same_layout = _layout(then) == _layout(today)
        if not self._has_same_layout:
            self.notes = (
                "the golden has other launches or scratch buffers, so no param is made larger. "
                "With --against, the old case file gives them for any size",
            )

    def can_vary(self, name: str, value: Param, is_compiled: bool) -> bool:
        is_compiled_alike = self._has_same_layout and compiled_as(self._then) == compiled_as(self._today)
        return len(self._then.launches) == len(self._today.launches) and (
            is_compiled_alike or not is_compiled
        )

    def can_take(self, own: Mapping[str, Param], values: Mapping[str, Param]) -> bool:
        """A launch that was large enough for the case is large enough for a smaller one."""
        return self._has_same_layout or all(
            value == (first := own[name])
            or (isinstance(value, int) and isinstance(first, int) and value < first)
            for name, value in values.items()
        )

    def case_for(self, given: Input) -> Case:
        then, today, case = self._then, self._today, given.case
        kernel, launches = then.kernel, then.launches
        if compiled_as(case) != compiled_as(today):
            kernel = replace(kernel, options=case.kernel.options, entries=case.kernel.entries)
        if len(launches) == len(case.launches):
            launches = tuple(map(_followed, launches, today.launches, case.launches))
        scratch = _scratch(today)
        buffers = tuple(
            buffer
            if buffer.access == "scratch" and scratch.get(buffer.name) != buffer.shape
            else case.buffer(buffer.name)
            for buffer in then.buffers
            if not buffer.returned
        )
        return replace(case, kernel=kernel, launches=launches, buffers=buffers)


class Revision(Old):
    def __init__(
        self, evaluator: Evaluator, device: DeviceInfo, template: Template, name: str, today: Case
    ) -> None:
        super().__init__(evaluator, device)
        self.name, self._template = name, template
        _require_same_inputs(template.case({}), today)

    def can_vary(self, name: str, value: Param, is_compiled: bool) -> bool:
        return self._template.params.get(name) == value

    def case_for(self, given: Input) -> Case:
        then = self._template.case(given.changes)
        _require_same_inputs(then, given.case)
        return _with_buffers_of(then, given.case)


def _require_same_inputs(then: Case, today: Case) -> None:
    """The contents may differ, since both sides get today's."""
    types = (
        {b.name: (b.dtype, b.shape) for b in case.buffers if b.access != "scratch" and not b.returned}
        for case in (then, today)
    )
    values = {value.name: value for value in then.values}
    differing = [name for name, _ in next(types).items() ^ next(types).items()]
    differing += [value.name for value in today.values if values.get(value.name, value) != value]
    if differing:
        raise CaseError(f"the argument {min(differing)} is not the same there")


def _with_buffers_of(then: Case, today: Case) -> Case:
    buffers = (b if b.access == "scratch" else today.buffer(b.name) for b in then.buffers if not b.returned)
    return replace(then, buffers=tuple(buffers), bindings=today.bindings)


def _scratch(case: Case) -> dict[str, tuple[int, ...]]:
    return {buffer.name: buffer.shape for buffer in case.buffers if buffer.access == "scratch"}


def _layout(case: Case) -> object:
    return [(launch.grid, launch.block, launch.shared_bytes) for launch in case.launches], _scratch(case)


def _followed(then: Launch, today: Launch, wanted: Launch) -> Launch:
    """The golden's launch, with each setting that it shares with today's changed as that one is."""

    def follow(old: object, own: object, new: object) -> object:
        return new if old == own else old

    fields = {
        name: follow(*(getattr(x, name) for x in (then, today, wanted))) for name in then.__struct_fields__
    }
    fields["grid"] = tuple(map(follow, then.grid, today.grid, wanted.grid))
    return replace(then, **fields)


def reference_of(case: Case) -> Reference | None:
    return next((e for e in case.expectations if isinstance(e, Reference)), None)


def reference_outputs(machine: Machine, case: Case, like: Outputs) -> Steps[Outputs | None]:
    """In the types of `like`. None where the reference cannot take the input."""
    with suppress(GoldenDBError):
        case = replace(case, kernel=replace(case.kernel, files={}))
        resolved = yield from result_of(machine.host.submit(tasks.resolve, case, str(Path.cwd())))
        found = {
            e.buffer: e.data
            for e in resolved.expectations
            if isinstance(e, ExpectedValues) and e.origin != "expect"
        }
        for rules in resolved.returns:
            if rules.expected and (output := like.get(rules.name)):
                found[rules.name] = Blob(
                    cast(rules.expected.array, output.dtype, output.shape, rules.partial)
                )
        return {
            name: replace(like[name], data=data, unwritten=None)
            for name, data in found.items()
            if name in like
        }
    return None
