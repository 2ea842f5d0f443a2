"""A folder of goldens, to be kept in git. Where a project has one, it alone says what is approved."""

import fcntl
import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from goldendb.model.blob import Blob
from goldendb.model.errors import Damaged, StoreError
from goldendb.model.run import Approval
from goldendb.store.folder.records import FORMAT, RECORD_FILE, Entry, Place, Record
from goldendb.store.folder.snapshots import Snapshot

_MAX_NAME = 80
_ATTRIBUTES = "*.zst binary linguist-generated\n"


class GoldensFolder:
    def __init__(self, root: Path, label: str) -> None:
        self.root, self._label = root, label.rstrip("/")

    def place(self, name: str, target: str) -> Place:
        """`blas/saxpy.case.toml[n=8]` on `cuda/sm_90` is at `blas/saxpy.case.toml/n=8@cuda-sm_90`."""
        file, bracket, variant = name.partition("[")
        variant = _file_name(variant.removesuffix("]"), "a-z0-9=,._+-") + "@" if bracket else ""
        parts = [_file_name(part, r"\w=,.+-") for part in file.split("/")]
        return self._place("/".join([*parts, variant + _file_name(target.replace("/", "-"), r"\w.-")]))

    def _place(self, relative: str) -> Place:
        return Place(self.root / relative, f"{self._label}/{relative}/{RECORD_FILE}")

    def places(self) -> list[Place]:
        found = sorted(self.root.rglob(RECORD_FILE))
        return [self._place(path.parent.relative_to(self.root).as_posix()) for path in found]

    def record(self, place: Place) -> Record | None:
        """Refuses one that was copied or moved by hand."""
        record = place.read()
        if record and self.place(record.case, record.target) != place:
            raise Damaged(
                f"{place.label}: it is the golden of {record.case} on {record.target}, which belongs elsewhere. "
                "Move it back, and use `goldendb mv`"
            )
        return record

    def records(self) -> Iterator[tuple[Place, Record]]:
        """Those that can be read. The others are for `run` and `check` to report."""
        for place in self.places():
            with suppress(Damaged):
                if record := self.record(place):
                    yield place, record

    def entries(self, name: str, targets: Sequence[str]) -> list[tuple[Entry, Record, Place]]:
        """In the order of `targets`, and then newest first."""
        places = [self.place(name, target) for target in targets]
        return [
            (e, record, place) for place in places if (record := self.record(place)) for e in record.approvals
        ]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Every change happens within this."""
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(self.root, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                yield
            finally:
                os.close(descriptor)
        except OSError as error:
            raise StoreError(f"cannot write to {error.filename or self.root}: {error.strerror}") from None

    @contextmanager
    def adding(self, approvals: Sequence[tuple[Approval, Snapshot]]) -> Iterator[dict[str, dict[str, Blob]]]:
        """Gives what each approval will replace. They take effect after the block, with all space already claimed."""
        places = [self.place(approval.name, approval.target) for approval, _ in approvals]
        replaced = {a.id: place.contents() for (a, _), place in zip(approvals, places, strict=True)}
        try:
            if not (attributes := self.root / ".gitattributes").exists():
                attributes.write_text(_ATTRIBUTES)
            for (approval, snapshot), place in zip(approvals, places, strict=True):
                entries = (place.add_objects(approval, snapshot), *self._surviving(place, approval))
                place.stage(Record(FORMAT, approval.name, snapshot.run.path, approval.target, entries))
            yield replaced
        except BaseException:
            for place in places:
                place.sweep()
            raise
        for place in places:
            place.publish()

    def _surviving(self, place: Place, approval: Approval) -> list[Entry]:
        """An approved output ends what went before it, and so also mends a damaged record."""
        record = None if approval.kind == "output" else self.record(place)
        return [entry for entry in record.approvals if entry.kind != approval.kind] if record else []

    def move(self, record: Record, name: str, path: str) -> None:
        old, new = self.place(record.case, record.target), self.place(name, record.target)
        new.restore(old.contents(), name, path)
        self.remove(old)

    def can_move(self, record: Record, name: str, path: str) -> bool:
        """An interrupted `move` leaves the same record in both places."""
        return self.place(name, record.target).read() in (None, replace(record, case=name, file=path))

    def remove(self, place: Place) -> None:
        place.remove()
        with suppress(OSError):  # at the first that is not empty
            for parent in place.folder.relative_to(self.root).parents[:-1]:
                (self.root / parent).rmdir()


def _file_name(text: str, allowed: str) -> str:
    """Safe on every file system, and different for different texts."""
    plain = re.sub(rf"[^{allowed}]+|^\.|\.$", "_", text, flags=re.ASCII)[:_MAX_NAME]
    if plain and plain == text:
        return text
    readable = re.sub(r"[^\w=,+-]+", "_", text, flags=re.ASCII)[:_MAX_NAME]
    return f"{readable}~{hashlib.sha256(text.encode(errors='surrogateescape')).hexdigest()[:12]}"
