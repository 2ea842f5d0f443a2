"""Chooses the cases of `run --last-failed`."""

from collections import defaultdict
from datetime import datetime
from pathlib import Path

from goldendb.compare.verdicts import fails_batch
from goldendb.goldens import Goldens
from goldendb.goldens.names import relatives
from goldendb.model.build import ToolchainSpec
from goldendb.model.case import Case, Unrunnable
from goldendb.model.device import DeviceInfo
from goldendb.model.expectations import Expectation, Reference, SlangExpectation
from goldendb.model.inputs import materialize
from goldendb.model.outcome import NOT_ALL_VARIANTS
from goldendb.model.run import Run
from goldendb.pool.machine import Machine
from goldendb.runner.sanitizing import Sanitize, is_checked
from goldendb.store import history
from goldendb.store.runs import load_runs


class LastFailed:
    """Leaves out only the cases that are known to be fine.

    So it takes those whose latest run on some target failed and is undecided, those whose golden has changed
    since, and those that have not run on a target, or not since a batch was interrupted, or last ran with
    another choice of toolchain. Running a few cases in between loses none.
    """

    def __init__(
        self,
        goldens: Goldens,
        strict: bool,
        against: bool,
        sanitize: Sanitize,
        machine: Machine,
        toolchain: ToolchainSpec | None,
    ) -> None:
        self._sanitize, self._machine, self._toolchain = sanitize, machine, toolchain
        latest, interrupted = history.latest_runs(goldens.store), history.last_interruption(goldens.store)
        of_revision = {run_id: facts.is_against for run_id, facts in latest.items()}
        runs = sorted(
            load_runs(goldens.store, list(of_revision), False).values(), key=lambda run: run.finished_at
        )

        def has_failed(run: Run) -> bool:
            state = goldens.state(run, of_revision[run.id])
            is_red = fails_batch(run, strict)
            is_settled = state == "rejected" or (state == "approved" and not run.outlasts_approval)
            return state == "outdated" or (is_red and not is_settled)

        failing: dict[tuple[str, str, bool], Run] = {}
        for run in runs:
            if has_failed(run):
                failing[run.name, run.device.target, of_revision[run.id]] = run
            elif run.verdict == "pass" and not (against or of_revision[run.id]):
                # A pass against a revision says nothing of the golden, but one against the golden settles both.
                # It settles only a speed that it compared too.
                earlier = failing.get(key := (run.name, run.device.target, True))
                if earlier and (not earlier.slowdown or (earlier.slowdown is earlier.speed and run.speed)):
                    del failing[key]
        self._failed = {run.name for run in failing.values()}
        failures_in = defaultdict[str, list[Run]](list)
        for run in failing.values():
            failures_in[run.path].append(run)

        def is_in_doubt(run: Run) -> bool:
            """The case may have failed since, under a name that spells other params."""
            return bool(
                relatives(
                    run.name, (r.name for r in failures_in[run.path] if r.finished_at > run.finished_at)
                )
            )

        # A file that could not be read failed under its path alone, and says nothing of its cases' earlier runs.
        unread = {
            run.path: run.finished_at for run in runs if run.name == run.path and run.kernel_hash is None
        }
        # Within a batch one compiler has one spec, so a few builds tell them all.
        samples = {(run.batch, latest[run.id].toolchain): run.id for run in runs if latest[run.id].toolchain}
        built = load_runs(goldens.store, list(samples.values()))
        specs = {key: build.spec for key, run_id in samples.items() if (build := built[run_id].build)}
        self._known = {
            (run.name, run.device.target)
            for run in runs
            if (against or not of_revision[run.id])
            and specs.get((run.batch, latest[run.id].toolchain)) == toolchain
            and not is_in_doubt(run)
            and NOT_ALL_VARIANTS not in run.findings
            and all(run.finished_at > time for time in (interrupted, unread.get(run.path)) if time)
        }
        # A pass of other code, as during `git stash` or in a colleague's checkout, does not show a failure to be fixed.
        self._ever_failed = history.failed_cases(goldens.store)
        # An `xfail` is a failure again once its declaration has gone.
        self._ever_failed |= {run.name for run in runs if run.verdict == "xfail"}
        self._store, self._last_runs = goldens.store, defaultdict[tuple[str, str], list[str]](list)
        for run in runs:
            self._last_runs[run.name, run.device.target] += [run.id] * (against or not of_revision[run.id])
        self.has_left_out = False

    def wants(self, placed: list[tuple[Case | Unrunnable, DeviceInfo]]) -> bool:
        """For one case, as each device's backend reads it."""
        keys = {(c.name, d.target) for c, d in placed if isinstance(c, Case) or c.verdict != "skip"}
        is_fine = (
            bool(keys)
            and keys <= self._known
            and not any(case.name in self._failed or self._is_suspect(case, d) for case, d in placed)
        )
        self.has_left_out |= is_fine
        return not is_fine

    def _is_suspect(self, case: Case | Unrunnable, device: DeviceInfo) -> bool:
        if isinstance(case, Unrunnable):
            return case.verdict == "error"
        if case.name not in self._ever_failed:
            return False
        last = load_runs(self._store, self._last_runs[case.name, device.target])
        # Nor does a pass that the sanitizer had no part in.
        is_sanitized = self._sanitize != "off" and is_checked(case, device, self._sanitize == "full")
        alike = (r for r in last.values() if _is_as_run(case, r) and (r.sanitizer_key or not is_sanitized))
        return not any(self._has_todays_compiler(run) for run in alike)

    def _has_todays_compiler(self, run: Run) -> bool:
        """One that is under test is rebuilt in its place."""
        if not (self._toolchain and run.case and run.build):
            return not self._toolchain
        asked = self._machine.toolchain(run.case.kernel.language, run.device.backend, self._toolchain)
        return not asked.exception() and asked.result().name == run.build.toolchain


def _is_as_run(case: Case, run: Run) -> bool:
    """Whether all that decides its verdict is unchanged."""
    if run.case is None or run.kernel_hash != case.kernel.hash:
        return False
    stored = [_as_read(expectation) for expectation in run.case.expectations]
    for expectation in case.expectations:
        # A reference's text is not stored.
        if isinstance(expectation, Reference) and not _is_older(expectation.file, run.finished_at):
            return False
        if not isinstance(expectation, Reference) and _as_read(expectation) not in stored:
            return False
    return _settings(case) == _settings(run.case)


def _as_read(expectation: Expectation) -> object:
    """Without what the binder fills in."""
    if not isinstance(expectation, SlangExpectation):
        return expectation
    printed = [item.buffer for item in expectation.printed]
    return printed, expectation.text, expectation.prefix, expectation.typed, expectation.console


def _settings(case: Case) -> object:
    """Without the types and access of buffers, which a shader's reflection may give."""
    is_typed = not case.rules.untyped_buffers
    buffers = [
        (b.name, b.size, materialize(b), is_typed and b.tolerance, b.partial, b.unordered)
        for b in case.with_tolerance().buffers
        if not b.returned
    ]
    inputs = buffers, case.values, case.samplers, case.bindings
    return (
        inputs,
        case.launches,
        case.timeout,
        case.xfail,
        case.allowed_races,
        case.tuning,
        case.tolerance,
        case.kernel.commands,
    )


def _is_older(file: str, time: datetime) -> bool:
    try:
        return Path(file).stat().st_ctime < time.timestamp()
    except OSError:
        return False
