"""Files of a goldens folder. An object is plain zstd, named by the SHA-256 of what it expands to."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import zstandard

from goldendb.model.blob import Blob
from goldendb.model.chunks import Hasher, cores
from goldendb.model.errors import Damaged

OBJECT_NAME = re.compile(r"[0-9a-f]{32}\.zst")
HEADERS = "@headers"  # no case's folder can have this name
PARTIAL = ".partial"

_SMALL_BYTES = 4 << 20  # worth compressing hard
_READ_BYTES = 1 << 20
_MOST_THREADS = 4


def object_name(digest: str) -> str:
    """Half the digest, since some systems limit a path's length."""
    if not OBJECT_NAME.fullmatch(name := f"{digest[:32]}.zst"):
        raise Damaged(f"{digest[:70]!r} is not a SHA-256")
    return name


@contextmanager
def staged_file(path: Path) -> Iterator[BinaryIO]:
    """Writes the file under another name, all the way to the disk. `publish` gives it its own."""
    partial = path.with_name(path.name + PARTIAL)
    partial.unlink(missing_ok=True)
    with partial.open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def publish(path: Path) -> None:
    path.with_name(path.name + PARTIAL).replace(path)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_object(folder: Path, blob: Blob) -> None:
    """A sound copy is left as it is, so that git sees no change where another zstd would write other bytes."""
    try:
        for _ in read_chunks(folder, blob.digest, blob.size):
            pass
    except Damaged:
        path = folder / object_name(blob.digest)
        with (
            staged_file(path) as file,
            _compressor(blob).stream_writer(file, blob.size, closefd=False) as writer,
        ):
            for chunk in blob.chunks():
                writer.write(chunk.data)
        publish(path)


def _compressor(blob: Blob) -> zstandard.ZstdCompressor:
    if blob.size <= _SMALL_BYTES:
        return zstandard.ZstdCompressor(level=12)
    return zstandard.ZstdCompressor(level=1, threads=min(cores(), _MOST_THREADS))


class Headers:
    """The files that kernels include, kept once for the whole goldens folder.

    A name ends with a digest of the compressed bytes, so two branches never add different files under one name.
    No decision removes one, since a golden that is approved on another branch may need it after the merge.
    """

    def __init__(self, root: Path) -> None:
        self._folder = root / HEADERS

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        with suppress(OSError):
            for name in sorted(path.name for path in self._folder.glob("*-*.zst")):
                names.setdefault(name.partition("-")[0], []).append(name)
        return names

    def read(self, digest: str, size: int) -> bytes:
        stem = object_name(digest).removesuffix(".zst")
        fault = f"its header {HEADERS}/{stem}-*.zst is missing"
        for name in self._names.get(stem, ()):
            with suppress(Damaged):
                return b"".join(_expanded(self._folder / name, digest, size))
            fault = f"its header {HEADERS}/{name} is damaged"
        raise Damaged(fault)

    def add(self, headers: Iterable[Blob]) -> None:
        lacking = [header for header in headers if not self._has(header)]
        for header in lacking:
            self._folder.mkdir(parents=True, exist_ok=True)
            frame = _compressor(header).compress(header.data)
            path = self._folder / f"{header.digest[:32]}-{hashlib.sha256(frame).hexdigest()[:8]}.zst"
            with staged_file(path) as file:
                file.write(frame)
            publish(path)
        if lacking:
            sync_folder(self._folder)

    def _has(self, header: Blob) -> bool:
        try:
            self.read(header.digest, header.size)
        except Damaged:
            return False
        return True


def read_object(folder: Path, digest: str, most_bytes: int) -> bytes:
    return b"".join(read_chunks(folder, digest, most_bytes))


def read_chunks(folder: Path, digest: str, most_bytes: int) -> Iterator[bytes]:
    return _expanded(folder / object_name(digest), digest, most_bytes)


def _expanded(path: Path, digest: str, most_bytes: int) -> Iterator[bytes]:
    found = Hasher()
    try:
        with path.open("rb") as file, zstandard.ZstdDecompressor().stream_reader(file) as reader:
            while most_bytes >= 0 and (chunk := reader.read(min(most_bytes + 1, _READ_BYTES))):
                most_bytes -= len(chunk)
                found.update(chunk)
                yield chunk
    except FileNotFoundError:
        raise Damaged(f"its file {path.name} is missing") from None
    except OSError as error:
        raise Damaged(f"its file {path.name} cannot be read: {error.strerror}") from None
    except zstandard.ZstdError:
        pass
    if found.hexdigest() != digest:
        raise Damaged(f"its file {path.name} is damaged")
