"""Explores the cases of many files within one budget of time, and writes what it finds."""

import dataclasses
import posixpath
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from goldendb.checkout import Checkout, checked_out
from goldendb.compare.golden import input_digests
from goldendb.formats.context import ReadContext
from goldendb.formats.native.writer import SUFFIX, file_name, in_place, write_case
from goldendb.formats.sources import SourceTree
from goldendb.formats.templates import Template
from goldendb.goldens import Goldens
from goldendb.goldens.baselines import Baselines
from goldendb.goldens.revision import RevisionGoldens
from goldendb.model.blob import fingerprint
from goldendb.model.case import Case, Unrunnable
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import CaseError, Damaged, DeviceUnavailable, UsageError
from goldendb.model.expectations import ExpectedValues
from goldendb.model.run import Run
from goldendb.model.text import FEW, listed
from goldendb.pool.machine import Machine
from goldendb.pool.steps import Steps, drive
from goldendb.runner.evaluation import Evaluator
from goldendb.runner.finder import CaseFinder, RunOptions, open_devices
from goldendb.runner.selection import Selected
from goldendb.search.explorer import Explored, Explorer
from goldendb.search.sides import Golden, Old, RememberingBuilder, Revision, Side, reference_of
from goldendb.search.trials import Trials

_LEAST_TIMEOUT, _TIMEOUT_FACTOR = 2.0, 10  # for a launch, from the time that the case's own input took
_UNCHANGED_COST = 10  # a case with its golden's code gets this many times less of the time
_SLICE_SECONDS = 0.25


@dataclass(frozen=True)
class Budget:
    seconds: float  # for all cases together
    inputs: int | None  # for each case
    seed: int


class Observer(Protocol):
    """Is told how an exploration is going."""

    def started(self, device: DeviceInfo, cases: Sequence[Explored]) -> None: ...

    def advanced(self, seconds: float | None) -> None:
        """`seconds` of the budget are spent. It is None while the cases are built."""

    def finished(self, case: Explored) -> None: ...


@dataclass
class _Active:
    explorer: Explorer
    cost: int  # of a second
    runs_in_place: bool
    spent: float = 0.0


@dataclass
class _Search:
    evaluator: Evaluator
    context: ReadContext
    baselines: Baselines
    revision: tuple[Checkout, Evaluator] | None
    budget: Budget
    folder: Path
    observer: Observer
    active: list[_Active] = field(default_factory=list)

    def prepare(self, case: Case | Unrunnable, report: Explored) -> Steps[None]:
        """Builds both sides, and tries the case's own input."""
        try:
            if isinstance(case, Unrunnable):
                run = yield from self.evaluator.evaluate(case, self.context.device)
                return (yield from self._leave_unrun(report, run))
            if not case.path.endswith(SUFFIX):
                return self._leave(report, False, f"only a {SUFFIX} file describes which inputs are valid")
            template = Template(self.context.root / case.path, self.context, case.variant)
            if template.limits.skip is not None or case.xfail is not None:
                return self._leave(
                    report, False, template.limits.skip or f"it is expected to fail: {case.xfail}"
                )
            yield from self._prepare(case, template, report)
        except (CaseError, Damaged) as error:
            self._leave(report, True, str(error))

    def _prepare(self, case: Case, template: Template, report: Explored) -> Steps[None]:
        new = Side(self.evaluator, self.context.device)
        run = yield from new.run(case, None)
        if run.verdict in ("skip", "error"):
            return (yield from self._leave_unrun(report, run))
        old, is_unchanged = yield from self._old_side(run, template.case({}), report)
        reference = reference_of(case)
        report.against = old.name if old else reference.label if reference else None
        trials = Trials(self.evaluator.machine, new, old)
        trials.calibrate(run)
        explorer = Explorer(template, trials, report, self.budget.seed, self.budget.inputs)
        yield from explorer.try_own_input()
        if explorer.found or explorer.error:
            return self._finish(explorer)
        if not (explorer.patterns or explorer.sizes.varied):
            reason = "it has no float input, random integers or size that can vary. [explore] can give ranges"
            return self._leave(report, False, reason)
        start = time.monotonic()
        yield from new.run(case, None)
        seconds = _LEAST_TIMEOUT + round(_TIMEOUT_FACTOR * (time.monotonic() - start))
        trials.timeout = min(seconds, case.timeout or self.evaluator.timeout)
        self.active.append(
            _Active(explorer, _UNCHANGED_COST if is_unchanged else 1, case.kernel.runs_in_place)
        )

    def _old_side(self, run: Run, today: Case, report: Explored) -> Steps[tuple[Old | None, bool]]:
        """Also whether it has today's machine code."""
        standing, device = (yield from self.baselines.standing(run)), self.context.device
        if not (baseline := standing.golden):
            if standing.absence.verdict == "error":
                raise CaseError(standing.absence.message)
            report.notes.append(standing.absence.message)
            return None, False
        try:
            old: Old
            if self.revision:
                checkout, evaluator = self.revision
                template = checkout.template(run.path, baseline.case().variant, device)
                old = Revision(evaluator, device, template, checkout.name, today)
            else:
                old = Golden(self.evaluator, run, baseline, today)
        except CaseError as error:
            name = self.revision[0].name if self.revision else "its golden"
            raise CaseError(f"it cannot be compared with {name}: {error}") from None
        report.notes += [*(warning.message for warning in standing.warnings), *old.notes]
        if is_unchanged := baseline.facts.code_digest == run.code_digest and not today.kernel.runs_in_place:
            report.notes.append(f"it has the same machine code as {old.name}")
        return old, is_unchanged

    def explore(self) -> None:
        """The case that has had the least time goes next.

        An input that has started is seen to its end, since the slowest is the likeliest to be a finding.
        """
        start = time.monotonic()

        def has_time() -> bool:
            return time.monotonic() < start + self.budget.seconds

        self.active.sort(key=lambda case: (case.cost, case.explorer.report.name))
        while self.active and has_time():
            least = min(case.spent for case in self.active)
            due = [case for case in self.active if case.spent <= least + _SLICE_SECONDS]
            # A worker imports a function's file again, or is replaced, whenever it turns to another.
            width = 1 if any(case.runs_in_place for case in due) else 2
            for _ in drive((self._round(case, has_time) for case in due if has_time()), width):
                self.observer.advanced(time.monotonic() - start)

    def _round(self, case: _Active, has_time: Callable[[], bool]) -> Steps[None]:
        start = time.monotonic()
        has_more = yield from case.explorer.round(has_time)
        case.spent += (time.monotonic() - start) * case.cost
        if case.explorer.found or not has_more:
            self.active.remove(case)
            self._finish(case.explorer)

    def close(self) -> None:
        while self.active:
            self._finish(self.active.pop(0).explorer)

    def _leave_unrun(self, report: Explored, run: Run) -> Steps[None]:
        """A skip is an error where there was something to compare the case with."""
        hidden = (yield from self.baselines.skipped(run)) if run.verdict == "skip" else None
        if hidden:
            reason = f"{run.reason}; {hidden.message}" if hidden.verdict == "warning" else hidden.message
            return self._leave(report, True, reason)
        return self._leave(report, run.verdict == "error", run.reason)

    def _leave(self, report: Explored, is_error: bool, reason: str) -> None:
        report.status, report.message = "error" if is_error else "skip", reason
        self.observer.finished(report)

    def _finish(self, explorer: Explorer) -> None:
        report = explorer.report
        if explorer.found:
            self._write(explorer)
        elif explorer.error:
            report.status, report.message = "error", explorer.error
        elif not report.tried:
            report.status, report.message = (
                "error",
                "time ran out before any input was tried. Raise --seconds",
            )
        elif report.tried == report.dropped:
            report.status = "error"
            report.message = f"every input was dropped, the first with {explorer.first_drop}"
        else:
            fixed = explorer.sizes.fixed
            report.notes += [f"these params were not varied: {listed(fixed, FEW)}"] * bool(fixed)
            report.notes += ["it has no params, so no size was varied"] * (not explorer.sizes.own)
            if untried := len(explorer.untried):
                report.notes.append(
                    f"{untried} of its {len(explorer.patterns)} input patterns were not tried"
                )
            if warnings := explorer.trials.warnings:
                count = f"{len(warnings):,} input{'s' * (len(warnings) > 1)}"
                report.notes.append(f"warning, on {count}: {warnings[0]}")
            if report.dropped:
                report.notes.append(f"the first input to be dropped had {explorer.first_drop}")
        self.observer.finished(report)

    def _write(self, explorer: Explorer) -> None:
        assert explorer.found
        (recipe, failure), report = explorer.found, explorer.report
        report.status, report.message, report.input = "found", failure.finding.message, str(recipe)
        expected = (ExpectedValues(n, o.data, failure.tolerances[n]) for n, o in failure.expected.items())
        case = replace(
            failure.case,
            kernel=in_place(failure.case.kernel, self.context.root, self.folder),
            expectations=tuple(expected),
            timeout=failure.case.timeout if failure.finding.verdict == "timeout" else None,
        )
        stem = file_name(posixpath.basename(case.path).removesuffix(SUFFIX))
        name = f"{stem}-{fingerprint([report.name, input_digests(case), case.launches])[:8]}"
        comment = f"Found by goldendb explore, from {report.name}.\nInput: {recipe}\n{report.message}"
        try:
            report.file = write_case(case, self.folder, name, comment)
            with report.file.open("a", encoding="utf-8") as file:
                file.write('\n[explore]\nskip = "explore wrote it, from a case that is explored itself"\n')
        except (CaseError, UsageError, OSError) as error:
            report.notes.append(f"its case file could not be written: {error}")


def explore_files(
    goldens: Goldens,
    machine: Machine,
    files: Sequence[Selected],
    options: RunOptions,
    budget: Budget,
    folder: Path,
    observer: Observer,
) -> list[Explored]:
    """On the first of the chosen backends. Nothing is written to the database."""
    project, store = goldens.project, goldens.store
    devices, missing = open_devices(machine, options, project)
    if (device := devices[0]).backend in missing:
        raise DeviceUnavailable(f"no {device.backend} device: {missing[device.backend]}")
    finder = CaseFinder(project, options, [device])
    finder.require_variants(files)
    cases = [case for found in finder.cases(files, machine.jobs) for ((case, _),) in found]
    reports = [Explored(case.name) for case in cases]
    batch, timeout = project.new_batch("run"), options.timeout or project.settings.timeout
    builder = RememberingBuilder(machine, store)

    def evaluator(tree: SourceTree) -> Evaluator:
        return Evaluator(machine, builder, batch.id, timeout, tree, timed=False, sanitize=options.sanitize)

    with ExitStack() as stack:
        baselines: Baselines = goldens
        revision = None
        if options.against:
            checkout = stack.enter_context(checked_out(project, options.against))
            revision = checkout, evaluator(checkout.tree)
            plain = dataclasses.replace(revision[1], sanitize="off")
            baselines = RevisionGoldens(store, checkout, batch, plain.evaluate, False)
        context = project.context(device)
        search = _Search(evaluator(project.tree), context, baselines, revision, budget, folder, observer)
        observer.started(device, reports)
        jobs: Iterator[Steps[None]] = map(search.prepare, cases, reports)
        for _ in drive(jobs, width=machine.jobs + 1):
            observer.advanced(None)
        try:
            search.explore()
        finally:  # after Ctrl-C too, what was found is written
            search.close()
    return reports
