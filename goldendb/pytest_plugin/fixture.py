"""The `golden` fixture."""

import inspect
import textwrap
import warnings
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import pytest
from _pytest.skipping import evaluate_xfail_marks

from goldendb.api.arguments import Tolerance
from goldendb.api.batches import default_backend
from goldendb.api.case import Case
from goldendb.api.database import RunOptions, run_all, run_one
from goldendb.api.observations import Witness
from goldendb.api.request import PathName, Request
from goldendb.api.result import Result, Results
from goldendb.model.blob import Blob
from goldendb.model.errors import GoldenDBError
from goldendb.model.hints import command, naming_database
from goldendb.model.kernel import Kernel
from goldendb.model.outcome import OF_XFAIL_TEST
from goldendb.model.run import Run, short
from goldendb.pytest_plugin import place_of
from goldendb.pytest_plugin.suite import Suite, golden_name, next_steps
from goldendb.report.text import safe


class Golden:
    """Compares a test's results with their goldens.

    A result that merely needs approval does not stop the test. The test fails at its end instead, so that all
    of its results can be approved at once.
    """

    def __init__(self, test: pytest.Item, suite: Suite) -> None:
        self._test, self._suite = test, suite
        self._uses: Counter[str] = Counter()
        self._complaints: list[str] = []
        self._approvable: list[Result] = []
        self._failing: list[Run] = []
        self._raised = ""  # since the last report
        self._has_failed = self._is_xfail = False
        self._has_own_failure = False  # as opposed to our complaints

    def run(
        self,
        case: Case | PathName,
        *,
        backend: str | None = None,
        timeout: float | None = None,
        sanitize: bool | None = None,
    ) -> Result:
        """Runs one case and compares it with its golden.

        The golden of a `Case` is stored under this test's name. A case file keeps its own name.
        """
        __tracebackhide__ = True
        with _as_failure():
            request, suite = Request(timeout=timeout, sanitize=sanitize), self._suite
            result = run_one(suite.session, case, self._name, request, backend or suite.backend, suite.batch)
        self._judge([result])
        return result

    def run_all(
        self,
        *paths: PathName,
        backends: Sequence[str] = (),
        keywords: str | None = None,
        timeout: float | None = None,
        sanitize: bool | None = None,
    ) -> Results:
        """Runs every case in these files and folders."""
        __tracebackhide__ = True
        backends = backends or ([self._suite.backend] if self._suite.backend else ())
        with _as_failure():
            options = RunOptions(backends=backends, keywords=keywords, timeout=timeout, sanitize=sanitize)
            results = run_all(self._suite.session, paths, options, self._suite.batch)
        self._judge(results)
        return results

    def check(
        self,
        label: str = "",
        /,
        *,
        inputs: Mapping[str, Any] | None = None,
        tolerance: Tolerance | Mapping[str, Tolerance] | None = None,
        backend: str | None = None,
        **outputs: Any,
    ) -> Result:
        """Compares the arrays given as keyword arguments with their golden.

        The golden is stored under this test's name, together with `label` or else the arrays' names.
        """
        __tracebackhide__ = True
        if not isinstance(label, str):
            pytest.fail("goldendb: give the array a name, as in golden.check(y=y)")
        name = self._name(label or ",".join(sorted(outputs)))
        with _as_failure():
            result = self._witness.check(name, outputs, {} if inputs is None else inputs, tolerance, backend)
        self._judge([result])
        return result

    def time(
        self,
        function: Callable[[], object],
        label: str = "time",
        *,
        backend: str | None = None,
        setup: Callable[[], object] | None = None,
    ) -> float:
        """Calls `function` several times, stores the timings for `trends`, and returns their median in seconds.

        `setup` is called before each call and is not timed, so it can restore what the function changes.
        """
        __tracebackhide__ = True
        backend = backend or self._suite.backend or default_backend(self._suite.session.project)
        with _as_failure():
            return (
                self._witness.time(self._name(label), function, setup or (lambda: None), backend).seconds
                or 0.0
            )

    def _name(self, label: str) -> str:
        self._uses[label] += 1
        repeat = f"#{self._uses[label]}" if self._uses[label] > 1 else ""
        return golden_name(self._suite.session, place_of(self._test), label + repeat)

    @cached_property
    def _witness(self) -> Witness:
        try:
            text = textwrap.dedent(inspect.getsource(getattr(self._test, "function", None)))  # type: ignore[arg-type]
        except (OSError, TypeError):  # a doctest, or a function that was generated
            text = ""
        file = self._test.path.name
        source = Kernel("python", file, {file: Blob(text.encode())}, ())
        return Witness(self._suite.session, self._suite.batch, source)

    def _judge(self, results: Sequence[Result]) -> None:
        __tracebackhide__ = True
        for run in (result._run for result in results):
            for finding in (f for f in run.findings if f.is_golden_warning and not run.needs_attention):
                warnings.warn(safe(f"goldendb: {run.name}: {finding.message}"), stacklevel=3)
        if all(result.verdict == "skip" for result in results):
            pytest.skip(results[0].reason)
        failing = [result for result in results if not result and result.verdict != "skip"]
        self._failing += [result._run for result in failing]
        pending = [r for r in failing if r._run.is_pending and not r._run.failed_checks]
        self._approvable += pending
        if self._suite.approves:
            failing = [result for result in failing if result not in pending]
        self._complaints += [self._complaint(result) for result in failing]
        if any(result not in pending for result in failing):
            self._settle()

    def _complaint(self, result: Result) -> str:
        run = result._run
        with naming_database(self._suite.db):
            if run.verdict == "new":
                approve = command(f"approve {short(run.id)}")
                remedy = f"Make this run the golden with `{approve}`, or with --golden-approve"
                return f"{result!r}\nIt has no golden on {result.target}. {remedy}"
            diff = result.diff() if run.differences or run.failed_checks else ""
            return "\n".join(filter(None, [repr(result), diff, *next_steps([run])]))

    def _approve_nothing(self) -> None:
        """The test's results are known to be wrong, so they fail it as they would without --golden-approve."""
        if self._suite.approves:
            self._complaints += map(self._complaint, self._approvable)
        self._has_failed = self._is_xfail = True

    def _take_complaints(self) -> str:
        text, self._complaints = "\n\n".join(self._complaints), []
        return text

    def _settle(self) -> None:
        if text := self._take_complaints():
            self._raised = text
            pytest.fail(text, pytrace=False)

    def _end(self) -> None:
        if self._is_xfail and self._failing:
            self._suite.session.add_warning(self._failing, OF_XFAIL_TEST)
        self._settle()  # for the checks of other fixtures' teardowns


GOLDEN = pytest.StashKey[Golden]()


class Outcomes:
    """Hooks that are registered only once a test has asked for the fixture."""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        outcome = yield
        if golden := item.stash.get(GOLDEN, None):
            if _is_marked_xfail(item):
                golden._approve_nothing()
            golden._settle()
        return outcome

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if golden := item.stash.get(GOLDEN, None):
            raised, golden._raised = golden._raised, ""
            if not report.passed:
                # A result that the test's own assertions refuse must not become the golden.
                golden._has_failed = True
                golden._has_own_failure |= report.failed and not raised
                is_marked = _is_marked_xfail(item) or _expects_failure(item)
                golden._is_xfail |= is_marked or hasattr(report, "wasxfail")
                if report.skipped and golden._suite.approves and not golden._is_xfail:
                    # Nothing is approved from half a test, so its diffs stand.
                    golden._complaints += (
                        golden._complaint(r) for r in golden._approvable if r.verdict != "new"
                    )
                    golden._approvable = []
                text = golden._take_complaints()
                if report.skipped and not (is_marked and _covers_any_failure(item)) and (text or raised):
                    # Decided here, since unittest reports a skip in place of whatever is raised after it.
                    report.outcome, report.longrepr = "failed", text or raised
                    vars(report).pop("wasxfail", None)
                elif text:
                    _add_section(report, text)
            report.goldendb_pending = [result.id for result in golden._approvable]
            report.goldendb_refuses = golden._has_failed
            report.goldendb_refutes = golden._has_own_failure
        return report


def _is_marked_xfail(item: pytest.Item) -> bool:
    return not item.config.option.runxfail and evaluate_xfail_marks(item) is not None


def _covers_any_failure(item: pytest.Item) -> bool:
    """An xfail mark with `raises` excuses those exceptions, and not a diff."""
    mark = evaluate_xfail_marks(item)
    if mark is None or mark.raises is None:
        return True
    return isinstance(mark.raises, type | tuple) and issubclass(pytest.fail.Exception, mark.raises)


def _expects_failure(item: pytest.Item) -> bool:
    """Whether it has unittest's `expectedFailure`."""
    owners = getattr(item, "function", None), getattr(item, "cls", None)
    return any(getattr(owner, "__unittest_expecting_failure__", False) for owner in owners)


def _add_section(report: Any, text: str) -> None:
    if hasattr(report.longrepr, "addsection"):
        report.longrepr.addsection("goldendb", text)
    else:
        report.sections.append(("goldendb", text))


@contextmanager
def _as_failure() -> Iterator[None]:
    __tracebackhide__ = True
    try:
        yield
    except GoldenDBError as error:
        raise pytest.fail.Exception(f"goldendb: {safe(error)}") from None
