"""An open database."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, Self, TypedDict, Unpack

from goldendb.api import decisions, history
from goldendb.api.batches import run_in, unused_goldens
from goldendb.api.request import PathName, Request
from goldendb.api.result import Result, Results, approve_and_warn
from goldendb.api.session import Filters, Session, open_session
from goldendb.model.dtypes import Array
from goldendb.model.errors import UsageError
from goldendb.model.run import Batch
from goldendb.model.text import suggestion

if TYPE_CHECKING:
    import pandas as pd

    from goldendb.api.case import Case
    from goldendb.api.exploration import Exploration


class RunOptions(TypedDict, total=False):
    backends: Sequence[str]
    keywords: str | None
    last_failed: bool
    shard: str | None
    scheduler: str | None
    jobs: int | None
    timeout: float | None
    repeat: int
    strict: bool | None
    ignore_conditions: bool
    cross_check: bool
    against: str | None
    rebuild: bool
    sanitize: bool | None
    toolchain: str | None
    against_toolchain: str | None
    timing: bool
    expected_failures: Sequence[PathName]
    labels: Mapping[str, str] | None
    json: PathName | None
    junit: PathName | None
    markdown: PathName | None


class Database:
    """A database of runs and goldens, as returned by `goldendb.open`.

    An id may be shortened to any unambiguous prefix. The methods that return a DataFrame take the filters
    `case`, `batch`, `kernel_hash`, `backend`, `verdict`, `since` and `limit`.
    """

    def __init__(self, session: Session) -> None:
        self._session = session

    def run(
        self,
        case: "Case | PathName",
        *,
        backend: str | None = None,
        timeout: float | None = None,
        rebuild: bool = False,
        sanitize: bool | None = None,
        toolchain: str | None = None,
    ) -> Result:
        """Runs one case, compares it with its golden, stores the run and returns it.

        `case` is a `Case`, or a path that names exactly one case, such as `saxpy.case.toml[n=8]`.
        """
        request = Request(timeout=timeout, rebuild=rebuild, sanitize=sanitize, toolchain=toolchain)
        return run_one(self._session, case, "python::{}".format, request, backend)

    def run_all(self, *paths: PathName, **options: Unpack[RunOptions]) -> Results:
        """Runs every case in these files and folders. The options are those of `goldendb run`; `keywords` is -k."""
        return run_all(self._session, paths, options)

    def explore(
        self,
        *paths: PathName,
        seconds: float = 30,
        inputs: int | None = None,
        against: str | None = None,
        seed: int = 0,
        output: PathName = "found",
        backend: str | None = None,
        keywords: str | None = None,
        jobs: int | None = None,
        sanitize: bool | None = None,
    ) -> "Exploration":
        """Searches for inputs on which kernels differ from their goldens, as `goldendb explore` does.

        A case file for each difference is written to the folder `output`.
        """
        from goldendb.api.exploration import Budget, explore

        request = Request(
            paths=[os.fspath(path) for path in paths],
            backends=[backend] if backend else [],
            keywords=keywords,
            jobs=jobs,
            against=against,
            sanitize=sanitize,
        )
        return explore(self._session, request, Budget(seconds, inputs, seed), output)

    def result(self, run_id: str) -> Result:
        """Returns the stored run that has this id."""
        return Result(self._session, self._session.run(run_id))

    def runs(self, **filters: Unpack[Filters]) -> "pd.DataFrame":
        """Returns a DataFrame with one row per run, oldest first."""
        return history.frame(self._session, "runs", filters)

    def timings(self, **filters: Unpack[Filters]) -> "pd.DataFrame":
        """Returns a DataFrame with one row per timing of a run, including its median and raw samples."""
        return history.frame(self._session, "timings", filters)

    def diffs(self, **filters: Unpack[Filters]) -> "pd.DataFrame":
        """Returns a DataFrame with one row per buffer that differed from its golden."""
        return history.frame(self._session, "diffs", filters)

    def trends(self, **filters: Unpack[Filters]) -> "pd.DataFrame":
        """Returns a DataFrame with one row per lasting change in a case's timings, and what changed at that point."""
        return history.frame(self._session, "trends", filters)

    def triage(self, **filters: Unpack[Filters]) -> "pd.DataFrame":
        """Returns a DataFrame of the runs that need attention, with their causes. The default batch is the latest."""
        return history.frame(self._session, "triage", filters)

    def flakiness(self, **filters: Unpack[Filters]) -> "pd.DataFrame":
        """Returns a DataFrame with one row per case and target whose results have varied."""
        return history.frame(self._session, "flakiness", filters)

    def sql(self, query: str) -> "pd.DataFrame":
        """Runs one read-only SELECT over the documented views, and returns the rows as a DataFrame."""
        return history.sql(self._session, query)

    def buffer(self, run_id: str, name: str, *, initial: bool = False) -> Array:
        """Returns a buffer of a run as an array.

        An output has its contents after the launch, or before it if `initial` is true. An input always has
        those from before.
        """
        return history.buffer(self._session, run_id, name, initial)

    def approve(
        self,
        *run_ids: str,
        why: str = "",
        force: bool = False,
        scope: Literal["target", "backend", "any"] = "target",
    ) -> None:
        """Makes these runs the goldens of their cases, and logs `why`. A run that failed a check needs `force`.

        `scope` says whether a golden applies to the run's target only, to its whole backend, or to any
        backend.
        """
        approve_and_warn(self._session, run_ids, why, force, scope)

    def reject(self, *run_ids: str, why: str) -> None:
        """Records each run's exact outputs as a known failure."""
        decisions.reject(self._session, decisions.by_ids(self._session, run_ids), why)

    def undo(self, why: str = "") -> None:
        """Reverts the last decision, or raises an error that says why it cannot."""
        for caution in self._session.goldens.undo(why).cautions:
            warnings.warn(caution, stacklevel=2)

    def close(self) -> None:
        """Closes the database."""
        self._session.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"goldendb.open({self._session.store.name!r})"


def open(path_or_url: str | os.PathLike[str] | None = None, *, create: bool = False) -> Database:
    """Opens the database at this path or URL. With `create`, a missing one is created.

    The default is `GOLDENDB_DB`, or else the database of the project that contains the working directory.
    """
    return Database(open_session(path_or_url, create))


def run_one(
    session: Session,
    case: "Case | PathName",
    naming: Callable[[str], str],
    request: Request,
    backend: str | None,
    batch: Batch | None = None,
) -> Result:
    """Runs exactly one case. `naming` gives a `Case` its name in the database; a file's cases have their own."""
    # The first of the project's backends is named outright, and the machine's default is left implied.
    request = replace(request, backends=[backend] if backend else [])
    request = replace(
        request, backends=(request.backends_in(session.project) or session.project.settings.backends)[:1]
    )
    if isinstance(case, str | os.PathLike):
        first, *others = run_in(session, replace(request, paths=[os.fspath(case)]), batch=batch).runs
    else:
        first, *others = run_in(
            session, request, [case._built(naming(case.name), session.project.root)], batch
        ).runs
    if others:
        raise UsageError(
            f"this path has {len(others) + 1} cases. Name one, as in "
            f"{first.name!r}, or use run_all to run them all"
        )
    return Result(session, first)


def run_all(
    session: Session, paths: Sequence[PathName], options: RunOptions, batch: Batch | None = None
) -> Results:
    if unknown := options.keys() - RunOptions.__annotations__.keys():
        raise TypeError(
            f"unknown option {min(unknown)!r}. {suggestion(min(unknown), RunOptions.__annotations__)}"
        )
    request = Request(paths=[os.fspath(path) for path in paths], **options)
    named = request.backends or ()  # which may be an iterator, and so is read once
    request = replace(request, backends=[named] if isinstance(named, str) else list(named))
    # Unlike the command, Python is strict unless it is told otherwise, or compares with a revision.
    request = replace(request, strict=not request.has_stand_in if request.strict is None else request.strict)
    progress = run_in(session, request, batch=batch)
    notes = progress.notes
    if batch is None:  # a pytest session has its own ways to say these
        doubts = ((run, f) for run in progress.runs for f in run.findings if f.is_golden_warning)
        notes += [f"{run.name}: {finding.message}" for run, finding in doubts if not run.needs_attention]
        notes += [] if request.has_stand_in else unused_goldens(session, progress.runs)
    for note in notes:
        warnings.warn(note.removeprefix("warning: "), stacklevel=3)
    results = Results(Result(session, run) for run in progress.runs)
    results._has_passed = not (
        progress.has_failed or progress.has_only_skips or progress.has_compared_nothing
    )
    return results
