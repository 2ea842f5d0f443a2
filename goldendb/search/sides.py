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
from goldendb.formats.sources import SourceTree
from goldendb.goldens.baselines import Baseline
from goldendb.model.blob import Blob, fingerprint
from goldendb.model.build import Build, ToolchainSpec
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
from goldendb.runner.cache import Builder, Built, FailedBuild, fetched
from goldendb.runner.evaluation import Evaluator
from goldendb.store import Store
from goldendb.worker import tasks

Outputs = dict[str, Output]


def outputs_of(run: Run) -> Outputs:
    return {output.name: output for output in run.outputs or ()}


class Input(NamedTuple):
    changes: Mapping[str, Param]  # of the params
    case: Case  # today's, with contents as bytes


def compiled_as(case: Case) -> tuple[object, ...]:
    """All of a kernel that a param can set."""
    return case.kernel.main, case.kernel.options, case.kernel.entries, *_linked(case)


def _linked(case: Case) -> list[object]:
    return [(unit.main, unit.options) for unit in case.kernel.linked]


class RememberingBuilder(Builder):
    """Asks the cache once for each build, since a sanitizer wants its own for every input."""

    def __init__(self, machine: Machine, store: Store) -> None:
        super().__init__(machine, store)
        self._built: dict[tuple[object, ...], Built | FailedBuild] = {}

    def build(
        self,
        kernel: Kernel,
        target: str,
        timeout: float,
        tree: SourceTree | None = None,
        spec: ToolchainSpec | None = None,
    ) -> Steps[Built]:
        if (key := (fingerprint(kernel), target, tree, spec)) not in self._built:
            try:
                self._built[key] = yield from super().build(kernel, target, timeout, tree, spec)
            except FailedBuild as error:
                self._built[key] = error
        if isinstance(built := self._built[key], FailedBuild):
            raise built.with_traceback(None)
        return built


class Side:
    """Launches today's kernel."""

    def __init__(self, evaluator: Evaluator, device: DeviceInfo) -> None:
        self.device, self._checker = device, evaluator
        self._evaluator = dataclasses.replace(evaluator, sanitize="off")
        self._builds: dict[tuple[object, ...], tuple[Kernel, Build]] = {}

    def case_for(self, given: Input) -> Case:
        return given.case

    def run(self, case: Case, timeout: float | None, sanitized: bool = False) -> Steps[Run]:
        kernel, build = self._builds.get(compiled_as(case), (case.kernel, None))
        case = replace(case, kernel=kernel, expectations=(), xfail=None, timeout=timeout or case.timeout)
        evaluator = self._checker if sanitized else self._evaluator
        run = yield from evaluator.evaluate(case, self.device, build=build)
        if run.case and run.build and not (build or run.build.failure):
            self._keep(run.case, run.build)
        return run

    def outputs(self, case: Case, timeout: float | None) -> Steps[Outputs | str]:
        """Or why there are none. Where one launch can give them, nothing is checked but the guard bands."""
        known = self._builds.get(compiled_as(case))
        if not known or case.kernel.is_function or any(buffer.partial for buffer in case.buffers):
            run = yield from self.run(case, timeout)
            return f"gives {run.verdict}: {run.reason}" if run.outputs is None else outputs_of(run)
        (kernel, build), backend = known, self.device.backend
        case = replace(case, kernel=replace(kernel, files={}), expectations=())
        seconds = timeout or case.timeout or self._evaluator.timeout
        task = self._evaluator.machine.pool(backend).submit(tasks.execute_once, case, build, backend, seconds)
        try:
            outputs = yield from result_of(task)
        except GoldenDBError as error:
            return f"fails: {error}"
        return "writes outside a buffer" if outputs is None else {output.name: output for output in outputs}

    def _keep(self, case: Case, build: Build) -> None:
        """Without the lists of headers, which would travel to a worker with every input."""
        if not case.kernel.runs_in_place:
            self._builds[compiled_as(case)] = case.kernel, replace(fetched(build), dependencies=None)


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

    def __init__(self, evaluator: Evaluator, run: Run, baseline: Baseline, today: Case) -> None:
        """`run` is today's."""
        # Headers outside the project are not stored, so a new build of the golden would get today's mistakes.
        recorded, device = baseline.recorded_build(), run.device
        has_other_headers = recorded and run.build and recorded.outside_headers != run.build.outside_headers
        sanitize = "off" if has_other_headers else evaluator.sanitize
        super().__init__(dataclasses.replace(evaluator, tree=None, sanitize=sanitize), device)
        then = baseline.case()
        if then.kernel.language == LIBRARY:
            raise CaseError("its `binary` is not stored")
        _require_same_inputs(then, today)
        if differing := {value.name for value in then.values} ^ {value.name for value in today.values}:
            raise CaseError(f"only one of the two has the argument {min(differing)}")
        self._then, build = baseline.contender(_with_buffers_of(then, today), device.target)
        self._today = today
        if build:
            self._keep(self._then, build)
        if has_other_headers:
            effect = (
                "the golden is not sanitized" if build else "the golden was built again with the current ones"
            )
            self.notes += (f"headers outside the project have changed, and {effect}",)
        self._has_same_layout = _layout(then) == _layout(today)
        if not self._has_same_layout:
            self.notes += (
                "the golden has different launches or scratch buffers, so no param is made larger. "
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
            options = {unit.main: unit.options for unit in case.kernel.linked}
            linked = tuple(replace(u, options=options.get(u.main, u.options)) for u in kernel.linked)
            kernel = replace(kernel, options=case.kernel.options, entries=case.kernel.entries, linked=linked)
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
        raise CaseError(f"the argument {min(differing)} differs between the two versions")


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
