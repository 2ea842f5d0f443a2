"""One case's approvals for one target, as a small text file with its objects beside it.

Records share only headers, which are never changed, so approvals of different cases cannot conflict in a merge.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import NoReturn

import msgspec

from goldendb.model.base import Data
from goldendb.model.blob import Blob, LazyBlob, verified
from goldendb.model.dtypes import describe, word_of
from goldendb.model.errors import Damaged, StoreError
from goldendb.model.run import Approval, ApprovalKind, Run
from goldendb.store.documents import decode, encode
from goldendb.store.folder import objects
from goldendb.store.folder.snapshots import OutputSummary, Snapshot, summary_of

RECORD_FILE = "golden.json"
FORMAT = 2  # the first kept each header among the sources of every record

_MAX_DOCUMENT_BYTES = 256 << 20
_CONFLICT = re.compile(rb"^(<{7}|>{7}) ", re.MULTILINE)


class Entry(Data, frozen=True):
    kind: ApprovalKind
    who: str
    why: str
    at: datetime
    id: str  # the approval's
    run: str
    device: str
    toolchain: str
    inputs: str  # a digest, as are the next two
    details: str  # the object that holds the `Snapshot`
    sources: str  # the object that holds the snapshot's blobs, other than headers and those below
    outputs: dict[str, OutputSummary]
    large: tuple[
        str, ...
    ] = ()  # further blobs with objects of their own, such as a mask of unwritten numbers

    @property
    def apart(self) -> set[str]:
        """The digests of the blobs that have objects of their own."""
        return {*(output.sha256 for output in self.outputs.values()), *self.large}

    def object_names(self) -> set[str]:
        return set(map(objects.object_name, [self.details, self.sources, *self.apart]))


class Record(Data, frozen=True):
    format: int
    case: str
    file: str
    target: str  # or a backend, or `any`
    approvals: tuple[Entry, ...]  # newest first, and at most one of a kind
    latest: str = ""  # the first one's id. Every decision changes this line, so that git merges no two unseen

    def encoded(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


class _Versioned(msgspec.Struct):
    format: int


def parse_record(data: bytes) -> Record:
    if _CONFLICT.search(data):
        raise Damaged("it has git's conflict markers, since two branches approved this case")
    data = data.removeprefix(b"\xef\xbb\xbf")
    try:
        if (found := msgspec.json.decode(data, type=_Versioned).format) > FORMAT:
            raise StoreError(f"a golden has format {found}, from a newer goldendb. Upgrade goldendb")
        if not (record := msgspec.json.decode(data, type=Record)).approvals:
            raise Damaged("it lists no approval")
        return record
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Damaged(f"it is not a golden's record: {error}") from None


@dataclass(frozen=True)
class Place:
    """The folder of one record."""

    folder: Path
    label: str  # the record's path, as messages give it
    root: Path  # of the goldens folder

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except Damaged as damage:
            raise Damaged(f"{self.label}: {damage}. Restore it with git, or approve a new run") from None

    def read(self) -> Record | None:
        with self._named():
            try:
                return parse_record((self.folder / RECORD_FILE).read_bytes())
            except FileNotFoundError:
                is_staged = (self.folder / (RECORD_FILE + objects.PARTIAL)).exists()
                if is_staged or not self._files(objects.OBJECT_NAME.pattern):
                    return None
                raise Damaged("it is missing, although the files beside it are there") from None
            except OSError as error:
                raise Damaged(f"it cannot be read: {error.strerror}") from None

    def named_case(self) -> str | None:
        """The name in a record that cannot be read as a whole."""
        with suppress(OSError, ValueError):
            if named := re.search(
                rb'^  "case": (".*"),', (self.folder / RECORD_FILE).read_bytes(), re.MULTILINE
            ):
                return msgspec.json.decode(named[1], type=str)
        return None

    def snapshot(self, entry: Entry) -> Snapshot:
        """Its blobs are read and verified whenever they are used."""
        sources, headers = cache(partial(self._sources, entry)), objects.Headers(self.root)

        def read(digest: str, size: int) -> Iterator[bytes]:
            with self._named():
                if digest in entry.apart:
                    yield from objects.read_chunks(self.folder, digest, size)
                else:
                    yield sources()[digest] if digest in sources() else headers.read(digest, size)

        def blob_of(digest: str, size: int) -> Blob:
            return LazyBlob(digest, size, partial(read, digest, size))

        with self._named():
            body = objects.read_object(self.folder, entry.details, _MAX_DOCUMENT_BYTES)
            try:
                found = decode(body, Snapshot, blob_of, _never_kept)
            except (msgspec.DecodeError, KeyError) as error:
                raise Damaged(
                    f"its details cannot be read, perhaps needing a newer goldendb: {error}"
                ) from None
            _check_agreement(entry, found)
        for output in found.run.outputs or ():
            output.data.word = word_of(output.dtype)
        return found

    def _sources(self, entry: Entry) -> dict[str, bytes]:
        packed = objects.read_object(self.folder, entry.sources, _MAX_DOCUMENT_BYTES)
        try:
            return {Blob(data).digest: data for data in msgspec.msgpack.decode(packed, type=list[bytes])}
        except msgspec.DecodeError:
            raise Damaged("its sources cannot be read") from None

    def verify(self, entry: Entry) -> None:
        for blob in encode(self.snapshot(entry))[1].values():
            verified(blob)

    def add_objects(self, approval: Approval, snapshot: Snapshot) -> Entry:
        run = snapshot.run
        assert run.outputs is not None
        body, blobs = encode(snapshot)
        outputs = {output.data.digest: output.data for output in run.outputs}
        headers = _headers_of(run) & blobs.keys() - outputs.keys()
        own = [blobs[digest] for digest in sorted(blobs.keys() - outputs.keys() - headers)]
        large = [blob for blob in own if blob.is_large]
        sources = Blob(msgspec.msgpack.encode([blob.data for blob in own if not blob.is_large]))
        details = Blob(body)
        self._begin()
        objects.Headers(self.root).add(blobs[digest] for digest in headers)
        # A small output is inside the details.
        for blob in (
            details,
            sources,
            *large,
            *(outputs[digest] for digest in outputs.keys() & blobs.keys()),
        ):
            objects.write_object(self.folder, blob)
        return Entry(
            kind=approval.kind,
            who=approval.who,
            why=approval.why,
            at=approval.at,
            id=approval.id,
            run=run.id,
            device=f"{run.device.name} ({run.device.target})",
            toolchain=run.build.toolchain if run.build else "",
            inputs=run.inputs_digest or "",
            details=details.digest,
            sources=sources.digest,
            outputs={output.name: summary_of(output) for output in run.outputs},
            large=tuple(blob.digest for blob in large),
        )

    def _begin(self) -> None:
        """Shows that a record is on its way, so that its objects are not taken for those of a lost one."""
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / (RECORD_FILE + objects.PARTIAL)).touch()

    def stage(self, record: bytes) -> None:
        with objects.staged_file(self.folder / RECORD_FILE) as file:
            file.write(record)

    def publish(self) -> None:
        """The staged record takes effect, in one step."""
        objects.publish(self.folder / RECORD_FILE)
        objects.sync_folder(self.folder)
        self.sweep()

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            (self.folder / RECORD_FILE).replace(self.folder / (RECORD_FILE + objects.PARTIAL))

    def sweep(self) -> None:
        """Deletes the files of ours that the record does not name."""
        try:
            record = self.read() if (self.folder / RECORD_FILE).exists() else None
            wanted = (
                {name for entry in record.approvals for name in entry.object_names()} if record else set()
            )
        except Damaged:
            return
        for path in sorted(self._files(r"(golden\.json|[0-9a-f]{32}\.zst)\.partial|[0-9a-f]{32}\.zst")):
            if path.name not in wanted:
                path.unlink()
        with suppress(OSError):  # unless it is empty
            self.folder.rmdir()

    def _files(self, pattern: str) -> Sequence[Path]:
        found = self.folder.iterdir() if self.folder.is_dir() else ()
        return [path for path in found if re.fullmatch(pattern, path.name)]

    def contents(self) -> dict[str, Blob]:
        """Its files as they are, for `stage_contents`."""
        if not (self.folder / RECORD_FILE).exists():
            return {}
        return {path.name: Blob(path.read_bytes()) for path in self._files(r"golden\.json|[0-9a-f]{32}\.zst")}

    def stage_contents(self, contents: dict[str, Blob], name: str, path: str) -> None:
        """Stages these files as those of the case of this name."""
        data = contents[RECORD_FILE].data
        with suppress(Damaged):  # then it comes back as it was
            if (record := parse_record(data)).case != name:
                data = msgspec.structs.replace(record, case=name, file=path).encoded()
        self._begin()
        for file_name in filter(objects.OBJECT_NAME.fullmatch, contents):
            with objects.staged_file(self.folder / file_name) as file:
                file.write(contents[file_name].data)
            objects.publish(self.folder / file_name)
        self.stage(data)


def _headers_of(run: Run) -> set[str]:
    kernel = run.case.kernel if run.case else None
    return {blob.digest for path, blob in kernel.files.items() if path != kernel.main} if kernel else set()


def _never_kept(_: str) -> NoReturn:
    raise StoreError("a goldens folder keeps no inputs and no binary")


def _check_agreement(entry: Entry, snapshot: Snapshot) -> None:
    """What a reviewer reads must be what is compared."""
    run = snapshot.run
    stated = {name: (output.type, output.sha256) for name, output in entry.outputs.items()}
    held = {o.name: (describe(o.dtype, o.shape), o.data.digest) for o in run.outputs or ()}
    if (entry.run, entry.inputs, stated) != (run.id, run.inputs_digest or "", held):
        raise Damaged("it was edited, and no longer describes the run beside it")
