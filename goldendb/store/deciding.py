"""Writes approvals to the log and, where there is one, to the goldens folder.

The log comes first: a process that is killed between the two leaves an entry that decides nothing.
"""

from collections.abc import Sequence
from contextlib import suppress

from goldendb.model.blob import Blob
from goldendb.model.errors import Damaged, UsageError
from goldendb.model.run import Approval, ApprovalKind, Batch, Run, short
from goldendb.store import Store, approvals
from goldendb.store.documents import encode
from goldendb.store.folder import GoldensFolder
from goldendb.store.folder.snapshots import Snapshot, snapshot_of
from goldendb.store.runs import load_batch, load_runs

Decisions = Sequence[tuple[Run, ApprovalKind, str]]  # with the target, backend or `any` that each is to serve


def decide(
    store: Store, folder: GoldensFolder | None, decisions: Decisions, who: str, why: str
) -> list[Approval]:
    """All of them or none."""
    if not decisions:
        return []
    whole = load_runs(store, [run.id for run, _, _ in decisions])
    batches = {batch: load_batch(store, batch) for batch in {run.batch for run in whole.values()}}
    snapshots = [_snapshot(batches[run.batch], whole[run.id]) for run, _, _ in decisions]
    if folder is None:
        for snapshot in snapshots:  # damaged outputs must not become a golden
            for blob in encode(snapshot.run.outputs)[1].values():
                store.verify(blob)
        with store.writing() as connection:
            entries = approvals.drafted(connection, decisions, who, why)
            approvals.append(connection, entries)
        return entries
    with folder.locked():
        with store.reading() as connection:
            entries = approvals.drafted(connection, decisions, who, why)
        with (
            folder.adding(list(zip(entries, snapshots, strict=True))) as replaced,
            store.writing() as connection,
        ):
            approvals.append(connection, entries, replaced)
    return entries


def _snapshot(batch: Batch | None, run: Run) -> Snapshot:
    assert batch
    if batch.command == "compile":
        raise UsageError(f"{short(run.id)} only timed a compile, and has no outputs")
    if run.outputs is None:
        raise approvals.dropped_error(run.id, run.name)
    return snapshot_of(batch, run)


def undo_latest(store: Store, folder: GoldensFolder | None, who: str, why: str) -> list[Approval]:
    """Takes back the entries of the latest command that still stands. A folder gets its earlier files back."""
    if folder is None:
        with store.writing() as connection:
            return approvals.take_back(connection, _latest(approvals.all_standing(connection)), who, why)
    with folder.locked():
        with store.reading() as connection:
            undone = _latest([e for e in approvals.all_standing(connection) if _is_newest_in(folder, e)])
            earlier = [approvals.replaced_by(connection, entry) for entry in undone]
        contents = [
            store.load(document, dict[str, Blob], eager=True) if document else {} for document, _ in earlier
        ]
        for entry, files, (_, path) in zip(undone, contents, earlier, strict=True):
            place = folder.place(entry.name, entry.target)
            place.restore(files, entry.name, path) if files else folder.remove(place)
        with store.writing() as connection:
            return approvals.take_back(connection, undone, who, why)


def _latest(entries: Sequence[Approval]) -> list[Approval]:
    return [entry for entry in entries if entry.group == entries[0].group]


def _is_newest_in(folder: GoldensFolder, entry: Approval) -> bool:
    """The log also has what was approved on other branches, or reverted with git."""
    with suppress(Damaged):
        record = folder.place(entry.name, entry.target).read()
        return record is not None and [newest.id for newest in record.approvals[:1]] == [entry.id]
    return False
