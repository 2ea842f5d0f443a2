"""What the database's log and a goldens folder have in common: how goldens are looked up and changed."""

import getpass
import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from typing import Literal, NamedTuple

from goldendb.goldens.baselines import Baseline, Standing
from goldendb.goldens.names import file_of, new_names, relatives
from goldendb.goldens.relatives import Relatives
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import Damaged, UsageError
from goldendb.model.hints import command
from goldendb.model.outcome import Finding
from goldendb.model.run import Action, Approval, Decision, Run, new_id, now, short
from goldendb.model.targets import Target, scopes_overlap
from goldendb.model.text import escaped
from goldendb.pool.steps import Steps
from goldendb.project import Project
from goldendb.store import Store
from goldendb.store.approvals import standing_ids
from goldendb.store.documents import encode
from goldendb.store.folder.snapshots import Snapshot, snapshot_of
from goldendb.store.journal import Change, Choice, Journal, deciding, dropped_error
from goldendb.store.merge import Conflict, Merged, merge
from goldendb.store.runs import case_paths, load_runs, require_batch

# `outdated` is a run whose case has other baselines now than those that gave it its verdict.
State = Literal["undecided", "approved", "rejected", "outdated"]


class Undone(NamedTuple):
    decision: Decision
    entries: list[Approval]  # of the log, which take back the decision's own
    changes: list[Change]
    moves: dict[str, str]  # the old names by the new
    cautions: list[str]


class Goldens(ABC):
    """Every change is one decision in the database's journal, made under a lock, and can be undone whole."""

    folder_name: str | None = None

    def __init__(self, store: Store, project: Project) -> None:
        self.store, self.project = store, project
        self.relatives = Relatives(store, self._keys_in, self.entries)
        self._read_ahead: dict[tuple[str, str], Baseline] = {}

    @abstractmethod
    def entries(self, name: str, scope: str) -> list[Baseline]:
        """The approvals in force under this name and scope, newest first. May raise `Damaged`."""

    @abstractmethod
    def approvals(self) -> list[Approval]:
        """All that are in force. Those of one case and scope come newest first."""

    @abstractmethod
    def _keys_in(self, path: str) -> set[tuple[str, str]]:
        """The cases of a file that have an approval, even a damaged one, each with its scope."""

    def copy_into_history(self, runs: Sequence[Run]) -> None:
        return

    def check(self) -> list[str | None]:
        """For each record outside the database, its damage or None."""
        return []

    # Looking up

    def lookup(self, run: Run) -> Standing:
        entries: list[Baseline] = []
        for scope in _scopes(run):
            entries += self.relatives.entries_for(run, scope)
            if _has_golden(entries):
                return Standing.of(entries)
        return replace(Standing.of(entries), absence=self.relatives.absence(run, _scopes(run)))

    def standing(self, run: Run) -> Steps[Standing]:
        yield from ()
        standing, early = self.lookup(run), self._read_ahead.pop((run.name, run.device.target), None)
        now = standing.golden
        is_same = early and now and (early.name, early.scope, early.run) == (now.name, now.scope, now.run)
        return replace(standing, golden=early) if is_same else standing

    def read_ahead(self, name: str, device: DeviceInfo) -> None:
        """Verifies a case's golden for the next `standing`, while a worker is busy with the case."""
        with suppress(Damaged):  # which the comparison then meets
            if golden := self._own_golden(name, device.target):
                golden.outputs()
                self._read_ahead[name, device.target] = golden

    def skipped(self, run: Run) -> Steps[Finding | None]:
        yield from ()
        if self.may_have_golden(run):
            place = "target" if run.device.exists else "backend"
            return Finding(
                "warning", "golden", f"it has a golden on this {place}, and was not compared with it"
            )
        return None

    def has_cases(self, path: str, device: DeviceInfo) -> bool:
        return any(scopes_overlap(scope, device.target) for scope in self.relatives.scopes_in(path))

    def may_have_golden(self, run: Run) -> bool:
        """Under its own name, or another that it could inherit from. A missing device may have been any."""
        scopes = set(_scopes(run))
        if not run.device.exists:
            scopes |= {
                s for s in self.relatives.scopes_in(run.path) if Target.parse(s).backend == run.device.backend
            }
        try:
            return any(
                _has_golden(self.entries(name, scope))
                for scope in scopes
                for name in (run.name, *self.relatives.names(run.name, run.path, scope))
            )
        except Damaged:
            return True

    def golden_id(self, name: str, target: str) -> str | None:
        with suppress(Damaged):
            return golden.run if (golden := self._own_golden(name, target)) else None
        return None

    def _own_golden(self, name: str, target: str) -> Baseline | None:
        entries = (entry for scope in Target.parse(target).scopes for entry in self.entries(name, scope))
        return next((entry for entry in entries if entry.kind == "output"), None)

    def state(self, run: Run, against: bool = False) -> State:
        """What has become of a stored run. One that met a stand-in for its golden cannot be outdated."""
        if not run.gave_outputs:
            return "undecided"
        met = run.golden, run.known_failure, run.speed and run.speed.baseline
        try:
            standing = self.lookup(run)
        except Damaged:
            return "undecided" if against or run.verdict == "error" else "outdated"
        golden, known_failure, speed = (
            role and role.run for role in (standing.golden, standing.known_failure, standing.speed)
        )
        if run.id == known_failure:
            return "rejected"
        if run.id in (golden, speed):
            return "approved"
        return "undecided" if against or met == (golden, known_failure, run.speed and speed) else "outdated"

    # Changing

    def commit(self, action: Action, plan: Callable[[], Sequence[Choice]], why: str) -> list[Approval]:
        """Makes all the approvals that `plan` gives, or none. It is asked again once the lock is held."""
        if not (snapshots := self._snapshots([choice.run.id for choice in plan()])):
            return []
        with self._deciding(action, why) as journal:
            entries = journal.approve([choice for choice in plan() if choice.run.id in snapshots])
            self._add(journal, [(entry, snapshots[entry.run]) for entry in entries])
        return entries

    def remove(self, keys: Collection[tuple[str, str]]) -> None:
        """Removes the goldens of these cases, each given with a scope. Their runs stay in the history."""
        with self._deciding("prune", "pruned: its case is gone") as journal:
            journal.retire(keys)
            self._remove(journal, [entry for key, entry in self.newest().items() if key in keys])

    def move(self, old: str, new: str) -> dict[str, str]:
        """Gives the cases of a file or folder, or one case, other names. Returns the new names by the old."""
        with self._deciding("mv", "") as journal:
            newest = self.newest()
            paths = case_paths(self.store) | {entry.name: entry.path for entry in newest.values()}
            moves = new_names(self.project.root, paths, old, new)
            moving = [entry for entry in newest.values() if entry.name in moves]
            self._check_free(newest, moving, moves)
            self._check_whole(newest, moves, paths)
            journal.note([Change(*moves[entry.name], entry.target, entry.id) for entry in moving])
            self._rename(journal, moves)
        return {name: heir for name, (heir, _) in moves.items()}

    def undo(self, why: str, only: str | None = None) -> Undone:
        """Takes back the last decision, which must have the id `only` if that is given, or changes nothing."""
        with self._deciding("undo", why) as journal:
            if (decision := journal.last_decision()) is None:
                hint = ". To revert one that was made with another database, use git"
                raise UsageError("there is no approval to undo" + hint * bool(self.folder_name))
            if only not in (None, decision.id):
                raise UsageError(f"another decision has been made since. See: {command('log')}")
            changes, moves = journal.changes_of(decision), journal.renames_of(decision)
            if decision.action == "mv" and not moves:
                raise refusal(
                    decision,
                    "goldendb 0.1 did not store enough to undo it. Move the cases back with `goldendb mv`",
                )
            if decision.action == "prune" and self.folder_name:
                self._check_prune(decision, changes, journal.decision.git_branch)
            if decision.in_folder != bool(self.folder_name):
                where = "a goldens folder" if decision.in_folder else "the database"
                raise refusal(decision, f"it changed {where}, and this checkout keeps its goldens elsewhere")
            if moves:
                self._check_moves(decision, changes, moves)
                back = {new: (old, file_of(old)) for old, new in moves.items()}
                self._rename(journal, back, decision)
            else:
                self._revert(decision, changes)
            entries = journal.undo(decision)
            self._publish()  # before the journal says so, or a second try would take back the decision before
        is_own = decision.who == journal.decision.who
        cautions = [] if is_own else [f"you undid someone else's decision: {_described(decision)}"]
        return Undone(decision, entries, changes, {new: old for old, new in moves.items()}, cautions)

    def merge(self, source: Store) -> Merged:
        """Copies another database into this one. Its approvals count here, so they may conflict with ours."""
        before, theirs = standing_ids(self.store), standing_ids(source)
        merged = merge(self.store, source)
        return replace(
            merged,
            conflicts=[*merged.conflicts, *self._conflicts_across_names(before - theirs, theirs - before)],
        )

    def _conflicts_across_names(self, only_ours: set[str], only_theirs: set[str]) -> Iterator[Conflict]:
        """Between goldens of one case that two databases approved under different names."""
        goldens = [entry for entry in self.newest().values() if entry.kind == "output"]
        rivals = {(entry.name, entry.target, entry.run): entry for entry in goldens if entry.id in only_ours}
        for entry in (entry for entry in goldens if rivals and entry.id in only_theirs):
            if self.relatives.names(entry.name, entry.path, entry.target):
                run = load_runs(self.store, [entry.run])[entry.run]
                for other in self.relatives.entries_for(run, entry.target):
                    if (
                        rival := rivals.get((other.name, other.scope, other.run))
                    ) and other.outputs() != run.outputs:
                        yield Conflict(*sorted((entry, rival), key=lambda side: side.at, reverse=True))

    def _check_free(
        self,
        newest: Mapping[tuple[str, str], Approval],
        moving: Sequence[Approval],
        moves: Mapping[str, tuple[str, str]],
    ) -> None:
        """A new name must have no golden yet, of its own or inherited."""
        ids = {entry.id for entry in moving}  # an interrupted move leaves a record under both names
        staying = defaultdict[str, list[Approval]](list)
        for entry in (entry for entry in newest.values() if entry.id not in ids):
            staying[entry.path].append(entry)
        for entry in moving:
            name, path = moves[entry.name]
            for rival in (rival for rival in staying[path] if scopes_overlap(rival.target, entry.target)):
                if rival.name == name or (relatives(name, [rival.name]) and self._may_serve(rival, name)):
                    whose = (
                        "has a golden of its own"
                        if rival.name == name
                        else f"may inherit the golden of {rival.name}"
                    )
                    raise UsageError(
                        f"{name} {whose}, so nothing was moved. To replace that, `undo` its approval first"
                    )

    def _check_whole(
        self, newest: Mapping[tuple[str, str], Approval], moves: Collection[str], paths: Mapping[str, str]
    ) -> None:
        """A case must not leave behind a golden that it has under another name."""
        for name in moves:
            for scope in self.relatives.scopes_in(paths[name]):
                own = newest.get((name, scope))
                for other in self.relatives.names(name, paths[name], scope):
                    theirs = None if other in moves else newest.get((other, scope))
                    if theirs and not (own and own.at > theirs.at) and self._may_serve(theirs, name):
                        raise UsageError(
                            f"{name} may inherit the golden of {other}, so nothing was moved. Move "
                            f"that case, or first approve a run of {name} by its id"
                        )

    def _may_serve(self, relative: Approval, name: str) -> bool:
        return self.relatives.may_serve(self.entries(relative.name, relative.target)[0], name)

    def _check_prune(self, decision: Decision, changes: Sequence[Change], branch: str | None) -> None:
        """A record that is absent does not show whether it was this decision that removed it."""
        if not changes:
            raise refusal(decision, "goldendb 0.1 did not store enough to undo it. Use git")
        if decision.in_folder and decision.git_branch != branch:
            raise refusal(
                decision,
                f"it was made on {decision.git_branch or 'no branch'}. Check that out again, or use git",
            )

    def _check_moves(self, decision: Decision, changes: Sequence[Change], moves: Mapping[str, str]) -> None:
        """Moving back takes all that a name has, so that must be exactly what was moved there."""
        names, newest = {*moves, *moves.values()}, self.newest()
        later = {entry.name for entry in newest.values() if entry.at > decision.at}
        names |= {
            other
            for name in moves.values()
            for other in relatives(name, (n for n in later if file_of(n) == file_of(name)))
        }
        found = {(key, entry.id) for key, entry in newest.items() if entry.name in names}
        if odd := found ^ {((change.name, change.scope), change.after) for change in changes}:
            name, scope = min(key for key, _ in odd)
            raise refusal(
                decision, f"the golden of {name} on {scope} has changed since then. Use `goldendb mv`"
            )

    def newest(self) -> dict[tuple[str, str], Approval]:
        """The newest approval of each case and scope."""
        return {(entry.name, entry.target): entry for entry in reversed(self.approvals())}

    def _snapshots(self, run_ids: Sequence[str]) -> dict[str, Snapshot]:
        runs = load_runs(self.store, run_ids).values()
        batches = {batch: require_batch(self.store, batch) for batch in {run.batch for run in runs}}
        for run in runs:
            if batches[run.batch].command == "compile":
                raise UsageError(f"{short(run.id)} only timed a compile, and has no outputs")
            if run.outputs is None:
                raise dropped_error(run.id, run.name)
            for blob in encode(run.outputs)[1].values():  # damaged outputs must not become a golden
                self.store.verify(blob)
        return {run.id: snapshot_of(batches[run.batch], run) for run in runs}

    def _deciding(self, action: Action, why: str) -> AbstractContextManager[Journal]:
        branch = self.project.git("branch", "--show-current") or self.project.git(
            "rev-parse", "--short", "HEAD"
        )
        who, in_folder = approver(self.project), bool(self.folder_name)
        return deciding(self.store, Decision(new_id(), now(), who, escaped(why), action, in_folder, branch))

    def _rename(
        self, journal: Journal, moves: Mapping[str, tuple[str, str]], undone: Decision | None = None
    ) -> None:
        for old, (name, path) in moves.items():
            journal.rename(old, name, path, undone)

    # What a home outside the database must do besides. Nothing takes effect before `_publish` or the lock's end.

    def _add(self, journal: Journal, approved: Sequence[tuple[Approval, Snapshot]]) -> None:
        return

    def _remove(self, journal: Journal, newest: Sequence[Approval]) -> None:
        journal.note([Change(entry.name, entry.path, entry.target, None) for entry in newest])

    def _revert(self, decision: Decision, changes: Sequence[Change]) -> None:
        return

    def _publish(self) -> None:
        return


def refusal(decision: Decision, cause: str) -> UsageError:
    return UsageError(f"nothing was undone. The last decision is {_described(decision)}, but {cause}")


def _described(decision: Decision) -> str:
    return f"the `{decision.action}` by {decision.who} at {decision.at.astimezone():%Y-%m-%d %H:%M:%S}"


def _has_golden(entries: Iterable[Baseline]) -> bool:
    return any(entry.kind == "output" for entry in entries)


def _scopes(run: Run) -> tuple[str, ...]:
    return Target(run.device.backend, run.device.architecture).scopes


def approver(project: Project) -> str:
    name, email = project.git("config", "user.name"), project.git("config", "user.email")
    if name:
        return f"{name} <{email}>" if email else name
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"user {os.getuid()}"
