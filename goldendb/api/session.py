"""A project with its open database, which the rest of the interface works on."""

import os
import shlex
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Self, TypedDict

from goldendb.formats import SUFFIXES
from goldendb.goldens import Goldens, are_in_checkout, open_goldens
from goldendb.goldens.orphans import not_checked_out
from goldendb.model.errors import UsageError
from goldendb.model.hints import command
from goldendb.model.outcome import Finding
from goldendb.model.run import Batch, Run
from goldendb.model.text import listed, suggestion
from goldendb.project import (
    SETTINGS_FILE,
    Project,
    Settings,
    find_project,
    find_root,
    name_from,
    read_project,
)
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


class Session:
    def __init__(self, store: Store, project: Project, follows_settings: bool = False) -> None:
        """With `follows_settings`, the database is the one that the project's settings name."""
        self.store, self._project, self._follows_settings = store, project, follows_settings
        self._settings_text = self._read_settings()

    @property
    def project(self) -> Project:
        """With today's settings: a session may outlive an edit or a checkout."""
        if (text := self._read_settings()) != self._settings_text:
            project = read_project(self._project.root)
            if self._follows_settings and project.settings.db != self._project.settings.db:
                raise UsageError(f"{SETTINGS_FILE} names another database now. Call goldendb.open again")
            self._project, self._settings_text = project, text
        return self._project

    def _read_settings(self) -> bytes:
        try:
            return (self._project.root / SETTINGS_FILE).read_bytes()
        except OSError:
            return b""

    @property
    def goldens(self) -> Goldens:
        if self.store.is_replaced:
            raise UsageError(f"{self.store.name} has been deleted or replaced. Call goldendb.open again")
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
        """Warns where these runs may have goldens in another project or database, or under a linked name."""
        root = self.project.root
        folders = {os.path.normpath(root / run.path.partition("::")[0] / "..") for run in found}
        lines = [
            f"warning: {other} is a separate project, whose {SETTINGS_FILE} and "
            f"goldens were not used. To use them, {remedy}"
            for other in sorted({find_root(Path(folder)) for folder in folders})
            if other.resolve() != root.resolve()
            and any((other / mark).is_file() for mark in (SETTINGS_FILE, Settings().db))
        ]
        if new := {run.path.partition("::")[0] for run in found if run.verdict == "new"}:
            lines += [] if are_in_checkout(self.project) else self._other_databases()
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
                + command(shlex.join(["mv", os.path.relpath(root / old), os.path.relpath(root / name)]))
                for old in sorted(outside)
                if (name := name_from(root, root / old)) != old and name in new
            ]
        return lines

    def creation(self, found: Sequence[Run]) -> list[str]:
        """A path that is mistyped gives a database in which every case is new."""
        is_cause = self.store.is_new and not are_in_checkout(self.project)
        return [f"Created the database {self.store.name}"] * (
            is_cause and any(run.verdict == "new" for run in found)
        )

    def _other_databases(self) -> Iterator[str]:
        """A relative path may have been meant to count from another folder."""
        store, root = self.store, self.project.root
        if store.is_shared:
            return
        meant = {root / store.location}
        if (root / self.project.settings.db) in meant and (twin := self.project.in_main_work_tree()):
            meant.add(twin / self.project.settings.db)
        for other in sorted(meant):
            if os.path.isfile(other) and not other.samefile(store.name):  # noqa: PTH113
                yield f"warning: the goldens of {other} were not used. To use them, name it with --db"

    def passed_over(self, links: Sequence[Path]) -> list[str]:
        """Warns of the links to folders that were not followed, where cases have goldens beneath them."""
        unrun = {entry.path for entry in self.goldens.approvals()} if links else set()
        return [
            f"warning: {name} is a link, so its cases were not run, although they have goldens. To run them, name it"
            for name in (name_from(self.project.root, link) for link in links)
            if any(path.startswith(f"{name}/") and path.endswith(SUFFIXES) for path in unrun)
        ]

    def left_out(self, folders: Sequence[Path]) -> list[str]:
        """Warns of the case files beneath these folders that have goldens, and that git has not checked out."""
        root = self.project.root
        files = [
            file
            for file in sorted(not_checked_out(self.goldens, folders) if folders else ())
            if file.endswith(SUFFIXES) and any((root / file).is_relative_to(folder) for folder in folders)
        ]
        return [
            "warning: these files have goldens but were not run, because git "
            f"has not checked them out: {listed(files)}"
        ] * bool(files)

    def is_from_other_checkout(self, batch: Batch) -> bool:
        """A database that lies outside the project may serve several."""
        project = self.project
        is_own = not self.store.is_shared and Path(self.store.name).is_relative_to(project.root)
        return not is_own and project.is_foreign(batch)

    def matching_cases(self, text: str) -> list[str]:
        """Returns the case of this name, else this file's variants, else the cases whose names contain the text."""
        as_path = Path(os.path.relpath(text or ".", self.project.root)).as_posix()
        for spelling in dict.fromkeys((name_from(self.project.root, text), as_path, text)):
            names = runs.case_names(self.store, spelling)
            if whole := [name for name in names if name == spelling or name.startswith(f"{spelling}[")]:
                return whole
        return runs.case_names(self.store, text)

    def require_cases(self, text: str) -> list[str]:
        if names := self.matching_cases(text):
            return names
        known = runs.case_names(self.store)
        advice = suggestion(text, known) if known else "The database has no runs yet"
        raise UsageError(f"no case matches {text!r}. {advice}")

    def to_filter(self, filters: Filters) -> tables.Filter:
        if unknown := filters.keys() - Filters.__annotations__.keys():
            raise TypeError(
                f"unknown filter {min(unknown)!r}. {suggestion(min(unknown), Filters.__annotations__)}"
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
    named = location or os.environ.get("GOLDENDB_DB")
    return Session(Store(os.fspath(named or default), create), project, follows_settings=not named)


def open_with_goldens(location: Location) -> Session:
    """For a command that needs only the goldens, which a fresh clone has before it has a database."""
    project = find_project()
    return open_session(location, are_in_checkout(project) and not location, project)
