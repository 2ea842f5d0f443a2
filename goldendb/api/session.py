"""A project with its open database, which the rest of the interface works on."""

import difflib
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self, TypedDict

from goldendb.formats import SUFFIXES
from goldendb.goldens import Goldens, are_in_checkout, open_goldens
from goldendb.model.errors import UsageError
from goldendb.model.outcome import Finding
from goldendb.model.run import Batch, Run
from goldendb.project import SETTINGS_FILE, Project, Settings, find_project, find_root, name_from
from goldendb.store import Store, runs, tables, writer

Location = str | os.PathLike[str] | None


class Filters(TypedDict, total=False):
    case: str  # a case's name, a file for all its variants, or a part of a name
    batch: str  # an id, or "latest"
    kernel_hash: str  # or the start of one
    backend: str
    verdict: str | Sequence[str]
    since: datetime
    limit: int  # keeps the newest rows


@dataclass(frozen=True)
class Session:
    store: Store
    project: Project

    @property
    def goldens(self) -> Goldens:
        return open_goldens(self.store, self.project)

    def run(self, prefix: str) -> Run:
        return runs.load_run(self.store, prefix)

    def batch(self, prefix: str | None = None) -> Batch:
        """Without an id, the latest."""
        return runs.require_batch(self.store, prefix)

    def runs_of(self, batch_id: str) -> list[Run]:
        """By name, and without payloads."""
        return runs.load_batch_runs(self.store, batch_id)

    def finish_batch(self, batch_id: str) -> None:
        writer.finish_batch(self.store, batch_id)

    def add_warning(self, stored: Sequence[Run], warning: Finding) -> None:
        writer.add_warning(self.store, stored, warning)

    def unused_goldens(self, found: Sequence[Run], remedy: str) -> list[str]:
        """Warns where these runs may have goldens in another project, or under a name that goes through a link."""
        root = self.project.root
        folders = {os.path.normpath(root / run.path.partition("::")[0] / "..") for run in found}
        lines = [
            f"warning: {other} is a project of its own, whose {SETTINGS_FILE} and goldens were not used. "
            f"To use them, {remedy}"
            for other in sorted({find_root(Path(folder)) for folder in folders})
            if other.resolve() != root.resolve()
            and any((other / mark).is_file() for mark in (SETTINGS_FILE, Settings().db))
        ]
        if new := {run.path.partition("::")[0] for run in found if run.verdict == "new"}:
            approved = {entry.path.partition("::")[0] for entry in self.goldens.approvals()}
            outside = {path for path in approved if path.startswith("../")}
            real = {
                name: name_from(root, (root / name).parent.resolve() / Path(name).name)
                for name in new - approved
            }
            lines += [
                f"warning: {name} is reached through a link, and has goldens as {other}. Run it by that name"
                for name, other in sorted(real.items())
                if other in approved
            ]
            lines += [
                f"warning: {name} has goldens under the name {old}. To use them: "
                f"goldendb mv {shlex.join([os.path.relpath(root / old), os.path.relpath(root / name)])}"
                for old in sorted(outside)
                if (name := name_from(root, root / old)) != old and name in new
            ]
        return lines

    def passed_over(self, links: Sequence[Path]) -> list[str]:
        """Warns of the links to folders that were not followed, where cases have goldens beneath them."""
        unrun = {entry.path for entry in self.goldens.approvals()} if links else set()
        return [
            f"warning: {name} is a link, so its cases were not run, although they have goldens. To run them, name it"
            for name in (name_from(self.project.root, link) for link in links)
            if any(path.startswith(f"{name}/") and path.endswith(SUFFIXES) for path in unrun)
        ]

    def matching_cases(self, text: str) -> list[str]:
        """The case of this name, else this file's variants, else the cases whose names hold the text."""
        as_path = Path(os.path.relpath(text or ".", self.project.root)).as_posix()
        for spelling in dict.fromkeys((name_from(self.project.root, text), as_path, text)):
            names = runs.case_names(self.store, spelling)
            if whole := [name for name in names if name == spelling or name.startswith(f"{spelling}[")]:
                return whole
        return runs.case_names(self.store, text)

    def require_cases(self, text: str) -> list[str]:
        if names := self.matching_cases(text):
            return names
        close = difflib.get_close_matches(text, runs.case_names(self.store), 1, cutoff=0.4)
        raise UsageError(f"no case matches {text!r}" + (f". Did you mean {close[0]}?" if close else ""))

    def to_filter(self, filters: Filters) -> tables.Filter:
        if unknown := filters.keys() - Filters.__annotations__.keys():
            raise TypeError(
                f"unknown filter {unknown.pop()!r}. Choose from: {', '.join(Filters.__annotations__)}"
            )
        case, batch, verdict = filters.get("case"), filters.get("batch"), filters.get("verdict")
        found = runs.load_batch(self.store, None if batch == "latest" else batch) if batch else None
        return tables.Filter(
            names=self.matching_cases(case) if case else None,
            batch=found.id if found else batch,
            kernel_hash=filters.get("kernel_hash"),
            backend=filters.get("backend"),
            verdicts=[verdict] if isinstance(verdict, str) else verdict,
            since=filters.get("since"),
            limit=filters.get("limit"),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()


def open_session(location: Location = None, create: bool = False, project: Project | None = None) -> Session:
    """The database there, or else that of `GOLDENDB_DB` or of the project, by default the working directory's."""
    project = project or find_project()
    configured = project.settings.db
    default = configured if "://" in configured else project.root / Path(configured).expanduser()
    return Session(Store(os.fspath(location or os.environ.get("GOLDENDB_DB") or default), create), project)


def open_with_goldens(location: Location) -> Session:
    """For a command that needs only the goldens, which a fresh clone has before it has a database."""
    project = find_project()
    return open_session(location, are_in_checkout(project) and not location, project)
