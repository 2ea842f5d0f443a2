"""Baselines that come from running the cases of a git revision, in place of approvals."""

import posixpath
from collections.abc import Callable, Sequence
from functools import lru_cache

from msgspec.structs import replace

from goldendb.checkout import Checkout
from goldendb.goldens.baselines import RunBaseline, Standing
from goldendb.goldens.names import is_same_case, relatives
from goldendb.model.case import Case, Unrunnable
from goldendb.model.device import DeviceInfo
from goldendb.model.kernel import BINARY, LIBRARY
from goldendb.model.outcome import Finding
from goldendb.model.run import Batch, Run
from goldendb.model.text import listed
from goldendb.pool.steps import Steps
from goldendb.store import Store
from goldendb.store.writer import save_runs

Evaluate = Callable[[Case | Unrunnable, DeviceInfo], Steps[Run]]


class RevisionGoldens:
    """A case that exists at the revision is compared with it, or fails."""

    def __init__(
        self, store: Store, checkout: Checkout, batch: Batch, evaluate: Evaluate, ignore_conditions: bool
    ) -> None:
        """`evaluate` builds from the checkout, and its runs belong to `batch`."""

        def read(path: str, device: DeviceInfo) -> dict[str, Case | Unrunnable]:
            return {case.name: case for case in checkout.cases(path, device, ignore_conditions)}

        self._store, self._name, self._batch, self._evaluate = store, checkout.name, batch, evaluate
        self._borrowed = checkout.borrowed
        self._cases_of = lru_cache(maxsize=8)(read)
        self._unsaved: dict[str, list[Run]] = {}  # by the id of the run that they were made for

    def standing(self, run: Run) -> Steps[Standing]:
        message = f"nothing was compared: {self._name} has no such case"
        for case in self._candidates(run):
            old = yield from self._run_for(run, case)
            if old.outputs is None:
                failure = f"nothing was compared: at {self._name} it gives {old.verdict} ({old.reason})"
                return Standing(absence=Finding("error", "golden", failure))
            if binary := self._untracked_binary(old):
                failure = (
                    f"nothing was compared: git does not track {binary}, so {self._name} has no copy of it"
                )
                return Standing(absence=Finding("error", "golden", failure))
            baseline = RunBaseline.of(old)
            is_same = is_same_case(run.name, _fixed_params(run.case), old.name, _fixed_params(case))
            if old.name == run.name or is_same or baseline.is_launched_as(run):
                return Standing(baseline, baseline, warnings=self._warnings(old))
            if baseline.facts.inputs_digest == run.inputs_digest:
                message += f". Its {old.name} has the same inputs, but different options or launches"
        return Standing(absence=Finding("new", "golden", message))

    def skipped(self, run: Run) -> Steps[Finding | None]:
        for case in self._candidates(run)[:1]:
            if (yield from self._run_for(run, case)).outputs is not None:
                message = f"nothing was compared: it runs at {self._name}, and is now skipped ({run.reason})"
                return Finding("error", "execution", message)
        return None

    def has_cases(self, path: str, device: DeviceInfo) -> bool:
        return bool(self._cases_of(path, device))

    def copy_into_history(self, runs: Sequence[Run]) -> None:
        if olds := [old for run in runs for old in self._unsaved.pop(run.id, [])]:
            save_runs(self._store, self._batch, olds)

    def _untracked_binary(self, old: Run) -> str | None:
        if not (old.case and old.case.kernel.language in (BINARY, LIBRARY)):
            return None
        path = posixpath.normpath(posixpath.join(old.case.kernel.base, old.case.kernel.main))
        return path if path in self._borrowed(old) else None

    def _warnings(self, old: Run) -> tuple[Finding, ...]:
        if not (ignored := self._borrowed(old)):
            return ()
        names = listed(ignored, 1)
        message = (
            f"git does not track {names}, so {self._name} was built with the "
            "current copy, and a change there is not compared"
        )
        return (Finding("warning", "golden", message),)

    def _candidates(self, run: Run) -> list[Case | Unrunnable]:
        """A file that could not be read has only its own name, which is a relative of all its variants."""
        cases = self._cases_of(run.path, run.device)
        if run.name in cases:
            return [cases[run.name]]
        return [
            cases[name]
            for name in relatives(run.name, cases)
            if is_same_case(run.name, _fixed_params(run.case), name, _fixed_params(cases[name])) is not False
        ]

    def _run_for(self, run: Run, case: Case | Unrunnable) -> Steps[Run]:
        old = yield from self._evaluate(case, run.device)
        if old.verdict == "pass":
            finding = Finding(
                "new", "golden", f"it is the baseline run for {self._name}, so it has no golden"
            )
            old = replace(old, verdict="new", reason=finding.message, findings=(finding, *old.findings))
        self._unsaved.setdefault(run.id, []).append(old)
        return old


def _fixed_params(case: Case | Unrunnable | None) -> dict[str, str]:
    return case.fixed_params if isinstance(case, Case) else {}
