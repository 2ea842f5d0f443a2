"""An open database."""

import difflib
import os
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, TypedDict, Unpack

from goldendb.api import approving
from goldendb.api.result import Result, Results
from goldendb.model.dtypes import Array
from goldendb.model.errors import UsageError
from goldendb.project import Project, find_project
from goldendb.report.details import buffer_array
from goldendb.store import Store, runs, tables

if TYPE_CHECKING:
    import pandas as pd

    from goldendb.api.case import Case


class Filters(TypedDict, total=False):
    case: str  # a case's name, a file for all its variants, or a part of a name
    batch: str  # an id, or "latest"
    kernel_hash: str  # or the start of one
    backend: str
    verdict: str | Sequence[str]
    since: datetime
    limit: int  # keeps the newest rows


class Database:
    """Made by `goldendb.open`. Ids may be shortened to any unambiguous prefix."""

    def __init__(self, store: Store, project: Project) -> None:
        self._store, self._project = store, project

    def run(
        self,
        case: "Case | str | os.PathLike[str]",
        *,
        backend: str | None = None,
        timeout: float | None = None,
    ) -> Result:
        """Runs a `Case`, or the one case of a path such as `saxpy.case.toml[n=8]`, and stores the run."""
        from goldendb.api.running import Launcher, only

        return only(Launcher(self._store, self._project).run(case, "python::{}".format, backend, timeout))

    def run_all(
        self,
        *paths: str | os.PathLike[str],
        backends: Sequence[str] = (),
        keywords: str | None = None,
        timeout: float | None = None,
    ) -> Results:
        """Runs every case in these files and folders, as `goldendb run` does. `keywords` is its -k."""
        from goldendb.api.running import Launcher

        return Launcher(self._store, self._project).run_all(paths, backends, keywords, timeout)

    def result(self, run_id: str) -> Result:
        """An earlier run."""
        return Result(self._store, self._project, runs.load_run(self._store, run_id))

    def runs(self, **filters: Unpack[Filters]) -> "pd.DataFrame":
        """A row a run, oldest first."""
        from goldendb.report import frames

        return frames.runs(self._store, to_filter(self._store, self._project, filters))

    def timings(self, **filters: Unpack[Filters]) -> "pd.DataFrame":
        """A row for each figure that a run timed, with its median and its raw samples."""
        from goldendb.report import frames

        return frames.timings(self._store, to_filter(self._store, self._project, filters))

    def diffs(self, **filters: Unpack[Filters]) -> "pd.DataFrame":
        """A row for each buffer that differed from its golden."""
        from goldendb.report import frames

        return frames.diffs(self._store, to_filter(self._store, self._project, filters))

    def trends(self, **filters: Unpack[Filters]) -> "pd.DataFrame":
        """A row for each lasting change in a case's timings, with what changed then."""
        from goldendb.report import trends

        return trends.trends(self._store, to_filter(self._store, self._project, filters))

    def triage(self, **filters: Unpack[Filters]) -> "pd.DataFrame":
        """A row for each run of a batch, the latest by default, that needs attention, with its cause and kind."""
        from goldendb.report import frames

        return frames.triage(self._store, to_filter(self._store, self._project, filters))

    def flakiness(self, **filters: Unpack[Filters]) -> "pd.DataFrame":
        """A row for each case and target whose results have varied."""
        from goldendb.report import frames

        return frames.flakiness(self._store, to_filter(self._store, self._project, filters))

    def sql(self, query: str) -> "pd.DataFrame":
        """One read-only SELECT over the documented views."""
        from goldendb.report import frames

        return frames.sql(self._store, query)

    def buffer(self, run_id: str, name: str, *, initial: bool = False) -> Array:
        """An output as the run left it; with `initial`, and for an input, as the run found it."""
        run = runs.load_run(self._store, run_id)
        buffers = {buffer.name: buffer for buffer in run.case.buffers} if run.case else {}
        if name not in buffers:
            raise UsageError(f"the run has no buffer {name!r}. It has: {', '.join(buffers) or 'none'}")
        array = buffer_array(run, buffers[name], initial)
        if array is None:
            raise UsageError(
                f"the run ({run.verdict}) kept no such contents of the `{buffers[name].access}` buffer {name}"
            )
        return array.copy()

    def approve(
        self,
        *run_ids: str,
        why: str = "",
        force: bool = False,
        scope: Literal["target", "backend", "any"] = "target",
    ) -> None:
        """Makes these runs their cases' goldens. One that failed a check needs `force`."""
        chosen = [runs.load_run(self._store, run_id) for run_id in run_ids]
        approving.approve(self._store, self._project, chosen, why, force, scope)

    def reject(self, *run_ids: str, why: str) -> None:
        """Records each run's exact outputs as a known failure."""
        chosen = [runs.load_run(self._store, run_id) for run_id in run_ids]
        approving.reject(self._store, self._project, chosen, why)

    def undo(self, why: str = "") -> None:
        """Takes back the latest approval that still stands."""
        approving.undo(self._store, self._project, why)

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"goldendb.open({self._store.name!r})"


def open(path_or_url: str | os.PathLike[str] | None = None, *, create: bool = False) -> Database:
    """The database there, or else the one of `GOLDENDB_DB` or of the working directory's project."""
    project = find_project()
    return Database(open_store(project, path_or_url, create), project)


def open_store(project: Project, location: str | os.PathLike[str] | None, create: bool = False) -> Store:
    configured = project.settings.db
    default = configured if "://" in configured else project.root / Path(configured).expanduser()
    return Store(os.fspath(location or os.environ.get("GOLDENDB_DB") or default), create)


def matching_cases(store: Store, project: Project, text: str) -> list[str]:
    """The case of this name, else this file's variants, else the cases whose names hold the text."""
    as_path = Path(os.path.relpath(text or ".", project.root)).as_posix()
    for spelling in dict.fromkeys((as_path, text)):
        names = runs.case_names(store, spelling)
        if whole := [name for name in names if name == spelling or name.startswith(f"{spelling}[")]:
            return whole
    return runs.case_names(store, text)


def require_cases(store: Store, project: Project, text: str) -> list[str]:
    if names := matching_cases(store, project, text):
        return names
    close = difflib.get_close_matches(text, runs.case_names(store), 1, cutoff=0.4)
    raise UsageError(f"no case matches {text!r}" + (f". Did you mean {close[0]}?" if close else ""))


def to_filter(store: Store, project: Project, filters: Filters) -> tables.Filter:
    if unknown := filters.keys() - Filters.__annotations__.keys():
        raise TypeError(
            f"unknown filter {unknown.pop()!r}. Choose from: {', '.join(Filters.__annotations__)}"
        )
    case, batch, verdict = filters.get("case"), filters.get("batch"), filters.get("verdict")
    found = runs.load_batch(store, None if batch == "latest" else batch) if batch else None
    return tables.Filter(
        names=matching_cases(store, project, case) if case else None,
        batch=found.id if found else batch,
        kernel_hash=filters.get("kernel_hash"),
        backend=filters.get("backend"),
        verdicts=[verdict] if isinstance(verdict, str) else verdict,
        since=filters.get("since"),
        limit=filters.get("limit"),
    )
