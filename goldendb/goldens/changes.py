"""How a goldens folder has changed since a git revision."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from goldendb.checkout import Checkout
from goldendb.model.errors import Damaged, UsageError
from goldendb.model.run import ApprovalKind, Run
from goldendb.model.targets import Target
from goldendb.project import SETTINGS_FILE, Project, read_project
from goldendb.store.folder import GoldensFolder
from goldendb.store.folder.records import RECORD_FILE, Entry, Place

Key = tuple[str, str, ApprovalKind]  # a case, a scope, and what is approved


@dataclass(frozen=True)
class Approved:
    """One approval in a folder."""

    case: str
    scope: str
    entry: Entry
    place: Place

    def run(self) -> Run:
        """Raises `Damaged`."""
        return self.place.snapshot(self.entry).run


@dataclass(frozen=True)
class Change:
    """What applied to a case then, and what applies now. Either may be of a wider scope, or `old` of another name."""

    case: str
    scope: str
    kind: ApprovalKind
    old: Approved | None
    new: Approved | None


def changes_since(project: Project, checkout: Checkout) -> tuple[list[Change], list[str]]:
    """The changes in the order of their names, and what could not be read on either side."""
    if not (name := project.settings.goldens):
        raise UsageError(
            f"the goldens are in the database, of which git has no history. "
            f"To keep them in git, set `goldens` in {SETTINGS_FILE}"
        )
    former = read_project(checkout.root).settings.goldens or name
    before, old_damage = _approvals(GoldensFolder(_tracked(checkout, former), f"{checkout.name}:{former}"))
    after, new_damage = _approvals(GoldensFolder(project.root / name, name))
    unreadable = {place.folder.relative_to(place.root) for place in (*old_damage, *new_damage)}
    found = [
        change
        for change in _changes(before, after)
        if not any(
            side and side.place.folder.relative_to(side.place.root) in unreadable
            for side in (change.old, change.new)
        )
    ]
    if left_out := [
        path for path in project.not_checked_out([project.root / name]) if path.name == RECORD_FILE
    ]:
        raise UsageError(
            f"this sparse checkout leaves out {min(left_out)}. To get it: git sparse-checkout add {name}"
        )
    return found, [*old_damage.values(), *new_damage.values()]


def _tracked(checkout: Checkout, name: str) -> Path:
    """Where git lacks a file, a checkout borrows today's, which would then seem unchanged."""
    folder, today = checkout.root / name, checkout.work_root / name
    records = (folder, *folder.rglob(RECORD_FILE))
    if any(not path.resolve().is_relative_to(checkout.overlay.mirror) for path in records):
        raise UsageError(f"git does not track all of {name}, so its state at {checkout.name} is unknown")
    if any(today.is_relative_to(absent) for absent in checkout.overlay.absent_submodules):
        raise UsageError(
            f"{name} is in a submodule whose commit at {checkout.name} is not here. Fetch it first"
        )
    return folder


def _approvals(folder: GoldensFolder) -> tuple[dict[Key, Approved], dict[Place, str]]:
    found, damage = {}, {}
    for place in folder.places():
        try:
            if record := folder.record(place):
                for entry in record.approvals:
                    found[record.case, record.target, entry.kind] = Approved(
                        record.case, record.target, entry, place
                    )
        except Damaged as error:
            damage[place] = str(error)
    return found, damage


def _changes(before: dict[Key, Approved], after: dict[Key, Approved]) -> Iterator[Change]:
    gone = {old.entry.id: key for key, old in before.items() if key not in after}
    moves = {
        key: gone[new.entry.id] for key, new in after.items() if key not in before and new.entry.id in gone
    }
    moves |= _lookalikes(
        {key: old for key, old in before.items() if key not in after and key not in moves.values()},
        {key: new for key, new in after.items() if key not in before and key not in moves},
    )
    for key in sorted((before.keys() | after.keys()) - set(moves.values())):
        old, new = before.get(moves.get(key, key)), after.get(key)
        if key in moves or not (old and new and old.entry == new.entry):
            yield Change(*key, old or _replaced(before, key), new or _wider(after, key))


def _lookalikes(gone: dict[Key, Approved], come: dict[Key, Approved]) -> dict[Key, Key]:
    """The former keys of cases that were renamed and then approved again, so that their outputs are compared."""
    sides: tuple[dict[Hashable, list[Key]], ...] = defaultdict(list), defaultdict(list)
    shared = {old.entry.inputs for old in gone.values()} & {new.entry.inputs for new in come.values()}
    for side, approvals in zip(sides, (gone, come), strict=True):
        for key, approved in approvals.items():
            with suppress(Damaged):  # which is reported with its change
                if approved.entry.inputs in shared and (case := approved.run().case):
                    variant = approved.case.partition("[")[2]
                    side[variant, *key[1:], approved.entry.inputs, case.kernel.entries].append(key)
    return {
        new[0]: sides[0][like][0] for like, new in sides[1].items() if len(new) == len(sides[0][like]) == 1
    }


def _replaced(approvals: dict[Key, Approved], key: Key) -> Approved | None:
    """What served in its place. Until a speed is approved, the golden is the baseline."""
    case, scope, kind = key
    golden: Key = (case, scope, "output")
    return (approvals.get(golden) or _wider(approvals, golden)) if kind != "known-failure" else None


def _wider(approvals: dict[Key, Approved], key: Key) -> Approved | None:
    """The golden that serves a scope which has none of its own."""
    case, scope, kind = key
    keys = ((case, wider, kind) for wider in Target.parse(scope).scopes[1:] if kind == "output")
    return next((approvals[key] for key in keys if key in approvals), None)
