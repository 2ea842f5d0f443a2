"""A folder of goldens, to be kept in git. A project that has one reads its goldens from there, not from the log."""

import fcntl
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from goldendb.model.blob import Blob
from goldendb.model.case import case_name
from goldendb.model.errors import Damaged, StoreError
from goldendb.model.run import Approval
from goldendb.model.targets import ANY
from goldendb.store.folder.objects import OBJECT_NAME
from goldendb.store.folder.records import FORMAT, RECORD_FILE, Place, Record
from goldendb.store.folder.records import Entry as Entry
from goldendb.store.folder.snapshots import Snapshot

_MAX_NAME = 80
_ATTRIBUTES = "*.zst binary linguist-generated\n"


class GoldensFolder:
    def __init__(self, root: Path, label: str) -> None:
        self.root, self._label = root, label.rstrip("/")
        self._staged: list[Place] = []
        self._removed: list[Place] = []

    def place(self, name: str, target: str) -> Place:
        """`blas/saxpy.case.toml[n=8]` on `cuda/sm_90` is at `blas/saxpy.case.toml/n=8@cuda-sm_90`."""
        file, bracket, variant = name.partition("[")
        variant = _file_name(variant.removesuffix("]"), "a-z0-9=,._+-") + "@" if bracket else ""
        parts = [_file_name(part, r"\w=,.+-") for part in file.split("/")]
        return self._place("/".join([*parts, variant + _file_name(target.replace("/", "-"), r"\w.-")]))

    def _place(self, relative: str) -> Place:
        return Place(self.root / relative, f"{self._label}/{relative}/{RECORD_FILE}", self.root)

    def places(self, path: str | None = None) -> list[Place]:
        """All of them, or those of one file's cases. One that has lost its record shows by its objects."""
        files = self.place(path, ANY).folder.parent.glob("*/*") if path else self.root.rglob("*")
        found = {
            file.parent for file in files if file.name == RECORD_FILE or OBJECT_NAME.fullmatch(file.name)
        }
        return [self._place(folder.relative_to(self.root).as_posix()) for folder in sorted(found)]

    def keys_in(self, path: str) -> set[tuple[str, str]]:
        """A file's cases, each with its scope. Those of a damaged record are guessed from what is left."""
        keys = set()
        for place in self.places(path):
            try:
                if (record := self.record(place)) and record.file == path:
                    keys.add((record.case, record.target))
            except Damaged:
                variant, _, scope = place.folder.name.rpartition("@")
                names = {case_name(path, variant.partition("~")[0]), place.named_case()}
                keys |= {(name, scope.replace("-", "/", 1)) for name in names if name}
        return keys

    def record(self, place: Place) -> Record | None:
        """Refuses one that was copied or moved by hand."""
        record = place.read()
        if record and self.place(record.case, record.target) != place:
            raise Damaged(
                f"{place.label}: it is the golden of {record.case} on {record.target}, which belongs elsewhere. "
                "Move it back, and use `goldendb mv`"
            )
        return record

    def records(self) -> Iterator[Record]:
        """Those that can be read. The others are for `run` and `check` to report."""
        for place in self.places():
            with suppress(Damaged):
                if record := self.record(place):
                    yield record

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Every change happens within this lock. It is staged, with its space claimed, and takes effect at the end."""
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(self.root, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                yield
                self.publish()
            finally:
                for place in self._staged:
                    self._sweep(place)
                self._staged, self._removed = [], []
                os.close(descriptor)
        except OSError as error:
            raise StoreError(f"cannot write to {error.filename or self.root}: {error.strerror}") from None

    def add(self, approval: Approval, snapshot: Snapshot) -> None:
        if not (attributes := self.root / ".gitattributes").exists():
            attributes.write_text(_ATTRIBUTES)
        self._staged.append(place := self.place(approval.name, approval.target))
        # An approved output ends what went before it, and so also repairs a damaged record.
        record = None if approval.kind == "output" else self.record(place)
        others = [entry for entry in record.approvals if entry.kind != approval.kind] if record else []
        entries = (place.add_objects(approval, snapshot), *others)
        place.stage(
            Record(FORMAT, approval.name, approval.path, approval.target, entries, approval.id).encoded()
        )

    def put(self, name: str, path: str, target: str, contents: dict[str, Blob]) -> None:
        """Makes these the files of a case. With none, its record is removed."""
        place = self.place(name, target)
        (self._staged if contents else self._removed).append(place)
        if contents:
            place.stage_contents(contents, name, path)

    def publish(self) -> None:
        """Records are removed last, so that an interrupted move loses none."""
        while self._staged:
            self._staged[-1].publish()
            self._staged.pop()
        while self._removed:
            (place := self._removed.pop()).remove()
            self._sweep(place)

    def _sweep(self, place: Place) -> None:
        place.sweep()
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
