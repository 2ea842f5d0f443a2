"""Files of a goldens folder. An object is plain zstd, named by the SHA-256 of what it expands to."""

import hashlib
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import zstandard

from goldendb.model.blob import Blob
from goldendb.model.errors import Damaged

OBJECT_NAME = re.compile(r"[0-9a-f]{32}\.zst")
PARTIAL = ".partial"

_SMALL_BYTES = 4 << 20  # worth compressing hard
_READ_BYTES = 1 << 20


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
        for _ in _expanded(folder, blob.digest, blob.size):
            pass
    except Damaged:
        path = folder / object_name(blob.digest)
        compressor = zstandard.ZstdCompressor(level=12 if blob.size <= _SMALL_BYTES else 1)
        with staged_file(path) as file:
            compressor.copy_stream(io.BytesIO(blob.data), file, size=blob.size)
        publish(path)


def read_object(folder: Path, digest: str, most_bytes: int) -> bytes:
    data = io.BytesIO()
    data.writelines(_expanded(folder, digest, most_bytes))
    return data.getvalue()


def _expanded(folder: Path, digest: str, most_bytes: int) -> Iterator[bytes]:
    path, found = folder / object_name(digest), hashlib.sha256()
    try:
        with path.open("rb") as file, zstandard.ZstdDecompressor().stream_reader(file) as reader:
            while most_bytes >= 0 and (chunk := reader.read(min(most_bytes + 1, _READ_BYTES))):
                most_bytes -= len(chunk)
                found.update(chunk)
                yield chunk
    except FileNotFoundError:
        raise Damaged(f"{path.name} is missing beside it") from None
    except OSError as error:
        raise Damaged(f"{path.name} beside it cannot be read: {error.strerror}") from None
    except zstandard.ZstdError:
        pass
    if found.hexdigest() != digest:
        raise Damaged(f"{path.name} beside it is damaged")
