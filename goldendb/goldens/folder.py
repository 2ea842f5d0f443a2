"""Goldens that a folder in the checkout gives. The database's log then only records this user's decisions."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from goldendb.goldens.base import Goldens, refusal
from goldendb.goldens.baselines import Baseline, RunBaseline
from goldendb.goldens.names import file_is_gone
from goldendb.model.blob import Blob
from goldendb.model.errors import Damaged, UsageError
from goldendb.model.run import Action, Approval, Batch, Decision, Run, short
from goldendb.model.targets import Target
from goldendb.project import Project
from goldendb.store import Store
from goldendb.store.folder import GoldensFolder
from goldendb.store.folder.records import RECORD_FILE, Entry, Place, Record, parse_record
from goldendb.store.folder.snapshots import Snapshot
from goldendb.store.journal import Change, Journal
from goldendb.store.merge import Merged, merge
from goldendb.store.runs import renamed
from goldendb.store.writer import lacking, save_from_folder


class FolderGoldens(Goldens):
    def __init__(self, store: Store, project: Project) -> None:
        super().__init__(store, project)
        assert project.settings.goldens
        self.folder_name = project.settings.goldens
        self._folder = GoldensFolder(project.root / self.folder_name, self.folder_name)

    def entries(self, name: str, scope: str) -> list[Baseline]:
        return [
            RunBaseline(e.kind, name, scope, e.run, e.why, e.at, partial(_run, place, record, e), False)
            for place, record, e in self._recorded(name, scope)
        ]

    def approvals(self) -> list[Approval]:
        return [
            Approval(e.id, "", e.at, e.who, e.why, e.kind, record.case, record.file, record.target, e.run)
            for record in self._folder.records()
            for e in record.approvals
        ]

    def copy_into_history(self, runs: Sequence[Run]) -> None:
        # A pass names its baselines. A crash names none, but `explain` wants its golden too.
        named = {run.id: {run.golden, run.speed and run.speed.baseline} - {None} for run in runs}
        absent = lacking(self.store, {baseline for ids in named.values() for baseline in ids if baseline})
        found = {
            entry.run: (place, record, entry)
            for run in runs
            if run.verdict not in ("pass", "skip") or named[run.id] & absent
            for place, record, entry in self._serving(run)
        }
        copies: list[tuple[Batch, Run]] = []
        for place, record, entry in (found[run_id] for run_id in lacking(self.store, found)):
            with suppress(Damaged):  # the comparison did not need that part; `check` reports it
                place.verify(entry)
                copies.append((place.snapshot(entry).batch, _run(place, record, entry)))
        if copies:
            save_from_folder(self.store, copies)

    def check(self) -> list[str | None]:
        def damage_of(place: Place) -> str | None:
            try:
                for entry in record.approvals if (record := self._folder.record(place)) else ():
                    place.verify(entry)
            except Damaged as damage:
                return str(damage)
            return None

        return list(map(damage_of, self._folder.places()))

    def merge(self, source: Store) -> Merged:
        return replace(merge(self.store, source), conflicts=[], speed_baselines=[])

    def _keys_in(self, path: str) -> set[tuple[str, str]]:
        return self._folder.keys_in(path)

    def _recorded(self, name: str, scope: str) -> Iterator[tuple[Place, Record, Entry]]:
        if record := self._folder.record(place := self._folder.place(name, scope)):
            yield from ((place, record, entry) for entry in record.approvals)
        elif place.folder.parent in self._left_out:
            raise Damaged(
                f"{place.label}: this sparse checkout leaves out the goldens of its file. "
                f"To get them: git sparse-checkout add {self.folder_name}"
            )

    @cached_property
    def _left_out(self) -> set[Path]:
        """The folders of the case files that have a record in git which is not checked out."""
        listing = self.project.git("ls-files", "-tz", "--", f"{self.folder_name}/*/{RECORD_FILE}") or ""
        skipped = (self.project.root / line[2:] for line in listing.split("\0") if line.startswith("S "))
        return {file.parents[1] for file in skipped if not file.exists()}

    def _serving(self, run: Run) -> Iterator[tuple[Place, Record, Entry]]:
        for scope in Target.parse(run.device.target).scopes:
            for name in (run.name, *self.relatives.names(run.name, run.path, scope)):
                with suppress(Damaged):
                    yield from self._recorded(name, scope)

    @contextmanager
    def _deciding(self, action: Action, why: str) -> Iterator[Journal]:
        """The journal is written first, so a process that is killed between the two leaves every golden whole."""
        with self._folder.editing(), super()._deciding(action, why) as journal:
            yield journal

    def _add(self, journal: Journal, approved: Sequence[tuple[Approval, Snapshot]]) -> None:
        for entry, snapshot in approved:
            self._check_is_here(journal, entry)
            journal.note([self._change(entry, entry.id)])
            self._folder.add(entry, snapshot)

    def _check_is_here(self, journal: Journal, entry: Approval) -> None:
        """A move renames runs for every branch, but goldens for one."""
        is_here = not file_is_gone(self.project.root, entry.path) or self.relatives.scopes_in(entry.path)
        if not is_here and journal.was_renamed(entry.name):
            raise UsageError(
                f"`mv` gave {short(entry.run)} the name {entry.name}, which does not "
                "exist in this checkout. Run its case again"
            )

    def _remove(self, journal: Journal, newest: Sequence[Approval]) -> None:
        for entry in newest:
            journal.note([self._change(entry, None)])
            self._folder.put(entry.name, entry.path, entry.target, {})

    def _change(self, entry: Approval, after: str | None) -> Change:
        before = self._folder.place(entry.name, entry.target).contents()
        return Change(entry.name, entry.path, entry.target, after, before)

    def _rename(
        self, journal: Journal, moves: Mapping[str, tuple[str, str]], undone: Decision | None = None
    ) -> None:
        super()._rename(journal, moves, undone)
        try:
            records = list(filter(None, map(self._folder.record, self._folder.places())))
        except Damaged as damage:  # it may be one of those that are to move
            raise UsageError(f"nothing was moved, since a golden cannot be read: {damage}") from None
        for record in (record for record in records if record.case in moves):
            self._folder.put(
                *moves[record.case], record.target, self._folder.place(record.case, record.target).contents()
            )
            self._folder.put(record.case, record.file, record.target, {})

    def _revert(self, decision: Decision, changes: Sequence[Change]) -> None:
        """A record that git has already put back is left as it is, unless that holds for all of them."""
        remaining = []
        for change in changes:
            present, before = (
                _ids(self._folder.place(change.name, change.scope).contents()),
                _ids(change.before or {}),
            )
            if present[:1] == [change.after] * bool(change.after) and set(present[1:]) <= set(before):
                remaining.append(change)
            elif present != before:
                raise refusal(
                    decision, f"the golden of {change.name} on {change.scope} has changed since. Use git"
                )
        if not remaining:
            raise refusal(
                decision,
                f"{self.folder_name} no longer contains it: it was made on another branch, "
                "or reverted with git. For earlier decisions, use git",
            )
        for change in remaining:
            self._folder.put(change.name, change.path, change.scope, change.before or {})

    def _publish(self) -> None:
        self._folder.publish()


def _run(place: Place, record: Record, entry: Entry) -> Run:
    return renamed(place.snapshot(entry).run, record.case, record.file)


def _ids(contents: Mapping[str, Blob]) -> list[str]:
    """Of a record's approvals. Not its digest, which git's conversion of line ends would change."""
    if RECORD_FILE not in contents:
        return []
    try:
        return [entry.id for entry in parse_record(contents[RECORD_FILE].data).approvals]
    except Damaged:
        return [contents[RECORD_FILE].digest]
